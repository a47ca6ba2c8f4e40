#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod calculator;
mod dialect;
mod interval;
mod kind;
mod limits;
mod parse;
mod quantity;
mod ratio;
mod resource;
mod schema;
mod shortfall;
mod time;
mod unit;

pub use calculator::Calculator;
pub use dialect::Dialect;
pub use interval::{Interval, IntervalError};
pub use kind::Kind;
pub use limits::{Limits, NormalizeError};
pub use parse::ParseResourceError;
pub use quantity::{Quantity, QuantityError};
pub use ratio::{ParseRatioError, Ratio};
pub use resource::{Lexical, Resource};
pub use schema::{Schema, SchemaError};
pub use shortfall::Shortfall;
pub use time::{Span, Time, TimeRangeError};
pub use unit::{ParseUnitError, Rounding, Unit};
