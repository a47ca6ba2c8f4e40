//! The nodes that a pod may use, going by the nodes themselves and by the pods on them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use allotter::{JobId, NodeId, NodeSet};

use crate::kube::objects::{Constraints, Needs, Node, Pod};

/// The cache starts over when it holds so many sets.
const MOST_CACHED: usize = 1024;

pub(super) struct Eligibility {
    nodes: BTreeMap<NodeId, Rc<Node>>,
    /// Pods with the same constraints share one set, and so one entry in the placement's index.
    cache: HashMap<Constraints, Rc<Eligible>>,
    /// The pods that keep others away, by a host port or by anti-affinity.
    neighbours: HashMap<JobId, Neighbour>,
}

struct Neighbour {
    node: NodeId,
    namespace: String,
    needs: Rc<Needs>,
}

#[derive(Default)]
pub(super) struct Eligible {
    /// `None` for all.
    pub(super) nodes: Option<NodeSet>,
    /// Whether other pods play a part.
    pub(super) is_fleeting: bool,
    /// How many nodes are ruled out, by reason.
    objections: BTreeMap<String, usize>,
}

impl Eligibility {
    pub(super) fn new(nodes: BTreeMap<NodeId, Rc<Node>>) -> Self {
        Self { nodes, cache: HashMap::new(), neighbours: HashMap::new() }
    }

    pub(super) fn enter(&mut self, job: JobId, pod: &Pod, node: NodeId) {
        if !pod.needs.ports.is_empty() || !pod.needs.repulsions.is_empty() {
            let (namespace, needs) = (pod.namespace.clone(), Rc::clone(&pod.needs));
            self.neighbours.insert(job, Neighbour { node, namespace, needs });
        }
    }

    pub(super) fn leave(&mut self, job: JobId) {
        self.neighbours.remove(&job);
    }

    pub(super) fn allows(&self, constraints: &Constraints, node: NodeId) -> bool {
        constraints.objection(&self.nodes[&node]).is_none()
    }

    pub(super) fn of(&mut self, pod: &Pod) -> Rc<Eligible> {
        let (mut port_taken, mut domains) = (HashSet::new(), HashSet::new());
        for Neighbour { node, namespace, needs } in self.neighbours.values() {
            if pod
                .needs
                .ports
                .iter()
                .any(|ours| needs.ports.iter().any(|one| one.clashes_with(ours)))
            {
                port_taken.insert(*node);
            }
            let repelling = needs.repulsions.iter().filter(|term| term.repels(namespace, pod));
            let labels = &self.nodes[node].labels;
            domains.extend(repelling.filter_map(|term| labels.get_key_value(&term.topology_key)));
        }
        let constraints = &pod.needs.constraints;
        if !port_taken.is_empty() || !domains.is_empty() {
            let eligible = self.sift(|id, node| {
                let is_repelled = || node.labels.iter().any(|label| domains.contains(&label));
                let by_ports = || port_taken.contains(&id).then_some("with its host port in use");
                let by_pods =
                    || by_ports().or(is_repelled().then_some("barred by a pod's anti-affinity"));
                constraints.objection(node).or_else(|| by_pods().map(str::to_owned))
            });
            return Rc::new(Eligible { is_fleeting: true, ..eligible });
        }
        if let Some(known) = self.cache.get(constraints) {
            return Rc::clone(known);
        }
        if self.cache.len() == MOST_CACHED {
            self.cache.clear();
        }
        let eligible = Rc::new(self.sift(|_, node| constraints.objection(node)));
        self.cache.insert(constraints.clone(), Rc::clone(&eligible));
        eligible
    }

    fn sift(&self, objection: impl Fn(NodeId, &Node) -> Option<String>) -> Eligible {
        let (mut allowed, mut objections) = (Vec::new(), BTreeMap::new());
        for (&id, node) in &self.nodes {
            match objection(id, node) {
                Some(reason) => *objections.entry(reason).or_default() += 1,
                None => allowed.push(id),
            }
        }
        let nodes = (!objections.is_empty()).then(|| allowed.into_iter().collect());
        Eligible { nodes, is_fleeting: false, objections }
    }
}

impl Eligible {
    /// The end of a sentence about why a pod waits.
    pub(super) fn note(&self) -> String {
        const SHOWN: usize = 8;
        let counts = self.objections.iter().map(|(reason, count)| format!("{count} {reason}"));
        match &*counts.take(SHOWN).collect::<Vec<_>>().join(", ") {
            "" => String::new(),
            counts => format!("; nodes ruled out: {counts}"),
        }
    }
}
