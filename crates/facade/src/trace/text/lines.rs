//! Numbered lines, which end in LF, CRLF or CR.

use std::borrow::Cow;
use std::io::{self, ErrorKind, Read};

use encoding_rs::{Encoding, UTF_8};

use super::decode;
use crate::trace::error::{BAD_BYTES, ReadError};

const LONGEST_LINE: usize = 1 << 20;

/// JSON is often saved as one line.
const LONGEST_JSON_LINE: usize = 64 << 20;

const MOST_LINES: u64 = 200_000_000;
const BUFFER: usize = 1 << 18;

pub(crate) struct Lines<'a> {
    input: Box<dyn Read + 'a>,
    /// Whether the file is in another encoding than UTF-8, so that its bad bytes have already been replaced.
    is_transcoded: bool,
    buffer: Vec<u8>,
    /// The part of the buffer that has yet to be handed out.
    start: usize,
    end: usize,
    /// Where the last line began.
    previous: usize,
    is_drained: bool,
    /// Kept until the lines before it are read, so that it gets the right number.
    failure: Option<io::Error>,
    number: u64,
    longest: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct TextLine<'a> {
    pub(crate) number: u64,
    pub(crate) bytes: &'a [u8],
    /// Whether the file ends here with no line break.
    pub(crate) is_unterminated: bool,
    is_transcoded: bool,
}

impl<'a> TextLine<'a> {
    /// Its text, and whether a U+FFFD in that stands for bad bytes. In UTF-8 it may also be written as itself.
    pub(crate) fn text(self) -> (Cow<'a, str>, bool) {
        let text = decode::text(self.bytes);
        let has_bad_bytes =
            matches!(text, Cow::Owned(_)) || (self.is_transcoded && text.contains(BAD_BYTES));
        (text, has_bad_bytes)
    }

    /// What to add to a complaint that the line holds too little.
    pub(crate) fn cut_short_hint(self) -> &'static str {
        if self.is_unterminated { "; the file seems to be cut short" } else { "" }
    }
}

impl<'a> Lines<'a> {
    /// `encoding` is that of a file with no byte order mark, if it is not UTF-8.
    pub(crate) fn new(
        input: impl Read + 'a,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self, ReadError> {
        let (input, encoding) =
            decode::open(input, encoding).map_err(|cause| ReadError::Io { line: 1, cause })?;
        let mut lines = Self {
            input,
            is_transcoded: encoding != UTF_8,
            buffer: vec![0; BUFFER],
            start: 0,
            end: 0,
            previous: 0,
            is_drained: false,
            failure: None,
            number: 0,
            longest: LONGEST_LINE,
        };
        lines.fill();
        if let [b'{' | b'[', ..] = lines.head().trim_ascii_start() {
            lines.longest = LONGEST_JSON_LINE;
        }
        Ok(lines)
    }

    /// What comes next: at first, up to 256 KiB.
    pub(crate) fn head(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub(crate) fn next(&mut self) -> Result<Option<TextLine<'_>>, ReadError> {
        let line = self.number + 1;
        let (length, ending) = loop {
            let head = self.head();
            match memchr::memchr2(b'\n', b'\r', head).map(|length| (length, &head[length..])) {
                Some((length, [b'\r', b'\n', ..])) => break (length, 2),
                Some((_, [b'\r'])) if !self.is_drained => {}
                Some((length, _)) => break (length, 1),
                None => {}
            }
            if let Some(cause) = self.failure.take() {
                return Err(ReadError::Io { line, cause });
            }
            match self.end - self.start {
                0 if self.is_drained => return Ok(None),
                length if self.is_drained => break (length, 0),
                length if length >= self.longest => {
                    let most = (self.longest >> 20) as u64;
                    return Err(ReadError::TooLarge { line, what: "MiB in a line", most });
                }
                _ => self.fill(),
            }
        };
        if line > MOST_LINES {
            return Err(ReadError::TooLarge { line, what: "lines", most: MOST_LINES });
        }
        (self.number, self.previous) = (line, self.start);
        self.start += length + ending;
        let bytes = &self.buffer[self.previous..][..length];
        Ok(Some(TextLine {
            number: line,
            bytes,
            is_unterminated: ending == 0,
            is_transcoded: self.is_transcoded,
        }))
    }

    /// Makes the line that was just read the next again.
    pub(crate) fn unread(&mut self) {
        (self.number, self.start) = (self.number - 1, self.previous);
    }

    fn fill(&mut self) {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.end == self.buffer.len() {
            self.buffer.resize(2 * self.end, 0);
        }
        while self.end < self.buffer.len() && !self.is_drained {
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.is_drained = true,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => (self.failure, self.is_drained) = (Some(error), true),
            }
        }
    }
}
