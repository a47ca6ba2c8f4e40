//! The tenants file. docs/tenants.md describes it.

use std::collections::{BTreeMap, BTreeSet};

use resource_types::{Kind, Schema};

use super::error::{ConfigError, Result};
use super::fields::{Field, Fields, read_document};
use crate::duration::parse_span;
use crate::tenants::{Tenant, Tenants, TenantsError};

type Rule = fn(Tenants) -> Tenants;

const RULES: &[(&str, Rule)] = &[
    ("reclaim", Tenants::with_reclaim),
    ("priority", Tenants::with_priority_preemption),
    ("global-priority", Tenants::with_global_priority_preemption),
];

/// Reads the text of a tenants file, whose amounts are in the types of `schema`.
///
/// ```
/// let tenants = allotter::config::parse_tenants(r#"
///     preempt = ["reclaim"]
///     tenant = [
///         { name = "research", weight = 3, limit = { gpu = 64 } },
///         { name = "vision", parent = "research", guarantee = { gpu = 8 } },
///     ]
/// "#, &allotter::schema())?;
/// assert_eq!(tenants.guaranteed().get(allotter::GPU), 8000);
/// # Ok::<(), allotter::config::ConfigError>(())
/// ```
///
/// # Errors
///
/// Reports the first thing that makes no sense, and all that [`Tenants::new`] refuses.
pub fn parse_tenants(text: &str, schema: &Schema) -> Result<Tenants> {
    read_document(text, |root| {
        root.allow(&["half_life", "preempt", "tenant"])?;
        namespaces(root)?;
        let entries = root.list("tenant").into_iter().map(|entry| {
            let table = entry.table()?;
            let name = table.require("name")?.name()?;
            Ok((
                tenant(&name, &table.clone().named(format_args!("tenant {name:?}")), schema)?,
                table,
            ))
        });
        let entries: Vec<_> = entries.collect::<Result<_>>()?;
        let mut tenants = Tenants::new(entries.iter().map(|(tenant, _)| tenant.clone()))
            .map_err(|error| locate(&error, &entries, schema))?;
        if let Some(field) = root.get("half_life") {
            let half_life = field.parse(parse_span)?;
            if half_life.is_zero() {
                return Err(
                    field.error("it is zero; leave it out to rank tenants by what they hold now")
                );
            }
            tenants = tenants.with_half_life(half_life);
        }
        root.list("preempt")
            .iter()
            .try_fold(tenants, |tenants, rule| Ok(rule.choice(RULES)?(tenants)))
    })
}

/// Reads from a tenants file the Kubernetes namespaces that its entries list, each with its tenant.
///
/// # Errors
///
/// Reports a namespace that is listed twice, or is no valid name.
pub fn parse_namespaces(text: &str) -> Result<BTreeMap<String, String>> {
    read_document(text, namespaces)
}

/// Reads from a tenants file the names of the resources that its guarantees and limits mention, for a program that learns its
/// cluster's types as nodes join.
///
/// # Errors
///
/// Reports a file that is not TOML, and a guarantee or a limit that is no table.
pub fn parse_resource_names(text: &str) -> Result<BTreeSet<String>> {
    read_document(text, |root| {
        let mut names = BTreeSet::new();
        for entry in root.list("tenant") {
            let table = entry.table()?;
            for amounts in ["guarantee", "limit"].into_iter().filter_map(|key| table.get(key)) {
                names.extend(amounts.table()?.iter().map(|(name, _)| name.to_owned()));
            }
        }
        Ok(names)
    })
}

fn namespaces(root: &Fields<'_>) -> Result<BTreeMap<String, String>> {
    let mut tenants = BTreeMap::new();
    for entry in root.list("tenant") {
        let table = entry.table()?;
        let tenant = table.require("name")?.name()?;
        for field in table.named(format_args!("tenant {tenant:?}")).list("namespaces") {
            let name = field.name()?;
            if !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-') {
                return Err(field.error(format_args!(
                    "{name:?} is not a namespace, which has lower-case letters, digits and `-`"
                )));
            } else if let Some(other) = tenants.insert(name.clone(), tenant.clone()) {
                return Err(
                    field.error(format_args!("{name:?} already belongs to tenant {other:?}"))
                );
            }
        }
    }
    Ok(tenants)
}

fn tenant(name: &str, table: &Fields<'_>, schema: &Schema) -> Result<Tenant> {
    table.allow(&["name", "parent", "weight", "guarantee", "limit", "max_jobs", "namespaces"])?;
    let amounts = |key| -> Result<Vec<(Kind, u64)>> {
        table.get(key).map_or(Ok(Vec::new()), |field| field.amounts_or(schema, ""))
    };
    let mut tenant = Tenant::new(name);
    if let Some(parent) = table.get("parent") {
        tenant = tenant.with_parent(parent.name()?);
    }
    if let Some(weight) = table.get("weight") {
        tenant = tenant.with_weight(whole_number(&weight)?);
    }
    if let Some(jobs) = table.get("max_jobs") {
        tenant = tenant.with_max_jobs(whole_number(&jobs)?.into());
    }
    for (kind, amount) in amounts("guarantee")? {
        tenant = tenant.with_guarantee(kind, amount);
    }
    for (kind, amount) in amounts("limit")? {
        tenant = tenant.with_limit(kind, amount);
    }
    Ok(tenant)
}

fn whole_number(field: &Field<'_>) -> Result<u32> {
    field.parse(|text| {
        text.parse().map_err(|_| format!("{text:?} is not a whole number from 0 to {}", u32::MAX))
    })
}

/// Puts an error at the key that causes it.
fn locate(error: &TenantsError, entries: &[(Tenant, Fields<'_>)], schema: &Schema) -> ConfigError {
    let (key, earlier) = match error {
        TenantsError::RepeatedName { .. } => ("name", 1),
        TenantsError::EmptyName => ("name", 0),
        TenantsError::UnknownParent { .. }
        | TenantsError::Cycle { .. }
        | TenantsError::TooDeep { .. } => ("parent", 0),
        TenantsError::ZeroWeight { .. } => ("weight", 0),
        TenantsError::GuaranteeAboveLimit { .. } => ("limit", 0),
        TenantsError::ChildrenAboveGuarantee { .. } => ("guarantee", 0),
    };
    let entry = entries.iter().filter(|(tenant, _)| tenant.name() == error.tenant()).nth(earlier);
    match entry.and_then(|(_, table)| table.get(key)) {
        Some(field) => ConfigError::at(field.place.line(), error.display(schema)),
        None => ConfigError::new(error.display(schema)),
    }
}
