//! Kubernetes' rules, and what Allotter adds to them.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::client::Client;
use super::control_plane::ControlPlane;
use super::objects::{NODES, PODS, container, node, node_of, pod, with};
use super::process::wait_for;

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
    admin.create(
        "/apis/scheduling.k8s.io/v1/priorityclasses",
        &json!({"metadata": {"name": "high"}, "value": 9}),
    )?;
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
    let near = "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution";
    admin.add(
        PODS,
        [
            with(theirs, "spec.nodeName", json!("plain")),
            port("same-port"),
            pod("low", "8"),
            with(pod("high", "8"), "spec.priorityClassName", json!("high")),
            with(tolerant, "spec.nodeSelector", on("tainted")),
            with(pod("gated", "0"), "spec.schedulingGates", json!([{"name": "later"}])),
            with(pod("sociable", "0"), near, json!([{"topologyKey": "zone"}])),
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
    admin.expect_waiting("sociable", "does not implement required podAffinity")?;
    wait_for("an event that names the constraint", || {
        let events = admin.list("/api/v1/events?fieldSelector=involvedObject.name%3Dsociable")?;
        let names_it = |event: &Value| event["message"].to_string().contains("podAffinity");
        Ok(events.iter().any(names_it).then_some(()))
    })?;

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

pub(super) fn gang(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    let member = |name, cpu| {
        let gang = json!({"allotter/gang": "ring", "allotter/gang-size": "3"});
        with(pod(name, cpu), "metadata.annotations", gang)
    };
    admin.add(NODES, [node("large", "7")])?;
    admin.add(PODS, [member("a", "4"), member("b", "3")])?;
    admin.expect_waiting("a", "has fewer than 3 pods")?;
    admin.add(PODS, [member("c", "2")])?;
    ["a", "b", "c"].into_iter().try_for_each(|name| admin.expect_waiting(name, "only 2 of"))?;
    admin.add(NODES, [node("small", "2")])?;
    for (name, node) in [("a", "large"), ("b", "large"), ("c", "small")] {
        admin.expect_bound(name, node)?;
    }
    scheduler.stop()
}

fn gpu_pod(name: &str, gpus: u32, annotations: Value) -> Value {
    let main = with(container("main", "100m"), "resources.limits", json!({"nvidia.com/gpu": gpus}));
    with(
        with(pod(name, "0"), "spec.containers", json!([main])),
        "metadata.annotations",
        annotations,
    )
}

fn borrower(name: &str, gpus: u32, node: &str) -> Value {
    let pod = gpu_pod(name, gpus, json!({"allotter/class": "opportunistic"}));
    with(pod, "spec.nodeSelector", json!({"kubernetes.io/hostname": node}))
}

/// The names of the terminating pods.
fn evicted(admin: &Client) -> Result<Vec<String>> {
    let pods = admin.list(PODS)?;
    let evicted = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string());
    Ok(evicted.filter_map(|pod| pod["metadata"]["name"].as_str().map(str::to_owned)).collect())
}

pub(super) fn reservation(plane: &mut ControlPlane) -> Result<()> {
    let admin = &plane.admin;
    admin.add(NODES, [node("a", "8"), node("b", "8")])?;
    let borrowers = (0..8).map(|index| {
        let node = ["a", "b"][index % 2];
        with(borrower(&format!("spot-{index}"), 1, node), "spec.nodeName", json!(node))
    });
    admin.add(PODS, borrowers)?;
    let owner = |name, gpus| {
        let pod = gpu_pod(name, gpus, json!({"allotter/reservation": "soon"}));
        with(pod, "spec.activeDeadlineSeconds", json!(600))
    };
    admin
        .add(PODS, [owner("owner-1", 3), owner("owner-2", 2), gpu_pod("endless", 3, json!({}))])?;

    // A slow start only shortens the time for which it is closed; nothing below depends on that.
    let opens = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 5)?;
    let file = format!(
        "[[reservation]]\nid = 'soon'\nresources.gpu = 6\nstart = '{opens}'\nduration = '2h'"
    );
    fs::write(plane.folder.join("soon.toml"), file)?;
    let scheduler = plane.scheduler("--reservations=soon.toml")?;
    let admin = &plane.admin;
    let victims = wait_for("five evictions", || {
        let victims = evicted(admin)?;
        ensure!(victims.is_empty() || jiff::Timestamp::now() >= opens, "{victims:?} went early");
        Ok(Some(victims).filter(|victims| victims.len() >= 5))
    })?;
    admin.expect_waiting("endless", "counts as endless")?;
    admin.expect_waiting("owner-1", "once opportunistic pods have left")?;
    admin.expect_waiting("owner-2", "once opportunistic pods have left")?;

    let nominee = |name| {
        let node = admin.pod(name)?["status"]["nominatedNodeName"].as_str().map(str::to_owned);
        node.context("no node is nominated").map(|node| (name, node))
    };
    let promises = [nominee("owner-1")?, nominee("owner-2")?];
    victims.iter().try_for_each(|name| admin.delete(&format!("{PODS}/{name}")))?;
    promises.iter().try_for_each(|(name, node)| admin.expect_bound(name, node))?;
    scheduler.stop()?;
    let more = evicted(admin)?;
    ensure!(victims.len() == 5 && more.is_empty(), "for five GPUs, {victims:?} and {more:?} went");
    Ok(())
}

pub(super) fn disruption_budget(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("only", "8")])?;
    let labels = json!({"kept": "yes"});
    let budget = json!({"metadata": {"name": "kept"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": labels}}});
    admin.create("/apis/policy/v1/namespaces/default/poddisruptionbudgets", &budget)?;
    for (name, labels) in [("older", json!({})), ("newer", labels)] {
        admin.add(PODS, [with(borrower(name, 2, "only"), "metadata.labels", labels)])?;
        admin.expect_bound(name, "only")?;
        // Budgets do not protect pending pods.
        let running =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        admin.patch(&format!("{PODS}/{name}/status"), &json!({"status": running}))?;
    }
    admin.add(PODS, [gpu_pod("urgent", 2, json!({}))])?;
    let victims =
        wait_for("an eviction", || Ok(Some(evicted(admin)?).filter(|all| !all.is_empty())))?;
    ensure!(victims == ["older"], "{victims:?} were evicted");
    admin.delete(&format!("{PODS}/older"))?;
    admin.expect_bound("urgent", "only")?;
    scheduler.stop()
}
