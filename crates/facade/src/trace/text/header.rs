//! The first row of a table: its separator, and which column means what.

use std::borrow::Cow;

use resource_types::{Span, Unit};

use super::cells::{Unclosed, split};
use crate::trace::error::{ReadError, quote};

/// In order of preference. A space stands for any run of spaces.
const SEPARATORS: [char; 5] = [',', ';', '\t', '|', ' '];

/// No header is longer, so no more is searched for one.
const LONGEST: usize = 1 << 16;

/// A column that a format knows.
#[derive(Debug)]
pub(crate) struct Column {
    /// With spaces between, in lower case and without punctuation. The first is the one in messages.
    names: &'static str,
    measure: Measure,
}

/// Which units may follow a column's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Measure {
    Plain,
    /// It only names something, so of two columns the first is taken.
    Label,
    Time,
    Bytes,
    Cores,
}

/// The unit in a column's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scale {
    Unnamed,
    Time(Span),
    Amount(Unit),
}

const UNITS: [(Measure, &str, Scale); 16] = [
    (Measure::Time, "ms millis milliseconds", Scale::Time(Span::from_millis(1))),
    (Measure::Time, "s sec secs seconds", Scale::Time(Span::SECOND)),
    (Measure::Time, "m min mins minutes", Scale::Time(Span::MINUTE)),
    (Measure::Time, "h hr hrs hours", Scale::Time(Span::HOUR)),
    (Measure::Time, "d days", Scale::Time(Span::DAY)),
    (Measure::Cores, "milli millis millicores", Scale::Amount(Unit::Milli)),
    (Measure::Cores, "cores count", Scale::Amount(Unit::One)),
    (Measure::Bytes, "b bytes", Scale::Amount(Unit::One)),
    (Measure::Bytes, "kb", Scale::Amount(Unit::Kilo)),
    (Measure::Bytes, "mb", Scale::Amount(Unit::Mega)),
    (Measure::Bytes, "gb", Scale::Amount(Unit::Giga)),
    (Measure::Bytes, "tb", Scale::Amount(Unit::Tera)),
    (Measure::Bytes, "ki kib", Scale::Amount(Unit::Kibi)),
    (Measure::Bytes, "mi mib", Scale::Amount(Unit::Mebi)),
    (Measure::Bytes, "gi gib", Scale::Amount(Unit::Gibi)),
    (Measure::Bytes, "ti tib", Scale::Amount(Unit::Tebi)),
];

impl Column {
    pub(crate) const fn plain(names: &'static str) -> Self {
        Self::of(Measure::Plain, names)
    }

    pub(crate) const fn of(measure: Measure, names: &'static str) -> Self {
        Self { names, measure }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }

    pub(crate) fn is_amount(&self) -> bool {
        matches!(self.measure, Measure::Bytes | Measure::Cores)
    }

    fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    fn matches(&self, key: &str) -> Option<Scale> {
        let mut suffixes =
            self.names.split_ascii_whitespace().filter_map(|name| key.strip_prefix(name));
        suffixes.find_map(|suffix| {
            let mut units = UNITS.iter().filter(|(measure, ..)| *measure == self.measure);
            let unit = units.find(|(_, names, _)| names.split(' ').any(|name| name == suffix));
            unit.map(|&(.., scale)| scale).or(suffix.is_empty().then_some(Scale::Unnamed))
        })
    }
}

/// Columns that are well known, and of no use here.
pub(crate) static UNUSED: Column = Column::of(
    Measure::Label,
    "user username owner account group project state status qos podphase comment notes exitcode",
);

#[derive(Debug)]
pub(crate) struct Header {
    line: u64,
    pub(crate) separator: char,
    /// As written.
    pub(crate) names: Vec<String>,
    found: Vec<(&'static Column, usize, Scale)>,
}

impl Header {
    /// Takes the separator that shows the most known columns, if that is two or more.
    pub(crate) fn find(line: u64, text: &str, columns: &[&'static Column]) -> Option<Self> {
        let with = |&separator: &char| {
            let names: Vec<_> = match split(text, separator) {
                Ok(cells) => cells.into_iter().map(Cow::into_owned).collect(),
                Err(Unclosed) => return None,
            };
            let known = |(index, name): (usize, &String)| {
                let key = key(name)?;
                columns.iter().find_map(|&column| Some((column, index, column.matches(&key)?)))
            };
            let found: Vec<_> = names.iter().enumerate().filter_map(known).collect();
            // A title may well hold two words that are column names.
            let is_prose = separator == ' ' && found.len() * 3 < names.len() * 2;
            (found.len() >= 2 && !is_prose).then_some(Self { line, separator, names, found })
        };
        let separators = SEPARATORS.iter().rev().filter(|_| text.len() <= LONGEST);
        separators.filter_map(with).max_by_key(|header| header.found.len())
    }

    pub(crate) fn known(&self) -> usize {
        self.found.len()
    }

    pub(crate) fn position(&self, column: &Column) -> Option<(usize, Scale)> {
        let found = self.found.iter().find(|(found, ..)| found.is(column));
        found.map(|&(_, index, scale)| (index, scale))
    }

    pub(crate) fn has(&self, column: &Column) -> bool {
        self.position(column).is_some()
    }

    /// Refuses a header with none of `columns`.
    pub(crate) fn require(&self, columns: &[&Column], advice: &str) -> Result<(), ReadError> {
        if columns.iter().any(|column| self.has(column)) {
            return Ok(());
        }
        let names: Vec<_> = columns.iter().map(|column| column.name()).collect();
        Err(self.error(format!("there is no column for {}{advice}", names.join(" or "))))
    }

    /// Refuses two columns with one meaning.
    pub(crate) fn require_distinct(&self) -> Result<(), ReadError> {
        for &(column, index, _) in
            self.found.iter().filter(|(column, ..)| column.measure != Measure::Label)
        {
            if let Some((first, _)) = self.position(column).filter(|&(first, _)| first != index) {
                let [first, second] = [first, index].map(|index| quote(&self.names[index]));
                let meaning = column.name();
                return Err(self.error(format!(
                    "columns {first} and {second} both mean {meaning}; rename or remove one"
                )));
            }
        }
        Ok(())
    }

    /// A note on the columns that mean nothing, in case one is misspelt.
    pub(crate) fn unknown(&self) -> Option<String> {
        let is_known = |index| self.found.iter().any(|&(_, known, _)| known == index);
        let names = self.names.iter().enumerate();
        let names = names.filter(|&(index, name)| !name.is_empty() && !is_known(index));
        let names: Vec<_> = names.take(20).map(|(_, name)| quote(name)).collect();
        (!names.is_empty()).then(|| {
            format!("line {}: unknown columns are ignored: {}", self.line, names.join(", "))
        })
    }

    pub(crate) fn error(&self, cause: String) -> ReadError {
        ReadError::Malformed { line: self.line, cause }
    }
}

/// `Memory (GiB)`, `memory_gib` and `memoryGiB` are one name. `None` if it cannot be a known one.
fn key(name: &str) -> Option<String> {
    let letters = name.chars().filter(|c| c.is_alphanumeric());
    letters
        .map(|c| c.is_ascii_alphabetic().then_some(c.to_ascii_lowercase()))
        .collect::<Option<String>>()
        .filter(|key| (2..32).contains(&key.len()))
}
