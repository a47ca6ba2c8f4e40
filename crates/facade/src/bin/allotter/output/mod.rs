//! What the command writes: to the terminal here, and tables, files and the report below.

pub(crate) mod dates;
mod file;
pub(crate) mod report;
pub(crate) mod table;
pub(crate) mod text;

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufWriter, IsTerminal, Write};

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
