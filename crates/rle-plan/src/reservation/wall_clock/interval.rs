//! Intervals that can be repeated along a wall clock.

use resource_types::{Interval, Span};

use super::error::WallClockError;
use super::time::LocalTime;

/// An interval that starts at a local time, and knows whether its end follows the clock too.
///
/// # Examples
///
/// ```
/// use rle_plan::{LocalInterval, LocalTime, Span};
///
/// // The night on which New York skips an hour.
/// let (evening, eight) = (LocalTime::parse("2027-03-13 22:00", "America/New_York")?, Span::from_hours(8));
/// let until_six = LocalInterval::on_the_clock(evening.clone(), eight)?;
/// assert_eq!(until_six.interval().duration(), Span::from_hours(7));
/// assert_eq!(LocalInterval::elapsed(evening, eight)?.interval().duration(), eight);
/// # Ok::<(), rle_plan::WallClockError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LocalInterval {
    pub(super) start: LocalTime,
    pub(super) length: Length,
    interval: Interval,
}

/// How long an interval is: until the clock has advanced so far, and then for some time more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Length {
    pub(super) on_the_clock: Span,
    pub(super) elapsed: Span,
}

impl LocalInterval {
    /// From `start` until `duration` has passed, whatever the clock does.
    ///
    /// # Errors
    ///
    /// [`WallClockError::Empty`] if `duration` is zero.
    pub fn elapsed(start: LocalTime, duration: Span) -> Result<Self, WallClockError> {
        Self::new(start, Length { on_the_clock: Span::ZERO, elapsed: duration })
    }

    /// From `start` until the clock has advanced by `duration`: a day ends at the same time of day.
    /// If a skipped hour leaves it no time, it lasts for `duration`.
    ///
    /// # Errors
    ///
    /// If `duration` is zero, or it would end after the year 9998.
    pub fn on_the_clock(start: LocalTime, duration: Span) -> Result<Self, WallClockError> {
        Self::new(start, Length { on_the_clock: duration, elapsed: Span::ZERO })
    }

    /// Makes it last until `duration` more has passed.
    #[must_use]
    pub fn extended_by(self, duration: Span) -> Self {
        let elapsed = self.length.elapsed.checked_add(duration).unwrap_or(Span::MAX);
        Self::new(self.start.clone(), Length { elapsed, ..self.length }).unwrap_or(self)
    }

    /// Returns its start.
    pub fn start(&self) -> &LocalTime {
        &self.start
    }

    /// Returns the instants that it covers.
    pub fn interval(&self) -> Interval {
        self.interval
    }

    fn new(start: LocalTime, length: Length) -> Result<Self, WallClockError> {
        let middle = start.checked_add(length.on_the_clock).ok_or_else(|| {
            WallClockError::OutOfRange { text: format!("{start} + {}", length.on_the_clock) }
        })?;
        let interval = Interval::new(start.time(), middle.time().saturating_add(length.elapsed))
            .or_else(|_| Interval::starting(start.time(), length.nominal()))?;
        Ok(Self { start, length, interval })
    }
}

impl Length {
    /// How long it is when the clock does not change.
    pub(super) fn nominal(self) -> Span {
        self.on_the_clock.checked_add(self.elapsed).unwrap_or(Span::MAX)
    }
}
