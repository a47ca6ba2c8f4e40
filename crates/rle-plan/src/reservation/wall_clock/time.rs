//! Readings of a wall clock.

use std::fmt;
use std::ops::RangeInclusive;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use resource_types::{Span, Time};

use super::error::WallClockError;

/// From the start of the year 1 to that of 9999, in UTC.
pub(crate) const YEARS: RangeInclusive<Time> =
    Time::from_millis(-62_135_596_800_000)..=Time::from_millis(253_370_764_800_000);

/// A date and a time of day on the wall clock of a zone. Its [`Time`] counts from the Unix epoch.
///
/// A time that the clock skips comes as much later, and one that it repeats is the first of the
/// two. Zones are looked up in the system's database, or else in a copy that is built in.
///
/// # Examples
///
/// ```
/// use rle_plan::{LocalTime, Span};
///
/// // That night, New York goes from 02:00 straight to 03:00.
/// let skipped = LocalTime::parse("2027-03-14 02:30", "America/New_York")?;
/// assert_eq!(LocalTime::at(skipped.time(), "UTC")?.to_string(), "2027-03-14 07:30 UTC");
/// assert_eq!(skipped.to_string(), "2027-03-14 03:30 EDT");
///
/// let next_day = skipped.checked_add(Span::DAY).unwrap();
/// assert_eq!(next_day.to_string(), "2027-03-15 02:30 EDT");
/// assert_eq!(next_day.time() - skipped.time(), Span::from_hours(23));
/// # Ok::<(), rle_plan::WallClockError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LocalTime {
    pub(super) zone: TimeZone,
    /// What was asked for, even if the clock skips it.
    reading: DateTime,
    instant: Timestamp,
}

impl LocalTime {
    /// Reads `2027-03-01 22:00`, or a date for the midnight at its start, on the clock of `zone`,
    /// an IANA name such as `America/New_York`.
    ///
    /// Text with an offset, such as `2027-03-02T03:00Z`, names that instant. Text that names a zone
    /// of its own, such as `2027-03-01 21:00[America/Chicago]`, keeps to that zone.
    ///
    /// # Errors
    ///
    /// Refuses an unknown zone, other text, parts of a millisecond and years outside 1 to 9998.
    pub fn parse(text: &str, zone: &str) -> Result<Self, WallClockError> {
        let zone = zone_named(zone)?;
        let parsed = match text.parse::<ZonedDateTime>() {
            Ok(zoned) => {
                let own = zoned.time_zone().iana_name().map(|_| zoned.time_zone().clone());
                let shown = Self::from_instant(own.unwrap_or(zone), zoned.timestamp());
                // The parser has moved a time that the clock skips, but later days do have it.
                let written = text.parse().ok().and_then(|reading| {
                    Self::from_reading(shown.as_ref()?.zone.clone(), reading)
                        .filter(|written| written.instant == zoned.timestamp())
                });
                written.or(shown)
            }
            // The other parsers would pass over a zone in brackets.
            Err(cause) if text.contains('[') => {
                let (text, cause) = (text.to_owned(), cause.to_string());
                return Err(WallClockError::NotInZone { text, cause });
            }
            Err(_) => match (text.parse(), text.parse()) {
                (Ok(instant), _) => Self::from_instant(zone, instant),
                (_, Ok(reading)) => Self::from_reading(zone, reading),
                _ => return Err(WallClockError::Malformed { text: text.to_owned() }),
            },
        };
        match parsed {
            None => Err(WallClockError::OutOfRange { text: text.to_owned() }),
            Some(parsed) if parsed.reading.subsec_nanosecond() % 1_000_000 != 0 => {
                Err(WallClockError::TooFine { text: text.to_owned() })
            }
            Some(parsed) => Ok(parsed),
        }
    }

    /// What the clock of `zone` shows at `time`.
    ///
    /// # Errors
    ///
    /// Refuses an unknown zone, and years outside 1 to 9998.
    pub fn at(time: Time, zone: &str) -> Result<Self, WallClockError> {
        let (zone, instant) = (zone_named(zone)?, Timestamp::from_millisecond(time.as_millis()));
        let local = instant.ok().and_then(|instant| Self::from_instant(zone, instant));
        local.ok_or_else(|| WallClockError::OutOfRange { text: time.to_string() })
    }

    /// Returns the instant.
    pub fn time(&self) -> Time {
        Time::from_millis(self.instant.as_millisecond())
    }

    /// Returns the zone's name.
    pub fn zone(&self) -> &str {
        name_of(&self.zone)
    }

    /// Moves it along the wall clock: a day later is the same time of day, however many hours
    /// pass. Returns `None` after the year 9998.
    ///
    /// From the second pass through a repeated hour it stays in that pass. From a skipped time it
    /// counts from what was asked for, so the result can be the earlier instant.
    pub fn checked_add(&self, span: Span) -> Option<Self> {
        if span.is_zero() {
            return Some(self.clone());
        }
        let span = SignedDuration::from_millis(span.as_millis().try_into().ok()?);
        let later = Self::from_reading(self.zone.clone(), self.reading.checked_add(span).ok()?)?;
        let is_skipped = self.zone.to_datetime(self.instant) != self.reading;
        if later.instant < self.instant && !is_skipped {
            return Self::from_instant(later.zone, self.instant.checked_add(span).ok()?);
        }
        Some(later)
    }

    /// Returns how far its clock is ahead of that of `earlier`, or `None` if it is behind.
    pub fn checked_since(&self, earlier: &Self) -> Option<Span> {
        (self.reading_millis() - earlier.reading_millis()).try_into().ok().map(Span::from_millis)
    }

    /// The reading, counted from the start of 1970 on the same clock.
    pub(super) fn reading_millis(&self) -> i128 {
        self.reading.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_millis()
    }

    fn from_instant(zone: TimeZone, instant: Timestamp) -> Option<Self> {
        Self { reading: zone.to_datetime(instant), instant, zone }.within_years()
    }

    fn from_reading(zone: TimeZone, reading: DateTime) -> Option<Self> {
        Self { reading, instant: zone.to_timestamp(reading).ok()?, zone }.within_years()
    }

    fn within_years(self) -> Option<Self> {
        (self.reading.year() > 0 && self.time() <= *YEARS.end()).then_some(self)
    }
}

/// Shows what the clock does at its instant, such as `2027-03-01 22:00 EST`.
impl fmt::Display for LocalTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.instant.to_zoned_datetime(self.zone.clone());
        let is_round = shown.second() == 0 && shown.millisecond() == 0;
        shown.strftime(if is_round { "%F %R %Z" } else { "%F %T%.f %Z" }).fmt(f)
    }
}

pub(super) fn zone_named(name: &str) -> Result<TimeZone, WallClockError> {
    let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| WallClockError::UnknownZone { name: name.to_owned() })
}

pub(super) fn name_of(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("UTC")
}
