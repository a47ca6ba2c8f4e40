//! How allocators and faults behave in a simulation.

use opportunistic::Selection;
use resource_types::{Interval, Ratio, Span};

/// Distributed allocators, which send opportunistic containers to the nodes' own queues.
///
/// The default is one load-aware allocator with a fresh view, no delay and no late binding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Distribution {
    pub(super) allocators: u32,
    pub(super) selection: Selection,
    pub(super) view_age: Span,
    pub(super) delay: Span,
    pub(super) probes: Option<u32>,
    pub(super) patience: Span,
}

impl Default for Distribution {
    fn default() -> Self {
        Self::new(1)
    }
}

impl Distribution {
    /// The most allocators in one simulation.
    pub const MAX_ALLOCATORS: u32 = 1 << 16;

    /// So many allocators, within 1 and [`Self::MAX_ALLOCATORS`]. Jobs go to them in turn.
    pub fn new(allocators: u32) -> Self {
        Self {
            allocators: allocators.clamp(1, Self::MAX_ALLOCATORS),
            selection: Selection::LeastLoaded { samples: 2 },
            view_age: Span::ZERO,
            delay: Span::ZERO,
            probes: None,
            patience: Span::MINUTE,
        }
    }

    /// How each allocator chooses nodes.
    #[must_use]
    pub fn with_selection(self, selection: Selection) -> Self {
        Self { selection, ..self }
    }

    /// Allocators see every node's load, loss and return exactly this late.
    #[must_use]
    pub fn with_view_age(self, view_age: Span) -> Self {
        Self { view_age, ..self }
    }

    /// How long each message takes.
    #[must_use]
    pub fn with_delay(self, delay: Span) -> Self {
        Self { delay, ..self }
    }

    /// Sends `probes` containers (1 to 16) for each task, gives the tasks to those that start first and
    /// cancels the rest. A node with room for more of the job's tasks offers that too.
    #[must_use]
    pub fn with_late_binding(self, probes: u32) -> Self {
        Self { probes: Some(probes.clamp(1, 16)), ..self }
    }

    /// A container that has waited this long in a node's queue is tried elsewhere. The default is a
    /// minute; it doubles with each try that fails.
    #[must_use]
    pub fn with_patience(self, patience: Span) -> Self {
        Self { patience: patience.max(Span::from_millis(1)), ..self }
    }
}

/// Things that go wrong at random during one interval. Whatever fails comes back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Faults {
    pub(super) during: Interval,
    pub(super) node_losses: Option<Span>,
    pub(super) device_failures: Option<Span>,
    pub(super) repair: Span,
    pub(super) repeats: Ratio,
    pub(super) jitter: Span,
}

impl Faults {
    /// No faults yet. They stop at the end of `during`, or once all work is done.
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
