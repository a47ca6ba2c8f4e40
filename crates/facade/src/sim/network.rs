//! Allocators with stale views, the messages between them and the nodes, and the nodes' side of those.

use std::collections::VecDeque;

use opportunistic::{Allocator, Application, NodeId, NodeQueue, Nodes};
use resource_types::{Calculator, Resource, Rounding, Span, Time};

use super::Distribution;
use super::engine::{Container, ContainerKey, Engine, Event, Owner};
use crate::cluster::Cluster;
use crate::executors::{Demand, Grant};
use crate::node::{Node, NodeStatus};
use crate::placement::Site;
use crate::request::Request;

const MOST_DOUBLINGS: u32 = 8;

/// Any of these may come twice or out of order, but none is lost.
#[derive(Debug, Clone)]
pub(super) enum Message {
    /// To a node: queue this container.
    Launch(ContainerKey),
    /// To a node: run a task in the container that you hold ready.
    Run(ContainerKey),
    /// To a node: drop this container.
    Cancel(ContainerKey),
    /// From a node: the container has started.
    Ready { key: ContainerKey, owner: Owner },
    /// From a node: the container is gone. If its task finished, `finished` is when that began.
    Ended { key: ContainerKey, owner: Owner, finished: Option<Time> },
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
    /// Whether it comes with its work, or must ask for some once it has started.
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
}

#[derive(Debug)]
struct Report {
    due: Time,
    node: NodeId,
    /// The queue's length and the load; `None` for a node that is not open.
    load: Option<(usize, usize)>,
}

#[derive(Debug)]
pub(super) struct Network {
    pub(super) options: Distribution,
    allocators: Vec<Allocator>,
    turn: usize,
    /// All allocators lag by the same time, so one view serves them; each adds its own placements to it.
    view: Nodes,
    /// The nodes as the view describes them, by their ids in the view; and those ids by the cluster's.
    members: Vec<(NodeId, opportunistic::NodeSpec)>,
    in_view: Vec<Option<NodeId>>,
    reports: VecDeque<Report>,
    placed: Vec<opportunistic::Container>,
}

impl Network {
    /// Without a cluster to view, it costs nothing and places nothing.
    pub(super) fn new(options: Distribution, cluster: Option<&Cluster>, seed: u64) -> Self {
        let allocator = |issuer| {
            Allocator::new(issuer, seed)
                .with_selection(options.selection)
                .with_max_per_round(u32::MAX)
        };
        let (mut view, mut members, mut in_view) = (Nodes::new(), Vec::new(), Vec::new());
        for node in cluster
            .into_iter()
            .flat_map(Cluster::nodes)
            .filter(|node| node.status() == NodeStatus::Open)
        {
            let spec = node.spec();
            let member = opportunistic::NodeSpec::new(spec.name(), spec.capacity().clone())
                .in_rack(spec.rack())
                .with_queue_limit(spec.queue_limit());
            in_view.resize(node.id().index(), None);
            in_view.push(Some(view.insert(&member)));
            members.push((node.id(), member));
        }
        let allocators = (0..options.allocators).map(allocator).collect();
        Self {
            options,
            allocators,
            turn: 0,
            view,
            members,
            in_view,
            reports: VecDeque::new(),
            placed: Vec::new(),
        }
    }

    pub(super) fn has_view(&self) -> bool {
        !self.members.is_empty()
    }

    pub(super) fn next_allocator(&mut self) -> usize {
        self.turn = (self.turn + 1) % self.allocators.len();
        self.turn
    }

    pub(super) fn report(&mut self, cluster: &Cluster, sites: &[Site]) {
        for site in sites {
            self.report_node(cluster, site.node());
        }
    }

    /// Sends a node's state on its way to the view.
    pub(super) fn report_node(&mut self, cluster: &Cluster, node: NodeId) {
        let (Some(&Some(seen)), Some(state)) = (self.in_view.get(node.index()), cluster.node(node))
        else {
            return;
        };
        let load = (state.status() == NodeStatus::Open).then(|| load(state.queue()));
        self.catch_up(cluster.now());
        self.reports.push_back(Report {
            due: cluster.now().saturating_add(self.options.view_age),
            node: seen,
            load,
        });
    }

    fn catch_up(&mut self, now: Time) {
        while let Some(Report { node, load, .. }) =
            self.reports.pop_front_if(|report| report.due <= now)
        {
            let Some((queue_len, load)) = load else {
                self.view.remove(node).ok();
                continue;
            };
            if self.view.get(node).is_none() {
                self.view.insert(&self.members[node.index()].1);
            }
            self.view.report_load(node, queue_len, load).ok();
        }
    }
}

/// A count of containers would make a node that is full of large ones look idle. So the load is how full
/// the node is, in sixteenths, and one more for each container that waits.
fn load(queue: &NodeQueue) -> (usize, usize) {
    let used = queue.capacity().saturating_sub(queue.free());
    let fullness =
        Calculator::Dominant.ratio(&Resource::new(used.memory(), used.cpu()), queue.capacity());
    let sixteenths =
        fullness.and_then(|share| share.checked_scale(16, Rounding::Down)?.try_into().ok());
    let waiting = queue.queue_len();
    (waiting, waiting.saturating_add(sixteenths.unwrap_or(0)))
}

impl Engine<'_> {
    pub(super) fn send(&mut self, message: Message) {
        let (now, delay) = (self.cluster.now(), self.network.options.delay);
        let Some(faults) = self.faults.filter(|faults| faults.during.contains(now)) else {
            return self.after(delay, Event::Deliver(message));
        };
        let copy = self.chance.happens(faults.repeats).then(|| message.clone());
        for message in copy.into_iter().chain([message]) {
            let jitter = self.chance.up_to(faults.jitter);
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
        let (network, now) = (&mut self.network, self.cluster.now());
        network.catch_up(now);
        // A heartbeat gives a host one container, so a large ask on a small cluster takes several.
        while !application.is_satisfied() {
            network.allocators[allocator].heartbeat(
                application,
                &network.view,
                now,
                &mut network.placed,
            );
            if network.placed.is_empty() {
                break;
            }
            for container in &network.placed {
                let remote = Remote {
                    node: network.members[container.node().index()].0,
                    stage: Stage::Sent,
                    bound,
                };
                keys.push(self.containers.insert(Container {
                    owner,
                    start: None,
                    remote: Some(remote),
                }));
            }
        }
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
            Message::Run(key) => {
                if self.containers.get(key).is_some_and(|container| container.start.is_none()) {
                    self.begin(key);
                }
            }
            Message::Cancel(key) => drop(self.close(key, None)),
            Message::Ready { key, owner } => {
                if let Some(client) = self.client(owner) {
                    (client.backoff, client.expiries) = (Span::ZERO, 0);
                }
                match owner {
                    Owner::Job(job) => self.task_ready(job, key),
                    Owner::Service(index) => self.executor_ready(index, key),
                }
            }
            Message::Ended { key, owner: Owner::Job(job), finished } => {
                self.task_ended(job, key, finished);
            }
            Message::Ended { key, owner: Owner::Service(index), .. } => {
                self.executor_ended(index, key);
            }
            Message::Demand(index, demand) => self.take_demand(index, &demand),
            Message::Grants(index, grants) => self.take_grants(index, grants),
        }
    }

    pub(super) fn remote_started(&mut self, key: ContainerKey) {
        let Container { owner, remote: Some(remote), .. } = &mut self.containers[key] else {
            return;
        };
        remote.stage = Stage::Started;
        let owner = *owner;
        if remote.bound {
            self.begin(key);
        }
        self.send(Message::Ready { key, owner });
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
        let Distribution { patience, delay, .. } = self.network.options;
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
            let node = self.cluster.node(remote.node).filter(|node| node.queue().queue_len() == 0);
            if !node.and_then(Node::free).is_some_and(|room| room.fits(&request)) {
                break;
            }
            let extra =
                self.containers.insert(Container { owner, start: None, remote: Some(remote) });
            if !self.enqueue(extra, &request) {
                self.containers.remove(extra);
            }
        }
        self.network.report_node(&self.cluster, remote.node);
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
            let host = node.spec().name().to_owned();
            self.services[index].avoid(&host);
        }
        if let Some(Container { owner, .. }) = self.close(key, None) {
            self.send(Message::Ended { key, owner, finished: None });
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
