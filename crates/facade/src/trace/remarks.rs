//! What is worth knowing about a file, short of an error.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::error::{BadRow, ReadError};

/// What was left out of a file or assumed about it.
#[derive(Debug, Clone, Default)]
pub struct Remarks {
    skips_bad: bool,
    skipped: BTreeMap<String, u64>,
    notes: Vec<String>,
    /// Notes that still lack their number, and that number so far.
    counts: BTreeMap<&'static str, u64>,
}

impl Remarks {
    const MOST_NOTES: usize = 20;

    /// How many records were left out, by reason.
    pub fn skipped(&self) -> impl Iterator<Item = (&str, u64)> {
        self.skipped.iter().map(|(reason, &count)| (reason.as_str(), count))
    }

    /// Up to twenty sentences for the user, such as the first bad row of each kind that was skipped.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().map(String::as_str)
    }

    pub(super) fn new(skips_bad: bool) -> Self {
        Self { skips_bad, ..Self::default() }
    }

    pub(super) fn skips_bad(&self) -> bool {
        self.skips_bad
    }

    pub(super) fn note(&mut self, note: impl Display) {
        let note = note.to_string();
        if self.notes.len() < Self::MOST_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn note_any(&mut self, note: Option<String>) {
        if let Some(note) = note {
            self.note(note);
        }
    }

    /// Counts one more of `what`, for a note that gives their number.
    pub(super) fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub(super) fn note_counts(&mut self) {
        for (what, count) in std::mem::take(&mut self.counts) {
            self.note(format_args!("{what}: {count}"));
        }
    }

    /// Counts a record that is well formed, but not a job that can be played.
    pub(super) fn skip(&mut self, reason: &str) {
        match self.skipped.get_mut(reason) {
            Some(count) => *count += 1,
            None => drop(self.skipped.insert(reason.to_owned(), 1)),
        }
    }

    /// Passes a good record through. A bad one is counted if bad rows are skipped, and else is an error.
    pub(super) fn skip_or_fail<T>(
        &mut self,
        line: u64,
        record: Result<T, BadRow>,
    ) -> Result<Option<T>, ReadError> {
        let BadRow { reason, place, cause } = match record {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        let error = ReadError::BadRow { line, place, cause };
        if !self.skips_bad {
            return Err(error);
        }
        if !self.skipped.contains_key(&reason) {
            self.note(format_args!("skipped {error}"));
        }
        self.skip(&reason);
        Ok(None)
    }
}
