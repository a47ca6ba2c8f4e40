//! Values under small numbers that are used again.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

/// Gives out the lowest free number and trims its end, so its size follows the highest number in
/// use. The `slab` crate reuses the latest number instead, and so stays at its peak.
#[derive(Clone)]
pub(crate) struct Slab<T> {
    entries: Vec<Option<T>>,
    free: BTreeSet<usize>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), free: BTreeSet::new() }
    }
}

impl<T> Slab<T> {
    /// One more than the highest number in use.
    pub(crate) fn end(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        self.entries.get(index)?.as_ref()
    }

    /// Puts a number in use, with no value yet.
    pub(crate) fn reserve(&mut self) -> usize {
        self.free.pop_first().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() - 1
        })
    }

    /// Puts a chosen number in use, with no value yet, and returns whether it was free.
    pub(crate) fn reserve_at(&mut self, index: usize) -> bool {
        if index < self.end() {
            return self.free.remove(&index);
        }
        self.free.extend(self.end()..index);
        self.entries.resize_with(index + 1, || None);
        true
    }

    /// The place of a number that is in use.
    pub(crate) fn entry(&mut self, index: usize) -> &mut Option<T> {
        &mut self.entries[index]
    }

    pub(crate) fn insert(&mut self, value: T) -> usize {
        let index = self.reserve();
        self.entries[index] = Some(value);
        index
    }

    /// Frees a number that is in use, and returns its value.
    pub(crate) fn remove(&mut self, index: usize) -> Option<T> {
        let value = self.entries[index].take();
        self.free.insert(index);
        let mut end = self.end();
        while end > 0 && self.free.remove(&(end - 1)) {
            end -= 1;
        }
        truncate(&mut self.entries, end);
        value
    }
}

impl<T> Index<usize> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        self.get(index).expect("only numbers with a value are kept")
    }
}

impl<T> IndexMut<usize> for Slab<T> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        self.entry(index).as_mut().expect("only numbers with a value are kept")
    }
}

/// Whether a collection should shrink to twice its length. The gap keeps the cost amortised O(1).
pub(crate) fn is_oversized(len: usize, capacity: usize) -> bool {
    capacity > 4 * len.max(4)
}

/// Cuts `values` to at most `len`, and gives back memory that is mostly unused.
pub(crate) fn truncate<T>(values: &mut Vec<T>, len: usize) {
    values.truncate(len);
    if is_oversized(len, values.capacity()) {
        values.shrink_to(2 * len);
    }
}
