//! What a pod would rather have. The nodes that it may use are scored, and the queue tries the better ones first.

use std::collections::HashMap;
use std::rc::Rc;

use allotter::{NodeId, NodeSet};

use super::affinity;
use super::residents::Peers;
use super::spread::{self, Tally};
use super::view::View;
use crate::kube::objects::{Constraints, Node, NodePreference, Pod};

/// What each kind of preference adds to the score of the node that suits it best. The ratios are kube-scheduler's.
const TAINTS: i64 = 300;
const OTHERS: i64 = 200;

/// The queue is given so many ever wider sets of nodes at most, before all that the pod may use.
const MOST_TIERS: usize = 6;

#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Demand {
    nodes: Vec<NodePreference>,
    /// Each term's weight, the pods that it selects, and its topology key.
    pods: Vec<(i32, Rc<Peers>, String)>,
    spreads: Vec<spread::Demand>,
}

impl Demand {
    pub(super) fn new(pod: &Pod, view: View<'_>) -> Self {
        let pods = pod.needs.preferred_pods.iter().map(|one| {
            let peers =
                affinity::peers(std::slice::from_ref(&one.term), &pod.namespace, view.stores);
            (one.weight, peers, one.term.topology_key.clone())
        });
        Self {
            nodes: pod.needs.preferred_nodes.clone(),
            pods: pods.collect(),
            spreads: spread::Demand::all(pod, false),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn peers(&self) -> impl Iterator<Item = &Rc<Peers>> {
        self.pods
            .iter()
            .map(|(_, peers, _)| peers)
            .chain(self.spreads.iter().map(spread::Demand::peers))
    }

    /// The best of the `allowed` nodes, then those with the next best, and so on, but never all of them. `device_rank` gives the
    /// position of the first alternative of the pod's claims that a node has.
    pub(super) fn tiers(
        &self,
        allowed: &[NodeId],
        constraints: &Constraints,
        device_rank: impl Fn(&Node) -> usize,
        view: View<'_>,
    ) -> Vec<NodeSet> {
        let nodes: Vec<&Node> = allowed.iter().map(|id| &*view.nodes[id]).collect();
        let mut scores = vec![0; nodes.len()];
        let mut add = |weight, merit: &dyn Fn(&Node) -> Option<i64>| {
            add_scaled(
                &mut scores,
                weight,
                &nodes.iter().map(|node| merit(node)).collect::<Vec<_>>(),
            );
        };
        let against = |count: usize| i64::try_from(count).ok().map(|count| -count);

        add(TAINTS, &|node| {
            against(node.soft_taints.iter().filter(|taint| !constraints.tolerates(taint)).count())
        });
        add(OTHERS, &|node| against(device_rank(node)));
        add(OTHERS, &|node| {
            Some(
                self.nodes
                    .iter()
                    .filter(|one| one.term.matches(node))
                    .map(|one| i64::from(one.weight))
                    .sum(),
            )
        });
        let tallies = Tally::all(&self.spreads, constraints, view);
        add(OTHERS, &|node| {
            against(tallies.iter().map(|tally| tally.around(node)).sum::<Option<_>>()?)
        });
        let mut pulls = HashMap::<_, i64>::new();
        for (weight, peers, key) in &self.pods {
            let nodes = view.residents.nodes_of(peers, |_| true);
            for value in nodes.iter().filter_map(|node| view.nodes.get(node)?.labels.get(key)) {
                *pulls.entry((key, value)).or_default() += i64::from(*weight);
            }
        }
        add(OTHERS, &|node| {
            Some(
                node.labels
                    .iter()
                    .take_while(|_| !pulls.is_empty())
                    .filter_map(|label| pulls.get(&label))
                    .sum(),
            )
        });

        let mut floors = scores.clone();
        floors.sort_unstable_by(|one, other| other.cmp(one));
        floors.dedup();
        floors.pop();
        // The last one stays, since it is what keeps a pod off the worst nodes.
        if floors.len() > MOST_TIERS {
            floors.drain(MOST_TIERS - 1..floors.len() - 1);
        }
        let tier = |floor| {
            allowed
                .iter()
                .zip(&scores)
                .filter(|&(_, &score)| score >= floor)
                .map(|(&id, _)| id)
                .collect()
        };
        floors.into_iter().map(tier).collect()
    }
}

/// Adds `weight` for the highest merit, nothing for the lowest, and in proportion between. No merit at all is the lowest.
fn add_scaled(scores: &mut [i64], weight: i64, merits: &[Option<i64>]) {
    let Some((least, most)) = merits.iter().flatten().min().zip(merits.iter().flatten().max())
    else {
        return;
    };
    let least = least - i64::from(merits.contains(&None));
    for (score, merit) in scores.iter_mut().zip(merits) {
        *score +=
            (weight * (merit.unwrap_or(least) - least)).checked_div(most - least).unwrap_or(0);
    }
}
