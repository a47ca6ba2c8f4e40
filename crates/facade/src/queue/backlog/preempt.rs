//! Starting the jobs that have a claim on guaranteed work.
//!
//! They come after the walk, so that nobody is preempted for a job that free room would have served. A victim that
//! this very pass has placed goes back to the queue instead, and its owner hears of neither.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use opportunistic::Class;
use resource_types::Time;

use super::Backlog;
use crate::cluster::{Claim, Cluster, Proposal};
use crate::placement::Placement;
use crate::queue::lists::JobKey;
use crate::queue::pass::Pass;
use crate::queue::turns::Turns;
use crate::queue::waiting::Waiting;
use crate::request::Tier;
use crate::tenants::Rights;

impl Backlog {
    /// Returns whether a job has left.
    pub(super) fn preempt(&mut self, pass: &mut Pass<'_>) -> bool {
        let mut has_started = false;
        while self.len() > 0 && self.preempts() {
            self.gather(pass.cluster);
            let Some((key, proposal)) = self.next_preemption(pass) else { break };
            let victims = proposal.victims().to_vec();
            let job = self.take(key);
            has_started = true;
            if !pass.preempt(proposal) {
                continue;
            }
            self.note_placed(job, pass.cluster);
            for victim in victims {
                if let Some(job) = self.placed.get_mut(&victim).and_then(Option::take) {
                    pass.retract(victim);
                    self.file_unvisited(job, pass.cluster);
                }
            }
        }
        has_started
    }

    /// Keeps a job that has started at once, in case it is preempted before the pass ends.
    pub(super) fn note_placed(&mut self, job: Waiting, cluster: &Cluster) {
        if self.preempts()
            && cluster.job(job.request.job()).is_some_and(|job| job.started().is_some())
        {
            self.placed.entry(job.request.job()).or_insert(Some(job));
        }
    }

    /// When the jobs that found no victims must be tried again, if that has been put off.
    pub(in crate::queue) fn next_round(&self) -> Option<Time> {
        self.turns.as_ref().filter(|_| self.len() > 0)?.claims.as_ref()?.wake
    }

    fn preempts(&self) -> bool {
        self.class == Class::Guaranteed
            && self.turns.as_ref().is_some_and(|turns| turns.claims.is_some())
    }

    /// The first job in turn that finds victims.
    fn next_preemption(&mut self, pass: &mut Pass<'_>) -> Option<(JobKey, Proposal)> {
        let (cluster, turns) = (&*pass.cluster, self.turns.as_mut()?);
        let accounts = cluster.accounts()?;
        let firsts = turns.claims.as_mut()?.firsts(&self.lists, accounts, cluster.now());
        if firsts.len() > 1 {
            turns.relist(Tier::Guaranteed, cluster);
        }
        let entry =
            |turns: &Turns, key| Reverse((turns.order(&self.lists.jobs[key].job, accounts), key));
        let mut jobs: BinaryHeap<_> = firsts.into_iter().map(|key| entry(turns, key)).collect();
        while let Some(Reverse((_, key))) = jobs.pop() {
            let filed = &self.lists.jobs[key];
            let hopeful = |turns: &Turns| turns.claims.as_ref()?.next_hopeful(key, filed, accounts);
            if hopeful(self.turns.as_ref()?) == Some(key) {
                let rights = accounts.rights(filed.job.account?, &filed.job.request)?;
                if let Some(proposal) = self.claim(key, rights, cluster, pass.placement) {
                    return Some((key, proposal));
                }
                let cost = self.lists.lanes[filed.lane].nodes.len() * (2 + cluster.jobs_per_node());
                self.turns.as_mut()?.claims.as_mut()?.fail(filed, rights.tenant, cost);
            }
            let turns = self.turns.as_ref()?;
            jobs.extend(hopeful(turns).map(|key| entry(turns, key)));
        }
        None
    }

    fn claim(
        &self,
        key: JobKey,
        rights: Rights<'_>,
        cluster: &Cluster,
        placement: &mut Placement,
    ) -> Option<Proposal> {
        let (filed, turns, accounts) =
            (&self.lists.jobs[key], self.turns.as_ref()?, rights.accounts);
        let (job, lane) = (&filed.job, &self.lists.lanes[filed.lane]);
        let is_heeded = |other: &&Waiting| {
            let Some(user) = other.account.filter(|_| other.rank.tier == Tier::Guaranteed) else {
                return true;
            };
            if accounts[user].parent == rights.tenant {
                other.rank < job.rank && other.request.priority() <= job.request.priority()
            } else {
                // A guarantee comes before a borrower's booking, and priority counts only within a tenant.
                !rights.reclaims()
                    || (other.rank < job.rank && accounts.guarantor(user, &other.request).is_some())
            }
        };
        let booked = lane.overlaps.iter().flat_map(|&lane| self.lists.lanes[lane].booked.values());
        let others =
            booked.filter(|&&other| other != key).map(|&other| &self.lists.jobs[other].job);
        let heeded =
            others.filter(is_heeded).filter_map(|other| Some((&other.request, other.hold()?)));
        let counted = |id| turns.counted_beside(job, id, accounts);
        let is_tentative = |job| self.placed.get(&job).is_some_and(Option::is_some);
        let claim = Claim {
            request: &job.request,
            rights,
            heeded: heeded.collect(),
            counted: &counted,
            is_tentative: &is_tentative,
        };
        let proposal = cluster.try_preempt(&claim, &lane.nodes, placement)?;
        // Priority is a right to victims, and none to pass others for room that is free.
        (rights.reclaims()
            || proposal
                .victims()
                .iter()
                .filter_map(|&job| cluster.job(job))
                .any(|job| job.request().class() == Class::Guaranteed))
        .then_some(proposal)
    }
}
