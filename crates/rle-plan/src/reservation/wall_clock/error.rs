//! Why a local time, or a series of them, makes no sense.

use resource_types::{IntervalError, Span};

use crate::reservation::error::ReservationError;

/// Why a local time, or a series on a wall clock, could not be made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WallClockError {
    /// The time zone database lacks the name.
    #[error("unknown time zone {name:?}; use an IANA name such as America/New_York")]
    #[non_exhaustive]
    UnknownZone {
        /// The name given.
        name: String,
    },
    /// The text is not a date or a time.
    #[error("{text:?} is not a valid time such as 2027-03-01 22:00 (year-month-day)")]
    #[non_exhaustive]
    Malformed {
        /// The text given.
        text: String,
    },
    /// The text names a zone in brackets, and is not a time in that zone.
    #[error("{text:?}: {cause}")]
    #[non_exhaustive]
    NotInZone {
        /// The text given.
        text: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The text has a part of a millisecond.
    #[error("{text:?} is finer than a millisecond")]
    #[non_exhaustive]
    TooFine {
        /// The text given.
        text: String,
    },
    /// The time lies outside the calendar.
    #[error("{text:?} is not in the years 1 to 9998")]
    #[non_exhaustive]
    OutOfRange {
        /// The text given, or the time in milliseconds.
        text: String,
    },
    /// The interval would be empty.
    #[error(transparent)]
    Empty(#[from] IntervalError),
    /// Only days and weeks follow a wall clock.
    #[error("a period on the wall clock is a whole number of days, and {every} is not")]
    #[non_exhaustive]
    PeriodNotWholeDays {
        /// The period.
        every: Span,
    },
    /// The series needs an end, or an earlier one.
    #[error("the clock in {zone} changes more than {most} times before the series ends")]
    #[non_exhaustive]
    TooManyClockChanges {
        /// The zone's name.
        zone: String,
        /// How many changes a series may span.
        most: usize,
    },
    /// The series would make no sense on any clock.
    #[error(transparent)]
    Invalid(#[from] ReservationError),
}
