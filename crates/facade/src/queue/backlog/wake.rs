//! Finding the jobs that could use room that has been gained, without looking at the others.

use std::cmp::{Ordering, Reverse};

use opportunistic::{Class, NodeId};
use resource_types::{Interval, Resource, Span};
use smallvec::SmallVec;

use super::{Backlog, Rule, Via};
use crate::cluster::{Cluster, window};
use crate::node::{Node, Room};
use crate::placement::Access;
use crate::queue::lists::{JobKey, Least, Shortest};
use crate::queue::pass::Pass;
use crate::queue::waiting::Rank;
use crate::request::Request;

/// A node's free amounts, how long they last, and what is left beside the booking that then starts.
struct Gap<'a> {
    free: &'a Resource,
    lasts: Span,
    beside: Resource,
}

impl Gap<'_> {
    #[inline]
    fn may_hold(&self, least: &Least) -> bool {
        least.size.fits_in(self.free)
            && (least.limit <= self.lasts || least.size.fits_in(&self.beside))
    }
}

impl Backlog {
    /// Shows the groups of a lane its latest gains.
    pub(super) fn wake(&mut self, number: usize, position: &Rank, pass: &mut Pass<'_>) {
        let lane = &mut self.lists.lanes[number];
        let shown = std::mem::replace(&mut lane.shown, lane.gained.len());
        // Under `conservative` every job has a booking, and its lane leads to it.
        if self.rule == Rule::Conservative {
            return;
        }
        let mut usable = std::mem::take(&mut lane.usable);
        let (lane, known) = (&self.lists.lanes[number], usable.len());
        if let Some(least) = lane.groups.summary() {
            let gained = lane.gained[shown..].iter().copied();
            usable
                .extend(gained.filter(|&node| self.may_hold(least, position, node, pass.cluster)));
        }
        let has_news = usable.len() > known || lane.has_gained_all;
        self.lists.lanes[number].usable = usable;
        if !has_news {
            return;
        }
        // The walk has passed the first jobs of some groups, but perhaps not their last.
        let mut last = Rank::FRONT;
        while last < *position
            && let Some((first, group)) = self.find_group(
                number,
                in_walk((&last, Some(position))),
                position,
                known,
                pass.cluster,
            )
        {
            self.continue_group(group, position, false, pass);
            last = first;
        }
        self.stop_at_next_group(number, position, pass.cluster);
    }

    /// The walk has come to `first`, whose group is the next of its lane to look at.
    pub(super) fn continue_groups(
        &mut self,
        lane: usize,
        first: &Rank,
        key: JobKey,
        position: &Rank,
        pass: &mut Pass<'_>,
    ) {
        if self.lists.lanes[lane].next_group.take_if(|next| next == first).is_none() {
            return;
        }
        let mut usable = std::mem::take(&mut self.lists.lanes[lane].usable);
        let least = self.lists.lanes[lane].groups.summary();
        usable.retain(|&node| {
            least.is_some_and(|least| self.may_hold(least, first, node, pass.cluster))
        });
        self.lists.lanes[lane].usable = usable;
        self.continue_group(self.lists.jobs[key].group, position, false, pass);
        self.stop_at_next_group(lane, first, pass.cluster);
    }

    /// Adds a stop for the group's first job after `position` that passes the quick test, or if `is_thorough`,
    /// that could start. What refuses one limit refuses all longer ones, so a few tests settle the whole group.
    pub(super) fn continue_group(
        &mut self,
        number: usize,
        position: &Rank,
        is_thorough: bool,
        pass: &mut Pass<'_>,
    ) {
        let group = &self.lists.groups[number];
        let Some(first) = group.first().filter(|_| pass.cluster.has_amounts_for(&group.sample))
        else {
            return;
        };
        let (rank, usable) = (first.max(position), self.lists.lanes[group.lane].usable());
        let (mut admitted, mut refused) = (None, None);
        let is_admitted = |&Shortest(limit): &Shortest| {
            if Some(limit) > admitted && refused.is_none_or(|refused| limit < refused) {
                let starts = if is_thorough {
                    self.propose(&group.sample.clone().with_time_limit(limit), rank, usable, pass)
                        .is_some()
                } else {
                    window(pass.cluster.now(), limit).is_some_and(|window| {
                        self.may_start(&group.sample, window, rank, usable, pass.cluster)
                    })
                };
                *if starts { &mut admitted } else { &mut refused } = Some(limit);
            }
            Some(limit) <= admitted
        };
        let next = group.jobs.find(|(rank, _)| in_walk((position, None))(rank), is_admitted);
        if let Some((rank, key)) =
            next.filter(|(rank, _)| group.next.as_ref().is_none_or(|next| rank < next)).cloned()
        {
            self.lists.groups[number].next = Some(rank.clone());
            self.stops.push(Reverse((rank, Via::Group(number), key)));
        }
    }

    /// The quick test: one container could start on one of the `usable` nodes, if they are known.
    pub(super) fn may_start(
        &self,
        request: &Request,
        window: Interval,
        rank: &Rank,
        usable: Option<&[NodeId]>,
        cluster: &Cluster,
    ) -> bool {
        let has_room = |&node: &NodeId| {
            self.room_now(node, cluster).is_some_and(|room| room.fits(request))
                && self
                    .access(node, window, rank, request.uses_devices())
                    .admits(|room| room.fits(request))
        };
        usable.is_none_or(|nodes| nodes.iter().any(has_room))
    }

    fn stop_at_next_group(&mut self, number: usize, after: &Rank, cluster: &Cluster) {
        let Some((first, group)) =
            self.find_group(number, in_walk((after, None)), after, 0, cluster)
        else {
            return;
        };
        let next = &mut self.lists.lanes[number].next_group;
        if let Some(&(_, key)) = self.lists.groups[group].jobs.first()
            && next.as_ref().is_none_or(|next| first < *next)
        {
            *next = Some(first.clone());
            self.stops.push(Reverse((first, Via::Groups(number), key)));
        }
    }

    /// Of the groups whose first job is in `range`, the first that may fit on a usable node of the lane.
    /// The first `skipped` nodes are left out, as those groups have been shown them.
    pub(super) fn find_group(
        &self,
        lane: usize,
        range: impl Fn(&Rank) -> Ordering,
        rank: &Rank,
        skipped: usize,
        cluster: &Cluster,
    ) -> Option<(Rank, usize)> {
        let lane = &self.lists.lanes[lane];
        let range = |(first, _): &(Rank, usize)| range(first);
        let Some(usable) = lane.usable() else {
            let most = cluster.within_reach(self.class);
            return lane.groups.find(range, |least| least.size.fits_in(most)).cloned();
        };
        let mut gaps = SmallVec::<[Gap<'_>; 2]>::new();
        for &node in &usable[skipped..] {
            if let Some(gap) = self.gap(node, rank, cluster) {
                gaps.push(gap);
            }
        }
        lane.groups.find(range, |least| gaps.iter().any(|gap| gap.may_hold(least))).cloned()
    }

    fn may_hold(&self, least: &Least, rank: &Rank, node: NodeId, cluster: &Cluster) -> bool {
        self.room_now(node, cluster).is_some_and(|room| least.size.fits_in(room.amounts()))
            && self.gap(node, rank, cluster).is_some_and(|gap| gap.may_hold(least))
    }

    /// What `node` offers to jobs from `rank` on, going by the first booking that they must heed.
    fn gap<'a>(&self, node: NodeId, rank: &Rank, cluster: &'a Cluster) -> Option<Gap<'a>> {
        let (free, now) = (self.room_now(node, cluster)?.amounts(), cluster.now());
        let Some(start) = self.first_booked(node, rank) else {
            return Some(Gap { free, lasts: Span::MAX, beside: Resource::ZERO });
        };
        let lasts = start.saturating_since(now);
        let instant = Interval::starting(now + lasts, Span::from_millis(1)).ok()?;
        // A booking holds that instant, so unless some are deferred the future says all.
        if self.deferred.is_empty() {
            return Some(Gap { free, lasts, beside: self.future.amounts(node, instant)? });
        }
        let beside = match self.access(node, instant, rank, false) {
            Access::Within(room) => room.amounts().clone(),
            Access::Full => free.clone(),
            Access::Denied => return None,
        };
        Some(Gap { free, lasts, beside })
    }

    fn room_now<'a>(&self, node: NodeId, cluster: &'a Cluster) -> Option<&'a Room> {
        cluster.node(node).and_then(if self.class == Class::Guaranteed {
            Node::reclaimable
        } else {
            Node::free
        })
    }
}

/// A range that also ends before the jobs that await a turn, which come last in their lane.
fn in_walk(range: (&Rank, Option<&Rank>)) -> impl Fn(&Rank) -> Ordering {
    move |rank| if rank.awaits_turn() { Ordering::Greater } else { compare_to_range(rank, range) }
}

/// Whether `rank` lies before, in or after a range that leaves out its start and includes its end.
#[inline]
pub(super) fn compare_to_range(rank: &Rank, (after, last): (&Rank, Option<&Rank>)) -> Ordering {
    match last {
        _ if rank <= after => Ordering::Less,
        Some(last) if rank > last => Ordering::Greater,
        _ => Ordering::Equal,
    }
}
