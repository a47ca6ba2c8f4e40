//! What stands in for a series past the horizon, where no clock changes are known.

use resource_types::{Interval, Span, Time};
use rle_plan::Reservation;

use crate::config::zone::{TICK, divides_a_week};

/// An endless series for each occurrence in the last period of `held`. A period that a plan cannot
/// repeat gives way to a shorter one, which leaves no longer gaps.
pub(super) fn continued(
    held: &Reservation,
    every: Span,
    horizon: Time,
) -> impl Iterator<Item = Reservation> {
    let periods = [every, Span::WEEK, Span::DAY, Span::HOUR].into_iter();
    let period = periods.filter(|&period| period <= every).find(|&period| divides_a_week(period));
    let period = period.unwrap_or(Span::MINUTE);
    let last = Interval::new(held.end() - every, held.end()).ok();
    let occurrences = last.into_iter().flat_map(|last| held.occurrences(last));
    occurrences.filter_map(move |(occurrence, size)| {
        let ahead = horizon.max(held.end()).saturating_since(occurrence.start()).max(TICK);
        let shift = Span::from_millis(ahead.as_millis().next_multiple_of(every.as_millis()));
        let first = Interval::starting(
            occurrence.start().checked_add(shift)?,
            occurrence.duration().min(period),
        );
        Reservation::recurring(first.ok()?, size, period).ok()
    })
}
