//! An upper bound on what counts against a cap, which settles most checks in O(log n) time.
//!
//! It is a function of the time at which a window starts. An occurrence counts in full in every
//! window that touches it, so the function has steps where the exact total has slopes.

use std::collections::BTreeMap;

use resource_types::{Interval, Kind, Resource, Span, Time};

use super::pulse::Pulse;
use crate::cycle::TICK;
use crate::reservation::Run;
use crate::wide::nearest_time;
use crate::{PeriodicTimeline, Reservation, Timeline};

/// Areas are counted in about this many parts of the cap, rounded up, so that sums fit a timeline.
const PARTS: u128 = 1 << 32;

/// Where the timelines keep the parts.
const COLUMN: Kind = Kind::new(0);

/// The most steps in which a run's share rises to its full height, and falls again.
const MAX_STEPS: u128 = 8;

#[derive(Debug, Clone)]
pub(super) struct CapBound {
    kind: Kind,
    window: Span,
    /// The area of one part.
    unit: u128,
    /// How many parts a window may hold.
    limit: u64,
    /// Single occurrences, and series that every window in their lifetime touches.
    dense: Timeline,
    /// The other series as if they ran for ever, by period.
    sparse: BTreeMap<Span, PeriodicTimeline>,
}

/// The bounds on what an owner holds and on a new reservation, which together exceed the cap somewhere.
#[derive(Clone)]
pub(super) struct Doubt<'a> {
    held: &'a CapBound,
    added: CapBound,
}

/// Some parts of the cap, in the windows that start in an interval.
struct Share {
    starts: Interval,
    every: Option<Span>,
    parts: Resource,
}

impl CapBound {
    /// For a cap of `amount` on average over `window`, with nothing held.
    pub(super) fn new(kind: Kind, amount: u64, window: Span) -> Self {
        let window = window.max(TICK);
        let allowance = u128::from(amount) * u128::from(window.as_millis());
        let unit = allowance.div_ceil(PARTS).max(1);
        let limit = u64::try_from(allowance / unit).expect("it is at most `PARTS`");
        Self { kind, window, unit, limit, dense: Timeline::new(), sparse: BTreeMap::new() }
    }

    /// The periods of `reservation` must suit a plan.
    pub(super) fn insert(&mut self, reservation: &Reservation) {
        for Share { starts, every, parts } in self.shares(reservation) {
            let Some(every) = every else {
                self.dense.add(starts, &parts).expect("overflow takes 2^31 shares");
                continue;
            };
            let empty = || PeriodicTimeline::new(every).expect("it divides the longest period");
            let sparse = self.sparse.entry(every).or_insert_with(empty);
            sparse.add_wrapping(starts, &parts).expect("overflow takes 2^31 shares");
        }
    }

    pub(super) fn remove(&mut self, reservation: &Reservation) {
        for Share { starts, every, parts } in self.shares(reservation) {
            match every.and_then(|every| self.sparse.get_mut(&every)) {
                Some(sparse) => sparse.remove_wrapping(starts, &parts).expect("it was added"),
                None => self.dense.remove(starts, &parts).expect("it was added"),
            }
        }
        self.sparse.retain(|_, sparse| !sparse.is_empty());
    }

    /// The bound with `reservation` added, unless that shows the cap to hold.
    pub(super) fn doubt(&self, reservation: &Reservation) -> Option<Doubt<'_>> {
        let mut added = Self { dense: Timeline::new(), sparse: BTreeMap::new(), ..*self };
        added.insert(reservation);
        let reach = reservation.start().saturating_sub(self.window);
        let reach = Interval::new(reach, reservation.end()).unwrap_or(Interval::ALL);
        Some(Doubt { held: self, added }).filter(|doubt| !doubt.clears(reach))
    }

    fn shares(&self, reservation: &Reservation) -> Vec<Share> {
        let mut shares = Vec::new();
        let counts = |run: &&Run| run.size.get(self.kind) > 0;
        for run in reservation.singles().iter().filter(counts) {
            shares.extend(self.dense_shares(run));
        }
        for track in reservation.tracks().filter(|track| counts(&track[0])) {
            match self.sparse_share(track[0]) {
                Some(share) => shares.push(share),
                None => shares.extend(track.into_iter().flat_map(|run| self.dense_shares(run))),
            }
        }
        shares
    }

    /// The share of all the runs in the track of `run`, if no window touches two occurrences.
    fn sparse_share(&self, run: &Run) -> Option<Share> {
        let start = run.start().checked_sub(self.window - TICK)?;
        let starts = Interval::new(start, run.first().end()).ok().filter(|starts| {
            starts.duration() <= run.every() && start > Time::MIN && starts.end() < Time::MAX
        })?;
        let held_for = run.first().duration().min(self.window).as_millis().into();
        Some(Share { starts, every: Some(run.every()), parts: self.parts(run, held_for) })
    }

    /// Layers that add up to the most that one window can hold of `run`. A window holds more than
    /// n occurrences only if it reaches past the first n, and starts before the last n.
    fn dense_shares(&self, run: &Run) -> impl Iterator<Item = Share> {
        let pulse = Pulse::new(run, self.kind);
        let window = i128::from(self.window.as_millis());
        let most = Pulse { amount: 1, ..pulse }.area(pulse.start, pulse.start + window);
        let (most, length) = (most.unsigned_abs(), pulse.length.unsigned_abs());
        let in_layer = most.div_ceil(length).div_ceil(MAX_STEPS);
        let passed = (0..MAX_STEPS).map(move |layer| layer * in_layer);
        passed.take_while(move |passed| passed * length < most).filter_map(move |passed| {
            let inset = passed.cast_signed() * pulse.every;
            let starts = Interval::new(
                nearest_time(pulse.start + inset - window + 1),
                nearest_time(pulse.end - inset),
            );
            let held_for = (most - passed * length).min(in_layer * length);
            Some(Share { starts: starts.ok()?, every: None, parts: self.parts(run, held_for) })
        })
    }

    /// What holding the size of `run` for `millis` counts. All that is over the limit counts alike.
    fn parts(&self, run: &Run, millis: u128) -> Resource {
        let parts = (u128::from(run.size.get(self.kind)) * millis).div_ceil(self.unit);
        Resource::ZERO.with(COLUMN, u64::try_from(parts).unwrap_or(u64::MAX).min(self.limit + 1))
    }
}

impl Doubt<'_> {
    /// Whether the cap is certain to hold in the windows with these starts. If not, it still may.
    pub(super) fn clears(&self, starts: Interval) -> bool {
        let Self { held, added } = self;
        let sparse = held.sparse.values().chain(added.sparse.values());
        let sparse: u64 = sparse.map(|sparse| sparse.max_in(starts).get(COLUMN)).sum();
        let fits = |(starts, own): (Interval, Resource)| {
            sparse + own.get(COLUMN) + held.dense.max_in(starts).get(COLUMN) <= held.limit
        };
        fits((starts, added.dense.max_in(starts))) || added.dense.steps(starts).all(fits)
    }
}
