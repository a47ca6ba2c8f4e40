//! What some jobs hold together.

use resource_types::Resource;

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
