//! When a node has no [conflict](crate::cluster::sharing) of a job, running or booked.

use opportunistic::NodeId;
use resource_types::{Interval, Time};

use super::Future;
use crate::cluster::Cluster;
use crate::node::Node;
use crate::request::Request;

impl Future {
    /// False if the job has no conflict on any node at any time.
    #[inline]
    pub(super) fn may_have_conflicts(&self, request: &Request) -> bool {
        self.exclusive > 0 || request.is_exclusive()
    }

    /// Whether a conflict of the job is booked on `node` at some time of `window`.
    #[inline]
    pub(crate) fn has_booked_conflict(
        &self,
        node: NodeId,
        request: &Request,
        window: Interval,
    ) -> bool {
        self.may_have_conflicts(request)
            && self.booked_conflicts(node, request).any(|during| during.overlaps(window))
    }

    /// When the last of the job's conflicts ends that are on `node` at some time of `window`, if any is.
    #[inline]
    pub(super) fn conflicts_end(
        &self,
        cluster: &Cluster,
        node: NodeId,
        request: &Request,
        window: Interval,
    ) -> Option<Time> {
        if !self.may_have_conflicts(request) {
            return None;
        }
        let (party, jobs) = (request.party(), cluster.node(node).into_iter().flat_map(Node::jobs));
        let running = jobs.filter_map(|job| {
            let (other, occupancy) = self.running.get(&job)?;
            occupancy.window.filter(|_| !party.shares_with(other))
        });
        let all = running.chain(self.booked_conflicts(node, request));
        all.filter(|during| during.overlaps(window)).map(Interval::end).max()
    }

    fn booked_conflicts(&self, node: NodeId, request: &Request) -> impl Iterator<Item = Interval> {
        let booked = self.nodes.get(node).into_iter().flat_map(|node| &node.booked);
        booked.filter(|(_, party)| !party.shares_with(request)).map(|&(during, _)| during)
    }
}
