//! Sealing and binding the pods that have been given nodes.

use std::collections::{BTreeSet, VecDeque};

use allotter::Time;
use serde_json::json;

use super::action::{Action, Verb, patch_status, timestamp};
use super::events::Events;
use crate::kube::gangs::Roll;
use crate::kube::model::{Model, Reason, still_suits};
use crate::kube::objects::{Call, ClaimKind, ClaimRef, Method, Outcome, Pod, PodObject, Terms};
use crate::kube::watched::{PodId, State, Watched};

#[derive(Default)]
pub(crate) struct Binds {
    unsent: VecDeque<PodId>,
    /// The binds whose outcome is unknown, and when each is sent again.
    retries: BTreeSet<(Time, PodId)>,
}

impl Binds {
    pub(crate) fn unsent(&self) -> usize {
        self.unsent.len()
    }

    pub(crate) fn push(&mut self, id: PodId) {
        self.unsent.push_back(id);
    }

    /// Has those sent again that are due by `time`. Returns when the next is.
    pub(crate) fn retry_until(&mut self, time: Time) -> Option<Time> {
        self.unsent.extend(self.retries.extract_if(.., |&(due, _)| due <= time).map(|(_, id)| id));
        self.retries.first().map(|&(due, _)| due)
    }

    /// Gives none while a change has not been taken in, since that may be in a bind's way.
    pub(crate) fn poll(&mut self, model: &Model, watched: &mut Watched) -> Option<Action> {
        while !model.has_changes(watched) {
            let id = self.unsent.pop_front()?;
            let Some(node) = confirm(id, model, watched) else { continue };
            let (tracked, now) = (&watched.pods[id], model.now());
            let (pod, target) = (&tracked.pod, json!({"kind": "Node", "name": node}));
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod.name, "uid": pod.uid}, "target": target});
            let bind = Call::new::<PodObject>(Method::Create, &pod.key(), "/binding", &binding);
            let calls =
                tracked.needs_seal.then(|| seal(pod, now)).into_iter().chain([bind]).collect();
            let verb = Verb::Bind { pod: id, node, waited: now.saturating_since(pod.created) };
            return Some(Action { subject: pod.key(), verb, calls });
        }
        None
    }

    /// The seal for the next pod that was found on a node without one.
    pub(crate) fn poll_seal(watched: &mut Watched, now: Time) -> Option<Action> {
        loop {
            let id = watched.unsealed.pop_front()?;
            if let Some(tracked) =
                watched.pods.get_mut(id).filter(|one| one.is_bound() && !one.pod.terms.is_plain())
            {
                tracked.seal();
                return Some(Action {
                    subject: tracked.pod.key(),
                    verb: Verb::Seal,
                    calls: vec![seal(&tracked.pod, now)],
                });
            }
        }
    }

    /// Returns why the pod waits again, if it does.
    pub(crate) fn handle_outcome(
        &mut self,
        (id, node): (PodId, &str),
        outcome: &Outcome,
        events: &mut Events,
        model: &mut Model,
        watched: &mut Watched,
    ) -> Option<Reason> {
        let (tracked, now) = (watched.pods.get_mut(id)?, model.now());
        if *outcome == Outcome::Done {
            let key = tracked.pod.key();
            events.push(
                key.clone(),
                events.call(
                    &tracked.pod,
                    "Normal",
                    "Scheduled",
                    &format!("bound {key} to {node}"),
                    now,
                ),
            );
        }
        match outcome {
            _ if !matches!(tracked.state, State::Sent(_)) => {}
            Outcome::Done => tracked.state = State::Bound(node.to_owned()),
            Outcome::Denied(cause) => {
                let message = format!("binding it to {node} was denied: {cause}");
                model.short_gangs.note_loss(id, tracked, now);
                tracked.set_back(now, message.clone());
                watched.take_back(id);
                return Some(Reason::waiting(message));
            }
            // It may have happened, so the pod keeps its room.
            Outcome::Outdated | Outcome::Unknown(_) => {
                self.retries.insert((now + tracked.next_delay(), id));
            }
        }
        None
    }
}

fn seal(pod: &Pod, now: Time) -> Call {
    let terms = serde_json::to_string(&pod.terms).expect("every key is a string");
    let condition = json!({"type": Terms::SEAL, "status": "True", "reason": "Fixed", "message": terms, "lastTransitionTime": timestamp(now)});
    patch_status(pod, &json!({"uid": pod.uid}), &json!({"conditions": [condition]}))
}

/// Returns the node, unless that no longer suits the pod or, before any bind of its group has gone out, the rest of that.
fn confirm(id: PodId, model: &Model, watched: &mut Watched) -> Option<String> {
    let tracked = watched.pods.get(id).filter(|one| one.preparing.is_none())?;
    let (State::Unsent(node) | State::Sent(node)) = tracked.state.clone() else { return None };
    // If that bind has taken effect, waiting again would take a running pod's devices.
    let is_reserved = |claim: &ClaimRef| {
        watched
            .stores
            .device_claims
            .get(&claim.id.key)
            .is_some_and(|own| own.is_reserved_for(&tracked.pod.uid))
    };
    if !tracked.is_unsent() && tracked.pod.claims_of(ClaimKind::Device).any(is_reserved) {
        return Some(node);
    }
    let group = model.group_of(id, &watched.pods);
    let is_first = group.clone().all(|id| watched.pods[id].is_unsent());
    let suits = |id| still_suits(id, model, watched);
    // A pod of its gang may have been deleted since it was placed.
    let is_whole = |gang| {
        watched
            .pods
            .members_of(gang)
            .any(|id| watched.pods[id].node().is_some() && !watched.pods[id].is_unsent())
            || !Roll::new(gang, watched).is_short()
    };
    let group_suits = || {
        group.clone().all(|other| other == id || suits(other))
            && tracked.gang().is_none_or(is_whole)
    };
    if suits(id) && (!is_first || group_suits()) {
        watched.pods[id].state = State::Sent(node.clone());
        return Some(node);
    }
    watched.take_back(id);
    for other in group {
        if watched.pods[other].is_unsent() {
            watched.take_back(other);
        }
    }
    None
}
