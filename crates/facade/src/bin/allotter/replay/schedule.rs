//! `--schedule`: one CSV row for each run of a task.

use std::path::Path;

use allotter::cluster::{Allocation, StopCause};
use allotter::placement::Site;
use allotter::sim::Job;
use allotter::{Class, Cluster, GPU, Time};
use anyhow::{Context, Result};

use crate::output::OutputFile;
use crate::text::for_csv;

const COLUMNS: [&str; 11] = [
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
];

pub(super) struct Schedule {
    writer: csv::Writer<OutputFile>,
    /// Kept for the end, because a simulation's observer cannot fail.
    outcome: csv::Result<()>,
}

impl Schedule {
    pub(super) fn create(path: &Path) -> Result<Self> {
        let mut writer = csv::Writer::from_writer(OutputFile::create(path)?);
        Ok(Self { outcome: writer.write_record(COLUMNS), writer })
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
        let node = |site: &Site| cluster.node(site.node()).map_or("", |node| node.spec().name());
        let gpus =
            |site: &Site| site.devices().iter().map(u16::to_string).collect::<Vec<_>>().join("|");
        let seconds = |time: Time| time.as_secs_f64().to_string();
        let nodes = sites.iter().map(node).collect::<Vec<_>>().join(" ");
        let row: [&str; COLUMNS.len()] = [
            &job.map_or_else(
                || "executor".to_owned(),
                |job| for_csv(&job.label().to_string()).into_owned(),
            ),
            &seconds(job.map_or(start, Job::submit)),
            &seconds(start),
            &seconds(cluster.now()),
            &for_csv(&nodes),
            &sites.iter().filter(|_| request.devices() > 0).map(gpus).collect::<Vec<_>>().join(" "),
            match (request.class(), request.reservation()) {
                (Class::Opportunistic, _) => "opportunistic",
                (Class::Guaranteed, Some(_)) => "reserved",
                (Class::Guaranteed, None) => "guaranteed",
            },
            match stopped {
                None => "finished",
                Some(StopCause::Preempted { .. }) => "preempted",
                Some(_) => "interrupted",
            },
            &request.size().cpu().to_string(),
            &request.size().memory().to_string(),
            &request.size().get(GPU).to_string(),
        ];
        if self.outcome.is_ok() {
            self.outcome = self.writer.write_record(row);
        }
    }

    pub(super) fn finish(self) -> Result<()> {
        let file = self.outcome.and_then(|()| {
            Ok(self.writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
        });
        file.context("cannot write the schedule")?.finish()
    }
}
