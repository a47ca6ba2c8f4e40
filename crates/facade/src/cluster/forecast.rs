//! Pooled amounts through time: what reservations leave, less what guaranteed work holds.

use resource_types::{Interval, Resource, Shortfall, Span, Time};
use rle_plan::{Plan, Timeline};

const INSTANT: Span = Span::from_millis(1);

/// Only the types that a size uses are judged, so a type that is over-committed blocks no others.
#[derive(Debug, Clone, Copy)]
pub(super) struct PooledForecast<'a> {
    pub(super) plan: &'a Plan,
    pub(super) capacity: &'a Resource,
    /// Capacity that is out of service, which is taken to stay so.
    pub(super) withheld: &'a Resource,
    pub(super) busy: &'a Timeline,
}

impl PooledForecast<'_> {
    pub(super) fn fits(self, size: &Resource, window: Interval) -> bool {
        self.crowded_stretch(size, window).is_none()
    }

    /// What is neither reserved nor held throughout `window`, or less.
    fn spare(self, window: Interval) -> Resource {
        self.unreserved(window).saturating_sub(&self.busy.max_in(window))
    }

    /// The first instant of `window` at which `size` does not fit.
    pub(super) fn conflict(self, size: &Resource, window: Interval) -> Option<(Time, Shortfall)> {
        let stretch = self.crowded_stretch(size, window)?;
        let unreserved = self.unreserved(stretch);
        self.busy.steps(stretch).find_map(|(step, held)| {
            let shortfall = size.check_fit(&unreserved.saturating_sub(&held)).err()?;
            Some((step.start(), shortfall))
        })
    }

    /// The first time, `from` on, at which `size` fits for `duration`.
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
                        .past_busy(size, blocked)?
                        .max(self.past_plan(size, duration, blocked)?);
                }
                None => return Some(from),
            }
        }
    }

    /// No start between `blocked` and the answer fits, going by the work while the plan stays as it is.
    fn past_busy(self, size: &Resource, blocked: Time) -> Option<Time> {
        let steady =
            Interval::new(blocked, self.plan.next_change(blocked).unwrap_or(Time::MAX)).ok()?;
        Some(
            self.busy
                .earliest_fit(&self.unreserved(steady), size, INSTANT, steady)
                .unwrap_or(steady.end()),
        )
    }

    /// No start between `blocked` and the answer fits, going by the plan while the work stays as it is.
    fn past_plan(self, size: &Resource, duration: Span, blocked: Time) -> Option<Time> {
        let (steady, held) = self.busy.steps(Interval::new(blocked, Time::MAX).ok()?).next()?;
        let needed = size.saturating_add(&held).saturating_add(self.withheld).in_types_of(size);
        let inside = self.plan.earliest_fit(&needed, duration, steady);
        if inside.is_some() || steady.end() == Time::MAX {
            return inside;
        }
        let opens = self.plan.earliest_fit(&needed, INSTANT, steady).unwrap_or(steady.end());
        Some(opens.max(steady.end().saturating_sub(duration)))
    }

    /// The first stretch of `window` in which the plan is steady and `size` does not always fit.
    fn crowded_stretch(self, size: &Resource, window: Interval) -> Option<Interval> {
        let crowded = |part: &Interval| !size.fits_in(&self.spare(*part));
        if !crowded(&window) {
            return None;
        }
        if self.plan.is_empty() {
            return Some(window);
        }
        // The least unreserved and the most held may not coincide. Halving what follows the first
        // stretch finds a near conflict at once and a distant one in logarithmic time.
        let change = self
            .plan
            .next_change(window.start())
            .map_or(window.end(), |change| change.min(window.end()));
        let middle = Time::from_millis(change.as_millis().midpoint(window.end().as_millis()));
        Interval::new(window.start(), change)
            .ok()
            .filter(|first| *first == window || crowded(first))
            .or_else(|| {
                let halves = [Interval::new(change, middle), Interval::new(middle, window.end())];
                halves.into_iter().flatten().find_map(|half| self.crowded_stretch(size, half))
            })
    }

    fn unreserved(self, window: Interval) -> Resource {
        if self.plan.is_empty() {
            return self.capacity.saturating_sub(self.withheld);
        }
        self.plan.available_in(window).saturating_sub(self.withheld)
    }
}
