//! The nodes' scores for one shape of request, kept so that the best is at hand.

use hashbrown::HashMap;
use opportunistic::NodeId;
use smallvec::SmallVec;

use super::cache::Follower;
use super::search::{Members, Search, UNFIT};
use crate::journal::Mark;

/// So many scores share a leaf, which keeps the tree small beside them.
const BLOCK: usize = 16;

#[derive(Debug, Clone, Default)]
pub(super) struct Ranking {
    /// By position among the members.
    scores: Vec<i64>,
    /// A tournament: a leaf is the lowest score of a block, and each entry above is the lower of the two below.
    tree: Vec<i64>,
    mark: Mark,
}

impl Follower for Ranking {
    fn mark(&self) -> &Mark {
        &self.mark
    }
}

impl Ranking {
    pub(super) fn bytes(members: usize) -> usize {
        (members + 4 * members / BLOCK + BLOCK) * size_of::<i64>()
    }

    /// Scores the nodes that have changed since the last call.
    pub(super) fn update(&mut self, search: Search<'_>, members: Members<'_>) {
        let Some(changed) = members.fleet.changes(&mut self.mark) else {
            return self.rebuild(search, members);
        };
        for node in changed {
            if let Some(position) = members.position(node.id()) {
                self.set(position, search.score(node));
            }
        }
    }

    /// The nodes that fit, by score and then by id.
    pub(super) fn best_first<'a>(&'a mut self, members: Members<'a>) -> BestFirst<'a> {
        BestFirst { ranking: self, members, given: SmallVec::new() }
    }

    fn rebuild(&mut self, search: Search<'_>, members: Members<'_>) {
        let (is_costly, mut by_state) = (search.is_costly(), HashMap::new());
        let score = |node| match node {
            None => UNFIT,
            Some(node) if !is_costly => search.score(node),
            Some(node) => *by_state
                .entry((node.hardware_class(), node.free()))
                .or_insert_with(|| search.score(node)),
        };
        self.scores.clear();
        self.scores.extend(members.nodes().map(score));
        let leaves = self.scores.len().div_ceil(BLOCK).next_power_of_two();
        self.tree = vec![UNFIT; 2 * leaves];
        for (leaf, block) in self.tree[leaves..].iter_mut().zip(self.scores.chunks(BLOCK)) {
            *leaf = lowest(block);
        }
        for index in (1..leaves).rev() {
            self.tree[index] = self.tree[2 * index].min(self.tree[2 * index + 1]);
        }
    }

    /// The first position with the lowest score, if any node fits.
    fn best(&self) -> Option<usize> {
        let (leaves, lowest) = (self.tree.len() / 2, Some(self.tree[1]).filter(|&s| s != UNFIT)?);
        let mut index = 1;
        while index < leaves {
            index = 2 * index + usize::from(self.tree[2 * index] != lowest);
        }
        ((index - leaves) * BLOCK..self.scores.len())
            .find(|&position| self.scores[position] == lowest)
    }

    fn set(&mut self, position: usize, score: i64) {
        if std::mem::replace(&mut self.scores[position], score) == score {
            return;
        }
        let block = position / BLOCK;
        let mut score = self.scores.chunks(BLOCK).nth(block).map_or(UNFIT, lowest);
        let mut index = self.tree.len() / 2 + block;
        while index > 0 && self.tree[index] != score {
            self.tree[index] = score;
            score = score.min(self.tree[index ^ 1]);
            index /= 2;
        }
    }
}

fn lowest(scores: &[i64]) -> i64 {
    scores.iter().copied().fold(UNFIT, i64::min)
}

/// Hides each node that it has given, and restores them all when it is dropped.
pub(super) struct BestFirst<'a> {
    ranking: &'a mut Ranking,
    members: Members<'a>,
    given: SmallVec<[(usize, i64); 4]>,
}

impl Iterator for BestFirst<'_> {
    type Item = (i64, NodeId);

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(&(position, _)) = self.given.last() {
            self.ranking.set(position, UNFIT);
        }
        let position = self.ranking.best()?;
        let score = self.ranking.scores[position];
        self.given.push((position, score));
        Some((score, self.members.id(position)))
    }
}

impl Drop for BestFirst<'_> {
    fn drop(&mut self) {
        for &(position, score) in &self.given {
            self.ranking.set(position, score);
        }
    }
}
