//! The API server's JSON.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::constraints::{AntiAffinityTerm, LabelSelector, NodeTerm, Port, Taint, Toleration};
use super::{Amounts, Labels};

/// Go writes an empty list as `null` where the field is required.
pub(super) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    let slim = Metadata::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: slim.name,
        namespace: slim.namespace,
        uid: slim.uid,
        resource_version: slim.resource_version,
        creation_timestamp: slim.creation_timestamp,
        deletion_timestamp: slim.deletion_timestamp,
        labels: slim.labels,
        annotations: slim.annotations,
        owner_references: slim.owner_references,
        ..ObjectMeta::default()
    })
}

/// Lets kube treat each slim type as the full one.
macro_rules! resources {
    ($($slim:ty: $full:ty, $scope:ty;)*) => {$(
        impl k8s_openapi::Resource for $slim {
            const API_VERSION: &str = <$full>::API_VERSION;
            const GROUP: &str = <$full>::GROUP;
            const KIND: &str = <$full>::KIND;
            const VERSION: &str = <$full>::VERSION;
            const URL_PATH_SEGMENT: &str = <$full>::URL_PATH_SEGMENT;
            type Scope = $scope;
        }

        impl k8s_openapi::Metadata for $slim {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    )*};
}

resources! {
    NodeObject: k8s_openapi::api::core::v1::Node, ClusterResourceScope;
    PodObject: k8s_openapi::api::core::v1::Pod, NamespaceResourceScope;
    JobObject: k8s_openapi::api::batch::v1::Job, NamespaceResourceScope;
    BudgetObject: k8s_openapi::api::policy::v1::PodDisruptionBudget, NamespaceResourceScope;
}

/// Structs in which every field may be absent.
macro_rules! lenient {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}

lenient! {
    /// It leaves out `managedFields`, which is most of a pod.
    struct Metadata {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        labels: Option<Labels>,
        annotations: Option<Labels>,
        owner_references: Option<Vec<OwnerReference>>,
    }

    pub(crate) struct NodeObject {
        #[serde(deserialize_with = "metadata")]
        pub(super) metadata: ObjectMeta,
        pub(super) spec: NodeSpec,
        pub(super) status: NodeStatus,
    }

    pub(crate) struct JobObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        pub(super) spec: JobSpec,
    }

    pub(super) struct JobSpec {
        pub(super) active_deadline_seconds: Option<u64>,
    }

    pub(crate) struct BudgetObject {
        #[serde(deserialize_with = "metadata")]
        pub(super) metadata: ObjectMeta,
        pub(super) spec: BudgetSpec,
        pub(super) status: BudgetStatus,
    }

    pub(super) struct BudgetSpec {
        pub(super) selector: Option<LabelSelector>,
    }

    pub(super) struct BudgetStatus {
        pub(super) disruptions_allowed: usize,
    }

    pub(super) struct NodeSpec {
        pub(super) unschedulable: bool,
        pub(super) taints: Vec<Taint>,
    }

    pub(super) struct NodeStatus {
        pub(super) allocatable: Amounts,
    }

    pub(crate) struct PodObject {
        #[serde(deserialize_with = "metadata")]
        pub(super) metadata: ObjectMeta,
        pub(super) spec: PodSpec,
        pub(super) status: PodStatus,
    }

    pub(super) struct PodSpec {
        pub(super) scheduler_name: String,
        pub(super) node_name: Option<String>,
        pub(super) priority: i32,
        pub(super) preemption_policy: String,
        pub(super) active_deadline_seconds: Option<u64>,
        pub(super) termination_grace_period_seconds: i64,
        #[serde(deserialize_with = "or_empty")]
        pub(super) containers: Vec<Container>,
        pub(super) init_containers: Vec<Container>,
        pub(super) resources: Resources,
        pub(super) overhead: Amounts,
        pub(super) node_selector: Labels,
        pub(super) tolerations: Vec<Toleration>,
        pub(super) affinity: Affinity,
        pub(super) scheduling_gates: Vec<IgnoredAny>,
        pub(super) topology_spread_constraints: Vec<Spread>,
        pub(super) resource_claims: Vec<IgnoredAny>,
        pub(super) scheduling_group: Option<IgnoredAny>,
        #[expect(clippy::zero_sized_map_values, reason = "it is a JSON object, of which only the keys matter")]
        pub(super) volumes: Vec<std::collections::BTreeMap<String, IgnoredAny>>,
    }

    pub(super) struct Container {
        pub(super) name: String,
        pub(super) restart_policy: String,
        pub(super) resources: Resources,
        pub(super) ports: Vec<Port>,
    }

    pub(super) struct Resources {
        pub(super) requests: Amounts,
    }

    pub(super) struct Affinity {
        #[serde(rename = "nodeAffinity")]
        pub(super) nodes: Required<Option<NodeSelector>>,
        #[serde(rename = "podAffinity")]
        pub(super) with_pods: Required<Vec<IgnoredAny>>,
        #[serde(rename = "podAntiAffinity")]
        pub(super) against_pods: Required<Vec<AntiAffinityTerm>>,
    }

    pub(super) struct Required<T: Default> {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub(super) required: T,
    }

    pub(super) struct NodeSelector {
        #[serde(deserialize_with = "or_empty")]
        pub(super) node_selector_terms: Vec<NodeTerm>,
    }

    pub(super) struct Spread {
        pub(super) when_unsatisfiable: String,
    }

    pub(super) struct PodStatus {
        pub(super) phase: String,
        pub(super) start_time: Option<String>,
        pub(super) nominated_node_name: Option<String>,
        pub(super) conditions: Vec<Condition>,
        pub(super) container_statuses: Vec<ContainerStatus>,
        pub(super) init_container_statuses: Vec<ContainerStatus>,
        pub(super) allocated_resources: Amounts,
        pub(super) resources: Resources,
    }

    pub(super) struct Condition {
        pub(super) r#type: String,
        pub(super) status: String,
        pub(super) reason: String,
        pub(super) message: String,
        pub(super) last_transition_time: Option<String>,
    }

    pub(super) struct ContainerStatus {
        pub(super) name: String,
        pub(super) allocated_resources: Amounts,
        pub(super) resources: Resources,
    }
}

impl Container {
    /// Of an init container: whether it goes on running beside the others.
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl PodStatus {
    pub(super) fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }
}
