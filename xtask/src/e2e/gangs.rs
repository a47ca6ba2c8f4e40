//! Gangs.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::client::Client;
use super::control_plane::ControlPlane;
use super::objects::{JOBS, NODES, PODS, gpu_pod, job, name_of, node, pod, urgent, with};

const PAIR: &str = "gang=pair gang-size=2";
const LARGE: usize = 200;

pub(super) fn whole(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    let member = |name, cpu| {
        let gang = json!({"allotter/gang": "ring", "allotter/gang-size": "3"});
        with(pod(name, cpu), "metadata.annotations", gang)
    };
    admin.add(NODES, [node("large", "7")])?;
    admin.add(PODS, [member("a", "4"), member("b", "3")])?;
    admin.expect_waiting("a", "Waiting: its gang \"ring\" has fewer than 3 pods")?;
    admin.add(PODS, [member("c", "2")])?;
    ["a", "b", "c"].into_iter().try_for_each(|name| admin.expect_waiting(name, "does not fit"))?;
    admin.add(NODES, [node("small", "2")])?;
    for (name, node) in [("a", "large"), ("b", "large"), ("c", "small")] {
        admin.expect_bound(name, node)?;
    }
    scheduler.stop()
}

pub(super) fn backfill(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("--queue=easy")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("a", "8"), node("b", "8")])?;
    admin.submit((0..8).map(|number| gpu_pod(&format!("early-{number}"), 1, "")))?;
    admin.bound(8)?;
    admin.create(JOBS, &job("pair", 2, &gpu_pod("", 4, PAIR)))?;
    let ranks = admin.find("ranks", 2, |pod| name_of(pod).starts_with("pair"))?;
    admin.expect_waiting(&ranks[0], "Unschedulable: its gang \"pair\" does not fit")?;
    for number in 0..8 {
        let late = format!("late-{number}");
        admin.remove(&format!("early-{number}"))?;
        admin.submit([gpu_pod(&late, 1, "")])?;
        admin.expect_waiting(
            &late,
            if number < 7 {
                "Unschedulable: it fits, but would delay gang \"default/pair\""
            } else {
                "short of gpu"
            },
        )?;
    }
    let bound = admin.bound(2)?;
    ensure!(bound == ranks, "{bound:?} are bound");
    scheduler.stop()
}

pub(super) fn replacement(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("a", "8"), node("b", "8")])?;
    admin.create(
        JOBS,
        &with(job("pair", 2, &gpu_pod("", 4, PAIR)), "spec.completionMode", json!("Indexed")),
    )?;
    let ranks = admin.bound(2)?;
    admin.set_status(&ranks[0], &json!({"phase": "Succeeded"}))?;
    fail(admin, &ranks[1])?;
    admin.bound(3)?;

    // The room of a rank that fails is kept from a pod that has been waiting.
    plane.clear()?;
    admin.add(NODES, [node("a", "8"), node("b", "8")])?;
    admin.create(JOBS, &job("again", 2, &gpu_pod("", 4, PAIR)))?;
    let ranks = admin.bound(2)?;
    admin.submit([urgent(gpu_pod("rival", 4, ""), false)])?;
    admin.expect_waiting("rival", "short of gpu")?;
    fail(admin, &ranks[1])?;
    let bound = admin.bound(3)?;
    ensure!(bound.iter().all(|name| name.starts_with("again")), "{bound:?} are bound");
    scheduler.stop()
}

/// It has failed so long ago that its Job does not back off.
fn fail(admin: &Client, pod: &str) -> Result<()> {
    let ended = json!({"terminated": {"exitCode": 1, "finishedAt": "2020-01-01T00:00:00Z"}});
    admin.set_status(
        pod,
        &json!({"phase": "Failed", "containerStatuses": [{"name": "main", "state": ended}]}),
    )
}

/// Has a leader killed while it binds a gang that needs every node, and then more urgent pods come.
fn kill_within_gang(plane: &mut ControlPlane) -> Result<()> {
    plane.admin.create_many(0..LARGE / 4, |number| {
        (NODES.to_owned(), node(&format!("node-{number}"), "8"))
    })?;
    let annotations = format!("gang=large gang-size={LARGE}");
    plane.admin.create_many(0..LARGE, |number| {
        (PODS.to_owned(), gpu_pod(&format!("rank-{number}"), 1, &annotations))
    })?;
    let mut first = plane.scheduler("--queue=easy --lease-duration=2s")?;
    first.wait_for_line("bind ")?;
    first.kill();
    plane
        .admin
        .submit((0..8).map(|number| urgent(gpu_pod(&format!("rival-{number}"), 4, ""), false)))
}

pub(super) fn killed(plane: &mut ControlPlane) -> Result<()> {
    kill_within_gang(plane)?;
    let second = plane.scheduler("--queue=easy")?;
    let bound = plane.admin.bound(LARGE)?;
    ensure!(bound.iter().all(|name| name.starts_with("rank")), "a rival is bound");
    second.stop()
}

/// The node of the second rank is gone when the new leader starts.
pub(super) fn half_bound(plane: &mut ControlPlane) -> Result<()> {
    plane.admin.add(NODES, [node("a", "8")])?;
    plane.admin.submit([
        gpu_pod("y", 4, PAIR),
        with(gpu_pod("x", 4, PAIR), "spec.nodeName", json!("a")),
    ])?;
    let scheduler = plane.scheduler("")?;
    plane.admin.expect_evicted(&["x"])?;
    plane.admin.expect_event("x", "Preempted", "the rest of its gang cannot be placed")?;
    scheduler.stop()
}

/// There is room for three pods. If the gangs were one, its third pod would take the last of it.
pub(super) fn templates(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let (admin, template) = (&plane.admin, gpu_pod("", 4, PAIR));
    for are_jobs in [true, false] {
        plane.clear()?;
        admin.add(NODES, ["a", "b", "c"].map(|name| node(name, "8")))?;
        for name in ["first", "second"] {
            let labels = json!({"leaderworkerset.sigs.k8s.io/group-key": name});
            let replica = (0..2).map(|rank| {
                with(gpu_pod(&format!("{name}-{rank}"), 4, PAIR), "metadata.labels", labels.clone())
            });
            if are_jobs {
                admin.add(JOBS, [job(name, 2, &template)])?;
            } else {
                admin.submit(replica)?;
            }
            admin.bound(2)?;
        }
        for name in admin.find("pods", 2, |pod| name_of(pod).starts_with("second"))? {
            admin.expect_waiting(&name, "its gang \"pair\" does not fit")?;
        }
    }
    scheduler.stop()
}

pub(super) fn spares(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, ["a", "b", "c"].map(|name| node(name, "8")))?;
    admin.submit(
        ["x", "y", "z"].map(|name| gpu_pod(name, 4, &format!("{PAIR} class=opportunistic"))),
    )?;
    admin.bound(3)?;
    admin.submit([gpu_pod("urgent", 4, "")])?;
    admin.expect_waiting("urgent", "once opportunistic pods have left")?;
    admin.expect_evicted(&["z"])?;
    scheduler.stop()
}

/// Only the last zone has room for both workers, which must be in one.
pub(super) fn affinity(plane: &mut ControlPlane) -> Result<()> {
    let admin = &plane.admin;
    admin.add(
        NODES,
        [("a", "1"), ("b", "2"), ("c", "3"), ("d", "3")]
            .map(|(name, zone)| with(node(name, "8"), "metadata.labels.zone", json!(zone))),
    )?;
    let terms =
        json!([{"topologyKey": "zone", "labelSelector": {"matchLabels": {"role": "worker"}}}]);
    let worker = |name| -> Value {
        let pod =
            with(gpu_pod(name, 4, "gang=g gang-size=3"), "metadata.labels.role", json!("worker"));
        with(
            pod,
            "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution",
            terms.clone(),
        )
    };
    admin.submit([gpu_pod("launcher", 0, "gang=g gang-size=3"), worker("x"), worker("y")])?;
    let scheduler = plane.scheduler("")?;
    plane.admin.expect_bound("x", "c")?;
    plane.admin.expect_bound("y", "d")?;
    scheduler.stop()
}
