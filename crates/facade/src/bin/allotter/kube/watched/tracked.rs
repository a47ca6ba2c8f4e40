//! A pod, and what this scheduler has done about it.

use allotter::{JobId, NodeId, Span, Time};

use super::inventory::GpuUse;
use crate::kube::objects::{ClaimId, Gang, Grant, NodeSelector, Phase, Pod};

/// A pod that is still there so long after its grace has ended is no longer waited for.
const STUCK_AFTER: Span = Span::MINUTE;

/// The pause after a pod's first failure, and how often that doubles with further ones.
const FIRST_DELAY: Span = Span::from_millis(250);
const MOST_DOUBLINGS: u32 = 5;

/// It rises with a pod's creation, so that it orders the pods of one priority.
pub(crate) type PodId = JobId;

pub(crate) struct Tracked {
    pub(crate) pod: Pod,
    pub(crate) state: State,
    /// The job of the library that it is part of.
    pub(crate) group: Option<JobId>,
    /// Whether the library has told that job to stop.
    pub(crate) is_victim: bool,
    /// When it was given a node, or else when it was first seen.
    pub(crate) since: Time,
    /// Whether its seal must be written before it is bound.
    pub(crate) needs_seal: bool,
    pub(crate) eviction: Eviction,
    /// How often binding or evicting it has failed.
    pub(crate) failures: u32,
    /// After a failure: until when it is not tried, and why.
    pub(crate) setback: Option<(Time, String)>,
    /// What its device claims count as.
    pub(crate) gpus: GpuUse,
    pub(crate) choices: Vec<(ClaimId, Choice)>,
    /// While its claims are made ready: how many pods are to be bound with it.
    pub(crate) preparing: Option<usize>,
    /// After the queue gave it a node that its rules forbid: until when one is found for it, and which that was.
    pub(crate) arranged: Option<(Time, NodeId)>,
    /// Until when some nodes are left out, because its volume could not be made for them.
    pub(crate) avoided: Option<(Time, Vec<String>)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum State {
    Waiting,
    /// It has this node once its victims have left.
    Promised(String),
    /// It has its node, and no request has gone out.
    Unsent(String),
    /// A bind may have taken effect.
    Sent(String),
    Bound(String),
    /// Another scheduler has made room for it on this node, and will bind it there.
    Nominated(String),
    Succeeded,
}

/// What has been decided for a claim, until the API server shows it.
#[derive(Debug, Clone)]
pub(crate) enum Choice {
    Volume(String),
    /// A provisioner makes a volume for this node.
    Provision(String),
    Devices {
        grants: Vec<Grant>,
        nodes: Option<NodeSelector>,
        /// Whether the devices matter to one node alone.
        are_local: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Eviction {
    None,
    /// A dry run is asked for.
    Checking,
    /// The dry run has passed, and is trusted until then.
    Allowed(Time),
    /// The eviction was refused, and the pod is left alone until then.
    Refused(Time),
    /// The eviction was decided then.
    Ordered(Time),
}

/// What a pod on a node is to the cluster at one time. The hardest to evict comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// It cannot be evicted.
    Protected,
    Guaranteed,
    Borrower,
    /// It is on its way out, which makes it the cheapest victim.
    Leaving,
}

impl Tracked {
    pub(super) fn new(pod: Pod, now: Time) -> Self {
        Self {
            state: State::shown_by(&pod).unwrap_or(State::Waiting),
            pod,
            group: None,
            is_victim: false,
            since: now,
            needs_seal: false,
            eviction: Eviction::None,
            failures: 0,
            setback: None,
            gpus: GpuUse::default(),
            choices: Vec::new(),
            preparing: None,
            arranged: None,
            avoided: None,
        }
    }

    /// Leaves its group, and forgets the times that are now in the future.
    pub(super) fn start_over(&mut self, now: Time) {
        self.leave_group();
        (self.since, self.setback, self.arranged, self.avoided) =
            (self.since.min(now), None, None, None);
        self.eviction = match self.eviction {
            Eviction::Ordered(time) => Eviction::Ordered(time.min(now)),
            Eviction::Checking => Eviction::Checking,
            _ => Eviction::None,
        };
    }

    pub(crate) fn leave_group(&mut self) {
        (self.group, self.is_victim) = (None, false);
        if matches!(self.state, State::Promised(_)) {
            self.state = State::Waiting;
        }
        if !matches!(self.state, State::Unsent(_)) {
            self.choices.clear();
            self.preparing = None;
        }
    }

    /// Fixes its terms, whatever its annotations say from now on.
    pub(crate) fn seal(&mut self) {
        // A seal from an earlier try must not stay on a pod that has become plain since.
        let earlier = self.pod.seal.replace(self.pod.terms.clone());
        self.needs_seal |=
            !self.pod.terms.is_plain() || earlier.is_some_and(|terms| !terms.is_plain());
    }

    /// Has it left out for a while, which grows with each failure.
    pub(crate) fn set_back(&mut self, now: Time, cause: String) {
        self.setback = Some((now + self.next_delay(), cause));
    }

    /// Counts a failure, and returns how long to wait after it.
    pub(crate) fn next_delay(&mut self) -> Span {
        self.failures += 1;
        Span::from_millis(FIRST_DELAY.as_millis() << (self.failures - 1).min(MOST_DOUBLINGS))
    }

    /// Forgets the setbacks that have run out, and returns when the next does.
    pub(crate) fn review_setbacks(&mut self, now: Time) -> Option<Time> {
        self.setback.take_if(|(until, _)| *until <= now);
        self.arranged.take_if(|(until, _)| *until <= now);
        self.avoided.take_if(|(until, _)| *until <= now);
        let ends = [
            self.setback.as_ref().map(|one| one.0),
            self.arranged.map(|one| one.0),
            self.avoided.as_ref().map(|one| one.0),
        ];
        ends.into_iter().flatten().min()
    }

    pub(crate) fn gang(&self) -> Option<&Gang> {
        self.pod.terms.gang.as_deref()
    }

    /// The node that it is on, or is about to be.
    pub(crate) fn node(&self) -> Option<&str> {
        match &self.state {
            State::Unsent(node)
            | State::Sent(node)
            | State::Bound(node)
            | State::Nominated(node) => Some(node),
            State::Waiting | State::Promised(_) | State::Succeeded => None,
        }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting | State::Promised(_))
    }

    pub(crate) fn is_unsent(&self) -> bool {
        matches!(self.state, State::Unsent(_))
    }

    pub(crate) fn is_bound(&self) -> bool {
        matches!(self.state, State::Bound(_))
    }

    /// Whether this scheduler has decided to evict it.
    pub(crate) fn is_evicted(&self) -> bool {
        matches!(self.eviction, Eviction::Ordered(_))
    }

    pub(crate) fn started(&self) -> Time {
        self.pod.started.unwrap_or(self.since)
    }

    /// If it is leaving, when it should be gone.
    pub(crate) fn leaves_by(&self) -> Option<Time> {
        match self.eviction {
            Eviction::Ordered(time) => {
                Some(self.pod.leaves_by.unwrap_or(time.saturating_add(self.pod.needs.grace)))
            }
            _ => self.pod.leaves_by,
        }
    }

    /// Its role for as long as it keeps to its limit, and when that next changes.
    pub(crate) fn role(&self, now: Time) -> (Role, Option<Time>) {
        match (self.leaves_by().map(|time| time.saturating_add(STUCK_AFTER)), self.eviction) {
            _ if !self.pod.is_ours => (Role::Protected, None),
            (Some(stuck), _) if now < stuck => (Role::Leaving, Some(stuck)),
            (Some(_), _) => (Role::Protected, None),
            (_, Eviction::Refused(until)) if now < until => (Role::Protected, Some(until)),
            _ if self.pod.terms.is_opportunistic => (Role::Borrower, None),
            _ => (Role::Guaranteed, None),
        }
    }
}

impl State {
    /// `None` if the API server has our pod as waiting, which may be out of date.
    pub(super) fn shown_by(pod: &Pod) -> Option<Self> {
        if pod.phase == Phase::Succeeded {
            return Some(Self::Succeeded);
        }
        let nominated = || pod.nominated.clone().filter(|_| !pod.is_ours).map(Self::Nominated);
        pod.node.clone().map(Self::Bound).or_else(nominated)
    }
}
