//! Making nodes and pods, and seeing what became of them.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::client::Client;
use super::process::wait_for;

pub(super) const NODES: &str = "/api/v1/nodes";
pub(super) const PODS: &str = "/api/v1/namespaces/default/pods";

/// With 4 GPUs, and plenty of memory.
pub(super) fn node(name: &str, cpu: &str) -> Value {
    let size = json!({"cpu": cpu, "memory": "256Gi", "nvidia.com/gpu": "4", "pods": "110"});
    json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"capacity": size, "allocatable": size},
    })
}

pub(super) fn container(name: &str, cpu: &str) -> Value {
    json!({"name": name, "image": "none", "resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}})
}

pub(super) fn pod(name: &str, cpu: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {"schedulerName": "allotter", "containers": [container("main", cpu)]},
    })
}

/// `object` with `value` at a path such as `spec.priority`.
pub(super) fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split('.').fold(&mut object, |inner, key| &mut inner[key]) = value;
    object
}

pub(super) fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

/// The message of its `PodScheduled` condition, if that says that it is unschedulable.
pub(super) fn explanation(pod: &Value) -> Option<&str> {
    let mut conditions = pod["status"]["conditions"].as_array()?.iter();
    let scheduled =
        conditions.find(|one| one["type"] == "PodScheduled" && one["reason"] == "Unschedulable");
    scheduled?["message"].as_str()
}

impl Client {
    pub(super) fn add(&self, path: &str, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        objects.into_iter().try_for_each(|object| self.create(path, &object).map(drop))
    }

    pub(super) fn pod(&self, name: &str) -> Result<Value> {
        self.get(&format!("{PODS}/{name}"))
    }

    pub(super) fn expect_bound(&self, name: &str, node: &str) -> Result<()> {
        let bound = || Ok(node_of(&self.pod(name)?).map(str::to_owned));
        let found = wait_for(&format!("{name} to be bound"), bound)?;
        ensure!(found == node, "{name} is on {found}, not on {node}");
        Ok(())
    }

    pub(super) fn expect_waiting(&self, name: &str, because: &str) -> Result<()> {
        wait_for(&format!("{name} to say {because:?}"), || {
            let pod = self.pod(name)?;
            ensure!(node_of(&pod).is_none(), "{name} is bound");
            Ok(explanation(&pod).is_some_and(|message| message.contains(because)).then_some(()))
        })
    }
}
