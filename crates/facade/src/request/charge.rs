//! What a job takes from a counter while it runs.

/// Names one of a cluster's counters: an amount with a capacity that belongs to no node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum CounterId {
    /// One limit of a tenant. These are numbered afresh whenever the tenants are set.
    Limit(usize),
    /// A counter that requests name, such as a limit of a Slurm account.
    #[cfg_attr(not(feature = "sim"), expect(dead_code, reason = "only Slurm's limits make them"))]
    Named(usize),
}

/// The amount that a job adds to one counter, from its commit until its release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Charge {
    pub(crate) counter: CounterId,
    pub(crate) amount: u64,
    /// Whether the job must wait for the counter to have room. A job that is exempt still counts against the others.
    pub(crate) is_binding: bool,
}
