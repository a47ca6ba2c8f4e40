//! Opening an export's files, and gathering what is said of each.

use std::io::{self, ErrorKind, Read};

use jiff::tz::TimeZone;

use super::Unmodelled;
use super::setting::Setting;
use crate::trace::error::{BadRow, ReadError, quote};
use crate::trace::text::decode;
use crate::trace::text::header::{Column, Header};
use crate::trace::text::lines::Lines;
use crate::trace::text::rows::{Row, for_each_row};
use crate::trace::text::time::TimeParser;
use crate::trace::{Reader, Remarks};

/// Above a header there may be a title, or the command that was run.
const MOST_TITLE_LINES: u64 = 5;

/// A file of an export cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// It is required and missing, or cannot be opened.
    #[error("{file}: {cause}")]
    #[non_exhaustive]
    Open {
        /// The file's name.
        file: &'static str,
        /// What went wrong.
        cause: io::Error,
    },
    /// What it holds is wrong.
    #[error("{file}: {cause}")]
    #[non_exhaustive]
    Read {
        /// The file's name.
        file: &'static str,
        /// What is wrong, and where.
        cause: ReadError,
    },
}

pub(super) struct Folder<'a, R> {
    open: &'a mut dyn FnMut(&str) -> io::Result<R>,
    pub(super) reader: Reader,
    /// They take the place of what the files say.
    settings: &'a [Setting],
    pub(super) notes: Vec<String>,
    missing: Vec<&'static str>,
    pub(super) unmodelled: Unmodelled,
}

/// One that is being read.
pub(super) struct File<'a> {
    pub(super) lines: Lines<'a>,
    pub(super) zone: TimeZone,
    pub(super) remarks: Remarks,
    pub(super) unmodelled: &'a mut Unmodelled,
    pub(super) settings: &'a [Setting],
}

impl<'a, R: Read> Folder<'a, R> {
    pub(super) fn new(
        open: &'a mut dyn FnMut(&str) -> io::Result<R>,
        reader: Reader,
        settings: &'a [Setting],
    ) -> Self {
        let (notes, missing, unmodelled) = Default::default();
        Self { open, reader, settings, notes, missing, unmodelled }
    }

    pub(super) fn required<T>(
        &mut self,
        file: &'static str,
        read: impl FnOnce(&Reader, R) -> Result<T, ReadError>,
    ) -> Result<T, ExportError> {
        match (self.open)(file) {
            Ok(input) => {
                read(&self.reader, input).map_err(|cause| ExportError::Read { file, cause })
            }
            Err(cause) => Err(ExportError::Open { file, cause }),
        }
    }

    /// `None` if it is missing or blank.
    pub(super) fn optional<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&mut File<'_>) -> Result<T, ReadError>,
    ) -> Result<Option<T>, ExportError> {
        let (mut unmodelled, mut notes, settings) = (Unmodelled::new(), Vec::new(), self.settings);
        let outcome = self.required(name, |reader, input| {
            let (lines, zone) =
                (Lines::new(input, reader.encoding)?, reader.zone.clone().unwrap_or(TimeZone::UTC));
            let mut file = File {
                lines,
                zone,
                remarks: Remarks::new(reader.skips_bad),
                unmodelled: &mut unmodelled,
                settings,
            };
            let is_blank = file.lines.head().trim_ascii().is_empty();
            let value = (!is_blank).then(|| read(&mut file)).transpose()?;
            notes.extend(file.remarks.notes().map(|note| format!("{name}: {note}")));
            notes.extend(
                file.remarks
                    .skipped()
                    .map(|(reason, count)| format!("{name}: rows skipped for {reason}: {count}")),
            );
            Ok(value)
        });
        self.unmodelled.extend(unmodelled);
        self.notes.extend(notes);
        match outcome {
            Err(ExportError::Open { cause, .. }) if cause.kind() == ErrorKind::NotFound => {}
            Ok(None) => {}
            outcome => return outcome,
        }
        self.missing.extend((!["period.txt", "licences.txt"].contains(&name)).then_some(name));
        Ok(None)
    }

    /// Whether an optional file has been found to be missing or blank.
    pub(super) fn lacks(&self, name: &str) -> bool {
        self.missing.contains(&name)
    }

    /// Returns the notes.
    pub(super) fn finish(mut self) -> Vec<String> {
        if !self.missing.is_empty() {
            self.notes.push(format!(
                "Slurm's defaults stand in for what is missing or blank: {}",
                self.missing.join(", ")
            ));
        }
        self.notes
    }
}

impl File<'_> {
    pub(super) fn time_parser(&self) -> TimeParser {
        TimeParser::new(self.zone.clone(), None)
    }

    /// The rows of one of `sacctmgr`'s tables, with their lines.
    pub(super) fn table<T>(
        &mut self,
        required: &[&'static Column],
        others: &[&'static Column],
        mut read: impl FnMut(&Row<'_>, &mut Unmodelled) -> Result<T, BadRow>,
    ) -> Result<Vec<(u64, T)>, ReadError> {
        let header = self.header(&[required, others].concat())?;
        for &column in required {
            header.require(&[column], "; export it with sacctmgr -P")?;
        }
        let mut rows = Vec::new();
        for_each_row(&mut self.lines, &header, |line, row| {
            let row =
                self.remarks.skip_or_fail(line, row.and_then(|row| read(&row, self.unmodelled)))?;
            rows.extend(row.map(|row| (line, row)));
            Ok(())
        })?;
        Ok(rows)
    }

    fn header(&mut self, columns: &[&'static Column]) -> Result<Header, ReadError> {
        let (mut first, mut tried) = (None, 0);
        while let Some(line) = self.lines.next()?.filter(|_| tried <= MOST_TITLE_LINES) {
            let text = decode::text(line.bytes);
            // Without `-P`, names are cut short and empty cells cannot be told.
            if let Some(header) =
                Header::find(line.number, &text, columns).filter(|header| header.separator != ' ')
            {
                return Ok(header);
            }
            if !text.trim().is_empty() {
                first.get_or_insert((line.number, quote(&text)));
                tried += 1;
            }
        }
        let (line, text) = first.unwrap_or_default();
        let cause = format!("{text} is not the header that sacctmgr -P prints for this file");
        Err(ReadError::Malformed { line, cause })
    }
}
