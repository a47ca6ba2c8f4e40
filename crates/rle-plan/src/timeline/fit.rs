//! Searching a timeline for room.

use resource_types::{Interval, Resource, Span, Time};

use super::row::Row;
use super::tree::Node;
use super::{Timeline, Toward, ends};

impl Timeline {
    /// Returns the first start at which `size` fits under `capacity`, on top of what the timeline
    /// holds, for all of `duration` and inside `within`.
    ///
    /// Only the types that `size` uses are judged. A duration of zero needs room at its start. One
    /// that reaches past [`Time::MAX`] means for ever, and fits only if `within` ends there.
    ///
    /// Takes O(log n) time for each gap that it rejects.
    #[inline]
    pub fn earliest_fit(
        &self,
        capacity: &Resource,
        size: &Resource,
        duration: Span,
        within: Interval,
    ) -> Option<Time> {
        self.fit(capacity, size, duration, within, Toward::Future)
    }

    /// Like [`Self::earliest_fit`], but returns the last such start.
    ///
    /// Give `within` an end: if there is room for ever, the last start is the last instant of time.
    #[inline]
    pub fn latest_fit(
        &self,
        capacity: &Resource,
        size: &Resource,
        duration: Span,
        within: Interval,
    ) -> Option<Time> {
        self.fit(capacity, size, duration, within, Toward::Past)
    }

    /// The first or last instant of `within` at which the value does not cover `size`.
    pub(crate) fn find_short(
        &self,
        size: &Resource,
        within: Interval,
        toward: Toward,
    ) -> Option<Time> {
        self.find_cover(size, false, within, toward)
    }

    /// The first or last instant of `within` at which it is `covered` that the value covers `size`.
    pub(crate) fn find_cover(
        &self,
        size: &Resource,
        covered: bool,
        within: Interval,
        toward: Toward,
    ) -> Option<Time> {
        fn find<R: Row>(
            root: &Node<R>,
            size: &Resource,
            covered: bool,
            within: Interval,
            toward: Toward,
        ) -> Option<i64> {
            let size = R::pack(size);
            let covers = |amounts: &R| !amounts.any(&size, |amount, size| amount < size);
            root.search(ends(within), 1, toward, |low, high| {
                let all = covers(low);
                (all || !covers(high)).then_some(all == covered)
            })
        }

        if !self.could_hold(size) {
            return (!covered).then(|| toward.first_of(within));
        }
        any_width!(&self.tree, root => find(root, size, covered, within, toward))
            .map(Time::from_millis)
    }

    /// The whole step that `time` falls in. None contains [`Time::MAX`], so it must be earlier.
    pub(crate) fn step_around(&self, time: Time) -> Interval {
        fn around<R: Row>(root: &Node<R>, time: i64) -> (i64, i64) {
            let value = root.at(time);
            let differs = |low: &R, high: &R| (low == high).then(|| *low != value);
            let before = root.search((i64::MIN, time + 1), 1, Toward::Past, differs);
            let after = root.search((time, i64::MAX), 1, Toward::Future, differs);
            (before.map_or(i64::MIN, |before| before + 1), after.unwrap_or(i64::MAX))
        }
        let time = time.as_millis();
        let (start, end) = any_width!(&self.tree, root => around(root, time));
        Interval::from_millis(start, end).expect("the step contains `time`")
    }

    pub(super) fn find_used(&self, toward: Toward) -> Option<Time> {
        fn find<R: Row>(root: &Node<R>, toward: Toward) -> Option<i64> {
            root.search(ends(Interval::ALL), 1, toward, |low, high| {
                (*low != R::ZERO || *high == R::ZERO).then_some(*high != R::ZERO)
            })
        }
        any_width!(&self.tree, root => find(root, toward)).map(Time::from_millis)
    }

    fn fit(
        &self,
        capacity: &Resource,
        size: &Resource,
        duration: Span,
        within: Interval,
        toward: Toward,
    ) -> Option<Time> {
        #[inline]
        fn find<R: Row>(
            root: &Node<R>,
            spare: &Resource,
            size: &Resource,
            duration: u64,
            within: Interval,
            toward: Toward,
        ) -> Option<i64> {
            // The least amount that is too much. Zero wraps round to leave a type unjudged.
            let too_much = R::pack(spare).zip(&R::pack(size), |spare, size| {
                if size == 0 { 0 } else { spare.wrapping_add(1) }
            });
            let fits = move |amounts: &R| {
                !amounts.any(&too_much, |amount, too_much| {
                    amount.cast_unsigned() > too_much.cast_unsigned().wrapping_sub(1)
                })
            };
            root.search(ends(within), duration, toward, move |low, high| {
                let all = fits(high);
                (all | !fits(low)).then_some(all)
            })
        }

        let spare = capacity.checked_sub(size).ok()?;
        let duration = duration.as_millis().max(1);
        any_width!(&self.tree, root => find(root, &spare, size, duration, within, toward))
            .map(Time::from_millis)
    }
}

impl Toward {
    /// The instant of `interval` that a search meets first.
    pub(crate) fn first_of(self, interval: Interval) -> Time {
        match self {
            Self::Future => interval.start(),
            Self::Past => interval.end() - Span::from_millis(1),
        }
    }

    /// The part of `interval` that a search has still to pass when it comes to `time`.
    pub(crate) fn onward(self, time: Time, interval: Interval) -> Option<Interval> {
        match self {
            Self::Future => Interval::new(time, interval.end()).ok(),
            Self::Past => Interval::new(interval.start(), time + Span::from_millis(1)).ok(),
        }
    }

    /// The part of `interval` that a search meets after `passed`.
    pub(crate) fn beyond(self, passed: Interval, interval: Interval) -> Option<Interval> {
        match self {
            Self::Future => Interval::new(passed.end(), interval.end()).ok(),
            Self::Past => Interval::new(interval.start(), passed.start()).ok(),
        }
    }
}
