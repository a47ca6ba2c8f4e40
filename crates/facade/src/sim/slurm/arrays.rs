//! Only the first waiting tasks of a job array are looked at, so that it cannot fill the scheduler's depth.

use std::collections::VecDeque;

use hashbrown::HashMap;

use crate::request::JobId;

#[derive(Debug)]
pub(super) struct Arrays {
    depth: u32,
    /// How many of each one's waiting tasks are looked at, and the rest.
    arrays: HashMap<u64, (u32, VecDeque<JobId>)>,
}

impl Arrays {
    pub(super) fn new(depth: u32) -> Self {
        Self { depth: depth.max(1), arrays: HashMap::new() }
    }

    /// Returns whether the task is among the first.
    pub(super) fn add(&mut self, array: u64, task: JobId) -> bool {
        let (first, rest) = self.arrays.entry(array).or_default();
        let is_first = *first < self.depth;
        *first += u32::from(is_first);
        rest.extend((!is_first).then_some(task));
        is_first
    }

    /// One of the first no longer waits. Returns the task that takes its place.
    pub(super) fn next(&mut self, array: u64) -> Option<JobId> {
        let (first, rest) = self.arrays.get_mut(&array)?;
        let next = rest.pop_front();
        *first -= u32::from(next.is_none());
        if *first == 0 {
            self.arrays.remove(&array);
        }
        next
    }
}
