//! The multifactor priority.

use resource_types::{Span, Time};

use super::{Kind, Tres};

/// The `Priority*` settings. With no weights, jobs go in order of arrival.
#[derive(Debug, Clone, Default)]
pub(crate) struct Multifactor {
    pub(crate) age: f64,
    pub(crate) fair_share: f64,
    pub(crate) size: f64,
    pub(crate) partition: f64,
    pub(crate) qos: f64,
    pub(crate) tres: Tres<f64>,
    pub(crate) max_age: Span,
    pub(crate) favors_small: bool,
    pub(crate) is_size_relative_to_time: bool,
    /// Zero for no decay.
    pub(crate) half_life: Span,
    /// Priorities are calculated at `boot`, and every `period` before and after. That is above zero.
    pub(crate) period: Span,
    pub(crate) boot: Time,
}

/// A job's priority under [`Slurm`](super::Slurm), in the weighted parts that `sprio` shows. Higher goes first.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Priority {
    /// For how long it has waited.
    pub age: f64,
    /// For its user's fair share.
    pub fair_share: f64,
    /// For its nodes and CPUs.
    pub size: f64,
    /// For its partition.
    pub partition: f64,
    /// For its QOS.
    pub qos: f64,
    /// For its share of its partition's resources.
    pub tres: f64,
    /// Its user's fair-share factor, from 0 to 1, as `sshare` shows it.
    pub fair_share_factor: f64,
}

impl Priority {
    /// The sum, as the whole number that orders jobs.
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "Slurm cuts it too"
    )]
    pub fn total(&self) -> u32 {
        ((self.age + self.fair_share + self.size + self.partition + self.qos + self.tres) as u32)
            .max(1)
    }
}

impl Multifactor {
    pub(super) fn for_age(&self, waited: Span) -> f64 {
        let share = if waited < self.max_age {
            waited.as_secs_f64() / self.max_age.as_secs_f64()
        } else {
            1.0
        };
        self.age * share
    }

    /// `all` is the cluster's size.
    pub(super) fn for_size(&self, job: &Tres<u64>, limit: Span, all: &Tres<u64>) -> f64 {
        let [nodes, cpus] = [Kind::Node, Kind::Cpu].map(|kind| share(job[kind], all[kind]));
        let size = if self.is_size_relative_to_time {
            nodes.max(cpus) / (limit.as_secs_f64() / 60.0).max(1.0)
        } else {
            nodes.midpoint(cpus)
        };
        self.size * if self.favors_small { 1.0 - size } else { size }
    }

    pub(super) fn for_tres(&self, job: &Tres<u64>, partition: &Tres<u64>) -> f64 {
        Kind::ALL.into_iter().map(|kind| self.tres[kind] * share(job[kind], partition[kind])).sum()
    }
}

fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 / whole as f64).min(1.0) }
}
