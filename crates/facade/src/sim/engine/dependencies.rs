//! Jobs that wait for others to end.
//!
//! The queue knows attempts at tasks and not jobs, and forgets those that have ended. So it is only told to hold a job's
//! tasks, and the engine keeps track of which job waits for which.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use resource_types::Time;
use slotmap::SecondaryMap;
use smallvec::SmallVec;

use super::throttles::Throttles;
use super::{Active, ContainerKey, Engine, Event, JobKey};
use crate::cluster::{Obstacle, Refusal};
use crate::request::{Ending, JobId};
use crate::sim::slurm::SlurmOrder;
use crate::sim::{Job, Record, tally};

#[derive(Debug, Default)]
pub(super) struct Dependencies {
    /// A parent is kept after it has ended, since a job that waits for it may arrive at any time.
    parents: HashMap<Arc<str>, Parent>,
    held: SecondaryMap<JobKey, Held>,
    throttles: Throttles,
}

/// The jobs that are [awaited](Job::awaited_as) under one name.
#[derive(Debug)]
enum Parent {
    Open { finished: u32, dependants: SmallVec<[JobKey; 2]> },
    Ended,
    Refused(JobId),
}

/// A job that waits for parents, and after those for a slot of its array's throttle.
#[derive(Debug)]
struct Held {
    open_parents: usize,
    tasks: SmallVec<[ContainerKey; 1]>,
}

impl Default for Parent {
    fn default() -> Self {
        Self::Open { finished: 0, dependants: SmallVec::new() }
    }
}

impl Dependencies {
    /// Makes a job that arrives wait for its parents, or marks it as ready if they have all ended.
    pub(super) fn enter(&mut self, key: JobKey, job: &mut Job) {
        let mut open_parents = 0;
        for name in job.parents() {
            match self.parents.entry(Arc::clone(name)).or_default() {
                Parent::Open { dependants, .. } => dependants.push(key),
                Parent::Ended => continue,
                Parent::Refused(_) => {}
            }
            open_parents += 1;
        }
        let is_held = open_parents > 0 || self.throttles.enter(key, job);
        job.details_mut().parents_ended = (!is_held).then_some(Time::MIN);
        if is_held {
            self.held.insert(key, Held { open_parents, tasks: SmallVec::new() });
        }
    }

    /// Notes a task that is about to be queued. Returns whether the queue must hold it.
    #[inline]
    pub(super) fn hold(&mut self, job: JobKey, task: ContainerKey) -> bool {
        self.held.get_mut(job).map(|held| held.tasks.push(task)).is_some()
    }

    pub(super) fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    fn open_parents<'a>(&self, job: &'a Job) -> impl Iterator<Item = &'a Arc<str>> {
        job.parents().iter().filter(|&name| !matches!(self.parents.get(name), Some(Parent::Ended)))
    }

    /// Counts one more finished job of the `count` that are called `name`. After the last, returns those that waited for them.
    fn finish(&mut self, name: &Arc<str>, count: u32) -> SmallVec<[JobKey; 2]> {
        let parent = self.parents.entry(Arc::clone(name)).or_default();
        let Parent::Open { finished, .. } = parent else { return SmallVec::new() };
        *finished += 1;
        if *finished < count { SmallVec::new() } else { parent.close(Parent::Ended) }
    }
}

impl Parent {
    /// Returns the jobs that waited for it. Only the first `outcome` counts.
    fn close(&mut self, outcome: Self) -> SmallVec<[JobKey; 2]> {
        let Self::Open { dependants, .. } = self else { return SmallVec::new() };
        let dependants = std::mem::take(dependants);
        *self = outcome;
        dependants
    }
}

impl Engine<'_> {
    /// Refuses a job that has just arrived if one of its parents has been refused, and otherwise says what it waits for.
    pub(super) fn check_parents(&mut self, key: JobKey) {
        let job = &self.jobs[key].job;
        let refused = job.parents().iter().find_map(|name| match self.dependencies.parents[name] {
            Parent::Refused(id) => Some((Arc::clone(name), id)),
            _ => None,
        });
        if let Some((name, id)) = refused {
            self.refuse_for_parent(key, failed(id), &name);
        } else if self.explained.as_ref().is_some_and(|label| job.is_called(label)) {
            self.tell_parents(key);
        }
    }

    pub(super) fn tell_parents(&mut self, key: JobKey) {
        let job = &self.jobs[key].job;
        let parents: Vec<_> = self.dependencies.open_parents(job).map(|name| &**name).collect();
        (self.observe)(Record::Held { job, parents: &parents }, &self.cluster);
    }

    /// Frees the jobs that waited only for `parent`, which has finished.
    pub(super) fn release_dependants(&mut self, key: JobKey, parent: &Job) {
        self.leave(key, parent);
        // A job that never started may leave before it is cancelled, and its dependants wait for the latter.
        match (parent.awaited_name(), parent.unstarted_until()) {
            (Some((name, count)), Some(time)) if time > self.cluster.now() => {
                self.agenda.push(time, Event::EndElsewhere(Arc::clone(name), count));
            }
            (Some((name, count)), _) => return self.note_end(name, count),
            (None, _) => {}
        }
        self.take_decisions();
    }

    /// Takes in the end of one of the `count` jobs that are called `name`.
    pub(super) fn note_end(&mut self, name: &Arc<str>, count: u32) {
        for key in self.dependencies.finish(name, count) {
            let Dependencies { held, throttles, .. } = &mut self.dependencies;
            let Some(held) = held.get_mut(key) else { continue };
            held.open_parents -= 1;
            if held.open_parents == 0 && !throttles.enter(key, &self.jobs[key].job) {
                self.free(key, name);
            }
        }
        // The queue refuses a freed job at once if its reservation has passed, and may then be too empty to be served.
        self.take_decisions();
    }

    /// Takes the held tasks of a job that has been refused out of the queue, and refuses all that wait for it, however indirectly.
    pub(super) fn refuse_dependants(&mut self, key: JobKey, job: Job) {
        let mut refused = vec![(key, job)];
        while let Some((key, job)) = refused.pop() {
            for task in self.leave(key, &job).into_iter().flat_map(|held| held.tasks) {
                self.queue.remove(task.id());
                self.forget(task);
            }
            let Some((name, count)) = job.awaited_name() else { continue };
            if job.details.as_ref().is_some_and(|details| details.frees_dependants) {
                let start =
                    self.cluster.now().saturating_add(job.recorded_wait().unwrap_or_default());
                self.agenda.push(
                    start.saturating_add(job.run_time()),
                    Event::EndElsewhere(Arc::clone(name), count),
                );
                continue;
            }
            let (id, parents) = (job.request().job(), &mut self.dependencies.parents);
            let refusal = Refusal::never(failed(id));
            for key in parents.entry(Arc::clone(name)).or_default().close(Parent::Refused(id)) {
                let job = self.remove_refused(key, &refusal, tally::reason(&refusal), Some(name));
                refused.extend(job.map(|job| (key, job)));
            }
        }
    }

    /// Refuses every held job, once nothing else is left. Each then waits, perhaps through others, for a job that has
    /// never come or for a circle.
    pub(super) fn drop_held_jobs(&mut self) {
        let held: Vec<_> = self.dependencies.held.keys().collect();
        let named = |&key: &JobKey| Some((Arc::clone(self.jobs[key].job.awaited_name()?.0), key));
        let by_name: HashMap<_, _> = held.iter().filter_map(named).collect();
        for mut key in held {
            let mut seen = HashSet::new();
            while let Some(active) = self.jobs.get(key)
                && let Some(name) = { self.dependencies.open_parents(&active.job).next().cloned() }
            {
                let obstacle = match by_name.get(&name) {
                    Some(&parent) if seen.insert(key) => {
                        key = parent;
                        continue;
                    }
                    Some(&parent) => {
                        Obstacle::Circle { job: self.jobs[parent].job.request().job() }
                    }
                    None => {
                        Obstacle::UnknownDependency { job: JobId::new(name.parse().unwrap_or(0)) }
                    }
                };
                self.refuse_for_parent(key, obstacle, &name);
            }
        }
    }

    /// Forgets a job that is over, and passes on its slot if it has one.
    fn leave(&mut self, key: JobKey, job: &Job) -> Option<Held> {
        let held = self.dependencies.held.remove(key);
        if held.as_ref().is_none_or(|held| held.open_parents == 0)
            && let Some(next) = self.dependencies.throttles.leave(key, job)
        {
            self.free(next, &job.label().to_string());
        }
        held
    }

    /// Lets a job go that last waited for `parent`.
    fn free(&mut self, key: JobKey, parent: &str) {
        let held = self.dependencies.held.remove(key);
        let Some((held, Active { job, .. })) = held.zip(self.jobs.get_mut(key)) else { return };
        let now = self.cluster.now();
        job.details_mut().parents_ended = Some(now);
        if let Some(census) = &mut self.census {
            census.count(key, |_| job.tasks(), now);
        }
        (self.observe)(Record::Ready { job, parent }, &self.cluster);
        for task in held.tasks {
            if let Some(slurm) = self.queue.keys_mut::<SlurmOrder>() {
                slurm.age_from(task.id(), now);
            }
            // A task that has missed its reservation has left the queue, and another stands in for it.
            self.queue.release_hold(task.id(), &self.cluster).ok();
        }
        self.needs_schedule = true;
    }

    fn refuse_for_parent(&mut self, key: JobKey, obstacle: Obstacle, parent: &str) {
        let refusal = Refusal::never(obstacle);
        if let Some(job) = self.remove_refused(key, &refusal, tally::reason(&refusal), Some(parent))
        {
            self.refuse_dependants(key, job);
        }
    }
}

fn failed(parent: JobId) -> Obstacle {
    Obstacle::DependencyFailed { job: parent, ending: Ending::Refused }
}
