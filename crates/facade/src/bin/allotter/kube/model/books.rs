//! The library's cluster, kept in step with the nodes and with the pods on them.

use std::collections::{BTreeSet, HashMap, HashSet};

use allotter::node::NodeStatus;
use allotter::placement::Site;
use allotter::request::{Part, SLOTS_PER_DEVICE};
use allotter::{Cluster, GPU, JobId, NodeId, NodeSpec, Request, Resource, Time};

use super::job::{Job, request_of};
use super::units::Units;
use crate::kube::watched::{Stores, Tracked};

pub(super) struct Books {
    pub(super) cluster: Cluster,
    pub(super) units: Units,
    /// The labels of nodes that gangs keep to, which are levels of the cluster.
    pub(super) levels: BTreeSet<String>,
    /// The nodes whose pods ask for more than they have, and so are counted as less than they ask.
    pub(super) overfull: HashSet<NodeId>,
}

/// The room that one pod holds.
pub(super) struct Place {
    pub(super) node: NodeId,
    pub(super) size: Resource,
    /// The indices of its cards, where those are known.
    pub(super) cards: Vec<u16>,
}

impl Books {
    pub(super) fn new(units: Units, now: Time) -> Self {
        let mut cluster = Cluster::new(units.schema.clone());
        cluster.advance(now).ok();
        Self { cluster, units, levels: BTreeSet::new(), overfull: HashSet::new() }
    }

    pub(super) fn node_id(&self, name: &str) -> Option<NodeId> {
        self.cluster.find_node(name).map(allotter::node::Node::id)
    }

    pub(super) fn size_of(&self, tracked: &Tracked) -> Resource {
        self.units.size(&tracked.pod.needs.amounts, tracked.gpus)
    }

    pub(super) fn jobs_on(&self, node: NodeId) -> BTreeSet<JobId> {
        self.cluster.node(node).into_iter().flat_map(allotter::node::Node::jobs).collect()
    }

    /// Whether a node of the cluster has gone or has another size.
    pub(super) fn is_resized(&mut self, name: &str, stores: &Stores) -> bool {
        let new = stores.nodes.get(name).map(|node| self.units.capacity(node, stores));
        self.cluster.find_node(name).map(|old| old.spec().capacity()) != new.as_ref()
    }

    /// Adds, changes or retires a node, which must be idle if it [is resized](Self::is_resized). If it `closes`, one that is out
    /// of service takes no job.
    pub(super) fn set_node(&mut self, name: &str, closes: bool, stores: &Stores) -> Option<NodeId> {
        let known = self.node_id(name);
        let Some(node) = stores.nodes.get(name) else {
            return self.cluster.retire_node(known?).ok().and(known);
        };
        let domains = self.levels.iter().filter_map(|level| Some((level, node.labels.get(level)?)));
        let spec = NodeSpec::new(name, self.units.capacity(node, stores));
        let spec = domains.fold(spec, |spec, (level, name)| spec.in_domain(level, name));
        let id = match known {
            None => self.cluster.add_node(spec).ok()?,
            Some(id) if *self.cluster.node(id)?.spec() == spec => id,
            Some(id) => self.cluster.update_node(id, spec).map_or(id, |()| id),
        };
        match (
            self.cluster.node(id)?.status() == NodeStatus::Open,
            closes && node.is_out_of_service(),
        ) {
            (true, true) => drop(self.cluster.drain_node(id)),
            (false, false) => drop(self.cluster.restore_node(id)),
            _ => {}
        }
        Some(id)
    }

    /// Counts pods that are on nodes as one job, whether they fit or not. Returns the nodes that are overfull with them.
    pub(super) fn adopt(&mut self, job: &Job, mut places: Vec<Place>) -> BTreeSet<NodeId> {
        if self.try_adopt(job, &places) {
            return BTreeSet::new();
        }
        for place in &mut places {
            place.cards.clear();
        }
        let overfull = self.clamp(&mut places);
        // Shares that fit in total may not fit on the cards, and the rest must count even so.
        if !self.try_adopt(job, &places) {
            for place in &mut places {
                place.size.set(GPU, 0);
            }
            self.try_adopt(job, &places);
        }
        self.overfull.extend(&overfull);
        overfull
    }

    /// Does nothing unless they fit as they are.
    pub(super) fn try_adopt(&mut self, job: &Job, places: &[Place]) -> bool {
        let (mut parts, mut sites) = (Vec::<(&Resource, u32)>::new(), Vec::new());
        for Place { node, size, cards } in places {
            let part = parts.iter().position(|(own, _)| *own == size).unwrap_or_else(|| {
                parts.push((size, 0));
                parts.len() - 1
            });
            parts[part].1 += 1;
            sites.push(Site::new(*node, cards.iter().copied()).for_part(part));
        }
        let parts = parts.into_iter().map(|(size, count)| Part::new(size.clone()).with_gang(count));
        self.cluster.adopt(job.apply_to(request_of(parts)), sites, job.started).is_ok()
    }

    /// Gives pods all that is left of what they ask for, so that nothing else gets any. Returns the nodes where that is less.
    fn clamp(&self, places: &mut [Place]) -> BTreeSet<NodeId> {
        let (mut left, mut overfull) = (HashMap::new(), BTreeSet::new());
        for Place { node, size, .. } in places {
            let left = left.entry(*node).or_insert_with(|| self.left_on(*node));
            overfull.extend((!size.fits_in(left)).then_some(*node));
            let (fitting, whole) = (size.each_min(left), u64::from(SLOTS_PER_DEVICE));
            let slots = fitting.get(GPU);
            *size = fitting.with(GPU, if slots > whole { slots - slots % whole } else { slots });
            *left -= &*size;
        }
        overfull
    }

    fn left_on(&self, node: NodeId) -> Resource {
        let mut left =
            self.cluster.node(node).map(|node| node.spec().capacity().clone()).unwrap_or_default();
        for job in self.jobs_on(node).into_iter().filter_map(|job| self.cluster.job(job)) {
            for site in job.sites().iter().filter(|site| site.node() == node) {
                left = left.saturating_sub(job.request().parts()[site.part()].size());
            }
        }
        left
    }

    /// Whether a job's amounts keep its tenant, and those above it, within their limits. Their `max_jobs` is not judged.
    pub(super) fn is_within_limits(&self, request: &Request) -> bool {
        let (Some(tenants), total) = (self.cluster.tenants(), request.total()) else { return true };
        let listed = |name: Option<&str>| tenants.iter().find(|tenant| Some(tenant.name()) == name);
        std::iter::successors(listed(request.tenant()), |tenant| listed(tenant.parent())).all(
            |tenant| {
                let held = self
                    .cluster
                    .tenant_usage(tenant.name())
                    .map(|usage| usage.held().saturating_add(&total));
                tenant.limits().all(|(kind, most)| {
                    total.get(kind) == 0 || held.as_ref().unwrap_or(&total).get(kind) <= most
                })
            },
        )
    }
}
