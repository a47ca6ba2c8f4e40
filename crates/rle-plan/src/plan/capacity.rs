//! Changing capacity, and evicting what then does not fit.

use resource_types::{Interval, Resource, Span, Time};

use super::{CapacityError, Plan};
use crate::reservation::Run;
use crate::{Reservation, ReservationId, Timeline};

/// What one reservation lost to [`Plan::replan`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Eviction {
    id: ReservationId,
    lost: Reservation,
    cancelled: bool,
}

impl Eviction {
    /// Returns whose occurrences they were.
    pub fn id(&self) -> ReservationId {
        self.id
    }

    /// Returns the evicted occurrences, ready to be booked at another time. They are endless if
    /// a series no longer fits for ever.
    pub fn lost(&self) -> &Reservation {
        &self.lost
    }

    /// Whether nothing is left of the reservation, so that the plan no longer holds it.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled
    }
}

impl Plan {
    /// Sets the capacity during `interval`.
    ///
    /// # Errors
    ///
    /// If more than that is reserved (see [`Self::replan`]), or an amount is too large.
    #[expect(clippy::needless_pass_by_value, reason = "capacity is given as to `new`")]
    pub fn set_capacity(
        &mut self,
        interval: Interval,
        capacity: Resource,
    ) -> Result<(), CapacityError> {
        check_limit(&capacity)?;
        for (step, old) in self.capacity_steps(interval) {
            let loss = Run::single(step, old.saturating_sub(&capacity));
            if let Some(at) = self.ledger.first_shortfall(&loss, &loss.size, step, None) {
                let reserved = old.saturating_sub(&self.ledger.left_at(at));
                reserved.check_fit(&capacity).map_err(|shortfall| {
                    let in_the_way = self.holders(shortfall.kind(), at);
                    CapacityError::Overcommit { at, shortfall, in_the_way }
                })?;
            }
        }
        self.overwrite_capacity(interval, &capacity);
        Ok(())
    }

    /// Sets the capacity during `interval`, evicting the newest bookings until the rest fit.
    /// Returns what each lost, newest first.
    ///
    /// An occurrence goes only if it holds a type at an instant when too much of that type is
    /// still reserved. It goes whole, and the other occurrences of its series or list stay.
    /// Every reservation that overlaps `interval` is looked at.
    ///
    /// # Errors
    ///
    /// [`CapacityError::TooLarge`] if an amount is too large.
    #[expect(clippy::needless_pass_by_value, reason = "capacity is given as to `new`")]
    pub fn replan(
        &mut self,
        interval: Interval,
        capacity: Resource,
    ) -> Result<Vec<Eviction>, CapacityError> {
        check_limit(&capacity)?;
        let newest_first: Vec<_> = self.overlapping(interval).rev().map(|(id, _)| id).collect();
        let evictions =
            newest_first.into_iter().filter_map(|id| self.evict(id, interval, &capacity));
        let evictions = evictions.collect();
        self.overwrite_capacity(interval, &capacity);
        Ok(evictions)
    }

    /// Takes from a reservation the occurrences that stand in the way of the new capacity.
    fn evict(
        &mut self,
        id: ReservationId,
        interval: Interval,
        capacity: &Resource,
    ) -> Option<Eviction> {
        let reservation = self.get(id)?;
        let cycle = self.ledger.series.cycle();
        let (mut unjudged, mut kept, mut lost) = (reservation.runs().to_vec(), vec![], vec![]);
        while let Some(run) = unjudged.pop() {
            match self.first_excess(&run, interval, capacity) {
                None => kept.push(run),
                Some(_) if run.is_single() => lost.push(run),
                Some(excess) => {
                    kept.extend(
                        run.holding(excess.start()).and_then(|hit| run.before(hit.start())),
                    );
                    lost.extend(split_off_repeats(&run, excess, cycle, &mut unjudged));
                }
            }
        }
        let (lost, kept) = (reservation.with_runs(lost).ok()?, reservation.with_runs(kept));
        self.cancel(id);
        let kept = kept.ok().filter(|kept| kept.end() > self.ledger.since);
        let cancelled = kept.map(|kept| self.insert(id, kept)).is_none();
        Some(Eviction { id, lost, cancelled })
    }

    /// From the first instant of `run` at which a type it uses would be over the new capacity,
    /// until that stops recurring once a cycle.
    fn first_excess(&self, run: &Run, interval: Interval, capacity: &Resource) -> Option<Interval> {
        self.capacity_steps(interval.intersection(run.lifetime())?).find_map(|(step, old)| {
            let loss = old.saturating_sub(capacity).in_types_of(&run.size);
            let at = self.ledger.first_shortfall(run, &loss, step, None)?;
            Interval::new(at, self.ledger.steady_around(at).end().min(step.end())).ok()
        })
    }

    fn capacity_steps(&self, interval: Interval) -> impl Iterator<Item = (Interval, Resource)> {
        self.ledger.remembered(interval).into_iter().flat_map(|known| self.capacity.steps(known))
    }

    /// Sets a capacity that has been found to be enough.
    fn overwrite_capacity(&mut self, interval: Interval, capacity: &Resource) {
        for (step, old) in self.capacity_steps(interval).collect::<Vec<_>>() {
            for timeline in [&mut self.capacity, &mut self.ledger.free] {
                timeline.remove(step, &old.saturating_sub(capacity)).expect("it is unreserved");
                timeline.add(step, &capacity.saturating_sub(&old)).expect("it is within the limit");
            }
        }
    }
}

fn check_limit(capacity: &Resource) -> Result<(), CapacityError> {
    let excess = capacity.used().find(|&(_, amount)| amount > Timeline::MAX_AMOUNT);
    excess.map_or(Ok(()), |(kind, amount)| Err(CapacityError::TooLarge { kind, amount }))
}

/// Returns the occurrences of `run` that hold the start of `excess`, or an instant in `excess` a
/// whole number of cycles later. Those between and after them go to `rest`.
pub(super) fn split_off_repeats(
    run: &Run,
    excess: Interval,
    cycle: Span,
    rest: &mut Vec<Run>,
) -> Option<Run> {
    let first = run.holding(excess.start())?;
    let once_a_cycle = |first| Run::endless(first, cycle, run.size.clone());
    let limit = match excess.end() {
        Time::MAX => Time::MAX,
        end => end - (excess.start() - first.start()),
    };
    let limit = limit.min(run.end());
    let repeats = once_a_cycle(first).before(limit)?;
    let last_start = if limit == Time::MAX { limit } else { repeats.previous(limit)?.start() };
    if let Ok(one_cycle) = Interval::new(first.end(), first.start().saturating_add(cycle)) {
        let between = run.occurrences(one_cycle).take_while(|other| other.start() < last_start);
        rest.extend(between.filter_map(|other| once_a_cycle(other).before(last_start)));
    }
    rest.extend(run.after(repeats.end()));
    Some(repeats)
}
