//! The signed part of a token. It is compact because up to 55 bytes take one SHA-256 block.

use resource_types::{Resource, Time};
use smallvec::{SmallVec, smallvec};

use super::{Claims, SIGNATURE_LEN};
use crate::ContainerId;
use crate::token::{Bytes, INLINE};

pub(super) const VERSION: u8 = 1;

/// Lays out a whole token, with zeroes for the signature.
#[inline]
pub(super) fn write(key: u32, claims: &Claims) -> Bytes {
    let Claims { id, expiry, size, host, user } = claims;
    let expiry = expiry.as_millis().cast_unsigned();
    let head = [key.into(), id.issuer().into(), id.sequence(), expiry, size.width() as u64];

    // Measured first: pushing byte by byte costs as much as the hashing.
    let numbers = head.into_iter().chain(size.amounts()).map(number_len).sum::<usize>();
    let texts = [host, user].map(|text| number_len(text.len() as u64) + text.len());
    let len = 1 + numbers + texts[0] + texts[1] + SIGNATURE_LEN;
    let mut bytes =
        if len <= INLINE { Bytes::from_buf_and_len([0; INLINE], len) } else { smallvec![0; len] };

    let mut writer = Writer { bytes: &mut bytes, written: 0 };
    writer.number(VERSION.into());
    head.into_iter().chain(size.amounts()).for_each(|number| writer.number(number));
    writer.text(host);
    writer.text(user);
    bytes
}

fn number_len(number: u64) -> usize {
    number.checked_ilog2().unwrap_or(0) as usize / 7 + 1
}

struct Writer<'a> {
    bytes: &'a mut [u8],
    written: usize,
}

impl Writer<'_> {
    #[inline]
    fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.put(&[number.to_le_bytes()[0] | 0x80]);
            number >>= 7;
        }
        self.put(&number.to_le_bytes()[..1]);
    }

    #[inline]
    fn text(&mut self, text: &str) {
        self.number(text.len() as u64);
        self.put(text.as_bytes());
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.bytes[self.written..][..bytes.len()].copy_from_slice(bytes);
        self.written += bytes.len();
    }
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
