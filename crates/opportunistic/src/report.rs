//! What a node tells allocators of its load.

use resource_types::{Span, Time};

/// A node's load at one instant, for [`Nodes::update`](crate::Nodes::update).
/// [`NodeQueue::report`](crate::NodeQueue::report) makes one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct LoadReport {
    taken: Time,
    queue_len: usize,
    load: usize,
    arrivals: u64,
    #[cfg_attr(feature = "serde", serde(default))]
    wait: Option<(Span, Span)>,
}

impl LoadReport {
    /// At `taken`, `queue_len` containers waited, which is also the load.
    ///
    /// `arrivals` counts every container that the node has accepted since it started. Its growth
    /// tells a view how quickly reports go out of date.
    pub fn new(taken: Time, queue_len: usize, arrivals: u64) -> Self {
        Self { taken, queue_len, load: queue_len, arrivals, wait: None }
    }

    /// Gives the caller's own measure of load, in containers.
    #[must_use]
    pub fn with_load(self, load: usize) -> Self {
        Self { load, ..self }
    }

    /// A container sent now would start after about `wait`, and each further one `per_container`
    /// later. That is the mean run time, divided by the number that run at once.
    #[must_use]
    pub fn with_wait(self, wait: Span, per_container: Span) -> Self {
        Self { wait: Some((wait, per_container)), ..self }
    }

    /// When it was true, on a clock that the node and the allocators share.
    pub fn taken(&self) -> Time {
        self.taken
    }

    /// How many containers waited.
    pub fn queue_len(&self) -> usize {
        self.queue_len
    }

    /// The load, in containers.
    pub fn load(&self) -> usize {
        self.load
    }

    /// How many containers the node had accepted in all.
    pub fn arrivals(&self) -> u64 {
        self.arrivals
    }

    /// The expected wait and what each container adds to it, if they were [given](Self::with_wait).
    pub fn wait(&self) -> Option<(Span, Span)> {
        self.wait
    }
}
