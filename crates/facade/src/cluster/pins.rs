//! Pins: which nodes are reserved whole and by name, and when.

use std::collections::{BTreeMap, BTreeSet};

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Span, Time};
use rle_plan::{Plan, Reservation, ReservationId, ReserveError};

use super::pool::{Commitment, edit_ignoring_past};
use crate::request::{NodeSet, Request};

/// A node is pinned whole or not at all, so its plan has a capacity of one.
pub(crate) const WHOLE_NODE: Resource = Resource::new(1, 0);

/// The reservations that pin nodes, indexed both by reservation and by node.
#[derive(Debug, Clone, Default)]
pub(crate) struct Pins {
    by_reservation: BTreeMap<ReservationId, Pin>,
    by_node: BTreeMap<NodeId, NodePins>,
}

/// The nodes that one reservation pins.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Pin {
    pub(super) nodes: NodeSet,
    /// The hosts of the reservation's nodes that are not in the cluster, such as retired ones. The reservation gets
    /// each of them when it joins.
    pub(super) absent_hosts: BTreeSet<Box<str>>,
}

/// The times at which one node is pinned.
#[derive(Debug, Clone)]
pub(super) struct NodePins {
    plan: Plan,
    /// Maps the cluster's id for each reservation to its id in this node's `plan`.
    ids: BTreeMap<ReservationId, ReservationId>,
}

/// The pins of some nodes, as they would be after a change.
pub(super) type Repinned = Vec<(NodeId, NodePins)>;

impl Pins {
    /// The reservations that pin `node`, including those that have ended and are not yet forgotten.
    pub(super) fn holders(&self, node: NodeId) -> Vec<ReservationId> {
        self.by_node.get(&node).into_iter().flat_map(|pins| pins.ids.keys().copied()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_reservation.is_empty()
    }

    pub(super) fn get(&self, id: ReservationId) -> Option<&Pin> {
        self.by_reservation.get(&id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (ReservationId, &Pin)> {
        self.by_reservation.iter().map(|(&id, pin)| (id, pin))
    }

    /// The nodes to which the request's reservation confines it.
    pub(crate) fn nodes_of(&self, request: &Request) -> Option<&NodeSet> {
        Some(&self.get(request.reservation()?)?.nodes)
    }

    /// Whether a pin, and not only a pooled reservation, is what keeps a job with this commitment off `node`.
    pub(super) fn blocks(&self, node: NodeId, request: &Request, commitment: &Commitment) -> bool {
        let window = if self.nodes_of(request).is_some() {
            commitment.overrun()
        } else {
            Some(commitment.window)
        };
        self.plan(node)
            .zip(window)
            .is_some_and(|(pins, window)| pins.available_in(window).is_zero())
    }

    /// The first time at or after `from` at which `node` is unpinned for `duration`.
    pub(super) fn first_gap(&self, node: NodeId, duration: Span, from: Time) -> Option<Time> {
        let Some(pins) = self.plan(node) else { return Some(from) };
        pins.earliest_fit(&WHOLE_NODE, duration, Interval::new(from, Time::MAX).ok()?)
    }

    /// The node's pins, each of size [`WHOLE_NODE`], if it has any.
    pub(crate) fn plan(&self, node: NodeId) -> Option<&Plan> {
        self.by_node.get(&node).map(|pins| &pins.plan)
    }

    /// The first time of `reservation` at which `node` is already pinned, and the reservations that pin it then.
    #[cfg(feature = "config")]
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
        let holders = pins.ids.iter().filter(|(_, local_id)| in_the_way.contains(local_id));
        Some((at, holders.map(|(&id, _)| id).collect()))
    }

    /// Pins `nodes`, none of which has a [conflict](Self::conflict).
    #[cfg(feature = "config")]
    pub(crate) fn insert(&mut self, id: ReservationId, reservation: &Reservation, nodes: NodeSet) {
        let repinned = self
            .with_reservation(id, reservation, nodes.iter(), Time::MIN)
            .expect("there is no conflict");
        self.set(id, Pin::new(nodes), repinned);
    }

    /// The pins of `nodes` as they would be if `id` had them at the times of `reservation`, which a plan must already
    /// have accepted. Fails with the first node that another reservation pins at one of those times, from `now` on.
    pub(super) fn with_reservation(
        &self,
        id: ReservationId,
        reservation: &Reservation,
        nodes: impl IntoIterator<Item = NodeId>,
        now: Time,
    ) -> Result<Repinned, NodeId> {
        let repin = |node| {
            let empty = || NodePins { plan: Plan::new(WHOLE_NODE), ids: BTreeMap::new() };
            let mut pins = self.by_node.get(&node).cloned().unwrap_or_else(empty);
            pins.remove(id);
            // If the times are all past, the node's plan has no entry for them. Id 0, which no plan gives out, stands
            // in.
            let local_id = match edit_ignoring_past(&mut pins.plan, now, |plan| {
                plan.reserve(reservation.resized(WHOLE_NODE))
            }) {
                Ok(local_id) => local_id,
                Err(ReserveError::Past { .. }) => ReservationId::new(0),
                Err(_) => return Err(node),
            };
            pins.ids.insert(id, local_id);
            Ok((node, pins))
        };
        nodes.into_iter().map(repin).collect()
    }

    /// Records the nodes of reservation `id`, and the pins that [`Self::with_reservation`] worked out for them.
    pub(super) fn set(&mut self, id: ReservationId, pin: Pin, repinned: Repinned) {
        self.by_node.extend(repinned);
        self.by_reservation.insert(id, pin);
    }

    /// Takes a node out of all its pins. Each reservation for which `wants_it_back` is true gets the node back if
    /// `host` joins again.
    pub(super) fn remove_node(
        &mut self,
        node: NodeId,
        host: &str,
        wants_it_back: impl Fn(ReservationId) -> bool,
    ) {
        for id in self.by_node.remove(&node).into_iter().flat_map(|pins| pins.ids.into_keys()) {
            self.by_reservation.entry(id).and_modify(|pin| {
                pin.nodes = pin.nodes.iter().filter(|&other| other != node).collect();
                if wants_it_back(id) {
                    pin.absent_hosts.insert(host.into());
                }
            });
        }
    }

    /// Gives a node that joins to each reservation that lists its host as absent, unless an older reservation has the
    /// node at the same time.
    pub(super) fn add_node(&mut self, node: NodeId, host: &str, plan: &Plan, now: Time) {
        let awaiting = self.iter().filter(|(_, pin)| pin.absent_hosts.contains(host));
        for (id, mut pin) in awaiting.map(|(id, pin)| (id, pin.clone())).collect::<Vec<_>>() {
            let repinned =
                plan.get(id).and_then(|times| self.with_reservation(id, times, [node], now).ok());
            pin.absent_hosts.remove(host);
            if repinned.is_some() {
                pin.nodes = pin.nodes.iter().chain([node]).collect();
            }
            self.set(id, pin, repinned.unwrap_or_default());
        }
    }

    pub(super) fn remove(&mut self, id: ReservationId) {
        for node in self.by_reservation.remove(&id).iter().flat_map(|pin| pin.nodes.iter()) {
            let pins = self.by_node.get_mut(&node).expect("a pinned node has a plan");
            pins.remove(id);
            if pins.ids.is_empty() {
                self.by_node.remove(&node);
            }
        }
    }
}

impl Pin {
    pub(super) fn new(nodes: NodeSet) -> Self {
        Self { nodes, absent_hosts: BTreeSet::new() }
    }
}

impl NodePins {
    fn remove(&mut self, id: ReservationId) {
        if let Some(local_id) = self.ids.remove(&id) {
            self.plan.cancel(local_id);
        }
    }
}

/// Only the reservations' nodes are compared, since each node's plan is derived from the reservations.
impl PartialEq for Pins {
    fn eq(&self, other: &Self) -> bool {
        self.by_reservation == other.by_reservation
    }
}
