//! Making nodes and pods, and seeing what became of them.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::client::Client;
use super::process::wait_for;

pub(super) const NODES: &str = "/api/v1/nodes";
pub(super) const PODS: &str = "/api/v1/namespaces/default/pods";
/// But for those of the manifest's Deployment, which nothing runs.
pub(super) const ALL_PODS: &str = "/api/v1/pods?fieldSelector=metadata.namespace!%3Dallotter";
pub(super) const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
pub(super) const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/default/daemonsets";
pub(super) const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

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

/// A pod's name here is `namespace/name`, unless that is `default`.
fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or(("default", name))
}

pub(super) fn path_of(name: &str) -> String {
    let (namespace, name) = split(name);
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

pub(super) fn name_of(pod: &Value) -> String {
    let [namespace, name] =
        ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap_or_default());
    if namespace == "default" { name.to_owned() } else { format!("{namespace}/{name}") }
}

pub(super) fn pod(name: &str, cpu: &str) -> Value {
    let (namespace, name) = split(name);
    json!({
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"schedulerName": "allotter", "containers": [container("main", cpu)]},
    })
}

/// With the `allotter/` annotations in `annotations`, as `key=value`.
pub(super) fn gpu_pod(name: &str, gpus: u32, annotations: &str) -> Value {
    let pairs = annotations.split_whitespace().filter_map(|pair| pair.split_once('='));
    let annotations = pairs.map(|(key, value)| (format!("allotter/{key}"), value)).collect();
    let main = with(container("main", "100m"), "resources.limits", json!({"nvidia.com/gpu": gpus}));
    with(
        with(pod(name, "0"), "spec.containers", json!([main])),
        "metadata.annotations",
        annotations,
    )
}

/// Has a pod go before others. Unless it `preempts`, it only waits.
pub(super) fn urgent(pod: Value, preempts: bool) -> Value {
    with(pod, "spec.priorityClassName", json!(if preempts { "high" } else { "polite" }))
}

/// A Job of so many pods like `pod`.
pub(super) fn job(name: &str, count: u32, pod: &Value) -> Value {
    let spec = with(pod["spec"].clone(), "restartPolicy", json!("Never"));
    let template =
        json!({"metadata": {"annotations": pod["metadata"]["annotations"]}, "spec": spec});
    json!({"metadata": {"name": name}, "spec": {"parallelism": count, "completions": count, "template": template}})
}

/// `object` with `value` at a path such as `spec.priority`.
pub(super) fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split('.').fold(&mut object, |inner, key| &mut inner[key]) = value;
    object
}

pub(super) fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

/// The reason and message of its `PodScheduled` condition, if that is false.
pub(super) fn explanation(pod: &Value) -> Option<(&str, &str)> {
    let mut conditions = pod["status"]["conditions"].as_array()?.iter();
    let scheduled =
        conditions.find(|one| one["type"] == "PodScheduled" && one["status"] == "False")?;
    scheduled["reason"].as_str().zip(scheduled["message"].as_str())
}

impl Client {
    pub(super) fn add(&self, path: &str, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        objects.into_iter().try_for_each(|object| self.create(path, &object).map(drop))
    }

    /// Defines a custom kind `PodGroup` with any fields, and returns the path of those in the namespace `default`.
    pub(super) fn define_pod_groups(
        &self,
        group: &str,
        version: &str,
        subresources: &Value,
    ) -> Result<String> {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "metadata": {"name": format!("podgroups.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"plural": "podgroups", "kind": "PodGroup"},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": subresources}],
            },
        });
        self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition)?;
        let path = format!("/apis/{group}/{version}/namespaces/default/podgroups");
        wait_for("the resource", || Ok(self.get(&path).ok())).map(|_| path)
    }

    pub(super) fn pod(&self, name: &str) -> Result<Value> {
        self.get(&path_of(name))
    }

    pub(super) fn submit(&self, pods: impl IntoIterator<Item = Value>) -> Result<()> {
        let path = |pod: &Value| format!("/api/v1/namespaces/{}/pods", split(&name_of(pod)).0);
        pods.into_iter().try_for_each(|pod| self.create(&path(&pod), &pod).map(drop))
    }

    /// Submits a pod, and has it ready on `node`.
    pub(super) fn run(&self, pod: Value, node: &str) -> Result<()> {
        let name = name_of(&pod);
        self.submit([pod])?;
        self.expect_bound(&name, node)?;
        self.set_status(
            &name,
            &json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
        )
    }

    pub(super) fn set_status(&self, name: &str, status: &Value) -> Result<()> {
        let (path, change) = (format!("{}/status", path_of(name)), json!({"status": status}));
        // As in a kubelet's patch, the conditions of others stay.
        self.send("PATCH", &path, "strategic-merge-patch+json", &change.to_string()).map(drop)
    }

    /// As the kubelet does once it has stopped.
    pub(super) fn remove(&self, name: &str) -> Result<()> {
        self.delete(&path_of(name))
    }

    /// Waits for at least `count` pods to be chosen, and returns their names.
    pub(super) fn find(
        &self,
        what: &str,
        count: usize,
        is_chosen: impl Fn(&Value) -> bool,
    ) -> Result<Vec<String>> {
        wait_for(&format!("{count} {what}"), || {
            let names: Vec<_> =
                self.list(ALL_PODS)?.iter().filter(|pod| is_chosen(pod)).map(name_of).collect();
            Ok((names.len() >= count).then_some(names))
        })
    }

    pub(super) fn bound(&self, count: usize) -> Result<Vec<String>> {
        self.find("binds", count, |pod| node_of(pod).is_some())
    }

    pub(super) fn evicted(&self, count: usize) -> Result<Vec<String>> {
        self.find("evictions", count, |pod| pod["metadata"]["deletionTimestamp"].is_string())
    }

    pub(super) fn expect_evicted(&self, names: &[&str]) -> Result<()> {
        let found = self.evicted(names.len())?;
        ensure!(found == names, "{found:?} were evicted, not {names:?}");
        Ok(())
    }

    pub(super) fn expect_event(&self, name: &str, reason: &str, words: &str) -> Result<()> {
        let uid = self.pod(name)?["metadata"]["uid"].take();
        wait_for(&format!("an event {reason} for {name} that says {words:?}"), || {
            let events = self.list(&format!("/api/v1/events?fieldSelector=reason%3D{reason}"))?;
            let says_it = |event: &Value| {
                event["involvedObject"]["uid"] == uid
                    && event["message"].to_string().contains(words)
            };
            Ok(events.iter().any(says_it).then_some(()))
        })
    }

    pub(super) fn expect_bound(&self, name: &str, node: &str) -> Result<()> {
        let bound = || Ok(node_of(&self.pod(name)?).map(str::to_owned));
        let found = wait_for(&format!("{name} to be bound"), bound)?;
        ensure!(found == node, "{name} is on {found}, not on {node}");
        Ok(())
    }

    /// `because` is part of `reason: message`.
    pub(super) fn expect_waiting(&self, name: &str, because: &str) -> Result<()> {
        wait_for(&format!("{name} to say {because:?}"), || {
            let pod = self.pod(name)?;
            ensure!(node_of(&pod).is_none(), "{name} is bound");
            Ok(explanation(&pod)
                .is_some_and(|(reason, message)| format!("{reason}: {message}").contains(because))
                .then_some(()))
        })
    }
}
