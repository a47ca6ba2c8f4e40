//! What is left at each instant, once everything booked is taken from capacity.
//!
//! Single occurrences are taken off a timeline. Series cannot be, since they may never end. A search therefore
//! skips to where a bound on all series leaves doubt, and works out a short piece there in full. Between two
//! irregular events, one cycle of the series stands for all.

use std::sync::Arc;

use resource_types::{Interval, Resource, Span, Time};

use super::pages::Pages;
use super::series::Series;
use super::sweep::Sweep;
use crate::cycle::{TICK, lcm, phase};
use crate::reservation::Run;
use crate::timeline::Toward;
use crate::{Reservation, ReservationId, Timeline};

/// A leap that fails costs about as much as a piece, so trying one this seldom adds little.
const PIECES_BETWEEN_LEAPS: u64 = 8;

#[derive(Debug, Clone)]
pub(super) struct Ledger {
    /// Capacity less the single occurrences. Never less than the series take.
    pub(super) free: Timeline,
    /// Shared with the copies that agents make, until one of them books a series.
    pub(super) series: Arc<Series>,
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
    /// Where to keep what is worked out, if more searches will follow.
    pages: Option<&'a Pages>,
}

impl Ledger {
    /// The part of `interval` that has not been forgotten.
    pub(super) fn remembered(&self, interval: Interval) -> Option<Interval> {
        Interval::new(interval.start().max(self.since), interval.end()).ok()
    }

    /// Books a reservation that has been found to fit.
    pub(super) fn insert(&mut self, id: ReservationId, reservation: &Reservation) {
        if !reservation.series().is_empty() {
            Arc::make_mut(&mut self.series).insert(id, reservation, self.since);
        }
        for run in reservation.singles() {
            if let Some(interval) = self.remembered(run.first()) {
                self.free.remove(interval, &run.size).expect("it was found to fit");
            }
        }
    }

    pub(super) fn remove(&mut self, id: ReservationId, reservation: &Reservation) {
        if !reservation.series().is_empty() {
            Arc::make_mut(&mut self.series).remove(id, reservation);
        }
        for run in reservation.singles() {
            if let Some(interval) = self.remembered(run.first()) {
                self.free.add(interval, &run.size).expect("it was part of the capacity");
            }
        }
    }

    pub(super) fn left_at(&self, time: Time) -> Resource {
        let instant = Interval::starting(time.min(Time::MAX - TICK), TICK);
        let held = instant.map(|instant| self.series.most_in(instant)).unwrap_or_default();
        self.free.at(time).saturating_sub(&held)
    }

    /// The least of each type that is left in `window`.
    pub(super) fn least_left(&self, window: Interval) -> Resource {
        let mut least = self.free.min_in(window);
        let Some(shortest) = self.series.periods().next() else { return least };
        let mut sweep = Some(Sweep::new(window, Toward::Future, self.series.cycle()));
        while let Some(rest) = sweep.map(Sweep::rest) {
            let threshold = surely_enough(&least, &self.series.bound(&least, rest));
            let Some(doubt) = self.free.find_short(&threshold, rest, Toward::Future) else { break };
            let Ok(piece) = Interval::new(doubt, doubt.saturating_add(shortest).min(rest.end()))
            else {
                break;
            };
            least = least.each_min(&self.exact_left(piece).min_in(piece));
            sweep = sweep.and_then(|sweep| self.pass(sweep, piece, Some(&least)));
        }
        least
    }

    /// The first instant in `window` at which less than `size` is left.
    pub(super) fn first_short_in(
        &self,
        size: &Resource,
        window: Interval,
        pages: &Pages,
    ) -> Option<Time> {
        let (toward, pages) = (Toward::Future, Some(pages));
        self.find(
            Search { size, covered: false, toward, during: None, pages },
            self.remembered(window)?,
        )
    }

    /// The first instant in `window`, and in an occurrence of `run`, at which less than `size`
    /// is left.
    pub(super) fn first_shortfall(
        &self,
        run: &Run,
        size: &Resource,
        window: Interval,
        pages: Option<&Pages>,
    ) -> Option<Time> {
        let window = self.remembered(window)?.intersection(run.lifetime())?;
        let during = Some(run).filter(|run| !run.is_single());
        self.find(Search { size, covered: false, toward: Toward::Future, during, pages }, window)
    }

    /// The first or last instant in `window` at which at least `size` is left.
    pub(super) fn find_covered(
        &self,
        size: &Resource,
        window: Interval,
        toward: Toward,
        pages: &Pages,
    ) -> Option<Time> {
        let search = Search { size, covered: true, toward, during: None, pages: Some(pages) };
        self.find(search, self.remembered(window)?)
    }

    /// The stretch around `time` in which what is left repeats with the cycle of the series.
    pub(super) fn steady_around(&self, time: Time) -> Interval {
        self.series.steady_around(time, self.free.step_around(time))
    }

    fn find(&self, search: Search<'_>, window: Interval) -> Option<Time> {
        let Search { size, covered, toward, during, pages } = search;
        if during.is_none() && self.series.is_empty() {
            return self.free.find_cover(size, covered, window, toward);
        } else if covered {
            return self.walk(search, window, size);
        }
        let threshold = surely_enough(size, &self.series.bound(size, window));
        let window = toward.onward(self.free.find_short(&threshold, window, toward)?, window)?;
        // A search for a start mostly fails at once, so only a single check is worth a closer bound.
        match during
            .filter(|_| pages.is_none())
            .and_then(|run| self.series.bound_during(run, window))
        {
            Some(bound) => bound
                .steps(window)
                .find_map(|(step, held)| self.walk(search, step, &surely_enough(size, &held))),
            None => self.walk(search, window, &threshold),
        }
    }

    /// Searches piece by piece. No instant can be the answer unless it would be for `threshold`, were there no series.
    fn walk(&self, search: Search<'_>, window: Interval, threshold: &Resource) -> Option<Time> {
        let Search { size, covered, toward, during, .. } = search;
        let cycle = lcm(self.series.cycle(), during.map_or(TICK, Run::every));
        let mut sweep = Sweep::new(window, toward, cycle);
        loop {
            let mut rest = sweep.rest();
            rest = toward.onward(self.free.find_cover(threshold, covered, rest, toward)?, rest)?;
            rest = during.map_or(Some(rest), |run| run.trim(rest))?;

            let first = toward.first_of(rest);
            let page = self.page_around(first)?;
            let occurrence = during.map_or(Some(rest), |run| run.holding(first))?;
            let piece = page.intersection(occurrence)?.intersection(rest)?;
            if let Some(found) = self.find_in_piece(search, piece, page) {
                return Some(found);
            }
            sweep = self.pass(sweep, piece, (!covered).then_some(size))?;
        }
    }

    /// Moves `sweep` past `piece`. Now and then it also leaps over what surely covers `size`, in strides that grow while
    /// they succeed. Pieces are as short as the shortest period, and what the sweep seeks may be weeks away.
    fn pass(&self, sweep: Sweep, piece: Interval, size: Option<&Resource>) -> Option<Sweep> {
        let steady_around = |time| self.steady_around(time);
        let mut sweep = sweep.past(piece, steady_around)?;
        let (Some(size), Some(shortest)) = (size, self.series.periods().next()) else {
            return Some(sweep);
        };
        if sweep.steps().is_multiple_of(PIECES_BETWEEN_LEAPS) {
            let least = shortest.as_millis().saturating_mul(PIECES_BETWEEN_LEAPS);
            let mut stride = least;
            while stride >= least {
                let stretch = sweep.ahead(Span::from_millis(stride));
                if self.surely_covers(size, stretch) {
                    (sweep, stride) =
                        (sweep.past(stretch, steady_around)?, stride.saturating_mul(2));
                } else {
                    stride /= 2;
                }
            }
        }
        Some(sweep)
    }

    fn surely_covers(&self, size: &Resource, window: Interval) -> bool {
        size.fits_in(&self.free.min_in(window).saturating_sub(&self.series.most_in(window)))
    }

    /// Searches `piece`, which lies within `page`.
    fn find_in_piece(&self, search: Search<'_>, piece: Interval, page: Interval) -> Option<Time> {
        let Search { size, covered, toward, pages, .. } = search;
        let find = |left: &Timeline| left.find_cover(size, covered, piece, toward);
        if self.series.is_empty() {
            return find(&self.free);
        } else if let Some(answer) = pages.and_then(|pages| pages.ask(page, find)) {
            return answer;
        } else if !covered && self.surely_covers(size, piece) {
            return None;
        }
        let left = self.exact_left(if pages.is_some() { page } else { piece });
        let answer = find(&left);
        if let Some(pages) = pages {
            pages.keep(page, left);
        }
        answer
    }

    /// What is left in a short `window`.
    fn exact_left(&self, window: Interval) -> Timeline {
        self.free.excerpt_less(window, |take| self.series.list_parts(window, take))
    }

    /// The remembered part of the turn of the shortest period that `time` falls in.
    fn page_around(&self, time: Time) -> Option<Interval> {
        let Some(length) = self.series.periods().next() else { return Some(Interval::ALL) };
        let passed = Span::from_millis(phase(time, length));
        let page = Interval::new(time.saturating_sub(passed), time.saturating_add(length - passed));
        self.remembered(page.ok()?)
    }
}

/// What must be free for `size` to be left once series have taken up to `held`.
fn surely_enough(size: &Resource, held: &Resource) -> Resource {
    size.saturating_add(&held.in_types_of(size))
}
