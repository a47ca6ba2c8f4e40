//! Which nodes to add so that the waiting jobs start.

use opportunistic::NodeId;

use super::{Decision, Queue};
use crate::cluster::{AddNodeError, Cluster};
use crate::node::{NodeSpec, Room};
use crate::placement::{Placement, Site};
use crate::request::{JobId, NodeSet, Part, Request};

/// The queue may place jobs otherwise than the packing does, so the jobs that it leaves are packed again, up to so many times.
const MOST_ROUNDS: usize = 16;

/// What [`Queue::nodes_to_add`] has found.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Growth {
    /// How many nodes of each kind to add, in the order in which the kinds were given.
    pub nodes: Vec<u32>,
    /// The jobs that the next pass then places, in order.
    pub starting: Vec<JobId>,
}

impl Queue {
    /// Says how many nodes of each of these `kinds` would let the waiting jobs start now, the parked among them. It leaves out the jobs that
    /// [conditions](super::Conditions), tenants' limits or counters hold, or would once the others had started, and those that no kind suits.
    ///
    /// The jobs are packed in order, first fit: on free room, then on the nodes added so far, and then on new ones of the first kind that suits
    /// them, so list the cheapest first. Copies of the queue and the cluster then check what starts, with the nodes added kind by kind, and those that stay empty are left out. The
    /// hosts of the kinds play no part. It costs a few such copies, and a few passes that start every job.
    ///
    /// ```
    /// use allotter::queue::Policy;
    /// use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource};
    ///
    /// let (cluster, mut queue) = (Cluster::new(allotter::schema()), Queue::new(Policy::Easy));
    /// for (id, cpu) in [(1, 48_000), (2, 4000), (3, 16_000), (4, 4000), (5, 4000)] {
    ///     queue.push_or_park(Request::new(JobId::new(id), Resource::new(0, cpu)), &cluster)?;
    /// }
    /// let kinds = [16_000, 64_000].map(|cpu| NodeSpec::new("", Resource::new(0, cpu)));
    /// let growth = queue.nodes_to_add(&kinds, &cluster, &Placement::best_fit())?;
    /// assert_eq!((growth.nodes, growth.starting.len()), (vec![1, 1], 5));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Refuses a kind of node that is needed, and could not [join](Cluster::add_node).
    pub fn nodes_to_add(
        &self,
        kinds: &[NodeSpec],
        cluster: &Cluster,
        placement: &Placement,
    ) -> Result<Growth, AddNodeError> {
        let mut best = self.try_with(vec![0; kinds.len()], kinds, cluster, placement)?;
        let mut last = best.clone();
        for _ in 0..MOST_ROUNDS {
            let more = Packer::new(kinds, &last.queue, last.cluster).pack(&last.queue)?;
            if more.iter().all(|&count| count == 0) {
                break;
            }
            let nodes =
                last.growth.nodes.iter().zip(more).map(|(count, more)| count + more).collect();
            last = self.try_with(nodes, kinds, cluster, placement)?;
            // Nodes that start no more jobs are of no use, unless further ones do.
            if best.growth.starting.len() < last.growth.starting.len() {
                best = last.clone();
            }
        }
        while best.used != best.growth.nodes {
            match self.try_with(best.used.clone(), kinds, cluster, placement)? {
                fewer if fewer.growth.starting.len() >= best.growth.starting.len() => best = fewer,
                _ => break,
            }
        }
        Ok(best.growth)
    }

    /// Makes a pass on copies, with so many more `nodes` of each kind.
    fn try_with(
        &self,
        nodes: Vec<u32>,
        kinds: &[NodeSpec],
        cluster: &Cluster,
        placement: &Placement,
    ) -> Result<Trial, AddNodeError> {
        let (mut queue, mut cluster) = (self.clone(), cluster.clone());
        let add = |(kind, &count)| {
            (0..count).map(|_| add_node(kind, &mut cluster)).collect::<Result<Vec<_>, _>>()
        };
        let added: Vec<_> = kinds.iter().zip(&nodes).map(add).collect::<Result<_, _>>()?;
        queue.decisions.clear();
        queue.schedule(&mut cluster, &mut placement.fresh());
        let placed = queue.decisions.iter().filter_map(|decision| match *decision {
            Decision::Placed { job, .. } => Some(job),
            Decision::Refused { .. } => None,
        });
        let is_used =
            |&node: &NodeId| cluster.node(node).is_some_and(|node| node.jobs().next().is_some());
        let used = added
            .iter()
            .map(|nodes| nodes.iter().map(|node| u32::from(is_used(node))).sum())
            .collect();
        Ok(Trial { growth: Growth { nodes, starting: placed.collect() }, used, queue, cluster })
    }
}

/// What a pass has done with some nodes added.
#[derive(Clone)]
struct Trial {
    growth: Growth,
    /// How many of the added nodes of each kind have a job.
    used: Vec<u32>,
    queue: Queue,
    cluster: Cluster,
}

/// Packs jobs on a copy of the cluster, and opens new nodes for those that do not fit.
struct Packer<'a> {
    kinds: &'a [NodeSpec],
    cluster: Cluster,
    placement: Placement,
    /// By kind: how many nodes have been opened, and the closed ones that are at hand. Those join in batches, since the placement's index
    /// starts over whenever a node does.
    stock: Vec<(u32, Vec<NodeId>)>,
}

impl<'a> Packer<'a> {
    /// The free room on a node that has a booking may not be for the others to take, so it is left out.
    fn new(kinds: &'a [NodeSpec], queue: &Queue, mut cluster: Cluster) -> Self {
        let bookings = queue.jobs().filter_map(|job| queue.booking(job.id()));
        for node in bookings
            .flat_map(|booking| booking.sites().to_vec())
            .map(|site| site.node())
            .collect::<NodeSet>()
            .iter()
        {
            cluster.drain_node(node).ok();
        }
        Self {
            kinds,
            cluster,
            placement: Placement::first_fit(),
            stock: vec![(0, Vec::new()); kinds.len()],
        }
    }

    /// Returns how many nodes of each kind it has opened.
    fn pack(mut self, queue: &Queue) -> Result<Vec<u32>, AddNodeError> {
        for request in queue
            .requests()
            .filter(|request| queue.is_in_backlog(request.job()) || queue.is_parked(request.job()))
        {
            let request = request.clone().never_preempting();
            if !self.place(&request) {
                for alternative in request.alternatives() {
                    if !self.cluster.is_blocked_by_limit(&alternative)
                        && self.place_on_new_nodes(&alternative)?
                    {
                        break;
                    }
                }
            }
        }
        Ok(self.stock.into_iter().map(|(opened, _)| opened).collect())
    }

    fn place(&mut self, request: &Request) -> bool {
        let proposal = self.cluster.try_propose(request, &mut self.placement);
        proposal.is_some_and(|proposal| self.cluster.commit(proposal).is_ok())
    }

    /// Opens as many nodes as the job could need, and closes those again that it does not take.
    fn place_on_new_nodes(&mut self, request: &Request) -> Result<bool, AddNodeError> {
        let wanted: Option<Vec<_>> = request
            .parts()
            .iter()
            .filter(|part| part.eligible().is_none())
            .map(|part| self.kind_for(part, request))
            .collect();
        let mut opened = Vec::new();
        for (kind, count) in wanted.unwrap_or_default() {
            for _ in 0..count {
                opened.push((kind, self.open(kind)?));
            }
        }
        let is_placed = !opened.is_empty() && self.place(request);
        let sites = self.cluster.job(request.job()).map_or(&[][..], |job| job.sites());
        let used: NodeSet = sites.iter().map(Site::node).collect();
        for (kind, node) in opened.into_iter().rev().filter(|&(_, node)| !used.contains(node)) {
            self.cluster.drain_node(node).ok();
            self.stock[kind].0 -= 1;
            self.stock[kind].1.push(node);
        }
        Ok(is_placed)
    }

    /// The first kind that suits `part`, and how many such nodes would hold it all.
    fn kind_for(&self, part: &Part, request: &Request) -> Option<(usize, u32)> {
        self.kinds.iter().enumerate().find_map(|(position, kind)| {
            let is_allowed = request.eligible().is_none()
                && request.selector().is_none_or(|selector| kind.is_selected_by(selector))
                && request.required_level().is_none_or(|level| kind.domain(level).is_some());
            let each =
                Some(Room::whole(kind).count(part)).filter(|&each| is_allowed && each > 0)?;
            Some((position, part.gang().div_ceil(each)))
        })
    }

    fn open(&mut self, kind: usize) -> Result<NodeId, AddNodeError> {
        let (opened, closed) = &mut self.stock[kind];
        loop {
            if let Some(node) = closed.pop() {
                self.cluster.restore_node(node).ok();
                *opened += 1;
                return Ok(node);
            }
            for _ in 0..=*opened {
                closed.push(add_node(&self.kinds[kind], &mut self.cluster)?);
            }
            closed.reverse();
            for &node in &*closed {
                self.cluster.drain_node(node).ok();
            }
        }
    }
}

/// Adds a node of this kind under a name that no other has.
fn add_node(kind: &NodeSpec, cluster: &mut Cluster) -> Result<NodeId, AddNodeError> {
    let mut host = format!("{}-{}", kind.host(), cluster.fleet().next_id());
    while cluster.find_node(&host).is_some() {
        host.push('+');
    }
    cluster.add_node(kind.clone().with_host(host))
}
