//! The application's side: keeping a number of executors running.
//!
//! [`Executors`] takes in a resource manager's grants and completions, and says what to ask for,
//! launch and hand back. It uses plain values and your own container ids, so it works against any
//! manager. Messages may be repeated, and may arrive in any order.
//!
//! ```
//! use allotter::executors::{Action, Executors, Exit, Grant, Profile};
//! use allotter::Resource;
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

mod demand;
mod message;
mod profile;
mod spread;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use opportunistic::Locality;
use resource_types::Resource;

pub use self::demand::Demand;
pub use self::message::{Action, Executor, ExecutorId, Exit, Grant, ReleaseCause};
pub use self::profile::{Profile, ProfileError};
use self::spread::Spread;

/// The default failure limit is twice the highest target, and at least this.
const LEAST_FAILURE_LIMIT: u32 = 3;

/// Keeps one application's executors at a target. `Id` is the manager's container id.
///
/// After any input, call [`poll_action`](Self::poll_action) until it returns `None`, and then
/// [`poll_demand`](Self::poll_demand). A message costs O(log n) for n containers.
#[derive(Debug, Clone)]
pub struct Executors<Id = u64> {
    size: Resource,
    failure_limit: Option<u32>,
    target: u32,
    highest_target: u32,

    live: BTreeMap<ExecutorId, Executor<Id>>,
    running: usize,
    last_number: u64,
    containers: BTreeMap<Id, Phase>,
    spread: Spread,
    actions: VecDeque<Action<Id>>,

    /// What the manager still owes: the last demand, less every grant since.
    owed: u32,
    revision: u64,
    /// The wanted places have changed in a way that the manager cannot know.
    places_changed: bool,

    /// By `Exit`.
    completions: [u64; 3],
    failures: u32,
    gave_up: bool,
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
    #[expect(clippy::needless_pass_by_value, reason = "ends a chain of builder calls")]
    pub fn new(profile: Profile) -> Result<Self, ProfileError> {
        Ok(Self {
            size: profile.container_size()?,
            failure_limit: profile.failure_limit,
            target: 0,
            highest_target: 0,
            live: BTreeMap::new(),
            running: 0,
            last_number: 0,
            containers: BTreeMap::new(),
            spread: Spread::default(),
            actions: VecDeque::new(),
            owed: 0,
            revision: 0,
            places_changed: false,
            completions: [0; 3],
            failures: 0,
            gave_up: false,
        })
    }

    /// Sets how many executors are wanted.
    ///
    /// A lower target cancels asks and stops no executor, since only the application knows which are
    /// idle: [`release`](Self::release) those.
    pub fn set_target(&mut self, target: u32) {
        self.target = target;
        self.highest_target = self.highest_target.max(target);
    }

    /// Replaces the preferred hosts. Each is given as host, rack, and how many executors are wanted
    /// there; those that already run there count.
    pub fn prefer<Name: Into<String>>(
        &mut self,
        hosts: impl IntoIterator<Item = (Name, Name, u32)>,
    ) {
        self.places_changed |= self.spread.prefer(hosts);
    }

    /// Takes in the containers of one reply from the manager.
    ///
    /// Those on a wanted host are used first, then those in a wanted rack, then the rest. Each
    /// becomes an [`Action`] to launch it or to hand it back. One that is too small is a failure.
    /// A grant that was seen before, or whose container has already ended, gives no action.
    pub fn handle_grants(&mut self, grants: impl IntoIterator<Item = Grant<Id>>) {
        let mut unmatched: Vec<_> = grants.into_iter().filter(|grant| self.screen(grant)).collect();
        for locality in Locality::ALL {
            for grant in mem::take(&mut unmatched) {
                if self.missing() > 0 && self.spread.wants(&grant.host, &grant.rack, locality) {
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
        if let Some(Phase::Live(id)) = self.containers.get(container)
            && let Some(executor) = self.live.get_mut(id)
            && !mem::replace(&mut executor.running, true)
        {
            self.running += 1;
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
        self.count(exit);
        self.retire(lost?)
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
        loop {
            match self.actions.pop_front()? {
                Action::Launch(executor) if !self.live.contains_key(&executor.id) => {}
                action => return Some(action),
            }
        }
    }

    /// What to tell the manager, if that differs from what it still owes. O(preferred hosts).
    pub fn poll_demand(&mut self) -> Option<Demand> {
        let missing = self.missing();
        (missing != self.owed || (missing > 0 && self.places_changed)).then(|| self.restate())
    }

    /// The whole demand, changed or not: for a manager that has restarted or lost a message.
    pub fn restate(&mut self) -> Demand {
        let count = self.missing();
        let (hosts, racks) = self.spread.unmet(count);
        self.revision += 1;
        self.places_changed = false;
        let owed = mem::replace(&mut self.owed, count);
        Demand { revision: self.revision, size: self.size.clone(), count, owed, hosts, racks }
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

    /// Sets the failures back to 0, and asks again if it had given up.
    pub fn forgive(&mut self) {
        (self.failures, self.gave_up) = (0, false);
        self.actions.retain(|action| !matches!(action, Action::GiveUp { .. }));
    }

    /// Deals with a grant that cannot become an executor, and returns whether this one can.
    fn screen(&mut self, grant: &Grant<Id>) -> bool {
        match self.containers.get(&grant.container).copied() {
            None => {}
            Some(Phase::EndedUnseen(exit)) => {
                self.owed = self.owed.saturating_sub(1);
                self.containers.insert(grant.container.clone(), Phase::Ended);
                self.count(exit);
                return false;
            }
            Some(_) => return false,
        }
        self.owed = self.owed.saturating_sub(1);
        if let Err(shortfall) = self.size.check_fit(&grant.size) {
            self.hand_back(grant.container.clone(), ReleaseCause::Undersized { shortfall });
            self.fail();
            return false;
        }
        // Until it is matched; a repeat within the same reply must find it known.
        self.containers.insert(grant.container.clone(), Phase::HandedBack);
        true
    }

    fn launch(&mut self, grant: Grant<Id>, locality: Locality) {
        self.last_number += 1;
        let id = ExecutorId::new(self.last_number);
        self.containers.insert(grant.container.clone(), Phase::Live(id));
        self.spread.add(&grant.host, &grant.rack);
        let executor = Executor { id, grant, locality, running: false };
        self.live.insert(id, executor.clone());
        self.actions.push_back(Action::Launch(executor));
    }

    fn retire(&mut self, id: ExecutorId) -> Option<Executor<Id>> {
        let executor = self.live.remove(&id)?;
        self.running -= usize::from(executor.running);
        self.places_changed |= self.spread.remove(executor.host(), executor.rack());
        Some(executor)
    }

    fn hand_back(&mut self, container: Id, cause: ReleaseCause) {
        self.containers.insert(container.clone(), Phase::HandedBack);
        self.actions.push_back(Action::Release { container, cause });
    }

    fn count(&mut self, exit: Exit) {
        self.completions[exit as usize] += 1;
        if exit == Exit::Failed {
            self.fail();
        }
    }

    fn fail(&mut self) {
        self.failures = self.failures.saturating_add(1);
        let usual = self.highest_target.saturating_mul(2).max(LEAST_FAILURE_LIMIT);
        if !self.gave_up && self.failures >= self.failure_limit.unwrap_or(usual) {
            self.gave_up = true;
            self.actions.push_back(Action::GiveUp { failures: self.failures });
        }
    }
}

impl<Id> Executors<Id> {
    /// The size that it asks for: the executor's, with the overhead.
    pub fn size(&self) -> &Resource {
        &self.size
    }

    /// How many executors are wanted.
    pub fn target(&self) -> u32 {
        self.target
    }

    /// How many more it needs to reach the target; 0 once it has given up.
    pub fn missing(&self) -> u32 {
        let live = u32::try_from(self.live.len()).unwrap_or(u32::MAX);
        if self.gave_up { 0 } else { self.target.saturating_sub(live) }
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
        self.running
    }

    /// How many live executors are on `host`.
    pub fn on_host(&self, host: &str) -> u32 {
        self.spread.hosts.held(host)
    }

    /// How many live executors are in `rack`.
    pub fn in_rack(&self, rack: &str) -> u32 {
        self.spread.racks.held(rack)
    }

    /// How many containers have ended with `exit`.
    pub fn completions(&self, exit: Exit) -> u64 {
        self.completions[exit as usize]
    }

    /// The failed executors and undersized grants that count towards the limit.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Whether the failures have reached the limit, so that it asks for nothing more.
    pub fn has_given_up(&self) -> bool {
        self.gave_up
    }
}
