//! Generated jobs and nodes, and how they are written as CSV.

use std::fs;
use std::path::Path;

use anyhow::Result;

/// A job. Its times are in seconds, and its amounts are totals over its nodes.
#[derive(Debug, Default)]
pub(super) struct Job {
    pub(super) submit: u64,
    pub(super) run_time: u64,
    /// The time limit, or `None` for a job that has none.
    pub(super) limit: Option<u64>,
    pub(super) nodes: u32,
    pub(super) cpus: f64,
    pub(super) memory_mib: u32,
    pub(super) gpus: f64,
    /// The card models that it accepts, with `|` between them.
    pub(super) models: Option<&'static str>,
    /// The level, `rack` or `block`, of which one must hold all its nodes.
    pub(super) within: Option<&'static str>,
    /// The level of which one should hold all its nodes.
    pub(super) near: Option<&'static str>,
    pub(super) partition: Option<String>,
    pub(super) priority: Option<u32>,
    pub(super) is_opportunistic: bool,
    pub(super) team: Option<u32>,
    pub(super) user: Option<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Node {
    pub(super) name: String,
    pub(super) cpus: u32,
    pub(super) memory_mib: u32,
    pub(super) gpus: u32,
    pub(super) model: Option<&'static str>,
    /// How many equal groups its cards form.
    pub(super) gpu_groups: Option<u32>,
    pub(super) rack: Option<u32>,
    pub(super) block: Option<u32>,
    pub(super) partitions: Vec<String>,
}

/// A workload before it is written. The jobs are in order of submission.
#[derive(Debug)]
pub(super) struct Tables {
    pub(super) jobs: Vec<Job>,
    pub(super) nodes: Vec<Node>,
}

/// A heading, and the cell under it for a row and that row's number.
type Column<T> = (&'static str, fn(&T, usize) -> Option<String>);

const JOB_COLUMNS: &[Column<Job>] = &[
    ("id", |_, number| Some(number.to_string())),
    ("submit", |job, _| Some(job.submit.to_string())),
    ("duration", |job, _| Some(job.run_time.to_string())),
    ("limit", |job, _| Some(job.limit.map_or("unlimited".into(), |limit| limit.to_string()))),
    ("nodes", |job, _| Some(job.nodes.to_string())),
    ("cpus", |job, _| Some(job.cpus.to_string())),
    ("memory_mib", |job, _| Some(job.memory_mib.to_string())),
    ("gpus", |job, _| Some(job.gpus.to_string())),
    ("model", |job, _| job.models.map(String::from)),
    ("within", |job, _| job.within.map(String::from)),
    ("near", |job, _| job.near.map(String::from)),
    ("partition", |job, _| job.partition.clone()),
    ("priority", |job, _| job.priority.map(|priority| priority.to_string())),
    ("class", |job, _| job.is_opportunistic.then(|| "opportunistic".into())),
    ("tenant", |job, _| job.team.map(|team| format!("t{team}"))),
    ("user", |job, _| job.user.map(|user| format!("u{user}"))),
];

const NODE_COLUMNS: &[Column<Node>] = &[
    ("name", |node, _| Some(node.name.clone())),
    ("cpus", |node, _| Some(node.cpus.to_string())),
    ("memory_mib", |node, _| Some(node.memory_mib.to_string())),
    ("gpus", |node, _| Some(node.gpus.to_string())),
    ("model", |node, _| node.model.map(String::from)),
    ("gpu_groups", |node, _| node.gpu_groups.map(|groups| groups.to_string())),
    ("rack", |node, _| node.rack.map(|rack| format!("r{rack}"))),
    ("block", |node, _| node.block.map(|block| format!("b{block}"))),
    ("partition", |node, _| (!node.partitions.is_empty()).then(|| node.partitions.join("|"))),
];

impl Tables {
    /// Writes `jobs.csv` and `nodes.csv`.
    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        fs::write(folder.join("jobs.csv"), csv(&self.jobs, JOB_COLUMNS))?;
        Ok(fs::write(folder.join("nodes.csv"), csv(&self.nodes, NODE_COLUMNS))?)
    }
}

/// Columns that no row uses are left out, because the time to read them would count in a replay.
fn csv<T>(rows: &[T], columns: &[Column<T>]) -> String {
    let mut columns = columns.to_vec();
    columns
        .retain(|(_, cell)| rows.iter().zip(1..).any(|(row, number)| cell(row, number).is_some()));
    let line = |cells: Vec<String>| cells.join(",") + "\n";
    let mut text = line(columns.iter().map(|&(heading, _)| heading.into()).collect());
    for (row, number) in rows.iter().zip(1..) {
        text +=
            &line(columns.iter().map(|(_, cell)| cell(row, number).unwrap_or_default()).collect());
    }
    text
}
