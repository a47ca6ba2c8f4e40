//! Local times and durations. A [`Time`] here counts from the Unix epoch.

use crate::{Interval, Span, Time};
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan, ZonedDateTime};

use super::error::{ConfigError, Result};
use crate::duration::parse_span;

pub(super) const TICK: Span = Span::from_millis(1);

/// A time zone, in which times are read and printed. They count from the Unix epoch.
#[derive(Debug, Clone)]
pub struct Zone {
    rules: TimeZone,
}

/// A time as it was written.
#[derive(Debug, Clone, Copy)]
pub(super) struct Moment {
    pub(super) time: Time,
    /// What was asked for, even if the clock skips it.
    local: DateTime,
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
    on_the_clock: SignedDuration,
    elapsed: Span,
}

/// An interval that can be moved along the wall clock.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    pub(super) start: Moment,
    pub(super) length: Length,
}

impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self { rules: TimeZone::UTC };

    /// The start of the year 9999. Nothing is looked for later, as it could not be written down.
    pub(super) const LAST: Time = Time::from_millis(253_370_764_800_000);

    /// The zone with an IANA name such as `America/New_York`.
    ///
    /// # Errors
    ///
    /// Refuses a name that the database lacks.
    pub fn named(name: &str) -> Result<Self> {
        let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
        zone.map(|rules| Self { rules }).ok_or_else(|| {
            ConfigError::new(format_args!(
                "unknown time zone {name:?}; use an IANA name such as America/New_York"
            ))
        })
    }

    /// Its IANA name.
    pub fn name(&self) -> &str {
        self.rules.iana_name().unwrap_or("UTC")
    }

    /// Reads a date, a local time, or a time with an offset.
    ///
    /// # Errors
    ///
    /// Refuses other text, a year outside 1 to 9998, and parts of a millisecond.
    pub fn parse(&self, text: &str) -> Result<Time> {
        Ok(self.moment(text).map_err(ConfigError::new)?.time)
    }

    pub(super) fn moment(&self, text: &str) -> Result<Moment, String> {
        let exact = match text.parse::<ZonedDateTime>() {
            Ok(zoned) => Ok(zoned.timestamp()),
            // The other parsers would pass over a zone in brackets.
            Err(cause) if text.contains('[') => return Err(format!("{text:?}: {cause}")),
            Err(_) => text.parse::<Timestamp>(),
        };
        let moment = if let Ok(exact) = exact {
            let time = Time::from_millis(exact.as_millisecond());
            Some(Moment { time, local: self.rules.to_datetime(exact), form: Form::WithOffset })
        } else {
            let local = text.parse().map_err(|_| {
                format!("{text:?} is not a valid time such as 2027-03-01 22:00 (year-month-day)")
            })?;
            let form = if text.contains(['T', 't', ' ']) { Form::Local } else { Form::Date };
            self.resolve(local).map(|time| Moment { time, local, form })
        };
        match moment.filter(|moment| moment.local.year() > 0 && moment.time < Self::LAST) {
            None => Err(format!("{text:?} is not in the years 1 to 9998")),
            Some(moment) if moment.local.subsec_nanosecond() % 1_000_000 != 0 => {
                Err(format!("{text:?} is finer than a millisecond"))
            }
            Some(moment) => Ok(moment),
        }
    }

    /// The instants that `moment` names: all of a day, if it is a date.
    pub(super) fn extent(&self, moment: Moment) -> Interval {
        let next_day = moment.local.date().tomorrow().ok().filter(|_| moment.is_date());
        let end = next_day.and_then(|day: Date| self.resolve(day.into()));
        let day = end.and_then(|end| Interval::new(moment.time, end).ok());
        day.or(Interval::starting(moment.time, TICK).ok())
            .expect("a moment lies before the end of time")
    }

    /// The wall clock at `time`, within the years that have a name.
    pub(super) fn local(&self, time: Time) -> Option<ZonedDateTime> {
        Some(timestamp(time)?.to_zoned_datetime(self.rules.clone()))
    }

    /// Such as `2027-03-01 22:00 EST`.
    pub fn show(&self, time: Time) -> String {
        let Some(local) = self.local(time) else { return "the end of time".to_owned() };
        let is_round = local.second() == 0 && local.millisecond() == 0;
        local.strftime(if is_round { "%F %R %Z" } else { "%F %T%.f %Z" }).to_string()
    }

    pub(super) fn changes_after(&self, time: Time) -> bool {
        timestamp(time).is_some_and(|time| self.rules.following(time).next().is_some())
    }

    pub(super) fn ten_years_after(&self, time: Time) -> Time {
        let later = self.local(time).and_then(|local| local.checked_add(10.years()).ok());
        later.map_or(Self::LAST, |later| Time::from_millis(later.timestamp().as_millisecond()))
    }

    /// A time that the clock skips comes as much later; one that it repeats is the first of the two.
    fn resolve(&self, local: DateTime) -> Option<Time> {
        Some(Time::from_millis(self.rules.to_timestamp(local).ok()?.as_millisecond()))
    }
}

fn timestamp(time: Time) -> Option<Timestamp> {
    Timestamp::from_millisecond(time.as_millis()).ok()
}

impl Moment {
    pub(super) fn is_date(self) -> bool {
        self.form == Form::Date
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
        let on_the_clock = SignedDuration::from_hours(24 * days);
        Ok(Self { on_the_clock, elapsed: whole - to_span(on_the_clock) })
    }

    /// `None` unless `end` is after `start`.
    pub(super) fn between(start: Moment, end: Moment) -> Option<Self> {
        let elapsed = Interval::new(start.time, end.time).ok()?.duration();
        let on_the_clock = end.local.duration_since(start.local);
        Some(if [start.form, end.form].contains(&Form::WithOffset) || !on_the_clock.is_positive() {
            Self { on_the_clock: SignedDuration::ZERO, elapsed }
        } else {
            Self { on_the_clock, elapsed: Span::ZERO }
        })
    }

    /// How long it is when the clock does not change.
    pub(super) fn nominal(self) -> Span {
        to_span(self.on_the_clock) + self.elapsed
    }

    /// All of it, if all of it follows the wall clock.
    pub(super) fn on_the_clock(self) -> Option<SignedDuration> {
        self.elapsed.is_zero().then_some(self.on_the_clock)
    }
}

fn to_span(duration: SignedDuration) -> Span {
    Span::from_millis(duration.as_millis().try_into().unwrap_or_default())
}

impl Slot {
    /// `None` if it ends after [`Zone::LAST`].
    pub(super) fn interval(self, zone: &Zone) -> Option<Interval> {
        let Self { start, length } = self;
        let middle = if length.on_the_clock.is_zero() {
            start.time
        } else {
            zone.resolve(start.local.checked_add(length.on_the_clock).ok()?)?
        };
        // A skipped hour can put the start after the end.
        let interval = Interval::new(start.time, middle.checked_add(length.elapsed)?)
            .or_else(|_| Interval::starting(start.time, length.nominal()));
        interval.ok().filter(|interval| interval.end() <= Zone::LAST)
    }

    pub(super) fn shifted(self, zone: &Zone, by: SignedDuration) -> Option<Self> {
        if by.is_zero() {
            return Some(self);
        }
        let local = self.start.local.checked_add(by).ok()?;
        Some(Self { start: Moment { time: zone.resolve(local)?, local, ..self.start }, ..self })
    }
}
