//! Crashes in mid-run. Each must end with every pod that fits bound, and no node over-committed.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::client::Client;
use super::control_plane::ControlPlane;
use super::objects::{NODES, PODS, explanation, node, node_of, pod};
use super::process::wait_for;

const NODE_COUNT: usize = 40;
const CPUS: u32 = 16;

/// They fit with room to spare, and come before the crash.
const EARLY: Range<usize> = 0..250;
/// They overflow the cluster, and come after it.
const LATE: Range<usize> = 250..340;

pub(super) fn killed(plane: &mut ControlPlane) -> Result<()> {
    begin(&plane.admin)?;
    let mut first = plane.scheduler("--lease-duration=6s")?;
    first.wait_for_line("bind ")?;
    first.kill();
    let second = plane.scheduler("")?;
    finish(&plane.admin)?;
    second.stop()
}

pub(super) fn server_restart(plane: &mut ControlPlane) -> Result<()> {
    // The short lease is likely to run out during the outage; the long one leaves the watches to recover.
    for flags in ["--lease-duration=3s", "--lease-duration=1h"] {
        plane.clear()?;
        begin(&plane.admin)?;
        let mut scheduler = plane.scheduler(flags)?;
        scheduler.wait_for_line("bind ")?;
        plane.restart_server()?;
        finish(&plane.admin)?;
        scheduler.stop()?;
    }
    Ok(())
}

pub(super) fn two_replicas(plane: &mut ControlPlane) -> Result<()> {
    // So long that only a release can explain a change of leader.
    let flags = "--lease-duration=1h --listen=127.0.0.1:0";
    let mut leader = plane.scheduler(flags)?;
    leader.wait_for_line("leading")?;
    let mut standby = plane.scheduler(flags)?;
    standby.expect_page("readyz", "ok")?;
    leader.expect_page("healthz", "ok")?;
    leader.expect_page("metrics", "allotter_leader 1")?;

    begin(&plane.admin)?;
    leader.wait_for_line("bind ")?;
    standby.expect_page("metrics", "allotter_leader 0")?;
    ensure!(!standby.log()?.contains("bind "), "both replicas bind");
    leader.stop()?;
    let waiting = finish(&plane.admin)?;
    standby.expect_page("metrics", &format!("allotter_waiting_pods {waiting}"))?;
    standby.stop()
}

fn begin(admin: &Client) -> Result<()> {
    let nth = |number| (NODES.to_owned(), node(&format!("node-{number}"), &CPUS.to_string()));
    admin.create_many(0..NODE_COUNT, nth)?;
    add_pods(admin, EARLY)
}

fn add_pods(admin: &Client, numbers: Range<usize>) -> Result<()> {
    let nth = |number: usize| pod(&format!("pod-{number}"), &(1 + number % 3).to_string());
    admin.create_many(numbers, |number| (PODS.to_owned(), nth(number)))
}

/// Returns how many pods are left waiting.
fn finish(admin: &Client) -> Result<usize> {
    add_pods(admin, LATE)?;
    wait_for("every pod to be bound, or to fit nowhere and say so", || {
        let (mut used, mut waiting) = (BTreeMap::<_, u32>::new(), Vec::new());
        let pods = admin.list(PODS)?;
        for pod in &pods {
            let cpus = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str();
            let cpus: u32 = cpus.context("a pod has no request")?.parse()?;
            match node_of(pod) {
                Some(node) => *used.entry(node).or_default() += cpus,
                None => waiting.push((cpus, explanation(pod).map(|(_, message)| message))),
            }
        }
        ensure!(used.values().all(|&cpus| cpus <= CPUS), "a node is over-committed: {used:?}");
        let least = used.values().min().filter(|_| used.len() == NODE_COUNT).unwrap_or(&0);
        let is_stuck = |&(cpus, why): &(u32, Option<&str>)| {
            least + cpus > CPUS && why.is_some_and(|why| why.contains("short of cpu"))
        };
        Ok(waiting.iter().all(is_stuck).then_some(waiting.len()))
    })
}
