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
use crate::tenants::{Rights, Usage};

impl Backlog {
    /// Returns whether a job has left.
    pub(super) fn preempt(&mut self, pass: &mut Pass<'_>) -> bool {
        let mut has_started = false;
        while !pass.is_stopped && self.len() > 0 && self.preempts() {
            self.gather(pass.cluster);
            let Some((key, proposal)) = self.next_preemption(pass) else { break };
            let victims = proposal.victims().to_vec();
            let job = self.take(key);
            has_started = true;
            if !pass.preempt(proposal) {
                continue;
            }
            if victims.is_empty() {
                self.note_placed(job, pass.cluster);
            }
            for victim in victims {
                if let Some(job) = self.placed.get_mut(&victim).and_then(Option::take) {
                    pass.retract(victim);
                    self.file_unvisited(job, pass.cluster);
                }
            }
        }
        has_started
    }

    /// Keeps a job that has started at nobody's cost, in case it is preempted before the pass ends.
    pub(super) fn note_placed(&mut self, job: Waiting, cluster: &Cluster) {
        if self.preempts()
            && cluster.job(job.request.job()).is_some_and(|job| job.started().is_some())
        {
            self.placed.entry(job.request.job()).or_insert(Some(job));
        }
    }

    /// When the jobs that found no victims must be tried again, if that has been put off.
    pub(in crate::queue) fn next_round(&self) -> Option<Time> {
        self.turns.as_ref().filter(|_| self.len() > 0)?.claimants.as_ref()?.wake
    }

    pub(super) fn preempts(&self) -> bool {
        self.turns.as_ref().is_some_and(|turns| turns.claimants.is_some())
    }

    /// The first job in turn that finds victims.
    fn next_preemption(&mut self, pass: &mut Pass<'_>) -> Option<(JobKey, Proposal)> {
        let (cluster, turns) = (&*pass.cluster, self.turns.as_mut()?);
        let accounts = cluster.accounts()?;
        let firsts = turns.claimants.as_mut()?.firsts(&self.lists, accounts, cluster.now());
        if firsts.len() > 1 {
            turns.relist(Tier::Guaranteed, cluster);
        }
        let entry =
            |turns: &Turns, key| Reverse((turns.order(&self.lists.jobs[key].job, accounts), key));
        let mut jobs: BinaryHeap<_> = firsts.into_iter().map(|key| entry(turns, key)).collect();
        while let Some(Reverse((_, key))) = jobs.pop() {
            let filed = &self.lists.jobs[key];
            let hopeful =
                |turns: &Turns| turns.claimants.as_ref()?.next_hopeful(key, filed, accounts);
            if hopeful(self.turns.as_ref()?) == Some(key) {
                let rights = accounts.rights(filed.job.account?, &filed.job.request)?;
                // Its own tenant's victims might only reclaim from the borrowers in turn.
                let mut attempts = rights.without_priority().into_iter().chain([rights]);
                if let Some(proposal) =
                    attempts.find_map(|rights| self.claim(key, rights, cluster, pass.placement))
                {
                    let claimants = self.turns.as_mut()?.claimants.as_mut()?;
                    for user in jobs
                        .iter()
                        .filter_map(|Reverse((_, key))| self.lists.jobs[*key].job.account)
                    {
                        claimants.suspect(accounts[user].parent);
                    }
                    return Some((key, proposal));
                }
                let cost = self.lists.lanes[filed.lane].nodes.len() * (2 + cluster.jobs_per_node());
                self.turns.as_mut()?.claimants.as_mut()?.fail(filed, rights.tenant, cost);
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
        let (filed, accounts) = (&self.lists.jobs[key], rights.accounts);
        let (job, lane) = (&filed.job, &self.lists.lanes[filed.lane]);
        let is_heeded = |other: &&Waiting| {
            let Some(user) = other.account.filter(|_| other.rank.tier == Tier::Guaranteed) else {
                return true;
            };
            if accounts[user].parent == rights.tenant {
                other.rank < job.rank && other.request.priority() <= job.request.priority()
            } else {
                // Priority counts only within a tenant.
                !rights.reclaims()
                    || (other.rank < job.rank && !rights.would_borrow(user, &other.request))
            }
        };
        let is_limited = accounts.limits(rights.tenant).next().is_some();
        let lanes = self.lists.lanes.iter().enumerate();
        let lanes = lanes.filter(|(number, _)| is_limited || lane.overlaps.contains(number));
        let others =
            lanes.flat_map(|(_, lane)| lane.booked.values()).filter(|&&other| other != key);
        let heeded: Vec<_> =
            others.map(|&other| &self.lists.jobs[other].job).filter(is_heeded).collect();
        let booked = |id| {
            let mut usage = Usage::default();
            for other in heeded
                .iter()
                .filter(|other| other.account.is_some_and(|user| accounts.is_under(user, id)))
            {
                usage.add(&other.request.total());
            }
            usage
        };
        let claim = Claim {
            request: &job.request,
            rights,
            heeded: heeded
                .iter()
                .filter_map(|other| Some((&other.request, other.hold()?)))
                .collect(),
            booked: &booked,
            is_tentative: &|job| self.placed.get(&job).is_some_and(Option::is_some),
        };
        let proposal = cluster.try_preempt(&claim, &lane.nodes, placement).or_else(|| {
            // Its parts are sited before guarantees are heeded, and may have been drawn to a victim that uses them up.
            let is_misled = job.request.parts().len() > 1 && !self.placed.is_empty();
            is_misled.then(|| {
                cluster.try_preempt(
                    &Claim { is_tentative: &|_| false, ..claim },
                    &lane.nodes,
                    placement,
                )
            })?
        })?;
        // Priority is a right to victims and to room under a limit, and none to pass others for room that is free.
        let mut victims = proposal.victims().iter().filter_map(|&job| cluster.job(job));
        let has_victims = victims.any(|job| job.request().class() == Class::Guaranteed);
        (rights.reclaims() || has_victims || self.is_over_limit(job, cluster)).then_some(proposal)
    }
}
