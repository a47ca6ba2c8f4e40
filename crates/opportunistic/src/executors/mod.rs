//! The application's side: keeping a number of executors running.
//!
//! [`Executors`] takes in a resource manager's grants and completions, and says what to ask for,
//! launch and hand back. It uses plain values and your own container ids, so it works against any
//! manager. Messages may be repeated, and may arrive in any order.
//!
//! ```
//! use opportunistic::executors::{Action, Executors, Exit, Grant, Profile};
//! use opportunistic::Resource;
//!
//! let mut executors = Executors::new(Profile::new(Resource::new(4096, 2)))?;
//! executors.set_target(2);
//! let demand = executors.poll_demand().unwrap();
//! assert_eq!((demand.count(), demand.size()), (2, &Resource::new(4505, 2)));
//!
//! executors.handle_grants([Grant::new("c1", "n1", "/r0", demand.size().clone())]);
//! assert!(matches!(executors.poll_action(), Some(Action::Launch(new)) if new.host() == "n1"));
//! assert_eq!(executors.poll_demand(), None); // The manager still owes the other one.
//!
//! executors.handle_completion("c1", Exit::Preempted);
//! executors.handle_completion("c1", Exit::Preempted);
//! let demand = executors.poll_demand().unwrap();
//! assert_eq!((demand.count(), demand.added()), (2, 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | use |
//! | --- | --- |
//! | follow the backlog, and release idle executors | [`Profile::with_scaling`], [`Executors::set_backlog`], [`Executors::set_running_tasks`] |
//! | run near the data | [`Executors::prefer`], [`Executors::prefer_for_tasks`] |
//! | outlive bad hosts | [`Executors::with_launch_timeout`], [`Executors::with_failure_window`], [`Executors::with_host_exclusion`], [`Executors::set_host_count`] |
//! | tell failures from other exits | [`Exit`], [`Exit::from_yarn`] |
//! | run several kinds of executor | [`Executors::add_profile`], [`Pool`] |
//! | work with an [`Allocator`](crate::Allocator) | [`Demand::apply_to`], [`Grant::from_container`] |
//!
//! Scaling, timeouts and expiry are off by default. They go by the time given to [`Executors::advance`].
//! `cargo run -p opportunistic --example executors` shows them all.

mod demand;
mod failures;
mod message;
mod pool;
mod profile;
mod scaling;
mod spread;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use resource_types::{Resource, Span, Time};

pub use self::demand::Demand;
use self::failures::Failures;
pub use self::message::{Action, Executor, ExecutorId, Exit, Grant, ProfileId, ReleaseCause};
pub use self::pool::Pool;
pub use self::profile::{Profile, ProfileError};
pub use self::scaling::Scaling;
use crate::Locality;

/// Keeps one application's executors at a target. `Id` is the manager's container id.
///
/// After any input, call [`poll_action`](Self::poll_action) and then
/// [`poll_demand`](Self::poll_demand), each until it returns `None`. A message costs O(log n) for n
/// containers. The [module](self) has an example.
///
/// Each profile has a [`Pool`] with a target of its own; the calls here that set or give a size, target,
/// backlog or preference are for the first. All profiles share the executor ids, the failures and the
/// excluded hosts.
#[derive(Debug, Clone)]
pub struct Executors<Id = u64> {
    now: Time,
    /// By `ProfileId`; never empty.
    pools: Vec<Pool>,
    live: BTreeMap<ExecutorId, Executor<Id>>,
    last_number: u64,
    containers: BTreeMap<Id, Phase>,
    actions: VecDeque<Action<Id>>,

    launch_timeout: Option<Span>,
    /// When each executor that is not yet up was granted. Ids rise with time, so the first is the oldest.
    starting: BTreeMap<ExecutorId, Time>,

    /// By `Exit`.
    completions: [u64; Exit::COUNT],
    failures: Failures,
    gave_up: bool,
    /// The time that [`Action::AllExcluded`] last gave, while every host is still excluded.
    announced_return: Option<Time>,
}

/// What is known of a container, which is how a repeated message is recognised.
#[derive(Debug, Clone, Copy)]
enum Phase {
    /// Its completion has overtaken its grant, or it is not this application's at all.
    EndedUnseen(Exit),
    Live(ExecutorId),
    HandedBack,
    Ended,
}

/// There is no such executor, or it has ended or been released.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("executor {executor} is not live")]
#[non_exhaustive]
pub struct UnknownExecutor {
    /// The executor asked for.
    pub executor: ExecutorId,
}

impl<Id: Ord + Clone> Executors<Id> {
    /// No executors, and a target of 0.
    ///
    /// # Errors
    ///
    /// Refuses a size that, with its overhead, is above the manager's maximum or overflows.
    pub fn new(profile: Profile) -> Result<Self, ProfileError> {
        let mut executors = Self {
            now: Time::ZERO,
            pools: Vec::new(),
            live: BTreeMap::new(),
            last_number: 0,
            containers: BTreeMap::new(),
            actions: VecDeque::new(),
            launch_timeout: None,
            starting: BTreeMap::new(),
            completions: [0; Exit::COUNT],
            failures: Failures::default(),
            gave_up: false,
            announced_return: None,
        };
        executors.add_profile(profile)?;
        Ok(executors)
    }

    /// Hands back and replaces an executor that is not [up](Self::handle_launched) within `timeout` of
    /// its grant. That counts as one failure, whatever is heard of it later.
    #[must_use]
    pub fn with_launch_timeout(self, timeout: Span) -> Self {
        Self { launch_timeout: Some(timeout), ..self }
    }

    /// Counts each failure from now on for only `window`, towards the limit and against its host. By
    /// default failures count for good, so any application that runs long enough gives up.
    #[must_use]
    pub fn with_failure_window(mut self, window: Span) -> Self {
        self.failures.window = Some(window);
        self
    }

    /// Excludes a host for `span` once `failures` executors have failed there; 0 counts as 1.
    ///
    /// Demands then [name it](Demand::excluded), and grants on it are handed back. Its live executors
    /// stay, and if they fail meanwhile that does not count. It returns with a clean record.
    #[must_use]
    pub fn with_host_exclusion(mut self, failures: u32, span: Span) -> Self {
        self.failures.exclusion = Some((failures, span));
        self
    }

    /// Adds another kind of executor, with a target of 0.
    ///
    /// # Errors
    ///
    /// Refuses what [`new`](Self::new) would.
    #[expect(clippy::needless_pass_by_value, reason = "ends a chain of builder calls")]
    pub fn add_profile(&mut self, profile: Profile) -> Result<ProfileId, ProfileError> {
        let id = ProfileId::new(self.pools.len().try_into().unwrap_or(u32::MAX));
        self.pools.push(Pool::new(id, &profile, self.now)?);
        Ok(id)
    }

    /// Moves the clock to `now` and does what has come due. The clock starts at [`Time::ZERO`], and an
    /// earlier time leaves it as it is.
    ///
    /// Other inputs happen at the latest time given, so call this before them, and at
    /// [`next_wake`](Self::next_wake). O(profiles + excluded hosts), beside what is due.
    pub fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
        if self.failures.advance(self.now) {
            self.announce_exclusions();
        }
        while let Some((id, _)) = self.next_launch_deadline().filter(|&(_, due)| due <= self.now)
            && let Some(Executor { grant, .. }) = self.retire(id)
        {
            self.hand_back(grant.container, ReleaseCause::LaunchTimeout);
            self.fail(Some(&grant.host));
        }
        for index in 0..self.pools.len() {
            self.pools[index].advance(self.now);
            while let Some(id) = self.pools[index].spare_executor()
                && let Some(Executor { grant, .. }) = self.retire(id)
            {
                self.hand_back(grant.container, ReleaseCause::Idle);
            }
        }
    }

    /// Sets how many executors are wanted.
    ///
    /// A lower target cancels asks and stops no executor, since only the application knows which are
    /// idle: [`release`](Self::release) those.
    pub fn set_target(&mut self, target: u32) {
        self.pools[0].set_target(target);
    }

    /// Says how many hosts the manager has, as each of YARN's replies does, so that [`Action::AllExcluded`] can
    /// tell when none is left. Go on counting an excluded host that has left. The default, 0, means unknown.
    pub fn set_host_count(&mut self, hosts: usize) {
        self.failures.host_count = hosts;
    }

    /// [`Pool::set_backlog`] for the first profile.
    pub fn set_backlog(&mut self, pending: u64) {
        self.pools[0].set_backlog(pending);
    }

    /// Says how many tasks an executor now runs, for [`Scaling`]. One that runs any is taken to be up.
    ///
    /// # Errors
    ///
    /// Fails if the executor is not live.
    pub fn set_running_tasks(
        &mut self,
        executor: ExecutorId,
        tasks: u32,
    ) -> Result<(), UnknownExecutor> {
        let profile = self.get(executor).ok_or(UnknownExecutor { executor })?.profile();
        if tasks > 0 {
            self.mark_up(executor);
        }
        self.pools[profile.index()].set_running_tasks(executor, tasks);
        Ok(())
    }

    /// Replaces the preferred hosts. Each is given as host, rack, and how many executors are wanted
    /// there; those that already run there count.
    pub fn prefer<Name: Into<String>>(
        &mut self,
        hosts: impl IntoIterator<Item = (Name, Name, u32)>,
    ) {
        self.pools[0].prefer(hosts);
    }

    /// [`Pool::prefer_for_tasks`] for the first profile.
    pub fn prefer_for_tasks<Name: Into<String>>(
        &mut self,
        tasks: impl IntoIterator<Item = (u32, impl IntoIterator<Item = (Name, Name)>)>,
    ) {
        self.pools[0].prefer_for_tasks(tasks);
    }

    /// Takes in the containers of one reply from the manager.
    ///
    /// Those on a wanted host are used first, then those in a wanted rack, then the rest. Each
    /// becomes an [`Action`] to launch it or to hand it back. One that is too small is a failure.
    /// A grant that was seen before, or whose container has already ended, gives no action.
    pub fn handle_grants(&mut self, grants: impl IntoIterator<Item = Grant<Id>>) {
        let mut unmatched: Vec<_> =
            grants.into_iter().filter_map(|grant| self.screen(grant)).collect();
        // Screening can exclude a host, so this must follow all of it.
        let barred = unmatched.extract_if(.., |grant| self.failures.is_excluded(&grant.host));
        for Grant { container, .. } in barred.collect::<Vec<_>>() {
            self.hand_back(container, ReleaseCause::Excluded);
        }
        for locality in Locality::ALL {
            for grant in mem::take(&mut unmatched) {
                if !self.gave_up && self.pools[grant.profile.index()].wants(&grant, locality) {
                    self.launch(grant, locality);
                } else {
                    unmatched.push(grant);
                }
            }
        }
        for Grant { container, .. } in unmatched {
            self.hand_back(container, ReleaseCause::Surplus);
        }
    }

    /// Notes that the executor in `container` is up. Ignored for any other container.
    pub fn handle_launched(&mut self, container: &Id) {
        if let Some(&Phase::Live(id)) = self.containers.get(container) {
            self.mark_up(id);
        }
    }

    /// Takes in the end of a container, and returns the executor that was lost with it, if any.
    ///
    /// Only the first report counts. A container that was handed back counts as released, whatever
    /// `exit` says, and an unknown one counts only if its grant turns up later.
    pub fn handle_completion(&mut self, container: Id, exit: Exit) -> Option<Executor<Id>> {
        let phase = self.containers.entry(container).or_insert(Phase::EndedUnseen(exit));
        let (exit, lost) = match *phase {
            Phase::Live(id) => (exit, Some(id)),
            Phase::HandedBack => (Exit::Released, None),
            Phase::EndedUnseen(_) | Phase::Ended => return None,
        };
        *phase = Phase::Ended;
        let lost = lost.and_then(|id| self.retire(id));
        self.count(exit, lost.as_ref().map(Executor::host));
        lost
    }

    /// Hands back a chosen executor's container. It is replaced unless the target is lowered too.
    ///
    /// # Errors
    ///
    /// Fails if the executor is not live.
    pub fn release(&mut self, executor: ExecutorId) -> Result<(), UnknownExecutor> {
        let chosen = self.retire(executor).ok_or(UnknownExecutor { executor })?;
        self.hand_back(chosen.grant.container, ReleaseCause::Chosen);
        Ok(())
    }

    /// The next thing to do. A launch is dropped if its executor has gone in the meantime.
    pub fn poll_action(&mut self) -> Option<Action<Id>> {
        while let Some(action) = self.actions.pop_front() {
            match action {
                Action::Launch(executor) if !self.live.contains_key(&executor.id) => {}
                action => return Some(action),
            }
        }
        let until = self.all_excluded_until();
        let is_news = mem::replace(&mut self.announced_return, until) != until;
        until.filter(|_| is_news).map(|until| Action::AllExcluded { until })
    }

    /// What to tell the manager of a profile, if that differs from what it still owes.
    /// O(profiles + preferred hosts + excluded hosts).
    pub fn poll_demand(&mut self) -> Option<Demand> {
        let pool = self.pools.iter_mut().find(|pool| pool.has_news(self.gave_up))?;
        Some(pool.restate(self.gave_up, self.failures.excluded()))
    }

    /// The first profile's whole demand, changed or not: for a manager that has restarted or lost a
    /// message.
    pub fn restate(&mut self) -> Demand {
        self.pools[0].restate(self.gave_up, self.failures.excluded())
    }

    /// The same for every profile.
    pub fn restate_all(&mut self) -> Vec<Demand> {
        let pools = self.pools.iter_mut();
        pools.map(|pool| pool.restate(self.gave_up, self.failures.excluded())).collect()
    }

    /// Drops the record of each ended container for which `is_old` holds. O(n).
    ///
    /// An id is kept for each, to recognise repeats. A long-lived application calls this for ids of
    /// which no message can still arrive.
    pub fn forget(&mut self, mut is_old: impl FnMut(&Id) -> bool) {
        self.containers.retain(|container, phase| {
            matches!(phase, Phase::Live(_) | Phase::HandedBack) || !is_old(container)
        });
    }

    /// Sets the failures back to 0, lets excluded hosts return, and asks again if it had given up.
    pub fn forgive(&mut self) {
        if self.excluded().len() > 0 {
            self.announce_exclusions();
        }
        self.failures.clear();
        self.gave_up = false;
        self.actions.retain(|action| !matches!(action, Action::GiveUp { .. }));
    }

    /// Deals with a grant that cannot become an executor, and returns one that can.
    fn screen(&mut self, mut grant: Grant<Id>) -> Option<Grant<Id>> {
        let ended = match self.containers.get(&grant.container) {
            None => None,
            Some(&Phase::EndedUnseen(exit)) => Some(exit),
            Some(_) => return None,
        };
        if self.pool(grant.profile).is_none() {
            grant.profile = ProfileId::FIRST;
        }
        let pool = &mut self.pools[grant.profile.index()];
        pool.count_grant();
        if let Some(exit) = ended {
            self.containers.insert(grant.container, Phase::Ended);
            self.count(exit, Some(&grant.host));
        } else if let Err(shortfall) = pool.required.check_fit(&grant.size) {
            self.hand_back(grant.container, ReleaseCause::Undersized { shortfall });
            // The manager chose the size, so the host is not to blame.
            self.fail(None);
        } else {
            // Until it is matched; a repeat within the same reply must find it known.
            self.containers.insert(grant.container.clone(), Phase::HandedBack);
            return Some(grant);
        }
        None
    }

    fn launch(&mut self, grant: Grant<Id>, locality: Locality) {
        self.last_number += 1;
        let id = ExecutorId::new(self.last_number);
        self.containers.insert(grant.container.clone(), Phase::Live(id));
        self.pools[grant.profile.index()].add(&grant);
        self.starting.insert(id, self.now);
        let executor = Executor { id, grant, locality, running: false };
        self.live.insert(id, executor.clone());
        self.actions.push_back(Action::Launch(executor));
    }

    fn mark_up(&mut self, id: ExecutorId) {
        if self.starting.remove(&id).is_some()
            && let Some(executor) = self.live.get_mut(&id)
        {
            executor.running = true;
            self.pools[executor.profile().index()].mark_up(id);
        }
    }

    fn retire(&mut self, id: ExecutorId) -> Option<Executor<Id>> {
        let executor = self.live.remove(&id)?;
        self.starting.remove(&id);
        self.pools[executor.profile().index()].remove(&executor);
        Some(executor)
    }

    fn hand_back(&mut self, container: Id, cause: ReleaseCause) {
        self.containers.insert(container.clone(), Phase::HandedBack);
        self.actions.push_back(Action::Release { container, cause });
    }

    fn count(&mut self, exit: Exit, host: Option<&str>) {
        self.completions[exit as usize] += 1;
        if exit.is_failure() {
            self.fail(host);
        }
    }

    fn fail(&mut self, host: Option<&str>) {
        if self.failures.record(host, self.now) {
            self.announce_exclusions();
        }
        let limit = self.pools.iter().map(Pool::failure_limit).fold(0, u32::saturating_add);
        if !self.gave_up && self.failures() >= limit {
            self.gave_up = true;
            self.actions.push_back(Action::GiveUp { failures: self.failures() });
        }
    }

    /// Every profile's next demand carries the change, so it holds whichever of them arrives last.
    fn announce_exclusions(&mut self) {
        for pool in &mut self.pools {
            pool.exclusions_changed = true;
        }
    }
}

impl<Id> Executors<Id> {
    /// The pool of a profile.
    pub fn pool(&self, profile: ProfileId) -> Option<&Pool> {
        self.pools.get(profile.index())
    }

    /// The same, to set its target, backlog or preferences.
    pub fn pool_mut(&mut self, profile: ProfileId) -> Option<&mut Pool> {
        self.pools.get_mut(profile.index())
    }

    /// When [`advance`](Self::advance) next has something to do, which may be at once. Any input can
    /// change it.
    pub fn next_wake(&self) -> Option<Time> {
        let launch = self.next_launch_deadline().map(|(_, due)| due);
        let wakes =
            self.pools.iter().map(Pool::next_wake).chain([launch, self.failures.next_return()]);
        wakes.flatten().min().map(|due| due.max(self.now))
    }

    /// The size that it asks for: the executor's, with the overhead.
    pub fn size(&self) -> &Resource {
        self.pools[0].size()
    }

    /// How many executors are wanted.
    pub fn target(&self) -> u32 {
        self.pools[0].target()
    }

    /// How many more it needs to reach every profile's target; 0 once it has given up.
    pub fn missing(&self) -> u32 {
        self.pools.iter().map(|pool| pool.missing(self.gave_up)).fold(0, u32::saturating_add)
    }

    /// The executors that have a container, [up](Self::handle_launched) or not, oldest first.
    pub fn live(&self) -> impl ExactSizeIterator<Item = &Executor<Id>> + DoubleEndedIterator {
        self.live.values()
    }

    /// The live executor with this id.
    pub fn get(&self, executor: ExecutorId) -> Option<&Executor<Id>> {
        self.live.get(&executor)
    }

    /// How many of the live executors are up.
    pub fn running(&self) -> usize {
        self.live.len() - self.starting.len()
    }

    /// How many live executors are on `host`.
    pub fn on_host(&self, host: &str) -> u32 {
        self.pools.iter().map(|pool| pool.spread.hosts.held(host)).sum()
    }

    /// How many live executors are in `rack`.
    pub fn in_rack(&self, rack: &str) -> u32 {
        self.pools.iter().map(|pool| pool.spread.racks.held(rack)).sum()
    }

    /// How many containers have ended with `exit`.
    pub fn completions(&self, exit: Exit) -> u64 {
        self.completions[exit as usize]
    }

    /// The [failed](Exit::is_failure) executors, launch timeouts and undersized grants that count towards the limit.
    pub fn failures(&self) -> u32 {
        self.failures.count()
    }

    /// The [excluded](Self::with_host_exclusion) hosts in string order, each with the time of its return.
    pub fn excluded(&self) -> impl ExactSizeIterator<Item = (&str, Time)> {
        self.failures.excluded()
    }

    /// Whether `host` is [excluded](Self::with_host_exclusion).
    pub fn is_excluded(&self, host: &str) -> bool {
        self.failures.is_excluded(host)
    }

    /// If all of the manager's [hosts](Self::set_host_count) are excluded, when the first returns.
    pub fn all_excluded_until(&self) -> Option<Time> {
        self.failures.all_excluded_until()
    }

    /// Whether the failures have reached the limit, so that it asks for nothing more.
    pub fn has_given_up(&self) -> bool {
        self.gave_up
    }

    fn next_launch_deadline(&self) -> Option<(ExecutorId, Time)> {
        let (&id, granted) = self.starting.first_key_value()?;
        Some((id, granted.checked_add(self.launch_timeout?)?))
    }
}
