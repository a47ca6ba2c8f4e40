//! The rows of the table, and one round of a row.

use std::collections::HashSet;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use crate::Side;
use crate::inputs::{Input, Missing};

/// A round has so many pairs of samples, unless they have taken `LONGEST_ROUND`.
const PAIRS: usize = 9;
const LONGEST_ROUND: Duration = Duration::from_secs(1);

/// Rows that have yet to be set up.
#[derive(Debug, Default)]
pub struct Suite {
    rows: Vec<Row>,
    package: &'static str,
}

/// One question: how does this work compare with that peer?
#[derive(Serialize)]
pub struct Row {
    #[serde(rename = "crate")]
    package: &'static str,
    name: String,
    peer: String,
    target: f64,
    listing: Listing,
    #[serde(skip)]
    inputs: &'static [Input],
    #[serde(skip)]
    set_up: Box<dyn Fn() -> Result<[Side; 2]>>,
}

/// What it takes for a row to be measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Listing {
    Headline,
    All,
    Peers,
    Name,
}

/// What came of one round.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Round {
    /// Our nanoseconds and the peer's, from the pair of samples with the median ratio.
    Times([f64; 2]),
    /// The row needs this, and the run lacks it.
    Missing(&'static str),
    /// The row could not be measured, for this reason.
    Error(String),
}

impl Suite {
    /// Adds the rows of one crate's subjects.
    pub fn add(&mut self, package: &'static str, subjects: &[fn(&mut Self)]) {
        self.package = package;
        for rows in subjects {
            rows(self);
        }
    }

    /// Adds a row, which is met when the peer's time over ours reaches `target`. `set_up` makes our side, then the
    /// peer's, afresh for each round.
    ///
    /// `peer` begins with `hadoop` or `spark`, which need `--peers`, or with `rust`, `array` or `self`.
    pub fn row(
        &mut self,
        name: &str,
        peer: &str,
        target: f64,
        set_up: impl Fn() -> Result<[Side; 2]> + 'static,
    ) -> &mut Row {
        let needs_java = peer.starts_with("hadoop") || peer.starts_with("spark");
        self.rows.push_mut(Row {
            package: self.package,
            name: name.to_owned(),
            peer: peer.to_owned(),
            target,
            listing: if needs_java { Listing::Peers } else { Listing::All },
            inputs: &[],
            set_up: Box::new(set_up),
        })
    }

    /// In the order in which they were added.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// One row for each piece of our own work that can be timed here. Rows of one name differ only in their peer.
    pub fn own_work(&self) -> Vec<&Row> {
        let mut names = HashSet::new();
        let can_run = |row: &&Row| {
            row.listing != Listing::Name && row.inputs.iter().all(|input| input.path().is_ok())
        };
        self.rows.iter().filter(can_run).filter(|row| names.insert(&row.name)).collect()
    }
}

impl Row {
    /// The crate whose work it times.
    pub fn package(&self) -> &'static str {
        self.package
    }

    /// What that work is.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sets our side up, to be timed alone.
    ///
    /// # Errors
    ///
    /// Fails if the row's set-up does.
    pub fn ours(&self) -> Result<Side> {
        (self.set_up)().map(|[ours, _]| ours)
    }

    /// Says what it needs beside the code. Criterion leaves it out of a run that lacks any.
    pub(crate) fn needs(&mut self, inputs: &'static [Input]) -> &mut Self {
        self.inputs = inputs;
        self
    }

    /// Has a plain run measure it. It must be quick, and need only this repository.
    pub fn headline(&mut self) {
        self.listing = Listing::Headline;
    }

    /// Makes it a [headline](Self::headline), or leaves it as it is.
    pub fn headline_if(&mut self, is_headline: bool) {
        if is_headline {
            self.headline();
        }
    }

    /// Leaves it out of `--all`, as it takes many minutes.
    pub fn only_by_name(&mut self) {
        self.listing = Listing::Name;
    }

    /// Sets both sides up, and samples them in turn.
    pub fn measure(&self, round: usize) -> Round {
        match (self.set_up)().and_then(|sides| median_pair(sides, round)) {
            Ok(times) => Round::Times(times),
            Err(error) => match error.downcast_ref() {
                Some(Missing(what)) => Round::Missing(what),
                None => Round::Error(format!("{error:#}")),
            },
        }
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Row").field(&self.name).field(&self.peer).finish()
    }
}

fn median_pair(mut sides: [Side; 2], round: usize) -> Result<[f64; 2]> {
    if let Some(missing) = sides[1].missing {
        return Err(anyhow::Error::msg(missing));
    }
    sides[0].check_agrees(&sides[1])?;
    let (mut pairs, start) = (Vec::new(), Instant::now());
    while pairs.is_empty() || (pairs.len() < PAIRS && start.elapsed() < LONGEST_ROUND) {
        // The sides take turns to go first, so that a drift in speed favours neither.
        let (first, mut pair) = ((round + pairs.len()) % 2, [0.0; 2]);
        for side in [first, 1 - first] {
            pair[side] = sides[side].sample()?;
        }
        pairs.push(pair);
    }
    pairs.sort_by(|one, other| (one[1] / one[0]).total_cmp(&(other[1] / other[0])));
    // Of two in the middle, the one that is better for the peer.
    Ok(pairs[(pairs.len() - 1) / 2])
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use anyhow::Context;

    use super::*;

    fn measure(set_up: impl Fn() -> Result<[Side; 2]> + 'static) -> Round {
        Suite::default().row("add", "rust", 1.0, set_up).measure(0)
    }

    #[test]
    fn a_slow_spell_and_a_stall_leave_the_ratio_as_it_is() {
        let round = measure(|| {
            let samples = Rc::new(Cell::new(0));
            Ok([40.0, 100.0].map(|nanos| {
                let samples = Rc::clone(&samples);
                let slowness = move || match samples.replace(samples.get() + 1) {
                    2 => 50.0,
                    9.. => 2.0,
                    _ => 1.0,
                };
                Side::new(move || Ok(nanos * slowness())).per(10)
            }))
        });
        assert!(matches!(round, Round::Times([4.0, 10.0] | [8.0, 20.0])), "{round:?}");
    }

    #[test]
    fn different_work_gives_no_ratio() {
        let round = measure(|| Ok([1, 2].map(|sum| Side::new(|| Ok(4.0)).with_checksum(sum))));
        let error = "the sides did different work: checksums Some(1) and Some(2)";
        assert_eq!(round, Round::Error(error.into()));
    }

    #[test]
    fn a_missing_input_is_no_failure() {
        assert_eq!(measure(|| None.context(Missing("--traces"))), Round::Missing("--traces"));
    }

    #[test]
    fn our_side_is_timed_alone_without_its_peer() {
        let mut suite = Suite::default();
        let sides =
            || Ok([Side::new(|| Ok(40.0)).per(10).with_checksum(1), Side::absent(Missing("Java"))]);
        let row = suite.row("add", "hadoop", 1.0, sides);
        assert_eq!(
            (row.measure(0), row.ours().unwrap().time(3).ok()),
            (Round::Missing("Java"), Some(12.0))
        );
    }

    #[test]
    fn every_crate_has_work_that_needs_only_the_code() {
        let mut packages: Vec<_> =
            crate::suite().own_work().into_iter().map(Row::package).collect();
        packages.dedup();
        assert_eq!(
            packages,
            ["resource-types", "addr-alloc", "rle-plan", "opportunistic", "allotter"]
        );
    }

    #[test]
    fn the_peer_gets_its_fastest_way() {
        let sides = [5.0, 3.0, 4.0].map(|nanos| Side::new(move || Ok(nanos)));
        assert_eq!(Side::fastest(sides).unwrap().sample().ok(), Some(3.0));
    }

    #[test]
    fn no_question_is_asked_twice() {
        let (suite, mut asked) = (crate::suite(), HashSet::new());
        for Row { name, peer, .. } in suite.rows() {
            let kinds = ["hadoop", "spark", "rust", "array", "self"];
            let kind = kinds.into_iter().find(|kind| peer.starts_with(kind));
            assert!(kind.is_some() && asked.insert((name, kind)), "{name} against {peer}");
        }
    }
}
