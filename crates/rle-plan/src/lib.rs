#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cycle;
mod periodic;
mod timeline;

pub use periodic::{PeriodicError, PeriodicTimeline};
pub use resource_types::{Interval, IntervalError, Kind, Resource, Shortfall, Span, Time};
pub use timeline::{Combine, ShiftError, Timeline, UpdateError};
