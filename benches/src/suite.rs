//! The rows of the table.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{Timer, Timing};

const PEER_KINDS: [&str; 5] = ["hadoop", "spark", "rust", "array", "self"];

/// Measures the rows that pass the filter, and collects them.
#[derive(Debug)]
pub struct Suite {
    timer: Timer,
    filter: String,
    rows: Vec<Value>,
}

impl Suite {
    /// A suite of the rows whose name contains `filter`, in either case.
    pub fn new(timer: Timer, filter: &str) -> Self {
        Self { timer, filter: filter.to_lowercase(), rows: Vec::new() }
    }

    /// Whether the run is meant to be short.
    pub fn is_quick(&self) -> bool {
        self.timer.is_quick()
    }

    /// Adds a row, which is met when the peer's time over ours reaches `target`.
    ///
    /// `peer` begins with `hadoop`, `spark`, `rust`, `array` or `self`. `measure` does any setting
    /// up and returns our timing, then the peer's; it runs only if the name passes the filter.
    /// If it fails the row carries the error, and the other rows still run.
    pub fn row(
        &mut self,
        name: &str,
        peer: &str,
        target: f64,
        measure: impl FnOnce(&Timer) -> Result<(Timing, Timing)>,
    ) {
        if !name.to_lowercase().contains(&self.filter) {
            return;
        }
        eprintln!("measuring {name}, against {peer}");
        let mut row = json!({
            "name": name, "peer": peer, "target": target,
            "ours_ns": null, "peer_ns": null, "ratio": null,
        });
        if let Err(error) = measure(&self.timer).and_then(|both| fill(&mut row, peer, both)) {
            row["error"] = format!("{error:#}").into();
        }
        self.rows.push(row);
    }

    /// The rows as one JSON object.
    ///
    /// # Errors
    ///
    /// Fails if the filter let no row through.
    pub fn finish(self) -> Result<String> {
        ensure!(!self.rows.is_empty(), "no benchmark's name contains {:?}", self.filter);
        Ok(json!({ "rows": self.rows }).to_string())
    }
}

fn fill(row: &mut Value, peer: &str, (ours, theirs): (Timing, Timing)) -> Result<()> {
    ensure!(
        PEER_KINDS.iter().any(|kind| peer.starts_with(kind)),
        "a peer's name must begin with one of: {}",
        PEER_KINDS.join(", ")
    );
    row["ours_ns"] = ours.nanos.into();
    if let Some(peer_nanos) = theirs.nanos {
        let (a, b) = (ours.checksum, theirs.checksum);
        ensure!(a == b, "the two sides did different work: checksums {a:?} and {b:?}");
        row["peer_ns"] = peer_nanos.into();
        row["ratio"] = ours.nanos.map(|nanos| peer_nanos / nanos).into();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only_row(peer: &str, ours: Timing, theirs: Timing) -> Value {
        let mut suite = Suite::new(Timer::new("unused".into(), true), "ADD");
        suite.row("subtract", peer, 1.0, |_| panic!("the filter excludes this row"));
        suite.row("add", peer, 2.0, |_| Ok((ours, theirs)));
        serde_json::from_str::<Value>(&suite.finish().unwrap()).unwrap()["rows"][0].take()
    }

    #[test]
    fn the_ratio_is_the_peers_time_over_ours() {
        let row = only_row("rust", Timing::from_nanos(40.0).per(10), Timing::from_nanos(10.0));
        let expected = json!({
            "name": "add", "ours_ns": 4.0, "peer": "rust", "peer_ns": 10.0, "ratio": 2.5, "target": 2.0,
        });
        assert_eq!(row, expected);
    }

    #[test]
    fn a_missing_peer_leaves_our_time() {
        let row = only_row("hadoop", Timing::from_nanos(4.0).with_checksum(1), Timing::MISSING);
        assert_eq!((&row["ours_ns"], &row["ratio"]), (&json!(4.0), &Value::Null));
        assert_eq!(row.get("error"), None);
    }

    #[test]
    fn different_work_gives_no_ratio() {
        let side = |checksum| Timing::from_nanos(4.0).with_checksum(checksum);
        let row = only_row("spark", side(1), side(2));
        assert_eq!(row["ratio"], Value::Null);
        assert_eq!(row["error"], "the two sides did different work: checksums Some(1) and Some(2)");
    }

    #[test]
    fn a_filter_that_matches_nothing_is_an_error() {
        let error = Suite::new(Timer::new("unused".into(), true), "x").finish().unwrap_err();
        assert_eq!(error.to_string(), "no benchmark's name contains \"x\"");
    }
}
