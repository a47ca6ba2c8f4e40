//! The pattern of a series on a wall clock.
//!
//! A rule has no dates. A reservation's runs say which days it holds, so skipping, moving and
//! evicting occurrences leave the rule as it is.

use std::hash::{Hash, Hasher};

use jiff::tz::TimeZone;
use resource_types::{Interval, Resource, Span, Time};

use super::error::WallClockError;
use super::interval::{Length, LocalInterval};
use super::layout::{Layout, Leeway, Repeats};
use super::offsets::{DAY, MAX_CHANGES, Offsets};
use super::time::name_of;
use crate::reservation::error::ReservationError;
use crate::reservation::run::Run;
use crate::wide::{FAR, far_or_millis, millis};

#[derive(Debug, Clone)]
pub(crate) struct Rule {
    pub(super) zone: TimeZone,
    /// When each occurrence starts, from midnight on the clock.
    pub(super) time_of_day: Span,
    pub(super) length: Length,
    pub(super) every: Span,
}

/// A series that has been laid out again from another start.
pub(crate) struct Moved {
    pub(crate) rule: Rule,
    /// They may overlap, where a clock change has brought a moved occurrence closer to the others.
    pub(crate) runs: Vec<Run>,
    pub(crate) leeway: Leeway,
}

impl Rule {
    pub(super) fn new(
        zone: TimeZone,
        reading: i128,
        length: Length,
        every: Span,
    ) -> Result<Self, WallClockError> {
        let duration = length.nominal();
        Interval::starting(Time::ZERO, duration)?;
        if every < duration {
            Err(ReservationError::PeriodTooShort { every, duration }.into())
        } else if !every.as_millis().is_multiple_of(Span::DAY.as_millis()) {
            Err(WallClockError::PeriodNotWholeDays { every })
        } else {
            Ok(Self { zone, time_of_day: time_of_day(reading), length, every })
        }
    }

    /// The rule and the runs of a series from `first` until the last start that is not after `last`.
    pub(crate) fn series(
        first: &LocalInterval,
        size: &Resource,
        every: Span,
        last: Time,
    ) -> Result<(Self, Vec<Run>), WallClockError> {
        let (start, reading) = (first.start.time(), first.start.reading_millis());
        let rule = Self::new(first.start.zone.clone(), reading, first.length, every)?;
        if last < start {
            return Err(ReservationError::EndsBeforeStart { start, last }.into());
        }
        let (stride, last) = (i128::from(every.as_millis()), far_or_millis(last));
        let offsets = rule.offsets(millis(start), last).ok_or_else(|| {
            WallClockError::TooManyClockChanges { zone: rule.zone().to_owned(), most: MAX_CHANGES }
        })?;
        // A clock change puts the estimate out by less than two days.
        let estimate = (last - millis(start)) / stride + 2;
        let is_in_time = |index: &i128| offsets.instant_of(reading + index * stride) <= last;
        let count = (1..=estimate).rev().find(is_in_time).unwrap_or(0) + 1;

        let mut layout = Layout::new(&offsets, start, every);
        let (length, is_continued) = (rule.length, last == FAR);
        layout.add(&Repeats { reading, stride: every, count, length, size, is_continued });
        let runs = layout.into_runs().ok_or(ReservationError::OutOfRange { start })?;
        Ok((rule, runs))
    }

    pub(crate) fn zone(&self) -> &str {
        name_of(&self.zone)
    }

    #[cfg(feature = "serde")]
    pub(crate) fn every(&self) -> Span {
        self.every
    }

    /// Moves `runs` along the clock so that the first begins at `start`. `None` if they would
    /// reach the end of time, or span too many clock changes.
    pub(crate) fn moved(&self, runs: &[Run], start: Time) -> Option<Moved> {
        let mut runs: Vec<_> = runs.iter().collect();
        runs.sort_unstable_by_key(|run| run.start());
        let old_start = runs.first()?.start();
        let old_last = runs.iter().map(|run| last_start(run)).max()?;
        let old = self.offsets(millis(old_start), old_last)?;
        let new = self.offsets(millis(start), millis(start) + old_last - millis(old_start))?;

        let old_layout = Layout::new(&old, old_start, self.every);
        let repeats = runs.iter().map(|run| self.repeats(run, &old, &old_layout, old_last));
        let repeats: Vec<_> = repeats.collect();
        let shift = new.reading_at(millis(start)) - repeats[0].reading;
        let mut layout = Layout::new(&new, start, self.every);
        for repeats in repeats {
            layout.add(&Repeats { reading: repeats.reading + shift, ..repeats });
        }
        let time_of_day = time_of_day(i128::from(self.time_of_day.as_millis()) + shift);
        let (rule, leeway) = (Self { time_of_day, ..self.clone() }, layout.leeway);
        Some(Moved { rule, leeway, runs: layout.into_runs()? })
    }

    /// What `run` is on the clock, in a series whose last occurrence starts at `series_last`.
    fn repeats<'a>(
        &self,
        run: &'a Run,
        offsets: &Offsets,
        layout: &Layout<'_>,
        series_last: i128,
    ) -> Repeats<'a> {
        let (start, end, last) = (millis(run.start()), millis(run.first().end()), last_start(run));
        let shown = offsets.reading_at(start);
        // The clock shows a later time than the rule's if it has skipped that.
        let by_rule = shown - (shown - i128::from(self.time_of_day.as_millis())).rem_euclid(DAY);
        let [rule_start, rule_end, next] = layout.occurrence(by_rule, self.length);
        let keeps_rule = start == rule_start && (end == rule_end || end == rule_end.min(next));
        let elapsed =
            if run.first().end() == Time::MAX { Span::MAX } else { run.first().duration() };
        let (reading, length) = if keeps_rule {
            (by_rule, self.length)
        } else {
            (shown, Length { on_the_clock: Span::ZERO, elapsed })
        };
        let stride = if run.is_single() { self.every } else { run.every() };
        let stride_millis = i128::from(stride.as_millis());
        let count = (offsets.reading_at(last) - shown + stride_millis / 2) / stride_millis + 1;
        let is_continued = last == FAR || keeps_rule && last < series_last;
        Repeats { reading, stride, count, length, size: &run.size, is_continued }
    }

    /// The offsets for occurrences that start from `first` to `last`.
    fn offsets(&self, first: i128, last: i128) -> Option<Offsets> {
        Offsets::new(&self.zone, first, last + i128::from(self.every.as_millis()))
    }

    fn key(&self) -> (&str, Span, Length, Span) {
        (self.zone(), self.time_of_day, self.length, self.every)
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Rule {}

impl Hash for Rule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

fn time_of_day(reading: i128) -> Span {
    Span::from_millis(reading.rem_euclid(DAY).try_into().expect("it is less than a day"))
}

fn last_start(run: &Run) -> i128 {
    if run.is_single() { millis(run.start()) } else { run.last_start().map_or(FAR, millis) }
}
