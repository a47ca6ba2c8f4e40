//! Making a pod's claims ready before it is bound, and giving them back if it is not.
//!
//! Each write follows from what the API server last showed, and carries that object's version. So one that is lost is made again, and
//! a new leader needs to know nothing of the last.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use allotter::Span;
use serde_json::{Value, json};

use super::eligibility::Choice;
use super::explain::Reason;
use super::outbox::{Action, Outcome, Verb};
use super::tracked::State;
use super::{PodId, Scheduler};
use crate::kube::objects::{
    ClaimId, ClaimKind, DeviceClaim, Grant, NodeSelector, Pod, VolumeClaim,
};

/// It keeps a claim until its devices have been given back.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

/// A pod says after so long that it waits for its claims, and gives up its node after so long.
const EXPLAIN_AFTER: Span = Span::from_secs(2);
const GIVE_UP_AFTER: Span = Span::from_mins(10);

/// How long a node is left out once a provisioner has refused it.
const AVOID_FOR: Span = Span::from_mins(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Volume,
    VolumeClaim,
    DeviceClaim,
    DeviceClaimStatus,
}

#[derive(Default)]
pub(super) struct Writes {
    /// The pods that wait for their claims, or for those of their gang.
    pub(super) preparing: BTreeSet<PodId>,
    /// Each with whether it is for a pod that is preparing.
    unsent: VecDeque<(Action, bool)>,
    /// For each claim, the version that was last written over, and whether that is known to have succeeded.
    last: HashMap<ClaimId, (String, bool)>,
}

/// What one claim needs next.
enum Step {
    Nothing,
    Wait,
    Write {
        target: Target,
        name: String,
        version: String,
        patch: Value,
        what: String,
    },
    GiveUp(&'static str),
    /// The provisioner has handed the claim back.
    TryElsewhere,
}

impl Writes {
    pub(super) fn unsent(&self) -> usize {
        self.unsent.len()
    }

    pub(super) fn forget(&mut self, pod: &Pod) {
        for claim in &pod.claims {
            self.last.remove(&claim.id);
        }
    }
}

impl Scheduler {
    /// Takes each preparing pod's claims a step further, and sends the binds of the groups that are ready.
    pub(super) fn review_claims(&mut self) {
        if self.has_changes() || !std::mem::take(&mut self.changes.has_new_claims) {
            return;
        }
        let mut groups = BTreeMap::<_, Vec<PodId>>::new();
        self.writes.preparing.retain(|id| {
            let tracked = self.pods.get(id).filter(|one| one.preparing.is_some());
            tracked.map(|one| groups.entry(one.group).or_default().push(*id)).is_some()
        });
        for (group, pods) in groups {
            let is_whole = group.is_some()
                && pods.iter().all(|id| self.pods[id].preparing <= Some(pods.len()));
            let outcome = pods
                .iter()
                .try_fold(true, |are_ready, &id| Ok(is_whole && self.prepare(id)? && are_ready));
            let outcome = if is_whole {
                outcome
            } else {
                Err("it has lost its node, or a pod of its gang".to_owned())
            };
            for id in pods.into_iter().filter(|_| outcome != Ok(false)) {
                self.finish_preparing(id, outcome.as_ref().err().map(String::as_str));
            }
        }
    }

    fn finish_preparing(&mut self, id: PodId, failure: Option<&str>) {
        let Some(tracked) = self.pods.get_mut(&id) else { return };
        tracked.preparing = None;
        tracked.choices.clear();
        self.writes.forget(&tracked.pod);
        if let Some(cause) = failure.filter(|_| matches!(tracked.state, State::Unsent(_))) {
            tracked.state = State::Waiting;
            tracked.set_back(self.now, cause.to_owned());
            self.changes.pods.insert(id);
        } else {
            self.outbox.binds.push_back(id);
        }
    }

    /// Returns whether its claims are ready, or why they will not be.
    fn prepare(&mut self, id: PodId) -> Result<bool, String> {
        let (tracked, mut pending) = (&self.pods[&id], None);
        let (node, waited) = (
            tracked.node().unwrap_or_default().to_owned(),
            self.now.saturating_since(tracked.since),
        );
        for index in 0..tracked.pod.claims.len() {
            let claim = self.pods[&id].pod.claims[index].id.clone();
            let step = match claim.kind {
                ClaimKind::Volume => self
                    .stores
                    .volume_claims
                    .get(&claim.key)
                    .map(|found| self.volume_step(&claim, found)),
                ClaimKind::Device => self
                    .stores
                    .device_claims
                    .get(&claim.key)
                    .map(|found| self.device_step(id, &claim, found)),
            };
            match step.unwrap_or(Step::GiveUp("is gone")) {
                Step::Nothing => continue,
                _ if waited > GIVE_UP_AFTER => {
                    return Err(format!("{claim} was not ready on {node} in time"));
                }
                Step::GiveUp(cause) => return Err(format!("{claim} {cause}")),
                Step::TryElsewhere => {
                    if let Some(tracked) = self.pods.get_mut(&id) {
                        let nodes = tracked.avoided.take().unwrap_or_default().1;
                        tracked.avoided =
                            Some((self.now + AVOID_FOR, [nodes, vec![node.clone()]].concat()));
                    }
                    return Err(format!("the provisioner of {claim} has refused {node}"));
                }
                step => self.write(id, &claim, step),
            }
            pending = Some(claim);
        }
        if let Some(claim) = pending.as_ref().filter(|_| waited > EXPLAIN_AFTER) {
            self.explain(
                id,
                &Reason::waiting(format!("it will run on {node} once {claim} is ready")),
            );
        }
        Ok(pending.is_none())
    }

    fn volume_step(&self, id: &ClaimId, claim: &VolumeClaim) -> Step {
        match (&claim.volume, self.model.eligibility.choice(id)) {
            (Some((name, true)), _) if self.stores.volumes.get(name).is_some() => Step::Nothing,
            (Some(_), _) => Step::Wait,
            (None, Some(Choice::Volume(name))) => match self.stores.volumes.get(name) {
                Some(volume) if volume.is_kept_for(&id.key, claim) => Step::Wait,
                Some(volume) if claim.wish.may_take(volume) => {
                    let (namespace, own) = id.key.split_once('/').unwrap_or_default();
                    let reference = json!({
                        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                        "namespace": namespace, "name": own, "uid": claim.uid,
                    });
                    let metadata = json!({"annotations": {BOUND_BY_CONTROLLER: "yes"}});
                    let patch = json!({"metadata": metadata, "spec": {"claimRef": reference}});
                    let what = format!("give volume {name} to {}", id.key);
                    Step::Write {
                        target: Target::Volume,
                        name: name.clone(),
                        version: volume.version.clone(),
                        patch,
                        what,
                    }
                }
                _ => Step::GiveUp("has lost the volume that was chosen for it"),
            },
            _ if claim.selected_node.is_some() => Step::Wait,
            _ if self
                .writes
                .last
                .get(id)
                .is_some_and(|(version, is_done)| *is_done && *version != claim.version) =>
            {
                Step::TryElsewhere
            }
            (None, Some(Choice::Provision(node))) => Step::Write {
                target: Target::VolumeClaim,
                name: id.name().to_owned(),
                version: claim.version.clone(),
                patch: json!({"metadata": {"annotations": {VolumeClaim::SELECTED_NODE: node}}}),
                what: format!("provision {} for {node}", id.key),
            },
            _ => Step::GiveUp("has no volume after all"),
        }
    }

    fn device_step(&self, pod: PodId, id: &ClaimId, claim: &DeviceClaim) -> Step {
        let tracked = &self.pods[&pod];
        let consumer =
            json!({"resource": "pods", "name": tracked.pod.name, "uid": tracked.pod.uid});
        let consumers = || [&claim.consumers[..], std::slice::from_ref(&consumer)].concat();
        let node = tracked.node().and_then(|name| self.model.node_id(name));
        let are_free = |grants| {
            node.is_some_and(|node| self.model.eligibility.are_free(id, grants, node, &self.stores))
        };
        // A write that was given up for lost may have landed after its devices went to another claim.
        if !are_free(claim.grants()) {
            return Step::GiveUp("has devices that are gone, or that another claim has too");
        } else if claim.is_reserved_for(&tracked.pod.uid) {
            return Step::Nothing;
        } else if claim.is_leaving {
            return Step::GiveUp("is being deleted");
        } else if claim.allocation.is_some() {
            let what = format!("reserve {} for {}", id.key, tracked.pod.name);
            return claim_write(id, claim, json!({"status": {"reservedFor": consumers()}}), what);
        }
        let Some(Choice::Devices { grants, nodes, .. }) = self.model.eligibility.choice(id) else {
            return Step::GiveUp("has no devices after all");
        };
        if self.writes.last.get(id).is_some_and(|(version, _)| *version == claim.version) {
            Step::Wait
        } else if !are_free(grants) {
            Step::GiveUp("has lost the devices that were chosen for it")
        } else if claim.finalizers.iter().all(|one| one != FINALIZER) {
            let finalizers = [&claim.finalizers[..], &[FINALIZER.to_owned()]].concat();
            claim_write(
                id,
                claim,
                json!({"metadata": {"finalizers": finalizers}}),
                format!("protect {}", id.key),
            )
        } else {
            let names: Vec<_> = grants
                .iter()
                .map(|grant| format!("{}/{}", grant.device.pool, grant.device.name))
                .collect();
            let status = json!({"allocation": self.allocation(claim, grants, nodes.as_ref()), "reservedFor": consumers()});
            claim_write(
                id,
                claim,
                json!({"status": status}),
                format!("allocate {} to {}", names.join(", "), id.key),
            )
        }
    }

    /// Drivers read their configuration here: that of the classes, and then the claim's own.
    fn allocation(
        &self,
        claim: &DeviceClaim,
        grants: &[Grant],
        nodes: Option<&NodeSelector>,
    ) -> Value {
        let entry = |source: &str, requests: Value, config: &Value| json!({"source": source, "requests": requests, "opaque": config["opaque"]});
        let mut config = Vec::new();
        for request in &claim.wanted.requests {
            let name = request.exactly.as_ref().map(|exactly| &exactly.device_class_name);
            let class = name.and_then(|name| self.stores.device_classes.get(name));
            let entries = class.into_iter().flat_map(|class| &class.config);
            config.extend(entries.map(|one| entry("FromClass", json!([request.name]), one)));
        }
        config.extend(
            claim.wanted.config.iter().map(|one| entry("FromClaim", one["requests"].clone(), one)),
        );
        let mut results = grants.to_vec();
        for id in results.iter_mut().filter_map(|grant| grant.share_id.as_mut()) {
            *id = random_uuid();
        }
        json!({"devices": {"results": results, "config": config}, "nodeSelector": nodes})
    }

    /// A pod that waits keeps no device claim, whether its gang could not start or a leader died before binding it.
    pub(super) fn give_back_claims(&mut self, id: PodId) {
        let Some(pod) = self.pods.get(&id).filter(|one| one.denied.is_none()).map(|one| &one.pod)
        else {
            return;
        };
        let steps = pod
            .claims
            .iter()
            .filter(|claim| claim.id.kind == ClaimKind::Device)
            .filter_map(|claim| {
                let found = self
                    .stores
                    .device_claims
                    .get(&claim.id.key)
                    .filter(|found| found.is_reserved_for(&pod.uid))?;
                let others: Vec<_> =
                    found.consumers.iter().filter(|consumer| consumer["uid"] != pod.uid).collect();
                let status = if others.is_empty() {
                    json!({"reservedFor": null, "allocation": null, "devices": null})
                } else {
                    json!({"reservedFor": others})
                };
                Some((
                    claim.id.clone(),
                    claim_write(
                        &claim.id,
                        found,
                        json!({"status": status}),
                        format!("give back {}", claim.id.key),
                    ),
                ))
            });
        for (claim, step) in steps.collect::<Vec<_>>() {
            self.write(id, &claim, step);
        }
    }

    fn write(&mut self, id: PodId, claim: &ClaimId, step: Step) {
        let Step::Write { target, name, version, mut patch, what } = step else { return };
        if self.writes.last.get(claim).is_none_or(|(last, _)| *last != version) {
            patch["metadata"]["resourceVersion"] = version.as_str().into();
            self.writes.last.insert(claim.clone(), (version, false));
            let action =
                self.action(id, Verb::Patch { target, name, patch, what, claim: claim.clone() });
            self.writes.unsent.push_back((action, self.pods[&id].preparing.is_some()));
        }
    }

    /// Nothing is taken for a pod that has lost its node meanwhile.
    pub(super) fn poll_write(&mut self) -> Option<Action> {
        loop {
            let (action, takes) = self.writes.unsent.pop_front()?;
            match &action.verb {
                Verb::Patch { claim, .. }
                    if takes
                        && self.pods.get(&action.pod).is_none_or(|one| one.preparing.is_none()) =>
                {
                    self.writes.last.remove(claim);
                    self.changes.has_new_claims = true;
                }
                _ => return Some(action),
            }
        }
    }

    pub(super) fn handle_write(&mut self, id: PodId, claim: &ClaimId, outcome: &Outcome) {
        let (Outcome::Denied(cause) | Outcome::Unknown(cause)) = outcome else {
            self.writes
                .last
                .entry(claim.clone())
                .and_modify(|(_, is_done)| *is_done = *outcome == Outcome::Done);
            return;
        };
        self.writes.last.remove(claim);
        self.changes.has_new_claims = true;
        let cause = format!("writing {claim} has failed: {cause}");
        match self.pods.get_mut(&id) {
            Some(tracked) if tracked.preparing.is_some() => self.finish_preparing(id, Some(&cause)),
            Some(tracked) if tracked.state == State::Waiting => {
                tracked.set_back(self.now, cause);
                self.changes.pods.insert(id);
            }
            _ => {}
        }
    }

    /// Sets what a pod on a node counts as for its claims' GPUs, and returns the cards. A shared claim counts for its oldest pod.
    pub(super) fn count_claimed_gpus(&mut self, id: PodId) -> Vec<u16> {
        let (tracked, inventory) = (&self.pods[&id], &self.stores.inventory);
        let is_charged = |claim: &&ClaimId| {
            self.stores.users_of(claim).find(|user| self.pods[user].node().is_some()) == Some(id)
        };
        let claims = tracked
            .pod
            .claims
            .iter()
            .map(|claim| &claim.id)
            .filter(|claim| claim.kind == ClaimKind::Device)
            .filter(is_charged);
        let grants = claims.flat_map(|claim| {
            let chosen =
                tracked.choices.iter().find(|(own, _)| own == claim).map(|(_, choice)| choice);
            match (
                self.stores
                    .device_claims
                    .get(&claim.key)
                    .filter(|found| found.allocation.is_some()),
                chosen,
            ) {
                (Some(found), _) => found.grants(),
                (None, Some(Choice::Devices { grants, .. })) => grants,
                _ => &[],
            }
        });
        let (slots, cards): (Vec<_>, BTreeSet<_>) = grants
            .filter_map(|grant| Some((inventory.slots(grant), inventory.gpu_index(&grant.device)?)))
            .unzip();
        if let Some(tracked) = self.pods.get_mut(&id) {
            tracked.gpu_slots = slots.iter().sum();
        }
        cards.into_iter().collect()
    }

    /// Forgets the writes for claims that no pod names.
    pub(super) fn tidy_writes(&mut self) {
        self.writes.last.retain(|claim, _| self.stores.users.contains_key(claim));
        self.stores.inventory.forget_surveys();
    }
}

fn claim_write(id: &ClaimId, claim: &DeviceClaim, patch: Value, what: String) -> Step {
    let target =
        if patch["status"].is_null() { Target::DeviceClaim } else { Target::DeviceClaimStatus };
    Step::Write { target, name: id.name().to_owned(), version: claim.version.clone(), patch, what }
}

fn random_uuid() -> String {
    let [high, low] = [0, 1].map(|half| RandomState::new().hash_one(half));
    format!(
        "{:08x}-{:04x}-4{:03x}-8{:03x}-{:012x}",
        high >> 32,
        high & 0xffff,
        (high >> 16) & 0xfff,
        low >> 52,
        low & 0xffff_ffff_ffff
    )
}
