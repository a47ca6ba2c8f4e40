//! The nodes that a job may use.

use allotter::node::Node;
use allotter::request::Selector;
use allotter::{Cluster, NodeSet, Request, Resource};

/// The default is every node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeChoice {
    nodes: Option<NodeSet>,
    selector: Option<Selector>,
    /// Each model of GPU, followed by `|`.
    models: String,
}

impl NodeChoice {
    /// That of the first part of `request`.
    pub(crate) fn of(request: &Request) -> Self {
        let part = &request.parts()[0];
        Self {
            nodes: request.eligible().or(part.eligible()).cloned(),
            selector: request.selector().cloned(),
            models: part.models().flat_map(|model| [model, "|"]).collect(),
        }
    }

    /// What those nodes have between them.
    pub(crate) fn capacity(&self, cluster: &Cluster) -> Resource {
        let Self { nodes, selector, models } = self;
        let serves = |node: &&Node| {
            let is_wanted =
                |model: &str| models.split('|').any(|own| own.eq_ignore_ascii_case(model));
            selector.as_ref().is_none_or(|selector| node.spec().is_selected_by(selector))
                && (models.is_empty() || node.spec().devices().any(|card| is_wanted(card.model())))
        };
        let capacity = |node: &Node| node.spec().capacity().clone();
        match nodes {
            Some(nodes) => {
                nodes.iter().filter_map(|id| cluster.node(id)).filter(serves).map(capacity).sum()
            }
            None => cluster.nodes().filter(serves).map(capacity).sum(),
        }
    }
}
