//! What a pod demands of a node and of its neighbours: taints, selectors, affinity, spread and host ports.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::json::{Labels, or_empty};
use super::node::{Node, Taint};

/// Words that follow a count of nodes, in two pieces.
pub(crate) type Objection<'a> = (&'static str, &'a str);

/// What a pod demands of a node itself, whatever runs there.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Constraints {
    pub(crate) selector: Labels,
    pub(crate) affinity: Option<NodeSelector>,
    pub(super) tolerations: Vec<Toleration>,
}

impl Constraints {
    /// Why the pod may not use `node`.
    pub(crate) fn objection<'a>(&self, node: &'a Node) -> Option<Objection<'a>> {
        self.taint_objection(node).or_else(|| self.selector_objection(node))
    }

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|one| one.tolerates(taint))
    }

    pub(crate) fn taint_objection<'a>(&self, node: &'a Node) -> Option<Objection<'a>> {
        Some(match &*node.taints.iter().find(|taint| !self.tolerates(taint))?.key {
            Taint::CORDON => ("cordoned", ""),
            key => ("tainted with ", key),
        })
    }

    pub(crate) fn selector_objection(&self, node: &Node) -> Option<Objection<'static>> {
        if !has_all(&node.labels, &self.selector) {
            return Some(("outside its node selector", ""));
        }
        self.affinity
            .as_ref()
            .is_some_and(|nodes| !nodes.selects(node))
            .then_some(("outside its node affinity", ""))
    }
}

fn has_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

fn compare(one: &str, other: &str) -> Option<Ordering> {
    Some(one.parse::<i64>().ok()?.cmp(&other.parse().ok()?))
}

/// A toleration of a pod, or of a request for devices.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
    #[serde(rename = "tolerationSeconds")]
    seconds: Option<i64>,
}

impl Toleration {
    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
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

/// A node must match one of the terms.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct NodeSelector {
    #[serde(rename = "nodeSelectorTerms", deserialize_with = "or_empty")]
    pub(crate) terms: Vec<NodeTerm>,
}

impl NodeSelector {
    pub(crate) fn named(node: &str) -> Self {
        let name = Requirement::one_of("metadata.name", vec![node.to_owned()]);
        Self { terms: vec![NodeTerm { match_expressions: Vec::new(), match_fields: vec![name] }] }
    }

    /// Each term lists the values that some labels may have.
    pub(super) fn from_values(terms: impl Iterator<Item = Vec<(String, Vec<String>)>>) -> Self {
        let term = |labels: Vec<(String, _)>| NodeTerm {
            match_expressions: labels
                .into_iter()
                .map(|(key, values)| Requirement::one_of(&key, values))
                .collect(),
            match_fields: Vec::new(),
        };
        Self { terms: terms.map(term).collect() }
    }

    pub(crate) fn selects(&self, node: &Node) -> bool {
        self.terms.iter().any(|term| term.matches(node))
    }

    /// The one value that it allows a label, if it is that plain.
    pub(crate) fn only_value(&self, key: &str) -> Option<&str> {
        let [term] = &*self.terms else { return None };
        let is_plain =
            |one: &&Requirement| one.key == key && one.operator == "In" && one.values.len() == 1;
        term.match_expressions.iter().find(is_plain).map(|one| &*one.values[0])
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeTerm {
    pub(crate) match_expressions: Vec<Requirement>,
    pub(crate) match_fields: Vec<Requirement>,
}

/// One term of a preferred node affinity.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct NodePreference {
    pub(crate) weight: i32,
    #[serde(rename = "preference")]
    pub(crate) term: NodeTerm,
}

impl NodeTerm {
    /// An empty term matches no node.
    pub(crate) fn matches(&self, node: &Node) -> bool {
        let field = |key: &str| (key == "metadata.name").then_some(&node.name);
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self.match_expressions.iter().all(|one| one.accepts(node.labels.get(&one.key)))
            && self.match_fields.iter().all(|one| one.accepts(field(&one.key)))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Requirement {
    pub(crate) key: String,
    operator: String,
    pub(crate) values: Vec<String>,
}

impl Requirement {
    fn one_of(key: &str, values: Vec<String>) -> Self {
        Self { key: key.to_owned(), operator: "In".to_owned(), values }
    }

    pub(crate) fn accepts(&self, value: Option<&String>) -> bool {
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

/// One term of an affinity or anti-affinity to pods. The API server has merged its `matchLabelKeys` in.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodTerm {
    pub(crate) label_selector: Option<LabelSelector>,
    pub(crate) namespaces: Vec<String>,
    pub(crate) namespace_selector: Option<LabelSelector>,
    pub(crate) topology_key: String,
}

/// One term of a preferred affinity to pods. The weight of an anti-affinity is made negative.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct PodPreference {
    pub(crate) weight: i32,
    #[serde(rename = "podAffinityTerm")]
    pub(crate) term: PodTerm,
}

/// One of a pod's `topologySpreadConstraints`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spread {
    pub(crate) max_skew: usize,
    pub(crate) topology_key: String,
    when_unsatisfiable: String,
    pub(crate) label_selector: Option<LabelSelector>,
    pub(crate) min_domains: usize,
    pub(crate) node_affinity_policy: String,
    pub(crate) node_taints_policy: String,
    match_label_keys: Vec<String>,
}

impl Spread {
    pub(crate) fn is_required(&self) -> bool {
        self.when_unsatisfiable != "ScheduleAnyway"
    }

    /// Merges in the pod's own values of `matchLabelKeys`, which only newer API servers do.
    pub(super) fn narrowed(mut self, labels: &Labels) -> Self {
        let own = std::mem::take(&mut self.match_label_keys)
            .into_iter()
            .filter_map(|key| Some(Requirement::one_of(&key, vec![labels.get(&key)?.clone()])));
        if let Some(selector) = &mut self.label_selector {
            selector.match_expressions.extend(own);
        }
        self
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LabelSelector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    /// Such a one selects everything.
    pub(crate) fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub(crate) fn selects(&self, labels: &Labels) -> bool {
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
