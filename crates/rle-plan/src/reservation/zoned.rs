//! Reservations that follow a wall clock.

use std::iter;
use std::sync::Arc;

use resource_types::{Interval, Resource, Span, Time};

use super::run::first_clash;
use super::wall_clock::{LocalInterval, Rule, WallClockError, YEARS};
use super::{Reservation, ReservationError};
use crate::timeline::Toward;
use crate::wide::{millis, nearest_time};

/// How far a search moves a series along its clock. Each day takes several layouts.
const LONGEST_SEARCH: Span = Span::from_hours(366 * 24);

impl Reservation {
    /// Holds `size` during `first`, and at the same local time after each period of `every`, which
    /// is a whole number of days. The last occurrence starts no later than `last`.
    ///
    /// A time that the clock skips comes as much later, and one that it repeats occurs once. An
    /// occurrence that a short day runs into the next is cut there. Time and memory grow with the
    /// clock changes until `last`, not with the occurrences.
    ///
    /// # Errors
    ///
    /// If `every` is not whole days or is shorter than `first`, or `last` is before the start. Also
    /// if the clock changes more than 4,096 times until `last`, so only in a zone that has no summer
    /// time may that be [`Time::MAX`].
    ///
    /// # Examples
    ///
    /// ```
    /// use rle_plan::{Interval, LocalInterval, LocalTime, Reservation, Resource, Span};
    ///
    /// let new_york = |text| LocalTime::parse(text, "America/New_York");
    /// let first = LocalInterval::elapsed(new_york("2027-03-13 02:30")?, Span::HOUR)?;
    /// let last = new_york("2037-01-01")?.time();
    /// let nightly = Reservation::on_wall_clock(&first, Resource::new(0, 1), Span::DAY, last)?;
    ///
    /// let starts = nightly.occurrences(Interval::ALL).take(3);
    /// let starts = starts.map(|(when, _)| LocalTime::at(when.start(), "UTC").unwrap().to_string());
    /// assert!(starts.eq(["2027-03-13 07:30 UTC", "2027-03-14 07:30 UTC", "2027-03-15 06:30 UTC"]));
    /// # Ok::<(), rle_plan::WallClockError>(())
    /// ```
    #[expect(
        clippy::needless_pass_by_value,
        reason = "sizes are given as to the other constructors"
    )]
    pub fn on_wall_clock(
        first: &LocalInterval,
        size: Resource,
        every: Span,
        last: Time,
    ) -> Result<Self, WallClockError> {
        let (rule, runs) = Rule::series(first, &size, every, last)?;
        Ok(Self::from_runs(None, runs)?.with_rule(rule))
    }

    /// Returns the name of the zone whose wall clock it follows, if it follows one.
    pub fn zone(&self) -> Option<&str> {
        self.rule().map(Rule::zone)
    }

    /// Keeps its occurrences and forgets its clock, so that [`Self::starting_at`] moves them all by
    /// the same time. Use it to count times from another origin than the Unix epoch.
    #[must_use]
    pub fn without_zone(self) -> Self {
        Self { rule: None, ..self }
    }

    pub(crate) fn rule(&self) -> Option<&Rule> {
        self.rule.as_deref()
    }

    pub(crate) fn with_rule(self, rule: Rule) -> Self {
        Self { rule: Some(Arc::new(rule)), ..self }
    }

    /// Cuts `starts` into intervals, in the order of a search, within which moving the reservation
    /// along its clock moves every occurrence alike. Each comes with the reservation as moved into
    /// that interval, without its zone.
    pub(crate) fn shapes(
        &self,
        starts: Interval,
        toward: Toward,
    ) -> impl Iterator<Item = (Self, Interval)> {
        let reach = i128::from(LONGEST_SEARCH.as_millis());
        let mut first = millis(starts.start().max(*YEARS.start()));
        let mut last = (millis(starts.end()) - 1).min(millis(*YEARS.end()));
        match toward {
            Toward::Future => last = last.min(first + reach),
            Toward::Past => first = first.max(last - reach),
        }
        let next = move || {
            let start = Some(if toward == Toward::Future { first } else { last });
            let (shape, alike) = self.shape_at(nearest_time(start.filter(|_| first <= last)?))?;
            let (from, to) = (alike.0.max(first), alike.1.min(last));
            match toward {
                Toward::Future => first = to + 1,
                Toward::Past => last = from - 1,
            }
            Some(shape.ok().zip(Interval::new(nearest_time(from), nearest_time(to + 1)).ok()))
        };
        iter::from_fn(next).flatten().map(|(shape, starts)| (shape.without_zone(), starts))
    }

    /// Returns the reservation moved along its clock to `start`, and the first and last starts
    /// that give the same shape: the same occurrences, counted from the start. Returns `None` if
    /// `start` is out of range.
    pub(super) fn shape_at(
        &self,
        start: Time,
    ) -> Option<(Result<Self, ReservationError>, (i128, i128))> {
        let (own, wanted) = (millis(self.start()), millis(start));
        // Laid out again, a series that begins at a skipped time would keep the later time.
        if wanted == own {
            return Some((Ok(self.clone()), (own, own)));
        }
        let moved = self.rule().filter(|_| YEARS.contains(&start))?.moved(self.runs(), start)?;
        let (first, last) = (wanted - moved.leeway.earlier, wanted + moved.leeway.later);
        let alike =
            if wanted > own { (first.max(own + 1), last) } else { (first, last.min(own - 1)) };
        let shape = match first_clash(&moved.runs) {
            Some((interval, other)) => Err(ReservationError::Overlap { interval, other }),
            None => self.with_runs(moved.runs).map(|shape| shape.with_rule(moved.rule)),
        };
        Some((shape, alike))
    }
}
