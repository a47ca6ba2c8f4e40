//! Which nodes are reserved by name, and when.

use std::collections::BTreeMap;

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Span, Time};
use rle_plan::{Plan, Reservation, ReservationId, ReserveError};

use super::pool::Commitment;
use crate::request::{NodeSet, Request};

/// A node is pinned whole or not at all, so its plan has a capacity of one.
pub(crate) const WHOLE_NODE: Resource = Resource::new(1, 0);

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Pins {
    by_reservation: BTreeMap<ReservationId, NodeSet>,
    by_node: BTreeMap<NodeId, NodePins>,
}

#[derive(Debug, Clone, PartialEq)]
struct NodePins {
    plan: Plan,
    /// From the cluster's id for a reservation to this plan's.
    ids: BTreeMap<ReservationId, ReservationId>,
}

impl Pins {
    pub(super) fn has(&self, node: NodeId) -> bool {
        self.by_node.contains_key(&node)
    }

    /// The nodes to which the request's reservation confines it.
    pub(crate) fn nodes_of(&self, request: &Request) -> Option<&NodeSet> {
        self.by_reservation.get(&request.reservation()?)
    }

    /// Whether no other reservation pins `node` while the job may run.
    pub(super) fn allows(&self, node: NodeId, commitment: &Commitment) -> bool {
        let Some(pins) = self.by_node.get(&node) else { return true };
        let owns = commitment
            .cover
            .as_ref()
            .is_some_and(|cover| pins.ids.contains_key(&cover.reservation));
        let exposed = if owns { commitment.overrun() } else { Some(commitment.window) };
        exposed.is_none_or(|window| !pins.plan.available_in(window).is_zero())
    }

    /// The first time, `from` on, at which `node` is unpinned for `duration`.
    pub(super) fn first_gap(&self, node: NodeId, duration: Span, from: Time) -> Option<Time> {
        let Some(pins) = self.plan(node) else { return Some(from) };
        pins.earliest_fit(&WHOLE_NODE, duration, Interval::new(from, Time::MAX).ok()?)
    }

    /// The node's pins, each of size [`WHOLE_NODE`], if it has any.
    pub(crate) fn plan(&self, node: NodeId) -> Option<&Plan> {
        self.by_node.get(&node).map(|pins| &pins.plan)
    }

    /// The first time of `reservation` at which `node` is already pinned, and by whom.
    pub(crate) fn conflict(
        &self,
        node: NodeId,
        reservation: &Reservation,
    ) -> Option<(Time, Vec<ReservationId>)> {
        let pins = self.by_node.get(&node)?;
        let Err(ReserveError::Overcommit { at, in_the_way, .. }) =
            pins.plan.propose(reservation.resized(WHOLE_NODE))
        else {
            return None;
        };
        let holders = pins.ids.iter().filter(|(_, own)| in_the_way.contains(own));
        Some((at, holders.map(|(&id, _)| id).collect()))
    }

    /// Pins `nodes`, none of which has a [conflict](Self::conflict). A plan must have taken `reservation`,
    /// which rules out every other refusal.
    pub(crate) fn insert(&mut self, id: ReservationId, reservation: &Reservation, nodes: NodeSet) {
        for node in nodes.iter() {
            let empty = || NodePins { plan: Plan::new(WHOLE_NODE), ids: BTreeMap::new() };
            let pins = self.by_node.entry(node).or_insert_with(empty);
            let own = pins.plan.reserve(reservation.resized(WHOLE_NODE));
            pins.ids.insert(id, own.expect("there is no conflict"));
        }
        self.by_reservation.insert(id, nodes);
    }

    pub(super) fn remove(&mut self, id: ReservationId) {
        for node in self.by_reservation.remove(&id).iter().flat_map(NodeSet::iter) {
            let pins = self.by_node.get_mut(&node).expect("a pinned node has a plan");
            if let Some(own) = pins.ids.remove(&id) {
                pins.plan.cancel(own);
            }
            if pins.ids.is_empty() {
                self.by_node.remove(&node);
            }
        }
    }
}
