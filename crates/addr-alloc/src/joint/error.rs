//! Why needs on several allocators cannot be met together.

use std::sync::Arc;

use crate::{GroupId, Need, describe};

/// Why needs on several allocators cannot be met together.
///
/// `available` and `capacity` count as in [`FindError`](crate::FindError).
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JointError {
    /// They would fit if enough slots were released or devices enabled.
    #[error(
        "{resource}: {need} asked, {}",
        describe::not_now(*.available, *.nearest, &place(*.group, *.is_narrowed))
    )]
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
        /// For a share, the most slots free on any device that has some, but too few.
        nearest: Option<u64>,
        /// Whether more devices would do for it, had the needs before it not ruled them out.
        is_narrowed: bool,
    },
    /// They would not fit even if every device were idle and enabled.
    #[error(
        "{resource}: {need} asked, {}",
        describe::never(*.capacity, *.nearest, &place(*.group, *.is_narrowed))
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
        /// For a share, the slots of the largest device that is too small.
        nearest: Option<u64>,
        /// Whether more devices would do for it, had the needs before it not ruled them out.
        is_narrowed: bool,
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
    /// Needs on [the same devices](crate::Alignment::SameDevices) must agree on how many, and on their group.
    #[error(
        "{resource}: a need for {need} cannot share devices; all needs must name one number of devices, and not differ on groups"
    )]
    #[non_exhaustive]
    Unlike {
        /// The allocator's name.
        resource: Arc<str>,
        /// What it was asked for.
        need: Need,
    },
    /// Needs on [the same devices](crate::Alignment::SameDevices) find a device in each allocator by its address.
    #[error("{resource} has none of the addresses of {first}, so they share no device")]
    #[non_exhaustive]
    NoCommonAddress {
        /// The allocator's name.
        resource: Arc<str>,
        /// The name of the first allocator.
        first: Arc<str>,
    },
    /// No allocator was given.
    #[error("the request has no needs")]
    NoNeeds,
}

fn place(group: Option<GroupId>, is_narrowed: bool) -> String {
    match group {
        Some(group) => format!(" in group {group}, the closest to meeting every need"),
        None if is_narrowed => " among those that meet the needs before it".to_owned(),
        None => String::new(),
    }
}
