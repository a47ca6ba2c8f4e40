//! All that one pod demands of a node.

use std::rc::Rc;

use allotter::{NodeId, NodeSet};

use super::residents::{Changed, Peers};
use super::view::{Hindrance, View};
use super::{affinity, attach, devices, ports, preferences, spread, volumes};
use crate::kube::objects::{ClaimKind, Constraints, Node, Objection, Pod, Port};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Demands {
    constraints: Constraints,
    /// The label and value to which the running pods of its gang keep.
    pub(super) domain: Option<(String, String)>,
    /// The nodes for which a provisioner could not make its volume.
    pub(super) avoided: Vec<String>,
    ports: Vec<Port>,
    affinity: affinity::Demand,
    spreads: Vec<spread::Demand>,
    pub(super) mounts: Vec<volumes::Demand>,
    pub(super) devices: devices::Demand,
    preferences: preferences::Demand,
}

/// The nodes that meet some demands.
#[derive(PartialEq)]
pub(crate) struct Selection {
    /// `None` stands for all.
    pub(crate) allowed: Option<NodeSet>,
    /// The best of those for the pod's preferences, and then ever more of them.
    pub(crate) preferred: Vec<NodeSet>,
}

impl Demands {
    /// The claims that are in the way are left out, and the hindrance of the first is given.
    pub(super) fn new(pod: &Pod, view: View<'_>) -> (Self, Option<Hindrance>) {
        let mut demands = Self {
            constraints: pod.needs.constraints.clone(),
            domain: None,
            avoided: Vec::new(),
            ports: pod.needs.ports.clone(),
            affinity: affinity::Demand::new(pod, view),
            spreads: spread::Demand::all(pod, true),
            mounts: Vec::new(),
            devices: devices::Demand::new(pod),
            preferences: preferences::Demand::new(pod, view),
        };
        if let Some(cause) = view.stores.missing_for(pod) {
            return (demands, Some(Hindrance::Pause(cause)));
        }
        let mut hindrance = pod.lacks_claim.then(|| {
            Hindrance::Pause("a device claim has yet to be made from its template".to_owned())
        });
        for claim in &pod.claims {
            let outcome = match claim.id.kind {
                ClaimKind::Volume => {
                    volumes::Demand::new(claim, pod, view).map(|mount| demands.mounts.push(mount))
                }
                ClaimKind::Device => demands.devices.add(claim, pod, view),
            };
            hindrance = hindrance.or(outcome.err());
        }
        (demands, hindrance)
    }

    /// Leaves out what the pods of a gang demand of each other, which is checked once they all have nodes.
    pub(super) fn relax(&mut self, pod: &Pod, mates: &[&Pod], view: View<'_>) {
        self.affinity.relax(mates, view);
        self.spreads.retain(|spread| !spread.counts_any(mates));
        self.devices.relax(pod, mates);
    }

    /// The pods whose places bear on it.
    pub(super) fn peers(&self) -> impl Iterator<Item = &Rc<Peers>> {
        self.affinity
            .peers()
            .chain(self.spreads.iter().map(spread::Demand::peers))
            .chain(self.preferences.peers())
    }

    pub(super) fn judge<'a>(
        &'a self,
        view: View<'a>,
    ) -> impl Fn(NodeId, &'a Node) -> Option<Objection<'a>> {
        let checks = [
            ports::check(&self.ports, view),
            affinity::check(&self.affinity, view),
            spread::check(&self.spreads, &self.constraints, view),
            volumes::check(&self.mounts, view),
            attach::check(&self.mounts, view),
            devices::check(&self.devices, view),
        ];
        move |id, node| {
            if self.domain.as_ref().is_some_and(|(key, value)| node.labels.get(key) != Some(value))
            {
                return Some(("away from the rest of its gang", ""));
            } else if self.avoided.contains(&node.name) {
                return Some(("refused by its volume's provisioner", ""));
            }
            self.constraints
                .objection(node)
                .or_else(|| checks.iter().flatten().find_map(|check| check(id, node)))
        }
    }

    pub(super) fn passing(
        &self,
        nodes: impl Iterator<Item = NodeId>,
        view: View<'_>,
    ) -> Vec<NodeId> {
        let judge = self.judge(view);
        nodes
            .filter(|&id| view.nodes.get(&id).is_some_and(|node| judge(id, node).is_none()))
            .collect()
    }

    /// Whether it likes some nodes better than others. `has_soft_taints` says whether any node is `PreferNoSchedule`.
    fn has_preferences(&self, has_soft_taints: bool) -> bool {
        has_soft_taints || !self.preferences.is_empty() || self.devices.has_alternatives()
    }

    pub(super) fn select(&self, has_soft_taints: bool, view: View<'_>) -> Selection {
        let allowed = self.passing(view.nodes.keys().copied(), view);
        let rank = |node: &Node| {
            self.devices
                .has_alternatives()
                .then(|| self.devices.rank(node, view.stores))
                .flatten()
                .unwrap_or(0)
        };
        let ranked = if self.has_preferences(has_soft_taints) { &allowed[..] } else { &[] };
        let preferred = self.preferences.tiers(ranked, &self.constraints, rank, view);
        Selection {
            allowed: (allowed.len() < view.nodes.len()).then(|| allowed.into_iter().collect()),
            preferred,
        }
    }

    /// Whether what has changed may have made its selection out of date.
    pub(super) fn is_reached(
        &self,
        old: &Selection,
        changed: &Changed,
        has_soft_taints: bool,
        view: View<'_>,
    ) -> bool {
        let is_misjudged = || {
            let judge = self.judge(view);
            changed.nodes.iter().chain(&changed.holdings).any(|&id| {
                let is_allowed = view.nodes.get(&id).map(|node| judge(id, node).is_none());
                let was_allowed = old.allowed.as_ref().map(|nodes| nodes.contains(id));
                was_allowed.map_or(is_allowed == Some(false), |was_allowed| {
                    was_allowed != (is_allowed == Some(true))
                })
            })
        };
        // One node's verdict or score can rest on what other nodes are and have.
        let compares_nodes = || {
            !(self.affinity.is_empty() && self.spreads.is_empty() && old.preferred.is_empty())
                || self.has_preferences(has_soft_taints)
        };
        let has_claims = !self.mounts.is_empty() || self.devices.has_open();
        self.ports.iter().any(|port| changed.ports.contains(&port.number))
            || self.affinity.terms().any(|term| changed.terms.contains(term))
            || self.peers().any(|peers| changed.peers.contains(peers))
            || (changed.pool
                && (self.mounts.iter().any(volumes::Demand::is_open) || self.devices.has_open()))
            || (!changed.nodes.is_empty() && compares_nodes())
            || ((!changed.nodes.is_empty() || (has_claims && !changed.holdings.is_empty()))
                && is_misjudged())
    }
}
