//! What is left at each instant, once everything booked is taken from capacity.
//!
//! Single occurrences are taken off a timeline. Series cannot be, since they may never end, so
//! a search divides its window until one of three things settles each part: a bound on all series
//! together; the fact that between two irregular events one cycle stands for all; or the part
//! being short enough to work out in full.

use resource_types::{Interval, Resource, Span, Time};

use super::series::Series;
use crate::cycle::{TICK, lcm};
use crate::reservation::Run;
use crate::timeline::Toward;
use crate::{Reservation, ReservationId, Timeline};

#[derive(Debug, Clone)]
pub(super) struct Ledger {
    /// Capacity less the single occurrences. Never less than the series take.
    pub(super) free: Timeline,
    pub(super) series: Series,
    /// Nothing is recorded or judged before this.
    pub(super) since: Time,
}

/// A search for an instant at which what is left does, or does not, cover a size.
#[derive(Clone, Copy)]
struct Search<'a> {
    size: &'a Resource,
    covered: bool,
    toward: Toward,
    /// Only instants in this run's occurrences count.
    during: Option<&'a Run>,
    cycle: Span,
}

impl Ledger {
    /// The part of `interval` that has not been forgotten.
    pub(super) fn remembered(&self, interval: Interval) -> Option<Interval> {
        Interval::new(interval.start().max(self.since), interval.end()).ok()
    }

    /// Books a reservation that has been found to fit.
    pub(super) fn insert(&mut self, id: ReservationId, reservation: &Reservation) {
        self.series.insert(id, reservation);
        for run in reservation.singles() {
            if let Some(interval) = self.remembered(run.first()) {
                self.free.remove(interval, &run.size).expect("it was found to fit");
            }
        }
    }

    pub(super) fn remove(&mut self, id: ReservationId, reservation: &Reservation) {
        self.series.remove(id, reservation);
        for run in reservation.singles() {
            if let Some(interval) = self.remembered(run.first()) {
                self.free.add(interval, &run.size).expect("it was part of the capacity");
            }
        }
    }

    pub(super) fn left_at(&self, time: Time) -> Resource {
        let instant = Interval::starting(time.min(Time::MAX - TICK), TICK).into_iter();
        let holding = instant.flat_map(|instant| self.series.overlapping(instant));
        holding.fold(self.free.at(time), |left, run| left.saturating_sub(&run.size))
    }

    /// The least of each type that is left in `window`.
    pub(super) fn least_left(&self, window: Interval) -> Resource {
        let mut least = self.free.min_in(window);
        if !self.series.is_empty() {
            self.lower_to_least(window, self.series.cycle(), &mut least);
        }
        least
    }

    /// The first instant in `window`, and in an occurrence of `run`, at which less than `size`
    /// is left.
    pub(super) fn first_shortfall(
        &self,
        run: &Run,
        size: &Resource,
        window: Interval,
    ) -> Option<Time> {
        let window = self.remembered(window)?.intersection(run.lifetime())?;
        let during = Some(run).filter(|run| !run.is_single());
        let cycle = lcm(self.series.cycle(), during.map_or(TICK, Run::every));
        self.find(
            Search { size, covered: false, toward: Toward::Future, during, cycle },
            window,
            None,
        )
    }

    /// The nearest instant after or before `time` at which at least `size` is left.
    pub(super) fn next_covered(&self, size: &Resource, time: Time, toward: Toward) -> Option<Time> {
        let window = match toward {
            Toward::Future => Interval::new(time, Time::MAX),
            Toward::Past => Interval::new(self.since, time),
        };
        let cycle = self.series.cycle();
        self.find(Search { size, covered: true, toward, during: None, cycle }, window.ok()?, None)
    }

    /// The stretch around `time` in which what is left repeats with the cycle of the series.
    pub(super) fn steady_around(&self, time: Time) -> Interval {
        self.series.steady_around(time, self.free.step_around(time))
    }

    /// `near`, once known, has every series that can matter to the search in `window`.
    fn find(
        &self,
        search: Search<'_>,
        mut window: Interval,
        near: Option<&[&Run]>,
    ) -> Option<Time> {
        let Search { size, covered, toward, mut during, cycle } = search;
        let mut narrowed: Option<Vec<&Run>> = None;
        loop {
            window = during.map_or(Some(window), |run| run.trim(window))?;
            during = during.filter(|run| {
                run.holding(window.start()).is_none_or(|occurrence| occurrence.end() < window.end())
            });
            if during.is_none() && self.series.is_empty() {
                return self.free.find_cover(size, covered, window, toward);
            }
            let (free, all_covered) =
                (self.free.min_in(window), covered.then(|| toward.first_of(window)));
            if size.fits_in(&self.series.surely_left(free.clone(), window)) {
                return all_covered;
            }
            if covered {
                self.free.find_cover(size, covered, window, toward)?;
            }

            let near: Vec<_> = match (narrowed.as_deref().or(near), during) {
                (Some(near), _) => {
                    near.iter().copied().filter(|run| run.overlaps(window)).collect()
                }
                (None, Some(own)) => self.series.meeting(own, window).collect(),
                (None, None) => self.series.overlapping(window).collect(),
            };
            // The first bound counts series that have ended or not begun; this one does not.
            if size.fits_in(&near.iter().fold(free, |left, run| left.saturating_sub(&run.size))) {
                return all_covered;
            }
            if during.is_none() && self.has_few_occurrences(window) {
                return self.exact_left(window, near).find_cover(size, covered, window, toward);
            }
            let mut parts = self.divide(window, cycle, toward);
            window = parts.next_back()?;
            let search = Search { during, ..search };
            if let Some(found) = parts.find_map(|part| self.find(search, part, Some(&near))) {
                return Some(found);
            }
            narrowed = Some(near);
        }
    }

    fn lower_to_least(&self, mut window: Interval, cycle: Span, least: &mut Resource) {
        while !least.fits_in(&self.series.surely_left(self.free.min_in(window), window)) {
            if self.has_few_occurrences(window) {
                *least = least.each_min(
                    &self.exact_left(window, self.series.overlapping(window)).min_in(window),
                );
                return;
            }
            let mut parts = self.divide(window, cycle, Toward::Future);
            let Some(rest) = parts.next_back() else { return };
            parts.for_each(|part| self.lower_to_least(part, cycle, least));
            window = rest;
        }
    }

    /// Whether no series occurs more than twice in `window`.
    fn has_few_occurrences(&self, window: Interval) -> bool {
        self.series.periods().next().is_none_or(|shortest| window.duration() <= shortest)
    }

    /// Exactly what is left in `window`, given the series that occur in it.
    fn exact_left<'a>(
        &self,
        window: Interval,
        series: impl IntoIterator<Item = &'a Run>,
    ) -> Timeline {
        let mut left = self.free.excerpt(window);
        for run in series {
            for part in run.occurrences(window).filter_map(|whole| whole.intersection(window)) {
                left.remove(part, &run.size).expect("the plan is never over-committed");
            }
        }
        left
    }

    /// Shorter windows, in the order of a search, that between them show all that `window` does.
    /// It must be longer than one instant.
    ///
    /// The last may lack just one steady stretch of thousands, so callers must loop over it.
    /// Recursing into the others is as shallow as halving.
    fn divide(
        &self,
        window: Interval,
        cycle: Span,
        toward: Toward,
    ) -> impl DoubleEndedIterator<Item = Interval> + use<> {
        let (start, end) = (window.start(), window.end());
        let middle = start + Span::from_millis(window.duration().as_millis() / 2);
        let mut cut = (middle, middle);
        if window.duration() > cycle {
            let steady = self.steady_around(toward.first_of(window));
            match toward {
                Toward::Future if steady.end() - start > cycle => {
                    cut = (start + cycle, steady.end());
                }
                Toward::Past if end - steady.start() > cycle => cut = (steady.start(), end - cycle),
                // Halving all of time would take dozens of turns to reach the bookings.
                Toward::Future if end == Time::MAX => {
                    let last_event = self.steady_around(end - TICK).start();
                    cut = if last_event > start { (last_event, last_event) } else { cut };
                }
                _ => {}
            }
        }
        let mut parts = [Interval::new(start, cut.0), Interval::new(cut.1, end)];
        if toward == Toward::Past {
            parts.reverse();
        }
        parts.into_iter().flatten()
    }
}
