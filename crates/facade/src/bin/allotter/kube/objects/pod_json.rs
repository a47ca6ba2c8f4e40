//! A pod as the API server sends it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use serde::de::IgnoredAny;

use super::amounts::{Amounts, Resources};
use super::constraints::{
    NodePreference, NodeSelector, PodPreference, PodTerm, Port, Spread, Toleration,
};
use super::json::{Labels, lenient, metadata, or_empty, served};

served! {
    PodObject: "" ["v1"] "Pod" "pods" NamespaceResourceScope;
}

lenient! {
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
        pub(super) scheduling_group: SchedulingGroup,
        pub(super) workload_ref: Option<WorkloadRef>,
        pub(super) volumes: Vec<PodVolume>,
    }

    pub(super) struct SchedulingGroup {
        pub(super) pod_group_name: Option<String>,
    }

    /// Kubernetes 1.35 has this in place of a scheduling group.
    pub(super) struct WorkloadRef {
        pub(super) name: String,
        pub(super) pod_group: String,
        pub(super) pod_group_replica_key: String,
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

    pub(super) struct Affinity {
        #[serde(rename = "nodeAffinity")]
        pub(super) nodes: Terms<Option<NodeSelector>, NodePreference>,
        #[serde(rename = "podAffinity")]
        pub(super) with_pods: Terms<Vec<PodTerm>, PodPreference>,
        #[serde(rename = "podAntiAffinity")]
        pub(super) against_pods: Terms<Vec<PodTerm>, PodPreference>,
    }

    pub(super) struct Terms<T: Default, P: Default> {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub(super) required: T,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub(super) preferred: Vec<P>,
    }

    pub(super) struct PodStatus {
        pub(super) phase: String,
        pub(super) start_time: Option<Time>,
        pub(super) nominated_node_name: Option<String>,
        pub(super) conditions: Vec<Condition>,
        pub(super) resource_claim_statuses: Vec<PodClaim>,
        pub(super) extended_resource_claim_status: PodClaim,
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
        pub(super) last_transition_time: Option<Time>,
    }

    pub(super) struct ContainerStatus {
        pub(super) name: String,
        pub(super) allocated_resources: Amounts,
        pub(super) resources: Resources,
        pub(super) state: ContainerState,
    }

    pub(super) struct ContainerState {
        pub(super) terminated: Terminated,
    }

    pub(super) struct Terminated {
        pub(super) finished_at: Option<Time>,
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
