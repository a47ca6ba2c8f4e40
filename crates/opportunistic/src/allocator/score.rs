//! How loaded a node is taken to be, given how old its report is.
//!
//! Allocators that all favour the nodes that looked idle overfill them before the next report can
//! say so. After Dahlin ("Interpreting Stale Load Information", 2000), a node should be favoured
//! only by as much as evens out its lead over the arrivals that its report has missed. So a report
//! is blended with a guess: the partition's mean, plus up to a container of noise. The more
//! arrivals it has missed, the more the noise decides, and in the limit the choice is random.

use resource_types::Time;

use super::placements::Placements;
use crate::history::{Averages, LastReport};
use crate::{NodeId, Nodes};

/// Scores count in these parts of a container or a millisecond.
const PARTS: i32 = 1 << 16;

/// Above the score of any node that has reported a wait.
const NO_WAIT: i64 = 1 << 62;

/// In milliseconds. Even a wait that rounds to nothing must grow with each container.
const LEAST_WAIT_PER_CONTAINER: f64 = 1.0 / 16.0;

/// Scores nodes for one heartbeat; the lowest is best.
#[derive(Clone, Copy)]
pub(super) struct Scorer {
    pub(super) samples: u32,
    pub(super) by_wait: bool,
    pub(super) now: Time,
    /// Fixes each node's noise for the heartbeat.
    pub(super) salt: u64,
}

impl Scorer {
    #[inline]
    pub(super) fn score(
        &self,
        node: NodeId,
        partition: usize,
        nodes: &Nodes,
        placements: &Placements,
    ) -> i64 {
        let placed = placements.since_report(node, nodes);
        let load = nodes.statuses[node.index()].load.saturating_add(placed);
        let last = nodes.last_reports.get(node.index()).copied();
        let wait = last.and_then(LastReport::wait).filter(|_| self.by_wait);
        let base = if self.by_wait && wait.is_none() { NO_WAIT } else { 0 };
        let (Some(last), Some(averages)) = (last, nodes.averages.get(partition)) else {
            return base + i64::from(load) * i64::from(PARTS);
        };
        // Without this heartbeat's own containers, a batch would pile up where the noise is lowest.
        let excess = self.noise(node) + f64::from(placements.in_heartbeat(node));
        let (reported, guess) = match wait {
            Some(wait) => {
                let own = f64::from(wait.per_container).max(LEAST_WAIT_PER_CONTAINER);
                // Noise in each node's own unit would give the lowest guesses to the slowest nodes.
                let usual = averages.wait_per_container.get().max(LEAST_WAIT_PER_CONTAINER);
                (
                    f64::from(wait.expected) + f64::from(placed) * own,
                    averages.wait.get() + excess * usual,
                )
            }
            None => (load.into(), averages.load.get() + excess),
        };
        let weight = self.weight(last, nodes.confirmed, averages);
        #[expect(clippy::cast_possible_truncation, reason = "saturates, and only ranks nodes")]
        let parts = ((weight * reported + (1.0 - weight) * guess) * f64::from(PARTS)) as i64;
        base + parts.min(NO_WAIT / 2)
    }

    #[inline]
    fn weight(&self, last: LastReport, confirmed: Option<Time>, averages: &Averages) -> f64 {
        let true_at = match last {
            LastReport::Untimed => return 1.0,
            LastReport::None => confirmed,
            LastReport::Timed { taken, .. } => confirmed.max(Some(taken)),
        };
        let age = self.now.saturating_since(true_at.unwrap_or(Time::MIN));
        let missed = averages.arrival_rate.get() * age.as_millis() as f64;
        // A larger sample favours its best node more, so it must trust less.
        let doubt = 1.0 + f64::from(self.samples) * missed;
        1.0 / (doubt * doubt)
    }

    /// Uniform from -1/2 to 1/2, by the finaliser of `SplitMix64`.
    #[inline]
    fn noise(&self, node: NodeId) -> f64 {
        let bits = self.salt.wrapping_add(u64::from(node.0).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        f64::from((bits >> 32) as u32) / f64::from(u32::MAX) - 0.5
    }
}
