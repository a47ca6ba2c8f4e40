//! Files that appear only when complete.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use same_file::Handle;

use crate::text;

/// Replaces its destination on [`finish`](Self::finish), and otherwise leaves it alone.
/// A symbolic link is followed, and a pipe or a device is written as it is.
pub(crate) struct OutputFile {
    path: PathBuf,
    writer: BufWriter<Box<dyn Write + Send>>,
    draft: Option<Draft>,
}

/// A file with no name, so that a run that is killed leaves nothing behind.
struct Draft {
    file: File,
    target: PathBuf,
    permissions: Option<Permissions>,
}

impl Draft {
    fn replace_target(mut self) -> io::Result<()> {
        let mut named = tempfile::Builder::new()
            .make_in(folder(&self.target), |name| File::create_new(name))?;
        self.permissions.map(|old| named.as_file().set_permissions(old)).transpose()?;
        self.file.rewind()?;
        io::copy(&mut self.file, named.as_file_mut())?;
        named.persist(&self.target)?;
        Ok(())
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl OutputFile {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        Self::open(path).with_context(|| format!("cannot write {}", path.display()))
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        let kept =
            self.writer.flush().and_then(|()| self.draft.map_or(Ok(()), Draft::replace_target));
        kept.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn open(path: &Path) -> io::Result<Self> {
        // Opening these again would write over what the shell has sent to the same file.
        let is_standard = |name: &str, number: u8| {
            [format!("/dev/{name}"), format!("/dev/fd/{number}"), format!("/proc/self/fd/{number}")]
                .iter()
                .any(|alias| links(path).any(|link| link == *alias))
        };
        let (mut draft, old) = (None, fs::metadata(path).ok());
        let sink: Box<dyn Write + Send> = if path == "-" || is_standard("stdout", 1) {
            Box::new(io::stdout())
        } else if is_standard("stderr", 2) {
            Box::new(io::stderr())
        } else if old.as_ref().is_some_and(|old| !old.is_file()) {
            Box::new(File::options().write(true).open(path)?)
        } else {
            let target = links(path).last().filter(|target| !target.is_symlink());
            let target = target.ok_or_else(|| io::Error::other("its links go in a circle"))?;
            let file = tempfile::tempfile_in(folder(&target))?;
            let permissions = old.map(|old| old.permissions());
            draft = Some(Draft { file: file.try_clone()?, target, permissions });
            Box::new(file)
        };
        Ok(Self { path: path.to_owned(), writer: BufWriter::new(sink), draft })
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

/// Refuses an output that would replace an input, even one on standard input, or another output.
pub(crate) fn require_distinct(inputs: &[Option<&Path>], outputs: &[Option<&Path>]) -> Result<()> {
    let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let mut taken: Vec<_> = inputs.iter().flatten().filter_map(|path| place(path)).collect();
    let piped = inputs.contains(&Some(Path::new("-"))).then(Handle::stdin).and_then(Result::ok);
    for path in outputs.iter().flatten().filter(|path| path.is_file() || !path.exists()) {
        let is_piped = piped.is_some() && Handle::from_path(path).ok() == piped;
        if is_piped || place(path).is_some_and(|place| taken.contains(&place)) {
            return Err(super::usage("an output file is also an input or another output"))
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
