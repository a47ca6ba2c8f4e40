//! Saying in each waiting pod's condition what is in its way, and writing that no more often than it matters.

use std::collections::{HashMap, VecDeque};
use std::mem::discriminant;

use allotter::{Span, Time};
use serde_json::json;

use super::action::{Action, Verb, patch_status, timestamp};
use super::events::Events;
use crate::kube::model::{Expected, Model, Reason, Reasons};
use crate::kube::watched::{PodId, Pods, State, Watched};

const GROUPS_IN_A_PASS: usize = 64;

/// Sweeps are a millisecond apart for each few nodes and pods, up to a limit.
const OBJECTS_A_MILLISECOND: usize = 4;
const LONGEST_GAP: Span = Span::from_secs(10);

/// A pod's first few causes are written at once. Then the pause between writes doubles.
const FREE_WRITES: u32 = 6;
const LONGEST_PAUSE: Span = Span::from_mins(10);
/// Autoscalers must not act on a stale code for long.
const LONGEST_PAUSE_FOR_CODE: Span = Span::from_secs(30);

#[derive(Default)]
pub(crate) struct Conditions {
    /// A *sweep* is a look at every waiting group, a few in each pass.
    sweep: Reasons,
    is_sweep_due: bool,
    next_sweep: Time,
    latest: HashMap<PodId, Condition>,
    unsent: VecDeque<PodId>,
}

/// What a pod's condition was last set to.
struct Condition {
    reason: Reason,
    at: Time,
    writes: u32,
    is_unsent: bool,
    /// Whether its cause is new, which calls for an event.
    is_news: bool,
}

impl Conditions {
    pub(crate) fn note_change(&mut self) {
        self.is_sweep_due = true;
        self.sweep.note_change();
    }

    pub(crate) fn has_work(&self, now: Time) -> bool {
        !self.sweep.is_done() || (self.is_sweep_due && self.next_sweep <= now)
    }

    /// When a sweep that is due will begin, if that is later.
    pub(crate) fn next_sweep(&self, now: Time) -> Option<Time> {
        Some(self.next_sweep).filter(|&time| self.is_sweep_due && time > now)
    }

    /// Looks at a few groups of a settled model. `undecided` says whether any victims are.
    pub(crate) fn sweep_some(&mut self, undecided: bool, model: &mut Model, watched: &Watched) {
        if self.sweep.is_done() {
            let objects = watched.stores.nodes.objects.len() + watched.pods.len();
            self.next_sweep = model.now()
                + Span::from_millis((objects / OBJECTS_A_MILLISECOND) as u64).min(LONGEST_GAP);
            (self.sweep, self.is_sweep_due) = (Reasons::new(model, watched), false);
        }
        for _ in 0..GROUPS_IN_A_PASS {
            for (id, reason) in self.sweep.next(undecided, model, watched) {
                self.explain(id, reason, model, &watched.pods);
            }
        }
    }

    pub(crate) fn explain(&mut self, id: PodId, reason: Reason, model: &Model, pods: &Pods) {
        let (shown, now) = (pods[id].pod.explained.as_ref(), model.now());
        let mut new = Condition { reason, at: now, writes: 1, is_unsent: true, is_news: true };
        match self.latest.get(&id) {
            // An earlier leader may have written the same.
            None => {
                let same_code = shown.filter(|(code, _)| code == new.reason.code);
                new.is_unsent = same_code
                    .is_none_or(|(_, message)| *message != new.reason.message(&model.files));
                new.is_news = same_code.is_none();
            }
            Some(old) if old.is_unsent => {
                (new.writes, new.is_news) =
                    (old.writes, old.is_news || !new.reason.has_cause_of(&old.reason));
                return drop(self.latest.insert(id, new));
            }
            Some(old) if old.is_outdated_by(&new.reason, now) => {
                (new.writes, new.is_news) = (old.writes + 1, !new.reason.has_cause_of(&old.reason));
            }
            Some(_) => return,
        }
        self.unsent.extend(new.is_unsent.then_some(id));
        self.latest.insert(id, new);
    }

    pub(crate) fn poll(&mut self, events: &Events, model: &Model, pods: &Pods) -> Option<Action> {
        loop {
            let id = self.unsent.pop_front()?;
            let Some((latest, tracked)) =
                self.latest.get_mut(&id).filter(|own| own.is_unsent).zip(pods.get(id))
            else {
                continue;
            };
            if !tracked.is_waiting() && tracked.preparing.is_none() {
                self.latest.remove(&id);
                continue;
            }
            latest.is_unsent = false;
            let (pod, message) = (&tracked.pod, latest.reason.message(&model.files));
            let mut condition = json!({"type": "PodScheduled", "status": "False", "reason": latest.reason.code, "message": message});
            if pod.explained.is_none() {
                condition["lastTransitionTime"] = timestamp(model.now()).into();
            }
            let nominated =
                if let State::Promised(node) = &tracked.state { Some(node) } else { None };
            // Without the version, the write could land after a bind.
            let status = json!({"conditions": [condition], "nominatedNodeName": nominated});
            let mut calls =
                vec![patch_status(pod, &json!({"resourceVersion": pod.version}), &status)];
            calls.extend(
                latest.is_news.then(|| {
                    events.call(pod, "Warning", "FailedScheduling", &message, model.now())
                }),
            );
            return Some(Action {
                subject: pod.key(),
                verb: Verb::Explain { pod: id, message },
                calls,
            });
        }
    }

    /// Has the next sweep write a condition again, after a write that failed.
    pub(crate) fn handle_failure(&mut self, id: PodId) {
        if self.latest.get(&id).is_some_and(|own| !own.is_unsent) {
            self.latest.remove(&id);
        }
    }

    /// Forgets the pods that are bound or gone.
    pub(crate) fn tidy(&mut self, pods: &Pods) {
        self.latest.retain(|&id, _| pods.get(id).is_some_and(|one| !one.is_bound()));
    }
}

impl Condition {
    /// A new cause is written soon, and another name or time after a minute. New figures alone never are.
    fn is_outdated_by(&self, new: &Reason, now: Time) -> bool {
        let (old, waited) = (&self.reason, now.saturating_since(self.at));
        let doublings = self.writes.checked_sub(FREE_WRITES);
        let pause = doublings
            .map_or(Span::ZERO, |more| Span::from_secs(1 << more.min(16)).min(LONGEST_PAUSE));
        if old.code != new.code {
            return waited >= pause.min(LONGEST_PAUSE_FOR_CODE);
        }
        let has_start = |reason: &Reason| matches!(reason.expected, Some(Expected::Start(_)));
        let has_moved = match (old.expected, new.expected) {
            (
                Some(Expected::Start(old) | Expected::Room(old)),
                Some(Expected::Start(new) | Expected::Room(new)),
            ) => {
                (old.max(new) - old.min(new)).as_millis()
                    > new.saturating_since(now).as_millis() / 10
            }
            (old, new) => discriminant(&old) != discriminant(&new),
        };
        let has_new_details = (has_moved || old.other != new.other) && waited >= Span::MINUTE;
        waited >= pause
            && (!new.has_cause_of(old) || has_start(old) != has_start(new) || has_new_details)
    }
}
