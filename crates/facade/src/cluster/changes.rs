//! Changing the priority and the time limit of a job that has been placed.

use resource_types::{Interval, Resource, Span, Time};
use rle_plan::Timeline;

use super::earmarks::Work;
use super::pool::Commitment;
use super::{Booked, Cluster, Moves, NO_BOOKINGS, Obstacle, Refusal, UnknownJob};
use crate::placement::Site;
use crate::request::{JobId, Request};

/// Why a job's time limit was left as it was.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TimeLimitError {
    /// There is no such job.
    #[error(transparent)]
    Unknown(#[from] UnknownJob),
    /// The job has been told to stop.
    #[error("job {job} has been told to stop")]
    #[non_exhaustive]
    Stopping {
        /// The job.
        job: JobId,
    },
    /// The limit is zero, or runs into a reservation; or the waiting job could never start with it.
    #[error("the job cannot have that limit: {obstacle}")]
    #[non_exhaustive]
    Refused {
        /// What is in the way.
        obstacle: Obstacle,
    },
    /// The room is booked for a waiting job. Only a [`Queue`](crate::Queue) knows that.
    #[error("it would delay job {job}, which is due at {due}")]
    #[non_exhaustive]
    WouldDelay {
        /// The waiting job that would be delayed.
        job: JobId,
        /// When the waiting job is due to start.
        due: Time,
    },
}

impl From<Refusal> for TimeLimitError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused { obstacle: refusal.obstacle().clone() }
    }
}

impl Cluster {
    /// Changes how urgent a job is, and so how likely to be a victim. O(log jobs).
    ///
    /// # Errors
    ///
    /// Fails if there is no such job.
    pub fn set_priority(&mut self, job: JobId, priority: i32) -> Result<(), UnknownJob> {
        let job_count = self.jobs.len();
        let allocation = self.jobs.get_mut(&job).ok_or(UnknownJob { job })?;
        let request = allocation.request.clone().with_priority(priority);
        let old = std::mem::replace(&mut allocation.request, request);
        if let (Some(accounts), Some(user), None) =
            (&mut self.accounts, allocation.account, allocation.stopping)
        {
            accounts.replace(user, &old, &allocation.request, job_count);
        }
        Ok(())
    }

    /// Changes a job's limit, which still counts from its start. The bookings of a queue slide if they must;
    /// [`Queue::set_time_limit`](crate::Queue::set_time_limit) heeds them instead. O(log jobs), or O(jobs) for a job of
    /// a reservation.
    ///
    /// # Errors
    ///
    /// Refuses an unknown job, one that has been told to stop, a limit of zero, and a longer one that runs into a
    /// reservation.
    pub fn set_time_limit(&mut self, job: JobId, limit: Span) -> Result<(), TimeLimitError> {
        let (request, commitment, moves) = self.check_time_limit(job, limit)?;
        self.move_earmarks(moves);
        self.note_change(&request);
        let allocation = self.jobs.get_mut(&job).ok_or(UnknownJob { job })?;
        if let Some(old) = &allocation.commitment {
            self.pool.update(Timeline::remove, old, &request);
        }
        if let Some(new) = &commitment {
            self.pool.update(Timeline::add, new, &request);
        }
        (allocation.request, allocation.commitment) = (request, commitment);
        self.counters.follow_end(allocation, self.accounts.as_deref());
        self.review_crowding_left();
        Ok(())
    }

    /// Checks that a job may have `limit`. Returns its request with that limit and the time that it gains, if it is
    /// guaranteed work and gains any.
    pub(crate) fn extension(
        &self,
        job: JobId,
        limit: Span,
    ) -> Result<Option<(Request, Interval)>, TimeLimitError> {
        let (request, commitment, _) = self.check_time_limit(job, limit)?;
        let gained =
            commitment.and_then(|commitment| self.beyond_present_limit(job, commitment.window));
        Ok(gained.map(|gained| (request, gained)))
    }

    /// The moves that let a running job, which may have the limit of `request`, have it without taking what reservations hold
    /// beside the `booked` jobs.
    pub(crate) fn moves_to_extend(&self, request: &Request, booked: Booked<'_>) -> Option<Moves> {
        let (_, commitment, _) = self.check_time_limit(request.job(), request.time_limit()).ok()?;
        self.moves_for_gain(request, &commitment?, booked)
    }

    fn moves_for_gain(
        &self,
        request: &Request,
        new: &Commitment,
        booked: Booked<'_>,
    ) -> Option<Moves> {
        let gained = Commitment {
            window: self.beyond_present_limit(request.job(), new.window)?,
            ..new.clone()
        };
        self.moves_for(request, &gained, &self.jobs[&request.job()].sites, Work::Planned(booked))
    }

    /// Whether the pooled amounts at `instant` are too few for `request` together with the `booked` jobs. Only booked
    /// jobs that draw on the same source count: the same open reservation, or else the unreserved amounts.
    pub(crate) fn crowds_pool<'a>(
        &self,
        request: &Request,
        instant: Interval,
        booked: impl Iterator<Item = &'a Request>,
    ) -> bool {
        let source = |request: &Request| {
            request.reservation().filter(|&id| !self.plan().held_at(id, instant.start()).is_zero())
        };
        let rivals = booked.filter(|booked| source(booked) == source(request));
        let booked = rivals.fold(Resource::ZERO, |sum, booked| sum.saturating_add(&booked.total()));
        let needed = booked
            .saturating_add(&request.total())
            .in_types_of(&request.total())
            .in_types_of(&booked);
        match source(request) {
            Some(id) => {
                let held = self.plan().held_at(id, instant.start());
                let undrawn = self.load().undrawn(self.plan(), id, instant.start());
                !needed.in_types_of(&held).fits_in(&undrawn)
            }
            None => self.keeps_amounts() && !self.forecast().fits(&needed, instant),
        }
    }

    /// The part of `window` after the job's present time limit.
    fn beyond_present_limit(&self, job: JobId, window: Interval) -> Option<Interval> {
        let planned = self.jobs[&job].commitment.as_ref().map_or(Time::MIN, |old| old.window.end());
        Interval::new(window.start().max(planned), window.end()).ok()
    }

    /// Checks that `job` may have `limit`, and returns the request and the commitment that it would then have, and the moves that it needs.
    fn check_time_limit(
        &self,
        job: JobId,
        limit: Span,
    ) -> Result<(Request, Option<Commitment>, Moves), TimeLimitError> {
        let allocation = self.jobs.get(&job).ok_or(UnknownJob { job })?;
        if allocation.stopping.is_some() {
            return Err(TimeLimitError::Stopping { job });
        }
        let request = allocation.request.clone().with_time_limit(limit);
        self.check_form(&request)?;
        let Some(window) = self.rest_of_run(&request, allocation.started.unwrap_or(self.now))
        else {
            return Ok((request, None, Moves::default()));
        };
        let new = match allocation.commitment.as_ref().filter(|old| old.cover.is_some()) {
            Some(old) => {
                let mut others = self.load().clone();
                others.update(Timeline::remove, old, &request);
                others.commitment(self.plan(), &request, window)
            }
            None => self.commitment(&request, window),
        };
        // Without reservations the nodes are the only limit, and the job has those.
        if self.plan().is_empty() || self.beyond_present_limit(job, window).is_none() {
            return Ok((request, Some(new), Moves::default()));
        }
        let moves = self.moves_for_gain(&request, &new, NO_BOOKINGS);
        let is_pinned = |site: &Site| self.pins.blocks(site.node, &request, &new);
        let conflict = new.uncovered(request.total()).find_map(|(window, size)| {
            self.forecast().conflict(&size, self.beyond_present_limit(job, window)?)
        });
        let obstacle = match (moves, conflict) {
            (Some(moves), conflict) if conflict.is_none() || !self.keeps_amounts() => {
                return Ok((request, Some(new), moves));
            }
            (None, _) if allocation.sites.iter().any(is_pinned) => Obstacle::Pinned,
            (_, Some((at, shortfall))) => {
                Obstacle::Reserved { at, shortfall, endless: limit == Span::MAX }
            }
            (_, None) => Obstacle::Kept,
        };
        Err(TimeLimitError::Refused { obstacle })
    }
}
