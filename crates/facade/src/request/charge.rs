//! What a job takes from a counter while it runs.

use std::fmt;

/// Names a [counter](crate::Cluster::set_counter) of a cluster, such as a pool of licences. Ids are never used again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct CounterId(pub(crate) u64);

impl fmt::Display for CounterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names any of a cluster's counters: an amount with a capacity that belongs to no node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum CounterKey {
    /// One limit of a tenant. These are numbered afresh whenever the tenants are set.
    Limit(usize),
    /// A counter that requests name, such as a pool of licences or a limit of a Slurm account.
    Named(CounterId),
}

/// The amount that a job adds to one counter, from its commit until its release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Charge {
    pub(crate) counter: CounterKey,
    pub(crate) amount: u64,
    /// Whether the job must wait for the counter to have room. A job that is exempt still counts against the others.
    pub(crate) is_binding: bool,
}
