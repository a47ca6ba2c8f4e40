//! Letting small jobs pass without delaying those ahead. Both kinds plan on pooled amounts.

use resource_types::{Interval, Resource, Span, Time};
use rle_plan::Timeline;

use super::line::{Line, Waiting};
use super::pass::Pass;
use crate::cluster::{Cluster, PooledForecast};
use crate::request::Request;

/// The room that EASY keeps for the job at the head.
pub(super) struct Shadow {
    pub(super) window: Interval,
    size: Resource,
    /// What is left beside the head as it starts, at most. It settles most jobs without a search.
    spare: Resource,
}

impl Shadow {
    /// `None` if no limit says when the head will fit; then there is nothing to delay.
    pub(super) fn of(head: &Request, cluster: &Cluster) -> Option<Self> {
        let size = head.total();
        let start = cluster.forecast().earliest(&size, head.time_limit(), cluster.now())?;
        let spare = cluster
            .forecast()
            .spare(Interval::starting(start, Span::from_millis(1)).ok()?)
            .saturating_sub(&size);
        Some(Self { window: Interval::starting(start, head.time_limit()).ok()?, size, spare })
    }

    pub(super) fn is_delayed_by(&self, request: &Request, cluster: &Cluster) -> bool {
        let window = Interval::starting(cluster.now(), request.time_limit()).ok();
        let shared = window.and_then(|window| window.intersection(self.window));
        shared.is_some_and(|shared| {
            !request.size().fits_in(&self.spare)
                || !cluster.forecast().fits(&self.size.saturating_add(&request.total()), shared)
        })
    }
}

pub(super) fn easy(line: &mut Line, pass: &mut Pass<'_>) {
    // The shadow is worked out only once some job could pass; until then no start has moved it.
    let mut shadow = None;
    let Some(head) = line.waiting.front().map(|head| head.request.clone()) else { return };
    line.serve_unseen(1, pass, |pass, request| {
        pass.cluster.has_amounts_for(request)
            && shadow
                .get_or_insert_with(|| Shadow::of(&head, pass.cluster))
                .as_ref()
                .is_none_or(|shadow| !shadow.is_delayed_by(request, pass.cluster))
            && pass.place(request)
    });
}

/// Conservative backfilling's promises: the running work and every waiting job's booking.
#[derive(Debug, Clone, Default)]
pub(super) struct Bookings {
    profile: Timeline,
    /// The cluster's revision that `profile` reflects.
    revision: Option<u64>,
}

impl Bookings {
    pub(super) fn invalidate(&mut self) {
        self.revision = None;
    }

    pub(super) fn serve(&mut self, line: &mut Line, pass: &mut Pass<'_>) {
        // With nobody promised anything, jobs that fit need no plan.
        if line.waiting.iter().all(|waiting| waiting.booked.is_none()) {
            line.serve_head(|request| pass.place(request));
            self.invalidate();
        }
        if line.waiting.is_empty() {
            return;
        }
        let (now, forecast) = (pass.cluster.now(), pass.cluster.forecast());
        let overdue =
            line.waiting.iter().any(|waiting| waiting.booked.is_some_and(|booked| booked < now));
        if overdue || self.revision != Some(pass.cluster.revision()) {
            self.profile.clone_from(forecast.busy());
            for waiting in &mut line.waiting {
                self.enter(waiting);
            }
            for waiting in line.waiting.iter_mut().filter(|waiting| waiting.booked.is_some()) {
                self.lift(waiting);
                self.book(waiting, forecast, now);
            }
        }
        for waiting in line.waiting.iter_mut().filter(|waiting| waiting.booked.is_none()) {
            self.book(waiting, forecast, now);
        }
        // A job that starts takes the very place of its booking, so the profile stays true.
        line.serve_from(0, |waiting| waiting.booked == Some(now) && pass.place(&waiting.request));
        self.revision = Some(pass.cluster.revision());
    }

    fn book(&mut self, waiting: &mut Waiting, forecast: PooledForecast<'_>, now: Time) {
        let request = &waiting.request;
        waiting.booked =
            forecast.with_busy(&self.profile).earliest(&request.total(), request.time_limit(), now);
        self.enter(waiting);
    }

    /// Drops the booking of a job whose amounts a timeline cannot hold.
    fn enter(&mut self, waiting: &mut Waiting) {
        let entered = window(waiting)
            .is_some_and(|window| self.profile.add(window, &waiting.request.total()).is_ok());
        waiting.booked = waiting.booked.filter(|_| entered);
    }

    fn lift(&mut self, waiting: &Waiting) {
        if let Some(window) = window(waiting) {
            self.profile.remove(window, &waiting.request.total()).expect("the booking was entered");
        }
    }
}

fn window(waiting: &Waiting) -> Option<Interval> {
    Interval::starting(waiting.booked?, waiting.request.time_limit()).ok()
}
