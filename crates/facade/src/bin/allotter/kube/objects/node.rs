//! What is kept of a node.

use super::constraints::Taint;
use super::{Amounts, Labels, NodeObject};

/// Heartbeats and other changes that do not matter leave it equal.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) labels: Labels,
    pub(crate) allocatable: Amounts,
    /// Those that keep pods away, and one for a cordon.
    pub(super) taints: Vec<Taint>,
}

impl Node {
    pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";

    pub(crate) fn new(NodeObject { metadata, spec, status }: NodeObject) -> Self {
        let cordon = spec.unschedulable.then(|| Taint {
            key: Taint::CORDON.to_owned(),
            value: String::new(),
            effect: "NoSchedule".to_owned(),
        });
        let taints = spec.taints.into_iter().filter(|taint| taint.effect != "PreferNoSchedule");
        Self {
            name: metadata.name.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            allocatable: status.allocatable,
            taints: cordon.into_iter().chain(taints).collect(),
        }
    }

    pub(crate) fn is_out_of_service(&self) -> bool {
        let keys =
            [Taint::CORDON, "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
        self.taints.iter().any(|taint| keys.contains(&&*taint.key))
    }
}
