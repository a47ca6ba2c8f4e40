//! What goes wrong in a simulation.

use resource_types::{Interval, Ratio, Span};

/// Things that go wrong at random during one interval. Whatever fails comes back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Faults {
    pub(super) during: Interval,
    pub(super) node_losses: Option<Span>,
    pub(super) device_failures: Option<Span>,
    pub(super) repair: Span,
    pub(super) repeats: Ratio,
    pub(super) jitter: Span,
}

impl Faults {
    /// No faults yet. They stop at the end of `during`, or once all work is done. After the last arrival, nodes and devices also stop failing
    /// once no job has finished for ten times the longest run time, or after a million faults, so that every job gets through.
    pub fn new(during: Interval) -> Self {
        Self {
            during,
            node_losses: None,
            device_failures: None,
            repair: Span::from_mins(10),
            repeats: Ratio::ZERO,
            jitter: Span::ZERO,
        }
    }

    /// The same faults during another interval.
    #[must_use]
    pub fn with_interval(self, during: Interval) -> Self {
        Self { during, ..self }
    }

    /// Loses a node, somewhere in the cluster, once in `every` on average.
    #[must_use]
    pub fn with_node_losses(self, every: Span) -> Self {
        Self { node_losses: Some(every), ..self }
    }

    /// Fails a device, somewhere in the cluster, once in `every` on average.
    #[must_use]
    pub fn with_device_failures(self, every: Span) -> Self {
        Self { device_failures: Some(every), ..self }
    }

    /// How long a node or device stays away on average. The default is ten minutes.
    #[must_use]
    pub fn with_repair(self, repair: Span) -> Self {
        Self { repair, ..self }
    }

    /// Delivers this share of the messages twice.
    #[must_use]
    pub fn with_repeats(self, repeats: Ratio) -> Self {
        Self { repeats, ..self }
    }

    /// Holds each message up by a random time up to `jitter`, which reorders them.
    #[must_use]
    pub fn with_jitter(self, jitter: Span) -> Self {
        Self { jitter, ..self }
    }
}
