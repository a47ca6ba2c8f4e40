//! Keeping a job's alternatives within its tenants' limits. The other parts judge it by the least that any alternative needs.

use super::Backlog;
use crate::cluster::Cluster;
use crate::queue::bookings::heeds_heads;
use crate::queue::job::JobKey;
use crate::queue::lists::GroupId;
use crate::request::Request;

impl Backlog {
    /// Rules out the alternatives of a job that would pass a limit, or delay a head more than its least would. Returns false if none is left.
    pub(super) fn narrow(&mut self, key: JobKey, cluster: &Cluster) -> bool {
        let (job, limits) = (&self.lists[key], self.bookings.limits());
        let allowed = self.claims_allow(key, cluster);
        let is_within = |request: &Request| {
            let charges = job
                .account
                .filter(|_| heeds_heads(job))
                .map(|user| cluster.limit_charges(user, request));
            limits.overdraft_of(job, request, key, cluster).is_none()
                && limits.claims_allow(Some(key), charges.into_iter().flatten()) >= allowed
        };
        let is_narrowed = job.request.any_alternative(|request| !is_within(request));
        let narrowed = is_narrowed.then(|| job.request.narrowed(is_within)).flatten();
        let has_any = !is_narrowed || narrowed.is_some();
        self.lists.set_narrowed(key, narrowed);
        if is_narrowed {
            self.wakeups.note_narrowed(key);
        }
        has_any
    }

    /// Has a job that has a turn take of its limits what the alternative needs that it is booked on.
    pub(super) fn charge_limits(&mut self, key: JobKey, cluster: &Cluster) {
        let job = &self.lists[key];
        let booked = self
            .bookings
            .get(key)
            .filter(|_| job.request.is_open())
            .map(|booked| booked.request.clone());
        if let Some(user) = job.account.filter(|_| job.rank.turn().is_some()) {
            self.bookings.limits_mut().charge(
                key,
                user,
                booked.as_ref().unwrap_or(&job.request),
                cluster,
            );
        }
    }

    /// Has the jobs look again whose alternatives were ruled out, since the use of some limit has changed.
    pub(super) fn wake_narrowed(&mut self, cluster: &Cluster, woken: &mut impl FnMut(GroupId)) {
        for key in self.wakeups.take_narrowed() {
            let Some(group) = self.lists.contains(key).then(|| self.lists.group_of(key)).flatten()
            else {
                continue;
            };
            let count = |backlog: &Self, has_any: bool| {
                usize::from(has_any) * backlog.lists[key].wanted().alternatives().count()
            };
            let before = count(self, self.lists[key].narrowed.is_some());
            let has_any = self.narrow(key, cluster);
            if count(self, has_any) > before {
                self.wakeups.wake_job(key);
                self.wakeups.wake_group(group);
                woken(group);
            }
        }
    }
}
