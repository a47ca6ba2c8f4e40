//! What the metrics say of waiting pods and of each tenant.

use std::collections::BTreeMap;

use allotter::resource_types::Unit;

use super::Scheduler;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct TenantFigures {
    pub(crate) waiting_pods: usize,
    /// In cores, bytes and whole devices.
    pub(crate) used: Vec<(String, f64)>,
}

impl Scheduler {
    /// How many pods wait, and each tenant's figures, with its children's. O(pods).
    pub(in crate::kube) fn figures(&self) -> (usize, BTreeMap<&str, TenantFigures>) {
        let (mut waiting, mut tenants) = (0, BTreeMap::<_, TenantFigures>::new());
        let mut by_tenant = BTreeMap::<_, usize>::new();
        for tracked in self.pods.values() {
            waiting += usize::from(tracked.is_waiting());
            if self.rules.tenancy.is_some() {
                *by_tenant.entry(self.rules.tenant_of(&tracked.pod)).or_default() +=
                    usize::from(tracked.is_waiting());
            }
        }
        let Some(tenancy) = &self.rules.tenancy else { return (waiting, tenants) };
        for (tenant, count) in tenancy.listed().map(|tenant| (tenant, 0)).chain(by_tenant) {
            tenancy
                .path(tenant)
                .for_each(|tenant| tenants.entry(tenant).or_default().waiting_pods += count);
        }
        for (tenant, figures) in &mut tenants {
            let usage = self.model.cluster.tenant_usage(tenant).cloned().unwrap_or_default();
            let types = self.model.schema.types().map(|(kind, name, unit)| {
                let one = if unit == Unit::Milli { 1000.0 } else { 1.0 };
                (name.to_owned(), usage.held().get(kind) as f64 / one)
            });
            figures.used = types.collect();
        }
        (waiting, tenants)
    }
}
