//! What Slurm counts of a job: its trackable resources, and the job itself.

use std::fmt;
use std::sync::Arc;

use crate::request::{GPU, SLOTS_PER_DEVICE};
use crate::sim::Job;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    Jobs,
    Cpu,
    /// In MiB.
    Memory,
    Node,
    Gpu,
    Billing,
    /// A model of card, another generic resource or a licence, in lower case, such as `gres/gpu:a100`.
    Named(Arc<str>),
}

/// A value for each of some kinds.
pub(crate) type Tres<T> = Vec<(Kind, T)>;

impl Kind {
    /// `None` for what no job's record has an amount of, such as `energy`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let mut fixed = [Self::Cpu, Self::Memory, Self::Node, Self::Gpu, Self::Billing].into_iter();
        let is_named = name.starts_with("gres/") || name.starts_with("license/");
        fixed
            .find(|kind| kind.name() == name)
            .or_else(|| is_named.then(|| Self::Named(name.into())))
    }

    /// As Slurm spells it.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Jobs => "jobs",
            Self::Cpu => "cpu",
            Self::Memory => "mem",
            Self::Node => "node",
            Self::Gpu => "gres/gpu",
            Self::Billing => "billing",
            Self::Named(name) => name,
        }
    }

    /// How much of it `job` has. Tasks that may go anywhere count as one node.
    pub(super) fn of(&self, job: &Job) -> u64 {
        let (request, terms) = (job.request(), job.terms());
        match self {
            Self::Jobs => 1,
            Self::Cpu => request.total().cpu().div_ceil(terms.cpu_share()),
            Self::Memory => request.total().memory() >> 20,
            Self::Node if request.tasks().is_some() => 1,
            Self::Node => request.gang().into(),
            Self::Gpu => request.total().get(GPU) / u64::from(SLOTS_PER_DEVICE),
            Self::Billing => job.billing.map_or_else(|| Self::Cpu.of(job), u64::from),
            Self::Named(name) => terms.amount(name).map_or(0, |amount| amount.count),
        }
    }

    /// How much of it `job` has while it waits.
    pub(super) fn asked_by(&self, job: &Job) -> u64 {
        job.terms()
            .asked_cpus
            .filter(|_| *self == Self::Cpu)
            .map_or_else(|| self.of(job), u64::from)
    }

    /// Whether a limit on it can hold `job` back. One that takes any card counts towards the model that it got, but does not wait for that.
    pub(super) fn binds(&self, job: &Job) -> bool {
        !matches!(self, Self::Named(name) if job.terms().amount(name).is_some_and(|amount| !amount.is_asked))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
