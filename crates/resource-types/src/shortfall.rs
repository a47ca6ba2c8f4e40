//! What is missing when something does not fit.

use crate::Kind;

/// More of one type was asked for than there is.
///
/// [`Schema::display_shortfall`](crate::Schema::display_shortfall) prints it with a name and a unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[error("{kind}: {asked} asked, {available} available")]
pub struct Shortfall {
    kind: Kind,
    asked: u64,
    available: u64,
}

impl Shortfall {
    /// Records that `asked` of `kind` was wanted where there was `available`.
    pub const fn new(kind: Kind, asked: u64, available: u64) -> Self {
        Self { kind, asked, available }
    }

    /// The type that is short.
    pub const fn kind(self) -> Kind {
        self.kind
    }

    /// The amount wanted.
    pub const fn asked(self) -> u64 {
        self.asked
    }

    /// The amount there was.
    pub const fn available(self) -> u64 {
        self.available
    }

    /// How much more would have been enough.
    pub const fn missing(self) -> u64 {
        self.asked.saturating_sub(self.available)
    }
}
