//! An axis of time in milliseconds that is wide enough to have no edge cases.

use resource_types::{Interval, Time};

/// Stands for "for ever": so far beyond [`Time::MAX`] that no shift brings it into range.
pub(crate) const FAR: i128 = 1 << 70;

pub(crate) fn millis(time: Time) -> i128 {
    time.as_millis().into()
}

pub(crate) fn far_or_millis(end: Time) -> i128 {
    if end == Time::MAX { FAR } else { millis(end) }
}

pub(crate) fn length(interval: Interval) -> i128 {
    far_or_millis(interval.end()) - millis(interval.start())
}

pub(crate) fn nearest_time(millis: i128) -> Time {
    millis.try_into().map_or(if millis < 0 { Time::MIN } else { Time::MAX }, Time::from_millis)
}
