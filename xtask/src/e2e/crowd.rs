//! How soon a pod that fits is bound while thousands wait that cannot, by kube-scheduler and by `allotter kube`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write, stdout};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Setup;
use super::bench::{NODE_COUNT, kube_scheduler};
use super::client::Client;
use super::control_plane::ControlPlane;
use super::objects::{NODES, PODS, container, explanation, name_of, node, pod, with};
use super::process::Process;

const POD_COUNT: usize = 5000;

/// Pods that fit are sent so far apart, and so many in each phase.
const PAUSE: Duration = Duration::from_millis(500);
const PROBES: usize = 9;

/// How long a scheduler gets to work through the crowd.
const LONGEST_START: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Copy)]
enum Crowd {
    TooLarge,
    AntiAffinity,
    HostPort,
}

struct Figures {
    /// From the creation to the bind of a pod like the crowd's in priority, just after the scheduler's start; `LONGEST_START` if that has not come.
    first: Duration,
    /// The median from a pod's creation to its bind, after that and after a cordon. Their priority lets them pass the crowd.
    next: Duration,
    cordoned: Duration,
    /// Conditions that the cordon rewrote.
    writes: usize,
}

pub(super) fn compare(setup: &Setup) -> Result<()> {
    writeln!(
        stdout(),
        "{POD_COUNT} pods that cannot start, on {NODE_COUNT} nodes; a bind is waited for a minute at most\n"
    )?;
    writeln!(
        stdout(),
        "{:40}{:>10}{:>16}{:>8}   target",
        "",
        "allotter",
        "kube-scheduler",
        "ratio"
    )?;
    for crowd in [Crowd::TooLarge, Crowd::AntiAffinity, Crowd::HostPort] {
        let theirs = measure(setup, crowd, |plane| kube_scheduler(plane, "allotter"))?;
        let ours = measure(setup, crowd, |plane| plane.scheduler("--queue=easy"))?;
        let rows = [
            ("first bind", ours.first, theirs.first),
            ("later binds", ours.next, theirs.next),
            ("after a cordon", ours.cordoned, theirs.cordoned),
        ];
        for (name, ours, theirs) in rows {
            let (name, [ours, theirs]) = (
                format!("{crowd:?}: {name}, ms"),
                [ours, theirs].map(|time| 1000.0 * time.as_secs_f64()),
            );
            writeln!(
                stdout(),
                "{name:40}{ours:10.1}{theirs:16.1}{:8.3}   at most 2",
                ours / theirs
            )?;
        }
        writeln!(
            stdout(),
            "{:40}{:10}{:16}",
            format!("{crowd:?}: writes for a cordon"),
            ours.writes,
            theirs.writes
        )?;
    }
    Ok(())
}

impl Crowd {
    fn member(self, name: &str) -> Value {
        let ports = json!([{"containerPort": 80, "hostPort": 80}]);
        match self {
            Self::TooLarge => pod(name, "64"),
            Self::AntiAffinity => with(pod(name, "1"), "metadata.labels", json!({"app": "web"})),
            Self::HostPort => with(
                pod(name, "1"),
                "spec.containers",
                json!([with(container("main", "1"), "ports", ports)]),
            ),
        }
    }

    /// What keeps the crowd off a node.
    fn resident(self, name: &str) -> Value {
        let against =
            "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution";
        let web = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}]);
        let resident = match self {
            Self::TooLarge => pod(name, "1"),
            Self::AntiAffinity => with(pod(name, "1"), against, web),
            Self::HostPort => self.member(name),
        };
        with(resident, "spec.nodeName", json!(name))
    }
}

fn measure(
    setup: &Setup,
    crowd: Crowd,
    start: impl Fn(&mut ControlPlane) -> Result<Process>,
) -> Result<Figures> {
    let mut plane = ControlPlane::start(setup)?;
    let admin = &plane.admin;
    admin.create_many(0..NODE_COUNT, |number| {
        (NODES.to_owned(), node(&format!("node-{number}"), "32"))
    })?;
    admin.create_many(0..NODE_COUNT, |number| {
        (PODS.to_owned(), crowd.resident(&format!("node-{number}")))
    })?;
    admin.create_many(0..POD_COUNT, |number| {
        (PODS.to_owned(), crowd.member(&format!("crowd-{number}")))
    })?;

    let (scheduler, began) = (start(&mut plane)?, Instant::now());
    let admin = &plane.admin;
    let first = probe(admin, pod("first", "1"))?;
    while began.elapsed() < LONGEST_START && conditions(admin)?.len() < POD_COUNT {
        sleep(10 * PAUSE);
    }
    let (next, before) = (median(admin, "next")?, conditions(admin)?);
    admin.patch(&format!("{NODES}/node-0"), &json!({"spec": {"unschedulable": true}}))?;
    let cordoned = median(admin, "cordoned")?;
    sleep(20 * PAUSE);
    let writes = conditions(admin)?
        .iter()
        .filter(|&(name, version)| before.get(name).is_some_and(|old| old != version))
        .count();
    ensure!(!scheduler.log()?.contains("the lease is lost"), "the lease was lost");
    Ok(Figures { first, next, cordoned, writes })
}

/// The versions of the pods that say why they wait.
fn conditions(admin: &Client) -> Result<BTreeMap<String, String>> {
    let pods = admin.list(PODS)?;
    let explained = pods.iter().filter(|pod| explanation(pod).is_some());
    Ok(explained
        .map(|pod| (name_of(pod), pod["metadata"]["resourceVersion"].to_string()))
        .collect())
}

fn median(admin: &Client, name: &str) -> Result<Duration> {
    let times = (0..PROBES).map(|number| {
        sleep(PAUSE);
        probe(
            admin,
            with(pod(&format!("{name}-{number}"), "1"), "spec.priorityClassName", json!("high")),
        )
    });
    let mut times = times.collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[PROBES / 2])
}

/// Creates a pod that fits, and returns how long it took to be bound.
fn probe(admin: &Client, pod: Value) -> Result<Duration> {
    let (name, seconds) = (name_of(&pod), LONGEST_START.as_secs());
    let path = format!(
        "{PODS}?watch=true&timeoutSeconds={seconds}&fieldSelector=spec.nodeName!%3D,metadata.name%3D{name}"
    );
    let mut binds =
        BufReader::new(admin.send("GET", &path, "json", "")?.into_body().into_reader()).lines();
    let began = Instant::now();
    admin.submit([pod])?;
    Ok(binds.next().transpose()?.map_or(LONGEST_START, |_| began.elapsed()))
}
