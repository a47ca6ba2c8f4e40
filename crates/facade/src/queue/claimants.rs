//! Finding the jobs that may preempt guaranteed work, without looking at the others.
//!
//! A search for victims is costly, and almost any change can give victims to a job that had none. A job within its
//! guarantee searches in every pass all the same. One that preempts by priority alone *backs off* when it fails: it waits
//! as long again as it had waited, up to [`LONGEST_BACK_OFF`].

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use resource_types::{Span, Time};

use super::job::{JobKey, WaitingJob};
use super::lists::{GroupId, Shortest, WaitLists};
use super::rank::Rank;
use crate::cluster::Cluster;
use crate::request::Tier;
use crate::tenants::{AccountId, Accounts, Rights};
use crate::treap::Treap;

const LONGEST_BACK_OFF: Span = Span::from_mins(10);

/// The jobs that have the same rights and shape. If one of them finds no victims, nor does any with a longer limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Claim {
    tenant: AccountId,
    priority: i32,
    group: GroupId,
    /// A head has no claim of its own on a limit in its way, as the other jobs do.
    is_head: bool,
}

/// One user's jobs of one claim, which are in order of rank whatever the tenants' shares.
type Claimant = (Claim, AccountId);

/// The listed jobs of the guaranteed tier, while tenants preempt.
#[derive(Debug, Clone, Default)]
pub(super) struct Claimants {
    jobs: Treap<(Claimant, Rank, JobKey), Shortest>,
    /// The tenants in which a job may have come to preempt by priority since the last round of searches.
    changed_tenants: Vec<AccountId>,
    /// For each claim that has found no victims in the last round, the shortest limit with which it has not.
    failed: HashMap<Claim, Span>,
    /// The jobs that back off, with the time of their last search.
    backing_off: BTreeMap<(Claim, Span, JobKey), Time>,
    /// The same jobs, by when they search again.
    retries: BTreeSet<(Time, JobKey)>,
    /// When the last round was.
    last_round: Option<Time>,
    /// What [`Cluster::displacers_ended`] said then.
    displacers_ended: u64,
}

impl Claimants {
    pub(super) fn add(&mut self, key: JobKey, lists: &WaitLists, accounts: &Accounts) {
        let (job, Some(claimant)) =
            (&lists[key], claimant(key, lists, |user| accounts[user].parent))
        else {
            return;
        };
        self.jobs.insert((claimant, job.rank.clone(), key), Shortest(job.request.time_limit()));
        self.back_off(key, claimant.0, job);
    }

    /// `tenant` is that of the job's user.
    pub(super) fn remove(&mut self, key: JobKey, tenant: AccountId, lists: &WaitLists) {
        let (job, Some(claimant)) = (&lists[key], claimant(key, lists, |_| tenant)) else { return };
        self.jobs.remove(&(claimant, job.rank.clone(), key));
        self.end_back_off(key, claimant.0, job);
    }

    pub(super) fn follow_ranks(&mut self, lists: &WaitLists) {
        self.jobs.change_keys(|(_, rank, key)| rank.clone_from(&lists[*key].rank));
    }

    /// Notes that the jobs or the use of `tenant` have changed.
    pub(super) fn note_change(&mut self, tenant: AccountId) {
        self.changed_tenants.push(tenant);
    }

    #[cfg(feature = "serde")]
    pub(super) fn set_last_round(&mut self, time: Option<Time>) {
        self.last_round = time;
    }

    /// The first time at which a job that has sat out a round searches again.
    pub(super) fn next_retry(&self, lists: &WaitLists) -> Option<Time> {
        let has_sat_out =
            |&&(_, key): &&(Time, JobKey)| lists[key].found_no_victims < self.last_round;
        self.retries.iter().find(has_sat_out).map(|&(time, _)| time)
    }

    /// Begins a round of searches. Returns the first job of each claimant that has rights and does not back off.
    pub(super) fn begin_round(
        &mut self,
        lists: &mut WaitLists,
        cluster: &Cluster,
    ) -> Option<Vec<JobKey>> {
        let (accounts, now) = (cluster.accounts()?, cluster.now());
        self.last_round = Some(now);
        let mut tenants = std::mem::take(&mut self.changed_tenants);
        tenants.extend(self.failed.drain().map(|(claim, _)| claim.tenant));
        while let Some((_, key)) = self.retries.first().copied().filter(|&(retry, _)| retry <= now)
        {
            let Some((claim, _)) = claimant(key, lists, |user| accounts[user].parent) else {
                break;
            };
            self.end_back_off(key, claim, &lists[key]);
            lists.set_found_no_victims(key, None);
            tenants.push(claim.tenant);
        }
        let may_reclaim = |tenant| accounts.path(tenant).any(|id| accounts.may_reclaim(id));
        // A job of any tenant may have gained victims or got its rights back.
        let concerns_all =
            std::mem::replace(&mut self.displacers_ended, cluster.displacers_ended())
                != cluster.displacers_ended()
                || accounts.tenants().preempts_by_global_priority();
        if concerns_all || accounts.tenants().reclaims() {
            let next = |after| {
                Some(
                    self.jobs
                        .find(|((claim, _), ..)| from(Some(claim.tenant) > after), |_| true)?
                        .0
                        .0
                        .tenant,
                )
            };
            tenants.extend(
                std::iter::successors(next(None), |&last| next(Some(last)))
                    .filter(|&tenant| concerns_all || may_reclaim(tenant)),
            );
        }
        tenants.sort_unstable();
        tenants.dedup();
        let mut firsts = Vec::new();
        for tenant in tenants {
            let (mut after, may_reclaim) = (None, may_reclaim(tenant));
            while let Some(&(claimant, _, key)) = self.jobs.find(
                |(claimant, ..)| claimant.0.tenant.cmp(&tenant).then(from(Some(*claimant) > after)),
                |_| true,
            ) {
                let request = &lists[key].request;
                after = Some(claimant);
                match accounts.rights(claimant.1, request, cluster.capacity()) {
                    Some(rights) => firsts.extend(self.next_hopeful(key, &rights, lists, cluster)),
                    // Nor does a less urgent job outrank anybody.
                    None if !may_reclaim && request.may_preempt() => break,
                    // Nor has any other user's job of this claim.
                    None => after = Some((claimant.0, AccountId::MAX)),
                }
            }
        }
        Some(firsts)
    }

    /// The first job of the same claimant, from this one on, whose limit is shorter than any that has failed. A job that waits for its
    /// displacer to end is passed over.
    pub(super) fn next_hopeful(
        &self,
        key: JobKey,
        rights: &Rights<'_>,
        lists: &WaitLists,
        cluster: &Cluster,
    ) -> Option<JobKey> {
        let wanted = claimant(key, lists, |_| rights.tenant)?;
        let of_claim = self
            .backing_off
            .range((wanted.0, Span::ZERO, JobKey::from(slotmap::KeyData::from_ffi(0)))..);
        // Within one instant a job searches again after every change, so that a pass leaves nothing undone.
        let mut backing_off =
            of_claim.take_while(|((claim, ..), _)| *claim == wanted.0 && !rights.reclaims());
        let backing_off = backing_off.find(|&(_, &searched)| Some(searched) < self.last_round);
        let too_long = backing_off
            .map(|(&(_, limit, _), _)| limit)
            .into_iter()
            .chain(self.failed.get(&wanted.0).copied());
        let too_long = too_long.min();
        let is_short_enough = |limit| too_long.is_none_or(|too_long| limit < too_long);
        let next = |last: JobKey| {
            let range = |(claimant, rank, _): &(Claimant, Rank, JobKey)| {
                claimant.cmp(&wanted).then(from(*rank > lists[last].rank))
            };
            self.jobs.find(range, |shortest| is_short_enough(shortest.0)).map(|&(.., key)| key)
        };
        let is_hopeful = |job: &WaitingJob| {
            is_short_enough(job.request.time_limit()) && cluster.displacer_of(job.id()).is_none()
        };
        let mut key = key;
        while !is_hopeful(&lists[key]) {
            key = next(key)?;
        }
        Some(key)
    }

    /// Notes that a job of `tenant` has found no victims in this round, and whether it `backs_off`.
    pub(super) fn fail(
        &mut self,
        key: JobKey,
        tenant: AccountId,
        backs_off: bool,
        lists: &mut WaitLists,
    ) {
        let Some((claim, _)) = claimant(key, lists, |_| tenant) else { return };
        self.failed.insert(claim, lists[key].request.time_limit());
        if backs_off {
            self.end_back_off(key, claim, &lists[key]);
            lists.set_found_no_victims(key, self.last_round);
            self.back_off(key, claim, &lists[key]);
        }
    }

    /// Panics unless it has just the listed jobs of the guaranteed tier, and knows which of them back off.
    pub(super) fn check_invariants(
        &self,
        lists: &WaitLists,
        tenant_of: impl Fn(AccountId) -> AccountId,
    ) {
        let (mut jobs, mut backing_off) = (BTreeSet::new(), Self::default());
        for key in lists.listed() {
            if let Some(claimant) = claimant(key, lists, &tenant_of) {
                jobs.insert((claimant, lists[key].rank.clone(), key));
                backing_off.back_off(key, claimant.0, &lists[key]);
            }
        }
        assert!(self.jobs.iter().map(|(job, _)| job).eq(&jobs));
        assert_eq!(
            (&self.backing_off, &self.retries),
            (&backing_off.backing_off, &backing_off.retries)
        );
    }

    fn back_off(&mut self, key: JobKey, claim: Claim, job: &WaitingJob) {
        if let Some(searched) = job.found_no_victims {
            self.backing_off.insert((claim, job.request.time_limit(), key), searched);
            self.retries.insert((retry(searched, job), key));
        }
    }

    fn end_back_off(&mut self, key: JobKey, claim: Claim, job: &WaitingJob) {
        if let Some(searched) = job.found_no_victims {
            self.backing_off.remove(&(claim, job.request.time_limit(), key));
            self.retries.remove(&(retry(searched, job), key));
        }
    }
}

/// `None` for a job that could never have a claim.
fn claimant(
    key: JobKey,
    lists: &WaitLists,
    tenant_of: impl Fn(AccountId) -> AccountId,
) -> Option<Claimant> {
    let job = Some(&lists[key]).filter(|job| job.rank.tier() == Tier::Guaranteed)?;
    let (user, group) = (job.account?, lists.group_of(key)?);
    Some((
        Claim {
            tenant: tenant_of(user),
            priority: job.request.priority(),
            group,
            is_head: job.limit_turn.is_some(),
        },
        user,
    ))
}

fn retry(searched: Time, job: &WaitingJob) -> Time {
    searched.saturating_add(searched.saturating_since(job.submitted).min(LONGEST_BACK_OFF))
}

/// Where a key lies to a range that has only a start.
fn from(is_past_start: bool) -> Ordering {
    if is_past_start { Ordering::Equal } else { Ordering::Less }
}
