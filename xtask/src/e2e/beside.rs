//! Beside kube-scheduler.

use anyhow::Result;
use serde_json::json;

use super::bench::kube_scheduler;
use super::control_plane::ControlPlane;
use super::objects::{NODES, gpu_pod, node, urgent, with};

/// kube-scheduler preempts one of our pods, and is slow to take the room.
pub(super) fn nominated(plane: &mut ControlPlane) -> Result<()> {
    let (peer, scheduler) = (kube_scheduler(plane, "peer")?, plane.scheduler("")?);
    let admin = &plane.admin;
    admin.add(NODES, [node("only", "8")])?;
    admin.run(gpu_pod("victim", 4, ""), "only")?;
    admin.submit([
        gpu_pod("ours", 4, ""),
        with(urgent(gpu_pod("theirs", 4, ""), true), "spec.schedulerName", json!("peer")),
    ])?;
    admin.expect_evicted(&["victim"])?;
    admin.find("nominations", 1, |pod| {
        pod["spec"]["schedulerName"] == "peer" && pod["status"]["nominatedNodeName"] == "only"
    })?;
    drop(peer);
    admin.remove("victim")?;
    // The scheduler has seen the victim go by the time that it binds a later pod.
    admin.run(gpu_pod("later", 0, ""), "only")?;
    admin.expect_waiting("ours", "")?;
    let _peer = kube_scheduler(plane, "peer")?;
    admin.expect_bound("theirs", "only")?;
    admin.expect_waiting("ours", "short of gpu")?;
    scheduler.stop()
}
