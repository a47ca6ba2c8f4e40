//! The nodes that a pod may use, going by the nodes themselves, the pods on them, and its claims.
//!
//! Each rule has a file, which turns a pod's part of the [`Demands`] into a [`Check`] of one node. Pods with the same demands share a
//! filter. Its set of nodes is worked out again only when a change reaches it.

mod affinity;
mod attach;
mod devices;
mod ports;
mod residents;
mod search;
mod spread;
mod volumes;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use allotter::placement::Site;
use allotter::{NodeId, NodeSet};
pub(super) use residents::Choice;
use residents::{Changed, Peers, Residents};

use super::PodId;
use super::feed::Blocker;
use super::stores::Stores;
use crate::kube::objects::{ClaimId, ClaimKind, Constraints, Grant, Node, Objection, Pod, Port};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct FilterId(u64);

/// Gives a rule's objection to a node.
type Check<'a> = Box<dyn Fn(NodeId, &'a Node) -> Option<Objection<'a>> + 'a>;

#[derive(Default)]
pub(super) struct Eligibility {
    nodes: BTreeMap<NodeId, Rc<Node>>,
    residents: Residents,
    ids: HashMap<Rc<Demands>, FilterId>,
    filters: HashMap<FilterId, Filter>,
    filters_made: u64,
}

/// What the rules look at.
#[derive(Clone, Copy)]
struct View<'a> {
    nodes: &'a BTreeMap<NodeId, Rc<Node>>,
    residents: &'a Residents,
    stores: &'a Stores,
    /// A pod that has been entered is not in its own way.
    itself: Option<PodId>,
    /// Whether its devices must be free now, and not just once the library has room for it.
    is_strict: bool,
}

/// What narrows or widens a waiting pod's own demands.
pub(super) struct Setting<'a> {
    /// The pods that start with it, itself included.
    pub(super) mates: &'a [&'a Pod],
    /// The label and value to which the running pods of its gang keep.
    pub(super) domain: Option<(String, String)>,
    /// Nodes for which a provisioner could not make its volume.
    pub(super) avoided: Vec<String>,
}

#[derive(Default, PartialEq, Eq, Hash)]
struct Demands {
    constraints: Constraints,
    domain: Option<(String, String)>,
    avoided: Vec<String>,
    ports: Vec<Port>,
    affinity: affinity::Demand,
    spreads: Vec<spread::Demand>,
    mounts: Vec<volumes::Demand>,
    devices: devices::Demand,
}

struct Filter {
    demands: Rc<Demands>,
    /// `None` for all.
    nodes: Option<NodeSet>,
}

/// What is known of a waiting pod before a node is chosen.
pub(super) struct Verdict {
    pub(super) filter: FilterId,
    /// What its claims will take of the GPUs, in the library's slots.
    pub(super) gpu_slots: u64,
    /// Whether one like it that starts can change the nodes that it may use.
    pub(super) is_sensitive: bool,
    pub(super) blocker: Option<Blocker>,
}

impl Demands {
    /// Those of its claims that are in the way are left out, and the first is given.
    fn new(pod: &Pod, view: View<'_>) -> (Self, Option<Blocker>) {
        let mut demands = Self {
            constraints: pod.needs.constraints.clone(),
            ports: pod.needs.ports.clone(),
            affinity: affinity::Demand::new(pod, view),
            spreads: spread::Demand::all(pod),
            devices: devices::Demand::new(pod, view),
            ..Self::default()
        };
        if let Some(source) = view.stores.missing_for(pod) {
            let cause =
                format!("this scheduler cannot watch {}; its log says why", source.resource());
            return (demands, Some(Blocker::Pause(cause)));
        }
        let mut blocker = pod.lacks_claim.then(|| {
            Blocker::Pause("a device claim has yet to be made from its template".to_owned())
        });
        for claim in &pod.claims {
            let outcome = match claim.id.kind {
                ClaimKind::Volume => {
                    volumes::Demand::new(claim, pod, view).map(|mount| demands.mounts.push(mount))
                }
                ClaimKind::Device => demands.devices.add(claim, pod, view),
            };
            blocker = blocker.or(outcome.err());
        }
        (demands, blocker)
    }

    fn peers(&self) -> impl Iterator<Item = &Rc<Peers>> {
        self.affinity.peers().chain(self.spreads.iter().map(spread::Demand::peers))
    }

    /// Whether one node's verdict can rest on what is on another.
    fn is_topological(&self) -> bool {
        !self.affinity.is_empty() || !self.spreads.is_empty()
    }

    fn judge<'a>(&'a self, view: View<'a>) -> impl Fn(NodeId, &'a Node) -> Option<Objection<'a>> {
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

    fn passing(&self, view: View<'_>) -> Vec<NodeId> {
        let judge = self.judge(view);
        view.nodes
            .iter()
            .filter(|&(&id, node)| judge(id, node).is_none())
            .map(|(&id, _)| id)
            .collect()
    }

    /// `None` for all.
    fn allowed(&self, view: View<'_>) -> Option<NodeSet> {
        let allowed = self.passing(view);
        (allowed.len() < view.nodes.len()).then(|| allowed.into_iter().collect())
    }
}

impl Filter {
    fn is_reached(&self, changed: &Changed, view: View<'_>) -> bool {
        let Self { demands, nodes } = self;
        let is_misjudged = || {
            let judge = demands.judge(view);
            changed.nodes.iter().chain(&changed.holdings).any(|&id| {
                let is_allowed = view.nodes.get(&id).map(|node| judge(id, node).is_none());
                nodes.as_ref().map_or(is_allowed == Some(false), |nodes| {
                    nodes.contains(id) != (is_allowed == Some(true))
                })
            })
        };
        let has_claims = !demands.mounts.is_empty() || demands.devices.has_open();
        demands.ports.iter().any(|port| changed.ports.contains(&port.number))
            || demands.affinity.terms().any(|term| changed.terms.contains(term))
            || demands.peers().any(|peers| changed.peers.contains(peers))
            || (changed.pool
                && (demands.mounts.iter().any(volumes::Demand::is_open)
                    || demands.devices.has_open()))
            || (!changed.nodes.is_empty() && demands.is_topological())
            || ((!changed.nodes.is_empty() || (has_claims && !changed.holdings.is_empty()))
                && is_misjudged())
    }
}

impl Eligibility {
    fn view<'a>(&'a self, stores: &'a Stores) -> View<'a> {
        View {
            nodes: &self.nodes,
            residents: &self.residents,
            stores,
            itself: None,
            is_strict: false,
        }
    }

    pub(super) fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id).map(Rc::as_ref)
    }

    pub(super) fn set_node(&mut self, id: NodeId, node: Option<Rc<Node>>) {
        self.nodes.remove(&id);
        self.nodes.extend(node.map(|node| (id, node)));
        self.residents.changed.nodes.insert(id);
    }

    /// Its devices are held differently.
    pub(super) fn note_node_change(&mut self, id: NodeId) {
        self.residents.changed.holdings.insert(id);
    }

    /// Volumes, or devices that are not one node's, have changed.
    pub(super) fn note_pool_change(&mut self) {
        self.residents.changed.pool = true;
    }

    pub(super) fn enter(
        &mut self,
        id: PodId,
        pod: &Pod,
        node: NodeId,
        choices: &[(ClaimId, Choice)],
    ) {
        self.residents.enter(id, pod, node, choices);
    }

    pub(super) fn leave(&mut self, id: PodId) {
        self.residents.leave(id);
    }

    /// Until it is entered again, it meets no other pod's affinity.
    pub(super) fn mark_promised(&mut self, id: PodId) {
        self.residents.promised.insert(id);
    }

    /// What some pod on a node has chosen for a claim.
    pub(super) fn choice(&self, claim: &ClaimId) -> Option<&Choice> {
        self.residents.choice(claim)
    }

    /// Whether a claim's devices have been given to nobody else.
    pub(super) fn are_free(
        &self,
        claim: &ClaimId,
        grants: &[Grant],
        node: NodeId,
        stores: &Stores,
    ) -> bool {
        self.node(node)
            .is_some_and(|node| search::are_free(&claim.key, grants, node, self.view(stores)))
    }

    /// It holds until [something stales it](Self::take_stale).
    pub(super) fn filter_of(
        &mut self,
        pod: &Pod,
        setting: Setting<'_>,
        stores: &Stores,
    ) -> Verdict {
        let (mut demands, blocker) = Demands::new(pod, self.view(stores));
        demands.peers().for_each(|peers| self.residents.track(peers));
        // What the pods of a gang demand of each other is checked once they all have nodes.
        if setting.mates.len() > 1 {
            demands.affinity.relax(setting.mates, self.view(stores));
            demands.spreads.retain(|spread| !spread.counts_any(setting.mates));
            demands.devices.relax(pod, setting.mates);
        }
        (demands.domain, demands.avoided) = (setting.domain, setting.avoided);
        demands.devices.forget_names();
        let gpu_slots = demands.devices.gpu_slots();
        let is_sensitive = !(demands.ports.is_empty() && pod.claims.is_empty())
            || demands.peers().next().is_some();
        let filter = self.ids.get(&demands).copied().unwrap_or_else(|| {
            self.filters_made += 1;
            let (id, demands) = (FilterId(self.filters_made), Rc::new(demands));
            self.filters.insert(
                id,
                Filter { nodes: demands.allowed(self.view(stores)), demands: Rc::clone(&demands) },
            );
            *self.ids.entry(demands).or_insert(id)
        });
        Verdict { filter, gpu_slots, is_sensitive, blocker }
    }

    /// `None` for all.
    pub(super) fn nodes(&self, filter: FilterId) -> Option<&NodeSet> {
        self.filters.get(&filter)?.nodes.as_ref()
    }

    /// The label to whose one value a gang must keep, because its pods' affinity is to each other.
    pub(super) fn shared_level<'a>(&self, pods: &[&'a Pod], stores: &Stores) -> Option<&'a str> {
        affinity::shared_level(pods, self.view(stores))
    }

    /// Whether a pod's start can take nodes from waiting pods, by more than its size.
    pub(super) fn affects_others(&self, pod: &Pod) -> bool {
        !(pod.needs.ports.is_empty() && pod.needs.anti_affinity.is_empty() && pod.claims.is_empty())
            || self.residents.is_tracked(pod)
    }

    /// Those of the waiting pods whose demands may have changed: a new term selects them, or others have taken up or left their claims.
    pub(super) fn take_stale<'a>(
        &mut self,
        waiting: impl Iterator<Item = (PodId, &'a Pod)>,
        stores: &Stores,
    ) -> Vec<PodId> {
        let terms = std::mem::take(&mut self.residents.new_terms);
        let is_selected =
            |(_, pod): &(_, &Pod)| terms.iter().any(|term| affinity::repels(term, pod, stores));
        let mut stale = if terms.is_empty() {
            Vec::new()
        } else {
            waiting.filter(is_selected).map(|(id, _)| id).collect()
        };
        let is_unsettled = |claim: &ClaimId| match claim.kind {
            ClaimKind::Volume => {
                stores.volume_claims.get(&claim.key).is_some_and(volumes::depends_on_users)
            }
            ClaimKind::Device => {
                stores.device_claims.get(&claim.key).is_some_and(|claim| claim.allocation.is_none())
            }
        };
        stale.extend(
            self.residents
                .changed_claims
                .drain()
                .filter(|(_, moves)| !moves.is_empty())
                .map(|(claim, _)| claim)
                .filter(is_unsettled)
                .flat_map(|claim| stores.users_of(&claim)),
        );
        stale
    }

    /// Brings the filters up to date, and returns those whose nodes have changed.
    pub(super) fn refresh(&mut self, stores: &Stores) -> HashSet<FilterId> {
        let changed = std::mem::take(&mut self.residents.changed);
        if changed == Changed::default() {
            return HashSet::new();
        }
        let view = self.view(stores);
        let reached = self.filters.iter().filter(|(_, filter)| filter.is_reached(&changed, view));
        let renewed = reached.filter_map(|(&id, old)| {
            Some((id, Some(old.demands.allowed(view)).filter(|new| *new != old.nodes)?))
        });
        let renewed: Vec<_> = renewed.collect();
        let renew = |(id, nodes)| {
            self.filters.entry(id).and_modify(|filter| filter.nodes = nodes);
            id
        };
        renewed.into_iter().map(renew).collect()
    }

    /// Forgets the filters that are not `used`, and what only they needed.
    pub(super) fn tidy(&mut self, used: &HashSet<FilterId>) {
        self.filters.retain(|id, _| used.contains(id));
        self.ids.retain(|_, id| used.contains(id));
        self.residents
            .tidy(&self.filters.values().flat_map(|filter| filter.demands.peers()).collect());
    }

    /// Whether a pod that has been entered on `node` may still go there.
    pub(super) fn allows(&self, id: PodId, pod: &Pod, node: NodeId, stores: &Stores) -> bool {
        let view = View { itself: Some(id), ..self.view(stores) };
        let (demands, blocker) = Demands::new(pod, view);
        blocker.is_none()
            && self.node(node).is_some_and(|found| demands.judge(view)(node, found).is_none())
    }

    /// The nodes that a pod may use at once, given the pods of its gang that have been entered.
    pub(super) fn allowed_now(&self, pod: &Pod, stores: &Stores) -> Vec<NodeId> {
        let view = View { is_strict: true, ..self.view(stores) };
        let (demands, blocker) = Demands::new(pod, view);
        if blocker.is_some() { Vec::new() } else { demands.passing(view) }
    }

    /// Chooses volumes and devices for a pod at a site; `None` if it may not go there. Unless it `starts`, its devices may still be taken.
    pub(super) fn choose(
        &self,
        pod: &Pod,
        site: &Site,
        starts: bool,
        stores: &Stores,
    ) -> Option<Vec<(ClaimId, Choice)>> {
        let (view, node) =
            (View { is_strict: starts, ..self.view(stores) }, self.node(site.node())?);
        let (demands, blocker) = Demands::new(pod, view);
        if blocker.is_some() || demands.judge(view)(site.node(), node).is_some() {
            return None;
        }
        let mut choices = volumes::choose(&demands.mounts, pod, node, view);
        choices.extend(devices::choose(&demands.devices, node, site.devices(), view));
        Some(choices)
    }

    /// How many nodes are ruled out, by reason.
    pub(super) fn objections(&self, filter: FilterId, stores: &Stores) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::<_, usize>::new();
        if let Some(filter) = self.filters.get(&filter).filter(|filter| filter.nodes.is_some()) {
            let judge = filter.demands.judge(self.view(stores));
            self.nodes
                .iter()
                .filter_map(|(&id, node)| judge(id, node))
                .for_each(|words| *counts.entry(words).or_default() += 1);
        }
        counts.into_iter().map(|((words, name), count)| (format!("{words}{name}"), count)).collect()
    }
}
