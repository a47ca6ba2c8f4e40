//! The job's side: which task runs in which offer.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Range;

use super::message::{DEFAULT_TIMEOUT, OfferId, ToBinder, ToNode};
use super::tasks::{Cancelled, Place, Tasks};
use crate::{ContainerId, NodeId};

const DEFAULT_PATIENCE: u32 = 10;
/// Four attempts in all, as Spark gives a task.
const DEFAULT_RETRIES: u32 = 3;
const MOST_DOUBLINGS: u32 = 8;

/// Gives one job's tasks, numbered from 0, to the nodes that offer room first.
///
/// After any input, call [`poll_message`](Self::poll_message) and [`poll_failed`](Self::poll_failed), each until it
/// returns `None`, and send the probes that are [`wanted`](Self::wanted). It keeps n open probes, lately cancelled
/// ones and running tasks. A message takes amortised O(log n) time, and a tick O(n).
///
/// ```
/// use opportunistic::late_binding::{Binder, OfferId, ToBinder};
/// use opportunistic::{ContainerId, NodeId};
///
/// let mut binder = Binder::new(1, 2).with_retries(1);
/// assert_eq!(binder.add_tasks(2), Some(1..3));
/// assert!(binder.cancel_task(2));
///
/// // Task 0 crashes in two offers.
/// for serial in 1..=2 {
///     let (node, offer) = (NodeId::new(0), OfferId::new(ContainerId::new(0, serial), serial));
///     binder.handle_message(node, ToBinder::Offer(offer));
///     binder.handle_message(node, ToBinder::Failed(offer, 0));
/// }
/// assert_eq!((binder.poll_failed(), binder.unfinished()), (Some(0), 1));
/// ```
#[derive(Debug, Clone)]
pub struct Binder {
    probes_per_task: u32,
    retries: u32,
    patience: u32,
    timeout: u32,

    tasks: Tasks,
    probes: BTreeMap<(NodeId, ContainerId), Probe>,
    /// The containers cancelled within the timeout, each with its age in ticks. Their offers may still be
    /// on the way. A task bound to one would cancel the good probes, come back, and go round for ever.
    cancelled: BTreeMap<(NodeId, ContainerId), u32>,
    /// A cancelled task keeps its binding until the node has let it go.
    bindings: BTreeMap<Place, Binding>,
    /// How often the patience is doubled for the next probe.
    doublings: u32,
    outbox: VecDeque<(NodeId, ToNode)>,
}

/// An open probe.
#[derive(Debug, Clone, Copy)]
struct Probe {
    /// In ticks.
    age: u32,
    /// Fixed when it is sent, or withdrawing one lost probe would prolong the wait for all the others.
    doublings: u32,
}

#[derive(Debug, Clone, Copy)]
struct Binding {
    task: u32,
    /// Ticks since the node last spoke of it.
    silence: u32,
}

impl Binder {
    /// A job of `tasks` tasks, which keeps `probes_per_task` probes out for each that is unbound.
    /// Two is usual, and 0 counts as 1.
    pub fn new(tasks: u32, probes_per_task: u32) -> Self {
        Self {
            probes_per_task: probes_per_task.max(1),
            retries: DEFAULT_RETRIES,
            patience: DEFAULT_PATIENCE,
            timeout: DEFAULT_TIMEOUT,
            tasks: Tasks::new(tasks),
            probes: BTreeMap::new(),
            cancelled: BTreeMap::new(),
            bindings: BTreeMap::new(),
            doublings: 0,
            outbox: VecDeque::new(),
        }
    }

    /// Withdraws a probe that has brought no offer for `ticks`, so that another is wanted. The
    /// default is 10, and 0 counts as 1. Until a task is bound, each replacement gets twice as
    /// long, up to 256-fold, so that probes can reach the front of long queues.
    #[must_use]
    pub fn with_patience(self, ticks: u32) -> Self {
        Self { patience: ticks.max(1), ..self }
    }

    /// Binds a task again once its node has not answered for `ticks`. The default is 30, and 0
    /// counts as 1.
    #[must_use]
    pub fn with_timeout(self, ticks: u32) -> Self {
        Self { timeout: ticks.max(1), ..self }
    }

    /// Binds a task that has [failed](super::Offers::handle_failed) again at most `retries` times, and then
    /// [gives it up](Self::poll_failed). The default is 3. Evictions and lost nodes do not count.
    #[must_use]
    pub fn with_retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Adds `count` tasks, and returns their numbers; or adds none if the job would then have had over `u32::MAX`.
    pub fn add_tasks(&mut self, count: u32) -> Option<Range<u32>> {
        self.tasks.add(count)
    }

    /// Withdraws a task, and has its node kill it if it is bound. It is then reported neither finished nor failed.
    /// Returns `false` if it had ended already, or there is no such task.
    pub fn cancel_task(&mut self, task: u32) -> bool {
        match self.tasks.cancel(task) {
            Some(Cancelled::Bound((node, offer))) => {
                self.outbox.push_back((node, ToNode::Kill(offer)));
            }
            Some(Cancelled::Waiting) => self.cancel_spare_probes(),
            None => return false,
        }
        true
    }

    /// How many more probes to send.
    pub fn wanted(&self) -> u32 {
        let open = self.probes.len().try_into().unwrap_or(u32::MAX);
        self.unbound().saturating_mul(self.probes_per_task).saturating_sub(open)
    }

    /// How many tasks wait for an offer.
    pub fn unbound(&self) -> u32 {
        self.tasks.unbound()
    }

    /// How many tasks wait or are bound, a cancelled one until its node has let it go. At 0 the binder can be
    /// dropped once it has been polled, and [`dismissal`](ToBinder::dismissal) answers for it.
    pub fn unfinished(&self) -> u32 {
        self.unbound().saturating_add(self.bindings.len().try_into().unwrap_or(u32::MAX))
    }

    /// Notes that `container` is being sent to `node` as a probe. Each probe needs a new id.
    pub fn probe(&mut self, node: NodeId, container: ContainerId) {
        self.probes.insert((node, container), Probe { age: 0, doublings: self.doublings });
    }

    /// Takes in a message from `node`, and returns the task that has now finished, if any.
    pub fn handle_message(&mut self, node: NodeId, message: ToBinder) -> Option<u32> {
        match message {
            ToBinder::Offer(offer) => self.bind(node, offer),
            ToBinder::Running(offer) => self.bindings.get_mut(&(node, offer))?.silence = 0,
            ToBinder::Finished(offer, task) => {
                return (self.acknowledge(node, offer, task) && self.tasks.finish(task))
                    .then_some(task);
            }
            ToBinder::Failed(offer, task) => {
                if self.acknowledge(node, offer, task) {
                    self.tasks.fail(task, self.retries);
                }
            }
            ToBinder::Stopped(offer) => {
                self.probes.remove(&(node, offer.container()));
                self.tasks.unbind(self.bindings.remove(&(node, offer))?.task);
            }
            ToBinder::Refused(container) => drop(self.probes.remove(&(node, container))),
        }
        None
    }

    /// Gives up on the probes and tasks on `node` without waiting for the timeout. O(n).
    pub fn handle_node_lost(&mut self, node: NodeId) {
        self.probes.retain(|&(there, _), _| there != node);
        for (_, lost) in self.bindings.extract_if(.., |&(there, _), _| there == node) {
            self.tasks.unbind(lost.task);
        }
    }

    /// Lets one interval pass: asks after the tasks that it has not heard of for a whole interval,
    /// and gives up on overdue probes and tasks.
    pub fn tick(&mut self) {
        let is_older = |age: &mut u32, limit| {
            *age = age.saturating_add(1);
            *age > limit
        };
        self.cancelled.retain(|_, age| !is_older(age, self.timeout));
        let overdue = self.probes.extract_if(.., |_, Probe { age, doublings }| {
            is_older(age, self.patience.saturating_mul(1 << *doublings))
        });
        for (place, Probe { doublings, .. }) in overdue.collect::<Vec<_>>() {
            self.doublings = self.doublings.max(MOST_DOUBLINGS.min(doublings + 1));
            self.cancel(place);
        }

        self.bindings.retain(|&(node, offer), Binding { task, silence }| {
            // The first tick may come straight after a message, so it proves nothing.
            let intervals = mem::replace(silence, silence.saturating_add(1));
            if intervals > self.timeout {
                self.tasks.unbind(*task);
            } else if intervals > 0 {
                self.outbox.push_back((node, instruction(&self.tasks, offer, *task)));
            }
            intervals <= self.timeout
        });
    }

    /// The next message to send, and its node.
    pub fn poll_message(&mut self) -> Option<(NodeId, ToNode)> {
        self.outbox.pop_front()
    }

    /// The next task that has failed more often than its [retries](Self::with_retries) allow. It is not run again.
    pub fn poll_failed(&mut self) -> Option<u32> {
        self.tasks.poll_failed()
    }

    /// An offer that no open probe led to will do as well. If it is a late repeat of one that has gone,
    /// the node says so and the task comes back, so ended offers need no record.
    fn bind(&mut self, node: NodeId, offer: OfferId) {
        let place = (node, offer.container());
        self.probes.remove(&place);
        let task = match self.bindings.get(&(node, offer)) {
            Some(binding) => Some(binding.task),
            None if self.cancelled.contains_key(&place) => None,
            None => self.tasks.bind((node, offer)),
        };
        let Some(task) = task else { return self.cancel(place) };
        self.doublings = 0;
        self.bindings.insert((node, offer), Binding { task, silence: 0 });
        self.outbox.push_back((node, instruction(&self.tasks, offer, task)));
        self.cancel_spare_probes();
    }

    fn cancel(&mut self, (node, container): (NodeId, ContainerId)) {
        self.cancelled.insert((node, container), 0);
        self.outbox.push_back((node, ToNode::Cancel(container)));
    }

    fn cancel_spare_probes(&mut self) {
        if self.unbound() == 0 {
            for spare in mem::take(&mut self.probes).into_keys() {
                self.cancel(spare);
            }
        }
    }

    /// Takes in the news that `task` has ended in `offer`, and returns whether it was bound there.
    fn acknowledge(&mut self, node: NodeId, offer: OfferId, task: u32) -> bool {
        self.outbox.push_back((node, ToNode::Acknowledge(offer)));
        let Some(binding) = self.bindings.remove(&(node, offer)) else { return false };
        if binding.task != task {
            // A late repeat of the offer was given a second task, which never ran.
            self.tasks.unbind(binding.task);
        }
        binding.task == task
    }
}

/// What to say of the task in `offer`, the first time and whenever the node must be asked again.
fn instruction(tasks: &Tasks, offer: OfferId, task: u32) -> ToNode {
    if tasks.is_bound(task) { ToNode::Bind(offer, task) } else { ToNode::Kill(offer) }
}
