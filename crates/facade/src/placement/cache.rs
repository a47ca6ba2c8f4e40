//! What a placement remembers between decisions, within a bound on memory.

use std::hash::Hash;

use hashbrown::HashMap;

use crate::journal::Mark;
use crate::node::Fleet;

const MOST_BYTES: usize = 256 << 20;

/// So many outdated indexes may be kept beyond as many as are up to date.
const SPARE: usize = 8;

/// An index that catches up on the changes to the nodes.
pub(super) trait Follower: Default {
    fn mark(&self) -> &Mark;
}

/// Indexes by key. Those that would have to be built afresh are dropped from time to time, and when the rest grow too
/// large, the half that has gone unused for longest.
#[derive(Debug, Clone)]
pub(super) struct Cache<K, V> {
    entries: HashMap<K, Entry<V>>,
    bytes: usize,
    uses: u64,
    /// How many were left when the outdated were last dropped.
    kept: usize,
}

#[derive(Debug, Clone, Default)]
struct Entry<V> {
    index: V,
    bytes: usize,
    last_use: u64,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::new(), bytes: 0, uses: 0, kept: 0 }
    }
}

impl<K: Eq + Hash, V: Follower> Cache<K, V> {
    /// The index for `key`, which will take about so many `bytes`.
    pub(super) fn get(&mut self, key: K, bytes: usize, fleet: &Fleet) -> &mut V {
        if self.entries.len() > 2 * self.kept + SPARE {
            self.retain(|entry| fleet.remembers(entry.index.mark()));
        }
        if self.bytes > MOST_BYTES && self.entries.len() > 1 {
            let mut uses: Vec<_> = self.entries.values().map(|entry| entry.last_use).collect();
            let median = *uses.select_nth_unstable(self.entries.len() / 2).1;
            self.retain(|entry| entry.last_use >= median);
        }
        let entry = self.entries.entry(key).or_default();
        self.uses += 1;
        self.bytes = self.bytes - entry.bytes + bytes;
        (entry.bytes, entry.last_use) = (bytes, self.uses);
        &mut entry.index
    }

    fn retain(&mut self, keeps: impl Fn(&Entry<V>) -> bool) {
        self.entries.retain(|_, entry| keeps(entry));
        self.bytes = self.entries.values().map(|entry| entry.bytes).sum();
        self.kept = self.entries.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Counter(u32, Mark);

    impl Follower for Counter {
        fn mark(&self) -> &Mark {
            &self.1
        }
    }

    #[test]
    fn what_is_in_use_outlives_a_stream_of_strangers() {
        let (mut cache, fleet) = (Cache::<u32, Counter>::default(), Fleet::default());
        for stranger in 1..100 {
            for key in [0, stranger] {
                let Counter(uses, mark) = cache.get(key, MOST_BYTES / 8, &fleet);
                *uses += 1;
                fleet.changes(mark);
            }
            assert!(cache.entries.len() <= 9);
        }
        assert_eq!(cache.get(0, 0, &fleet).0, 99);
    }
}
