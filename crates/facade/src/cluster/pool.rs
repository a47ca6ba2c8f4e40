//! What guaranteed work is expected to hold, and for how long: on reservations, or on what they leave.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use resource_types::{Interval, Resource, Time};
use rle_plan::{Plan, Reservation, ReservationId, ReserveError, Timeline, UpdateError};

use crate::request::Request;

#[derive(Debug, Clone)]
pub(super) struct Pool {
    pub(super) plan: Plan,
    /// The pooled reservations that hold less than they asked for, as they asked.
    pub(super) cuts: BTreeMap<ReservationId, Reservation>,
    /// What was past at this time is forgotten at the first change a week later.
    pub(super) last_swept: Option<Time>,
    /// Kept only once a reservation or an explanation has asked for it.
    pub(super) load: OnceLock<Load>,
}

/// The load follows from the jobs.
impl PartialEq for Pool {
    fn eq(&self, other: &Self) -> bool {
        (&self.plan, &self.cuts, self.last_swept) == (&other.plan, &other.cuts, other.last_swept)
    }
}

/// Guaranteed work in pooled amounts, each job until its limit.
#[derive(Debug, Clone, Default)]
pub(super) struct Load {
    /// The work that no reservation covers.
    pub(super) busy: Timeline,
    /// The work that each reservation covers. None of these is empty.
    drawn: BTreeMap<ReservationId, Timeline>,
}

/// [`Timeline::add`] or [`Timeline::remove`].
pub(super) type Update = fn(&mut Timeline, Interval, &Resource) -> Result<(), UpdateError>;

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
    pub(super) window: Interval,
    pub(super) amounts: Resource,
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
        Self {
            plan: Plan::new(Resource::ZERO),
            cuts: BTreeMap::new(),
            last_swept: None,
            load: OnceLock::new(),
        }
    }

    /// What `request` would hold over `window` if no other work drew on its reservation.
    pub(super) fn commitment_alone(&self, request: &Request, window: Interval) -> Commitment {
        Load::default().commitment(&self.plan, request, window)
    }

    pub(super) fn update(&mut self, update: Update, commitment: &Commitment, request: &Request) {
        if let Some(load) = self.load.get_mut() {
            load.update(update, commitment, request);
        }
    }
}

impl Load {
    /// What the reservation holds at `time` and no work draws on.
    pub(super) fn undrawn(&self, plan: &Plan, id: ReservationId, time: Time) -> Resource {
        let drawn = self.drawn.get(&id).map(|drawn| drawn.at(time)).unwrap_or_default();
        plan.held_at(id, time).saturating_sub(&drawn)
    }

    /// What `request` would hold over `window`, whether or not there is room.
    #[inline]
    pub(super) fn commitment(
        &self,
        plan: &Plan,
        request: &Request,
        window: Interval,
    ) -> Commitment {
        let cover =
            request.reservation().and_then(|id| self.cover(plan, id, &request.total(), window));
        Commitment { window, cover }
    }

    pub(super) fn update(&mut self, update: Update, commitment: &Commitment, request: &Request) {
        const BOUNDED: &str = "work fits the cluster, and leaves as it came";
        for (window, amounts) in commitment.uncovered(request.total()) {
            update(&mut self.busy, window, &amounts).expect(BOUNDED);
        }
        if let Some(cover) = commitment.cover.as_ref().filter(|cover| !cover.amounts.is_zero()) {
            let drawn = self.drawn.entry(cover.reservation).or_default();
            update(drawn, cover.window, &cover.amounts).expect(BOUNDED);
            if drawn.is_empty() {
                self.drawn.remove(&cover.reservation);
            }
        }
    }

    /// The first time after `time` at which some work starts or reaches its limit.
    pub(super) fn next_change(&self, time: Time) -> Option<Time> {
        let rest = Interval::new(time, Time::MAX).ok()?;
        let steps =
            self.drawn.values().chain([&self.busy]).filter_map(|work| work.steps(rest).next());
        steps.map(|(step, _)| step.end()).min().filter(|&end| end < Time::MAX)
    }

    /// `None` if the reservation cannot cover the job even at its start.
    fn cover(
        &self,
        plan: &Plan,
        id: ReservationId,
        total: &Resource,
        window: Interval,
    ) -> Option<Box<Cover>> {
        let held = Some(plan.held_at(id, window.start())).filter(|held| !held.is_zero())?;
        let (amounts, idle) = (total.in_types_of(&held), Timeline::new());
        let drawn = self.drawn.get(&id).unwrap_or(&idle);
        let mut until = window.start();
        while let Ok(rest) = Interval::new(until, window.end()) {
            let beside = |others: &Resource| {
                plan.held_until(id, until, &others.saturating_add(&amounts).in_types_of(&amounts))
            };
            // The most that is ever drawn usually settles it; else it goes step by step.
            let mut reached = beside(&drawn.max_in(rest));
            if reached == until
                && let Some((step, others)) = drawn.steps(rest).next()
            {
                reached = beside(&others).min(step.end());
            }
            if reached == until {
                break;
            }
            until = reached;
        }
        let window = Interval::new(window.start(), until.min(window.end())).ok()?;
        Some(Box::new(Cover { reservation: id, window, amounts }))
    }
}

/// Makes an edit, and forgets the time before `now` if only that is in the way.
pub(super) fn despite_the_past<T>(
    plan: &mut Plan,
    now: Time,
    edit: impl Fn(&mut Plan) -> Result<T, ReserveError>,
) -> Result<T, ReserveError> {
    match edit(plan) {
        Err(ReserveError::Overcommit { at, .. }) if at < now => {
            plan.forget_before(now);
            edit(plan)
        }
        outcome => outcome,
    }
}
