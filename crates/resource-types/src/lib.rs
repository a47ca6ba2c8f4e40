#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod calculator;
mod interval;
mod kind;
mod limits;
mod quantity;
mod ratio;
mod resource;
mod schema;
mod shortfall;
mod time;
mod unit;

pub use calculator::Calculator;
pub use interval::{Interval, IntervalError};
pub use kind::Kind;
pub use limits::{Limits, NormalizeError};
pub use quantity::{Dialect, Quantity, QuantityError};
pub use ratio::{ParseRatioError, Ratio};
pub use resource::{Lexical, Resource};
pub use schema::{ParseResourceError, Schema, SchemaError};
pub use shortfall::Shortfall;
pub use time::{Span, Time};
pub use unit::{ParseUnitError, Rounding, Unit};
