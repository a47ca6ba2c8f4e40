//! Making devices, volumes and their claims.

use serde_json::{Value, json};

use super::objects::{node, with};

pub(super) const SLICES: &str = "/apis/resource.k8s.io/v1/resourceslices";
pub(super) const DEVICE_CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
pub(super) const DEVICE_CLASSES: &str = "/apis/resource.k8s.io/v1/deviceclasses";
pub(super) const CSI_NODES: &str = "/apis/storage.k8s.io/v1/csinodes";
pub(super) const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";
pub(super) const VOLUMES: &str = "/api/v1/persistentvolumes";
pub(super) const VOLUME_CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
pub(super) const STORAGE_CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
pub(super) const DRIVER: &str = "gpu.nvidia.com";
pub(super) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub(super) fn gpu_class() -> Value {
    json!({"metadata": {"name": "gpu"}, "spec": {"selectors": [{"cel": {"expression": format!("device.driver == '{DRIVER}'")}}]}})
}

/// One whose GPUs are in a slice alone.
pub(super) fn bare_node(name: &str, cpu: &str) -> Value {
    let size = json!({"cpu": cpu, "memory": "256Gi", "pods": "110"});
    with(node(name, cpu), "status", json!({"capacity": size, "allocatable": size}))
}

pub(super) fn gpu(number: usize) -> Value {
    json!({"name": format!("gpu-{number}"), "capacity": {"memory": {"value": "80Gi"}}})
}

pub(super) fn slice(node: &str, devices: impl IntoIterator<Item = Value>) -> Value {
    let (pool, devices) =
        (json!({"name": node, "generation": 1, "resourceSliceCount": 1}), Vec::from_iter(devices));
    json!({"metadata": {"name": node}, "spec": {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices}})
}

/// A claim or a template's spec, with one request.
pub(super) fn device_claim(name: &str, exactly: Value) -> Value {
    let request = json!({"name": "gpu", "exactly": with(exactly, "deviceClassName", json!("gpu"))});
    json!({"metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}})
}

pub(super) fn claiming(pod: Value, claim: &str) -> Value {
    with(pod, "spec.resourceClaims", json!([{"name": "gpu", "resourceClaimName": claim}]))
}

/// Of a class that waits for the first pod.
pub(super) fn storage_class(name: &str, provisioner: &str) -> Value {
    json!({"metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"})
}

pub(super) fn volume(name: &str, class: &str, size: &str, host: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [host]}]});
    json!({"metadata": {"name": name}, "spec": {
        "storageClassName": class, "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": "disk.example.com", "volumeHandle": name}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }})
}

pub(super) fn volume_claim(name: &str, class: &str) -> Value {
    let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}});
    json!({"metadata": {"name": name}, "spec": spec})
}

/// It has the name of its volume.
pub(super) fn attachment(volume: &str, driver: &str, node: &str) -> Value {
    json!({"metadata": {"name": volume}, "spec": {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume}}})
}

pub(super) fn mounting(pod: Value, claims: &[String]) -> Value {
    with(
        pod,
        "spec.volumes",
        claims
            .iter()
            .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}))
            .collect(),
    )
}
