//! One profile's executors: how many are wanted, where, and what the manager still owes.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use resource_types::{Resource, Time};

use super::demand::Demand;
use super::message::{Executor, ExecutorId, Grant, ProfileId};
use super::profile::{Profile, ProfileError};
use super::scaling::Ramp;
use super::spread::{self, Spread};
use crate::Locality;

/// The default failure limit is twice the highest target, and at least this.
const LEAST_FAILURE_LIMIT: u32 = 3;

/// The target, backlog and preferences of one profile of [`Executors`](super::Executors).
#[derive(Debug, Clone)]
pub struct Pool {
    profile: ProfileId,
    size: Resource,
    /// What a grant must cover.
    pub(super) required: Resource,
    task_slots: u32,
    failure_limit: Option<u32>,

    now: Time,
    target: u32,
    highest_target: u32,
    ramp: Option<Ramp>,

    live: u32,
    pub(super) spread: Spread,
    /// The executors that are up, and the sum of their tasks.
    running: BTreeMap<ExecutorId, Activity>,
    running_tasks: u64,
    /// Those of them that have no task, the longest idle first.
    idle: BTreeSet<(Time, ExecutorId)>,

    /// What the manager still owes: the last demand, less every grant since.
    owed: u32,
    revision: u64,
    /// The wanted places have changed in a way that the manager cannot know.
    places_changed: bool,
    pub(super) exclusions_changed: bool,
}

#[derive(Debug, Clone, Copy)]
enum Activity {
    IdleSince(Time),
    Tasks(u32),
}

impl Pool {
    /// Sets how many executors are wanted. With [`Scaling`](super::Scaling), the target moves on from
    /// there.
    pub fn set_target(&mut self, target: u32) {
        self.target = target;
        self.highest_target = self.highest_target.max(target);
    }

    /// Says how many tasks wait for an executor. Only a profile with [`Scaling`](super::Scaling) heeds it.
    pub fn set_backlog(&mut self, pending: u64) {
        if let Some(ramp) = &mut self.ramp {
            ramp.set_backlog(pending, self.now);
        }
    }

    /// Replaces the preferred hosts, as [`Executors::prefer`](super::Executors::prefer) does.
    pub fn prefer<Name: Into<String>>(
        &mut self,
        hosts: impl IntoIterator<Item = (Name, Name, u32)>,
    ) {
        self.places_changed |= self.spread.prefer(hosts);
    }

    /// Replaces the preferred hosts with those of the waiting tasks. Each item is a number of tasks, and
    /// the hosts that suit them, with their racks.
    ///
    /// The executors that those tasks would fill are shared out by how many tasks each host suits,
    /// rounded up. Tasks with no host are left out.
    ///
    /// ```
    /// # use opportunistic::executors::{Executors, Profile};
    /// # use opportunistic::Resource;
    /// let profile = Profile::new(Resource::new(4096, 4)).with_task_slots(4);
    /// let mut executors = Executors::<u64>::new(profile)?;
    /// executors.set_target(6);
    /// executors.prefer_for_tasks([(16, [("a", "/r0"), ("b", "/r0")]), (8, [("a", "/r0"), ("c", "/r1")])]);
    /// assert!(executors.poll_demand().unwrap().hosts().eq([("a", 3), ("b", 2), ("c", 1)]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prefer_for_tasks<Name: Into<String>>(
        &mut self,
        tasks: impl IntoIterator<Item = (u32, impl IntoIterator<Item = (Name, Name)>)>,
    ) {
        self.prefer(spread::share_out(tasks, self.task_slots));
    }

    /// The size that it asks for: the executor's, with the overhead.
    pub fn size(&self) -> &Resource {
        &self.size
    }

    /// How many executors are wanted.
    pub fn target(&self) -> u32 {
        self.target
    }

    /// How many of its executors are up.
    pub fn running(&self) -> usize {
        self.running.len()
    }

    pub(super) fn new(id: ProfileId, profile: &Profile, now: Time) -> Result<Self, ProfileError> {
        let size = profile.container_size()?;
        Ok(Self {
            profile: id,
            required: profile.required_part(&size),
            size,
            task_slots: profile.task_slots,
            failure_limit: profile.failure_limit,
            now,
            target: 0,
            highest_target: 0,
            ramp: profile.scaling.map(|scaling| Ramp::new(scaling, profile.task_slots)),
            live: 0,
            spread: Spread::default(),
            running: BTreeMap::new(),
            running_tasks: 0,
            idle: BTreeSet::new(),
            owed: 0,
            revision: 0,
            places_changed: false,
            exclusions_changed: false,
        })
    }

    pub(super) fn failure_limit(&self) -> u32 {
        self.failure_limit.unwrap_or(self.highest_target.saturating_mul(2).max(LEAST_FAILURE_LIMIT))
    }

    pub(super) fn missing(&self, gave_up: bool) -> u32 {
        if gave_up { 0 } else { self.target.saturating_sub(self.live) }
    }

    pub(super) fn has_news(&self, gave_up: bool) -> bool {
        let missing = self.missing(gave_up);
        missing != self.owed || (missing > 0 && self.places_changed) || self.exclusions_changed
    }

    pub(super) fn restate<'a>(
        &mut self,
        gave_up: bool,
        excluded: impl Iterator<Item = (&'a str, Time)>,
    ) -> Demand {
        let count = self.missing(gave_up);
        let (hosts, racks) = self.spread.unmet(count);
        self.revision += 1;
        (self.places_changed, self.exclusions_changed) = (false, false);
        Demand {
            profile: self.profile,
            revision: self.revision,
            size: self.size.clone(),
            count,
            owed: mem::replace(&mut self.owed, count),
            hosts,
            racks,
            excluded: excluded.map(|(host, _)| host.to_owned()).collect(),
        }
    }

    pub(super) fn count_grant(&mut self) {
        self.owed = self.owed.saturating_sub(1);
    }

    pub(super) fn wants<Id>(&self, grant: &Grant<Id>, locality: Locality) -> bool {
        self.live < self.target && self.spread.wants(&grant.host, &grant.rack, locality)
    }

    pub(super) fn add<Id>(&mut self, grant: &Grant<Id>) {
        self.live += 1;
        self.spread.add(&grant.host, &grant.rack);
    }

    pub(super) fn remove<Id>(&mut self, executor: &Executor<Id>) {
        self.live = self.live.saturating_sub(1);
        self.places_changed |= self.spread.remove(executor.host(), executor.rack());
        self.set_activity(executor.id, None);
    }

    pub(super) fn mark_up(&mut self, executor: ExecutorId) {
        self.set_activity(executor, Some(Activity::IdleSince(self.now)));
    }

    pub(super) fn set_running_tasks(&mut self, executor: ExecutorId, tasks: u32) {
        if tasks > 0 {
            self.set_activity(executor, Some(Activity::Tasks(tasks)));
            self.end_initial_target();
        } else if let Some(Activity::Tasks(_)) = self.running.get(&executor) {
            self.set_activity(executor, Some(Activity::IdleSince(self.now)));
        }
    }

    pub(super) fn advance(&mut self, now: Time) {
        self.now = now;
        if self.next_idle_timeout().is_some_and(|(due, _)| due <= now) {
            self.end_initial_target();
        }
        let running = self.running.len().try_into().unwrap_or(u32::MAX);
        if let Some(ramp) = &mut self.ramp {
            let target = ramp.advance(now, self.target, running, self.running_tasks);
            self.set_target(target);
        }
    }

    /// An executor above the target that has been idle for the timeout.
    pub(super) fn spare_executor(&self) -> Option<ExecutorId> {
        let (due, executor) = self.next_idle_timeout()?;
        (due <= self.now && self.is_above_target()).then_some(executor)
    }

    pub(super) fn next_wake(&self) -> Option<Time> {
        let ramp = self.ramp.as_ref()?;
        if ramp.bound(self.target, self.running_tasks) != self.target {
            return Some(self.now);
        }
        let idle = self.next_idle_timeout().filter(|_| ramp.is_initial || self.is_above_target());
        idle.map(|(due, _)| due).into_iter().chain(ramp.due()).min()
    }

    /// Executors that are not up yet may never be, so they displace none that is.
    fn is_above_target(&self) -> bool {
        self.running.len() > self.target as usize
    }

    fn next_idle_timeout(&self) -> Option<(Time, ExecutorId)> {
        let &(since, executor) = self.idle.first()?;
        Some((since.checked_add(self.ramp.as_ref()?.idle_timeout())?, executor))
    }

    fn end_initial_target(&mut self) {
        if let Some(ramp) = &mut self.ramp {
            ramp.is_initial = false;
        }
    }

    /// `None` is for an executor that has gone.
    fn set_activity(&mut self, executor: ExecutorId, activity: Option<Activity>) {
        match self.running.remove(&executor) {
            Some(Activity::IdleSince(since)) => drop(self.idle.remove(&(since, executor))),
            Some(Activity::Tasks(tasks)) => self.running_tasks -= u64::from(tasks),
            None => {}
        }
        let Some(activity) = activity else { return };
        self.running.insert(executor, activity);
        match activity {
            Activity::IdleSince(since) => drop(self.idle.insert((since, executor))),
            Activity::Tasks(tasks) => self.running_tasks += u64::from(tasks),
        }
    }
}
