//! Reads what the `allotter` command puts out.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// What `command` prints with `--json`. Its warnings are shown only if it fails.
pub(crate) fn json(command: &mut Command) -> Result<Value> {
    let output = command.arg("--json").output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

pub(crate) fn number(value: &Value) -> Result<f64> {
    value.as_f64().context("a figure is missing from the output")
}

/// Each job's wait by its id, from the `schedule` of an SWF log's replay.
pub(crate) fn waits(schedule: &Path) -> Result<HashMap<i64, i64>> {
    let wait = |row: csv::Result<csv::StringRecord>| {
        let row = row?;
        Ok((row[0].parse()?, row[2].parse::<i64>()? - row[1].parse::<i64>()?))
    };
    csv::Reader::from_path(schedule)?.records().map(wait).collect()
}
