//! What a what-if plays otherwise than the log and its nodes say.

use allotter::Ratio;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Change {
    pub(crate) growth: Option<Growth>,
    pub(crate) load: Option<Ratio>,
    /// How many copies of the added nodes there are.
    pub(crate) copies: u32,
    /// The position of the site's settings among the workload's others.
    pub(crate) settings: Option<usize>,
    pub(crate) has_stand_ins: bool,
    pub(crate) has_tenants: bool,
    pub(crate) has_reservations: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Growth {
    Times(Ratio),
    Nodes(i32),
}

/// A model of GPU that serves the jobs which asked for another.
#[derive(Debug, Clone)]
pub(crate) struct StandIn {
    pub(crate) new: String,
    pub(crate) old: String,
    pub(crate) speed: Ratio,
}

impl Growth {
    /// What to multiply so many nodes by.
    pub(crate) fn factor(self, nodes: u64) -> Ratio {
        match self {
            Self::Times(factor) => factor,
            Self::Nodes(more) => {
                Ratio::new(nodes.saturating_add_signed(more.into()), nodes).unwrap_or(Ratio::ONE)
            }
        }
    }
}
