//! Where each of a job's tasks stands.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use super::message::OfferId;
use crate::NodeId;

/// An offer, and the node that made it.
pub(super) type Place = (NodeId, OfferId);

/// A task that has finished, been cancelled or failed for good is in none of these.
#[derive(Debug, Clone, Default)]
pub(super) struct Tasks {
    /// Those that have never been bound, unless they are in `skipped`.
    fresh: Range<u32>,
    /// Those of `fresh` that were cancelled.
    skipped: BTreeSet<u32>,
    /// Those that were bound, and wait again.
    returned: BTreeSet<u32>,
    bound: BTreeMap<u32, Place>,
    /// Where each has failed. A count would not do, since the news of one failure can come twice.
    failures: BTreeMap<u32, BTreeSet<Place>>,
    /// Those that have failed for good, until the caller has heard.
    given_up: VecDeque<u32>,
}

/// Where a task stood when it was cancelled.
pub(super) enum Cancelled {
    Waiting,
    Bound(Place),
}

impl Tasks {
    pub(super) fn new(count: u32) -> Self {
        Self { fresh: 0..count, ..Self::default() }
    }

    pub(super) fn add(&mut self, count: u32) -> Option<Range<u32>> {
        let added = self.fresh.end..self.fresh.end.checked_add(count)?;
        self.fresh.end = added.end;
        Some(added)
    }

    pub(super) fn unbound(&self) -> u32 {
        (self.fresh.len() - self.skipped.len() + self.returned.len()).try_into().unwrap_or(u32::MAX)
    }

    pub(super) fn is_bound(&self, task: u32) -> bool {
        self.bound.contains_key(&task)
    }

    /// Binds the next task that waits.
    pub(super) fn bind(&mut self, place: Place) -> Option<u32> {
        let task = self
            .returned
            .pop_first()
            .or_else(|| self.fresh.find(|task| !self.skipped.remove(task)))?;
        self.bound.insert(task, place);
        Some(task)
    }

    /// Has a task that was bound wait again, unless it has been cancelled.
    pub(super) fn unbind(&mut self, task: u32) {
        if self.bound.remove(&task).is_some() {
            self.returned.insert(task);
        }
    }

    /// Ends a task that was bound, and returns whether it had not been cancelled.
    pub(super) fn finish(&mut self, task: u32) -> bool {
        self.failures.remove(&task);
        self.bound.remove(&task).is_some()
    }

    /// Counts a failure against a task that was bound, unless it has been cancelled.
    pub(super) fn fail(&mut self, task: u32, retries: u32) {
        let Some(place) = self.bound.remove(&task) else { return };
        let failures = self.failures.entry(task).or_default();
        failures.insert(place);
        if failures.len() > retries as usize {
            self.failures.remove(&task);
            self.given_up.push_back(task);
        } else {
            self.returned.insert(task);
        }
    }

    /// Returns `None` if the task has ended, or there is no such task.
    pub(super) fn cancel(&mut self, task: u32) -> Option<Cancelled> {
        self.failures.remove(&task);
        let waited = self.returned.remove(&task)
            || (self.fresh.contains(&task) && self.skipped.insert(task));
        if waited {
            Some(Cancelled::Waiting)
        } else {
            self.bound.remove(&task).map(Cancelled::Bound)
        }
    }

    pub(super) fn poll_failed(&mut self) -> Option<u32> {
        self.given_up.pop_front()
    }
}
