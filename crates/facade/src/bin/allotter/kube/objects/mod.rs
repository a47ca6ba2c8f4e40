//! Kubernetes' objects, with only the fields that scheduling reads. The rest is skipped while parsing.

mod amounts;
mod constraints;
mod node;
mod others;
mod pod;
mod wire;

pub(super) use amounts::Amounts;
pub(super) use constraints::{AntiAffinityTerm, Constraints, Objection, Port};
pub(super) use node::Node;
pub(super) use others::Budget;
pub(super) use pod::{Gang, Needs, Phase, Pod, quote};
pub(super) use wire::{BudgetObject, JobObject, NodeObject, PodObject};

type Labels = std::collections::BTreeMap<String, String>;
