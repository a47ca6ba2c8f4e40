//! Stretches of time.

use std::fmt;

use crate::{Span, Time};

/// The time from a start up to, but without, an end. It is never empty.
///
/// ```
/// use resource_types::{Interval, Span, Time};
///
/// let first = Interval::starting(Time::ZERO, Span::HOUR)?;
/// let second = Interval::starting(first.end(), Span::HOUR)?;
/// assert!(!first.overlaps(second));
/// assert!(Interval::starting(Time::ZERO, Span::ZERO).is_err());
/// # Ok::<(), resource_types::IntervalError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Interval {
    start: Time,
    end: Time,
}

/// Why two instants make no interval.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IntervalError {
    /// It would hold no instant.
    #[error("the end, {end}, is not after the start, {start}")]
    #[non_exhaustive]
    Empty {
        /// The start as given.
        start: Time,
        /// The end as given.
        end: Time,
    },
}

impl Interval {
    /// All of time.
    pub const ALL: Self = Self { start: Time::MIN, end: Time::MAX };

    /// From `start` up to `end`.
    ///
    /// # Errors
    ///
    /// Refuses an end that is not after the start.
    #[inline]
    pub const fn new(start: Time, end: Time) -> Result<Self, IntervalError> {
        if start.as_millis() < end.as_millis() {
            Ok(Self { start, end })
        } else {
            Err(IntervalError::Empty { start, end })
        }
    }

    /// From `start` up to `end`, both in milliseconds.
    ///
    /// # Errors
    ///
    /// Refuses an end that is not after the start.
    #[inline]
    pub const fn from_millis(start: i64, end: i64) -> Result<Self, IntervalError> {
        Self::new(Time::from_millis(start), Time::from_millis(end))
    }

    /// From `start` for `duration`, or for ever if that reaches the end of time.
    ///
    /// # Errors
    ///
    /// Refuses a duration of zero, and a start at the end of time.
    #[inline]
    pub const fn starting(start: Time, duration: Span) -> Result<Self, IntervalError> {
        Self::new(start, start.saturating_add(duration))
    }

    /// The first instant inside.
    #[inline]
    pub const fn start(self) -> Time {
        self.start
    }

    /// The first instant after.
    #[inline]
    pub const fn end(self) -> Time {
        self.end
    }

    /// Its length.
    #[inline]
    pub const fn duration(self) -> Span {
        Span::from_millis(self.end.as_millis().abs_diff(self.start.as_millis()))
    }

    /// Whether `time` is inside.
    #[inline]
    pub fn contains(self, time: Time) -> bool {
        self.start <= time && time < self.end
    }

    /// Whether the two share an instant.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.intersection(other).is_some()
    }

    /// The instants that the two share, if any.
    #[inline]
    #[must_use]
    pub fn intersection(self, other: Self) -> Option<Self> {
        Self::new(self.start.max(other.start), self.end.min(other.end)).ok()
    }
}

impl fmt::Debug for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// In milliseconds, as in `[0, 10)`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}, {})", self.start, self.end)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Interval {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        #[serde(rename = "Interval", deny_unknown_fields)]
        struct Unchecked {
            start: Time,
            end: Time,
        }

        let Unchecked { start, end } = Unchecked::deserialize(deserializer)?;
        Self::new(start, end).map_err(serde::de::Error::custom)
    }
}
