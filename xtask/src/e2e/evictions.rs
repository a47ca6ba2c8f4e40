//! Who is evicted, and who is not.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::client::Client;
use super::control_plane::ControlPlane;
use super::objects::{
    ALL_PODS, BUDGETS, NODES, PODS, gpu_pod, name_of, node, node_of, urgent, with,
};
use super::process::wait_for;

fn borrower(name: &str, gpus: u32) -> Value {
    gpu_pod(name, gpus, "class=opportunistic")
}

fn under_budget(pod: Value) -> Value {
    with(pod, "metadata.labels", json!({"kept": "yes"}))
}

/// Has the budget keep so many of its `pods`, and waits until its controller agrees.
fn keep(admin: &Client, count: u32, pods: u32) -> Result<()> {
    admin.delete(BUDGETS)?;
    let spec = json!({"minAvailable": count, "selector": {"matchLabels": {"kept": "yes"}}});
    admin.create(BUDGETS, &json!({"metadata": {"name": "kept"}, "spec": spec}))?;
    wait_for("the budget's status", || {
        Ok((admin.list(BUDGETS)?[0]["status"]["currentHealthy"] == pods).then_some(()))
    })
}

pub(super) fn budget(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("only", "8")])?;
    admin.run(borrower("older", 2), "only")?;
    admin.run(under_budget(borrower("newer", 2)), "only")?;
    keep(admin, 1, 1)?;
    admin.submit([gpu_pod("urgent", 2, "")])?;
    admin.expect_evicted(&["older"])?;
    admin.expect_event("older", "Preempted", "to make room for default/urgent")?;
    admin.remove("older")?;
    admin.expect_bound("urgent", "only")?;
    scheduler.stop()
}

pub(super) fn whole_set(plane: &mut ControlPlane) -> Result<()> {
    let mut scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("only", "8")])?;
    admin.run(borrower("neighbour", 2), "only")?;
    admin.run(under_budget(borrower("x", 1)), "only")?;
    admin.run(under_budget(borrower("y", 1)), "only")?;
    // Either could go, but not both.
    keep(admin, 1, 2)?;
    admin.submit([gpu_pod("urgent", 4, "")])?;
    admin.expect_waiting("urgent", "short of gpu")?;
    admin.expect_evicted(&[])?;

    // Only the API server knows that a pod under two budgets cannot be evicted, and its answer is a refusal too.
    admin.remove("urgent")?;
    admin.create(
        BUDGETS,
        &json!({"metadata": {"name": "second"}, "spec": {"minAvailable": 0, "selector": {}}}),
    )?;
    admin.remove("y")?;
    admin.patch(&format!("{BUDGETS}/kept"), &json!({"spec": {"minAvailable": 0}}))?;
    admin.submit([gpu_pod("urgent", 4, "")])?;
    scheduler.wait_for_line("warning: cannot evict default/x")?;
    admin.expect_evicted(&[])?;

    admin.delete(BUDGETS)?;
    admin.expect_evicted(&["neighbour", "x"])?;
    scheduler.stop()
}

pub(super) fn gang(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("a", "8"), node("b", "8")])?;
    admin.submit(
        ["x", "y"].map(|name| gpu_pod(name, 4, "class=opportunistic gang=g gang-size=2")),
    )?;
    admin.bound(2)?;
    admin.submit([gpu_pod("urgent", 1, "")])?;
    admin.expect_evicted(&["x", "y"])?;
    scheduler.stop()
}

pub(super) fn slow_victim(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("a", "8"), node("b", "8")])?;
    admin.run(gpu_pod("other", 4, ""), "a")?;
    admin.run(with(borrower("slow", 4), "spec.terminationGracePeriodSeconds", json!(3600)), "b")?;
    admin.submit([gpu_pod("urgent", 4, "")])?;
    admin.expect_waiting("urgent", "Waiting: it will run on b once")?;
    admin.set_status("other", &json!({"phase": "Succeeded"}))?;
    admin.expect_bound("urgent", "a")?;
    scheduler.stop()
}

/// Guaranteed pods come while the borrowers' binds are still going out.
pub(super) fn unsent(plane: &mut ControlPlane) -> Result<()> {
    const COUNT: usize = 50;
    plane
        .admin
        .create_many(0..COUNT, |number| (NODES.to_owned(), node(&format!("node-{number}"), "8")))?;
    plane.admin.create_many(0..4 * COUNT, |number| {
        (PODS.to_owned(), borrower(&format!("spot-{number}"), 1))
    })?;
    let mut scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    scheduler.wait_for_line("leading")?;
    admin.create_many(0..COUNT, |number| {
        (PODS.to_owned(), gpu_pod(&format!("urgent-{number}"), 4, ""))
    })?;
    let has_room =
        |pod: &Value| node_of(pod).is_some() || pod["status"]["nominatedNodeName"].is_string();
    admin
        .find("pods with room", COUNT, |pod| name_of(pod).starts_with("urgent") && has_room(pod))?;
    // Evicting a pod that is not bound deletes it at once.
    let left = admin.list(ALL_PODS)?.len();
    ensure!(left == 5 * COUNT, "only {left} pods are left");
    scheduler.stop()
}

pub(super) fn priority(plane: &mut ControlPlane) -> Result<()> {
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("only", "8")])?;
    admin.run(gpu_pod("red/low", 4, ""), "only")?;
    admin.submit([urgent(gpu_pod("blue/high", 4, ""), true)])?;
    admin.expect_evicted(&["red/low"])?;
    admin.remove("red/low")?;
    admin.expect_bound("blue/high", "only")?;
    scheduler.stop()
}
