//! What a view learns from timed reports.

use resource_types::{Span, Time};

use crate::LoadReport;
use crate::arrival_rate::ArrivalRate;

/// Averages reach back over about this many reports from each node, and at least this many in all.
const REPORTS_PER_NODE: usize = 8;
const LEAST_REPORTS: usize = 256;

/// What is kept of a node's last report beyond its `Status`.
#[derive(Clone, Copy, Default)]
pub(crate) enum LastReport {
    #[default]
    None,
    Untimed,
    Timed {
        taken: Time,
        arrivals: u64,
        wait: Option<Wait>,
    },
}

/// In milliseconds, which stop at 49 days.
#[derive(Clone, Copy)]
pub(crate) struct Wait {
    pub(crate) expected: u32,
    pub(crate) per_container: u32,
}

impl LastReport {
    pub(crate) fn of(report: &LoadReport) -> Self {
        let millis = |span: Span| span.as_millis().try_into().unwrap_or(u32::MAX);
        let wait = report.wait().map(|(expected, per_container)| Wait {
            expected: millis(expected),
            per_container: millis(per_container),
        });
        Self::Timed { taken: report.taken(), arrivals: report.arrivals(), wait }
    }

    #[inline]
    pub(crate) fn wait(self) -> Option<Wait> {
        if let Self::Timed { wait, .. } = self { wait } else { None }
    }
}

/// Moving averages over the reports from one partition.
#[derive(Clone, Copy, Default)]
pub(crate) struct Averages {
    pub(crate) arrival_rate: ArrivalRate,
    pub(crate) load: Average,
    /// Both in milliseconds.
    pub(crate) wait: Average,
    pub(crate) wait_per_container: Average,
}

impl Averages {
    /// Takes in the report that follows `last`, from one of `nodes` nodes.
    pub(crate) fn observe(&mut self, last: LastReport, report: &LoadReport, nodes: usize) {
        let kept = 1.0 - 1.0 / nodes.saturating_mul(REPORTS_PER_NODE).max(LEAST_REPORTS) as f64;
        self.load.add(report.load().try_into().unwrap_or(u32::MAX), kept);
        if let Some(wait) = LastReport::of(report).wait() {
            self.wait.add(wait.expected, kept);
            self.wait_per_container.add(wait.per_container, kept);
        }
        let arrived = match last {
            // A count that has fallen comes from a node that has restarted.
            LastReport::Timed { arrivals, .. } => report.arrivals().checked_sub(arrivals),
            LastReport::None | LastReport::Untimed => None,
        };
        self.arrival_rate.observe(report.taken(), arrived, nodes);
    }
}

/// A mean in which older values count for less.
#[derive(Clone, Copy, Default)]
pub(crate) struct Average {
    sum: f64,
    weight: f64,
}

impl Average {
    fn add(&mut self, value: u32, kept: f64) {
        *self = Self { sum: self.sum * kept + f64::from(value), weight: self.weight * kept + 1.0 };
    }

    /// 0 until something has been added.
    #[inline]
    pub(crate) fn get(self) -> f64 {
        self.sum / self.weight.max(1.0)
    }
}
