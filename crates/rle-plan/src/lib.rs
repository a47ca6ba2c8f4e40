#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cycle;
mod periodic;
mod plan;
mod reservation;
#[cfg(feature = "serde")]
mod stored;
mod timeline;

pub use periodic::{PeriodicError, PeriodicTimeline};
pub use plan::{
    Agent, AgentError, Cap, CapError, CapacityError, ChangeError, Entitlement, Eviction, Order,
    Plan, Proposal, ReserveError, Stage, StagedRequest,
};
pub use reservation::{Reservation, ReservationError, ReservationId};
pub use resource_types;
#[doc(no_inline)]
pub use resource_types::{Interval, IntervalError, Kind, Resource, Shortfall, Span, Time};
pub use timeline::{Combine, ShiftError, Timeline, UpdateError};
