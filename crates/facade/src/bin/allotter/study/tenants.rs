//! `--tenants`: what in the file does not go with the cluster or the jobs.

use std::collections::{BTreeMap, HashSet};

use allotter::Cluster;
use allotter::sim::Job;

use crate::text;

const TENANTS_NAMED: usize = 5;

/// `name` is the file's.
pub(crate) fn mismatches(
    name: &str,
    cluster: &Cluster,
    jobs: impl Iterator<Item = Job>,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let Some(tenants) = cluster.tenants() else { return warnings };
    let (schema, guaranteed) = (cluster.schema(), tenants.guaranteed());
    for (kind, resource, _) in schema.types() {
        let amounts = [guaranteed.get(kind), cluster.capacity().get(kind)];
        if amounts[0] > amounts[1] {
            let [due, there] = amounts.map(|amount| schema.display_amount(kind, amount));
            warnings.push(format!(
                "{name}: the guarantees add up to {due} {resource} and the cluster has {there}, so they cannot all be kept"
            ));
        }
    }
    if tenants.reclaims() && guaranteed.is_zero() {
        warnings.push(format!("{name}: no tenant has a guarantee, so nobody can reclaim"));
    }

    let listed: HashSet<_> = tenants.iter().map(allotter::tenants::Tenant::name).collect();
    let (mut unlisted, mut unowned) = (BTreeMap::<String, usize>::new(), 0_usize);
    for job in jobs {
        match job.request().tenant() {
            None => unowned += 1,
            Some(tenant) if listed.is_empty() || listed.contains(tenant) => {}
            Some(tenant) => *unlisted.entry(tenant.to_owned()).or_default() += 1,
        }
    }
    if unowned > 0 {
        warnings.push(format!(
            "tenant \"default\" gets {} with no tenant",
            text::counted(unowned, "job")
        ));
    }
    if !unlisted.is_empty() {
        let mut names: Vec<_> =
            unlisted.keys().take(TENANTS_NAMED).map(|name| format!("{name:?}")).collect();
        names.extend((unlisted.len() > TENANTS_NAMED).then(|| "...".to_owned()));
        warnings.push(format!(
            "{name} leaves out {} with {}; each has weight 1 and no guarantee or limit: {}",
            text::counted(unlisted.len(), "tenant"),
            text::counted(unlisted.values().sum::<usize>(), "job"),
            names.join(", ")
        ));
    }
    warnings
}
