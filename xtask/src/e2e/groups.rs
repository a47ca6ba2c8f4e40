//! The pod groups of Volcano and of Kubernetes itself.

use std::io::{Write, stdout};

use anyhow::Result;
use serde_json::{Value, json};

use super::client::Client;
use super::control_plane::ControlPlane;
use super::objects::{NODES, gpu_pod, node, with};
use super::process::wait_for;

pub(super) fn volcano(plane: &mut ControlPlane) -> Result<()> {
    let groups = plane.admin.define_pod_groups(
        "scheduling.volcano.sh",
        "v1beta1",
        &json!({"status": {}}),
    )?;
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("only", "8")])?;
    let group = json!({"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "metadata": {"name": "pair"}, "spec": {"minMember": 2}});
    admin.create(&groups, &group)?;
    let expect = |phase: &str| {
        wait_for(phase, || {
            Ok((admin.get(&format!("{groups}/pair"))?["status"]["phase"] == phase).then_some(()))
        })
    };
    // Only then does Volcano's controller make the pods.
    expect("Inqueue")?;
    admin.submit(["x", "y"].map(|name| {
        with(
            gpu_pod(name, 1, ""),
            "metadata.annotations",
            json!({"scheduling.k8s.io/group-name": "pair"}),
        )
    }))?;
    expect("Running")?;
    admin.delete(&groups)?;
    scheduler.stop()
}

pub(super) fn kubernetes(plane: &mut ControlPlane) -> Result<()> {
    let gang = json!({"gang": {"minCount": 2}});
    let (version, plural, spec, field, reference) = match plane.release {
        ..35 => {
            return Ok(writeln!(
                stdout(),
                "e2e gang-kubernetes: this Kubernetes has no pod groups"
            )?);
        }
        35 => (
            "v1alpha1",
            "workloads",
            json!({"podGroups": [{"name": "all", "policy": gang}]}),
            "spec.workloadRef",
            json!({"name": "pair", "podGroup": "all"}),
        ),
        release => {
            let version = if release == 36 { "v1alpha2" } else { "v1beta1" };
            (
                version,
                "podgroups",
                json!({"schedulingPolicy": gang}),
                "spec.schedulingGroup",
                json!({"podGroupName": "pair"}),
            )
        }
    };
    let scheduler = plane.scheduler("")?;
    let groups = format!("/apis/scheduling.k8s.io/{version}/namespaces/default/{plural}");
    plane.admin.create(&groups, &json!({"metadata": {"name": "pair"}, "spec": spec}))?;
    expect_gang(&plane.admin, |name| with(gpu_pod(name, 4, ""), field, reference.clone()))?;
    scheduler.stop()
}

fn expect_gang(admin: &Client, member: impl Fn(&str) -> Value) -> Result<()> {
    admin.add(NODES, [node("a", "8")])?;
    admin.submit(["x", "y"].map(member))?;
    admin.expect_waiting("x", "its gang \"pair\" does not fit")?;
    admin.add(NODES, [node("b", "8")])?;
    admin.bound(2).map(drop)
}
