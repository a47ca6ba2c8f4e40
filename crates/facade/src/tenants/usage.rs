//! What some jobs hold together.

use resource_types::Resource;

use super::tenant::Tenant;

/// What a tenant's jobs hold, with its children's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Usage {
    pub(super) held: Resource,
    pub(super) jobs: u64,
}

impl Usage {
    /// The amounts of its jobs, from their commit until their release.
    pub fn held(&self) -> &Resource {
        &self.held
    }

    /// How many jobs those are.
    pub fn jobs(&self) -> u64 {
        self.jobs
    }

    /// Whether it is above a limit of `tenant`.
    pub(crate) fn exceeds(&self, tenant: &Tenant) -> bool {
        tenant.limits().any(|(kind, limit)| self.held.get(kind) > limit)
            || tenant.max_jobs().is_some_and(|limit| self.jobs > limit)
    }

    pub(crate) fn plus(&self, other: &Self) -> Self {
        Self { held: self.held.saturating_add(&other.held), jobs: self.jobs + other.jobs }
    }

    /// `part` must be some of its jobs.
    pub(crate) fn minus(&self, part: &Self) -> Self {
        Self { held: self.held.saturating_sub(&part.held), jobs: self.jobs - part.jobs }
    }

    pub(crate) fn add(&mut self, total: &Resource) {
        // Queued and booked jobs are not bounded by the capacity.
        self.held = self.held.saturating_add(total);
        self.jobs += 1;
    }

    pub(crate) fn remove(&mut self, total: &Resource) {
        self.held = self.held.saturating_sub(total);
        self.jobs -= 1;
    }
}
