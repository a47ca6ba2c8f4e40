//! Choosing, across nodes, the jobs that make room for one.
//!
//! Each node offers the cheapest victims that it finds for more containers, and the offers are taken cheapest first.
//! The choice is greedy, as the best one is a set cover. In the end everybody is spared who can be.

mod parts;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashMap;
use opportunistic::{Class, ContainerState, NodeId};
use smallvec::SmallVec;

use super::rooms::Rooms;
use super::victim::{Cost, Harm, Victim};
use crate::cluster::{Allocation, Cluster, Proposal};
use crate::node::{Node, Room, job_of};
use crate::placement::{Site, Sites};
use crate::request::{JobId, NodeSet, Request};
use crate::tenants::{Losses, Rights};

/// Positions in [`Chooser::victims`].
type Picks = SmallVec<[usize; 8]>;

pub(super) struct Chooser<'a> {
    cluster: &'a Cluster,
    request: Request,
    /// The only nodes that will do, if `open` does not say.
    domain: Option<NodeSet>,
    /// `None` if only opportunistic work may go.
    rights: Option<Rights<'a>>,
    /// The only sites that will do, in order of node.
    fixed: Option<Sites>,
    /// Whether those were chosen here, for a job of several parts, and may be chosen again.
    may_move: bool,
    /// `None` for a node that the job may not use.
    open: &'a dyn Fn(&'a Node) -> Option<Rooms<'a>>,
    is_tentative: &'a dyn Fn(JobId) -> bool,
    victims: Vec<Victim<'a>>,
    positions: HashMap<JobId, Option<usize>>,
    spots: HashMap<NodeId, Option<Spot<'a>>>,
    /// How many containers the spots hold without the chosen victims.
    containers: u64,
    losses: Losses,
}

/// A node that has been looked at.
struct Spot<'a> {
    /// With nobody gone.
    rooms: Rooms<'a>,
    victims: Picks,
    containers: u32,
}

impl<'a> Chooser<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        request: &Request,
        open: &'a dyn Fn(&'a Node) -> Option<Rooms<'a>>,
    ) -> Self {
        Self {
            cluster,
            request: request.clone(),
            domain: None,
            may_move: false,
            rights: None,
            is_tentative: &|_| false,
            fixed: None,
            open,
            victims: Vec::new(),
            positions: HashMap::new(),
            spots: HashMap::new(),
            containers: 0,
            losses: Losses::default(),
        }
    }

    /// Lets the guaranteed work go that `rights` cover.
    pub(super) fn claiming(
        self,
        rights: Rights<'a>,
        is_tentative: &'a dyn Fn(JobId) -> bool,
    ) -> Self {
        Self { rights: Some(rights), is_tentative, ..self }
    }

    pub(super) fn at(self, sites: &[Site]) -> Self {
        Self { fixed: Some(sites.into()), ..self }
    }

    pub(super) fn within(self, domain: Option<NodeSet>) -> Self {
        Self { domain, ..self }
    }

    /// What the victims chosen so far cost, with their age and without.
    pub(super) fn cost_so_far(&self) -> (Harm, Option<Cost>) {
        let cost = Cost::of(self.chosen(), 1, true);
        (cost.map(Cost::harm), cost)
    }

    /// Chooses victims until the job fits on `nodes`, or on other nodes that those victims leave.
    pub(super) fn make_room(&mut self, nodes: impl Iterator<Item = NodeId> + Clone) -> Option<()> {
        if self.fixed.is_some() || self.request.only_part().is_some() {
            return self.take_offers(nodes);
        }
        let sites = self.site_parts(nodes)?;
        self.fix(sites.clone());
        self.take_offers(sites.iter().map(Site::node))
    }

    fn take_offers(&mut self, nodes: impl Iterator<Item = NodeId> + Clone) -> Option<()> {
        for node in nodes.clone() {
            if self
                .cluster
                .node(node)
                .and_then(Node::reclaimable)
                .is_some_and(|room| room.fits(&self.request))
            {
                self.look_at(node);
            }
        }
        if self.wanted() == 0 {
            return Some(());
        }
        // A node is listed at a cost that none of its offers is below, and makes one only once that is the lowest.
        let mut offers: BinaryHeap<_> =
            nodes.filter_map(|node| Some(Reverse((self.least_cost(node)?, node)))).collect();
        while self.wanted() > 0 {
            let Reverse((listed, node)) = offers.pop()?;
            let Some((cost, picks)) = self.offer(node) else { continue };
            if cost > listed && offers.peek().is_some_and(|Reverse(next)| *next < (cost, node)) {
                offers.push(Reverse((cost, node)));
                continue;
            }
            for &victim in &picks {
                self.choose(victim);
            }
            for node in self.nodes_of(&picks) {
                offers.extend(self.least_cost(node).map(|cost| Reverse((cost, node))));
            }
        }
        Some(())
    }

    /// Chooses the first job anywhere that may go and `helps`, which also says whether it alone is enough.
    pub(super) fn choose_another(
        &mut self,
        helps: impl Fn(&Victim<'_>) -> Option<bool>,
    ) -> Option<()> {
        if self.positions.len() < self.cluster.jobs.len() {
            for &job in self.cluster.jobs.keys() {
                self.position(job);
            }
        }
        let others = self.victims.iter().enumerate().filter(|(_, victim)| !victim.is_chosen);
        let useful = others.filter_map(|(position, victim)| {
            let is_enough = helps(victim).filter(|_| self.permits(position, &[]))?;
            Some(((victim.level(), !is_enough, victim.order()), position))
        });
        self.choose(useful.min()?.1);
        Some(())
    }

    pub(super) fn chosen(&self) -> impl Iterator<Item = &Victim<'a>> + Clone {
        self.victims.iter().filter(|victim| victim.is_chosen)
    }

    /// Spares each victim without which the job still fits and the rest `are_enough`, and places the job.
    /// `request` is the job as it was submitted.
    pub(super) fn finish(
        mut self,
        request: &Request,
        are_enough: impl Fn(&Self) -> bool,
    ) -> Option<Proposal> {
        let mut chosen: Vec<_> =
            (0..self.victims.len()).filter(|&at| self.victims[at].is_chosen).collect();
        chosen.sort_by_key(|&victim| Reverse(self.victims[victim].order()));
        chosen.retain(|&victim| {
            self.set_chosen(victim, false);
            let is_needed = !are_enough(&self) || (self.wanted() > 0 && !self.move_parts());
            if is_needed {
                self.set_chosen(victim, true);
            }
            is_needed
        });
        let mut victims: Vec<_> =
            chosen.iter().map(|&victim| self.victims[victim].job.request.job()).collect();
        victims.sort_unstable();
        let sites = self.fixed.take().or_else(|| self.sites())?;
        Some(Proposal { request: request.clone(), sites, victims })
    }

    fn sites(&self) -> Option<Sites> {
        let spots = self.spots.iter().filter_map(|(&node, spot)| Some((node, spot.as_ref()?)));
        let mut spots: Vec<_> = spots.filter(|(_, spot)| spot.containers > 0).collect();
        spots.sort_by_cached_key(|&(node, spot)| {
            let is_vacated = spot.victims.iter().any(|&victim| self.victims[victim].is_chosen);
            (!self.request.prefers(node), !is_vacated, node)
        });
        let mut sites = Sites::new();
        for (node, spot) in spots {
            let mut room = self.rooms(spot, &[]).room();
            for _ in 0..(self.request.gang() as usize - sites.len()).min(spot.containers as usize) {
                sites.push(Site::on(node, room.pack(self.request.first())?));
            }
        }
        sites.sort_by_key(Site::node);
        Some(sites)
    }

    /// How many containers have no room yet.
    fn wanted(&self) -> u32 {
        let gang = self.request.gang();
        gang - u32::try_from(self.containers).map_or(gang, |containers| containers.min(gang))
    }

    /// Where the job is among the victims, if it might be one.
    fn position(&mut self, job: JobId) -> Option<usize> {
        let Self { cluster, rights, victims, positions, is_tentative, .. } = self;
        *positions.entry(job).or_insert_with(|| {
            let victim = as_victim(cluster.job(job)?, *rights, cluster)?;
            victims.push(Victim {
                is_tentative: victim.job.started.is_none() || is_tentative(job),
                ..victim
            });
            Some(victims.len() - 1)
        })
    }

    /// The jobs on `node` that might go.
    fn victims_on(&mut self, node: &Node) -> Picks {
        let guaranteed = [
            ContainerState::Running(Class::Guaranteed),
            ContainerState::Waiting(Class::Guaranteed),
        ];
        let states = self.rights.map(|_| guaranteed).into_iter().flatten();
        let states = states.chain([ContainerState::Running(Class::Opportunistic)]);
        let containers = states.flat_map(|state| node.queue().containers_in(state));
        let mut victims: Picks =
            containers.filter_map(|one| self.position(job_of(one.id()))).collect();
        victims.sort_unstable();
        victims.dedup();
        victims
    }

    fn look_at(&mut self, id: NodeId) {
        if !self.spots.contains_key(&id) {
            let is_within = self.domain.as_ref().is_none_or(|nodes| nodes.contains(id));
            let node = self.cluster.node(id).filter(|_| is_within);
            let spot = node.and_then(|node| {
                Some(Spot {
                    rooms: (self.open)(node)?,
                    victims: self.victims_on(node),
                    containers: 0,
                })
            });
            self.spots.insert(id, spot);
            self.recount(id);
        }
    }

    fn spot(&self, node: NodeId) -> Option<&Spot<'a>> {
        self.spots.get(&node)?.as_ref()
    }

    fn recount(&mut self, node: NodeId) {
        let Some(count) = self.spot(node).map(|spot| self.count(node, &self.rooms(spot, &[])))
        else {
            return;
        };
        if let Some(Some(spot)) = self.spots.get_mut(&node) {
            self.containers += u64::from(count);
            self.containers -= u64::from(std::mem::replace(&mut spot.containers, count));
        }
    }

    /// Without the chosen victims and `picks`.
    fn rooms(&self, spot: &Spot<'a>, picks: &[usize]) -> Rooms<'a> {
        let mut rooms = spot.rooms.clone();
        for &victim in
            spot.victims.iter().filter(|&at| self.victims[*at].is_chosen || picks.contains(at))
        {
            rooms.remove(self.victims[victim].job);
        }
        rooms
    }

    fn count(&self, node: NodeId, rooms: &Rooms<'_>) -> u32 {
        let mut room: Room = rooms.room();
        let Some(sites) = self.fixed_on(node) else {
            return self
                .request
                .only_part()
                .filter(|part| part.allows(node))
                .map_or(0, |part| room.count(part));
        };
        let take = |count, site: &Site| {
            room.try_take(site.part_of(&self.request), &site.devices).then_some(count + 1)
        };
        sites.iter().try_fold(0, take).unwrap_or(0)
    }

    fn fixed_on(&self, node: NodeId) -> Option<&[Site]> {
        let sites = self.fixed.as_ref()?;
        let first = sites.partition_point(|site| site.node < node);
        Some(&sites[first..sites.partition_point(|site| site.node <= node)])
    }

    fn choose(&mut self, victim: usize) {
        if let (Some(rights), Some(loss)) = (&self.rights, self.victims[victim].loss()) {
            rights.note_loss(loss, &mut self.losses);
        }
        self.set_chosen(victim, true);
    }

    fn set_chosen(&mut self, victim: usize, is_chosen: bool) {
        self.victims[victim].is_chosen = is_chosen;
        for node in self.nodes_of(&[victim]) {
            self.look_at(node);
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

    /// Whether guarantees let `victim` go as well as the chosen and `picks`.
    fn permits(&self, victim: usize, picks: &[usize]) -> bool {
        let others = picks.iter().filter_map(|&other| self.victims[other].loss());
        let loss = self.victims[victim].loss();
        self.rights
            .zip(loss)
            .is_none_or(|(rights, loss)| rights.permits(loss, &self.losses, &others))
    }

    /// What one of its victims would cost if that made room for all the rest.
    fn least_cost(&mut self, node: NodeId) -> Option<Cost> {
        let victims = self.victims_on(self.cluster.node(node)?);
        let victims =
            victims.iter().map(|&victim| &self.victims[victim]).filter(|victim| !victim.is_chosen);
        let first = victims.min_by_key(|victim| victim.order())?;
        Cost::of([first].into_iter(), self.wanted(), self.request.prefers(node))
    }

    /// The cheaper of making room on `node` for one more container, and for as many as it can hold.
    fn offer(&mut self, node: NodeId) -> Option<(Cost, Picks)> {
        self.look_at(node);
        let spot = self.spot(node)?;
        let pool = self.pool(spot);
        let one_more = spot.containers + 1;
        let most = self.count(node, &self.rooms(spot, &pool)).min(spot.containers + self.wanted());
        let targets =
            [one_more, most].into_iter().take(most.checked_sub(one_more)?.min(1) as usize + 1);
        let gather = |target| {
            let missing = |rooms: &Rooms<'_>| match self.fixed_on(node) {
                Some(sites) => rooms.missing_at(&self.request, sites),
                None => rooms.missing(self.request.first(), target),
            };
            let is_enough = |rooms: &Rooms<'_>| self.count(node, rooms) >= target;
            // The least urgent may use up what a guarantee lets go, and still not be enough.
            [true, false]
                .into_iter()
                .find_map(|by_level| self.gather(spot, &pool, by_level, is_enough, missing))
        };
        let options: SmallVec<[Picks; 2]> = targets.filter_map(gather).collect();
        options.into_iter().filter_map(|picks| Some((self.cost(node, &picks)?, picks))).min()
    }

    /// The spot's victims that may still go.
    fn pool(&self, spot: &Spot<'a>) -> Picks {
        let may_go = |&victim: &usize| !self.victims[victim].is_chosen && self.permits(victim, &[]);
        spot.victims.iter().copied().filter(may_go).collect()
    }

    /// Some of `pool`, without which the spot's room `is_enough`. `missing` says how far it is from that.
    fn gather(
        &self,
        spot: &Spot<'a>,
        pool: &[usize],
        by_level: bool,
        is_enough: impl Fn(&Rooms<'_>) -> bool,
        missing: impl Fn(&Rooms<'_>) -> i64,
    ) -> Option<Picks> {
        let (mut rooms, mut picks) = (self.rooms(spot, &[]), Picks::new());
        while !is_enough(&rooms) {
            let before = missing(&rooms);
            let left =
                pool.iter().copied().filter(|&at| !picks.contains(&at) && self.permits(at, &picks));
            let next = left.min_by_key(|&position| {
                let (victim, mut rooms) = (&self.victims[position], rooms.clone());
                rooms.remove(victim.job);
                let missing = missing(&rooms);
                (missing >= before, by_level.then(|| victim.level()), missing, victim.order())
            })?;
            rooms.remove(self.victims[next].job);
            picks.push(next);
        }
        picks.sort_by_key(|&victim| self.victims[victim].order());
        for position in (0..picks.len()).rev() {
            let victim = picks.remove(position);
            if !is_enough(&self.rooms(spot, &picks)) {
                picks.insert(position, victim);
            }
        }
        Some(picks)
    }

    /// A gang among `picks` makes room on its other nodes too.
    fn cost(&mut self, node: NodeId, picks: &[usize]) -> Option<Cost> {
        let mut gain = 0;
        for other in self.nodes_of(picks) {
            if gain < self.wanted() {
                self.look_at(other);
                let more = |spot: &Spot<'a>| {
                    self.count(other, &self.rooms(spot, picks)).saturating_sub(spot.containers)
                };
                gain += self.spot(other).map_or(0, more);
            }
        }
        let victims = picks.iter().map(|&victim| &self.victims[victim]);
        Cost::of(victims, gain.min(self.wanted()), self.request.prefers(node))
    }
}

fn as_victim<'a>(
    job: &'a Allocation,
    rights: Option<Rights<'_>>,
    cluster: &Cluster,
) -> Option<Victim<'a>> {
    let tenant = match job.request.class() {
        Class::Opportunistic => None,
        Class::Guaranteed => {
            let rights =
                rights.filter(|_| job.stopping.is_none() && !job.request.is_protected())?;
            Some(rights.tenant_of(job.account?, &job.request)?)
        }
    };
    Some(Victim::new(job, tenant, cluster.capacity()))
}
