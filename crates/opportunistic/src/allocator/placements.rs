//! What an allocator remembers of its own placements.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::slab::truncate;
use crate::{NodeId, Nodes};

#[derive(Clone, Default)]
pub(super) struct Placements {
    /// Counts the heartbeats, from 1.
    pub(super) heartbeat: u64,
    /// Sparse, so that it stays in cache and is quick to clear.
    in_heartbeat: HashMap<NodeId, u32>,
    /// By node: a report's number, and the placements since. Empty until loads or limits need it.
    since_report: Vec<(u32, u32)>,
    /// That of the view whose reports those are.
    lineage: Arc<()>,
}

impl Placements {
    pub(super) fn start_heartbeat(&mut self, nodes: &Nodes) {
        if !Arc::ptr_eq(&self.lineage, &nodes.lineage) {
            self.lineage = Arc::clone(&nodes.lineage);
            self.since_report.clear();
        }
        truncate(&mut self.since_report, nodes.statuses.len());
        self.heartbeat += 1;
        self.in_heartbeat.clear();
    }

    #[inline]
    pub(super) fn in_heartbeat(&self, node: NodeId) -> u32 {
        self.in_heartbeat.get(&node).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn since_report(&self, node: NodeId, nodes: &Nodes) -> u32 {
        let (report, count) = self.since_report.get(node.index()).copied().unwrap_or_default();
        if report == nodes.statuses[node.index()].report { count } else { 0 }
    }

    #[inline]
    pub(super) fn count_in_heartbeat(&mut self, node: NodeId) {
        *self.in_heartbeat.entry(node).or_default() += 1;
    }

    #[inline]
    pub(super) fn count_since_report(&mut self, node: NodeId, nodes: &Nodes) {
        if node.index() >= self.since_report.len() {
            self.since_report.resize(nodes.statuses.len(), (0, 0));
        }
        let count = self.since_report(node, nodes).saturating_add(1);
        self.since_report[node.index()] = (nodes.statuses[node.index()].report, count);
    }
}
