//! Why needs on several allocators cannot be met together.

use std::fmt;
use std::sync::Arc;

use crate::{GroupId, Need};

/// Why needs on several allocators cannot be met together.
///
/// `available` and `capacity` count as in [`FindError`](crate::FindError).
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JointError {
    /// They would fit if enough slots were released or devices enabled.
    #[error("{resource}: {need} asked, {available} available now{}", Closest(*.group))]
    #[non_exhaustive]
    NotNow {
        /// The name of the first allocator that is short.
        resource: Arc<str>,
        /// What it was asked for.
        need: Need,
        /// If one group is required: of those that could ever do, the one that comes closest.
        group: Option<GroupId>,
        /// How many devices or slots would do now, in that group if there is one.
        available: u64,
    },
    /// They would not fit even if every device were idle and enabled.
    #[error(
        "{resource}: {need} asked, but there can never be more than {capacity}{}", Closest(*.group)
    )]
    #[non_exhaustive]
    Never {
        /// The name of the first allocator that is short.
        resource: Arc<str>,
        /// What it was asked for.
        need: Need,
        /// If one group is required and there is any, the one that comes closest.
        group: Option<GroupId>,
        /// The most there could be, in that group if there is one.
        capacity: u64,
    },
    /// A lease holds at least one slot, so leave out an allocator of which nothing is wanted.
    #[error("{resource}: a need for {need} asks for nothing")]
    #[non_exhaustive]
    Empty {
        /// The allocator's name.
        resource: Arc<str>,
        /// What it was asked for.
        need: Need,
    },
    /// Two needs on one allocator could be given the same slots.
    #[error("{resource}: the allocator is given twice")]
    #[non_exhaustive]
    Duplicate {
        /// The allocator's name.
        resource: Arc<str>,
    },
    /// No allocator was given.
    #[error("the request has no needs")]
    NoNeeds,
}

struct Closest(Option<GroupId>);

impl fmt::Display for Closest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(group) => write!(f, " in group {group}, the closest to meeting every need"),
            None => Ok(()),
        }
    }
}
