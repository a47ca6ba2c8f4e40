//! The running jobs on whose room no booking counts: those that are permanent, and those that are taken for it because a
//! booking has waited for them in vain.

use rle_plan::Timeline;

use super::{Future, News};
use crate::cluster::{Allocation, Cluster};
use crate::request::{JobId, Request};

impl Future {
    #[inline]
    pub(crate) fn is_permanent(&self, request: &Request) -> bool {
        request.is_permanent()
            || (!self.presumed.is_empty() && self.presumed.contains_key(&request.job()))
    }

    /// Whether the permanent jobs have changed since the last call.
    #[inline]
    pub(crate) fn take_change_of_permanent(&mut self) -> bool {
        std::mem::take(&mut self.has_permanent_changed)
    }

    /// Takes `jobs` for permanent until one of them ends. None of them may be taken for it already.
    pub(crate) fn presume_permanent(&mut self, jobs: &[JobId], cluster: &Cluster, news: &mut News) {
        let Some(&first) = jobs.first() else { return };
        if jobs.iter().all(|&job| cluster.job(job).is_some_and(Allocation::is_endless)) {
            self.presumed.extend(jobs.iter().map(|&job| (job, first)));
            self.count_again(jobs, cluster, news);
        }
    }

    /// The sets of jobs that are taken for permanent together, in order.
    #[cfg(feature = "serde")]
    pub(crate) fn presumed_permanent(&self) -> Vec<Vec<JobId>> {
        let mut jobs: Vec<_> = self.presumed.iter().map(|(&job, &first)| (first, job)).collect();
        jobs.sort_unstable();
        jobs.chunk_by(|one, next| one.0 == next.0)
            .map(|set| set.iter().map(|&(_, job)| job).collect())
            .collect()
    }

    /// If `job` was taken for permanent and has ended or been given a limit, counts on the end of the others again.
    pub(super) fn review_presumption(&mut self, job: JobId, cluster: &Cluster, news: &mut News) {
        if let Some(&first) = self
            .presumed
            .get(&job)
            .filter(|_| !cluster.job(job).is_some_and(Allocation::is_endless))
        {
            let mut jobs: Vec<_> = self
                .presumed
                .extract_if(|_, &mut theirs| theirs == first)
                .map(|(job, _)| job)
                .collect();
            jobs.retain(|&other| other != job);
            self.count_again(&jobs, cluster, news);
        }
    }

    /// Moves the ends of those of `jobs` that have been taken in to where they now belong.
    fn count_again(&mut self, jobs: &[JobId], cluster: &Cluster, news: &mut News) {
        for &job in jobs {
            let Some(allocation) = cluster.job(job) else { continue };
            if self
                .running
                .get(&job)
                .is_some_and(|(request, old)| old.matches_job(request, allocation))
                && let Some((request, old)) = self.running.remove(&job)
            {
                self.update(Timeline::remove, &request, &old);
                self.add_running(allocation);
            }
        }
        (self.has_permanent_changed, news.may_break_bookings) = (true, true);
    }
}
