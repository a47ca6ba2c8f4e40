//! Allocating devices to a claim and reserving it for a pod, and undoing both.

use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::step::{Step, Write};
use crate::kube::objects::{
    Call, ClaimId, ClaimRef, DeviceClaim, DeviceClaimObject, DeviceRequest, Grant, Method,
    NodeSelector, Opaque, Origin, Pod, PodObject, covers,
};
use crate::kube::rules::are_free;
use crate::kube::watched::{Choice, Stores, Tracked};

/// It keeps a claim until its devices have been given back.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
const EXTENDED_CLAIM: &str = "resource.kubernetes.io/extended-resource-claim";

/// These are no `Value`s, which would put the opaque parameters' keys in order and round their numbers.
#[derive(Serialize)]
struct Operation<'a, T> {
    op: &'a str,
    path: &'a str,
    value: T,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Allocation<'a> {
    devices: Devices<'a>,
    node_selector: Option<&'a NodeSelector>,
}

#[derive(Serialize)]
struct Devices<'a> {
    results: Vec<Grant>,
    config: Vec<Config<'a>>,
}

#[derive(Serialize)]
struct Config<'a> {
    source: &'a str,
    requests: Vec<String>,
    opaque: &'a Opaque,
}

/// `written_over` is the version on which the last write for the claim was made.
pub(super) fn step(
    ClaimRef { id, origin }: &ClaimRef,
    tracked: &Tracked,
    choice: Option<&Choice>,
    written_over: Option<&String>,
    stores: &Stores,
) -> Step {
    let (pod, is_extended) = (&tracked.pod, *origin == Origin::Scheduler);
    let claim = stores.device_claims.get(&id.key);
    // The node has the extended resource itself.
    if is_extended && choice.is_none() && claim.is_none_or(|claim| claim.allocation.is_none()) {
        return Step::Nothing;
    }
    let Some(claim) = claim else {
        return if is_extended {
            create_extended(id, pod, stores)
        } else {
            Step::GiveUp("is gone")
        };
    };
    let node = tracked.node().and_then(|name| stores.nodes.get(name));
    let are_free = |grants| node.is_some_and(|node| are_free(&id.key, grants, node, stores));
    let consumers = || {
        [&claim.consumers[..], &[json!({"resource": "pods", "name": pod.name, "uid": pod.uid})]]
            .concat()
    };
    let patch =
        |patch, what| Step::patch::<DeviceClaimObject>(&id.key, &claim.version, patch, what);
    // A write that was given up for lost may have landed after its devices went to another claim.
    if !are_free(claim.grants()) {
        return Step::GiveUp("has devices that are gone, or that another claim has too");
    } else if claim.is_reserved_for(&pod.uid) {
        return if is_extended && pod.extended_claim.is_none() {
            name_extended(id, claim, pod, stores)
        } else {
            Step::Nothing
        };
    } else if claim.is_leaving {
        return Step::GiveUp("is being deleted");
    } else if claim.allocation.is_some() {
        return patch(
            json!({"status": {"reservedFor": consumers()}}),
            Some(format!("reserve {} for {}", id.key, pod.name)),
        );
    }
    let Some(Choice::Devices { grants, nodes, .. }) = choice else {
        return Step::GiveUp("has no devices after all");
    };
    if written_over == Some(&claim.version) {
        Step::Wait
    } else if !are_free(grants) {
        Step::GiveUp("has lost the devices that were chosen for it")
    } else if claim.finalizers.iter().all(|one| one != FINALIZER) {
        let finalizers = [&claim.finalizers[..], &[FINALIZER.to_owned()]].concat();
        patch(json!({"metadata": {"finalizers": finalizers}}), None)
    } else {
        let devices =
            Devices { results: with_share_ids(grants), config: config(claim, grants, stores) };
        allocate(id, claim, &Allocation { devices, node_selector: nodes.as_ref() }, &consumers())
    }
}

fn allocate(
    id: &ClaimId,
    claim: &DeviceClaim,
    allocation: &Allocation<'_>,
    consumers: &[Value],
) -> Step {
    let patch = (
        Operation { op: "replace", path: "/metadata/resourceVersion", value: &claim.version },
        Operation { op: "add", path: "/status/allocation", value: allocation },
        Operation { op: "add", path: "/status/reservedFor", value: consumers },
    );
    let patch = serde_json::to_string(&patch).expect("every key is a string");
    let devices = allocation.devices.results.iter();
    let names: Vec<_> =
        devices.map(|grant| format!("{}/{}", grant.device.pool, grant.device.name)).collect();
    Step::Write(Write {
        call: Call::new::<DeviceClaimObject>(Method::JsonPatch, &id.key, "/status", &patch),
        what: Some(format!("allocate {} to {}", names.join(", "), id.key)),
        version: claim.version.clone(),
    })
}

fn with_share_ids(grants: &[Grant]) -> Vec<Grant> {
    let with_id = |grant: &Grant| Grant {
        share_id: grant.share_id.as_ref().map(|_| Uuid::new_v4().to_string()),
        ..grant.clone()
    };
    grants.iter().map(with_id).collect()
}

/// What drivers read: the configuration of the classes and then the claim's own, for the alternatives that were chosen.
fn config<'a>(claim: &'a DeviceClaim, grants: &[Grant], stores: &'a Stores) -> Vec<Config<'a>> {
    let mut config = Vec::new();
    for (name, exactly) in claim.wanted.requests.iter().flat_map(DeviceRequest::alternatives) {
        let class = stores.device_classes.get(&exactly.device_class_name);
        let entries = class
            .filter(|_| grants.iter().any(|grant| grant.request == name))
            .into_iter()
            .flat_map(|class| &class.config);
        config.extend(entries.map(|one| Config {
            source: "FromClass",
            requests: vec![name.clone()],
            opaque: &one.opaque,
        }));
    }
    let own = claim
        .wanted
        .config
        .iter()
        .filter(|one| grants.iter().any(|grant| covers(&one.requests, &grant.request)));
    config.extend(own.map(|one| Config {
        source: "FromClaim",
        requests: one.requests.clone(),
        opaque: &one.opaque,
    }));
    config
}

/// Makes the claim by which a DRA driver serves a pod's extended resource.
fn create_extended(id: &ClaimId, pod: &Pod, stores: &Stores) -> Step {
    let requests = pod.needs.gpu_requests.iter().map(|request| {
        json!({"name": request.name, "exactly": {"deviceClassName": stores.gpu_class(), "count": request.count}})
    });
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": true});
    let claim = json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim",
        "metadata": {"name": id.name(), "annotations": {EXTENDED_CLAIM: "true"}, "ownerReferences": [owner], "finalizers": [FINALIZER]},
        "spec": {"devices": {"requests": requests.collect::<Vec<_>>()}},
    });
    let call =
        Call::new::<DeviceClaimObject>(Method::Create, &format!("{}/", pod.namespace), "", &claim);
    Step::Write(Write { call, what: None, version: String::new() })
}

/// Tells the kubelet which containers get the devices of that claim.
fn name_extended(id: &ClaimId, claim: &DeviceClaim, pod: &Pod, stores: &Stores) -> Step {
    let mappings = pod.needs.gpu_requests.iter().flat_map(|request| {
        let mapping = |container| json!({"containerName": container, "resourceName": stores.gpu_resource, "requestName": request.name});
        request.containers.iter().map(mapping)
    });
    let status =
        json!({"resourceClaimName": id.name(), "requestMappings": mappings.collect::<Vec<_>>()});
    let patch =
        json!({"metadata": {"uid": pod.uid}, "status": {"extendedResourceClaimStatus": status}});
    let call = Call::new::<PodObject>(Method::MergePatch, &pod.key(), "/status", &patch);
    Step::Write(Write { call, what: None, version: claim.version.clone() })
}

/// Takes a pod off the claim's consumers, and frees its devices if that was the last.
pub(super) fn give_back(id: &ClaimId, pod: &Pod, stores: &Stores) -> Step {
    let Some(claim) =
        stores.device_claims.get(&id.key).filter(|claim| claim.is_reserved_for(&pod.uid))
    else {
        return Step::Nothing;
    };
    let others: Vec<_> =
        claim.consumers.iter().filter(|consumer| consumer["uid"] != pod.uid).collect();
    let status = if others.is_empty() {
        json!({"reservedFor": null, "allocation": null, "devices": null})
    } else {
        json!({"reservedFor": others})
    };
    Step::patch::<DeviceClaimObject>(
        &id.key,
        &claim.version,
        json!({"status": status}),
        Some(format!("give back {}", id.key)),
    )
}
