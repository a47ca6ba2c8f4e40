//! How quickly containers arrive on a partition's nodes while it is busy.
//!
//! Too high a rate only makes placement more random, whereas too low a one makes allocators rush. A mean
//! over time would be far too low after a quiet hour. So reports are cut into rounds, of which a quiet
//! spell fills only one, and the busiest of the last few rounds counts.

use resource_types::Time;

const ROUNDS_KEPT: usize = 4;
/// A round has a report for each node, and after the first at least this many arrivals.
const LEAST_ARRIVALS: u64 = 32;
/// The rate until a round has ended: a container every 100 ms.
const ASSUMED_RATE: f64 = 0.01;

/// Rates are in containers for each node and millisecond.
#[derive(Clone, Copy, Default)]
pub(crate) struct ArrivalRate {
    /// The rates of the last rounds, and the highest of them.
    rounds: [f64; ROUNDS_KEPT],
    highest: Option<f64>,

    // The round in progress.
    start: Option<Time>,
    reports: usize,
    arrivals: u64,
}

impl ArrivalRate {
    /// Takes in a report from one of `nodes` nodes. `arrived` counts the containers since that node's
    /// report before, if there was one.
    pub(crate) fn observe(&mut self, taken: Time, arrived: Option<u64>, nodes: usize) {
        let Some(arrived) = arrived else {
            if self.highest.is_none() && self.reports == 0 {
                self.start = self.start.max(Some(taken));
            }
            return;
        };
        self.reports = self.reports.saturating_add(1);
        self.arrivals = self.arrivals.saturating_add(arrived);
        let span = taken.saturating_since(*self.start.get_or_insert(taken));
        let has_arrivals = self.arrivals >= LEAST_ARRIVALS || self.highest.is_none();
        if self.reports < nodes || span.is_zero() {
            return;
        }
        if has_arrivals {
            self.rounds.rotate_right(1);
            self.rounds[0] = self.arrivals as f64 / (nodes as f64 * span.as_millis() as f64);
            self.highest = self.rounds.into_iter().reduce(f64::max);
        }
        // An empty round starts again, or it would dilute the burst that ends it.
        if has_arrivals || self.arrivals == 0 {
            (self.start, self.reports, self.arrivals) = (Some(taken), 0, 0);
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> f64 {
        self.highest.unwrap_or(ASSUMED_RATE)
    }
}
