//! Required affinity and anti-affinity between pods: a pod's own, and that of the pods which are there before it.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use allotter::NodeId;

use super::residents::{Peers, Term};
use super::view::{Check, View};
use crate::kube::objects::{Node, Pod, PodTerm};
use crate::kube::watched::{Source, Stores};

#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Demand {
    with: Option<Attraction>,
    /// Each with its topology key.
    against: Vec<(Rc<Peers>, String)>,
    /// Other pods' terms that select it.
    repelling: Vec<Term>,
}

#[derive(PartialEq, Eq, Hash)]
struct Attraction {
    /// A pod counts only if every term selects it.
    peers: Rc<Peers>,
    keys: Vec<String>,
    /// If so, the first of its kind may go anywhere.
    selects_itself: bool,
}

/// How the pods of a gang are drawn to each other.
pub(crate) struct Tie {
    /// The label of the nodes that their affinity goes by.
    pub(crate) key: String,
    /// For each pod, whether it has that affinity or is selected by it.
    pub(crate) is_tied: Vec<bool>,
    /// Whether it follows that the whole gang keeps to one value of the label.
    pub(crate) binds_all: bool,
}

/// The values of one label on some nodes.
struct Domains<'a>(&'a str, HashSet<&'a String>);

/// `None` for all, which a selector also counts as while the namespaces cannot be watched.
fn namespaces(term: &PodTerm, home: &str, stores: &Stores) -> Option<BTreeSet<String>> {
    let mut names: BTreeSet<_> = term.namespaces.iter().cloned().collect();
    match &term.namespace_selector {
        Some(selector) if selector.is_empty() || !stores.is_listed(Source::Namespaces) => {
            return None;
        }
        Some(selector) => {
            names.extend(
                stores
                    .namespaces
                    .objects
                    .iter()
                    .filter(|(_, labels)| selector.selects(labels))
                    .map(|(name, _)| name.clone()),
            );
        }
        None => names.extend(names.is_empty().then(|| home.to_owned())),
    }
    Some(names)
}

pub(super) fn peers(terms: &[PodTerm], home: &str, stores: &Stores) -> Rc<Peers> {
    let selectors =
        terms.iter().map(|term| (term.label_selector.clone(), namespaces(term, home, stores)));
    Rc::new(Peers { selectors: selectors.collect(), counts_terminating: true })
}

/// Whether a term of anti-affinity, of a pod in the namespace `home`, selects `pod`.
pub(crate) fn repels(term: &PodTerm, home: &str, pod: &Pod, stores: &Stores) -> bool {
    term.label_selector.as_ref().is_some_and(|selector| selector.selects(&pod.identity.labels))
        && namespaces(term, home, stores).is_none_or(|names| names.contains(&pod.namespace))
}

impl Demand {
    pub(super) fn new(pod: &Pod, View { residents, stores, .. }: View<'_>) -> Self {
        let peers = |terms| peers(terms, &pod.namespace, stores);
        let with = Some(&*pod.needs.affinity).filter(|terms| !terms.is_empty()).map(|terms| {
            let (peers, keys) =
                (peers(terms), terms.iter().map(|term| term.topology_key.clone()).collect());
            Attraction { selects_itself: peers.selects(&pod.identity), peers, keys }
        });
        Self {
            with,
            against: pod
                .needs
                .anti_affinity
                .chunks(1)
                .map(|term| (peers(term), term[0].topology_key.clone()))
                .collect(),
            repelling: residents
                .terms
                .keys()
                .filter(|term| repels(&term.0, &term.1, pod, stores))
                .cloned()
                .collect(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn peers(&self) -> impl Iterator<Item = &Rc<Peers>> {
        self.with.iter().map(|with| &with.peers).chain(self.against.iter().map(|(peers, _)| peers))
    }

    pub(super) fn terms(&self) -> impl Iterator<Item = &Term> {
        self.repelling.iter()
    }

    /// Drops an affinity that only the pods which start with it can meet.
    pub(super) fn relax(&mut self, mates: &[&Pod], view: View<'_>) {
        self.with.take_if(|with| is_among(&with.peers, mates, view));
    }
}

fn is_among(peers: &Peers, mates: &[&Pod], view: View<'_>) -> bool {
    mates.iter().any(|mate| peers.selects(&mate.identity))
        && view.residents.nodes_of(peers, |_| true).is_empty()
}

/// `None` unless some of the pods have an affinity that only others of them can meet.
pub(super) fn tie(pods: &[&Pod], view: View<'_>) -> Option<Tie> {
    let drawn = pods.iter().find(|pod| !pod.needs.affinity.is_empty())?;
    let peers = peers(&drawn.needs.affinity, &drawn.namespace, view.stores);
    let is_drawn = |pod: &&Pod| pod.needs.affinity == drawn.needs.affinity;
    let is_peer = |pod: &&Pod| peers.selects(&pod.identity);
    let is_tied: Vec<_> = pods.iter().map(|pod| is_drawn(pod) || is_peer(pod)).collect();
    // Several peers that have no affinity themselves may lie in several domains.
    let has_one_peer = pods.iter().copied().filter(is_peer).count() == 1;
    is_among(&peers, pods, view).then(|| Tie {
        key: drawn.needs.affinity[0].topology_key.clone(),
        binds_all: !is_tied.contains(&false) && (has_one_peer || pods.iter().all(is_drawn)),
        is_tied,
    })
}

impl<'a> Domains<'a> {
    fn new(key: &'a str, nodes: impl IntoIterator<Item = NodeId>, view: View<'a>) -> Self {
        Self(
            key,
            nodes.into_iter().filter_map(|node| view.nodes.get(&node)?.labels.get(key)).collect(),
        )
    }

    /// `None` if the node lacks the label.
    fn has(&self, node: &Node) -> Option<bool> {
        node.labels.get(self.0).map(|value| self.1.contains(value))
    }
}

pub(super) fn check<'a>(demand: &'a Demand, view: View<'a>) -> Option<Check<'a>> {
    if demand.is_empty() {
        return None;
    }
    let domains = |peers, key, must_have_started: bool| {
        let counts = |id| {
            Some(id) != view.itself && !(must_have_started && view.residents.promised.contains(&id))
        };
        Domains::new(key, view.residents.nodes_of(peers, counts), view)
    };
    let with: Vec<_> = demand
        .with
        .iter()
        .flat_map(|with| with.keys.iter().map(|key| domains(&with.peers, key, view.is_strict)))
        .collect();
    let is_first = demand.with.as_ref().is_some_and(|one| one.selects_itself)
        && with.iter().all(|domains| domains.1.is_empty());
    let against: Vec<_> =
        demand.against.iter().map(|(peers, key)| domains(peers, key, false)).collect();
    let barred = demand.repelling.iter().map(|term| {
        let holders = view
            .residents
            .terms
            .get(term)
            .into_iter()
            .flatten()
            .filter(|&(&id, _)| Some(id) != view.itself);
        Domains::new(&term.0.topology_key, holders.map(|(_, &node)| node), view)
    });
    let barred: Vec<_> = barred.collect();
    Some(Box::new(move |_, node| {
        let is_in = |domains: &Domains<'_>| domains.has(node) == Some(true);
        if !with.iter().all(|domains| domains.has(node).is_some_and(|has| has || is_first)) {
            Some(("outside its pod affinity", ""))
        } else if against.iter().any(is_in) {
            Some(("barred by its anti-affinity", ""))
        } else {
            barred.iter().any(is_in).then_some(("barred by a pod's anti-affinity", ""))
        }
    }))
}
