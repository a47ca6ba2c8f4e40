//! A zone's offsets from UTC during one series.
//!
//! A *reading* is what the wall clock shows, in milliseconds since it showed the start of 1970.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use crate::wide::FAR;

/// Two thousand years of summer time, which bounds the memory of a series.
pub(super) const MAX_CHANGES: usize = 4096;

pub(super) const DAY: i128 = 86_400_000;

pub(super) struct Offsets {
    /// In order. The first only marks where the table begins.
    changes: Vec<Change>,
}

struct Change {
    instant: i128,
    /// The first reading to take the new offset. Skipped and repeated readings keep the old one.
    reading: i128,
    offset: i128,
}

/// The instants, or the readings, that have one offset.
pub(super) struct Era {
    pub(super) offset: i128,
    pub(super) start: i128,
    pub(super) end: i128,
}

impl Offsets {
    /// Covers the instants `from..=to` and their readings, unless that takes over [`MAX_CHANGES`].
    pub(super) fn new(zone: &TimeZone, from: i128, to: i128) -> Option<Self> {
        // No offset reaches two days.
        let (from, to) = (from - 4 * DAY, to + 4 * DAY);
        let known = from.clamp(millis(Timestamp::MIN), millis(Timestamp::MAX) - DAY);
        let known = Timestamp::from_millisecond(known.try_into().ok()?).ok()?;
        let mut old = offset_millis(zone.to_offset(known));
        let mut changes = vec![Change { instant: from, reading: from + old, offset: old }];
        for transition in zone.following(known) {
            let (instant, offset) =
                (millis(transition.timestamp()), offset_millis(transition.offset()));
            if offset != old {
                changes.push(Change { instant, reading: instant + old.max(offset), offset });
                if instant > to {
                    break;
                } else if changes.len() > MAX_CHANGES + 1 {
                    return None;
                }
            }
            old = offset;
        }
        Some(Self { changes })
    }

    pub(super) fn era_of_instant(&self, instant: i128) -> Era {
        self.era(instant, |change| change.instant)
    }

    pub(super) fn era_of_reading(&self, reading: i128) -> Era {
        self.era(reading, |change| change.reading)
    }

    pub(super) fn reading_at(&self, instant: i128) -> i128 {
        instant + self.era_of_instant(instant).offset
    }

    pub(super) fn instant_of(&self, reading: i128) -> i128 {
        reading - self.era_of_reading(reading).offset
    }

    fn era(&self, point: i128, start_of: impl Fn(&Change) -> i128) -> Era {
        let index = self.changes[1..].partition_point(|change| start_of(change) <= point);
        let end = self.changes.get(index + 1).map_or(4 * FAR, &start_of);
        Era { offset: self.changes[index].offset, start: start_of(&self.changes[index]), end }
    }
}

fn millis(instant: Timestamp) -> i128 {
    instant.as_millisecond().into()
}

fn offset_millis(offset: Offset) -> i128 {
    1000 * i128::from(offset.seconds())
}
