//! Binds one backlog three times, each on a new control plane: by kube-scheduler, by `allotter kube`,
//! and by a client that decides nothing, which shows what the API server can take.

use std::fs;
use std::io::{BufRead, BufReader, Write as _, stdout};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;

use super::claims::{DEVICE_CLAIMS, SLICES, bare_node, claiming, device_claim, gpu, slice};
use super::client::Client;
use super::control_plane::ControlPlane;
use super::objects::{NODES, PODS, node, pod};
use super::process::{Process, wait_for};
use super::{Setup, crowd};

pub(super) const NODE_COUNT: usize = 1500;

struct Backlog {
    nodes: usize,
    pods: usize,
    /// Whether each pod claims one of its node's eight GPUs.
    has_claims: bool,
}

const PLAIN: Backlog = Backlog { nodes: NODE_COUNT, pods: 4000, has_claims: false };
const CLAIMS: Backlog = Backlog { nodes: 500, pods: 2000, has_claims: true };

struct Figures {
    pods_per_second: f64,
    cpu_ms_per_pod: f64,
    memory_mib: f64,
}

pub(super) fn run(setup: &Setup, wanted: &str) -> Result<()> {
    match wanted {
        "" => ["backlog", "claims", "crowd"].into_iter().try_for_each(|name| run(setup, name)),
        "backlog" => compare(setup, &PLAIN),
        "claims" => compare(setup, &CLAIMS),
        "crowd" => crowd::compare(setup),
        _ => bail!("the benchmarks are `backlog`, `claims` and `crowd`"),
    }
}

fn compare(setup: &Setup, work: &Backlog) -> Result<()> {
    let Backlog { nodes, pods, has_claims } = *work;
    let load = fs::read_to_string("/proc/loadavg").context("the benchmark needs Linux")?;
    let theirs = measure(setup, work, |plane| kube_scheduler(plane, "allotter"))?;
    let ours = measure(setup, work, |plane| plane.scheduler(""))?;

    let load = load.split(' ').next().unwrap_or_default();
    let cores = thread::available_parallelism()?;
    writeln!(
        stdout(),
        "{pods} pods on {nodes} nodes; {cores} cores, with a load of {load} at the start\n"
    )?;
    writeln!(
        stdout(),
        "{:18}{:>10}{:>16}{:>8}   target",
        "",
        "allotter",
        "kube-scheduler",
        "ratio"
    )?;
    let rows = [
        ("pods a second", ours.pods_per_second, theirs.pods_per_second, "at least 1"),
        (
            "CPU ms a pod",
            ours.cpu_ms_per_pod,
            theirs.cpu_ms_per_pod,
            if has_claims { "at most 0.20" } else { "at most 0.10" },
        ),
        (
            "peak memory, MiB",
            ours.memory_mib,
            theirs.memory_mib,
            if has_claims { "" } else { "at most 0.33" },
        ),
    ];
    for (name, ours, theirs, target) in rows {
        writeln!(stdout(), "{name:18}{ours:10.2}{theirs:16.2}{:8.3}   {target}", ours / theirs)?;
    }
    if has_claims {
        return Ok(());
    }
    let ceiling = bare_binds(setup, work)?;
    let share = 100.0 * ours.pods_per_second / ceiling;
    writeln!(
        stdout(),
        "\nThe API server takes {ceiling:.0} bare binds a second; allotter reaches {share:.0}% of that.\n"
    )?;
    Ok(())
}

/// A control plane with every node there, and every pod pending.
fn backlog(setup: &Setup, work: &Backlog) -> Result<ControlPlane> {
    let plane = ControlPlane::start(setup)?;
    let (admin, host) = (&plane.admin, |number| format!("node-{number}"));
    let make_node = if work.has_claims { bare_node } else { node };
    admin
        .create_many(0..work.nodes, |number| (NODES.to_owned(), make_node(&host(number), "32")))?;
    if work.has_claims {
        admin.create_many(0..work.nodes, |number| {
            (SLICES.to_owned(), slice(&host(number), (0..8).map(gpu)))
        })?;
        admin.create_many(0..work.pods, |number| {
            (DEVICE_CLAIMS.to_owned(), device_claim(&format!("pod-{number}"), json!({})))
        })?;
    }
    admin.create_many(0..work.pods, |number| {
        let name = format!("pod-{number}");
        let pod = pod(&name, ["500m", "1", "2", "4"][number % 4]);
        (PODS.to_owned(), if work.has_claims { claiming(pod, &name) } else { pod })
    })?;
    Ok(plane)
}

/// Gives an item for each pod as it is bound.
fn binds(admin: &Client) -> Result<impl Iterator<Item = std::io::Result<String>> + use<>> {
    let path = format!("{PODS}?watch=true&fieldSelector=spec.nodeName!%3D");
    Ok(BufReader::new(admin.send("GET", &path, "json", "")?.into_body().into_reader()).lines())
}

/// Waits for the binds after the first, and returns how many came a second.
fn rate(binds: impl Iterator<Item = std::io::Result<String>>, work: &Backlog) -> Result<f64> {
    let (began, mut count) = (Instant::now(), 0);
    for event in binds.take(work.pods - 1) {
        count += usize::from(event?.starts_with(r#"{"type":"ADDED""#));
    }
    ensure!(count == work.pods - 1, "only {} pods were seen to be bound", count + 1);
    Ok(count as f64 / began.elapsed().as_secs_f64())
}

/// Time and CPU count from the first bind, which leaves out the scheduler's start.
fn measure(
    setup: &Setup,
    work: &Backlog,
    start: impl Fn(&mut ControlPlane) -> Result<Process>,
) -> Result<Figures> {
    let mut plane = backlog(setup, work)?;
    let mut binds = binds(&plane.admin)?;
    let scheduler = start(&mut plane)?;
    binds.next().context("nothing was bound")??;
    let cpu_before = scheduler.cpu_time()?;
    let pods_per_second = rate(binds, work)?;
    // Events come after the binds, and are part of the cost.
    wait_for("the events", || Ok((count_events(&plane.admin)? >= work.pods).then_some(())))?;
    let cpu = scheduler.cpu_time()?.saturating_sub(cpu_before);
    let cpu_ms_per_pod = 1000.0 * cpu.as_secs_f64() / (work.pods - 1) as f64;
    Ok(Figures { pods_per_second, cpu_ms_per_pod, memory_mib: scheduler.peak_memory()? })
}

fn count_events(admin: &Client) -> Result<usize> {
    let first = admin.get("/api/v1/namespaces/default/events?limit=1")?;
    Ok(first["metadata"]["remainingItemCount"].as_u64().map_or(0, |rest| rest + 1).try_into()?)
}

/// With its default plugins, no client limits to speak of, and credentials that are never throttled.
pub(super) fn kube_scheduler(plane: &ControlPlane, name: &str) -> Result<Process> {
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "admin.kubeconfig", "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": false},
        "profiles": [{"schedulerName": name}],
    });
    fs::write(plane.folder.join("scheduler.json"), config.to_string())?;
    let mut command = plane.program("kube-scheduler");
    command.args(["--config=scheduler.json", "--secure-port=0"]);
    Process::start(&mut command, plane.folder.join("kube-scheduler.log"))
}

fn bare_binds(setup: &Setup, work: &Backlog) -> Result<f64> {
    let plane = backlog(setup, work)?;
    let mut binds = binds(&plane.admin)?;
    let nth = |number| {
        let (name, node) = (format!("pod-{number}"), format!("node-{}", number % work.nodes));
        (
            format!("{PODS}/{name}/binding"),
            json!({"metadata": {"name": name}, "target": {"name": node}}),
        )
    };
    thread::scope(|scope| {
        let sender = scope.spawn(|| plane.admin.create_many(0..work.pods, nth));
        binds.next().context("nothing was bound")??;
        let rate = rate(binds, work);
        sender.join().map_err(|_| anyhow!("a thread panicked"))?.and(rate)
    })
}
