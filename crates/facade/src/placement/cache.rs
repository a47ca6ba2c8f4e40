//! What a placement remembers between decisions, within a bound on memory.

use std::hash::Hash;

use hashbrown::HashMap;

const MOST_BYTES: usize = 256 << 20;

/// Indexes by key. When they grow too large, the half that has gone unused for longest is dropped.
#[derive(Debug, Clone)]
pub(super) struct Cache<K, V> {
    entries: HashMap<K, Entry<V>>,
    bytes: usize,
    uses: u64,
}

#[derive(Debug, Clone, Default)]
struct Entry<V> {
    index: V,
    bytes: usize,
    last_use: u64,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::new(), bytes: 0, uses: 0 }
    }
}

impl<K: Eq + Hash, V: Default> Cache<K, V> {
    /// The index for `key`, which will take about so many `bytes`.
    pub(super) fn get(&mut self, key: K, bytes: usize) -> &mut V {
        if self.bytes > MOST_BYTES && self.entries.len() > 1 {
            let mut uses: Vec<_> = self.entries.values().map(|entry| entry.last_use).collect();
            let median = *uses.select_nth_unstable(self.entries.len() / 2).1;
            self.entries.retain(|_, entry| entry.last_use >= median);
            self.bytes = self.entries.values().map(|entry| entry.bytes).sum();
        }
        let entry = self.entries.entry(key).or_default();
        self.uses += 1;
        self.bytes = self.bytes - entry.bytes + bytes;
        (entry.bytes, entry.last_use) = (bytes, self.uses);
        &mut entry.index
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_use_outlives_a_stream_of_strangers() {
        let mut cache = Cache::<u32, u32>::default();
        for stranger in 1..100 {
            *cache.get(0, MOST_BYTES / 8) += 1;
            cache.get(stranger, MOST_BYTES / 8);
            assert!(cache.entries.len() <= 9);
        }
        assert_eq!(*cache.get(0, 0), 99);
    }
}
