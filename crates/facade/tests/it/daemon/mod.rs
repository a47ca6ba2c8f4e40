//! A cluster and a queue that live for years: changed in place, asked when, saved and restored.

mod changes;
mod cuts;
mod edits;
mod estimates;
mod memory;
#[cfg(feature = "serde")]
mod passes;
mod restarts;
#[cfg(feature = "serde")]
mod stored;
