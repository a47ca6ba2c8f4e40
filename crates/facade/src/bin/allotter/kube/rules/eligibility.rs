//! The filters of the waiting pods, and the verdicts on single pods.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use allotter::NodeId;
use allotter::placement::Site;

use super::affinity::{self, Tie};
use super::demands::{Demands, Selection};
use super::residents::{Changed, Residents};
use super::view::{Hindrance, View};
use super::{devices, volumes};
use crate::kube::objects::{ClaimId, ClaimKind, Node, Pod};
use crate::kube::watched::{Choice, GpuUse, PodId, State, Tracked, Watched};

/// A pod whose claims can be served with more sizes than this is offered the first so many.
const MOST_VARIANTS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FilterId(u64);

#[derive(Default)]
pub(crate) struct Eligibility {
    nodes: BTreeMap<NodeId, Rc<Node>>,
    /// The nodes that have a `PreferNoSchedule` taint.
    softly_tainted: HashSet<NodeId>,
    residents: Residents,
    ids: HashMap<Rc<Demands>, FilterId>,
    filters: HashMap<FilterId, (Rc<Demands>, Selection)>,
    filters_made: u64,
}

/// What narrows or widens a waiting pod's own demands.
pub(crate) struct Setting<'a> {
    /// The pods that start with it, itself included.
    pub(crate) mates: &'a [&'a Pod],
    /// The label and value to which the running pods of its gang keep.
    pub(crate) domain: Option<&'a (String, String)>,
}

/// One size that a pod's claims can have, and the nodes on which they can have it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    pub(crate) gpus: GpuUse,
    pub(crate) filter: FilterId,
}

/// What is known of a waiting pod before a node is chosen.
pub(crate) struct Verdict {
    /// Best first. There is at least one.
    pub(crate) variants: Vec<Variant>,
    /// Whether a pod like it that starts can change the nodes that it may use.
    pub(crate) is_sensitive: bool,
    pub(crate) hindrance: Option<Hindrance>,
}

impl Eligibility {
    fn view<'a>(&'a self, Watched { stores, pods, .. }: &'a Watched) -> View<'a> {
        View {
            nodes: &self.nodes,
            residents: &self.residents,
            stores,
            pods,
            itself: None,
            is_strict: false,
        }
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.keys().copied()
    }

    pub(crate) fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id).map(Rc::as_ref)
    }

    pub(crate) fn set_node(&mut self, id: NodeId, node: Option<Rc<Node>>) {
        self.nodes.remove(&id);
        self.softly_tainted.remove(&id);
        self.softly_tainted
            .extend(node.as_ref().and_then(|node| node.soft_taints.first()).map(|_| id));
        self.nodes.extend(node.map(|node| (id, node)));
        self.residents.changed.nodes.insert(id);
    }

    /// Notes that volumes or devices are held differently: those of one node, or with `None` any.
    pub(crate) fn note_holdings(&mut self, node: Option<NodeId>) {
        self.residents.changed.pool |= node.is_none();
        self.residents.changed.holdings.extend(node);
    }

    /// Counts a pod as being on a node. One that only has a promise meets no other pod's affinity.
    pub(crate) fn enter(&mut self, id: PodId, tracked: &Tracked, node: NodeId, is_promised: bool) {
        self.residents.enter(id, &tracked.pod, node, &tracked.choices);
        self.residents.promised.extend(is_promised.then_some(id));
    }

    pub(crate) fn leave(&mut self, id: PodId) {
        self.residents.leave(id);
    }

    /// What some pod on a node has chosen for a claim.
    pub(crate) fn choice(&self, claim: &ClaimId) -> Option<&Choice> {
        self.residents.choices.get(claim)
    }

    /// The verdict holds until [something makes it stale](Self::take_stale).
    pub(crate) fn verdict(
        &mut self,
        tracked: &Tracked,
        setting: &Setting<'_>,
        watched: &Watched,
    ) -> Verdict {
        let pod = &tracked.pod;
        let demands_in_setting = |own: &mut Self| {
            let (mut demands, hindrance) = Demands::new(pod, own.view(watched));
            demands.peers().for_each(|peers| own.residents.track(peers));
            if setting.mates.len() > 1 {
                demands.relax(pod, setting.mates, own.view(watched));
            }
            demands.domain = setting.domain.cloned();
            demands.avoided = tracked.avoided.clone().unwrap_or_default().1;
            (demands, hindrance)
        };
        let (first, hindrance) = demands_in_setting(self);
        let is_sensitive = !(pod.needs.ports.is_empty() && pod.claims.is_empty())
            || first.peers().next().is_some();
        let (sizes, mut first) = (first.devices.sizes(pod), Some(first));
        let variant = |gpus| {
            let mut demands = first.take().unwrap_or_else(|| demands_in_setting(self).0);
            demands.devices.narrow(gpus, pod);
            demands.devices.forget_names();
            Variant { gpus, filter: self.filter_for(demands, watched) }
        };
        Verdict {
            variants: sizes.into_iter().take(MOST_VARIANTS).map(variant).collect(),
            is_sensitive,
            hindrance,
        }
    }

    fn filter_for(&mut self, demands: Demands, watched: &Watched) -> FilterId {
        if let Some(&id) = self.ids.get(&demands) {
            return id;
        }
        self.filters_made += 1;
        let selection = demands.select(!self.softly_tainted.is_empty(), self.view(watched));
        let (id, demands) = (FilterId(self.filters_made), Rc::new(demands));
        self.filters.insert(id, (Rc::clone(&demands), selection));
        self.ids.insert(demands, id);
        id
    }

    pub(crate) fn selection(&self, filter: FilterId) -> &Selection {
        &self.filters[&filter].1
    }

    pub(crate) fn tie(&self, pods: &[&Pod], watched: &Watched) -> Option<Tie> {
        (pods.len() > 1).then(|| affinity::tie(pods, self.view(watched)))?
    }

    /// Whether a pod's start can take nodes from waiting pods, by more than its size.
    pub(crate) fn affects_others(&self, pod: &Pod) -> bool {
        !(pod.needs.ports.is_empty() && pod.needs.anti_affinity.is_empty() && pod.claims.is_empty())
            || self.residents.is_tracked(pod)
    }

    /// The waiting pods whose demands may have changed: a new term selects them, or others have taken up or left their claims.
    pub(crate) fn take_stale(&mut self, Watched { stores, pods, .. }: &Watched) -> Vec<PodId> {
        let terms = std::mem::take(&mut self.residents.new_terms);
        let is_selected = |one: &Tracked| {
            terms.iter().any(|term| affinity::repels(&term.0, &term.1, &one.pod, stores))
        };
        let mut stale = if terms.is_empty() { Vec::new() } else { pods.ids_where(is_selected) };
        let is_unsettled = |claim: &ClaimId| match claim.kind {
            ClaimKind::Volume => {
                stores.volume_claims.get(&claim.key).is_some_and(volumes::depends_on_users)
            }
            ClaimKind::Device => {
                stores.device_claims.get(&claim.key).is_some_and(|claim| claim.allocation.is_none())
            }
        };
        let moved = self.residents.changed_claims.drain().filter(|(_, moves)| !moves.is_empty());
        stale.extend(
            moved
                .map(|(claim, _)| claim)
                .filter(is_unsettled)
                .flat_map(|claim| pods.users_of(&claim)),
        );
        stale.retain(|&id| pods[id].state == State::Waiting);
        stale
    }

    /// Brings the filters up to date, and returns those whose nodes have changed.
    pub(crate) fn refresh(&mut self, watched: &Watched) -> HashSet<FilterId> {
        let changed = std::mem::take(&mut self.residents.changed);
        if changed == Changed::default() {
            return HashSet::new();
        }
        let (view, has_soft_taints) = (self.view(watched), !self.softly_tainted.is_empty());
        let renewed = self.filters.iter().filter_map(|(&id, (demands, old))| {
            let new = demands
                .is_reached(old, &changed, has_soft_taints, view)
                .then(|| demands.select(has_soft_taints, view));
            Some((id, (Rc::clone(demands), new.filter(|new| new != old)?)))
        });
        let renewed: Vec<_> = renewed.collect();
        let ids = renewed.iter().map(|&(id, _)| id).collect();
        self.filters.extend(renewed);
        ids
    }

    /// Forgets the filters that are not `used`, and what only they needed.
    pub(crate) fn tidy(&mut self, used: &HashSet<FilterId>) {
        self.filters.retain(|id, _| used.contains(id));
        self.ids.retain(|_, id| used.contains(id));
        self.residents.tidy(&self.ids.keys().flat_map(|demands| demands.peers()).collect());
    }

    /// Those of `nodes` on which a pod meets every rule, and its demands. There are none if its claims are in the way.
    fn passing(tracked: &Tracked, nodes: &[NodeId], view: View<'_>) -> (Vec<NodeId>, Demands) {
        let (mut demands, hindrance) = Demands::new(&tracked.pod, view);
        demands.devices.narrow(tracked.gpus, &tracked.pod);
        (demands.passing(nodes.iter().copied().filter(|_| hindrance.is_none()), view), demands)
    }

    /// Whether a pod that has been entered on `node` may still go there.
    pub(crate) fn still_allows(&self, id: PodId, node: NodeId, watched: &Watched) -> bool {
        let view = View { itself: Some(id), ..self.view(watched) };
        !Self::passing(&watched.pods[id], &[node], view).0.is_empty()
    }

    /// Those of `nodes` that a pod may use at once, given the pods of its gang that have been entered.
    pub(crate) fn allowed_now(
        &self,
        id: PodId,
        nodes: &[NodeId],
        watched: &Watched,
    ) -> Vec<NodeId> {
        Self::passing(&watched.pods[id], nodes, View { is_strict: true, ..self.view(watched) }).0
    }

    /// Chooses volumes and devices for a pod at a site and enters it there, or returns false if it may not go there. Unless it
    /// `starts`, its devices may still be taken.
    pub(crate) fn try_enter(
        &mut self,
        id: PodId,
        site: &Site,
        starts: bool,
        watched: &mut Watched,
    ) -> bool {
        let (view, tracked) = (View { is_strict: starts, ..self.view(watched) }, &watched.pods[id]);
        let (passing, demands) = Self::passing(tracked, &[site.node()], view);
        let Some(node) = passing.first().map(|node| &self.nodes[node]) else { return false };
        let mut choices = volumes::choose(&demands.mounts, &tracked.pod, node, view);
        choices.extend(devices::choose(&demands.devices, node, site.devices(), view));
        watched.pods[id].choices = choices;
        self.enter(id, &watched.pods[id], site.node(), !starts);
        true
    }

    /// How many nodes are ruled out, by reason.
    pub(crate) fn objections(
        &self,
        filter: FilterId,
        watched: &Watched,
    ) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::<_, usize>::new();
        if let Some((demands, Selection { allowed: Some(_), .. })) = self.filters.get(&filter) {
            let judge = demands.judge(self.view(watched));
            for words in self.nodes.iter().filter_map(|(&id, node)| judge(id, node)) {
                *counts.entry(words).or_default() += 1;
            }
        }
        counts.into_iter().map(|((words, name), count)| (format!("{words}{name}"), count)).collect()
    }
}
