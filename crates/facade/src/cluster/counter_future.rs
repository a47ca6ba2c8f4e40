//! When the jobs that hold some of a counter will give it back, if they run to their limits.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use resource_types::Time;

use super::{Allocation, FAR_FUTURE};
use crate::request::JobId;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct CounterFuture {
    /// The amount that comes back at each time. Jobs with no limit end in the far future, and permanent ones at [`Time::MAX`].
    returns: BTreeMap<Time, u128>,
    ends: HashMap<JobId, Time>,
}

impl CounterFuture {
    pub(super) fn add(&mut self, job: &Allocation, amount: u64) {
        let end = job.started.map(|start| start.saturating_add(job.request.time_limit()));
        let end = end.or(job.planned_end()).map_or(FAR_FUTURE, |end| end.min(FAR_FUTURE));
        let end = if job.request.is_permanent() { Time::MAX } else { end };
        self.ends.insert(job.request.job(), end);
        *self.returns.entry(end).or_default() += u128::from(amount);
    }

    pub(super) fn remove(&mut self, job: JobId, amount: u64) {
        if let Some(end) = self.ends.remove(&job)
            && let Some(sum) = self.returns.get_mut(&end)
        {
            *sum -= u128::from(amount);
            if *sum == 0 {
                self.returns.remove(&end);
            }
        }
    }

    /// Each time at which some of the counter comes back, and how much, in order.
    pub(crate) fn returns(&self) -> impl DoubleEndedIterator<Item = (Time, u128)> {
        self.returns.iter().map(|(&time, &amount)| (time, amount))
    }

    /// The time from which `missing` more is free than now; `None` if it never is.
    pub(crate) fn frees(&self, missing: u128) -> Option<Time> {
        let mut freed = 0;
        let mut returns = [(Time::MIN, 0)].into_iter().chain(self.returns());
        let enough = returns.find(|&(_, amount)| {
            freed += amount;
            freed >= missing
        });
        enough.map(|(time, _)| time).filter(|&time| time < Time::MAX)
    }
}
