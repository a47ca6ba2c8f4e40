//! Teams: whose turn it is, limits, and preemption.

mod answers;
#[cfg(feature = "cli")]
mod file;
pub(crate) mod org;
mod promises;
mod tree;
