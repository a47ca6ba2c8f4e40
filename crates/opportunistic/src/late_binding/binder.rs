//! The job's side: which task runs in which offer.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use super::message::{DEFAULT_TIMEOUT, OfferId, ToBinder, ToNode};
use crate::{ContainerId, NodeId};

const DEFAULT_PATIENCE: u32 = 10;
const MOST_DOUBLINGS: u32 = 8;

/// Gives one job's tasks, numbered from 0, to the nodes that offer room first.
///
/// After any input, call [`poll_message`](Self::poll_message) until it returns `None`, and send the
/// probes that are [`wanted`](Self::wanted). It keeps n open probes, lately cancelled ones and running
/// tasks. A message takes amortised O(log n) time, and a tick O(n).
#[derive(Debug, Clone)]
pub struct Binder {
    tasks: u32,
    probes_per_task: u32,
    patience: u32,
    timeout: u32,

    /// The tasks from here on have never been bound.
    next_task: u32,
    /// Tasks that were bound and did not finish.
    returned: Vec<u32>,
    unfinished: u32,
    probes: BTreeMap<(NodeId, ContainerId), Probe>,
    /// The containers cancelled within the timeout, each with its age in ticks. Their offers may still be
    /// on the way. A task bound to one would cancel the good probes, come back, and go round for ever.
    cancelled: BTreeMap<(NodeId, ContainerId), u32>,
    bindings: BTreeMap<(NodeId, OfferId), Binding>,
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
            tasks,
            probes_per_task: probes_per_task.max(1),
            patience: DEFAULT_PATIENCE,
            timeout: DEFAULT_TIMEOUT,
            next_task: 0,
            returned: Vec::new(),
            unfinished: tasks,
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

    /// How many more probes to send.
    pub fn wanted(&self) -> u32 {
        let open = self.probes.len().try_into().unwrap_or(u32::MAX);
        self.unbound().saturating_mul(self.probes_per_task).saturating_sub(open)
    }

    /// How many tasks wait for an offer.
    pub fn unbound(&self) -> u32 {
        self.tasks - self.next_task + u32::try_from(self.returned.len()).unwrap_or(0)
    }

    /// How many tasks have not finished. At 0 the binder can be dropped, and
    /// [`dismissal`](ToBinder::dismissal) answers for it.
    pub fn unfinished(&self) -> u32 {
        self.unfinished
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
                self.outbox.push_back((node, ToNode::Acknowledge(offer)));
                let bound = self.bindings.remove(&(node, offer))?.task;
                if bound == task {
                    self.unfinished -= 1;
                    return Some(task);
                }
                // A late repeat of the offer was given a second task, which never ran.
                self.returned.push(bound);
            }
            ToBinder::Stopped(offer) => {
                self.probes.remove(&(node, offer.container()));
                self.returned.push(self.bindings.remove(&(node, offer))?.task);
            }
            ToBinder::Refused(container) => drop(self.probes.remove(&(node, container))),
        }
        None
    }

    /// Gives up on the probes and tasks on `node` without waiting for the timeout. O(n).
    pub fn handle_node_lost(&mut self, node: NodeId) {
        self.probes.retain(|&(there, _), _| there != node);
        let lost = self.bindings.extract_if(.., |&(there, _), _| there == node);
        self.returned.extend(lost.map(|(_, binding)| binding.task));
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
                self.returned.push(*task);
            } else if intervals > 0 {
                self.outbox.push_back((node, ToNode::Bind(offer, *task)));
            }
            intervals <= self.timeout
        });
    }

    /// The next message to send, and its node.
    pub fn poll_message(&mut self) -> Option<(NodeId, ToNode)> {
        self.outbox.pop_front()
    }

    /// An offer that no open probe led to will do as well. If it is a late repeat of one that has gone,
    /// the node says so and the task comes back, so ended offers need no record.
    fn bind(&mut self, node: NodeId, offer: OfferId) {
        let place = (node, offer.container());
        self.probes.remove(&place);
        let task = match self.bindings.get(&(node, offer)) {
            Some(binding) => Some(binding.task),
            None if self.cancelled.contains_key(&place) => None,
            None => self.take_task(),
        };
        let Some(task) = task else { return self.cancel(place) };
        self.doublings = 0;
        self.bindings.insert((node, offer), Binding { task, silence: 0 });
        self.outbox.push_back((node, ToNode::Bind(offer, task)));
        if self.unbound() == 0 {
            for spare in mem::take(&mut self.probes).into_keys() {
                self.cancel(spare);
            }
        }
    }

    fn cancel(&mut self, (node, container): (NodeId, ContainerId)) {
        self.cancelled.insert((node, container), 0);
        self.outbox.push_back((node, ToNode::Cancel(container)));
    }

    fn take_task(&mut self) -> Option<u32> {
        self.returned.pop().or_else(|| {
            let task = Some(self.next_task).filter(|&task| task < self.tasks)?;
            self.next_task += 1;
            Some(task)
        })
    }
}
