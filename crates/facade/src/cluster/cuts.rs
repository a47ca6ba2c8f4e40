//! Keeping the reservations in step with the nodes and with time.

use std::hash::Hash;

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Span};
use rle_plan::{Eviction, Plan, Reservation, ReservationId};

use super::Cluster;
#[cfg(feature = "config")]
use super::pins::Pin;
use super::reservations::update;
#[cfg(feature = "config")]
use crate::request::NodeSet;

/// A reservation that has ended can be looked up for at least so long, unless the past gets in the way.
const REMEMBERED_FOR: Span = Span::WEEK;

impl Cluster {
    /// The reservations that hold less than they asked for since nodes [retired](Self::retire_node) or
    /// [shrank](Self::update_node), oldest first.
    pub fn cut_reservations(&self) -> impl Iterator<Item = ReservationId> {
        self.pool.plan.iter().map(|(id, _)| id).filter(|&id| self.is_cut(id))
    }

    /// Records a reservation whatever work runs, cut to what fits. If it pins, `nodes` are those that are there, and none of them
    /// may be pinned at its times; it gets the `absent` hosts when they join.
    #[cfg(feature = "config")]
    pub(crate) fn adopt_reservation(
        &mut self,
        asked: &Reservation,
        nodes: NodeSet,
        absent: &[&str],
    ) -> Result<ReservationId, rle_plan::ReserveError> {
        let id = self.pool.plan.reserve(asked.resized(Resource::ZERO))?;
        if nodes.is_empty() && absent.is_empty() {
            self.pool.cuts.insert(id, asked.clone());
        } else {
            let repinned = self
                .pins
                .with(id, asked, nodes.iter(), self.now)
                .expect("the nodes are not pinned");
            self.pins.set(
                id,
                Pin { nodes, absent: absent.iter().map(|&host| host.into()).collect() },
                repinned,
            );
        }
        self.share_out();
        self.note_plan_change((id, asked));
        Ok(id)
    }

    pub(crate) fn is_cut(&self, id: ReservationId) -> bool {
        let is_short = self.pool.cuts.contains_key(&id)
            || self.pins.get(id).is_some_and(|pin| !pin.absent.is_empty());
        is_short && !self.has_ended(id)
    }

    /// False if no nodes would let the reservation hold `total`.
    pub(crate) fn could_hold(&self, id: ReservationId, total: &Resource) -> bool {
        self.pins.get(id).is_some()
            || self.reservation(id).is_some_and(|asked| total.fits_in(&asked.peak()))
    }

    pub(crate) fn has_ended(&self, id: ReservationId) -> bool {
        self.pool.plan.get(id).is_none_or(|reservation| reservation.end() <= self.now)
    }

    pub(super) fn is_pinned(&self, node: NodeId) -> bool {
        self.pins.holders(node).into_iter().any(|id| !self.has_ended(id))
    }

    /// Gives the plan the nodes' capacity, and cuts what then does not fit. `is_pinned` says that the node which
    /// has changed is, or was.
    pub(super) fn follow_capacity(&mut self, is_pinned: bool) {
        let (future, capacity) = (self.future(), self.fleet.capacity().clone());
        if is_pinned
            || !self.pool.cuts.is_empty()
            || self.pool.plan.set_capacity(future, capacity).is_err()
        {
            self.share_out();
        }
        self.note_plan_change(self.fleet.membership());
    }

    /// Like [`Self::follow_capacity`], but what does not fit is evicted for good.
    pub(super) fn evict_to_capacity(&mut self) -> Vec<Eviction> {
        let (future, capacity) = (self.future(), self.fleet.capacity().clone());
        let evictions = self.pool.plan.replan(future, capacity).expect("the capacity only shrank");
        for id in evictions.iter().map(Eviction::id) {
            self.pool.cuts.remove(&id);
            if let Some((pin, times)) = self.pins.get(id).zip(self.pool.plan.get(id)) {
                let repinned = self.pins.with(id, times, pin.nodes.iter(), self.now);
                self.pins.set(id, pin.clone(), repinned.expect("it has only lost times"));
            }
        }
        self.renew_reserved(|id| evictions.iter().any(|eviction| eviction.id() == id));
        self.restore_cuts();
        self.note_plan_change(self.fleet.membership());
        evictions
    }

    /// Offers the reservations that are cut whatever others have given up.
    pub(super) fn restore_cuts(&mut self) {
        if !self.pool.cuts.is_empty() {
            self.share_out();
        }
    }

    /// Follows every change to the nodes or the reservations. Only those add to the plan, so only they need to forget.
    pub(super) fn note_plan_change(&mut self, change: impl Hash) {
        self.layout.add(change);
        let (plan, now) = (&mut self.pool.plan, self.now);
        if let Some(then) =
            self.pool.last_swept.take_if(|then| now.saturating_since(*then) >= REMEMBERED_FOR)
        {
            plan.forget_before(then);
        }
        self.pool.last_swept = self.pool.last_swept.or(Some(now)).filter(|_| !plan.is_empty());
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
    }

    /// All of time while there are no reservations, so that a first one may reach into the past.
    fn future(&self) -> Interval {
        self.rest_of_time().filter(|_| !self.pool.plan.is_empty()).unwrap_or(Interval::ALL)
    }

    /// Admits the reservations afresh, each with what is left of what it holds: the pinned ones, whose nodes nobody else
    /// can use, and then the rest, oldest first. Only then do those that are cut get more, so a gain never cuts another.
    fn share_out(&mut self) {
        self.pool.plan.forget_before(self.now);
        let (mut cuts, future) = (std::mem::take(&mut self.pool.cuts), self.future());
        let asks = self.pool.plan.iter().map(|(id, held)| match self.pins.get(id) {
            Some(pin) => {
                let whole = held.resized(self.capacity_of(&pin.nodes).unwrap_or_default());
                (id, whole.clone(), whole)
            }
            None => (id, held.clone(), cuts.remove(&id).unwrap_or_else(|| held.clone())),
        });
        let mut asks: Vec<_> = asks.collect();
        asks.sort_by_key(|&(id, ..)| self.pins.get(id).is_none());
        let plan = &mut self.pool.plan;
        let clear = |plan: &mut Plan, id, times: &Reservation| {
            update(plan, id, times.resized(Resource::ZERO)).expect("nothing always fits");
        };
        let admit = |plan: &mut Plan, id, wanted: &Reservation| {
            update(plan, id, plan.cut_to_fit(wanted)).ok()
        };
        for (id, _, asked) in &asks {
            clear(plan, *id, asked);
        }
        plan.set_capacity(future, self.fleet.capacity().clone()).expect("nothing is reserved");
        for (id, held, _) in &asks {
            admit(plan, *id, held);
        }
        for (id, _, asked) in asks {
            if plan.get(id) != Some(&asked) {
                clear(plan, id, &asked);
                admit(plan, id, &asked);
                self.pool.cuts.extend((plan.get(id) != Some(&asked)).then_some((id, asked)));
            }
        }
        self.renew_reserved(|_| true);
    }
}
