//! `allotter plan`: admits the reservations in a file and says when each runs, or why it cannot.

mod json;
mod summary;

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::output;
use crate::reservations::{Reservations, Verdict};

const EXAMPLES: &str = r#"Examples:
  allotter plan reservations.toml
  allotter plan reservations.toml --json --occurrences 30

The smallest file:
  time_zone = "America/New_York"

  [capacity]
  gpu = 8

  [[reservation]]
  id = "nightly"
  resources = { gpu = 6 }
  start = "2027-03-01 22:00"
  duration = "4h"
  every = "1d""#;

/// Admit the reservations in a file, and say when each runs or why it cannot.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A TOML file of capacity and reservations, which are admitted in its order.
    file: PathBuf,

    /// Print one JSON object instead of the table.
    #[arg(long)]
    json: bool,

    /// How many occurrences of each reservation to list [default: 3; 400 with --json].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    occurrences: Option<u32>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let file = Reservations::read(&args.file)?;
    let name = args.file.display().to_string();
    let decisions = file.plan().with_context(|| name.clone())?;
    for decision in &decisions {
        if let Verdict::Admitted { reservation, .. } = &decision.verdict
            && reservation.peak().is_zero()
        {
            output::warn(&format!(
                "{name}: line {}: reservation {:?} takes no capacity here, because the size of its \
                 nodes is not known; give it as `resources`",
                decision.entry.line(),
                decision.entry.id
            ));
        }
    }
    let listed = args.occurrences.unwrap_or(if args.json { 400 } else { 3 }) as usize;
    if args.json {
        output::print_json(&json::Output::new(&file, &decisions, listed))
    } else {
        output::print(summary::text(&name, &file, &decisions, listed))
    }
}
