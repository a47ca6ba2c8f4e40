//! The files of a record.
//!
//! `jobs.csv` begins with the *closed* rows, which never change, and the open ones follow. The state has the open rows, and the length
//! and checksum of the closed part. It is written first, so that whenever a recorder is killed, the state and that part give the rest.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use allotter::Time;
use anyhow::{Context, Result, anyhow, ensure};
use flate2::CrcWriter;
use serde::{Deserialize, Serialize};

use super::recorder::{Progress, Recorder};
use super::row::{JOB_COLUMNS, NODE_COLUMNS};
use crate::text;

const JOBS: &str = "jobs.csv";
const NODES: &str = "nodes.csv";
const STATE: &str = "recorder.json";
const LOCK: &str = "recorder.lock";
const VERSION: u32 = 1;

pub(super) struct Folder {
    path: PathBuf,
    closed: Closed,
    /// It keeps a second recorder out for as long as it is open.
    _lock: File,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Closed {
    bytes: u64,
    checksum: u32,
}

#[derive(Serialize, Deserialize)]
struct State<P> {
    version: u32,
    closed: Closed,
    progress: P,
}

impl Folder {
    /// Makes it if need be, and returns how far the last recorder had come.
    pub(super) fn open(path: &Path) -> Result<(Self, Progress)> {
        let name = |file: &str| path.join(file).display().to_string();
        let is_new = !path.join(STATE).exists();
        if let Some(file) =
            [JOBS, NODES].into_iter().find(|file| is_new && path.join(file).exists())
        {
            return Err(anyhow!(
                "{}: there is no {STATE} beside it, so it is no record to go on with; choose another folder",
                name(file)
            ));
        }
        let lock = fs::create_dir_all(path).and_then(|()| File::create(path.join(LOCK)));
        let lock = lock.with_context(|| format!("cannot write in {}", path.display()))?;
        lock.try_lock()
            .with_context(|| format!("{}: another recorder may be using it", path.display()))?;

        let mut folder = Self { path: path.to_owned(), closed: Closed::default(), _lock: lock };
        if is_new {
            return Ok((folder, Progress::default()));
        }
        let read = || {
            let state: State<serde_json::Value> =
                serde_json::from_reader(BufReader::new(File::open(path.join(STATE))?))?;
            ensure!(
                state.version == VERSION,
                "its version is {}, and this release reads {VERSION}",
                state.version
            );
            Ok((state.closed, serde_json::from_value(state.progress)?))
        };
        let (closed, progress) = read().with_context(|| name(STATE))?;
        folder.closed = closed;
        folder.copy_closed(&mut CrcWriter::new(io::sink())).with_context(|| name(JOBS))?;
        Ok((folder, progress))
    }

    /// Writes the tables as they are now, and closes the rows of the pods that have ended.
    pub(super) fn write(&mut self, recorder: &mut Recorder, now: Time) -> Result<()> {
        let state = State { version: VERSION, closed: self.closed, progress: &recorder.progress };
        self.replace(STATE, |file| Ok(serde_json::to_writer(file, &state)?))?;
        self.replace(NODES, |file| {
            write_rows(
                file,
                [NODE_COLUMNS.map(str::to_owned)].into_iter().chain(recorder.node_rows()),
            )
        })?;

        let mut rows: Vec<_> = recorder.progress.rows.iter().collect();
        rows.sort_by_key(|(_, row)| row.submit);
        let begun = &rows.iter().filter_map(|(_, row)| row.start.and(row.run.as_ref())).collect();
        let cells = |have_ended| {
            rows.iter()
                .filter(move |(_, row)| row.end.is_some() == have_ended)
                .map(|(uid, row)| row.cells(uid, begun, now))
        };
        self.closed = self.replace(JOBS, |file| {
            let mut summed = CrcWriter::new(file);
            self.copy_closed(&mut summed)?;
            let header = (self.closed.bytes == 0).then(|| JOB_COLUMNS.map(str::to_owned));
            write_rows(&mut summed, header.into_iter().chain(cells(true)))?;
            let closed = Closed {
                bytes: summed.get_ref().get_ref().metadata()?.len(),
                checksum: summed.crc().sum(),
            };
            write_rows(summed.into_inner(), cells(false)).map(|()| closed)
        })?;
        recorder.close_ended(now);
        Ok(())
    }

    fn copy_closed(&self, to: &mut CrcWriter<impl Write>) -> Result<()> {
        if self.closed.bytes > 0 {
            let bytes =
                io::copy(&mut File::open(self.path.join(JOBS))?.take(self.closed.bytes), to)?;
            let advice = "put it back as it was, or record into another folder";
            ensure!(
                Closed { bytes, checksum: to.crc().sum() } == self.closed,
                "it has been changed since it was recorded; {advice}"
            );
        }
        Ok(())
    }

    /// A reader sees either the old file or the new, and the new is on the disk before the next is begun.
    fn replace<T>(
        &self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<File>) -> Result<T>,
    ) -> Result<T> {
        let (draft, path) = (self.path.join(".draft"), self.path.join(name));
        let replace = || {
            let mut file = BufWriter::new(File::create(&draft)?);
            let outcome = write(&mut file)?;
            file.into_inner()?.sync_all()?;
            fs::rename(&draft, &path)?;
            anyhow::Ok(outcome)
        };
        replace().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// It flushes the writer.
fn write_rows<const N: usize>(
    to: impl Write,
    rows: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    let mut writer = csv::Writer::from_writer(to);
    for row in rows {
        // A negative priority is a number, and no formula.
        writer.write_record(row.map(|cell| {
            if cell.parse::<i32>().is_ok() { cell } else { text::for_csv(&cell).into_owned() }
        }))?;
    }
    Ok(writer.flush()?)
}
