//! A pod, and what this scheduler has done about it.

use allotter::{Class, JobId, NodeId, Span, Time};

use super::eligibility::Choice;
use super::explain::Explanation;
use crate::kube::objects::{ClaimId, Phase, Pod};

/// A pod that is still there so long after its grace has ended is no longer waited for.
const STUCK_AFTER: Span = Span::MINUTE;

pub(super) struct Tracked {
    pub(super) pod: Pod,
    pub(super) state: State,
    pub(super) group: Option<JobId>,
    /// When it was given a node, or else when it was first seen.
    pub(super) since: Time,
    pub(super) eviction: Eviction,
    /// How often binding or evicting it has failed.
    pub(super) failures: u32,
    /// After a bind or a claim has failed: until when it is not tried, and why.
    pub(super) denied: Option<(Time, String)>,
    pub(super) explanation: Option<Box<Explanation>>,
    /// What its claims count as, in the library's slots of GPUs.
    pub(super) gpu_slots: u64,
    pub(super) choices: Vec<(ClaimId, Choice)>,
    /// While its claims are made ready: how many pods are to be bound with it.
    pub(super) preparing: Option<usize>,
    /// After the queue gave it a node that its rules forbid: until when one is found for it, and which that was.
    pub(super) arranged: Option<(Time, NodeId)>,
    /// The nodes for which its volume could not be made, and until when they are left out.
    pub(super) avoided: Option<(Time, Vec<String>)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum State {
    Waiting,
    Promised(String),
    /// It has its node, and no request has gone out.
    Unsent(String),
    /// A bind may have taken effect.
    Sent(String),
    Bound(String),
    Succeeded,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Eviction {
    None,
    /// A dry run is asked for.
    Checking,
    /// That has passed, and is trusted until then.
    Allowed(Time),
    /// It was refused, and is left alone until then.
    Refused(Time),
    /// It was decided then.
    Ordered(Time),
}

/// What a pod on a node is to the cluster at one time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// It cannot be evicted.
    Protected,
    Guaranteed,
    Borrower,
    /// It is on its way out, which makes it the cheapest victim.
    Leaving,
}

impl Tracked {
    pub(super) fn new(pod: Pod, now: Time) -> Self {
        let state = State::shown_by(&pod).unwrap_or(State::Waiting);
        Self {
            pod,
            state,
            group: None,
            since: now,
            eviction: Eviction::None,
            failures: 0,
            denied: None,
            explanation: None,
            gpu_slots: 0,
            choices: Vec::new(),
            preparing: None,
            arranged: None,
            avoided: None,
        }
    }

    /// Leaves its group, and forgets the times that are now in the future.
    pub(super) fn start_over(&mut self, now: Time) {
        self.leave_group();
        (self.since, self.denied, self.explanation) = (self.since.min(now), None, None);
        (self.arranged, self.avoided) = (None, None);
        self.eviction = match self.eviction {
            Eviction::Ordered(time) => Eviction::Ordered(time.min(now)),
            Eviction::Checking => Eviction::Checking,
            _ => Eviction::None,
        };
    }

    pub(super) fn leave_group(&mut self) {
        self.group = None;
        if matches!(self.state, State::Promised(_)) {
            self.state = State::Waiting;
        }
        if !matches!(self.state, State::Unsent(_)) {
            self.choices.clear();
            self.preparing = None;
        }
    }

    /// Forgets the setbacks that have run out, and returns when the next does.
    pub(super) fn review_setbacks(&mut self, now: Time) -> Option<Time> {
        self.denied.take_if(|(until, _)| *until <= now);
        self.arranged.take_if(|(until, _)| *until <= now);
        self.avoided.take_if(|(until, _)| *until <= now);
        [
            self.denied.as_ref().map(|one| one.0),
            self.arranged.map(|one| one.0),
            self.avoided.as_ref().map(|one| one.0),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// The node that it is on, or is about to be.
    pub(super) fn node(&self) -> Option<&str> {
        match &self.state {
            State::Unsent(node) | State::Sent(node) | State::Bound(node) => Some(node),
            State::Waiting | State::Promised(_) | State::Succeeded => None,
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting | State::Promised(_))
    }

    pub(super) fn started(&self) -> Time {
        self.pod.started.unwrap_or(self.since)
    }

    /// If it is leaving, when it should be gone.
    pub(super) fn leaves_by(&self) -> Option<Time> {
        match self.eviction {
            Eviction::Ordered(time) => {
                Some(self.pod.leaves_by.unwrap_or(time.saturating_add(self.pod.needs.grace)))
            }
            _ => self.pod.leaves_by,
        }
    }

    /// Its role, and when that next changes.
    pub(super) fn role(&self, now: Time, has_tenants: bool) -> (Role, Option<Time>) {
        let needs = &self.pod.needs;
        let outstays = needs
            .time_limit
            .filter(|_| has_tenants)
            .map(|limit| self.started().saturating_add(limit));
        match (self.leaves_by().map(|time| time.saturating_add(STUCK_AFTER)), self.eviction) {
            _ if !self.pod.is_ours => (Role::Protected, None),
            (Some(stuck), _) if now < stuck => (Role::Leaving, Some(stuck)),
            (Some(_), _) => (Role::Protected, None),
            (_, Eviction::Refused(until)) if now < until => (Role::Protected, Some(until)),
            _ if needs.class == Class::Opportunistic
                || outstays.is_some_and(|time| time <= now) =>
            {
                (Role::Borrower, None)
            }
            _ => (Role::Guaranteed, outstays),
        }
    }

    pub(super) fn full_name(&self) -> String {
        format!("{}/{}", self.pod.namespace, self.pod.name)
    }
}

impl State {
    /// `None` if the API server has the pod as waiting, which may be out of date.
    pub(super) fn shown_by(pod: &Pod) -> Option<Self> {
        if pod.phase == Phase::Succeeded {
            Some(Self::Succeeded)
        } else {
            pod.node.clone().map(Self::Bound)
        }
    }
}
