//! Evicting the victims: all of them, or none.
//!
//! An eviction cannot be undone, and a disruption budget may refuse the next. So the victims are first counted against the
//! budgets, and then tried in dry runs. One that cannot go is protected for a while, and the queue chooses again.

use std::collections::{BTreeSet, HashMap, VecDeque};

use allotter::{Span, Time};
use serde_json::json;

use super::action::{Action, Verb};
use super::events::Events;
use crate::kube::gangs::Roll;
use crate::kube::model::{Cause, Model, Victims};
use crate::kube::objects::{Call, Method, Outcome, Phase, PodObject};
use crate::kube::watched::{Eviction, PodId, Tracked, Watched};

const PROTECTED_FOR: Span = Span::from_secs(10);
const DRY_RUN_HOLDS_FOR: Span = Span::from_secs(5);

#[derive(Default)]
pub(crate) struct Evictions {
    /// The victims for which no eviction has been ordered yet.
    undecided: Victims,
    dry_runs: VecDeque<PodId>,
    unsent: VecDeque<PodId>,
    /// For each eviction that is ordered and neither done nor given up, the event that will tell of it.
    ordered: HashMap<PodId, Call>,
    retries: BTreeSet<(Time, PodId)>,
}

impl Evictions {
    pub(crate) fn has_undecided(&self) -> bool {
        !self.undecided.is_empty()
    }

    /// Takes in who the victims are now, and protects those that are more than a budget lets go.
    pub(crate) fn set_victims(
        &mut self,
        victims: Victims,
        model: &mut Model,
        watched: &mut Watched,
    ) {
        self.undecided = victims;
        let (pods, mut protected) = (&watched.pods, Vec::new());
        for budget in watched.stores.budgets.objects.values().take_while(|_| self.has_undecided()) {
            let counts = |one: &Tracked| {
                one.pod.phase == Phase::Ready
                    && one.pod.leaves_by.is_none()
                    && budget.covers(&one.pod.identity)
            };
            let victims: Vec<_> =
                self.undecided.keys().copied().filter(|&id| counts(&pods[id])).collect();
            // The budget may not yet have heard of these.
            let ordered = self.ordered.keys().filter(|&&id| pods.get(id).is_some_and(counts));
            let allowed = budget.allowed.saturating_sub(ordered.count());
            if victims.len() > allowed {
                // All but the newest victims are protected, or the queue would try the budget's other pods one by one.
                let going = &victims[victims.len() - allowed..];
                let staying = pods.ids_where(|one| counts(one) && one.leaves_by().is_none());
                protected.extend(staying.into_iter().filter(|id| going.binary_search(id).is_err()));
            }
        }
        for id in protected {
            protect(id, model, watched);
        }
    }

    /// Orders the evictions once all can be made, and returns whether it has. Several promises may rest on one victim, so they all go
    /// together.
    pub(crate) fn order(
        &mut self,
        events: &Events,
        model: &mut Model,
        watched: &mut Watched,
    ) -> bool {
        // Evicting a pod that is not bound would delete it for nothing.
        let are_bound = self.undecided.keys().all(|&id| watched.pods[id].is_bound());
        if !self.has_undecided() || !are_bound || watched.stores.awaited().next().is_some() {
            return false;
        }
        let (now, mut are_allowed) = (model.now(), true);
        for &id in self.undecided.keys().filter(|_| self.undecided.len() > 1) {
            match watched.pods[id].eviction {
                Eviction::Allowed(until) if now < until => continue,
                Eviction::Checking => {}
                _ => self.dry_runs.push_back(id),
            }
            (watched.pods[id].eviction, are_allowed) = (Eviction::Checking, false);
        }
        if !are_allowed {
            return false;
        }
        for (id, cause) in std::mem::take(&mut self.undecided) {
            (watched.pods[id].eviction, watched.pods[id].failures) = (Eviction::Ordered(now), 0);
            model.note_eviction(id, watched);
            let why = match cause {
                Cause::Preempted(by) => {
                    format!(
                        "to make room for {}",
                        watched.pods.get(by).map_or("another pod".to_owned(), |by| by.pod.key())
                    )
                }
                Cause::ShortGang => "since the rest of its gang cannot be placed".to_owned(),
            };
            let message =
                format!("evicted from {} {why}", watched.pods[id].node().unwrap_or_default());
            self.ordered.insert(
                id,
                events.call(&watched.pods[id].pod, "Normal", "Preempted", &message, now),
            );
            self.unsent.push_back(id);
        }
        true
    }

    /// Has those sent again that are due by `time`. Returns when the next is.
    pub(crate) fn retry_until(&mut self, time: Time) -> Option<Time> {
        self.unsent.extend(self.retries.extract_if(.., |&(due, _)| due <= time).map(|(_, id)| id));
        self.retries.first().map(|&(due, _)| due)
    }

    pub(crate) fn poll(&mut self, watched: &Watched) -> Option<Action> {
        loop {
            let real = self.unsent.pop_front().map(|id| (id, false));
            let (id, is_dry_run) = real.or_else(|| Some((self.dry_runs.pop_front()?, true)))?;
            let is_due =
                |one: &&Tracked| is_dry_run || (one.is_evicted() && one.pod.leaves_by.is_none());
            let Some((pod, node)) =
                watched.pods.get(id).filter(is_due).and_then(|one| Some((&one.pod, one.node()?)))
            else {
                self.ordered.remove(&id);
                continue;
            };
            let eviction = json!({
                "apiVersion": "policy/v1", "kind": "Eviction",
                "metadata": {"name": pod.name}, "deleteOptions": {"preconditions": {"uid": pod.uid}},
            });
            let suffix = if is_dry_run { "/eviction?dryRun=All" } else { "/eviction" };
            let call = Call::new::<PodObject>(Method::Create, &pod.key(), suffix, &eviction);
            return Some(Action {
                subject: pod.key(),
                verb: Verb::Evict { pod: id, node: node.to_owned(), is_dry_run },
                calls: vec![call],
            });
        }
    }

    pub(crate) fn handle_dry_run(
        &mut self,
        id: PodId,
        outcome: &Outcome,
        model: &mut Model,
        watched: &mut Watched,
    ) {
        let Some(tracked) =
            watched.pods.get_mut(id).filter(|one| one.eviction == Eviction::Checking)
        else {
            return;
        };
        if *outcome != Outcome::Done {
            return protect(id, model, watched);
        }
        // The dry runs of a large set take time, and the first must last until the last is in.
        let until = model.now() + DRY_RUN_HOLDS_FOR;
        tracked.eviction = Eviction::Allowed(until);
        let is_checking = |&id: &PodId| {
            watched.pods.get(id).is_some_and(|one| one.eviction == Eviction::Checking)
        };
        if self.dry_runs.is_empty() && !self.undecided.keys().any(is_checking) {
            for &id in self.undecided.keys() {
                if let Some(Tracked { eviction: Eviction::Allowed(time), .. }) =
                    watched.pods.get_mut(id)
                {
                    *time = until;
                }
            }
        }
    }

    pub(crate) fn handle_outcome(
        &mut self,
        (id, subject): (PodId, &str),
        outcome: &Outcome,
        events: &mut Events,
        model: &mut Model,
        watched: &mut Watched,
    ) {
        let is_retried = watched.pods.get(id).is_some_and(|tracked| match outcome {
            Outcome::Done => false,
            Outcome::Unknown(_) | Outcome::Outdated => true,
            Outcome::Denied(_) => is_left_behind(id, tracked, watched),
        });
        if is_retried {
            self.retries.insert((model.now() + watched.pods[id].next_delay(), id));
        } else if let Some(event) = self.ordered.remove(&id).filter(|_| *outcome == Outcome::Done) {
            events.push(subject.to_owned(), event);
        } else {
            protect(id, model, watched);
        }
    }
}

/// Whether the rest of a pod's gang is going, so that it is of no use alone.
fn is_left_behind(id: PodId, tracked: &Tracked, watched: &Watched) -> bool {
    let is_going = |other: &PodId| {
        *other != id
            && (watched.pods[*other].pod.leaves_by.is_some() || watched.pods[*other].failures == 0)
    };
    tracked
        .gang()
        .map(|gang| Roll::new(gang, watched))
        .is_some_and(|roll| roll.running.is_empty() && roll.leaving.iter().any(is_going))
}

fn protect(id: PodId, model: &mut Model, watched: &mut Watched) {
    if let Some(tracked) = watched.pods.get_mut(id) {
        tracked.eviction = Eviction::Refused(model.now() + PROTECTED_FOR);
        watched.changes.pods.insert(id);
        model.withdraws_promises = true;
    }
}
