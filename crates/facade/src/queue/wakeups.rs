//! What has changed since a backlog's last walk, and so who must be looked at again.
//!
//! After a walk no job could start, and under `easy` no booking could be earlier. So the next looks only at new jobs, at
//! bookings that are due, and at the nodes that have gained room since. Waking more than that costs time and changes no
//! decision. The exception is that nodes on which room was given back *disturb* their lanes: only that lets the
//! bookings of `conservative` move, and counts towards making deferred bookings again.

use std::collections::BTreeSet;

use opportunistic::{Class, NodeId};
use resource_types::Time;

use super::bookings::Backfill;
use super::job::JobKey;
use super::lists::{GroupId, LaneId, WaitLists};
use super::rank::Rank;
use super::walk::Walk;
use crate::cluster::{Cluster, FAR_FUTURE, News, Occupancy};
use crate::journal::{Digest, Mark};

#[derive(Debug, Clone, Default)]
pub(super) struct Wakeups {
    /// The nodes on which jobs or bookings have given back room, and whether bookings may have lost theirs.
    news: News,
    /// Other nodes that may have more room.
    changed: Vec<NodeId>,
    /// Under `conservative`, the nodes that bookings have moved away from. The jobs ahead are shown them when their lanes
    /// are next disturbed.
    vacated: Vec<NodeId>,
    /// The lanes in which the depth may allow another booking.
    lanes: Vec<LaneId>,
    /// The listed jobs that must be tried on all their nodes.
    jobs: BTreeSet<JobKey>,
    /// The groups whose jobs that await a turn must be tried on all their nodes, as when a limit has let them go.
    groups: BTreeSet<GroupId>,
    /// The jobs that have a turn and may have been left without a booking. Some may have left.
    lost_turns: Vec<JobKey>,
    /// The jobs with alternatives that their limits have ruled out. Some may have left.
    narrowed: BTreeSet<JobKey>,
    /// Whether bookings may take a tenant past a limit.
    is_overbooked: bool,
    /// Whether any node may have gained room.
    has_gained_everywhere: bool,
    /// Whether every lane counts as disturbed.
    is_all_disturbed: bool,
    seen: Option<Seen>,
    /// How far the changes to single nodes have been taken in.
    mark: Mark,
}

/// The most that has changed on a cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    Jobs,
    /// Pooled reservations have moved to other nodes.
    Earmarks,
    /// Nodes or reservations have changed.
    Layout,
}

/// The cluster as the backlog last saw it.
#[derive(Debug, Clone, Copy)]
struct Seen {
    time: Time,
    layout: Digest,
    earmark_moves: u64,
    has_reservations: bool,
    /// Whether opportunistic work ran, and the time that it takes to leave could keep a job from starting.
    has_borrowers: bool,
    /// From when reservations may admit other jobs than they did at the last walk.
    reservation_change: Option<Time>,
}

impl Wakeups {
    /// Whether a walk would have nothing to look at but arrivals and due bookings.
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        !self.needs_another_walk()
            && self.changed.is_empty()
            && self.jobs.is_empty()
            && !(self.has_gained_everywhere || self.is_all_disturbed)
    }

    /// Whether a walk has itself brought about something that the jobs which it had passed must see.
    #[inline]
    pub(super) fn needs_another_walk(&self) -> bool {
        !(self.news.freed.is_empty()
            && self.lanes.is_empty()
            && self.groups.is_empty()
            && self.lost_turns.is_empty())
            || self.news.may_break_bookings
    }

    #[inline]
    pub(super) fn news(&mut self) -> &mut News {
        &mut self.news
    }

    /// The nodes on which room has been given back.
    #[cfg(feature = "serde")]
    pub(super) fn freed(&self) -> impl Iterator<Item = NodeId> {
        self.news.freed.iter().map(|&(node, _)| node)
    }

    /// Notes that room has been given back on `nodes`, sooner than was expected.
    pub(super) fn free(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        self.news.freed.extend(nodes.into_iter().map(|node| (node, Time::MAX)));
    }

    /// Keeps the room of a `conservative` booking that has moved, for the jobs ahead of it. If it had no end they see it at
    /// once, since those that it kept in the far future have no time at which they would wake.
    pub(super) fn vacate(&mut self, old: &Occupancy) {
        if old.start < FAR_FUTURE && old.is_endless() {
            return self.free(old.nodes());
        }
        for node in old.nodes() {
            if self.vacated.last() != Some(&node) {
                self.vacated.push(node);
            }
        }
    }

    /// Notes that `nodes` may have more room, although none has been given back.
    pub(super) fn wake_nodes(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        self.changed.extend(nodes);
    }

    pub(super) fn wake_lane(&mut self, lane: LaneId) {
        self.lanes.push(lane);
    }

    pub(super) fn wake_job(&mut self, key: JobKey) {
        self.jobs.insert(key);
    }

    pub(super) fn wake_group(&mut self, group: GroupId) {
        self.groups.insert(group);
    }

    /// Notes that a job's turn must be taken back, unless it is booked again by the end of the walk.
    pub(super) fn lose_turn(&mut self, key: JobKey) {
        self.lost_turns.push(key);
    }

    pub(super) fn note_narrowed(&mut self, key: JobKey) {
        self.narrowed.insert(key);
    }

    pub(super) fn take_narrowed(&mut self) -> BTreeSet<JobKey> {
        std::mem::take(&mut self.narrowed)
    }

    pub(super) fn note_overbooking(&mut self) {
        self.is_overbooked = true;
    }

    pub(super) fn take_overbooking(&mut self) -> bool {
        std::mem::take(&mut self.is_overbooked)
    }

    pub(super) fn forget_turns(&mut self) {
        self.lost_turns.clear();
        self.groups.clear();
    }

    pub(super) fn take_lost_turn(&mut self) -> Option<JobKey> {
        self.lost_turns.pop()
    }

    /// Has the next walk look at every job and check every booking. Lanes and groups may have been numbered afresh.
    pub(super) fn wake_all(&mut self) {
        (self.has_gained_everywhere, self.news.may_break_bookings) = (true, true);
        self.lanes.clear();
        self.groups.clear();
    }

    /// Under `conservative`, has the jobs of each lane look at all its nodes when it is next disturbed.
    pub(super) fn vacate_all(&mut self, cluster: &Cluster) {
        self.vacated = cluster.nodes().map(crate::node::Node::id).collect();
    }

    pub(super) fn disturb_all(&mut self) {
        self.is_all_disturbed = true;
    }

    pub(super) fn jobs(&self) -> impl ExactSizeIterator<Item = JobKey> {
        self.jobs.iter().copied()
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = GroupId> {
        self.groups.iter().copied()
    }

    pub(super) fn has_job(&self, key: JobKey) -> bool {
        self.jobs.contains(&key)
    }

    pub(super) fn has_group(&self, group: GroupId) -> bool {
        self.groups.contains(&group)
    }

    /// Forgets that a job was woken, and returns whether it was.
    #[inline]
    pub(super) fn take_job(&mut self, key: JobKey) -> bool {
        !self.jobs.is_empty() && self.jobs.remove(&key)
    }

    /// Forgets the woken jobs and groups that a walk has dealt with.
    pub(super) fn retain(&mut self, job: impl Fn(JobKey) -> bool, group: impl Fn(GroupId) -> bool) {
        self.jobs.retain(|&key| job(key));
        self.groups.retain(|&id| group(id));
    }

    /// Forgets every change to the nodes, for a backlog that lists nobody or only ever tries its head.
    pub(super) fn forget_room(&mut self) {
        (self.news, self.has_gained_everywhere, self.is_all_disturbed) = Default::default();
        self.changed.clear();
        self.lanes.clear();
    }

    /// Takes in the time, the reservations and the changes to single nodes.
    ///
    /// A backlog that books hears of the jobs that end from its nodes' future, and needs only the rest from here.
    #[inline]
    pub(super) fn follow(
        &mut self,
        cluster: &Cluster,
        backfill: Backfill,
        lists: &WaitLists,
    ) -> Change {
        let (now, layout, has_reservations) =
            (cluster.now(), cluster.layout(), !cluster.plan().is_empty());
        let new = Seen {
            time: now,
            layout,
            earmark_moves: cluster.earmark_moves(),
            has_reservations,
            has_borrowers: cluster.does_grace_matter()
                && cluster.fleet().free() != cluster.fleet().reclaimable(),
            reservation_change: None,
        };
        let seen = self.seen.get_or_insert(Seen { time: Time::MAX, ..new });
        let (is_another_cluster, had_borrowers) = (seen.time > now, seen.has_borrowers);
        let has_layout_changed = is_another_cluster || seen.layout != layout;
        let have_earmarks_moved = seen.earmark_moves != new.earmark_moves;
        // A change to one node may move reservations, and so concern all.
        self.has_gained_everywhere |= is_another_cluster
            || (has_layout_changed && (has_reservations || seen.has_reservations))
            || seen.reservation_change.is_some_and(|time| time <= now);
        *seen = Seen { reservation_change: seen.reservation_change, ..new };
        // Any opportunistic job that leaves may free room, or a limit, for a job that cannot take that from it: one that never
        // preempts, or one that has no time to wait for victims.
        let do_borrowers_block = had_borrowers || new.has_borrowers || lists.has_never_preempting();
        match cluster.fleet().touched(&mut self.mark) {
            Some(mut nodes) if do_borrowers_block => {
                self.has_gained_everywhere |= nodes.next().is_some();
            }
            Some(nodes)
                if has_layout_changed || have_earmarks_moved || backfill == Backfill::None =>
            {
                self.changed.extend(nodes);
            }
            Some(_) => {}
            None => {
                self.has_gained_everywhere |= has_layout_changed
                    || have_earmarks_moved
                    || backfill == Backfill::None
                    || do_borrowers_block;
            }
        }
        self.news.may_break_bookings |= has_layout_changed || have_earmarks_moved;
        match (has_layout_changed, have_earmarks_moved) {
            (true, _) => Change::Layout,
            (_, true) => Change::Earmarks,
            _ => Change::Jobs,
        }
    }

    /// Notes, at the end of a pass, when reservations will next admit other jobs.
    #[inline]
    pub(super) fn end_pass(&mut self, cluster: &Cluster) {
        if let Some(seen) = &mut self.seen {
            seen.reservation_change = cluster.next_reservation_change();
        }
    }

    /// Has `walk` include the lanes that the changes concern, and shows it the nodes that have gained room.
    pub(super) fn start(
        &mut self,
        walk: &mut Walk,
        backfill: Backfill,
        class: Class,
        lists: &WaitLists,
        cluster: &Cluster,
    ) {
        let (books, is_conservative) =
            (backfill != Backfill::None, backfill == Backfill::Conservative);
        let is_pooled = class == Class::Guaranteed && cluster.keeps_amounts();
        let is_any_gain =
            !(self.news.freed.is_empty() && self.changed.is_empty() && self.lanes.is_empty());
        if is_any_gain && !cluster.plan().is_empty() {
            // What a job or a booking gives back to its reservation, on any node, the reservation's other jobs can use on all.
            let is_reserved = |&lane: &LaneId| {
                lists.lanes()[lane].reservation().is_some() && !lists.in_lane(lane).is_empty()
            };
            for lane in (0..lists.lanes().len()).filter(is_reserved) {
                walk.include(lane, &Rank::FRONT, !self.news.freed.is_empty(), books, lists);
                walk.gain_all_of(lane);
            }
        }
        let is_all_disturbed = std::mem::take(&mut self.is_all_disturbed)
            || (is_pooled && !self.news.freed.is_empty());
        let has_gained_everywhere = std::mem::take(&mut self.has_gained_everywhere)
            || (is_pooled && !(self.changed.is_empty() && self.lanes.is_empty()))
            || (is_all_disturbed && (is_pooled || is_conservative));
        let checks_all =
            std::mem::take(&mut self.news.may_break_bookings) && books && !is_conservative;
        if has_gained_everywhere || is_all_disturbed || checks_all {
            walk.include_all(&Rank::FRONT, is_all_disturbed, lists);
        }
        if has_gained_everywhere {
            walk.gain_everywhere();
        }
        while let Some(lane) = self.lanes.pop() {
            walk.include(lane, &Rank::FRONT, false, books, lists);
        }
        let lanes_of = |node| {
            lists
                .lanes()
                .of_node(node)
                .iter()
                .copied()
                .filter(|&lane| !lists.in_lane(lane).is_empty())
        };
        let is_any_disturbed = is_all_disturbed || !self.news.freed.is_empty();
        while let Some((node, until)) = self.news.freed.pop() {
            lanes_of(node).for_each(|lane| walk.include(lane, &Rank::FRONT, true, books, lists));
            // A job that ends at its limit does only what the bookings of `conservative` expected.
            if until > cluster.now() || !is_conservative {
                walk.gain(node, false, lists);
            }
        }
        while let Some(node) = self.changed.pop() {
            lanes_of(node).for_each(|lane| walk.include(lane, &Rank::FRONT, false, books, lists));
            walk.gain(node, false, lists);
        }
        if is_any_disturbed && !self.vacated.is_empty() {
            self.vacated.sort_unstable();
            self.vacated.dedup();
            self.vacated.retain(|&node| {
                walk.gain(node, false, lists);
                lanes_of(node).any(|lane| !walk.is_disturbed(lane))
            });
        }
    }

    /// Panics unless every woken job is listed, and every woken lane exists.
    pub(super) fn check_invariants(&self, lists: &WaitLists) {
        assert!(self.jobs.iter().all(|&key| lists.contains(key) && lists.lane_of(key).is_some()));
        assert!(self.lanes.iter().all(|&lane| lane < lists.lanes().len()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::testing::{cluster, job};

    #[test]
    fn a_walk_includes_only_the_lanes_of_nodes_that_have_changed() {
        let (cluster, nodes) = (cluster([1; 3]), [0, 1, 2].map(NodeId::new));
        let (mut lists, mut wakeups) = (WaitLists::default(), Wakeups::default());
        lists.follow_nodes(&cluster);
        for (id, node) in (1..).zip(nodes) {
            let mut job = job(id, 1, 1);
            job.request = job.request.with_eligible([node].into());
            let key = lists.add(job);
            lists.list(key, &cluster);
        }
        let next_walk = |wakeups: &mut Wakeups| {
            let mut walk = Walk::default();
            walk.cover(&lists);
            wakeups.start(
                &mut walk,
                Backfill::Easy { depth: 1 },
                Class::Guaranteed,
                &lists,
                &cluster,
            );
            assert!(wakeups.is_empty());
            let describe = |&lane: &LaneId| {
                (lane, walk.is_disturbed(lane), walk.gained(lane).map(<[_]>::to_vec))
            };
            walk.included().iter().map(describe).collect::<Vec<_>>()
        };

        wakeups.free([nodes[2]]);
        wakeups.wake_nodes([nodes[0]]);
        assert_eq!(
            next_walk(&mut wakeups),
            [(2, true, Some(vec![nodes[2]])), (0, false, Some(vec![nodes[0]]))]
        );
        assert_eq!(next_walk(&mut wakeups), []);
        wakeups.wake_all();
        assert_eq!(next_walk(&mut wakeups), [0, 1, 2].map(|lane| (lane, false, None)));
    }
}
