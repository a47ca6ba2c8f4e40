//! The options with which a queue backfills as Slurm does.

use resource_types::Span;

use super::waiting::Waiting;
use super::{Policy, Queue};
use crate::cluster::{Cluster, Refusal};
use crate::request::Request;

impl Queue {
    /// An `easy` queue whose bookings take their nodes whole, and start within `window` from now.
    pub(crate) fn with_whole_nodes(depth: u32, window: Span) -> Self {
        let mut queue = Self::new(Policy::Easy).with_depth(depth);
        queue.guaranteed.book_whole_nodes(window);
        queue
    }

    /// Like [`push`](Self::push), in the order of `place`, lowest first. Preemption still goes by priority.
    pub(crate) fn push_at(
        &mut self,
        place: i64,
        request: Request,
        cluster: &Cluster,
    ) -> Result<(), Refusal> {
        cluster.check(&request)?;
        self.arrivals += 1;
        let mut job = Waiting::new(request, self.arrivals, None);
        job.rank.set_place(place);
        self.add(job);
        Ok(())
    }
}
