//! Choosing, across nodes, the victims that make room for one job.
//!
//! Each node offers the cheapest victims that it finds for more containers, and the offers are taken cheapest first.
//! The choice is greedy, since finding the best one is a set cover problem. At the end, every victim that turns out not
//! to be needed is spared.

mod parts;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashMap;
use opportunistic::{Class, ContainerState, NodeId};
use resource_types::Resource;
use smallvec::SmallVec;

use super::rooms::NodeRoom;
use super::victim::{Cost, Harm, Victim};
use crate::cluster::{Allocation, Cluster, Proposal};
use crate::node::{Node, job_of};
use crate::placement::{Site, Sites, on_fewest_nodes};
use crate::request::{JobId, NodeSet, Request};
use crate::tenants::{Losses, Rights};

/// A claim looks at every job on its nodes, so it begins with room for up to so many.
const EXPECTED_JOBS: usize = 1024;

/// Some victims, as positions in [`Chooser::victims`].
type VictimIndices = SmallVec<[usize; 8]>;

/// For a guaranteed job that may be preempted, its place among the others. The lowest goes first.
pub(crate) type VictimOrder<'a> = &'a dyn Fn(&Allocation) -> Option<i128>;

/// The state of one search for the victims that make room for a job.
pub(super) struct Chooser<'a> {
    cluster: &'a Cluster,
    request: Request,
    /// If set, the job may use only these nodes, whatever `room_on` allows.
    domain: Option<NodeSet>,
    /// Which guaranteed work the job may preempt; `None` if it may preempt only opportunistic work.
    rights: Option<&'a Rights<'a>>,
    /// At a Slurm site, this says so instead.
    order: Option<VictimOrder<'a>>,
    /// If set, the job must run at exactly these sites, which are in order of node.
    fixed_sites: Option<Sites>,
    /// Whether the chooser picked `fixed_sites` itself, for a job of several parts, and so may pick others.
    may_move: bool,
    /// Gives the room that a node offers the job before any victim goes, or `None` if the job may not use the node.
    room_on: &'a dyn Fn(&'a Node) -> Option<NodeRoom<'a>>,
    /// Tells whether a job has yet to start, or its start could still be taken back.
    is_tentative: &'a dyn Fn(JobId) -> bool,
    /// Every job seen so far that might be preempted, whether it has been chosen or not.
    victims: Vec<Victim<'a>>,
    /// Each job seen so far, with its position in `victims`, or `None` if it may not be preempted.
    positions: HashMap<JobId, Option<usize>>,
    /// Each node visited so far; `None` for one that the job may not use.
    visited: HashMap<NodeId, Option<VisitedNode<'a>>>,
    /// How many of the job's containers fit on the visited nodes once the chosen victims have gone.
    containers: u64,
    /// What each tenant loses through the chosen victims.
    losses: Losses,
}

/// A node that the chooser has visited and that the job may use.
struct VisitedNode<'a> {
    /// The room that the node offers before any victim goes.
    node_room: NodeRoom<'a>,
    /// The jobs on the node that might be preempted.
    victims: VictimIndices,
    /// The types that the job is short of on the node, with opportunistic work counted as gone.
    short: Resource,
    /// How many of the job's containers fit on the node once the chosen victims have gone.
    containers: u32,
}

impl<'a> Chooser<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        request: &Request,
        room_on: &'a dyn Fn(&'a Node) -> Option<NodeRoom<'a>>,
    ) -> Self {
        Self {
            cluster,
            request: request.clone(),
            domain: None,
            may_move: false,
            rights: None,
            order: None,
            is_tentative: &|_| false,
            fixed_sites: None,
            room_on,
            victims: Vec::new(),
            positions: HashMap::new(),
            visited: HashMap::new(),
            containers: 0,
            losses: Losses::default(),
        }
    }

    /// Lets the chooser also preempt the guaranteed work that `rights` cover.
    pub(super) fn claiming(
        self,
        rights: &'a Rights<'a>,
        is_tentative: &'a dyn Fn(JobId) -> bool,
    ) -> Self {
        let positions = HashMap::with_capacity(self.cluster.jobs.len().min(EXPECTED_JOBS));
        Self { rights: Some(rights), is_tentative, positions, ..self }
    }

    /// Lets the chooser also preempt the guaranteed work that has a place in `order`.
    pub(super) fn in_order(self, order: VictimOrder<'a>) -> Self {
        Self { order: Some(order), ..self }
    }

    /// Confines the job to exactly these sites, which must be in order of node.
    pub(super) fn at(self, sites: &[Site]) -> Self {
        Self { fixed_sites: Some(sites.into()), ..self }
    }

    /// Confines the job to the nodes of `domain`, if one is given.
    pub(super) fn within(self, domain: Option<NodeSet>) -> Self {
        Self { domain, ..self }
    }

    /// What the victims chosen so far cost: first leaving out their standing, and then in full.
    pub(super) fn cost_so_far(&self) -> (Harm, Option<Cost>) {
        let cost = Cost::of(self.chosen(), 1, true);
        (cost.map(Cost::harm), cost)
    }

    /// Chooses victims until the job fits on `nodes`, or on other nodes that those victims leave.
    pub(super) fn make_room(&mut self, nodes: impl Iterator<Item = NodeId> + Clone) -> Option<()> {
        if self.fixed_sites.is_some() || self.request.only_part().is_some() {
            return self.take_offers(nodes);
        }
        let sites = self.choose_part_sites(nodes)?;
        self.fix_sites(sites.clone());
        self.take_offers(sites.iter().map(Site::node))
    }

    /// Takes the nodes' offers of victims, cheapest first, until every container has room. Returns `None` if the offers
    /// run out.
    fn take_offers(&mut self, nodes: impl Iterator<Item = NodeId> + Clone) -> Option<()> {
        for node in nodes.clone() {
            if self
                .cluster
                .node(node)
                .and_then(Node::reclaimable)
                .is_some_and(|room| room.fits(&self.request))
            {
                self.visit(node);
            }
        }
        if self.containers_without_room() == 0 {
            return Some(());
        }
        // Each node enters the heap at a lower bound on its cost. Its real offer is worked out only once that bound is
        // the lowest.
        let mut offers: BinaryHeap<_> =
            nodes.filter_map(|node| Some(Reverse((self.cost_lower_bound(node)?, node)))).collect();
        while self.containers_without_room() > 0 {
            let Reverse((lower_bound, node)) = offers.pop()?;
            let Some((cost, picks)) = self.offer(node) else { continue };
            if cost > lower_bound && offers.peek().is_some_and(|Reverse(next)| *next < (cost, node))
            {
                offers.push(Reverse((cost, node)));
                continue;
            }
            for &victim in &picks {
                self.choose(victim);
            }
            for node in self.nodes_of(&picks) {
                offers.extend(self.cost_lower_bound(node).map(|cost| Reverse((cost, node))));
            }
        }
        Some(())
    }

    /// Chooses one more victim from anywhere in the cluster for a job that is `short` of some types, or returns `None` if there
    /// is none. `helps` returns `None` for a job whose end would not help, and otherwise whether its end alone would be enough.
    pub(super) fn choose_another(
        &mut self,
        short: &Resource,
        helps: impl Fn(&Victim<'_>) -> Option<bool>,
    ) -> Option<()> {
        if self.positions.len() < self.cluster.jobs.len() {
            for &job in self.cluster.jobs.keys() {
                self.position(job);
            }
        }
        let others = self.victims.iter().enumerate().filter(|(_, victim)| !victim.is_chosen);
        let useful = others.filter_map(|(position, victim)| {
            let is_enough = helps(victim).filter(|_| self.permits(position, short, &[]))?;
            Some(((victim.level(), !is_enough, victim.order()), position))
        });
        self.choose(useful.min()?.1);
        Some(())
    }

    pub(super) fn chosen(&self) -> impl Iterator<Item = &Victim<'a>> + Clone {
        self.victims.iter().filter(|victim| victim.is_chosen)
    }

    /// Spares each victim without which the job still fits and `are_enough` is still true, and then places the job.
    /// `request` is the job as it was submitted.
    pub(super) fn finish(
        mut self,
        request: &Request,
        are_enough: impl Fn(&Self) -> bool,
    ) -> Option<Proposal> {
        if self.rights.is_some_and(|rights| rights.beyond_guarantee().is_some()) {
            for visited_node in self.visited.values_mut().flatten() {
                visited_node.node_room.count_every_victim();
            }
            for node in self.visited.keys().copied().collect::<Vec<_>>() {
                self.recount(node);
            }
        }
        let mut chosen: Vec<_> =
            (0..self.victims.len()).filter(|&victim| self.victims[victim].is_chosen).collect();
        chosen.sort_by_key(|&victim| Reverse(self.victims[victim].order()));
        chosen.retain(|&victim| {
            self.set_chosen(victim, false);
            let is_needed =
                !are_enough(&self) || (self.containers_without_room() > 0 && !self.move_parts());
            if is_needed {
                self.set_chosen(victim, true);
            }
            is_needed
        });
        let mut victims: Vec<_> =
            chosen.iter().map(|&victim| self.victims[victim].job.request.job()).collect();
        victims.sort_unstable();
        let sites = self.fixed_sites.take().or_else(|| self.sites())?;
        Some(Proposal { request: request.clone(), sites, victims })
    }

    /// Places a job of one part on the visited nodes: preferred nodes first, and then those that chosen victims leave.
    fn sites(&self) -> Option<Sites> {
        let visited = self
            .visited
            .iter()
            .filter_map(|(&node, visited_node)| Some((node, visited_node.as_ref()?)));
        let mut visited: Vec<_> =
            visited.filter(|(_, visited_node)| visited_node.containers > 0).collect();
        visited.sort_by_cached_key(|&(node, visited_node)| {
            let is_vacated =
                visited_node.victims.iter().any(|&victim| self.victims[victim].is_chosen);
            (!self.request.prefers(node), !is_vacated, node)
        });
        if let Some(part) = self.request.tasks() {
            let counts =
                visited.iter().map(|&(node, visited_node)| (node, visited_node.containers));
            let room = |node| Some(self.room_without(self.visited_node(node)?, &[]).room());
            return on_fewest_nodes(part, counts, room);
        }
        let mut sites = Sites::new();
        for (node, visited_node) in visited {
            let mut room = self.room_without(visited_node, &[]).room();
            for _ in 0..(self.request.gang() as usize - sites.len())
                .min(visited_node.containers as usize)
            {
                sites.push(Site::on(node, room.pack(self.request.first())?));
            }
        }
        sites.sort_by_key(Site::node);
        Some(sites)
    }

    /// How many of the job's containers have no room yet.
    fn containers_without_room(&self) -> u32 {
        let gang = self.request.gang();
        gang - u32::try_from(self.containers).map_or(gang, |containers| containers.min(gang))
    }

    /// The position of `job` in `victims`, where it is added when first seen; `None` if it may not be preempted.
    fn position(&mut self, job: JobId) -> Option<usize> {
        let Self { cluster, rights, order, victims, positions, is_tentative, losses, .. } = self;
        *positions.entry(job).or_insert_with(|| {
            let victim = as_victim(cluster.job(job)?, *rights, *order, cluster)?;
            victims.push(Victim {
                is_tentative: if rights.is_some() {
                    is_tentative(job)
                } else {
                    victim.job.started.is_none()
                },
                surplus: rights
                    .zip(victim.covered)
                    .map_or(0, |(rights, (tenant, _))| rights.surplus(tenant, losses)),
                stops: cluster.stops.get(job).map_or(0, |record| record.times),
                ..victim
            });
            Some(victims.len() - 1)
        })
    }

    /// The jobs on `node` that might be preempted.
    fn victims_on(&mut self, node: &Node) -> VictimIndices {
        let guaranteed = [
            ContainerState::Running(Class::Guaranteed),
            ContainerState::Waiting(Class::Guaranteed),
        ];
        let guaranteed =
            if self.rights.is_some() || self.order.is_some() { &guaranteed[..] } else { &[] };
        let states =
            guaranteed.iter().copied().chain([ContainerState::Running(Class::Opportunistic)]);
        let containers = states.flat_map(|state| node.queue().containers_in(state));
        let mut victims: VictimIndices =
            containers.filter_map(|container| self.position(job_of(container.id()))).collect();
        victims.sort_unstable();
        victims.dedup();
        victims
    }

    /// Records a node's room and its possible victims, unless the node has been visited before.
    fn visit(&mut self, id: NodeId) {
        if !self.visited.contains_key(&id) {
            let is_within = self.domain.as_ref().is_none_or(|nodes| nodes.contains(id));
            let node = self.cluster.node(id).filter(|_| is_within);
            let visited_node = node.and_then(|node| {
                let (node_room, victims) = ((self.room_on)(node)?, self.victims_on(node));
                let conflicts = self.cluster.conflicts(id, &self.request);
                let staying = conflicts.filter(|&(_, state)| state != ContainerState::Evicted);
                let node_room = node_room.with_conflicts(staying.map(|(job, _)| job));
                let short = self.short_types(node, &node_room, &victims);
                Some(VisitedNode { node_room, victims, short, containers: 0 })
            });
            self.visited.insert(id, visited_node);
            self.recount(id);
        }
    }

    /// The types that the job is short of on `node`. They matter only if some of its `victims` are of other tenants.
    fn short_types(&self, node: &Node, node_room: &NodeRoom<'a>, victims: &[usize]) -> Resource {
        let victims = || victims.iter().map(|&victim| &self.victims[victim]);
        let own = self.rights.map(|rights| rights.tenant);
        if victims().filter_map(Victim::loss).all(|loser| Some(loser.tenant) == own) {
            return Resource::ZERO;
        }
        let mut node_room = node_room.clone();
        for victim in victims().filter(|victim| victim.covered.is_none()) {
            node_room.remove(victim);
        }
        node_room.short_types(&self.request, self.cluster.fleet.whole(node))
    }

    fn visited_node(&self, node: NodeId) -> Option<&VisitedNode<'a>> {
        self.visited.get(&node)?.as_ref()
    }

    /// Brings the number of containers that fit on `node`, and the total over all nodes, up to date.
    fn recount(&mut self, node: NodeId) {
        let Some(count) = self.visited_node(node).map(|visited_node| {
            self.containers_that_fit(node, &self.room_without(visited_node, &[]))
        }) else {
            return;
        };
        if let Some(Some(visited_node)) = self.visited.get_mut(&node) {
            self.containers += u64::from(count);
            self.containers -= u64::from(visited_node.containers);
            visited_node.containers = count;
        }
    }

    /// The room on a node once the chosen victims and `picks` have gone.
    fn room_without(&self, visited_node: &VisitedNode<'a>, picks: &[usize]) -> NodeRoom<'a> {
        let mut node_room = visited_node.node_room.clone();
        for &victim in visited_node
            .victims
            .iter()
            .filter(|&victim| self.victims[*victim].is_chosen || picks.contains(victim))
        {
            node_room.remove(&self.victims[victim]);
        }
        node_room
    }

    /// How many of the job's containers fit in `node_room` on `node`. With fixed sites, that is all of those on the
    /// node or none.
    fn containers_that_fit(&self, node: NodeId, node_room: &NodeRoom<'_>) -> u32 {
        if node_room.has_conflicts() {
            return 0;
        }
        let mut room = node_room.room();
        let Some(sites) = self.fixed_sites_on(node) else {
            return self
                .request
                .only_part()
                .filter(|part| part.allows(node))
                .map_or(0, |part| room.count(part));
        };
        let take = |count, site: &Site| {
            room.try_take(&site.part_of(&self.request), &site.devices).then_some(count + site.tasks)
        };
        sites.iter().try_fold(0, take).unwrap_or(0)
    }

    /// The fixed sites that are on `node`; `None` if the job has no fixed sites at all.
    fn fixed_sites_on(&self, node: NodeId) -> Option<&[Site]> {
        let sites = self.fixed_sites.as_ref()?;
        let first = sites.partition_point(|site| site.node < node);
        Some(&sites[first..sites.partition_point(|site| site.node <= node)])
    }

    fn choose(&mut self, victim: usize) {
        if let (Some(rights), Some(loss)) = (&self.rights, self.victims[victim].loss()) {
            rights.note_loss(loss, &mut self.losses);
            let (tenant, surplus) = (loss.tenant, rights.surplus(loss.tenant, &self.losses));
            let is_alike = |other: &&mut Victim<'_>| {
                !other.is_chosen && other.covered.is_some_and(|(theirs, _)| theirs == tenant)
            };
            for other in self.victims.iter_mut().filter(is_alike) {
                other.surplus = surplus;
            }
        }
        self.set_chosen(victim, true);
    }

    fn set_chosen(&mut self, victim: usize, is_chosen: bool) {
        self.victims[victim].is_chosen = is_chosen;
        for node in self.nodes_of(&[victim]) {
            self.visit(node);
            self.recount(node);
        }
    }

    fn nodes_of(&self, picks: &[usize]) -> SmallVec<[NodeId; 4]> {
        let mut nodes: SmallVec<_> =
            picks.iter().flat_map(|&victim| self.victims[victim].nodes()).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    /// Whether tenants' guarantees allow `victim` to be preempted as well as the chosen victims and `picks`, for a job that is
    /// `short` of some types.
    fn permits(&self, victim: usize, short: &Resource, picks: &[usize]) -> bool {
        let others = picks.iter().filter_map(|&other| self.victims[other].loss());
        let loss = self.victims[victim].loss();
        self.rights
            .zip(loss)
            .is_none_or(|(rights, loss)| rights.permits(loss, short, &self.losses, &others))
    }

    /// A lower bound on the cost of any offer from `node`: what its cheapest remaining victim would cost if that alone
    /// made room for all the containers that have none.
    fn cost_lower_bound(&mut self, node: NodeId) -> Option<Cost> {
        let victims = self.victims_on(self.cluster.node(node)?);
        let victims =
            victims.iter().map(|&victim| &self.victims[victim]).filter(|victim| !victim.is_chosen);
        let first = victims.min_by_key(|victim| victim.order())?;
        Cost::of([first].into_iter(), self.containers_without_room(), self.request.prefers(node))
    }

    /// The cheaper of two sets of victims on `node`, with its cost: one makes room for one more container, and the
    /// other for as many as fit there and are still needed.
    fn offer(&mut self, node: NodeId) -> Option<(Cost, VictimIndices)> {
        self.visit(node);
        let visited_node = self.visited_node(node)?;
        let available = self.available_victims(visited_node);
        let one_more = visited_node.containers + 1;
        let most = self
            .containers_that_fit(node, &self.room_without(visited_node, &available))
            .min(visited_node.containers + self.containers_without_room());
        if most < one_more {
            return None;
        }
        let targets = if most == one_more { &[one_more][..] } else { &[one_more, most] };
        let gather = |target| {
            let missing = |node_room: &NodeRoom<'_>| match self.fixed_sites_on(node) {
                Some(sites) => node_room.missing_at(&self.request, sites),
                None => node_room.missing(self.request.first(), target),
            };
            let is_enough =
                |node_room: &NodeRoom<'_>| self.containers_that_fit(node, node_room) >= target;
            // Taking the least urgent victims first may use up all that a guarantee allows and still not be enough. The
            // second try therefore goes by how much each victim frees.
            [true, false].into_iter().find_map(|by_level| {
                self.gather(visited_node, &available, by_level, is_enough, missing)
            })
        };
        let options: SmallVec<[VictimIndices; 2]> =
            targets.iter().copied().filter_map(gather).collect();
        options.into_iter().filter_map(|picks| Some((self.cost(node, &picks)?, picks))).min()
    }

    /// The victims on a node that have not been chosen, and that guarantees still allow to be preempted.
    fn available_victims(&self, visited_node: &VisitedNode<'a>) -> VictimIndices {
        let may_go = |&victim: &usize| {
            !self.victims[victim].is_chosen && self.permits(victim, &visited_node.short, &[])
        };
        visited_node.victims.iter().copied().filter(may_go).collect()
    }

    /// Picks victims from `available` until the node's room `is_enough`, and then drops those that are not needed.
    /// `missing` measures how far a room is from enough. With `by_level`, the least urgent victim that helps is picked
    /// first; without it, the one that helps most.
    fn gather(
        &self,
        visited_node: &VisitedNode<'a>,
        available: &[usize],
        by_level: bool,
        is_enough: impl Fn(&NodeRoom<'_>) -> bool,
        missing: impl Fn(&NodeRoom<'_>) -> i64,
    ) -> Option<VictimIndices> {
        let (mut node_room, mut picks) =
            (self.room_without(visited_node, &[]), VictimIndices::new());
        while !is_enough(&node_room) {
            let before = missing(&node_room);
            let remaining = available.iter().copied().filter(|&victim| {
                !picks.contains(&victim) && self.permits(victim, &visited_node.short, &picks)
            });
            let next = remaining.min_by_key(|&position| {
                let (victim, mut node_room) = (&self.victims[position], node_room.clone());
                node_room.remove(victim);
                let missing = missing(&node_room);
                (missing >= before, by_level.then(|| victim.level()), missing, victim.order())
            })?;
            node_room.remove(&self.victims[next]);
            picks.push(next);
        }
        picks.sort_by_key(|&victim| self.victims[victim].order());
        for position in (0..picks.len()).rev() {
            let victim = picks.remove(position);
            if !is_enough(&self.room_without(visited_node, &picks)) {
                picks.insert(position, victim);
            }
        }
        Some(picks)
    }

    /// The cost of `picks` for each container that they make room for. A gang among them makes room on its other nodes
    /// too, and that room counts.
    fn cost(&mut self, node: NodeId, picks: &[usize]) -> Option<Cost> {
        let mut gain = 0;
        for other in self.nodes_of(picks) {
            if gain < self.containers_without_room() {
                self.visit(other);
                let more = |visited_node: &VisitedNode<'a>| {
                    self.containers_that_fit(other, &self.room_without(visited_node, picks))
                        .saturating_sub(visited_node.containers)
                };
                gain += self.visited_node(other).map_or(0, more);
            }
        }
        let victims = picks.iter().map(|&victim| &self.victims[victim]);
        Cost::of(victims, gain.min(self.containers_without_room()), self.request.prefers(node))
    }
}

/// `job` as a possible victim; `None` if it is guaranteed work that is protected, already stopping, or covered by neither
/// `rights` nor `order`.
fn as_victim<'a>(
    job: &'a Allocation,
    rights: Option<&Rights<'_>>,
    order: Option<VictimOrder<'_>>,
    cluster: &Cluster,
) -> Option<Victim<'a>> {
    let covered = match job.request.class() {
        Class::Opportunistic => None,
        Class::Guaranteed if let Some(order) = order => {
            let urgency = order(job).filter(|_| job.stopping.is_none() && job.started.is_some())?;
            return Some(Victim { urgency, ..Victim::new(job, None, cluster.capacity()) });
        }
        Class::Guaranteed => {
            let rights =
                rights.filter(|_| job.stopping.is_none() && !job.request.is_protected())?;
            Some(rights.ground_against(job.account?, &job.request)?)
        }
    };
    Some(Victim::new(job, covered, cluster.capacity()))
}
