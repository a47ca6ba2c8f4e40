//! What the nodes offer to waiting jobs now, beside the bookings.

use std::cmp::Ordering;

use opportunistic::{Class, NodeId};
use resource_types::Span;
use smallvec::SmallVec;

use super::bookings::{Bookings, Gap};
use super::lists::{GroupId, LaneId, Smallest, WaitLists};
use super::rank::Rank;
use crate::cluster::{Cluster, Proposal, window};
use crate::node::Room;
use crate::placement::Placement;
use crate::request::{Request, Tier};

/// A view of one backlog and its cluster. Each question takes the `rank` at which the walk stands, since that says which
/// bookings must be heeded, and the `usable` nodes: the only ones worth a look, or `None` if any may be.
#[derive(Clone, Copy)]
pub(super) struct Offers<'a> {
    pub(super) class: Class,
    pub(super) lists: &'a WaitLists,
    pub(super) bookings: &'a Bookings,
    pub(super) cluster: &'a Cluster,
}

impl<'a> Offers<'a> {
    /// Where the placement would put a job now, without touching a booking that it must heed.
    pub(super) fn propose(
        self,
        request: &Request,
        rank: &Rank,
        usable: Option<&[NodeId]>,
        placement: &mut Placement,
    ) -> Option<Proposal> {
        Proposal::best(request, |request| {
            self.propose_alternative(request, rank, usable, placement)
        })
    }

    fn propose_alternative(
        self,
        request: &Request,
        rank: &Rank,
        usable: Option<&[NodeId]>,
        placement: &mut Placement,
    ) -> Option<Proposal> {
        if !self.cluster.has_amounts_for(request) {
            return None;
        }
        // A gang needs one of the usable nodes, but may take others too.
        let among = usable.filter(|_| request.gang() == 1);
        let is_hopeful = among.is_some_and(|nodes| nodes.len() == 1)
            || self.may_start(request, request.time_limit(), rank, usable);
        if !is_hopeful || !self.bookings.pool_admits(request, self.cluster) {
            return None;
        }
        let window = window(self.cluster.now(), request.time_limit())?;
        let access = |node| self.bookings.access(node, request, window, rank);
        self.cluster.try_propose_within(request, placement, among, access, &|node| {
            self.bookings.heeded_on(node, rank)
        })
    }

    /// The quick test: whether one container of `request` could run for `limit` on a usable node.
    pub(super) fn may_start(
        self,
        request: &Request,
        limit: Span,
        rank: &Rank,
        usable: Option<&[NodeId]>,
    ) -> bool {
        let Some(window) = window(self.cluster.now(), limit) else { return false };
        let has_room = |&node: &NodeId| {
            self.room_now(node).is_some_and(|room| room.fits(request))
                && self
                    .bookings
                    .access(node, request, window, rank)
                    .admits(|room| room.fits(request))
                && (request.tier() != Tier::Guaranteed
                    || request.any_alternative(|request| {
                        self.cluster.earmarks_admit(node, request, window, &|node| {
                            self.bookings.heeded_on(node, rank)
                        })
                    }))
        };
        usable.is_none_or(|nodes| nodes.iter().any(has_room))
    }

    /// False if none of some `jobs` can start on `node`.
    #[inline]
    pub(super) fn may_hold(self, node: NodeId, jobs: &Smallest, rank: &Rank) -> bool {
        self.room_now(node).is_some_and(|room| jobs.size.fits_in(room.amounts()))
            && self.gap(node, rank).is_some_and(|gap| gap.may_hold(jobs))
    }

    /// Of the lane's groups whose first job is in `range`, the first that may have a job for a usable node.
    pub(super) fn find_group(
        self,
        lane: LaneId,
        range: impl Fn(&Rank) -> Ordering,
        rank: &Rank,
        usable: Option<&[NodeId]>,
    ) -> Option<(Rank, GroupId)> {
        let Some(usable) = usable else {
            let free = self.cluster.within_reach(self.class);
            return self.lists.find_group(lane, range, |jobs| jobs.size.fits_in(free));
        };
        let mut gaps = SmallVec::<[Gap<'_>; 2]>::new();
        for gap in usable.iter().filter_map(|&node| self.gap(node, rank)) {
            gaps.push(gap);
        }
        self.lists.find_group(lane, range, |jobs| gaps.iter().any(|gap| gap.may_hold(jobs)))
    }

    #[inline]
    fn gap(self, node: NodeId, rank: &Rank) -> Option<Gap<'a>> {
        let gap =
            self.bookings.gap(node, self.room_now(node)?.amounts(), rank, self.cluster.now())?;
        // The jobs of reservations are never sought by their gaps, since they are tried on all their nodes.
        Some(match self.cluster.first_earmark(node).filter(|_| self.class == Class::Guaranteed) {
            Some((start, left)) => {
                gap.before_earmark(start.saturating_since(self.cluster.now()), left)
            }
            None => gap,
        })
    }

    #[inline]
    fn room_now(self, node: NodeId) -> Option<&'a Room> {
        self.cluster.node(node)?.room_for(self.class)
    }
}
