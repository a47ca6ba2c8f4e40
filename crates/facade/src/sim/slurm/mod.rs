//! How a Slurm site orders and limits its jobs. The queue does the rest.

mod classes;
mod fair_tree;
mod limits;
mod new_limits;
mod order;
mod preemption;
mod priority;
mod terms;
mod tres;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use limits::Bound;
pub(super) use order::{Fate, SlurmOrder, Submission};
pub(crate) use preemption::{AsVictim, Mode, PreemptBy, Preemption};
pub(crate) use priority::Multifactor;
pub use priority::Priority;
use resource_types::{Span, Time};
pub(crate) use terms::{NamedAmount, Terms};
pub(crate) use tres::{Kind, Tres};

use self::classes::Users;
use super::Job;

/// A site's scheduling settings, from [`Export::slurm`](crate::trace::Export::slurm): its priorities, its
/// accounts and their limits, who preempts whom, and how it backfills. See [`Simulation::with_slurm`](super::Simulation::with_slurm).
#[derive(Debug, Clone, PartialEq)]
pub struct Slurm {
    pub(crate) multifactor: Multifactor,
    /// `bf_max_job_test`.
    pub(crate) depth: u32,
    /// `bf_max_job_user`.
    pub(crate) user_depth: Option<u32>,
    /// `bf_max_job_array_resv`.
    pub(crate) array_depth: u32,
    /// `bf_window`.
    pub(crate) window: Span,
    pub(crate) preemption: Preemption,
    /// Each comes after its parent, and the first is the root.
    pub(crate) associations: Vec<Association>,
    pub(crate) qos: BTreeMap<String, Qos>,
    pub(crate) partitions: BTreeMap<String, Partition>,
    /// A time before the simulation's jobs, and what each association had used by then.
    pub(crate) past_use: Option<(Time, Vec<f64>)>,
    /// The site as it is, if these are a what-if's settings.
    pub(crate) unchanged: Option<Arc<Self>>,
    pub(crate) unmodelled: BTreeSet<String>,
}

/// An account, or a user of one.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Association {
    pub(crate) parent: Option<usize>,
    pub(crate) account: String,
    pub(crate) user: Option<String>,
    /// Empty for any.
    pub(crate) partition: String,
    /// `None` for `parent`.
    pub(crate) shares: Option<u32>,
    /// Of all the jobs beneath it together.
    pub(crate) group: Vec<Bound>,
    /// Of a user's jobs.
    pub(crate) own: Vec<Bound>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Qos {
    pub(crate) priority: u32,
    /// Its priority factor.
    pub(crate) factor: f64,
    pub(crate) usage_factor: f64,
    pub(crate) group: Vec<Bound>,
    pub(crate) per_user: Vec<Bound>,
    pub(crate) per_account: Vec<Bound>,
    pub(crate) per_job: PerJob,
    /// The names of the QOS that it may preempt.
    pub(crate) preempts: Vec<String>,
    pub(crate) as_victim: AsVictim,
    /// `OverPartQOS`: its limits go before those of the partition's QOS.
    pub(crate) overrides_partition: bool,
    /// `PartitionTimeLimit` and `PartitionMaxNodes`: its jobs may be above those limits of their partition.
    pub(crate) waives_partition_time: bool,
    pub(crate) waives_partition_nodes: bool,
}

/// The limits on each job of a partition or QOS.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct PerJob {
    pub(crate) time: Option<Span>,
    pub(crate) amounts: Vec<Bound>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Partition {
    /// Its priority factor.
    pub(crate) factor: f64,
    pub(crate) tier: u32,
    pub(crate) qos: String,
    /// What its nodes add up to.
    pub(crate) size: Tres<u64>,
    pub(crate) per_job: PerJob,
    pub(crate) as_victim: AsVictim,
}

impl Slurm {
    /// The settings in force that affect scheduling, are not at Slurm's defaults and are not modelled.
    pub fn unmodelled(&self) -> impl Iterator<Item = &str> {
        self.unmodelled.iter().map(String::as_str)
    }

    /// Has backfill look at so many waiting jobs, in place of the site's `bf_max_job_test`; at least one.
    #[must_use]
    pub fn with_depth(self, depth: u32) -> Self {
        Self { depth: depth.max(1), ..self }
    }

    /// Has what `jobs` used on the real machine before `time` count towards fair shares, for a simulation that begins then.
    #[must_use]
    pub(super) fn with_past_use(self, jobs: impl IntoIterator<Item = Job>, time: Time) -> Self {
        let associations = Users::new(&self.associations);
        let mut used = vec![0.0; self.associations.len()];
        for job in jobs {
            let own = associations.find(&job, job.partition().unwrap_or_default());
            let Some((own, start)) = own.zip(job.recorded_start()) else { continue };
            let qos = job.qos().and_then(|name| self.qos.get(name));
            let rate = Kind::Billing.of(&job) as f64 * qos.map_or(1.0, |qos| qos.usage_factor);
            let ages = [start.saturating_add(job.run_time()), start];
            let [newest, oldest] = ages.map(|then| time.saturating_since(then));
            let counted = |age| fair_tree::fade(age, self.multifactor.half_life).1;
            used[own] += rate * (counted(oldest) - counted(newest));
        }
        Self { past_use: Some((time, used)), ..self }
    }
}
