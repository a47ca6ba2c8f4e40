//! What the watches show of the cluster, and what has changed in it.

mod changes;
mod intake;
mod inventory;
mod members;
mod pods;
mod source;
mod store;
mod stores;
mod terms;
mod tracked;
mod whole;

pub(super) use intake::Stored;
pub(super) use inventory::{Ask, GpuUse, Offer, Usage};
pub(super) use pods::Pods;
pub(super) use source::{Failure, Source};
pub(super) use store::Change;
pub(super) use stores::Stores;
pub(super) use terms::resolve;
pub(super) use tracked::{Choice, Eviction, PodId, Role, State, Tracked};
pub(super) use whole::Watched;
