//! Preemption at a Slurm site, where a job takes its victims' room when the walk comes to it.

use super::Backlog;
use crate::cluster::{Proposal, window};
use crate::queue::bookings::Status;
use crate::queue::job::JobKey;
use crate::queue::pass::Pass;

impl Backlog {
    /// Where a job could start in place of jobs that the site lets it preempt, without touching a booking ahead of it.
    pub(super) fn find_site_victims(&mut self, key: JobKey, pass: &Pass<'_>) -> Option<Proposal> {
        let (keys, cluster) = (pass.preemption?, &*pass.cluster);
        if !keys.could_preempt(&self.lists[key].request, cluster) {
            return None;
        }
        self.lists.lane_of(key)?;
        if self.bookings.get(key).is_some_and(|own| own.status == Status::Firm) {
            self.bookings.set_status(key, Status::Lifted);
        }
        let job = &self.lists[key];
        let window = window(cluster.now(), job.request.time_limit())?;
        Proposal::best(&job.request, |request| {
            cluster.try_preempt_in_order(
                request,
                self.lists.nodes_of(key),
                &|victim| keys.victim_order(request, victim),
                |node| self.bookings.access(node, request, window, &job.rank),
            )
        })
    }

    /// Carries out a proposal of [`Self::find_site_victims`]. The next walk offers what the victims leave over.
    pub(super) fn preempt_at_site(&mut self, key: JobKey, proposal: Proposal, pass: &mut Pass<'_>) {
        pass.preempt(&self.remove(key), proposal);
        self.bookings.catch_up(pass.cluster, self.wakeups.news());
    }
}
