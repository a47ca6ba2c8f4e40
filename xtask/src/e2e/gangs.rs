//! Gangs.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::control_plane::ControlPlane;
use super::objects::{JOBS, NODES, PODS, gpu_pod, job, name_of, node, node_of, pod, with};

const PAIR: &str = "gang=pair gang-size=2";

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
    admin.find("binds", 8, |pod| node_of(pod).is_some())?;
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
                "Waiting: it fits, but would delay gang \"default/pair\""
            } else {
                "short of gpu"
            },
        )?;
    }
    let bound = admin.find("binds", 2, |pod| node_of(pod).is_some())?;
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
    let is_bound = |pod: &Value| node_of(pod).is_some();
    let ranks = admin.find("binds", 2, is_bound)?;
    admin.set_status(&ranks[0], &json!({"phase": "Succeeded"}))?;
    // So long ago that the Job does not back off.
    let ended = json!({"terminated": {"exitCode": 1, "finishedAt": "2020-01-01T00:00:00Z"}});
    admin.set_status(
        &ranks[1],
        &json!({"phase": "Failed", "containerStatuses": [{"name": "main", "state": ended}]}),
    )?;
    admin.find("binds", 3, is_bound)?;
    scheduler.stop()
}
