//! A series on a wall clock, with every occurrence looked up in the calendar.

use jiff::civil::{Date, DateTime, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::sample::select;
use rle_plan::{Interval, LocalInterval, LocalTime, Reservation, Span, Time};

use crate::{at, cpu};

/// Times and lengths are multiples of this, and so is every clock change below.
pub(super) const STEP: Span = Span::from_mins(30);

/// Zones, and days on which their clocks change.
const CHANGES: &[(&str, Date)] = &[
    ("America/New_York", date(2024, 3, 10)),
    ("America/New_York", date(2024, 11, 3)),
    // By half an hour.
    ("Australia/Lord_Howe", date(2024, 4, 7)),
    ("Australia/Lord_Howe", date(2024, 10, 6)),
    // At midnight.
    ("America/Sao_Paulo", date(2017, 10, 15)),
    ("America/Sao_Paulo", date(2018, 2, 18)),
    // By two hours.
    ("Antarctica/Troll", date(2024, 3, 31)),
    // There and back within five weeks.
    ("Africa/Casablanca", date(2024, 3, 10)),
    // The whole day is skipped.
    ("Pacific/Apia", date(2011, 12, 30)),
    ("UTC", date(2024, 3, 10)),
];

#[derive(Debug, Clone)]
pub(super) struct Series {
    pub(super) zone: &'static str,
    pub(super) first: DateTime,
    pub(super) on_the_clock: Span,
    pub(super) elapsed: Span,
    pub(super) every: Span,
    pub(super) count: u64,
}

pub(super) fn steps(count: u64) -> Span {
    STEP.checked_mul(count).unwrap()
}

pub(super) fn change() -> impl Strategy<Value = (&'static str, Date)> {
    select(CHANGES)
}

/// Starts up to three periods before the change, and often in the hours that it touches.
pub(super) fn series_near(
    (zone, day): (&'static str, Date),
    most_count: u64,
) -> impl Strategy<Value = Series> {
    let time_of_day = prop_oneof![0..8_u64, 0..48_u64];
    let length = prop_oneof![1..6_u64, 1..49_u64, 45..49_u64];
    (select(&[1_u64, 1, 7][..]), 0..4_u64, time_of_day, length, 0..3_u8, 1..=most_count).prop_map(
        move |(days, periods_before, time_of_day, length, form, count)| {
            let on_the_clock = [0, length, length / 2][usize::from(form)];
            let midnight = DateTime::from(day) - signed(steps(48 * days * periods_before));
            Series {
                zone,
                first: midnight + signed(steps(time_of_day)),
                on_the_clock: steps(on_the_clock),
                elapsed: steps(length - on_the_clock),
                every: steps(48 * days),
                count,
            }
        },
    )
}

pub(super) fn series(most_count: u64) -> impl Strategy<Value = Series> {
    change().prop_flat_map(move |change| series_near(change, most_count))
}

impl Series {
    pub(super) fn start_of(&self, index: u64) -> Time {
        self.instant(self.reading(index))
    }

    /// The latest start. A skipped day shares its instant with the next, which then counts too.
    pub(super) fn last(&self) -> Time {
        self.start_of(self.count - 1)
    }

    /// `None` if nothing is left of it.
    pub(super) fn occurrence(&self, index: u64) -> Option<Interval> {
        let start = self.start_of(index);
        let end = self.instant(self.reading(index) + signed(self.on_the_clock)) + self.elapsed;
        let end = if end > start { end } else { start + self.on_the_clock + self.elapsed };
        let next = if index + 1 < self.count { self.start_of(index + 1) } else { Time::MAX };
        Interval::new(start, end.min(next)).ok()
    }

    pub(super) fn occurrences(&self) -> Vec<Interval> {
        (0..self.count).filter_map(|index| self.occurrence(index)).collect()
    }

    /// Whether [`Self::last`] admits just `count` starts.
    pub(super) fn has_distinct_last(&self) -> bool {
        self.start_of(self.count) > self.last()
    }

    pub(super) fn meets_a_skipped_day(&self) -> bool {
        (0..self.count)
            .any(|index| self.shown(self.start_of(index)).date() != self.reading(index).date())
    }

    /// The same from `start`, unless that is the second pass through a repeated time.
    pub(super) fn starting_at(&self, start: Time) -> Option<Self> {
        let moved = Self { first: self.shown(start), ..self.clone() };
        (moved.start_of(0) == start).then_some(moved)
    }

    pub(super) fn first_interval(&self) -> LocalInterval {
        let start = LocalTime::parse(&self.first.to_string(), self.zone).unwrap();
        if self.on_the_clock.is_zero() {
            return LocalInterval::elapsed(start, self.elapsed).unwrap();
        }
        LocalInterval::on_the_clock(start, self.on_the_clock).unwrap().extended_by(self.elapsed)
    }

    pub(super) fn reservation(&self, cores: u64) -> Reservation {
        Reservation::on_wall_clock(&self.first_interval(), cpu(cores), self.every, self.last())
            .unwrap()
    }

    /// The same occurrences, one by one.
    pub(super) fn listed(&self, cores: u64) -> Reservation {
        let parts = self.occurrences().into_iter().map(|occurrence| (occurrence, cpu(cores)));
        Reservation::from_intervals(parts).unwrap()
    }

    fn reading(&self, index: u64) -> DateTime {
        self.first + signed(self.every.checked_mul(index).unwrap())
    }

    fn instant(&self, reading: DateTime) -> Time {
        at(self.rules().to_timestamp(reading).unwrap().as_millisecond())
    }

    fn shown(&self, time: Time) -> DateTime {
        self.rules().to_datetime(Timestamp::from_millisecond(time.as_millis()).unwrap())
    }

    fn rules(&self) -> TimeZone {
        TimeZone::get(self.zone).unwrap()
    }
}

fn signed(span: Span) -> SignedDuration {
    SignedDuration::from_millis(span.as_millis().cast_signed())
}
