//! A Slurm site's limits on nodes. A node counts once towards one, however many of the limit's jobs share it.

use super::{Cluster, Counter};
use crate::node::Node;
use crate::placement::{Site, by_node};
use crate::request::{Charge, CounterKey, NodeSet, Request};

impl Cluster {
    /// The first limit that the job would pass even if it shared every node that it could.
    #[inline]
    pub(crate) fn node_limit_in_the_way(&self, request: &Request) -> Option<CounterKey> {
        let is_passed = |&(charge, counter): &(Charge, &Counter)| {
            let excess =
                (counter.used + u128::from(charge.amount)).saturating_sub(counter.capacity());
            let nodes = counter.nodes().filter_map(|node| self.node(node));
            let mut shared = nodes.filter(|node| {
                request.any_alternative(|request| {
                    node.is_allowed_by(request)
                        && node.free().is_some_and(|room| room.fits(request))
                })
            });
            excess > 0 && shared.nth((excess - 1).try_into().unwrap_or(usize::MAX)).is_none()
        };
        Some(self.node_limits(request).find(is_passed)?.0.counter)
    }

    /// Whether some node that counts towards `limit` has a CPU free, without which no job of Slurm's can share it.
    pub(crate) fn has_room_on(&self, limit: &Counter) -> bool {
        limit
            .nodes()
            .filter_map(|node| self.node(node)?.free())
            .any(|room| room.amounts().cpu() > 0)
    }

    /// The first limit that the job would pass at `sites`. A job may always run alone.
    pub(crate) fn node_limit_passed(
        &self,
        request: &Request,
        sites: &[Site],
    ) -> Option<CounterKey> {
        let is_passed = |&(_, counter): &(Charge, &Counter)| {
            let added = by_node(sites).filter(|sites| !counter.has_node(sites[0].node()));
            counter.used > 0 && counter.used + added.count() as u128 > counter.capacity()
        };
        Some(self.node_limits(request).find(is_passed)?.0.counter)
    }

    /// The nodes that already count towards the job's fullest limit, which it takes first.
    #[inline]
    pub(super) fn nodes_to_share(&self, request: &Request) -> Option<NodeSet> {
        let counters = self.node_limits(request).map(|(_, counter)| counter);
        let in_use = counters.filter(|counter| counter.used > 0);
        let fullest = in_use.min_by_key(|counter| counter.room())?;
        Some(fullest.nodes().collect())
    }

    /// Has the jobs look again that a limit confines to nodes on which room has been freed.
    #[inline]
    pub(super) fn note_room_under_node_limits(&mut self, sites: &[Site]) {
        if !self.counters.has_node_limits() {
            return;
        }
        let neighbours =
            sites.iter().filter_map(|site| self.fleet.get(site.node())).flat_map(Node::jobs);
        let limits = neighbours.flat_map(|job| self.node_limits(&self.jobs[&job].request));
        let mut limits: Vec<_> = limits.map(|(charge, _)| charge.counter).collect();
        limits.sort_unstable();
        limits.dedup();
        for limit in limits {
            self.counters.note_change(limit);
        }
    }

    #[inline]
    fn node_limits(&self, request: &Request) -> impl Iterator<Item = (Charge, &Counter)> {
        let charges = if self.counters.has_node_limits() { request.named_charges() } else { &[] };
        let binding = charges.iter().filter(|charge| charge.is_binding);
        binding
            .map(|&charge| (charge, &self.counters[charge.counter]))
            .filter(|(_, counter)| counter.counts_nodes())
    }
}
