//! All the nodes, their sums, and a record of which have changed.

use hashbrown::HashMap;
use opportunistic::NodeId;
use resource_types::Resource;

use super::{Node, NodeSpec, Room};
use crate::journal::{Digest, Journal, Mark};

#[derive(Debug, Clone, Default)]
pub(crate) struct Fleet {
    /// A removed node leaves a gap, so that an old id never names a new node.
    nodes: Vec<Option<Node>>,
    by_name: HashMap<Box<str>, NodeId>,
    hardware_classes: HashMap<(Resource, Box<str>), usize>,
    class_capacities: Vec<Resource>,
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

    /// Each class's capacity, in the order of their numbers.
    pub(crate) fn hardware_classes(&self) -> &[Resource] {
        &self.class_capacities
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
        let next = self.hardware_classes.len();
        let hardware_class = *self
            .hardware_classes
            .entry((spec.capacity().clone(), spec.model().into()))
            .or_insert(next);
        self.class_capacities.extend((hardware_class == next).then(|| spec.capacity().clone()));
        self.membership.add((spec.capacity(), hardware_class));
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
