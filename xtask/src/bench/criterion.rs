//! Having criterion time our side of the rows.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{BUILD, Options};
use crate::cargo;

pub(super) fn run(options: &Options, inputs: &[(&str, PathBuf)]) -> Result<()> {
    let (name, results) = (options.name.as_deref(), cargo::target()?.join("criterion"));
    if let Some(baseline) = &options.baseline {
        ensure!(
            has_baseline(&results, baseline),
            "there is no baseline {baseline:?}; make it with --save-baseline"
        );
    }
    let has_long_rows = options.all || name.is_some();
    let bench = || {
        let mut command = cargo::command("bench --quiet --bench criterion --");
        command.env("CRITERION_HOME", &results).args(name.map(pattern));
        // Without their inputs the long rows are left out, as by a plain `cargo bench`.
        if has_long_rows {
            command.envs(inputs.iter().cloned());
        }
        command
    };
    let listed = cargo::read(bench().arg("--list"))?;
    ensure!(
        !listed.trim().is_empty(),
        "no benchmark's name or crate contains {:?}",
        name.unwrap_or_default()
    );
    if has_long_rows && listed.lines().any(|line| line.starts_with("allotter/")) {
        cargo::run(&mut cargo::command(BUILD))?;
    }

    let mut command = bench();
    command.args(options.quick.then_some("--quick"));
    // Lenient, since a row may be newer than the baseline.
    for (flag, baseline) in
        [("--save-baseline", &options.save_baseline), ("--baseline-lenient", &options.baseline)]
    {
        command.args(baseline.iter().map(|baseline| format!("{flag}={baseline}")));
    }
    cargo::run(&mut command)
}

/// A regular expression that finds `text` in any letter case.
fn pattern(text: &str) -> String {
    format!("(?i){}", regex_syntax::escape(text))
}

/// Criterion keeps a folder for each crate, in it one for each row, and in that one for each baseline.
fn has_baseline(results: &Path, baseline: &str) -> bool {
    let inside = |folder: PathBuf| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    inside(results.to_owned()).flat_map(inside).any(|row| row.join(baseline).is_dir())
}
