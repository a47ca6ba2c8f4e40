//! The jobs that a what-if's settings refuse: those that are above a limit on their own, and were above none of the site's.
//!
//! A job in the log did run. If it is above one of the site's limits, that limit was not the same then, and says nothing of it.

use resource_types::Span;

use super::limits::{Bound, Scoped};
use super::{Kind, PerJob, Slurm};
use crate::sim::Job;

/// The limits on the jobs of one class: under the what-if's settings, and under the site's.
#[derive(Debug, Clone)]
pub(super) struct NewLimits([Limits; 2]);

/// Each comes with its words.
#[derive(Debug, Clone)]
struct Limits {
    times: Vec<(Span, String)>,
    amounts: Vec<(Bound, String)>,
    usage_factor: f64,
}

impl NewLimits {
    /// `None` unless `slurm` has a what-if's settings.
    pub(super) fn new(
        slurm: &Slurm,
        association: Option<usize>,
        qos: &str,
        partition: &str,
    ) -> Option<Self> {
        let both = [slurm, slurm.unchanged.as_deref()?];
        Some(Self(both.map(|slurm| Limits::new(slurm, association, qos, partition))))
    }

    /// The words of the limit that refuses `job`, if one does.
    pub(super) fn refusal(&self, job: &Job) -> Option<&str> {
        let [new, own] = &self.0;
        new.passed_by(job).filter(|_| own.passed_by(job).is_none())
    }
}

impl Limits {
    fn new(slurm: &Slurm, association: Option<usize>, qos: &str, partition: &str) -> Self {
        let own = slurm.qos.get(qos);
        let usage_factor = own.map_or(1.0, |qos| qos.usage_factor);
        let mut limits = Self { times: Vec::new(), amounts: Vec::new(), usage_factor };
        for (name, qos) in slurm.limiting_qos(qos, partition) {
            let mut unset = qos.per_job.clone();
            unset.time = unset.time.filter(|_| limits.times.is_empty());
            unset
                .amounts
                .retain(|own| limits.amounts.iter().all(|(bound, _)| bound.kind != own.kind));
            limits.add(unset, &format!("QOS {name:?}"));
        }
        if let Some(settings) = slurm.partitions.get(partition) {
            let mut binding = settings.per_job.clone();
            binding.time =
                binding.time.filter(|_| !own.is_some_and(|qos| qos.waives_partition_time));
            binding.amounts.retain(|bound| {
                bound.kind != Kind::Node || !own.is_some_and(|qos| qos.waives_partition_nodes)
            });
            limits.add(binding, &format!("partition {partition:?}"));
        }
        for Scoped { name, bounds, .. } in
            association.into_iter().flat_map(|id| slurm.scopes(id, qos, partition))
        {
            let binding = bounds.into_iter().filter(|&(_, binds)| binds);
            limits.amounts.extend(binding.map(|(bound, _)| (bound.clone(), bound.words(&name))));
        }
        limits
    }

    fn add(&mut self, PerJob { time, amounts }: PerJob, name: &str) {
        self.times
            .extend(time.map(|most| (most, format!("a job of {name} may ask for at most {most}"))));
        let name = format!("a job of {name}");
        self.amounts.extend(amounts.into_iter().map(|bound| (bound.clone(), bound.words(&name))));
    }

    fn passed_by(&self, job: &Job) -> Option<&str> {
        let time = self.times.iter().find(|(most, _)| job.request().time_limit() > *most);
        let amount =
            || self.amounts.iter().find(|(bound, _)| bound.is_passed_by(job, self.usage_factor));
        time.map(|(_, words)| &**words).or_else(|| amount().map(|(_, words)| &**words))
    }
}
