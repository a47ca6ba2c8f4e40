//! Lists the rows, or measures one round of one, as JSON.

use std::io::stdout;

use anyhow::{Context, Result};
use clap::Parser;

/// The measuring half of `cargo xtask bench`.
#[derive(Debug, Parser)]
enum Options {
    /// Print every row.
    List,
    /// Measure a row once.
    Round {
        /// The row's position in the list.
        row: usize,
        /// The round's number. The sides take turns to go first.
        round: usize,
    },
}

fn main() -> Result<()> {
    let suite = benches::suite();
    match Options::parse() {
        Options::List => serde_json::to_writer(stdout(), suite.rows())?,
        Options::Round { row, round } => {
            let row = suite.rows().get(row).with_context(|| format!("there is no row {row}"))?;
            serde_json::to_writer(stdout(), &row.measure(round))?;
        }
    }
    Ok(())
}
