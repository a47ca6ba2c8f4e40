//! Why a timeline was left as it was.

use std::fmt;

use resource_types::{Kind, Resource, Shortfall, Span, Time};

use super::Timeline;
use crate::names::{Describe, Names};

/// Why amounts could not be added to a timeline or taken from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UpdateError {
    /// An amount would exceed [`Timeline::MAX_AMOUNT`].
    #[error("{}", self.with(Names::PLAIN))]
    #[non_exhaustive]
    Overflow {
        /// The first instant at which it would.
        at: Time,
        /// The type that would.
        kind: Kind,
    },
    /// An amount would fall below zero.
    #[error("{}", self.with(Names::PLAIN))]
    #[non_exhaustive]
    Negative {
        /// The first instant at which it would.
        at: Time,
        /// What was to be taken, and what is there.
        shortfall: Shortfall,
    },
}

impl Describe for UpdateError {
    fn describe(&self, names: Names<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Overflow { at, kind } => {
                let most = names.amount(kind, Timeline::MAX_AMOUNT);
                write!(f, "{} would exceed {most} at time {at}", names.kind(kind))
            }
            Self::Negative { at, shortfall } => {
                let shortfall = names.shortfall(shortfall);
                write!(f, "cannot take away more than is there at time {at} ({shortfall})")
            }
        }
    }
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
