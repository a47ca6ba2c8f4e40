//! Checking reservations against a plan, and searching for a start that passes.

use std::borrow::Cow;

use resource_types::{Interval, Resource, Time};

use super::cap::{CapError, Usage};
use super::obstacle::Obstacle;
use super::pages::Pages;
use super::{Ledger, Plan, ReserveError};
use crate::cycle::{TICK, gcd, lcm};
use crate::reservation::Run;
use crate::timeline::Toward;
use crate::wide::{FAR, far_or_millis, length, millis, nearest_time};
use crate::{Reservation, ReservationId};

/// A plan, and the runs that an agent has tentatively added to it for one owner.
pub(super) struct Draft<'a> {
    pub(super) plan: &'a Plan,
    ledger: Cow<'a, Ledger>,
    tentative: Vec<Run>,
    pages: Pages,
}

impl<'a> Draft<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        Self {
            plan,
            ledger: Cow::Borrowed(&plan.ledger),
            tentative: Vec::new(),
            pages: Pages::default(),
        }
    }

    /// Adds a reservation that has passed [`Self::check`].
    pub(super) fn add_tentative(&mut self, reservation: &Reservation) {
        let unused_id = ReservationId(u64::MAX - self.tentative.len() as u64);
        self.ledger.to_mut().insert(unused_id, reservation);
        self.pages.book(reservation);
        self.tentative.extend_from_slice(reservation.runs());
    }

    pub(super) fn left_at(&self, time: Time) -> Resource {
        self.ledger.left_at(time)
    }

    pub(super) fn check(&self, reservation: &Reservation) -> Result<(), ReserveError> {
        self.check_periods(reservation)?;
        let (end, since) = (reservation.end(), self.ledger.since);
        if end <= since {
            return Err(ReserveError::Past { end, since });
        }

        let earliest_shortfall = reservation.runs().iter().fold(None, |earliest, run| {
            let before = Interval::new(Time::MIN, earliest.unwrap_or(Time::MAX)).ok();
            before
                .and_then(|before| self.ledger.first_shortfall(run, &run.size, before, None))
                .or(earliest)
        });
        if let Some(at) = earliest_shortfall {
            reservation.held_at(at).check_fit(&self.ledger.left_at(at)).map_err(|shortfall| {
                let in_the_way = self.plan.holders(shortfall.kind(), at);
                ReserveError::Overcommit { at, shortfall, in_the_way }
            })?;
        }
        Ok(self.check_caps(reservation)?)
    }

    /// Whether a `reservation` whose periods have been checked has room and keeps to the caps.
    pub(super) fn fits(&self, reservation: &Reservation) -> bool {
        let has_room = |run: &Run| {
            self.ledger.first_shortfall(run, &run.size, Interval::ALL, Some(&self.pages)).is_none()
        };
        reservation.runs().iter().all(has_room) && self.check_caps(reservation).is_ok()
    }

    fn check_caps(&self, reservation: &Reservation) -> Result<(), CapError> {
        self.usages(reservation, head_end(reservation)).try_for_each(|usage| usage.check())
    }

    pub(super) fn check_periods(&self, reservation: &Reservation) -> Result<(), ReserveError> {
        let (own, longest) = (reservation.periods(), self.plan.longest_period);
        if let Some(&every) = own.iter().find(|&&every| gcd(longest, every) != every) {
            return Err(ReserveError::PeriodDoesNotDivide { every, longest });
        }
        let periods = self.ledger.series.periods().chain(own.iter().copied());
        let cycle = periods.clone().fold(TICK, lcm);
        match periods.min() {
            Some(shortest) if cycle.as_millis() / shortest.as_millis() > Plan::MAX_REPEATS => {
                Err(ReserveError::PeriodsTooFarApart { shortest, cycle })
            }
            _ => Ok(()),
        }
    }

    /// Like [`Self::find_start`], where each run's first occurrence must lie inside `window`.
    pub(super) fn fit_inside(
        &self,
        reservation: &Reservation,
        window: Interval,
        toward: Toward,
        headroom: &Resource,
    ) -> Option<Time> {
        let mut starts = window;
        if window.end() < Time::MAX {
            let end = reservation.runs().iter().map(|run| run.first().end()).max();
            let length = end.filter(|&end| end < Time::MAX)? - reservation.start();
            starts =
                Interval::new(window.start(), window.end().checked_sub(length)? + TICK).ok()?;
        }
        self.find_start(reservation, starts, toward, headroom)
    }

    /// The first or last time in `starts` at which `reservation` could begin and leave `headroom`.
    pub(super) fn find_start(
        &self,
        reservation: &Reservation,
        starts: Interval,
        toward: Toward,
        headroom: &Resource,
    ) -> Option<Time> {
        #[cfg(feature = "wall-clock")]
        if reservation.zone().is_some() {
            let mut shapes = reservation.shapes(self.ledger.remembered(starts)?, toward);
            return shapes
                .find_map(|(shape, starts)| self.find_start(&shape, starts, toward, headroom));
        }
        self.check_periods(reservation).ok()?;
        let last_run = reservation.runs().iter().map(Run::start).max()?;
        let possible =
            Interval::new(self.ledger.since, Time::MAX - (last_run - reservation.start()));
        let starts = starts.intersection(possible.ok()?)?;
        let cycle = i128::from(self.ledger.series.cycle().as_millis());
        let direction = if toward == Toward::Future { 1 } else { -1 };

        let (mut tried, mut cycle_start, mut repeats_for) = (0, 0, FAR);
        let longest = i128::from(starts.duration().as_millis()) - 1;
        while tried <= longest {
            let start = millis(toward.first_of(starts)) + direction * tried;
            let start = Time::from_millis(start.try_into().ok()?);
            let Some(obstacle) =
                self.obstacle(reservation, start, toward, headroom, longest - tried)
            else {
                return Some(start);
            };
            tried += obstacle.clear_after;
            repeats_for = repeats_for.min(obstacle.repeats_for.max(0));
            if tried - cycle_start >= cycle {
                // A whole cycle of starts has failed, and so will the next while the causes last.
                tried += repeats_for - repeats_for % cycle;
                (cycle_start, repeats_for) = (tried, FAR);
            }
        }
        None
    }

    /// What keeps `reservation` from `start`. No shift beyond `longest_shift` is of use.
    fn obstacle(
        &self,
        reservation: &Reservation,
        start: Time,
        toward: Toward,
        headroom: &Resource,
        longest_shift: i128,
    ) -> Option<Obstacle> {
        let shift = millis(start) - millis(reservation.start());
        let lack_of_room = reservation.runs().iter().find_map(|unmoved| {
            let (run, size) = (unmoved.shifted(shift)?, unmoved.size.saturating_add(headroom));
            let short =
                self.ledger.first_shortfall(&run, &size, Interval::ALL, Some(&self.pages))?;
            let start = millis(run.holding(short)?.start());
            let end = start + length(unmoved.first());
            let in_reach = match toward {
                Toward::Future => Interval::new(short, nearest_time(start + longest_shift + 1)),
                Toward::Past => Interval::new(nearest_time(end - 1 - longest_shift), short),
            };
            let find = |window| self.ledger.find_covered(&size, window, toward, &self.pages);
            let Some(covered) = in_reach.ok().and_then(find).map(millis) else {
                return Some(Obstacle { clear_after: FAR, repeats_for: 0 });
            };
            let steady = self.ledger.steady_around(short);
            let (clear_after, repeats_for) = match toward {
                Toward::Future => (covered - start, far_or_millis(steady.end()) - covered),
                Toward::Past => (end - covered - 1, covered + 1 - millis(steady.start())),
            };
            Some(Obstacle { clear_after, repeats_for })
        });
        if lack_of_room.is_some() || self.plan.caps_of(reservation).is_empty() {
            return lack_of_room;
        }
        let moved = reservation.starting_at(start).ok()?;
        let over_cap =
            |part: &Reservation| self.usages(part, None).find_map(|usage| usage.obstacle(toward));
        // Windows that reach past the head count too, since they rule out the longest shifts.
        let head = head_end(&moved).and_then(|end| moved.clone().until(end).ok());
        head.and_then(|head| over_cap(&head)).or_else(|| over_cap(&moved))
    }

    /// For each cap that `reservation` might break, what counts against it: until `head_end`, and then throughout.
    fn usages<'r>(
        &'r self,
        reservation: &'r Reservation,
        head_end: Option<Time>,
    ) -> impl Iterator<Item = Usage<'r>> {
        let caps = self.plan.caps_of(reservation).iter().enumerate();
        let doubtful = caps.filter_map(move |(index, &cap)| {
            let owner = reservation.owner()?;
            // The bound knows nothing of tentative runs.
            if !self.tentative.is_empty() {
                return Some((owner, cap, None));
            }
            Some((owner, cap, Some(self.plan.cap_bounds[owner][index].doubt(reservation)?)))
        });
        doubtful.flat_map(move |(owner, cap, doubt)| {
            let reach = cap.reach(reservation);
            let head = head_end.and_then(|end| Interval::new(reach.start(), end).ok());
            [head, Some(reach)].into_iter().flatten().map(move |near| {
                let booked = self.plan.runs_of(owner, near).chain(&self.tentative);
                Usage::new(owner, cap, self.ledger.since, booked, reservation.runs())
                    .until(near.end())
                    .bounded_by(doubt.clone())
            })
        })
    }
}

/// Of many runs the first two, which span a clock change, mostly fail a cap already and cost far less.
fn head_end(reservation: &Reservation) -> Option<Time> {
    reservation.series().get(2).map(Run::start)
}
