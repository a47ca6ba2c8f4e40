//! A plan as a list of every tick's capacity and every booking's occurrences.

use std::collections::BTreeMap;

use rle_plan::{Cap, Interval, Reservation, ReservationId, ReserveError, Resource, Time};

use crate::{at, during, ticks};

/// Everything irregular happens well before this, so the ticks up to it stand for all time.
pub(super) const HORIZON: i64 = 260;
/// The last start that searches try.
pub(super) const LAST_START: i64 = 130;
pub(super) const OWNER: &str = "capped";

pub(super) type Amounts = [u64; 2];

pub(super) fn resource([memory, cpu]: Amounts) -> Resource {
    Resource::new(memory, cpu)
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Booking {
    pub(super) owned: bool,
    /// In order, and far enough past the horizon to be moved back.
    pub(super) occurrences: Vec<(i64, i64, Amounts)>,
}

impl Booking {
    pub(super) fn ticks(&self) -> impl Iterator<Item = (usize, Amounts)> {
        self.occurrences.iter().flat_map(|&(start, end, size)| {
            (start.max(0)..end.min(HORIZON)).map(move |tick| (index(tick), size))
        })
    }

    pub(super) fn at(&self, tick: i64) -> Amounts {
        let holding =
            self.occurrences.iter().find(|(start, end, _)| (*start..*end).contains(&tick));
        holding.map_or([0, 0], |&(.., size)| size)
    }

    pub(super) fn starting_at(&self, start: i64) -> Self {
        let shift = start - self.occurrences[0].0;
        let moved = |time: i64| if time == i64::MAX { time } else { time + shift };
        let occurrences = self.occurrences.iter().map(|&(s, e, size)| (moved(s), moved(e), size));
        Self { occurrences: occurrences.collect(), ..*self }
    }

    pub(super) fn of(reservation: &Reservation) -> Self {
        let listed = reservation.occurrences(during(0, 2 * HORIZON));
        let occurrences =
            listed.map(|(i, size)| (ticks(i).start, ticks(i).end, [size.memory(), size.cpu()]));
        Self { owned: reservation.owner().is_some(), occurrences: occurrences.collect() }
    }
}

pub(super) fn index(tick: i64) -> usize {
    tick.try_into().unwrap()
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Fits,
    Short { tick: i64, kind: usize, asked: u64, available: u64 },
    OverCap,
    Past,
}

#[derive(Clone)]
pub(super) struct Model {
    pub(super) capacity: Vec<Amounts>,
    pub(super) bookings: BTreeMap<ReservationId, Booking>,
    pub(super) cap: Option<Cap>,
    pub(super) since: i64,
}

impl Model {
    pub(super) fn used(&self, counts: impl Fn(&Booking) -> bool) -> Vec<Amounts> {
        let mut used = vec![[0, 0]; index(HORIZON)];
        for (tick, size) in self.bookings.values().filter(|b| counts(b)).flat_map(Booking::ticks) {
            used[tick] = [used[tick][0] + size[0], used[tick][1] + size[1]];
        }
        used
    }

    /// Judges further bookings, one at a time.
    pub(super) fn judge(&self) -> impl Fn(&Booking) -> Verdict {
        let (used, owned) = (self.used(|_| true), self.used(|booking| booking.owned));
        move |booking| {
            if booking.occurrences.iter().all(|&(_, end, _)| end <= self.since) {
                return Verdict::Past;
            }
            let mut owned = owned.clone();
            for (tick, size) in booking.ticks().filter(|&(tick, _)| tick >= index(self.since)) {
                for (kind, asked) in size.into_iter().enumerate() {
                    let available = self.capacity[tick][kind] - used[tick][kind];
                    if asked > available {
                        let tick = tick.try_into().unwrap();
                        return Verdict::Short { tick, kind, asked, available };
                    }
                    owned[tick][kind] += asked;
                }
            }
            let over = booking.owned && self.cap.is_some_and(|cap| self.breaks(cap, &owned));
            if over { Verdict::OverCap } else { Verdict::Fits }
        }
    }

    pub(super) fn breaks(&self, cap: Cap, owned: &[Amounts]) -> bool {
        let window = cap.window().as_millis().max(1);
        owned[index(self.since)..].windows(window.try_into().unwrap()).any(|amounts| {
            amounts.iter().map(|amounts| amounts[1]).sum::<u64>() > cap.amount() * window
        })
    }

    pub(super) fn starts(&self, booking: &Booking, starts: Interval) -> Vec<Time> {
        let judge = self.judge();
        let fits = |&start: &i64| judge(&booking.starting_at(start)) == Verdict::Fits;
        ticks(starts).filter(|&start| start >= self.since).filter(fits).map(at).collect()
    }

    pub(super) fn expect(&self, booking: &Booking, outcome: Result<(), ReserveError>) -> bool {
        let verdict = match outcome {
            Ok(()) => Verdict::Fits,
            Err(ReserveError::Overcommit { at, shortfall, in_the_way, .. }) => {
                let (tick, kind) = (at.as_millis(), shortfall.kind().index());
                let holders = self.bookings.iter().filter(|(_, held)| held.at(tick)[kind] > 0);
                assert_eq!(in_the_way, holders.map(|(&id, _)| id).collect::<Vec<_>>());
                Verdict::Short {
                    tick,
                    kind,
                    asked: shortfall.asked(),
                    available: shortfall.available(),
                }
            }
            Err(ReserveError::OverCap(_)) => Verdict::OverCap,
            Err(ReserveError::Past { .. }) => Verdict::Past,
            Err(other) => panic!("{other}"),
        };
        assert_eq!(verdict, self.judge()(booking));
        verdict == Verdict::Fits
    }

    pub(super) fn set_capacity(&mut self, interval: Interval, capacity: Amounts) {
        for tick in ticks(interval).take_while(|&tick| tick < HORIZON) {
            self.capacity[index(tick)] = capacity;
        }
    }

    /// For each tick, the types of which more is reserved than there is.
    pub(super) fn excess(&self) -> Vec<[bool; 2]> {
        let pairs = self.used(|_| true).into_iter().zip(&self.capacity).zip(0..);
        let over = |used: Amounts, capacity: &Amounts, tick: i64| {
            [0, 1].map(|kind| tick >= self.since && used[kind] > capacity[kind])
        };
        pairs.map(|((used, capacity), tick)| over(used, capacity, tick)).collect()
    }

    /// Returns who lost something, newest first.
    pub(super) fn evict(&mut self) -> Vec<ReservationId> {
        let ids: Vec<_> = self.bookings.keys().rev().copied().collect();
        let lost_some = |id: &ReservationId| {
            let excess = self.excess();
            let occurrences = &mut self.bookings.get_mut(id).unwrap().occurrences;
            let count = occurrences.len();
            occurrences.retain(|&(start, end, size)| {
                let over = |tick| (0..2).any(|kind| size[kind] > 0 && excess[index(tick)][kind]);
                !(start..end.min(HORIZON)).any(over)
            });
            occurrences.len() < count
        };
        ids.into_iter().filter(lost_some).collect()
    }
}
