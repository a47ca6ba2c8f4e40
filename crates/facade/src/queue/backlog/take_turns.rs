//! The part of a walk that serves the jobs which await a turn.
//!
//! The next to start or be booked is the first in turn that can be. Going through the tenants finds it at once when
//! many jobs can, and going through the shapes that fit does when few can. Both are tried with a growing budget.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashMap;
use resource_types::{Span, Time};

use super::Backlog;
use super::attempt::{Means, Outcome};
use crate::cluster::Cluster;
use crate::queue::job::JobKey;
use crate::queue::lists::{GroupId, LaneId};
use crate::queue::pass::Pass;
use crate::queue::rank::Rank;
use crate::request::Tier;

const FIRST_BUDGET: usize = 4;

/// Going through the shapes gets the larger budget, as it need not sort the tenants when it finds one job or none.
const SHAPES_PER_JOB: usize = 4;

/// For each group, the shortest time limit with which it has been refused room. Room only shrinks while turns are taken.
type Refused = HashMap<GroupId, Span>;

/// What has come of offering the next turn to one job or several.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Offer {
    /// A job has left the backlog.
    Taken,
    Booked(JobKey),
    /// The turn passes on to the next job.
    Declined,
    /// Nobody else may be offered it.
    Closed,
}

impl Backlog {
    /// Under `fifo`, starts the jobs in turn until one does not fit.
    pub(super) fn serve_fifo_turns(&mut self, pass: &mut Pass<'_>) {
        self.gather_news(pass.cluster);
        self.take_turns(self.ordinary_tier(), pass);
        self.wakeups.forget_room();
    }

    /// Gives out turns in `tier` for as long as a job takes one. Returns the jobs of reservations that it has booked.
    pub(super) fn take_turns(&mut self, tier: Tier, pass: &mut Pass<'_>) -> Vec<JobKey> {
        let (mut refused, mut booked) = (Refused::new(), Vec::new());
        while !pass.is_stopped {
            self.settle_turns(pass.cluster, |group| _ = refused.remove(&group));
            self.settle_heads(pass.cluster, |group| _ = refused.remove(&group));
            match self.offer_turn(tier, &mut refused, pass) {
                Offer::Booked(key) if tier == Tier::Reserved => booked.push(key),
                Offer::Taken | Offer::Booked(_) => {}
                Offer::Declined | Offer::Closed => break,
            }
        }
        let lists = &self.lists;
        self.wakeups.retain(
            |key| lists[key].rank.tier() != tier,
            |group| lists.group(group).sample().tier() != tier,
        );
        booked
    }

    fn offer_turn(&mut self, tier: Tier, refused: &mut Refused, pass: &mut Pass<'_>) -> Offer {
        let mut budget = FIRST_BUDGET;
        while self.turns.as_ref().is_some_and(|turns| turns.has_awaiting(tier)) {
            if let Some(jobs) =
                self.find_by_shape(tier, SHAPES_PER_JOB * budget, refused, pass.cluster)
            {
                return self.offer_to_first_of(jobs, tier, refused, pass);
            }
            let Some(turns) = &mut self.turns else { break };
            turns.sort(tier, pass.cluster);
            let jobs: Vec<_> = turns.in_turn(tier).take(budget).collect();
            for &key in &jobs {
                match self.offer_to(key, refused, pass) {
                    Offer::Declined => {}
                    offer => return offer,
                }
            }
            if jobs.len() < budget {
                break;
            }
            budget *= 4;
        }
        Offer::Closed
    }

    /// Offers the turn to `jobs` in the tenants' order. Each stands for the later ones of its user and group.
    fn offer_to_first_of(
        &mut self,
        mut jobs: Vec<JobKey>,
        tier: Tier,
        refused: &mut Refused,
        pass: &mut Pass<'_>,
    ) -> Offer {
        jobs.sort_unstable();
        jobs.dedup();
        // A lone job and those that it stands for are in order of rank, whatever the shares.
        if let Some(turns) = self.turns.as_mut().filter(|_| jobs.len() > 1) {
            turns.sort(tier, pass.cluster);
        }
        let entry = |backlog: &Self, key: JobKey, cluster: &Cluster| {
            Some(Reverse((
                backlog.turns.as_ref()?.order(&backlog.lists[key], cluster.accounts()?),
                key,
            )))
        };
        let mut jobs: BinaryHeap<_> =
            jobs.into_iter().filter_map(|key| entry(self, key, pass.cluster)).collect();
        while let Some(Reverse(((.., rank), key))) = jobs.pop() {
            match self.offer_to(key, refused, pass) {
                Offer::Declined => {}
                offer => return offer,
            }
            let next = self
                .lists
                .group_of(key)
                .and_then(|group| self.next_admitted(group, key, &rank, refused, pass.cluster));
            jobs.extend(next.and_then(|key| entry(self, key, pass.cluster)));
        }
        Offer::Closed
    }

    fn offer_to(&mut self, key: JobKey, refused: &mut Refused, pass: &mut Pass<'_>) -> Offer {
        let (limit, Some(group)) = (self.lists[key].request.time_limit(), self.lists.group_of(key))
        else {
            return Offer::Declined;
        };
        let is_known_to_fail = refused.get(&group).is_some_and(|&refused| limit >= refused)
            && !self.wakeups.has_job(key)
            && !self.bookable(group).is_some_and(|allows| allows(limit));
        if is_known_to_fail {
            return Offer::Declined;
        }
        match self.attempt(key, if self.is_fifo { Means::FreeRoom } else { Means::Backfill }, pass)
        {
            Outcome::Started | Outcome::Held => Offer::Taken,
            Outcome::Booked => Offer::Booked(key),
            Outcome::WaitsForLimit => Offer::Declined,
            Outcome::WaitsForRoom if self.is_fifo => Offer::Closed,
            Outcome::WaitsForRoom => {
                note_refusal(refused, group, limit);
                Offer::Declined
            }
        }
    }

    /// The woken jobs, and for each user and group the first that may start or be booked. `None` if finding them takes
    /// more steps than `budget`.
    fn find_by_shape(
        &self,
        tier: Tier,
        budget: usize,
        refused: &mut Refused,
        cluster: &Cluster,
    ) -> Option<Vec<JobKey>> {
        let mut budget = budget.checked_sub(self.wakeups.jobs().len())?;
        let is_awaiting = |rank: &Rank| rank.tier() == tier && rank.awaits_turn();
        let mut found: Vec<_> =
            self.wakeups.jobs().filter(|&key| is_awaiting(&self.lists[key].rank)).collect();
        let first = Rank::next_turn(tier);
        let mut search = |group: GroupId| {
            let mut after = first.clone();
            budget = budget.checked_sub(1)?;
            while let Some((rank, key)) =
                self.next_hopeful(group, &after, None, Span::MAX, refused, cluster)
            {
                (budget, after) = (budget.checked_sub(1)?, rank.next_user());
                if self
                    .turns
                    .as_ref()
                    .zip(self.lists[key].account)
                    .is_some_and(|(turns, user)| turns.is_blocked(user, tier))
                {
                    continue;
                }
                if self.is_over_limit(key, cluster) {
                    found.extend(self.next_admitted(group, key, &rank, refused, cluster));
                } else {
                    found.push(key);
                }
                // A head is allowed more than the jobs ahead of it.
                let head = self.lists[key]
                    .account
                    .and_then(|user| self.bookings.limits().heads().of(user));
                found.extend(head.filter(|&head| {
                    self.lists.group_of(head) == Some(group)
                        && self.lists[head].rank > rank
                        && !self.is_over_limit(head, cluster)
                }));
            }
            Some(())
        };
        for group in
            self.wakeups.groups().filter(|&group| self.lists.group(group).sample().tier() == tier)
        {
            search(group)?;
        }
        let all = 0..if self.is_fifo { self.lists.lanes().len() } else { 0 };
        let has_awaiting =
            |&lane: &LaneId| self.lists.in_lane(lane).last().is_some_and(is_awaiting);
        for lane in all.chain(self.walk.included().iter().copied()).filter(has_awaiting) {
            let takes_any =
                self.is_fifo || self.bookings.may_book(lane, &first, self.lists.lanes());
            let next_group = |after: &Rank| {
                let range = |rank: &Rank| rank.cmp_to_range(after, None);
                if takes_any {
                    self.lists.find_group(lane, range, |_| true)
                } else {
                    self.offers(cluster).find_group(lane, range, &first, self.walk.usable(lane))
                }
            };
            for (_, group) in
                std::iter::successors(next_group(&Rank::FRONT), |(rank, _)| next_group(rank))
            {
                search(group)?;
            }
        }
        Some(found)
    }

    /// The next hopeful job of the same user and group as `key`, which is at `rank`, that is short enough for their limits.
    fn next_admitted(
        &self,
        group: GroupId,
        key: JobKey,
        rank: &Rank,
        refused: &mut Refused,
        cluster: &Cluster,
    ) -> Option<JobKey> {
        let longest = match self.bookings.limits().allowance(&self.lists[key], None, cluster) {
            Time::MAX => Span::MAX,
            end if end > cluster.now() => end.saturating_since(cluster.now()),
            _ => return None,
        };
        self.next_hopeful(group, rank, Some(&rank.next_user()), longest, refused, cluster)
            .map(|(_, key)| key)
    }

    /// The group's first job behind `after`, and up to `last`, that may be booked or passes the quick test. If limits let only jobs
    /// up to some `longest` time start, none may be booked.
    fn next_hopeful(
        &self,
        id: GroupId,
        after: &Rank,
        last: Option<&Rank>,
        longest: Span,
        refused: &mut Refused,
        cluster: &Cluster,
    ) -> Option<(Rank, JobKey)> {
        let (group, bookable) =
            (self.lists.group(id), self.bookable(id).filter(|_| longest == Span::MAX));
        if bookable.is_none() && !cluster.has_amounts_for(group.sample()) {
            return None;
        }
        let (rank, mut longest_admitted) = (Rank::next_turn(group.sample().tier()), None);
        let is_hopeful = |limit| {
            if bookable.is_some_and(|allows| allows(limit)) || Some(limit) <= longest_admitted {
                return true;
            } else if limit > longest || refused.get(&id).is_some_and(|&refused| limit >= refused) {
                return false;
            }
            let usable = self.walk.usable(group.lane()).filter(|_| !self.wakeups.has_group(id));
            if self.offers(cluster).may_start(group.sample(), limit, &rank, usable) {
                longest_admitted = Some(limit);
            } else {
                note_refusal(refused, id, limit);
            }
            Some(limit) <= longest_admitted
        };
        group.find(|rank| rank.cmp_to_range(after, last), is_hopeful)
    }

    /// A test of whether a job of the group with some time limit may be booked, or `None` if the depth allows no booking.
    /// Under `fifo` every job passes, since the head must be found even if it does not fit.
    fn bookable(&self, id: GroupId) -> Option<impl Fn(Span) -> bool + Copy + use<>> {
        let group = self.lists.group(id);
        let next_turn = Rank::next_turn(group.sample().tier());
        let is_open =
            self.is_fifo || self.bookings.may_book(group.lane(), &next_turn, self.lists.lanes());
        let unbookable = is_open.then(|| self.bookings.unbookable_from(id))?;
        Some(move |limit| unbookable.is_none_or(|shortest| limit < shortest))
    }
}

fn note_refusal(refused: &mut Refused, group: GroupId, limit: Span) {
    refused.entry(group).and_modify(|known| *known = limit.min(*known)).or_insert(limit);
}
