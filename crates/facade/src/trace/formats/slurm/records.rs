//! The `Key=Value` records that `scontrol show` prints, on several lines each or, with `-o`, on one.

use std::cell::OnceCell;

use crate::trace::error::{BAD_BYTES, BadRow, NOT_TEXT, ReadError, encoding_hint, quote};
use crate::trace::text::lines::Lines;
use crate::trace::text::rows::Cell;

/// The keys of free text, which may hold anything, each with the keys that Slurm may print after it
/// on the same line.
const FREE_TEXT: [(&str, &[&str]); 4] = [
    ("OS", &["RealMemory"]),
    ("Reason", &["Comment", "Extra", "InstanceId", "ReservationName"]),
    ("Comment", &["Extra", "InstanceId", "ReservationName"]),
    ("Extra", &["InstanceId", "ReservationName"]),
];

/// Slurm prints about fifty.
const MOST_KEYS: usize = 1000;

pub(crate) struct Record {
    /// The line on which it starts.
    pub(crate) line: u64,
    fields: Vec<Field>,
    /// The line and the complaint for the first value that is looked at and has bad bytes.
    bad_bytes: OnceCell<(u64, BadRow)>,
}

struct Field {
    key: String,
    value: String,
    /// The number of its line, if that has bad bytes.
    bad_line: Option<u64>,
}

impl Record {
    /// `None` if the key is absent, or its value is empty or the like of `(null)`.
    pub(crate) fn get(&self, key: &str) -> Option<Cell<'_>> {
        let field = self.fields.iter().find(|field| field.key == key)?;
        let cell = Cell::keyed(&field.key, &field.value);
        if let Some(line) = field.bad_line.filter(|_| cell.text.contains(BAD_BYTES)) {
            self.bad_bytes.get_or_init(|| (line, cell.error(NOT_TEXT)));
        }
        Some(cell).filter(|cell| !cell.text.is_empty() && !cell.is_unknown())
    }

    pub(crate) fn require(&self, key: &str) -> Result<Cell<'_>, BadRow> {
        let cause = "it is missing; is the record cut short?";
        self.get(key).ok_or_else(|| BadRow::new(format_args!("no {key}"), key, cause))
    }

    /// Fails if `visit` looks at a value that has bad bytes. It has kept the record by then, so that cannot be skipped.
    fn show(self, visit: impl FnOnce(&Self) -> Result<(), ReadError>) -> Result<(), ReadError> {
        let outcome = visit(&self);
        self.bad_bytes.into_inner().map_or(outcome, |(line, BadRow { place, cause, .. })| {
            Err(ReadError::Malformed { line, cause: format!("{place} {cause}") })
        })
    }

    fn add_line(&mut self, text: &str, bad_line: Option<u64>) {
        // A line that begins with no key is more of a reason or a comment.
        if text.split_whitespace().next().and_then(key_and_value).is_none() {
            return;
        }
        let mut followers: Option<&[&str]> = None;
        for word in text.split_whitespace() {
            let field = key_and_value(word)
                .filter(|(key, _)| followers.is_none_or(|keys| keys.contains(key)));
            if let Some((key, value)) = field {
                followers = FREE_TEXT.iter().find(|(free, _)| *free == key).map(|&(_, next)| next);
                self.fields.push(Field { key: key.to_owned(), value: value.to_owned(), bad_line });
            } else if let Some(Field { value, .. }) = self.fields.last_mut() {
                value.extend([" ", word]);
            }
        }
    }
}

/// Whether a record whose first key is `first_key` begins on this line.
pub(crate) fn begins(text: &str, first_key: &str) -> bool {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    text.strip_prefix(first_key).is_some_and(|rest| rest.starts_with('='))
}

/// Shows `visit` each record. One begins at each line that begins with `first_key`.
pub(crate) fn for_each_record(
    lines: &mut Lines<'_>,
    first_key: &str,
    mut visit: impl FnMut(&Record) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let mut open: Option<Record> = None;
    while let Some(line) = lines.next()? {
        let (line, (text, has_bad_bytes)) = (line.number, line.text());
        let text = text.trim_start_matches('\u{feff}').trim();
        if begins(text, first_key) {
            open.replace(Record { line, fields: Vec::new(), bad_bytes: OnceCell::new() })
                .map_or(Ok(()), |done| done.show(&mut visit))?;
        }
        match &mut open {
            _ if text.is_empty() || text.starts_with('#') => {}
            Some(record) => {
                record.add_line(text, has_bad_bytes.then_some(line));
                if record.fields.len() > MOST_KEYS {
                    let most = MOST_KEYS as u64;
                    return Err(ReadError::TooLarge { line, what: "keys in a record", most });
                }
            }
            None => {
                let cause = format!(
                    "{} does not begin with {first_key}={}",
                    quote(text),
                    encoding_hint(text)
                );
                return Err(ReadError::Malformed { line, cause });
            }
        }
    }
    open.map_or(Ok(()), |last| last.show(visit))
}

/// Keys are such as `CPUTot`, `MCS_label` and `Socks/Node`.
fn key_and_value(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(key, _)| {
        key.starts_with(|first: char| first.is_ascii_uppercase())
            && key.chars().all(|c| c.is_ascii_alphanumeric() || "_/:".contains(c))
    })
}
