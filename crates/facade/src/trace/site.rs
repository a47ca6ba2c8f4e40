//! What passes between the jobs of an export and its other files.

use hashbrown::HashMap;
use resource_types::{Span, Time};

use super::machine::{MILLICORES, Machine};
use crate::node::NodeSpec;
use crate::request::Sharing;

/// What the other files say that reading the jobs needs. A log that stands alone has the default.
#[derive(Debug, Clone, Default)]
pub(super) struct SiteFacts {
    pub(super) is_export: bool,
    /// From the Unix epoch. Only the jobs that started before it keep their recorded nodes.
    pub(super) period_start: Option<Time>,
    pub(super) partitions: HashMap<String, PartitionFacts>,
    /// Whether memory is no consumable resource, unless a partition says so.
    pub(super) ignores_memory: bool,
    pub(super) nodes: Vec<NodeSpec>,
    /// How many CPUs the nodes have: each number once, the lowest first.
    pub(super) node_cpus: Vec<u64>,
}

impl SiteFacts {
    pub(super) fn new(
        machine: &Machine,
        partitions: HashMap<String, PartitionFacts>,
        period_start: Option<Time>,
        counts_memory: bool,
    ) -> Self {
        let mut node_cpus: Vec<_> =
            machine.nodes().map(|node| node.capacity().cpu() / MILLICORES).collect();
        node_cpus.sort_unstable();
        node_cpus.dedup();
        let nodes = machine.nodes().cloned().collect();
        Self {
            is_export: true,
            period_start,
            partitions,
            ignores_memory: !counts_memory,
            nodes,
            node_cpus,
        }
    }
}

#[derive(Debug, Clone, Default)]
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
