//! Finding the jobs that may preempt, without looking at the others.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use resource_types::Span;

use crate::queue::lists::{Filed, JobKey, Shortest, WaitLists};
use crate::queue::waiting::Rank;
use crate::tenants::{AccountId, Accounts};
use crate::treap::Treap;

/// Jobs that have the same rights and the same shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    tenant: AccountId,
    priority: i32,
    user: AccountId,
    group: usize,
}

/// The waiting jobs of the guaranteed tier.
#[derive(Debug, Clone, Default)]
pub(in crate::queue) struct Claims {
    jobs: Treap<(Class, Rank, JobKey), Shortest>,
    /// No other tenant has a job with rights.
    suspects: BTreeSet<AccountId>,
}

impl Claims {
    pub(super) fn add(&mut self, key: JobKey, filed: &Filed, owner: (AccountId, AccountId)) {
        let limit = Shortest(filed.job.request.time_limit());
        self.jobs.insert((Class::of(filed, owner), filed.job.rank.clone(), key), limit);
    }

    pub(super) fn remove(&mut self, key: JobKey, filed: &Filed, owner: (AccountId, AccountId)) {
        self.jobs.remove(&(Class::of(filed, owner), filed.job.rank.clone(), key));
    }

    pub(super) fn suspect(&mut self, tenant: AccountId) {
        self.suspects.insert(tenant);
    }

    /// The first job of each class that has rights.
    pub(in crate::queue) fn firsts(
        &mut self,
        lists: &WaitLists,
        accounts: &Accounts,
    ) -> Vec<JobKey> {
        let mut firsts = Vec::new();
        self.suspects.retain(|&tenant| {
            let (known, may_reclaim) =
                (firsts.len(), accounts.path(tenant).any(|id| accounts.may_reclaim(id)));
            let mut after = None;
            while let Some(&(class, _, key)) = self.jobs.find(
                |(class, ..)| class.tenant.cmp(&tenant).then(past(Some(*class) > after)),
                |_| true,
            ) {
                if accounts.rights(class.user, &lists.jobs[key].job.request).is_some() {
                    firsts.push(key);
                } else if !may_reclaim {
                    // Nor does a less urgent job outrank anybody.
                    break;
                }
                after = Some(class);
            }
            firsts.len() > known
        });
        firsts
    }

    /// The next job of the same class whose limit is below `limit`.
    pub(super) fn next_shorter(
        &self,
        filed: &Filed,
        owner: (AccountId, AccountId),
        limit: Span,
    ) -> Option<JobKey> {
        let own = Class::of(filed, owner);
        let range = |(class, rank, _): &(Class, Rank, JobKey)| {
            class.cmp(&own).then(past(*rank > filed.job.rank))
        };
        self.jobs.find(range, |shortest| shortest.0 < limit).map(|&(.., key)| key)
    }
}

impl Class {
    fn of(filed: &Filed, (tenant, user): (AccountId, AccountId)) -> Self {
        Self { tenant, priority: filed.job.request.priority(), user, group: filed.group }
    }
}

/// Where a key lies to a range that has only a start.
fn past(is_past_start: bool) -> Ordering {
    if is_past_start { Ordering::Equal } else { Ordering::Less }
}
