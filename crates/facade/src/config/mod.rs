//! The files that an operator writes: reservations and tenants, in TOML.
//!
//! ```
//! use allotter::config::Reservations;
//!
//! let file = Reservations::parse(r#"
//!     capacity = { gpu = 8 }
//!     reservation = [
//!         { id = "a", resources = { gpu = 6 }, start = "2027-03-01 22:00", duration = "4h" },
//!         { id = "b", resources = { gpu = 6 }, start = "2027-03-02 01:00", duration = "1h" },
//!     ]
//! "#)?;
//! let admissions = file.plan()?;
//! assert_eq!(admissions[1].outcome().unwrap_err().in_the_way(), ["a"]);
//! # Ok::<(), allotter::config::ConfigError>(())
//! ```

mod error;
mod fields;
mod reservations;
mod tenants;
mod zone;

pub use error::ConfigError;
pub use reservations::{Admission, ChosenTimes, Rejection, Reservations};
pub use tenants::{parse_namespaces, parse_resource_names, parse_tenants};
pub use zone::Zone;

pub use crate::duration::{ParseSpanError, parse_span};
