//! Making, changing and cancelling reservations.

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Shortfall, Span, Time};
use rle_plan::{ChangeError, Plan, Reservation, ReservationError, ReservationId, Timeline};

use super::forecast::PooledForecast;
use super::pins::{Pin, Repinned};
use super::pool::edit_ignoring_past;
use super::refusal::display_without_schema;
use super::{Cluster, UnknownNode};
use crate::request::{JobId, NodeSet};

/// How many occurrences, or stretches of time, a check on a reservation looks at before it accepts the rest. A
/// recurring reservation repeats long before that.
const MAX_STRETCHES_CHECKED: usize = 4096;

/// Why a cluster refused a reservation, or a change to one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReserveError {
    /// The reservation is malformed, or does not fit beside the other reservations.
    #[error(transparent)]
    Plan(#[from] rle_plan::ReserveError),
    /// Guaranteed work that already runs may not have ended when the reservation needs its room.
    #[error("at {at} it would leave running guaranteed work short of {}", display_without_schema(*shortfall))]
    #[non_exhaustive]
    Busy {
        /// The first instant at which the work and the reservations do not fit together.
        at: Time,
        /// What the work holds then, and what would be left for it.
        shortfall: Shortfall,
    },
    /// A node to pin does not exist.
    #[error(transparent)]
    UnknownNode(#[from] UnknownNode),
    /// Another reservation pins the node at one of the times asked for.
    #[error("node {node} is already pinned at that time")]
    #[non_exhaustive]
    AlreadyPinned {
        /// The node.
        node: NodeId,
    },
    /// A guaranteed job on a node to pin may not have ended when the reservation begins.
    #[error("job {job} may still be running on node {node} at that time")]
    #[non_exhaustive]
    NodeBusy {
        /// The node.
        node: NodeId,
        /// The job.
        job: JobId,
    },
    /// The reservation to change has been cancelled or forgotten, or was never made.
    #[error("there is no reservation {reservation}")]
    #[non_exhaustive]
    UnknownReservation {
        /// The id asked for.
        reservation: ReservationId,
    },
    /// The change makes no sense for this reservation, as when it has no such occurrence.
    #[error(transparent)]
    Invalid(#[from] ReservationError),
}

impl Cluster {
    /// Makes a pooled reservation: its amounts are kept from other guaranteed work, on the fewest [nodes](Self::reserved_nodes) that hold them. The
    /// cluster may choose others later. While running jobs leave no such nodes, it is [shapeless](Self::shapeless_reservations).
    ///
    /// Opportunistic work borrows the amounts before the reservation begins and while its owner leaves them idle. Only
    /// the time from now on is judged. A reservation that has been over for a week may be forgotten when nodes or
    /// reservations next change. O(nodes + reservations + running jobs).
    ///
    /// # Errors
    ///
    /// Refuses a reservation that does not fit beside the other reservations and the guaranteed work that runs.
    pub fn reserve(&mut self, reservation: Reservation) -> Result<ReservationId, ReserveError> {
        self.reserve_with_companions(reservation, &Resource::ZERO)
    }

    /// Like [`Self::reserve`]. Where the reservation holds half of a node's devices, it also keeps half of each type that `companions` has any of, and so on.
    pub(crate) fn reserve_with_companions(
        &mut self,
        reservation: Reservation,
        companions: &Resource,
    ) -> Result<ReservationId, ReserveError> {
        let (plan, id) = self.plan_with(&reservation)?;
        self.pool.plan = plan;
        self.keep_with_devices(id, companions);
        self.note_plan_change((id, reservation));
        Ok(id)
    }

    /// Makes a pooled reservation that takes over from the series `earlier` when that ends, on the same nodes.
    #[cfg(feature = "config")]
    pub(crate) fn continue_reservation(
        &mut self,
        earlier: ReservationId,
        sequel: Reservation,
        companions: &Resource,
    ) -> Result<ReservationId, ReserveError> {
        let id = self.reserve_with_companions(sequel, companions)?;
        self.hand_down_shares(earlier, id);
        Ok(id)
    }

    /// Makes a pinned reservation: whole `nodes`, at the times of `reservation`, whose size is ignored.
    /// The reservation's jobs run on these nodes alone, so their shape is certain.
    ///
    /// # Errors
    ///
    /// As for [`reserve`](Self::reserve); also refuses a node that is unknown, pinned at one of these
    /// times, or may still run a guaranteed job then.
    pub fn reserve_nodes(
        &mut self,
        reservation: &Reservation,
        nodes: &NodeSet,
    ) -> Result<ReservationId, ReserveError> {
        let reservation = reservation.resized(self.capacity_of(nodes)?);
        let (plan, id) = self.plan_with(&reservation)?;
        let repinned = self.pins_with(id, &reservation, Some(&reservation), nodes)?;
        self.pool.plan = plan;
        self.pins.set(id, Pin::new(nodes.clone()), repinned);
        self.note_plan_change((id, reservation, nodes));
        Ok(id)
    }

    /// Gives a pinned reservation these `nodes` in place of its own, whatever runs on them. It does without those that others pin at its times.
    #[cfg(feature = "sim")]
    pub(crate) fn repin(&mut self, id: ReservationId, nodes: &NodeSet) {
        let Some(times) = self.reservation(id).cloned() else { return };
        self.pins.remove(id);
        let pinned = |node| self.pins.with_reservation(id, &times, [node], self.now).ok();
        let repinned: Repinned = nodes.iter().filter_map(pinned).flatten().collect();
        let pin = Pin::new(repinned.iter().map(|&(node, _)| node).collect());
        let whole = times.resized(self.capacity_of(&pin.nodes).unwrap_or_default());
        self.pins.set(id, pin, repinned);
        if self.pool.cuts.is_empty() && update_in_plan(&mut self.pool.plan, id, whole).is_ok() {
            self.renew_commitments_of(|other| other == id);
        } else {
            self.readmit_reservations();
        }
        self.fleet.note_regrouping(nodes);
        self.note_plan_change((id, nodes));
    }

    /// Gives a reservation other times or another size. It keeps its id and its age, and a pinned one its nodes. Its
    /// running jobs draw on it where they still can, and otherwise go on as ordinary guaranteed work.
    /// O(reservations + jobs).
    ///
    /// # Errors
    ///
    /// As for [`reserve`](Self::reserve) or [`reserve_nodes`](Self::reserve_nodes), and if there is no such reservation.
    #[expect(clippy::needless_pass_by_value, reason = "it is given as to `reserve`")]
    pub fn update_reservation(
        &mut self,
        id: ReservationId,
        reservation: Reservation,
    ) -> Result<(), ReserveError> {
        let (old, new) =
            (self.known_reservation(id)?, self.sized_to_pinned_nodes(id, &reservation)?);
        // A reservation that has been cut to fit may ask for less than before, even if that does not fit in full
        // either.
        let is_cut = self.pool.cuts.contains_key(&id) && self.pins.get(id).is_none();
        let asks_for_less = is_cut && self.asks_no_more_than(&new, old);
        let added = if asks_for_less { None } else { Some(&new) };
        self.replace_reservation(id, &new, added)
    }

    /// Frees the occurrence of a reservation that begins at `start`, and keeps the others. O(reservations + jobs).
    ///
    /// # Errors
    ///
    /// Fails if there is no such reservation or occurrence, or no other occurrence.
    pub fn skip_occurrence(&mut self, id: ReservationId, start: Time) -> Result<(), ReserveError> {
        let mut reservation = self.sized_to_pinned_nodes(id, self.known_reservation(id)?)?;
        reservation.skip_occurrence(start)?;
        self.replace_reservation(id, &reservation, None)
    }

    /// Moves the occurrence of a reservation that begins at `start` to `to`, and keeps the others where they are.
    /// O(reservations + jobs).
    ///
    /// # Errors
    ///
    /// As for [`update_reservation`](Self::update_reservation), and if there is no such occurrence or `to` overlaps another.
    pub fn move_occurrence(
        &mut self,
        id: ReservationId,
        start: Time,
        to: Interval,
    ) -> Result<(), ReserveError> {
        let mut reservation = self.sized_to_pinned_nodes(id, self.known_reservation(id)?)?;
        reservation.move_occurrence(start, to)?;
        let moved = Reservation::once(to, reservation.held_at(to.start()));
        self.replace_reservation(id, &reservation, Some(&moved))
    }

    /// Cancels and returns a reservation, if there is such a one. Its running jobs go on as ordinary
    /// guaranteed work. O(jobs).
    pub fn cancel_reservation(&mut self, id: ReservationId) -> Option<Reservation> {
        let held = self.pool.plan.cancel(id)?;
        let asked = self.pool.cuts.remove(&id).unwrap_or(held);
        self.renew_commitments_of(|other| other == id);
        self.restore_cuts();
        self.note_plan_change(id);
        Some(asked)
    }

    /// A reservation as it was asked for. [`plan`](Self::plan) has what it holds, which is less while it is
    /// [cut](Self::cut_reservations). A pinned one asks for the nodes that it has.
    pub fn reservation(&self, id: ReservationId) -> Option<&Reservation> {
        self.pool.cuts.get(&id).or_else(|| self.pool.plan.get(id))
    }

    /// The interval from now on; `None` at the end of time.
    pub(super) fn rest_of_time(&self) -> Option<Interval> {
        Interval::new(self.now, Time::MAX).ok()
    }

    pub(super) fn capacity_of(&self, nodes: &NodeSet) -> Result<Resource, UnknownNode> {
        nodes.iter().map(|node| Ok(self.known_node(node)?.spec().capacity())).sum()
    }

    fn known_reservation(&self, reservation: ReservationId) -> Result<&Reservation, ReserveError> {
        self.reservation(reservation).ok_or(ReserveError::UnknownReservation { reservation })
    }

    /// `reservation` with the present capacity of the nodes that `id` pins, or unchanged if `id` pins none. The size in
    /// the plan will not do, since it stops following the nodes once the reservation has ended.
    fn sized_to_pinned_nodes(
        &self,
        id: ReservationId,
        reservation: &Reservation,
    ) -> Result<Reservation, UnknownNode> {
        let size = self.pins.get(id).map(|pin| self.capacity_of(&pin.nodes)).transpose()?;
        Ok(size.map_or_else(|| reservation.clone(), |size| reservation.resized(size)))
    }

    /// Whether `new` asks for nothing from now on that `old` does not.
    fn asks_no_more_than(&self, new: &Reservation, old: &Reservation) -> bool {
        let occurrences =
            self.rest_of_time().into_iter().flat_map(|future| new.occurrences(future));
        occurrences.take(MAX_STRETCHES_CHECKED).all(|(during, size)| {
            let covering = old.occurrences(during).next();
            covering.is_some_and(|(old_times, old_size)| {
                old_times.intersection(during) == Some(during) && size.fits_in(&old_size)
            })
        })
    }

    /// The plan as it would be with `reservation` added, and the new id, if that leaves room for the work that runs.
    fn plan_with(&self, reservation: &Reservation) -> Result<(Plan, ReservationId), ReserveError> {
        let mut plan = self.pool.plan.clone();
        let id = edit_ignoring_past(&mut plan, self.now, |plan| plan.reserve(reservation.clone()))?;
        self.check_room_for_work(&plan, &self.load().busy, reservation)?;
        Ok((plan, id))
    }

    /// Replaces reservation `id` with `asked`. `added` is the part of `asked` that is new, and must fit in full. If the
    /// reservation has been cut to fit, the rest may stay cut.
    fn replace_reservation(
        &mut self,
        id: ReservationId,
        asked: &Reservation,
        added: Option<&Reservation>,
    ) -> Result<(), ReserveError> {
        let mut plan = self.pool.plan.clone();
        update_in_plan(&mut plan, id, asked.resized(Resource::ZERO))?;
        if let Some(added) = added {
            edit_ignoring_past(&mut plan, self.now, |plan| plan.propose(added.clone()).map(drop))?;
        }
        let held = if self.pool.cuts.contains_key(&id) {
            plan.forget_before(self.now);
            plan.cut_to_fit(asked)
        } else {
            asked.clone()
        };
        edit_ignoring_past(&mut plan, self.now, |plan| update_in_plan(plan, id, held.clone()))?;
        let renewal = self.renewal(&plan, |other| other == id);
        if let Some(added) = added {
            self.check_room_for_work(&plan, &renewal.load.busy, added)?;
        }
        if let Some(pin) = self.pins.get(id).cloned() {
            let repinned = self.pins_with(id, asked, added, &pin.nodes)?;
            self.pins.set(id, pin, repinned);
        }
        self.pool.plan = plan;
        self.pool.cuts.remove(&id);
        if held != *asked {
            self.pool.cuts.insert(id, asked.clone());
        }
        self.apply_renewal(renewal);
        self.restore_cuts();
        self.note_plan_change((id, asked));
        Ok(())
    }

    /// The pins of `nodes` as they would be if reservation `id` had them at `times`. Fails if another reservation pins
    /// one of the nodes then, or if a guaranteed job outside this reservation may run on one at the `added` times.
    fn pins_with(
        &self,
        id: ReservationId,
        times: &Reservation,
        added: Option<&Reservation>,
        nodes: &NodeSet,
    ) -> Result<Repinned, ReserveError> {
        let mut repinned = Repinned::new();
        for node in nodes.iter() {
            let pins = self.pins.with_reservation(id, times, [node], self.now);
            repinned.extend(pins.map_err(|node| ReserveError::AlreadyPinned { node })?);
            let is_in_the_way = |job: &JobId| {
                let job = &self.jobs[job];
                let window = job
                    .commitment
                    .as_ref()
                    .and_then(|commitment| commitment.window.intersection(self.rest_of_time()?));
                job.request.reservation() != Some(id)
                    && added
                        .zip(window)
                        .is_some_and(|(added, window)| added.occurrences(window).next().is_some())
            };
            if let Some(job) = self.known_node(node)?.jobs().find(is_in_the_way) {
                return Err(ReserveError::NodeBusy { node, job });
            }
        }
        Ok(repinned)
    }

    /// Checks that `plan` leaves room for the `busy` work wherever that work overlaps the `added` times. Adopted jobs
    /// may already use more than the present reservations leave, and that excess is not counted against the change.
    fn check_room_for_work(
        &self,
        plan: &Plan,
        busy: &Timeline,
        added: &Reservation,
    ) -> Result<(), ReserveError> {
        let idle = PooledForecast {
            plan,
            withheld: &Resource::ZERO,
            busy: &Timeline::new(),
            ..self.forecast()
        };
        let steps = self.rest_of_time().into_iter().flat_map(|future| busy.steps(future));
        for (step, used) in steps.filter(|&(step, _)| added.occurrences(step).next().is_some()) {
            let next_conflict = |&at: &Time| {
                let changes = [
                    plan.next_change(at),
                    self.plan().next_change(at),
                    self.load().next_change(at),
                ];
                Some(
                    idle.conflict(
                        &used,
                        Interval::new(changes.into_iter().flatten().min()?, step.end()).ok()?,
                    )?
                    .0,
                )
            };
            let first = idle.conflict(&used, step).map(|(at, _)| at);
            for at in std::iter::successors(first, next_conflict).take(MAX_STRETCHES_CHECKED) {
                let Ok(instant) = Interval::starting(at, Span::from_millis(1)) else { break };
                let excess =
                    self.load().busy.at(at).saturating_sub(&self.plan().available_in(instant));
                used.check_fit(&plan.available_in(instant).saturating_add(&excess))
                    .map_err(|shortfall| ReserveError::Busy { at, shortfall })?;
            }
        }
        Ok(())
    }
}

/// Replaces reservation `id` in `plan`. An unknown id is no error: it means that the plan has just forgotten the
/// reservation, because all its times are past.
pub(super) fn update_in_plan(
    plan: &mut Plan,
    id: ReservationId,
    reservation: Reservation,
) -> Result<(), rle_plan::ReserveError> {
    match plan.update(id, reservation) {
        Err(ChangeError::Refused(refusal)) => Err(refusal),
        _ => Ok(()),
    }
}
