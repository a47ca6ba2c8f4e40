//! Undoes gzip, UTF-16 and byte order marks.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::rc::Rc;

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

pub(crate) fn open<'a>(input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (mut start, mut rest) = split_magic(Box::new(input))?;
    if start.starts_with(b"\x1f\x8b") {
        let packed = Rc::default();
        let input = Counted { input: Cursor::new(start).chain(rest), count: Rc::clone(&packed) };
        let input = MultiGzDecoder::new(input);
        (start, rest) = split_magic(Box::new(Unpacked { input, packed, given: 0 }))?;
    }
    if let Some((_, advice)) = UNSUPPORTED.iter().find(|(magic, _)| start == *magic) {
        return Err(io::Error::new(ErrorKind::InvalidData, *advice));
    }
    let after = |mark: usize| Cursor::new(start[mark..].to_vec()).chain(rest);
    Ok(match *start {
        [0xef, 0xbb, 0xbf, ..] => Box::new(after(3)),
        [0xff, 0xfe, ..] => Box::new(Utf16::new(after(2), u16::from_le_bytes)),
        [0xfe, 0xff, ..] => Box::new(Utf16::new(after(2), u16::from_be_bytes)),
        _ => Box::new(after(0)),
    })
}

/// UTF-8 if it can be, and otherwise Latin-1, as older spreadsheets save.
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes)
        .map_or_else(|_| bytes.iter().copied().map(char::from).collect(), Cow::from)
}

/// The first four bytes, however few a pipe gives at a time, and the rest.
fn split_magic(mut input: Box<dyn Read + '_>) -> io::Result<(Vec<u8>, Box<dyn Read + '_>)> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start, input))
}

struct Counted<R> {
    input: R,
    count: Rc<Cell<u64>>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|&count| self.count.update(|sum| sum + count as u64))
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

struct Utf16<R> {
    input: BufReader<R>,
    unit: fn([u8; 2]) -> u16,
    decoded: Cursor<String>,
}

impl<R: Read> Utf16<R> {
    fn new(input: R, unit: fn([u8; 2]) -> u16) -> Self {
        Self { input: BufReader::new(input), unit, decoded: Cursor::default() }
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const UNITS: usize = 4096;
        if self.decoded.fill_buf()?.is_empty() {
            let mut units = Vec::new();
            let is_half = |unit: &u16| (0xd800..0xdc00).contains(unit);
            while (units.len() < UNITS
                || (units.len() == UNITS && units.last().is_some_and(is_half)))
                && !self.input.fill_buf()?.is_empty()
            {
                let mut pair = [0; 2];
                self.input.read_exact(&mut pair).map_err(|error| match error.kind() {
                    ErrorKind::UnexpectedEof => io::Error::other("the file is cut short"),
                    _ => error,
                })?;
                units.push((self.unit)(pair));
            }
            self.decoded = Cursor::new(String::from_utf16_lossy(&units));
        }
        self.decoded.read(buffer)
    }
}
