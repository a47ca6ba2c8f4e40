//! Values that `sinfo` may have cut at their column's width. Unlike `sacct`, it leaves no mark on them.

use std::collections::BTreeMap;

use super::gres::is_count;
use crate::trace::error::{BadRow, quote};
use crate::trace::remarks::Remarks;
use crate::trace::text::header::{Column, Header};
use crate::trace::text::rows::{Cell, Row};
use crate::trace::text::widths::{Fill, USUAL_WIDTH};

const ADVICE: &str = "run `sinfo -a -N -o '%N|%c|%m|%G|%P'`, which cuts nothing";

/// The values that may be whole, and so are only worth a warning.
#[derive(Default)]
pub(crate) struct CutValues {
    /// By column: the first such value with its line, and how many there are.
    doubtful: BTreeMap<&'static str, (&'static Column, u64, String, u64)>,
}

impl CutValues {
    /// Refuses a name or a number that is most likely cut short.
    pub(crate) fn check(
        &mut self,
        row: &Row<'_>,
        line: u64,
        column: &'static Column,
    ) -> Result<(), BadRow> {
        let Some(cell) = row.known(column) else { return Ok(()) };
        match row.fill(column) {
            Fill::Part => {}
            Fill::ToSeparator if !is_unfinished(cell.text) => self.doubt(column, line, cell),
            _ => return Err(refusal(cell)),
        }
        Ok(())
    }

    /// Refuses a list of generic resources that is most likely cut short. A whole one ends in a count, or its sockets.
    pub(crate) fn check_gres(
        &mut self,
        row: &Row<'_>,
        line: u64,
        column: &'static Column,
    ) -> Result<(), BadRow> {
        let Some(cell) = row.known(column) else { return Ok(()) };
        let last_word = cell.text.rsplit(':').next().unwrap_or_default();
        let has_count = cell.text.ends_with(')') || is_count(last_word);
        let is_full = row.fill(column) != Fill::Part;
        // The padding is gone from a table that was tidied, but the usual width still tells.
        if is_unfinished(cell.text) || (!has_count && (is_full || cell.text.len() == USUAL_WIDTH)) {
            return Err(refusal(cell));
        }
        if is_full {
            self.doubt(column, line, cell);
        }
        Ok(())
    }

    pub(crate) fn report(&self, header: &Header, remarks: &mut Remarks) {
        for (column, line, value, count) in self.doubtful.values() {
            remarks.note(format_args!(
                "values that fill {} and may be cut short: {count}, such as {value} on line {line}; {ADVICE}",
                header.place_of(column)
            ));
        }
    }

    fn doubt(&mut self, column: &'static Column, line: u64, cell: Cell<'_>) {
        let first = || (column, line, quote(cell.text), 0);
        let (.., count) = self.doubtful.entry(column.name()).or_insert_with(first);
        *count += 1;
    }
}

/// Whether it ends within brackets, or where more must follow.
fn is_unfinished(text: &str) -> bool {
    text.ends_with([':', ',']) || text.rfind(['(', '[']) > text.rfind([')', ']'])
}

fn refusal(cell: Cell<'_>) -> BadRow {
    cell.error_as(
        "value cut short",
        format_args!("seems to be cut short at its column's width; {ADVICE}"),
    )
}
