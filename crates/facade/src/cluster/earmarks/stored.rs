//! Loading the shares of a stored cluster.

use std::collections::BTreeSet;

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Time};
use rle_plan::ReservationId;

use super::{Held, Share};
use crate::cluster::Cluster;
use crate::node::NodeStatus;

impl Cluster {
    /// Takes the shares of a stored cluster, whose reservations and pins are loaded, and works out the rest.
    pub(in crate::cluster) fn load_earmarks(
        &mut self,
        shares: Vec<(NodeId, Share)>,
    ) -> Result<(), String> {
        let pinned = self.pins.iter().map(|(id, _)| id).collect();
        self.choose_nodes_again(&pinned);
        for (node, share) in shares {
            let id = share.reservation;
            let fail = |cause| format!("reservation {id}: its share of node {node} {cause}");
            let times = self.pool.plan.get(id).filter(|_| !pinned.contains(&id));
            let times = times.ok_or_else(|| fail("is not that of a pooled reservation"))?;
            self.earmarks
                .reservations
                .entry(id)
                .or_insert_with(|| Held { times: times.clone(), nodes: BTreeSet::new() });
            let node = self.fleet.get(node).filter(|node| node.status() == NodeStatus::Open);
            if !self
                .earmarks
                .insert([(node.ok_or_else(|| fail("is on no open node"))?, share)], self.now)
            {
                return Err(fail("does not fit there"));
            }
        }
        if let Some(id) = self
            .earmarks
            .reservations
            .keys()
            .find(|id| !pinned.contains(id) && !self.do_shares_add_up(**id))
        {
            return Err(format!("reservation {id}: its shares do not add up to it"));
        }
        self.earmarks.refresh(self.now);
        self.mend_earmarks(None);
        self.review_crowding(self.earmarks.pooled.clone());
        Ok(())
    }

    /// Whether the shares hold all of the reservation: now, and whenever one of them arrives or leaves.
    fn do_shares_add_up(&self, id: ReservationId) -> bool {
        let Held { times, nodes } = &self.earmarks.reservations[&id];
        let profiles = nodes.iter().filter_map(|&node| self.earmarks.profile(node));
        let shares: Vec<_> = profiles.flat_map(|profile| profile.shares_of(id)).collect();
        let edges: BTreeSet<_> = shares
            .iter()
            .flat_map(|share| [share.during.start(), share.during.end()])
            .chain([self.now, Time::MAX])
            .map(|edge| edge.max(self.now))
            .collect();
        edges.iter().zip(edges.iter().skip(1)).all(|(&start, &end)| {
            let part = Interval::new(start, end)
                .ok()
                .and_then(|during| times.portion(during, Resource::clone));
            let (peak, there) = (
                part.map_or(Resource::ZERO, |part| part.peak()),
                shares.iter().filter(|share| share.during.contains(start)),
            );
            there
                .fold(Resource::ZERO, |sum, share| sum.saturating_add(&share.of(&peak)))
                .in_types_of(&peak)
                == peak
        })
    }
}
