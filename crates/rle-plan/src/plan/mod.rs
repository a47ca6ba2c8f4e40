//! Capacity over time, and the reservations held against it.

mod agent;
mod cap;
mod cap_bound;
mod capacity;
mod cut;
mod draft;
mod error;
mod index;
mod ledger;
mod obstacle;
mod orders;
mod pages;
mod pulse;
mod query;
mod request;
mod series;
#[cfg(feature = "serde")]
mod stored;
mod sum;
mod sweep;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use resource_types::{Interval, Resource, Span, Time};

pub use self::agent::Agent;
pub use self::cap::{Cap, CapError};
use self::cap_bound::CapBound;
pub use self::capacity::Eviction;
use self::draft::Draft;
pub use self::error::{CapacityError, ChangeError, ReserveError};
use self::index::{Index, Key};
use self::ledger::Ledger;
pub use self::query::Entitlement;
pub use self::request::{AgentError, Order, Stage, StagedRequest};
use crate::reservation::Run;
use crate::{
    PeriodicError, PeriodicTimeline, Reservation, ReservationError, ReservationId, Timeline,
};

/// Capacity over time, less the reservations held against it. It is never over-committed.
///
/// With n bookings, admitting a single interval takes O(log n) time; where room is tight, add the
/// times at which series start and end in it. Admitting a series takes as long where there is plenty of room, and
/// at worst a check of each occurrence until the last one-off booking and one cycle beyond.
///
/// # Examples
///
/// ```
/// use rle_plan::{Interval, Plan, Reservation, Resource};
///
/// let mut plan = Plan::new(Resource::new(0, 4));
/// let three = Resource::new(0, 3);
/// let first = plan.propose(Reservation::once(Interval::from_millis(0, 10)?, three.clone()))?;
/// let second = plan.propose(Reservation::once(Interval::from_millis(5, 15)?, three))?;
///
/// plan.commit(first)?;
/// assert_eq!(
///     plan.commit(second).unwrap_err().to_string(),
///     "short by 2 at time 5 (cpu: 3 asked, 1 available); in the way: #1",
/// );
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Plan {
    capacity: Timeline,
    longest_period: Span,
    caps: BTreeMap<String, Vec<Cap>>,
    reservations: BTreeMap<ReservationId, Reservation>,
    next_id: ReservationId,
    // The fields below are derived from those above, except for the ledger's `since`.
    ledger: Ledger,
    /// The end of each single occurrence, by its start.
    singles: Index<Time>,
    /// One for each of the `caps`.
    cap_bounds: BTreeMap<String, Vec<CapBound>>,
}

/// A reservation that a plan would have admitted when asked. It holds nothing until committed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "a proposal holds nothing until it is committed"]
pub struct Proposal(Reservation);

impl Proposal {
    /// Returns what is proposed.
    pub fn reservation(&self) -> &Reservation {
        &self.0
    }

    /// Returns what is proposed, to edit or keep.
    pub fn into_reservation(self) -> Reservation {
        self.0
    }
}

impl Plan {
    /// How often one series may occur before all series repeat together. It bounds the work of a
    /// check, and allows a period of a second beside one of a week.
    pub const MAX_REPEATS: u64 = 1 << 20;

    /// Returns an empty plan with `capacity` at all times, for series whose periods divide a week.
    ///
    /// An amount above [`Timeline::MAX_AMOUNT`] stands for "no limit", and counts as that much.
    #[expect(clippy::needless_pass_by_value, reason = "the plan takes over its capacity")]
    pub fn new(capacity: Resource) -> Self {
        let amounts = capacity.amounts().map(|amount| amount.min(Timeline::MAX_AMOUNT));
        let capacity = Timeline::constant(&Resource::from_amounts(amounts));
        Self {
            ledger: Ledger { free: capacity.clone(), series: Arc::default(), since: Time::MIN },
            capacity,
            longest_period: Span::WEEK,
            caps: BTreeMap::new(),
            reservations: BTreeMap::new(),
            next_id: ReservationId(1),
            singles: Index::new(),
            cap_bounds: BTreeMap::new(),
        }
    }

    /// Like [`Self::new`], for series whose periods divide `longest`.
    ///
    /// # Errors
    ///
    /// [`PeriodicError::BadPeriod`] for a period of zero, or one that reaches [`Time::MAX`].
    pub fn with_longest_period(capacity: Resource, longest: Span) -> Result<Self, PeriodicError> {
        Ok(Self { longest_period: PeriodicTimeline::new(longest)?.period(), ..Self::new(capacity) })
    }

    /// Checks `reservation` and changes nothing.
    ///
    /// # Errors
    ///
    /// Says why the plan would not admit it. [`Self::nearest_start`] finds a time when it would.
    pub fn propose(&self, reservation: Reservation) -> Result<Proposal, ReserveError> {
        Draft::new(self).check(&reservation)?;
        Ok(Proposal(reservation))
    }

    /// Admits a proposal, after checking it again.
    ///
    /// # Errors
    ///
    /// As for [`Self::propose`], if the plan has changed since.
    pub fn commit(&mut self, proposal: Proposal) -> Result<ReservationId, ReserveError> {
        self.reserve(proposal.0)
    }

    /// Checks and admits `reservation` in one step.
    ///
    /// # Errors
    ///
    /// As for [`Self::propose`].
    pub fn reserve(&mut self, reservation: Reservation) -> Result<ReservationId, ReserveError> {
        Draft::new(self).check(&reservation)?;
        let id = self.next_id;
        self.next_id.0 += 1;
        self.insert(id, reservation);
        Ok(id)
    }

    /// Frees and returns a reservation, or returns `None` if the plan does not hold it.
    ///
    /// Takes O(log n) time for each of its intervals and series.
    pub fn cancel(&mut self, id: ReservationId) -> Option<Reservation> {
        let reservation = self.reservations.remove(&id)?;
        self.ledger.remove(id, &reservation);
        self.cap_bounds_mut(&reservation).for_each(|bound| bound.remove(&reservation));
        for run in reservation.singles() {
            self.singles.remove(single_key(id, run), run.first().duration());
        }
        Some(reservation)
    }

    /// Replaces a reservation and returns the old one. It keeps its id, and so its age.
    ///
    /// Costs a cancellation and an admission.
    ///
    /// # Errors
    ///
    /// If the id is unknown, or the plan would not admit `reservation` in place of the old one.
    pub fn update(
        &mut self,
        id: ReservationId,
        reservation: Reservation,
    ) -> Result<Reservation, ChangeError> {
        let old = self.cancel(id).ok_or(ChangeError::Unknown { id })?;
        if let Err(refusal) = Draft::new(self).check(&reservation) {
            self.insert(id, old);
            return Err(refusal.into());
        }
        self.insert(id, reservation);
        Ok(old)
    }

    /// Frees the occurrence that begins at `start`, and keeps the others.
    ///
    /// # Errors
    ///
    /// As for [`Reservation::skip_occurrence`] and [`Self::update`].
    pub fn skip_occurrence(&mut self, id: ReservationId, start: Time) -> Result<(), ChangeError> {
        self.edit(id, |reservation| reservation.skip_occurrence(start))
    }

    /// Moves the occurrence that begins at `start` to `to`, and keeps the others where they are.
    ///
    /// # Errors
    ///
    /// As for [`Reservation::move_occurrence`] and [`Self::update`].
    pub fn move_occurrence(
        &mut self,
        id: ReservationId,
        start: Time,
        to: Interval,
    ) -> Result<(), ChangeError> {
        self.edit(id, |reservation| reservation.move_occurrence(start, to))
    }

    /// Drops the capacity before `time`, and the reservations that have ended by then.
    ///
    /// From then on nothing is available or held before `time`, and the part of a reservation
    /// that lies there is not judged. Nor does it count towards an average [`Cap`], so keep the
    /// longest window of one.
    pub fn forget_before(&mut self, time: Time) {
        let Ok(past) = Interval::new(self.ledger.since, time) else { return };
        let ended = self.overlapping(past).filter(|(_, reservation)| reservation.end() <= time);
        let ended: Vec<_> = ended.map(|(id, _)| id).collect();
        self.ledger.since = time;
        self.ledger.free.forget_before(time);
        self.capacity.forget_before(time);
        for id in ended {
            self.cancel(id);
        }
    }

    fn edit(
        &mut self,
        id: ReservationId,
        change: impl FnOnce(&mut Reservation) -> Result<(), ReservationError>,
    ) -> Result<(), ChangeError> {
        let mut reservation = self.get(id).ok_or(ChangeError::Unknown { id })?.clone();
        change(&mut reservation)?;
        self.update(id, reservation).map(drop)
    }

    /// Books a reservation that has been found to fit.
    fn insert(&mut self, id: ReservationId, reservation: Reservation) {
        self.ledger.insert(id, &reservation);
        self.cap_bounds_mut(&reservation).for_each(|bound| bound.insert(&reservation));
        for run in reservation.singles() {
            self.singles.insert(single_key(id, run), run.first().duration(), run.end());
        }
        self.reservations.insert(id, reservation);
    }

    fn cap_bounds_mut(&mut self, reservation: &Reservation) -> impl Iterator<Item = &mut CapBound> {
        reservation.owner().and_then(|owner| self.cap_bounds.get_mut(owner)).into_iter().flatten()
    }
}

fn single_key(id: ReservationId, run: &Run) -> Key {
    (run.start().as_millis(), id, run.start())
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        (self.next_id, self.longest_period, self.ledger.since)
            == (other.next_id, other.longest_period, other.ledger.since)
            && self.capacity == other.capacity
            && self.caps == other.caps
            && self.reservations == other.reservations
    }
}

impl Eq for Plan {}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("capacity", &self.capacity)
            .field("caps", &self.caps)
            .field("reservations", &self.reservations)
            .finish_non_exhaustive()
    }
}
