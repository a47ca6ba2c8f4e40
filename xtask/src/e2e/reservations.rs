//! Reservations, while nodes and the clock change.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::control_plane::ControlPlane;
use super::objects::{JOBS, NODES, PODS, gpu_pod, job, name_of, node, with};

const OWNER: &str = "reservation=booked time-limit=10m";

/// Books so many GPUs for two hours, from so many seconds on. Returns the start.
pub(super) fn book(plane: &ControlPlane, gpus: u32, seconds: i64, more: &str) -> Result<Timestamp> {
    let opens = Timestamp::from_second(Timestamp::now().as_second() + seconds)?;
    let file = format!(
        "[[reservation]]\nid = 'booked'\nresources.gpu = {gpus}\nstart = '{opens}'\nduration = '2h'\n{more}"
    );
    plane.write("booked.toml", &file).map(|()| opens)
}

pub(super) fn borrowed(plane: &mut ControlPlane) -> Result<()> {
    let admin = &plane.admin;
    admin.add(NODES, [node("a", "8"), node("b", "8")])?;
    let borrowers = (0..8).map(|index| {
        let node = ["a", "b"][index % 2];
        with(
            gpu_pod(&format!("spot-{index}"), 1, "class=opportunistic"),
            "spec.nodeName",
            json!(node),
        )
    });
    admin.add(PODS, borrowers)?;
    let owner = |name, gpus| {
        let pod = gpu_pod(name, gpus, "reservation=booked");
        with(pod, "spec.activeDeadlineSeconds", json!(600))
    };
    admin.add(PODS, [owner("owner-1", 3), owner("owner-2", 2), gpu_pod("endless", 3, "")])?;

    // A slow start only shortens the time for which it is closed; nothing below depends on that.
    let opens = book(plane, 6, 5, "")?;
    let scheduler = plane.scheduler("--reservations=booked.toml")?;
    let admin = &plane.admin;
    admin.evicted(1)?;
    ensure!(Timestamp::now() >= opens, "a borrower went early");
    let victims = admin.evicted(5)?;
    admin.expect_waiting("endless", "counts as endless")?;
    admin.expect_waiting("owner-1", "once opportunistic pods have left")?;
    admin.expect_waiting("owner-2", "once opportunistic pods have left")?;

    let nominee = |name| {
        let node = admin.pod(name)?["status"]["nominatedNodeName"].as_str().map(str::to_owned);
        node.context("no node is nominated").map(|node| (name, node))
    };
    let promises = [nominee("owner-1")?, nominee("owner-2")?];
    victims.iter().try_for_each(|name| admin.remove(name))?;
    promises.iter().try_for_each(|(name, node)| admin.expect_bound(name, node))?;
    scheduler.stop()?;
    let more = admin.evicted(0)?;
    ensure!(victims.len() == 5 && more.is_empty(), "for five GPUs, {victims:?} and {more:?} went");
    Ok(())
}

pub(super) fn lost_gpus(plane: &mut ControlPlane) -> Result<()> {
    plane.admin.add(NODES, (0..8).map(|number| node(&format!("node-{number}"), "8")))?;
    plane.admin.submit([gpu_pod("rival", 1, "time-limit=10m")])?;
    book(plane, 32, -60, "")?;
    let mut scheduler = plane.scheduler("--reservations=booked.toml --listen=127.0.0.1:0")?;
    let admin = &plane.admin;
    admin.expect_waiting("rival", "reservations leave too little gpu")?;
    admin.patch(
        &format!("{NODES}/node-0/status"),
        &json!({"status": {"allocatable": {"nvidia.com/gpu": "3"}}}),
    )?;
    scheduler.wait_for_line("reservation \"booked\" is cut")?;
    admin.run(gpu_pod("three", 3, OWNER), "node-0")?;

    admin.delete(&format!("{NODES}/node-7"))?;
    scheduler.expect_page("metrics", "allotter_nodes 7")?;
    admin.submit((0..7).map(|number| gpu_pod(&format!("four-{number}"), 4, OWNER)))?;
    admin.expect_waiting("four-6", "gpu")?;
    admin.add(NODES, [node("new", "8")])?;
    admin.expect_bound("four-6", "new")?;
    admin.remove("three")?;
    admin.run(gpu_pod("again", 3, OWNER), "node-0")?;
    admin.expect_waiting("rival", "gpu")?;
    scheduler.stop()
}

pub(super) fn job_deadline(plane: &mut ControlPlane) -> Result<()> {
    plane.admin.add(NODES, [node("only", "8")])?;
    book(plane, 4, 3600, "")?;
    let scheduler = plane.scheduler("--reservations=booked.toml")?;
    let admin = &plane.admin;
    let submit = |name, grace: u32| {
        let pod = with(gpu_pod("", 1, ""), "spec.terminationGracePeriodSeconds", json!(grace));
        admin.create(JOBS, &with(job(name, 1, &pod), "spec.activeDeadlineSeconds", json!(3000)))?;
        Ok::<_, anyhow::Error>(
            admin.find("pod", 1, |pod| name_of(pod).starts_with(name))?.remove(0),
        )
    };
    admin.expect_bound(&submit("prompt", 30)?, "only")?;
    admin.expect_waiting(&submit("lingering", 900)?, "reservations leave too little gpu")?;
    scheduler.stop()
}

pub(super) fn clock(plane: &mut ControlPlane) -> Result<()> {
    plane.admin.add(NODES, [node("only", "8")])?;
    let opens = book(plane, 4, 0, "")?;
    let scheduler =
        plane.scheduler_at(opens + SignedDuration::from_hours(5), "--reservations=booked.toml")?;
    let admin = &plane.admin;
    admin.run(gpu_pod("afterwards", 1, ""), "only")?;
    admin.remove("afterwards")?;
    plane.set_clock(opens + SignedDuration::from_mins(1))?;
    admin.submit([gpu_pod("rival", 1, "time-limit=10m")])?;
    admin.run(gpu_pod("owner", 4, OWNER), "only")?;
    scheduler.stop()
}

pub(super) fn crowded(plane: &mut ControlPlane) -> Result<()> {
    plane.admin.add(NODES, [node("only", "8")])?;
    plane.admin.submit([with(gpu_pod("endless", 3, ""), "spec.nodeName", json!("only"))])?;
    book(plane, 4, 3600, "")?;
    let mut scheduler = plane.scheduler("--reservations=booked.toml --listen=127.0.0.1:0")?;
    let standing = scheduler.wait_for_line("reservation \"booked\" is ")?;
    ensure!(standing.starts_with("short of gpu"), "it is {standing}");
    scheduler.expect_page("metrics", r#"allotter_reservation_held{reservation="booked"} 0"#)?;
    plane.admin.remove("endless")?;
    scheduler.wait_for_line("reservation \"booked\" is held")?;
    scheduler.stop()
}
