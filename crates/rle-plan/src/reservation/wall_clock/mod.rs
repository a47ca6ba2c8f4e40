//! Series that keep their local time when the clock changes.
//!
//! Between two clock changes such a series is an ordinary run, so a plan needs to know nothing of
//! zones. A reservation also keeps the rule that laid its runs out, to lay them out again if it moves.

mod error;
mod interval;
mod layout;
mod offsets;
mod rule;
#[cfg(feature = "serde")]
mod stored;
mod time;

pub use self::error::WallClockError;
pub use self::interval::LocalInterval;
pub(crate) use self::rule::Rule;
pub use self::time::LocalTime;
pub(super) use self::time::YEARS;
