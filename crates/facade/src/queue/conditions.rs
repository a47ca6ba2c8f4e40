//! What must happen before a job competes for room: its release, a time, or the end of other jobs.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};
use resource_types::Time;

use super::rules::Hold;
use crate::request::{Ending, JobId};

/// What must happen before a job competes for room. Until all of it has, the job keeps its place, has no booking and holds up nobody.
/// It then counts as arriving ahead of the jobs behind it, and under [`Policy::Conservative`](super::Policy::Conservative) heeds every booking.
///
/// ```
/// use allotter::queue::{Conditions, Policy};
/// use allotter::request::Ending;
/// use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource};
///
/// let mut cluster = Cluster::new(allotter::schema());
/// cluster.add_node(NodeSpec::new("machine", Resource::new(0, 4000)))?;
/// let (mut queue, mut placement) = (Queue::new(Policy::Easy), Placement::best_fit());
/// let [build, test] = [1, 2].map(JobId::new);
/// queue.push(Request::new(build, Resource::new(0, 1000)), &cluster)?;
/// queue.push_with(Request::new(test, Resource::new(0, 1000)), Conditions::new().after_success(build), &cluster)?;
///
/// queue.schedule(&mut cluster, &mut placement);
/// assert!(cluster.job(test).is_none());
/// queue.finish(build, Ending::Succeeded, &mut cluster)?;
/// queue.schedule(&mut cluster, &mut placement);
/// assert!(cluster.job(test).is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
pub struct Conditions {
    pub(super) held: bool,
    not_before: Option<Time>,
    /// The jobs that it waits for, each with whether that must succeed.
    after: BTreeMap<JobId, bool>,
    pub(super) may_park: bool,
}

impl Conditions {
    /// None at all.
    pub fn new() -> Self {
        Self::default()
    }

    /// The job waits for [`Queue::release_hold`](super::Queue::release_hold).
    #[must_use]
    pub fn held(self) -> Self {
        Self { held: true, ..self }
    }

    /// The job waits until `time`.
    #[must_use]
    pub fn not_before(self, time: Time) -> Self {
        Self { not_before: Some(time), ..self }
    }

    /// The job waits until `job` has [finished](super::Queue::finish), however that went, or has been removed or refused.
    #[must_use]
    pub fn after(mut self, job: JobId) -> Self {
        self.after.entry(job).or_insert(false);
        self
    }

    /// The job waits until `job` has [finished](super::Queue::finish) with success. If that ends in any other way, this one is refused.
    #[must_use]
    pub fn after_success(mut self, job: JobId) -> Self {
        self.after.insert(job, true);
        self
    }

    /// The job waits for nodes to join, and is not refused, while none could hold it. See [`Queue::push_or_park`](super::Queue::push_or_park).
    #[must_use]
    pub fn or_park(self) -> Self {
        Self { may_park: true, ..self }
    }

    /// Whether the job is [held](Self::held).
    pub fn is_held(&self) -> bool {
        self.held
    }

    /// The time before which the job does not start, if it has one.
    pub fn earliest(&self) -> Option<Time> {
        self.not_before
    }

    /// The jobs that it waits for, lowest id first.
    pub fn awaited(&self) -> impl ExactSizeIterator<Item = JobId> {
        self.after.keys().copied()
    }

    /// Those that are not met by `now`, if any.
    pub(super) fn unmet_at(&self, now: Time) -> Option<Self> {
        let unmet = Self { not_before: self.not_before.filter(|&time| time > now), ..self.clone() };
        (unmet.met_from() != Some(Time::MIN)).then_some(unmet)
    }

    /// The time from which they are met, if nothing else is missing.
    fn met_from(&self) -> Option<Time> {
        (!self.held && self.after.is_empty()).then(|| self.not_before.unwrap_or(Time::MIN))
    }
}

/// The conditions that waiting jobs have yet to meet.
#[derive(Debug, Clone, Default)]
pub(super) struct Unmet {
    of_job: HashMap<JobId, Conditions>,
    /// Each job that is awaited, with one that waits for it.
    edges: BTreeSet<(JobId, JobId)>,
}

impl Unmet {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.of_job.is_empty()
    }

    #[inline]
    pub(super) fn get(&self, job: JobId) -> Option<&Conditions> {
        if self.is_empty() { None } else { self.of_job.get(&job) }
    }

    /// The hold that a job's conditions put on it, if it has any.
    #[inline]
    pub(super) fn hold(&self, job: JobId) -> Option<Hold> {
        self.get(job).map(|conditions| Hold::Conditions { until: conditions.met_from() })
    }

    /// Gives a job these conditions in place of its own, unless they are met by `now`.
    pub(super) fn set(&mut self, job: JobId, conditions: Conditions, now: Time) {
        self.remove(job);
        if conditions.met_from().is_none_or(|from| from > now) {
            self.insert(job, conditions);
        }
    }

    /// Gives a job that has none these conditions, even if they are met. The next pass then frees it.
    pub(super) fn insert(&mut self, job: JobId, conditions: Conditions) {
        self.edges.extend(conditions.awaited().map(|awaited| (awaited, job)));
        self.of_job.insert(job, conditions);
    }

    /// Forgets a job's own conditions. Others may still wait for it.
    #[inline]
    pub(super) fn remove(&mut self, job: JobId) {
        let Some(conditions) = self.of_job.remove(&job) else { return };
        for awaited in conditions.awaited() {
            self.edges.remove(&(awaited, job));
        }
    }

    pub(super) fn is_awaited(&self, job: JobId) -> bool {
        self.waiting_for(job).next().is_some()
    }

    /// One of the jobs that `conditions` await which is `job`, or waits for it, directly or through others. It looks only at the jobs that do
    /// wait for `job`, and so at none if that is new.
    pub(super) fn circle(&self, job: JobId, conditions: &Conditions) -> Option<JobId> {
        let (mut seen, mut open) = (HashSet::new(), Vec::new());
        let mut next = job;
        while !conditions.after.contains_key(&next) {
            open.extend(self.waiting_for(next).filter(|&other| seen.insert(other)));
            next = open.pop()?;
        }
        Some(next)
    }

    /// The lowest job that is in a circle or waits for one, if any does.
    #[cfg(feature = "serde")]
    pub(super) fn first_stuck(&self) -> Option<JobId> {
        let mut rest = self.clone();
        let mut free: Vec<_> = self
            .edges
            .iter()
            .map(|&(job, _)| job)
            .filter(|&job| self.get(job).is_none_or(|own| own.after.is_empty()))
            .collect();
        while let Some(job) = free.pop() {
            let waiting = rest.note_end(job, Ending::Succeeded).into_iter().map(|(other, _)| other);
            free.extend(waiting.filter(|other| rest.of_job[other].after.is_empty()));
        }
        rest.edges.iter().map(|&(_, job)| job).min()
    }

    /// Takes in the end of `job`. Returns the jobs that waited for it, lowest id first, each with whether it may still start.
    pub(super) fn note_end(&mut self, job: JobId, ending: Ending) -> Vec<(JobId, bool)> {
        let mut waiting: Vec<_> = self.waiting_for(job).map(|other| (other, true)).collect();
        for (other, may_start) in &mut waiting {
            self.edges.remove(&(job, *other));
            let needs_success = self.of_job.get_mut(other).and_then(|own| own.after.remove(&job));
            *may_start = ending == Ending::Succeeded || needs_success != Some(true);
        }
        waiting
    }

    /// Panics unless the edges are those of the conditions, and just the jobs that `holds` has have any.
    pub(super) fn check_invariants(&self, holds: impl Iterator<Item = (JobId, Hold)>) {
        let edges = self
            .of_job
            .iter()
            .flat_map(|(&job, own)| own.awaited().map(move |awaited| (awaited, job)));
        assert_eq!(self.edges, edges.collect());
        let holds: HashMap<_, _> =
            holds.filter(|(_, hold)| matches!(hold, Hold::Conditions { .. })).collect();
        assert_eq!(
            holds,
            self.of_job.keys().filter_map(|&job| Some((job, self.hold(job)?))).collect()
        );
    }

    fn waiting_for(&self, job: JobId) -> impl Iterator<Item = JobId> {
        self.edges
            .range((job, JobId::new(0))..=(job, JobId::new(u64::MAX)))
            .map(|&(_, other)| other)
    }
}
