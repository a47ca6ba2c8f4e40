//! `--schedule`: one CSV row for each run of a task.

use std::path::Path;

use allotter::cluster::{Allocation, StopCause};
use allotter::sim::Job;
use allotter::{Cluster, GPU, Time};
use anyhow::Result;

use crate::output::CsvFile;
use crate::output::text;

const COLUMNS: [&str; 15] = [
    "job",
    "submit_s",
    "start_s",
    "end_s",
    "node",
    "gpus",
    "class",
    "outcome",
    "cpu_milli",
    "memory_bytes",
    "gpu_milli",
    "tenant",
    "user",
    "account",
    "partition",
];

pub(super) struct Schedule(CsvFile);

impl Schedule {
    pub(super) fn create(path: &Path) -> Result<Self> {
        CsvFile::create(path, &COLUMNS).map(Self)
    }

    pub(super) fn add(
        &mut self,
        job: Option<&Job>,
        allocation: &Allocation,
        start: Time,
        stopped: Option<StopCause>,
        cluster: &Cluster,
    ) {
        let (request, sites) = (allocation.request(), allocation.sites());
        let seconds = |time: Time| time.as_secs_f64().to_string();
        let row: [&str; COLUMNS.len()] = [
            &job.map_or_else(|| "executor".to_owned(), |job| job.label().to_string()),
            &seconds(job.map_or(start, Job::submit_time)),
            &seconds(start),
            &seconds(cluster.now()),
            &text::nodes(sites, cluster).collect::<Vec<_>>().join(" "),
            &sites
                .iter()
                .filter(|_| request.devices() > 0)
                .map(text::cards)
                .collect::<Vec<_>>()
                .join(" "),
            &request.tier().to_string(),
            match stopped {
                None => "finished",
                Some(StopCause::Preempted { .. }) => "preempted",
                Some(_) => "interrupted",
            },
            &request.size().cpu().to_string(),
            &request.size().memory().to_string(),
            &request.size().get(GPU).to_string(),
            request.tenant().unwrap_or_default(),
            request.user().unwrap_or_default(),
            job.and_then(Job::account).unwrap_or_default(),
            job.and_then(Job::partition).unwrap_or_default(),
        ];
        self.0.row(&row);
    }

    pub(super) fn finish(self) -> Result<()> {
        self.0.finish()
    }
}
