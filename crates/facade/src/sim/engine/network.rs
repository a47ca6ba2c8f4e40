//! The allocators, their stale view of the nodes, and the nodes' offers to them.

use std::collections::VecDeque;

use hashbrown::HashMap;
use opportunistic::late_binding::Offers;
use opportunistic::{Allocator, Application, LoadReport, NodeId, Nodes};
use resource_types::Time;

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
    /// How the view describes each node that was open at the start, for its return.
    members: HashMap<NodeId, opportunistic::NodeSpec>,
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
        let view = cluster.map(Cluster::view).unwrap_or_default();
        let open = cluster
            .into_iter()
            .flat_map(Cluster::nodes)
            .filter(|node| view.get(node.id()).is_some());
        let members = open.map(|node| (node.id(), node.spec().into())).collect();
        let allocators = (0..options.count).map(allocator).collect();
        Self {
            options,
            allocators,
            turn: 0,
            view,
            members,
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
        let Some(state) = cluster.node(node).filter(|_| self.members.contains_key(&node)) else {
            return;
        };
        let load = (state.status() == NodeStatus::Open)
            .then(|| state.queue().report(cluster.now()).with_load(state.load()));
        self.catch_up(cluster.now());
        self.reports.push_back(Report {
            due: cluster.now().saturating_add(self.options.view_age),
            node,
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
                send(container.node());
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
                self.view.insert(&self.members[&node]);
            }
            self.view.update(node, &load).ok();
        }
    }
}
