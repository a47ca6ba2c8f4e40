//! What booked jobs have taken of their tenants' limits. A job counts as if it ran from when it gets its turn.

use opportunistic::Class;
use resource_types::Resource;
use slotmap::SecondaryMap;
use smallvec::SmallVec;

use crate::cluster::{Cluster, Counter, Overdraft, PerCounter};
use crate::queue::job::{JobKey, WaitingJob};
use crate::request::{Charge, CounterId};
use crate::tenants::AccountId;

#[derive(Debug, Clone)]
pub(in crate::queue) struct BookedLimits {
    /// The class of the jobs that are checked against these limits.
    class: Class,
    booked: PerCounter<u128>,
    charges: SecondaryMap<JobKey, SmallVec<[Charge; 2]>>,
}

impl BookedLimits {
    pub(super) fn new(class: Class) -> Self {
        Self { class, booked: PerCounter::default(), charges: SecondaryMap::new() }
    }

    pub(in crate::queue) fn clear(&mut self) {
        *self = Self::new(self.class);
    }

    /// Counts a job that has been given a turn.
    pub(in crate::queue) fn charge(&mut self, key: JobKey, job: &WaitingJob, cluster: &Cluster) {
        let (Some(user), Some(accounts)) = (job.account, cluster.accounts()) else { return };
        let limits = cluster.counters().limits_above(user, accounts);
        let charges: SmallVec<[_; 2]> =
            cluster.counters().charges(limits, job.request.total()).collect();
        for charge in &charges {
            *self.booked.get_mut(charge.counter) += u128::from(charge.amount);
        }
        self.charges.insert(key, charges);
    }

    pub(in crate::queue) fn discharge(&mut self, key: JobKey) {
        for charge in self.charges.remove(key).unwrap_or_default() {
            *self.booked.get_mut(charge.counter) -= u128::from(charge.amount);
        }
    }

    /// Counts what `other` has booked of the limits above `user`, in a backlog that books nobody itself.
    pub(in crate::queue) fn copy_from(&mut self, other: &Self, user: AccountId, cluster: &Cluster) {
        let Some(accounts) = cluster.accounts() else { return };
        for limit in cluster.counters().limits_above(user, accounts) {
            *self.booked.get_mut(limit) = other.booked(limit);
        }
    }

    /// The nearest limit that `job` would pass beside the jobs that run and those that are booked, other than `except`.
    #[inline]
    pub(in crate::queue) fn overdraft(
        &self,
        job: &WaitingJob,
        except: JobKey,
        cluster: &Cluster,
    ) -> Option<Overdraft> {
        let accounts = cluster.accounts().filter(|accounts| accounts.has_limits())?;
        let account = job.account.or_else(|| accounts.find_tenant(job.request.owner().tenant()))?;
        let counters = cluster.counters();
        let charges =
            counters.charges(counters.limits_above(account, accounts), job.request.total());
        counters.overdraft(charges, |id, counter| {
            self.counted(id, counter) - self.charged_by(except, id)
        })
    }

    /// A test of whether a job that needs some total would pass a limit of `tenant` itself, as things stand.
    pub(in crate::queue) fn test_of<'a>(
        &self,
        tenant: AccountId,
        cluster: &'a Cluster,
    ) -> impl Fn(&Resource) -> bool + use<'a> {
        let counters = cluster.counters();
        let left = |id| {
            (&counters[id], counters[id].capacity().saturating_sub(self.counted(id, &counters[id])))
        };
        let left: SmallVec<[_; 4]> = counters.limits_of(tenant).map(left).collect();
        move |total| left.iter().any(|&(counter, left)| u128::from(counter.share_of(total)) > left)
    }

    /// Whether bookings take `tenant` past a limit of its own, as after that was lowered.
    pub(in crate::queue) fn is_overbooked(&self, tenant: AccountId, cluster: &Cluster) -> bool {
        let counters = cluster.counters();
        let is_over =
            |id| self.booked(id) > 0 && self.counted(id, &counters[id]) > counters[id].capacity();
        counters.limits_of(tenant).any(is_over)
    }

    /// What one job has booked of a limit.
    pub(in crate::queue) fn charged_by(&self, key: JobKey, limit: CounterId) -> u128 {
        let mut charges = self.charges.get(key).into_iter().flatten();
        charges.find(|charge| charge.counter == limit).map_or(0, |charge| charge.amount.into())
    }

    /// Panics unless just the jobs `with_turns` are counted.
    pub(in crate::queue) fn check_invariants(&self, with_turns: impl Iterator<Item = JobKey>) {
        let mut rest = self.clone();
        for key in with_turns {
            assert!(rest.charges.contains_key(key));
            rest.discharge(key);
        }
        assert!(rest.charges.is_empty());
        assert!(
            self.class == Class::Opportunistic || rest.booked.values().all(|&booked| booked == 0)
        );
    }

    fn booked(&self, limit: CounterId) -> u128 {
        self.booked.get(limit).copied().unwrap_or(0)
    }

    /// Opportunistic work gives way to guaranteed work, and so does not count against that.
    fn counted(&self, id: CounterId, counter: &Counter) -> u128 {
        let gives_way = if self.class == Class::Guaranteed { counter.opportunistic } else { 0 };
        counter.used - gives_way + self.booked(id)
    }
}
