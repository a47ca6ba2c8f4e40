//! Which nodes there are and where. It seldom changes, so views share it.

use std::sync::Arc;

use hashbrown::HashMap;
use resource_types::Resource;

use crate::NodeId;
use crate::slab::{Slab, is_oversized, truncate};

/// A node to [insert](crate::Nodes::insert).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct NodeSpec {
    pub(crate) host: String,
    capacity: Resource,
    #[cfg_attr(feature = "serde", serde(default))]
    rack: String,
    #[cfg_attr(feature = "serde", serde(default))]
    partition: String,
    pub(crate) queue_limit: Option<usize>,
}

impl NodeSpec {
    /// A node with no queue limit, in the rack and the partition whose names are empty.
    pub fn new(host: impl Into<String>, capacity: Resource) -> Self {
        let (rack, partition) = (String::new(), String::new());
        Self { host: host.into(), capacity, rack, partition, queue_limit: None }
    }

    /// Puts it in `rack`.
    #[must_use]
    pub fn in_rack(self, rack: impl Into<String>) -> Self {
        Self { rack: rack.into(), ..self }
    }

    /// Puts it in `partition`, which only asks for that partition can use.
    #[must_use]
    pub fn in_partition(self, partition: impl Into<String>) -> Self {
        Self { partition: partition.into(), ..self }
    }

    /// An allocator passes the node over once its reported queue, together with what that allocator
    /// has placed there since the report, reaches `limit`.
    #[must_use]
    pub fn with_queue_limit(self, limit: usize) -> Self {
        Self { queue_limit: Some(limit), ..self }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Topology {
    /// By `NodeId`. A host that is away has a number here but no value. Each site lies apart, so
    /// that a gap costs one word.
    pub(crate) sites: Slab<Arc<Site>>,
    pub(crate) by_host: HashMap<Arc<str>, NodeId>,
    /// No partition or rack is empty.
    pub(crate) partitions: Slab<Partition>,
    pub(crate) by_partition: HashMap<Arc<str>, usize>,
    /// A rack that spans partitions is here once for each.
    pub(crate) racks: Slab<Rack>,
    pub(crate) present: usize,
}

/// A node, its partition and rack, and its position among the members of each.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) host: Arc<str>,
    pub(crate) capacity: Resource,
    pub(crate) partition: usize,
    pub(crate) rack: usize,
    in_partition: usize,
    in_rack: usize,
}

#[derive(Clone)]
pub(crate) struct Partition {
    pub(crate) name: Arc<str>,
    pub(crate) members: Vec<NodeId>,
    pub(crate) by_rack: HashMap<Arc<str>, usize>,
    /// Bounds on the members' sizes, which settle most fit tests without reading a node.
    /// They stay valid, if loose, when a member leaves.
    pub(crate) smallest: Resource,
    pub(crate) largest: Resource,
}

#[derive(Clone)]
pub(crate) struct Rack {
    pub(crate) name: Arc<str>,
    pub(crate) members: Vec<NodeId>,
}

impl Topology {
    /// Adds a node, under the id that its host has had before, if any.
    pub(crate) fn insert(&mut self, spec: &NodeSpec) -> NodeId {
        let known = self.by_host.get_key_value(spec.host.as_str());
        let (host, id) = if let Some((host, &id)) = known {
            (host.clone(), id)
        } else {
            let id = NodeId(u32::try_from(self.sites.reserve()).expect("fewer than 2^32 hosts"));
            let host = Arc::<str>::from(spec.host.as_str());
            self.by_host.insert(host.clone(), id);
            (host, id)
        };
        self.remove(id);

        let (partition, rack) = self.find_or_add_rack(spec);
        let Partition { members, smallest, largest, .. } = &mut self.partitions[partition];
        (*smallest, *largest) =
            (smallest.each_min(&spec.capacity), largest.each_max(&spec.capacity));
        let rack_members = &mut self.racks[rack].members;
        *self.sites.entry(id.index()) = Some(Arc::new(Site {
            host,
            capacity: spec.capacity.clone(),
            partition,
            rack,
            in_partition: members.len(),
            in_rack: rack_members.len(),
        }));
        members.push(id);
        rack_members.push(id);
        self.present += 1;
        id
    }

    /// Gives the host of `spec` the id `id`, and returns whether neither was bound to another.
    pub(crate) fn assign(&mut self, id: NodeId, spec: &NodeSpec) -> bool {
        if let Some(&own) = self.by_host.get(spec.host.as_str()) {
            return own == id;
        }
        let is_free = self.sites.reserve_at(id.index());
        if is_free {
            self.by_host.insert(spec.host.as_str().into(), id);
        }
        is_free
    }

    /// Takes a node out of its partition and rack, unless it is away already.
    pub(crate) fn remove(&mut self, id: NodeId) {
        let Some(gap) = self.sites.entry(id.index()).take() else { return };
        self.present -= 1;
        let (partition, rack) = (&mut self.partitions[gap.partition], &mut self.racks[gap.rack]);
        if let Some(moved) = fill_gap(&mut partition.members, gap.in_partition, &mut self.sites) {
            moved.in_partition = gap.in_partition;
        }
        if let Some(moved) = fill_gap(&mut rack.members, gap.in_rack, &mut self.sites) {
            moved.in_rack = gap.in_rack;
        }
        if rack.members.is_empty() {
            remove_name(&mut partition.by_rack, &rack.name);
            self.racks.remove(gap.rack);
        }
        if partition.members.is_empty() {
            remove_name(&mut self.by_partition, &partition.name);
            self.partitions.remove(gap.partition);
        }
    }

    /// Removes a host, present or away, and frees its id.
    pub(crate) fn forget(&mut self, host: &str) {
        if let Some(id) = remove_name(&mut self.by_host, host) {
            self.remove(id);
            self.sites.remove(id.index());
        }
    }

    /// The node at `host`, if it is present and in `partition`.
    pub(crate) fn host_in(&self, host: &str, partition: usize) -> Option<NodeId> {
        let &id = self.by_host.get(host)?;
        (self.sites.get(id.index())?.partition == partition).then_some(id)
    }

    fn find_or_add_rack(&mut self, spec: &NodeSpec) -> (usize, usize) {
        let known = self.by_partition.get(spec.partition.as_str()).copied();
        let partition = known.unwrap_or_else(|| {
            let name = Arc::<str>::from(spec.partition.as_str());
            let index = self.partitions.insert(Partition {
                name: name.clone(),
                members: Vec::new(),
                by_rack: HashMap::new(),
                smallest: spec.capacity.clone(),
                largest: Resource::ZERO,
            });
            self.by_partition.insert(name, index);
            index
        });
        let by_rack = &mut self.partitions[partition].by_rack;
        let rack = by_rack.get(spec.rack.as_str()).copied().unwrap_or_else(|| {
            let name = Arc::<str>::from(spec.rack.as_str());
            let index = self.racks.insert(Rack { name: name.clone(), members: Vec::new() });
            by_rack.insert(name, index);
            index
        });
        (partition, rack)
    }
}

/// Moves the last member to `gap`, and returns its site for correction.
fn fill_gap<'a>(
    members: &mut Vec<NodeId>,
    gap: usize,
    sites: &'a mut Slab<Arc<Site>>,
) -> Option<&'a mut Site> {
    members.swap_remove(gap);
    truncate(members, members.len());
    Some(Arc::make_mut(&mut sites[members.get(gap)?.index()]))
}

fn remove_name<T>(names: &mut HashMap<Arc<str>, T>, name: &str) -> Option<T> {
    let value = names.remove(name);
    if is_oversized(names.len(), names.capacity()) {
        names.shrink_to(2 * names.len());
    }
    value
}
