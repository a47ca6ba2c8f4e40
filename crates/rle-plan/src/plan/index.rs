//! Finding the intervals that reach into a range.

use std::collections::BTreeMap;

use resource_types::{Span, Time};

use crate::ReservationId;

/// A position, and what tells apart the runs that share it.
pub(super) type Key = (i64, ReservationId, Time);

/// Intervals sorted by their start, apart for each order of length. Those that reach a point
/// start at most their class's length before it, so a few long ones do not slow every search.
#[derive(Debug, Clone)]
pub(super) struct Index<T> {
    /// By the length that none in the class exceeds.
    classes: BTreeMap<u64, BTreeMap<Key, T>>,
}

impl<T> Index<T> {
    pub(super) fn new() -> Self {
        Self { classes: BTreeMap::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.classes.values().map(BTreeMap::len).sum()
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.classes.values().flat_map(BTreeMap::values)
    }

    pub(super) fn insert(&mut self, key: Key, length: Span, value: T) {
        self.classes.entry(class(length)).or_default().insert(key, value);
    }

    pub(super) fn remove(&mut self, key: Key, length: Span) -> Option<T> {
        let entries = self.classes.get_mut(&class(length))?;
        let value = entries.remove(&key);
        if entries.is_empty() {
            self.classes.remove(&class(length));
        }
        value
    }

    /// Lists, class by class, the entries at the positions `from..=to` that `ranges` gives for the
    /// class's length.
    pub(super) fn within<R: IntoIterator<Item = (i64, i64)>>(
        &self,
        ranges: impl Fn(u64) -> R,
    ) -> impl Iterator<Item = (&Key, &T)> {
        self.classes.iter().flat_map(move |(&length, entries)| {
            ranges(length).into_iter().flat_map(move |(from, to)| {
                entries.range(lowest_key(from)..).take_while(move |(key, _)| key.0 <= to)
            })
        })
    }

    /// The lowest position from `from` on.
    pub(super) fn next(&self, from: i64) -> Option<i64> {
        let firsts =
            self.classes.values().filter_map(|class| class.range(lowest_key(from)..).next());
        firsts.map(|(key, _)| key.0).min()
    }
}

fn class(length: Span) -> u64 {
    length.as_millis().checked_next_power_of_two().unwrap_or(u64::MAX)
}

fn lowest_key(position: i64) -> Key {
    (position, ReservationId(0), Time::MIN)
}
