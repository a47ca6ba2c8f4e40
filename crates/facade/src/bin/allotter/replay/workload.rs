//! What a replay plays: a log or a generated workload, and its cluster.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use allotter::sim::{Job, Service};
use allotter::trace::{Generator, read_swf};
use allotter::{Cluster, Placement};
use anyhow::{Context, Result, ensure};

use super::Args;
use crate::policies::PlacementName;

/// Enough generated jobs to show their mix.
const GENERATED_SAMPLE: usize = 2000;

pub(super) struct Workload {
    pub(super) name: String,
    pub(super) cluster: Cluster,
    pub(super) services: Vec<Service>,
    pub(super) skipped: BTreeMap<&'static str, u64>,
    pub(super) tasks: u64,
    /// The Unix time of its time zero, in seconds.
    pub(super) unix_start: Option<i64>,
    source: Source,
}

enum Source {
    Read(Vec<Job>),
    Generated(Generator),
}

impl Workload {
    pub(super) fn load(args: &Args) -> Result<Self> {
        if let Some(path) = &args.trace {
            return Self::read(path).with_context(|| path.display().to_string());
        }
        let tasks = args.generated.generate_tasks;
        let generator =
            Generator::new(args.seed).with_nodes(args.generated.generate_nodes).with_tasks(tasks);
        Ok(Self {
            name: format!("generated workload (seed {})", args.seed),
            cluster: generator.cluster(),
            services: generator.services().collect(),
            skipped: BTreeMap::new(),
            tasks,
            unix_start: None,
            source: Source::Generated(generator),
        })
    }

    pub(super) fn is_generated(&self) -> bool {
        matches!(self.source, Source::Generated(_))
    }

    pub(super) fn jobs(&self) -> Box<dyn Iterator<Item = Job> + '_> {
        match &self.source {
            Source::Read(jobs) => Box::new(jobs.iter().cloned()),
            Source::Generated(generator) => Box::new(generator.jobs()),
        }
    }

    pub(super) fn placement(&self, name: PlacementName) -> Placement {
        match &self.source {
            Source::Read(jobs) => name.build(&self.cluster, jobs.iter().map(Job::request)),
            Source::Generated(generator) => {
                let sample: Vec<_> = generator.jobs().take(GENERATED_SAMPLE).collect();
                name.build(&self.cluster, sample.iter().map(Job::request))
            }
        }
    }

    fn read(path: &Path) -> Result<Self> {
        let trace = read_swf(File::open(path)?)?;
        ensure!(!trace.nodes.is_empty(), "it has no `; MaxProcs:` line to give the machine's size");
        let mut cluster = Cluster::new(allotter::schema());
        for node in trace.nodes {
            cluster.add_node(node)?;
        }
        Ok(Self {
            name: path.display().to_string(),
            cluster,
            services: Vec::new(),
            skipped: trace.skipped,
            tasks: trace.jobs.iter().map(|job| u64::from(job.tasks())).sum(),
            unix_start: trace.unix_start,
            source: Source::Read(trace.jobs),
        })
    }
}
