//! The nodes that a pod may use, going by the nodes themselves, the pods on them, and its claims.
//!
//! Each rule has a file, which turns its part of a pod's demands into a check of one node. Pods with the same demands share a
//! filter, whose nodes are worked out again only when a change reaches it.

mod affinity;
mod attach;
mod demands;
mod devices;
mod eligibility;
mod ports;
mod preferences;
mod residents;
mod search;
mod spread;
mod view;
mod volumes;

pub(super) use affinity::repels;
pub(super) use devices::unallocated_gpus;
pub(super) use eligibility::{Eligibility, FilterId, Setting, Variant};
pub(super) use search::are_free;
pub(super) use view::Hindrance;
