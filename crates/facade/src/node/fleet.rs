//! All the nodes, their sums, and a record of which have changed.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;
use opportunistic::NodeId;
use resource_types::Resource;

use super::{Node, NodeSpec, Room};

#[derive(Debug, Clone, Default)]
pub(crate) struct Fleet {
    /// A removed node leaves a gap, so that an old id never names a new node.
    nodes: Vec<Option<Node>>,
    by_name: HashMap<Box<str>, NodeId>,
    hardware_classes: HashMap<(Resource, Box<str>), usize>,
    capacity: Resource,
    largest: Resource,
    free: Resource,
    reclaimable: Resource,
    withheld: Resource,
    journal: Journal,
}

/// The latest changes. An index that has fallen further behind is cheaper to rebuild than to update.
#[derive(Debug, Default)]
struct Journal {
    /// Only its address matters: it tells this history from every other.
    identity: Arc<()>,
    changes: VecDeque<NodeId>,
    total: u64,
    /// For each node, `total` just after its last change.
    latest: Vec<u64>,
}

/// A copy of a fleet starts a history of its own.
impl Clone for Journal {
    fn clone(&self) -> Self {
        Self { latest: vec![0; self.latest.len()], ..Self::default() }
    }
}

/// A point in a fleet's history.
#[derive(Debug, Clone, Default)]
pub(crate) struct Mark {
    identity: Option<Arc<()>>,
    total: u64,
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
        self.by_name.insert(spec.host().into(), id);
        self.capacity += spec.capacity();
        self.largest = self.largest.each_max(spec.capacity());
        self.nodes.push(Some(Node::new(id, spec, hardware_class)));
        self.count(id, |sum, part| *sum += part);
        self.journal.latest.push(0);
        self.journal.identity = Arc::new(());
    }

    pub(crate) fn remove(&mut self, id: NodeId) {
        self.count(id, |sum, part| *sum -= part);
        if let Some(node) = self.nodes[id.index()].take() {
            self.by_name.remove(node.spec().host());
            self.capacity -= node.spec().capacity();
        }
        self.largest = self
            .iter()
            .fold(Resource::ZERO, |largest, node| largest.each_max(node.spec().capacity()));
        self.journal.identity = Arc::new(());
    }

    /// The only way to change a node, which must exist, so that nothing derived from it falls behind.
    pub(crate) fn update<T>(&mut self, id: NodeId, change: impl FnOnce(&mut Node) -> T) -> T {
        self.count(id, |sum, part| *sum -= part);
        let node = self.nodes[id.index()].as_mut().expect("the node was looked up");
        let outcome = change(node);
        node.refresh();
        self.count(id, |sum, part| *sum += part);

        let journal = &mut self.journal;
        if journal.changes.len() >= self.nodes.len() {
            journal.changes.pop_front();
        }
        journal.changes.push_back(id);
        journal.total += 1;
        journal.latest[id.index()] = journal.total;
        outcome
    }

    /// The nodes that have changed since `mark`, once each, or `None` if that is not known.
    /// Moves `mark` to the present.
    pub(crate) fn changes(&self, mark: &mut Mark) -> Option<impl Iterator<Item = &Node> + use<'_>> {
        let journal = &self.journal;
        let since = std::mem::replace(&mut mark.total, journal.total);
        if !mark.identity.as_ref().is_some_and(|identity| Arc::ptr_eq(identity, &journal.identity))
        {
            mark.identity = Some(journal.identity.clone());
            return None;
        }
        let first =
            journal.changes.len().checked_sub(usize::try_from(journal.total - since).ok()?)?;
        let changes = journal.changes.range(first..).zip(since + 1..);
        Some(
            changes
                .filter(|(id, total)| journal.latest[id.index()] == *total)
                .filter_map(|(&id, _)| self.get(id)),
        )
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
        apply(&mut self.withheld, &node.withheld());
    }
}

impl PartialEq for Fleet {
    fn eq(&self, other: &Self) -> bool {
        self.nodes == other.nodes
    }
}
