//! Jobs in order of rank.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::queue::job::JobKey;
use crate::queue::rank::Rank;

/// The first job lies outside the tree, because it is read most, and because many of these never have a second.
#[derive(Debug, Clone, Default, PartialEq)]
pub(in crate::queue) struct ByRank {
    first: Option<(Rank, JobKey)>,
    rest: BTreeMap<Rank, JobKey>,
}

impl ByRank {
    #[inline]
    pub(in crate::queue) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.len()
    }

    #[inline]
    pub(in crate::queue) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    #[inline]
    pub(in crate::queue) fn first(&self) -> Option<(&Rank, JobKey)> {
        self.first.as_ref().map(|(rank, key)| (rank, *key))
    }

    #[inline]
    pub(in crate::queue) fn last(&self) -> Option<&Rank> {
        self.rest.last_key_value().map(|(rank, _)| rank).or(self.first().map(|(rank, _)| rank))
    }

    pub(in crate::queue) fn iter(&self) -> impl Iterator<Item = (&Rank, JobKey)> {
        self.first().into_iter().chain(self.rest.iter().map(|(rank, &key)| (rank, key)))
    }

    pub(in crate::queue) fn keys(&self) -> impl Iterator<Item = JobKey> {
        self.iter().map(|(_, key)| key)
    }

    /// The jobs at `rank` and behind it.
    #[inline]
    pub(in crate::queue) fn from(&self, rank: &Rank) -> impl Iterator<Item = (&Rank, JobKey)> {
        let rest = std::iter::once(rank).flat_map(|rank| self.rest.range(rank..));
        self.first()
            .filter(|&(first, _)| first >= rank)
            .into_iter()
            .chain(rest.map(|(rank, &key)| (rank, key)))
    }

    /// The first job behind `rank`.
    #[inline]
    pub(in crate::queue) fn after(&self, rank: &Rank) -> Option<(&Rank, JobKey)> {
        self.first().filter(|&(first, _)| first > rank).or_else(|| {
            let (next, &key) = self.rest.range((Bound::Excluded(rank), Bound::Unbounded)).next()?;
            Some((next, key))
        })
    }

    #[inline]
    pub(in crate::queue) fn insert(&mut self, rank: Rank, key: JobKey) {
        let (rank, key) = match &mut self.first {
            None => return self.first = Some((rank, key)),
            Some(first) if rank < first.0 => std::mem::replace(first, (rank, key)),
            Some(_) => (rank, key),
        };
        self.rest.insert(rank, key);
    }

    #[inline]
    pub(in crate::queue) fn remove(&mut self, rank: &Rank) {
        if self.first.as_ref().is_some_and(|(first, _)| first == rank) {
            self.first = if self.rest.is_empty() { None } else { self.rest.pop_first() };
        } else {
            self.rest.remove(rank);
        }
    }

    /// Takes in the jobs' new ranks, in O(n) if few have changed places.
    pub(in crate::queue) fn rank_again(&mut self, rank_of: impl Fn(JobKey) -> Rank) {
        self.rest = self.keys().map(|key| (rank_of(key), key)).collect();
        self.first = self.rest.pop_first();
    }
}
