//! Replays real logs with the command, and compares every figure with an independent reference.

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, Profile};
use crate::output;

/// The columns of `expected.csv` that are also keys of a run.
const FIGURES: [&str; 9] = [
    "skipped",
    "jobs",
    "total_wait_s",
    "mean_wait_s",
    "max_wait_s",
    "mean_bounded_slowdown",
    "makespan_s",
    "utilisation",
    "start_checksum",
];

type Row = BTreeMap<String, String>;

pub(crate) fn run(folder: &Path) -> Result<()> {
    let path = folder.join("expected.csv");
    let rows = csv::Reader::from_path(&path)
        .and_then(|mut reader| reader.deserialize().collect::<Result<Vec<Row>, _>>());
    let rows = rows.with_context(|| format!("cannot read {}", path.display()))?;
    let allotter = cargo::build_allotter(Profile::Release, "")?;

    let mut failed = 0;
    for (line, row) in (2..).zip(&rows) {
        if let Err(error) = check(&allotter, folder, row) {
            writeln!(stdout(), "FAILED {}:{line}: {error:#}", path.display())?;
            failed += 1;
        }
    }
    writeln!(stdout(), "logs: {} passed, {failed} failed", rows.len() - failed)?;
    ensure!(failed == 0 && !rows.is_empty(), "the replays do not agree with {}", path.display());
    Ok(())
}

fn check(allotter: &Path, folder: &Path, row: &Row) -> Result<()> {
    let cell = |column| row.get(column).with_context(|| format!("no column {column}"));
    let mut replay = Command::new(allotter);
    replay.arg("replay").arg(folder.join(cell("trace")?)).args(["--queue", cell("queue")?]);
    let report = output::json(&mut replay)?;
    for key in FIGURES {
        let expected = cell(key)?;
        let places = expected.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let got =
            report["runs"][0][key].as_f64().with_context(|| format!("no {key} in the output"))?;
        ensure!(format!("{got:.places$}") == *expected, "{key}: expected {expected}, got {got}");
    }
    Ok(())
}
