//! What the jobs that are booked on nodes charge to the caller's counters. They may have lent that to jobs which end before.

use hashbrown::{HashMap, HashSet};
use resource_types::Time;

use crate::cluster::Cluster;
use crate::request::{CounterId, CounterKey, JobId, Request};

#[derive(Debug, Clone, Default)]
pub(super) struct Charged {
    jobs: HashSet<JobId>,
    sums: HashMap<CounterId, u128>,
}

impl Charged {
    #[inline]
    pub(super) fn add(&mut self, request: &Request) {
        for (counter, amount) in request.charges() {
            self.jobs.insert(request.job());
            *self.sums.entry(counter).or_default() += u128::from(amount);
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, request: &Request) {
        if !self.jobs.is_empty() && self.jobs.remove(&request.job()) {
            for (counter, amount) in request.charges() {
                let left = |_: &_, sum: u128| Some(sum - u128::from(amount)).filter(|&sum| sum > 0);
                self.sums.entry(counter).and_replace_entry_with(left);
            }
        }
    }

    /// When the running jobs will have left enough of each counter for `request`, and if it `heeds_all`, for the other booked jobs too.
    #[inline]
    pub(super) fn free_from(&self, request: &Request, heeds_all: bool, cluster: &Cluster) -> Time {
        let each = request.charges().filter_map(|(id, amount)| {
            let (counter, own) = (&cluster.counters()[CounterKey::Named(id)], u128::from(amount));
            let booked = self.sums.get(&id).copied().unwrap_or(0);
            let needed = match (heeds_all, self.jobs.contains(&request.job())) {
                (false, _) => own,
                (true, true) => booked,
                (true, false) => booked + own,
            };
            counter.future.frees((counter.used + needed).saturating_sub(counter.capacity()))
        });
        each.max().unwrap_or(Time::MIN)
    }
}
