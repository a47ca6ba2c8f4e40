//! The flags that ask what if, and the changes that they make to the baseline.

use std::path::PathBuf;

use allotter::Ratio;
use anyhow::Result;

use super::target::Target;
use crate::input::parse_factor;
use crate::output;

const MOST_SCENARIOS: usize = 64;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What if (each is shown beside the baseline)")]
pub(super) struct WhatIf {
    /// Multiply the machine (1.25), or add or remove nodes (+20, -5), keeping their mix. A list makes a sweep.
    #[arg(long, value_name = "FACTOR", value_parser = parse_growth, value_delimiter = ',', allow_hyphen_values = true)]
    pub(super) scale_nodes: Vec<Growth>,

    /// Make jobs arrive so many times as fast. A list makes a sweep.
    #[arg(long, value_name = "FACTOR", value_parser = parse_factor, value_delimiter = ',')]
    pub(super) scale_load: Vec<Ratio>,

    /// Add the nodes in this file, in any format that --nodes reads.
    #[arg(long, value_name = "FILE", requires = "trace")]
    pub(super) add_nodes: Option<PathBuf>,

    /// Let a new GPU model serve the jobs that asked for an old one, so many times as fast: h100=a100:1.8.
    #[arg(long, value_name = "NEW=OLD:SPEED", value_parser = parse_stand_in, value_delimiter = ',', requires = "trace")]
    pub(super) stand_in: Vec<StandIn>,

    /// Find the smallest machine, or the fewest copies of --add-nodes, on which a wait is at most so long: p90=1h.
    /// It may be mean, p50, p90, p99 or max.
    #[arg(long, value_name = "WAIT=DURATION")]
    pub(super) size_for: Option<Target>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Growth {
    Times(Ratio),
    Nodes(i32),
}

#[derive(Debug, Clone)]
pub(super) struct StandIn {
    pub(super) new: String,
    pub(super) old: String,
    pub(super) speed: Ratio,
}

/// What is played otherwise than the log and its nodes say.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Change {
    pub(super) growth: Option<Growth>,
    pub(super) load: Option<Ratio>,
    /// Of the added nodes.
    pub(super) copies: u32,
    pub(super) has_stand_ins: bool,
    pub(super) has_tenants: bool,
    pub(super) has_reservations: bool,
}

impl WhatIf {
    pub(super) fn check(&self) -> Result<()> {
        if self.size_for.is_some() && self.add_nodes.is_none() && !self.scale_nodes.is_empty() {
            return Err(output::usage(
                "--size-for finds the value of --scale-nodes; give one of them, as in --size-for p90=1h",
            ));
        }
        if self.scale_nodes.len().max(1) * self.scale_load.len().max(1) > MOST_SCENARIOS {
            return Err(output::usage(format!("a sweep has at most {MOST_SCENARIOS} steps")));
        }
        let sizes = self
            .scale_nodes
            .iter()
            .map(|growth| if let Growth::Times(factor) = *growth { factor } else { Ratio::ZERO })
            .collect();
        for (flag, factors) in [("--scale-nodes", &sizes), ("--scale-load", &self.scale_load)] {
            if let [first, second] = **factors
                && first == Ratio::ONE
                && second.denominator() == 1
                && second.numerator() >= 5
            {
                let second = second.numerator();
                output::warn(&format!(
                    "{flag} 1,{second} is a sweep of two steps; for a fraction, write 1.{second}"
                ));
            }
        }
        Ok(())
    }

    /// The baseline, and each what-if. `rules` has the tenants and reservations that are given, and `needed` those that
    /// the jobs cannot do without. They are the what-if only if nothing else is.
    pub(super) fn changes(&self, rules: Change, needed: Change) -> (Change, Vec<Change>) {
        let (copies, has_stand_ins) = (self.add_nodes.is_some().into(), !self.stand_in.is_empty());
        let changes = each(&self.scale_load).flat_map(|load| {
            each(&self.scale_nodes).map(move |growth| Change {
                growth,
                load,
                copies,
                has_stand_ins,
                ..rules
            })
        });
        let changes: Vec<_> = changes.collect();
        match (changes == [rules] && self.size_for.is_none(), rules == needed) {
            (true, true) => (rules, Vec::new()),
            (true, false) => (needed, changes),
            (false, _) => (rules, changes),
        }
    }
}

impl Growth {
    /// What to multiply so many nodes by.
    pub(super) fn factor(self, nodes: u64) -> Ratio {
        match self {
            Self::Times(factor) => factor,
            Self::Nodes(more) => {
                Ratio::new(nodes.saturating_add_signed(more.into()), nodes).unwrap_or(Ratio::ONE)
            }
        }
    }
}

/// Each value of a flag, or `None` once.
fn each<T: Copy>(values: &[T]) -> impl Iterator<Item = Option<T>> {
    values.iter().copied().map(Some).chain(values.is_empty().then_some(None))
}

fn parse_growth(text: &str) -> Result<Growth, String> {
    if text.trim_start().starts_with(['+', '-']) {
        let nodes = text.trim().parse();
        return nodes
            .map(Growth::Nodes)
            .map_err(|_| "a sign goes with a whole number of nodes".into());
    }
    parse_factor(text).map(Growth::Times)
}

fn parse_stand_in(text: &str) -> Result<StandIn, String> {
    let error = |cause| format!("{cause}, as in h100=a100:1.8");
    let form =
        || error("it must be the new model, the old one, and how many times as fast the new is");
    let (new, rest) = text.split_once('=').ok_or_else(form)?;
    let (old, speed) = rest.rsplit_once(':').unwrap_or((rest, "1"));
    let [new, old] = [new, old].map(str::trim);
    if [new, old].iter().any(|model| model.is_empty() || model.contains(['=', '|'])) {
        return Err(form());
    } else if new.to_lowercase() == old.to_lowercase() {
        return Err(error("the two models must differ"));
    }
    let speed = parse_factor(speed.trim().trim_end_matches(['x', 'X'])).ok();
    let speed = speed.filter(|speed| (Ratio::percent(1)..=Ratio::whole(100)).contains(speed));
    let speed = speed.ok_or_else(|| error("the speed must be a number from 0.01 to 100"))?;
    Ok(StandIn { new: new.to_owned(), old: old.to_owned(), speed })
}
