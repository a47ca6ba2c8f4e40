//! Nodes and pods, with only the fields that scheduling reads. The rest is skipped while parsing.

mod amounts;
mod constraints;
mod node;
mod pod;
mod wire;

pub(super) use amounts::Amounts;
pub(super) use constraints::Constraints;
pub(super) use node::Node;
pub(super) use pod::{Gang, Needs, Pod};
pub(super) use wire::{NodeObject, PodObject};

type Labels = std::collections::BTreeMap<String, String>;
