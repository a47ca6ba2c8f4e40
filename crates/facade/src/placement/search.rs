//! Choosing nodes and devices for the containers of one request.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use addr_alloc::Strategy;
use hashbrown::HashMap;
use opportunistic::NodeId;
use smallvec::{SmallVec, smallvec};

use super::scorer::{Candidate, Scorer, share};
use crate::node::{DeviceList, Fleet, Node, Room};
use crate::request::{NodeSet, Request};

/// The score of a node on which the request does not fit.
pub(super) const UNFIT: i64 = i64::MAX;

/// Victims are sought on so many nodes more than a job has containers.
const SHORTLIST: usize = 32;

/// Where one container goes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Site {
    pub(crate) node: NodeId,
    pub(crate) devices: DeviceList,
}

pub(crate) type Sites = SmallVec<[Site; 1]>;

impl Site {
    /// A place of the caller's choosing, for [`Cluster::adopt`](crate::Cluster::adopt).
    /// With no `devices`, the tightest that fit are taken.
    pub fn new(node: NodeId, devices: impl IntoIterator<Item = u16>) -> Self {
        let mut devices: DeviceList = devices.into_iter().collect();
        devices.sort_unstable();
        devices.dedup();
        Self { node, devices }
    }

    /// The node.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The indices of the devices on it, lowest first.
    pub fn devices(&self) -> &[u16] {
        &self.devices
    }
}

/// Which room of a node a search may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Reach {
    Free,
    /// Also what opportunistic work holds. The search gives a shortlist of the nodes that must give up least,
    /// whatever the scorer.
    Reclaimable,
}

/// How much of a node's room pins and bookings leave to a job.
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
}

/// The nodes that a request may use, each at a position.
#[derive(Clone, Copy)]
pub(super) struct Members<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) eligible: Option<&'a NodeSet>,
}

impl<'a> Members<'a> {
    pub(super) fn len(self) -> usize {
        self.eligible.map_or(self.fleet.ids(), NodeSet::len)
    }

    pub(super) fn id(self, position: usize) -> NodeId {
        let own = || NodeId::new(position.try_into().unwrap_or(u32::MAX));
        self.eligible.map_or_else(own, |nodes| nodes.as_slice()[position])
    }

    pub(super) fn position(self, node: NodeId) -> Option<usize> {
        self.eligible.map_or(Some(node.index()), |nodes| nodes.as_slice().binary_search(&node).ok())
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
    pub(super) scorer: &'a dyn Scorer,
    pub(super) reach: Reach,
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
        let request = self.request;
        if self.reach == Reach::Reclaimable {
            return self.shortlist(ranked, access);
        } else if request.gang() == 1 && request.preferred().is_none() {
            return ranked.into_iter().find_map(|(_, id)| {
                let node = self.fleet.get(id)?;
                let room = self.room(node)?;
                let devices = match access(id) {
                    Access::Denied => None,
                    Access::Within(allowed) => self.devices(node, room, &room.within(&allowed)),
                    Access::Full => self.devices(node, room, room),
                }?;
                Some(smallvec![Site { node: id, devices }])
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
        while sites.len() < request.gang() as usize {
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
            if sites.len() + 1 < request.gang() as usize && !request.is_apart() {
                let mut after = before.clone();
                for room in allowed.iter_mut().chain([&mut after]) {
                    room.take(request, &devices);
                }
                let score = self.judge(node, &after, &after).0;
                if score != UNFIT {
                    others.push(Reverse((!request.prefers(id), score, id)));
                    changed.insert(id, (Some(after), allowed));
                }
            }
            sites.push(Site { node: id, devices });
        }
        Some(sites)
    }

    /// One site without devices for each node; `None` if they cannot hold the job together.
    fn shortlist(
        self,
        ranked: impl Iterator<Item = (i64, NodeId)>,
        access: impl Fn(NodeId) -> Access,
    ) -> Option<Sites> {
        let (request, mut containers) = (self.request, 0);
        let useful = ranked.filter_map(|(_, id)| {
            let room = self.room(self.fleet.get(id)?)?;
            let count = match access(id) {
                Access::Denied => 0,
                Access::Within(allowed) => room.within(&allowed).count(request),
                Access::Full => room.count(request),
            };
            containers += u64::from(count);
            (count > 0).then(|| Site::new(id, []))
        });
        let sites = useful.take(request.gang() as usize + SHORTLIST).collect();
        (containers >= u64::from(request.gang())).then_some(sites)
    }

    /// The devices for one more container, if it fits in the part of `room` that is `allowed`.
    fn devices(self, node: &Node, room: &Room, allowed: &Room) -> Option<DeviceList> {
        allowed.fits(self.request).then(|| match self.request.devices() {
            0 => DeviceList::new(),
            _ => self.judge(node, room, allowed).1,
        })
    }

    fn room(self, node: &Node) -> Option<&Room> {
        match self.reach {
            Reach::Free => node.free(),
            Reach::Reclaimable => node.reclaimable(),
        }
    }

    /// The node's best score for one more container, given `room`, and the `allowed` devices that earn it.
    fn judge(self, node: &Node, room: &Room, allowed: &Room) -> (i64, DeviceList) {
        let request = self.request;
        if !allowed.fits(request) {
            return (UNFIT, DeviceList::new());
        }
        let score_on = |devices: DeviceList| {
            let mut after = room.clone();
            after.take(request, &devices);
            let score = match self.reach {
                Reach::Reclaimable => displaced(node, &after),
                Reach::Free => {
                    let largest = self.fleet.largest();
                    self.scorer.score(&Candidate {
                        node,
                        largest,
                        size: request.size(),
                        before: room,
                        after: &after,
                    })
                }
            };
            (score.min(UNFIT - 1), devices)
        };
        let strategy =
            if self.reach == Reach::Free { self.scorer.strategy() } else { Some(Strategy::Pack) };
        if strategy.is_some() || request.devices() != 1 {
            return score_on(allowed.pick(request, strategy.unwrap_or(Strategy::Pack)));
        }
        let free = |index: &u16| room.devices()[usize::from(*index)];
        let mut distinct: DeviceList = allowed.suitable(request).collect();
        distinct.sort_by_key(free);
        distinct.dedup_by_key(|index| free(index));
        let scored = distinct.into_iter().map(|index| score_on(smallvec![index]));
        scored.min_by_key(|(score, _)| *score).unwrap_or((UNFIT, DeviceList::new()))
    }
}

/// The largest share of the node that its borrowers must give up if guaranteed work leaves only `left`.
fn displaced(node: &Node, left: &Room) -> i64 {
    let excess = node.queue().borrowed().saturating_sub(left.amounts());
    excess.used().map(|(kind, _)| share(&excess, node.spec().capacity(), kind)).max().unwrap_or(0)
}
