//! Which nodes a pod may use: taints, selectors, affinity and host ports.

use std::cmp::Ordering;

use serde::Deserialize;

use super::{Labels, Node, Pod};

/// Words that follow a count of nodes, in two pieces.
pub(crate) type Objection<'a> = (&'static str, &'a str);

/// What a pod demands of a node itself, whatever runs there.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Constraints {
    pub(super) selector: Labels,
    /// A node must match one of the terms, if they are given.
    pub(super) affinity: Option<Vec<NodeTerm>>,
    pub(super) tolerations: Vec<Toleration>,
}

impl Constraints {
    /// Why the pod may not use `node`.
    pub(crate) fn objection<'a>(&self, node: &'a Node) -> Option<Objection<'a>> {
        let tolerates = |taint| self.tolerations.iter().any(|one| one.tolerates(taint));
        if let Some(taint) = node.taints.iter().find(|taint| !tolerates(taint)) {
            return Some(match &*taint.key {
                Taint::CORDON => ("cordoned", ""),
                key => ("tainted with ", key),
            });
        }
        if !has_all(&node.labels, &self.selector) {
            return Some(("outside its node selector", ""));
        }
        let matches = |terms: &Vec<NodeTerm>| terms.iter().any(|term| term.matches(node));
        (!self.affinity.as_ref().is_none_or(matches)).then_some(("outside its node affinity", ""))
    }
}

fn has_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

fn compare(one: &str, other: &str) -> Option<Ordering> {
    Some(one.parse::<i64>().ok()?.cmp(&other.parse().ok()?))
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(super) struct Taint {
    pub(super) key: String,
    pub(super) value: String,
    pub(super) effect: String,
}

impl Taint {
    pub(super) const CORDON: &str = "node.kubernetes.io/unschedulable";
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        let covers = |own: &str, other: &str| own.is_empty() || own == other;
        covers(&self.key, &taint.key)
            && covers(&self.effect, &taint.effect)
            && match &*self.operator {
                "" | "Equal" => self.value == taint.value,
                "Exists" => true,
                "Lt" => compare(&taint.value, &self.value) == Some(Ordering::Less),
                "Gt" => compare(&taint.value, &self.value) == Some(Ordering::Greater),
                _ => false,
            }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NodeTerm {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

impl NodeTerm {
    /// An empty term matches no node.
    fn matches(&self, node: &Node) -> bool {
        let field = |key: &str| (key == "metadata.name").then_some(&node.name);
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self.match_expressions.iter().all(|one| one.accepts(node.labels.get(&one.key)))
            && self.match_fields.iter().all(|one| one.accepts(field(&one.key)))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl Requirement {
    fn accepts(&self, value: Option<&String>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        match (&*self.operator, value, &*self.values) {
            ("In", ..) => is_listed,
            ("NotIn", ..) => !is_listed,
            ("Exists", Some(_), _) | ("DoesNotExist", None, _) => true,
            ("Lt", Some(value), [bound]) => compare(value, bound) == Some(Ordering::Less),
            ("Gt", Some(value), [bound]) => compare(value, bound) == Some(Ordering::Greater),
            _ => false,
        }
    }
}

/// One term of a running pod's required anti-affinity, which binds the pods that come after it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AntiAffinityTerm {
    label_selector: Option<LabelSelector>,
    namespaces: Vec<String>,
    namespace_selector: Option<LabelSelector>,
    pub(crate) topology_key: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LabelSelector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

impl AntiAffinityTerm {
    /// `home` is the running pod's namespace. Namespaces are not watched, so a selector of them
    /// counts as selecting all.
    pub(crate) fn repels(&self, home: &str, pod: &Pod) -> bool {
        let is_in_scope = self.namespace_selector.is_some()
            || self.namespaces.contains(&pod.namespace)
            || (self.namespaces.is_empty() && home == pod.namespace);
        is_in_scope
            && self.label_selector.as_ref().is_some_and(|selector| selector.selects(&pod.labels))
    }
}

impl LabelSelector {
    pub(super) fn selects(&self, labels: &Labels) -> bool {
        has_all(labels, &self.match_labels)
            && self.match_expressions.iter().all(|one| one.accepts(labels.get(&one.key)))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct Port {
    #[serde(rename = "hostPort")]
    pub(crate) number: u16,
    #[serde(rename = "hostIP")]
    address: String,
    protocol: String,
}

impl Port {
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        let is_any = |port: &Self| matches!(&*port.address, "" | "0.0.0.0");
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && (is_any(self) || is_any(other) || self.address == other.address)
    }
}
