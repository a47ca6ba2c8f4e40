//! Undoes gzip, UTF-16 and byte order marks.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, Cursor, ErrorKind, Read};
use std::rc::Rc;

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

pub(crate) fn open<'a>(input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (mut start, mut rest) = split_magic(Box::new(input))?;
    if start.starts_with(b"\x1f\x8b") {
        let (input, packed) = watch(Cursor::new(start).chain(rest));
        let input = MultiGzDecoder::new(input);
        (start, rest) = split_magic(Box::new(Unpacked { input, packed, given: 0 }))?;
    }
    if let Some((_, advice)) = UNSUPPORTED.iter().find(|(magic, _)| start == *magic) {
        return Err(io::Error::new(ErrorKind::InvalidData, *advice));
    }
    let (input, source) = watch(Cursor::new(start).chain(rest));
    // What follows a UTF-8 mark is left as it is, since some of its lines may be Latin-1.
    let input = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(input);
    Ok(Box::new(Decoded { input, source }))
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

/// How far a decoder has read into its input.
#[derive(Default)]
struct Progress {
    bytes: Cell<u64>,
    has_ended: Cell<bool>,
}

struct Watched<R>(R, Rc<Progress>);

fn watch<R>(input: R) -> (Watched<R>, Rc<Progress>) {
    let progress = Rc::default();
    (Watched(input, Rc::clone(&progress)), progress)
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(input, progress) = self;
        let count = input.read(buffer)?;
        progress.bytes.update(|sum| sum + count as u64);
        progress.has_ended.set(count == 0);
        Ok(count)
    }
}

struct Unpacked<R> {
    input: R,
    packed: Rc<Progress>,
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
        if self.given > FREE_EXPANSION.max(self.packed.bytes.get().saturating_mul(MOST_EXPANSION)) {
            return Err(io::Error::other(format!(
                "the gzip file expands past the limit of {MOST_EXPANSION} times its size; \
                 if it is sound, unpack it first"
            )));
        }
        Ok(count)
    }
}

/// Refuses a file that ends within a character. The decoder reports that only by giving U+FFFD, whose
/// first byte is `0xef`, after its input has ended.
struct Decoded<R> {
    input: R,
    source: Rc<Progress>,
}

impl<R: Read> Read for Decoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        if self.source.has_ended.get() && buffer[..count].starts_with(&[0xef]) {
            return Err(io::Error::other("the file is cut short"));
        }
        Ok(count)
    }
}
