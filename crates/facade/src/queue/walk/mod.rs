//! One walk through a backlog in order of rank: which lanes it includes, which of their nodes have gained room, and which
//! job it comes to next. It leaves nothing behind, and is kept only so that its buffers are used again.

mod groups;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use opportunistic::NodeId;
use smallvec::{SmallVec, smallvec};

use super::job::JobKey;
use super::lists::{GroupId, LaneId, WaitLists};
use super::rank::Rank;

/// Why the walk stops at a job, which says how it finds the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stop {
    /// The job is the first of this group, which is the next of its lane that may have a job which can start.
    Group(GroupId),
    /// The job is new, or its booking is due or has been lifted.
    Job,
    /// The job is the next of this lane that may be booked.
    InLane(LaneId),
    /// The job is the next of this group that may start.
    InGroup(GroupId),
    /// There is no job here. Those of the rank's tier that await a turn come next.
    Turns,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Walk {
    stops: BinaryHeap<Reverse<(Rank, Stop, JobKey)>>,
    lanes: Vec<LaneWalk>,
    included: Vec<LaneId>,
    /// The lanes with gains that their groups have not been shown.
    with_news: Vec<LaneId>,
    /// For each node by its position among the lanes' nodes, whether the walk knows that it has gained room.
    has_gained: Vec<bool>,
    /// For each group, the next of its jobs at which the walk will stop.
    next_in_group: Vec<Option<Rank>>,
}

#[derive(Debug, Clone, Default)]
struct LaneWalk {
    /// The rank from which the walk includes the lane, if it does.
    from: Option<Rank>,
    /// Whether something has happened on its nodes that lets bookings move, as opposed to a look that may find nothing new.
    is_disturbed: bool,
    /// Whether any of its nodes may have gained room.
    has_gained_everywhere: bool,
    /// Otherwise, those that have.
    gained: Vec<NodeId>,
    /// How many of `gained` the groups have been shown.
    shown: usize,
    /// Those of the shown nodes on which some job might still start.
    usable: Vec<NodeId>,
    /// The first job of the next group that the walk will look at.
    next_group: Option<Rank>,
}

impl Walk {
    /// Makes room for the lanes that `lists` has opened.
    #[inline]
    pub(super) fn cover(&mut self, lists: &WaitLists) {
        if self.lanes.len() < lists.lanes().len() {
            self.lanes.resize_with(lists.lanes().len(), LaneWalk::default);
        }
    }

    /// Forgets what the walk has noted, also if it has stopped early.
    pub(super) fn end(&mut self, lists: &WaitLists) {
        if !self.stops.is_empty() {
            *self = Self::default();
            return self.cover(lists);
        }
        self.with_news.clear();
        while let Some(lane) = self.included.pop() {
            let lane = &mut self.lanes[lane];
            while let Some(node) = lane.gained.pop() {
                if let Some(position) = lists.lanes().position(node) {
                    self.has_gained[position] = false;
                }
            }
            lane.usable.clear();
            (lane.from, lane.shown, lane.is_disturbed, lane.has_gained_everywhere) =
                (None, 0, false, false);
        }
    }

    #[inline]
    pub(super) fn included(&self) -> &[LaneId] {
        &self.included
    }

    /// The rank from which the walk includes `lane`, if it does.
    #[inline]
    pub(super) fn start_of(&self, lane: LaneId) -> Option<&Rank> {
        self.lanes[lane].from.as_ref()
    }

    #[inline]
    pub(super) fn is_disturbed(&self, lane: LaneId) -> bool {
        self.lanes[lane].is_disturbed
    }

    /// The lane's nodes that have gained room, or `None` if any may have.
    #[inline]
    pub(super) fn gained(&self, lane: LaneId) -> Option<&[NodeId]> {
        let lane = &self.lanes[lane];
        (!lane.has_gained_everywhere).then_some(&lane.gained)
    }

    /// The only nodes that can let a job of the lane start which has been tried before, or `None` if any can.
    #[inline]
    pub(super) fn usable(&self, lane: LaneId) -> Option<&[NodeId]> {
        let lane = &self.lanes[lane];
        (!lane.has_gained_everywhere).then_some(&lane.usable)
    }

    /// Includes `lane` from `from` on. If the backlog `books`, so are all the lanes that its bookings could affect.
    pub(super) fn include(
        &mut self,
        lane: LaneId,
        from: &Rank,
        is_disturbed: bool,
        books: bool,
        lists: &WaitLists,
    ) {
        let walked = &mut self.lanes[lane];
        let is_earlier = walked.from.as_ref().is_none_or(|old| from < old);
        if !is_earlier && (walked.is_disturbed || !is_disturbed) {
            return;
        }
        walked.is_disturbed |= is_disturbed;
        if is_earlier && walked.from.replace(from.clone()).is_none() {
            self.included.push(lane);
        }
        if books && lists.lanes()[lane].overlaps().len() > 1 {
            for other in connected(lane, lists) {
                self.include(other, from, is_disturbed, false, lists);
            }
        }
    }

    /// Includes every lane that has jobs from `from` on.
    pub(super) fn include_all(&mut self, from: &Rank, is_disturbed: bool, lists: &WaitLists) {
        for lane in (0..lists.lanes().len()).filter(|&lane| !lists.in_lane(lane).is_empty()) {
            self.include(lane, from, is_disturbed, false, lists);
        }
    }

    /// The included lanes that have jobs, in sets that share nodes.
    pub(super) fn connected_sets(&self, lists: &WaitLists) -> Vec<SmallVec<[LaneId; 4]>> {
        let mut sets = Vec::<SmallVec<_>>::new();
        for &lane in self.included.iter().filter(|&&lane| !lists.in_lane(lane).is_empty()) {
            if !sets.iter().any(|set| set.contains(&lane)) {
                sets.push(connected(lane, lists));
            }
        }
        sets
    }

    /// Notes that `node` has gained room, for the included lanes. They hear of it `again` even if they knew. The jobs of a reservation
    /// share its amounts, so for them a gain on one node is a gain on all.
    pub(super) fn gain(&mut self, node: NodeId, again: bool, lists: &WaitLists) {
        let Some(position) = lists.lanes().position(node) else { return };
        if self.has_gained.len() <= position {
            self.has_gained.resize(position + 1, false);
        } else if self.has_gained[position] && !again {
            return;
        }
        for &id in lists.lanes().of_node(node) {
            let lane = &mut self.lanes[id];
            if lane.from.is_some()
                && (again || !lane.has_gained_everywhere)
                && lists.crowds().is_none_or(|crowds| crowds.wants(id, node))
            {
                if lane.shown == lane.gained.len() {
                    self.with_news.push(id);
                }
                lane.gained.push(node);
                lane.has_gained_everywhere |= lists.lanes()[id].reservation().is_some();
                self.has_gained[position] = true;
            }
        }
    }

    /// Notes that any node of an included lane may have gained room.
    pub(super) fn gain_all_of(&mut self, lane: LaneId) {
        if !std::mem::replace(&mut self.lanes[lane].has_gained_everywhere, true) {
            self.with_news.push(lane);
        }
    }

    /// Notes that any node may have gained room for the jobs of reservations.
    pub(super) fn gain_for_reservations(&mut self, lists: &WaitLists) {
        for position in 0..self.included.len() {
            if lists.lanes()[self.included[position]].reservation().is_some() {
                self.gain_all_of(self.included[position]);
            }
        }
    }

    pub(super) fn gain_everywhere(&mut self) {
        (0..self.included.len()).for_each(|position| self.gain_all_of(self.included[position]));
    }

    #[inline]
    pub(super) fn stop_at(&mut self, rank: Rank, stop: Stop, key: JobKey) {
        self.stops.push(Reverse((rank, stop, key)));
    }

    #[inline]
    pub(super) fn peek(&self) -> Option<&Rank> {
        self.stops.peek().map(|Reverse((rank, ..))| rank)
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<(Rank, Stop, JobKey)> {
        self.stops.pop().map(|Reverse(stop)| stop)
    }

    /// Panics unless the last walk has left nothing behind.
    pub(super) fn check_invariants(&self) {
        assert!(self.stops.is_empty() && self.included.is_empty() && self.with_news.is_empty());
        assert!(!self.has_gained.contains(&true) && self.next_in_group.iter().all(Option::is_none));
        assert!(self.lanes.iter().all(|lane| lane.from.is_none() && lane.next_group.is_none()));
    }
}

/// `first`, and the lanes with jobs that share nodes with it, or with one another in a chain that reaches it.
fn connected(first: LaneId, lists: &WaitLists) -> SmallVec<[LaneId; 4]> {
    let (mut set, mut next): (SmallVec<[_; 4]>, _) = (smallvec![first], 0);
    let (mut is_seen, mut unseen): (SmallVec<[_; 64]>, _) =
        (smallvec![false; lists.lanes().len()], lists.lanes().len() - 1);
    is_seen[first] = true;
    // Where most lanes overlap, the first few lead to all.
    while let Some(&lane) = set.get(next).filter(|_| unseen > 0) {
        for &other in lists.lanes()[lane].overlaps() {
            if !std::mem::replace(&mut is_seen[other], true) {
                unseen -= 1;
                set.extend((!lists.in_lane(other).is_empty()).then_some(other));
            }
        }
        next += 1;
    }
    set
}
