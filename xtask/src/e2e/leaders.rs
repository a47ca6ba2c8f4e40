//! What outlasts a leader, and an upgrade.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::control_plane::{CONFIG_MAPS, ControlPlane};
use super::objects::{NODES, explanation, gpu_pod, node};
use super::process::wait_for;
use super::reservations::book;

/// Waits until the state has been written twice more, since the first write may have been under way.
fn await_save(plane: &ControlPlane) -> Result<()> {
    let stored = || {
        plane
            .admin
            .get(&format!("{CONFIG_MAPS}/allotter-state"))
            .ok()
            .map(|mut map| map["binaryData"].take())
            .filter(serde_json::Value::is_object)
    };
    (0..2).try_for_each(|_| {
        let before = stored();
        wait_for("the state", || Ok(stored().filter(|now| Some(now) != before.as_ref()))).map(drop)
    })
}

/// The agent's two waves would be one, and later, on the nodes that the second leader finds.
pub(super) fn remembers(plane: &mut ControlPlane) -> Result<()> {
    const FLAGS: &str = "--tenants=teams.toml --reservations=booked.toml --lease-duration=2s";
    let began = Timestamp::from_second(Timestamp::now().as_second())?;
    let [start, deadline] = [24, 32].map(|hours| began + SignedDuration::from_hours(hours));
    let stage = "{ resources.gpu = 4, count = 2, duration = '2h' }";
    plane.write("booked.toml", &format!("[[reservation]]\nid = 'a'\nagent = 'latest'\nstart = '{start}'\ndeadline = '{deadline}'\nstage = [{stage}]"))?;
    plane.write("teams.toml", "half_life = '1d'")?;
    plane.admin.add(NODES, [node("a", "8")])?;
    let mut first = plane.scheduler(FLAGS)?;
    let opening = |plane: &ControlPlane, name| {
        plane.admin.submit([gpu_pod(name, 1, "reservation=a time-limit=1m")])?;
        plane.admin.expect_waiting(name, "it is expected to start at")?;
        let message = explanation(&plane.admin.pod(name)?).map(|(_, message)| message.to_owned());
        plane.admin.remove(name).map(|()| message)
    };
    let chosen = opening(plane, "early")?;
    plane.admin.run(gpu_pod("red/first", 4, "time-limit=1h"), "a")?;
    await_save(plane)?;
    first.kill();

    plane.admin.remove("red/first")?;
    plane.admin.add(NODES, [node("b", "0")])?;
    plane.admin.submit(["red/next", "blue/next"].map(|name| gpu_pod(name, 4, "time-limit=1h")))?;
    let second = plane.scheduler(FLAGS)?;
    plane.admin.expect_bound("blue/next", "a")?;
    let kept = opening(plane, "late")?;
    ensure!(kept == chosen, "{chosen:?} has become {kept:?}");
    second.stop()
}

pub(super) fn bad_file(plane: &mut ControlPlane) -> Result<()> {
    const FLAGS: &str = "--reservations=booked.toml --listen=127.0.0.1:0";
    let health = |value: u8| format!(r#"allotter_file_valid{{file="reservations"}} {value}"#);
    plane.admin.add(NODES, [node("only", "8")])?;
    book(plane, 4, -60, "")?;
    let mut first = plane.scheduler(FLAGS)?;
    first.wait_for_line("reservation \"booked\" is held")?;
    first.expect_page("metrics", &health(1))?;
    plane.write("booked.toml", "[[reservation")?;
    first.expect_page("metrics", &health(0))?;
    first.stop()?;

    let mut second = plane.scheduler(FLAGS)?;
    second.wait_for_line("warning: booked.toml: line 1")?;
    second.expect_page("metrics", &health(0))?;
    plane.admin.submit([gpu_pod("rival", 1, "")])?;
    plane.admin.expect_waiting("rival", "reservations leave too little gpu")?;
    plane.write("booked.toml", "")?;
    plane.admin.expect_bound("rival", "only")?;
    second.expect_page("metrics", &health(1))?;
    second.stop()
}

pub(super) fn manifest_again(plane: &mut ControlPlane) -> Result<()> {
    let data = json!({"reservations.toml": "# The operator's bookings."});
    plane.admin.create(CONFIG_MAPS, &json!({"metadata": {"name": "allotter"}, "data": data}))?;
    plane.apply("allotter.yaml")?;
    ensure!(
        plane.admin.get(&format!("{CONFIG_MAPS}/allotter"))?["data"] == data,
        "the bookings are lost"
    );
    let deployment = plane.admin.get("/apis/apps/v1/namespaces/allotter/deployments/allotter")?;
    let sources = &deployment["spec"]["template"]["spec"]["volumes"][0]["projected"]["sources"];
    ensure!(
        sources[1]["configMap"]["name"] == "allotter",
        "the operator's files are not mounted last: {sources}"
    );
    Ok(())
}
