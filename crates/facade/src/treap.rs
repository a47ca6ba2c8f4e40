//! A sorted set that finds its first key with enough of something, in O(log n) when it can prune.

use std::cmp::Ordering;

use smallvec::SmallVec;

const NONE: usize = usize::MAX;

/// The entries from the root down to some place.
type Path = SmallVec<[usize; 32]>;

/// What a key has to offer.
pub(crate) trait Summary: Clone + PartialEq {
    /// Widens this to the best of both.
    fn absorb(&mut self, other: &Self);

    /// Whether absorbing `other` would change nothing.
    fn covers(&self, other: &Self) -> bool;
}

/// A search tree by key and a heap by a random weight. Each entry sums up those below it.
#[derive(Debug, Clone)]
pub(crate) struct Treap<K, S> {
    entries: Vec<Entry<K>>,
    /// By entry. They lie apart, since the way down to a key reads none of them.
    summaries: Vec<Summaries<S>>,
    vacant: Vec<usize>,
    root: usize,
    seed: u64,
}

#[derive(Debug, Clone)]
struct Entry<K> {
    key: K,
    children: [usize; 2],
    weight: u64,
}

#[derive(Debug, Clone)]
struct Summaries<S> {
    own: S,
    below: S,
}

impl<K, S> Default for Treap<K, S> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            summaries: Vec::new(),
            vacant: Vec::new(),
            root: NONE,
            seed: 0x9e37_79b9_7f4a_7c15,
        }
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
        self.summaries.get(self.root).map(|root| &root.below)
    }

    /// `key` must be new.
    pub(crate) fn insert(&mut self, key: K, summary: S) {
        // Marsaglia's xorshift.
        self.seed ^= self.seed << 13;
        self.seed ^= self.seed >> 7;
        self.seed ^= self.seed << 17;
        let (mut path, mut at, mut side) = (Path::new(), self.root, 0);
        while let Some(entry) = self.entries.get(at).filter(|entry| entry.weight >= self.seed) {
            path.push(at);
            side = usize::from(key > entry.key);
            at = entry.children[side];
        }
        // Near the root a summary seldom changes.
        for &above in path.iter().rev() {
            match &mut self.summaries[above].below {
                below if below.covers(&summary) => break,
                below => below.absorb(&summary),
            }
        }
        let children = self.split(at, &key);
        let below = self.sum_up(&summary, children);
        let (entry, summaries) =
            (Entry { key, children, weight: self.seed }, Summaries { own: summary, below });
        let new = if let Some(vacant) = self.vacant.pop() {
            (self.entries[vacant], self.summaries[vacant]) = (entry, summaries);
            vacant
        } else {
            self.entries.push(entry);
            self.summaries.push(summaries);
            self.entries.len() - 1
        };
        *self.link(&path, side) = new;
    }

    pub(crate) fn remove(&mut self, key: &K) {
        let (mut path, mut at, mut side) = (Path::new(), self.root, 0);
        let children = loop {
            let Some(entry) = self.entries.get(at) else { return };
            let order = key.cmp(&entry.key);
            if order.is_eq() {
                break entry.children;
            }
            path.push(at);
            side = usize::from(order.is_gt());
            at = entry.children[side];
        };
        self.vacant.push(at);
        *self.link(&path, side) = self.join(children);
        for &above in path.iter().rev() {
            let below = self.sum_up(&self.summaries[above].own, self.entries[above].children);
            if below == self.summaries[above].below {
                break;
            }
            self.summaries[above].below = below;
        }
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

    /// Changes every key, in O(n) if their order stays and O(n log n) at worst. No two may become equal.
    pub(crate) fn change_keys(&mut self, mut change: impl FnMut(&mut K))
    where
        K: Clone,
    {
        let positions: Path = self.positions(|_| true).collect();
        positions.iter().for_each(|&at| change(&mut self.entries[at].key));
        if positions.is_sorted_by_key(|&at| &self.entries[at].key) {
            return;
        }
        // The tree keeps its shape, and the keys change places in it.
        let content = |&at: &usize| (self.entries[at].key.clone(), self.summaries[at].own.clone());
        let mut contents: Vec<_> = positions.iter().map(content).collect();
        contents.sort_by(|(one, _), (other, _)| one.cmp(other));
        for (at, (key, own)) in positions.into_iter().zip(contents) {
            (self.entries[at].key, self.summaries[at].own) = (key, own);
        }
        self.sum_up_below(self.root);
    }

    /// Every key with its own summary, in order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &S)> {
        self.positions(|_| true).map(|at| (&self.entries[at].key, &self.summaries[at].own))
    }

    /// The keys whose summaries are `enough`, in order. That must stay true when a summary widens.
    pub(crate) fn filter(&self, enough: impl Fn(&S) -> bool) -> impl Iterator<Item = &K> {
        self.positions(enough).map(|at| &self.entries[at].key)
    }

    /// The positions of the entries whose summaries are `enough`, in the order of their keys.
    fn positions(&self, enough: impl Fn(&S) -> bool) -> impl Iterator<Item = usize> {
        let (mut above, mut at) = (Path::new(), self.root);
        std::iter::from_fn(move || {
            loop {
                while self.summaries.get(at).is_some_and(|summaries| enough(&summaries.below)) {
                    above.push(at);
                    at = self.entries[at].children[0];
                }
                let next = above.pop()?;
                at = self.entries[next].children[1];
                if enough(&self.summaries[next].own) {
                    return Some(next);
                }
            }
        })
    }

    fn sum_up_below(&mut self, at: usize) {
        let Some(&Entry { children, .. }) = self.entries.get(at) else { return };
        for child in children {
            self.sum_up_below(child);
        }
        self.summaries[at].below = self.sum_up(&self.summaries[at].own, children);
    }

    fn find_below(
        &self,
        mut at: usize,
        range: &impl Fn(&K) -> Ordering,
        enough: &mut impl FnMut(&S) -> bool,
    ) -> Option<&K> {
        loop {
            let summaries = self.summaries.get(at).filter(|summaries| enough(&summaries.below))?;
            let entry = &self.entries[at];
            let [left, right] = entry.children;
            at = match range(&entry.key) {
                Ordering::Less => right,
                Ordering::Greater => left,
                Ordering::Equal => match self.find_below(left, range, enough) {
                    Some(found) => return Some(found),
                    None if enough(&summaries.own) => return Some(&entry.key),
                    None => right,
                },
            };
        }
    }

    /// The place on one `side` of the last entry of `path`.
    fn link(&mut self, path: &[usize], side: usize) -> &mut usize {
        match path.last() {
            Some(&parent) => &mut self.entries[parent].children[side],
            None => &mut self.root,
        }
    }

    /// Returns the roots of the keys before `key`, and of those after it.
    fn split(&mut self, at: usize, key: &K) -> [usize; 2] {
        let Some(entry) = self.entries.get(at) else { return [NONE; 2] };
        let side = usize::from(*key > entry.key);
        let mut pair = self.split(entry.children[side], key);
        pair[1 - side] = self.adopt(at, side, pair[1 - side]);
        pair
    }

    /// Undoes a split, and returns the root.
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
        self.summaries[parent].below =
            self.sum_up(&self.summaries[parent].own, self.entries[parent].children);
        parent
    }

    #[inline]
    fn sum_up(&self, own: &S, children: [usize; 2]) -> S {
        let mut below = own.clone();
        for child in children.iter().filter_map(|&at| self.summaries.get(at)) {
            below.absorb(&child.below);
        }
        below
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

        fn covers(&self, other: &Self) -> bool {
            self >= other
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
                if wanted % 16 == 0 {
                    treap.change_keys(|key| *key ^= low);
                    model = model.into_iter().map(|(key, amount)| (key ^ low, amount)).collect();
                    prop_assert!(treap.iter().eq(&model));
                }
                let (low, high) = (low.min(high), low.max(high));
                let found = treap.find(|key| key.cmp(key.clamp(&low, &high)), |&most| most >= wanted);
                let scanned = model.range(low..=high).find(|(_, amount)| **amount >= wanted);
                prop_assert_eq!(found, scanned.map(|(key, _)| key));
                prop_assert!(treap.filter(|&most| most >= wanted).eq(model.keys().filter(|key| model[key] >= wanted)));
                prop_assert_eq!((treap.first(), treap.summary()), (model.keys().next(), model.values().max()));
            }
        }
    }
}
