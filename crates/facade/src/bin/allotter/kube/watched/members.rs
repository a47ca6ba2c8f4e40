//! An index from keys to the things that have them.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

pub(super) struct Members<K, M>(HashMap<K, BTreeSet<M>>);

impl<K, M> Default for Members<K, M> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Clone + Eq + Hash, M: Ord> Members<K, M> {
    /// The keys that have members.
    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub(super) fn of(&self, key: &K) -> impl Iterator<Item = &M> + Clone + use<'_, K, M> {
        self.0.get(key).into_iter().flatten()
    }

    pub(super) fn set(&mut self, key: &K, member: M, is_member: bool) {
        if is_member {
            self.0.entry(key.clone()).or_default().insert(member);
        } else if self
            .0
            .get_mut(key)
            .is_some_and(|members| members.remove(&member) && members.is_empty())
        {
            self.0.remove(key);
        }
    }
}
