//! `allotter plan`: admits the reservations in a file and says when each runs, or why it cannot.

mod json;
mod page;
mod summary;

use std::path::PathBuf;

use allotter::Interval;
use anyhow::{Context, Result, ensure};

use crate::input;
use crate::output::{self, OutputFile};

const EXAMPLES: &str = r#"Examples:
  allotter plan reservations.toml
  allotter plan reservations.toml --json --occurrences 30
  allotter plan reservations.toml --report calendar.html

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

/// The table is put together in memory, at some hundred bytes for each occurrence.
const MOST_IN_TABLE: usize = 5_000_000;

/// Admit the reservations in a file, and say when each runs or why it cannot.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A TOML file of capacity and reservations, which are admitted in its order.
    file: PathBuf,

    /// Print one JSON object instead of the table.
    #[arg(long)]
    json: bool,

    /// Write a page with charts, which needs no other file.
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    /// How many occurrences of each reservation to list [default: 3; 400 with --json].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    occurrences: Option<u32>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    output::require_distinct(&[Some(&args.file)], &[args.report.as_deref()])?;
    let file = input::read_reservations(&args.file)?;
    let name = args.file.display().to_string();
    let admissions = file.plan().with_context(|| name.clone())?;
    for admission in &admissions {
        if let Ok(reservation) = admission.outcome()
            && reservation.peak().is_zero()
        {
            output::warn(&format!(
                "{name}: line {}: reservation {:?} takes no capacity here, because the size of its \
                 nodes is not known; give it as `resources`",
                admission.line(),
                admission.id()
            ));
        }
    }
    let listed = |default| args.occurrences.unwrap_or(default) as usize;
    if !args.json || args.report.is_some() {
        let held = admissions.iter().filter_map(|admission| admission.outcome().ok());
        let mut shown = held.flat_map(|held| held.occurrences(Interval::ALL).take(listed(3)));
        ensure!(
            shown.nth(MOST_IN_TABLE).is_none(),
            "{name}: a table or a report lists at most {MOST_IN_TABLE} occurrences in all; lower --occurrences, or use --json alone"
        );
    }
    let answer = || summary::text(&name, &file, &admissions, listed(3));
    if let Some(path) = &args.report {
        page::page(&name, &file, &admissions, &answer()).write(OutputFile::create(path)?)?;
    }
    if args.json {
        output::print_json(&json::Output::new(&file, &admissions, listed(400)))
    } else {
        output::print(answer())
    }
}
