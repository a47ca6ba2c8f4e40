//! What is asked of a workload, and how each run is played.

use allotter::Span;
use allotter::queue::Policy;
use allotter::sim::{Allocators, Faults};

use super::change::Change;
use super::groups::Grouping;
use super::target::Target;
use crate::policies::{Policies, QueueName};

pub(crate) const EASY: QueueName = QueueName::Policy(Policy::Easy);

pub(crate) struct Question {
    /// Each scenario is played under each of these. There is at least one.
    pub(crate) policies: Vec<Policies>,
    pub(crate) baseline: Change,
    /// The baseline without the tenants and reservations that its jobs can do without. The record may be of either.
    pub(crate) bare: Change,
    /// With none, the baseline alone is played. With a `target`, each is where a search starts.
    pub(crate) what_ifs: Vec<Change>,
    pub(crate) target: Option<Target>,
    /// Whether to infer from the record what the files do not say.
    pub(crate) calibrates: bool,
    /// How often each comparison is played again with moved run times.
    pub(crate) repeats: u32,

    pub(crate) by: Option<Grouping>,
    /// The label of the job whose story is told.
    pub(crate) explained: Option<String>,
    /// Whether to keep what charts need.
    pub(crate) is_drawn: bool,

    /// Whether `conservative` is played however slow it is.
    pub(crate) is_patient: bool,
    pub(crate) depth: Option<u32>,
    pub(crate) grace: Span,
    pub(crate) seed: u64,
    pub(crate) allocators: Option<Allocators>,
    /// They begin with a scenario's first submission.
    pub(crate) faults: Option<Faults>,
}

impl Question {
    pub(crate) fn is_what_if(&self) -> bool {
        !self.what_ifs.is_empty()
    }
}
