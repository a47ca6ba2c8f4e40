//! A value for each node, in memory that follows the nodes that are there and not the ids ever given.

use std::ops::{Index, IndexMut};

use hashbrown::HashMap;
use opportunistic::NodeId;

/// In order of insertion. Until a node is left out, a lookup is an index.
#[derive(Debug, Clone)]
pub(crate) struct NodeMap<T> {
    ids: Vec<NodeId>,
    values: Vec<T>,
    /// The ids below this are their own positions.
    direct: usize,
    positions: HashMap<NodeId, usize>,
}

impl<T> NodeMap<T> {
    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    #[inline]
    pub(crate) fn position(&self, id: NodeId) -> Option<usize> {
        if id.index() < self.direct { Some(id.index()) } else { self.positions.get(&id).copied() }
    }

    #[inline]
    pub(crate) fn get(&self, id: NodeId) -> Option<&T> {
        self.values.get(self.position(id)?)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: NodeId) -> Option<&mut T> {
        self.position(id).map(|position| &mut self.values[position])
    }

    pub(crate) fn ids(&self) -> &[NodeId] {
        &self.ids
    }

    pub(crate) fn values(&self) -> &[T] {
        &self.values
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (NodeId, &mut T)> {
        self.ids.iter().copied().zip(&mut self.values)
    }

    /// `id` must be new.
    pub(crate) fn push(&mut self, id: NodeId, value: T) {
        if id.index() == self.direct && self.positions.is_empty() {
            self.direct += 1;
        } else {
            self.positions.insert(id, self.values.len());
        }
        self.ids.push(id);
        self.values.push(value);
    }

    /// Gives a default to those of `ids` that have no value.
    pub(crate) fn cover(&mut self, ids: impl IntoIterator<Item = NodeId>)
    where
        T: Default,
    {
        for id in ids {
            if self.position(id).is_none() {
                self.push(id, T::default());
            }
        }
    }

    /// This changes positions.
    pub(crate) fn retain(&mut self, keeps: impl Fn(NodeId, &T) -> bool) {
        if self.ids.iter().zip(&self.values).all(|(&id, value)| keeps(id, value)) {
            return;
        }
        let Self { ids, values, .. } = std::mem::take(self);
        for (id, value) in ids.into_iter().zip(values).filter(|(id, value)| keeps(*id, value)) {
            self.push(id, value);
        }
    }
}

impl<T> Default for NodeMap<T> {
    fn default() -> Self {
        Self { ids: Vec::new(), values: Vec::new(), direct: 0, positions: HashMap::new() }
    }
}

impl<T> Index<NodeId> for NodeMap<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: NodeId) -> &T {
        self.get(id).expect("the node was looked up")
    }
}

impl<T> IndexMut<NodeId> for NodeMap<T> {
    #[inline]
    fn index_mut(&mut self, id: NodeId) -> &mut T {
        self.get_mut(id).expect("the node was looked up")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_a_list(calls in prop::collection::vec((0..6_u32, prop::bool::weighted(0.7)), 0..30)) {
            let (mut map, mut list) = (NodeMap::default(), Vec::new());
            for (step, (id, joins)) in calls.into_iter().enumerate() {
                let id = NodeId::new(id);
                if !joins {
                    map.retain(|other, _| other != id);
                    list.retain(|&(other, _)| other != id);
                } else if map.get(id).is_none() {
                    map.push(id, step);
                    list.push((id, step));
                }
                for id in (0..6).map(NodeId::new) {
                    let position = list.iter().position(|&(other, _)| other == id);
                    prop_assert_eq!((map.position(id), map.get(id)), (position, position.map(|at| &list[at].1)));
                }
            }
        }
    }
}
