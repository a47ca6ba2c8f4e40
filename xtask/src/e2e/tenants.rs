//! Teams that share the cluster.

use anyhow::{Result, ensure};
use serde_json::json;

use super::control_plane::ControlPlane;
use super::objects::{NODES, container, gpu_pod, node, node_of, pod, with};
use super::reservations::book;

const TEAMS: &str = "preempt = ['reclaim']
[[tenant]]
name = 'red'
namespaces = ['crimson']
guarantee.gpu = 4
limit.gpu = 7
[[tenant]]
name = 'blue'
guarantee.gpu = 4";

pub(super) fn reclaim(plane: &mut ControlPlane) -> Result<()> {
    plane.write("teams.toml", TEAMS)?;
    plane.admin.add(NODES, [node("a", "8"), node("b", "8")])?;
    let mut scheduler =
        plane.scheduler("--queue=easy --tenants=teams.toml --listen=127.0.0.1:0")?;
    let admin = &plane.admin;
    scheduler.expect_page("readyz", "ok")?;
    admin.submit((0..9).map(|number| {
        gpu_pod(&format!("{}/pod-{number}", ["red", "crimson"][number % 2]), 1, "")
    }))?;
    admin.bound(7)?;
    let waiting = admin.find("pods that wait", 0, |pod| node_of(pod).is_none())?;
    ensure!(waiting.len() == 2, "{waiting:?} wait");
    admin.expect_waiting(&waiting[0], "Waiting: it needs 1 gpu, and tenant \"red\"")?;

    admin.submit([gpu_pod("blue/job", 3, "")])?;
    admin.expect_waiting("blue/job", "it will run on b")?;
    let victims = admin.evicted(2)?;
    ensure!(victims.len() == 2, "{victims:?} were evicted");
    victims.iter().try_for_each(|name| admin.remove(name))?;
    admin.expect_bound("blue/job", "b")?;
    for line in [
        r#"allotter_tenant_used{tenant="red",resource="gpu"} 5.0"#,
        r#"allotter_tenant_used{tenant="blue",resource="gpu"} 3.0"#,
        r#"allotter_tenant_waiting_pods{tenant="red"} 2"#,
    ] {
        scheduler.expect_page("metrics", line)?;
    }
    admin.expect_evicted(&[])?;
    scheduler.stop()
}

pub(super) fn mig(plane: &mut ControlPlane) -> Result<()> {
    const SLICE: &str = "nvidia.com/mig-3g.40gb";
    plane.write("teams.toml", "[[tenant]]\nname = 'red'\nlimit.gpu = 1")?;
    let mut scheduler = plane.scheduler("--tenants=teams.toml --listen=127.0.0.1:0")?;
    let (admin, size) =
        (&plane.admin, json!({"cpu": "8", "memory": "64Gi", "pods": "110", SLICE: "4"}));
    admin.add(
        NODES,
        [with(node("only", "8"), "status", json!({"capacity": size, "allocatable": size}))],
    )?;
    let sliced = |name| {
        with(
            pod(name, "1"),
            "spec.containers",
            json!([with(container("main", "1"), "resources.limits", json!({SLICE: 1}))]),
        )
    };
    ["red/x", "red/y"].into_iter().try_for_each(|name| admin.run(sliced(name), "only"))?;
    admin.submit([sliced("red/z")])?;
    admin.expect_waiting("red/z", "of its limit of 1 gpu")?;
    scheduler
        .expect_page("metrics", r#"allotter_tenant_used{tenant="red",resource="gpu"} 0.856"#)?;
    scheduler.expect_page("metrics", "allotter_wait_seconds_count 2")?;
    scheduler.stop()
}

pub(super) fn files(plane: &mut ControlPlane) -> Result<()> {
    plane.write("teams.toml", TEAMS)?;
    plane.admin.add(NODES, [node("only", "8")])?;
    book(plane, 4, -60, "owner = 'red'")?;
    let mut scheduler = plane.scheduler("--tenants=teams.toml --reservations=booked.toml")?;
    let admin = &plane.admin;
    let owner = |name| gpu_pod(name, 1, "reservation=booked time-limit=10m");
    admin.submit([owner("blue/thief")])?;
    admin.expect_waiting("blue/thief", "Refused: reservation \"booked\" is for tenant \"red\"")?;

    plane.write("teams.toml", &TEAMS.replace("gpu = 7", "gpu = many"))?;
    scheduler.wait_for_line("warning: teams.toml: line 6")?;
    admin.run(owner("crimson/owner"), "only")?;
    plane.write("teams.toml", &TEAMS.replace("['crimson']", "['crimson', 'default']"))?;
    admin.run(owner("newcomer"), "only")?;
    book(plane, 4, -60, "owner = 'blue'")?;
    admin.expect_bound("blue/thief", "only")?;
    scheduler.stop()
}
