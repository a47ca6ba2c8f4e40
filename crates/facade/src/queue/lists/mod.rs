//! The jobs of one backlog, and the indexes that say who could use some room.
//!
//! A job comes as an *arrival*. If a pass leaves it waiting, it is *listed*: in its [lane](lanes), and there in the
//! *group* of the jobs that differ from it only in their time limits.

mod by_rank;
mod crowd;
mod lanes;
mod summaries;

use std::cmp::Ordering;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::ops::Index;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use opportunistic::NodeId;
use resource_types::{Span, Time};
use slotmap::SlotMap;

pub(super) use self::by_rank::ByRank;
use self::crowd::FEW_LANES;
pub(super) use self::crowd::{Crowds, Footprint};
pub(super) use self::lanes::{LaneId, Lanes};
pub(super) use self::summaries::{Shortest, Smallest};
use super::job::{JobKey, LimitTurn, Vigil, WaitingJob};
use super::rank::Rank;
use crate::cluster::Cluster;
use crate::journal::Digest;
use crate::request::{JobId, Request, Sharing};
use crate::tenants::AccountId;
use crate::treap::Treap;

/// Empty lanes and groups are kept for the next job of their kind, up to so many more than twice the jobs.
const SPARE_LANES: usize = 64;
const SPARE_GROUPS: usize = 8192;

/// The position of a group. It lasts until the wait lists are rebuilt.
pub(super) type GroupId = usize;

#[derive(Debug, Clone, Default)]
pub(super) struct WaitLists {
    /// Each job, with its group if it is listed.
    jobs: SlotMap<JobKey, (WaitingJob, Option<GroupId>)>,
    keys: HashMap<JobId, JobKey>,
    arrivals: ByRank,
    lanes: Lanes,
    /// `None` until a job has come for a crowd.
    crowds: Option<Box<Crowds>>,
    may_crowd: bool,
    /// Stands for the nodes that the lanes were made for.
    membership: Option<Digest>,
    by_lane: Vec<LaneList>,
    groups: Vec<Group>,
    /// Finds a group by the shape of its sample.
    group_ids: HashTable<GroupId>,
    hasher: DefaultHashBuilder,
    /// The listed jobs of reservations that have not yet had room for them, by group and time limit.
    not_owed: BTreeMap<(GroupId, Span), BTreeSet<JobKey>>,
    /// The jobs that are booked behind jobs with no limit, by when those bookings lapse.
    lapses: BTreeSet<(Time, JobKey)>,
    /// How many listed jobs may not preempt.
    never_preempting: usize,
    /// Whether a job has come that keeps its nodes to its user, and whether each group has since been made of one user's jobs.
    has_nodes_for_users: bool,
    tells_users_apart: bool,
}

#[derive(Debug, Clone, Default)]
struct LaneList {
    jobs: ByRank,
    /// The lane's groups that have jobs, in the order of their first jobs.
    groups: Treap<(Rank, GroupId), Smallest>,
}

#[derive(Debug, Clone)]
pub(super) struct Group {
    /// Any one of its jobs, without the counters that it charges unless they all do.
    sample: Request,
    lane: LaneId,
    jobs: Treap<(Rank, JobKey), Shortest>,
    /// The rank of its first job and its shortest limit, under which its lane lists it.
    head: Option<(Rank, Span)>,
}

impl WaitLists {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }

    #[inline]
    pub(super) fn has_listed(&self) -> bool {
        self.jobs.len() > self.arrivals.len()
    }

    #[inline]
    pub(super) fn has_never_preempting(&self) -> bool {
        self.never_preempting > 0
    }

    #[inline]
    pub(super) fn key(&self, id: JobId) -> Option<JobKey> {
        self.keys.get(&id).copied()
    }

    pub(super) fn contains(&self, key: JobKey) -> bool {
        self.jobs.contains_key(key)
    }

    /// Every job, in no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (JobKey, &WaitingJob)> {
        self.jobs.iter().map(|(key, (job, _))| (key, job))
    }

    /// The listed jobs, in no order.
    pub(super) fn listed(&self) -> impl Iterator<Item = JobKey> {
        self.jobs.iter().filter_map(|(key, (_, group))| group.map(|_| key))
    }

    #[inline]
    pub(super) fn arrivals(&self) -> &ByRank {
        &self.arrivals
    }

    #[inline]
    pub(super) fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    #[inline]
    pub(super) fn in_lane(&self, lane: LaneId) -> &ByRank {
        &self.by_lane[lane].jobs
    }

    #[inline]
    pub(super) fn group(&self, id: GroupId) -> &Group {
        &self.groups[id]
    }

    /// The group of a job, or `None` if it is an arrival.
    #[inline]
    pub(super) fn group_of(&self, key: JobKey) -> Option<GroupId> {
        self.jobs[key].1
    }

    /// The lane of a job, or `None` if it is an arrival.
    #[inline]
    pub(super) fn lane_of(&self, key: JobKey) -> Option<LaneId> {
        self.group_of(key).map(|group| self.groups[group].lane)
    }

    /// The lane of a listed job, and its member if that is a [crowd].
    #[inline]
    pub(super) fn footprint_of(&self, key: JobKey) -> Option<Footprint> {
        Some((self.lane_of(key)?, self.crowds().and_then(|crowds| crowds.member_of(key))))
    }

    /// The nodes that a listed job could use, in order.
    #[inline]
    pub(super) fn nodes_of(&self, key: JobKey) -> &[NodeId] {
        match (self.footprint_of(key), self.crowds()) {
            (Some((_, Some(member))), Some(crowds)) => crowds.nodes(member).as_slice(),
            (footprint, _) => footprint.map_or(&[], |(lane, _)| self.lanes[lane].nodes()),
        }
    }

    #[inline]
    pub(super) fn crowds(&self) -> Option<&Crowds> {
        self.crowds.as_deref()
    }

    /// Says whether jobs may join [crowds](crowd). Returns true if they may not and some have, so that the lists must be [rebuilt](Self::rebuild).
    #[inline]
    pub(super) fn allow_crowds(&mut self, may_crowd: bool) -> bool {
        self.may_crowd = may_crowd;
        !may_crowd && self.crowds.is_some()
    }

    /// The least that any job of the lane needs.
    #[inline]
    pub(super) fn smallest(&self, lane: LaneId) -> Option<&Smallest> {
        self.by_lane[lane].groups.summary()
    }

    /// Of the lane's groups whose first job is in `range`, the first that `fits`, with that job's rank.
    #[inline]
    pub(super) fn find_group(
        &self,
        lane: LaneId,
        range: impl Fn(&Rank) -> Ordering,
        fits: impl FnMut(&Smallest) -> bool,
    ) -> Option<(Rank, GroupId)> {
        self.by_lane[lane].groups.find(|(first, _)| range(first), fits).cloned()
    }

    /// Adds a job as an arrival. Its id must be new.
    #[inline]
    pub(super) fn add(&mut self, job: WaitingJob) -> JobKey {
        let (id, rank, lapse) = (job.id(), job.rank.clone(), job.lapse());
        self.has_nodes_for_users |= job.request.sharing() == Sharing::SameUser;
        let key = self.jobs.insert((job, None));
        if let Some(lapse) = lapse {
            self.lapses.insert((lapse, key));
        }
        self.keys.insert(id, key);
        self.arrivals.insert(rank, key);
        key
    }

    #[inline]
    pub(super) fn remove(&mut self, key: JobKey) -> WaitingJob {
        self.unindex(key);
        let (job, _) = self.jobs.remove(key).expect("the job was looked up");
        self.keys.remove(&job.id());
        if let Some(lapse) = job.lapse() {
            self.lapses.remove(&(lapse, key));
        }
        job
    }

    /// Lists an arrival, and returns its group. The lists must have [followed](Self::follow_nodes) the cluster's nodes.
    pub(super) fn list(&mut self, key: JobKey, cluster: &Cluster) -> GroupId {
        self.unindex(key);
        let group = self.open_group(key, cluster);
        self.jobs[key].1 = Some(group);
        self.index(key);
        group
    }

    /// Gives one job another rank.
    pub(super) fn set_rank(&mut self, key: JobKey, rank: Rank) {
        self.unindex(key);
        self.jobs[key].0.rank = rank;
        self.index(key);
    }

    pub(super) fn set_account(&mut self, key: JobKey, account: Option<AccountId>) {
        self.jobs[key].0.account = account;
    }

    pub(super) fn set_found_no_victims(&mut self, key: JobKey, time: Option<Time>) {
        self.jobs[key].0.found_no_victims = time;
    }

    pub(super) fn set_narrowed(&mut self, key: JobKey, request: Option<Request>) {
        self.jobs[key].0.narrowed = request.map(Box::new);
    }

    pub(super) fn set_limit_turn(&mut self, key: JobKey, turn: Option<LimitTurn>) {
        self.jobs[key].0.limit_turn = turn;
    }

    pub(super) fn set_vigil(&mut self, key: JobKey, vigil: Option<Box<Vigil>>, lapses: u8) {
        let job = &mut self.jobs[key].0;
        if let Some(lapse) = job.lapse() {
            self.lapses.remove(&(lapse, key));
        }
        (job.vigil, job.lapses) = (vigil, lapses);
        if let Some(lapse) = job.lapse() {
            self.lapses.insert((lapse, key));
        }
    }

    /// The first time at which a booking behind jobs with no limit lapses.
    #[inline]
    pub(super) fn next_lapse(&self) -> Option<Time> {
        self.lapses.first().map(|&(lapse, _)| lapse)
    }

    /// The jobs that have such a booking.
    pub(super) fn with_vigils(&self) -> impl Iterator<Item = JobKey> {
        self.lapses.iter().map(|&(_, key)| key)
    }

    /// Gives every job another rank. Each list is sorted again only if its order has changed.
    pub(super) fn rank_again(&mut self, mut rank_of: impl FnMut(JobKey, &WaitingJob) -> Rank) {
        for (key, (job, _)) in &mut self.jobs {
            job.rank = rank_of(key, job);
        }
        let rank_of = |key| self.jobs[key].0.rank.clone();
        self.arrivals.rank_again(rank_of);
        for member in self.crowds.iter_mut().flat_map(|crowds| crowds.members_mut()) {
            member.jobs.rank_again(rank_of);
        }
        for LaneList { jobs, groups } in &mut self.by_lane {
            jobs.rank_again(rank_of);
            groups.change_keys(|(first, group)| {
                let group = &mut self.groups[*group];
                group.jobs.change_keys(|(rank, key)| *rank = rank_of(*key));
                group.head = group.find_head();
                if let Some((rank, _)) = &group.head {
                    first.clone_from(rank);
                }
            });
        }
    }

    /// Keeps the lanes in step with nodes that have joined, left or changed, at a cost that does not grow with the jobs.
    /// Returns true if it had to [rebuild](Self::rebuild) instead, because it has crowds or new hardware tells a lane's jobs apart.
    pub(super) fn follow_nodes(&mut self, cluster: &Cluster) -> bool {
        let membership = Some(cluster.fleet().membership());
        if std::mem::replace(&mut self.membership, membership) == membership {
            return false;
        }
        let in_use = |lane: LaneId| !self.by_lane[lane].jobs.is_empty();
        let groups = self.group_ids.iter().map(|&group| &self.groups[group]);
        let shapes =
            groups.filter(|group| in_use(group.lane)).map(|group| (group.lane, &group.sample));
        if self.crowds.is_some() || self.lanes.would_split(shapes, cluster) {
            self.rebuild(cluster);
            return true;
        }
        let closes_any =
            (0..self.lanes.len()).any(|lane| self.lanes[lane].is_open() && !in_use(lane));
        self.lanes.follow_nodes(in_use, cluster);
        if closes_any {
            self.group_ids.retain(|group| in_use(self.groups[*group].lane));
        }
        false
    }

    /// Whether so many lanes and groups are empty that rebuilding would pay.
    #[inline]
    pub(super) fn is_cluttered(&self) -> bool {
        let jobs = 2 * self.jobs.len();
        self.lanes.len() > jobs + SPARE_LANES
            || self.groups.len() + self.crowds().map_or(0, Crowds::len) > jobs + SPARE_GROUPS
    }

    /// Whether the groups must be [made afresh](Self::rebuild), because it has come to depend on a job's user where it fits.
    #[inline]
    pub(super) fn must_tell_users_apart(&self, cluster: &Cluster) -> bool {
        (self.has_nodes_for_users || cluster.has_nodes_for_users()) && !self.tells_users_apart
    }

    /// Makes the lanes and groups afresh. Jobs keep their keys.
    pub(super) fn rebuild(&mut self, cluster: &Cluster) {
        let listed: Vec<_> = self.listed().collect();
        let tells_users_apart = self.tells_users_apart || self.must_tell_users_apart(cluster);
        let Self { jobs, keys, arrivals, lapses, may_crowd, .. } = std::mem::take(self);
        *self =
            Self { jobs, keys, arrivals, may_crowd, lapses, tells_users_apart, ..Self::default() };
        self.follow_nodes(cluster);
        for key in listed {
            self.jobs[key].1 = Some(self.open_group(key, cluster));
            self.index(key);
        }
    }

    /// Makes every job an arrival again.
    pub(super) fn unlist_all(&mut self) {
        for key in self.listed().collect::<Vec<_>>() {
            self.unindex(key);
            self.jobs[key].1 = None;
            self.index(key);
        }
    }

    /// Notes in each listed job whether its pooled reservation has room for it now.
    #[inline]
    pub(super) fn note_who_is_owed(&mut self, cluster: &Cluster) {
        let mut from = (0, Span::ZERO);
        while !self.not_owed.is_empty()
            && let Some((&(group, limit), keys)) = self.not_owed.range(from..).next()
        {
            if keys.first().is_some_and(|&key| !cluster.is_owed_room(&self[key].request)) {
                // Nor does it have room for the group's jobs with longer limits.
                from = (group + 1, Span::ZERO);
                continue;
            }
            for key in self.not_owed.remove(&(group, limit)).unwrap_or_default() {
                let (job, _) = &mut self.jobs[key];
                let reservation = job.request.reservation().and_then(|id| cluster.reservation(id));
                job.owed_until = reservation.map(rle_plan::Reservation::end);
            }
        }
    }

    /// Panics unless each job is in every index that it belongs in, under its rank, and in no other.
    pub(super) fn check_invariants(&self) {
        self.lanes.check_invariants();
        let mut arrivals = ByRank::default();
        let mut lanes = vec![ByRank::default(); self.lanes.len()];
        let mut groups = vec![BTreeMap::new(); self.groups.len()];
        for (key, (job, group)) in &self.jobs {
            assert_eq!(self.key(job.id()), Some(key));
            let Some(group) = *group else {
                arrivals.insert(job.rank.clone(), key);
                continue;
            };
            let member = self.crowds().and_then(|crowds| Some((crowds, crowds.member_of(key)?)));
            let listed =
                member.map_or(job.request.clone(), |(crowds, _)| crowds.stand_in(&job.request));
            assert!(
                self.groups[group].sample.shape(self.tells_users_apart)
                    == listed.shape(self.tells_users_apart)
            );
            assert!(member.is_none_or(
                |(crowds, id)| crowds.jobs(id).from(&job.rank).next() == Some((&job.rank, key))
            ));
            lanes[self.groups[group].lane].insert(job.rank.clone(), key);
            groups[group].insert((job.rank.clone(), key), Shortest(job.request.time_limit()));
        }
        assert_eq!((&self.arrivals, self.keys.len()), (&arrivals, self.jobs.len()));
        assert!(self.by_lane.iter().map(|list| &list.jobs).eq(&lanes));
        let mut heads = vec![BTreeMap::new(); self.lanes.len()];
        for (id, (group, jobs)) in self.groups.iter().zip(&groups).enumerate() {
            assert!(group.jobs.iter().eq(jobs));
            assert_eq!(group.head, group.find_head());
            if let Some((first, limit)) = group.head.clone() {
                let size = group.sample.least_size();
                heads[group.lane].insert((first, id), Smallest { size, limit });
            }
        }
        assert!(self.by_lane.iter().zip(&heads).all(|(list, heads)| list.groups.iter().eq(heads)));
        let never_preempting = self.listed().filter(|&key| !self[key].request.may_preempt());
        assert_eq!(never_preempting.count(), self.never_preempting);
        assert_eq!(
            self.lapses,
            self.iter().filter_map(|(key, job)| Some((job.lapse()?, key))).collect()
        );
        assert!(self.not_owed.values().flatten().all(|&key| self[key].owed_until.is_none()));
    }

    fn index(&mut self, key: JobKey) {
        let (job, group) = &self.jobs[key];
        let Some(id) = *group else { return self.arrivals.insert(job.rank.clone(), key) };
        let (group, limit) = (&mut self.groups[id], job.request.time_limit());
        self.never_preempting += usize::from(!job.request.may_preempt());
        if job.request.reservation().is_some() && job.owed_until.is_none() {
            self.not_owed.entry((id, limit)).or_default().insert(key);
        }
        if let Some(jobs) = self.crowds.as_mut().and_then(|crowds| crowds.jobs_beside(key)) {
            jobs.insert(job.rank.clone(), key);
        }
        self.by_lane[group.lane].jobs.insert(job.rank.clone(), key);
        group.jobs.insert((job.rank.clone(), key), Shortest(limit));
        self.update_head(id);
    }

    #[inline]
    fn unindex(&mut self, key: JobKey) {
        let (job, group) = &self.jobs[key];
        let Some(id) = *group else { return self.arrivals.remove(&job.rank) };
        self.never_preempting -= usize::from(!job.request.may_preempt());
        if job.request.reservation().is_some()
            && let Entry::Occupied(mut keys) = self.not_owed.entry((id, job.request.time_limit()))
        {
            keys.get_mut().remove(&key);
            if keys.get().is_empty() {
                keys.remove();
            }
        }
        let group = &mut self.groups[id];
        if let Some(jobs) = self.crowds.as_mut().and_then(|crowds| crowds.jobs_beside(key)) {
            jobs.remove(&job.rank);
        }
        self.by_lane[group.lane].jobs.remove(&job.rank);
        group.jobs.remove(&(job.rank.clone(), key));
        self.update_head(id);
    }

    /// Keeps a lane's tree of groups in step with one of them.
    fn update_head(&mut self, id: GroupId) {
        let group = &mut self.groups[id];
        let head = group.find_head();
        if head == group.head {
            return;
        }
        let groups = &mut self.by_lane[group.lane].groups;
        if let Some((first, _)) = std::mem::replace(&mut group.head, head.clone()) {
            groups.remove(&(first, id));
        }
        if let Some((first, limit)) = head {
            groups.insert((first, id), Smallest { size: group.sample.least_size(), limit });
        }
    }

    fn open_group(&mut self, key: JobKey, cluster: &Cluster) -> GroupId {
        let request = &self.jobs[key].0.request;
        if let Some(id) = request.selector().is_none().then(|| self.find_shape(request)).flatten() {
            return id;
        }
        let request = request.clone();
        let may_crowd = self.may_crowd && self.lanes.len() >= FEW_LANES && !request.is_open();
        if let Some(selector) = request.selector().filter(|_| may_crowd) {
            let stand_in = self.crowds.get_or_insert_default().stand_in(&request);
            let group = self.group_for(&stand_in, cluster);
            let crowds = self.crowds.get_or_insert_default();
            if crowds.join(key, selector, self.groups[group].lane, &self.lanes, cluster) {
                return group;
            }
        }
        self.group_for(&request, cluster)
    }

    #[inline]
    fn find_shape(&self, request: &Request) -> Option<GroupId> {
        let shape = request.shape(self.tells_users_apart);
        let is_its = |&id: &GroupId| self.groups[id].sample.shape(self.tells_users_apart) == shape;
        self.group_ids.find(self.hasher.hash_one(&shape), is_its).copied()
    }

    fn group_for(&mut self, request: &Request, cluster: &Cluster) -> GroupId {
        if let Some(id) = self.find_shape(request) {
            return id;
        }
        let by_user = self.tells_users_apart;
        let hash = self.hasher.hash_one(request.shape(by_user));
        let (id, lane) = (self.groups.len(), self.lanes.open(request, cluster));
        self.by_lane.resize_with(self.lanes.len(), LaneList::default);
        self.crowds.iter_mut().for_each(|crowds| crowds.cover(&self.lanes));
        self.groups.push(Group {
            sample: if request.named_charges().is_empty() || request.is_open() {
                request.clone()
            } else {
                request.clone().with_charges(&[])
            },
            lane,
            jobs: Treap::default(),
            head: None,
        });
        let rehash = |&id: &GroupId| self.hasher.hash_one(self.groups[id].sample.shape(by_user));
        self.group_ids.insert_unique(hash, id, rehash);
        id
    }
}

impl Index<JobKey> for WaitLists {
    type Output = WaitingJob;

    #[inline]
    fn index(&self, key: JobKey) -> &WaitingJob {
        &self.jobs[key].0
    }
}

impl Group {
    #[inline]
    pub(super) fn sample(&self) -> &Request {
        &self.sample
    }

    #[inline]
    pub(super) fn lane(&self) -> LaneId {
        self.lane
    }

    #[inline]
    pub(super) fn first(&self) -> Option<&Rank> {
        self.head.as_ref().map(|(first, _)| first)
    }

    /// Its first job in `range` whose time limit `is_short_enough`. That test must pass for every shorter limit too.
    #[inline]
    pub(super) fn find(
        &self,
        range: impl Fn(&Rank) -> Ordering,
        mut is_short_enough: impl FnMut(Span) -> bool,
    ) -> Option<(Rank, JobKey)> {
        self.jobs.find(|(rank, _)| range(rank), |shortest| is_short_enough(shortest.0)).cloned()
    }

    fn find_head(&self) -> Option<(Rank, Span)> {
        Some((self.jobs.first()?.0.clone(), self.jobs.summary()?.0))
    }
}

#[cfg(test)]
mod tests;
