//! Choosing nodes and devices for the containers of one part.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use addr_alloc::Strategy;
use hashbrown::HashMap;
use opportunistic::NodeId;
use smallvec::smallvec;

use super::runs::Listing;
use super::scorer::{Candidate, Scorer, share};
use super::site::{Site, Sites};
use super::tasks::add_sites;
use crate::node::{DeviceList, Fleet, Node, Room};
use crate::request::{NodeSet, Part, Request};

/// The score of a node on which the request does not fit.
pub(super) const UNFIT: i64 = i64::MAX;

/// Which room of a node a search may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Reach {
    Free,
    /// Also what opportunistic work holds. The nodes that must give up least come first, whatever the scorer.
    Reclaimable,
    /// What is free. The nodes that hold the most tasks come first, whatever the scorer.
    Roomiest,
}

impl Reach {
    #[inline]
    pub(super) fn room(self, node: &Node) -> Option<&Room> {
        match self {
            Self::Free | Self::Roomiest => node.free(),
            Self::Reclaimable => node.reclaimable(),
        }
    }
}

/// How much of a node's room reservations and bookings leave to a job.
pub(crate) enum Access {
    Denied,
    Within(Room),
    Full,
}

impl Access {
    /// Whether it leaves all the room, or some that `is_enough`.
    pub(crate) fn admits(&self, is_enough: impl FnOnce(&Room) -> bool) -> bool {
        match self {
            Self::Denied => false,
            Self::Within(room) => is_enough(room),
            Self::Full => true,
        }
    }

    /// What both it and `other` leave. `other` is not worked out if it leaves nothing.
    #[inline]
    pub(crate) fn and(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Denied => Self::Denied,
            Self::Full => other(),
            Self::Within(room) => other().limit(&room).map_or(Self::Denied, Self::Within),
        }
    }

    /// What it leaves of `room`.
    pub(crate) fn limit(self, room: &Room) -> Option<Room> {
        match self {
            Self::Denied => None,
            Self::Within(allowed) => Some(room.within(&allowed)),
            Self::Full => Some(room.clone()),
        }
    }
}

/// The nodes that a request may use, each at a position.
#[derive(Clone, Copy)]
pub(super) struct Members<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) eligible: Option<&'a NodeSet>,
}

impl<'a> Members<'a> {
    pub(super) fn len(self) -> usize {
        self.eligible.map_or(self.fleet.positions().len(), NodeSet::len)
    }

    pub(super) fn id(self, position: usize) -> NodeId {
        self.eligible.map_or(self.fleet.positions().ids(), NodeSet::as_slice)[position]
    }

    pub(super) fn position(self, node: NodeId) -> Option<usize> {
        match self.eligible {
            Some(nodes) => nodes.position(node),
            None => self.fleet.positions().position(node),
        }
    }

    /// `None` for a node that is gone.
    pub(super) fn nodes(self) -> impl Iterator<Item = Option<&'a Node>> {
        (0..self.len()).map(move |position| self.fleet.get(self.id(position)))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) request: &'a Request,
    pub(super) part: &'a Part,
    pub(super) scorer: &'a dyn Scorer,
    /// `None` unless nodes are chosen as Slurm does.
    pub(super) listings: Option<&'a [Listing]>,
    pub(super) reach: Reach,
    /// How many nodes to list, if the search is not to place the containers.
    pub(super) shortlist: Option<usize>,
}

impl Search<'_> {
    pub(super) fn score(self, node: &Node) -> i64 {
        self.room(node).map_or(UNFIT, |room| self.judge(node, room, room).0)
    }

    /// The scorers that name a strategy are cheaper to run than a node's state is to hash.
    pub(super) fn is_costly(self) -> bool {
        self.reach == Reach::Free && self.scorer.strategy().is_none()
    }

    /// Places the containers one by one, each on the node that is best given those before it.
    /// `ranked` gives the nodes by score and then by id.
    pub(super) fn run(
        self,
        members: Members<'_>,
        ranked: impl Iterator<Item = (i64, NodeId)>,
        access: impl Fn(NodeId) -> Access,
    ) -> Option<Sites> {
        let Self { request, part, .. } = self;
        if let Some(length) = self.shortlist {
            return self.list(ranked, length, access);
        } else if self.reach == Reach::Roomiest {
            return self.fill(ranked, access);
        } else if let Some(listings) = self.listings.filter(|_| self.suits_runs()) {
            return self.fit_in_runs(listings, ranked, access);
        } else if part.gang() == 1 && request.preferred().is_none() {
            return ranked.into_iter().find_map(|(_, id)| {
                let node = self.fleet.get(id)?;
                let room = self.room(node)?;
                let devices = match access(id) {
                    Access::Denied => None,
                    Access::Within(allowed) => self.devices(node, room, &room.within(&allowed)),
                    Access::Full => self.devices(node, room, room),
                }?;
                Some(smallvec![Site::on(id, devices)])
            });
        }
        let mut ranked = ranked.filter(|&(_, id)| !request.prefers(id)).peekable();
        // The preferred nodes, and those that the gang has changed, are ranked here instead.
        let mut others = BinaryHeap::new();
        for id in request.preferred().into_iter().flat_map(NodeSet::iter) {
            if let Some(node) = members.position(id).and(self.fleet.get(id)) {
                others.push(Reverse((false, self.score(node), id)));
            }
        }
        let mut changed = HashMap::new();
        let mut sites = Sites::new();
        while sites.len() < part.gang() as usize {
            let id = match others.peek() {
                Some(&Reverse((is_plain, score, id)))
                    if !is_plain || ranked.peek().is_none_or(|&next| (score, id) < next) =>
                {
                    others.pop();
                    id
                }
                _ => ranked.next()?.1,
            };
            let node = self.fleet.get(id)?;
            let (room, allowed): (Option<Room>, Option<Room>) =
                changed.remove(&id).unwrap_or_default();
            let Some(before) = room.as_ref().or(self.room(node)) else { continue };
            let mut allowed = match room.is_none().then(|| access(id)) {
                Some(Access::Denied) => continue,
                Some(Access::Within(allowed)) => Some(before.within(&allowed)),
                Some(Access::Full) | None => allowed,
            };
            let Some(devices) = self.devices(node, before, allowed.as_ref().unwrap_or(before))
            else {
                continue;
            };
            if sites.len() + 1 < part.gang() as usize && !part.is_apart() {
                let mut after = before.clone();
                for room in allowed.iter_mut().chain([&mut after]) {
                    room.take(part, &devices);
                }
                let score = self.judge(node, &after, &after).0;
                if score != UNFIT {
                    others.push(Reverse((!request.prefers(id), score, id)));
                    changed.insert(id, (Some(after), allowed));
                }
            }
            sites.push(Site::on(id, devices));
        }
        Some(sites)
    }

    /// Fills the nodes that hold the most tasks, until all have room. The sites are in the order in which their nodes were filled.
    fn fill(
        self,
        ranked: impl Iterator<Item = (i64, NodeId)>,
        access: impl Fn(NodeId) -> Access,
    ) -> Option<Sites> {
        let room = |id| access(id).limit(self.room(self.fleet.get(id)?)?);
        // A node may hold fewer than its score says, and then waits here until no other can hold more.
        let (mut ranked, mut counted) = (ranked.peekable(), BinaryHeap::new());
        let (mut sites, mut left) = (Sites::new(), self.part.gang());
        while left > 0 {
            let most = counted.peek().map_or(0, |&(count, _)| count);
            if let Some((_, id)) =
                ranked.next_if(|&(score, _)| most == 0 || (most < left && -score > most.into()))
            {
                let count = room(id).map_or(0, |room| room.count(self.part));
                counted.extend((count > 0).then_some((count, Reverse(id))));
            } else {
                let (count, Reverse(id)) = counted.pop()?;
                add_sites(&mut sites, self.part, id, count.min(left), || room(id))?;
                left -= count.min(left);
            }
        }
        Some(sites)
    }

    /// One site without devices for each of the best nodes; `None` if they cannot hold the part together.
    fn list(
        self,
        ranked: impl Iterator<Item = (i64, NodeId)>,
        length: usize,
        access: impl Fn(NodeId) -> Access,
    ) -> Option<Sites> {
        let mut containers = 0;
        let useful = ranked.filter_map(|(_, id)| {
            let count = access(id).limit(self.room(self.fleet.get(id)?)?)?.count(self.part);
            containers += u64::from(count);
            (count > 0).then(|| Site::new(id, []))
        });
        let sites = useful.take(length).collect();
        (containers >= u64::from(self.part.gang())).then_some(sites)
    }

    /// The devices for one more container, if it fits in the part of `room` that is `allowed`.
    fn devices(self, node: &Node, room: &Room, allowed: &Room) -> Option<DeviceList> {
        allowed.holds(self.part).then(|| match self.strategy() {
            Some(strategy) => allowed.pick(self.part, strategy),
            None => self.judge(node, room, allowed).1,
        })
    }

    /// How devices are chosen; `None` if the scorer must compare them.
    fn strategy(self) -> Option<Strategy> {
        match self.part.devices() {
            0 => Some(Strategy::Pack),
            _ if self.reach != Reach::Free => Some(Strategy::Pack),
            1 => self.scorer.strategy(),
            _ => self.scorer.strategy().or(Some(Strategy::Pack)),
        }
    }

    fn room(self, node: &Node) -> Option<&Room> {
        self.reach.room(node)
    }

    /// The node's best score for one more container, given `room`, and the `allowed` devices that earn it.
    fn judge(self, node: &Node, room: &Room, allowed: &Room) -> (i64, DeviceList) {
        let part = self.part;
        if !allowed.holds(part) {
            return (UNFIT, DeviceList::new());
        }
        let score_on = |devices: DeviceList| {
            let mut after = room.clone();
            after.take(part, &devices);
            let score = match self.reach {
                Reach::Reclaimable => displaced(node, &after),
                Reach::Roomiest => -i64::from(room.count_up_to(part, Request::MAX_GANG)),
                Reach::Free => {
                    let largest = self.fleet.largest();
                    self.scorer.score(&Candidate {
                        node,
                        device: devices.first().copied().unwrap_or(0),
                        largest,
                        size: part.size(),
                        before: room,
                        after: &after,
                    })
                }
            };
            (score.min(UNFIT - 1), devices)
        };
        if let Some(strategy) = self.strategy() {
            return score_on(allowed.pick(part, strategy));
        }
        let layout = room.layout();
        let model = |index| layout.has_several_models().then(|| layout.model(index));
        let state = |index: u16| (room.devices()[usize::from(index)], model(index));
        let mut distinct: DeviceList = allowed.suitable(part).collect();
        distinct.sort_by_key(|&index| state(index));
        distinct.dedup_by_key(|index| state(*index));
        let scored = distinct.into_iter().map(|index| {
            score_on(match layout.groups() {
                [] => smallvec![index],
                _ => allowed.pick_among(part, Strategy::Pack, |other| state(other) == state(index)),
            })
        });
        scored.min_by_key(|(score, _)| *score).unwrap_or((UNFIT, DeviceList::new()))
    }
}

/// The largest share of the node that its borrowers must give up if guaranteed work leaves only `left`.
fn displaced(node: &Node, left: &Room) -> i64 {
    let excess = node.queue().borrowed().saturating_sub(left.amounts());
    excess.used().map(|(kind, _)| share(&excess, node.spec().capacity(), kind)).max().unwrap_or(0)
}
