//! The nodes' scores for one shape of request, kept so that the best is at hand.

use hashbrown::HashMap;
use opportunistic::NodeId;

use crate::node::{Fleet, Mark, Node};

/// The score of a node on which the request does not fit.
pub(super) const UNFIT: i64 = i64::MAX;

/// A tournament: leaves are the nodes' scores, and each entry above is the lower of the two below.
#[derive(Debug, Clone, Default)]
pub(super) struct Ranking {
    tree: Vec<i64>,
    mark: Mark,
}

/// How to score nodes that an index cannot vouch for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rebuild {
    Each,
    /// Once for all that have the same hardware class and room.
    EachState,
}

impl Ranking {
    /// Scores the nodes that have changed since the last call.
    pub(super) fn update(
        &mut self,
        fleet: &Fleet,
        rebuild: Rebuild,
        allows: impl Fn(NodeId) -> bool,
        score: impl Fn(&Node) -> i64,
    ) {
        match fleet.changes(&mut self.mark) {
            Some(changed) => changed
                .filter(|node| allows(node.id()))
                .for_each(|node| self.set(node.id(), score(node))),
            None => self.rebuild(fleet, rebuild, allows, score),
        }
    }

    pub(super) fn rebuild(
        &mut self,
        fleet: &Fleet,
        how: Rebuild,
        allows: impl Fn(NodeId) -> bool,
        score: impl Fn(&Node) -> i64,
    ) {
        let leaves = fleet.ids().next_power_of_two();
        self.tree.clear();
        self.tree.resize(2 * leaves, UNFIT);
        let mut known = HashMap::new();
        for node in fleet.iter().filter(|node| allows(node.id())) {
            self.tree[leaves + node.id().index()] = match how {
                Rebuild::Each => score(node),
                Rebuild::EachState => *known
                    .entry((node.hardware_class(), node.free()))
                    .or_insert_with(|| score(node)),
            };
        }
        for index in (1..leaves).rev() {
            self.tree[index] = self.tree[2 * index].min(self.tree[2 * index + 1]);
        }
    }

    /// The lowest of the nodes with the lowest score, if any fits.
    pub(super) fn best(&self) -> Option<NodeId> {
        let (leaves, lowest) = (self.tree.len() / 2, self.tree[1]);
        if lowest == UNFIT {
            return None;
        }
        let mut index = 1;
        while index < leaves {
            index = 2 * index + usize::from(self.tree[2 * index] != lowest);
        }
        u32::try_from(index - leaves).ok().map(NodeId::new)
    }

    pub(super) fn get(&self, node: NodeId) -> i64 {
        self.tree.get(self.tree.len() / 2 + node.index()).copied().unwrap_or(UNFIT)
    }

    pub(super) fn set(&mut self, node: NodeId, mut score: i64) {
        let mut index = self.tree.len() / 2 + node.index();
        while index > 0 && self.tree[index] != score {
            self.tree[index] = score;
            score = score.min(self.tree[index ^ 1]);
            index /= 2;
        }
    }
}
