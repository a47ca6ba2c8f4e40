//! What an allocator remembers of its own placements.

use hashbrown::HashMap;

use crate::nodes::Status;
use crate::{NodeId, Nodes};

/// Fewer entries than this are not worth sweeping.
const SWEEP_FLOOR: usize = 1024;

/// Sparse, so that an allocator costs nothing for the nodes that it does not use.
#[derive(Clone, Default)]
pub(super) struct Placements {
    /// Counts the heartbeats, from 1.
    pub(super) heartbeat: u64,
    in_heartbeat: HashMap<NodeId, u32>,
    since_report: HashMap<NodeId, SinceReport>,
    /// How many of `since_report` the last sweep left.
    survivors: usize,
}

#[derive(Clone, Copy)]
struct SinceReport {
    report: u32,
    count: u32,
}

impl Placements {
    pub(super) fn start_heartbeat(&mut self, nodes: &Nodes) {
        self.heartbeat += 1;
        self.in_heartbeat.clear();
        if self.since_report.len() > SWEEP_FLOOR.max(2 * self.survivors) {
            self.since_report.retain(|node, since| {
                nodes.statuses.get(node.index()).is_some_and(|status| status.report == since.report)
            });
            self.survivors = self.since_report.len();
        }
    }

    #[inline]
    pub(super) fn in_heartbeat(&self, node: NodeId) -> u32 {
        self.in_heartbeat.get(&node).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn since_report(&self, node: NodeId, status: Status) -> u32 {
        let since = self.since_report.get(&node).filter(|since| since.report == status.report);
        since.map_or(0, |since| since.count)
    }

    #[inline]
    pub(super) fn count_in_heartbeat(&mut self, node: NodeId) {
        *self.in_heartbeat.entry(node).or_default() += 1;
    }

    #[inline]
    pub(super) fn count_since_report(&mut self, node: NodeId, Status { report, .. }: Status) {
        let since = self.since_report.entry(node).or_insert(SinceReport { report, count: 0 });
        let earlier = if since.report == report { since.count } else { 0 };
        *since = SinceReport { report, count: earlier.saturating_add(1) };
    }
}
