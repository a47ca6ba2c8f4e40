//! What the metrics say of the waiting pods and of each tenant.

use std::collections::BTreeMap;

use allotter::GPU;
use allotter::resource_types::Unit;

use super::state::Model;
use crate::kube::watched::Watched;

#[derive(Default)]
pub(crate) struct Figures {
    pub(crate) nodes: usize,
    pub(crate) waiting_pods: usize,
    /// Each with those of its children. There are none without a tenants file.
    pub(crate) tenants: BTreeMap<String, TenantFigures>,
}

#[derive(Default)]
pub(crate) struct TenantFigures {
    pub(crate) waiting_pods: usize,
    /// In cores, bytes and whole devices.
    pub(crate) used: BTreeMap<String, f64>,
}

impl Figures {
    /// It costs O(pods).
    pub(crate) fn new(model: &Model, watched: &Watched) -> Self {
        let mut by_namespace = BTreeMap::<_, usize>::new();
        for (_, tracked) in watched.pods.iter() {
            *by_namespace.entry(&*tracked.pod.namespace).or_default() +=
                usize::from(tracked.is_waiting());
        }
        let mut figures = Self {
            nodes: watched.stores.nodes.objects.len(),
            waiting_pods: by_namespace.values().sum(),
            tenants: BTreeMap::new(),
        };
        let Some(tenancy) = &model.files.tenancy else { return figures };
        let with_pods = by_namespace
            .into_iter()
            .map(|(namespace, count)| (tenancy.tenant_of(namespace), count));
        for (tenant, count) in tenancy.listed().map(|tenant| (tenant, 0)).chain(with_pods) {
            for tenant in tenancy.path(tenant) {
                figures.tenants.entry(tenant.to_owned()).or_default().waiting_pods += count;
            }
        }
        let (units, gpus) = (&model.books.units, model.books.units.tenants_gpus());
        for (tenant, own) in &mut figures.tenants {
            let usage = model.books.cluster.tenant_usage(tenant).cloned().unwrap_or_default();
            let types = units.schema.types().filter(|&(kind, ..)| kind == GPU || kind != gpus).map(
                |(kind, name, unit)| {
                    let one = if unit == Unit::Milli { 1000.0 } else { 1.0 };
                    (
                        name.to_owned(),
                        usage.held().get(if kind == GPU { gpus } else { kind }) as f64 / one,
                    )
                },
            );
            own.used = types.collect();
        }
        figures
    }
}
