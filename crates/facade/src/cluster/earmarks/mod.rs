//! Earmarks: the room that reservations keep on particular nodes.
//!
//! A pinned reservation holds its nodes whole. A pooled one is split into [shares](Share) on the [fewest nodes](shape) that can hold
//! it, which the cluster [chooses](choose) and may [change](moves). Either way, a job that would still be running then must
//! [fit beside](room) what is held, as it must beside a booking. So a start or an end matters only to its own nodes.
//!
//! A pooled reservation is *shapeless* while there are no such nodes, or while jobs that were there first are in its way.
//! The cluster then also keeps it as an amount, summed over all nodes.

mod choose;
mod moves;
mod profile;
mod room;
mod shape;
#[cfg(feature = "serde")]
mod stored;
mod targets;
mod way;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashMap;
pub(crate) use moves::Moves;
use opportunistic::NodeId;
pub(super) use profile::{Draw, Profile, Share};
use resource_types::{Interval, Resource, Time};
use rle_plan::{Reservation, ReservationId};
pub(crate) use room::{Booked, NO_BOOKINGS};
pub(super) use room::{Stretch, Work, least_room};

use super::Cluster;
use crate::node::{Node, NodeMap};
use crate::request::{JobId, NodeSet, Request};

#[derive(Debug, Clone)]
pub(super) struct Earmarks {
    nodes: NodeMap<Option<NodeEarmarks>>,
    /// Every reservation that has not ended.
    reservations: BTreeMap<ReservationId, Held>,
    /// For a pooled reservation of devices, some amount of each other type of which it keeps the same share on its nodes.
    pub(super) companions: BTreeMap<ReservationId, Resource>,
    /// The nodes that have a share of a pooled reservation.
    pooled: BTreeSet<NodeId>,
    /// Those of them on which running jobs are in the way of a share.
    crowded: BTreeSet<NodeId>,
    /// Whether any reservation is shapeless.
    keeps_amounts: bool,
    /// When a node's first stretch, a share or a reservation next ends, or a share that has moved arrives.
    refresh_at: Time,
    /// Goes up whenever shares move for a job.
    moves: u64,
}

/// One reservation as it was when its shares were worked out, and the nodes that have any.
#[derive(Debug, Clone)]
struct Held {
    times: Reservation,
    nodes: BTreeSet<NodeId>,
}

/// What is held on one node.
#[derive(Debug, Clone)]
pub(super) struct NodeEarmarks {
    /// Nodes that are alike, and hold the same, mostly have one of these between them.
    pub(super) profile: Arc<Profile>,
    /// The first stretch of time, from now on, in which anything is held. It settles most questions without the profile.
    first: Interval,
    /// What is not held during that stretch.
    left: Resource,
}

/// What adding a share made of one node's profile. The next node is often alike, and can then have the same result.
struct Insertion {
    before: Option<Arc<Profile>>,
    share: Share,
    after: Arc<Profile>,
}

impl Default for Earmarks {
    fn default() -> Self {
        Self {
            nodes: NodeMap::default(),
            reservations: BTreeMap::new(),
            companions: BTreeMap::new(),
            pooled: BTreeSet::new(),
            crowded: BTreeSet::new(),
            keeps_amounts: false,
            refresh_at: Time::MAX,
            moves: 0,
        }
    }
}

/// All else follows from the reservations and the jobs.
impl PartialEq for Earmarks {
    fn eq(&self, other: &Self) -> bool {
        self.companions == other.companions && self.pooled_shares().eq(other.pooled_shares())
    }
}

impl NodeEarmarks {
    /// A quick test, which is true only if a job that draws on no reservation cannot run here throughout `window`.
    #[inline]
    pub(super) fn shuts_out(&self, request: &Request, window: Interval) -> bool {
        self.first.overlaps(window)
            && (self.left.is_zero()
                || !request.parts().iter().any(|part| part.size().fits_in(&self.left)))
    }
}

impl Earmarks {
    /// What is held on `node`, unless a quick test shows that nothing is before `end`.
    #[inline]
    pub(super) fn before(&self, node: NodeId, end: Time) -> Option<&NodeEarmarks> {
        self.nodes.get(node)?.as_ref().filter(|earmarks| earmarks.first.start() < end)
    }

    pub(super) fn profile(&self, node: NodeId) -> Option<&Arc<Profile>> {
        Some(&self.before(node, Time::MAX)?.profile)
    }

    /// Whether `node` has a share of reservation `id`.
    pub(super) fn has_share(&self, node: NodeId, id: ReservationId) -> bool {
        self.profile(node).is_some_and(|profile| profile.shares_of(id).next().is_some())
    }

    /// Whether `node` has a share of any reservation but `own`.
    pub(super) fn is_held_for_others(&self, node: NodeId, own: Option<ReservationId>) -> bool {
        self.profile(node)
            .is_some_and(|profile| profile.shares().any(|share| Some(share.reservation) != own))
    }

    /// The shares of pooled reservations, in order of node.
    pub(super) fn pooled_shares(&self) -> impl Iterator<Item = (NodeId, &Share)> {
        self.pooled.iter().flat_map(|&node| self.pooled_on(node).map(move |share| (node, share)))
    }

    pub(super) fn has_pooled(&self, node: NodeId) -> bool {
        self.profile(node).is_some_and(|profile| profile.has_pooled())
    }

    fn pooled_on(&self, node: NodeId) -> impl Iterator<Item = &Share> {
        let shares = self.profile(node).into_iter().flat_map(|profile| profile.shares());
        shares.filter(|share| !share.is_pin)
    }

    /// Gives each node its share, if it fits beside what is held there. Returns whether all did.
    fn insert<'a>(
        &mut self,
        shares: impl IntoIterator<Item = (&'a Node, Share)>,
        now: Time,
    ) -> bool {
        let mut last: Option<Insertion> = None;
        for (node, share) in shares {
            let (id, capacity) = (node.id(), node.spec().capacity());
            let Some(held) = self.reservations.get_mut(&share.reservation) else { return false };
            self.nodes.cover([id]);
            let old = self.nodes[id].take().map(|earmarks| earmarks.profile);
            let is_as_last = |last: &&Insertion| {
                last.before.as_ref().map(Arc::as_ptr) == old.as_ref().map(Arc::as_ptr)
                    && last.share == share
                    && last.after.capacity() == capacity
            };
            if let Some(Insertion { after, .. }) = last.as_ref().filter(is_as_last) {
                held.nodes.extend(after.shares_of(share.reservation).map(|_| id));
                self.set(id, Arc::clone(after), now);
                continue;
            }
            // A profile that no other node has is changed in place.
            let is_its_own = old.as_ref().is_some_and(|old| Arc::strong_count(old) == 1);
            let before = old.clone().filter(|_| !is_its_own);
            let mut after = old.unwrap_or_else(|| Arc::new(Profile::new(capacity)));
            let fits = Arc::make_mut(&mut after).insert(share.clone(), &held.times, now);
            held.nodes.extend(after.shares_of(share.reservation).map(|_| id));
            last = (!is_its_own).then(|| Insertion { before, share, after: Arc::clone(&after) });
            self.set(id, after, now);
            if !fits {
                return false;
            }
        }
        true
    }

    /// Takes those shares off `nodes` that `is_gone`, and those that have ended.
    fn remove(
        &mut self,
        nodes: impl IntoIterator<Item = NodeId>,
        is_gone: impl Fn(&Share) -> bool,
        now: Time,
    ) {
        let mut results = HashMap::new();
        for node in nodes {
            let Some(NodeEarmarks { profile: old, .. }) =
                self.nodes.get_mut(node).and_then(Option::take)
            else {
                continue;
            };
            let gone = old.shares_and_ends().filter(|&(share, end)| end <= now || is_gone(share));
            let gone: Vec<_> = gone.map(|(share, _)| share.clone()).collect();
            let without = |mut profile: Arc<Profile>| {
                if !gone.is_empty() {
                    Arc::make_mut(&mut profile).remove(|share| gone.contains(share));
                }
                profile
            };
            // The old profile is kept with the result, so that its address is not used again meanwhile.
            let new = if Arc::strong_count(&old) == 1 {
                without(old)
            } else {
                let result = results.entry(Arc::as_ptr(&old));
                Arc::clone(&result.or_insert_with(|| (without(Arc::clone(&old)), old)).0)
            };
            for id in gone
                .iter()
                .map(|share| share.reservation)
                .filter(|&id| new.shares_of(id).next().is_none())
            {
                self.reservations.entry(id).and_modify(|held| _ = held.nodes.remove(&node));
            }
            self.set(node, new, now);
        }
    }

    fn set(&mut self, node: NodeId, profile: Arc<Profile>, now: Time) {
        let earmarks =
            profile.first_stretch(now).map(|(first, left)| NodeEarmarks { profile, first, left });
        if earmarks.as_ref().is_some_and(|earmarks| earmarks.profile.has_pooled()) {
            self.pooled.insert(node);
        } else {
            self.pooled.remove(&node);
        }
        self.refresh_at =
            earmarks.iter().map(|earmarks| earmarks.first.end()).fold(self.refresh_at, Time::min);
        self.nodes[node] = earmarks;
    }

    /// Forgets what has ended, and finds each node's first stretch again.
    fn refresh(&mut self, now: Time) {
        self.reservations.retain(|_, held| held.times.end() > now);
        let is_over = |node: &NodeId| {
            self.before(*node, now).is_some_and(|earmarks| {
                earmarks.first.end() <= now
                    || earmarks.profile.shares_and_ends().any(|(_, end)| end <= now)
            })
        };
        self.remove(
            self.nodes.ids().iter().copied().filter(is_over).collect::<Vec<_>>(),
            |_| false,
            now,
        );
        self.plan_refresh(now);
    }

    fn plan_refresh(&mut self, now: Time) {
        let ends = self.reservations.values().map(|held| held.times.end());
        let firsts = self
            .nodes
            .ids()
            .iter()
            .filter_map(|&node| Some(self.before(node, Time::MAX)?.first.end()));
        let arrivals = self.pooled_shares().map(|(_, share)| share.during.start());
        self.refresh_at = ends
            .chain(firsts)
            .chain(arrivals)
            .filter(|&time| time > now)
            .fold(Time::MAX, Time::min);
    }
}

impl Cluster {
    /// The nodes on which a reservation keeps room: those that it pins, or those that the cluster has chosen for it. There are
    /// none once it has ended.
    pub fn reserved_nodes(&self, id: ReservationId) -> NodeSet {
        self.earmarks
            .reservations
            .get(&id)
            .into_iter()
            .flat_map(|held| held.nodes.iter().copied())
            .collect()
    }

    /// What a reservation keeps of `node` at a time from now on, as things stand. Its jobs there draw on that.
    pub fn reserved_on(&self, id: ReservationId, node: NodeId, time: Time) -> Resource {
        self.earmarks.profile(node).map_or(Resource::ZERO, |profile| profile.held_at(id, time))
    }

    /// The pooled reservations that are kept only as amounts, oldest first, because running jobs or other reservations leave no
    /// nodes to hold them. Fragmentation can delay their jobs.
    pub fn shapeless_reservations(&self) -> impl Iterator<Item = ReservationId> {
        let Earmarks { reservations, crowded, keeps_amounts, .. } = &self.earmarks;
        let shapeless =
            reservations.iter().take_while(|_| *keeps_amounts).filter(|&(&id, held)| {
                self.pins.get(id).is_none()
                    && (self.lacks_nodes(held) || !held.nodes.is_disjoint(crowded))
            });
        shapeless.map(|(&id, _)| id)
    }

    /// Whether any reservation is shapeless. Every guaranteed job is then also checked against the amounts that reservations leave of
    /// the whole cluster, so a start or an end on any node matters to all.
    #[inline]
    pub(crate) fn keeps_amounts(&self) -> bool {
        self.earmarks.keeps_amounts
    }

    /// When a reservation next holds something on `node`, which may be now, and what it leaves of the node's capacity then.
    #[inline]
    pub(crate) fn first_earmark(&self, node: NodeId) -> Option<(Time, &Resource)> {
        self.earmarks
            .before(node, Time::MAX)
            .map(|earmarks| (earmarks.first.start(), &earmarks.left))
    }

    #[inline]
    pub(crate) fn has_movable_earmarks(&self) -> bool {
        !self.earmarks.pooled.is_empty()
    }

    /// A number that changes whenever shares move for a job. The nodes that they leave count as [touched](crate::node::Fleet::touched).
    #[inline]
    pub(crate) fn earmark_moves(&self) -> u64 {
        self.earmarks.moves
    }

    /// The next time at which what is held may change, beside the edges of the reservations themselves.
    pub(super) fn next_earmark_change(&self) -> Option<Time> {
        Some(self.earmarks.refresh_at).filter(|&time| time < Time::MAX)
    }

    /// Brings the earmarks up to a time that has just moved on.
    #[inline]
    pub(super) fn advance_earmarks(&mut self) {
        let is_due = self.now >= self.earmarks.refresh_at;
        if is_due {
            let before = self.earmarks.reservations.len();
            self.earmarks.refresh(self.now);
            if self.keeps_amounts() && self.earmarks.reservations.len() < before {
                self.shape_the_shapeless();
            }
        }
        if is_due || !self.earmarks.crowded.is_empty() {
            self.review_crowding([]);
        }
    }

    /// Works out whether running jobs are in the way of the shares on `nodes`, and still are where they were.
    pub(super) fn review_crowding(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        let mut suspects = std::mem::take(&mut self.earmarks.crowded);
        suspects.extend(nodes.into_iter().filter(|&node| self.earmarks.has_pooled(node)));
        suspects.retain(|&node| {
            let found = self.node(node).zip(self.earmarks.profile(node));
            found.is_some_and(|(node, profile)| self.is_crowded(node, profile))
        });
        self.earmarks.crowded = suspects;
        let Earmarks { reservations, crowded, .. } = &self.earmarks;
        let keeps_amounts = !crowded.is_empty()
            || reservations
                .iter()
                .any(|(&id, held)| self.lacks_nodes(held) && self.pins.get(id).is_none());
        if std::mem::replace(&mut self.earmarks.keeps_amounts, keeps_amounts) != keeps_amounts {
            self.layout.add(keeps_amounts);
        }
    }

    /// Works out whether running jobs are still in the way where they were.
    #[inline]
    pub(super) fn review_crowding_left(&mut self) {
        if self.keeps_amounts() {
            self.review_crowding([]);
        }
    }

    /// Like [`Self::review_crowding`], after one job on `nodes` has come or changed.
    #[inline]
    pub(super) fn review_crowding_by(&mut self, job: JobId) {
        if let Some(job) = self.jobs.get(&job).filter(|_| !self.earmarks.pooled.is_empty()) {
            self.review_crowding(job.sites.iter().map(|site| site.node).collect::<Vec<_>>());
        }
    }

    fn lacks_nodes(&self, held: &Held) -> bool {
        held.nodes.is_empty() && !self.still_to_come(&held.times).is_zero()
    }

    /// The most that a reservation holds from now on.
    fn still_to_come(&self, times: &Reservation) -> Resource {
        let rest = self.rest_of_time().and_then(|rest| times.portion(rest, Resource::clone));
        rest.map_or(Resource::ZERO, |rest| rest.peak())
    }
}
