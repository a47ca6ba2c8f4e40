//! The reservations of the file, on the cluster.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use allotter::cluster::Allocation;
use allotter::config::{ChosenTimes, Reservations};
use allotter::node::NodeStatus;
use allotter::resource_types::Shortfall;
use allotter::{
    Class, Cluster, GPU, Interval, NodeSet, ReservationId, Resource, Schema, Span, Time,
};

use crate::kube::objects::quote;
use crate::kube::settings::Files;

#[derive(Default)]
pub(super) struct Admitted {
    file: Option<Rc<Reservations>>,
    /// The keys are the entries' ids.
    entries: BTreeMap<String, Entry>,
    pub(super) chosen: ChosenTimes,
    /// Whether other nodes could change more than how far the reservations are cut.
    pub(super) depends_on_nodes: bool,
}

struct Entry {
    /// It has the reason in its place if it was refused.
    id: Result<ReservationId, String>,
    owner: Option<String>,
    is_pinned: bool,
}

/// How far a reservation can be relied on.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Standing {
    Held,
    /// The cluster has its amounts, but not on the fewest nodes that could hold them.
    Scattered,
    /// Pods that may run until it next opens leave too little of this resource.
    Crowded(String),
    Cut,
    Refused(String),
}

impl Admitted {
    pub(super) fn new(chosen: ChosenTimes) -> Self {
        Self { chosen, ..Self::default() }
    }

    /// The reservation that a pod of `namespace` draws on, or why it cannot.
    pub(super) fn id_for(
        &self,
        name: &str,
        namespace: &str,
        files: &Files,
    ) -> Result<ReservationId, String> {
        let entry = self
            .entries
            .get(name)
            .ok_or_else(|| format!("there is no reservation {}", quote(name)))?;
        match (entry.owner.as_deref().filter(|&owner| owner != namespace), &files.tenancy) {
            (Some(owner), None) => {
                Err(format!("reservation {} is for namespace {owner:?}", quote(name)))
            }
            (Some(owner), Some(tenancy))
                if !tenancy.path(tenancy.tenant_of(namespace)).any(|own| own == owner) =>
            {
                let own = tenancy.tenant_of(namespace);
                Err(format!(
                    "reservation {} is for tenant {owner:?}, and its own is {own:?}",
                    quote(name)
                ))
            }
            _ => {
                entry.id.clone().map_err(|reason| format!("its reservation was refused: {reason}"))
            }
        }
    }

    /// Puts a file in the place of the last. No job may name a reservation meanwhile, as they get new ids.
    pub(super) fn apply(&mut self, file: Option<&Rc<Reservations>>, cluster: &mut Cluster) {
        if self.file.as_ref().map(Rc::as_ptr) == file.map(Rc::as_ptr) && !self.depends_on_nodes {
            return;
        }
        for id in std::mem::take(&mut self.entries).into_values().filter_map(|entry| entry.id.ok())
        {
            cluster.cancel_reservation(id);
        }
        (self.file, self.depends_on_nodes) = (file.cloned(), false);
        let Some(file) = file else { return };
        match file.adopt_keeping(cluster, &mut self.chosen) {
            Ok(admissions) => {
                for admission in admissions {
                    let reason = admission.outcome().err().map(ToString::to_string);
                    self.depends_on_nodes |= admission.nodes().iter().any(|name| name == "ALL");
                    let entry = Entry {
                        id: admission.reservation_id().ok_or(reason.unwrap_or_default()),
                        owner: admission.owner().map(str::to_owned),
                        is_pinned: !admission.nodes().is_empty(),
                    };
                    self.entries.insert(admission.id().to_owned(), entry);
                }
            }
            Err(error) => {
                let refused = |id: &str| {
                    (
                        id.to_owned(),
                        Entry { id: Err(error.to_string()), owner: None, is_pinned: false },
                    )
                };
                self.entries.extend(file.ids().map(refused));
            }
        }
        self.depends_on_nodes |= self.entries.values().any(|entry| entry.id.is_err());
    }

    /// It costs O(jobs) for each reservation.
    pub(super) fn standings(
        &self,
        cluster: &Cluster,
        schema: &Schema,
    ) -> BTreeMap<String, Standing> {
        let cut: Vec<_> = cluster.cut_reservations().collect();
        let shapeless: Vec<_> = cluster.shapeless_reservations().collect();
        let standing = |entry: &Entry| match &entry.id {
            Err(reason) => Standing::Refused(reason.clone()),
            Ok(id) if cut.contains(id) => Standing::Cut,
            Ok(id) => match self.shortfall(*id, entry.is_pinned, cluster) {
                Some(short) => {
                    let name = schema.types().find(|&(kind, ..)| kind == short.kind());
                    Standing::Crowded(name.map_or("", |(_, name, _)| name).to_owned())
                }
                None if shapeless.contains(id) => Standing::Scattered,
                None => Standing::Held,
            },
        };
        self.entries.iter().map(|(name, entry)| (name.clone(), standing(entry))).collect()
    }

    /// What a reservation lacks now or when it next opens, because of guaranteed work that is not its own.
    fn shortfall(
        &self,
        id: ReservationId,
        is_pinned: bool,
        cluster: &Cluster,
    ) -> Option<Shortfall> {
        let from_now = Interval::new(cluster.now(), Time::MAX).ok()?;
        let time =
            cluster.reservation(id)?.occurrences(from_now).next()?.0.start().max(cluster.now());
        let held = |id| cluster.reservation(id).map(|own| own.held_at(time)).unwrap_or_default();
        let open = cluster.nodes().filter(|node| node.status() == NodeStatus::Open);
        let nodes: NodeSet = if is_pinned {
            cluster.reserved_nodes(id)
        } else {
            open.map(allotter::node::Node::id).collect()
        };
        let mut room: Resource =
            nodes.iter().filter_map(|node| Some(cluster.node(node)?.spec().capacity())).sum();

        let is_in_the_way = |job: &&Allocation| {
            let (request, started) = (job.request(), job.started().unwrap_or(time));
            let ends =
                started.saturating_add(request.time_limit()).max(cluster.now() + Span::SECOND);
            // The jobs of other pooled reservations are within what those hold.
            let is_other = request.reservation().is_none_or(|own| is_pinned && own != id);
            request.class() == Class::Guaranteed
                && job.stopping().is_none()
                && ends > time
                && is_other
        };
        for job in cluster.jobs().filter(is_in_the_way) {
            for site in job.sites().iter().filter(|site| nodes.contains(site.node())) {
                let size = job.request().parts()[site.part()].size();
                // Every node has permanent pods, so nobody who pins one expects all of its CPU and memory.
                let gpus = Resource::ZERO.with(GPU, size.get(GPU));
                room = room.saturating_sub(if is_pinned && job.request().is_permanent() {
                    &gpus
                } else {
                    size
                });
            }
        }
        let others = self
            .entries
            .values()
            .filter_map(|entry| entry.id.clone().ok())
            .filter(|&own| !is_pinned && own != id);
        held(id)
            .check_fit(&others.fold(room, |room, other| room.saturating_sub(&held(other))))
            .err()
    }
}

impl Standing {
    pub(crate) fn is_held(&self) -> bool {
        matches!(self, Self::Held | Self::Scattered)
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held => formatter.write_str("held"),
            Self::Scattered => {
                formatter.write_str("held only as an amount, until pods leave nodes that hold it")
            }
            Self::Crowded(resource) => write!(
                formatter,
                "short of {resource}, which running pods may keep while it is open"
            ),
            Self::Cut => formatter.write_str("cut to what the nodes have"),
            Self::Refused(reason) => write!(formatter, "refused: {reason}"),
        }
    }
}
