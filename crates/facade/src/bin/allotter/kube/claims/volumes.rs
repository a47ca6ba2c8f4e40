//! Giving a volume to a claim, or naming the node for its provisioner.

use serde_json::json;

use super::step::Step;
use crate::kube::objects::{ClaimId, VolumeClaim, VolumeClaimObject, VolumeObject};
use crate::kube::watched::{Choice, Stores};

const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

/// `written_over` is the version on which the last write for the claim succeeded.
pub(super) fn step(
    id: &ClaimId,
    choice: Option<&Choice>,
    written_over: Option<&String>,
    stores: &Stores,
) -> Step {
    let Some(claim) = stores.volume_claims.get(&id.key) else { return Step::GiveUp("is gone") };
    match (&claim.volume, choice) {
        (Some((name, true)), _) if stores.volumes.get(name).is_some() => Step::Nothing,
        (Some(_), _) => Step::Wait,
        (None, Some(Choice::Volume(name))) => match stores.volumes.get(name) {
            Some(volume) if volume.is_kept_for(&id.key, claim) => Step::Wait,
            Some(volume) if claim.request.may_take(volume) => {
                let (namespace, own) = id.key.split_once('/').unwrap_or_default();
                let reference = json!({
                    "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                    "namespace": namespace, "name": own, "uid": claim.uid,
                });
                let metadata = json!({"annotations": {BOUND_BY_CONTROLLER: "yes"}});
                let patch = json!({"metadata": metadata, "spec": {"claimRef": reference}});
                Step::patch::<VolumeObject>(
                    name,
                    &volume.version,
                    patch,
                    Some(format!("give volume {name} to {}", id.key)),
                )
            }
            _ => Step::GiveUp("has lost the volume that was chosen for it"),
        },
        _ if claim.selected_node.is_some() => Step::Wait,
        _ if written_over.is_some_and(|version| *version != claim.version) => Step::TryElsewhere,
        (None, Some(Choice::Provision(node))) => {
            let patch = json!({"metadata": {"annotations": {VolumeClaim::SELECTED_NODE: node}}});
            Step::patch::<VolumeClaimObject>(
                &id.key,
                &claim.version,
                patch,
                Some(format!("provision {} for {node}", id.key)),
            )
        }
        _ => Step::GiveUp("has no volume after all"),
    }
}
