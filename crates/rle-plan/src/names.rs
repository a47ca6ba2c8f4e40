//! Types and amounts in a message: in a schema's names and units, or as plain numbers without one.

use std::fmt;

use resource_types::{Kind, Schema, Shortfall};

#[derive(Clone, Copy)]
pub(crate) struct Names<'a>(pub(crate) Option<&'a Schema>);

impl Names<'_> {
    pub(crate) const PLAIN: Self = Self(None);

    pub(crate) fn kind(self, kind: Kind) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.0.and_then(|schema| schema.name(kind)) {
            Some(name) => f.write_str(name),
            None => write!(f, "{kind}"),
        })
    }

    pub(crate) fn amount(self, kind: Kind, amount: u64) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.0 {
            Some(schema) => write!(f, "{}", schema.display_amount(kind, amount)),
            None => write!(f, "{amount}"),
        })
    }

    pub(crate) fn shortfall(self, shortfall: Shortfall) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.0 {
            Some(schema) => write!(f, "{}", schema.display_shortfall(shortfall)),
            None => write!(f, "{shortfall}"),
        })
    }
}

/// Something whose message may name a type or an amount.
pub(crate) trait Describe {
    /// Writes its message. Each variant is worded either here or in its `Display`, and the other defers to that.
    fn describe(&self, names: Names<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result;

    fn with(&self, names: Names<'_>) -> impl fmt::Display {
        fmt::from_fn(move |f| self.describe(names, f))
    }
}

macro_rules! display_with_a_schema {
    ($($error:ident),+) => {$(
        impl crate::$error {
            /// Prints it with the names and units of `schema`.
            pub fn display(&self, schema: &Schema) -> impl fmt::Display {
                self.with(Names(Some(schema)))
            }
        }
    )+};
}

display_with_a_schema!(
    AgentError,
    CapError,
    CapacityError,
    ChangeError,
    PeriodicError,
    ReservationError,
    ReserveError,
    UpdateError
);
