//! The nodes that a pod may use, going by the nodes themselves and by the pods on them.
//!
//! Pods with the same demands share a filter. Its set of nodes is worked out again only when a change reaches it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use allotter::{NodeId, NodeSet};

use super::PodId;
use crate::kube::objects::{AntiAffinityTerm, Constraints, Needs, Node, Objection, Pod, Port};

const PORT_IN_USE: Objection<'_> = ("with its host port in use", "");
const BARRED: Objection<'_> = ("barred by a pod's anti-affinity", "");

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct FilterId(u64);

/// A term, and the namespace of the pods that have it.
pub(super) type Term = Rc<(AntiAffinityTerm, String)>;

#[derive(Default)]
pub(super) struct Eligibility {
    nodes: BTreeMap<NodeId, Rc<Node>>,
    /// The pods that keep others away.
    neighbours: HashMap<PodId, (Rc<Needs>, Vec<Term>)>,
    /// By number, who has such a host port, and where.
    ports: HashMap<u16, HashMap<PodId, NodeId>>,
    /// Who has each term, and where.
    terms: HashMap<Term, HashMap<PodId, NodeId>>,

    ids: HashMap<Rc<Demands>, FilterId>,
    filters: HashMap<FilterId, Filter>,
    filters_made: u64,
    changed_nodes: BTreeSet<NodeId>,
    changed_ports: HashSet<u16>,
    changed_terms: HashSet<Term>,
    new_terms: Vec<Term>,
}

#[derive(PartialEq, Eq, Hash)]
struct Demands {
    constraints: Constraints,
    ports: Vec<Port>,
    /// Those that select the pod.
    terms: Vec<Term>,
}

struct Filter {
    demands: Rc<Demands>,
    /// `None` for all.
    nodes: Option<NodeSet>,
}

impl Eligibility {
    pub(super) fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id).map(Rc::as_ref)
    }

    pub(super) fn set_node(&mut self, id: NodeId, node: Option<Rc<Node>>) {
        self.nodes.remove(&id);
        self.nodes.extend(node.map(|node| (id, node)));
        self.changed_nodes.insert(id);
    }

    pub(super) fn enter(&mut self, id: PodId, pod: &Pod, node: NodeId) {
        let needs = &pod.needs;
        if needs.ports.is_empty() && needs.anti_affinity.is_empty() {
            return;
        }
        for port in &needs.ports {
            self.ports.entry(port.number).or_default().insert(id, node);
            self.changed_ports.insert(port.number);
        }
        let mut terms = Vec::new();
        for term in &needs.anti_affinity {
            let term = Rc::new((term.clone(), pod.namespace.clone()));
            self.new_terms.extend((!self.terms.contains_key(&term)).then(|| Rc::clone(&term)));
            self.terms.entry(Rc::clone(&term)).or_default().insert(id, node);
            self.changed_terms.insert(Rc::clone(&term));
            terms.push(term);
        }
        self.neighbours.insert(id, (Rc::clone(needs), terms));
    }

    pub(super) fn leave(&mut self, id: PodId) {
        let Some((needs, terms)) = self.neighbours.remove(&id) else { return };
        for port in &needs.ports {
            self.ports.get_mut(&port.number).map(|holders| holders.remove(&id));
            self.changed_ports.insert(port.number);
        }
        for term in terms {
            self.terms.get_mut(&term).map(|holders| holders.remove(&id));
            self.changed_terms.insert(term);
        }
    }

    /// It holds until a [new term](Self::take_new_terms) selects the pod.
    pub(super) fn filter_of(&mut self, pod: &Pod) -> FilterId {
        let demands = self.demands(pod);
        if let Some(&id) = self.ids.get(&demands) {
            return id;
        }
        self.filters_made += 1;
        let (id, demands) = (FilterId(self.filters_made), Rc::new(demands));
        self.filters
            .insert(id, Filter { nodes: self.allowed(&demands), demands: Rc::clone(&demands) });
        *self.ids.entry(demands).or_insert(id)
    }

    /// `None` for all.
    pub(super) fn nodes(&self, filter: FilterId) -> Option<&NodeSet> {
        self.filters.get(&filter)?.nodes.as_ref()
    }

    pub(super) fn take_new_terms(&mut self) -> Vec<Term> {
        std::mem::take(&mut self.new_terms)
    }

    /// Brings the filters up to date, and returns those whose nodes have changed.
    pub(super) fn refresh(&mut self) -> HashSet<FilterId> {
        if self.changed_nodes.is_empty()
            && self.changed_ports.is_empty()
            && self.changed_terms.is_empty()
        {
            return HashSet::new();
        }
        let is_reached = |Filter { demands, nodes }: &Filter| {
            let is_misjudged = |id: &NodeId| {
                let is_allowed =
                    self.nodes.get(id).map(|node| demands.constraints.objection(node).is_none());
                nodes.as_ref().map_or(is_allowed == Some(false), |nodes| {
                    nodes.contains(*id) != (is_allowed == Some(true))
                })
            };
            demands.ports.iter().any(|port| self.changed_ports.contains(&port.number))
                || demands
                    .terms
                    .iter()
                    .any(|term| !self.changed_nodes.is_empty() || self.changed_terms.contains(term))
                || self.changed_nodes.iter().any(is_misjudged)
        };
        let reached = self.filters.iter().filter(|(_, filter)| is_reached(filter));
        let renewed = reached.filter_map(|(&id, old)| {
            Some((id, Some(self.allowed(&old.demands)).filter(|new| *new != old.nodes)?))
        });
        let renewed: Vec<_> = renewed.collect();
        self.changed_nodes.clear();
        self.changed_ports.clear();
        self.changed_terms.clear();
        let renew = |(id, nodes)| {
            self.filters.entry(id).and_modify(|filter| filter.nodes = nodes);
            id
        };
        renewed.into_iter().map(renew).collect()
    }

    /// Forgets the filters that are not `used`, and the ports and terms that no pod has.
    pub(super) fn tidy(&mut self, used: &HashSet<FilterId>) {
        self.filters.retain(|id, _| used.contains(id));
        self.ids.retain(|_, id| used.contains(id));
        self.ports.retain(|_, holders| !holders.is_empty());
        self.terms.retain(|_, holders| !holders.is_empty());
    }

    /// Whether a pod that has been entered on `node` may still go there.
    pub(super) fn allows(&self, id: PodId, pod: &Pod, node: NodeId) -> bool {
        let demands = self.demands(pod);
        self.nodes
            .get(&node)
            .is_some_and(|found| self.judge(&demands, Some(id))(node, found).is_none())
    }

    /// How many nodes are ruled out, by reason.
    pub(super) fn objections(&self, filter: FilterId) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::<_, usize>::new();
        if let Some(filter) = self.filters.get(&filter).filter(|filter| filter.nodes.is_some()) {
            let judge = self.judge(&filter.demands, None);
            self.nodes
                .iter()
                .filter_map(|(&id, node)| judge(id, node))
                .for_each(|words| *counts.entry(words).or_default() += 1);
        }
        counts.into_iter().map(|((words, name), count)| (format!("{words}{name}"), count)).collect()
    }

    fn demands(&self, pod: &Pod) -> Demands {
        let terms = self.terms.keys().filter(|term| term.0.repels(&term.1, pod));
        Demands {
            constraints: pod.needs.constraints.clone(),
            ports: pod.needs.ports.clone(),
            terms: terms.cloned().collect(),
        }
    }

    fn allowed(&self, demands: &Demands) -> Option<NodeSet> {
        let judge = self.judge(demands, None);
        let allowed: Vec<_> = self
            .nodes
            .iter()
            .filter(|&(&id, node)| judge(id, node).is_none())
            .map(|(&id, _)| id)
            .collect();
        (allowed.len() < self.nodes.len()).then(|| allowed.into_iter().collect())
    }

    /// Gives the objection to a node. The ports of the pod `itself` are none.
    fn judge<'a>(
        &'a self,
        demands: &'a Demands,
        itself: Option<PodId>,
    ) -> impl Fn(NodeId, &'a Node) -> Option<Objection<'a>> {
        let mut taken = HashSet::new();
        for port in &demands.ports {
            let clashes = |id: &PodId| {
                Some(*id) != itself
                    && self.neighbours[id].0.ports.iter().any(|theirs| theirs.clashes_with(port))
            };
            taken.extend(
                self.ports
                    .get(&port.number)
                    .into_iter()
                    .flatten()
                    .filter(|(id, _)| clashes(id))
                    .map(|(_, &node)| node),
            );
        }
        let mut domains = HashMap::<_, HashSet<_>>::new();
        for term in &demands.terms {
            let (key, nodes) =
                (&term.0.topology_key, self.terms.get(term).into_iter().flat_map(HashMap::values));
            domains
                .entry(key)
                .or_default()
                .extend(nodes.filter_map(|node| self.nodes.get(node)?.labels.get(key)));
        }
        move |id, node| {
            let is_barred = || {
                domains.iter().any(|(key, values)| {
                    node.labels.get(*key).is_some_and(|value| values.contains(value))
                })
            };
            let by_pods = || {
                taken.contains(&id).then_some(PORT_IN_USE).or_else(|| is_barred().then_some(BARRED))
            };
            demands.constraints.objection(node).or_else(by_pods)
        }
    }
}
