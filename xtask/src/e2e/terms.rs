//! A pod cannot shield itself.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::control_plane::ControlPlane;
use super::objects::{NODES, gpu_pod, node, path_of, urgent};
use super::reservations::book;

/// One pod drops its class, and another takes up a reservation, which would keep it from being preempted.
pub(super) fn sealed(plane: &mut ControlPlane) -> Result<()> {
    plane.admin.add(NODES, [node("a", "8"), node("b", "8")])?;
    book(plane, 1, 86_400, "")?;
    let first = plane.scheduler("--reservations=booked.toml")?;
    let admin = &plane.admin;
    admin.run(gpu_pod("borrower", 4, "class=opportunistic"), "a")?;
    admin.submit([gpu_pod("plain", 3, "")])?;
    admin.expect_bound("plain", "b")?;
    let annotate = |name, annotations| {
        admin.patch(&path_of(name), &json!({"metadata": {"annotations": annotations}}))
    };
    annotate("borrower", json!({"allotter/class": null}))?;
    annotate("plain", json!({"allotter/reservation": "booked"}))?;
    first.stop()?;

    let second = plane.scheduler("--reservations=booked.toml")?;
    let admin = &plane.admin;
    admin.submit([gpu_pod("next", 4, "time-limit=1h")])?;
    admin.expect_evicted(&["borrower"])?;
    admin.submit([
        urgent(gpu_pod("high", 4, "time-limit=1h"), true),
        urgent(gpu_pod("higher", 4, "time-limit=1h"), true),
    ])?;
    admin.expect_evicted(&["borrower", "plain"])?;
    second.stop()
}

pub(super) fn owner(plane: &mut ControlPlane) -> Result<()> {
    plane.admin.add(NODES, [node("only", "8")])?;
    book(plane, 4, -60, "owner = 'red'")?;
    let scheduler = plane.scheduler("--reservations=booked.toml")?;
    let (admin, owner) =
        (&plane.admin, |name| gpu_pod(name, 1, "reservation=booked time-limit=10m"));
    admin.submit([owner("blue/thief")])?;
    admin
        .expect_waiting("blue/thief", "Refused: reservation \"booked\" is for namespace \"red\"")?;
    admin.run(owner("red/owner"), "only")?;
    scheduler.stop()
}

pub(super) fn outstay(plane: &mut ControlPlane) -> Result<()> {
    plane.write("teams.toml", "preempt = []")?;
    for flags in ["", "--tenants=teams.toml"] {
        plane.clear()?;
        plane.admin.add(NODES, [node("only", "8")])?;
        let began = Timestamp::now();
        let scheduler = plane.scheduler_at(began, flags)?;
        let admin = &plane.admin;
        admin.run(gpu_pod("red/slow", 4, "time-limit=1h"), "only")?;
        admin.patch(
            &path_of("red/slow"),
            &json!({"metadata": {"annotations": {"allotter/time-limit": "1w"}}}),
        )?;
        admin.submit([gpu_pod("red/next", 3, "")])?;
        admin.expect_waiting("red/next", "short of gpu")?;
        admin.expect_evicted(&[])?;
        plane.set_clock(began + SignedDuration::from_hours(2))?;
        admin.expect_evicted(&["red/slow"])?;
        scheduler.stop()?;
    }
    Ok(())
}
