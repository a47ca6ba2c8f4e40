//! Numbered lines from plain or gzipped bytes.

use std::io::{BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

use super::ReadError;

const LONGEST_LINE: usize = 1 << 20;
const BUFFER: usize = 1 << 16;

pub(super) struct Lines<'a> {
    input: Box<dyn BufRead + 'a>,
    line: Vec<u8>,
    number: u64,
}

impl<'a> Lines<'a> {
    pub(super) fn new(input: impl Read + 'a) -> Result<Self, ReadError> {
        let mut input = BufReader::with_capacity(BUFFER, input);
        let start = input.fill_buf().map_err(|cause| ReadError::Io { line: 1, cause })?;
        let input: Box<dyn BufRead> = match start {
            [0x1f, ..] => Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(input))),
            _ => Box::new(input),
        };
        Ok(Self { input, line: Vec::new(), number: 0 })
    }

    /// The next line's number, and its bytes without the spaces around them.
    pub(super) fn next(&mut self) -> Result<Option<(u64, &[u8])>, ReadError> {
        self.line.clear();
        self.number += 1;
        let line = self.number;
        let mut bounded = self.input.by_ref().take(LONGEST_LINE as u64);
        match bounded
            .read_until(b'\n', &mut self.line)
            .map_err(|cause| ReadError::Io { line, cause })?
        {
            0 => Ok(None),
            LONGEST_LINE => {
                Err(ReadError::Malformed { line, cause: "it is longer than 1 MiB".to_owned() })
            }
            _ => Ok(Some((
                line,
                self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii(),
            ))),
        }
    }
}
