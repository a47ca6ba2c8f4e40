//! Changing a job that waits, or the priority or time limit of one that runs.

use resource_types::Span;

use super::Queue;
use super::counters::Place;
use super::job::WaitingJob;
use super::refusals::{fits_or_parks, may_park};
use crate::cluster::{Cluster, Obstacle, Refusal, TimeLimitError, UnknownJob};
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
                self.order.with_request(
                    old,
                    old.request.clone().with_priority(priority),
                    self.run_times(),
                ),
                cluster,
            );
        }
        Ok(())
    }

    /// Changes the time limit of a job that waits here or has been placed on `cluster`.
    ///
    /// A waiting job keeps its place, unless a longer limit sets it back under [short first](Self::with_short_first), and its booking if that
    /// still fits; this costs a [`Cluster::check`]. One that has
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
            if let Some(running) = cluster.job(job).filter(|running| running.stopping().is_none()) {
                let end = |limit| running.started().unwrap_or(cluster.now()).saturating_add(limit);
                let (request, until) = (running.request(), end(limit));
                if let Some((job, due)) =
                    self.lines.first_delayed(request, end(request.time_limit()), until, cluster)
                {
                    return Err(TimeLimitError::WouldDelay { job, due });
                }
            }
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
        let new = self.order.with_request(old, request, self.run_times());
        let is_parked = self.is_parked(job) || self.conditions(job).is_some();
        match cluster.check_nodes(&new.request) {
            Err(refusal) if !is_parked || !may_park(&new, &refusal, cluster) => {
                return Err(refusal.into());
            }
            _ if limit == old.request.time_limit() => {}
            _ => self.replace(new, cluster),
        }
        Ok(())
    }

    /// Puts `request` in place of the waiting job with its id. The job keeps its conditions, and its
    /// place among its equals. If only its eligible, selected or preferred nodes change it keeps its turn too, and a booking on nodes that it
    /// may still use. It costs a [`Cluster::check`], and O(log n).
    ///
    /// # Errors
    ///
    /// Refuses a job that is not waiting, so that one which has finished does not run again, and otherwise what [`push`](Self::push) or
    /// [`push_or_park`](Self::push_or_park) would, whichever brought it. The old request then goes on waiting.
    pub fn update(&mut self, request: Request, cluster: &Cluster) -> Result<(), Refusal> {
        let (job, request) = (request.job(), request.reopened());
        let old = self.find(job).ok_or_else(|| Refusal::never(Obstacle::NotWaiting { job }))?;
        cluster.check_form(&request)?;
        let is_alike = old.request.clone().anywhere() == request.clone().anywhere();
        let new = self.order.with_request(old, request, self.run_times());
        if !fits_or_parks(&new, cluster)? {
            self.take(job);
            self.park(new, cluster);
        } else if is_alike {
            self.replace(new, cluster);
        } else {
            self.take(job);
            self.add_changed(new);
        }
        Ok(())
    }

    /// Puts `job` in place of the waiting one with its id.
    fn replace(&mut self, job: WaitingJob, cluster: &Cluster) {
        if let Some(key) = self.backlog(job.rank.tier()).lists().key(job.id()) {
            let is_seated = self.lines.place(job.id()) == Some(Place::Seated);
            self.lines.enter(&job, if is_seated { Place::Seated } else { Place::Free });
            return self.backlog_mut(job.rank.tier()).replace(key, job, cluster);
        }
        let stays_parked = self.is_parked(job.id()) && cluster.check_nodes(&job.request).is_err();
        self.take(job.id());
        if stays_parked { self.park(job, cluster) } else { self.add_changed(job) }
    }

    /// Adds a job that has been taken out and given another request.
    pub(super) fn add_changed(&mut self, job: WaitingJob) {
        if let Some(shortlist) = &mut self.shortlist {
            shortlist.remove(job.id());
        }
        self.lines.forget(job.id());
        self.add(job);
    }
}
