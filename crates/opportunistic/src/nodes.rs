//! An allocator's view of the cluster.

use std::fmt;
use std::sync::Arc;

use resource_types::Resource;

use crate::NodeId;
use crate::topology::{Membership, NodeSpec, Site, Topology};

/// The view has no such node: it was removed, or never inserted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("node {node} is not in this view")]
#[non_exhaustive]
pub struct UnknownNode {
    /// The node asked for.
    pub node: NodeId,
}

/// All that placement reads about most nodes, kept small so that a large cluster stays in cache.
#[derive(Clone, Copy, Default)]
pub(crate) struct Status {
    pub(crate) queue_len: u32,
    pub(crate) queue_limit: u32,
    pub(crate) load: u32,
    /// Changes with every report, which tells an allocator to forget its own placements.
    pub(crate) report: u32,
}

impl Status {
    /// Whether the queue is at its limit once `placed` more containers have joined it.
    #[inline]
    pub(crate) fn is_full(self, placed: u32) -> bool {
        self.queue_limit != NO_LIMIT && self.queue_len.saturating_add(placed) >= self.queue_limit
    }
}

const NO_LIMIT: u32 = u32::MAX;

fn saturating_u32(count: usize) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// The nodes that an allocator may use, with the load that each last reported.
///
/// A clone is a snapshot: it copies 16 bytes a node and shares the rest, until one of the two
/// inserts or removes a node. Ids agree between clones for the hosts that both know from before.
/// Calls take O(1) time, apart from that one copy. Queue lengths and loads stop at `u32::MAX`, and a
/// limit that high is no limit.
#[derive(Clone, Default)]
pub struct Nodes {
    pub(crate) topology: Arc<Topology>,
    pub(crate) statuses: Vec<Status>,
    /// Until some node has had one, placement that ignores load need not read `statuses`.
    pub(crate) has_queue_limits: bool,
}

impl Nodes {
    /// No nodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a node, or updates the one with the same host, which keeps its last report.
    ///
    /// A host keeps its id for good, also over a removal and a return.
    pub fn insert(&mut self, node: &NodeSpec) -> NodeId {
        let id = Arc::make_mut(&mut self.topology).insert(node);
        self.statuses.resize(self.topology.sites.len(), Status::default());
        let queue_limit = node.queue_limit.map_or(NO_LIMIT, saturating_u32);
        self.statuses[id.index()].queue_limit = queue_limit;
        self.has_queue_limits |= queue_limit != NO_LIMIT;
        id
    }

    /// Takes a node out of use and forgets its load.
    ///
    /// # Errors
    ///
    /// Fails if it is not in the view.
    pub fn remove(&mut self, node: NodeId) -> Result<(), UnknownNode> {
        self.report(node, 0)?;
        Arc::make_mut(&mut self.topology).remove(node);
        Ok(())
    }

    /// Records how many containers wait on a node, and takes that as its load.
    ///
    /// # Errors
    ///
    /// Fails if it is not in the view.
    pub fn report(&mut self, node: NodeId, queue_len: usize) -> Result<(), UnknownNode> {
        self.report_load(node, queue_len, queue_len)
    }

    /// Like [`report`](Self::report), with the caller's own measure of load, in containers.
    /// Counting the running ones too tells an idle node from a full one with an empty queue.
    ///
    /// # Errors
    ///
    /// Fails if it is not in the view.
    pub fn report_load(
        &mut self,
        node: NodeId,
        queue_len: usize,
        load: usize,
    ) -> Result<(), UnknownNode> {
        self.get(node).ok_or(UnknownNode { node })?;
        let status = &mut self.statuses[node.index()];
        let (queue_len, load) = (saturating_u32(queue_len), saturating_u32(load));
        *status = Status { queue_len, load, report: status.report.wrapping_add(1), ..*status };
        Ok(())
    }

    /// The number of nodes.
    pub fn len(&self) -> usize {
        self.topology.present
    }

    /// Whether there are no nodes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The node with this id.
    #[inline]
    pub fn get(&self, id: NodeId) -> Option<Node<'_>> {
        let site = self.topology.sites.get(id.index())?;
        Some(Node { nodes: self, id, site, membership: site.membership.as_ref()? })
    }

    /// The node at `host`.
    pub fn find(&self, host: &str) -> Option<Node<'_>> {
        self.get(*self.topology.by_host.get(host)?)
    }

    /// Every node, lowest id first.
    pub fn iter(&self) -> impl Iterator<Item = Node<'_>> {
        (0..).zip(&self.statuses).filter_map(|(index, _)| self.get(NodeId(index)))
    }
}

impl Extend<NodeSpec> for Nodes {
    fn extend<I: IntoIterator<Item = NodeSpec>>(&mut self, nodes: I) {
        for node in nodes {
            self.insert(&node);
        }
    }
}

impl FromIterator<NodeSpec> for Nodes {
    fn from_iter<I: IntoIterator<Item = NodeSpec>>(specs: I) -> Self {
        let mut nodes = Self::new();
        nodes.extend(specs);
        nodes
    }
}

impl fmt::Debug for Nodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// A view of one of the [`Nodes`].
#[derive(Clone, Copy)]
pub struct Node<'a> {
    nodes: &'a Nodes,
    id: NodeId,
    site: &'a Site,
    membership: &'a Membership,
}

impl<'a> Node<'a> {
    /// Its id.
    pub fn id(self) -> NodeId {
        self.id
    }

    /// Its name.
    pub fn host(self) -> &'a str {
        &self.site.host
    }

    /// The name of its rack.
    pub fn rack(self) -> &'a str {
        &self.nodes.topology.racks[self.membership.rack].name
    }

    /// The name of its partition.
    pub fn partition(self) -> &'a str {
        &self.nodes.topology.partitions[self.membership.partition].name
    }

    /// The largest container that it can run.
    pub fn capacity(self) -> &'a Resource {
        &self.site.capacity
    }

    /// How many containers may wait there, if there is a limit.
    pub fn queue_limit(self) -> Option<usize> {
        let limit = self.status().queue_limit;
        (limit != NO_LIMIT).then_some(limit as usize)
    }

    /// The queue length last reported.
    pub fn queue_len(self) -> usize {
        self.status().queue_len as usize
    }

    /// The load last reported.
    pub fn load(self) -> usize {
        self.status().load as usize
    }

    fn status(self) -> Status {
        self.nodes.statuses[self.id.index()]
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node")
            .field("id", &self.id)
            .field("host", &self.host())
            .field("rack", &self.rack())
            .field("partition", &self.partition())
            .field("capacity", self.capacity())
            .field("queue_limit", &self.queue_limit())
            .field("queue_len", &self.queue_len())
            .field("load", &self.load())
            .finish()
    }
}
