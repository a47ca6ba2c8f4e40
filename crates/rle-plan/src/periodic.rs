//! Step functions that repeat for ever.

use std::{fmt, iter};

use resource_types::{Interval, Resource, Span, Time};

use crate::cycle::{gcd, phase};
use crate::names::{Describe, Names};
use crate::{Timeline, UpdateError};

/// One period of a [`Timeline`], repeated for ever in both directions.
///
/// Periods are counted from time zero. Memory and the cost of a call depend on the steps in one
/// period, as they do for a [`Timeline`], and not on how many periods a query spans.
///
/// # Examples
///
/// ```
/// use rle_plan::{Interval, PeriodicTimeline, Resource, Span, Time};
///
/// let hour = |hours| Time::ZERO + Span::from_hours(hours);
/// let mut daily = PeriodicTimeline::default();
/// // From 22:00 to 02:00, across the end of the period.
/// daily.add_wrapping(Interval::new(hour(22), hour(26))?, &Resource::new(0, 6))?;
/// assert_eq!(daily.at(hour(24 * 365 + 1)), Resource::new(0, 6));
/// assert_eq!(daily.at(hour(24 * 365 + 2)), Resource::ZERO);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PeriodicTimeline {
    /// The period that starts at time zero.
    first: Interval,
    /// Zero outside `first`.
    pattern: Timeline,
}

/// Why a periodic timeline could not be made or changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PeriodicError {
    /// The period is zero, or too long to end.
    #[error(
        "a period must be longer than zero and end within the range of time, and {period} does not"
    )]
    #[non_exhaustive]
    BadPeriod {
        /// The period asked for.
        period: Span,
    },
    /// The interval is not within the first period.
    #[error("{interval} is not within the period, [0, {})", period.as_millis())]
    #[non_exhaustive]
    OutsidePeriod {
        /// The interval asked for.
        interval: Interval,
        /// The timeline's period.
        period: Span,
    },
    /// An interval without a start or an end would cover the period infinitely often.
    #[error("{interval} lasts for ever and cannot be folded into a period")]
    #[non_exhaustive]
    Endless {
        /// The interval asked for.
        interval: Interval,
    },
    /// An amount would overflow or be negative, at a time within the first period.
    #[error(transparent)]
    Update(#[from] UpdateError),
}

impl Describe for PeriodicError {
    fn describe(&self, names: Names<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Update(cause) => cause.describe(names, f),
            _ => write!(f, "{self}"),
        }
    }
}

type Update = fn(&mut Timeline, Interval, &Resource) -> Result<(), UpdateError>;

impl PeriodicTimeline {
    /// Returns a timeline that is zero everywhere.
    ///
    /// # Errors
    ///
    /// [`PeriodicError::BadPeriod`] for a period of zero, or one that reaches [`Time::MAX`].
    pub fn new(period: Span) -> Result<Self, PeriodicError> {
        match Interval::starting(Time::ZERO, period) {
            Ok(first) if first.end() < Time::MAX => Ok(Self { first, pattern: Timeline::new() }),
            _ => Err(PeriodicError::BadPeriod { period }),
        }
    }

    /// Folds `timeline` into one period: times are taken modulo `period`, and what then overlaps
    /// is summed.
    ///
    /// # Errors
    ///
    /// As for [`Self::new`] and [`Self::add_wrapping`].
    pub fn fold(timeline: &Timeline, period: Span) -> Result<Self, PeriodicError> {
        let mut folded = Self::new(period)?;
        for (step, value) in timeline.steps(Interval::ALL).filter(|(_, value)| !value.is_zero()) {
            folded.add_wrapping(step, &value)?;
        }
        Ok(folded)
    }

    /// Returns the time after which it repeats.
    pub fn period(&self) -> Span {
        self.first.duration()
    }

    /// Whether it is zero everywhere.
    pub fn is_empty(&self) -> bool {
        self.pattern.is_empty()
    }

    /// Adds `size` throughout `interval` of the first period, and so of every period.
    ///
    /// # Errors
    ///
    /// If `interval` is not within the first period, or an amount would overflow.
    pub fn add(&mut self, interval: Interval, size: &Resource) -> Result<(), PeriodicError> {
        self.check_inside(interval)?;
        Ok(self.pattern.add(interval, size)?)
    }

    /// Takes `size` away throughout `interval` of the first period, and so of every period.
    ///
    /// # Errors
    ///
    /// If `interval` is not within the first period, or less than `size` is there.
    pub fn remove(&mut self, interval: Interval, size: &Resource) -> Result<(), PeriodicError> {
        self.check_inside(interval)?;
        Ok(self.pattern.remove(interval, size)?)
    }

    /// Like [`Self::add`] for an interval anywhere in time. It wraps round the end of the period,
    /// and counts twice where it meets itself.
    ///
    /// # Errors
    ///
    /// If `interval` lasts for ever, or an amount would overflow.
    pub fn add_wrapping(
        &mut self,
        interval: Interval,
        size: &Resource,
    ) -> Result<(), PeriodicError> {
        self.update_wrapping(interval, size, Timeline::add, Timeline::remove)
    }

    /// Undoes [`Self::add_wrapping`].
    ///
    /// # Errors
    ///
    /// If `interval` lasts for ever, or less than that is there.
    pub fn remove_wrapping(
        &mut self,
        interval: Interval,
        size: &Resource,
    ) -> Result<(), PeriodicError> {
        self.update_wrapping(interval, size, Timeline::remove, Timeline::add)
    }

    /// Returns the value at `time`.
    #[inline]
    pub fn at(&self, time: Time) -> Resource {
        self.pattern.at(self.wrap(time))
    }

    /// Returns the lowest amount of each type in `interval`.
    pub fn min_in(&self, interval: Interval) -> Resource {
        let lows =
            self.arcs(interval.start(), interval.duration()).map(|arc| self.pattern.min_in(arc));
        lows.reduce(|a, b| a.each_min(&b)).unwrap_or_default()
    }

    /// Returns the highest amount of each type in `interval`.
    pub fn max_in(&self, interval: Interval) -> Resource {
        let highs =
            self.arcs(interval.start(), interval.duration()).map(|arc| self.pattern.max_in(arc));
        highs.reduce(|a, b| a.each_max(&b)).unwrap_or_default()
    }

    /// Returns the highest amount of each type at `time`, `time + every` and so on for ever.
    pub fn max_periodic(&self, time: Time, every: Span) -> Resource {
        // Over all repetitions, those instants fall on every multiple of this stride.
        let stride = gcd(self.period(), every);
        self.pattern.max_periodic(Time::ZERO + Span::from_millis(phase(time, stride)), stride)
    }

    /// Lazily lists the steps that cover `interval`, cut to it and joined across periods.
    #[inline]
    pub fn steps(&self, interval: Interval) -> impl Iterator<Item = (Interval, Resource)> + Clone {
        let wide = |time: Time| i128::from(time.as_millis());
        let (start, end, period) =
            (wide(interval.start()), wide(interval.end()), wide(self.first.end()));
        // An opening step that carries on the closing one is listed with that, in the period before.
        let closing = self.pattern.at(self.first.end() - Span::from_millis(1));
        let opening = self.pattern.cursor(self.first).next().filter(|(_, value)| *value == closing);
        let (skipped, overhang) = match opening.map_or(0, |(step, _)| wide(step.end())) {
            whole if whole == period => (0, end - start),
            part => (part, part),
        };
        let first = start - skipped - (start - skipped).rem_euclid(period);
        let bases = iter::successors(Some(first), move |base| {
            Some(base + period).filter(|next| next + overhang < end)
        });
        bases.flat_map(move |base| {
            let within =
                between((start - base).clamp(skipped, period - 1), (end - base).min(period));
            self.pattern.cursor(within).map(move |(step, value)| {
                let until =
                    wide(step.end()) + if step.end() == self.first.end() { overhang } else { 0 };
                (between((base + wide(step.start())).max(start), (base + until).min(end)), value)
            })
        })
    }

    #[inline]
    fn wrap(&self, time: Time) -> Time {
        Time::from_millis(time.as_millis().rem_euclid(self.first.end().as_millis()))
    }

    /// The parts of the first period that `length` from `start` touches.
    fn arcs(&self, start: Time, length: Span) -> impl Iterator<Item = Interval> + Clone + use<> {
        let start = self.wrap(start);
        let length = length.min(self.period());
        let head = length.min(self.first.end() - start);
        let arcs = [Interval::starting(Time::ZERO, length - head), Interval::starting(start, head)];
        arcs.into_iter().flatten()
    }

    fn check_inside(&self, interval: Interval) -> Result<(), PeriodicError> {
        if interval.intersection(self.first) == Some(interval) {
            Ok(())
        } else {
            Err(PeriodicError::OutsidePeriod { interval, period: self.period() })
        }
    }

    fn update_wrapping(
        &mut self,
        interval: Interval,
        size: &Resource,
        apply: Update,
        undo: Update,
    ) -> Result<(), PeriodicError> {
        if interval.start() == Time::MIN || interval.end() == Time::MAX {
            return Err(PeriodicError::Endless { interval });
        }
        let (length, period) = (interval.duration().as_millis(), self.period().as_millis());
        // An amount that saturates is too large for any timeline, which then says so.
        let whole = size.saturating_mul(length / period);
        let arcs = self.arcs(interval.start(), Span::from_millis(length % period));
        let parts = iter::once((self.first, &whole)).chain(arcs.map(|arc| (arc, size)));
        for (done, (part, size)) in parts.clone().enumerate() {
            if let Err(error) = apply(&mut self.pattern, part, size) {
                parts
                    .take(done)
                    .try_for_each(|(part, size)| undo(&mut self.pattern, part, size))?;
                return Err(error.into());
            }
        }
        Ok(())
    }
}

/// A period of one day.
impl Default for PeriodicTimeline {
    fn default() -> Self {
        Self::new(Span::DAY).expect("a day is a valid period")
    }
}

/// The caller knows that these are times, in order.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "both lie within an interval")]
fn between(start: i128, end: i128) -> Interval {
    Interval::from_millis(start as i64, end as i64).unwrap_or(Interval::ALL)
}
