//! Instants and lengths of time, in milliseconds.

use std::fmt::{self, Write};
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Rounding;

/// An instant, in milliseconds from an origin of the caller's choosing, such as the Unix epoch.
///
/// Operators panic on overflow in every build; their `checked_` twins do not.
///
/// ```
/// use std::time::{Duration, SystemTime, UNIX_EPOCH};
/// use resource_types::{Span, Time};
///
/// let now = Time::try_from(UNIX_EPOCH + Duration::from_secs(60))?;
/// let wake = now + Span::try_from(Duration::from_secs(30))?;
/// assert_eq!(SystemTime::try_from(wake)?, UNIX_EPOCH + Duration::from_secs(90));
/// assert_eq!(Duration::from(wake - now), Duration::from_secs(30));
/// # Ok::<(), resource_types::TimeRangeError>(())
/// ```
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
    #[inline]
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

    /// `duration` in whole milliseconds, or `None` if that is above [`Span::MAX`].
    pub fn from_duration(duration: Duration, rounding: Rounding) -> Option<Self> {
        let millis = rounding.divide(duration.as_nanos(), Duration::from_millis(1).as_nanos());
        millis.try_into().ok().map(Self)
    }

    /// The length in milliseconds.
    #[inline]
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    /// The length in seconds, approximately, for showing.
    #[inline]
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

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_millis(span.0)
    }
}

/// The whole milliseconds. [`Span::from_duration`] can round up instead.
impl TryFrom<Duration> for Span {
    type Error = TimeRangeError;

    fn try_from(duration: Duration) -> Result<Self, Self::Error> {
        Self::from_duration(duration, Rounding::Down)
            .ok_or_else(|| TimeRangeError::new(duration, "Span"))
    }
}

/// The millisecond in which it falls, with the Unix epoch as the origin.
impl TryFrom<SystemTime> for Time {
    type Error = TimeRangeError;

    fn try_from(time: SystemTime) -> Result<Self, Self::Error> {
        let converted = match time.duration_since(UNIX_EPOCH) {
            Ok(after) => Span::from_duration(after, Rounding::Down)
                .and_then(|after| Self::ZERO.checked_add(after)),
            Err(before) => Span::from_duration(before.duration(), Rounding::Up)
                .and_then(|before| Self::ZERO.checked_sub(before)),
        };
        converted.ok_or_else(|| TimeRangeError::new(time, "Time"))
    }
}

/// Takes the Unix epoch as the origin.
impl TryFrom<Time> for SystemTime {
    type Error = TimeRangeError;

    fn try_from(time: Time) -> Result<Self, Self::Error> {
        let distance = Duration::from_millis(time.0.unsigned_abs());
        let converted = if time < Time::ZERO {
            UNIX_EPOCH.checked_sub(distance)
        } else {
            UNIX_EPOCH.checked_add(distance)
        };
        converted.ok_or_else(|| TimeRangeError::new(time, "SystemTime"))
    }
}

/// An instant or a length lies outside the range of the type that it was to become.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{value} is out of range for a {target}")]
pub struct TimeRangeError {
    value: String,
    target: &'static str,
}

impl TimeRangeError {
    fn new(value: impl fmt::Debug, target: &'static str) -> Self {
        Self { value: format!("{value:?}"), target }
    }
}

/// The exact length, as in `1d2h30m` or `250ms`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.pad("0s");
        }
        let (mut left, mut text) = (self.0, String::new());
        for (unit, symbol) in [
            (Self::DAY, "d"),
            (Self::HOUR, "h"),
            (Self::MINUTE, "m"),
            (Self::SECOND, "s"),
            (Self(1), "ms"),
        ] {
            if left >= unit.0 {
                write!(text, "{}{symbol}", left / unit.0)?;
                left %= unit.0;
            }
        }
        f.pad(&text)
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

impl Mul<u64> for Span {
    type Output = Self;
    #[inline]
    #[track_caller]
    fn mul(self, count: u64) -> Self {
        self.checked_mul(count).expect("overflow in arithmetic on time")
    }
}

impl Sub for Time {
    type Output = Span;
    #[inline]
    #[track_caller]
    fn sub(self, earlier: Self) -> Span {
        self.checked_since(earlier).expect("subtracted a later time from an earlier one")
    }
}
