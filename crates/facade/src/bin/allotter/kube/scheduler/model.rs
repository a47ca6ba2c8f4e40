//! The [`Cluster`] that mirrors the nodes and pods. It is thrown away whenever mending it would be subtle.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use allotter::cluster::Event;
use allotter::config::Admission;
use allotter::placement::Site;
use allotter::request::SLOTS_PER_DEVICE;
use allotter::resource_types::Unit;
use allotter::{
    Class, Cluster, GPU, JobId, Kind, NodeId, NodeSpec, Placement, Request, ReservationId,
    Resource, Schema, Time,
};

use super::Settings;
use super::eligibility::Eligibility;
use crate::kube::objects::{Amounts, Needs, Node, Pod};

/// More than any real node has. It keeps the sum over the nodes within a cluster's limit.
const MOST_ON_A_NODE: u64 = 1 << 48;

pub(super) struct Model {
    pub(super) settings: Rc<Settings>,
    pub(super) cluster: Cluster,
    pub(super) placement: Placement,
    /// For sets of nodes that are used once, which would only fill the index.
    pub(super) unindexed: Placement,
    pub(super) eligibility: Eligibility,
    /// By the file's ids, with the reason for those that were refused.
    pub(super) reservations: BTreeMap<String, Result<ReservationId, String>>,
    /// Nodes whose pods ask for more than they have, and so are counted as less than they ask.
    overfull: HashSet<NodeId>,
}

/// A pod that holds room.
pub(super) struct Resident<'a> {
    pub(super) job: JobId,
    pub(super) pod: &'a Pod,
    pub(super) node: &'a str,
    pub(super) class: Class,
    pub(super) started: Time,
    pub(super) is_leaving: bool,
}

impl Model {
    /// `sample` is what placement learns from.
    pub(super) fn new<'a>(
        settings: &Rc<Settings>,
        now: Time,
        nodes: &BTreeMap<String, Rc<Node>>,
        residents: &[Resident<'_>],
        sample: impl Iterator<Item = &'a Needs>,
    ) -> Self {
        let mut cluster = Cluster::new(settings.schema(nodes.values()));
        cluster.advance(now).ok();
        let added = nodes.values().filter_map(|node| {
            let capacity = settings.capacity(cluster.schema(), &node.allocatable);
            let id = cluster.add_node(NodeSpec::new(&*node.name, capacity)).ok()?;
            Some((id, Rc::clone(node)))
        });
        let eligibility = Eligibility::new(added.collect());
        let reservations = reserve(settings, &mut cluster);

        let sample = sample.map(|needs| settings.size(cluster.schema(), &needs.amounts));
        let sample = sample.map(|size| Request::new(JobId::new(0), size));
        let placement = settings.placement.build(&cluster, &sample.collect::<Vec<_>>());
        let mut model = Self {
            settings: Rc::clone(settings),
            unindexed: placement.clone().without_index(),
            placement,
            cluster,
            eligibility,
            reservations,
            overfull: HashSet::new(),
        };
        for resident in residents {
            if !model.adopt(resident) {
                model.squeeze_in(resident);
            }
        }
        // Room that is out of service must not count towards keeping a reservation.
        if settings.reservations.is_some() {
            for node in nodes.values().filter(|node| node.is_out_of_service()) {
                model.id(&node.name).map(|id| model.cluster.drain_node(id));
            }
        }
        model
    }

    /// Counts a pod that is on a node. Returns false, with nothing changed, if there is no room for it.
    pub(super) fn adopt(&mut self, resident: &Resident<'_>) -> bool {
        let size = self.settings.size(self.cluster.schema(), &resident.pod.needs.amounts);
        self.id(resident.node).is_none_or(|node| self.adopt_as(resident, node, size))
    }

    /// Returns false if the model is wrong afterwards.
    pub(super) fn release(&mut self, job: JobId) -> bool {
        self.eligibility.leave(job);
        let Ok(allocation) = self.cluster.release(job) else { return true };
        !allocation.sites().iter().any(|site| self.overfull.contains(&site.node()))
    }

    /// Whether a decision to put `pod` on `node` still stands.
    pub(super) fn still_suits(&self, pod: &Pod, node: &str) -> bool {
        self.id(node).is_some_and(|id| {
            !self.overfull.contains(&id) && self.eligibility.allows(&pod.needs.constraints, id)
        })
    }

    pub(super) fn has_started(&self, job: JobId) -> bool {
        self.cluster.job(job).is_some_and(|job| job.started().is_some())
    }

    /// The next pod that must make way.
    pub(super) fn poll_victim(&mut self) -> Option<JobId> {
        std::iter::from_fn(|| self.cluster.poll_event()).find_map(|event| match event {
            Event::Stop { job, .. } => Some(job),
            _ => None,
        })
    }

    pub(super) fn id(&self, node: &str) -> Option<NodeId> {
        self.cluster.find_node(node).map(allotter::node::Node::id)
    }

    pub(super) fn request(&self, job: JobId, needs: &Needs, size: Resource) -> Request {
        let request = Request::new(job, size).with_class(needs.class).with_time_limit(needs.limit);
        match needs.reservation.as_ref().and_then(|name| self.reservations.get(name)) {
            Some(&Ok(id)) => request.with_reservation(id),
            _ => request,
        }
    }

    /// Gives a pod all that is left of what it asks for, so that nothing else gets any.
    fn squeeze_in(&mut self, resident: &Resident<'_>) {
        let Some(node) = self.cluster.find_node(resident.node) else { return };
        let (id, free) = (node.id(), node.free().map(|room| room.amounts().clone()));
        let size = self.settings.size(self.cluster.schema(), &resident.pod.needs.amounts);
        self.overfull.insert(id);
        self.adopt_as(resident, id, size.each_min(&free.unwrap_or_default()));
    }

    fn adopt_as(&mut self, resident: &Resident<'_>, node: NodeId, size: Resource) -> bool {
        let Resident { job, pod, class, started, is_leaving, .. } = *resident;
        // A pod that is leaving anyway is the least urgent, and so the cheapest victim.
        let request =
            self.request(job, &pod.needs, size).with_class(class).with_priority(is_leaving.into());
        let is_adopted = self.cluster.adopt(request, [Site::new(node, [])], started).is_ok();
        if is_adopted {
            self.eligibility.enter(job, pod, node);
        }
        is_adopted
    }
}

fn reserve(
    settings: &Settings,
    cluster: &mut Cluster,
) -> BTreeMap<String, Result<ReservationId, String>> {
    let Some(file) = &settings.reservations else { return BTreeMap::new() };
    let outcome = |admission: Admission<'_>| {
        let reason = admission.outcome().err().map(ToString::to_string);
        (admission.id().to_owned(), admission.reservation_id().ok_or(reason.unwrap_or_default()))
    };
    match file.reserve_on(cluster, Time::ZERO) {
        Ok(admissions) => admissions.into_iter().map(outcome).collect(),
        Err(error) => file.ids().map(|id| (id.to_owned(), Err(error.to_string()))).collect(),
    }
}

impl Settings {
    /// The reservations' types, then all others that some node has.
    fn schema<'a>(&self, nodes: impl Iterator<Item = &'a Rc<Node>>) -> Schema {
        let base =
            self.reservations.as_ref().map_or_else(allotter::schema, |file| file.schema().clone());
        let names = nodes.flat_map(|node| node.allocatable.iter().map(|(name, _)| name));
        names.fold(base, |schema, name| match self.kind(&schema, name) {
            Some(_) => schema,
            None => schema.clone().with(name, Unit::One).unwrap_or(schema),
        })
    }

    pub(super) fn kind(&self, schema: &Schema, name: &str) -> Option<Kind> {
        let own = schema.kind(name).filter(|&kind| kind != GPU);
        own.or((name == self.gpu_resource).then_some(GPU))
    }

    /// Leaves out what no node has.
    pub(super) fn size(&self, schema: &Schema, amounts: &Amounts) -> Resource {
        amounts.iter().fold(Resource::ZERO, |size, (name, amount)| match self.kind(schema, name) {
            Some(GPU) => size.with(GPU, amount.min(u32::MAX.into()) * u64::from(SLOTS_PER_DEVICE)),
            Some(kind) => size.with(kind, amount),
            None => size,
        })
    }

    fn capacity(&self, schema: &Schema, allocatable: &Amounts) -> Resource {
        let size = self.size(schema, allocatable);
        let most_slots = u64::from(NodeSpec::MAX_DEVICES) * u64::from(SLOTS_PER_DEVICE);
        Resource::from_amounts(size.amounts().map(|amount| amount.min(MOST_ON_A_NODE)))
            .with(GPU, size.get(GPU).min(most_slots))
    }
}
