//! Starting the jobs that have a claim on guaranteed work.
//!
//! They come after the walk, so that nobody is preempted for a job that free room would have served. A victim that
//! this very pass has placed goes back to the queue instead, and its owner hears of neither.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashMap;
use opportunistic::Class;

use super::Backlog;
use super::attempt::{Means, Outcome};
use crate::cluster::{Claim, Cluster, Proposal, window};
use crate::placement::Placement;
use crate::queue::job::{JobKey, WaitingJob};
use crate::queue::pass::Pass;
use crate::request::Tier;
use crate::tenants::Rights;

impl Backlog {
    /// Searches for victims in rounds, each of which ends when a job leaves the backlog. Returns whether any has.
    pub(super) fn preempt(&mut self, pass: &mut Pass<'_>) -> bool {
        let mut has_any_left = false;
        while !pass.is_stopped && self.len() > 0 {
            self.gather_news(pass.cluster);
            if self.search_in_turn(pass).is_none() {
                break;
            }
            has_any_left = true;
        }
        has_any_left
    }

    /// Where a job could start in place of victims that its rights cover.
    pub(super) fn find_victims(&self, key: JobKey, pass: &mut Pass<'_>) -> Option<Proposal> {
        let rights = self.rights(key, pass.cluster)?;
        // Borrowed work goes before the tenant's own, whose victims might only reclaim from the borrowers in turn.
        let mut attempts = rights.without_priority().into_iter().chain([rights]);
        attempts.find_map(|rights| self.claim(key, rights, pass.cluster, pass.placement))
    }

    /// Carries out a proposal of [`Self::find_victims`].
    pub(super) fn preempt_for(&mut self, key: JobKey, proposal: Proposal, pass: &mut Pass<'_>) {
        let (victims, job) = (proposal.victims().to_vec(), self.remove(key));
        if !pass.preempt(proposal) {
            return;
        } else if victims.is_empty() {
            self.note_tentative(job, pass.cluster);
        }
        for victim in victims {
            if let Some(job) = self.tentative.get_mut(&victim).and_then(Option::take) {
                pass.retract(victim);
                let key = self.lists.add(job);
                self.list_among_tenants(key, pass.cluster);
            }
        }
    }

    /// Keeps a job that has started at nobody's cost, in case it is preempted before the pass ends.
    pub(super) fn note_tentative(&mut self, job: WaitingJob, cluster: &Cluster) {
        if job.account.is_some() && cluster.job(job.id()).is_some_and(|job| job.started().is_some())
        {
            self.tentative.entry(job.id()).or_insert(Some(job));
        }
    }

    #[inline]
    pub(super) fn forget_tentative(&mut self) {
        if !self.tentative.is_empty() {
            self.tentative = HashMap::new();
        }
    }

    /// One round: tries the jobs that have rights, in turn, until one leaves the backlog. Returns `None` if none does.
    fn search_in_turn(&mut self, pass: &mut Pass<'_>) -> Option<()> {
        let (accounts, now) = (pass.cluster.accounts()?, pass.cluster.now());
        let firsts = self.claimants.as_mut()?.begin_round(&mut self.lists, accounts, now);
        if firsts.len() > 1 {
            self.turns.as_mut()?.sort(Tier::Guaranteed, pass.cluster);
        }
        let entry = |backlog: &Self, key: JobKey, cluster: &Cluster| {
            Some(Reverse((
                backlog.turns.as_ref()?.order(&backlog.lists[key], cluster.accounts()?),
                key,
            )))
        };
        let next_hopeful = |backlog: &Self, key: JobKey, cluster: &Cluster| {
            backlog.claimants.as_ref()?.next_hopeful(
                key,
                &backlog.rights(key, cluster)?,
                &backlog.lists,
            )
        };
        let mut jobs: BinaryHeap<_> =
            firsts.into_iter().filter_map(|key| entry(self, key, pass.cluster)).collect();
        while let Some(Reverse((_, key))) = jobs.pop() {
            if next_hopeful(self, key, pass.cluster) == Some(key) {
                let (tenant, reclaims) = self
                    .rights(key, pass.cluster)
                    .map(|rights| (rights.tenant, rights.reclaims()))?;
                if self.attempt(key, Means::Preemption, pass) != Outcome::WaitsForRoom {
                    // The jobs that have not had their search get it in the next round.
                    let (claimants, turns) = (self.claimants.as_mut()?, self.turns.as_ref()?);
                    let users =
                        jobs.iter().filter_map(|Reverse((_, key))| self.lists[*key].account);
                    users.for_each(|user| claimants.note_change(turns.tenant_of(user)));
                    return Some(());
                }
                self.claimants.as_mut()?.fail(key, tenant, !reclaims, &mut self.lists);
            }
            jobs.extend(
                next_hopeful(self, key, pass.cluster)
                    .and_then(|next| entry(self, next, pass.cluster)),
            );
        }
        None
    }

    fn rights<'a>(&'a self, key: JobKey, cluster: &'a Cluster) -> Option<Rights<'a>> {
        cluster.accounts()?.rights(self.lists[key].account?, &self.lists[key].request)
    }

    fn claim(
        &self,
        key: JobKey,
        rights: Rights<'_>,
        cluster: &Cluster,
        placement: &mut Placement,
    ) -> Option<Proposal> {
        let job = &self.lists[key];
        let (nodes, window) = (
            self.lists.lanes()[self.lists.lane_of(key)?].nodes(),
            window(cluster.now(), job.request.time_limit())?,
        );
        let is_heeded = |other: JobKey| other != key && heeds(job, rights, &self.lists[other]);
        let booked = |limit| {
            let heeded = self.bookings.keys().filter(|&other| is_heeded(other));
            heeded.map(|other| self.bookings.limits().charged_by(other, limit)).sum()
        };
        let has_met_tentative = Cell::new(false);
        let claim = Claim {
            request: &job.request,
            rights,
            rooms_later: &|node| {
                self.bookings
                    .rooms_beside(node, window, true, |other, _| is_heeded(other))
                    .collect()
            },
            booked: &booked,
            is_tentative: &|victim| {
                let is_tentative = self.tentative.get(&victim).is_some_and(Option::is_some);
                has_met_tentative.set(has_met_tentative.get() || is_tentative);
                is_tentative
            },
        };
        // The search prefers tentative victims, and they may use up what guarantees let go without being enough.
        let proposal = cluster.try_preempt(&claim, nodes, placement).or_else(|| {
            let claim = Claim { is_tentative: &|_| false, ..claim };
            has_met_tentative.get().then(|| cluster.try_preempt(&claim, nodes, placement))?
        })?;
        // Priority is a right to victims and to room under a limit, and none to pass others for room that is free.
        let mut victims = proposal.victims().iter().filter_map(|&victim| cluster.job(victim));
        let has_victims = victims.any(|victim| victim.request().class() == Class::Guaranteed);
        (rights.reclaims() || has_victims || self.is_over_limit(key, cluster)).then_some(proposal)
    }
}

/// Whether `job`, when it preempts with these `rights`, must leave room for the booking of `other`.
fn heeds(job: &WaitingJob, rights: Rights<'_>, other: &WaitingJob) -> bool {
    let Some(user) = other.account.filter(|_| other.rank.tier() == Tier::Guaranteed) else {
        return true;
    };
    if rights.accounts[user].parent == rights.tenant {
        other.rank < job.rank && other.request.priority() <= job.request.priority()
    } else {
        // Priority counts only within a tenant.
        !rights.reclaims() || (other.rank < job.rank && !rights.would_borrow(user, &other.request))
    }
}
