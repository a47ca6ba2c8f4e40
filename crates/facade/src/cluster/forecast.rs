//! Pooled amounts, which are summed over all nodes, through time: what reservations leave, less what guaranteed work
//! uses. They decide whether a reservation is admitted, whether a job could ever start, and what shapeless reservations leave.

use resource_types::{Interval, Resource, Shortfall, Span, Time};
use rle_plan::{Plan, Timeline};

const INSTANT: Span = Span::from_millis(1);

/// Answers whether and when a size fits in the pooled amounts. Only the resource types that the size uses are judged,
/// so a type that is over-committed blocks no others.
#[derive(Debug, Clone, Copy)]
pub(super) struct PooledForecast<'a> {
    pub(super) plan: &'a Plan,
    pub(super) capacity: &'a Resource,
    /// The capacity that is out of service, which is assumed to stay so.
    pub(super) withheld: &'a Resource,
    /// What guaranteed work uses outside reservations.
    pub(super) busy: &'a Timeline,
}

impl PooledForecast<'_> {
    pub(super) fn fits(self, size: &Resource, window: Interval) -> bool {
        self.first_crowded_stretch(size, window).is_none()
    }

    /// A lower bound on what is neither reserved nor in use throughout `window`.
    fn spare(self, window: Interval) -> Resource {
        self.unreserved(window).saturating_sub(&self.busy.max_in(window))
    }

    /// The first instant of `window` at which `size` does not fit, and what it lacks then.
    pub(super) fn conflict(self, size: &Resource, window: Interval) -> Option<(Time, Shortfall)> {
        let stretch = self.first_crowded_stretch(size, window)?;
        let unreserved = self.unreserved(stretch);
        self.busy.steps(stretch).find_map(|(step, used)| {
            let shortfall = size.check_fit(&unreserved.saturating_sub(&used)).err()?;
            Some((step.start(), shortfall))
        })
    }

    /// The first time at or after `from` at which `size` fits for `duration`.
    pub(super) fn earliest(self, size: &Resource, duration: Span, mut from: Time) -> Option<Time> {
        let capacity = self.capacity.saturating_sub(self.withheld);
        loop {
            from = self.busy.earliest_fit(
                &capacity,
                size,
                duration,
                Interval::new(from, Time::MAX).ok()?,
            )?;
            if self.plan.is_empty() {
                return Some(from);
            }
            match self.conflict(size, Interval::starting(from, duration).ok()?) {
                Some((blocked, _)) => {
                    from = self
                        .next_start_by_work(size, blocked)?
                        .max(self.next_start_by_reservations(size, duration, blocked)?);
                }
                None => return Some(from),
            }
        }
    }

    /// The next start worth trying after a conflict at `blocked`, judged by when work ends. It looks no further than
    /// the next change to the reservations.
    fn next_start_by_work(self, size: &Resource, blocked: Time) -> Option<Time> {
        let steady =
            Interval::new(blocked, self.plan.next_change(blocked).unwrap_or(Time::MAX)).ok()?;
        Some(
            self.busy
                .earliest_fit(&self.unreserved(steady), size, INSTANT, steady)
                .unwrap_or(steady.end()),
        )
    }

    /// The next start worth trying after a conflict at `blocked`, judged by when reservations leave room. It looks no
    /// further than the next change to the work.
    fn next_start_by_reservations(
        self,
        size: &Resource,
        duration: Span,
        blocked: Time,
    ) -> Option<Time> {
        let (steady, used) = self.busy.steps(Interval::new(blocked, Time::MAX).ok()?).next()?;
        let needed = size.saturating_add(&used).saturating_add(self.withheld).in_types_of(size);
        let inside = self.plan.earliest_fit(&needed, duration, steady);
        if inside.is_some() || steady.end() == Time::MAX {
            return inside;
        }
        let opens = self.plan.earliest_fit(&needed, INSTANT, steady).unwrap_or(steady.end());
        Some(opens.max(steady.end().saturating_sub(duration)))
    }

    /// The first stretch of `window` in which the reservations do not change and `size` does not always fit.
    fn first_crowded_stretch(self, size: &Resource, window: Interval) -> Option<Interval> {
        let is_crowded = |part: &Interval| !size.fits_in(&self.spare(*part));
        if !is_crowded(&window) {
            return None;
        }
        if self.plan.is_empty() {
            return Some(window);
        }
        // The peak of the reservations and the peak of the work may come at different times. Testing the first stretch
        // and then halving the rest finds a near conflict at once, and a distant one in logarithmic time.
        let change = self
            .plan
            .next_change(window.start())
            .map_or(window.end(), |change| change.min(window.end()));
        let middle = Time::from_millis(change.as_millis().midpoint(window.end().as_millis()));
        Interval::new(window.start(), change)
            .ok()
            .filter(|first| *first == window || is_crowded(first))
            .or_else(|| {
                let halves = [Interval::new(change, middle), Interval::new(middle, window.end())];
                halves.into_iter().flatten().find_map(|half| self.first_crowded_stretch(size, half))
            })
    }

    /// What is in service and not reserved throughout `window`.
    fn unreserved(self, window: Interval) -> Resource {
        if self.plan.is_empty() {
            return self.capacity.saturating_sub(self.withheld);
        }
        self.plan.available_in(window).saturating_sub(self.withheld)
    }
}
