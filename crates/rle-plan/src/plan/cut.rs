//! Cutting a reservation down to what is left.

use resource_types::Interval;

use super::Plan;
use super::capacity::split_off_repeats;
use crate::Reservation;
use crate::cycle::lcm;
use crate::reservation::Run;

impl Plan {
    /// Returns `reservation` with each occurrence cut to the amounts that are unreserved throughout it, which may be
    /// none. Its times stay as they are, and so does whatever fits. Caps and periods are not judged.
    ///
    /// Costs about an admission for each stretch of occurrences that must be cut differently.
    ///
    /// # Examples
    ///
    /// ```
    /// use rle_plan::{Interval, Plan, Reservation, Resource, Span};
    ///
    /// let (cpus, first) = (|count| Resource::new(0, count), Interval::from_millis(0, 10)?);
    /// let mut plan = Plan::new(cpus(8));
    /// plan.reserve(Reservation::once(Interval::from_millis(105, 120)?, cpus(5)))?;
    ///
    /// let series = plan.cut_to_fit(&Reservation::recurring(first, cpus(6), Span::from_millis(100))?);
    /// assert!(series.occurrences(Interval::ALL).take(3).map(|(_, size)| size.cpu()).eq([6, 3, 6]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn cut_to_fit(&self, reservation: &Reservation) -> Reservation {
        let cycle = reservation.periods().into_iter().fold(self.ledger.series.cycle(), lcm);
        let (mut unjudged, mut kept) = (reservation.runs().to_vec(), Vec::new());
        let mut is_cut = false;
        while let Some(run) = unjudged.pop() {
            let Some(at) = self.ledger.first_shortfall(&run, &run.size, Interval::ALL, None) else {
                kept.push(run);
                continue;
            };
            let cut = |mut run: Run| {
                run.size = run.size.each_min(&self.ledger.left_at(at));
                run
            };
            let alike = Interval::new(at, self.ledger.steady_around(at).end());
            is_cut = true;
            if let Some(alike) = alike.ok().filter(|_| !run.is_single()) {
                kept.extend(run.holding(at).and_then(|hit| run.before(hit.start())));
                let repeats = split_off_repeats(&run, alike, cycle, &mut unjudged);
                unjudged.extend(repeats.map(cut));
            } else {
                unjudged.push(cut(run));
            }
        }
        reservation.with_runs(kept).ok().filter(|_| is_cut).unwrap_or_else(|| reservation.clone())
    }
}
