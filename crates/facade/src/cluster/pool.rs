//! What guaranteed work is expected to hold, and for how long: on reservations, or on what they leave.

use std::collections::BTreeMap;

use resource_types::{Interval, Resource, Time};
use rle_plan::{Plan, ReservationId, Timeline};

use crate::request::Request;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Pool {
    pub(super) plan: Plan,
    /// The work that no reservation covers, each job until its limit.
    pub(super) busy: Timeline,
    /// The work that each reservation covers. None of these is empty.
    drawn: BTreeMap<ReservationId, Timeline>,
}

/// One job's entry in the pool.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Commitment {
    pub(super) window: Interval,
    pub(super) cover: Option<Box<Cover>>,
}

/// The part of a job that a reservation covers: the types it holds, for as long as it holds enough.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Cover {
    pub(super) reservation: ReservationId,
    window: Interval,
    amounts: Resource,
}

impl Commitment {
    /// The part of the window after the cover has ended.
    pub(super) fn overrun(&self) -> Option<Interval> {
        let start = self.cover.as_ref().map_or(self.window.start(), |cover| cover.window.end());
        Interval::new(start, self.window.end()).ok()
    }

    /// What the job needs outside reservations. The parts have no type in common.
    pub(super) fn uncovered(
        &self,
        total: Resource,
    ) -> impl Iterator<Item = (Interval, Resource)> + use<> {
        let (always, later) = match &self.cover {
            Some(cover) => (
                total - &cover.amounts,
                self.overrun().map(|window| (window, cover.amounts.clone())),
            ),
            None => (total, None),
        };
        [(self.window, always)].into_iter().chain(later)
    }
}

impl Pool {
    pub(super) fn new() -> Self {
        Self { plan: Plan::new(Resource::ZERO), busy: Timeline::new(), drawn: BTreeMap::new() }
    }

    /// How `request` would be charged over `window`, whether or not there is room.
    pub(super) fn commitment(&self, request: &Request, window: Interval) -> Commitment {
        let cover = request
            .reservation()
            .and_then(|id| self.cover(id, self.drawn.get(&id), &request.total(), window));
        Commitment { window, cover }
    }

    /// The same if no other work drew on its reservation.
    pub(super) fn commitment_alone(&self, request: &Request, window: Interval) -> Commitment {
        Commitment {
            window,
            cover: request
                .reservation()
                .and_then(|id| self.cover(id, None, &request.total(), window)),
        }
    }

    /// What the reservation holds at `time` and no work draws on.
    pub(super) fn undrawn(&self, id: ReservationId, time: Time) -> Resource {
        let drawn = self.drawn.get(&id).map(|drawn| drawn.at(time)).unwrap_or_default();
        self.plan.held_at(id, time).saturating_sub(&drawn)
    }

    pub(super) fn enter(&mut self, commitment: &Commitment, request: &Request) {
        const BOUNDED: &str = "work is within the cluster's capacity, which a timeline can hold";
        for (window, amounts) in commitment.uncovered(request.total()) {
            self.busy.add(window, &amounts).expect(BOUNDED);
        }
        if let Some(cover) = commitment.cover.as_ref().filter(|cover| !cover.amounts.is_zero()) {
            self.drawn
                .entry(cover.reservation)
                .or_default()
                .add(cover.window, &cover.amounts)
                .expect(BOUNDED);
        }
    }

    pub(super) fn remove(&mut self, commitment: &Commitment, request: &Request) {
        const ENTERED: &str = "a commitment is removed once, after it was entered";
        for (window, amounts) in commitment.uncovered(request.total()) {
            self.busy.remove(window, &amounts).expect(ENTERED);
        }
        if let Some(cover) = commitment.cover.as_ref().filter(|cover| !cover.amounts.is_zero()) {
            let drawn = self.drawn.get_mut(&cover.reservation).expect(ENTERED);
            drawn.remove(cover.window, &cover.amounts).expect(ENTERED);
            if drawn.is_empty() {
                self.drawn.remove(&cover.reservation);
            }
        }
    }

    /// `None` if the reservation cannot cover the job even at its start.
    fn cover(
        &self,
        id: ReservationId,
        drawn: Option<&Timeline>,
        total: &Resource,
        window: Interval,
    ) -> Option<Box<Cover>> {
        let held = self.plan.held_at(id, window.start());
        let amounts = total.in_types_of(&held);
        // All work on a reservation has started, so what is drawn only falls: a reservation that
        // shrinks may still be enough once others have ended.
        let mut until = window.start();
        while until < window.end() && !held.is_zero() {
            let others = drawn.map(|drawn| drawn.at(until)).unwrap_or_default();
            let reached = self.plan.held_until(
                id,
                until,
                &others.saturating_add(&amounts).in_types_of(&amounts),
            );
            if reached == until {
                break;
            }
            until = reached;
        }
        let window = Interval::new(window.start(), until.min(window.end())).ok()?;
        Some(Box::new(Cover { reservation: id, window, amounts }))
    }
}
