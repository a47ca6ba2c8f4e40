//! The version that a stored form begins with.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// It comes first, so that a later format is refused as that and not for its contents.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Version<const NUMBER: u32>;

impl<const NUMBER: u32> Serialize for Version<NUMBER> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        NUMBER.serialize(serializer)
    }
}

impl<'de, const NUMBER: u32> Deserialize<'de> for Version<NUMBER> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            number if number == NUMBER => Ok(Self),
            other => Err(Error::custom(format_args!(
                "format version {other} is not known; this build reads version {NUMBER}"
            ))),
        }
    }
}
