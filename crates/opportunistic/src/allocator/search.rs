//! Finding the node for one container.
//!
//! A node that cannot take an ask's container now cannot later in the same heartbeat, so whatever
//! fails once is dropped for the rest of it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::hint::black_box;
use std::mem;

use rand_chacha::ChaCha8Rng;
use resource_types::{Limits, Resource};

use super::Selection;
use super::placements::Placements;
use super::score::Scorer;
use super::walk::{PartitionWalk, Walk};
use crate::blacklist::Blacklist;
use crate::topology::Topology;
use crate::{Ask, Locality, NodeId, Nodes, Outstanding, WaitReason};

/// Up to this many nodes, what placement reads of them stays in a core's own cache.
const CACHED_NODES: usize = 8192;

/// How far one ask has got in this heartbeat.
#[derive(Clone, Default)]
pub(super) struct Progress {
    /// The size to give.
    pub(super) size: Resource,
    /// The ask's partition, or `None` if that has no nodes.
    partition: Option<usize>,
    fits_every_node: bool,
    /// How many of the wanted hosts and racks have had a first turn.
    tried: usize,
    /// The wanted hosts and racks that await another turn, each with its position in `Outstanding::wanted`.
    hosts: VecDeque<(usize, NodeId)>,
    racks: VecDeque<(usize, usize, Walk)>,
    /// By score, then by the order of sampling, so that ties do not favour the same nodes everywhere.
    sample: BinaryHeap<Reverse<(i64, usize, NodeId)>>,
    has_prefetched: bool,
    /// Why the node that came closest to taking a container did not.
    obstacle: Option<WaitReason>,
}

impl Progress {
    pub(super) fn restart(&mut self, ask: &Ask, limits: &Limits, topology: &Topology) {
        self.size = limits.clamp(&ask.size);
        self.partition = topology.by_partition.get(ask.partition()).copied();
        self.fits_every_node = self
            .partition
            .is_some_and(|index| self.size.fits_in(&topology.partitions[index].smallest));
        self.tried = 0;
        self.hosts.clear();
        self.racks.clear();
        self.sample.clear();
        self.has_prefetched = false;
        self.obstacle = None;
    }

    fn note(&mut self, obstacle: WaitReason) {
        self.obstacle = self.obstacle.max(Some(obstacle));
    }
}

/// One heartbeat's view of the cluster, and its tally.
pub(super) struct Search<'a> {
    pub(super) nodes: &'a Nodes,
    pub(super) blacklist: &'a Blacklist,
    pub(super) selection: Selection,
    pub(super) scorer: Option<Scorer>,
    pub(super) per_host: u32,
    /// How many more containers the heartbeat may place.
    pub(super) budget: u32,
    pub(super) placements: &'a mut Placements,
    pub(super) walks: &'a mut [PartitionWalk],
    pub(super) random: &'a mut ChaCha8Rng,
}

impl Search<'_> {
    /// Finds a node for one container of `ask`, and counts it as placed.
    #[inline]
    pub(super) fn place(
        &mut self,
        ask: &mut Outstanding,
        progress: &mut Progress,
    ) -> Result<(NodeId, Locality), WaitReason> {
        let partition = progress.partition.ok_or(WaitReason::NoNodes)?;
        let (node, locality) = if let Some(node) = self.on_host(ask, partition, progress) {
            (node, Locality::Host)
        } else if let Some(node) = self.in_rack(ask, partition, progress) {
            (node, Locality::Rack)
        } else if !ask.ask.is_strict()
            && let Some(node) = self.anywhere(ask.left.min(self.budget), partition, progress)
        {
            (node, Locality::Any)
        } else {
            return Err(progress.obstacle.unwrap_or(WaitReason::NoLocalNodes));
        };

        ask.left -= 1;
        self.budget -= 1;
        self.placements.count_in_heartbeat(node);
        if self.reads_statuses() {
            self.placements.count_since_report(node, self.nodes);
        }
        Ok((node, locality))
    }

    #[inline]
    fn on_host(
        &self,
        Outstanding { ask, wanted, .. }: &mut Outstanding,
        partition: usize,
        progress: &mut Progress,
    ) -> Option<NodeId> {
        loop {
            let (entry, node) = if let Some((host, _)) = ask.places().hosts.get(progress.tried) {
                progress.tried += 1;
                let Some(node) = self.nodes.topology.host_in(host, partition) else { continue };
                (progress.tried - 1, node)
            } else {
                progress.hosts.pop_front()?
            };
            if wanted[entry] > 0 && self.has_room(node, progress) {
                wanted[entry] -= 1;
                progress.hosts.push_back((entry, node));
                return Some(node);
            }
        }
    }

    /// Only called once every wanted host has been tried.
    #[inline]
    fn in_rack(
        &mut self,
        Outstanding { ask, wanted, .. }: &mut Outstanding,
        partition: usize,
        progress: &mut Progress,
    ) -> Option<NodeId> {
        let (topology, places) = (&*self.nodes.topology, ask.places());
        loop {
            let untried = places.racks.get(progress.tried - places.hosts.len());
            let (entry, rack, mut walk) = if let Some((name, _)) = untried {
                progress.tried += 1;
                let rack = topology.partitions[partition].by_rack.get(name.as_str());
                let Some(&rack) = rack else { continue };
                let len = topology.racks[rack].members.len();
                (progress.tried - 1, rack, Walk::in_turn(len, self.random))
            } else {
                progress.racks.pop_front()?
            };
            if wanted[entry] == 0 {
                continue;
            }
            let (members, obstacle) = (&topology.racks[rack].members, progress.obstacle);
            let lap = members.iter().map(|_| walk.next(members));
            let mut usable = lap.filter(|&node| self.is_usable(node, progress));
            let found = match self.samples() {
                Some(samples) => {
                    usable.take(samples).min_by_key(|&node| self.score(node, partition))
                }
                None => usable.next(),
            };
            if found.is_some() {
                // A node was found, so those passed over are no reason for the ask to wait.
                progress.obstacle = obstacle;
                wanted[entry] -= 1;
                progress.racks.push_back((entry, rack, walk));
                return found;
            }
        }
    }

    /// `batch` is how many containers the ask may still get in this heartbeat.
    #[inline]
    fn anywhere(
        &mut self,
        batch: u32,
        partition: usize,
        progress: &mut Progress,
    ) -> Option<NodeId> {
        if !progress.sample.is_empty()
            && let Some(node) = self.least_loaded(partition, progress)
        {
            return Some(node);
        }
        let pool = &self.nodes.topology.partitions[partition];
        let mut walk = self.resume_walk(partition, pool.members.len());
        if progress.fits_every_node {
            if let Some(reason) = self.walks[partition].closed {
                progress.note(reason);
                return None;
            }
        } else if !progress.size.fits_in(&pool.largest) {
            progress.note(WaitReason::TooLarge);
            return None;
        }

        if pool.members.len() > CACHED_NODES && !mem::replace(&mut progress.has_prefetched, true) {
            self.prefetch(walk, &pool.members, batch);
        }
        let mut lap = pool.members.iter().map(|_| walk.next(&pool.members));
        let found = if let Some(samples) = self.samples() {
            for order in 0..samples.saturating_mul(batch as usize) {
                let Some(node) = lap.find(|&node| self.is_usable(node, progress)) else { break };
                progress.sample.push(Reverse((self.score(node, partition), order, node)));
            }
            self.least_loaded(partition, progress)
        } else {
            lap.find(|&node| self.is_usable(node, progress))
        };
        self.walks[partition].walk = walk;
        if found.is_none() && progress.fits_every_node {
            self.walks[partition].closed = progress.obstacle;
        }
        found
    }

    /// Reads the nodes that a batch will visit in one tight loop, so that their cache misses overlap.
    fn prefetch(&self, mut walk: Walk, members: &[NodeId], batch: u32) {
        let visits = self.samples().unwrap_or(1).saturating_mul(batch as usize).min(CACHED_NODES);
        let read = |node: NodeId| {
            if !self.reads_statuses() {
                return node.0;
            }
            let wait = self.nodes.last_reports.get(node.index()).and_then(|last| last.wait());
            self.placements.since_report(node, self.nodes) ^ wait.map_or(0, |wait| wait.expected)
        };
        black_box((0..visits).fold(0, |all, _| all ^ read(walk.next(members))));
    }

    /// The best node of the ask's sample. It stays in the sample if it may take another.
    #[inline]
    fn least_loaded(&self, partition: usize, progress: &mut Progress) -> Option<NodeId> {
        loop {
            let Reverse((sampled, order, node)) = progress.sample.pop()?;
            if !self.is_usable(node, progress) {
                continue;
            }
            // If hosts may take several, others may have gone there since it was sampled.
            let score = self.score(node, partition);
            if self.per_host > 1 {
                progress.sample.push(Reverse((score, order, node)));
            }
            if score == sampled {
                return Some(node);
            }
        }
    }

    fn resume_walk(&mut self, partition: usize, len: usize) -> Walk {
        let PartitionWalk { walk, heartbeat, closed } = &mut self.walks[partition];
        if *heartbeat != self.placements.heartbeat {
            match self.selection {
                Selection::Even if walk.is_in_turn() => walk.fit_to(len),
                Selection::Even => *walk = Walk::in_turn(len, self.random),
                _ => *walk = Walk::at_random(len, self.random),
            }
            (*heartbeat, *closed) = (self.placements.heartbeat, None);
        }
        *walk
    }

    /// Whether `node` can take a container for which it is not a wanted host.
    #[inline]
    fn is_usable(&self, node: NodeId, progress: &mut Progress) -> bool {
        if !self.has_room(node, progress) {
            return false;
        }
        let is_used_up = self.placements.in_heartbeat(node) >= self.per_host;
        if is_used_up {
            progress.note(WaitReason::HostsUsed);
        }
        !is_used_up
    }

    #[inline]
    fn has_room(&self, node: NodeId, progress: &mut Progress) -> bool {
        let obstacle = if self.blacklist.contains_node(node) {
            WaitReason::Blacklisted
        } else if !progress.fits_every_node
            && !progress.size.fits_in(&self.nodes.topology.sites[node.index()].capacity)
        {
            WaitReason::TooLarge
        } else if self.nodes.has_queue_limits && self.is_full(node) {
            WaitReason::QueuesFull
        } else {
            return true;
        };
        progress.note(obstacle);
        false
    }

    #[inline]
    fn is_full(&self, node: NodeId) -> bool {
        self.nodes.statuses[node.index()].is_full(self.placements.since_report(node, self.nodes))
    }

    #[inline]
    fn reads_statuses(&self) -> bool {
        self.nodes.has_queue_limits || self.samples().is_some()
    }

    #[inline]
    fn score(&self, node: NodeId, partition: usize) -> i64 {
        self.scorer.map_or(0, |scorer| scorer.score(node, partition, self.nodes, self.placements))
    }

    /// How many nodes to compare for each container, if loads count at all.
    #[inline]
    fn samples(&self) -> Option<usize> {
        self.scorer.map(|scorer| scorer.samples as usize)
    }
}
