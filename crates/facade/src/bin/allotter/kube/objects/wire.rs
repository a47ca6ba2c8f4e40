//! The API server's JSON.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::constraints::{NodeTerm, Port, Repulsion, Taint, Toleration};
use super::{Amounts, Labels};

/// Go writes an empty list as `null` where the field is required.
pub(super) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Structs in which every field may be absent.
macro_rules! lenient {
    ($($item:item)*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}

lenient! {
    pub(crate) struct Metadata {
        pub(super) name: String,
        pub(super) namespace: String,
        pub(crate) uid: String,
        pub(crate) resource_version: String,
        pub(super) creation_timestamp: Option<String>,
        pub(super) deletion_timestamp: Option<IgnoredAny>,
        pub(super) labels: Labels,
        pub(super) annotations: Labels,
    }

    pub(crate) struct NodeObject {
        pub(crate) metadata: Metadata,
        pub(super) spec: NodeSpec,
        pub(super) status: NodeStatus,
    }

    pub(super) struct NodeSpec {
        pub(super) unschedulable: bool,
        pub(super) taints: Vec<Taint>,
    }

    pub(super) struct NodeStatus {
        pub(super) allocatable: Amounts,
    }

    pub(crate) struct PodObject {
        pub(crate) metadata: Metadata,
        pub(super) spec: PodSpec,
        pub(super) status: PodStatus,
    }

    pub(super) struct PodSpec {
        pub(super) scheduler_name: String,
        pub(super) node_name: Option<String>,
        pub(super) priority: i32,
        pub(super) preemption_policy: String,
        pub(super) active_deadline_seconds: Option<u64>,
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
        pub(super) against_pods: Required<Vec<Repulsion>>,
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
