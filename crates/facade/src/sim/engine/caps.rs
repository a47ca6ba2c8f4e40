//! The [caps](Job::with_cap) of jobs.
//!
//! A job takes its shares when it is let compete for room, and keeps them until it is over, as an array's task does its slot. Until then the
//! queue holds it. Counters would be exact about running jobs, but shares that differ from job to job make a pass several times as slow.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use resource_types::{Interval, Ratio, Rounding};
use slotmap::SecondaryMap;
use smallvec::SmallVec;

use super::{ContainerKey, Engine, Event, JobKey};
use crate::sim::{Cause, Job};

/// What the shares of one cap may add up to. They are rounded down, so those that add up to one always fit.
const WHOLE: u64 = 1 << 48;

/// A cap that gains room passes over no more jobs than this to find others that fit.
const MOST_PASSED: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Caps {
    numbers: HashMap<Arc<str>, usize>,
    all: Vec<Cap>,
    jobs: SecondaryMap<JobKey, Capped>,
    arrivals: u64,
}

#[derive(Debug)]
struct Cap {
    name: Arc<str>,
    taken: u128,
    /// What may be taken at present.
    ceiling: u128,
    /// Whether it binds only during [shortages](crate::sim::Simulation::with_shortages).
    is_shortage: bool,
    /// The jobs that it keeps out, by arrival.
    blocked: BTreeMap<u64, JobKey>,
}

#[derive(Debug)]
struct Capped {
    arrival: u64,
    /// The number of each of its caps, with its share.
    shares: SmallVec<[(usize, u128); 3]>,
    state: State,
    /// Its tasks. The queue holds them unless it is admitted.
    tasks: SmallVec<[ContainerKey; 1]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    /// It waits for its parents or its hold.
    Early,
    /// The cap of this number keeps it out.
    Blocked(usize),
    Admitted,
}

impl Caps {
    fn number(&mut self, name: &Arc<str>) -> usize {
        self.numbers.get(name).copied().unwrap_or_else(|| {
            let (name, blocked) = (Arc::clone(name), BTreeMap::new());
            self.numbers.insert(Arc::clone(&name), self.all.len());
            self.all.push(Cap {
                name,
                taken: 0,
                ceiling: WHOLE.into(),
                is_shortage: false,
                blocked,
            });
            self.all.len() - 1
        })
    }

    /// Takes in a job that has caps.
    pub(super) fn enter(&mut self, key: JobKey, job: &Job) {
        let share = |(name, share): &(Arc<str>, Ratio)| (self.number(name), part_of_whole(*share));
        let shares = job.caps().iter().map(share).collect();
        self.arrivals += 1;
        self.jobs.insert(
            key,
            Capped { arrival: self.arrivals, shares, state: State::Early, tasks: SmallVec::new() },
        );
    }

    /// Notes a task that is about to be queued. Returns whether the queue must hold it.
    #[inline]
    pub(super) fn hold(&mut self, job: JobKey, task: ContainerKey) -> bool {
        self.jobs.get_mut(job).is_some_and(|job| {
            job.tasks.push(task);
            job.state != State::Admitted
        })
    }

    pub(super) fn has(&self, job: JobKey) -> bool {
        self.jobs.contains_key(job)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// The name of the cap that keeps `job` out, if one does, and what the job then waits for.
    #[inline]
    pub(super) fn in_the_way(&self, job: JobKey) -> Option<(&str, Cause)> {
        let State::Blocked(number) = self.jobs.get(job)?.state else { return None };
        let Cap { name, is_shortage, .. } = &self.all[number];
        Some((name, if *is_shortage { Cause::Outage } else { Cause::Limit }))
    }

    /// Gives a job its shares, or puts it behind the first cap that is too full. Returns its new state.
    fn try_admit(&mut self, key: JobKey) -> State {
        let Self { all, jobs, .. } = self;
        let job = &mut jobs[key];
        let full = job
            .shares
            .iter()
            .find(|&&(number, share)| all[number].taken + share > all[number].ceiling);
        let state = full.map_or(State::Admitted, |&(number, _)| State::Blocked(number));
        match std::mem::replace(&mut job.state, state) {
            before if before == state => return state,
            State::Blocked(number) => drop(all[number].blocked.remove(&job.arrival)),
            State::Early | State::Admitted => {}
        }
        if let State::Blocked(number) = state {
            all[number].blocked.insert(job.arrival, key);
        } else {
            job.shares.iter().for_each(|&(number, share)| all[number].taken += share);
        }
        state
    }
}

fn part_of_whole(share: Ratio) -> u128 {
    share.checked_scale(WHOLE, Rounding::Down).map_or(WHOLE, |own| own.min(WHOLE)).into()
}

impl Engine<'_> {
    pub(super) fn plan_shortages(&mut self, mut shortages: Vec<(Arc<str>, Interval, Ratio)>) {
        // One that ends as the next begins must do so first.
        shortages.sort_by_key(|&(_, during, _)| during);
        for (name, during, left) in shortages {
            let number = self.caps.number(&name);
            (self.caps.all[number].ceiling, self.caps.all[number].is_shortage) = (u128::MAX, true);
            self.agenda.push(during.start(), Event::Shortage(number, Some(left)));
            self.agenda.push(during.end(), Event::Shortage(number, None));
        }
    }

    /// Lowers the cap of this `number` to the share that is `left`, or lifts it. The jobs that it has let in and that still wait must then ask again.
    pub(super) fn set_shortage(&mut self, number: usize, left: Option<Ratio>) {
        let Self { caps: Caps { all, jobs, .. }, queue, cluster, .. } = self;
        all[number].ceiling = left.map_or(u128::MAX, part_of_whole);
        let mut freed = vec![number];
        for (key, job) in
            jobs.iter_mut().filter(|(_, job)| left.is_some() && job.state == State::Admitted)
        {
            let waits = |task: &ContainerKey| queue.submitted(task.id()).is_some();
            if job.shares.iter().any(|share| share.0 == number) && job.tasks.iter().all(waits) {
                job.tasks.iter().for_each(|task| drop(queue.hold(task.id(), cluster)));
                job.shares.iter().for_each(|&(own, share)| all[own].taken -= share);
                freed.extend(job.shares.iter().map(|share| share.0));
                job.state = State::Blocked(number);
                all[number].blocked.insert(job.arrival, key);
            }
        }
        freed.into_iter().for_each(|number| self.fill(number));
        self.needs_schedule = true;
    }

    /// Lets a job compete if it has caps, waits for nothing else, and they all have room.
    pub(super) fn admit(&mut self, key: JobKey) {
        let is_early = self.caps.jobs.get(key).is_some_and(|job| job.state == State::Early);
        let is_due =
            |job: &Job| job.ready_time().is_some() && job.held_until() <= Some(self.cluster.now());
        if is_early && is_due(&self.jobs[key].job) && self.caps.try_admit(key) == State::Admitted {
            self.let_in(key);
        }
    }

    /// Forgets a job that is over, and passes its shares on.
    #[inline]
    pub(super) fn leave_caps(&mut self, key: JobKey) {
        let Some(job) = self.caps.jobs.remove(key) else { return };
        match job.state {
            State::Admitted => {
                job.shares.iter().for_each(|&(number, share)| self.caps.all[number].taken -= share);
                job.shares.iter().for_each(|&(number, _)| self.fill(number));
            }
            State::Blocked(number) => drop(self.caps.all[number].blocked.remove(&job.arrival)),
            State::Early => {}
        }
        for task in job.tasks.into_iter().filter(|_| job.state != State::Admitted) {
            self.queue.remove(task.id());
            self.forget(task);
        }
    }

    /// Lets in the jobs that the cap of this `number` has kept out and now has room for.
    fn fill(&mut self, number: usize) {
        let (mut from, mut passed) = (0, 0);
        while passed < MOST_PASSED
            && let Some((&arrival, &key)) = self.caps.all[number].blocked.range(from..).next()
        {
            match self.caps.try_admit(key) {
                State::Admitted => self.let_in(key),
                state => passed += usize::from(state == State::Blocked(number)),
            }
            from = arrival + 1;
        }
    }

    fn let_in(&mut self, key: JobKey) {
        for task in &self.caps.jobs[key].tasks {
            self.queue.release_hold(task.id(), &self.cluster).ok();
        }
        self.needs_schedule = true;
    }
}
