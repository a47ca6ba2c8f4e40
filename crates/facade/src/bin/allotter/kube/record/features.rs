//! Labels and taints as the features of nodes, and what a pod demands of them as a constraint.

use std::collections::{BTreeMap, BTreeSet};

use crate::kube::objects::{Constraints, Node, NodeTerm, Requirement, Taint};

/// A node affinity may go by a node's name, which is then taken for a label with this key.
const NAME: &str = "metadata.name";

/// The labels and taints that the nodes have.
#[derive(Default)]
pub(super) struct Features {
    values: BTreeMap<String, BTreeSet<String>>,
    taints: BTreeMap<String, Taint>,
}

fn labels(node: &Node) -> impl Iterator<Item = (&str, &String)> {
    node.labels.iter().map(|(key, value)| (&**key, value)).chain([(NAME, &node.name)])
}

fn of_taint(taint: &Taint) -> String {
    format!("taint:{}={}", taint.key, taint.value)
}

/// A node's taints, and those of its labels that have one of these `keys`.
pub(super) fn of_node(node: &Node, keys: &BTreeSet<String>) -> String {
    let labels = labels(node)
        .filter(|(key, _)| keys.contains(*key))
        .map(|(key, value)| format!("{key}={value}"));
    Vec::from_iter(labels.chain(node.taints.iter().map(of_taint)).collect::<BTreeSet<_>>())
        .join("|")
}

impl Features {
    pub(super) fn new<'a>(nodes: impl Iterator<Item = &'a Node>) -> Self {
        let mut features = Self::default();
        for node in nodes {
            for (key, value) in labels(node) {
                features.values.entry(key.to_owned()).or_default().insert(value.clone());
            }
            features
                .taints
                .extend(node.taints.iter().map(|taint| (of_taint(taint), taint.clone())));
        }
        features
    }

    /// What a pod demands, but for what its `node` has ceased to meet since it came there. Also adds the keys of the labels that it
    /// names to `keys`.
    pub(super) fn constraint(
        &self,
        own: &Constraints,
        node: Option<&Node>,
        keys: &mut BTreeSet<String>,
    ) -> String {
        let mut all = Vec::new();
        if node.is_none_or(|node| own.selector_objection(node).is_none()) {
            keys.extend(own.selector.keys().cloned());
            all.extend(own.selector.iter().map(|(key, value)| format!("{key}={value}")));
            let terms: Option<Vec<_>> = own
                .affinity
                .iter()
                .flat_map(|nodes| &nodes.terms)
                .map(|term| self.of_term(term, keys))
                .collect();
            all.extend(terms.and_then(|terms| joined(&terms, "|")));
        }
        let is_on_node = |feature: &String| {
            node.is_some_and(|node| node.taints.iter().any(|taint| of_taint(taint) == *feature))
        };
        let barred = self
            .taints
            .iter()
            .filter(|(feature, taint)| !own.tolerates(taint) && !is_on_node(feature));
        all.extend(barred.map(|(feature, _)| format!("!{feature}")));
        all.join("&")
    }

    /// `None` if every node meets it.
    fn of_term(&self, term: &NodeTerm, keys: &mut BTreeSet<String>) -> Option<String> {
        let requirements = term.match_expressions.iter().chain(&term.match_fields);
        keys.extend(requirements.clone().map(|one| one.key.clone()));
        if requirements.clone().next().is_none() {
            // An empty term matches no node, and no node has an empty name.
            return Some(format!("{NAME}="));
        }
        joined(&requirements.filter_map(|one| self.of_requirement(one)).collect::<Vec<_>>(), "&")
    }

    /// It is spelt out over the values that it lists and that the nodes have. `None` if every node meets it.
    fn of_requirement(&self, requirement: &Requirement) -> Option<String> {
        let (key, accepts_none) = (&requirement.key, requirement.accepts(None));
        let values: BTreeSet<_> =
            self.values.get(key).into_iter().flatten().chain(&requirement.values).collect();
        let deciding =
            values.into_iter().filter(|value| requirement.accepts(Some(value)) != accepts_none);
        let features =
            joined(&deciding.map(|value| format!("{key}={value}")).collect::<Vec<_>>(), "|");
        if accepts_none {
            features.map(|any| format!("!{any}"))
        } else {
            features.or(Some(format!("{NAME}=")))
        }
    }
}

fn joined(items: &[String], operator: &str) -> Option<String> {
    match items {
        [] => None,
        [only] => Some(only.clone()),
        _ => Some(format!("({})", items.join(operator))),
    }
}
