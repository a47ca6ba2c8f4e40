//! The part of a walk that serves the jobs which await a turn.
//!
//! The next to start or be booked is the first in turn that can be. Going through the tenants finds it at once when
//! many jobs can, and going through the shapes that fit does when few can. Both are tried with a growing budget.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashMap;
use opportunistic::NodeId;
use resource_types::Span;

use super::Backlog;
use super::wake::compare_to_range;
use crate::cluster::{Cluster, window};
use crate::queue::lists::{JobKey, Shortest};
use crate::queue::pass::Pass;
use crate::queue::waiting::{Rank, Standing};
use crate::request::Tier;

const FIRST_BUDGET: usize = 4;

/// Going through the shapes gets the larger budget, as it need not sort the tenants when it finds one job or none.
const SHAPES_PER_JOB: usize = 4;

/// For each group, the shortest limit with which it has been refused. Room only shrinks while turns are taken.
type Refused = HashMap<usize, Span>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Started,
    Booked(JobKey),
    Passed,
    /// Nobody may go on.
    Over,
}

impl Backlog {
    /// Returns the jobs of reservations that it has booked.
    pub(super) fn take_turns(&mut self, tier: Tier, pass: &mut Pass<'_>) -> Vec<JobKey> {
        let (mut refused, mut booked) = (Refused::new(), Vec::new());
        while !pass.is_stopped {
            let known = self.freed_groups.len();
            self.settle_turns(pass.cluster);
            for group in &self.freed_groups[known..] {
                refused.remove(group);
            }
            match self.take_one_turn(tier, &mut refused, pass) {
                Outcome::Booked(key) if tier == Tier::Reserved => booked.push(key),
                Outcome::Started | Outcome::Booked(_) => {}
                Outcome::Passed | Outcome::Over => break,
            }
        }
        let (jobs, groups) = (&mut self.lists.jobs, &mut self.lists.groups);
        self.unvisited.retain(|&key| {
            jobs.get_mut(key).is_some_and(|filed| {
                filed.tries_every_node &= filed.job.rank.tier != tier;
                filed.tries_every_node
            })
        });
        self.freed_groups.retain(|&group| {
            groups[group].is_freed = groups[group].sample.tier() != tier;
            groups[group].is_freed
        });
        // A search that may succeed at any time is only spared for the rest of these turns.
        for &group in refused.keys() {
            groups[group].nowhere.take_if(|(_, retry)| *retry <= pass.cluster.now());
        }
        booked
    }

    fn take_one_turn(&mut self, tier: Tier, refused: &mut Refused, pass: &mut Pass<'_>) -> Outcome {
        let mut budget = FIRST_BUDGET;
        while self.turns.as_ref().is_some_and(|turns| turns.awaiting(tier) > 0) {
            if let Some(jobs) =
                self.find_by_shape(tier, SHAPES_PER_JOB * budget, refused, pass.cluster)
            {
                return self.try_first_of(jobs, tier, refused, pass);
            }
            let Some(turns) = &mut self.turns else { break };
            turns.relist(tier, pass.cluster);
            let jobs: Vec<_> = turns.in_turn(tier).take(budget).collect();
            for &key in &jobs {
                match self.try_in_turn(key, refused, pass) {
                    Outcome::Passed => {}
                    outcome => return outcome,
                }
            }
            if jobs.len() < budget {
                break;
            }
            budget *= 4;
        }
        Outcome::Over
    }

    /// Tries `jobs` in turn. Each stands for the later ones of its user and shape.
    fn try_first_of(
        &mut self,
        mut jobs: Vec<JobKey>,
        tier: Tier,
        refused: &mut Refused,
        pass: &mut Pass<'_>,
    ) -> Outcome {
        jobs.sort_unstable();
        jobs.dedup();
        // A lone job and those that it stands for are in order of rank, whatever the shares.
        if let Some(turns) = self.turns.as_mut().filter(|_| jobs.len() > 1) {
            turns.relist(tier, pass.cluster);
        }
        let entry = |backlog: &Self, key: JobKey, cluster: &Cluster| {
            let order =
                backlog.turns.as_ref()?.order(&backlog.lists.jobs[key].job, cluster.accounts()?);
            Some(Reverse((order, key)))
        };
        let mut jobs: BinaryHeap<_> =
            jobs.into_iter().filter_map(|key| entry(self, key, pass.cluster)).collect();
        while let Some(Reverse(((.., rank), key))) = jobs.pop() {
            match self.try_in_turn(key, refused, pass) {
                Outcome::Passed => {}
                outcome => return outcome,
            }
            let range = (&rank, Some(&rank.next_user()));
            let next = self.next_hopeful(self.lists.jobs[key].group, range, refused, pass.cluster);
            jobs.extend(next.and_then(|(_, key)| entry(self, key, pass.cluster)));
        }
        Outcome::Over
    }

    /// Starts a job if it can, and otherwise books it if it may.
    fn try_in_turn(&mut self, key: JobKey, refused: &mut Refused, pass: &mut Pass<'_>) -> Outcome {
        let is_new = std::mem::take(&mut self.lists.jobs[key].tries_every_node);
        let filed = &self.lists.jobs[key];
        let (job, group, limit) = (&filed.job, filed.group, filed.job.request.time_limit());
        if self.is_over_limit(job, pass.cluster) {
            return Outcome::Passed;
        } else if self.is_in_order {
            let Some(proposal) = pass.cluster.try_propose(&job.request, pass.placement) else {
                return Outcome::Over;
            };
            self.start(key, proposal, pass);
            return Outcome::Started;
        }
        let may_book = self.bookable(group, pass.cluster).is_some_and(|allows| allows(limit));
        if is_new || refused.get(&group).is_none_or(|&refused| limit < refused) {
            let usable = self.usable(group).filter(|_| !is_new && !may_book);
            let rank = Rank::next_turn(job.rank.tier);
            if let Some(proposal) = self.propose(&job.request, &rank, usable, pass) {
                self.start(key, proposal, pass);
                return Outcome::Started;
            }
            note_refusal(refused, group, limit);
        }
        if !may_book {
            return Outcome::Passed;
        }
        let booking = self.search(key, pass.cluster);
        if let Standing::Nowhere { retry } = booking {
            self.lists.groups[group].nowhere = Some((limit, retry));
            return Outcome::Passed;
        }
        self.last_turn += 1;
        let key = self.give_turn(key, Some(self.last_turn), pass.cluster);
        self.lists.jobs[key].tries_every_node = false;
        self.settle(key, booking, false, pass);
        if self.lists.jobs.contains_key(key) { Outcome::Booked(key) } else { Outcome::Started }
    }

    /// The jobs that have not been tried, and for each user and shape the first that may start or be booked. `None` if
    /// finding them takes more steps than `budget`.
    fn find_by_shape(
        &mut self,
        tier: Tier,
        mut budget: usize,
        refused: &mut Refused,
        cluster: &Cluster,
    ) -> Option<Vec<JobKey>> {
        let (mut found, mut position) = (Vec::new(), 0);
        while let Some(&key) = self.unvisited.get(position) {
            let Some(filed) = self.lists.jobs.get(key).filter(|filed| filed.tries_every_node)
            else {
                self.unvisited.swap_remove(position);
                continue;
            };
            found.extend((filed.job.rank.tier == tier).then_some(key));
            (budget, position) = (budget.checked_sub(1)?, position + 1);
        }
        let first = Rank::next_turn(tier);
        let mut search = |group: usize| {
            let mut after = first.clone();
            budget = budget.checked_sub(1)?;
            while let Some((rank, key)) = self.next_hopeful(group, (&after, None), refused, cluster)
            {
                found.extend(
                    (!self.is_over_limit(&self.lists.jobs[key].job, cluster)).then_some(key),
                );
                (budget, after) = (budget.checked_sub(1)?, rank.next_user());
            }
            Some(())
        };
        for &group in self
            .freed_groups
            .iter()
            .filter(|&&group| self.lists.groups[group].sample.tier() == tier)
        {
            search(group)?;
        }
        let all = self.is_in_order.then_some(0..self.lists.lanes.len());
        for number in all.into_iter().flatten().chain(self.included.iter().copied()) {
            let lane = &self.lists.lanes[number];
            if lane
                .jobs
                .last_key_value()
                .is_none_or(|(last, _)| last.tier != tier || !last.awaits_turn())
            {
                continue;
            }
            let (takes_any, mut after) =
                (self.is_in_order || self.may_book(number, &first), Rank::FRONT);
            while let Some((rank, group)) = {
                let range = |rank: &Rank| compare_to_range(rank, (&after, None));
                if takes_any {
                    lane.groups.find(|(rank, _)| range(rank), |_| true).cloned()
                } else {
                    self.find_group(number, range, &first, 0, cluster)
                }
            } {
                search(group)?;
                after = rank;
            }
        }
        Some(found)
    }

    /// The group's first job in `range` that may be booked or passes the quick test.
    fn next_hopeful(
        &self,
        number: usize,
        range: (&Rank, Option<&Rank>),
        refused: &mut Refused,
        cluster: &Cluster,
    ) -> Option<(Rank, JobKey)> {
        let group = &self.lists.groups[number];
        let (bookable, rank) =
            (self.bookable(number, cluster), Rank::next_turn(group.sample.tier()));
        if bookable.is_none() && !cluster.has_amounts_for(&group.sample) {
            return None;
        }
        let mut admitted = None;
        let is_hopeful = |&Shortest(limit): &Shortest| {
            if bookable.is_some_and(|allows| allows(limit)) || Some(limit) <= admitted {
                return true;
            } else if refused.get(&number).is_some_and(|&refused| limit >= refused) {
                return false;
            }
            let may_start =
                |window| self.may_start(&group.sample, window, &rank, self.usable(number), cluster);
            if window(cluster.now(), limit).is_some_and(may_start) {
                admitted = Some(limit);
            } else {
                note_refusal(refused, number, limit);
            }
            Some(limit) <= admitted
        };
        group.jobs.find(|(rank, _)| compare_to_range(rank, range), is_hopeful).cloned()
    }

    /// `None` if the depth allows no booking; otherwise a test of a job's limit. Under `fifo` every job is worth a try.
    fn bookable(
        &self,
        number: usize,
        cluster: &Cluster,
    ) -> Option<impl Fn(Span) -> bool + Copy + use<>> {
        let group = &self.lists.groups[number];
        let nowhere = group.nowhere.filter(|&(_, retry)| retry >= cluster.now());
        (self.is_in_order || self.may_book(group.lane, &Rank::next_turn(group.sample.tier())))
            .then_some(move |limit| nowhere.is_none_or(|(shortest, _)| limit < shortest))
    }

    /// The only nodes that can let a job of the group start which has been tried before; `None` if any can.
    fn usable(&self, number: usize) -> Option<&[NodeId]> {
        let group = &self.lists.groups[number];
        self.lists.lanes[group.lane].usable().filter(|_| !group.is_freed)
    }
}

fn note_refusal(refused: &mut Refused, group: usize, limit: Span) {
    refused.entry(group).and_modify(|known| *known = limit.min(*known)).or_insert(limit);
}
