//! The signed part of a token. It is compact because up to 55 bytes take one SHA-256 block.

use resource_types::{Resource, Time};
use smallvec::SmallVec;

use super::Claims;
use crate::ContainerId;

pub(super) const VERSION: u8 = 1;

pub(super) type Bytes = SmallVec<[u8; 128]>;

#[inline]
pub(super) fn write(key: u32, claims: &Claims) -> Bytes {
    let Claims { id, expiry, size, host, user } = claims;
    let mut bytes = Bytes::new();
    bytes.push(VERSION);
    let expiry = expiry.as_millis().cast_unsigned();
    let head = [key.into(), id.issuer().into(), id.sequence(), expiry, size.width() as u64];
    for number in head.into_iter().chain(size.amounts()) {
        write_number(&mut bytes, number);
    }
    for text in [host, user] {
        write_number(&mut bytes, text.len() as u64);
        bytes.extend_from_slice(text.as_bytes());
    }
    bytes
}

#[inline]
fn write_number(bytes: &mut Bytes, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number.to_le_bytes()[0] | 0x80);
        number >>= 7;
    }
    bytes.push(number.to_le_bytes()[0]);
}

/// The bytes still to read. Every method gives `None` for a malformed field.
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn number<T: TryFrom<u128>>(&mut self) -> Option<T> {
        const LONGEST: usize = u64::BITS.div_ceil(7) as usize;
        let last = self.0.iter().take(LONGEST).position(|&byte| byte < 0x80)?;
        let digits = self.0.split_off(..=last)?.iter().rev();
        digits.fold(0, |number, byte| number << 7 | u128::from(byte & 0x7f)).try_into().ok()
    }

    /// Reads all that follows the key id.
    pub(super) fn claims(mut self) -> Option<Claims<'a>> {
        let id = ContainerId::new(self.number()?, self.number()?);
        let expiry = Time::from_millis(self.number::<u64>()?.cast_signed());
        let amounts = (0..self.number::<usize>()?).map(|_| self.number());
        let size = Resource::from_amounts(amounts.collect::<Option<SmallVec<[u64; 4]>>>()?);
        let claims = Claims { id, expiry, size, host: self.text()?, user: self.text()? };
        self.0.is_empty().then_some(claims)
    }

    fn text(&mut self) -> Option<&'a str> {
        let len: usize = self.number()?;
        str::from_utf8(self.0.split_off(..len)?).ok()
    }
}
