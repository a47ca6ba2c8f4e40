//! Allotter's benchmarks. Each is a row: our side, a peer's, and a target for the ratio of their times.
//! `cargo xtask bench` measures every row in several rounds, and prints the table. `cargo bench` has criterion
//! time our side of the same rows.
//!
//! A subject is a module with a `rows` function, listed in [`suite`]. A row is one call:
//!
//! ```no_run
//! # use benches::Side;
//! # fn rows(suite: &mut benches::Suite) {
//! suite.row("sort 1,000 numbers", "rust stable sort", 1.0, || {
//!     let numbers = || (0..1000).rev().collect::<Vec<u32>>();
//!     let ours = Side::short(move || Ok(numbers().sort_unstable()));
//!     Ok([ours, Side::short(move || Ok(numbers().sort()))])
//! });
//! # }
//! ```

mod answers;
mod backlog;
mod calendar;
mod devices;
mod features;
mod forecast;
mod heartbeat;
mod inputs;
mod jvm;
mod mix;
mod placement;
mod plan;
mod replay;
mod resource;
mod side;
mod stored;
mod submitted;
mod suite;
mod tenants;
mod timeline;
mod waiting;
mod workloads;

pub use side::Side;
pub use suite::{Round, Row, Suite};

/// Every row, in the order of the table.
pub fn suite() -> Suite {
    let mut suite = Suite::default();
    suite.add("resource-types", &[resource::rows]);
    suite.add("addr-alloc", &[devices::rows]);
    suite.add("rle-plan", &[timeline::rows, plan::rows]);
    suite.add("opportunistic", &[heartbeat::rows]);
    suite.add(
        "allotter",
        &[
            calendar::rows,
            placement::rows,
            stored::rows,
            waiting::rows,
            submitted::rows,
            replay::rows,
            backlog::rows,
            features::rows,
            tenants::rows,
            answers::rows,
            forecast::rows,
        ],
    );
    suite
}
