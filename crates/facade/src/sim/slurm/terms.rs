//! What a Slurm job was submitted with, beyond its request.

use std::sync::Arc;

/// Many jobs have the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Terms {
    /// If it may run in several partitions: those, best first. Each has one of the request's alternatives.
    pub(crate) partitions: Vec<Arc<str>>,
    /// It is taken off the job's priority.
    pub(crate) nice: i32,
    /// The CPUs that it asked for, if it was given more. Its priority goes by these.
    pub(crate) asked_cpus: Option<u32>,
    /// Its models of card, other generic resources and licences.
    pub(crate) amounts: Vec<NamedAmount>,
    /// How many jobs each of its CPUs serves at once, if that is more than one.
    pub(crate) jobs_on_a_cpu: Option<u16>,
    /// Whether it runs again after a preemption, if it does not leave that to the site.
    pub(crate) requeues: Option<bool>,
    /// How many tasks of its array may run at once.
    pub(crate) throttle: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct NamedAmount {
    /// As in [`Kind::Named`](super::Kind::Named).
    pub(crate) name: Arc<str>,
    pub(crate) count: u64,
    /// False if the job only happened to get it.
    pub(crate) is_asked: bool,
}

impl Terms {
    pub(crate) const NONE: &Self = &Self {
        partitions: Vec::new(),
        nice: 0,
        asked_cpus: None,
        amounts: Vec::new(),
        jobs_on_a_cpu: None,
        requeues: None,
        throttle: None,
    };

    /// The thousandths of a CPU that its request has for each that Slurm gave it.
    pub(crate) fn cpu_share(&self) -> u64 {
        self.jobs_on_a_cpu.map_or(1000, |jobs| (1000 / u64::from(jobs.max(1))).max(1))
    }

    pub(crate) fn amount(&self, name: &str) -> Option<&NamedAmount> {
        self.amounts.iter().find(|amount| *amount.name == *name)
    }
}
