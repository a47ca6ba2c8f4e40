//! Standard output, standard error, and files that appear only when complete.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;

use crate::text;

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
    print(serde_json::to_string_pretty(value)?)
}

pub(crate) fn warn(message: &str) {
    // A warning that cannot be shown is no reason to stop.
    writeln!(io::stderr(), "warning: {}", text::for_terminal(message)).ok();
}

/// A bar on standard error, if that is a terminal.
pub(crate) fn progress(steps: u64, what: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%")
        .expect("the template is valid");
    ProgressBar::new(steps)
        .with_style(style)
        .with_message(what)
        .with_finish(indicatif::ProgressFinish::AndClear)
}

/// Written beside its destination, which it replaces on [`finish`](Self::finish) and otherwise leaves alone.
pub(crate) struct OutputFile {
    path: PathBuf,
    draft: BufWriter<NamedTempFile>,
}

impl OutputFile {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let folder =
            path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft =
            tempfile::Builder::new().make_in(folder, |draft| std::fs::File::create_new(draft));
        let draft = draft.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path: path.to_owned(), draft: BufWriter::new(draft) })
    }

    pub(crate) fn finish(self) -> Result<()> {
        let draft = self.draft.into_inner().map_err(io::IntoInnerError::into_error);
        let kept = draft.and_then(|draft| Ok(draft.persist(&self.path)?));
        kept.map(drop).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.draft.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.draft.flush()
    }
}
