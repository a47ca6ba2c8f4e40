//! Pooled amounts, which are summed over all nodes: what guaranteed work is expected to use and for how long, either
//! within reservations or out of what they leave.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use resource_types::{Interval, Resource, Time};
use rle_plan::{Plan, Reservation, ReservationId, ReserveError, Timeline, UpdateError};

use crate::request::Request;

/// The cluster's reservations, and the guaranteed work that counts against them.
#[derive(Debug, Clone)]
pub(super) struct Pool {
    pub(super) plan: Plan,
    /// The pooled reservations that hold less in `plan` than they asked for, each as it was asked for.
    pub(super) cuts: BTreeMap<ReservationId, Reservation>,
    /// When the wait for the next sweep of the plan began. The first change to nodes or reservations a week or more
    /// later forgets what had ended by this time. It is `None` while there are no reservations.
    pub(super) last_swept: Option<Time>,
    /// The guaranteed jobs' load, built only once a reservation or the explanation of a refusal needs it.
    pub(super) load: OnceLock<Load>,
}

/// The load is not compared, since it is derived from the jobs.
impl PartialEq for Pool {
    fn eq(&self, other: &Self) -> bool {
        (&self.plan, &self.cuts, self.last_swept) == (&other.plan, &other.cuts, other.last_swept)
    }
}

/// The pooled amounts that guaranteed work uses through time, counting each job until its limit.
#[derive(Debug, Clone, Default)]
pub(super) struct Load {
    /// The work that no reservation covers.
    pub(super) busy: Timeline,
    /// The work that each reservation covers. A reservation that covers none has no entry.
    drawn: BTreeMap<ReservationId, Timeline>,
}

/// [`Timeline::add`] or [`Timeline::remove`].
pub(super) type Update = fn(&mut Timeline, Interval, &Resource) -> Result<(), UpdateError>;

/// What one guaranteed job takes from the pooled amounts: when it runs, and how much of it a reservation covers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Commitment {
    pub(super) window: Interval,
    pub(super) cover: Option<Box<Cover>>,
}

/// The part of a job that its reservation covers: the resource types that the reservation holds, from the job's start
/// for as long as the reservation has enough of them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Cover {
    pub(super) reservation: ReservationId,
    pub(super) window: Interval,
    pub(super) amounts: Resource,
}

impl Commitment {
    /// The part of the window after the cover has ended, which is all of it if there is no cover.
    pub(super) fn overrun(&self) -> Option<Interval> {
        let start = self.cover.as_ref().map_or(self.window.start(), |cover| cover.window.end());
        Interval::new(start, self.window.end()).ok()
    }

    /// What a job that needs `total` takes from outside reservations, and when. The items have no resource type in
    /// common, so each can be judged alone.
    pub(super) fn uncovered(
        &self,
        total: Resource,
    ) -> impl Iterator<Item = (Interval, Resource)> + use<> {
        let (never_covered, after_cover) = match &self.cover {
            Some(cover) => (
                total - &cover.amounts,
                self.overrun().map(|window| (window, cover.amounts.clone())),
            ),
            None => (total, None),
        };
        [(self.window, never_covered)].into_iter().chain(after_cover)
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

    /// What `request` would take over `window` if no other work drew on its reservation.
    pub(super) fn commitment_alone(&self, request: &Request, window: Interval) -> Commitment {
        Load::default().commitment(&self.plan, request, window)
    }

    /// Adds a job's commitment to the load or removes it, if the load has been built.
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

    /// What `request` would take over `window`, whether or not there is room.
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

    /// The part of a job that needs `total` over `window` that reservation `id` can cover beside the work already on
    /// it; `None` if it cannot cover the job even at its start.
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
            let covered_until = |others: &Resource| {
                plan.held_until(id, until, &others.saturating_add(&amounts).in_types_of(&amounts))
            };
            // Testing against the peak of the other work usually settles the rest of the window. Otherwise the cover is
            // extended one step of that work at a time.
            let mut reached = covered_until(&drawn.max_in(rest));
            if reached == until
                && let Some((step, others)) = drawn.steps(rest).next()
            {
                reached = covered_until(&others).min(step.end());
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

/// Applies `edit` to `plan`. If the edit over-commits a time before `now`, forgets the past and tries once more.
pub(super) fn edit_ignoring_past<T>(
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
