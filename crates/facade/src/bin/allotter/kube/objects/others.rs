//! Jobs, disruption budgets and namespaces.

use allotter::Span;
use kube::api::ObjectMeta;

use super::constraints::LabelSelector;
use super::json::{controller, lenient, metadata, seconds, served};
use super::pod::Identity;

served! {
    NamespaceObject: "" ["v1"] "Namespace" "namespaces" ClusterResourceScope;
    JobObject: "batch" ["v1"] "Job" "jobs" NamespaceResourceScope;
    BudgetObject: "policy" ["v1"] "PodDisruptionBudget" "poddisruptionbudgets" NamespaceResourceScope;
}

lenient! {
    pub(crate) struct NamespaceObject {
        #[serde(deserialize_with = "metadata")]
        pub(crate) metadata: ObjectMeta,
    }

    pub(crate) struct JobObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: JobSpec,
    }

    struct JobSpec {
        active_deadline_seconds: Option<u64>,
        parallelism: Option<usize>,
        completions: Option<usize>,
    }

    pub(crate) struct BudgetObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: BudgetSpec,
        status: BudgetStatus,
    }

    struct BudgetSpec {
        selector: Option<LabelSelector>,
    }

    struct BudgetStatus {
        disruptions_allowed: usize,
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Job {
    pub(crate) deadline: Option<Span>,
    /// The most pods that it runs at once.
    pub(crate) width: usize,
    pub(crate) completions: Option<usize>,
    /// The uid of what controls it, such as a `JobSet`.
    pub(crate) controller: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Budget {
    namespace: String,
    /// With none, the budget covers no pod.
    selector: Option<LabelSelector>,
    /// How many more of its ready pods may be evicted.
    pub(crate) allowed: usize,
}

impl From<JobObject> for Job {
    fn from(JobObject { metadata, spec }: JobObject) -> Self {
        Self {
            deadline: spec.active_deadline_seconds.and_then(seconds),
            width: spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(usize::MAX)),
            completions: spec.completions,
            controller: controller(&metadata).map(|owner| owner.uid.clone()),
        }
    }
}

impl From<BudgetObject> for Budget {
    fn from(BudgetObject { metadata, spec, status }: BudgetObject) -> Self {
        Self {
            namespace: metadata.namespace.unwrap_or_default(),
            selector: spec.selector,
            allowed: status.disruptions_allowed,
        }
    }
}

impl Budget {
    pub(crate) fn covers(&self, pod: &Identity) -> bool {
        self.namespace == pod.namespace
            && self.selector.as_ref().is_some_and(|selector| selector.selects(&pod.labels))
    }
}
