//! The nodes of a file.

use hashbrown::HashMap;
use opportunistic::NodeId;
use resource_types::{Ratio, Resource, Rounding, Schema};

use super::error::{Flaw, quote};
use super::{ReadError, Remarks};
use crate::cluster::{AddNodeError, Cluster};
use crate::node::NodeSpec;
use crate::request::{GPU, NodeSet, SLOTS_PER_DEVICE};

pub(super) const MILLICORES: u64 = 1000;

/// Nodes, and the partitions they are in.
#[derive(Debug, Clone)]
pub struct Machine {
    members: Vec<Member>,
    /// Whether its one node stands for a whole machine.
    is_pooled: bool,
    remarks: Remarks,
}

#[derive(Debug, Clone)]
struct Member {
    spec: NodeSpec,
    /// With `,` between.
    partitions: String,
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

    /// The nodes, in the order of their ids in [`Self::cluster`].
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

    /// An idle cluster of these nodes. `schema` must begin as [`schema`](crate::schema) does.
    ///
    /// # Errors
    ///
    /// Refuses amounts that add up to more than a cluster can count.
    pub fn cluster(&self, schema: Schema) -> Result<Cluster, AddNodeError> {
        let mut cluster = Cluster::new(schema);
        for node in self.nodes() {
            cluster.add_node(node.clone())?;
        }
        Ok(cluster)
    }

    /// `factor` times as many nodes, to the nearest, with each kind in proportion. The copies of `n1` are
    /// `n1+1`, `n1+2` and so on. A [pooled](Self::is_pooled) machine grows or shrinks instead.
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
            return if size.is_zero() { Err(ScaleError::TooSmall) } else { Ok(Self::pooled(size)) };
        }
        match nearest(self.members.len() as u64)? {
            0 => return Err(ScaleError::TooSmall),
            count if count > Self::MAX_NODES.into() => return Err(ScaleError::TooLarge),
            _ => {}
        }

        let mut by_kind: Vec<_> = self.members.iter().enumerate().collect();
        by_kind.sort_by_key(|(_, Member { spec, partitions })| {
            let size = spec.capacity();
            (size.get(GPU), spec.model(), size.cpu(), size.memory(), partitions)
        });
        let mut copies = Vec::new();
        for (&(position, _), rank) in by_kind.iter().zip(0..) {
            copies.extend((0..nearest(rank + 1)? - nearest(rank)?).map(|copy| (copy, position)));
        }
        copies.sort_unstable();
        let members = copies.into_iter().map(|(copy, position)| {
            let Member { spec, partitions } = self.members[position].clone();
            let name = format!("{}+{copy}", spec.name());
            Member { spec: if copy == 0 { spec } else { spec.with_name(name) }, partitions }
        });
        let scaled = Self { members: members.collect(), ..self.clone() };
        if scaled.nodes().map(devices).sum::<u64>() > Self::MAX_DEVICES.into() {
            return Err(ScaleError::TooLarge);
        }
        Ok(scaled)
    }

    pub(super) fn pooled(capacity: Resource) -> Self {
        let member = Member { spec: NodeSpec::new("machine", capacity), partitions: String::new() };
        Self { members: vec![member], is_pooled: true, remarks: Remarks::default() }
    }

    pub(super) fn has_memory(&self) -> bool {
        self.nodes().any(|node| node.capacity().memory() > 0)
    }

    pub(super) fn index(&self) -> Index<'_> {
        let mut index = Index { count: self.members.len(), ..Index::default() };
        for (Member { spec, partitions }, id) in self.members.iter().zip((0..).map(NodeId::new)) {
            index.hosts.insert(spec.name(), id);
            for model in keys(spec.model()) {
                index.models.entry(model).or_default().push(id);
            }
            for partition in keys(partitions) {
                index.partitions.entry(partition).or_default().push(id);
            }
        }
        index
    }
}

fn devices(node: &NodeSpec) -> u64 {
    node.capacity().get(GPU) / u64::from(SLOTS_PER_DEVICE)
}

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(['|', ',']).map(str::trim).filter(|name| !name.is_empty())
}

/// Models and partitions match in any case. `sinfo` stars the default partition.
fn keys(list: &str) -> impl Iterator<Item = String> {
    names(list).map(|name| name.trim_end_matches('*').to_lowercase())
}

/// Finds the nodes that a job names.
#[derive(Default)]
pub(super) struct Index<'a> {
    count: usize,
    hosts: HashMap<&'a str, NodeId>,
    models: HashMap<String, Vec<NodeId>>,
    partitions: HashMap<String, Vec<NodeId>>,
    sets: HashMap<[Vec<String>; 2], Option<NodeSet>>,
}

impl Index<'_> {
    pub(super) fn has_models(&self) -> bool {
        !self.models.is_empty()
    }

    pub(super) fn has_partitions(&self) -> bool {
        !self.partitions.is_empty()
    }

    /// `None` if that is every node. A list counts only if the machine has such names at all.
    pub(super) fn eligible(&mut self, models: &str, partitions: &str) -> Option<NodeSet> {
        let groups = [&self.models, &self.partitions];
        let lists = [(models, groups[0]), (partitions, groups[1])].map(|(list, groups)| {
            let known = |key: String| if groups.contains_key(&key) { key } else { String::new() };
            let mut keys: Vec<_> = keys(list).filter(|_| !groups.is_empty()).map(known).collect();
            keys.sort_unstable();
            keys.dedup();
            keys
        });
        let set = self.sets.entry(lists).or_insert_with_key(|lists| {
            let lists = lists.iter().zip(groups).filter(|(keys, _)| !keys.is_empty());
            let sets = lists.map(|(keys, groups)| {
                keys.iter()
                    .filter_map(|key| groups.get(key))
                    .flatten()
                    .copied()
                    .collect::<NodeSet>()
            });
            sets.reduce(|one, other| one.iter().filter(|&node| other.contains(node)).collect())
                .filter(|set| set.iter().len() < self.count)
        });
        set.clone()
    }

    /// `None` if the machine has none of them.
    pub(super) fn named(&self, hosts: &str) -> Option<NodeSet> {
        let nodes: NodeSet =
            names(hosts).filter_map(|host| self.hosts.get(host).copied()).collect();
        Some(nodes).filter(|nodes| nodes.iter().len() > 0)
    }
}

/// A machine that is being read.
pub(super) struct Draft {
    members: Vec<Member>,
    /// Each name's position and line.
    seen: HashMap<String, (usize, u64)>,
    devices: u64,
    mentions: u64,
    pub(super) remarks: Remarks,
}

impl Draft {
    /// `sinfo` lists a node once for each partition.
    const MOST_MENTIONS: u64 = 4 * Machine::MAX_NODES as u64;

    pub(super) fn new(remarks: Remarks) -> Self {
        Self { members: Vec::new(), seen: HashMap::new(), devices: 0, mentions: 0, remarks }
    }

    /// A node may come again, unchanged, to join more partitions.
    pub(super) fn add(
        &mut self,
        line: u64,
        spec: NodeSpec,
        partitions: &str,
    ) -> Result<(), ReadError> {
        let within = |count: u64, what, most: u64| {
            if count > most { Err(ReadError::TooLarge { line, what, most }) } else { Ok(()) }
        };
        self.mentions += 1;
        within(self.mentions, "mentions of nodes", Self::MOST_MENTIONS)?;
        if let Some(&(position, first)) = self.seen.get(spec.name()) {
            let member = &mut self.members[position];
            if member.spec == spec && !partitions.is_empty() {
                member.partitions.extend([",", partitions]);
                return Ok(());
            }
            let cause = format!("node {} is already on line {first}", quote(spec.name()));
            return self
                .remarks
                .judge::<()>(line, Err(Flaw::new("repeated node", "", cause)))
                .map(drop);
        }
        self.devices += devices(&spec);
        within(self.devices, "GPUs", Machine::MAX_DEVICES.into())?;
        within(self.members.len() as u64 + 1, "nodes", Machine::MAX_NODES.into())?;
        self.seen.insert(spec.name().to_owned(), (self.members.len(), line));
        self.members.push(Member { spec, partitions: partitions.to_owned() });
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.members.len()
    }

    pub(super) fn finish(self) -> Result<Machine, ReadError> {
        if self.members.is_empty() {
            return Err(ReadError::Empty { what: "nodes" });
        }
        Ok(Machine { members: self.members, is_pooled: false, remarks: self.remarks })
    }
}
