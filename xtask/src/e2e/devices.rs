//! Device claims.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::claims::{DEVICE_CLAIMS, DRIVER, SLICES, bare_node, claiming, device_claim, gpu, slice};
use super::client::Client;
use super::control_plane::ControlPlane;
use super::objects::{NODES, gpu_pod, pod, with};

pub(super) fn add_node(admin: &Client, name: &str, gpus: usize) -> Result<()> {
    admin.add(NODES, [bare_node(name, "64")])?;
    admin.add(SLICES, [slice(name, (0..gpus).map(gpu))])
}

/// A pod with a claim of its own, which the controller makes.
fn from_template(admin: &Client, pod: Value) -> Value {
    let namespace = pod["metadata"]["namespace"].as_str().unwrap_or_default();
    let template =
        json!({"metadata": {"name": "one"}, "spec": {"spec": device_claim("", json!({}))["spec"]}});
    // All but the first find it there.
    admin
        .create(
            &format!("/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaimtemplates"),
            &template,
        )
        .ok();
    with(pod, "spec.resourceClaims", json!([{"name": "gpu", "resourceClaimTemplateName": "one"}]))
}

fn allocated(admin: &Client) -> Result<Vec<String>> {
    let claims = admin.list(DEVICE_CLAIMS)?;
    let results = claims
        .iter()
        .filter_map(|claim| claim["status"]["allocation"]["devices"]["results"].as_array())
        .flatten();
    Ok(results.map(|result| format!("{}/{}", result["pool"], result["device"])).collect())
}

pub(super) fn shares(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("--placement=frag")?;
    let admin = &plane.admin;
    admin.add(NODES, [bare_node("only", "8")])?;
    admin.add(SLICES, [slice("only", [with(gpu(0), "allowMultipleAllocations", json!(true))])])?;
    admin.add(
        DEVICE_CLAIMS,
        ["x", "y", "z"]
            .map(|name| device_claim(name, json!({"capacity": {"requests": {"memory": "30Gi"}}}))),
    )?;
    admin.submit(["x", "y", "z"].map(|name| claiming(pod(name, "1"), name)))?;
    ["x", "y"].into_iter().try_for_each(|name| admin.expect_bound(name, "only"))?;
    admin.expect_waiting("z", "Unschedulable")?;
    admin.run(claiming(pod("sharer", "1"), "x"), "only")?;
    admin.submit([gpu_pod("extended", 1, "")])?;
    admin.expect_waiting("extended", "whose GPUs need a claim")?;
    admin.remove("y")?;
    admin.expect_bound("z", "only")?;
    scheduler.stop()
}

pub(super) fn pod_group(plane: &mut ControlPlane) -> Result<()> {
    let admin = &plane.admin;
    let groups = admin.define_pod_groups("scheduling.x-k8s.io", "v1alpha1", &json!({}))?;
    let group = json!({"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "trio"}, "spec": {"minMember": 3}});
    admin.create(&groups, &group)?;
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    add_node(admin, "a", 2)?;
    let member = |name| {
        from_template(
            admin,
            with(
                pod(name, "1"),
                "metadata.labels",
                json!({"scheduling.x-k8s.io/pod-group": "trio"}),
            ),
        )
    };
    admin.submit(["x", "y", "z"].map(member))?;
    ["x", "y", "z"]
        .into_iter()
        .try_for_each(|name| admin.expect_waiting(name, "its gang \"trio\" does not fit"))?;
    ensure!(allocated(admin)?.is_empty(), "a gang that waits has devices");
    add_node(admin, "b", 1)?;
    admin.bound(3)?;
    scheduler.stop()
}

pub(super) fn tenants(plane: &mut ControlPlane) -> Result<()> {
    plane.write("teams.toml", "preempt = ['reclaim']\n[[tenant]]\nname = 'red'\nlimit.gpu = 2\n[[tenant]]\nname = 'blue'\nguarantee.gpu = 2")?;
    let scheduler = plane.scheduler("--tenants=teams.toml")?;
    let admin = &plane.admin;
    add_node(admin, "only", 3)?;
    for name in ["red/x", "red/y", "blue/x"] {
        admin.run(from_template(admin, pod(name, "1")), "only")?;
    }
    admin.submit([from_template(admin, pod("red/z", "1"))])?;
    admin.expect_waiting("red/z", "of its limit of 2 gpu")?;
    admin.submit([from_template(admin, pod("blue/y", "1"))])?;
    admin.remove(&admin.evicted(1)?[0])?;
    admin.expect_bound("blue/y", "only")?;
    scheduler.stop()
}

pub(super) fn killed(plane: &mut ControlPlane) -> Result<()> {
    let admin = &plane.admin;
    (0..10).try_for_each(|number| add_node(admin, &format!("node-{number}"), 8))?;
    admin.submit((0..90).map(|number| from_template(admin, pod(&format!("pod-{number}"), "1"))))?;
    // As a leader would leave it that died within a gang, of which a pod has gone since.
    admin.add(
        DEVICE_CLAIMS,
        [with(
            device_claim("left", json!({})),
            "metadata.finalizers",
            json!(["resource.kubernetes.io/delete-protection"]),
        )],
    )?;
    admin.submit([claiming(gpu_pod("rank", 0, "gang=g gang-size=2"), "left")])?;
    let status = json!({
        "allocation": {"devices": {"results": [{"request": "gpu", "driver": DRIVER, "pool": "node-0", "device": "gpu-0"}]}},
        "reservedFor": [{"resource": "pods", "name": "rank", "uid": admin.pod("rank")?["metadata"]["uid"]}],
    });
    admin.patch(&format!("{DEVICE_CLAIMS}/left/status"), &json!({"status": status}))?;

    let mut first = plane.scheduler("--lease-duration=2s")?;
    first.wait_for_line("allocate ")?;
    first.kill();
    let second = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.bound(80)?;
    let devices = allocated(admin)?;
    ensure!(
        devices.len() == 80 && HashSet::<_>::from_iter(&devices).len() == 80,
        "80 pods have {devices:?}"
    );
    second.stop()
}
