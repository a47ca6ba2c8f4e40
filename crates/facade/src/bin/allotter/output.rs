//! Standard output, standard error, and files that appear only when complete.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::TempPath;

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

/// Written beside its destination, which it replaces on [`finish`](Self::finish) and otherwise leaves alone.
/// A symbolic link is followed, and a pipe or a device is written as it is.
pub(crate) struct OutputFile {
    path: PathBuf,
    writer: BufWriter<Box<dyn Write + Send>>,
    /// The draft, and the file that it will replace.
    pending: Option<(TempPath, PathBuf)>,
}

impl OutputFile {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        Self::open(path).with_context(|| format!("cannot write {}", path.display()))
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        let kept = self.writer.flush().and_then(|()| {
            drop(self.writer);
            self.pending.map_or(Ok(()), |(draft, target)| Ok(draft.persist(target)?))
        });
        kept.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn open(path: &Path) -> io::Result<Self> {
        // Opening these again would write over what the shell has sent to the same file.
        let is_standard = |name: &str, number: u8| {
            [format!("/dev/{name}"), format!("/dev/fd/{number}"), format!("/proc/self/fd/{number}")]
                .iter()
                .any(|alias| links(path).any(|link| link == *alias))
        };
        let (mut pending, old) = (None, fs::metadata(path).ok());
        let sink: Box<dyn Write + Send> = if path == "-" || is_standard("stdout", 1) {
            Box::new(io::stdout())
        } else if is_standard("stderr", 2) {
            Box::new(io::stderr())
        } else if old.as_ref().is_some_and(|old| !old.is_file()) {
            Box::new(File::options().write(true).open(path)?)
        } else {
            let target = links(path).last().filter(|target| !target.is_symlink());
            let target = target.ok_or_else(|| io::Error::other("its links go in a circle"))?;
            let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty());
            let draft = tempfile::Builder::new()
                .make_in(folder.unwrap_or(Path::new(".")), |draft| File::create_new(draft));
            let (file, draft) = draft?.into_parts();
            old.map(|old| file.set_permissions(old.permissions())).transpose()?;
            pending = Some((draft, target));
            Box::new(file)
        };
        Ok(Self { path: path.to_owned(), writer: BufWriter::new(sink), pending })
    }
}

/// `path`, and each place that its symbolic links lead to in turn.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    const MOST: usize = 40;
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MOST)
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Refuses an output that would replace an input or another output.
pub(crate) fn require_distinct(inputs: &[Option<&Path>], outputs: &[Option<&Path>]) -> Result<()> {
    let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let mut taken: Vec<_> = inputs.iter().flatten().filter_map(|path| place(path)).collect();
    for path in outputs.iter().flatten().filter(|path| path.is_file() || !path.exists()) {
        if place(path).is_some_and(|place| taken.contains(&place)) {
            return Err(UsageError("an output file is also an input or another output"))
                .with_context(|| path.display().to_string());
        }
        taken.extend(place(path));
    }
    Ok(())
}

/// A CSV file whose first failure is kept for the end, because an observer cannot fail.
pub(crate) struct CsvFile {
    writer: csv::Writer<OutputFile>,
    outcome: csv::Result<()>,
}

impl CsvFile {
    pub(crate) fn create(path: &Path, columns: &[&str]) -> Result<Self> {
        let mut writer = csv::Writer::from_writer(OutputFile::create(path)?);
        Ok(Self { outcome: writer.write_record(columns), writer })
    }

    pub(crate) fn row(&mut self, cells: &[&str]) {
        if self.outcome.is_ok() {
            let cells = cells.iter().map(|cell| text::for_csv(cell).into_owned());
            self.outcome = self.writer.write_record(cells);
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        let context = format!("cannot write {}", self.writer.get_ref().path.display());
        let written = self.outcome.map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        });
        let file = written
            .and_then(|()| self.writer.into_inner().map_err(csv::IntoInnerError::into_error));
        file.context(context)?.finish()
    }
}
