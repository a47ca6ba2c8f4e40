//! Topology spread.

use std::collections::HashMap;
use std::rc::Rc;

use super::residents::Peers;
use super::view::{Check, View};
use crate::kube::objects::{Constraints, Node, Pod, Spread};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Demand {
    spread: Spread,
    peers: Rc<Peers>,
    selects_itself: bool,
}

/// How many of a constraint's pods each of its domains has.
pub(super) struct Tally<'a> {
    demand: &'a Demand,
    counts: HashMap<&'a String, usize>,
}

impl Demand {
    /// The pod's constraints that are `DoNotSchedule`, or else those that are `ScheduleAnyway`.
    pub(super) fn all(pod: &Pod, are_required: bool) -> Vec<Self> {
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
        pod.needs
            .spreads
            .iter()
            .filter(|spread| spread.is_required() == are_required)
            .map(new)
            .collect()
    }

    pub(super) fn peers(&self) -> &Rc<Peers> {
        &self.peers
    }

    pub(super) fn counts_any(&self, pods: &[&Pod]) -> bool {
        pods.iter().any(|pod| self.peers.selects(&pod.identity))
    }
}

impl<'a> Tally<'a> {
    pub(super) fn all(
        demands: &'a [Demand],
        constraints: &Constraints,
        view: View<'a>,
    ) -> Vec<Self> {
        let tally = |demand: &'a Demand| {
            let spread = &demand.spread;
            let domain = |node: &'a Node| {
                let is_counted = demands
                    .iter()
                    .all(|other| node.labels.contains_key(&other.spread.topology_key))
                    && (spread.node_affinity_policy == "Ignore"
                        || constraints.selector_objection(node).is_none())
                    && (spread.node_taints_policy != "Honor"
                        || constraints.taint_objection(node).is_none());
                node.labels.get(&spread.topology_key).filter(|_| is_counted)
            };
            let mut counts: HashMap<_, usize> =
                view.nodes.values().filter_map(|node| Some((domain(node)?, 0))).collect();
            let nodes = view.residents.nodes_of(&demand.peers, |id| Some(id) != view.itself);
            for value in nodes.iter().filter_map(|node| domain(view.nodes.get(node)?)) {
                *counts.entry(value).or_default() += 1;
            }
            Self { demand, counts }
        };
        demands.iter().map(tally).collect()
    }

    /// How many are in a node's domain; `None` if the node lacks the label.
    pub(super) fn around(&self, node: &Node) -> Option<usize> {
        let value = node.labels.get(&self.demand.spread.topology_key)?;
        Some(self.counts.get(value).copied().unwrap_or(0))
    }

    /// The most that a domain may have once the pod is there.
    fn most(&self) -> usize {
        let spread = &self.demand.spread;
        let least = self.counts.values().min().filter(|_| self.counts.len() >= spread.min_domains);
        least.unwrap_or(&0) + spread.max_skew
    }
}

pub(super) fn check<'a>(
    demands: &'a [Demand],
    constraints: &Constraints,
    view: View<'a>,
) -> Option<Check<'a>> {
    demands.first()?;
    let tallies = Tally::all(demands, constraints, view).into_iter();
    let tallies: Vec<_> = tallies.map(|tally| (tally.most(), tally)).collect();
    Some(Box::new(move |_, node| {
        tallies.iter().find_map(|(most, tally)| {
            let key = tally.demand.spread.topology_key.as_str();
            let Some(count) = tally.around(node) else { return Some(("without the label ", key)) };
            (count + usize::from(tally.demand.selects_itself) > *most)
                .then_some(("too uneven over ", key))
        })
    }))
}
