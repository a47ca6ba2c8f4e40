//! Changing a job that waits, or the priority or time limit of one that runs.

use resource_types::Span;

use super::Queue;
use super::job::WaitingJob;
use super::refusals::may_park;
use crate::cluster::{Cluster, Refusal, TimeLimitError, UnknownJob};
use crate::request::{JobId, Request};

impl Queue {
    /// Changes the priority of a job that waits here or has been placed on `cluster`. A waiting job keeps its place
    /// among those of its new priority, and a lower number never makes it later. Among tenants it moves
    /// only its user's jobs, and the shares that follow can still cost it a turn. O(log n).
    ///
    /// # Errors
    ///
    /// Fails if there is no such job.
    pub fn set_priority(
        &mut self,
        job: JobId,
        priority: i32,
        cluster: &mut Cluster,
    ) -> Result<(), UnknownJob> {
        let Some(old) = self.find(job) else { return cluster.set_priority(job, priority) };
        if priority != old.request.priority() {
            self.replace(
                self.order.with_request(old, old.request.clone().with_priority(priority)),
                cluster,
            );
        }
        Ok(())
    }

    /// Changes the time limit of a job that waits here or has been placed on `cluster`.
    ///
    /// A waiting job keeps its place, and its booking if that still fits; this costs a [`Cluster::check`]. One that has
    /// been placed is changed as by [`Cluster::set_time_limit`], which is the way to overrule the bookings. Heeding them
    /// looks at the bookings on its nodes, or with reservations at all.
    ///
    /// # Errors
    ///
    /// Refuses a limit with which a waiting job could never start. For one that has been placed, it refuses what
    /// [`Cluster::set_time_limit`] does, and a longer limit that would delay a booking.
    pub fn set_time_limit(
        &mut self,
        job: JobId,
        limit: Span,
        cluster: &mut Cluster,
    ) -> Result<(), TimeLimitError> {
        let Some(old) = self.find(job) else {
            if let Some((request, gained)) = cluster.extension(job, limit)? {
                if let Some((job, due)) = self.guaranteed.first_delayed(&request, gained, cluster) {
                    return Err(TimeLimitError::WouldDelay { job, due });
                }
                let moves = self.guaranteed.bookings().moves_to_extend(&request, cluster);
                cluster.move_earmarks(moves.unwrap_or_default());
            }
            return cluster.set_time_limit(job, limit);
        };
        let request = old.request.clone().with_time_limit(limit);
        cluster.check_form(&request)?;
        let new = self.order.with_request(old, request);
        match cluster.check(&new.request) {
            Err(refusal) if !self.is_parked(job) || !may_park(&new, &refusal, cluster) => {
                return Err(refusal.into());
            }
            _ if limit == old.request.time_limit() => {}
            _ => self.replace(new, cluster),
        }
        Ok(())
    }

    /// Puts `request` in place of the waiting job with its id, or [pushes](Self::push) it if there is none. The job keeps its
    /// place among its equals. If only its eligible or preferred nodes change it keeps its turn too, and a booking on nodes that it
    /// may still use. It costs a [`Cluster::check`], and O(log n).
    ///
    /// # Errors
    ///
    /// As for [`push`](Self::push). The old request then goes on waiting.
    pub fn update(&mut self, request: Request, cluster: &Cluster) -> Result<(), Refusal> {
        let Some(old) = self.find(request.job()) else { return self.push(request, cluster) };
        cluster.check(&request)?;
        let is_alike = old.request.clone().anywhere() == request.clone().anywhere();
        let (id, new) = (request.job(), self.order.with_request(old, request));
        if is_alike {
            self.replace(new, cluster);
        } else {
            self.remove(id);
            self.add(new);
        }
        Ok(())
    }

    /// Puts `job` in place of the waiting one with its id.
    fn replace(&mut self, job: WaitingJob, cluster: &Cluster) {
        let backlog = self.backlog_mut(job.rank.tier());
        if let Some(key) = backlog.lists().key(job.id()) {
            return backlog.replace(key, job, cluster);
        }
        let stays_parked = self.is_parked(job.id()) && cluster.check(&job.request).is_err();
        self.remove(job.id());
        if stays_parked { self.park(job, cluster) } else { self.add(job) }
    }
}
