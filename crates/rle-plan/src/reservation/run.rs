//! Evenly spaced occurrences of one size.

use std::iter;

use resource_types::{Interval, Resource, Span, Time};

use crate::cycle::{TICK, gcd, phase};

/// One occurrence, or several that repeat without overlapping.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Run {
    first: Interval,
    /// For a single occurrence, its length.
    every: Span,
    /// The end of the last occurrence.
    end: Time,
    pub(crate) size: Resource,
}

impl Run {
    pub(crate) fn single(interval: Interval, size: Resource) -> Self {
        Self { first: interval, every: interval.duration(), end: interval.end(), size }
    }

    /// `every` must be at least as long as `first`.
    pub(crate) fn endless(first: Interval, every: Span, size: Resource) -> Self {
        Self { first, every, end: Time::MAX, size }.ending(Time::MAX)
    }

    pub(crate) fn first(&self) -> Interval {
        self.first
    }

    pub(crate) fn start(&self) -> Time {
        self.first.start()
    }

    pub(crate) fn end(&self) -> Time {
        self.end
    }

    pub(crate) fn every(&self) -> Span {
        self.every
    }

    /// The start of the last occurrence, if there is a last.
    pub(crate) fn last_start(&self) -> Option<Time> {
        self.previous(self.end).filter(|_| self.end < Time::MAX).map(Interval::start)
    }

    pub(crate) fn is_single(&self) -> bool {
        self.end == self.first.end()
    }

    /// From the start of the first occurrence to the end of the last.
    pub(crate) fn lifetime(&self) -> Interval {
        Interval::new(self.start(), self.end).unwrap_or(self.first)
    }

    /// The first occurrence that ends after `time`.
    pub(crate) fn next(&self, time: Time) -> Option<Interval> {
        match time.checked_since(self.first.end()) {
            None => Some(self.first),
            Some(_) if time >= self.end => None,
            Some(since) => self.nth(since.as_millis() / self.every.as_millis() + 1),
        }
    }

    /// The last occurrence that starts before `time`.
    pub(crate) fn previous(&self, time: Time) -> Option<Interval> {
        let since = time.min(self.end).checked_since(self.start())?.checked_sub(TICK)?;
        self.nth(since.as_millis() / self.every.as_millis())
    }

    /// The occurrence that `time` falls in.
    pub(crate) fn holding(&self, time: Time) -> Option<Interval> {
        self.next(time).filter(|occurrence| occurrence.start() <= time)
    }

    /// The occurrences that overlap `window`, whole.
    pub(crate) fn occurrences(&self, window: Interval) -> impl Iterator<Item = Interval> {
        iter::successors(self.next(window.start()), |last| self.next(last.end()))
            .take_while(move |occurrence| occurrence.start() < window.end())
    }

    pub(crate) fn overlaps(&self, window: Interval) -> bool {
        self.next(window.start()).is_some_and(|next| next.start() < window.end())
    }

    /// Whether two series would ever overlap if both ran for ever.
    pub(crate) fn may_meet(&self, other: &Self) -> bool {
        // Over all time, their starts differ by every multiple of this, plus one offset.
        let stride = gcd(self.every, other.every);
        let lead = |a: &Self, b: &Self| {
            (phase(b.start(), stride) + stride.as_millis() - phase(a.start(), stride))
                % stride.as_millis()
        };
        lead(self, other) < self.first.duration().as_millis()
            || lead(other, self) < other.first.duration().as_millis()
    }

    /// `window` without the idle time at either end.
    pub(crate) fn trim(&self, window: Interval) -> Option<Interval> {
        let (first, last) = (self.next(window.start())?, self.previous(window.end())?);
        Interval::new(first.start(), last.end()).ok()?.intersection(window)
    }

    /// The occurrences that start before `time`. All do, before [`Time::MAX`].
    pub(crate) fn before(&self, time: Time) -> Option<Self> {
        let end = if time == Time::MAX { self.end } else { self.previous(time)?.end() };
        Some(self.clone().ending(end))
    }

    /// The occurrences that end after `time`.
    pub(crate) fn after(&self, time: Time) -> Option<Self> {
        Some(Self { first: self.next(time)?, ..self.clone() }.ending(self.end))
    }

    /// What lies in `window`: the whole occurrences there, and the parts of those that reach outside.
    pub(crate) fn within(&self, window: Interval) -> impl Iterator<Item = Self> {
        let across = |time: Time| self.holding(time).filter(|whole| whole.start() < time);
        let (first, last) = (across(window.start()), across(window.end()));
        let whole = self.after(first.map_or(window.start(), Interval::end));
        let whole = whole.and_then(|run| run.before(last.map_or(window.end(), Interval::start)));
        let cut = first.into_iter().chain(last.filter(|_| last != first));
        cut.filter_map(move |part| {
            Some(Self::single(part.intersection(window)?, self.size.clone()))
        })
        .chain(whole)
    }

    /// Moves it by `millis`, unless its start would leave the range of time. What lasts for ever
    /// still does, and so does what is moved past the end of time.
    pub(crate) fn shifted(&self, millis: i128) -> Option<Self> {
        let moved = |time: Time| i64::try_from(i128::from(time.as_millis()) + millis).ok();
        let moved_end =
            |end| moved(end).filter(|_| end < Time::MAX).map_or(Time::MAX, Time::from_millis);
        let start = Time::from_millis(moved(self.start())?);
        let first = Interval::new(start, moved_end(self.first.end())).ok()?;
        Some(Self { first, ..self.clone() }.ending(moved_end(self.end)))
    }

    fn nth(&self, index: u64) -> Option<Interval> {
        let start = self.start().checked_add(self.every.checked_mul(index)?)?;
        Interval::starting(start, self.first.duration()).ok().filter(|_| start < self.end)
    }

    fn ending(self, end: Time) -> Self {
        if end == self.first.end() {
            Self::single(self.first, self.size)
        } else {
            Self { end, ..self }
        }
    }
}

/// Two occurrences that overlap, if there are any. Of two series that are alive together, one
/// period must divide the other.
#[cfg(any(feature = "serde", feature = "wall-clock"))]
pub(crate) fn first_clash(runs: &[Run]) -> Option<(Interval, Interval)> {
    let clash = |a: &Run, b: &Run| {
        let (sparse, dense) =
            if (a.is_single(), a.every) > (b.is_single(), b.every) { (a, b) } else { (b, a) };
        // The first occurrence may begin before the other run does; the second stands for the rest.
        let mut near = sparse.occurrences(dense.lifetime()).take(2);
        near.find_map(|interval| Some((interval, dense.occurrences(interval).next()?)))
    };
    let mut runs: Vec<_> = runs.iter().collect();
    runs.sort_by_key(|run| run.start());
    runs.iter().enumerate().find_map(|(index, run)| {
        let mut alive = runs[index + 1..].iter().take_while(|later| later.start() < run.end);
        alive.find_map(|later| clash(run, later))
    })
}
