//! The jobs that have had to wait, filed by the nodes that they could use and by shape.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use opportunistic::NodeId;
use resource_types::{Resource, Span, Time};
use rle_plan::ReservationId;
use slotmap::SlotMap;
use smallvec::SmallVec;

use super::waiting::{Rank, Waiting};
use crate::cluster::Cluster;
use crate::node::{Node, NodeMap};
use crate::request::{JobId, NodeSet, Part, Request};
use crate::treap::{Summary, Treap};

/// Empty lanes and groups are kept for the next job of their kind, up to so many more than there are jobs.
const SPARE_LANES: usize = 64;
const SPARE_GROUPS: usize = 8192;

slotmap::new_key_type! { pub(super) struct JobKey; }

#[derive(Debug, Clone, Default)]
pub(super) struct WaitLists {
    pub(super) jobs: SlotMap<JobKey, Filed>,
    keys: HashMap<JobId, JobKey>,
    pub(super) lanes: Vec<Lane>,
    pub(super) groups: Vec<Group>,
    /// The jobs of reservations that are not owed room, by group and limit.
    pub(super) not_owed: BTreeMap<(usize, Span), BTreeSet<JobKey>>,
    /// How many jobs may not preempt.
    pub(super) never_preempting: usize,
    /// For each node, its lanes, and whether it is among each one's `gained`.
    lanes_of: NodeMap<SmallVec<[(usize, bool); 2]>>,
    lane_numbers: HashMap<LaneKey, usize>,
    /// By the shape of each group's sample.
    group_numbers: HashTable<usize>,
    hasher: DefaultHashBuilder,
}

#[derive(Debug, Clone)]
pub(super) struct Filed {
    pub(super) job: Waiting,
    pub(super) lane: usize,
    pub(super) group: usize,
    /// Whether its booking is in the nodes' future. It is lifted while jobs ahead of it take their turn.
    pub(super) is_entered: bool,
    /// Whether its booking is kept aside instead, where only the jobs behind it see it.
    pub(super) is_deferred: bool,
    /// Whether it must be tried on all its nodes, and not only on those that have gained room.
    pub(super) tries_every_node: bool,
}

/// The jobs that could use the same nodes, such as those of a partition.
#[derive(Debug, Clone, Default)]
pub(super) struct Lane {
    pub(super) nodes: Vec<NodeId>,
    pub(super) reservation: Option<ReservationId>,
    /// The lanes that share a node with it, itself included.
    pub(super) overlaps: Vec<usize>,
    pub(super) jobs: BTreeMap<Rank, JobKey>,
    pub(super) booked: BTreeMap<Rank, JobKey>,
    /// Those of them whose bookings are entered, while it is shallow.
    pub(super) fresh: Vec<JobKey>,
    /// How many of its entered bookings count towards the depth.
    pub(super) depth: u32,
    /// Its groups that have jobs, by their first.
    pub(super) groups: Treap<(Rank, usize), Least>,
    /// How many walks have put off its deeper bookings since they were last made.
    pub(super) shallow_walks: usize,
    /// Whether the last did.
    pub(super) is_shallow: bool,
    /// The nodes that have gained room in this walk.
    pub(super) gained: Vec<NodeId>,
    /// Those of them on which some job might still start.
    pub(super) usable: Vec<NodeId>,
    /// How many of `gained` have been considered for that.
    pub(super) shown: usize,
    /// The first job of the next group that this walk will look at.
    pub(super) next_group: Option<Rank>,
    /// Whether any of its nodes may have gained room.
    pub(super) has_gained_all: bool,
    /// Where this walk includes it, if it does.
    pub(super) from: Option<Rank>,
}

/// The jobs of one shape, which differ only in their limits.
#[derive(Debug, Clone)]
pub(super) struct Group {
    pub(super) sample: Request,
    pub(super) lane: usize,
    /// Its first job and shortest limit, as the lane's `groups` has them.
    listed: Option<(Rank, Span)>,
    pub(super) jobs: Treap<(Rank, JobKey), Shortest>,
    /// The next of them that this walk will try.
    pub(super) next: Option<Rank>,
    /// Whether a limit has stopped holding some of them back, so that they must be tried on all their nodes.
    pub(super) is_freed: bool,
    /// Of those that await a turn: the shortest limit that could not be booked, and when to try again.
    pub(super) nowhere: Option<(Span, Time)>,
}

impl Lane {
    /// The nodes that have gained room; `None` if any may have.
    pub(super) fn gained(&self) -> Option<&[NodeId]> {
        (!self.has_gained_all).then_some(&self.gained)
    }

    /// The only nodes that can let a job start which has been tried before; `None` if any can.
    pub(super) fn usable(&self) -> Option<&[NodeId]> {
        (!self.has_gained_all).then_some(&self.usable)
    }
}

impl Group {
    pub(super) fn first(&self) -> Option<&Rank> {
        self.jobs.first().map(|(rank, _)| rank)
    }
}

/// The shortest time limit among some jobs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Shortest(pub(super) Span);

impl Summary for Shortest {
    fn absorb(&mut self, other: &Self) {
        self.0 = self.0.min(other.0);
    }

    fn covers(&self, other: &Self) -> bool {
        self.0 <= other.0
    }
}

/// The least size of a container and the shortest limit, among some groups.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Least {
    pub(super) size: Resource,
    pub(super) limit: Span,
}

impl Summary for Least {
    #[inline]
    fn covers(&self, other: &Self) -> bool {
        self.limit <= other.limit && self.size.fits_in(&other.size)
    }

    #[inline]
    fn absorb(&mut self, other: &Self) {
        (self.size, self.limit) = (self.size.each_min(&other.size), self.limit.min(other.limit));
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct LaneKey {
    reservation: Option<ReservationId>,
    eligible: Option<NodeSet>,
    level: Option<Box<str>>,
    /// For each part, its own nodes and whether one container fits each class of hardware.
    parts: Vec<(Option<NodeSet>, Vec<bool>)>,
}

impl WaitLists {
    /// Whether so many lanes and groups are empty that filing the jobs afresh would pay.
    pub(super) fn is_cluttered(&self) -> bool {
        let jobs = 2 * self.jobs.len();
        self.lanes.len() > jobs + SPARE_LANES || self.groups.len() > jobs + SPARE_GROUPS
    }

    pub(super) fn key(&self, job: JobId) -> Option<JobKey> {
        self.keys.get(&job).copied()
    }

    /// The job's booking, if it has one, is not entered.
    pub(super) fn file(&mut self, job: Waiting, cluster: &Cluster) -> JobKey {
        let number = self.group_of(&job.request, cluster);
        self.never_preempting += usize::from(!job.request.may_preempt());
        let group = &mut self.groups[number];
        let lane = &mut self.lanes[group.lane];
        let key = self.jobs.insert_with_key(|key| {
            self.keys.insert(job.request.job(), key);
            group.jobs.insert((job.rank.clone(), key), Shortest(job.request.time_limit()));
            if lane.reservation.is_some() && job.owed_until.is_none() {
                self.not_owed.entry((number, job.request.time_limit())).or_default().insert(key);
            }
            lane.jobs.insert(job.rank.clone(), key);
            if job.booking.is_some() {
                lane.booked.insert(job.rank.clone(), key);
            }
            Filed {
                job,
                lane: group.lane,
                group: number,
                is_entered: false,
                is_deferred: false,
                tries_every_node: true,
            }
        });
        self.list(number);
        key
    }

    /// The job must have no booking.
    pub(super) fn remove(&mut self, key: JobKey) -> Waiting {
        let Filed { job, lane, group, .. } = self.jobs.remove(key).expect("the job was looked up");
        self.keys.remove(&job.request.job());
        self.never_preempting -= usize::from(!job.request.may_preempt());
        if let Entry::Occupied(mut keys) = self.not_owed.entry((group, job.request.time_limit())) {
            keys.get_mut().remove(&key);
            if keys.get().is_empty() {
                keys.remove();
            }
        }
        self.lanes[lane].jobs.remove(&job.rank);
        self.groups[group].jobs.remove(&(job.rank.clone(), key));
        self.list(group);
        job
    }

    /// Shows `visit` each lane with jobs that has `node`, and a flag for whether it has gained it.
    pub(super) fn for_each_lane_of(
        &mut self,
        node: NodeId,
        mut visit: impl FnMut(usize, &mut Lane, &mut bool),
    ) {
        for (number, is_gained) in self.lanes_of.get_mut(node).into_iter().flatten() {
            if !self.lanes[*number].jobs.is_empty() {
                visit(*number, &mut self.lanes[*number], is_gained);
            }
        }
    }

    /// Forgets what a walk has noted in a lane.
    pub(super) fn reset(&mut self, number: usize) {
        let lane = &mut self.lanes[number];
        for node in lane.gained.drain(..) {
            for (_, is_gained) in self.lanes_of[node].iter_mut().filter(|(lane, _)| *lane == number)
            {
                *is_gained = false;
            }
        }
        lane.usable.clear();
        (lane.shown, lane.has_gained_all, lane.from) = (0, false, None);
    }

    /// Keeps the lane's list of groups in step with one of them.
    fn list(&mut self, number: usize) {
        let group = &mut self.groups[number];
        let now =
            group.first().zip(group.jobs.summary()).map(|(first, limit)| (first.clone(), limit.0));
        if now == group.listed {
            return;
        }
        let listed = &mut self.lanes[group.lane].groups;
        if let Some((first, _)) = std::mem::replace(&mut group.listed, now.clone()) {
            listed.remove(&(first, number));
        }
        if let Some((first, limit)) = now {
            listed.insert((first, number), Least { size: group.sample.least_size(), limit });
        }
    }

    fn group_of(&mut self, request: &Request, cluster: &Cluster) -> usize {
        let (shape, hash) = (request.shape(), self.hasher.hash_one(request.shape()));
        if let Some(&number) =
            self.group_numbers.find(hash, |&number| self.groups[number].sample.shape() == shape)
        {
            return number;
        }
        let (lane, sample) = (self.lane_of(request, cluster), request.clone());
        self.groups.push(Group {
            sample,
            lane,
            listed: None,
            jobs: Treap::default(),
            next: None,
            is_freed: false,
            nowhere: None,
        });
        let rehash = |&number: &usize| self.hasher.hash_one(self.groups[number].sample.shape());
        self.group_numbers.insert_unique(hash, self.groups.len() - 1, rehash);
        self.groups.len() - 1
    }

    fn lane_of(&mut self, request: &Request, cluster: &Cluster) -> usize {
        let fleet = cluster.fleet();
        let hardware = |part: &Part| {
            let classes = fleet.hardware().rooms().map(|room| room.holds(part));
            (part.eligible().cloned(), classes.collect())
        };
        let mut parts: Vec<_> = request.parts().iter().map(hardware).collect();
        parts.dedup();
        let key = LaneKey {
            reservation: request.reservation(),
            eligible: request.eligible().cloned(),
            level: request.required_level().map(Into::into),
            parts,
        };
        if let Some(&number) = self.lane_numbers.get(&key) {
            return number;
        }
        let nodes = cluster
            .eligible_nodes(request)
            .filter(|node| node.could_use(fleet.whole(node), request));
        let nodes: Vec<_> = nodes.map(Node::id).collect();
        let number = self.lanes.len();
        let mut is_shared = vec![false; number];
        if number == 0 {
            // In this order, ids are positions.
            self.lanes_of.cover(fleet.iter().map(Node::id));
        }
        self.lanes_of.cover(nodes.iter().copied());
        for &node in &nodes {
            let lanes = &mut self.lanes_of[node];
            for &(other, _) in &*lanes {
                is_shared[other] = true;
            }
            lanes.push((number, false));
        }
        let mut overlaps: Vec<_> = (0..number).filter(|&other| is_shared[other]).collect();
        for &other in &overlaps {
            self.lanes[other].overlaps.push(number);
        }
        overlaps.push(number);
        self.lanes.push(Lane { nodes, reservation: key.reservation, overlaps, ..Lane::default() });
        self.lane_numbers.insert(key, number);
        number
    }
}
