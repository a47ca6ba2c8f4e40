//! Which nodes are reserved by name, and when.

use std::collections::BTreeMap;

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Span, Time};
use rle_plan::{Plan, Reservation, ReservationId};

use super::ReserveError;
use super::pool::Charge;
use crate::request::{NodeSet, Request};

/// A node is pinned whole or not at all, so its plan has a capacity of one.
const WHOLE_NODE: Resource = Resource::new(1, 0);

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Pins {
    by_reservation: BTreeMap<ReservationId, NodeSet>,
    by_node: BTreeMap<NodeId, Calendar>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Calendar {
    plan: Plan,
    /// From the cluster's id for a reservation to this plan's.
    ids: BTreeMap<ReservationId, ReservationId>,
}

impl Calendar {
    pub(super) fn holds_during(&self, id: ReservationId, window: Interval) -> bool {
        self.ids.get(&id).is_some_and(|&own| self.plan.occurrences(own, window).next().is_some())
    }
}

impl Pins {
    pub(super) fn has(&self, node: NodeId) -> bool {
        self.by_node.contains_key(&node)
    }

    /// The nodes to which the request's reservation confines it.
    pub(super) fn nodes_of(&self, request: &Request) -> Option<&NodeSet> {
        self.by_reservation.get(&request.reservation()?)
    }

    /// Whether no other reservation pins `node` while the job may run.
    pub(super) fn allows(&self, node: NodeId, charge: &Charge) -> bool {
        let Some(calendar) = self.by_node.get(&node) else { return true };
        let owns = charge
            .cover
            .as_ref()
            .is_some_and(|cover| calendar.ids.contains_key(&cover.reservation));
        let exposed = if owns { charge.overrun() } else { Some(charge.window) };
        exposed.is_none_or(|window| !calendar.plan.available_in(window).is_zero())
    }

    /// The first time, `from` on, at which `node` is unpinned for `duration`.
    pub(super) fn first_gap(&self, node: NodeId, duration: Span, from: Time) -> Option<Time> {
        let Some(calendar) = self.by_node.get(&node) else { return Some(from) };
        calendar.plan.earliest_fit(&WHOLE_NODE, duration, Interval::new(from, Time::MAX).ok()?)
    }

    /// The node's calendar as it would be with `reservation` on it.
    pub(super) fn with(
        &self,
        node: NodeId,
        id: ReservationId,
        reservation: &Reservation,
    ) -> Result<Calendar, ReserveError> {
        let empty = || Calendar { plan: Plan::new(WHOLE_NODE), ids: BTreeMap::new() };
        let mut calendar = self.by_node.get(&node).cloned().unwrap_or_else(empty);
        let own = calendar.plan.reserve(reservation.resized(WHOLE_NODE));
        calendar.ids.insert(id, own.map_err(|_| ReserveError::AlreadyPinned { node })?);
        Ok(calendar)
    }

    pub(super) fn insert(&mut self, id: ReservationId, calendars: Vec<(NodeId, Calendar)>) {
        self.by_reservation.insert(id, calendars.iter().map(|(node, _)| *node).collect());
        self.by_node.extend(calendars);
    }

    pub(super) fn remove(&mut self, id: ReservationId) {
        for node in self.by_reservation.remove(&id).iter().flat_map(NodeSet::iter) {
            let calendar = self.by_node.get_mut(&node).expect("a pinned node has a calendar");
            if let Some(own) = calendar.ids.remove(&id) {
                calendar.plan.cancel(own);
            }
            if calendar.ids.is_empty() {
                self.by_node.remove(&node);
            }
        }
    }
}
