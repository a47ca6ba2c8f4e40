//! The node's side: each probe, from the queue to the end of its task.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::mem;

use super::message::{DEFAULT_TIMEOUT, OfferId, ToBinder, ToNode};
use crate::ContainerId;

/// Something for the node to do.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action<Job> {
    /// Send a message to a job's binder.
    #[non_exhaustive]
    Send {
        /// The job.
        job: Job,
        /// The message.
        message: ToBinder,
    },
    /// Run a task in a container that has started.
    #[non_exhaustive]
    Run {
        /// The task's job.
        job: Job,
        /// The task's number in that job.
        task: u32,
        /// The container.
        container: ContainerId,
    },
    /// [Release](crate::NodeQueue::release) a container that will get no task, started or not.
    Release(ContainerId),
    /// Stop the cancelled task that runs in a container. Once it has gone, release the container and call
    /// [`handle_stopped`](Offers::handle_stopped).
    Kill(ContainerId),
}

/// The probes on one node. `Job` is your address for a job's [`Binder`](super::Binder).
///
/// It works beside a [`NodeQueue`](crate::NodeQueue), or any other queue. After each input, call
/// [`poll_action`](Self::poll_action) until it returns `None`. Calls about containers that are not
/// probes are ignored. For n probes, a tick takes O(n) time and other calls O(log n). The [module](super)
/// has an example.
#[derive(Debug, Clone)]
pub struct Offers<Job> {
    timeout: u32,
    last_serial: u64,
    probes: BTreeMap<ContainerId, Probe<Job>>,
    actions: VecDeque<Action<Job>>,
}

#[derive(Debug, Clone)]
struct Probe<Job> {
    job: Job,
    stage: Stage,
    /// Ticks for which an offer or the end of a task has gone unanswered.
    silence: u32,
}

#[derive(Debug, Clone, Copy)]
enum Stage {
    Queued,
    Offered(OfferId),
    Running(OfferId, u32),
    /// The node has been told to kill the task.
    Dying(OfferId, u32),
    /// The room is free again, but the job may not have heard this news of the task.
    Ended(OfferId, ToBinder),
}

impl<Job: Clone> Default for Offers<Job> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Job: Clone> Offers<Job> {
    /// No probes.
    pub fn new() -> Self {
        let (probes, actions) = (BTreeMap::new(), VecDeque::new());
        Self { timeout: DEFAULT_TIMEOUT, last_serial: 0, probes, actions }
    }

    /// Drops an offer, or the news of a task's end, that has had no answer for `ticks`. The default
    /// is 30, and 0 counts as 1.
    #[must_use]
    pub fn with_timeout(self, ticks: u32) -> Self {
        Self { timeout: ticks.max(1), ..self }
    }

    /// How many probes it keeps: those that wait, are offered or run, and unacknowledged ends.
    pub fn len(&self) -> usize {
        self.probes.len()
    }

    /// Whether it keeps none, so that ticks do nothing.
    pub fn is_empty(&self) -> bool {
        self.probes.is_empty()
    }

    /// Notes a probe of `job`, and returns whether to queue it, which is so unless it is a repeat.
    /// If the queue refuses it, call [`handle_stopped`](Self::handle_stopped).
    #[must_use]
    pub fn handle_probe(&mut self, job: Job, container: ContainerId) -> bool {
        let Entry::Vacant(entry) = self.probes.entry(container) else { return false };
        entry.insert(Probe { job, stage: Stage::Queued, silence: 0 });
        true
    }

    /// The queue has started `container`, so its room is offered.
    pub fn handle_started(&mut self, container: ContainerId) {
        if let Some(probe @ Probe { stage: Stage::Queued, .. }) = self.probes.get_mut(&container) {
            self.last_serial += 1;
            let offer = OfferId::new(container, self.last_serial);
            probe.stage = Stage::Offered(offer);
            self.actions.push_back(send(&probe.job, ToBinder::Offer(offer)));
        }
    }

    /// Offers `job` room that it did not probe for: `container`, which the node has started under an id
    /// of its own.
    pub fn handle_spare(&mut self, job: Job, container: ContainerId) {
        if self.handle_probe(job, container) {
            self.handle_started(container);
        }
    }

    /// The task in `container` has run to its end, and you have released the container.
    pub fn handle_finished(&mut self, container: ContainerId) {
        self.end(container, ToBinder::Finished);
    }

    /// The task in `container` has crashed, and you have released the container. That counts against the task's
    /// [retries](super::Binder::with_retries).
    pub fn handle_failed(&mut self, container: ContainerId) {
        self.end(container, ToBinder::Failed);
    }

    /// `container` was refused, evicted or killed, and you have released it. Its task, if it had
    /// one, is not to blame, and will be bound again unless it was cancelled.
    pub fn handle_stopped(&mut self, container: ContainerId) {
        let Entry::Occupied(entry) = self.probes.entry(container) else { return };
        let message = match entry.get().stage {
            Stage::Queued => ToBinder::Refused(container),
            Stage::Offered(offer) | Stage::Running(offer, _) | Stage::Dying(offer, _) => {
                ToBinder::Stopped(offer)
            }
            Stage::Ended(..) => return,
        };
        self.actions.push_back(Action::Send { job: entry.remove().job, message });
    }

    /// Takes in a message from the binder of `job`.
    pub fn handle_message(&mut self, job: Job, message: ToNode) {
        match message {
            ToNode::Bind(offer, task) => self.bind(job, offer, task),
            ToNode::Kill(offer) => self.kill(job, offer),
            ToNode::Cancel(container) => {
                if let Some(Stage::Queued | Stage::Offered(_)) = self.stage(container) {
                    self.probes.remove(&container);
                    self.actions.push_back(Action::Release(container));
                }
            }
            ToNode::Acknowledge(offer) => {
                let container = offer.container();
                if matches!(self.stage(container), Some(Stage::Ended(own, _)) if own == offer) {
                    self.probes.remove(&container);
                }
            }
        }
    }

    /// Lets one interval pass: repeats what has had no answer for a whole interval, and drops what
    /// has had none for the timeout.
    pub fn tick(&mut self) {
        self.probes.retain(|&container, Probe { job, stage, silence }| {
            let message = match *stage {
                Stage::Offered(offer) => ToBinder::Offer(offer),
                Stage::Ended(_, news) => news,
                Stage::Queued | Stage::Running(..) | Stage::Dying(..) => return true,
            };
            // The first tick may come straight after the message, so it proves nothing.
            let intervals = mem::replace(silence, silence.saturating_add(1));
            if (1..=self.timeout).contains(&intervals) {
                self.actions.push_back(send(job, message));
            } else if intervals > self.timeout && matches!(stage, Stage::Offered(_)) {
                self.actions.push_back(Action::Release(container));
            }
            intervals <= self.timeout
        });
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action<Job>> {
        self.actions.pop_front()
    }

    fn stage(&self, container: ContainerId) -> Option<Stage> {
        self.probes.get(&container).map(|probe| probe.stage)
    }

    fn bind(&mut self, job: Job, offer: OfferId, task: u32) {
        let container = offer.container();
        match self.probes.get_mut(&container).map(|probe| &mut probe.stage) {
            Some(stage @ &mut Stage::Offered(own)) if own == offer => {
                *stage = Stage::Running(offer, task);
                self.actions.push_back(Action::Run { job, task, container });
            }
            _ => self.report(job, offer),
        }
    }

    fn kill(&mut self, job: Job, offer: OfferId) {
        let container = offer.container();
        match self.probes.get_mut(&container).map(|probe| &mut probe.stage) {
            Some(stage @ &mut Stage::Running(own, task)) if own == offer => {
                *stage = Stage::Dying(offer, task);
                self.actions.push_back(Action::Kill(container));
            }
            // The bind was lost, or is still on its way.
            Some(&mut Stage::Offered(own)) if own == offer => {
                self.actions.push_back(Action::Release(container));
                self.handle_stopped(container);
            }
            _ => self.report(job, offer),
        }
    }

    /// Tells the job how the task in `offer` stands.
    fn report(&mut self, job: Job, offer: OfferId) {
        let message = match self.stage(offer.container()) {
            Some(Stage::Running(own, _) | Stage::Dying(own, _)) if own == offer => {
                ToBinder::Running(offer)
            }
            Some(Stage::Ended(own, news)) if own == offer => news,
            _ => ToBinder::Stopped(offer),
        };
        self.actions.push_back(Action::Send { job, message });
    }

    fn end(&mut self, container: ContainerId, news: fn(OfferId, u32) -> ToBinder) {
        let Some(probe) = self.probes.get_mut(&container) else { return };
        if let Stage::Running(offer, task) | Stage::Dying(offer, task) = probe.stage {
            (probe.stage, probe.silence) = (Stage::Ended(offer, news(offer, task)), 0);
            self.actions.push_back(send(&probe.job, news(offer, task)));
        }
    }
}

fn send<Job: Clone>(job: &Job, message: ToBinder) -> Action<Job> {
    Action::Send { job: job.clone(), message }
}
