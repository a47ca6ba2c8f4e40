//! The allocators, their stale view of the nodes, and the nodes' offers to them.

use std::collections::VecDeque;

use opportunistic::late_binding::Offers;
use opportunistic::{Allocator, Application, LoadReport, NodeId, NodeQueue, Nodes};
use resource_types::{Calculator, Resource, Rounding, Time};

use super::JobKey;
use crate::cluster::Cluster;
use crate::node::NodeStatus;
use crate::placement::Site;
use crate::sim::Allocators;

#[derive(Debug)]
struct Report {
    due: Time,
    node: NodeId,
    /// `None` for a node that is not open.
    load: Option<LoadReport>,
}

#[derive(Debug)]
pub(super) struct Network {
    pub(super) options: Allocators,
    allocators: Vec<Allocator>,
    turn: usize,
    /// All allocators lag by the same time, so one view serves them; each adds its own placements to it.
    view: Nodes,
    /// The nodes as the view describes them, by their ids in the view; and those ids by the cluster's.
    members: Vec<(NodeId, opportunistic::NodeSpec)>,
    in_view: Vec<Option<NodeId>>,
    reports: VecDeque<Report>,
    placed: Vec<opportunistic::Container>,
    /// By the cluster's node ids. Empty without late binding.
    offers: Vec<Offers<JobKey>>,
}

impl Network {
    /// Without a cluster to view, it costs nothing and places nothing.
    pub(super) fn new(options: Allocators, cluster: Option<&Cluster>, seed: u64) -> Self {
        let allocator = |issuer| {
            Allocator::new(issuer, seed)
                .with_selection(options.selection)
                .with_max_per_round(u32::MAX)
        };
        let (mut view, mut members, mut in_view) = (Nodes::new(), Vec::new(), Vec::new());
        for node in cluster
            .into_iter()
            .flat_map(Cluster::nodes)
            .filter(|node| node.status() == NodeStatus::Open)
        {
            let member = node.spec().into();
            in_view.resize(node.id().index(), None);
            in_view.push(Some(view.insert(&member)));
            members.push((node.id(), member));
        }
        let allocators = (0..options.count).map(allocator).collect();
        Self {
            options,
            allocators,
            turn: 0,
            view,
            members,
            in_view,
            reports: VecDeque::new(),
            placed: Vec::new(),
            offers: Vec::new(),
        }
    }

    pub(super) fn has_view(&self) -> bool {
        !self.members.is_empty()
    }

    pub(super) fn next_allocator(&mut self) -> usize {
        self.turn = (self.turn + 1) % self.allocators.len();
        self.turn
    }

    pub(super) fn offers(&mut self, node: NodeId) -> &mut Offers<JobKey> {
        if node.index() >= self.offers.len() {
            self.offers.resize_with(node.index() + 1, Offers::new);
        }
        &mut self.offers[node.index()]
    }

    pub(super) fn report(&mut self, cluster: &Cluster, sites: &[Site]) {
        for site in sites {
            self.report_node(cluster, site.node());
        }
    }

    /// Sends a node's state on its way to the view.
    pub(super) fn report_node(&mut self, cluster: &Cluster, node: NodeId) {
        let (Some(&Some(seen)), Some(state)) = (self.in_view.get(node.index()), cluster.node(node))
        else {
            return;
        };
        let load = (state.status() == NodeStatus::Open).then(|| load(state.queue(), cluster.now()));
        self.catch_up(cluster.now());
        self.reports.push_back(Report {
            due: cluster.now().saturating_add(self.options.view_age),
            node: seen,
            load,
        });
    }

    /// Has one allocator place what it can of `application`, and tells `send` each container's node.
    pub(super) fn place(
        &mut self,
        allocator: usize,
        application: &mut Application,
        now: Time,
        mut send: impl FnMut(NodeId),
    ) {
        self.catch_up(now);
        // Nodes report every change, so a node that has been silent is as it was.
        self.view.confirm(now.saturating_sub(self.options.view_age));
        // A heartbeat gives a host one container, so a large ask on a small cluster takes several.
        while !application.is_satisfied() {
            self.allocators[allocator].heartbeat(application, &self.view, now, &mut self.placed);
            if self.placed.is_empty() {
                break;
            }
            for container in &self.placed {
                send(self.members[container.node().index()].0);
            }
        }
    }

    fn catch_up(&mut self, now: Time) {
        while let Some(Report { node, load, .. }) =
            self.reports.pop_front_if(|report| report.due <= now)
        {
            let Some(load) = load else {
                self.view.remove(node).ok();
                continue;
            };
            if self.view.get(node).is_none() {
                self.view.insert(&self.members[node.index()].1);
            }
            self.view.update(node, &load).ok();
        }
    }
}

/// A count of containers would make a node that is full of large ones look idle. So the load is how full
/// the node is, in sixteenths, and one more for each container that waits.
fn load(queue: &NodeQueue, now: Time) -> LoadReport {
    let used = queue.capacity().saturating_sub(queue.free());
    let fullness =
        Calculator::Dominant.ratio(&Resource::new(used.memory(), used.cpu()), queue.capacity());
    let sixteenths =
        fullness.and_then(|share| share.checked_scale(16, Rounding::Down)?.try_into().ok());
    queue.report(now).with_load(queue.queue_len().saturating_add(sixteenths.unwrap_or(0)))
}
