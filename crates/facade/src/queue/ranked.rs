//! Waiting jobs in order, any of which can be found by its id.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::waiting::{Rank, Waiting};
use crate::request::JobId;

#[derive(Debug, Clone, Default)]
pub(super) struct Ranked {
    /// A job that has come to no others, as most arrivals do. It needs no order and no index.
    only: Option<Waiting>,
    order: BTreeMap<Rank, JobId>,
    jobs: HashMap<JobId, Waiting>,
}

impl Ranked {
    #[inline]
    pub(super) fn len(&self) -> usize {
        usize::from(self.only.is_some()) + self.jobs.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub(super) fn get(&self, id: JobId) -> Option<&Waiting> {
        self.only.as_ref().filter(|only| only.request.job() == id).or_else(|| self.jobs.get(&id))
    }

    #[inline]
    pub(super) fn front(&self) -> Option<&Waiting> {
        self.only.as_ref().or_else(|| self.jobs.get(self.order.first_key_value()?.1))
    }

    /// In order.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Waiting> {
        self.only.iter().chain(self.order.values().map(|id| &self.jobs[id]))
    }

    /// In no order. Their ranks must stay as they are.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Waiting> {
        self.only.iter_mut().chain(self.jobs.values_mut())
    }

    /// Its id must be new.
    #[inline]
    pub(super) fn push(&mut self, job: Waiting) {
        if self.is_empty() {
            self.only = Some(job);
            return;
        }
        if let Some(only) = self.only.take() {
            self.insert(only);
        }
        self.insert(job);
    }

    #[inline]
    pub(super) fn pop_front(&mut self) -> Option<Waiting> {
        if self.jobs.is_empty() {
            self.only.take()
        } else {
            self.jobs.remove(&self.order.pop_first()?.1)
        }
    }

    pub(super) fn remove(&mut self, id: JobId) -> Option<Waiting> {
        self.only.take_if(|only| only.request.job() == id).or_else(|| {
            self.jobs.remove(&id).inspect(|job| {
                self.order.remove(&job.rank);
            })
        })
    }

    /// Takes out every job, in order.
    pub(super) fn drain(&mut self) -> Vec<Waiting> {
        std::iter::from_fn(|| self.pop_front()).collect()
    }

    fn insert(&mut self, job: Waiting) {
        self.order.insert(job.rank.clone(), job.request.job());
        self.jobs.insert(job.request.job(), job);
    }
}
