//! Many selectors that each match much of the cluster.
//!
//! Their lanes would nearly all overlap, so that every end of a job would wake them all. Beyond the first few they therefore share a lane, and
//! its groups: a *crowd*. The jobs of one selector are a *member*, which knows their own nodes. A walk goes through a crowd as through any lane,
//! and asks the member before it tries or books a job, so it decides nothing otherwise than it would with a lane for each.

use hashbrown::HashMap;
use opportunistic::NodeId;
use slotmap::SecondaryMap;

use super::{ByRank, LaneId, Lanes};
use crate::cluster::Cluster;
use crate::queue::job::JobKey;
use crate::request::{NodeSet, Request, Selector};

/// So many lanes are cheaper than a crowd.
pub(super) const FEW_LANES: usize = 8;
/// A selector that matches less than one node in so many keeps a lane of its own, since a crowd's groups would mostly lead to it in vain.
const NARROW: usize = 16;

pub(in crate::queue) type MemberId = usize;

/// The nodes that some jobs could use: those of a lane, or of one member of it.
pub(in crate::queue) type Footprint = (LaneId, Option<MemberId>);

#[derive(Debug, Clone)]
pub(in crate::queue) struct Crowds {
    /// It matches every node, and stands in for the members' selectors in a crowd's lane and groups.
    any: Selector,
    members: Vec<Member>,
    /// `None` for a selector that is too narrow.
    ids: HashMap<(LaneId, Selector), Option<MemberId>>,
    of_job: SecondaryMap<JobKey, MemberId>,
    by_lane: Vec<LaneMembers>,
}

#[derive(Debug, Clone)]
pub(in crate::queue) struct Member {
    lane: LaneId,
    nodes: NodeSet,
    pub(super) jobs: ByRank,
    /// The members that share no node with it, in order.
    apart: Vec<MemberId>,
}

#[derive(Debug, Clone, Default)]
struct LaneMembers {
    own: Vec<MemberId>,
    /// The members that share no node with the lane, in order.
    apart: Vec<MemberId>,
}

impl Default for Crowds {
    fn default() -> Self {
        let (members, ids, of_job, by_lane) = Default::default();
        Self { any: Selector::label("") | !Selector::label(""), members, ids, of_job, by_lane }
    }
}

impl Crowds {
    pub(super) fn len(&self) -> usize {
        self.ids.len()
    }

    /// `request` as a crowd's lane and groups see it.
    pub(super) fn stand_in(&self, request: &Request) -> Request {
        request.clone().with_selector(self.any.clone())
    }

    /// Makes a job one of the crowd in `lane`, unless its selector is too narrow. Returns whether it has.
    pub(super) fn join(
        &mut self,
        key: JobKey,
        selector: &Selector,
        lane: LaneId,
        lanes: &Lanes,
        cluster: &Cluster,
    ) -> bool {
        self.cover(lanes);
        let known = self.ids.get(&(lane, selector.clone())).copied();
        let member = known.unwrap_or_else(|| {
            let is_selected = |&node: &NodeId| {
                cluster.node(node).is_some_and(|node| node.spec().is_selected_by(selector))
            };
            let nodes: NodeSet = lanes[lane].nodes().iter().copied().filter(is_selected).collect();
            let is_broad = !nodes.is_empty() && nodes.len() * NARROW >= lanes[lane].nodes().len();
            let member = is_broad.then(|| self.add_member(lane, nodes, lanes));
            *self.ids.entry((lane, selector.clone())).or_insert(member)
        });
        member.map(|member| self.of_job.insert(key, member)).is_some()
    }

    /// Takes in the lanes that have been opened.
    pub(super) fn cover(&mut self, lanes: &Lanes) {
        for lane in self.by_lane.len()..lanes.len() {
            let apart = self.apart_from(lanes[lane].nodes());
            self.by_lane.push(LaneMembers { own: Vec::new(), apart });
        }
    }

    pub(in crate::queue) fn member_of(&self, key: JobKey) -> Option<MemberId> {
        self.of_job.get(key).copied()
    }

    /// The waiting jobs of the member that has this job, if one has.
    pub(super) fn jobs_beside(&mut self, key: JobKey) -> Option<&mut ByRank> {
        Some(&mut self.members[*self.of_job.get(key)?].jobs)
    }

    pub(super) fn members_mut(&mut self) -> &mut [Member] {
        &mut self.members
    }

    pub(in crate::queue) fn jobs(&self, member: MemberId) -> &ByRank {
        &self.members[member].jobs
    }

    pub(in crate::queue) fn nodes(&self, member: MemberId) -> &NodeSet {
        &self.members[member].nodes
    }

    pub(in crate::queue) fn is_crowd(&self, lane: LaneId) -> bool {
        !self.by_lane[lane].own.is_empty()
    }

    /// False if `lane` is a crowd, and none of its jobs could use `node`.
    pub(in crate::queue) fn wants(&self, lane: LaneId, node: NodeId) -> bool {
        let mut members = self.by_lane[lane].own.iter().map(|&member| &self.members[member]);
        !self.is_crowd(lane)
            || members.any(|member| !member.jobs.is_empty() && member.nodes.contains(node))
    }

    /// The members of `lane` that share no node with `footprint`.
    pub(in crate::queue) fn apart_in(
        &self,
        lane: LaneId,
        footprint: Footprint,
    ) -> impl Iterator<Item = MemberId> {
        self.apart(footprint)
            .iter()
            .copied()
            .filter(move |&member| self.members[member].lane == lane)
    }

    /// Whether two footprints share a node, given that their lanes do.
    pub(in crate::queue) fn overlap(&self, one: Footprint, other: Footprint) -> bool {
        match (one, other) {
            (footprint, (_, Some(member))) | ((_, Some(member)), footprint) => {
                self.apart(footprint).binary_search(&member).is_err()
            }
            _ => true,
        }
    }

    fn apart(&self, (lane, member): Footprint) -> &[MemberId] {
        member.map_or(&self.by_lane[lane].apart, |member| &self.members[member].apart)
    }

    fn apart_from(&self, nodes: &[NodeId]) -> Vec<MemberId> {
        (0..self.members.len())
            .filter(|&member| are_apart(self.members[member].nodes.as_slice(), nodes))
            .collect()
    }

    fn add_member(&mut self, lane: LaneId, nodes: NodeSet, lanes: &Lanes) -> MemberId {
        let (id, apart) = (self.members.len(), self.apart_from(nodes.as_slice()));
        for &other in &apart {
            self.members[other].apart.push(id);
        }
        for (other, members) in self.by_lane.iter_mut().enumerate() {
            members.apart.extend(are_apart(lanes[other].nodes(), nodes.as_slice()).then_some(id));
        }
        self.by_lane[lane].own.push(id);
        self.members.push(Member { lane, nodes, jobs: ByRank::default(), apart });
        id
    }
}

/// Whether two sorted lists have no node in common.
fn are_apart(mut one: &[NodeId], mut other: &[NodeId]) -> bool {
    while let (Some(ours), Some(theirs)) = (one.first(), other.first()) {
        if ours == theirs {
            return false;
        }
        (one, other) = (&one[usize::from(ours < theirs)..], &other[usize::from(theirs < ours)..]);
    }
    true
}
