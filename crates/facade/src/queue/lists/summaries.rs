//! What a tree of waiting jobs knows of those below each entry, so that a search can skip them.

use resource_types::{Resource, Span};

use crate::treap::Summary;

/// The shortest time limit among some jobs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::queue) struct Shortest(pub(in crate::queue) Span);

impl Summary for Shortest {
    #[inline]
    fn absorb(&mut self, other: &Self) {
        self.0 = self.0.min(other.0);
    }

    #[inline]
    fn covers(&self, other: &Self) -> bool {
        self.0 <= other.0
    }
}

/// The least size of a container and the shortest time limit among some jobs, which need not be those of one job.
#[derive(Debug, Clone, PartialEq)]
pub(in crate::queue) struct Smallest {
    pub(in crate::queue) size: Resource,
    pub(in crate::queue) limit: Span,
}

impl Summary for Smallest {
    #[inline]
    fn absorb(&mut self, other: &Self) {
        (self.size, self.limit) = (self.size.each_min(&other.size), self.limit.min(other.limit));
    }

    #[inline]
    fn covers(&self, other: &Self) -> bool {
        self.limit <= other.limit && self.size.fits_in(&other.size)
    }
}
