//! The rows of a table, each checked against its header.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt::Display;

use resource_types::{Dialect, Span, Unit};

use super::header::{Column, Header, Scale};
use super::lines::Lines;
use super::number;
use super::repeated_hour::Reading;
use super::time::{self, TimeParser};
use super::widths::Fill;
use crate::host_list;
use crate::trace::error::{BAD_BYTES, BadRow, NOT_TEXT, ReadError, encoding_hint, quote};
use crate::trace::remarks::Remarks;

/// A quoted cell may hold line breaks, within these bounds.
const MOST_LINES_IN_ROW: usize = 100;
const LONGEST_OPEN_ROW: usize = 1 << 16;

/// Shows `visit` each row, or why it cannot be split. Passes over blank rows, rules, comments and the
/// header, also where it is repeated because files were joined.
pub(crate) fn for_each_row(
    lines: &mut Lines<'_>,
    header: &Header,
    mut visit: impl FnMut(u64, RowOrBad<'_>) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let mut text = String::new();
    while let Some(line) = lines.next()? {
        let (number, hint) = (line.number, line.cut_short_hint());
        let (first, mut has_bad_bytes) = line.text();
        text.clear();
        text.push_str(first.trim_start_matches('\u{feff}'));
        let mut joined = 0;
        let cells = loop {
            if let Ok(cells) = header.split(&text) {
                break cells;
            }
            joined += 1;
            let is_short = joined < MOST_LINES_IN_ROW && text.len() < LONGEST_OPEN_ROW;
            let Some(line) = lines.next()?.filter(|_| is_short) else {
                let cause = "a quote is opened and not closed".to_owned();
                return Err(ReadError::Malformed { line: number, cause });
            };
            let (more, has_more_bad_bytes) = line.text();
            text.extend(["\n", &more]);
            has_bad_bytes |= has_more_bad_bytes;
        };
        let (found, expected) = (cells.len(), header.names.len());
        let is_comment = text.starts_with('#') && found != expected;
        let is_blank = cells.iter().all(|cell| cell.bytes().all(|byte| b"-=".contains(&byte)));
        if is_comment || is_blank || cells == header.names {
            continue;
        }
        let bad_bytes = OnceCell::new();
        let row = if found == expected {
            let fills = header.fills(&text, &cells);
            Ok(Row { header, cells, fills, bad_bytes: has_bad_bytes.then_some(&bad_bytes) })
        } else {
            let hint = if found > expected {
                format!("; does a name or another value hold a {}?", header.quoted_separator())
            } else {
                hint.to_owned() + encoding_hint(&text)
            };
            let cause =
                format!("the header has {expected} columns, and this row has {found}{hint}");
            Err(BadRow::new("wrong number of columns", "", cause))
        };
        visit(number, RowOrBad(row))?;
    }
    Ok(())
}

/// Shows `parser` the dates in `columns` of the rows that come next, so that a later one can settle the
/// order of day and month for the first.
pub(crate) fn preview_dates(
    lines: &Lines<'_>,
    header: &Header,
    columns: &[&'static Column],
    parser: &mut TimeParser,
) {
    let Ok(mut head) = Lines::new(lines.head(), None) else { return };
    // What is wrong with a row is reported when it is read.
    let _ = for_each_row(&mut head, header, |_, row| {
        if let RowOrBad(Ok(row)) = row {
            for column in columns {
                parser.settle_order(row.text(column));
            }
        }
        Ok(())
    });
}

/// A row, or why its line cannot be split into one.
pub(crate) struct RowOrBad<'a>(Result<Row<'a>, BadRow>);

impl<'a> RowOrBad<'a> {
    /// What `read` makes of the row, unless it looks at a cell that has bad bytes. They do no harm in other cells.
    pub(crate) fn and_then<T>(
        self,
        read: impl FnOnce(Row<'a>) -> Result<T, BadRow>,
    ) -> Result<T, BadRow> {
        let row = self.0?;
        let bad_bytes = row.bad_bytes;
        let outcome = read(row);
        bad_bytes.and_then(OnceCell::get).cloned().map_or(outcome, Err)
    }
}

pub(crate) struct Row<'a> {
    header: &'a Header,
    cells: Vec<Cow<'a, str>>,
    /// One for each cell, or none if the table has no widths.
    fills: Vec<Fill>,
    /// For a row that has bad bytes, the complaint about the first cell that is looked at and has some.
    bad_bytes: Option<&'a OnceCell<BadRow>>,
}

impl Row<'_> {
    pub(crate) fn has(&self, column: &Column) -> bool {
        self.header.has(column)
    }

    pub(crate) fn has_any(&self, columns: &[&Column]) -> bool {
        columns.iter().any(|column| self.has(column))
    }

    /// `None` if the table has no such column, or the cell is empty.
    pub(crate) fn get(&self, column: &'static Column) -> Option<Cell<'_>> {
        self.cell(column).filter(|cell| !cell.text.is_empty())
    }

    pub(crate) fn has_fixed_widths(&self) -> bool {
        self.header.has_fixed_widths()
    }

    /// How much of its column's width a cell takes.
    pub(crate) fn fill(&self, column: &Column) -> Fill {
        let index = self.header.position(column).map(|(index, _)| index);
        index.and_then(|index| self.fills.get(index).copied()).unwrap_or(Fill::Part)
    }

    /// Counts the names in `columns` that `sacct` has marked as cut to their column's width.
    pub(crate) fn count_cut_names(&self, columns: &[&'static Column], remarks: &mut Remarks) {
        for _ in columns.iter().filter(|column| self.get(column).is_some_and(Cell::is_cut)) {
            remarks.count("names that are cut short with a +, which sacct -P would prevent");
        }
    }

    /// Like [`Self::get`], and `None` too if the cell says the like of `n/a`.
    pub(crate) fn known(&self, column: &'static Column) -> Option<Cell<'_>> {
        self.get(column).filter(|cell| !cell.is_unknown())
    }

    /// A cell's text; empty if the cell is missing or says the like of `n/a`.
    pub(crate) fn text(&self, column: &'static Column) -> &str {
        self.known(column).map_or("", |cell| cell.text)
    }

    /// What `read` takes from a cell's text. Bad bytes do no harm unless they are among the `used` parts of that.
    pub(crate) fn excerpt<'r, T, Parts: IntoIterator<Item = &'r str>>(
        &'r self,
        column: &'static Column,
        read: impl FnOnce(&'r str) -> T,
        used: impl FnOnce(&T) -> Parts,
    ) -> T {
        let taken = read(self.header.position(column).map_or("", |(index, _)| &self.cells[index]));
        if self.bad_bytes.is_some() && used(&taken).into_iter().any(|part| part.contains(BAD_BYTES))
        {
            self.cell(column);
        }
        taken
    }

    /// `None` only if the table has no such column.
    pub(crate) fn filled(&self, column: &'static Column) -> Result<Option<Cell<'_>>, BadRow> {
        match self.cell(column) {
            Some(cell) if cell.text.is_empty() => Err(self.missing(column)),
            cell => Ok(cell),
        }
    }

    /// The row's name. Refuses the like of `Total`, which marks a spreadsheet's row of sums.
    pub(crate) fn name(&self, column: &'static Column) -> Result<Option<Cell<'_>>, BadRow> {
        match self.filled(column)? {
            Some(cell) if cell.is_any_of("total totals sum") => {
                Err(cell.error_as("row of totals", "marks a row of totals; remove it"))
            }
            cell => Ok(cell),
        }
    }

    pub(crate) fn missing(&self, column: &'static Column) -> BadRow {
        let reason = format!("no {}", column.name());
        match self.cell(column) {
            Some(cell) if !cell.text.is_empty() => cell.error_as(reason, "gives no value"),
            cell => BadRow::new(reason, cell.map(Cell::place).unwrap_or_default(), "it is empty"),
        }
    }

    fn cell(&self, column: &'static Column) -> Option<Cell<'_>> {
        let (index, scale) = self.header.position(column)?;
        let place = Place::Column { header: self.header, column, index };
        let cell = Cell { text: &self.cells[index], place, scale };
        if let Some(first) = self.bad_bytes.filter(|_| cell.text.contains(BAD_BYTES)) {
            first.get_or_init(|| cell.error_as("bad bytes", NOT_TEXT));
        }
        Some(cell)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub(crate) text: &'a str,
    place: Place<'a>,
    scale: Scale,
}

/// Where a value stands: in a table, or after a key.
#[derive(Clone, Copy)]
enum Place<'a> {
    Column { header: &'a Header, column: &'static Column, index: usize },
    Key(&'a str),
}

impl<'a> Cell<'a> {
    /// The value in the like of `CPUTot=8`.
    pub(crate) fn keyed(key: &'a str, text: &'a str) -> Self {
        Self { text, place: Place::Key(key), scale: Scale::Unnamed }
    }

    /// Some of the cell's text, whose errors name the same column.
    pub(crate) fn part(self, text: &'a str) -> Self {
        Self { text, ..self }
    }

    /// `words` have spaces between.
    pub(crate) fn is_any_of(self, words: &str) -> bool {
        words
            .as_bytes()
            .split(|&byte| byte == b' ')
            .any(|word| word.eq_ignore_ascii_case(self.text.as_bytes()))
    }

    /// Whether it is a list with commas that has `word`.
    pub(crate) fn lists(self, word: &str) -> bool {
        self.text.split(',').any(|own| own.trim().eq_ignore_ascii_case(word))
    }

    /// The items of a list with `|` or `,` between. Empty ones are left out.
    pub(crate) fn items(self) -> impl Iterator<Item = &'a str> {
        self.text.split(['|', ',']).map(str::trim).filter(|item| !item.is_empty())
    }

    /// The names and values in a list such as `cpu=2,mem=4G`.
    pub(crate) fn pairs(self) -> impl Iterator<Item = Result<(&'a str, Self), BadRow>> {
        self.text.split(',').map(move |item| {
            let (name, value) = item
                .split_once('=')
                .ok_or_else(|| self.error("is not a list such as cpu=2,mem=4G"))?;
            Ok((name.trim(), self.part(value.trim())))
        })
    }

    /// The names in a Slurm host list.
    pub(crate) fn hosts(self) -> Result<Vec<String>, BadRow> {
        host_list::expand(self.text)
            .filter(|_| !self.is_cut())
            .ok_or_else(|| self.error("is not a host list such as n[01-16]"))
    }

    /// A time limit as Slurm prints it, in which a bare number counts minutes.
    pub(crate) fn slurm_limit(self) -> Result<Span, BadRow> {
        if self.is_any_of("unlimited infinite") {
            Ok(Span::MAX)
        } else {
            self.span(Dialect::Slurm, Span::MINUTE)
        }
    }

    pub(crate) fn is_unknown(self) -> bool {
        const WORDS: [&str; 9] =
            ["unknown", "none", "n/a", "na", "null", "(null)", "nan", "nat", "-"];
        WORDS.iter().any(|word| word.eq_ignore_ascii_case(self.text))
    }

    pub(crate) fn has_unit(self) -> bool {
        self.scale != Scale::Unnamed
    }

    /// `complaint` continues a sentence that begins with the text.
    pub(crate) fn error(self, complaint: impl Display) -> BadRow {
        if self.is_cut() {
            return self.error_as("value cut short", "is cut short; run sacct with -P");
        }
        let name = match self.place {
            Place::Column { column, .. } => column.name(),
            Place::Key(key) => key,
        };
        self.error_as(format_args!("bad {name}"), complaint)
    }

    pub(crate) fn error_as(self, reason: impl Display, complaint: impl Display) -> BadRow {
        let hint = encoding_hint(self.text);
        BadRow::new(reason, self.place(), format_args!("{} {complaint}{hint}", quote(self.text)))
    }

    /// So many of `unit`, rounded up. A bare number counts the unit in the column's name, or else `bare`.
    pub(crate) fn amount(self, dialect: Dialect, bare: Unit, unit: Unit) -> Result<u64, BadRow> {
        let (number, suffix) =
            self.text.split_at(self.text.trim_end_matches(char::is_alphabetic).len());
        if let (Place::Column { column, .. }, Dialect::Kubernetes) = (self.place, dialect)
            && let Some(named) = column.unit_of_bytes(suffix).filter(|_| !number.is_empty())
        {
            let text = self.number()?;
            let digits = text.trim_end_matches(char::is_alphabetic).trim_end();
            let amount = number::amount(digits, dialect, named, unit);
            return amount.map_err(|cause| self.error(cause));
        }
        let bare = if let Scale::Amount(named) = self.scale { named } else { bare };
        number::amount(&self.number()?, dialect, bare, unit).map_err(|cause| self.error(cause))
    }

    /// A whole number from 0 to `most`.
    pub(crate) fn count(self, dialect: Dialect, most: u32) -> Result<u32, BadRow> {
        number::count(&self.number()?, dialect, most).map_err(|cause| self.error(cause))
    }

    /// A bare number counts the unit in the column's name, or else `bare`.
    pub(crate) fn span(self, dialect: Dialect, bare: Span) -> Result<Span, BadRow> {
        time::span(&self.number()?, self.time_unit().unwrap_or(bare), dialect)
            .map_err(|cause| self.error(cause))
    }

    pub(crate) fn time(self, parser: &mut TimeParser) -> Result<Reading, BadRow> {
        parser.time(&self.number()?, self.time_unit()).map_err(|cause| self.error(cause))
    }

    /// Whether it ends in the `+` with which `sacct` marks a value that is wider than its column.
    fn is_cut(self) -> bool {
        matches!(self.place, Place::Column { header, .. } if header.has_fixed_widths())
            && self.text.ends_with('+')
    }

    fn time_unit(self) -> Option<Span> {
        if let Scale::Time(unit) = self.scale { Some(unit) } else { None }
    }

    fn number(self) -> Result<Cow<'a, str>, BadRow> {
        // Where the comma is the decimal mark, semicolons or tabs separate the cells. Times often have
        // three decimals, and so do amounts with a suffix.
        let is_bare = !self.text.ends_with(char::is_alphabetic);
        let point_may_group = match self.place {
            Place::Key(_) | Place::Column { header: Header { separator: ',', .. }, .. } => false,
            Place::Column { header: Header { separator: ';', .. }, .. } => true,
            Place::Column { column, .. } => is_bare && column.is_amount(),
        };
        number::normalize(self.text, point_may_group).map_err(|cause| self.error(cause))
    }

    fn place(self) -> String {
        match self.place {
            Place::Column { header, index, .. } => header.place(index),
            Place::Key(key) => key.to_owned(),
        }
    }
}
