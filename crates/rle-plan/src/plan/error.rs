//! Why a plan was left as it was.

use std::fmt;

use resource_types::{Kind, Shortfall, Span, Time};

use super::{CapError, Plan};
use crate::names::{Describe, Names};
use crate::{ReservationError, ReservationId, Timeline};

/// Why a plan does not admit a reservation.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReserveError {
    /// Too little is left. If nothing is in the way, the capacity itself is too small.
    #[error("{}", self.with(Names::PLAIN))]
    #[non_exhaustive]
    Overcommit {
        /// The first instant at which it does not fit.
        at: Time,
        /// What it asks for then, and what is left.
        shortfall: Shortfall,
        /// The reservations that hold some of that type then, oldest first.
        in_the_way: Vec<ReservationId>,
    },
    /// Its owner would hold too much.
    #[error(transparent)]
    OverCap(#[from] CapError),
    /// No plan with this longest period can admit it.
    #[error("the period, {every}, does not divide the plan's longest period, {longest}")]
    #[non_exhaustive]
    PeriodDoesNotDivide {
        /// The reservation's period.
        every: Span,
        /// The plan's longest period.
        longest: Span,
    },
    /// A series would occur more than [`Plan::MAX_REPEATS`] times before all series repeat.
    #[error(
        "a period of {shortest} would repeat more than {} times in the {cycle} after which all series do",
        Plan::MAX_REPEATS
    )]
    #[non_exhaustive]
    PeriodsTooFarApart {
        /// The shortest period, counting the reservation's.
        shortest: Span,
        /// The least common multiple of the periods.
        cycle: Span,
    },
    /// All of it lies in the forgotten past.
    #[error("it ends at time {end}, and the plan has forgotten everything before time {since}")]
    #[non_exhaustive]
    Past {
        /// When it ends.
        end: Time,
        /// When the plan begins.
        since: Time,
    },
}

/// Why a reservation in a plan could not be changed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChangeError {
    /// The plan does not hold it, or no longer does.
    #[error("there is no reservation {id}")]
    #[non_exhaustive]
    Unknown {
        /// The id given.
        id: ReservationId,
    },
    /// The change makes no sense for this reservation.
    #[error(transparent)]
    Invalid(#[from] ReservationError),
    /// The plan does not admit the result.
    #[error(transparent)]
    Refused(#[from] ReserveError),
}

/// Why capacity could not be set.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CapacityError {
    /// More than the new capacity is reserved.
    #[error("{}", self.with(Names::PLAIN))]
    #[non_exhaustive]
    Overcommit {
        /// The first instant at which it is.
        at: Time,
        /// What is reserved then, and the new capacity.
        shortfall: Shortfall,
        /// The reservations that hold some of that type then, oldest first.
        in_the_way: Vec<ReservationId>,
    },
    /// An amount is above [`Timeline::MAX_AMOUNT`].
    #[error("{}", self.with(Names::PLAIN))]
    #[non_exhaustive]
    TooLarge {
        /// The type.
        kind: Kind,
        /// The amount given.
        amount: u64,
    },
}

impl Describe for ReserveError {
    fn describe(&self, names: Names<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overcommit { at, shortfall, in_the_way } => {
                let missing = names.amount(shortfall.kind(), shortfall.missing());
                let shortfall = names.shortfall(*shortfall);
                write!(f, "short by {missing} at time {at} ({shortfall}){}", InTheWay(in_the_way))
            }
            Self::OverCap(cause) => cause.describe(names, f),
            _ => write!(f, "{self}"),
        }
    }
}

impl Describe for ChangeError {
    fn describe(&self, names: Names<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(cause) => cause.describe(names, f),
            Self::Refused(cause) => cause.describe(names, f),
            Self::Unknown { .. } => write!(f, "{self}"),
        }
    }
}

impl Describe for CapacityError {
    fn describe(&self, names: Names<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overcommit { at, shortfall, in_the_way } => write!(
                f,
                "{} of {} is reserved at time {at}, more than the new capacity of {}{}",
                names.amount(shortfall.kind(), shortfall.asked()),
                names.kind(shortfall.kind()),
                names.amount(shortfall.kind(), shortfall.available()),
                InTheWay(in_the_way)
            ),
            &Self::TooLarge { kind, amount } => write!(
                f,
                "a capacity of {} for {} is above the limit of {}",
                names.amount(kind, amount),
                names.kind(kind),
                names.amount(kind, Timeline::MAX_AMOUNT)
            ),
        }
    }
}

struct InTheWay<'a>(&'a [ReservationId]);

impl fmt::Display for InTheWay<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        for (index, id) in self.0.iter().take(SHOWN).enumerate() {
            write!(f, "{}{id}", if index == 0 { "; in the way: " } else { ", " })?;
        }
        match self.0.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}
