//! Keeping the reservations in step with the nodes and with time. A reservation is *cut* while it holds less than it
//! asked for, because the nodes cannot supply it all.

use std::hash::Hash;

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Span};
use rle_plan::{Eviction, Plan, Reservation, ReservationId};

use super::Cluster;
#[cfg(feature = "config")]
use super::pins::Pin;
use super::reservations::update_in_plan;
#[cfg(feature = "config")]
use crate::request::NodeSet;

/// How long a reservation can still be looked up after it has ended. It may be forgotten sooner, if the plan must drop
/// its past to admit a change.
const REMEMBERED_FOR: Span = Span::WEEK;

impl Cluster {
    /// The reservations that hold less than they asked for since nodes [retired](Self::retire_node) or
    /// [shrank](Self::update_node), oldest first.
    pub fn cut_reservations(&self) -> impl Iterator<Item = ReservationId> {
        self.pool.plan.iter().map(|(id, _)| id).filter(|&id| self.is_cut(id))
    }

    /// Records a reservation regardless of the work that runs, and cuts it to what fits. For a pinned reservation,
    /// `nodes` are its nodes that are in the cluster, none of which may already be pinned at its times, and `absent`
    /// are the hosts that it gets when they join. `companions` is as for [`Self::reserve_with_companions`].
    #[cfg(feature = "config")]
    pub(crate) fn adopt_reservation(
        &mut self,
        asked: &Reservation,
        nodes: NodeSet,
        absent_hosts: &[&str],
        companions: &Resource,
    ) -> Result<ReservationId, rle_plan::ReserveError> {
        let id = self.pool.plan.reserve(asked.resized(Resource::ZERO))?;
        if nodes.is_empty() && absent_hosts.is_empty() {
            self.pool.cuts.insert(id, asked.clone());
            self.keep_with_devices(id, companions);
        } else {
            let repinned = self
                .pins
                .with_reservation(id, asked, nodes.iter(), self.now)
                .expect("the nodes are not pinned");
            self.pins.set(
                id,
                Pin { nodes, absent_hosts: absent_hosts.iter().map(|&host| host.into()).collect() },
                repinned,
            );
        }
        self.readmit_reservations();
        self.note_plan_change((id, asked));
        Ok(id)
    }

    /// Whether the reservation has not ended, and lacks some of the amounts or nodes that it asked for.
    pub(crate) fn is_cut(&self, id: ReservationId) -> bool {
        let is_short = self.pool.cuts.contains_key(&id)
            || self.pins.get(id).is_some_and(|pin| !pin.absent_hosts.is_empty());
        is_short && !self.has_ended(id)
    }

    /// Whether more nodes might let the reservation hold `total`: it is pinned, or it asked for at least that much.
    pub(crate) fn could_hold(&self, id: ReservationId, total: &Resource) -> bool {
        self.pins.get(id).is_some()
            || self.reservation(id).is_some_and(|asked| total.fits_in(&asked.peak()))
    }

    pub(crate) fn has_ended(&self, id: ReservationId) -> bool {
        self.pool.plan.get(id).is_none_or(|reservation| reservation.end() <= self.now)
    }

    /// Whether a reservation that has not ended pins `node`.
    pub(super) fn is_pinned(&self, node: NodeId) -> bool {
        self.pins.holders(node).into_iter().any(|id| !self.has_ended(id))
    }

    /// Gives the plan the nodes' present capacity, and cuts the reservations that then do not fit. `affects_pins` says
    /// that the `node` which joined, left or changed size is pinned, or was.
    pub(super) fn follow_capacity(&mut self, node: NodeId, affects_pins: bool) {
        let (window, capacity) = (self.capacity_window(), self.fleet.capacity().clone());
        if affects_pins
            || !self.pool.cuts.is_empty()
            || self.pool.plan.set_capacity(window, capacity).is_err()
        {
            self.readmit_reservations();
        }
        self.note_change_to(Some(node), self.fleet.membership());
    }

    /// Gives the plan the nodes' present capacity, which must not have grown, and evicts for good the reservations that
    /// then do not fit.
    pub(super) fn evict_to_capacity(&mut self, removed: NodeId) -> Vec<Eviction> {
        let (window, capacity) = (self.capacity_window(), self.fleet.capacity().clone());
        let evictions = self.pool.plan.replan(window, capacity).expect("the capacity only shrank");
        for id in evictions.iter().map(Eviction::id) {
            self.pool.cuts.remove(&id);
            if let Some((pin, times)) = self.pins.get(id).zip(self.pool.plan.get(id)) {
                let repinned = self.pins.with_reservation(id, times, pin.nodes.iter(), self.now);
                self.pins.set(id, pin.clone(), repinned.expect("it has only lost times"));
            }
        }
        self.renew_commitments_of(|id| evictions.iter().any(|eviction| eviction.id() == id));
        self.restore_cuts();
        self.note_change_to(Some(removed), self.fleet.membership());
        evictions
    }

    /// Offers the reservations that are cut whatever other reservations have given up.
    pub(super) fn restore_cuts(&mut self) {
        if !self.pool.cuts.is_empty() {
            self.readmit_reservations();
        }
    }

    /// Must be called after every change to the reservations.
    pub(super) fn note_plan_change(&mut self, change: impl Hash) {
        self.note_change_to(None, change);
    }

    /// Follows a change to the reservations, or a `node` that has joined, left or been described anew. It mends the earmarks, adds `change` to the digest
    /// that queues watch, and forgets reservations that ended long ago. Only such changes make the plan grow, so no
    /// other call needs to forget.
    fn note_change_to(&mut self, node: Option<NodeId>, change: impl Hash) {
        self.layout.add(change);
        let (plan, now) = (&mut self.pool.plan, self.now);
        if let Some(last_swept) = self
            .pool
            .last_swept
            .take_if(|last_swept| now.saturating_since(*last_swept) >= REMEMBERED_FOR)
        {
            plan.forget_before(last_swept);
        }
        self.pool.last_swept =
            if plan.is_empty() { None } else { self.pool.last_swept.or(Some(now)) };
        self.pool.cuts.retain(|&id, _| plan.get(id).is_some());
        for id in self
            .pins
            .iter()
            .map(|(id, _)| id)
            .filter(|&id| plan.get(id).is_none())
            .collect::<Vec<_>>()
        {
            self.pins.remove(id);
        }
        self.mend_earmarks(node);
    }

    /// The interval over which a new capacity applies: from now on, or all of time while there are no reservations, so
    /// that the first reservation may reach into the past.
    fn capacity_window(&self) -> Interval {
        self.rest_of_time().filter(|_| !self.pool.plan.is_empty()).unwrap_or(Interval::ALL)
    }

    /// Admits all reservations afresh, each with as much as still fits of what it holds: first the pinned ones, whose
    /// nodes nobody else can use, and then the rest, oldest first. Only after that do the cut ones get more, so that
    /// one reservation's gain never cuts another.
    pub(super) fn readmit_reservations(&mut self) {
        self.pool.plan.forget_before(self.now);
        let (mut cuts, window) = (std::mem::take(&mut self.pool.cuts), self.capacity_window());
        let reservations = self.pool.plan.iter().map(|(id, held)| match self.pins.get(id) {
            Some(pin) => {
                let whole = held.resized(self.capacity_of(&pin.nodes).unwrap_or_default());
                (id, whole.clone(), whole)
            }
            None => (id, held.clone(), cuts.remove(&id).unwrap_or_else(|| held.clone())),
        });
        let mut reservations: Vec<_> = reservations.collect();
        reservations.sort_by_key(|&(id, ..)| self.pins.get(id).is_none());
        let plan = &mut self.pool.plan;
        let clear = |plan: &mut Plan, id, times: &Reservation| {
            update_in_plan(plan, id, times.resized(Resource::ZERO)).expect("nothing always fits");
        };
        let admit = |plan: &mut Plan, id, wanted: &Reservation| {
            update_in_plan(plan, id, plan.cut_to_fit(wanted)).ok()
        };
        for (id, _, asked) in &reservations {
            clear(plan, *id, asked);
        }
        plan.set_capacity(window, self.fleet.capacity().clone()).expect("nothing is reserved");
        for (id, held, _) in &reservations {
            admit(plan, *id, held);
        }
        for (id, _, asked) in reservations {
            if plan.get(id) != Some(&asked) {
                clear(plan, id, &asked);
                admit(plan, id, &asked);
                if plan.get(id) != Some(&asked) {
                    self.pool.cuts.insert(id, asked);
                }
            }
        }
        self.renew_commitments_of(|_| true);
    }
}
