//! Awaited jobs that are not played, and are taken to have ended.

use allotter::sim::Job;
use hashbrown::HashMap;

/// By the id that they are awaited under.
#[derive(Debug, Clone, Default)]
pub(super) struct CutParents(HashMap<String, Count>);

/// Of the jobs that have one id, how many are cut, and how many there are in all.
#[derive(Debug, Clone, Copy)]
struct Count {
    cut: u32,
    all: u32,
}

impl CutParents {
    /// Notes that `job` is not played.
    pub(super) fn add(&mut self, job: &Job) {
        if let Some((id, all)) = job.awaited() {
            self.0.entry_ref(id).or_insert(Count { cut: 0, all }).cut += 1;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has_parent_of(&self, job: &Job) -> bool {
        job.after().any(|id| self.0.contains_key(id))
    }

    /// `job`, as it is played without them.
    #[inline]
    pub(super) fn apply(&self, mut job: Job) -> Job {
        if self.is_empty() {
            return job;
        }
        let is_gone = |id: &str| self.0.get(id).is_some_and(|count| count.cut == count.all);
        if job.after().any(is_gone) {
            let left: Vec<_> = job.after().filter(|id| !is_gone(id)).map(str::to_owned).collect();
            job = job.with_after(left);
        }
        match job.awaited().and_then(|(id, _)| self.0.get_key_value(id)) {
            Some((id, count)) => job.awaited_as(id.as_str(), count.all - count.cut),
            None => job,
        }
    }
}
