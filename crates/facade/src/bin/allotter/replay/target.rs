//! `--size-for`: a wait, and how long it may be.

use std::fmt;
use std::str::FromStr;

use allotter::Span;
use allotter::config::parse_span;
use allotter::sim::Record;

use super::run::Run;
use crate::output::text;

#[derive(Debug, Clone, Copy)]
pub(super) struct Target {
    /// `None` for the mean.
    percentile: Option<u64>,
    most: Span,
}

/// Tells as a run goes on that it can no longer meet a target.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slack {
    target: Target,
    /// How many more jobs may be late or, for the mean, how many more milliseconds all may wait.
    waits: i128,
    refusals: i128,
}

impl Target {
    pub(super) fn name(self) -> &'static str {
        match self.percentile {
            None => "mean wait",
            Some(50) => "median wait",
            Some(90) => "90th percentile of waits",
            Some(99) => "99th percentile of waits",
            Some(_) => "longest wait",
        }
    }

    pub(super) fn most(self) -> Span {
        self.most
    }

    /// The run's figure, in seconds.
    pub(super) fn of(self, run: &Run) -> f64 {
        match self.percentile {
            None => run.waits.mean_wait_s,
            Some(50) => run.waits.p50_wait_s,
            Some(90) => run.waits.p90_wait_s,
            Some(99) => run.waits.p99_wait_s,
            Some(_) => run.waits.max_wait_s,
        }
    }

    /// For a run that may refuse no more jobs than `baseline` did.
    pub(super) fn slack(self, baseline: &Run) -> Slack {
        let jobs = baseline.waits.jobs + baseline.refused;
        let waits = match self.percentile {
            None => i128::from(jobs) * i128::from(self.most.as_millis()),
            Some(percentile) => (jobs - (jobs * percentile).div_ceil(100)).into(),
        };
        Slack { target: self, waits, refusals: baseline.refused.into() }
    }
}

impl Slack {
    /// Returns whether any is left.
    pub(super) fn observe(&mut self, record: Record<'_>) -> bool {
        match (record, self.target.percentile) {
            (Record::Finished { wait: Some(wait), .. }, None) => {
                self.waits -= i128::from(wait.as_millis());
            }
            (Record::Finished { wait: Some(wait), .. }, _) => {
                self.waits -= i128::from(wait > self.target.most);
            }
            (Record::Refused { .. }, _) => self.refusals -= 1,
            _ => {}
        }
        self.waits >= 0 && self.refusals >= 0
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let error = |cause: &str| format!("{cause}, as in p90=1h");
        let (name, most) =
            text.split_once('=').ok_or_else(|| error("it must be a wait and a duration"))?;
        let percentile = match &*name.trim().to_lowercase() {
            "mean" => None,
            "p50" | "median" => Some(50),
            "p90" => Some(90),
            "p99" => Some(99),
            "max" => Some(100),
            _ => return Err(error("the wait must be mean, p50, p90, p99 or max")),
        };
        let most = parse_span(most.trim()).map_err(|cause| error(&cause.to_string()))?;
        Ok(Self { percentile, most })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.percentile {
            None => f.write_str("mean"),
            Some(100) => f.write_str("max"),
            Some(percentile) => write!(f, "p{percentile}"),
        }?;
        write!(f, "={}", text::exact(self.most))
    }
}
