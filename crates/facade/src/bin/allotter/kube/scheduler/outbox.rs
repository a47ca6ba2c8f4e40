//! Requests for the API server, and what comes of them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use allotter::{JobId, ReservationId, Span, Time};

use super::{Scheduler, State};

/// A pod that could not be evicted is left alone this long.
const SPARED_FOR: Span = Span::from_secs(10);

/// An explanation in which only figures have changed is written at most this often.
const REFRESH: Span = Span::MINUTE;

const FIRST_DELAY: Span = Span::from_millis(250);
const MOST_DOUBLINGS: u32 = 5;

#[derive(Debug)]
pub(crate) struct Action {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) verb: Verb,
    job: JobId,
}

#[derive(Debug)]
pub(crate) enum Verb {
    Bind {
        node: String,
    },
    Evict {
        node: String,
    },
    Explain {
        message: String,
        /// Of the pod as last seen. Without this guard the write could land after a bind.
        version: String,
        nominated: Option<String>,
        /// Whether the condition is new.
        is_first: bool,
        /// Whether more than figures have changed.
        is_news: bool,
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
    evictions: VecDeque<JobId>,
    binds: VecDeque<JobId>,
    explanations: VecDeque<JobId>,
    retries: BTreeSet<(Time, JobId)>,
    /// Why each reservation was last refused, if it was.
    reservations: Option<BTreeMap<String, Option<String>>>,
    notices: VecDeque<String>,
}

pub(super) struct Explanation {
    message: String,
    at: Time,
    is_news: bool,
    is_queued: bool,
}

impl Outbox {
    pub(super) fn unsent_binds(&self) -> usize {
        self.binds.len()
    }

    pub(super) fn next_retry(&self) -> Option<Time> {
        self.retries.first().map(|&(time, _)| time)
    }

    pub(super) fn has_reported_reservations(&self) -> bool {
        self.reservations.is_some()
    }

    pub(super) fn report_reservations(
        &mut self,
        all: &BTreeMap<String, Result<ReservationId, String>>,
    ) {
        let known = self.reservations.get_or_insert_default();
        for (id, outcome) in all {
            let refusal = outcome.clone().err();
            if known.insert(id.clone(), refusal.clone()).as_ref() != Some(&refusal) {
                let verdict = refusal.map_or("held".to_owned(), |why| format!("refused: {why}"));
                self.notices.push_back(format!("reservation {id:?} is {verdict}"));
            }
        }
    }
}

impl Scheduler {
    /// Something for the log.
    pub(in crate::kube) fn poll_notice(&mut self) -> Option<String> {
        self.outbox.notices.pop_front()
    }

    /// The most urgent request. Each needs a [`handle_outcome`](Self::handle_outcome).
    pub(in crate::kube) fn poll_action(&mut self) -> Option<Action> {
        while let Some(job) = self.outbox.evictions.pop_front() {
            if let Some(node) = self.pods.get(&job).and_then(super::Tracked::node) {
                return Some(self.action(job, Verb::Evict { node: node.to_owned() }));
            }
        }
        while let Some(job) = self.outbox.binds.pop_front() {
            if let Some(State::Binding(node)) = self.pods.get(&job).map(|one| &one.state) {
                return Some(self.action(job, Verb::Bind { node: node.clone() }));
            }
        }
        while let Some(job) = self.outbox.explanations.pop_front() {
            if let Some(verb) = self.take_explanation(job) {
                return Some(self.action(job, verb));
            }
        }
        None
    }

    pub(in crate::kube) fn handle_outcome(&mut self, action: &Action, outcome: &Outcome) {
        let job = action.job;
        let Some(tracked) = self.pods.get_mut(&job) else { return };
        match (&action.verb, outcome) {
            (_, Outcome::Done) => {}
            // The next try of the pod explains it again.
            (Verb::Explain { .. }, _) => tracked.explanation = None,
            (Verb::Evict { .. }, _) => {
                tracked.is_evicted = false;
                self.spared.insert(job, self.now + SPARED_FOR);
                self.discard_model();
            }
            (Verb::Bind { .. }, _) if !matches!(tracked.state, State::Binding(_)) => {}
            (Verb::Bind { node }, _) => {
                let delay = FIRST_DELAY.as_millis() << tracked.failures.min(MOST_DOUBLINGS);
                tracked.held_until = self.now + Span::from_millis(delay);
                tracked.failures += 1;
                // The rest of a gang is running, so its room is kept.
                if matches!(outcome, Outcome::Denied(_)) && tracked.pod.gang.is_none() {
                    self.requeue(job);
                } else {
                    self.outbox.retries.insert((tracked.held_until, job));
                }
                if let Outcome::Denied(cause) = outcome {
                    self.explain(job, &format!("binding it to {node} was denied: {cause}"));
                }
            }
        }
    }

    pub(super) fn bind(&mut self, job: JobId) {
        if let Some(tracked) = self.pods.get_mut(&job)
            && let State::Promised(node) = &mut tracked.state
        {
            tracked.state = State::Binding(std::mem::take(node));
            (tracked.since, tracked.explanation) = (self.now, None);
            self.outbox.binds.push_back(job);
        }
    }

    pub(super) fn evict(&mut self, job: JobId) {
        if let Some(tracked) = self.pods.get_mut(&job).filter(|tracked| !tracked.is_leaving()) {
            tracked.is_evicted = true;
            self.outbox.evictions.push_back(job);
        }
    }

    pub(super) fn explain(&mut self, job: JobId, message: &str) {
        fn words(text: &str) -> impl Iterator<Item = &str> {
            text.split(' ').filter(|word| !word.starts_with(|c: char| c.is_ascii_digit()))
        }
        let Some(tracked) = self.pods.get_mut(&job) else { return };
        let own = tracked.explanation.as_deref();
        let last = own.map(|own| &own.message).or(tracked.pod.explained.as_ref());
        if last.is_some_and(|last| last == message) {
            return;
        }
        let is_news = last.is_none_or(|last| !words(last).eq(words(message)));
        let queued = own.filter(|own| own.is_queued);
        if !is_news && queued.is_none() && own.is_some_and(|own| self.now < own.at + REFRESH) {
            return;
        }
        if queued.is_none() {
            self.outbox.explanations.push_back(job);
        }
        let is_news = is_news || queued.is_some_and(|queued| queued.is_news);
        let message = message.to_owned();
        tracked.explanation =
            Some(Box::new(Explanation { message, at: self.now, is_news, is_queued: true }));
    }

    /// A bind that may have happened keeps its room and is sent again, unless its node no longer suits.
    pub(super) fn retry_binds(&mut self) {
        while let Some(model) = &self.model
            && self.outbox.next_retry().is_some_and(|time| time <= self.now)
            && let Some((_, job)) = self.outbox.retries.pop_first()
        {
            match self.pods.get(&job).map(|tracked| (&tracked.state, &tracked.pod)) {
                Some((State::Binding(node), pod)) if model.still_suits(pod, node) => {
                    self.outbox.binds.push_back(job);
                }
                Some((State::Binding(_), _)) => self.requeue(job),
                _ => {}
            }
        }
    }

    fn requeue(&mut self, job: JobId) {
        if let Some(tracked) = self.remove(job) {
            self.insert(job, super::Tracked { state: State::Waiting, ..tracked });
        }
    }

    fn take_explanation(&mut self, job: JobId) -> Option<Verb> {
        let tracked = self.pods.get_mut(&job).filter(|tracked| tracked.state != State::Bound)?;
        let explanation = tracked.explanation.as_mut().filter(|own| own.is_queued)?;
        explanation.is_queued = false;
        Some(Verb::Explain {
            message: explanation.message.clone(),
            version: tracked.pod.version.clone(),
            nominated: tracked
                .pod
                .nominated
                .clone()
                .filter(|_| matches!(tracked.state, State::Promised(_))),
            is_first: tracked.pod.explained.is_none(),
            is_news: explanation.is_news,
        })
    }

    fn action(&self, job: JobId, verb: Verb) -> Action {
        let pod = &self.pods[&job].pod;
        Action {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            verb,
            job,
        }
    }
}
