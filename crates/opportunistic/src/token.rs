//! The bytes of a token.
//!
//! A build that cannot sign still carries them, so that no feature changes a container's stored form.

use std::fmt;

use smallvec::SmallVec;

pub(crate) const INLINE: usize = if cfg!(feature = "tokens") { 128 } else { 0 };

pub(crate) type Bytes = SmallVec<[u8; INLINE]>;

/// A signed token. It lies inline unless the host and user names together pass about 70 bytes.
///
/// `Debug` leaves out the bytes, since they are enough to use it.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(not(feature = "tokens"), expect(unreachable_pub, reason = "the feature exports it"))]
pub struct Token(pub(crate) Bytes);

#[cfg(feature = "tokens")]
impl Token {
    /// The form to send to the node.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Token {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Token({} bytes)", self.0.len())
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Token {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0[..].serialize(serializer)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Token {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|bytes| Self(Bytes::from_vec(bytes)))
    }
}
