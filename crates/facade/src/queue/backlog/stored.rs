//! What a backlog has noted for its next walk, so that a restored one takes the same walk.

use opportunistic::NodeId;
use resource_types::Time;
use serde::{Deserialize, Serialize};

use super::{Backlog, Rule, Seen};
use crate::cluster::Cluster;
use crate::queue::lists::{JobKey, Lane};
use crate::queue::turns::Rounds;
use crate::queue::waiting::{Standing, Waiting};
use crate::request::JobId;

/// How far a job has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::queue) enum Progress {
    /// No walk has seen it.
    New,
    /// It must be tried on all its nodes.
    Untried,
    Tried,
    /// Its booking is [deferred](super::defer).
    Deferred,
    /// Its booking must be checked before it counts.
    Lifted,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::queue) struct Pending {
    /// The time of the last walk, and from when reservations may admit other jobs than then.
    last_walk: Option<(Time, Option<Time>)>,
    /// The nodes that have gained room, and until when that was expected to be held.
    freed: Vec<(NodeId, Time)>,
    vacated: Vec<NodeId>,
    has_gained_all: bool,
    has_intruders: bool,
    /// Whether jobs may have missed their reservations.
    is_unchecked: bool,
    /// A job of each lane that must be walked because another has left.
    to_walk: Vec<JobId>,
    /// A job of each lane whose deeper bookings have been put off, and for how many walks.
    shallow: Vec<(JobId, u32)>,
    rounds: Option<Rounds>,
}

impl Backlog {
    /// A copy that has taken in the cluster's news, as the next walk would first.
    pub(in crate::queue) fn caught_up(&self, cluster: &Cluster) -> Self {
        let mut copy = self.clone();
        copy.catch_up_between_passes(cluster);
        copy.settle_turns(cluster);
        copy
    }

    pub(in crate::queue) fn progress(&self, job: &Waiting) -> Progress {
        match self.lists.key(job.request.job()).map(|key| &self.lists.jobs[key]) {
            None => Progress::New,
            Some(filed) if filed.is_deferred => Progress::Deferred,
            Some(filed) if filed.job.booking.is_some() && !filed.is_entered => Progress::Lifted,
            // Where nobody is booked, another try changes nothing, and spares noting what others' bookings held back.
            Some(filed) if filed.tries_every_node || self.rule == Rule::Nobody => Progress::Untried,
            Some(filed) if self.lists.groups[filed.group].is_freed && job.rank.awaits_turn() => {
                Progress::Untried
            }
            Some(_) => Progress::Tried,
        }
    }

    pub(in crate::queue) fn pending(&self, cluster: &Cluster) -> Pending {
        let lanes = &self.lists.lanes;
        let first =
            |lane: &Lane| Some(self.lists.jobs[*lane.jobs.first_key_value()?.1].job.request.job());
        let reached = |&number: &usize| match &lanes[number] {
            lane if lane.jobs.is_empty() && self.rule != Rule::Nobody => lane.overlaps.clone(),
            _ => vec![number],
        };
        let shallow = lanes.iter().filter(|lane| lane.is_shallow);
        let claimants = self.turns.as_ref().and_then(|turns| turns.claimants.as_ref());
        let has_plans = self.has_plans();
        Pending {
            last_walk: self
                .seen
                .filter(|_| has_plans)
                .map(|seen| (seen.time, seen.reservation_change)),
            freed: sorted(self.news.freed.iter().copied().filter(|_| has_plans)),
            vacated: sorted(self.vacated.iter().copied().filter(|_| has_plans)),
            has_gained_all: has_plans && self.has_gained_all,
            has_intruders: has_plans && self.news.has_intruders,
            is_unchecked: self.is_unchecked,
            to_walk: sorted(
                self.left.iter().flat_map(reached).filter_map(|number| first(&lanes[number])),
            ),
            shallow: sorted(shallow.filter_map(|lane| {
                Some((first(lane)?, lane.shallow_walks.try_into().unwrap_or(u32::MAX)))
            })),
            rounds: claimants
                .zip(cluster.accounts())
                .map(|(claimants, accounts)| claimants.save(&self.lists, accounts)),
        }
    }

    /// Fills a new backlog. With nothing `pending`, every job is new to it.
    pub(in crate::queue) fn restore(
        &mut self,
        jobs: Vec<(Waiting, Progress)>,
        pending: Option<Pending>,
        cluster: &Cluster,
    ) {
        self.follow_tenants(cluster);
        let last_walk = pending.as_ref().and_then(|pending| pending.last_walk);
        let last_walk = last_walk.filter(|_| self.turns.is_some() || !self.is_in_order);
        if last_walk.is_some() {
            self.follow_cluster(cluster);
        }
        let (mut filed, mut has_intruders) = (Vec::new(), false);
        for (mut job, mut progress) in jobs {
            let turn =
                job.rank.turn().filter(|_| self.turns.is_some() && self.rule != Rule::Nobody);
            let user =
                cluster.accounts().and_then(|accounts| accounts.find_user(job.request.owner()));
            job.rank.set_turn(turn);
            self.last_turn = self.last_turn.max(turn.unwrap_or(0));
            if last_walk.is_none()
                || (self.turns.is_some()
                    && (user.is_none() || (turn.is_none() && job.booking.is_some())))
            {
                progress = Progress::New;
            }
            job.account = user.filter(|_| turn.is_some() || progress != Progress::New);
            if progress == Progress::New {
                has_intruders |= job.booking.is_some();
                self.push(job);
                continue;
            } else if let Some(user) = user.filter(|_| turn.is_none()) {
                job.rank.await_turn(user);
            }
            filed.push((self.file(job, cluster), progress));
        }
        self.news.has_intruders = has_intruders;
        let Some(pending) = pending else { return };
        if let Some((time, reservation_change)) = last_walk {
            self.seen = self.seen.map(|seen| Seen { time, reservation_change, ..seen });
            self.take_up(&pending, filed, cluster);
        }
        self.settle_turns(cluster);
        let claimants = self.turns.as_mut().and_then(|turns| turns.claimants.as_mut());
        if let (Some(claimants), Some(rounds), Some(accounts)) =
            (claimants, pending.rounds, cluster.accounts())
        {
            claimants.restore(rounds, &self.lists, accounts);
        }
    }

    fn take_up(
        &mut self,
        pending: &Pending,
        mut filed: Vec<(JobKey, Progress)>,
        cluster: &Cluster,
    ) {
        let lane_of = |backlog: &Self, job| Some(backlog.lists.jobs[backlog.lists.key(job)?].lane);
        (self.has_gained_all, self.is_unchecked) = (pending.has_gained_all, pending.is_unchecked);
        self.news.has_intruders |= pending.has_intruders;
        self.news.freed.clone_from(&pending.freed);
        self.vacated.clone_from(&pending.vacated);
        self.left = pending.to_walk.iter().filter_map(|&job| lane_of(self, job)).collect();
        for &(job, walks) in if self.is_deep() { &pending.shallow[..] } else { &[] } {
            if let Some(lane) = lane_of(self, job).map(|lane| &mut self.lists.lanes[lane]) {
                (lane.is_shallow, lane.shallow_walks) = (true, (walks as usize).max(1));
            }
        }
        filed.sort_by_key(|&(key, _)| self.lists.jobs[key].job.hold().map(|hold| hold.start));
        for (key, progress) in filed {
            let filed = &mut self.lists.jobs[key];
            filed.tries_every_node = matches!(progress, Progress::Untried | Progress::Lifted);
            if filed.tries_every_node && self.turns.is_some() {
                self.unvisited.push(key);
            }
            match &mut filed.job.booking {
                Some(_)
                    if progress == Progress::Deferred
                        && self.lists.lanes[filed.lane].is_shallow =>
                {
                    self.defer(key);
                }
                Some(_) if progress == Progress::Lifted => self.news.has_intruders = true,
                Some(Standing::Booked(hold)) => {
                    match self.future.hold_at(cluster, &filed.job.request, hold.start, &hold.sites)
                    {
                        Some(checked) => {
                            *hold = checked;
                            self.enter(key);
                        }
                        None => self.news.has_intruders = true,
                    }
                }
                _ => self.enter(key),
            }
        }
    }
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}
