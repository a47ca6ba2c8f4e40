//! Tables whose values are cut to their columns' widths with no mark, as `sinfo` cuts them.
//!
//! Only the padding of the header tells the widths, so a value that fills its column is all that can be seen.

use std::borrow::Cow;
use std::ops::Range;

/// The width of a column of `sinfo -O` for which none is given.
pub(crate) const USUAL_WIDTH: usize = 20;

/// How much of its column a value takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fill {
    /// There is room left, or the table has no widths.
    Part,
    /// It reaches a separator, as the longest value also does where the width was chosen to fit it.
    ToSeparator,
    /// It reaches the next column, or the end of the padded header, so the width was not chosen to fit it.
    Whole,
}

#[derive(Debug)]
pub(super) struct Widths {
    header: String,
    separator: char,
    /// Where each name lies in the header.
    names: Vec<Range<usize>>,
}

impl Widths {
    /// `None` if `header` has no padding, and so tells no widths.
    pub(super) fn new(header: &str, separator: char, names: &[String]) -> Option<Self> {
        let is_padded = match separator {
            ' ' => header.contains("  ") || header.ends_with(' '),
            _ => header.contains(' '),
        };
        let names = positions(header, names).filter(|_| is_padded)?;
        Some(Self { header: header.to_owned(), separator, names })
    }

    /// The cells of a row whose values each begin below their names, even where one runs into the next.
    pub(super) fn split<'a>(&self, text: &'a str) -> Option<Vec<Cow<'a, str>>> {
        let cell = |(index, name): (usize, &Range<usize>)| {
            let end = self.names.get(index + 1).map_or(text.len(), |next| next.start);
            let cell = text.get(name.start..end)?.trim_end();
            let may_have_spaces = ["REASON", "COMMENT"].contains(&&self.header[name.clone()]);
            let is_one_value = !cell.starts_with(' ') && (may_have_spaces || !cell.contains(' '));
            (is_one_value && !cell.is_empty()).then(|| cell.into())
        };
        let is_left_aligned = self.separator == ' ' && !self.header.starts_with(' ');
        is_left_aligned.then(|| self.names.iter().enumerate().map(cell).collect())?
    }

    /// One for each of the `cells` of the row `text`; `None` if they are not in line with their names.
    pub(super) fn fills(&self, text: &str, cells: &[Cow<'_, str>]) -> Option<Vec<Fill>> {
        let values = positions(text, cells)?;
        let is_in_line = |(value, name): (&Range<usize>, &Range<usize>)| {
            value.is_empty() || value.start == name.start || value.end == name.end
        };
        let fills = values.iter().enumerate().map(|(index, value)| self.fill(index, value));
        values.iter().zip(&self.names).all(is_in_line).then(|| fills.collect())
    }

    fn fill(&self, index: usize, value: &Range<usize>) -> Fill {
        let name = &self.names[index];
        let before = self.header[..name.start].trim_end_matches(' ').len();
        let after = self.header.len() - self.header[name.end..].trim_start_matches(' ').len();
        let (is_on_left, is_on_right) = (value.start == name.start, value.end == name.end);
        if self.separator != ' ' {
            let is_full = *value == (before..after) && value != name;
            return if is_full { Fill::ToSeparator } else { Fill::Part };
        }
        // An editor may have removed the padding of the last name.
        let has_usual_widths =
            self.names.iter().enumerate().all(|(index, name)| name.start == index * USUAL_WIDTH);
        let is_last = index + 1 == self.names.len();
        let end = if is_last && after == name.end && has_usual_widths {
            name.start + USUAL_WIDTH
        } else {
            after
        };
        if is_on_left && value.end == end && end > name.end {
            Fill::Whole
        } else if (is_on_left && value.end + 1 == end && !is_last && !has_usual_widths)
            || (is_on_right && !is_on_left && value.start == before + usize::from(index > 0))
        {
            Fill::ToSeparator
        } else {
            Fill::Part
        }
    }
}

/// Where each of `cells` lies in `text`. `None` if undoing quotes has changed one.
fn positions(text: &str, cells: &[impl AsRef<str>]) -> Option<Vec<Range<usize>>> {
    let mut end = 0;
    let position = |cell: &str| {
        let start = end + text[end..].find(cell)?;
        end = start + cell.len();
        Some(start..end)
    };
    cells.iter().map(AsRef::as_ref).map(position).collect()
}
