//! Finding the jobs that may preempt, without looking at the others.
//!
//! Almost any change can give victims to a job that had none, and looking for them is costly. So the tenant that has
//! changed is looked at in every pass, but all of them, with the jobs that found none, only in a *round*. Every pass
//! is a round until rounds have cost too much.

use std::cmp::Ordering;

use hashbrown::HashMap;
use resource_types::{Span, Time};

use crate::queue::lists::{Filed, JobKey, Shortest, WaitLists};
use crate::queue::waiting::Rank;
use crate::tenants::{AccountId, Accounts};
use crate::treap::Treap;

/// Costs count jobs and nodes looked at. A round up to this is free, so a small cluster has one in every pass.
const FREE_ROUND: usize = 1000;
const MOST_DEBT: usize = 200_000;
const REPAID_BY_A_PASS: usize = 64;

/// No round is put off for longer.
const LONGEST_DELAY: Span = Span::from_mins(10);

/// The jobs of one user that have the same rights and shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claimant {
    tenant: AccountId,
    priority: i32,
    user: AccountId,
    group: usize,
}

/// The waiting jobs of the guaranteed tier.
#[derive(Debug, Clone, Default)]
pub(in crate::queue) struct Claimants {
    jobs: Treap<(Claimant, Rank, JobKey), Shortest>,
    /// The tenants whose jobs or use have changed.
    suspects: Vec<AccountId>,
    /// For jobs of one tenant, priority and group, the shortest limit with which one has found no victims.
    failed: HashMap<(AccountId, i32, usize), Span>,
    /// The cost since the last look, and what is left of that of earlier ones.
    cost: usize,
    debt: usize,
    /// When a round that has been put off is due.
    pub(in crate::queue) wake: Option<Time>,
}

impl Claimants {
    pub(super) fn add(&mut self, key: JobKey, filed: &Filed, owner: (AccountId, AccountId)) {
        self.failed.remove(&(owner.0, filed.job.request.priority(), filed.group));
        let limit = Shortest(filed.job.request.time_limit());
        self.jobs.insert((Claimant::of(filed, owner), filed.job.rank.clone(), key), limit);
    }

    pub(super) fn remove(&mut self, key: JobKey, filed: &Filed, owner: (AccountId, AccountId)) {
        self.jobs.remove(&(Claimant::of(filed, owner), filed.job.rank.clone(), key));
    }

    pub(in crate::queue) fn suspect(&mut self, tenant: AccountId) {
        self.suspects.push(tenant);
    }

    /// The first job of each claimant that has rights, and has not failed since the last round.
    pub(in crate::queue) fn firsts(
        &mut self,
        lists: &WaitLists,
        accounts: &Accounts,
        now: Time,
    ) -> Vec<JobKey> {
        let mut tenants = std::mem::take(&mut self.suspects);
        if self.begin_round(now) {
            let next = |after| {
                self.jobs.find(|(claimant, ..)| past(Some(claimant.tenant) > after), |_| true)
            };
            let all =
                std::iter::successors(next(None), |(claimant, ..)| next(Some(claimant.tenant)));
            tenants = all.map(|(claimant, ..)| claimant.tenant).collect();
        }
        tenants.sort_unstable();
        tenants.dedup();
        let mut firsts = Vec::new();
        for tenant in tenants {
            let (mut after, may_reclaim) =
                (None, accounts.path(tenant).any(|id| accounts.may_reclaim(id)));
            while let Some(&(claimant, _, key)) = self.jobs.find(
                |(claimant, ..)| claimant.tenant.cmp(&tenant).then(past(Some(*claimant) > after)),
                |_| true,
            ) {
                self.cost += 4;
                if accounts.rights(claimant.user, &lists.jobs[key].job.request).is_some() {
                    firsts.extend(self.hopeful(claimant, &lists.jobs[key], key));
                } else if !may_reclaim && lists.jobs[key].job.request.may_preempt() {
                    // Nor does a less urgent job outrank anybody.
                    break;
                }
                after = Some(claimant);
            }
        }
        firsts
    }

    /// The first job of the same claimant, from this one on, whose limit is below any that has failed.
    pub(in crate::queue) fn next_hopeful(
        &self,
        key: JobKey,
        filed: &Filed,
        accounts: &Accounts,
    ) -> Option<JobKey> {
        let user = filed.job.account?;
        self.hopeful(Claimant::of(filed, (accounts[user].parent, user)), filed, key)
    }

    /// Notes that a job of `tenant` has found no victims, at this `cost`.
    pub(in crate::queue) fn fail(&mut self, filed: &Filed, tenant: AccountId, cost: usize) {
        self.failed.insert(
            (tenant, filed.job.request.priority(), filed.group),
            filed.job.request.time_limit(),
        );
        self.cost += cost;
    }

    fn hopeful(&self, wanted: Claimant, filed: &Filed, key: JobKey) -> Option<JobKey> {
        let Some(&too_long) = self.failed.get(&(wanted.tenant, wanted.priority, wanted.group))
        else {
            return Some(key);
        };
        let range = |(claimant, rank, _): &(Claimant, Rank, JobKey)| {
            claimant.cmp(&wanted).then(past(*rank >= filed.job.rank))
        };
        self.jobs.find(range, |shortest| shortest.0 < too_long).map(|&(.., key)| key)
    }

    fn begin_round(&mut self, now: Time) -> bool {
        self.debt = self.debt.saturating_sub(REPAID_BY_A_PASS);
        if self.cost > FREE_ROUND {
            self.debt += self.cost;
        }
        self.cost = 0;
        if self.debt > MOST_DEBT && self.wake.is_none_or(|wake| now < wake) {
            self.wake.get_or_insert(now.saturating_add(LONGEST_DELAY));
            return false;
        }
        (self.debt, self.wake) = (self.debt.min(MOST_DEBT), None);
        self.failed.clear();
        true
    }
}

/// How far the rounds have come, in a stored queue.
#[cfg(feature = "serde")]
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::queue) struct Rounds {
    cost: u32,
    debt: u32,
    due: Option<Time>,
    /// The tenants to look at before then.
    suspects: Vec<String>,
    /// The jobs that have found no victims since the last, each with a limit that did not.
    failed: Vec<(crate::request::JobId, Span)>,
}

#[cfg(feature = "serde")]
impl Claimants {
    pub(in crate::queue) fn save(&self, lists: &WaitLists, accounts: &Accounts) -> Rounds {
        let failure = |filed: &Filed| {
            Some((filed.job.request.job(), *self.failed.get(&failure_key(filed, accounts)?)?))
        };
        let mut failed: Vec<_> = lists.jobs.values().filter_map(failure).collect();
        let mut suspects: Vec<_> =
            self.suspects.iter().map(|&id| accounts[id].name.to_string()).collect();
        failed.sort_unstable();
        suspects.sort_unstable();
        suspects.dedup();
        let [cost, debt] = [self.cost, self.debt].map(|count| count.try_into().unwrap_or(u32::MAX));
        Rounds { cost, debt, due: self.wake, suspects, failed }
    }

    pub(in crate::queue) fn restore(
        &mut self,
        rounds: Rounds,
        lists: &WaitLists,
        accounts: &Accounts,
    ) {
        (self.cost, self.debt, self.wake) =
            (rounds.cost as usize, rounds.debt as usize, rounds.due);
        self.suspects =
            rounds.suspects.iter().filter_map(|name| accounts.find_tenant(name)).collect();
        let failure =
            |(job, limit)| Some((failure_key(&lists.jobs[lists.key(job)?], accounts)?, limit));
        self.failed = rounds.failed.into_iter().filter_map(failure).collect();
    }
}

#[cfg(feature = "serde")]
fn failure_key(filed: &Filed, accounts: &Accounts) -> Option<(AccountId, i32, usize)> {
    Some((accounts[filed.job.account?].parent, filed.job.request.priority(), filed.group))
}

impl Claimant {
    fn of(filed: &Filed, (tenant, user): (AccountId, AccountId)) -> Self {
        Self { tenant, priority: filed.job.request.priority(), user, group: filed.group }
    }
}

/// Where a key lies to a range that has only a start.
fn past(is_past_start: bool) -> Ordering {
    if is_past_start { Ordering::Equal } else { Ordering::Less }
}
