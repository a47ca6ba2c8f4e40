//! Starting the jobs that have a claim on guaranteed work.
//!
//! They come after the walk, so that nobody is preempted for a job that free room would have served. A victim that
//! this very pass has placed goes back to the queue instead, and its owner hears of neither.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashMap;
use opportunistic::Class;
use resource_types::Interval;

use super::Backlog;
use super::attempt::{Means, Outcome};
use crate::cluster::{Allocation, Claim, Cluster, FAR_FUTURE, Proposal, StopCause, window};
use crate::placement::{Placement, Site, by_node};
use crate::queue::bookings::{BookedJob, heeds_heads};
use crate::queue::job::{JobKey, WaitingJob};
use crate::queue::pass::Pass;
use crate::request::{Request, Tier};
use crate::tenants::{Fit, Rights};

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
        let (job, cluster) = (&self.lists[key], &*pass.cluster);
        Proposal::best(&job.request, |request| {
            let rights = cluster.accounts()?.rights(job.account?, request, cluster.capacity())?;
            rights
                .attempts()
                .find_map(|rights| self.claim(key, request, &rights, cluster, pass.placement))
        })
    }

    /// Carries out a proposal of [`Self::find_victims`].
    pub(super) fn preempt_for(&mut self, key: JobKey, proposal: Proposal, pass: &mut Pass<'_>) {
        let (victims, job) = (proposal.victims().to_vec(), self.remove(key));
        if !pass.preempt(&job, proposal) {
            return;
        }
        let successor = job.id();
        self.note_tentative(job);
        for victim in victims {
            if let Some((job, was_taken_back)) = self.tentative.get_mut(&victim)
                && let Some(job) = job.take()
            {
                // A job that is taken back twice may be part of a circle, so it then counts as displaced.
                pass.retract(&job, successor, std::mem::replace(was_taken_back, true));
                let key = self.lists.add(job);
                self.list_among_tenants(key, pass.cluster);
            }
        }
    }

    /// Takes back the opportunistic jobs that this pass has placed and then preempted.
    pub(in crate::queue) fn take_back_borrowers(&mut self, pass: &mut Pass<'_>) {
        let Some(borrowers) = pass.borrowers.take() else { return };
        let mut running = Vec::new();
        for job in borrowers {
            if let Some(StopCause::Preempted { by }) =
                pass.cluster.job(job.id()).and_then(Allocation::stopping)
            {
                pass.retract(&job, by, false);
                self.push(job);
            } else {
                running.push(job);
            }
        }
        *pass.borrowers = Some(running);
    }

    /// Keeps a job that has been placed, in case it is preempted before the pass ends.
    pub(super) fn note_tentative(&mut self, job: WaitingJob) {
        if job.account.is_some() {
            let (kept, _) = self.tentative.entry(job.id()).or_default();
            *kept = Some(job);
        }
    }

    #[inline]
    pub(in crate::queue) fn forget_tentative(&mut self) {
        if !self.tentative.is_empty() {
            self.tentative = HashMap::new();
        }
    }

    /// One round: tries the jobs that have rights, in turn, until one leaves the backlog. Returns `None` if none does.
    fn search_in_turn(&mut self, pass: &mut Pass<'_>) -> Option<()> {
        let firsts = self.claimants.as_mut()?.begin_round(&mut self.lists, pass.cluster)?;
        if firsts.len() > 1 {
            self.turns.as_mut()?.sort(Tier::Guaranteed, pass.cluster);
        }
        let entry = |backlog: &Self, key: JobKey, cluster: &Cluster| {
            // Those that could preempt others of this round go first, so that nobody is stopped for a job that then gives way.
            let (job, is_borrowing) =
                (&backlog.lists[key], !backlog.rights(key, cluster)?.reclaims());
            let turn = backlog.turns.as_ref()?.order(job, cluster.accounts()?);
            Some(Reverse(((is_borrowing, job.request.priority(), turn), key)))
        };
        let next_hopeful = |backlog: &Self, key: JobKey, cluster: &Cluster| {
            backlog.claimants.as_ref()?.next_hopeful(
                key,
                &backlog.rights(key, cluster)?,
                &backlog.lists,
                cluster,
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
        cluster.accounts()?.rights(
            self.lists[key].account?,
            &self.lists[key].request,
            cluster.capacity(),
        )
    }

    /// `request` is that of the job, with any alternative chosen.
    fn claim(
        &self,
        key: JobKey,
        request: &Request,
        rights: &Rights<'_>,
        cluster: &Cluster,
        placement: &mut Placement,
    ) -> Option<Proposal> {
        let job = &self.lists[key];
        let (nodes, window) = (
            self.lists.lanes()[self.lists.lane_of(key)?].nodes(),
            window(cluster.now(), job.request.time_limit())?,
        );
        let charges = cluster.limit_charges(job.account?, request);
        let mut claims = self
            .bookings
            .limits()
            .heads()
            .in_the_way(Some(key), charges.filter(|_| heeds_heads(job)));
        if claims.any(|(_, claim)| {
            window.end() > claim.start && heeds(job, rights, &self.lists[claim.head], true)
        }) {
            return None;
        }
        let allowed = request.chosen().map(|_| cluster.allowed_among(request, nodes));
        let nodes = allowed.as_deref().unwrap_or(nodes);
        let is_heeded = |other: JobKey| {
            other != key
                && heeds(job, rights, &self.lists[other], self.lists[other].rank < job.rank)
        };
        let booked = |limit| {
            let heeded = self.bookings.keys().filter(|&other| is_heeded(other));
            heeded.map(|other| self.bookings.limits().charged_by(other, limit)).sum()
        };
        let has_met_tentative = Cell::new(false);
        let claim = Claim {
            request,
            rights,
            rooms_later: &|node, of_borrowers| {
                let is_ahead = |other: &BookedJob| of_borrowers && other.rank < job.rank;
                self.bookings
                    .rooms_beside(node, request, window, true, |key, other| {
                        is_ahead(other) || is_heeded(key)
                    })
                    .collect()
            },
            booked_on: &|node| self.bookings.chosen_on(node, |other, _| is_heeded(other)),
            booked: &booked,
            is_tentative: &|victim| {
                let is_tentative =
                    self.tentative.get(&victim).is_some_and(|(job, _)| job.is_some())
                        || cluster.job(victim).is_some_and(|job| job.started().is_none());
                has_met_tentative.set(has_met_tentative.get() || is_tentative);
                is_tentative
            },
        };
        // The search prefers tentative victims, and they may use up what guarantees let go without being enough.
        let proposal = cluster.try_preempt(&claim, nodes, placement).or_else(|| {
            let claim = Claim { is_tentative: &|_| false, ..claim };
            has_met_tentative.get().then(|| cluster.try_preempt(&claim, nodes, placement))?
        })?;
        if let Some(milder) =
            self.spare_those_it_outlasts(&claim, &proposal, &is_heeded, cluster, placement)
        {
            return Some(milder);
        }
        // Only a guarantee is a right to pass others for room that is free. Under `fifo` it must hold the whole job, since
        // nothing but the order keeps the other types for the head.
        let may_pass = rights.fit() == Some(Fit::Whole)
            || (rights.fit() == Some(Fit::Partly) && !self.is_fifo);
        let mut victims = proposal.victims().iter().filter_map(|&victim| cluster.job(victim));
        let has_victims = victims.any(|victim| victim.request().class() == Class::Guaranteed);
        (may_pass
            || has_victims
            || self.bookings.limits().overdraft_of(job, request, key, cluster).is_some())
        .then_some(proposal)
    }

    /// A job that keeps its victims' room after they would have ended delays the bookings that waited for them, whether or not they are
    /// stopped. Returns a proposal with fewer victims, if some stand only for that later room.
    fn spare_those_it_outlasts(
        &self,
        claim: &Claim<'_>,
        proposal: &Proposal,
        is_heeded: &dyn Fn(JobKey) -> bool,
        cluster: &Cluster,
        placement: &mut Placement,
    ) -> Option<Proposal> {
        let ends =
            proposal.victims().iter().filter_map(|&victim| cluster.job(victim)?.planned_end());
        let last = ends.max().filter(|_| !claim.rights.reclaims())?.min(FAR_FUTURE);
        let afterwards =
            Interval::new(last, window(cluster.now(), claim.request.time_limit())?.end()).ok()?;
        let clashes: HashMap<_, _> = by_node(proposal.sites())
            .filter_map(|sites| {
                Some((
                    sites[0].node(),
                    self.bookings
                        .first_clash(claim.request, sites, afterwards, |key, _| is_heeded(key))?,
                ))
            })
            .collect();
        let rooms_later = &|node, of_borrowers| {
            let mut rooms = (claim.rooms_later)(node, of_borrowers);
            rooms.retain(|(time, _)| clashes.get(&node).is_none_or(|clash| time < clash));
            rooms
        };
        let mut nodes: Vec<_> = proposal.sites().iter().map(Site::node).collect();
        nodes.dedup();
        let claim = Claim { rooms_later, booked_on: &|node| (claim.booked_on)(node), ..*claim };
        let milder =
            (!clashes.is_empty()).then(|| cluster.try_preempt(&claim, &nodes, placement))??;
        (milder.victims().len() < proposal.victims().len()).then_some(milder)
    }
}

/// Whether `job`, when it preempts with these `rights`, must leave room for the booking of `other`, which may be on nodes or on limits.
fn heeds(job: &WaitingJob, rights: &Rights<'_>, other: &WaitingJob, is_ahead: bool) -> bool {
    let Some(user) = other.account.filter(|_| other.rank.tier() == Tier::Guaranteed) else {
        return true;
    };
    if rights.accounts[user].parent == rights.tenant {
        is_ahead && other.request.priority() <= job.request.priority()
    } else if rights.outranks(user, &other.request) {
        false
    } else {
        !rights.reclaims() || (is_ahead && !rights.would_borrow(user, &other.request))
    }
}
