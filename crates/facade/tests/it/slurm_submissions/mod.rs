//! `allotter replay FOLDER` with what users give `sbatch`. `cargo xtask slurm` checks the same rules against real Slurm; these tests ask what if.

mod cases;
mod promises;
mod settings;

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Deserialize;

use crate::command::Folder;

const QOS: &str = "Name|Priority|Preempt\nnormal|10|\nhigh|100|low\nlow|0|\n";
const PREEMPTS: &str =
    "PreemptType = preempt/qos\nPreemptMode = REQUEUE\nAuthInfo = cred_expire=9\n";

/// A row of `sacct`. Its times are in seconds, and each of its CPUs comes with 1 MiB.
#[derive(Debug, Clone)]
struct Row {
    id: String,
    user: &'static str,
    qos: &'static str,
    partition: &'static str,
    reservation: &'static str,
    submit: u32,
    eligible: u32,
    start: Option<u32>,
    end: Option<u32>,
    limit: u32,
    state: &'static str,
    hosts: &'static str,
    nodes: u32,
    cpus: u32,
    asked_cpus: Option<u32>,
    constraint: &'static str,
    /// `None` for no submit line.
    options: Option<String>,
}

/// It started at once, and its limit is ten minutes.
fn row(id: impl Into<String>, submit: u32, run: u32, cpus: u32, options: &str) -> Row {
    Row {
        id: id.into(),
        user: "u1",
        qos: "normal",
        partition: "all",
        reservation: "",
        submit,
        eligible: submit,
        start: Some(submit),
        end: Some(submit + run),
        limit: 600,
        state: "COMPLETED",
        hosts: "n1",
        nodes: 1,
        cpus,
        asked_cpus: None,
        constraint: "",
        options: Some(options.into()),
    }
}

impl Row {
    /// It became eligible at `time`, and started then.
    fn held_until(self, time: u32) -> Self {
        let end = self.end.map(|end| end + time - self.submit);
        Self { eligible: time, start: Some(time), end, ..self }
    }

    /// It waited until it was `cancelled`, or still does.
    fn unstarted(self, cancelled: Option<u32>) -> Self {
        let state = if cancelled.is_some() { "CANCELLED by 0" } else { "PENDING" };
        Self { start: None, end: cancelled, state, hosts: "None assigned", ..self }
    }
}

fn date(second: u32) -> String {
    format!("2024-03-01T{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60)
}

/// Nodes have four CPUs. The first is also the partition `first`, and has the feature `old` and two FPGAs.
fn site(nodes: u32, settings: &str, rows: &[Row]) -> Folder {
    let mut jobs = "JobID\tUser\tAccount\tQOS\tPartition\tReservation\tSubmit\tEligible\tStart\tEnd\tTimelimit\tState\tNodeList\tReqTRES\tAllocTRES\tConstraints\tSubmitLine\n".to_owned();
    for row in rows {
        let Row {
            id,
            user,
            qos,
            partition,
            reservation,
            state,
            hosts,
            nodes,
            cpus,
            constraint,
            ..
        } = row;
        let times = [Some(row.submit), Some(row.eligible), row.start, row.end];
        let times = times.map(|time| time.map_or("Unknown".into(), date)).join("\t");
        let [asked, given] = [row.asked_cpus.unwrap_or(*cpus), *cpus]
            .map(|cpus| format!("cpu={cpus},mem={cpus}M,node={nodes}"));
        let (given, limit) = (row.start.map_or("", |_| &given), row.limit / 60);
        let line = row
            .options
            .as_ref()
            .map(|options| format!("sbatch {options} job.sh"))
            .unwrap_or_default();
        writeln!(jobs, "{id}\t{user}\ta\t{qos}\t{partition}\t{reservation}\t{times}\t{limit}:00\t{state}\t{hosts}\t{asked}\t{given}\t{constraint}\t{line}").unwrap();
    }
    let node = |number| {
        let own = if number == 1 {
            "all,first AvailableFeatures=old Gres=fpga:2"
        } else {
            "all,rest AvailableFeatures=new"
        };
        format!("NodeName=n{number} CPUTot=4 RealMemory=1000 State=IDLE Partitions={own}")
    };
    Folder::new()
        .with("jobs.txt", jobs)
        .with("nodes.txt", (1..=nodes).map(node).collect::<Vec<_>>().join("\n"))
        .with("config.txt", format!("SchedulerType = sched/backfill\n{settings}"))
        .with("qos.txt", QOS)
}

/// A row of the schedule.
#[derive(Debug, Deserialize)]
struct Run {
    job: String,
    start_s: f64,
    end_s: f64,
    node: String,
    outcome: String,
    cpu_milli: u32,
    user: String,
}

fn runs(site: &Folder, flags: &str) -> Vec<Run> {
    site.json(&format!("replay . --schedule out.csv {flags}"));
    csv::Reader::from_path(site.path("out.csv"))
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

/// Such as `1: 0 on n1, 40 on n2; 2: 10 on n1`.
fn starts(site: &Folder, flags: &str) -> String {
    let mut jobs = BTreeMap::<_, Vec<_>>::new();
    for Run { job, start_s, node, .. } in runs(site, flags) {
        jobs.entry(job).or_default().push(format!("{start_s} on {node}"));
    }
    jobs.iter()
        .map(|(job, runs)| format!("{job}: {}", runs.join(", ")))
        .collect::<Vec<_>>()
        .join("; ")
}
