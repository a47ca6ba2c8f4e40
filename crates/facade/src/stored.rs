//! The version that a stored form begins with.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{DeserializeSeed, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// The version of a form. It comes first, so that a later format is refused as that and not for its contents.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub(crate) enum Format {
    One,
    Two,
}

impl From<Format> for u32 {
    fn from(format: Format) -> Self {
        if format == Format::One { 1 } else { 2 }
    }
}

impl TryFrom<u32> for Format {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            1 => Ok(Self::One),
            2 => Ok(Self::Two),
            _ => Err(format!(
                "format version {version} is not known; this build reads versions 1 and 2"
            )),
        }
    }
}

/// Reads a form whose format 2 is format 1 with one more field at its end, which must have a default. Where `fields` are not stored by name, only
/// the version tells whether that last one is there.
pub(crate) fn read_either_format<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
    name: &'static str,
    fields: &'static [&'static str],
) -> Result<T, D::Error> {
    deserializer.deserialize_struct(
        name,
        fields,
        EitherFormat { name, fields: fields.len(), form: PhantomData },
    )
}

struct EitherFormat<T> {
    name: &'static str,
    fields: usize,
    form: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for EitherFormat<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a stored {}", self.name)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<T, A::Error> {
        let format = seq.next_element()?.ok_or_else(|| Error::invalid_length(0, &self))?;
        let left = self.fields - if format == Format::One { 2 } else { 1 };
        T::deserialize(SeqAccessDeserializer::new(Fields { format: Some(format), left, seq }))
    }
}

/// A form's fields: its version, which has been read already, and so many more.
struct Fields<A> {
    format: Option<Format>,
    left: usize,
    seq: A,
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Fields<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        if let Some(format) = self.format.take() {
            return seed.deserialize(u32::from(format).into_deserializer()).map(Some);
        }
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        self.seq.next_element_seed(seed)
    }
}
