//! Unix times in words.

use allotter::config::Zone;
use allotter::{Interval, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

/// `time` for machines: RFC 3339 in UTC.
pub(crate) fn rfc_3339(time: Time) -> Option<String> {
    Timestamp::from_millisecond(time.as_millis()).ok().map(|time| time.to_string())
}

pub(crate) fn between(zone: &Zone, interval: Interval) -> String {
    format!("{} to {}", zone.show(interval.start()), zone.show(interval.end()))
}

/// The wall clock at `time`, within the years that have a name.
pub(crate) fn local(zone: &Zone, time: Time) -> Option<ZonedDateTime> {
    let time = Timestamp::from_millisecond(time.as_millis()).ok()?;
    Some(time.to_zoned_datetime(TimeZone::get(zone.name()).ok()?))
}
