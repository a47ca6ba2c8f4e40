#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod calculator;
mod limits;
mod quantity;
mod ratio;
mod resource;
mod schema;
mod time;
mod unit;

pub use calculator::Calculator;
pub use limits::{Limits, NormalizeError};
pub use quantity::{Dialect, Quantity, QuantityError};
pub use ratio::{ParseRatioError, Ratio, Rounding};
pub use resource::{Kind, Lexical, Resource, Shortfall};
pub use schema::{ParseResourceError, Schema, SchemaError};
pub use time::{Interval, IntervalError, Span, Time};
pub use unit::{ParseUnitError, Unit};
