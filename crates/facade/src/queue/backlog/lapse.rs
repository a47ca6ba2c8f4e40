//! Bookings behind jobs that have no time limit.
//!
//! Such a booking *lapses* if none of those jobs ends within a day, since they may be services that never do. They are then
//! taken for permanent, so that no booking counts on their room, until one of them ends. Each lapse doubles the time for which
//! the job's next booking lasts, so a wide job still starts in the end.

use opportunistic::NodeId;
use resource_types::Time;

use super::Backlog;
use crate::cluster::{Allocation, Cluster, FAR_FUTURE, Occupancy};
use crate::node::Node;
use crate::queue::job::{JobKey, Vigil};
use crate::request::JobId;
use crate::tenants::AccountId;

impl Backlog {
    /// Lets the bookings lapse that have waited too long for any of their jobs to end.
    pub(super) fn lapse_bookings(&mut self, cluster: &mut Cluster) {
        if self.lists.next_lapse().is_none_or(|lapse| lapse > cluster.now()) {
            return;
        }
        self.gather_news(cluster);
        for (key, tenant) in self.far_bookings() {
            let job = &self.lists[key];
            if job.lapse().is_none_or(|lapse| lapse > cluster.now())
                || self.has_seen_an_end(key, cluster)
            {
                continue;
            }
            let nodes = self.lists.nodes_of(key);
            let Some(Vigil { since, jobs: awaited }) = job.vigil.as_deref() else { continue };
            // The lane's other jobs that have run all that time would serve no better. They are a set of their own, so that the end
            // of one brings the booking to them, and not back here.
            let mut jobs = self.endless_jobs(tenant, nodes.iter().copied(), cluster);
            jobs.retain(|&job| {
                awaited.binary_search(&job).is_ok()
                    || cluster
                        .job(job)
                        .and_then(Allocation::started)
                        .is_some_and(|started| started <= *since)
            });
            let lapses = job.lapses.saturating_add(u8::from(!jobs.is_empty()));
            let sets: (Vec<_>, Vec<_>) =
                jobs.into_iter().partition(|job| awaited.binary_search(job).is_ok());
            for jobs in <[_; 2]>::from(sets) {
                self.bookings.take_for_permanent(&jobs, cluster, self.wakeups.news());
            }
            self.wakeups.disturb_all();
            self.lists.set_vigil(key, None, lapses);
        }
    }

    /// At the end of a pass, starts the clock for each booking that has come to wait for jobs with no limit, or has seen one
    /// of them end.
    #[inline]
    pub(super) fn keep_vigils(&mut self, cluster: &Cluster) {
        let has_far = self.bookings.last_start() == Some(FAR_FUTURE)
            || self.bookings.limits().heads().far().len() > 0;
        if !has_far && self.lists.next_lapse().is_none() {
            return;
        }
        let mut far = self.far_bookings();
        far.sort_unstable();
        for key in self.lists.with_vigils().collect::<Vec<_>>() {
            if far.binary_search_by_key(&key, |&(key, _)| key).is_err() {
                self.lists.set_vigil(key, None, self.lists[key].lapses);
            }
        }
        for (key, tenant) in far {
            if self.lists[key].vigil.is_none() || self.has_seen_an_end(key, cluster) {
                let nodes = self.bookings.occupancy(key).into_iter().flat_map(Occupancy::nodes);
                let vigil =
                    Vigil { since: cluster.now(), jobs: self.endless_jobs(tenant, nodes, cluster) };
                self.lists.set_vigil(key, Some(Box::new(vigil)), self.lists[key].lapses);
            }
        }
    }

    /// The jobs that are booked behind jobs with no limit, in order: on nodes, or on the limits of the tenant given.
    fn far_bookings(&self) -> Vec<(JobKey, Option<AccountId>)> {
        let is_far = |start: Time| start == FAR_FUTURE;
        let on_nodes = self
            .bookings
            .by_start()
            .rev()
            .take_while(|&(start, _)| is_far(start))
            .map(|(_, key)| (key, None));
        let on_limits =
            self.bookings.limits().heads().far().map(|(key, tenant)| (key, Some(tenant)));
        let mut far: Vec<_> = on_nodes.chain(on_limits).collect();
        far.sort_by_key(|&(key, _)| self.lists[key].rank.arrival());
        far
    }

    fn has_seen_an_end(&self, key: JobKey, cluster: &Cluster) -> bool {
        let mut jobs = self.lists[key].vigil.iter().flat_map(|vigil| &vigil.jobs);
        jobs.any(|&job| !cluster.job(job).is_some_and(Allocation::is_endless))
    }

    /// The running jobs that have no limit and are not taken for permanent, lowest id first: those under `tenant`, or else those
    /// on `nodes`.
    fn endless_jobs(
        &self,
        tenant: Option<AccountId>,
        nodes: impl Iterator<Item = NodeId>,
        cluster: &Cluster,
    ) -> Vec<JobId> {
        let mut jobs: Vec<_> = match tenant.zip(cluster.accounts()) {
            Some((tenant, accounts)) => {
                let is_under = |job: &&Allocation| {
                    job.account().is_some_and(|user| accounts.is_under(user, tenant))
                };
                cluster.jobs().filter(is_under).map(|job| job.request().job()).collect()
            }
            None => nodes.filter_map(|node| cluster.node(node)).flat_map(Node::jobs).collect(),
        };
        jobs.retain(|&job| {
            cluster
                .job(job)
                .is_some_and(|job| job.is_endless() && !self.bookings.is_permanent(job.request()))
        });
        jobs.sort_unstable();
        jobs.dedup();
        jobs
    }
}
