//! What the flags and the two files say.

use std::collections::BTreeMap;
use std::rc::Rc;

use allotter::config::{
    ConfigError, Reservations, Zone, parse_namespaces, parse_resource_names, parse_tenants,
};
use allotter::queue::Policy;
use allotter::resource_types::Unit;
use allotter::tenants::{Tenant, Tenants};
use allotter::{Schema, Time};

use crate::policies::{OrderName, PlacementName};

pub(super) struct Settings {
    /// The `schedulerName` of its pods.
    pub(super) name: String,
    pub(super) policy: Policy,
    pub(super) order: OrderName,
    pub(super) placement: PlacementName,
    /// Kubernetes' name for what the files call `gpu`.
    pub(super) gpu_resource: String,
    /// The driver whose devices are that too.
    pub(super) gpu_driver: String,
}

/// The files as they were last read.
#[derive(Clone, Default)]
pub(super) struct Files {
    pub(super) reservations: Option<Rc<Reservations>>,
    pub(super) tenancy: Option<Rc<Tenancy>>,
}

pub(super) struct Tenancy {
    /// The file. Its amounts are read again once the cluster's types are known.
    text: String,
    /// The resources that it names beside CPUs, memory and GPUs.
    resources: Vec<String>,
    by_namespace: BTreeMap<String, String>,
    /// The parent of each listed tenant.
    parents: BTreeMap<String, Option<String>>,
}

impl Files {
    /// The types that the files name.
    pub(super) fn schema(&self) -> Schema {
        let declared =
            self.reservations.as_ref().map_or_else(allotter::schema, |file| file.schema().clone());
        with_types(declared, self.tenancy.iter().flat_map(|tenancy| &tenancy.resources))
    }

    pub(super) fn show(&self, time: Time) -> String {
        self.reservations.as_ref().map_or(&Zone::UTC, |file| file.zone()).show(time)
    }

    /// With no file, all pods are one tenant's, so that they go by priority alone and preempt by it.
    pub(super) fn tenants(&self, schema: &Schema) -> Option<Tenants> {
        match &self.tenancy {
            Some(tenancy) => parse_tenants(&tenancy.text, schema).ok(),
            None => Tenants::new([]).ok().map(Tenants::with_global_priority_preemption),
        }
    }

    pub(super) fn tenant_of<'a>(&'a self, namespace: &'a str) -> Option<&'a str> {
        Some(self.tenancy.as_ref()?.tenant_of(namespace))
    }
}

impl Tenancy {
    /// Reads a tenants file. It may name any resource that a node can offer, but `gpu_resource` only as `gpu`.
    pub(super) fn parse(text: &str, gpu_resource: &str) -> Result<Self, ConfigError> {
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

    pub(super) fn tenant_of<'a>(&'a self, namespace: &'a str) -> &'a str {
        self.by_namespace.get(namespace).map_or(namespace, String::as_str)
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
