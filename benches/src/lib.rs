//! Allotter's benchmarks. Each is a row: our time, a peer's time from the same run, and a target
//! for their ratio. `cargo xtask bench` runs them and prints the table.
//!
//! A subject is a module with a `rows` function, listed in [`SUBJECTS`]. A row is one call:
//!
//! ```no_run
//! # fn rows(suite: &mut benches::Suite) {
//! suite.row("sort 1,000 numbers", "rust stable sort", 1.0, |timer| {
//!     let numbers: Vec<u32> = (0..1000).rev().collect();
//!     let ours = timer.short(|| numbers.clone().sort_unstable())?;
//!     Ok((ours, timer.short(|| numbers.clone().sort())?))
//! });
//! # }
//! ```

mod answers;
mod backlog;
mod gang;
mod heartbeat;
mod mix;
mod pack;
mod peers;
mod plan;
mod replay;
mod resource;
mod slurm_site;
mod stored;
mod suite;
mod timeline;
mod timer;

pub use suite::Suite;
pub use timer::{Timer, Timing};

/// Every subject, in the order of the table.
pub const SUBJECTS: &[fn(&mut Suite)] = &[
    peers::rows,
    resource::rows,
    timeline::rows,
    plan::rows,
    heartbeat::rows,
    pack::rows,
    gang::rows,
    stored::rows,
    replay::rows,
    backlog::rows,
    answers::rows,
];
