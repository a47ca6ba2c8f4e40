//! `--schedule`: one CSV row for each run of a task, and for each size if its containers differ.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::Path;

use allotter::cluster::{Allocation, StopCause};
use allotter::placement::Site;
use allotter::sim::Job;
use allotter::{Cluster, GPU, Time};
use anyhow::Result;

use crate::output::CsvFile;
use crate::text;

/// The last is left out of a log with no dependencies, where it would only repeat `submit_s`.
const COLUMNS: [&str; 17] = [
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
    "recorded_wait_s",
    "ready_s",
];

pub(super) struct Schedule {
    file: CsvFile,
    /// How many of the columns it has.
    width: usize,
}

impl Schedule {
    pub(super) fn create(path: &Path, has_dependencies: bool) -> Result<Self> {
        let width = COLUMNS.len() - usize::from(!has_dependencies);
        Ok(Self { file: CsvFile::create(path, &COLUMNS[..width])?, width })
    }

    pub(super) fn add(
        &mut self,
        job: Option<&Job>,
        allocation: &Allocation,
        start: Time,
        stopped: Option<StopCause>,
        cluster: &Cluster,
    ) {
        let request = allocation.request();
        let seconds = |time: Time| time.as_secs_f64().to_string();
        let label = job.map_or_else(|| "executor".to_owned(), |job| job.label().to_string());
        let ready = job.filter(|_| self.width == COLUMNS.len()).and_then(Job::ready_time);
        let ready = ready.map(seconds).unwrap_or_default();
        // Tasks are one container on each node, whose size goes by their number.
        let size_of = |site: &Site| (site.part(), Reverse(site.tasks()));
        for (index, Reverse(tasks)) in
            allocation.sites().iter().map(size_of).collect::<BTreeSet<_>>()
        {
            let sites =
                allocation.sites().iter().filter(|site| size_of(site) == (index, Reverse(tasks)));
            let part = &request.parts()[index];
            let size = part.size().saturating_mul(tasks.into());
            let row: [&str; COLUMNS.len()] = [
                job.and_then(|job| job.part_name(index)).unwrap_or(&label),
                &seconds(job.map_or(start, Job::submit_time)),
                &seconds(start),
                &seconds(cluster.now()),
                &text::nodes(sites.clone(), cluster).collect::<Vec<_>>().join(" "),
                &sites
                    .filter(|_| part.devices() > 0)
                    .map(text::cards)
                    .collect::<Vec<_>>()
                    .join(" "),
                &request.tier().to_string(),
                match stopped {
                    None if job.is_some_and(Job::never_started) => "unrecorded",
                    None => "finished",
                    Some(StopCause::Preempted { .. }) => "preempted",
                    Some(_) => "interrupted",
                },
                &size.cpu().to_string(),
                &size.memory().to_string(),
                &size.get(GPU).to_string(),
                request.tenant().unwrap_or_default(),
                request.user().unwrap_or_default(),
                job.and_then(Job::account).unwrap_or_default(),
                job.and_then(Job::partition).unwrap_or_default(),
                &job.and_then(Job::recorded_wait)
                    .map(|wait| wait.as_secs_f64().to_string())
                    .unwrap_or_default(),
                &ready,
            ];
            self.file.row(&row[..self.width]);
        }
    }

    pub(super) fn finish(self) -> Result<()> {
        self.file.finish()
    }
}
