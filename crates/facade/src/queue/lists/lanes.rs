//! Which nodes a job could use. The jobs that could use the same ones, such as those of a partition, are a *lane*.

use std::ops::Index;

use hashbrown::{HashMap, HashSet};
use opportunistic::NodeId;
use rle_plan::ReservationId;
use smallvec::SmallVec;

use crate::cluster::Cluster;
use crate::node::{Node, NodeMap, Room};
use crate::request::{NodeSet, Part, Request, Selector};

/// The position of a lane. It lasts until the wait lists are rebuilt.
pub(in crate::queue) type LaneId = usize;

#[derive(Debug, Clone, Default)]
pub(in crate::queue) struct Lanes {
    all: Vec<Lane>,
    ids: HashMap<LaneKey, LaneId>,
    of_node: NodeMap<SmallVec<[LaneId; 2]>>,
    /// An idle node of each class of hardware that the cluster had when the lanes were last brought up to date.
    hardware: HashSet<Room>,
}

#[derive(Debug, Clone)]
pub(in crate::queue) struct Lane {
    /// Any one of its jobs.
    sample: Request,
    nodes: Vec<NodeId>,
    /// The lanes that share a node with this one, and itself. There are none once it has been closed.
    overlaps: Vec<LaneId>,
}

/// All that decides which nodes a job could use.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct LaneKey {
    reservation: Option<ReservationId>,
    alternatives: SmallVec<[AlternativeKey; 1]>,
}

/// The same for one alternative.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct AlternativeKey {
    eligible: Option<NodeSet>,
    selector: Option<Selector>,
    level: Option<Box<str>>,
    /// For each part, its own nodes and whether one container fits each class of hardware.
    parts: Vec<(Option<NodeSet>, Vec<bool>)>,
}

impl Lanes {
    pub(in crate::queue) fn len(&self) -> usize {
        self.all.len()
    }

    #[inline]
    pub(in crate::queue) fn of_node(&self, node: NodeId) -> &[LaneId] {
        self.of_node.get(node).map_or(&[], |lanes| lanes)
    }

    /// A small number for `node`, which lasts until nodes join or leave.
    #[inline]
    pub(in crate::queue) fn position(&self, node: NodeId) -> Option<usize> {
        self.of_node.position(node)
    }

    /// The lane of `request`, which is opened if it is new.
    pub(super) fn open(&mut self, request: &Request, cluster: &Cluster) -> LaneId {
        let key = LaneKey::new(request, &cluster.fleet().hardware().rooms());
        if let Some(&id) = self.ids.get(&key) {
            return id;
        }
        let id = self.all.len();
        self.all.push(Lane { sample: request.clone(), nodes: Vec::new(), overlaps: Vec::new() });
        self.ids.insert(key, id);
        self.find_nodes(id, cluster);
        id
    }

    /// Whether the cluster has gained a class of hardware that fits some of a lane's `shapes` and not others.
    pub(super) fn would_split<'a>(
        &self,
        mut shapes: impl Iterator<Item = (LaneId, &'a Request)>,
        cluster: &Cluster,
    ) -> bool {
        let classes = cluster.fleet().hardware().rooms();
        let new: Vec<_> = classes.filter(|&room| !self.hardware.contains(room)).collect();
        let key = |request| LaneKey::new(request, &new.iter().copied());
        !new.is_empty() && shapes.any(|(lane, shape)| key(shape) != key(&self.all[lane].sample))
    }

    /// Finds each lane's nodes afresh, and closes those that are not `in_use`. No lane may have to split.
    pub(super) fn follow_nodes(&mut self, in_use: impl Fn(LaneId) -> bool, cluster: &Cluster) {
        let classes = || cluster.fleet().hardware().rooms();
        self.hardware = classes().cloned().collect();
        self.of_node = NodeMap::default();
        self.of_node.cover(cluster.nodes().map(Node::id));
        self.ids.clear();
        for id in 0..self.all.len() {
            let lane = &mut self.all[id];
            (lane.nodes, lane.overlaps) = Default::default();
            if in_use(id) {
                self.ids.insert(LaneKey::new(&lane.sample, &classes()), id);
                self.find_nodes(id, cluster);
            }
        }
    }

    /// Panics unless the lanes and the nodes name each other.
    pub(super) fn check_invariants(&self) {
        for (id, lane) in self.all.iter().enumerate().filter(|(_, lane)| lane.is_open()) {
            assert!(lane.nodes.iter().all(|&node| self.of_node(node).contains(&id)));
            let sharing = lane.nodes.iter().flat_map(|&node| self.of_node(node));
            let sharing: HashSet<_> = sharing.chain([&id]).collect();
            assert_eq!(lane.overlaps.iter().collect::<HashSet<_>>(), sharing);
        }
    }

    /// Only lanes with lower ids may have nodes so far.
    fn find_nodes(&mut self, id: LaneId, cluster: &Cluster) {
        let sample = &self.all[id].sample;
        let mut nodes = Vec::new();
        for request in sample.alternatives() {
            let is_usable = |node: &&Node| node.could_use(cluster.fleet().whole(node), &request);
            nodes.extend(cluster.eligible_nodes(&request).filter(is_usable).map(Node::id));
        }
        nodes.sort_unstable();
        nodes.dedup();
        let mut is_shared = vec![false; id];
        for &node in &nodes {
            let lanes = &mut self.of_node[node];
            lanes.iter().for_each(|&other| is_shared[other] = true);
            lanes.push(id);
        }
        let mut overlaps: Vec<_> = (0..id).filter(|&other| is_shared[other]).collect();
        for &other in &overlaps {
            self.all[other].overlaps.push(id);
        }
        overlaps.push(id);
        (self.all[id].nodes, self.all[id].overlaps) = (nodes, overlaps);
    }
}

impl Index<LaneId> for Lanes {
    type Output = Lane;

    #[inline]
    fn index(&self, id: LaneId) -> &Lane {
        &self.all[id]
    }
}

impl Lane {
    /// The nodes on which one container of its jobs would fit if they were idle, in order.
    pub(in crate::queue) fn nodes(&self) -> &[NodeId] {
        &self.nodes
    }

    /// The lanes that share a node with this one, and itself.
    #[inline]
    pub(in crate::queue) fn overlaps(&self) -> &[LaneId] {
        &self.overlaps
    }

    #[inline]
    pub(in crate::queue) fn reservation(&self) -> Option<ReservationId> {
        self.sample.reservation()
    }

    pub(super) fn is_open(&self) -> bool {
        !self.overlaps.is_empty()
    }
}

impl LaneKey {
    fn new<'a>(request: &Request, classes: &(impl Iterator<Item = &'a Room> + Clone)) -> Self {
        let fits = |part: &Part| classes.clone().map(|room| room.holds(part)).collect();
        let key = |request: Request| {
            let mut parts: Vec<_> =
                request.parts().iter().map(|part| (part.eligible().cloned(), fits(part))).collect();
            parts.dedup();
            AlternativeKey {
                eligible: request.eligible().cloned(),
                selector: request.selector().cloned(),
                level: request.required_level().map(Into::into),
                parts,
            }
        };
        let mut alternatives: SmallVec<_> = request.alternatives().map(key).collect();
        alternatives.dedup();
        Self { reservation: request.reservation(), alternatives }
    }
}
