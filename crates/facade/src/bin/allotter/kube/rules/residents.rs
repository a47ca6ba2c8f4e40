//! The pods that are on nodes or promised to them, indexed for the rules.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use allotter::NodeId;

use crate::kube::objects::{ClaimId, Identity, LabelSelector, Needs, Pod, PodTerm};
use crate::kube::watched::{Choice, PodId, Usage};

/// A term of anti-affinity, and the namespace of the pods that have it.
pub(super) type Term = Rc<(PodTerm, String)>;

type Places = HashMap<PodId, NodeId>;

/// The pods that all of some selectors select.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Peers {
    /// Each with its namespaces, which are `None` for all. No selector selects nothing.
    pub(super) selectors: Vec<(Option<LabelSelector>, Option<BTreeSet<String>>)>,
    pub(super) counts_terminating: bool,
}

pub(super) struct Resident {
    pub(super) node: NodeId,
    pub(super) needs: Rc<Needs>,
    pub(super) claims: Vec<ClaimId>,
    identity: Rc<Identity>,
    is_terminating: bool,
    terms: Vec<Term>,
    choices: Vec<(ClaimId, Choice)>,
}

#[derive(Default)]
pub(super) struct Residents {
    pub(super) all: HashMap<PodId, Resident>,
    /// Who has each host port's number, and each term.
    pub(super) ports: HashMap<u16, Places>,
    pub(super) terms: HashMap<Term, Places>,
    /// The pods that each selector of a waiting pod selects.
    peers: HashMap<Rc<Peers>, Places>,
    /// The pods that have claims or disks.
    pub(super) claimants: HashMap<NodeId, BTreeSet<PodId>>,
    pub(super) choices: HashMap<ClaimId, Choice>,
    pub(super) chosen_volumes: HashSet<String>,
    pub(super) chosen_devices: Usage,
    /// The pods that wait for victims, and may yet go elsewhere.
    pub(super) promised: HashSet<PodId>,

    pub(super) changed: Changed,
    /// For each claim, the pods that have come or gone, with their nodes and whether they have choices. One that is put back cancels out.
    pub(super) changed_claims: HashMap<ClaimId, HashSet<(PodId, NodeId, bool)>>,
    pub(super) new_terms: Vec<Term>,
}

/// Since the filters were last brought up to date.
#[derive(Default, PartialEq)]
pub(super) struct Changed {
    pub(super) nodes: BTreeSet<NodeId>,
    /// The nodes where volumes or devices are held differently.
    pub(super) holdings: BTreeSet<NodeId>,
    /// Whether volumes or devices that are not one node's have changed.
    pub(super) pool: bool,
    pub(super) ports: HashSet<u16>,
    pub(super) terms: HashSet<Term>,
    pub(super) peers: HashSet<Rc<Peers>>,
}

impl Peers {
    pub(super) fn selects(&self, pod: &Identity) -> bool {
        self.selectors.iter().all(|(labels, namespaces)| {
            namespaces.as_ref().is_none_or(|names| names.contains(&pod.namespace))
                && labels.as_ref().is_some_and(|one| one.selects(&pod.labels))
        })
    }

    fn counts(&self, resident: &Resident) -> bool {
        (self.counts_terminating || !resident.is_terminating) && self.selects(&resident.identity)
    }
}

impl Resident {
    fn has_holdings(&self) -> bool {
        !(self.claims.is_empty() && self.needs.inline_disks.is_empty())
    }
}

impl Residents {
    pub(super) fn enter(
        &mut self,
        id: PodId,
        pod: &Pod,
        node: NodeId,
        choices: &[(ClaimId, Choice)],
    ) {
        self.leave(id);
        let resident = Resident {
            node,
            needs: Rc::clone(&pod.needs),
            claims: pod.claims.iter().map(|claim| claim.id.clone()).collect(),
            identity: Rc::clone(&pod.identity),
            is_terminating: pod.leaves_by.is_some(),
            terms: pod
                .needs
                .anti_affinity
                .iter()
                .map(|term| Rc::new((term.clone(), pod.namespace.clone())))
                .collect(),
            choices: choices.to_vec(),
        };
        for port in &resident.needs.ports {
            self.ports.entry(port.number).or_default().insert(id, node);
        }
        for term in &resident.terms {
            self.new_terms.extend((!self.terms.contains_key(term)).then(|| Rc::clone(term)));
            self.terms.entry(Rc::clone(term)).or_default().insert(id, node);
        }
        for (peers, places) in self.peers.iter_mut().filter(|(peers, _)| peers.counts(&resident)) {
            places.insert(id, node);
            self.changed.peers.insert(Rc::clone(peers));
        }
        if resident.has_holdings() {
            self.claimants.entry(node).or_default().insert(id);
        }
        for (claim, choice) in choices {
            self.choices.insert(claim.clone(), choice.clone());
            match choice {
                Choice::Volume(name) => drop(self.chosen_volumes.insert(name.clone())),
                Choice::Devices { grants, .. } => self.chosen_devices.add(&claim.key, grants),
                Choice::Provision(_) => {}
            }
        }
        self.note(id, &resident);
        self.all.insert(id, resident);
    }

    pub(super) fn leave(&mut self, id: PodId) {
        let Some(resident) = self.all.remove(&id) else { return };
        self.promised.remove(&id);
        for port in &resident.needs.ports {
            self.ports.get_mut(&port.number).map(|holders| holders.remove(&id));
        }
        for term in &resident.terms {
            self.terms.get_mut(term).map(|holders| holders.remove(&id));
        }
        for (peers, places) in &mut self.peers {
            self.changed.peers.extend(places.remove(&id).map(|_| Rc::clone(peers)));
        }
        self.claimants.get_mut(&resident.node).map(|pods| pods.remove(&id));
        for (claim, choice) in &resident.choices {
            self.choices.remove(claim);
            match choice {
                Choice::Volume(name) => drop(self.chosen_volumes.remove(name)),
                Choice::Devices { grants, .. } => self.chosen_devices.remove(&claim.key, grants),
                Choice::Provision(_) => {}
            }
        }
        self.note(id, &resident);
    }

    fn note(&mut self, id: PodId, resident: &Resident) {
        let is_pooled = |(_, choice): &(_, Choice)| {
            matches!(choice, Choice::Volume(_) | Choice::Devices { are_local: false, .. })
        };
        self.changed.pool |= resident.choices.iter().any(is_pooled);
        self.changed.ports.extend(resident.needs.ports.iter().map(|port| port.number));
        self.changed.terms.extend(resident.terms.iter().cloned());
        self.changed.holdings.extend(resident.has_holdings().then_some(resident.node));
        for claim in &resident.claims {
            let (moves, own) = (
                self.changed_claims.entry(claim.clone()).or_default(),
                (id, resident.node, !resident.choices.is_empty()),
            );
            if !moves.remove(&own) {
                moves.insert(own);
            }
        }
    }

    /// Keeps an index of them from now on.
    pub(super) fn track(&mut self, peers: &Rc<Peers>) {
        if !self.peers.contains_key(peers) {
            self.peers.insert(Rc::clone(peers), self.search(peers).collect());
        }
    }

    pub(super) fn is_tracked(&self, pod: &Pod) -> bool {
        self.peers.keys().any(|peers| peers.selects(&pod.identity))
    }

    fn search(&self, peers: &Peers) -> impl Iterator<Item = (PodId, NodeId)> {
        self.all.iter().filter(|(_, one)| peers.counts(one)).map(|(&id, one)| (id, one.node))
    }

    /// The node of each that `counts`.
    pub(super) fn nodes_of(&self, peers: &Peers, counts: impl Fn(PodId) -> bool) -> Vec<NodeId> {
        let other = |(id, node)| counts(id).then_some(node);
        match self.peers.get(peers) {
            Some(places) => places.iter().filter_map(|(&id, &node)| other((id, node))).collect(),
            None => self.search(peers).filter_map(other).collect(),
        }
    }

    pub(super) fn tidy(&mut self, used: &HashSet<&Rc<Peers>>) {
        self.peers.retain(|peers, _| used.contains(peers));
        self.ports.retain(|_, holders| !holders.is_empty());
        self.terms.retain(|_, holders| !holders.is_empty());
        self.claimants.retain(|_, pods| !pods.is_empty());
    }
}
