//! Decides what to bind, evict and explain. It does no I/O and reads no clock.

mod eligibility;
mod model;
mod outbox;
mod pass;
mod place;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use allotter::config::Reservations;
use allotter::{Class, JobId, Time};
use model::{Model, Resident};
pub(super) use outbox::{Action, Outcome, Verb};
use outbox::{Explanation, Outbox};

use super::objects::{Gang, Needs, Node, NodeObject, Pod, PodObject};
use crate::policies::PlacementName;

pub(super) struct Settings {
    /// The `schedulerName` of its pods.
    pub(super) name: String,
    pub(super) placement: PlacementName,
    /// Kubernetes' name for what the reservations call `gpu`.
    pub(super) gpu_resource: String,
    pub(super) reservations: Option<Reservations>,
}

/// What a watch reports.
pub(super) enum Change<T> {
    /// Every object follows, and then `Listed`. Those that do not are gone.
    Listing,
    Listed,
    Put(Box<T>),
    Gone(Box<T>),
}

pub(super) struct Scheduler {
    settings: Rc<Settings>,
    now: Time,
    nodes: BTreeMap<String, Rc<Node>>,
    pods: HashMap<JobId, Tracked>,
    jobs: HashMap<String, JobId>,
    next_job: u64,
    /// One copy of each.
    needs: HashSet<Rc<Needs>>,
    gangs: HashMap<Gang, BTreeSet<JobId>>,
    /// While a list comes in, the names and uids that it has yet to confirm.
    unconfirmed_nodes: Option<HashSet<String>>,
    unconfirmed_pods: Option<HashSet<String>>,

    /// Built when a pod needs it.
    model: Option<Model>,
    /// How many pods the model's placement has learned from.
    sampled: usize,
    waiting: BTreeSet<Turn>,
    /// The waiting pods that deserve a try.
    due: BTreeSet<Turn>,
    /// When they all do.
    retry_at: Time,
    /// Pods and gangs that are bound once their victims have left.
    promises: Vec<Vec<JobId>>,
    /// Opportunistic pods that could not be evicted, and until when they are left alone.
    spared: HashMap<JobId, Time>,
    outbox: Outbox,
}

/// The order in which pods are tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    priority: Reverse<i32>,
    is_opportunistic: bool,
    created: Time,
    job: JobId,
}

struct Tracked {
    pod: Pod,
    state: State,
    /// When it was given a node, or else when it was first seen.
    since: Time,
    is_evicted: bool,
    /// How often binding it has failed.
    failures: u32,
    /// Nothing is tried for it before this.
    held_until: Time,
    explanation: Option<Box<Explanation>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum State {
    Waiting,
    Promised(String),
    /// It counts on the node from the decision until the watch shows where it is.
    Binding(String),
    Bound,
}

impl Scheduler {
    pub(super) fn new(settings: Rc<Settings>, now: Time) -> Self {
        Self {
            settings,
            now,
            nodes: BTreeMap::new(),
            pods: HashMap::new(),
            jobs: HashMap::new(),
            next_job: 0,
            needs: HashSet::new(),
            gangs: HashMap::new(),
            unconfirmed_nodes: Some(HashSet::new()),
            unconfirmed_pods: Some(HashSet::new()),
            model: None,
            sampled: 0,
            waiting: BTreeSet::new(),
            due: BTreeSet::new(),
            retry_at: now,
            promises: Vec::new(),
            spared: HashMap::new(),
            outbox: Outbox::default(),
        }
    }

    /// Whether it knows every node and pod. Until then it decides nothing.
    pub(super) fn is_in_sync(&self) -> bool {
        self.unconfirmed_nodes.is_none() && self.unconfirmed_pods.is_none()
    }

    pub(super) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn waiting_count(&self) -> usize {
        self.waiting.len() + self.promises.iter().map(Vec::len).sum::<usize>()
    }

    pub(super) fn handle_node(&mut self, change: Change<NodeObject>) {
        match change {
            Change::Listing => self.unconfirmed_nodes = Some(self.nodes.keys().cloned().collect()),
            Change::Listed => {
                for name in self.unconfirmed_nodes.take().unwrap_or_default() {
                    self.nodes.remove(&name);
                }
            }
            Change::Put(object) => {
                let node = Node::new(*object);
                self.unconfirmed_nodes.as_mut().map(|names| names.remove(&node.name));
                if self.nodes.get(&node.name).is_some_and(|old| **old == node) {
                    return;
                }
                self.nodes.insert(node.name.clone(), Rc::new(node));
            }
            Change::Gone(object) => drop(self.nodes.remove(&Node::new(*object).name)),
        }
        self.discard_model();
    }

    pub(super) fn handle_pod(&mut self, change: Change<PodObject>) {
        match change {
            Change::Listing => self.unconfirmed_pods = Some(self.jobs.keys().cloned().collect()),
            Change::Listed => {
                for uid in self.unconfirmed_pods.take().unwrap_or_default() {
                    self.forget(&uid);
                }
            }
            Change::Put(object) => {
                let uid = object.metadata.uid.clone();
                self.unconfirmed_pods.as_mut().map(|uids| uids.remove(&uid));
                match Pod::new(*object, &self.settings.name) {
                    Some(pod) => self.put(uid, pod),
                    None => self.forget(&uid),
                }
            }
            Change::Gone(object) => self.forget(&object.metadata.uid),
        }
    }

    fn put(&mut self, uid: String, mut pod: Pod) {
        match self.needs.get(&pod.needs) {
            Some(known) => pod.needs = Rc::clone(known),
            None => drop(self.needs.insert(Rc::clone(&pod.needs))),
        }
        let job = *self.jobs.entry(uid).or_insert_with(|| {
            self.next_job += 1;
            JobId::new(self.next_job)
        });
        // A borrower that leaves by itself is entered again, as the cheapest victim.
        let is_first_to_go = pod.is_terminating
            && pod.needs.class == Class::Opportunistic
            && self.promises.is_empty();
        if let Some(old) = self.pods.get_mut(&job)
            && (old.is_leaving() || !is_first_to_go)
            && Rc::ptr_eq(&old.pod.needs, &pod.needs)
            && old.pod.gang == pod.gang
            && pod.node.as_deref().is_none_or(|node| old.node() == Some(node))
        {
            if pod.node.is_some() {
                old.state = State::Bound;
            }
            pod.nominated = pod.nominated.or(old.pod.nominated.take());
            old.pod = pod;
            return;
        }

        let old = self.remove(job);
        let state = match old.as_ref().map(|old| &old.state) {
            _ if pod.node.is_some() => State::Bound,
            Some(binding @ State::Binding(_)) => binding.clone(),
            _ => State::Waiting,
        };
        let tracked = match old {
            Some(old) => Tracked { pod, state, ..old },
            None => Tracked::new(pod, state, self.now),
        };
        self.insert(job, tracked);
    }

    fn forget(&mut self, uid: &str) {
        if let Some(job) = self.jobs.remove(uid) {
            self.spared.remove(&job);
            self.remove(job);
        }
    }

    fn insert(&mut self, job: JobId, tracked: Tracked) {
        if let Some(gang) = &tracked.pod.gang {
            self.gangs.entry(gang.clone()).or_default().insert(job);
        }
        match tracked.resident(job, &self.spared) {
            None => {
                self.waiting.insert(tracked.turn(job));
                self.due.insert(tracked.turn(job));
            }
            Some(resident) => {
                // Promises are made afresh around a pod that turns up, in case it is in their way.
                let needs = &tracked.pod.needs;
                let may_clash = !needs.ports.is_empty() || !needs.repulsions.is_empty();
                if (may_clash && !self.promises.is_empty())
                    || self.model.as_mut().is_some_and(|model| !model.adopt(&resident))
                {
                    self.discard_model();
                }
            }
        }
        self.pods.insert(job, tracked);
    }

    fn remove(&mut self, job: JobId) -> Option<Tracked> {
        if matches!(self.pods.get(&job)?.state, State::Promised(_)) {
            self.discard_model();
        }
        let tracked = self.pods.remove(&job)?;
        if let Some(gang) = &tracked.pod.gang
            && self.gangs.get_mut(gang).is_some_and(|pods| pods.remove(&job) && pods.is_empty())
        {
            self.gangs.remove(gang);
        }
        if tracked.state == State::Waiting {
            self.waiting.remove(&tracked.turn(job));
            self.due.remove(&tracked.turn(job));
        } else {
            self.retry_at = self.now;
            if self.model.as_mut().is_some_and(|model| !model.release(job)) {
                self.discard_model();
            }
        }
        Some(tracked)
    }

    /// Promises go with it. Their pods wait again, and prefer the nodes that they were promised.
    fn discard_model(&mut self) {
        self.model = None;
        self.retry_at = self.now;
        for job in self.promises.drain(..).flatten() {
            if let Some(tracked) = self.pods.get_mut(&job) {
                tracked.state = State::Waiting;
                self.waiting.insert(tracked.turn(job));
            }
        }
    }
}

impl Tracked {
    fn new(pod: Pod, state: State, now: Time) -> Self {
        let (is_evicted, failures, explanation) = (false, 0, None);
        Self { pod, state, since: now, is_evicted, failures, held_until: Time::MIN, explanation }
    }

    fn turn(&self, job: JobId) -> Turn {
        Turn {
            priority: Reverse(self.pod.priority),
            is_opportunistic: self.pod.needs.class == Class::Opportunistic,
            created: self.pod.created,
            job,
        }
    }

    /// The node that it is on, or may be on by now.
    fn node(&self) -> Option<&str> {
        match &self.state {
            State::Waiting | State::Promised(_) => None,
            State::Binding(node) => Some(node),
            State::Bound => self.pod.node.as_deref(),
        }
    }

    fn is_leaving(&self) -> bool {
        self.is_evicted || self.pod.is_terminating
    }

    fn resident(&self, job: JobId, spared: &HashMap<JobId, Time>) -> Option<Resident<'_>> {
        let class =
            if spared.contains_key(&job) { Class::Guaranteed } else { self.pod.needs.class };
        let started = self.pod.started.unwrap_or(self.since);
        let is_leaving = self.is_leaving();
        Some(Resident { job, pod: &self.pod, node: self.node()?, class, started, is_leaving })
    }
}
