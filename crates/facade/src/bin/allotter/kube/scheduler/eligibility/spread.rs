//! Topology spread, where it is `DoNotSchedule`.

use std::collections::HashMap;
use std::rc::Rc;

use super::residents::Peers;
use super::{Check, View};
use crate::kube::objects::{Constraints, Node, Pod, Spread};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Demand {
    spread: Spread,
    peers: Rc<Peers>,
    selects_itself: bool,
}

impl Demand {
    pub(super) fn all(pod: &Pod) -> Vec<Self> {
        let new = |spread: &Spread| {
            // An empty selector counts no other pod.
            let others = spread.label_selector.clone().filter(|selector| !selector.is_empty());
            let peers = Peers {
                selectors: vec![(others, Some([pod.namespace.clone()].into()))],
                counts_terminating: false,
            };
            let selects_itself = spread
                .label_selector
                .as_ref()
                .is_some_and(|selector| selector.selects(&pod.identity.labels));
            Self { spread: spread.clone(), peers: Rc::new(peers), selects_itself }
        };
        pod.needs.spreads.iter().map(new).collect()
    }

    pub(super) fn peers(&self) -> &Rc<Peers> {
        &self.peers
    }

    pub(super) fn counts_any(&self, pods: &[&Pod]) -> bool {
        pods.iter().any(|pod| self.peers.selects(&pod.identity))
    }
}

pub(super) fn check<'a>(
    demands: &'a [Demand],
    constraints: &Constraints,
    view: View<'a>,
) -> Option<Check<'a>> {
    demands.first()?;
    let tally = |Demand { spread, peers, selects_itself }: &'a Demand| {
        let domain = |node: &'a Node| {
            let is_counted =
                demands.iter().all(|other| node.labels.contains_key(&other.spread.topology_key))
                    && (spread.node_affinity_policy == "Ignore"
                        || constraints.selector_objection(node).is_none())
                    && (spread.node_taints_policy != "Honor"
                        || constraints.taint_objection(node).is_none());
            node.labels.get(&spread.topology_key).filter(|_| is_counted)
        };
        let mut counts: HashMap<_, usize> =
            view.nodes.values().filter_map(|node| Some((domain(node)?, 0))).collect();
        for value in view
            .residents
            .nodes_of(peers, |id| Some(id) != view.itself)
            .iter()
            .filter_map(|node| domain(view.nodes.get(node)?))
        {
            *counts.entry(value).or_default() += 1;
        }
        let least = counts
            .values()
            .min()
            .copied()
            .filter(|_| counts.len() >= spread.min_domains)
            .unwrap_or(0);
        (&spread.topology_key, counts, usize::from(*selects_itself), least + spread.max_skew)
    };
    let tallies: Vec<_> = demands.iter().map(tally).collect();
    Some(Box::new(move |_, node| {
        tallies.iter().find_map(|(key, counts, own, most)| match node.labels.get(*key) {
            None => Some(("without the label ", key.as_str())),
            Some(value) => {
                (counts.get(value).unwrap_or(&0) + own > *most).then_some(("too uneven over ", key))
            }
        })
    }))
}
