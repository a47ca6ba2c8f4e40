//! An allocator's view of the cluster.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use resource_types::{Ratio, Resource, Span, Time};

use crate::history::{Averages, LastReport};
use crate::slab::truncate;
use crate::topology::{NodeSpec, Site, Topology};
use crate::{LoadReport, NodeId, outliers};

/// The view has no such node: it was removed, or never inserted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("node {node} is not in this view")]
#[non_exhaustive]
pub struct UnknownNode {
    /// The node asked for.
    pub node: NodeId,
}

/// The id is another host's, or the host has another id.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("host {host:?} cannot be node {node}: the view has one of the two under another name")]
#[non_exhaustive]
pub struct IdTaken {
    /// The id asked for.
    pub node: NodeId,
    /// The host that was to have it.
    pub host: String,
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
/// A clone is a snapshot: it copies 16 bytes a node, or 48 once reports are timed, and shares the
/// rest until one of the two inserts or removes a node. Ids agree between clones for the hosts that
/// both know from before. Calls take O(1) time unless they say otherwise, apart from that one copy.
/// Queue lengths, loads and waits in milliseconds stop at `u32::MAX`, and a limit that high is no
/// limit.
///
/// ```
/// use opportunistic::{NodeSpec, Nodes, Resource};
///
/// let mut nodes = Nodes::new();
/// let a = nodes.insert(&NodeSpec::new("a", Resource::new(8192, 4)).in_rack("/r0"));
/// nodes.report(a, 3)?;
/// assert_eq!(nodes.find("a").map(|node| (node.rack(), node.queue_len())), Some(("/r0", 3)));
/// # Ok::<(), opportunistic::UnknownNode>(())
/// ```
#[derive(Clone, Default)]
pub struct Nodes {
    pub(crate) topology: Arc<Topology>,
    pub(crate) statuses: Vec<Status>,
    /// Until some node has had one, placement that ignores load need not read `statuses`.
    pub(crate) has_queue_limits: bool,
    /// The latest `Status::report` of any node. One count for all keeps a node that is given a
    /// forgotten host's id from inheriting the placements on that host.
    reports: u32,
    /// Shared by a view and its clones. The reports of other views are numbered independently.
    pub(crate) lineage: Arc<()>,

    /// By node and by partition. Both are empty until the first timed report.
    pub(crate) last_reports: Vec<LastReport>,
    pub(crate) averages: Vec<Averages>,
    pub(crate) confirmed: Option<Time>,
}

impl Nodes {
    /// No nodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a node, or updates the one with the same host, which keeps its last report.
    ///
    /// A host keeps its id, also over a removal and a return, until it is [forgotten](Self::forget).
    pub fn insert(&mut self, node: &NodeSpec) -> NodeId {
        let id = Arc::make_mut(&mut self.topology).insert(node);
        if id.index() >= self.statuses.len() {
            self.statuses
                .resize(id.index() + 1, Status { report: self.reports, ..Status::default() });
            if !self.last_reports.is_empty() {
                self.last_reports.resize(id.index() + 1, LastReport::None);
            }
        }
        // A new partition may have the number of one that has gone.
        let partition = self.topology.sites[id.index()].partition;
        if self.topology.partitions[partition].members.len() == 1
            && let Some(averages) = self.averages.get_mut(partition)
        {
            *averages = Averages::default();
        }
        self.limit(id, node.queue_limit.unwrap_or(usize::MAX));
        id
    }

    /// Like [`insert`](Self::insert), under an id that the caller has given the host, so that containers name their
    /// nodes as the caller does. Time and memory grow with the highest id.
    ///
    /// # Errors
    ///
    /// Refuses an id that another host has, and a host that has another id, also while they are removed.
    pub fn insert_as(&mut self, id: NodeId, node: &NodeSpec) -> Result<(), IdTaken> {
        if !Arc::make_mut(&mut self.topology).assign(id, node) {
            return Err(IdTaken { node: id, host: node.host.clone() });
        }
        self.insert(node);
        Ok(())
    }

    /// Takes a node out of use and forgets its load. Its name and id are kept for its return, so
    /// [`forget`](Self::forget) a host that will not be back.
    ///
    /// # Errors
    ///
    /// Fails if it is not in the view.
    pub fn remove(&mut self, node: NodeId) -> Result<(), UnknownNode> {
        self.get(node).ok_or(UnknownNode { node })?;
        self.record(node, 0, 0, LastReport::None);
        Arc::make_mut(&mut self.topology).remove(node);
        Ok(())
    }

    /// Removes `host` for good, whether it is in use or was removed before, and returns the id that
    /// it had. O(log n).
    ///
    /// Nothing of it is kept. New hosts get the lowest free ids, so the view's memory, and any table
    /// of the caller's by id, follow the nodes that are left. Drop what you hold under the old id.
    pub fn forget(&mut self, host: &str) -> Option<NodeId> {
        let &id = self.topology.by_host.get(host)?;
        self.record(id, 0, 0, LastReport::None);
        Arc::make_mut(&mut self.topology).forget(host);
        truncate(&mut self.statuses, self.topology.sites.end());
        truncate(&mut self.last_reports, self.topology.sites.end());
        truncate(&mut self.averages, self.topology.partitions.end());
        Some(id)
    }

    /// Takes in a node's report, unless the view has one that was taken later.
    ///
    /// Allocators [weigh it by its age](crate::Selection::LeastLoaded). How quickly a report goes out of
    /// date is learnt from successive ones, for each partition.
    ///
    /// # Errors
    ///
    /// Fails if the node is not in the view.
    pub fn update(&mut self, node: NodeId, report: &LoadReport) -> Result<(), UnknownNode> {
        let partition = self.get(node).ok_or(UnknownNode { node })?.site.partition;
        self.last_reports.resize(self.statuses.len(), LastReport::None);
        self.averages.resize(self.topology.partitions.end(), Averages::default());
        let last = self.last_reports[node.index()];
        if !matches!(last, LastReport::Timed { taken, arrivals, .. } if (taken, arrivals) > (report.taken(), report.arrivals()))
        {
            let nodes = self.topology.partitions[partition].members.len();
            self.averages[partition].observe(last, report, nodes);
            self.record(node, report.queue_len(), report.load(), LastReport::of(report));
        }
        Ok(())
    }

    /// States that the view has heard of every change up to `time`, so no report counts as older.
    /// This is for nodes that report when their load changes, and not at intervals.
    pub fn confirm(&mut self, time: Time) {
        self.confirmed = self.confirmed.max(Some(time));
    }

    /// Records how many containers wait on a node, and takes that as its load.
    ///
    /// A report with no time is trusted as new for good. Where reports can be older than a task
    /// runs, use [`update`](Self::update).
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
        self.record(node, queue_len, load, LastReport::Untimed);
        Ok(())
    }

    /// Changes a node's [queue limit](NodeSpec::with_queue_limit), without copying a shared view.
    ///
    /// # Errors
    ///
    /// Fails if it is not in the view.
    pub fn set_queue_limit(&mut self, node: NodeId, limit: usize) -> Result<(), UnknownNode> {
        self.get(node).ok_or(UnknownNode { node })?;
        self.limit(node, limit);
        Ok(())
    }

    /// A queue limit that follows the cluster's load: the mean of the reported queue lengths plus
    /// `deviations` standard deviations, rounded down and brought within `bounds`. O(n).
    ///
    /// Give it to [the view](Self::set_queue_limit) and to [the nodes](crate::NodeQueue::set_queue_limit).
    /// It can only rise while queues differ, so leave room in the lower bound, which wins if the
    /// bounds cross.
    ///
    /// ```
    /// use opportunistic::resource_types::Ratio;
    /// use opportunistic::{NodeSpec, Nodes, Resource};
    ///
    /// let mut nodes = Nodes::new();
    /// for (host, queue_len) in [("a", 2), ("b", 2), ("c", 8), ("d", 8)] {
    ///     let node = nodes.insert(&NodeSpec::new(host, Resource::new(8192, 4)));
    ///     nodes.report(node, queue_len)?;
    /// }
    /// // The mean is 5, and the deviation 3.
    /// assert_eq!(nodes.adaptive_queue_limit(Ratio::percent(50), 1..=15), 6);
    /// assert_eq!(nodes.adaptive_queue_limit(Ratio::whole(4), 1..=15), 15);
    /// # Ok::<(), opportunistic::UnknownNode>(())
    /// ```
    pub fn adaptive_queue_limit(&self, deviations: Ratio, bounds: RangeInclusive<usize>) -> usize {
        let limit =
            outliers::threshold(self.iter().map(|node| node.status().queue_len), deviations);
        limit.try_into().unwrap_or(usize::MAX).min(*bounds.end()).max(*bounds.start())
    }

    /// The same over the expected waits, of the nodes that have [reported one](LoadReport::with_wait).
    /// A node's queue limit is then this, divided by the wait that each container adds there.
    pub fn adaptive_wait_limit(&self, deviations: Ratio, bounds: RangeInclusive<Span>) -> Span {
        let waits = self.last_reports.iter().filter_map(|last| Some(last.wait()?.expected));
        let limit = Span::from_millis(outliers::threshold(waits, deviations));
        limit.min(*bounds.end()).max(*bounds.start())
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
        Some(Node { nodes: self, id, site })
    }

    /// The node at `host`.
    pub fn find(&self, host: &str) -> Option<Node<'_>> {
        self.get(*self.topology.by_host.get(host)?)
    }

    /// Every node, lowest id first.
    pub fn iter(&self) -> impl Iterator<Item = Node<'_>> {
        (0..).zip(&self.statuses).filter_map(|(index, _)| self.get(NodeId(index)))
    }

    fn record(&mut self, node: NodeId, queue_len: usize, load: usize, last: LastReport) {
        self.reports = self.reports.wrapping_add(1);
        let status = &mut self.statuses[node.index()];
        let (queue_len, load) = (saturating_u32(queue_len), saturating_u32(load));
        *status = Status { queue_len, load, report: self.reports, ..*status };
        if let Some(kept) = self.last_reports.get_mut(node.index()) {
            *kept = last;
        }
    }

    fn limit(&mut self, node: NodeId, queue_limit: usize) {
        let queue_limit = saturating_u32(queue_limit);
        self.statuses[node.index()].queue_limit = queue_limit;
        self.has_queue_limits |= queue_limit != NO_LIMIT;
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
        &self.nodes.topology.racks[self.site.rack].name
    }

    /// The name of its partition.
    pub fn partition(self) -> &'a str {
        &self.nodes.topology.partitions[self.site.partition].name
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

    /// The expected wait last reported, if there was one.
    pub fn wait(self) -> Option<Span> {
        let wait = self.nodes.last_reports.get(self.id.index())?.wait()?;
        Some(Span::from_millis(wait.expected.into()))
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
