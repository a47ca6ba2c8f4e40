//! The types in a resource.

use std::fmt;

/// A resource type, by its position in a [`Resource`](crate::Resource). A [`Schema`](crate::Schema) names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(pub(crate) usize);

impl Kind {
    /// The first type.
    pub const MEMORY: Self = Self(0);
    /// The second type.
    pub const CPU: Self = Self(1);

    /// The type at `index`.
    pub const fn new(index: u16) -> Self {
        Self(index as usize)
    }

    /// The type's position.
    #[inline]
    pub const fn index(self) -> usize {
        self.0
    }
}

impl From<u16> for Kind {
    fn from(index: u16) -> Self {
        Self::new(index)
    }
}

/// The position, in 16 bits, so that a stored kind cannot make [`Resource::set`](crate::Resource::set) allocate without bound.
#[cfg(feature = "serde")]
impl serde::Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        u16::try_from(self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Kind {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u16::deserialize(deserializer).map(Self::new)
    }
}

/// `memory`, `cpu`, or the position. [`Schema::name`](crate::Schema::name) knows the real name.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::MEMORY => f.write_str("memory"),
            Self::CPU => f.write_str("cpu"),
            Self(index) => write!(f, "resource {index}"),
        }
    }
}
