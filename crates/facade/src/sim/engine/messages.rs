//! The messages between allocators and nodes, and the nodes' side of those.

use opportunistic::executors::{Demand, Grant};
use opportunistic::late_binding::{ToBinder, ToNode};
use opportunistic::{Application, NodeId};
use resource_types::{Resource, Span, Time};

use super::{Container, ContainerKey, Engine, Event, JobKey, Owner};
use crate::node::Node;
use crate::request::Request;
use crate::sim::Allocators;

const MOST_DOUBLINGS: u32 = 8;

/// Any of these may come twice or out of order, but none is lost.
#[derive(Debug, Clone)]
pub(super) enum Message {
    /// To a node: queue this container.
    Launch(ContainerKey),
    /// To a node: drop this executor's container.
    Cancel(ContainerKey),
    /// From a node: the container has started.
    Ready { key: ContainerKey, owner: Owner },
    /// From a node: the container is gone. If its task finished, `finished` is when that began.
    Ended { key: ContainerKey, owner: Owner, finished: Option<Time> },
    /// From a job that binds late, about one of its probes.
    ToNode(JobKey, NodeId, ToNode),
    /// To such a job. These take the place of `Ready` and `Ended`.
    ToBinder(JobKey, NodeId, ToBinder),
    /// From a service to its allocator.
    Demand(usize, Box<Demand>),
    /// From an allocator to a service.
    Grants(usize, Vec<Grant<ContainerKey>>),
}

/// A container that an allocator sent to a node.
#[derive(Debug, Clone, Copy)]
pub(super) struct Remote {
    node: NodeId,
    stage: Stage,
    /// Whether it comes with its work. If not, it is a probe.
    bound: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Sent,
    Queued(Time),
    Started,
}

/// How a job or a service stands with its allocator.
#[derive(Debug)]
pub(super) struct Client {
    allocator: usize,
    /// Doubles with each ask that follows a setback, so that a dead node in a stale view is not hammered.
    backoff: Span,
    /// Reviews in a row that found a container still waiting. Each doubles the time to the next, so that
    /// an overloaded cluster is not kept busy with retries.
    expiries: u32,
    pub(super) ask_due: bool,
    review_due: bool,
    /// The containers that may still be waiting in a queue.
    unstarted: Vec<ContainerKey>,
}

impl Client {
    pub(super) fn new(allocator: usize) -> Self {
        Self {
            allocator,
            backoff: Span::ZERO,
            expiries: 0,
            ask_due: false,
            review_due: false,
            unstarted: Vec::new(),
        }
    }

    /// A container has started, which ends a run of setbacks.
    pub(super) fn reset_backoff(&mut self) {
        (self.backoff, self.expiries) = (Span::ZERO, 0);
    }
}

impl Engine<'_> {
    pub(super) fn send(&mut self, message: Message) {
        let (now, delay) = (self.cluster.now(), self.network.options.delay);
        let Some(faults) = self.faults.filter(|faults| faults.during.contains(now)) else {
            return self.after(delay, Event::Deliver(message));
        };
        let copy = self.random.happens(faults.repeats).then(|| message.clone());
        for message in copy.into_iter().chain([message]) {
            let jitter = self.random.up_to(faults.jitter);
            self.after(delay.checked_add(jitter).unwrap_or(Span::MAX), Event::Deliver(message));
        }
    }

    /// Has the owner's allocator place what it can of `application`, and returns the containers unsent.
    pub(super) fn allocate(
        &mut self,
        owner: Owner,
        application: &mut Application,
        bound: bool,
    ) -> Vec<ContainerKey> {
        let mut keys = Vec::new();
        let Some(allocator) = self.client(owner).map(|client| client.allocator) else {
            return keys;
        };
        self.network.place(allocator, application, self.cluster.now(), |node| {
            let remote = Some(Remote { node, stage: Stage::Sent, bound });
            keys.push(self.containers.insert(Container { owner, start: None, remote }));
        });
        if !application.is_satisfied() {
            self.ask_later(owner);
        }
        self.await_review(owner, &keys);
        keys
    }

    pub(super) fn node_of(&self, key: ContainerKey) -> Option<&Node> {
        self.cluster.node(self.containers.get(key)?.remote?.node)
    }

    pub(super) fn ask_later(&mut self, owner: Owner) {
        let patience = self.network.options.patience;
        let Some(client) = self.client(owner).filter(|client| !client.ask_due) else { return };
        let backoff = client.backoff;
        client.backoff =
            backoff.checked_mul(2).unwrap_or(patience).clamp(Span::from_millis(1), patience);
        client.ask_due = true;
        self.after(backoff, Event::Ask(owner));
    }

    pub(super) fn deliver(&mut self, message: Message) {
        match message {
            Message::Launch(key) => self.launch(key),
            Message::Cancel(key) => drop(self.close(key, None)),
            Message::Ready { key, owner } => {
                if let Some(client) = self.client(owner) {
                    client.reset_backoff();
                }
                if let Owner::Service(index) = owner {
                    self.executor_ready(index, key);
                }
            }
            Message::Ended { key, owner: Owner::Job(job), finished } => {
                self.task_ended(job, key, finished);
            }
            Message::Ended { key, owner: Owner::Service(index), .. } => {
                self.executor_ended(index, key);
            }
            Message::ToNode(job, node, message) => {
                self.tell_offers(node, |offers| offers.handle_message(job, message));
            }
            Message::ToBinder(job, node, message) => self.tell_binder(job, node, message),
            Message::Demand(index, demand) => self.take_demand(index, &demand),
            Message::Grants(index, grants) => self.take_grants(index, grants),
        }
    }

    pub(super) fn remote_started(&mut self, key: ContainerKey) {
        let Container { owner, remote: Some(remote), .. } = &mut self.containers[key] else {
            return;
        };
        remote.stage = Stage::Started;
        let (owner, Remote { node, bound, .. }) = (*owner, *remote);
        if bound {
            self.begin(key);
            self.send(Message::Ready { key, owner });
        } else {
            self.tell_offers(node, |offers| offers.handle_started(key.probe_id()));
        }
    }

    /// Tells the owner of a container that has been closed. If its task finished, `finished` is when
    /// that began.
    pub(super) fn remote_ended(
        &mut self,
        key: ContainerKey,
        owner: Owner,
        remote: Remote,
        finished: Option<Time>,
    ) {
        match owner {
            Owner::Job(job) if !remote.bound => self.probe_ended(job, remote.node, key, finished),
            _ => self.send(Message::Ended { key, owner, finished }),
        }
    }

    /// The nodes give up on the owner's containers that have waited too long.
    pub(super) fn review(&mut self, owner: Owner) {
        let Some(client) = self.client(owner) else { return };
        client.review_due = false;
        client.expiries += 1;
        let mut unstarted = std::mem::take(&mut client.unstarted);
        let stale = self.cluster.now().saturating_sub(self.network.options.patience);
        unstarted.retain(|&key| {
            match self.containers.get(key).and_then(|container| container.remote) {
                Some(Remote { stage: Stage::Queued(since), .. }) if since <= stale => {
                    self.turn_away(key);
                    false
                }
                remote => remote.is_some_and(|remote| remote.stage != Stage::Started),
            }
        });
        self.await_review(owner, &unstarted);
    }

    fn await_review(&mut self, owner: Owner, keys: &[ContainerKey]) {
        let Allocators { patience, delay, .. } = self.network.options;
        let Some(client) = self.client(owner).filter(|_| !keys.is_empty()) else { return };
        client.unstarted.extend(keys);
        if !std::mem::replace(&mut client.review_due, true) {
            let wait = patience.checked_mul(1 << client.expiries.min(MOST_DOUBLINGS));
            self.after(
                wait.and_then(|wait| wait.checked_add(delay)).unwrap_or(Span::MAX),
                Event::Review(owner),
            );
        }
    }

    fn launch(&mut self, key: ContainerKey) {
        let Some(&Container {
            owner,
            remote: Some(remote @ Remote { stage: Stage::Sent, .. }),
            ..
        }) = self.containers.get(key)
        else {
            return;
        };
        self.note_probe(key, owner, remote);
        let Some(request) =
            self.request_of(owner, key).filter(|request| self.enqueue(key, request))
        else {
            return self.turn_away(key);
        };
        // Room that is free now is worth more than another probe's place in a queue, so offer all of it.
        let spare = match owner {
            Owner::Job(job) if !remote.bound => self.jobs[job].job.tasks() - 1,
            _ => 0,
        };
        for _ in 0..spare {
            let node = self.cluster.node(remote.node).filter(|node| node.queue_len() == 0);
            if !node.and_then(Node::free).is_some_and(|room| room.fits(&request)) {
                break;
            }
            let extra =
                self.containers.insert(Container { owner, start: None, remote: Some(remote) });
            if self.enqueue(extra, &request) {
                self.note_probe(extra, owner, remote);
            } else {
                self.containers.remove(extra);
            }
        }
        self.network.report_node(&self.cluster, remote.node);
    }

    fn note_probe(&mut self, key: ContainerKey, owner: Owner, remote: Remote) {
        if let (Owner::Job(job), false) = (owner, remote.bound) {
            let is_new = self.network.offers(remote.node).handle_probe(job, key.probe_id());
            debug_assert!(is_new, "a repeated launch finds its container past `Stage::Sent`");
        }
    }

    fn enqueue(&mut self, key: ContainerKey, request: &Request) -> bool {
        let Some(remote) = &mut self.containers[key].remote else { return false };
        remote.stage = Stage::Queued(self.cluster.now());
        self.cluster.enqueue(request.clone().with_job(key.id()), remote.node).is_ok()
    }

    fn turn_away(&mut self, key: ContainerKey) {
        if let (Some(&Container { owner: Owner::Service(index), .. }), Some(node)) =
            (self.containers.get(key), self.node_of(key))
        {
            let host = node.spec().host().to_owned();
            self.services[index].avoid(&host);
        }
        if let Some(Container { owner, remote: Some(remote), .. }) = self.close(key, None) {
            self.remote_ended(key, owner, remote, None);
        }
    }

    fn request_of(&self, owner: Owner, key: ContainerKey) -> Option<Request> {
        match owner {
            Owner::Job(job) => self.jobs.get(job).map(|active| active.job.request().clone()),
            Owner::Service(index) => {
                Some(Request::new(key.id(), Resource::clone(self.services[index].size())))
            }
        }
    }

    fn client(&mut self, owner: Owner) -> Option<&mut Client> {
        match owner {
            Owner::Job(job) => Some(&mut self.jobs.get_mut(job)?.tasks.as_mut()?.client),
            Owner::Service(index) => Some(&mut self.services[index].client),
        }
    }
}
