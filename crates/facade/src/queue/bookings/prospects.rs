//! What work is expected to end, and what that means for the jobs that are booked on limits.

use opportunistic::NodeId;

use super::limit_futures::Charges;
use super::{Backfill, Bookings};
use crate::cluster::{Cluster, FAR_FUTURE, News};
use crate::queue::job::{JobKey, WaitingJob};
use crate::queue::lists::WaitLists;
use crate::request::{JobId, Request};
use crate::tenants::AccountId;

impl Bookings {
    /// Whether no booking counts on the room of a running job.
    pub(in crate::queue) fn is_permanent(&self, request: &Request) -> bool {
        self.future.is_permanent(request)
    }

    /// Has no booking count on the room of `jobs`, which have no limit, until one of them ends.
    pub(in crate::queue) fn take_for_permanent(
        &mut self,
        jobs: &[JobId],
        cluster: &Cluster,
        news: &mut News,
    ) {
        self.future.presume_permanent(jobs, cluster, news);
    }

    /// The sets of jobs that have been [taken for permanent](Self::take_for_permanent).
    #[cfg(feature = "serde")]
    pub(in crate::queue) fn taken_for_permanent(&self) -> Vec<Vec<JobId>> {
        self.future.presumed_permanent()
    }

    /// Whether the policy books jobs on limits. Slurm, which books whole nodes, passes such jobs over.
    pub(in crate::queue) fn books_on_limits(&self) -> bool {
        !(matches!(self.backfill, Backfill::None | Backfill::Easy { depth: 0 })
            || self.future.books_whole_nodes)
    }

    pub(in crate::queue) fn note_change_of_prospects(&mut self) {
        self.have_prospects_changed = true;
    }

    /// Whether [`Self::has_prospects`] may have changed for any job since the last call.
    pub(in crate::queue) fn take_change_of_prospects(&mut self) -> bool {
        std::mem::take(&mut self.have_prospects_changed)
    }

    /// Whether `job` would be within its limits, and fit on `nodes`, if only the permanent jobs ran. A backlog that books no
    /// nodes asks only the limits.
    pub(in crate::queue) fn has_prospects(
        &mut self,
        job: &WaitingJob,
        nodes: &[NodeId],
        cluster: &Cluster,
    ) -> bool {
        let charges: Charges = job
            .account
            .into_iter()
            .flat_map(|user| cluster.limit_charges(user, &job.request))
            .collect();
        let heads = self.limits.heads_mut();
        heads.catch_up(cluster, |request| self.future.is_permanent(request));
        if !heads.could_admit(&charges, cluster) {
            return false;
        }
        self.backfill == Backfill::None || {
            let idle = self.idle_future.get_or_insert_with(|| self.future.idle(cluster));
            idle.earliest(cluster, &job.request, nodes, cluster.now(), FAR_FUTURE).is_some()
                || cluster.could_make_way(&job.request)
        }
    }

    /// Brings the heads' claims up to date, as [`BookedLimits::renew_claims`](super::BookedLimits::renew_claims) says.
    pub(in crate::queue) fn renew_claims(
        &mut self,
        changed: &mut Vec<AccountId>,
        lists: &WaitLists,
        cluster: &Cluster,
    ) -> Vec<JobKey> {
        let end_of = |key| {
            let job = self.jobs.get(key);
            let end = job.and_then(|job| {
                Some(job.standing.occupancy()?.start.saturating_add(job.request.time_limit()))
            });
            end.map_or(FAR_FUTURE, |end| end.min(FAR_FUTURE))
        };
        let (is_strict, is_permanent) = (self.backfill == Backfill::None, |request: &Request| {
            self.future.is_permanent(request)
        });
        self.limits.renew_claims(changed, is_strict, end_of, is_permanent, lists, cluster)
    }
}
