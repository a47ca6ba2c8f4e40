//! One workload, in `allotter replay` and live, with the scheduler's clock set to each moment at which something happens.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::control_plane::ControlPlane;
use super::objects::{NODES, container, explanation, gpu_pod, node, node_of, with};
use super::process::wait_for;
use crate::cargo;

/// Names, CPUs and GPUs. Each has 256 GiB.
pub(super) const MACHINE: [(&str, u32, u32); 4] =
    [("a", 32, 8), ("b", 16, 4), ("c", 48, 4), ("d", 24, 0)];
const TEAMS: &str =
    "[[tenant]]\nname = 'red'\nweight = 2\nlimit.gpu = 12\n[[tenant]]\nname = 'blue'";
pub(super) const JOB_COUNT: u32 = 40;

/// Times are in seconds.
pub(super) struct Job {
    pub(super) name: String,
    tenant: &'static str,
    submit: u32,
    duration: u32,
    limit: u32,
    pub(super) cpus: u32,
    pub(super) memory_gib: u32,
    pub(super) gpus: u32,
}

#[derive(Deserialize)]
pub(super) struct Run<Seconds> {
    pub(super) job: String,
    pub(super) start_s: Seconds,
    end_s: Seconds,
    pub(super) node: String,
}

impl Job {
    /// No two jobs arrive or end at once, since live one would be seen first.
    pub(super) fn nth(number: u32) -> Self {
        let pick = |choices: &[u32], stride| {
            choices[(number * stride + number / 3) as usize % choices.len()]
        };
        let (tenant, duration) = (
            ["red", "blue", "red"][number as usize % 3],
            pick(&[900, 2400, 600, 3600, 1500], 3) + 7 * number + 1,
        );
        Self {
            name: format!("{tenant}/job-{number}"),
            tenant,
            submit: 120 * number,
            duration,
            limit: duration + pick(&[300, 1800, 600], 1),
            cpus: pick(&[2, 8, 4, 12, 1, 6], 5),
            memory_gib: pick(&[8, 96, 32, 16], 1),
            gpus: pick(&[1, 0, 4, 2, 8, 1, 3], 2),
        }
    }

    fn row(&self) -> String {
        let Self { name, tenant, submit, duration, limit, cpus, memory_gib, gpus } = self;
        format!("{name},{tenant},{submit}s,{duration}s,{limit}s,{cpus},{memory_gib}Gi,{gpus}\n")
    }

    pub(super) fn pod(&self) -> Value {
        let main = with(
            container("main", &self.cpus.to_string()),
            "resources.limits",
            json!({"nvidia.com/gpu": self.gpus}),
        );
        let main = with(main, "resources.requests.memory", json!(format!("{}Gi", self.memory_gib)));
        let pod = with(
            gpu_pod(&self.name, 0, &format!("time-limit={}s", self.limit)),
            "spec.containers",
            json!([main]),
        );
        with(pod, "spec.terminationGracePeriodSeconds", json!(0))
    }
}

pub(super) fn same_schedule(plane: &mut ControlPlane) -> Result<()> {
    let jobs: Vec<_> = (0..JOB_COUNT).map(Job::nth).collect();
    let nodes = MACHINE.map(|(name, cpus, gpus)| format!("{name},{cpus},256Gi,{gpus}\n"));
    plane.write("nodes.csv", &format!("name,cpus,memory,gpus\n{}", nodes.concat()))?;
    let rows: String = jobs.iter().map(Job::row).collect();
    plane
        .write("jobs.csv", &format!("id,tenant,submit,duration,limit,cpus,memory,gpus\n{rows}"))?;
    plane.write("teams.toml", TEAMS)?;
    for flags in ["--queue=greedy", "--queue=easy --tenants=teams.toml", "--queue=conservative"] {
        let flags = format!("{flags} --placement=best-fit");
        let runs = offline(plane, ".", &flags)?;
        live(plane, &flags, &jobs, &runs).and_then(|()| plane.clear()).context(flags)?;
    }
    Ok(())
}

/// Replays the tables in a folder.
pub(super) fn offline<Seconds: DeserializeOwned>(
    plane: &ControlPlane,
    folder: &str,
    flags: &str,
) -> Result<Vec<Run<Seconds>>> {
    let mut command = Command::new(&plane.allotter);
    let folder = plane.folder.join(folder);
    command.current_dir(&folder).args([
        "replay",
        "jobs.csv",
        "--nodes=nodes.csv",
        "--schedule=schedule.csv",
    ]);
    cargo::read(command.args(flags.split(' ')))?;
    let runs: Vec<_> = csv::Reader::from_path(folder.join("schedule.csv"))?
        .deserialize()
        .collect::<Result<_, _>>()?;
    ensure!(runs.len() == JOB_COUNT as usize, "the replay made {} runs", runs.len());
    Ok(runs)
}

pub(super) fn add_nodes(plane: &ControlPlane) -> Result<()> {
    let nodes = MACHINE.map(|(name, cpus, gpus)| {
        let size = json!({"cpu": cpus, "memory": "256Gi", "nvidia.com/gpu": gpus, "pods": 110});
        with(node(name, "0"), "status", json!({"capacity": size, "allocatable": size}))
    });
    plane.admin.add(NODES, nodes)
}

fn live(plane: &mut ControlPlane, flags: &str, jobs: &[Job], runs: &[Run<u32>]) -> Result<()> {
    add_nodes(plane)?;
    let zero = Timestamp::from_second(Timestamp::now().as_second())?;
    let scheduler = plane.scheduler_at(zero, flags)?;
    let (admin, mut starts) = (&plane.admin, BTreeMap::new());
    let moments: BTreeSet<_> =
        jobs.iter().map(|job| job.submit).chain(runs.iter().map(|run| run.end_s)).collect();
    for moment in moments {
        let mut time = zero + SignedDuration::from_secs(moment.into());
        plane.set_clock(time)?;
        runs.iter().filter(|run| run.end_s == moment).try_for_each(|run| admin.remove(&run.job))?;
        admin.submit(jobs.iter().filter(|job| job.submit == moment).map(Job::pod))?;
        for run in runs.iter().filter(|run| run.start_s == moment) {
            admin.expect_bound(&run.job, &run.node)?;
            admin.set_status(&run.job, &json!({"startTime": time.to_string()}))?;
            starts.insert(&run.job, moment);
        }
        // A condition is written only after a pass, so it shows that the pod has been tried.
        for job in jobs.iter().filter(|job| job.submit <= moment && !starts.contains_key(&job.name))
        {
            wait_for(&format!("{} to say why it waits", job.name), || {
                let pod = admin.pod(&job.name)?;
                ensure!(node_of(&pod).is_none(), "it is bound at {moment} s");
                if explanation(&pod).is_some() {
                    return Ok(Some(()));
                }
                time += SignedDuration::from_millis(10);
                plane.set_clock(time).map(|()| None)
            })?;
        }
    }
    let waited = jobs.iter().filter(|job| starts[&job.name] > job.submit).count();
    ensure!(waited > jobs.len() / 4, "only {waited} jobs waited, which shows little");
    scheduler.stop()
}
