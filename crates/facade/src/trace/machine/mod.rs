//! The nodes of a file.

pub(super) mod additions;
pub(super) mod builder;
pub(super) mod index;
mod states;

use std::collections::BTreeSet;
use std::sync::Arc;

use resource_types::{Kind, Ratio, Resource, Rounding, Schema, Unit};

use super::licences::Pools;
use super::remarks::Remarks;
use crate::cluster::{AddNodeError, Cluster};
use crate::node::NodeSpec;
pub(super) use crate::node::RACK;
use crate::placement::{Listing, Placement};
use crate::request::{GPU, SLOTS_PER_DEVICE};

pub(super) const MILLICORES: u64 = 1000;

/// The level of domain that files can name beside racks.
pub(super) const BLOCK: &str = "block";

/// Each is a type of resource in every amount, so only so many of a machine's other generic resources are counted.
const MOST_GRES: usize = 16;

/// A row's names are copied for each node that it stands for, so they are kept short.
pub(super) const LONGEST_NAME: usize = crate::host_list::LONGEST_NAME;

/// Nodes, the partitions they are in, and the [licences](super::Reader::with_licences) that jobs share.
#[derive(Debug, Clone)]
pub struct Machine {
    members: Vec<Member>,
    /// Whether its one node stands for a whole machine.
    is_pooled: bool,
    out_of_service: Vec<String>,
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
    /// Its generic resources that are no part of a card, by name.
    pub(super) gres: Vec<(Box<str>, u64)>,
    pub(super) listing: Listing,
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
        Self {
            spec,
            partitions: String::new(),
            shards: Vec::new(),
            gres: Vec::new(),
            listing: Listing::default(),
        }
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

    /// The names of the nodes that Slurm listed as down or drained. Its [cluster](Self::cluster) has them in service.
    pub fn out_of_service(&self) -> impl Iterator<Item = &str> {
        self.out_of_service.iter().map(String::as_str)
    }

    /// What was left out or assumed.
    pub fn remarks(&self) -> &Remarks {
        &self.remarks
    }

    /// An idle cluster of these nodes, with a counter for each pool of licences. `schema` must begin as [`schema`](crate::schema) does.
    /// The nodes' other generic resources, such as Slurm's `fpga`, are the types that follow those three, and are added to `schema` if it has no more.
    ///
    /// # Errors
    ///
    /// Refuses amounts that add up to more than a cluster can count.
    pub fn cluster(&self, mut schema: Schema) -> Result<Cluster, AddNodeError> {
        let kinds = self.gres_kinds();
        for &(name, kind) in &kinds {
            if schema.name(kind).is_none() {
                schema = schema.clone().with(&format!("gres/{name}"), Unit::One).unwrap_or(schema);
            }
        }
        let mut cluster = Cluster::new(schema);
        for Member { spec, gres, .. } in &self.members {
            let size = with_gres(spec.capacity().clone(), gres, &kinds);
            cluster.add_node(if gres.is_empty() {
                spec.clone()
            } else {
                spec.clone().with_capacity(size)
            })?;
        }
        self.pools.set_on(&mut cluster);
        Ok(cluster)
    }

    /// [Slurm's choice](Placement::slurm) among these nodes, which goes by their `Weight` and their order in the file.
    pub fn slurm_placement(&self) -> Placement {
        Placement::slurm_with(self.members.iter().map(|member| member.listing).collect())
    }

    /// The name of each pool of licences, and how many it has.
    pub fn licences(&self) -> impl Iterator<Item = (&str, u64)> {
        self.pools.iter()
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
        by_kind.sort_by_cached_key(|&(_, Member { spec, partitions, gres, .. })| {
            let (size, features) = (spec.capacity(), spec.labels().collect::<Vec<_>>());
            (
                size.get(GPU),
                spec.model(),
                size.cpu(),
                size.memory(),
                partitions,
                spec.layout(),
                features,
                gres,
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
            out_of_service: Vec::new(),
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

    /// The type of resource that stands for each of the nodes' other generic resources.
    pub(super) fn gres_kinds(&self) -> Vec<(&str, Kind)> {
        let names: BTreeSet<_> =
            self.members.iter().flat_map(|member| &member.gres).map(|(name, _)| &**name).collect();
        names.into_iter().take(MOST_GRES).zip((3..).map(Kind::new)).collect()
    }

    /// Forgets the other generic resources that nobody asks for, since each type makes every amount slower.
    pub(super) fn keep_gres(&mut self, is_asked: impl Fn(&str) -> bool) {
        self.members.iter_mut().for_each(|member| member.gres.retain(|(name, _)| is_asked(name)));
    }

    pub(super) fn has_features(&self) -> bool {
        self.nodes().any(|node| node.labels().len() > 0)
    }

    pub(super) fn has_memory(&self) -> bool {
        self.nodes().any(|node| node.capacity().memory() > 0)
    }
}

/// `size` with those of the amounts in `gres` that have one of the `kinds`.
pub(super) fn with_gres(
    size: Resource,
    gres: &[(Box<str>, u64)],
    kinds: &[(&str, Kind)],
) -> Resource {
    let kind_of = |name: &str| kinds.iter().find(|(own, _)| *own == name).map(|&(_, kind)| kind);
    let known = gres.iter().filter_map(|(name, count)| Some((kind_of(name)?, *count)));
    known.fold(size, |size, (kind, count)| size.with(kind, count))
}

fn devices(node: &NodeSpec) -> u64 {
    node.capacity().get(GPU) / u64::from(SLOTS_PER_DEVICE)
}
