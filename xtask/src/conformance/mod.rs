//! Runs files of recorded cases through the crates' public API.

mod addresses;
mod opportunistic;
mod periodic;
mod resource;
mod timeline;

use std::fs;
use std::io::{Write, stdout};
use std::panic::catch_unwind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

/// Checks one case. An operation that it does not know is a failure.
type Check = fn(&Value) -> Result<()>;

/// A file holds the kind of case that its name starts with.
const KINDS: &[(&str, Check)] = &[
    ("addresses", addresses::check),
    ("opportunistic", opportunistic::check),
    ("periodic", periodic::check),
    ("resource", resource::check),
    ("timeline", timeline::check),
];

pub(crate) fn run(folder: &Path) -> Result<()> {
    let mut files = Vec::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "jsonl") {
            files.push(path);
        }
    }
    ensure!(!files.is_empty(), "{} holds no .jsonl files", folder.display());
    files.sort();

    let mut failed = 0;
    for file in &files {
        failed += match run_file(file) {
            Ok(failed) => failed,
            Err(error) => {
                writeln!(stdout(), "FAILED {}: {error:#}", file.display())?;
                1
            }
        };
    }
    ensure!(failed == 0, "{failed} failed");
    Ok(())
}

/// Returns how many cases failed.
fn run_file(path: &Path) -> Result<usize> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let Some(&(_, check)) = KINDS.iter().find(|(kind, _)| name.starts_with(kind)) else {
        let kinds: Vec<_> = KINDS.iter().map(|(kind, _)| *kind).collect();
        bail!("the file's name must start with one of: {}", kinds.join(", "));
    };
    let text = fs::read_to_string(path)?;
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let (mut passed, mut failed) = (0, 0);
    for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
        match run_case(line, check) {
            Ok(()) => passed += 1,
            Err(error) => {
                writeln!(stdout(), "FAILED {}:{number}: {error:#}", path.display())?;
                failed += 1;
            }
        }
    }
    ensure!(passed + failed > 0, "it holds no cases");
    writeln!(stdout(), "{name}: {passed} passed, {failed} failed")?;
    Ok(failed)
}

fn run_case(line: &str, check: Check) -> Result<()> {
    let case: Value = serde_json::from_str(line).context("not JSON")?;
    let outcome = catch_unwind(|| check(&case)).unwrap_or_else(|_| Err(anyhow!("panicked")));
    outcome.with_context(|| format!("case {}", case["id"]))
}
