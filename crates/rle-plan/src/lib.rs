#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cycle;
mod names;
mod periodic;
mod plan;
mod reservation;
#[cfg(feature = "serde")]
mod stored;
mod timeline;
mod wide;

pub use periodic::{PeriodicError, PeriodicTimeline};
pub use plan::{
    Agent, AgentError, Cap, CapError, CapacityError, ChangeError, Entitlement, Eviction, Order,
    Plan, Proposal, ReserveError, Stage, StagedRequest,
};
#[cfg(feature = "wall-clock")]
pub use reservation::wall_clock::{LocalInterval, LocalTime, WallClockError};
pub use reservation::{Reservation, ReservationError, ReservationId};
pub use resource_types;
#[doc(no_inline)]
pub use resource_types::{Interval, IntervalError, Kind, Resource, Schema, Shortfall, Span, Time};
pub use timeline::{Combine, ShiftError, Timeline, UpdateError};
