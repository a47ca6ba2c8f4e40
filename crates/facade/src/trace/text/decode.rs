//! Unpacks gzip, and turns bytes into text.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, Cursor, ErrorKind, Read};
use std::rc::Rc;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// Real logs unpack to between 5 and 40 times their size.
const MOST_EXPANSION: u64 = 100;
const FREE_EXPANSION: u64 = 4 << 20;

const UNSUPPORTED: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "it is a zip file or a workbook; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "it is a workbook; save it as CSV"),
    (b"BZh9", "it is packed with bzip2; unpack it, or pack it with gzip"),
    (b"\xfd7zX", "it is packed with xz; unpack it, or pack it with gzip"),
    (b"\x28\xb5\x2f\xfd", "it is packed with zstd; unpack it, or pack it with gzip"),
];

/// The file as UTF-8, and the encoding that it is in. A byte order mark overrules the `named` encoding.
/// A file in UTF-8 is passed on unchecked, so that the numbers of a long log are never decoded.
pub(crate) fn open<'a>(
    input: impl Read + 'a,
    named: Option<&'static Encoding>,
) -> io::Result<(Box<dyn Read + 'a>, &'static Encoding)> {
    let (mut start, mut rest) = split_magic(Box::new(input))?;
    if start.starts_with(b"\x1f\x8b") {
        let packed = Rc::default();
        let input =
            MultiGzDecoder::new(Counted(Cursor::new(start).chain(rest), Rc::clone(&packed)));
        (start, rest) = split_magic(Box::new(Unpacked { input, packed, given: 0 }))?;
    }
    if let Some((_, advice)) = UNSUPPORTED.iter().find(|(magic, _)| start == *magic) {
        return Err(io::Error::new(ErrorKind::InvalidData, *advice));
    }
    let encoding = Encoding::for_bom(&start).map(|(marked, _)| marked).or(named).unwrap_or(UTF_8);
    let input = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding).filter(|&encoding| encoding != UTF_8))
        .utf8_passthru(true)
        .strip_bom(true)
        .build(Cursor::new(start).chain(rest));
    Ok((Box::new(input), encoding))
}

/// Bytes that are not UTF-8 become U+FFFD, as the bad bytes of any other encoding already have.
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode_without_bom_handling(bytes).0
}

/// The first four bytes, however few a pipe gives at a time, and the rest.
fn split_magic(mut input: Box<dyn Read + '_>) -> io::Result<(Vec<u8>, Box<dyn Read + '_>)> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start, input))
}

/// Adds up the bytes that are read, where the owner of the gzip decoder can see them.
struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(input, bytes) = self;
        let count = input.read(buffer)?;
        bytes.update(|sum| sum + count as u64);
        Ok(count)
    }
}

struct Unpacked<R> {
    input: R,
    packed: Rc<Cell<u64>>,
    given: u64,
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "the gzip file is cut short"),
            ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                io::Error::new(error.kind(), format!("the gzip file is damaged: {error}"))
            }
            _ => error,
        })?;
        self.given += count as u64;
        if self.given > FREE_EXPANSION.max(self.packed.get().saturating_mul(MOST_EXPANSION)) {
            return Err(io::Error::other(format!(
                "the gzip file expands past the limit of {MOST_EXPANSION} times its size; \
                 if it is sound, unpack it first"
            )));
        }
        Ok(count)
    }
}
