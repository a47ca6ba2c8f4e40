//! Requests in queue order.

use std::cmp::Ordering;
use std::collections::VecDeque;

use resource_types::Time;

use super::pass::Pass;
use crate::request::{JobId, Request};

#[derive(Debug, Clone)]
pub(super) struct Waiting {
    pub(super) request: Request,
    /// The start that conservative backfilling has promised.
    pub(super) booked: Option<Time>,
}

pub(super) type Order = dyn Fn(&Request, &Request) -> Ordering + Send + Sync;

/// Lowest first, and among equals the first to arrive.
#[derive(Debug, Clone, Default)]
pub(super) struct Line {
    pub(super) waiting: VecDeque<Waiting>,
    /// So many from the front could not start at this revision of the cluster.
    seen: (usize, u64),
}

impl Line {
    pub(super) fn push(&mut self, request: Request, order: &Order) {
        let is_ahead = |other: &Waiting| order(&other.request, &request).is_le();
        if self.waiting.back().is_none_or(is_ahead) {
            self.waiting.push_back(Waiting { request, booked: None });
        } else {
            self.seen.0 = 0;
            let position = self.waiting.partition_point(is_ahead);
            self.waiting.insert(position, Waiting { request, booked: None });
        }
    }

    pub(super) fn sort(&mut self, order: &Order) {
        self.seen.0 = 0;
        self.waiting.make_contiguous().sort_by(|a, b| order(&a.request, &b.request));
    }

    pub(super) fn position(&self, job: JobId) -> Option<usize> {
        self.waiting.iter().position(|waiting| waiting.request.job() == job)
    }

    pub(super) fn take(&mut self, position: usize) -> Option<Request> {
        self.seen.0 = 0;
        self.waiting.remove(position).map(|waiting| waiting.request)
    }

    /// Like [`Self::serve_from`] for guaranteed work. Until the cluster changes, or a reservation makes
    /// time matter, it asks only about those that have arrived since.
    pub(super) fn serve_unseen<'a>(
        &mut self,
        first: usize,
        pass: &mut Pass<'a>,
        mut leaves: impl FnMut(&mut Pass<'a>, &Request) -> bool,
    ) {
        let (seen, revision) = self.seen;
        let unchanged = revision == pass.cluster.revision() && pass.cluster.plan().is_empty();
        self.serve_from(if unchanged { first.max(seen) } else { first }, |waiting| {
            leaves(pass, &waiting.request)
        });
        self.seen = (self.waiting.len(), pass.cluster.revision());
    }

    /// Removes requests from the head for as long as `leaves` says so.
    pub(super) fn serve_head(&mut self, mut leaves: impl FnMut(&Request) -> bool) {
        while self.waiting.front().is_some_and(|head| leaves(&head.request)) {
            self.take(0);
        }
    }

    /// Removes each request, from position `first` on, for which `leaves` says so.
    pub(super) fn serve_from(
        &mut self,
        first: usize,
        mut leaves: impl FnMut(&mut Waiting) -> bool,
    ) {
        let mut next = first;
        while let Some(offset) =
            self.waiting.range_mut(next.min(self.waiting.len())..).position(&mut leaves)
        {
            next += offset;
            self.take(next);
        }
    }
}
