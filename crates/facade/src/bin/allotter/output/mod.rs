//! What the command writes: to the terminal here, and tables, files and the report below.

pub(crate) mod dates;
mod file;
pub(crate) mod report;
pub(crate) mod table;
pub(crate) mod text;

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

pub(crate) use self::file::{CsvFile, OutputFile, require_distinct};

/// Flags that are each fine and make no sense together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UsageError(pub(crate) &'static str);

pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

pub(crate) fn print(text: impl fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{text}")?)
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    // JSON escapes only the lower control characters, and terminals obey the upper ones too.
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    print(serde_json::to_string_pretty(value)?.chars().map(escape).collect::<String>())
}

/// Prints `{"runs": [...]}`.
pub(crate) fn print_runs(runs: &[impl serde::Serialize]) -> Result<()> {
    print_json(&BTreeMap::from([("runs", runs)]))
}

pub(crate) fn warn(message: &str) {
    // A warning that cannot be shown is no reason to stop.
    writeln!(io::stderr(), "warning: {}", text::for_terminal(message)).ok();
}

/// A bar on standard error, if that is a terminal. Only then are the steps counted.
pub(crate) fn progress(steps: impl FnOnce() -> u64, what: &'static str) -> ProgressBar {
    if !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%")
        .expect("the template is valid");
    ProgressBar::new(steps())
        .with_style(style)
        .with_message(what)
        .with_finish(indicatif::ProgressFinish::AndClear)
}
