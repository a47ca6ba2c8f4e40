//! Choosing nodes and devices for the containers of one request.

use addr_alloc::Strategy;
use hashbrown::HashMap;
use opportunistic::NodeId;
use smallvec::{SmallVec, smallvec};

use super::ranking::{Ranking, UNFIT};
use super::scorer::{Candidate, Scorer, share};
use crate::node::{DeviceList, Fleet, Node, Room};
use crate::request::Request;

/// Where one container goes.
#[derive(Debug, Clone, PartialEq, Eq)]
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
    /// Also what opportunistic work holds. The node that must give up least wins, whatever the scorer.
    Reclaimable,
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
        self.room(node).map_or(UNFIT, |room| self.judge(node, room).0)
    }

    /// Places the containers one by one, each on the node that is best given those before it.
    /// The ranking is left as it was found.
    pub(super) fn run(
        self,
        ranking: &mut Ranking,
        usable: impl Fn(NodeId) -> bool,
    ) -> Option<Sites> {
        let mut undo: SmallVec<[(NodeId, i64); 4]> = SmallVec::new();
        let mut rooms = HashMap::new();
        let mut sites = Sites::new();
        let gang = self.request.gang() as usize;
        while sites.len() < gang {
            let Some(node) = self
                .preferred(ranking)
                .or_else(|| ranking.best())
                .and_then(|id| self.fleet.get(id))
            else {
                break;
            };
            let mut next_score = UNFIT;
            if let Some(room) = self.room(node).filter(|_| usable(node.id())) {
                let (_, devices) = self.judge(node, rooms.get(&node.id()).unwrap_or(room));
                if sites.len() + 1 < gang && !self.request.is_apart() {
                    let room = rooms.entry(node.id()).or_insert_with(|| room.clone());
                    room.take(self.request, &devices);
                    next_score = self.judge(node, room).0;
                }
                sites.push(Site { node: node.id(), devices });
            }
            if sites.len() < gang {
                undo.push((node.id(), ranking.get(node.id())));
                ranking.set(node.id(), next_score);
            }
        }
        for (node, score) in undo.into_iter().rev() {
            ranking.set(node, score);
        }
        (sites.len() == gang).then_some(sites)
    }

    fn preferred(self, ranking: &Ranking) -> Option<NodeId> {
        let scored = self.request.preferred()?.iter().map(|node| (ranking.get(node), node));
        scored.filter(|&(score, _)| score != UNFIT).min().map(|(_, node)| node)
    }

    fn room(self, node: &Node) -> Option<&Room> {
        match self.reach {
            Reach::Free => node.free(),
            Reach::Reclaimable => node.reclaimable(),
        }
    }

    /// The node's best score for one more container, given `room`, and the devices that earn it.
    fn judge(self, node: &Node, room: &Room) -> (i64, DeviceList) {
        let request = self.request;
        if !room.fits(request) {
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
            return score_on(room.pick(request, strategy.unwrap_or(Strategy::Pack)));
        }
        let free = |index: &u16| room.devices()[usize::from(*index)];
        let mut distinct: DeviceList = room.suitable(request).collect();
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
