//! Signed proof that an allocator granted a container.
//!
//! Allocators and nodes share secret keys. A token is not encrypted, and whoever holds it can use it.
//!
//! ```
//! use opportunistic::tokens::{Keyring, TokenError};
//! use opportunistic::{ContainerId, Resource, Time};
//!
//! let mut keys = Keyring::new(1, &[7; 32])?; // Use random bytes.
//! let (id, size) = (ContainerId::new(0, 1), Resource::new(1024, 1));
//! let token = keys.issue(id, "n1", &size, "ada", Time::from_millis(60_000));
//!
//! // Tokens under the old key hold until it is retired.
//! keys.roll(2, &[8; 32])?;
//! assert_eq!(keys.verify(token.as_bytes(), "n1", Time::ZERO)?.user(), "ada");
//! keys.retire_before(2);
//! let refusal = keys.verify(token.as_bytes(), "n1", Time::ZERO);
//! assert!(matches!(refusal, Err(TokenError::RetiredKey { key: 1, .. })));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Byte form
//!
//! Numbers are unsigned LEB128, and a text is its length followed by its UTF-8.
//!
//! | field | form |
//! | --- | --- |
//! | version | the byte 1 |
//! | key id, issuer, sequence | a number each |
//! | expiry | a number: the milliseconds, in two's complement |
//! | size | the number of amounts, then each |
//! | host, user | a text each |
//! | signature | 32 bytes: HMAC-SHA-256 of all the above |

mod wire;

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use resource_types::{Resource, Time};
use sha2::Sha256;

use self::wire::{Reader, VERSION};
use crate::ContainerId;
pub use crate::token::Token;

const SIGNATURE_LEN: usize = 32;
const SHORTEST_SECRET: usize = 16;

/// What a verified token says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claims<'a> {
    id: ContainerId,
    expiry: Time,
    size: Resource,
    host: &'a str,
    user: &'a str,
}

impl<'a> Claims<'a> {
    /// The container.
    pub fn id(&self) -> ContainerId {
        self.id
    }

    /// The node that it may run on.
    pub fn host(&self) -> &'a str {
        self.host
    }

    /// The resources that it may use.
    pub fn size(&self) -> &Resource {
        &self.size
    }

    /// Whom it runs for.
    pub fn user(&self) -> &'a str {
        self.user
    }

    /// The first instant at which the token is refused.
    pub fn expiry(&self) -> Time {
        self.expiry
    }
}

/// Why a token was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TokenError {
    /// The bytes are not a token.
    #[error("the token's {len} bytes are cut short or malformed")]
    #[non_exhaustive]
    Malformed {
        /// The length in bytes.
        len: usize,
    },
    /// It is in a form that this build does not read.
    #[error("the token has version {version}; this build reads version {VERSION}")]
    #[non_exhaustive]
    UnknownVersion {
        /// The token's first byte.
        version: u8,
    },
    /// Its key has not reached this keyring.
    #[error("the token's key {key} is not known; the newest is {newest}")]
    #[non_exhaustive]
    UnknownKey {
        /// The key's id.
        key: u32,
        /// The newest key on this keyring.
        newest: u32,
    },
    /// Its key is older than all on this keyring.
    #[error("the token's key {key} is retired; the oldest in use is {oldest}")]
    #[non_exhaustive]
    RetiredKey {
        /// The key's id.
        key: u32,
        /// The oldest key on this keyring.
        oldest: u32,
    },
    /// It was changed, or signed with another secret.
    #[error("the token's signature does not match under key {key}")]
    #[non_exhaustive]
    BadSignature {
        /// The key's id.
        key: u32,
    },
    /// It is genuine, but for another node.
    #[error("the token of container {id} is for host {granted:?}, not {host:?}")]
    #[non_exhaustive]
    WrongHost {
        /// The container.
        id: ContainerId,
        /// The host in the token.
        granted: String,
        /// The host that checked it.
        host: String,
    },
    /// It is genuine, but too old.
    #[error("the token of container {id} expired at {expiry}; it is now {now}")]
    #[non_exhaustive]
    Expired {
        /// The container.
        id: ContainerId,
        /// The first instant at which it is refused.
        expiry: Time,
        /// The time of the check.
        now: Time,
    },
}

/// Why a key was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// A short secret can be guessed.
    #[error("the secret of key {key} has {len} bytes; it needs at least {SHORTEST_SECRET}")]
    #[non_exhaustive]
    ShortSecret {
        /// The key's id.
        key: u32,
        /// The secret's length in bytes.
        len: usize,
    },
    /// Key ids must rise, so that a retired one cannot return.
    #[error("key {key} is not newer than key {newest}")]
    #[non_exhaustive]
    NotNewer {
        /// The key's id.
        key: u32,
        /// The newest key on this keyring.
        newest: u32,
    },
}

#[derive(Clone)]
struct SigningKey {
    id: u32,
    /// Already keyed, which saves two of the four SHA-256 blocks of a short token.
    mac: Hmac<Sha256>,
}

impl SigningKey {
    fn new(id: u32, secret: &[u8]) -> Result<Self, KeyError> {
        let mac = Hmac::new_from_slice(secret).ok().filter(|_| secret.len() >= SHORTEST_SECRET);
        Ok(Self { id, mac: mac.ok_or(KeyError::ShortSecret { key: id, len: secret.len() })? })
    }
}

/// Rolling keys: the newest signs, and all verify. `Debug` shows their ids only.
///
/// To change keys without refusing a good token, roll the nodes, then the allocators, and retire the
/// old key one token lifetime later.
#[derive(Clone)]
pub struct Keyring {
    newest: SigningKey,
    /// Oldest first.
    older: Vec<SigningKey>,
}

impl Keyring {
    /// A keyring of one key. `secret` should be 32 random bytes.
    ///
    /// # Errors
    ///
    /// Refuses a secret of fewer than 16 bytes.
    pub fn new(key: u32, secret: &[u8]) -> Result<Self, KeyError> {
        Ok(Self { newest: SigningKey::new(key, secret)?, older: Vec::new() })
    }

    /// Adds a key, which signs from now on.
    ///
    /// # Errors
    ///
    /// Refuses an id that is not above the newest, and a secret of fewer than 16 bytes.
    pub fn roll(&mut self, key: u32, secret: &[u8]) -> Result<(), KeyError> {
        if key <= self.newest.id {
            return Err(KeyError::NotNewer { key, newest: self.newest.id });
        }
        let newest = SigningKey::new(key, secret)?;
        self.older.push(std::mem::replace(&mut self.newest, newest));
        Ok(())
    }

    /// Drops the keys with an id below `key`, apart from the newest, which is always kept.
    pub fn retire_before(&mut self, key: u32) {
        self.older.retain(|older| older.id >= key);
    }

    /// The ids of its keys, oldest first.
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.older.iter().chain([&self.newest]).map(|key| key.id)
    }

    /// Signs a token with the newest key. An [allocator](crate::Allocator::with_tokens) does this
    /// for each container.
    #[inline]
    pub fn issue(
        &self,
        id: ContainerId,
        host: &str,
        size: &Resource,
        user: &str,
        expiry: Time,
    ) -> Token {
        let claims = Claims { id, expiry, size: size.clone(), host, user };
        let mut bytes = wire::write(self.newest.id, &claims);
        if let Some((signed, signature)) = bytes.split_last_chunk_mut::<SIGNATURE_LEN>() {
            let mut mac = self.newest.mac.clone();
            mac.update(signed);
            *signature = mac.finalize().into_bytes().into();
        }
        Token(bytes)
    }

    /// Checks that `token` is genuine, for `host` and not expired, and returns what it says.
    ///
    /// The signature is compared in constant time, and before any claim is read.
    ///
    /// # Errors
    ///
    /// Gives the first of the causes in [`TokenError`] that applies.
    pub fn verify<'a>(
        &self,
        token: &'a [u8],
        host: &str,
        now: Time,
    ) -> Result<Claims<'a>, TokenError> {
        let malformed = || TokenError::Malformed { len: token.len() };
        let (signed, signature) =
            token.split_last_chunk::<SIGNATURE_LEN>().ok_or_else(malformed)?;
        let (&version, rest) = signed.split_first().ok_or_else(malformed)?;
        if version != VERSION {
            return Err(TokenError::UnknownVersion { version });
        }
        let mut reader = Reader(rest);
        let key = reader.number().ok_or_else(malformed)?;
        let mac = self.key(key)?.mac.clone().chain_update(signed);
        mac.verify_slice(signature).map_err(|_| TokenError::BadSignature { key })?;

        let claims = reader.claims().ok_or_else(malformed)?;
        let Claims { id, expiry, host: granted, .. } = claims;
        if granted != host {
            Err(TokenError::WrongHost { id, granted: granted.to_owned(), host: host.to_owned() })
        } else if now >= expiry {
            Err(TokenError::Expired { id, expiry, now })
        } else {
            Ok(claims)
        }
    }

    fn key(&self, key: u32) -> Result<&SigningKey, TokenError> {
        let (oldest, newest) = (self.older.first().unwrap_or(&self.newest).id, self.newest.id);
        let found = [&self.newest].into_iter().chain(&self.older).find(|known| known.id == key);
        found.ok_or(if key < oldest {
            TokenError::RetiredKey { key, oldest }
        } else {
            TokenError::UnknownKey { key, newest }
        })
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyring").field("ids", &self.ids().collect::<Vec<_>>()).finish()
    }
}
