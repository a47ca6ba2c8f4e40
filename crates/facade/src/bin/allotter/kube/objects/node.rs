//! A node.

use kube::api::ObjectMeta;

use super::amounts::Amounts;
use super::json::{Labels, lenient, metadata, served};

served! {
    NodeObject: "" ["v1"] "Node" "nodes" ClusterResourceScope;
}

lenient! {
    pub(crate) struct NodeObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: NodeSpec,
        status: NodeStatus,
    }

    struct NodeSpec {
        unschedulable: bool,
        taints: Vec<Taint>,
    }

    struct NodeStatus {
        allocatable: Amounts,
    }

    /// A taint of a node or of a device.
    #[derive(PartialEq, Eq)]
    pub(crate) struct Taint {
        pub(crate) key: String,
        pub(crate) value: String,
        pub(super) effect: String,
    }
}

/// What is kept of a node. Heartbeats and other changes that do not matter leave it equal.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) labels: Labels,
    pub(crate) allocatable: Amounts,
    /// The taints that keep pods away, and one for a cordon.
    pub(crate) taints: Vec<Taint>,
    /// The taints whose effect is `PreferNoSchedule`.
    pub(crate) soft_taints: Vec<Taint>,
}

impl Taint {
    pub(super) const CORDON: &str = "node.kubernetes.io/unschedulable";

    pub(crate) fn keeps_away(&self) -> bool {
        matches!(&*self.effect, "NoSchedule" | "NoExecute")
    }
}

impl From<NodeObject> for Node {
    fn from(NodeObject { metadata, spec, status }: NodeObject) -> Self {
        let cordon = spec.unschedulable.then(|| Taint {
            key: Taint::CORDON.to_owned(),
            value: String::new(),
            effect: "NoSchedule".to_owned(),
        });
        let (taints, soft_taints) =
            cordon.into_iter().chain(spec.taints).partition(Taint::keeps_away);
        Self {
            name: metadata.name.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            allocatable: status.allocatable,
            taints,
            soft_taints,
        }
    }
}

impl Node {
    pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";

    pub(crate) fn is_out_of_service(&self) -> bool {
        let keys =
            [Taint::CORDON, "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
        self.taints.iter().any(|taint| keys.contains(&&*taint.key))
    }
}
