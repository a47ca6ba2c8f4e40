//! Turning evenly spaced readings into runs, with a few steps for each clock change.

use resource_types::{Interval, Resource, Span, Time};

use super::interval::Length;
use super::offsets::{Era, Offsets};
use crate::reservation::run::Run;
use crate::wide::{FAR, millis, nearest_time};

/// Occurrences that are evenly spaced on the clock.
pub(super) struct Repeats<'a> {
    /// The reading at which the first starts.
    pub(super) reading: i128,
    pub(super) stride: Span,
    pub(super) count: i128,
    pub(super) length: Length,
    pub(super) size: &'a Resource,
    /// Whether the series goes on after these. If not, the last is never cut short.
    pub(super) is_continued: bool,
}

/// Occurrences that are evenly spaced in time.
struct Stretch<'a> {
    start: i128,
    length: i128,
    stride: Span,
    count: i128,
    size: &'a Resource,
}

/// How far a layout can move, in milliseconds, before a clock change alters its shape.
#[derive(Clone, Copy)]
pub(crate) struct Leeway {
    pub(crate) earlier: i128,
    pub(crate) later: i128,
}

pub(super) struct Layout<'a> {
    offsets: &'a Offsets,
    /// When the first occurrence starts.
    start: i128,
    /// The period of the series.
    every: i128,
    stretches: Vec<Stretch<'a>>,
    pub(super) leeway: Leeway,
}

impl<'a> Layout<'a> {
    pub(super) fn new(offsets: &'a Offsets, start: Time, every: Span) -> Self {
        let (start, every) = (millis(start), every.as_millis().into());
        let mut leeway = Leeway { earlier: FAR, later: FAR };
        leeway.keep_within(&offsets.era_of_instant(start), start, start);
        Self { offsets, start, every, stretches: Vec::new(), leeway }
    }

    /// The occurrence at `reading`: its start, its end, and when the next one would start.
    pub(super) fn occurrence(&self, reading: i128, length: Length) -> [i128; 3] {
        let [start, middle, next] = self.readings(reading, length).map(|at| self.instant_of(at));
        let end = middle + i128::from(length.elapsed.as_millis());
        // A skipped hour can put the start after the end.
        [
            start,
            if end > start { end } else { start + i128::from(length.nominal().as_millis()) },
            next,
        ]
    }

    pub(super) fn add(&mut self, repeats: &Repeats<'a>) {
        let stride = i128::from(repeats.stride.as_millis());
        // A short day can run an occurrence into the next, which cuts it.
        let may_be_cut = repeats.count - i128::from(!repeats.is_continued);
        let mut done = 0;
        while done < repeats.count {
            let reading = repeats.reading + done * stride;
            let [start, end, next] = self.occurrence(reading, repeats.length);
            let end = if done < may_be_cut { end.min(next) } else { end };

            // Those that follow are alike for as long as each of their readings keeps its offset.
            let eras = self
                .readings(reading, repeats.length)
                .map(|at| (at, self.offsets.era_of_reading(at)));
            let is_regular = done < may_be_cut && start == self.offsets.instant_of(reading);
            let most = if is_regular { may_be_cut - done } else { 1 };
            let count =
                eras.iter().map(|(at, era)| (era.end - 1 - at) / stride + 1).fold(most, i128::min);
            for (at, era) in &eras {
                self.leeway.keep_within(era, *at, at + (count - 1) * stride);
            }
            // Where the clock skips a whole day, nothing is left of that day's.
            if end > start {
                let Repeats { stride, size, .. } = *repeats;
                self.push(Stretch { start, length: end - start, stride, count, size });
            }
            done += count;
        }
    }

    /// `None` if one would start at the end of time.
    pub(super) fn into_runs(self) -> Option<Vec<Run>> {
        let run = |Stretch { start, length, stride, count, size }: Stretch<'_>| {
            let first = Interval::new(nearest_time(start), nearest_time(start + length)).ok()?;
            if count == 1 {
                return Some(Run::single(first, size.clone()));
            }
            let last = start + (count - 1) * i128::from(stride.as_millis());
            Run::endless(first, stride, size.clone()).before(nearest_time(last + 1))
        };
        self.stretches.into_iter().map(run).collect()
    }

    /// The readings that shape an occurrence: its start, its end on the clock, and the next start.
    fn readings(&self, start: i128, length: Length) -> [i128; 3] {
        [start, start + i128::from(length.on_the_clock.as_millis()), start + self.every]
    }

    /// A series that starts in the second pass through a repeated hour stays in that pass.
    fn instant_of(&self, reading: i128) -> i128 {
        match self.offsets.instant_of(reading) {
            first_pass if first_pass < self.start => {
                reading - self.offsets.era_of_instant(self.start).offset
            }
            instant => instant,
        }
    }

    fn push(&mut self, next: Stretch<'a>) {
        match self.stretches.last_mut() {
            Some(last) if last.is_continued_by(&next) => last.count += next.count,
            _ => self.stretches.push(next),
        }
    }
}

impl Stretch<'_> {
    fn is_continued_by(&self, next: &Self) -> bool {
        let stride = i128::from(self.stride.as_millis());
        (self.length, self.stride, self.size) == (next.length, next.stride, next.size)
            && next.start == self.start + self.count * stride
            && self.length <= stride
    }
}

impl Leeway {
    fn keep_within(&mut self, era: &Era, first: i128, last: i128) {
        self.earlier = self.earlier.min(first - era.start).max(0);
        self.later = self.later.min(era.end - 1 - last);
    }
}
