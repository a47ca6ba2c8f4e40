//! The reservations and the tenants, and putting them on the cluster.

use std::collections::BTreeMap;
use std::rc::Rc;

use allotter::config::{
    ConfigError, Reservations, Zone, parse_namespaces, parse_resource_names, parse_tenants,
};
use allotter::resource_types::Unit;
use allotter::tenants::Tenant;
use allotter::{ReservationId, Schema, Time};

use super::Scheduler;
use super::tracked::Tracked;
use crate::kube::objects::{Pod, quote};

/// The files as they were last read.
#[derive(Clone, Default)]
pub(crate) struct Rules {
    pub(crate) reservations: Option<Rc<Reservations>>,
    pub(crate) tenancy: Option<Rc<Tenancy>>,
}

pub(crate) struct Tenancy {
    /// The file. Its amounts are read again once the cluster's types are known.
    text: String,
    /// The resources that it names beside CPUs, memory and GPUs.
    resources: Vec<String>,
    by_namespace: BTreeMap<String, String>,
    /// Of each listed tenant.
    parents: BTreeMap<String, Option<String>>,
}

/// The file's entries on the cluster, by their ids.
#[derive(Default)]
pub(super) struct Admitted {
    file: Option<Rc<Reservations>>,
    entries: BTreeMap<String, Entry>,
    /// Whether other nodes could change more than how far they are cut.
    pub(super) depends_on_nodes: bool,
}

struct Entry {
    /// With the reason if it was refused.
    id: Result<ReservationId, String>,
    /// If that is a listed tenant, it serves no other.
    owner: Option<String>,
}

impl Rules {
    pub(super) fn schema(&self) -> Schema {
        let declared =
            self.reservations.as_ref().map_or_else(allotter::schema, |file| file.schema().clone());
        with_types(declared, self.tenancy.iter().flat_map(|tenancy| &tenancy.resources))
    }

    pub(super) fn show(&self, time: Time) -> String {
        self.reservations.as_ref().map_or(&Zone::UTC, |file| file.zone()).show(time)
    }

    pub(super) fn tenant_of<'a>(&'a self, pod: &'a Pod) -> &'a str {
        self.tenancy
            .as_ref()
            .and_then(|tenancy| tenancy.by_namespace.get(&pod.namespace))
            .unwrap_or(&pod.namespace)
    }
}

impl Tenancy {
    /// Reads a tenants file. It may name any resource that a node can offer, but `gpu_resource` only as `gpu`.
    pub(crate) fn parse(text: &str, gpu_resource: &str) -> Result<Self, ConfigError> {
        let is_offered = |name: &String| {
            (name.contains('/') && name != gpu_resource)
                || name.starts_with("hugepages-")
                || ["pods", "ephemeral-storage"].contains(&&**name)
        };
        let resources: Vec<_> =
            parse_resource_names(text)?.into_iter().filter(is_offered).collect();
        let tenants = parse_tenants(text, &with_types(allotter::schema(), &resources))?;
        let parent =
            |tenant: &Tenant| (tenant.name().to_owned(), tenant.parent().map(str::to_owned));
        Ok(Self {
            text: text.into(),
            resources,
            by_namespace: parse_namespaces(text)?,
            parents: tenants.iter().map(parent).collect(),
        })
    }

    pub(super) fn listed(&self) -> impl Iterator<Item = &str> {
        self.parents.keys().map(String::as_str)
    }

    /// A tenant and those above it.
    pub(super) fn path<'a>(&'a self, tenant: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::successors(Some(tenant), |&tenant| self.parents.get(tenant)?.as_deref())
    }
}

/// `schema` with those of `names` that it lacks, which are counted in whole units.
fn with_types<'a>(schema: Schema, names: impl IntoIterator<Item = &'a String>) -> Schema {
    names
        .into_iter()
        .fold(schema, |schema, name| schema.clone().with(name, Unit::One).unwrap_or(schema))
}

impl Scheduler {
    pub(in crate::kube) fn set_rules(&mut self, rules: Rules) {
        let has_other_types = rules.schema() != self.rules.schema();
        self.rules = rules;
        if has_other_types {
            return self.start_over();
        }
        self.changes.has_new_rules = true;
        let is_affected = |(_, tracked): &(_, &Tracked)| {
            let tenant = tracked
                .group
                .and_then(|job| self.model.cluster.job(job))
                .map(|job| job.request().tenant());
            tenant.is_some_and(|tenant| tenant != Some(self.rules.tenant_of(&tracked.pod)))
        };
        self.changes.pods.extend(self.pods.iter().filter(is_affected).map(|(&id, _)| id));
    }

    /// The reservation that a pod draws on, or why it cannot.
    pub(super) fn reservation(&self, name: &str, pod: &Pod) -> Result<ReservationId, String> {
        let entry = self.model.reservations.entries.get(name);
        let Entry { id, owner } =
            entry.ok_or_else(|| format!("there is no reservation {}", quote(name)))?;
        let tenant = self.rules.tenant_of(pod);
        match owner.as_ref().zip(self.rules.tenancy.as_ref()) {
            Some((owner, tenancy))
                if tenancy.parents.contains_key(owner)
                    && !tenancy.path(tenant).any(|own| own == owner) =>
            {
                Err(format!(
                    "reservation {} is for tenant {owner:?}, and its own is {tenant:?}",
                    quote(name)
                ))
            }
            _ => id.clone().map_err(|reason| format!("its reservation was refused: {reason}")),
        }
    }

    /// No job may name a reservation meanwhile, as they get new ids.
    pub(super) fn apply_rules(&mut self) {
        let model = &mut self.model;
        let tenants = self
            .rules
            .tenancy
            .as_ref()
            .and_then(|tenancy| parse_tenants(&tenancy.text, model.cluster.schema()).ok());
        if let Some(tenants) = tenants.filter(|tenants| model.cluster.tenants() != Some(tenants)) {
            model.cluster.set_tenants(tenants);
        }
        // Admitting them afresh could move those that an agent has placed.
        let [old, new] = [&model.reservations.file, &self.rules.reservations]
            .map(|file| file.as_ref().map(Rc::as_ptr));
        if old == new && !model.reservations.depends_on_nodes {
            return;
        }
        for id in std::mem::take(&mut model.reservations)
            .entries
            .into_values()
            .filter_map(|entry| entry.id.ok())
        {
            model.cluster.cancel_reservation(id);
        }
        let Some(file) = &self.rules.reservations else { return };
        model.reservations.file = Some(Rc::clone(file));
        let Admitted { entries, depends_on_nodes, .. } = &mut model.reservations;
        match file.adopt_on(&mut model.cluster) {
            Ok(admissions) => {
                for admission in admissions {
                    let reason = admission.outcome().err().map(ToString::to_string);
                    *depends_on_nodes |= admission.nodes().iter().any(|name| name == "ALL");
                    let id = admission.reservation_id().ok_or(reason.unwrap_or_default());
                    entries.insert(
                        admission.id().to_owned(),
                        Entry { id, owner: admission.owner().map(str::to_owned) },
                    );
                }
            }
            Err(error) => entries.extend(
                file.ids()
                    .map(|id| (id.to_owned(), Entry { id: Err(error.to_string()), owner: None })),
            ),
        }
        *depends_on_nodes |= entries.values().any(|entry| entry.id.is_err());
    }

    /// Logs the reservations whose standing has changed.
    pub(super) fn report_reservations(&mut self) {
        let cut: Vec<_> = self.model.cluster.cut_reservations().collect();
        let shapeless: Vec<_> = self.model.cluster.shapeless_reservations().collect();
        let verdict = |entry: &Entry| match &entry.id {
            Ok(id) if cut.contains(id) => "cut to what the nodes have".to_owned(),
            Ok(id) if shapeless.contains(id) => {
                "held only as an amount, until pods leave nodes that hold it".to_owned()
            }
            Ok(_) => "held".to_owned(),
            Err(reason) => format!("refused: {reason}"),
        };
        let entries = self.model.reservations.entries.iter();
        self.outbox
            .report_reservations(entries.map(|(id, entry)| (id.clone(), verdict(entry))).collect());
    }
}
