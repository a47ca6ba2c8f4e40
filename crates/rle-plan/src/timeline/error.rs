//! Why a timeline was left as it was.

use resource_types::{Kind, Resource, Shortfall, Span, Time};

use super::Timeline;

/// Why amounts could not be added to a timeline or taken from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UpdateError {
    /// An amount would exceed [`Timeline::MAX_AMOUNT`].
    #[error("{kind} would exceed {} at time {at}", Timeline::MAX_AMOUNT)]
    #[non_exhaustive]
    Overflow {
        /// The first instant at which it would.
        at: Time,
        /// The type that would.
        kind: Kind,
    },
    /// An amount would fall below zero.
    #[error("cannot take away more than is there at time {at} ({shortfall})")]
    #[non_exhaustive]
    Negative {
        /// The first instant at which it would.
        at: Time,
        /// What was to be taken, and what is there.
        shortfall: Shortfall,
    },
}

impl UpdateError {
    /// Checks that a timeline can hold `value + size`.
    pub(crate) fn check_sum(at: Time, value: &Resource, size: &Resource) -> Result<(), Self> {
        let sum = value.saturating_add(size);
        let excess = sum.used().find(|&(_, amount)| amount > Timeline::MAX_AMOUNT);
        excess.map_or(Ok(()), |(kind, _)| Err(Self::Overflow { at, kind }))
    }
}

/// Why a timeline could not be shifted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShiftError {
    /// A change would leave the range of [`Time`].
    #[error("the change at time {at} cannot move by {span}: it would leave the range of time")]
    #[non_exhaustive]
    OutOfRange {
        /// Where the change is.
        at: Time,
        /// How far it was to move.
        span: Span,
    },
}
