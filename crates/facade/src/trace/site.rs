//! What passes between the jobs of an export and its other files.

use hashbrown::HashMap;
use resource_types::{Interval, Span, Time};

use super::machine::{MILLICORES, Machine};
use crate::node::NodeSpec;
use crate::request::Sharing;

/// What the other files say that reading the jobs needs. A log that stands alone has the default.
#[derive(Debug, Clone, Default)]
pub(super) struct SiteFacts {
    pub(super) is_export: bool,
    /// From the Unix epoch.
    pub(super) period: Option<Interval>,
    pub(super) partitions: HashMap<String, PartitionFacts>,
    /// Whether memory is no consumable resource, unless a partition says so.
    pub(super) ignores_memory: bool,
    pub(super) nodes: Vec<NodeSpec>,
    pub(super) cpus_by_host: HashMap<Box<str>, u64>,
    /// Those of the largest node.
    pub(super) most_cpus: Option<u64>,
}

impl SiteFacts {
    pub(super) fn new(
        machine: &Machine,
        partitions: HashMap<String, PartitionFacts>,
        period: Option<Interval>,
        counts_memory: bool,
    ) -> Self {
        let cpus_by_host: HashMap<_, _> = machine
            .nodes()
            .map(|node| (node.host().into(), node.capacity().cpu() / MILLICORES))
            .collect();
        let most_cpus = cpus_by_host.values().copied().max();
        let nodes = machine.nodes().cloned().collect();
        Self {
            is_export: true,
            period,
            partitions,
            ignores_memory: !counts_memory,
            nodes,
            cpus_by_host,
            most_cpus,
        }
    }

    /// Only a job that started before the period keeps its recorded nodes.
    pub(super) fn is_before_period(&self, start: Option<Time>) -> bool {
        start.zip(self.period).is_some_and(|(start, period)| start < period.start())
    }
}

#[derive(Debug, Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are Slurm's own switches")]
pub(super) struct PartitionFacts {
    pub(super) max_time: Option<Span>,
    /// Its `PriorityTier` and `PriorityJobFactor`.
    pub(super) precedence: (u32, u32),
    pub(super) counts_memory: bool,
    /// With these, a job that has no `billing` was charged nothing.
    pub(super) has_billing_weights: bool,
    pub(super) sharing: Sharing,
    /// The count of `OverSubscribe=YES` or `FORCE`, if it is above one.
    pub(super) jobs_on_a_cpu: Option<u16>,
    pub(super) forces_sharing: bool,
    /// Whether it is not up, or is open only to some groups, which the record does not have.
    pub(super) is_closed: bool,
    pub(super) accounts: Admission,
    pub(super) qos: Admission,
    /// Its `MinNodes` and `MaxNodes`.
    pub(super) nodes: (Option<u32>, Option<u32>),
}

/// Such as `AllowAccounts` and `DenyAccounts`.
#[derive(Debug, Clone, Default)]
pub(super) struct Admission {
    /// `None` for all.
    pub(super) allowed: Option<Vec<String>>,
    pub(super) denied: Vec<String>,
}

impl Admission {
    pub(super) fn admits(&self, name: &str) -> bool {
        let is_among = |names: &Vec<String>| names.iter().any(|own| own.eq_ignore_ascii_case(name));
        self.allowed.as_ref().map_or_else(|| !is_among(&self.denied), is_among)
    }
}

/// A recorded start, with how far its time limit reached. The times are from the Unix epoch.
#[derive(Debug, Clone)]
pub(super) struct Reach {
    pub(super) line: u64,
    /// When the job became eligible, if that was after its submission.
    pub(super) held_until: Option<Time>,
    pub(super) start: Time,
    pub(super) until: Time,
    /// A host list, which is empty if it is not known.
    pub(super) hosts: Box<str>,
}
