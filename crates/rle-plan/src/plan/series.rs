//! All the series in a plan.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use resource_types::{Interval, Resource, Span, Time};

use super::index::{Index, Key};
use crate::cycle::{TICK, lcm, phase};
use crate::reservation::Run;
use crate::{PeriodicTimeline, Reservation, ReservationId};

/// Runs that repeat, each stored once however often it occurs.
#[derive(Debug, Clone, Default)]
pub(super) struct Series {
    by_period: BTreeMap<Span, Group>,
    /// How many runs start or end at each time. Between two of these, their sum is periodic.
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
}

/// One of a reservation's [tracks](Reservation::tracks).
#[derive(Debug, Clone)]
struct Track {
    runs: Box<[Run]>,
    in_envelope: bool,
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

    pub(super) fn insert(&mut self, id: ReservationId, reservation: &Reservation) {
        for runs in reservation.tracks() {
            let run = runs[0];
            let group = self.by_period.entry(run.every()).or_insert_with(|| Group {
                envelope: PeriodicTimeline::new(run.every())
                    .expect("it divides the longest period"),
                left_out: 0,
                by_phase: Index::new(),
            });
            let in_envelope = group.envelope.add_wrapping(run.first(), &run.size).is_ok();
            group.left_out += usize::from(!in_envelope);
            let track = Track { runs: runs.into_iter().cloned().collect(), in_envelope };
            group.by_phase.insert(key(id, run), run.first().duration(), track);
        }
        for edge in reservation.series().iter().flat_map(|run| [run.start(), run.end()]) {
            *self.edges.entry(edge).or_default() += 1;
        }
    }

    pub(super) fn remove(&mut self, id: ReservationId, reservation: &Reservation) {
        for run in reservation.tracks().map(|runs| runs[0]) {
            let group = self.by_period.get_mut(&run.every()).expect("it was inserted");
            let track = group.by_phase.remove(key(id, run), run.first().duration());
            if track.is_some_and(|track| track.in_envelope) {
                group.envelope.remove_wrapping(run.first(), &run.size).expect("it was added");
            } else {
                group.left_out -= 1;
            }
            if group.by_phase.is_empty() {
                self.by_period.remove(&run.every());
            }
        }
        for edge in reservation.series().iter().flat_map(|run| [run.start(), run.end()]) {
            match self.edges.get_mut(&edge) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.edges.remove(&edge)),
            }
        }
    }

    /// What is certain to be left of `free` at every instant of `window`.
    pub(super) fn surely_left(&self, free: Resource, window: Interval) -> Resource {
        self.by_period.values().fold(free, |left, group| match group.left_out {
            0 => left.saturating_sub(&group.envelope.max_in(window)),
            _ => Resource::ZERO,
        })
    }

    /// The runs with an occurrence in `window`.
    pub(super) fn overlapping(&self, window: Interval) -> impl Iterator<Item = &Run> {
        self.tracks_near(window, None).flat_map(move |(_, runs)| occurring(runs, window))
    }

    /// The reservation of each track with an occurrence in `window`.
    pub(super) fn ids_in(&self, window: Interval) -> impl Iterator<Item = ReservationId> {
        let tracks = self.tracks_near(window, None);
        tracks.filter_map(move |(id, runs)| occurring(runs, window).next().map(|_| id))
    }

    /// The runs with an occurrence in `window` that [may meet](Run::may_meet) the series `own`.
    pub(super) fn meeting<'a>(
        &'a self,
        own: &'a Run,
        window: Interval,
    ) -> impl Iterator<Item = &'a Run> {
        let tracks = self.tracks_near(window, Some(own)).map(|(_, runs)| runs);
        let tracks = tracks.filter(|runs| runs.first().is_some_and(|run| own.may_meet(run)));
        tracks.flat_map(move |runs| occurring(runs, window))
    }

    /// The next occurrence of each track that has one in `future`.
    pub(super) fn next_occurrences(&self, future: Interval) -> impl Iterator<Item = Interval> {
        self.tracks_near(future, None)
            .filter_map(move |(_, runs)| runs.first()?.next(future.start()))
    }

    /// The tracks whose phase reaches `window`, without the runs that end before it. Some that
    /// never meet the series `own` are left out.
    fn tracks_near(
        &self,
        window: Interval,
        own: Option<&Run>,
    ) -> impl Iterator<Item = (ReservationId, &[Run])> {
        let near = self.by_period.iter().flat_map(move |(&every, group)| {
            // A series keeps its phase in each period that divides its own.
            let in_step =
                own.filter(|own| own.every().as_millis().is_multiple_of(every.as_millis()));
            let reached = in_step.map_or(window, Run::first);
            group.by_phase.within(move |length| phases_reaching(reached, length, every))
        });
        near.map(move |(key, Track { runs, .. })| {
            (key.1, &runs[runs.partition_point(|run| run.end() <= window.start())..])
        })
    }

    /// The part of `within` around `time` in which no run starts or ends.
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
