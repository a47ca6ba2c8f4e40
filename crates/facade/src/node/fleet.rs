//! All the nodes, their sums, and a record of which have changed.

use std::borrow::Cow;

use hashbrown::HashMap;
use opportunistic::NodeId;
use resource_types::Resource;

use super::domains::{Domains, Scope};
use super::{Node, NodeSpec, Room};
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
    /// A removed node leaves a gap, so that an old id never names a new node.
    nodes: Vec<Option<Node>>,
    by_name: HashMap<Box<str>, NodeId>,
    hardware_classes: HashMap<Room, usize>,
    class_rooms: Vec<Room>,
    /// The most devices in one group of any node, and whether any node has several groups.
    largest_group: usize,
    has_groups: bool,
    domains: Domains,
    capacity: Resource,
    largest: Resource,
    free: Resource,
    reclaimable: Resource,
    withheld: Resource,
    membership: Digest,
    journal: Journal<NodeId>,
    /// For each node, the number of its last change.
    latest: Vec<u64>,
}

impl Fleet {
    pub(crate) fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id.index())?.as_ref()
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Node> {
        self.get(*self.by_name.get(name)?)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes.iter().flatten()
    }

    /// One more than the highest id ever given.
    pub(crate) fn ids(&self) -> usize {
        self.nodes.len()
    }

    /// Differs after a node has joined or left.
    pub(crate) fn membership(&self) -> Digest {
        self.membership
    }

    /// The room of an idle node of each class, in the order of their numbers.
    pub(crate) fn hardware_classes(&self) -> &[Room] {
        &self.class_rooms
    }

    /// The room that `node` would have if it were idle and whole.
    pub(crate) fn whole(&self, node: &Node) -> &Room {
        &self.class_rooms[node.hardware_class()]
    }

    pub(crate) fn domains(&self) -> &Domains {
        &self.domains
    }

    /// The ways to meet a job's preferences within its `required` scope, best first. A domain counts for more than
    /// a group of devices, since the job had to ask for it.
    #[inline]
    pub(crate) fn attempts<'a>(&self, request: &'a Request, required: Scope) -> Vec<Attempt<'a>> {
        let prefers_group = |part: &Part| {
            self.has_groups
                && !part.is_in_one_group()
                && (2..=self.largest_group).contains(&(part.devices() as usize))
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
        &self.largest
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

    /// The name must be new, and `id` the next one.
    pub(crate) fn add(&mut self, id: NodeId, spec: NodeSpec) {
        let (whole, next) = (Room::whole(&spec), self.hardware_classes.len());
        self.membership.add((&whole, spec.domains().collect::<Vec<_>>()));
        let hardware_class = *self.hardware_classes.entry(whole.clone()).or_insert(next);
        let largest_group = whole.layout().groups().iter().map(|group| group.len()).max();
        self.largest_group = self.largest_group.max(largest_group.unwrap_or(whole.devices().len()));
        self.has_groups |= largest_group.is_some();
        self.class_rooms.extend((hardware_class == next).then_some(whole));
        let spec = spec.sharing(self.class_rooms[hardware_class].layout());
        self.domains.add(id, &spec);
        self.by_name.insert(spec.host().into(), id);
        self.capacity += spec.capacity();
        self.largest = self.largest.each_max(spec.capacity());
        self.nodes.push(Some(Node::new(id, spec, hardware_class)));
        self.count(id, |sum, part| *sum += part);
        self.latest.push(0);
        self.journal.restart();
    }

    pub(crate) fn remove(&mut self, id: NodeId) {
        self.membership.add(id);
        self.domains.remove(id);
        self.count(id, |sum, part| *sum -= part);
        if let Some(node) = self.nodes[id.index()].take() {
            self.by_name.remove(node.spec().host());
            self.capacity -= node.spec().capacity();
        }
        self.largest = self
            .iter()
            .fold(Resource::ZERO, |largest, node| largest.each_max(node.spec().capacity()));
        self.journal.restart();
    }

    /// The only way to change a node, which must exist, so that nothing derived from it falls behind.
    pub(crate) fn update<T>(&mut self, id: NodeId, change: impl FnOnce(&mut Node) -> T) -> T {
        self.count(id, |sum, part| *sum -= part);
        let node = self.nodes[id.index()].as_mut().expect("the node was looked up");
        let outcome = change(node);
        node.refresh();
        self.count(id, |sum, part| *sum += part);
        self.latest[id.index()] = self.journal.record(id, self.nodes.len().max(64));
        outcome
    }

    /// The nodes that have changed since `mark`, once each, or `None` if that is not known.
    /// Moves `mark` to the present.
    pub(crate) fn changes(&self, mark: &mut Mark) -> Option<impl Iterator<Item = &Node> + use<'_>> {
        let last =
            self.journal.since(mark)?.filter(|&(id, number)| self.latest[id.index()] == number);
        Some(last.filter_map(|(id, _)| self.get(id)))
    }

    fn count(&mut self, id: NodeId, apply: impl Fn(&mut Resource, &Resource)) {
        let Some(node) = &self.nodes[id.index()] else { return };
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
        self.nodes == other.nodes
    }
}
