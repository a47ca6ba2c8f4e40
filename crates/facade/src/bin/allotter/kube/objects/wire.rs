//! The API server's JSON.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::constraints::{LabelSelector, NodeSelector, PodTerm, Port, Spread, Taint, Toleration};
use super::{Amounts, Labels};

/// Go writes an empty list as `null` where the field is required.
pub(super) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub(super) fn metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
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
        finalizers: slim.finalizers,
        ..ObjectMeta::default()
    })
}

/// Lets kube watch each slim type: its group, version, kind, plural and scope.
macro_rules! resources {
    ($($slim:ty: $group:literal $version:literal $kind:literal $plural:literal $scope:ident;)*) => {$(
        impl kube::Resource for $slim {
            type DynamicType = ();
            type Scope = k8s_openapi::$scope;

            fn group((): &()) -> std::borrow::Cow<'_, str> {
                $group.into()
            }

            fn version((): &()) -> std::borrow::Cow<'_, str> {
                $version.into()
            }

            fn kind((): &()) -> std::borrow::Cow<'_, str> {
                $kind.into()
            }

            fn plural((): &()) -> std::borrow::Cow<'_, str> {
                $plural.into()
            }

            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    )*};
}
pub(super) use resources;

resources! {
    NodeObject: "" "v1" "Node" "nodes" ClusterResourceScope;
    PodObject: "" "v1" "Pod" "pods" NamespaceResourceScope;
    NamespaceObject: "" "v1" "Namespace" "namespaces" ClusterResourceScope;
    JobObject: "batch" "v1" "Job" "jobs" NamespaceResourceScope;
    BudgetObject: "policy" "v1" "PodDisruptionBudget" "poddisruptionbudgets" NamespaceResourceScope;
    PodGroupObject: "scheduling.x-k8s.io" "v1alpha1" "PodGroup" "podgroups" NamespaceResourceScope;
    VolcanoGroupObject: "scheduling.volcano.sh" "v1beta1" "PodGroup" "podgroups" NamespaceResourceScope;
}

/// Structs in which every field may be absent.
macro_rules! lenient {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}
pub(super) use lenient;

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
        finalizers: Option<Vec<String>>,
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

    pub(crate) struct NamespaceObject {
        #[serde(deserialize_with = "metadata")]
        pub(crate) metadata: ObjectMeta,
    }

    pub(crate) struct PodGroupObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        pub(super) spec: PodGroupSpec,
    }

    pub(crate) struct VolcanoGroupObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        pub(super) spec: PodGroupSpec,
    }

    pub(super) struct PodGroupSpec {
        pub(super) min_member: i64,
        pub(super) min_task_member: BTreeMap<String, i64>,
        pub(super) network_topology: Option<NetworkTopology>,
        pub(super) sub_group_policy: Vec<IgnoredAny>,
    }

    pub(super) struct NetworkTopology {
        pub(super) mode: String,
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
        pub(super) resource_claims: Vec<PodClaim>,
        pub(super) scheduling_group: Option<IgnoredAny>,
        pub(super) volumes: Vec<PodVolume>,
    }

    pub(super) struct PodVolume {
        pub(super) name: String,
        pub(super) persistent_volume_claim: Option<VolumeClaimName>,
        #[serde(flatten)]
        #[expect(clippy::zero_sized_map_values, reason = "it is a JSON object, of which only the keys matter")]
        pub(super) other_sources: BTreeMap<String, IgnoredAny>,
    }

    pub(super) struct VolumeClaimName {
        pub(super) claim_name: String,
    }

    /// In the spec, one with no claim's name is made from a template. In the status, it is not needed.
    pub(super) struct PodClaim {
        pub(super) name: String,
        pub(super) resource_claim_name: Option<String>,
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
        pub(super) with_pods: Required<Vec<PodTerm>>,
        #[serde(rename = "podAntiAffinity")]
        pub(super) against_pods: Required<Vec<PodTerm>>,
    }

    pub(super) struct Required<T: Default> {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub(super) required: T,
    }

    pub(super) struct PodStatus {
        pub(super) phase: String,
        pub(super) start_time: Option<String>,
        pub(super) nominated_node_name: Option<String>,
        pub(super) conditions: Vec<Condition>,
        pub(super) resource_claim_statuses: Vec<PodClaim>,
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
