//! The first row of a table: its separator, and which column means what.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashSet;

use resource_types::{Span, Unit};

use super::cells::{Unclosed, split, split_at_widths, split_words};
use super::delimiter;
use super::widths::{Fill, Widths};
use crate::trace::error::{BAD_BYTES, ReadError, encoding_hint, quote};

/// In order of preference. A space stands for any run of spaces.
const SEPARATORS: [char; 5] = [',', ';', '\t', '|', ' '];

/// No header is longer, so no more is searched for one.
const LONGEST: usize = 1 << 16;

/// A column that a format knows.
#[derive(Debug)]
pub(crate) struct Column {
    /// With spaces between, in lower case and without punctuation. The first is the one in messages.
    names: &'static str,
    /// Names that count only in a table that has none of the others.
    fallbacks: &'static str,
    /// Words that may stand before or after one of `names`, as in `cpu_request`, where a table has no fallback either.
    qualifiers: &'static str,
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
        Self { names, fallbacks: "", qualifiers: "", measure }
    }

    pub(crate) const fn or_else(self, fallbacks: &'static str) -> Self {
        Self { fallbacks, ..self }
    }

    pub(crate) const fn qualified_by(self, qualifiers: &'static str) -> Self {
        Self { qualifiers, ..self }
    }

    /// What a suffix such as `GB` or `MiB` means, if this is a column of bytes.
    pub(super) fn unit_of_bytes(&self, suffix: &str) -> Option<Unit> {
        if self.measure != Measure::Bytes || !suffix.ends_with(['b', 'B']) {
            return None;
        }
        match self.scale(&suffix.to_ascii_lowercase())? {
            Scale::Amount(unit) => Some(unit),
            _ => None,
        }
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

    /// Whether `key` is one of `names`, with perhaps a unit after it.
    fn matches(&self, names: &str, key: &str) -> Option<Scale> {
        let mut suffixes = names.split_ascii_whitespace().filter_map(|name| key.strip_prefix(name));
        suffixes
            .find_map(|suffix| self.scale(suffix).or(suffix.is_empty().then_some(Scale::Unnamed)))
    }

    /// Whether `key` is one of its names with qualifiers around it, and perhaps a unit at the end.
    fn matches_qualified(&self, key: &str) -> Option<Scale> {
        let mut suffixes = self.names.split(' ').filter_map(|name| key.strip_prefix(name));
        suffixes
            .find_map(|suffix| self.scale_after_qualifiers(suffix))
            .or_else(|| self.without_qualifier(key).find_map(|rest| self.matches_qualified(rest)))
    }

    fn scale_after_qualifiers(&self, suffix: &str) -> Option<Scale> {
        (self.scale(suffix).or(suffix.is_empty().then_some(Scale::Unnamed))).or_else(|| {
            self.without_qualifier(suffix).find_map(|rest| self.scale_after_qualifiers(rest))
        })
    }

    fn without_qualifier<'a>(&self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.qualifiers.split_ascii_whitespace().filter_map(|word| key.strip_prefix(word))
    }

    fn scale(&self, suffix: &str) -> Option<Scale> {
        let mut units = UNITS.iter().filter(|(measure, ..)| *measure == self.measure);
        let unit = units.find(|(_, names, _)| names.split(' ').any(|name| name == suffix));
        unit.map(|&(.., scale)| scale)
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
    /// The whole line.
    text: String,
    /// It is `|` for any delimiter that was chosen in the place of Slurm's usual one.
    pub(crate) separator: char,
    /// As written.
    pub(crate) names: Vec<String>,
    found: Vec<(&'static Column, usize, Scale)>,
    layout: Layout,
    /// Present if values may be cut to the widths that the header shows.
    widths: Option<Widths>,
}

#[derive(Debug)]
enum Layout {
    Separated,
    /// The header has this between all its names: the separator, and spaces that a row may leave out.
    Padded(String),
    /// This separates the cells, and nothing is quoted.
    Delimited(String),
    /// Spaces separate the cells, and the last may hold more of them, as a reason from `sinfo` does.
    EndsInText,
    FixedWidths(Vec<usize>),
}

impl Header {
    fn new(
        line: u64,
        text: &str,
        separator: char,
        names: Vec<String>,
        columns: &[&'static Column],
    ) -> Self {
        let found = find_columns(&names, columns);
        let ends_in_text = separator == ' ' && names.last().is_some_and(|last| last == "REASON");
        let layout = if ends_in_text { Layout::EndsInText } else { Layout::Separated };
        Self { line, text: text.to_owned(), separator, names, found, layout, widths: None }
    }

    /// The header of a table from `sinfo`, in which names mean `columns`. It may cut values to their columns' widths,
    /// and print a name twice, of which the first is then read.
    pub(crate) fn of_sinfo(self, columns: &[&'static Column]) -> Self {
        let widths = Widths::new(&self.text, self.separator, &self.names);
        let mut names = self.names.clone();
        let mut seen = HashSet::new();
        for (name, own) in names.iter_mut().zip(&self.names) {
            if !seen.insert(own) {
                name.clear();
            }
        }
        Self { found: find_columns(&names, columns), widths, ..self }
    }

    /// A header whose columns are as wide as the runs of dashes in `rule`, the line below it.
    pub(crate) fn above_rule(
        line: u64,
        text: &str,
        rule: &str,
        columns: &[&'static Column],
    ) -> Option<Self> {
        let width = |run: &str| {
            (!run.is_empty() && run.bytes().all(|byte| byte == b'-')).then_some(run.len())
        };
        let widths: Vec<_> = rule.trim_end().split(' ').map(width).collect::<Option<_>>()?;
        let names = split_at_widths(text, &widths);
        if text.len() > LONGEST || !text.split_whitespace().eq(names.iter().map(|name| &**name)) {
            return None;
        }
        let header =
            Self::new(line, text, ' ', names.into_iter().map(Cow::into_owned).collect(), columns);
        (header.known() >= 2).then_some(Self { layout: Layout::FixedWidths(widths), ..header })
    }

    pub(crate) fn has_fixed_widths(&self) -> bool {
        matches!(self.layout, Layout::FixedWidths(_))
    }

    /// What stands between the cells, for messages.
    pub(super) fn quoted_separator(&self) -> String {
        match &self.layout {
            Layout::Delimited(delimiter) => quote(delimiter),
            _ => format!("{:?}", self.separator),
        }
    }

    /// The cells of a row of its table.
    pub(super) fn split<'a>(&self, text: &'a str) -> Result<Vec<Cow<'a, str>>, Unclosed> {
        if let Some(cells) = self.widths.as_ref().and_then(|widths| widths.split(text)) {
            return Ok(cells);
        }
        match &self.layout {
            Layout::Separated | Layout::Padded(_) => {
                let cells = split(text, self.separator)?;
                let has_too_many = cells.len() > self.names.len();
                Ok(has_too_many.then(|| self.split_unquoted(text)).flatten().unwrap_or(cells))
            }
            Layout::Delimited(delimiter) => match delimiter::split(text, delimiter) {
                // The rows under `Name,#CPUs,#GPUs` show that only its comma is the delimiter.
                cells if cells.len() == 1 && !text.starts_with('#') => {
                    let usual =
                        SEPARATORS.into_iter().find(|&separator| delimiter.contains(separator));
                    usual.map_or(Ok(cells), |separator| split(text, separator))
                }
                cells => Ok(cells),
            },
            Layout::EndsInText => Ok(split_words(text, self.names.len())),
            Layout::FixedWidths(_) if text.starts_with('#') => Ok(vec![text.into()]),
            Layout::FixedWidths(widths) => Ok(split_at_widths(text, widths)),
        }
    }

    /// Slurm quotes nothing, so its values may hold the separator. `None` unless that gives a cell for each column.
    fn split_unquoted<'a>(&self, text: &'a str) -> Option<Vec<Cow<'a, str>>> {
        let cells = match &self.layout {
            _ if text.contains('"') => return None,
            Layout::Padded(delimiter) => delimiter::split(text, delimiter),
            _ if self.separator == ',' && self.text.contains("TRES") => {
                delimiter::split_around_lists(text, &self.names)
            }
            _ => return None,
        };
        (cells.len() == self.names.len()).then_some(cells)
    }

    /// How much of its column each of the `cells` of the row `text` takes; empty if the table has no widths.
    pub(super) fn fills(&self, text: &str, cells: &[Cow<'_, str>]) -> Vec<Fill> {
        self.widths.as_ref().and_then(|widths| widths.fills(text, cells)).unwrap_or_default()
    }

    /// Takes the separator that shows the most known columns, if that is two or more.
    pub(crate) fn find(line: u64, text: &str, columns: &[&'static Column]) -> Option<Self> {
        if text.len() > LONGEST {
            return None;
        }
        let with = |separator, cells: Vec<Cow<'_, str>>| {
            let names = cells.into_iter().map(Cow::into_owned).collect();
            let header = Self::new(line, text, separator, names, columns);
            // A title may well hold two words that are column names.
            let is_prose = separator == ' ' && header.known() * 3 < header.names.len() * 2;
            (header.known() >= 2 && !is_prose).then_some(header)
        };
        let usual = SEPARATORS
            .iter()
            .rev()
            .filter_map(|&separator| with(separator, split(text, separator).ok()?));
        let usual = usual.max_by_key(Self::known);

        // A part of the delimiter may show as many columns, since punctuation in a name does not matter.
        let shown = |header: &Self| {
            (header.known(), header.names.iter().filter(|name| key(name).is_some()).count())
        };
        // The end of a name can pass for the start of a delimiter, as `LIST|` does in `NODELIST|CPUS`.
        let letters = |delimiter: &str| delimiter.matches(char::is_alphanumeric).count();
        let chosen = delimiter::candidates(text)
            .into_iter()
            .filter_map(|delimiter| {
                Some((with('|', delimiter::split(text, delimiter))?, delimiter))
            })
            .max_by_key(|(header, delimiter)| {
                (shown(header), Reverse(letters(delimiter)), delimiter.len())
            });
        match (usual, chosen) {
            (usual, None) => usual,
            (Some(usual), Some((chosen, delimiter)))
                if (shown(&usual), letters(delimiter)) > (shown(&chosen), 0) =>
            {
                Some(usual)
            }
            (Some(usual), Some((_, delimiter))) if delimiter.chars().eq([usual.separator]) => {
                Some(usual)
            }
            (Some(usual), Some((_, delimiter)))
                if delimiter.trim().chars().eq([usual.separator]) =>
            {
                Some(Self { layout: Layout::Padded(delimiter.to_owned()), ..usual })
            }
            (_, Some((chosen, delimiter))) => {
                Some(Self { layout: Layout::Delimited(delimiter.to_owned()), ..chosen })
            }
        }
    }

    pub(crate) fn known(&self) -> usize {
        self.found.len()
    }

    /// How many of its names are known, and do not mean `column`.
    pub(crate) fn known_besides(&self, column: &Column) -> usize {
        self.found.iter().filter(|(found, ..)| !found.is(column)).count()
    }

    pub(crate) fn position(&self, column: &Column) -> Option<(usize, Scale)> {
        let found = self.found.iter().find(|(found, ..)| found.is(column));
        found.map(|&(_, index, scale)| (index, scale))
    }

    pub(crate) fn has(&self, column: &Column) -> bool {
        self.position(column).is_some()
    }

    /// How messages name the column at `index`.
    pub(super) fn place(&self, index: usize) -> String {
        format!("column {} ({:.40})", index + 1, self.names[index])
    }

    /// How messages name `column`; empty if the table lacks it.
    pub(crate) fn place_of(&self, column: &Column) -> String {
        self.position(column).map(|(index, _)| self.place(index)).unwrap_or_default()
    }

    /// Refuses a header with none of `columns`.
    pub(crate) fn require(&self, columns: &[&Column], advice: &str) -> Result<(), ReadError> {
        if columns.iter().any(|column| self.has(column)) {
            return Ok(());
        }
        let names: Vec<_> = columns.iter().map(|column| column.name()).collect();
        let hint = encoding_hint(&self.names.concat());
        Err(self.error(format!("there is no column for {}{advice}{hint}", names.join(" or "))))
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
        let known: HashSet<_> =
            self.found.iter().map(|&(_, index, _)| &self.names[index]).collect();
        let names = self.names.iter().filter(|name| !name.is_empty() && !known.contains(name));
        let names: Vec<_> = names.take(20).map(|name| quote(name)).collect();
        (!names.is_empty()).then(|| {
            let names = names.join(", ");
            format!(
                "line {}: unknown columns are ignored: {names}{}",
                self.line,
                encoding_hint(&names)
            )
        })
    }

    pub(crate) fn error(&self, cause: String) -> ReadError {
        ReadError::Malformed { line: self.line, cause }
    }
}

/// The column that each of `names` means, if any, with its position and its unit.
fn find_columns(
    names: &[String],
    columns: &[&'static Column],
) -> Vec<(&'static Column, usize, Scale)> {
    let (mut found, mut fallbacks, mut qualified) = (Vec::new(), Vec::new(), Vec::new());
    for (index, name) in names.iter().enumerate() {
        let Some(key) = key(name) else { continue };
        let among = |matches: fn(&Column, &str) -> Option<Scale>| {
            columns.iter().find_map(|&column| Some((column, index, matches(column, &key)?)))
        };
        if let Some(known) = among(|column, key| column.matches(column.names, key)) {
            found.push(known);
        } else if let Some(known) = among(|column, key| column.matches(column.fallbacks, key)) {
            fallbacks.push(known);
        } else {
            qualified.extend(among(Column::matches_qualified));
        }
    }
    for fallback in fallbacks.into_iter().chain(qualified) {
        if !found.iter().any(|(column, ..)| column.is(fallback.0)) {
            found.push(fallback);
        }
    }
    found
}

/// `Memory (GiB)`, `memory_gib` and `memoryGiB` are one name. `None` if it cannot be a known one.
fn key(name: &str) -> Option<String> {
    // Bad bytes may stand for letters, without which the name could be another.
    let letters = name.chars().filter(|&c| c.is_alphanumeric() || c == BAD_BYTES);
    letters
        .map(|c| c.is_ascii_alphabetic().then_some(c.to_ascii_lowercase()))
        .collect::<Option<String>>()
        .filter(|key| (2..32).contains(&key.len()))
}
