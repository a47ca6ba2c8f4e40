//! What stops the reading of a file.

use std::fmt::Display;
use std::io;

/// Why a file could not be read. The caller knows its name. Lines count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The bytes could not be read or unpacked.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Io {
        /// The line being read.
        line: u64,
        /// What went wrong.
        cause: io::Error,
    },
    /// One record is wrong. [`Reader::with_skip_bad`](super::Reader::with_skip_bad) would go on.
    #[error("line {line}{}{place}: {cause}", if place.is_empty() { "" } else { ", " })]
    #[non_exhaustive]
    BadRow {
        /// The line on which the record starts.
        line: u64,
        /// The column, field or key; empty if the record as a whole is wrong.
        place: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The file is not laid out as its format says, so that no later record can be trusted.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Malformed {
        /// The line at fault.
        line: u64,
        /// What is wrong with it.
        cause: String,
    },
    /// The file is past one of the limits.
    #[error("line {line}: past the limit of {most} {what}")]
    #[non_exhaustive]
    TooLarge {
        /// The line that passes the limit.
        line: u64,
        /// What there is too much of.
        what: &'static str,
        /// The limit.
        most: u64,
    },
    /// There are no records.
    #[error("it holds no {what}")]
    #[non_exhaustive]
    Empty {
        /// Jobs or nodes.
        what: &'static str,
    },
}

/// The name is not that of a time zone.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unknown time zone {name:?}; use an IANA name such as America/New_York")]
#[non_exhaustive]
pub struct UnknownTimeZone {
    /// The name as given.
    pub name: String,
}

/// The name is not that of an encoding.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "unknown encoding {name:?}; use a name such as windows-1252, iso-8859-2, shift_jis or utf-16le"
)]
#[non_exhaustive]
pub struct UnknownEncoding {
    /// The name as given.
    pub name: String,
}

/// A job names a reservation that the caller does not know.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: there is no reservation {name:?}")]
#[non_exhaustive]
pub struct UnknownReservation {
    /// The job's line.
    pub line: u64,
    /// The name as written.
    pub name: String,
}

/// What is wrong with one record.
#[derive(Debug, Clone)]
pub(super) struct BadRow {
    /// The heading under which the record is counted if it is skipped.
    pub(super) reason: String,
    pub(super) place: String,
    pub(super) cause: String,
}

impl BadRow {
    pub(super) fn new(reason: impl Display, place: impl Display, cause: impl Display) -> Self {
        Self { reason: reason.to_string(), place: place.to_string(), cause: cause.to_string() }
    }
}

/// What stands in the text for bytes that the file's encoding does not allow.
pub(super) const BAD_BYTES: char = char::REPLACEMENT_CHARACTER;

/// Continues a sentence that begins with a value which has [`BAD_BYTES`].
pub(super) const NOT_TEXT: &str = "has bytes that are not text";

/// What to add to a complaint about `text`, in case bad bytes are the cause.
pub(super) fn encoding_hint(text: &str) -> &'static str {
    if text.contains(BAD_BYTES) {
        "; name the file's encoding, as in --encoding windows-1252"
    } else {
        ""
    }
}

/// Enough of a user's text to find it by.
pub(super) fn quote(text: &str) -> String {
    const SHOWN: usize = 60;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
