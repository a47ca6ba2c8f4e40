//! How distributed allocators behave in a simulation.

use opportunistic::Selection;
use resource_types::Span;

/// Distributed allocators, which send opportunistic containers to the nodes' own queues.
///
/// The default is one load-aware allocator with a fresh view, no delay and no late binding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Allocators {
    pub(super) count: u32,
    pub(super) selection: Selection,
    pub(super) view_age: Span,
    pub(super) delay: Span,
    pub(super) probes: Option<u32>,
    pub(super) patience: Span,
}

impl Default for Allocators {
    fn default() -> Self {
        Self::new(1)
    }
}

impl Allocators {
    /// The most allocators in one simulation.
    pub const MAX: u32 = 1 << 16;

    /// So many allocators, within 1 and [`Self::MAX`]. Jobs go to them in turn.
    pub fn new(count: u32) -> Self {
        Self {
            count: count.clamp(1, Self::MAX),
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
