//! Why a reservation makes no sense.

use std::fmt;

use resource_types::{Interval, Span, Time};

use crate::UpdateError;
use crate::names::{Describe, Names};

/// Why a reservation could not be made or edited.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReservationError {
    /// It would have no occurrence.
    #[error("a reservation needs at least one occurrence")]
    Empty,
    /// The period is zero, or each occurrence would run into the next.
    #[error("the period, {every}, is shorter than an occurrence, {duration}")]
    #[non_exhaustive]
    PeriodTooShort {
        /// The period.
        every: Span,
        /// The length of one occurrence.
        duration: Span,
    },
    /// The last occurrence would come before the first.
    #[error("it is to end at time {last}, before its start at time {start}")]
    #[non_exhaustive]
    EndsBeforeStart {
        /// When the first occurrence starts.
        start: Time,
        /// The latest start allowed.
        last: Time,
    },
    /// No occurrence starts at that time.
    #[error("no occurrence starts at time {start}")]
    #[non_exhaustive]
    NoSuchOccurrence {
        /// The time asked for.
        start: Time,
    },
    /// Two occurrences would overlap.
    #[error("{interval} overlaps the occurrence {other} of the same reservation")]
    #[non_exhaustive]
    Overlap {
        /// The one.
        interval: Interval,
        /// The other.
        other: Interval,
    },
    /// A time would leave the range of [`Time`].
    #[error("it cannot start at time {start}: an occurrence would be out of range")]
    #[non_exhaustive]
    OutOfRange {
        /// The start asked for.
        start: Time,
    },
    /// The sizes of overlapping intervals add up to too much.
    #[error(transparent)]
    TooLarge(#[from] UpdateError),
}

impl Describe for ReservationError {
    fn describe(&self, names: Names<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge(cause) => cause.describe(names, f),
            _ => write!(f, "{self}"),
        }
    }
}
