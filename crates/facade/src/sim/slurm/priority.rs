//! The multifactor priority.

use resource_types::{Span, Time};

use super::{Kind, Tres};
use crate::sim::Job;

/// The `Priority*` settings. With no weights, jobs go in order of arrival.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Multifactor {
    /// `priority/basic`: jobs go by their nice values, and then by submission.
    pub(crate) is_basic: bool,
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
    /// Its `--nice`, which is taken off.
    pub nice: i32,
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
        let sum = self.age + self.fair_share + self.size + self.partition + self.qos + self.tres;
        ((sum - f64::from(self.nice)) as u32).max(1)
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

    /// `all` are the cluster's nodes and CPUs.
    pub(super) fn for_size(&self, job: &Job, all: [u64; 2]) -> f64 {
        let [nodes, cpus] =
            [share(Kind::Node.of(job), all[0]), share(Kind::Cpu.asked_by(job), all[1])];
        let size = if self.is_size_relative_to_time {
            nodes.max(cpus) / (job.request().time_limit().as_secs_f64() / 60.0).max(1.0)
        } else {
            nodes.midpoint(cpus)
        };
        self.size * if self.favors_small { 1.0 - size } else { size }
    }

    pub(super) fn for_tres(&self, job: &Job, partition: &Tres<u64>) -> f64 {
        let size =
            |kind| partition.iter().find(|(own, _)| own == kind).map_or(0, |&(_, size)| size);
        self.tres
            .iter()
            .fold(0.0, |sum, (kind, weight)| sum + weight * share(kind.asked_by(job), size(kind)))
    }
}

fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 / whole as f64).min(1.0) }
}
