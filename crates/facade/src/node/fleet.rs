//! All the nodes, their sums, and a record of which have changed.

use std::borrow::Cow;

use hashbrown::HashMap;
use opportunistic::NodeId;
use resource_types::Resource;

use super::domains::{Domains, Scope};
use super::hardware::Hardware;
use super::{Node, NodeMap, Room};
use crate::journal::{Digest, Journal, Mark};
use crate::request::{Part, Request};

/// A job with some of its preferences made requirements.
#[derive(Debug, Clone)]
pub(crate) struct Attempt<'a> {
    pub(crate) request: Cow<'a, Request>,
    pub(crate) scope: Scope,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Fleet {
    /// In order of id. A removed node leaves a gap until there are many.
    nodes: NodeMap<Option<Node>>,
    /// By position: the number of the node's last change.
    latest: Vec<u64>,
    /// Above every id that has been given.
    next_id: u64,
    by_name: HashMap<Box<str>, NodeId>,
    hardware: Hardware,
    domains: Domains,
    capacity: Resource,
    free: Resource,
    reclaimable: Resource,
    withheld: Resource,
    membership: Digest,
    journal: Journal<NodeId>,
}

impl Fleet {
    #[inline]
    pub(crate) fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id)?.as_ref()
    }

    /// False if the job is confined to other nodes than `node`.
    #[inline]
    pub(crate) fn allows(&self, request: &Request, node: NodeId) -> bool {
        match request.selector() {
            None => request.eligible().is_none_or(|nodes| nodes.contains(node)),
            Some(_) => self.get(node).is_some_and(|node| node.is_allowed_by(request)),
        }
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Node> {
        self.get(*self.by_name.get(name)?)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes.values().iter().flatten()
    }

    pub(crate) fn len(&self) -> usize {
        self.by_name.len()
    }

    /// The nodes at positions that last until one joins or leaves.
    pub(crate) fn positions(&self) -> &NodeMap<Option<Node>> {
        &self.nodes
    }

    pub(crate) fn next_id(&self) -> u64 {
        self.next_id
    }

    /// Gives no id below this.
    #[cfg(feature = "serde")]
    pub(crate) fn skip_to(&mut self, next_id: u64) {
        self.next_id = next_id;
    }

    /// Differs after a node has joined, left or been described anew.
    pub(crate) fn membership(&self) -> Digest {
        self.membership
    }

    /// Has the queues find out afresh which nodes each job could use, since some reservation now has these.
    #[cfg(feature = "sim")]
    pub(crate) fn note_regrouping(&mut self, nodes: &crate::request::NodeSet) {
        self.membership.add(nodes);
    }

    pub(crate) fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    /// The room that `node` would have if it were idle and whole.
    pub(crate) fn whole(&self, node: &Node) -> &Room {
        self.hardware.room(node.hardware_class())
    }

    pub(crate) fn domains(&self) -> &Domains {
        &self.domains
    }

    /// The ways to meet a job's preferences within its `required` scope, best first. A domain counts for more than
    /// a group of devices, since the job had to ask for it.
    #[inline]
    pub(crate) fn attempts<'a>(&self, request: &'a Request, required: Scope) -> Vec<Attempt<'a>> {
        let prefers_group = |part: &Part| {
            self.hardware.may_group(part.devices() as usize) && !part.is_in_one_group()
        };
        let grouped = request.parts().iter().any(prefers_group).then(|| {
            request
                .clone()
                .map_parts(|part| if prefers_group(&part) { part.in_one_group() } else { part })
        });
        let mut attempts = Vec::new();
        if grouped.is_some() || request.preferred_level().is_some() {
            for scope in self.domains.preferred(request, required).into_iter().chain([required]) {
                let requests =
                    grouped.clone().map(Cow::Owned).into_iter().chain([Cow::Borrowed(request)]);
                attempts.extend(requests.map(|request| Attempt { request, scope }));
            }
            attempts.pop();
        }
        attempts
    }

    /// The cheapest place that `find` gives in any domain that the job may use among `nodes`, or a preferred one that is
    /// no dearer. `find` gives a cost, a further order for equal costs, and the place.
    #[inline]
    pub(crate) fn cheapest<C: Ord, O: Ord, T>(
        &self,
        request: &Request,
        nodes: &[NodeId],
        mut find: impl FnMut(&Request, &[NodeId]) -> Option<(C, O, T)>,
    ) -> Option<T> {
        let mut best = |request: &Request, scope: Scope| {
            if scope.is_anywhere() {
                return find(request, nodes).map(|(cost, _, place)| (cost, place));
            }
            let domains = self.domains.split(nodes.iter().copied(), scope);
            let places = domains.iter().filter_map(|nodes| {
                let (cost, order, place) = find(request, nodes)?;
                Some(((cost, !nodes.iter().any(|&node| request.prefers(node)), order), place))
            });
            places.min_by(|one, other| one.0.cmp(&other.0)).map(|((cost, ..), place)| (cost, place))
        };
        let required = self.domains.required(request)?;
        let (least, plain) = best(request, required)?;
        let preferred = self.attempts(request, required).iter().find_map(|attempt| {
            best(&attempt.request, attempt.scope).filter(|(cost, _)| *cost <= least)
        });
        Some(preferred.map_or(plain, |(_, place)| place))
    }

    pub(crate) fn capacity(&self) -> &Resource {
        &self.capacity
    }

    /// The largest capacity of each type.
    pub(crate) fn largest(&self) -> &Resource {
        self.hardware.largest()
    }

    pub(crate) fn free(&self) -> &Resource {
        &self.free
    }

    pub(crate) fn reclaimable(&self) -> &Resource {
        &self.reclaimable
    }

    pub(crate) fn withheld(&self) -> &Resource {
        &self.withheld
    }

    /// The name must be new, and the id no lower than the next.
    pub(crate) fn add(&mut self, node: Node) {
        let id = node.id();
        self.next_id = id.index() as u64 + 1;
        self.nodes.push(id, None);
        self.latest.push(0);
        self.enter(node);
    }

    /// Puts `node` in place of the one with its id. No other may have its name.
    pub(crate) fn replace(&mut self, node: Node) {
        self.withdraw(node.id());
        self.enter(node);
    }

    pub(crate) fn remove(&mut self, id: NodeId) {
        self.withdraw(id);
        if self.nodes.len() > self.len() + self.len() / 8 {
            self.nodes.retain(|_, node| node.is_some());
            self.latest = vec![0; self.nodes.len()];
        }
    }

    /// The only way to change a node, which must exist, so that nothing derived from it falls behind.
    pub(crate) fn update<T>(&mut self, id: NodeId, change: impl FnOnce(&mut Node) -> T) -> T {
        self.count(id, |sum, part| *sum -= part);
        let node = self.nodes[id].as_mut().expect("the node was looked up");
        let outcome = change(node);
        node.refresh();
        self.count(id, |sum, part| *sum += part);
        if let Some(position) = self.nodes.position(id) {
            self.latest[position] = self.journal.record(id, self.nodes.len().max(64));
        }
        outcome
    }

    /// The nodes that have changed since `mark`, once each, or `None` if that is not known.
    /// Moves `mark` to the present.
    pub(crate) fn changes(&self, mark: &mut Mark) -> Option<impl Iterator<Item = &Node> + use<'_>> {
        Some(self.journal.since(mark)?.filter_map(|(id, number)| {
            let position = self.nodes.position(id).filter(|&at| self.latest[at] == number)?;
            self.nodes.values()[position].as_ref()
        }))
    }

    /// The nodes that have joined or changed since `mark`, or `None` if that is not known. One may come more than once,
    /// and may have left since. Moves `mark` to the present.
    pub(crate) fn touched(
        &self,
        mark: &mut Mark,
    ) -> Option<impl Iterator<Item = NodeId> + use<'_>> {
        Some(self.journal.since_despite_restarts(mark)?.map(|(id, _)| id))
    }

    /// Whether the changes since `mark` are known.
    pub(crate) fn remembers(&self, mark: &Mark) -> bool {
        self.journal.since(&mut mark.clone()).is_some()
    }

    fn enter(&mut self, mut node: Node) {
        let (id, class) = (node.id(), self.hardware.add(node.spec()));
        let (spec, whole) = (node.spec(), self.hardware.room(class));
        self.membership.add((
            id,
            whole,
            spec.domains().collect::<Vec<_>>(),
            spec.labels().collect::<Vec<_>>(),
        ));
        self.domains.add(id, spec);
        self.by_name.insert(spec.host().into(), id);
        self.capacity += spec.capacity();
        node.classify(class, whole.layout());
        self.nodes[id] = Some(node);
        self.count(id, |sum, part| *sum += part);
        self.journal.record(id, self.nodes.len().max(64));
        self.journal.restart();
    }

    fn withdraw(&mut self, id: NodeId) {
        self.count(id, |sum, part| *sum -= part);
        let Some(node) = self.nodes[id].take() else { return };
        self.membership.add(id);
        self.hardware.remove(node.hardware_class());
        self.domains.remove(id, node.spec());
        self.by_name.remove(node.spec().host());
        self.capacity -= node.spec().capacity();
        self.journal.restart();
    }

    fn count(&mut self, id: NodeId, apply: impl Fn(&mut Resource, &Resource)) {
        let Some(node) = &self.nodes[id] else { return };
        for (sum, room) in
            [(&mut self.free, node.free()), (&mut self.reclaimable, node.reclaimable())]
        {
            if let Some(amounts) = room.map(Room::amounts) {
                apply(sum, amounts);
            }
        }
        if let Some(withheld) = node.withheld() {
            apply(&mut self.withheld, &withheld);
        }
    }
}

impl PartialEq for Fleet {
    fn eq(&self, other: &Self) -> bool {
        self.next_id == other.next_id && self.iter().eq(other.iter())
    }
}
