//! A sorted set that finds its first key with enough of something, in O(log n) when it can prune.

use std::cmp::Ordering;

const NONE: usize = usize::MAX;

/// What a key has to offer.
pub(crate) trait Summary: Clone + PartialEq {
    /// Widens this to the best of both.
    fn absorb(&mut self, other: &Self);
}

/// A search tree by key and a heap by a random weight. Each entry sums up those below it.
#[derive(Debug, Clone)]
pub(crate) struct Treap<K, S> {
    entries: Vec<Entry<K, S>>,
    vacant: Vec<usize>,
    root: usize,
    seed: u64,
}

#[derive(Debug, Clone)]
struct Entry<K, S> {
    key: K,
    own: S,
    below: S,
    children: [usize; 2],
    weight: u64,
}

impl<K, S> Default for Treap<K, S> {
    fn default() -> Self {
        Self { entries: Vec::new(), vacant: Vec::new(), root: NONE, seed: 0x9e37_79b9_7f4a_7c15 }
    }
}

impl<K: Ord, S: Summary> Treap<K, S> {
    pub(crate) fn first(&self) -> Option<&K> {
        let mut entry = self.entries.get(self.root)?;
        while let Some(left) = self.entries.get(entry.children[0]) {
            entry = left;
        }
        Some(&entry.key)
    }

    /// The summary of all keys.
    pub(crate) fn summary(&self) -> Option<&S> {
        self.entries.get(self.root).map(|root| &root.below)
    }

    /// `key` must be new.
    pub(crate) fn insert(&mut self, key: K, summary: S) {
        // Marsaglia's xorshift.
        self.seed ^= self.seed << 13;
        self.seed ^= self.seed >> 7;
        self.seed ^= self.seed << 17;
        let (below, weight) = (summary.clone(), self.seed);
        let entry = Entry { key, own: summary, below, children: [NONE; 2], weight };
        let new = self.vacant.pop().unwrap_or(self.entries.len());
        match self.entries.get_mut(new) {
            Some(old) => *old = entry,
            None => self.entries.push(entry),
        }
        self.root = self.insert_below(self.root, new);
    }

    pub(crate) fn remove(&mut self, key: &K) {
        self.root = self.remove_below(self.root, key).0;
    }

    /// The first key that `range` calls `Equal` and whose summary is `enough`. `range` says whether a key
    /// lies before, in or after it, and `enough` must stay true when a summary widens.
    pub(crate) fn find(
        &self,
        range: impl Fn(&K) -> Ordering,
        mut enough: impl FnMut(&S) -> bool,
    ) -> Option<&K> {
        self.find_below(self.root, &range, &mut enough)
    }

    fn find_below(
        &self,
        mut at: usize,
        range: &impl Fn(&K) -> Ordering,
        enough: &mut impl FnMut(&S) -> bool,
    ) -> Option<&K> {
        loop {
            let entry = self.entries.get(at).filter(|entry| enough(&entry.below))?;
            let [left, right] = entry.children;
            at = match range(&entry.key) {
                Ordering::Less => right,
                Ordering::Greater => left,
                Ordering::Equal => match self.find_below(left, range, enough) {
                    Some(found) => return Some(found),
                    None if enough(&entry.own) => return Some(&entry.key),
                    None => right,
                },
            };
        }
    }

    /// Returns the subtree's root, as the next two do.
    fn insert_below(&mut self, at: usize, new: usize) -> usize {
        if at == NONE {
            return new;
        }
        let [entry, added] = self.entries.get_disjoint_mut([at, new]).expect("one is in no tree");
        entry.below.absorb(&added.own);
        let side = usize::from(added.key > entry.key);
        let child = self.insert_below(self.entries[at].children[side], new);
        if self.entries[child].weight <= self.entries[at].weight {
            self.entries[at].children[side] = child;
            return at;
        }
        self.adopt(at, side, self.entries[child].children[1 - side]);
        self.adopt(child, 1 - side, at)
    }

    /// Also returns whether its summary may have changed, which near the root it seldom has.
    fn remove_below(&mut self, at: usize, key: &K) -> (usize, bool) {
        let Some(entry) = self.entries.get(at) else { return (NONE, false) };
        let children = entry.children;
        let side = match key.cmp(&entry.key) {
            Ordering::Less => 0,
            Ordering::Greater => 1,
            Ordering::Equal => {
                self.vacant.push(at);
                return (self.join(children), true);
            }
        };
        let (child, has_changed) = self.remove_below(children[side], key);
        if !has_changed {
            return (at, false);
        }
        let old = self.entries[at].below.clone();
        (self.adopt(at, side, child), self.entries[at].below != old)
    }

    fn join(&mut self, mut pair: [usize; 2]) -> usize {
        let [Some(left), Some(right)] = pair.map(|at| self.entries.get(at)) else {
            return pair[0].min(pair[1]);
        };
        let side = usize::from(right.weight > left.weight);
        let top = pair[side];
        pair[side] = self.entries[top].children[1 - side];
        let child = self.join(pair);
        self.adopt(top, 1 - side, child)
    }

    /// Sets a child of `parent` and sums it up again. Returns `parent`.
    fn adopt(&mut self, parent: usize, side: usize, child: usize) -> usize {
        self.entries[parent].children[side] = child;
        let entry = &self.entries[parent];
        let mut below = entry.own.clone();
        for child in entry.children.iter().filter_map(|&at| self.entries.get(at)) {
            below.absorb(&child.below);
        }
        self.entries[parent].below = below;
        parent
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    impl Summary for u8 {
        fn absorb(&mut self, other: &Self) {
            *self = *other.max(self);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(50)
        })]

        #[test]
        fn it_finds_what_a_scan_finds(steps in prop::collection::vec(any::<[u8; 5]>(), 0..400)) {
            let (mut treap, mut model) = (Treap::default(), BTreeMap::new());
            for [key, amount, low, high, wanted] in steps {
                treap.remove(&key);
                if model.remove(&key).is_none() {
                    model.insert(key, amount);
                    treap.insert(key, amount);
                }
                let (low, high) = (low.min(high), low.max(high));
                let found = treap.find(|key| key.cmp(key.clamp(&low, &high)), |&most| most >= wanted);
                let scanned = model.range(low..=high).find(|(_, amount)| **amount >= wanted);
                prop_assert_eq!(found, scanned.map(|(key, _)| key));
                prop_assert_eq!((treap.first(), treap.summary()), (model.keys().next(), model.values().max()));
            }
        }
    }
}
