//! What the command writes: to the terminal here, and tables, files and the report below.

pub(crate) mod dates;
mod file;
pub(crate) mod report;
pub(crate) mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

pub(crate) use self::file::{CsvFile, OutputFile, require_distinct};
use crate::text;

/// In order, and as a set.
static WARNINGS: Mutex<(Vec<String>, BTreeSet<String>)> = Mutex::new((Vec::new(), BTreeSet::new()));

/// Flags that are each fine and make no sense together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UsageError(String);

pub(crate) fn usage(message: impl Into<String>) -> anyhow::Error {
    UsageError(message.into()).into()
}

pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// The worst outcome of writing several outputs. A closed pipe is the least, since it is no failure.
pub(crate) fn all_written(outcomes: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    outcomes.into_iter().filter_map(Result::err).min_by_key(is_closed_pipe).map_or(Ok(()), Err)
}

pub(crate) fn print(text: impl fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{text}")?)
}

/// Prints an object, with the warnings as one more key.
pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Warned<T> {
        #[serde(flatten)]
        value: T,
        warnings: Vec<String>,
    }

    let value = &Warned { value, warnings: warnings() };
    let mut output = EscapeControls(BufWriter::new(io::stdout().lock()));
    serde_json::to_writer_pretty(&mut output, value).map_err(io::Error::from)?;
    writeln!(output)?;
    Ok(output.flush()?)
}

/// JSON escapes only the lower control characters, and terminals obey the upper ones too.
struct EscapeControls<W>(W);

impl<W: Write> Write for EscapeControls<W> {
    /// `serde_json` writes whole characters, and this takes all that it is given.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut rest = str::from_utf8(bytes).map_err(io::Error::other)?;
        while let Some((at, control)) =
            rest.char_indices().find(|(_, c)| ('\u{7f}'..='\u{9f}').contains(c))
        {
            write!(self.0, "{}\\u{:04x}", &rest[..at], u32::from(control))?;
            rest = &rest[at + control.len_utf8()..];
        }
        self.0.write_all(rest.as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Prints `{"runs": [...]}`.
pub(crate) fn print_runs(runs: &[impl serde::Serialize]) -> Result<()> {
    print_json(&BTreeMap::from([("runs", runs)]))
}

/// Warns once, and again in the JSON and the page.
pub(crate) fn warn(message: &str) {
    let mut warnings = WARNINGS.lock().unwrap_or_else(PoisonError::into_inner);
    if warnings.1.insert(message.to_owned()) {
        warnings.0.push(message.to_owned());
        log_warning(message);
    }
}

fn warnings() -> Vec<String> {
    WARNINGS.lock().unwrap_or_else(PoisonError::into_inner).0.clone()
}

/// Warns and keeps nothing, as a command that runs for months must.
pub(crate) fn log_warning(message: &str) {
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
