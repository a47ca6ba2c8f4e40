//! What Slurm counts of a job: its trackable resources, and the job itself.

use std::ops::{Index, IndexMut};

use crate::request::{GPU, SLOTS_PER_DEVICE};
use crate::sim::Job;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Jobs,
    Cpu,
    /// In MiB.
    Memory,
    Node,
    Gpu,
    Billing,
}

impl Kind {
    pub(crate) const ALL: [Self; 6] =
        [Self::Jobs, Self::Cpu, Self::Memory, Self::Node, Self::Gpu, Self::Billing];

    /// As Slurm spells it.
    pub(crate) fn name(self) -> &'static str {
        ["jobs", "cpu", "mem", "node", "gres/gpu", "billing"][self as usize]
    }
}

/// A value for each kind.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Tres<T>([T; Kind::ALL.len()]);

impl<T: Copy> Tres<T> {
    pub(super) fn zip(self, other: Self, combine: impl Fn(T, T) -> T) -> Self {
        Self(std::array::from_fn(|kind| combine(self.0[kind], other.0[kind])))
    }
}

impl Tres<u64> {
    pub(super) fn of(job: &Job) -> Self {
        let total = job.request().total();
        let (cpus, gpus) =
            (total.cpu().div_ceil(1000), total.get(GPU) / u64::from(SLOTS_PER_DEVICE));
        let billing = job.billing.map_or(cpus, u64::from);
        Self([1, cpus, total.memory() >> 20, job.request().gang().into(), gpus, billing])
    }
}

impl<T> Index<Kind> for Tres<T> {
    type Output = T;

    fn index(&self, kind: Kind) -> &T {
        &self.0[kind as usize]
    }
}

impl<T> IndexMut<Kind> for Tres<T> {
    fn index_mut(&mut self, kind: Kind) -> &mut T {
        &mut self.0[kind as usize]
    }
}
