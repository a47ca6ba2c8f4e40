//! Working out afresh what running jobs take from the pooled amounts (their commitments), after their reservations or
//! start times have changed.

use std::sync::OnceLock;

use opportunistic::Class;
use resource_types::{Interval, Time};
use rle_plan::{Plan, ReservationId, Timeline};

use super::pool::{Commitment, Load};
use super::{Allocation, Cluster};
use crate::request::{JobId, Request};

/// The load as it would be under a changed plan, and the new commitment of each job that the change affects.
pub(super) struct Renewal {
    pub(super) load: Load,
    commitments: Vec<(JobId, Option<Commitment>)>,
}

impl Cluster {
    /// What a job that started at `started` takes from the pooled amounts from now on; `None` if it is opportunistic or
    /// past its limit.
    pub(super) fn commitment_from(&self, request: &Request, started: Time) -> Option<Commitment> {
        Some(self.commitment(request, self.rest_of_run(request, started)?))
    }

    /// The time from now until the job's limit; `None` if the job is opportunistic or past its limit.
    pub(super) fn rest_of_run(&self, request: &Request, started: Time) -> Option<Interval> {
        let window = Interval::new(self.now, started.saturating_add(request.time_limit())).ok();
        window.filter(|_| request.class() == Class::Guaranteed)
    }

    /// Works out a job's commitment afresh from the time at which it started, or from now if it has not.
    pub(super) fn renew_commitment(&mut self, job: JobId) {
        let Some(allocation) = self.jobs.get_mut(&job) else { return };
        let Some(old) = allocation.commitment.take() else { return };
        self.pool.update(Timeline::remove, &old, &allocation.request);
        let allocation = &self.jobs[&job];
        let new = self.commitment_from(&allocation.request, allocation.started.unwrap_or(self.now));
        if let Some(commitment) = &new {
            self.pool.update(Timeline::add, commitment, &allocation.request);
        }
        if new.as_ref() != Some(&old) {
            self.journal.record(job, self.journal_capacity());
        }
        self.jobs.entry(job).and_modify(|allocation| allocation.commitment = new);
        self.review_crowding_by(job);
    }

    /// Works out afresh the commitments of the jobs whose reservation `has_changed`.
    pub(super) fn renew_commitments_of(&mut self, has_changed: impl Fn(ReservationId) -> bool) {
        if self.jobs_of_reservations(&has_changed).next().is_some() {
            self.apply_renewal(self.renewal(&self.pool.plan, has_changed));
        }
    }

    /// Works out what the jobs whose reservation `has_changed` would take under `plan`, without changing anything. The
    /// job that was placed first draws on its reservation first.
    pub(super) fn renewal(
        &self,
        plan: &Plan,
        has_changed: impl Fn(ReservationId) -> bool,
    ) -> Renewal {
        let (mut load, mut jobs) =
            (self.load().clone(), self.jobs_of_reservations(has_changed).collect::<Vec<_>>());
        jobs.sort_unstable_by_key(|(job, _)| job.serial.0);
        for (job, old) in &jobs {
            load.update(Timeline::remove, old, &job.request);
        }
        let renew = |(Allocation { request, started, .. }, _): (&Allocation, _)| {
            let window = self.rest_of_run(request, started.unwrap_or(self.now));
            let new = window.map(|window| load.commitment(plan, request, window));
            (request.job(), new.inspect(|new| load.update(Timeline::add, new, request)))
        };
        let commitments = jobs.into_iter().map(renew).collect();
        Renewal { load, commitments }
    }

    pub(super) fn apply_renewal(&mut self, Renewal { load, commitments }: Renewal) {
        self.pool.load = OnceLock::from(load);
        for (job, commitment) in commitments {
            self.jobs.entry(job).and_modify(|allocation| allocation.commitment = commitment);
            self.journal.record(job, self.journal_capacity());
        }
    }

    /// The jobs that have a commitment and name a reservation that `is_wanted`.
    fn jobs_of_reservations(
        &self,
        is_wanted: impl Fn(ReservationId) -> bool,
    ) -> impl Iterator<Item = (&Allocation, &Commitment)> {
        let jobs =
            self.jobs.values().filter(move |job| job.request.reservation().is_some_and(&is_wanted));
        jobs.filter_map(|job| Some((job, job.commitment.as_ref()?)))
    }
}
