//! `--size-for`: a wait, and how long it may be.

use std::fmt;
use std::str::FromStr;

use allotter::Span;
use allotter::config::parse_span;
use allotter::sim::Record;

use super::waits::Waits;
use crate::text;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Target {
    /// `None` for the mean.
    percentile: Option<u64>,
    most: Span,
}

/// Tells as a run goes on whether it can still meet a target, and at its end whether it has.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slack {
    target: Target,
    /// How many more jobs may be late or, for the mean, how many more milliseconds all may wait.
    waits: i128,
    /// How many more jobs may be refused at no cost.
    unstartable: u64,
}

impl Target {
    pub(crate) fn name(self) -> &'static str {
        match self.percentile {
            None => "mean wait",
            Some(50) => "median wait",
            Some(90) => "90th percentile of waits",
            Some(99) => "99th percentile of waits",
            Some(_) => "longest wait",
        }
    }

    pub(crate) fn most(self) -> Span {
        self.most
    }

    /// The figure of `waits` that it is about, in seconds.
    pub(crate) fn of(self, waits: &Waits) -> f64 {
        match self.percentile {
            None => waits.mean_s,
            Some(50) => waits.p50_s,
            Some(90) => waits.p90_s,
            Some(99) => waits.p99_s,
            Some(_) => waits.max_s,
        }
    }

    pub(crate) fn is_met_by(self, waits: &Waits) -> bool {
        self.of(waits) <= self.most.as_secs_f64()
    }

    /// For a run of so many `jobs` that could start, and so many `unstartable` ones that no size lets start.
    pub(crate) fn slack(self, jobs: u64, unstartable: u64) -> Slack {
        let waits = match self.percentile {
            None => i128::from(jobs) * i128::from(self.most.as_millis()),
            Some(percentile) => (jobs - (jobs * percentile).div_ceil(100)).into(),
        };
        Slack { target: self, waits, unstartable }
    }
}

impl Slack {
    pub(crate) fn observe(&mut self, record: Record<'_>) {
        let wait = match record {
            Record::Finished { wait: Some(wait), .. } => wait,
            Record::Refused { .. } if self.unstartable > 0 => return self.unstartable -= 1,
            // A job that never starts waits for ever.
            Record::Refused { .. } => Span::MAX,
            _ => return,
        };
        self.waits -= match self.target.percentile {
            None => i128::from(wait.as_millis()),
            Some(_) => i128::from(wait > self.target.most),
        };
    }

    pub(crate) fn is_left(self) -> bool {
        self.waits >= 0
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
