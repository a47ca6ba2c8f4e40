//! Requests for the API server, and what comes of them.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use allotter::node::NodeStatus;
use allotter::{NodeId, Resource, Span, Time};

use super::explain::Reason;
use super::tracked::{Eviction, State, Tracked};
use super::{Group, PodId, Scheduler, Target};
use crate::kube::objects::{ClaimId, ClaimKind};

const FIRST_DELAY: Span = Span::from_millis(250);
const MOST_DOUBLINGS: u32 = 5;

/// Beyond so many that are unsent, the oldest events are dropped.
const MOST_EVENTS: usize = 20_000;

#[derive(Debug)]
pub(crate) struct Action {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) verb: Verb,
    pub(super) pod: PodId,
}

#[derive(Debug)]
pub(crate) enum Verb {
    Bind {
        node: String,
    },
    Evict {
        node: String,
        is_dry_run: bool,
    },
    Explain {
        reason: &'static str,
        message: String,
        /// Of the pod as last seen. Without this guard the write could land after a bind.
        version: String,
        nominated: Option<String>,
        /// Whether the condition is new.
        is_first: bool,
        /// Whether its cause is new, which calls for an event.
        is_news: bool,
    },
    Event {
        reason: &'static str,
        message: String,
    },
    /// A merge patch for one of the pod's claims, or for a volume.
    Patch {
        target: Target,
        name: String,
        patch: serde_json::Value,
        /// For the log.
        what: String,
        claim: ClaimId,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done,
    /// The pod is gone or has changed, and the watch will say how.
    Outdated,
    /// It did not take effect.
    Denied(String),
    /// It may have taken effect.
    Unknown(String),
}

#[derive(Default)]
pub(super) struct Outbox {
    dry_runs: VecDeque<PodId>,
    evictions: VecDeque<PodId>,
    /// For whom each pod is evicted, until that has been done or given up.
    preemptors: HashMap<PodId, String>,
    pub(super) binds: VecDeque<PodId>,
    pub(super) explanations: VecDeque<PodId>,
    events: VecDeque<Action>,
    events_dropped: u64,
    retries: BTreeSet<(Time, PodId)>,
    /// What was last said of each reservation.
    verdicts: BTreeMap<String, String>,
    notices: VecDeque<String>,
}

impl Outbox {
    pub(super) fn unsent_binds(&self) -> usize {
        self.binds.len()
    }

    pub(super) fn next_retry(&self) -> Option<Time> {
        self.retries.first().map(|&(time, _)| time)
    }

    /// Makes every retry due.
    pub(super) fn hurry(&mut self, now: Time) {
        self.retries = self.retries.iter().map(|&(_, id)| (now, id)).collect();
    }

    pub(super) fn try_eviction(&mut self, id: PodId) {
        self.dry_runs.push_back(id);
    }

    pub(super) fn has_dry_runs(&self) -> bool {
        !self.dry_runs.is_empty()
    }

    pub(super) fn evict(&mut self, id: PodId, by: String) {
        self.evictions.push_back(id);
        self.preemptors.insert(id, by);
    }

    pub(super) fn evictions_in_flight(&self) -> impl Iterator<Item = PodId> {
        self.preemptors.keys().copied()
    }

    pub(super) fn report_reservations(&mut self, verdicts: BTreeMap<String, String>) {
        let old = std::mem::replace(&mut self.verdicts, verdicts);
        let changed = self.verdicts.iter().filter(|&(id, verdict)| old.get(id) != Some(verdict));
        self.notices
            .extend(changed.map(|(id, verdict)| format!("reservation {id:?} is {verdict}")));
        let gone = old.keys().filter(|id| !self.verdicts.contains_key(*id));
        self.notices.extend(gone.map(|id| format!("reservation {id:?} is cancelled")));
    }

    fn record(&mut self, about: &Action, reason: &'static str, message: String) {
        if self.events.len() == MOST_EVENTS {
            self.events.pop_front();
            self.events_dropped += 1;
            if self.events_dropped.is_power_of_two() {
                self.notices
                    .push_back(format!("events dropped for lack of time: {}", self.events_dropped));
            }
        }
        let (namespace, name, uid) =
            (about.namespace.clone(), about.name.clone(), about.uid.clone());
        self.events.push_back(Action {
            namespace,
            name,
            uid,
            verb: Verb::Event { reason, message },
            pod: about.pod,
        });
    }
}

impl Scheduler {
    /// Something for the log.
    pub(in crate::kube) fn poll_notice(&mut self) -> Option<String> {
        self.outbox.notices.pop_front()
    }

    /// The next eviction, bind or write to a claim. Each needs a [`handle_outcome`](Self::handle_outcome).
    pub(in crate::kube) fn poll_action(&mut self) -> Option<Action> {
        for is_dry_run in [false, true] {
            while let Some(id) = if is_dry_run {
                self.outbox.dry_runs.pop_front()
            } else {
                self.outbox.evictions.pop_front()
            } {
                if let Some(node) = self.pods.get(&id).and_then(Tracked::node) {
                    return Some(
                        self.action(id, Verb::Evict { node: node.to_owned(), is_dry_run }),
                    );
                }
                self.outbox.preemptors.remove(&id);
            }
        }
        // A change that has not been taken in may be in a bind's way.
        while self.may_decide()
            && !self.has_changes()
            && let Some(id) = self.outbox.binds.pop_front()
        {
            if let Some(node) = self.confirm_bind(id) {
                return Some(self.action(id, Verb::Bind { node }));
            }
        }
        self.poll_write()
    }

    /// The next condition or event, which are in less of a hurry.
    pub(in crate::kube) fn poll_report(&mut self) -> Option<Action> {
        while let Some(id) = self.outbox.explanations.pop_front() {
            if let Some(verb) = self.pods.get_mut(&id).and_then(Tracked::take_explanation) {
                return Some(self.action(id, verb));
            }
        }
        self.outbox.events.pop_front()
    }

    pub(in crate::kube) fn handle_outcome(&mut self, action: &Action, outcome: &Outcome) {
        let id = action.pod;
        match &action.verb {
            Verb::Event { .. } => {}
            Verb::Patch { claim, .. } => self.handle_write(id, claim, outcome),
            Verb::Explain { .. } if *outcome == Outcome::Done => {}
            Verb::Explain { .. } => self.explain_again(id),
            Verb::Evict { is_dry_run: true, .. } => self.handle_dry_run(id, outcome),
            Verb::Evict { node, .. } => {
                if self.handle_eviction(id, outcome) {
                    self.retry_later(id);
                } else if let Some(by) =
                    self.outbox.preemptors.remove(&id).filter(|_| *outcome == Outcome::Done)
                {
                    self.outbox.record(
                        action,
                        "Preempted",
                        format!("evicted from {node} to make room for {by}"),
                    );
                }
            }
            Verb::Bind { node } => {
                if *outcome == Outcome::Done {
                    self.outbox.record(
                        action,
                        "Scheduled",
                        format!("bound {}/{} to {node}", action.namespace, action.name),
                    );
                }
                self.handle_bind(id, node, outcome);
            }
        }
    }

    /// If any of the pods has claims, none is bound until all those are ready.
    pub(super) fn bind(&mut self, pods: &[PodId]) {
        let has_claims = pods.iter().any(|id| !self.pods[id].pod.claims.is_empty());
        for &id in pods {
            if let Some(tracked) = self.pods.get_mut(&id)
                && let State::Promised(node) = &mut tracked.state
            {
                tracked.state = State::Unsent(std::mem::take(node));
                (tracked.since, tracked.preparing) = (self.now, has_claims.then_some(pods.len()));
                if has_claims {
                    self.writes.preparing.insert(id);
                } else {
                    self.outbox.binds.push_back(id);
                }
            }
        }
        self.changes.has_new_claims |= has_claims;
    }

    pub(super) fn retry_requests(&mut self) {
        while self.outbox.next_retry().is_some_and(|time| time <= self.now)
            && let Some((_, id)) = self.outbox.retries.pop_first()
        {
            match self
                .pods
                .get(&id)
                .map(|tracked| (&tracked.state, tracked.eviction, tracked.pod.leaves_by))
            {
                Some((State::Sent(_), ..)) => self.outbox.binds.push_back(id),
                Some((_, Eviction::Ordered(_), None)) => self.outbox.evictions.push_back(id),
                _ => drop(self.outbox.preemptors.remove(&id)),
            }
        }
    }

    /// Returns the node, unless that no longer suits the pod or, before any of them has gone, the rest of its gang.
    fn confirm_bind(&mut self, id: PodId) -> Option<String> {
        let tracked = self.pods.get(&id).filter(|one| one.preparing.is_none())?;
        let (State::Unsent(node) | State::Sent(node)) = tracked.state.clone() else { return None };
        // If that bind has taken effect, waiting again would take a running pod's devices.
        if matches!(tracked.state, State::Sent(_))
            && tracked.pod.claims.iter().any(|claim| claim.id.kind == ClaimKind::Device)
        {
            return Some(node);
        }
        let members = || {
            tracked
                .group
                .iter()
                .filter_map(|job| self.model.groups.get(job))
                .flat_map(Group::members)
        };
        let is_first = members()
            .all(|id| self.pods.get(&id).is_some_and(|one| matches!(one.state, State::Unsent(_))));
        let (is_suitable, group) = (
            self.still_suits(id)
                && (!is_first || members().all(|other| other == id || self.still_suits(other))),
            tracked.group,
        );
        self.pods.get_mut(&id)?.state =
            if is_suitable { State::Sent(node.clone()) } else { State::Waiting };
        if !is_suitable {
            self.changes.pods.insert(id);
            if let Some(job) = group {
                self.take_back_unsent(job);
            }
        }
        is_suitable.then_some(node)
    }

    fn still_suits(&self, id: PodId) -> bool {
        let (tracked, model) = (&self.pods[&id], &self.model);
        let node = tracked.node().and_then(|node| model.cluster.find_node(node));
        node.is_some_and(|node| {
            let size = self.size_of(tracked);
            node.status() == NodeStatus::Open
                && (!model.overfull.contains(&node.id())
                    || self.has_room_beside_others(node.id(), &size))
                && model.eligibility.allows(id, &tracked.pod, node.id(), &self.stores)
        })
    }

    /// Whether an overfull node is so only in types that a pod of `size`, which it counts, does not need.
    fn has_room_beside_others(&self, node: NodeId, size: &Resource) -> bool {
        let Some(found) = self.model.cluster.node(node) else { return false };
        let jobs = self.jobs_on(node).into_iter().filter_map(|job| self.model.groups.get(&job));
        let pods = jobs.flat_map(Group::members).filter_map(|id| self.pods.get(&id));
        let sizes =
            pods.filter(|one| one.node() == Some(found.spec().host())).map(|one| self.size_of(one));
        sizes
            .fold(Resource::ZERO, |sum, size| sum.saturating_add(&size))
            .in_types_of(size)
            .fits_in(found.spec().capacity())
    }

    fn handle_bind(&mut self, id: PodId, node: &str, outcome: &Outcome) {
        let Some(tracked) =
            self.pods.get_mut(&id).filter(|one| matches!(one.state, State::Sent(_)))
        else {
            return;
        };
        match outcome {
            Outcome::Done => tracked.state = State::Bound(node.to_owned()),
            Outcome::Denied(cause) => {
                let message = format!("binding it to {node} was denied: {cause}");
                // The rest of a gang is running, so its room is kept.
                if tracked.pod.gang.is_some() && !self.model.victims.contains_key(&id) {
                    self.retry_later(id);
                } else {
                    tracked.set_back(self.now, message.clone());
                    tracked.state = State::Waiting;
                    self.changes.pods.insert(id);
                }
                self.explain(id, &Reason::waiting(message));
            }
            // It may have happened, so it keeps its room.
            Outcome::Outdated | Outcome::Unknown(_) => self.retry_later(id),
        }
    }

    fn retry_later(&mut self, id: PodId) {
        let time = self.pods.get_mut(&id).map(|tracked| self.now + tracked.next_delay());
        self.outbox.retries.extend(time.map(|time| (time, id)));
    }

    pub(super) fn action(&self, id: PodId, verb: Verb) -> Action {
        let pod = &self.pods[&id].pod;
        Action {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            verb,
            pod: id,
        }
    }
}

impl Tracked {
    /// Has it left out for a while, which grows with each failure.
    pub(super) fn set_back(&mut self, now: Time, cause: String) {
        self.denied = Some((now + self.next_delay(), cause));
    }

    /// Counts a failure.
    fn next_delay(&mut self) -> Span {
        self.failures += 1;
        Span::from_millis(FIRST_DELAY.as_millis() << (self.failures - 1).min(MOST_DOUBLINGS))
    }
}
