//! The nodes of a file.

pub(super) mod additions;
pub(super) mod builder;
pub(super) mod index;

use std::sync::Arc;

use resource_types::{Ratio, Resource, Rounding, Schema};

use super::licences::Pools;
use super::remarks::Remarks;
use crate::cluster::{AddNodeError, Cluster};
use crate::node::NodeSpec;
pub(super) use crate::node::RACK;
use crate::request::{GPU, SLOTS_PER_DEVICE};

pub(super) const MILLICORES: u64 = 1000;

/// The level of domain that files can name beside racks.
pub(super) const BLOCK: &str = "block";

/// A row's names are copied for each node that it stands for, so they are kept short.
pub(super) const LONGEST_NAME: usize = crate::host_list::LONGEST_NAME;

/// Nodes, the partitions they are in, and the [licences](super::Reader::with_licences) that jobs share.
#[derive(Debug, Clone)]
pub struct Machine {
    members: Vec<Member>,
    /// Whether its one node stands for a whole machine.
    is_pooled: bool,
    stand_ins: Vec<StandIn>,
    pub(super) pools: Arc<Pools>,
    remarks: Remarks,
}

/// A model that serves the jobs that ask for another.
#[derive(Debug, Clone)]
struct StandIn {
    new: String,
    old: String,
    speed: Ratio,
}

#[derive(Debug, Clone)]
pub(super) struct Member {
    pub(super) spec: NodeSpec,
    /// With `,` between.
    pub(super) partitions: String,
    pub(super) shards: Vec<Shards>,
}

/// Into how many shards Slurm divides a node's cards of one model.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Shards {
    pub(super) sharing: Sharing,
    pub(super) model: String,
    pub(super) on_a_card: u64,
}

/// Slurm's two ways to divide a card, which it counts apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Sharing {
    Shard,
    Mps,
}

impl Member {
    pub(super) fn new(spec: NodeSpec) -> Self {
        Self { spec, partitions: String::new(), shards: Vec::new() }
    }

    pub(super) fn named(&self, host: String) -> Self {
        let copy = self.clone();
        Self { spec: copy.spec.with_host(host), ..copy }
    }
}

/// A machine cannot be made that small or that large.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ScaleError {
    /// Not one node or CPU would be left.
    #[error("it leaves no machine")]
    TooSmall,
    /// It would pass [`Machine::MAX_NODES`], [`Machine::MAX_DEVICES`] or the range of amounts.
    #[error(
        "it is past the limit of {} nodes or {} GPUs",
        Machine::MAX_NODES,
        Machine::MAX_DEVICES
    )]
    TooLarge,
}

impl Machine {
    /// The most nodes.
    pub const MAX_NODES: u32 = 1_000_000;

    /// The most GPUs on all nodes together.
    pub const MAX_DEVICES: u32 = 8_000_000;

    /// The nodes, in the order of their ids in [`Self::cluster`]. Their features are their labels, in lower case.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &NodeSpec> {
        self.members.iter().map(|member| &member.spec)
    }

    /// Whether it is one node that stands for a whole machine, as an SWF log's is.
    pub fn is_pooled(&self) -> bool {
        self.is_pooled
    }

    /// What was left out or assumed.
    pub fn remarks(&self) -> &Remarks {
        &self.remarks
    }

    /// An idle cluster of these nodes, with a counter for each pool of licences. `schema` must begin as [`schema`](crate::schema) does.
    ///
    /// # Errors
    ///
    /// Refuses amounts that add up to more than a cluster can count.
    pub fn cluster(&self, schema: Schema) -> Result<Cluster, AddNodeError> {
        let mut cluster = Cluster::new(schema);
        for node in self.nodes() {
            cluster.add_node(node.clone())?;
        }
        self.pools.set_on(&mut cluster);
        Ok(cluster)
    }

    /// `factor` times as many nodes, to the nearest, with each kind in proportion. The copies of `n1` are
    /// `n1+1`, `n1+2` and so on, in its rack and block. A [pooled](Self::is_pooled) machine grows or shrinks instead.
    ///
    /// # Errors
    ///
    /// Refuses a result that is empty or past the limits.
    pub fn scaled(&self, factor: Ratio) -> Result<Self, ScaleError> {
        let nearest = |count: u64| {
            let twice =
                count.checked_mul(2).and_then(|twice| factor.checked_scale(twice, Rounding::Down));
            twice.map(|twice| twice.div_ceil(2)).ok_or(ScaleError::TooLarge)
        };
        if self.is_pooled {
            let size = self.members[0].spec.capacity();
            let whole = |amount: u64, one: u64| {
                nearest(amount.div_ceil(one))?.checked_mul(one).ok_or(ScaleError::TooLarge)
            };
            let size = Resource::new(nearest(size.memory())?, whole(size.cpu(), MILLICORES)?)
                .with(GPU, whole(size.get(GPU), SLOTS_PER_DEVICE.into())?);
            return if size.is_zero() { Err(ScaleError::TooSmall) } else { Ok(self.resized(size)) };
        }
        match nearest(self.members.len() as u64)? {
            0 => return Err(ScaleError::TooSmall),
            count if count > Self::MAX_NODES.into() => return Err(ScaleError::TooLarge),
            _ => {}
        }

        let mut by_kind: Vec<_> = self.members.iter().enumerate().collect();
        by_kind.sort_by_cached_key(|&(_, Member { spec, partitions, .. })| {
            let (size, features) = (spec.capacity(), spec.labels().collect::<Vec<_>>());
            (
                size.get(GPU),
                spec.model(),
                size.cpu(),
                size.memory(),
                partitions,
                spec.layout(),
                features,
            )
        });
        let mut copies = Vec::new();
        for (&(position, _), rank) in by_kind.iter().zip(0..) {
            copies.extend((0..nearest(rank + 1)? - nearest(rank)?).map(|copy| (copy, position)));
        }
        copies.sort_unstable();
        let members = copies.into_iter().map(|(copy, position)| {
            let member = &self.members[position];
            if copy == 0 {
                member.clone()
            } else {
                member.named(format!("{}+{copy}", member.spec.host()))
            }
        });
        let scaled = Self { members: members.collect(), ..self.clone() };
        if scaled.nodes().map(devices).sum::<u64>() > Self::MAX_DEVICES.into() {
            return Err(ScaleError::TooLarge);
        }
        Ok(scaled)
    }

    pub(super) fn pooled(capacity: Resource) -> Self {
        let member = Member::new(NodeSpec::new("machine", capacity));
        Self {
            members: vec![member],
            is_pooled: true,
            stand_ins: Vec::new(),
            pools: Arc::default(),
            remarks: Remarks::default(),
        }
    }

    pub(super) fn with_pools(self, pools: &Arc<Pools>) -> Self {
        Self { pools: Arc::clone(pools), ..self }
    }

    /// A pooled machine of this `capacity`, with the same licences.
    fn resized(&self, capacity: Resource) -> Self {
        Self::pooled(capacity).with_pools(&self.pools)
    }

    pub(super) fn has_features(&self) -> bool {
        self.nodes().any(|node| node.labels().len() > 0)
    }

    pub(super) fn has_memory(&self) -> bool {
        self.nodes().any(|node| node.capacity().memory() > 0)
    }
}

fn devices(node: &NodeSpec) -> u64 {
    node.capacity().get(GPU) / u64::from(SLOTS_PER_DEVICE)
}
