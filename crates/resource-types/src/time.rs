//! Instants, lengths of time and intervals, in milliseconds.

use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};

/// An instant, in milliseconds from an origin of the caller's choosing, such as the Unix epoch.
///
/// Operators panic on overflow in every build; their `checked_` twins do not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct Time(i64);

impl Time {
    /// The earliest instant.
    pub const MIN: Self = Self(i64::MIN);
    /// The origin.
    pub const ZERO: Self = Self(0);
    /// The end of time. An interval that ends here lasts for ever.
    pub const MAX: Self = Self(i64::MAX);

    /// So many milliseconds after the origin.
    #[inline]
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the origin.
    #[inline]
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// Seconds since the origin, approximately, for showing.
    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// `span` later, or `None` past [`Time::MAX`].
    #[inline]
    #[must_use]
    pub fn checked_add(self, span: Span) -> Option<Self> {
        self.0.checked_add_unsigned(span.0).map(Self)
    }

    /// `span` earlier, or `None` before [`Time::MIN`].
    #[inline]
    #[must_use]
    pub fn checked_sub(self, span: Span) -> Option<Self> {
        self.0.checked_sub_unsigned(span.0).map(Self)
    }

    /// `span` later, stopping at [`Time::MAX`].
    #[inline]
    #[must_use]
    pub const fn saturating_add(self, span: Span) -> Self {
        Self(self.0.saturating_add_unsigned(span.0))
    }

    /// `span` earlier, stopping at [`Time::MIN`].
    #[inline]
    #[must_use]
    pub const fn saturating_sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub_unsigned(span.0))
    }

    /// The time since `earlier`, or `None` if that is later.
    #[inline]
    pub fn checked_since(self, earlier: Self) -> Option<Span> {
        (earlier <= self).then_some(Span(self.0.abs_diff(earlier.0)))
    }

    /// The time since `earlier`, or zero if that is later.
    #[inline]
    pub fn saturating_since(self, earlier: Self) -> Span {
        self.checked_since(earlier).unwrap_or_default()
    }
}

/// The milliseconds since the origin.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A length of time, in milliseconds. It is never negative.
///
/// Operators panic on overflow in every build; their `checked_` twins do not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct Span(u64);

impl Span {
    /// No time.
    pub const ZERO: Self = Self(0);
    /// A second.
    pub const SECOND: Self = Self(1000);
    /// A minute.
    pub const MINUTE: Self = Self::from_secs(60);
    /// An hour.
    pub const HOUR: Self = Self::from_mins(60);
    /// 24 hours.
    pub const DAY: Self = Self::from_hours(24);
    /// Seven times 24 hours.
    pub const WEEK: Self = Self::from_hours(168);
    /// Long enough to reach the end of time from any instant.
    pub const MAX: Self = Self(u64::MAX);

    /// So many milliseconds.
    #[inline]
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// So many seconds. For more, use `Span::SECOND.checked_mul`.
    pub const fn from_secs(secs: u32) -> Self {
        Self(secs as u64 * Self::SECOND.0)
    }

    /// So many minutes.
    pub const fn from_mins(mins: u32) -> Self {
        Self(mins as u64 * Self::MINUTE.0)
    }

    /// So many hours.
    pub const fn from_hours(hours: u32) -> Self {
        Self(hours as u64 * Self::HOUR.0)
    }

    /// The length in milliseconds.
    #[inline]
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    /// The length in seconds, approximately, for showing.
    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// Whether it is no time at all.
    #[inline]
    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// The sum, or `None` on overflow.
    #[inline]
    #[must_use]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).map(Self)
    }

    /// The difference, or `None` if `other` is longer.
    #[inline]
    #[must_use]
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }

    /// `count` times as long, or `None` on overflow.
    #[inline]
    #[must_use]
    pub fn checked_mul(self, count: u64) -> Option<Self> {
        self.0.checked_mul(count).map(Self)
    }
}

/// The exact length, as in `1d2h30m` or `250ms`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0s");
        }
        let mut left = self.0;
        for (unit, symbol) in [
            (Self::DAY, "d"),
            (Self::HOUR, "h"),
            (Self::MINUTE, "m"),
            (Self::SECOND, "s"),
            (Self(1), "ms"),
        ] {
            if left >= unit.0 {
                write!(f, "{}{symbol}", left / unit.0)?;
                left %= unit.0;
            }
        }
        Ok(())
    }
}

macro_rules! operator {
    ($type:ident, $op:ident $method:ident, $assign:ident $assign_method:ident, $checked:ident) => {
        impl $op<Span> for $type {
            type Output = Self;
            #[inline]
            #[track_caller]
            fn $method(self, span: Span) -> Self {
                self.$checked(span).expect("overflow in arithmetic on time")
            }
        }

        impl $assign<Span> for $type {
            #[inline]
            #[track_caller]
            fn $assign_method(&mut self, span: Span) {
                *self = self.$method(span);
            }
        }
    };
}

operator!(Time, Add add, AddAssign add_assign, checked_add);
operator!(Time, Sub sub, SubAssign sub_assign, checked_sub);
operator!(Span, Add add, AddAssign add_assign, checked_add);
operator!(Span, Sub sub, SubAssign sub_assign, checked_sub);

impl Sub for Time {
    type Output = Span;
    #[inline]
    #[track_caller]
    fn sub(self, earlier: Self) -> Span {
        self.checked_since(earlier).expect("subtracted a later time from an earlier one")
    }
}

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
        if start.0 < end.0 {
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
        Self::new(Time(start), Time(end))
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
        Span(self.end.0.abs_diff(self.start.0))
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
