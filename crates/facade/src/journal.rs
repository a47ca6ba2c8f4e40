//! The latest changes to something, from which an index of it catches up.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

/// An index that has fallen further behind than it reaches is cheaper to rebuild than to update.
#[derive(Debug)]
pub(crate) struct Journal<T> {
    /// Only its address matters: it tells this history from every other.
    identity: Arc<()>,
    changes: VecDeque<T>,
    total: u64,
    restarts: u64,
}

/// A point in a journal's history.
#[derive(Debug, Clone, Default)]
pub(crate) struct Mark {
    identity: Option<Arc<()>>,
    total: u64,
    restarts: u64,
}

impl<T: Copy> Journal<T> {
    /// Keeps about the latest `most` changes. Returns this one's number.
    pub(crate) fn record(&mut self, change: T, most: usize) -> u64 {
        if self.changes.len() >= most {
            self.changes.pop_front();
        }
        self.changes.push_back(change);
        self.total += 1;
        self.total
    }

    /// Makes every index start over.
    pub(crate) fn restart(&mut self) {
        self.restarts += 1;
    }

    /// The changes since `mark` with their numbers, or `None` if they are not known. Moves `mark` to the present.
    pub(crate) fn since(
        &self,
        mark: &mut Mark,
    ) -> Option<impl Iterator<Item = (T, u64)> + use<'_, T>> {
        let has_restarted = std::mem::replace(&mut mark.restarts, self.restarts) != self.restarts;
        self.since_despite_restarts(mark).filter(|_| !has_restarted)
    }

    /// Like [`Self::since`], for a reader that keeps nothing which a [restart](Self::restart) outdates.
    pub(crate) fn since_despite_restarts(
        &self,
        mark: &mut Mark,
    ) -> Option<impl Iterator<Item = (T, u64)> + use<'_, T>> {
        let since = std::mem::replace(&mut mark.total, self.total);
        if !mark.identity.as_ref().is_some_and(|identity| Arc::ptr_eq(identity, &self.identity)) {
            mark.identity = Some(self.identity.clone());
            return None;
        }
        let first = self.changes.len().checked_sub(usize::try_from(self.total - since).ok()?)?;
        Some(self.changes.range(first..).copied().zip(since + 1..))
    }
}

/// Stands for a sequence of changes. Unlike a [`Mark`], it holds for a copy, and unlike a count, it tells two
/// histories apart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Digest(u64);

impl Digest {
    pub(crate) fn add(&mut self, change: impl Hash) {
        self.0 = BuildHasherDefault::<DefaultHasher>::new().hash_one((self.0, change));
    }
}

impl Mark {
    /// Passes over the next change, which the index has already taken in.
    pub(crate) fn skip_one(&mut self) {
        self.total += 1;
    }
}

impl<T> Default for Journal<T> {
    fn default() -> Self {
        Self { identity: Arc::default(), changes: VecDeque::new(), total: 0, restarts: 0 }
    }
}

/// A copy starts a history of its own.
impl<T> Clone for Journal<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// How a state was reached is no part of it.
impl<T> PartialEq for Journal<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
