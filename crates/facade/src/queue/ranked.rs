//! Waiting jobs in order, any of which can be found by its id.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::waiting::{Rank, Waiting};
use crate::request::JobId;

#[derive(Debug, Clone, Default)]
pub(super) struct Ranked {
    order: BTreeMap<Rank, JobId>,
    jobs: HashMap<JobId, Waiting>,
}

impl Ranked {
    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub(super) fn get(&self, id: JobId) -> Option<&Waiting> {
        self.jobs.get(&id)
    }

    pub(super) fn front(&self) -> Option<&Waiting> {
        self.get(*self.order.first_key_value()?.1)
    }

    /// In order.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Waiting> {
        self.order.values().map(|id| &self.jobs[id])
    }

    /// In no order. Their ranks must stay as they are.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Waiting> {
        self.jobs.values_mut()
    }

    /// Its id must be new.
    pub(super) fn push(&mut self, job: Waiting) {
        self.order.insert(job.rank.clone(), job.request.job());
        self.jobs.insert(job.request.job(), job);
    }

    pub(super) fn pop_front(&mut self) -> Option<Waiting> {
        self.jobs.remove(&self.order.pop_first()?.1)
    }

    pub(super) fn remove(&mut self, id: JobId) -> Option<Waiting> {
        self.jobs.remove(&id).inspect(|job| {
            self.order.remove(&job.rank);
        })
    }

    /// Takes out every job, in order.
    pub(super) fn drain(&mut self) -> Vec<Waiting> {
        std::iter::from_fn(|| self.pop_front()).collect()
    }
}
