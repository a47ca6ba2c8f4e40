//! Local times and durations as a file writes them. A [`Time`] here counts from the Unix epoch.

use std::borrow::Cow;

use crate::{Interval, Span, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use rle_plan::{LocalInterval, LocalTime, WallClockError};

use super::error::{ConfigError, Result};
use crate::duration::parse_span;

pub(super) const TICK: Span = Span::from_millis(1);

/// A time zone, in which times are read and printed. They count from the Unix epoch.
#[derive(Debug, Clone)]
pub struct Zone {
    name: Cow<'static, str>,
}

/// A time as it was written.
#[derive(Debug, Clone)]
pub(super) struct Moment {
    pub(super) local: LocalTime,
    form: Form,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Form {
    Date,
    Local,
    WithOffset,
}

/// A duration, part of which follows the wall clock through its changes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Length {
    on_the_clock: Span,
    elapsed: Span,
}

impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self { name: Cow::Borrowed("UTC") };

    /// The start of the year 9999. Nothing is looked for later, as it could not be written down.
    pub(super) const LAST: Time = Time::from_millis(253_370_764_800_000);

    /// The zone with an IANA name such as `America/New_York`.
    ///
    /// # Errors
    ///
    /// Refuses a name that the database lacks.
    pub fn named(name: &str) -> Result<Self> {
        let epoch = LocalTime::at(Time::ZERO, name).map_err(ConfigError::new)?;
        Ok(Self { name: epoch.zone().to_owned().into() })
    }

    /// Its IANA name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Reads a date, a local time, or a time with an offset.
    ///
    /// # Errors
    ///
    /// Refuses other text, a year outside 1 to 9998, and parts of a millisecond.
    pub fn parse(&self, text: &str) -> Result<Time> {
        Ok(self.moment(text).map_err(ConfigError::new)?.time())
    }

    pub(super) fn moment(&self, text: &str) -> Result<Moment, WallClockError> {
        let form = if text.contains('[') || text.parse::<Timestamp>().is_ok() {
            Form::WithOffset
        } else if text.contains(['T', 't', ' ']) {
            Form::Local
        } else {
            Form::Date
        };
        Ok(Moment { local: LocalTime::parse(text, self.name())?, form })
    }

    /// Such as `2027-03-01 22:00 EST`.
    pub fn show(&self, time: Time) -> String {
        match LocalTime::at(time, self.name()) {
            Ok(local) => local.to_string(),
            Err(_) if time < Time::ZERO => "the beginning of time".to_owned(),
            Err(_) => "the end of time".to_owned(),
        }
    }

    pub(super) fn ten_years_after(&self, time: Time) -> Time {
        let later = in_jiff(self.name(), time)
            .and_then(|(zone, time)| time.to_zoned_datetime(zone).checked_add(10.years()).ok());
        let later = later.map(|later| Time::from_millis(later.timestamp().as_millisecond()));
        later.unwrap_or(Self::LAST).min(Self::LAST)
    }
}

/// How often the clock of `zone` changes after `start` and up to `last`, counting to `most`.
pub(super) fn clock_changes(zone: &str, start: Time, last: Time, most: usize) -> usize {
    let Some((zone, start)) = in_jiff(zone, start) else { return 0 };
    let changes = zone.following(start).take(most);
    changes.take_while(|change| change.timestamp().as_millisecond() <= last.as_millis()).count()
}

/// Whether a plan can repeat with this period.
pub(super) fn divides_a_week(period: Span) -> bool {
    Span::WEEK.as_millis().is_multiple_of(period.as_millis())
}

fn in_jiff(zone: &str, time: Time) -> Option<(TimeZone, Timestamp)> {
    TimeZone::get(zone).ok().zip(Timestamp::from_millisecond(time.as_millis()).ok())
}

impl Moment {
    pub(super) fn time(&self) -> Time {
        self.local.time()
    }

    pub(super) fn is_date(&self) -> bool {
        self.form == Form::Date
    }

    /// The instants that it names: all of a day, if it is a date.
    pub(super) fn extent(&self) -> Interval {
        let next_day = self.local.checked_add(Span::DAY).filter(|_| self.is_date());
        let day = next_day.and_then(|end| Interval::new(self.time(), end.time()).ok());
        day.or(Interval::starting(self.time(), TICK).ok())
            .expect("a moment lies before the end of time")
    }
}

impl Length {
    /// Days and weeks are the calendar's; hours and less are elapsed time.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let whole = parse_span(text).map_err(|error| error.to_string())?;
        if whole.is_zero() {
            return Err(format!("{text:?} is zero; it must be more"));
        }
        let span: jiff::Span = text.parse().unwrap_or_default();
        let days = i64::from(span.get_weeks()) * 7 + i64::from(span.get_days());
        let on_the_clock = Span::from_millis(days.unsigned_abs() * Span::DAY.as_millis());
        Ok(Self { on_the_clock, elapsed: whole - on_the_clock })
    }

    /// `None` unless `end` is after `start`.
    pub(super) fn between(start: &Moment, end: &Moment) -> Option<Self> {
        let elapsed = Interval::new(start.time(), end.time()).ok()?.duration();
        let is_local = ![start.form, end.form].contains(&Form::WithOffset);
        Some(match end.local.checked_since(&start.local) {
            Some(on_the_clock) if is_local && !on_the_clock.is_zero() => {
                Self { on_the_clock, elapsed: Span::ZERO }
            }
            _ => Self { on_the_clock: Span::ZERO, elapsed },
        })
    }

    /// How long it is when the clock does not change.
    pub(super) fn nominal(self) -> Span {
        self.on_the_clock + self.elapsed
    }

    /// Whether all of it follows the wall clock.
    pub(super) fn is_on_the_clock(self) -> bool {
        self.elapsed.is_zero()
    }

    /// `None` if it would end after [`Zone::LAST`].
    pub(super) fn starting(self, start: LocalTime) -> Option<LocalInterval> {
        let interval = if self.on_the_clock.is_zero() {
            LocalInterval::elapsed(start, self.elapsed).ok()?
        } else {
            LocalInterval::on_the_clock(start, self.on_the_clock).ok()?.extended_by(self.elapsed)
        };
        (interval.interval().end() <= Zone::LAST).then_some(interval)
    }
}
