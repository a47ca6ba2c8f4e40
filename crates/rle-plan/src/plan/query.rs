//! Questions to a plan.

use std::iter;

use resource_types::{Interval, Kind, Resource, Span, Time};

use super::pages::Pages;
use super::{Draft, Plan};
use crate::cycle::TICK;
use crate::timeline::Toward;
use crate::{Reservation, ReservationId, Timeline};

/// What a reservation holds now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entitlement {
    id: ReservationId,
    size: Resource,
    until: Time,
}

impl Entitlement {
    /// Returns whose it is.
    pub fn id(&self) -> ReservationId {
        self.id
    }

    /// Returns how much it holds.
    pub fn size(&self) -> &Resource {
        &self.size
    }

    /// Returns when that next changes, which is [`Time::MAX`] if it never does.
    pub fn until(&self) -> Time {
        self.until
    }
}

impl Plan {
    /// Returns the capacity over time.
    pub fn capacity(&self) -> &Timeline {
        &self.capacity
    }

    /// Returns the span that the period of every series must divide.
    pub fn longest_period(&self) -> Span {
        self.longest_period
    }

    /// Returns the time before which it has [forgotten](Self::forget_before) everything; at first [`Time::MIN`].
    pub fn forgotten_before(&self) -> Time {
        self.ledger.since
    }

    /// Returns how many reservations it holds.
    pub fn len(&self) -> usize {
        self.reservations.len()
    }

    /// Whether it holds no reservation.
    pub fn is_empty(&self) -> bool {
        self.reservations.is_empty()
    }

    /// Looks up a reservation.
    pub fn get(&self, id: ReservationId) -> Option<&Reservation> {
        self.reservations.get(&id)
    }

    /// Lists all reservations, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (ReservationId, &Reservation)> {
        self.reservations.iter().map(|(&id, reservation)| (id, reservation))
    }

    /// Lists the reservations with an occurrence in `interval`, oldest first.
    ///
    /// Looks only at bookings near `interval`, and at series near its time of day or week.
    pub fn overlapping(
        &self,
        interval: Interval,
    ) -> impl DoubleEndedIterator<Item = (ReservationId, &Reservation)> {
        let mut ids = Vec::new();
        if let Some(interval) = self.ledger.remembered(interval) {
            ids.extend(self.singles_in(interval).map(|(id, _)| id));
            ids.extend(self.ledger.series.runs_in(interval).map(|(id, _)| id));
        }
        ids.sort_unstable();
        ids.dedup();
        ids.into_iter().filter_map(|id| Some((id, self.get(id)?)))
    }

    /// Returns the least of each type that is unreserved in `interval`.
    ///
    /// Takes O(log n) time in a plan with no series; otherwise it also looks at their occurrences.
    pub fn available_in(&self, interval: Interval) -> Resource {
        if interval.start() < self.ledger.since {
            return Resource::ZERO;
        }
        self.ledger.least_left(interval)
    }

    /// Returns the first start at which `size` is unreserved for `duration`, inside `within`.
    ///
    /// Durations are read as by [`Timeline::earliest_fit`]. The search ends even among endless
    /// series: it tries one cycle of them between any two other bookings.
    pub fn earliest_fit(&self, size: &Resource, duration: Span, within: Interval) -> Option<Time> {
        let within = self.ledger.remembered(within)?;
        let interval = Interval::starting(within.start(), duration.max(TICK)).ok()?;
        let reservation = Reservation::once(interval, size.clone());
        Draft::new(self).fit_inside(&reservation, within, Toward::Future, &Resource::ZERO)
    }

    /// Lazily lists the free slots for `size` in `window`: the longest intervals throughout which that much is
    /// unreserved, in order and cut to `window`. Caps are not judged.
    ///
    /// Each costs about two admissions. Among endless series an endless window may have no last slot.
    ///
    /// # Examples
    ///
    /// ```
    /// use rle_plan::{Interval, Plan, Reservation, Resource, Span};
    ///
    /// let (cores, during) = (|count| Resource::new(0, count), Interval::from_millis);
    /// let mut plan = Plan::new(cores(8));
    /// plan.reserve(Reservation::recurring(during(10, 30)?, cores(6), Span::from_millis(100))?)?;
    ///
    /// let slots: Vec<_> = plan.free_slots(&cores(4), during(0, 200)?).collect();
    /// assert_eq!(slots, [during(0, 10)?, during(30, 110)?, during(130, 200)?]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn free_slots(
        &self,
        size: &Resource,
        window: Interval,
    ) -> impl Iterator<Item = Interval> + use<'_> {
        let (size, pages, mut rest) = (size.clone(), Pages::default(), Some(window));
        iter::from_fn(move || {
            let start = self.ledger.find_covered(&size, rest.take()?, Toward::Future, &pages)?;
            let onward = Interval::new(start, window.end()).ok()?;
            let end = self.ledger.first_short_in(&size, onward, &pages).unwrap_or(window.end());
            rest = Interval::new(end, window.end()).ok();
            Interval::new(start, end).ok()
        })
    }

    /// Returns the first time in `starts` at which the whole of `reservation` could begin, for
    /// [`Reservation::starting_at`]. It keeps to the owner's caps.
    ///
    /// Costs about an admission for each obstacle that it passes. A series on a wall clock costs a
    /// few more for each day, so the search gives up 366 days from where it began.
    pub fn earliest_start(&self, reservation: &Reservation, starts: Interval) -> Option<Time> {
        Draft::new(self).find_start(reservation, starts, Toward::Future, &Resource::ZERO)
    }

    /// Like [`Self::earliest_start`], but returns the last such time.
    pub fn latest_start(&self, reservation: &Reservation, starts: Interval) -> Option<Time> {
        Draft::new(self).find_start(reservation, starts, Toward::Past, &Resource::ZERO)
    }

    /// Like [`Self::earliest_start`], but returns the time nearest to the reservation's own start.
    /// Of two that are equally near, it takes the later.
    pub fn nearest_start(&self, reservation: &Reservation, starts: Interval) -> Option<Time> {
        let wanted = reservation.start();
        let part = |start, end| Interval::new(start, end).ok()?.intersection(starts);
        let later = part(wanted, Time::MAX).and_then(|part| self.earliest_start(reservation, part));
        let nearer = later.map_or(Time::MIN, |later| wanted.saturating_sub(later - wanted) + TICK);
        part(nearer, wanted).and_then(|part| self.latest_start(reservation, part)).or(later)
    }

    /// Returns what a reservation holds at `time`. An unknown one holds nothing.
    pub fn held_at(&self, id: ReservationId, time: Time) -> Resource {
        let reservation = self.get(id).filter(|_| time >= self.ledger.since);
        reservation.map_or(Resource::ZERO, |reservation| reservation.held_at(time))
    }

    /// Returns the first instant from `from` on at which a reservation holds less than `size`,
    /// or [`Time::MAX`] if there is none.
    pub fn held_until(&self, id: ReservationId, from: Time, size: &Resource) -> Time {
        if size.is_zero() {
            return Time::MAX;
        }
        let reservation = self.get(id).filter(|_| from >= self.ledger.since);
        reservation
            .map_or(from, |reservation| reservation.holds_until(from, |held| size.fits_in(held)))
    }

    /// Lazily lists a reservation's occurrences that overlap `window`, whole and in order. An
    /// unknown one has none.
    pub fn occurrences(
        &self,
        id: ReservationId,
        window: Interval,
    ) -> impl Iterator<Item = (Interval, Resource)> {
        let found = self.get(id).zip(self.ledger.remembered(window));
        found.into_iter().flat_map(|(reservation, window)| reservation.occurrences(window))
    }

    /// Lists the reservations that are in force at `now`, oldest first.
    pub fn entitlements(&self, now: Time) -> impl Iterator<Item = Entitlement> {
        self.in_force(now).map(move |(id, reservation)| {
            let size = reservation.held_at(now);
            Entitlement { id, until: reservation.holds_until(now, |held| *held == size), size }
        })
    }

    /// Returns the first time after `now` at which an occurrence starts or ends, or capacity
    /// changes. Until then, entitlements and what is available stay as they are.
    ///
    /// Takes O(log n) time, plus a step for each series and each booking in force.
    pub fn next_change(&self, now: Time) -> Option<Time> {
        if now < self.ledger.since {
            return Some(self.ledger.since).filter(|&since| since < Time::MAX);
        }
        let (instant, future) =
            (Interval::starting(now, TICK).ok()?, Interval::new(now, Time::MAX).ok()?);
        let occurrences = self.ledger.series.next_occurrences(future);
        let series =
            occurrences.map(|next| if next.start() > now { next.start() } else { next.end() });
        let single_start = self.singles.next(instant.end().as_millis()).map(Time::from_millis);
        let single_ends = self.singles_in(instant).map(|(_, end)| end);
        let capacity = self.capacity.step_around(now).end();
        let next = series.chain(single_start).chain(single_ends).fold(capacity, Time::min);
        (next < Time::MAX).then_some(next)
    }

    /// The reservations that hold some of `kind` at `time`.
    pub(super) fn holders(&self, kind: Kind, time: Time) -> Vec<ReservationId> {
        let instant =
            Interval::starting(time, TICK).ok().and_then(|instant| self.ledger.remembered(instant));
        let Some(instant) = instant else { return Vec::new() };
        let singles =
            self.singles_in(instant).filter(|&(id, _)| self.held_at(id, time).get(kind) > 0);
        let series = self.ledger.series.runs_in(instant).filter(|(_, run)| run.size.get(kind) > 0);
        let mut ids: Vec<_> = singles.map(|(id, _)| id).chain(series.map(|(id, _)| id)).collect();
        ids.sort_unstable();
        ids
    }

    fn in_force(&self, time: Time) -> impl Iterator<Item = (ReservationId, &Reservation)> {
        Interval::starting(time, TICK).into_iter().flat_map(|instant| self.overlapping(instant))
    }

    /// The owner and the end of each single occurrence that overlaps `window`.
    fn singles_in(&self, window: Interval) -> impl Iterator<Item = (ReservationId, Time)> {
        let (start, last) = (window.start().as_millis(), window.end().as_millis() - 1);
        let near =
            self.singles.within(move |length| [(start.saturating_sub_unsigned(length), last)]);
        near.filter(move |&(_, &end)| end > window.start()).map(|(key, &end)| (key.1, end))
    }
}
