//! Sets of nodes.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use opportunistic::NodeId;

/// A fixed set of nodes. Build it once, from an array or with `collect`; clones share it and cost O(1).
#[derive(Clone, PartialEq, Eq)]
pub struct NodeSet(Arc<Members>);

#[derive(PartialEq, Eq)]
struct Members {
    /// Hashed once, because a set is part of the key of every decision on a request that has one.
    digest: u64,
    /// A list and not bits, because traces give millions of jobs one preferred host each.
    sorted: Box<[NodeId]>,
}

impl NodeSet {
    /// Whether `node` is in the set. O(log n).
    #[inline]
    pub fn contains(&self, node: NodeId) -> bool {
        self.position(node).is_some()
    }

    /// How many nodes it has.
    pub fn len(&self) -> usize {
        self.0.sorted.len()
    }

    /// Whether it has no nodes.
    pub fn is_empty(&self) -> bool {
        self.0.sorted.is_empty()
    }

    /// The nodes, lowest first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = NodeId> + Clone {
        self.0.sorted.iter().copied()
    }

    #[inline]
    pub(crate) fn position(&self, node: NodeId) -> Option<usize> {
        let nodes = self.as_slice();
        // A partition's nodes mostly have ids in a row.
        let guess = node.index().checked_sub(nodes.first()?.index())?.min(nodes.len() - 1);
        match nodes[guess].cmp(&node) {
            Ordering::Less => None,
            Ordering::Equal => Some(guess),
            Ordering::Greater => nodes[..guess].binary_search(&node).ok(),
        }
    }

    pub(crate) fn as_slice(&self) -> &[NodeId] {
        &self.0.sorted
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut sorted: Vec<_> = nodes.into_iter().collect();
        sorted.sort_unstable();
        sorted.dedup();
        let mut hasher = DefaultHasher::new();
        sorted.hash(&mut hasher);
        Self(Arc::new(Members { digest: hasher.finish(), sorted: sorted.into() }))
    }
}

impl<const N: usize> From<[NodeId; N]> for NodeSet {
    fn from(nodes: [NodeId; N]) -> Self {
        nodes.into_iter().collect()
    }
}

impl Hash for NodeSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.digest);
    }
}

impl fmt::Debug for NodeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(NodeId::index)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_agree_with_a_scan_in_every_small_set() {
        for members in 0..1 << 7 {
            let set: NodeSet =
                (0..7).filter(|id| members >> id & 1 == 1).map(NodeId::new).collect();
            for node in (0..8).map(NodeId::new) {
                assert_eq!(set.position(node), set.iter().position(|member| member == node));
            }
        }
    }
}
