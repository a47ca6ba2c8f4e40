//! Measures the rows and writes them to a file, since criterion has the standard output.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use benches::{SUBJECTS, Suite, Timer};
use clap::Parser;

/// The measuring half of `cargo xtask bench`.
#[derive(Debug, Parser)]
struct Options {
    /// Where to write `rows.json`, and criterion's own files.
    #[arg(long)]
    folder: PathBuf,
    /// Take fewer and shorter samples.
    #[arg(long)]
    quick: bool,
    /// Measure only the rows whose name contains this.
    filter: Option<String>,
}

fn main() -> ExitCode {
    let outcome = measure(Options::parse()).inspect_err(|error| eprintln!("error: {error:#}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn measure(Options { folder, quick, filter }: Options) -> Result<()> {
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let mut suite = Suite::new(Timer::new(folder.clone(), quick), &filter.unwrap_or_default());
    for rows in SUBJECTS {
        rows(&mut suite);
    }
    let path = folder.join("rows.json");
    fs::write(&path, suite.finish()?).with_context(|| format!("cannot write {}", path.display()))
}
