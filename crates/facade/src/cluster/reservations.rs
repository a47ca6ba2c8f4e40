//! Making and cancelling reservations.

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Shortfall, Time};
use rle_plan::{Eviction, Plan, Reservation, ReservationId, Timeline};

use super::forecast::PooledForecast;
use super::refusal::bare;
use super::{Cluster, UnknownNode};
use crate::request::{JobId, NodeSet};

/// Why a cluster refused a reservation.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReserveError {
    /// It is malformed, or does not fit beside the other reservations.
    #[error(transparent)]
    Plan(#[from] rle_plan::ReserveError),
    /// Guaranteed work that already runs may not have ended by then.
    #[error("at {at} it would leave running guaranteed work short of {}", bare(*shortfall))]
    #[non_exhaustive]
    Busy {
        /// The first instant at which both do not fit.
        at: Time,
        /// What the work holds then, and what would be left for it.
        shortfall: Shortfall,
    },
    /// A node to pin does not exist.
    #[error(transparent)]
    UnknownNode(#[from] UnknownNode),
    /// Another reservation pins the node at one of these times.
    #[error("node {node} is already pinned at that time")]
    #[non_exhaustive]
    AlreadyPinned {
        /// The node.
        node: NodeId,
    },
    /// A guaranteed job on a node to pin may not have ended by then.
    #[error("job {job} may still be running on node {node} at that time")]
    #[non_exhaustive]
    NodeBusy {
        /// The node.
        node: NodeId,
        /// The job.
        job: JobId,
    },
}

impl Cluster {
    /// Makes a pooled reservation: its amounts are kept from other guaranteed work, on no node in
    /// particular, so fragmentation can still delay a large container or a gang.
    ///
    /// Opportunistic work borrows it before its time and while its owner leaves it idle.
    /// O(reservations + running jobs).
    ///
    /// # Errors
    ///
    /// Refuses one that does not fit beside the other reservations and the guaranteed work that runs.
    pub fn reserve(&mut self, reservation: Reservation) -> Result<ReservationId, ReserveError> {
        let outline = (reservation.start(), reservation.end(), reservation.peak());
        let (plan, id) = self.plan_with(reservation)?;
        self.pool.plan = plan;
        self.layout.add((id, outline));
        Ok(id)
    }

    /// Makes a pinned reservation: whole `nodes`, at the times of `reservation`, whose size is ignored.
    /// Its jobs run on these nodes alone, so their shape is certain.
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
        let size = nodes
            .iter()
            .map(|node| Ok(self.known(node)?.spec().capacity()))
            .sum::<Result<Resource, UnknownNode>>()?;
        let (plan, id) = self.plan_with(reservation.resized(size))?;
        for node in nodes.iter() {
            if self.pins.conflict(node, reservation).is_some() {
                return Err(ReserveError::AlreadyPinned { node });
            }
            for job in self.known(node)?.jobs() {
                let window = self.jobs[&job]
                    .commitment
                    .as_ref()
                    .and_then(|commitment| commitment.window.intersection(self.rest_of_time()?));
                if window.is_some_and(|window| plan.occurrences(id, window).next().is_some()) {
                    return Err(ReserveError::NodeBusy { node, job });
                }
            }
        }
        self.pool.plan = plan;
        self.pins.insert(id, reservation, nodes.clone());
        self.layout.add((id, reservation.start(), reservation.end(), nodes));
        Ok(id)
    }

    /// Cancels and returns a reservation, if there is such a one. Its running jobs go on as ordinary
    /// guaranteed work. O(jobs).
    pub fn cancel_reservation(&mut self, id: ReservationId) -> Option<Reservation> {
        let reservation = self.pool.plan.cancel(id)?;
        self.pins.remove(id);
        self.layout.add(id);
        self.renew_covered_commitments();
        Some(reservation)
    }

    /// Fits the reservations into the capacity that is left.
    pub(super) fn replan(&mut self) -> Vec<Eviction> {
        let evictions = self
            .pool
            .plan
            .replan(self.future(), self.fleet.capacity().clone())
            .expect("the capacity only shrank");
        for eviction in &evictions {
            if eviction.is_cancelled() {
                self.pins.remove(eviction.id());
            }
        }
        self.renew_covered_commitments();
        evictions
    }

    fn renew_covered_commitments(&mut self) {
        let covered = self.jobs().filter(|job| {
            job.commitment.as_ref().is_some_and(|commitment| commitment.cover.is_some())
        });
        for job in covered.map(|job| job.request.job()).collect::<Vec<_>>() {
            self.renew_commitment(job);
        }
    }

    pub(super) fn rest_of_time(&self) -> Option<Interval> {
        Interval::new(self.now, Time::MAX).ok()
    }

    /// The plan as it would be with `reservation`, if that leaves room for the work that runs.
    fn plan_with(&self, reservation: Reservation) -> Result<(Plan, ReservationId), ReserveError> {
        let mut plan = self.pool.plan.clone();
        let id = plan.reserve(reservation)?;
        let idle = PooledForecast {
            plan: &plan,
            withheld: &Resource::ZERO,
            busy: &Timeline::new(),
            ..self.forecast()
        };
        for (step, held) in
            self.rest_of_time().into_iter().flat_map(|future| self.load().busy.steps(future))
        {
            // Adopted work may be crowding other reservations already, which is not this one's doing.
            if plan.occurrences(id, step).next().is_some()
                && let Some((at, shortfall)) = idle.conflict(&held, step)
            {
                return Err(ReserveError::Busy { at, shortfall });
            }
        }
        Ok((plan, id))
    }
}
