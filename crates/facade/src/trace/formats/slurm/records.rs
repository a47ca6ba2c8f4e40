//! The `Key=Value` records that `scontrol show` prints, on several lines each or, with `-o`, on one.

use crate::trace::error::{BadRow, ReadError, quote};
use crate::trace::text::decode;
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
    fields: Vec<(String, String)>,
}

impl Record {
    /// `None` if the key is absent, or its value is empty or the like of `(null)`.
    pub(crate) fn get(&self, key: &str) -> Option<Cell<'_>> {
        let (key, value) = self.fields.iter().find(|(own, _)| own == key)?;
        Some(Cell::keyed(key, value)).filter(|cell| !cell.text.is_empty() && !cell.is_unknown())
    }

    pub(crate) fn require(&self, key: &str) -> Result<Cell<'_>, BadRow> {
        let cause = "it is missing; is the record cut short?";
        self.get(key).ok_or_else(|| BadRow::new(format_args!("no {key}"), key, cause))
    }

    fn add_line(&mut self, text: &str) {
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
                self.fields.push((key.to_owned(), value.to_owned()));
            } else if let Some((_, value)) = self.fields.last_mut() {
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
        let (line, text) = (line.number, decode::text(line.bytes));
        let text = text.trim_start_matches('\u{feff}').trim();
        if begins(text, first_key) {
            open.replace(Record { line, fields: Vec::new() })
                .map_or(Ok(()), |done| visit(&done))?;
        }
        match &mut open {
            _ if text.is_empty() || text.starts_with('#') => {}
            Some(record) => {
                record.add_line(text);
                if record.fields.len() > MOST_KEYS {
                    let most = MOST_KEYS as u64;
                    return Err(ReadError::TooLarge { line, what: "keys in a record", most });
                }
            }
            None => {
                let cause = format!("{} does not begin with {first_key}=", quote(text));
                return Err(ReadError::Malformed { line, cause });
            }
        }
    }
    open.map_or(Ok(()), |last| visit(&last))
}

/// Keys are such as `CPUTot`, `MCS_label` and `Socks/Node`.
fn key_and_value(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(key, _)| {
        key.starts_with(|first: char| first.is_ascii_uppercase())
            && key.chars().all(|c| c.is_ascii_alphanumeric() || "_/:".contains(c))
    })
}
