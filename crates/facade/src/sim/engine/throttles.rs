//! Job arrays of which only so many tasks may run at once.
//!
//! Each task needs a *slot*, which it keeps while it waits for room and while it runs. The others are held as if for a parent, so that
//! a throttle which the user chose does not count as waiting.

use std::collections::VecDeque;

use hashbrown::HashMap;

use super::JobKey;
use crate::sim::Job;

#[derive(Debug, Default)]
pub(super) struct Throttles(HashMap<u64, Array>);

#[derive(Debug, Default)]
struct Array {
    slots_taken: u32,
    /// The tasks that have no slot, in order of arrival.
    held: VecDeque<JobKey>,
}

impl Throttles {
    /// Returns whether the job must wait for a slot.
    pub(super) fn enter(&mut self, key: JobKey, job: &Job) -> bool {
        let Some((array, slots)) = job.throttle() else { return false };
        let array = self.0.entry(array).or_default();
        let must_wait = array.slots_taken >= slots && !job.is_in_place();
        if must_wait {
            array.held.push_back(key);
        } else {
            array.slots_taken += 1;
        }
        must_wait
    }

    /// Forgets a job that is over. Returns the one that gets its slot.
    pub(super) fn leave(&mut self, key: JobKey, job: &Job) -> Option<JobKey> {
        let (number, slots) = job.throttle()?;
        let array = self.0.get_mut(&number)?;
        if job.ready_time().is_none()
            && let Some(position) = array.held.iter().position(|&held| held == key)
        {
            array.held.remove(position);
            return None;
        }
        let next = (array.slots_taken <= slots).then(|| array.held.pop_front()).flatten();
        array.slots_taken -= u32::from(next.is_none());
        if array.slots_taken == 0 {
            self.0.remove(&number);
        }
        next
    }
}
