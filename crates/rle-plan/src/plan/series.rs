//! All the series in a plan.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::OnceLock;

use resource_types::{Interval, Resource, Span, Time};

use super::index::{Index, Key};
use super::sum::Sum;
use crate::cycle::{TICK, lcm, phase};
use crate::reservation::Run;
use crate::{PeriodicTimeline, Reservation, ReservationId, Timeline};

/// With fewer tracks than this, adding them up when asked is as quick as keeping their sum, and takes no memory.
const FEWEST_SUMMED: usize = 32;

/// A bound for one series is given up once it has looked at one track or run for every so many occurrences
/// that it might settle, or at `MOST_RUNS_MET` in all.
const OCCURRENCES_PER_RUN: u64 = 8;
const MOST_RUNS_MET: u64 = 2048;

/// Runs that repeat, each stored once however often it occurs.
#[derive(Debug, Clone, Default)]
pub(super) struct Series {
    by_period: BTreeMap<Span, Group>,
    /// How many runs have an [edge](edges) at each time. Between two of these, their sum is periodic.
    edges: BTreeMap<Time, usize>,
}

/// The runs with one period.
#[derive(Debug, Clone)]
struct Group {
    /// The sum of its tracks if all of them ran for ever: a bound that settles most checks.
    envelope: PeriodicTimeline,
    /// Tracks that the envelope could not hold. While there are any, it bounds nothing.
    left_out: usize,
    by_phase: Index<Track>,
    /// The exact sum of its runs. It is built on first need, which never comes where there is plenty of room.
    sum: OnceLock<Sum>,
}

/// One of a reservation's [tracks](Reservation::tracks).
#[derive(Debug, Clone)]
struct Track {
    runs: Box<[Run]>,
    in_envelope: bool,
    /// The plan had forgotten everything before this when it took the track, so that part was never judged.
    since: Time,
}

impl Group {
    fn new(period: Span) -> Self {
        let envelope = PeriodicTimeline::new(period).expect("it divides the longest period");
        Self { envelope, left_out: 0, by_phase: Index::new(), sum: OnceLock::new() }
    }

    fn insert(&mut self, id: ReservationId, runs: &[&Run], since: Time) {
        if let Some(sum) = self.sum.get_mut() {
            for run in runs {
                sum.add(run, since);
            }
        }
        let first = runs[0];
        let in_envelope = self.envelope.add_wrapping(first.first(), &first.size).is_ok();
        self.left_out += usize::from(!in_envelope);
        let track = Track { runs: runs.iter().copied().cloned().collect(), in_envelope, since };
        self.by_phase.insert(key(id, first), first.first().duration(), track);
    }

    /// Removes the track that begins with the run `first`.
    fn remove(&mut self, id: ReservationId, first: &Run) {
        let track = self.by_phase.remove(key(id, first), first.first().duration());
        let Track { runs, in_envelope, since } = track.expect("it was inserted");
        if let Some(sum) = self.sum.get_mut() {
            runs.iter().for_each(|run| sum.remove(run, since));
        }
        if in_envelope {
            self.envelope.remove_wrapping(first.first(), &first.size).expect("it was added");
        } else {
            self.left_out -= 1;
        }
    }

    /// The tracks whose phase reaches `window`.
    fn in_phase_with(&self, window: Interval) -> impl Iterator<Item = (&Key, &Track)> {
        let every = self.envelope.period();
        self.by_phase.within(move |length| phases_reaching(window, length, every))
    }

    /// The tracks whose phase reaches `window`, without the runs that end before it.
    fn tracks_near(&self, window: Interval) -> impl Iterator<Item = (ReservationId, &[Run])> {
        self.in_phase_with(window).map(move |(key, Track { runs, .. })| {
            (key.1, &runs[runs.partition_point(|run| run.end() <= window.start())..])
        })
    }

    /// The runs with an occurrence in `window`.
    fn overlapping(&self, window: Interval) -> impl Iterator<Item = &Run> {
        self.tracks_near(window).flat_map(move |(_, runs)| occurring(runs, window))
    }

    /// The sum, unless there are too few tracks for one.
    fn sum(&self) -> Option<&Sum> {
        let build = || {
            let mut sum = Sum::new(self.envelope.period());
            for track in self.by_phase.values() {
                track.runs.iter().for_each(|run| sum.add(run, track.since));
            }
            sum
        };
        self.sum
            .get()
            .or_else(|| (self.by_phase.len() >= FEWEST_SUMMED).then(|| self.sum.get_or_init(build)))
    }

    fn most_in(&self, window: Interval) -> Resource {
        let close = || {
            self.overlapping(window)
                .fold(Resource::ZERO, |most, run| most.saturating_add(&run.size))
        };
        if window.duration() <= self.envelope.period() {
            self.sum().map_or_else(close, |sum| sum.most_in(window))
        } else if self.left_out > 0 {
            close()
        } else if self.by_phase.len() >= FEWEST_SUMMED {
            self.envelope.max_in(window)
        } else {
            self.envelope.max_in(window).each_min(&close())
        }
    }

    fn list_parts(&self, window: Interval, visit: &mut dyn FnMut(Interval, &Resource)) {
        if let Some(sum) = self.sum() {
            return sum.parts(window).for_each(|(part, size)| visit(part, &size));
        }
        self.overlapping(window).for_each(|run| {
            for part in run.occurrences(window).filter_map(|whole| whole.intersection(window)) {
                visit(part, &run.size);
            }
        });
    }
}

impl Series {
    pub(super) fn is_empty(&self) -> bool {
        self.by_period.is_empty()
    }

    /// The periods in use, shortest first.
    pub(super) fn periods(&self) -> impl Iterator<Item = Span> + Clone {
        self.by_period.keys().copied()
    }

    /// The time after which all of them repeat.
    pub(super) fn cycle(&self) -> Span {
        self.periods().fold(TICK, lcm)
    }

    /// `reservation` must have been found to fit from `since` on.
    pub(super) fn insert(&mut self, id: ReservationId, reservation: &Reservation, since: Time) {
        for runs in reservation.tracks() {
            let every = runs[0].every();
            self.by_period
                .entry(every)
                .or_insert_with(|| Group::new(every))
                .insert(id, &runs, since);
        }
        for edge in reservation.series().iter().flat_map(edges) {
            *self.edges.entry(edge).or_default() += 1;
        }
    }

    pub(super) fn remove(&mut self, id: ReservationId, reservation: &Reservation) {
        for run in reservation.tracks().map(|runs| runs[0]) {
            let group = self.by_period.get_mut(&run.every()).expect("it was inserted");
            group.remove(id, run);
            if group.by_phase.is_empty() {
                self.by_period.remove(&run.every());
            }
        }
        for edge in reservation.series().iter().flat_map(edges) {
            match self.edges.get_mut(&edge) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.edges.remove(&edge)),
            }
        }
    }

    /// A loose bound on what they hold of the types of `size` in `window`, however long that is.
    pub(super) fn bound(&self, size: &Resource, window: Interval) -> Resource {
        let most = self.by_period.values().map(|group| match group.left_out {
            0 => group.envelope.max_in(window),
            _ => size.saturating_mul(u64::MAX),
        });
        most.fold(Resource::ZERO, |sum, most| sum.saturating_add(&most))
    }

    /// A bound on what they hold in `window` during the occurrences of the series `own`: the runs that it
    /// [may meet](Run::may_meet), each for its whole life. `None` if those are so many that this would save little.
    pub(super) fn bound_during(&self, own: &Run, window: Interval) -> Option<Timeline> {
        let occurrences = window.duration().as_millis() / own.every().as_millis();
        let mut budget = (occurrences / OCCURRENCES_PER_RUN).min(MOST_RUNS_MET);
        let mut bound = Timeline::new();
        for (every, group) in &self.by_period {
            // A series keeps its phase in each period that divides its own.
            let is_in_step = own.every().as_millis().is_multiple_of(every.as_millis());
            for (_, track) in group.in_phase_with(if is_in_step { own.first() } else { window }) {
                budget = budget.checked_sub(1)?;
                if own.may_meet(&track.runs[0]) {
                    for run in occurring(&track.runs, window) {
                        budget = budget.checked_sub(1)?;
                        bound.add(run.lifetime(), &run.size).ok()?;
                    }
                }
            }
        }
        Some(bound)
    }

    /// A bound on what they hold in `window`. It is closer for the series whose periods are no shorter, and exact for an
    /// instant.
    pub(super) fn most_in(&self, window: Interval) -> Resource {
        let most = self.by_period.values().map(|group| group.most_in(window));
        most.fold(Resource::ZERO, |sum, most| sum.saturating_add(&most))
    }

    /// Shows `visit` amounts that add up to what they hold in `window`, each with the interval that it is held for.
    pub(super) fn list_parts(&self, window: Interval, visit: &mut dyn FnMut(Interval, &Resource)) {
        for group in self.by_period.values() {
            group.list_parts(window, visit);
        }
    }

    /// The first run of each track that has an occurrence in `window`, with its reservation.
    pub(super) fn runs_in(&self, window: Interval) -> impl Iterator<Item = (ReservationId, &Run)> {
        self.tracks_near(window)
            .filter_map(move |(id, runs)| Some((id, occurring(runs, window).next()?)))
    }

    /// The next occurrence of each track that has one in `future`.
    pub(super) fn next_occurrences(&self, future: Interval) -> impl Iterator<Item = Interval> {
        self.tracks_near(future).filter_map(move |(_, runs)| runs.first()?.next(future.start()))
    }

    fn tracks_near(&self, window: Interval) -> impl Iterator<Item = (ReservationId, &[Run])> {
        self.by_period.values().flat_map(move |group| group.tracks_near(window))
    }

    /// The part of `within` around `time` in which no run has an edge.
    pub(super) fn steady_around(&self, time: Time, within: Interval) -> Interval {
        let start = self.edges.range(..=time).next_back().map_or(Time::MIN, |(&edge, _)| edge);
        let end = self.edges.range((Excluded(time), Unbounded)).next();
        let steady = Interval::new(start, end.map_or(Time::MAX, |(&edge, _)| edge));
        steady.ok().and_then(|steady| steady.intersection(within)).unwrap_or(within)
    }
}

/// Those of a track's `runs` that have an occurrence in `window`.
fn occurring(runs: &[Run], window: Interval) -> impl Iterator<Item = &Run> {
    let begun = runs.iter().take_while(move |run| run.start() < window.end());
    begun.filter(move |run| run.overlaps(window))
}

/// When `run` starts, and when it first fails to occur again. A series on a wall clock starts its next run about
/// then, so the edges of one clock change lie within one period.
fn edges(run: &Run) -> [Time; 2] {
    [run.start(), run.end().saturating_add(run.every() - run.first().duration())]
}

fn key(id: ReservationId, run: &Run) -> Key {
    (phase(run.start(), run.every()).cast_signed(), id, run.start())
}

/// The phases at which an occurrence of up to `length` can start and reach into `window`.
fn phases_reaching(window: Interval, length: u64, every: Span) -> [(i64, i64); 2] {
    let period = i128::from(every.as_millis());
    let count = (i128::from(window.duration().as_millis()) + i128::from(length) - 1).min(period);
    let last = i128::from(phase(window.end() - TICK, every));
    let first = last + 1 - count;
    let narrow = |phase| i64::try_from(phase).unwrap_or(i64::MAX);
    [(narrow(first), narrow(last)), (narrow(first + period), i64::MAX)]
}
