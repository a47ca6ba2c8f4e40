//! What is kept of Jobs, disruption budgets and pod groups.

use std::collections::BTreeMap;

use allotter::Span;

use super::constraints::LabelSelector;
use super::pod::seconds;
use super::wire::PodGroupSpec;
use super::{BudgetObject, JobObject, Pod, PodGroupObject, VolcanoGroupObject};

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
        self.namespace == pod.namespace && self.selector.selects(&pod.identity.labels)
    }
}

/// Of scheduler-plugins or of Volcano.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PodGroup {
    pub(crate) size: usize,
    /// How many of those must be of each task.
    pub(crate) tasks: BTreeMap<String, usize>,
    pub(crate) unimplemented: Option<&'static str>,
}

impl PodGroup {
    fn new(spec: PodGroupSpec) -> Self {
        let count = |count: i64| usize::try_from(count).unwrap_or(0);
        let size = count(spec.min_member).max(1);
        let mut tasks: BTreeMap<_, _> =
            spec.min_task_member.into_iter().map(|(task, least)| (task, count(least))).collect();
        // As in Volcano.
        if tasks.values().fold(0, |sum, &least| least.saturating_add(sum)) > size {
            tasks.clear();
        }
        let unimplemented = spec
            .network_topology
            .filter(|topology| topology.mode != "soft")
            .map(|_| "networkTopology");
        Self {
            size,
            tasks,
            unimplemented: unimplemented
                .or((!spec.sub_group_policy.is_empty()).then_some("subGroupPolicy")),
        }
    }
}

impl From<PodGroupObject> for PodGroup {
    fn from(object: PodGroupObject) -> Self {
        Self::new(object.spec)
    }
}

impl From<VolcanoGroupObject> for PodGroup {
    fn from(object: VolcanoGroupObject) -> Self {
        Self::new(object.spec)
    }
}
