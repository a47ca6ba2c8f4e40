//! Values that many jobs share, each kept once.

use std::hash::Hash;

use hashbrown::HashMap;

/// The default value has id 0.
#[derive(Debug, Clone)]
pub(super) struct Interner<T> {
    values: Vec<T>,
    ids: HashMap<T, u32>,
}

impl<T: Clone + Default + Eq + Hash> Interner<T> {
    pub(super) fn new() -> Self {
        Self { values: vec![T::default()], ids: [(T::default(), 0)].into_iter().collect() }
    }

    pub(super) fn intern(&mut self, value: T) -> u32 {
        *self.ids.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            u32::try_from(self.values.len() - 1).expect("a file has fewer lines")
        })
    }

    /// By id.
    pub(super) fn values(&self) -> &[T] {
        &self.values
    }
}
