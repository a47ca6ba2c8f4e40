//! Holding and releasing jobs, and telling those that wait for a job what has become of it.

use super::job::WaitingJob;
use super::refusals::fits_or_parks;
use super::{Arrival, Conditions, Decision, Queue};
use crate::cluster::{Allocation, Cluster, Obstacle, Refusal, UnknownJob};
use crate::request::{Ending, JobId, Request};

impl Queue {
    /// Like [`push`](Self::push), for a job that must first meet some [`Conditions`]. Push a job after those that it waits for.
    ///
    /// # Errors
    ///
    /// Refuses what [`push`](Self::push) does, a job that would wait for itself, and one that would wait for a job which is not known: one
    /// that neither waits, nor has been placed, nor is awaited already. The queue keeps no record of jobs that have finished.
    pub fn push_with(
        &mut self,
        request: Request,
        conditions: Conditions,
        cluster: &Cluster,
    ) -> Result<(), Refusal> {
        self.push_with_as(request, conditions, Arrival::at(cluster.now()), cluster)
    }

    pub(crate) fn push_with_as(
        &mut self,
        request: Request,
        conditions: Conditions,
        arrival: Arrival,
        cluster: &Cluster,
    ) -> Result<(), Refusal> {
        self.check_new(request.job(), cluster)?;
        self.check_conditions(request.job(), &conditions, cluster)?;
        let request = request.reopened();
        cluster.check_form(&request)?;
        let job =
            WaitingJob { may_park: conditions.may_park, ..self.next_arrival(request, arrival) };
        let fits = fits_or_parks(&job, cluster)?;
        self.arrivals += 1;
        self.unmet.set(job.id(), conditions, cluster.now());
        if fits {
            self.add(job);
        } else {
            self.park(job, cluster);
        }
        Ok(())
    }

    /// [Releases](Cluster::release) a job that is over for good, and tells those that [wait for it](Conditions::after). Those that needed it to
    /// succeed, if it has not, are [refused](Decision::Refused) at once, and so on down the line. It costs O(log n) for each.
    /// A queue that [learns](Self::with_run_times) notes how long the job ran, unless it was told to stop.
    ///
    /// A job that is only released, as one is that has been preempted, is expected to be pushed again, and the others go on waiting. To give
    /// it up after all, call this then; it returns `None`.
    ///
    /// # Errors
    ///
    /// Fails if `cluster` has no such job, unless it is one that has been released and that others wait for.
    pub fn finish(
        &mut self,
        job: JobId,
        ending: Ending,
        cluster: &mut Cluster,
    ) -> Result<Option<Allocation>, UnknownJob> {
        let allocation = match cluster.release(job) {
            Err(_) if self.unmet.is_awaited(job) && self.find(job).is_none() => None,
            released => Some(released?),
        };
        if let Some((model, job)) = self.run_times_mut().zip(allocation.as_ref())
            && let Some(started) = job.started().filter(|_| job.stopping().is_none())
        {
            model.learn(job.request(), cluster.now().saturating_since(started));
        }
        self.note_end(job, ending);
        Ok(allocation)
    }

    /// The conditions that a waiting job has yet to meet, if it has any. O(1).
    pub fn conditions(&self, job: JobId) -> Option<&Conditions> {
        self.unmet.get(job)
    }

    /// Gives a waiting job other conditions. It keeps its place, and unless they are met already, loses its booking.
    ///
    /// # Errors
    ///
    /// Refuses a job that is not waiting, and conditions that [`push_with`](Self::push_with) would.
    pub fn set_conditions(
        &mut self,
        job: JobId,
        conditions: Conditions,
        cluster: &Cluster,
    ) -> Result<(), Refusal> {
        let could_park =
            self.find(job).ok_or_else(|| Refusal::never(Obstacle::NotWaiting { job }))?.may_park;
        self.check_conditions(job, &conditions, cluster)?;
        let (had_any, may_park) = (self.unmet.get(job).is_some(), conditions.may_park);
        self.unmet.set(job, conditions, cluster.now());
        if (had_any || self.unmet.get(job).is_some() || (may_park && !could_park))
            && let Some(mut job) = self.take(job)
        {
            job.may_park |= may_park;
            self.take_back(job.into_arrival(), cluster);
        }
        Ok(())
    }

    /// [Holds](Conditions::held) a waiting job, beside any other conditions that it has.
    ///
    /// # Errors
    ///
    /// Refuses a job that is not waiting.
    pub fn hold(&mut self, job: JobId, cluster: &Cluster) -> Result<(), Refusal> {
        self.set_conditions(job, self.conditions(job).cloned().unwrap_or_default().held(), cluster)
    }

    /// Ends the [hold](Self::hold) of a waiting job, if it has one.
    ///
    /// # Errors
    ///
    /// Refuses a job that is not waiting.
    pub fn release_hold(&mut self, job: JobId, cluster: &Cluster) -> Result<(), Refusal> {
        let mut conditions = self.conditions(job).cloned().unwrap_or_default();
        conditions.held = false;
        self.set_conditions(job, conditions, cluster)
    }

    /// Tells the jobs that wait for `job` that it has ended. Those that are now free come back in the next pass.
    #[inline]
    pub(super) fn note_end(&mut self, job: JobId, ending: Ending) {
        if self.unmet.is_empty() {
            return;
        }
        let mut ended = vec![(job, ending)];
        while let Some((job, ending)) = ended.pop() {
            for (other, may_start) in self.unmet.note_end(job, ending) {
                if let Some(hold) = self.unmet.hold(other).filter(|_| may_start) {
                    self.held.set_hold(other, hold);
                } else if self.withdraw(other).is_some() {
                    let refusal = Refusal::never(Obstacle::DependencyFailed { job, ending });
                    self.decisions.push_back(Decision::Refused { job: other, refusal });
                    ended.push((other, Ending::Refused));
                }
            }
        }
    }

    fn check_conditions(
        &self,
        job: JobId,
        conditions: &Conditions,
        cluster: &Cluster,
    ) -> Result<(), Refusal> {
        let is_known = |&other: &JobId| {
            self.find(other).is_some()
                || cluster.job(other).is_some()
                || self.unmet.is_awaited(other)
        };
        // The jobs that it waits for already close no circle.
        let awaited = self.unmet.get(job).into_iter().flat_map(Conditions::awaited);
        let circle =
            conditions.awaited().ne(awaited).then(|| self.unmet.circle(job, conditions)).flatten();
        let obstacle = circle.map(|job| Obstacle::Circle { job }).or_else(|| {
            conditions
                .awaited()
                .find(|other| !is_known(other))
                .map(|job| Obstacle::UnknownDependency { job })
        });
        obstacle.map_or(Ok(()), |obstacle| Err(Refusal::never(obstacle)))
    }
}
