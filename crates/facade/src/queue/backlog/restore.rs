//! Filling a backlog from a stored queue.

use opportunistic::NodeId;
use resource_types::Time;

use super::Backlog;
use crate::cluster::Cluster;
use crate::queue::bookings::{Backfill, Standing, Status};
use crate::queue::job::WaitingJob;
use crate::request::JobId;

impl Backlog {
    /// The nodes on which jobs or bookings have given back room since the last pass, if that can move a booking.
    pub(in crate::queue) fn freed_nodes(&self, cluster: &Cluster) -> impl Iterator<Item = NodeId> {
        let matters = self.lists.has_listed() && self.bookings.backfill() != Backfill::None;
        matters
            .then(|| self.wakeups.freed().chain(self.bookings.freed_since(cluster)))
            .into_iter()
            .flatten()
    }

    /// Adds a job that a pass has left waiting: with its standing, and the age of that if it is deferred.
    pub(in crate::queue) fn restore_job(
        &mut self,
        job: WaitingJob,
        standing: Option<Standing>,
        age: Option<u32>,
        cluster: &Cluster,
    ) {
        if self.is_fifo && cluster.tenants().is_none() {
            return self.push(job.into_arrival());
        } else if !self.lists.has_listed() {
            self.follow_cluster(cluster);
        }
        let key = self.lists.add(job);
        self.list(key, cluster);
        if let Some(standing) = standing {
            self.bookings.insert(key, standing, Status::Lifted, &self.lists);
            if let Some(age) = age.filter(|_| self.bookings.is_deep()) {
                self.bookings.defer(key, age);
            }
        }
    }

    /// Takes a set of running jobs for permanent, unless one of them has ended.
    pub(in crate::queue) fn restore_permanent(&mut self, jobs: &[JobId], cluster: &Cluster) {
        self.bookings.take_for_permanent(jobs, cluster, self.wakeups.news());
    }

    /// Ends the restoring. The next pass looks at every job, which changes no decision.
    pub(in crate::queue) fn finish_restoring(
        &mut self,
        last_pass: Option<Time>,
        freed: &[NodeId],
        cluster: &Cluster,
    ) {
        if self.lists.has_listed() {
            self.start_turns(cluster);
            self.settle_turns(cluster, |_| {});
            if let Some(claimants) = &mut self.claimants {
                claimants.set_last_round(last_pass);
            }
            self.wakeups.news().freed.clear();
            self.wakeups.free(freed.iter().copied());
            self.wakeups.wake_all();
            self.wakeups.vacate_all(cluster);
        }
    }
}
