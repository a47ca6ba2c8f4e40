//! Kubernetes' own rules.

use anyhow::{Result, ensure};
use serde_json::json;

use super::control_plane::ControlPlane;
use super::objects::{
    DAEMON_SETS, NODES, PODS, container, gpu_pod, node, node_of, path_of, pod, with,
};

pub(super) fn requests(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    let runtime = json!({"metadata": {"name": "vm"}, "handler": "vm", "overhead": {"podFixed": {"cpu": "250m"}}});
    admin.create("/apis/node.k8s.io/v1/runtimeclasses", &runtime)?;
    let sidecar = with(container("sidecar", "1"), "restartPolicy", json!("Always"));
    let init = container("init", "3");
    let with_inits = |name, inits| {
        with(
            with(pod(name, "1"), "spec.initContainers", inits),
            "spec.runtimeClassName",
            json!("vm"),
        )
    };

    admin.add(NODES, [node("short", "3249m")])?;
    admin.add(
        PODS,
        [
            with_inits("sidecar-first", json!([sidecar, init])),
            with_inits("init-first", json!([init, sidecar])),
            with(pod("pod-level", "1"), "spec.resources.requests.cpu", json!("5")),
        ],
    )?;
    admin.expect_waiting("sidecar-first", "cpu: 4.25 asked, 3.249 available")?;
    admin.expect_waiting("init-first", "cpu: 3.25 asked, 3.249 available")?;
    admin.expect_waiting("pod-level", "cpu: 5 asked")?;
    admin.add(NODES, [node("small", "3250m")])?;
    admin.expect_bound("init-first", "small")?;
    admin.add(NODES, [node("large", "4250m")])?;
    admin.expect_bound("sidecar-first", "large")?;
    scheduler.stop()
}

pub(super) fn constraints(plane: &mut ControlPlane) -> Result<()> {
    let admin = &plane.admin;
    admin.add(
        NODES,
        [
            with(node("cordoned", "8"), "spec.unschedulable", json!(true)),
            with(
                node("tainted", "1"),
                "spec.taints",
                json!([{"key": "team", "effect": "NoSchedule"}]),
            ),
            node("plain", "8"),
        ],
    )?;
    let on = |name| json!({"kubernetes.io/hostname": name});
    let port = |name| {
        let ports = json!([{"containerPort": 80, "hostPort": 80}]);
        with(
            pod(name, "0"),
            "spec.containers",
            json!([with(container("main", "0"), "ports", ports)]),
        )
    };
    let theirs = with(port("theirs"), "spec.schedulerName", json!("default-scheduler"));
    let tolerant = with(
        pod("tolerant", "1"),
        "spec.tolerations",
        json!([{"key": "team", "operator": "Exists"}]),
    );

    admin.add(
        PODS,
        [
            with(theirs, "spec.nodeName", json!("plain")),
            port("same-port"),
            pod("low", "8"),
            with(pod("high", "8"), "spec.priorityClassName", json!("high")),
            with(tolerant, "spec.nodeSelector", on("tainted")),
            with(pod("gated", "0"), "spec.schedulingGates", json!([{"name": "later"}])),
            with(pod("fraction", "0"), "metadata.annotations", json!({"gpu-fraction": "0.5"})),
        ],
    )?;

    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.expect_bound("high", "plain")?;
    admin.expect_bound("tolerant", "tainted")?;
    admin.expect_waiting(
        "low",
        "8 asked, 0 available; nodes ruled out: 1 cordoned, 1 tainted with team",
    )?;
    admin.expect_waiting("same-port", "1 with its host port in use")?;
    admin.expect_waiting(
        "fraction",
        "Refused: this scheduler does not implement the marker gpu-fraction",
    )?;
    admin.expect_event("fraction", "FailedScheduling", "gpu-fraction")?;
    admin.expect_event("high", "Scheduled", "bound default/high to plain")?;
    admin.submit([gpu_pod("wordy", 1, &format!("class={}", "x".repeat(100_000)))])?;
    admin.expect_waiting("wordy", &format!("is \"{}\"..., not guaranteed", "x".repeat(64)))?;

    ensure!(node_of(&admin.pod("gated")?).is_none(), "a gated pod is bound");
    admin.patch(&format!("{PODS}/gated"), &json!({"spec": {"schedulingGates": null}}))?;
    admin.expect_bound("gated", "plain")?;
    admin.delete(&format!("{PODS}/theirs"))?;
    admin.expect_bound("same-port", "plain")?;
    admin.patch(&format!("{NODES}/cordoned"), &json!({"spec": {"unschedulable": false}}))?;
    admin.expect_bound("low", "cordoned")?;
    scheduler.stop()
}

pub(super) fn dry_run(plane: &mut ControlPlane) -> Result<()> {
    plane.admin.add(NODES, [node("only", "1")])?;
    plane.admin.add(PODS, [pod("first", "1"), pod("second", "1")])?;
    let before = plane.admin.list(PODS)?;
    let mut scheduler = plane.scheduler("--dry-run")?;
    scheduler.wait_for_line("bind default/first to only")?;
    scheduler.wait_for_line("hold default/second: even the best node is short of cpu")?;
    scheduler.stop()?;
    ensure!(plane.admin.list(PODS)? == before, "a dry run changed a pod");
    Ok(())
}

pub(super) fn resize(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("only", "8")])?;
    let sizes = |cpus: [&str; 2]| json!([container("a", cpus[0]), container("b", cpus[1])]);
    let in_force = |cpus: [&str; 2]| {
        let status = |name, cpu| {
            with(container(name, cpu), "allocatedResources", json!({"cpu": cpu, "memory": "1Gi"}))
        };
        admin.set_status(
            "old",
            &json!({"containerStatuses": [status("a", cpus[0]), status("b", cpus[1])]}),
        )
    };
    let ask = |cpus| {
        admin.patch(
            &format!("{}/resize", path_of("old")),
            &json!({"spec": {"containers": sizes(cpus)}}),
        )
    };
    admin.run(with(pod("old", "0"), "spec.containers", sizes(["4", "1"])), "only")?;
    in_force(["4", "1"])?;

    // CPU that moves from one container to the other counts once.
    ask(["1", "4"])?;
    admin.run(pod("beside", "3"), "only")?;
    ask(["1", "1"])?;
    admin.submit([pod("after", "3")])?;
    admin.expect_waiting("after", "3 asked, 0 available")?;
    in_force(["1", "1"])?;
    admin.expect_bound("after", "only")?;
    scheduler.stop()
}

pub(super) fn preferences(plane: &mut ControlPlane) -> Result<()> {
    let soft = json!([{"key": "spot", "effect": "PreferNoSchedule"}]);
    plane
        .admin
        .add(NODES, [with(node("a", "8"), "spec.taints", soft), node("b", "8"), node("c", "8")])?;
    let scheduler = plane.scheduler("")?;
    let (admin, host) = (&plane.admin, "kubernetes.io/hostname");
    let on_c = json!([{"weight": 1, "preference": {"matchExpressions": [{"key": host, "operator": "In", "values": ["c"]}]}}]);
    admin.run(
        with(
            pod("choosy", "1"),
            "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution",
            on_c,
        ),
        "c",
    )?;
    let spread = json!([{"topologyKey": host, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "x"}}}]);
    for (name, node) in [("first", "c"), ("second", "b")] {
        let pod = with(pod(name, "6"), "metadata.labels.app", json!("x"));
        admin.run(with(pod, "spec.topologySpreadConstraints", spread.clone()), node)?;
    }
    admin.run(pod("last", "6"), "a")?;
    scheduler.stop()
}

/// A gang that could never fit beside a `DaemonSet` holds up no other pod.
pub(super) fn permanent(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("--queue=easy")?;
    let (admin, labels) = (&plane.admin, json!({"app": "agent"}));
    admin.add(NODES, [node("a", "8"), node("b", "8")])?;
    let template = json!({"metadata": {"labels": labels}, "spec": pod("", "1")["spec"]});
    admin.create(DAEMON_SETS, &json!({"metadata": {"name": "agent"}, "spec": {"selector": {"matchLabels": labels}, "template": template}}))?;
    admin.bound(2)?;
    admin.submit(["x", "y"].map(|name| {
        with(
            pod(name, "8"),
            "metadata.annotations",
            json!({"allotter/gang": "g", "allotter/gang-size": "2"}),
        )
    }))?;
    admin.expect_waiting("y", "Unschedulable: its gang \"g\" does not fit")?;
    admin.submit([gpu_pod("small", 4, "")])?;
    admin.bound(3)?;
    scheduler.stop()
}
