//! What is kept of Jobs and disruption budgets.

use allotter::Span;

use super::constraints::LabelSelector;
use super::pod::seconds;
use super::{BudgetObject, JobObject, Pod};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Budget {
    namespace: String,
    selector: LabelSelector,
    /// How many more of its ready pods may be evicted.
    pub(crate) allowed: usize,
}

impl JobObject {
    pub(crate) fn deadline(self) -> Option<Span> {
        self.spec.active_deadline_seconds.and_then(seconds)
    }
}

impl Budget {
    /// `None` for one that selects no pod.
    pub(crate) fn new(BudgetObject { metadata, spec, status }: BudgetObject) -> Option<Self> {
        Some(Self {
            namespace: metadata.namespace?,
            selector: spec.selector?,
            allowed: status.disruptions_allowed,
        })
    }

    pub(crate) fn covers(&self, pod: &Pod) -> bool {
        self.namespace == pod.namespace && self.selector.selects(&pod.labels)
    }
}
