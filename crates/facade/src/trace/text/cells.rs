//! Splitting a row into cells.
//!
//! Rows are split here because a general CSV parser lets a stray quote swallow the rest of the file, and
//! `sacct` quotes nothing.

use std::borrow::Cow;

use crate::trace::error::BAD_BYTES;

/// The text ends within quotes.
pub(super) struct Unclosed;

/// The cells of a row, without quotes or the spaces around them.
pub(super) fn split(text: &str, separator: char) -> Result<Vec<Cow<'_, str>>, Unclosed> {
    // Most rows have no quotes.
    if let Ok(byte @ (b',' | b';' | b'|')) = u8::try_from(separator)
        && !text.contains('"')
    {
        let (mut cells, mut start) = (Vec::with_capacity(16), 0);
        for cell in text.as_bytes().split(|&other| other == byte) {
            cells.push(text[start..start + cell.len()].trim().into());
            start += cell.len() + 1;
        }
        return Ok(cells);
    }
    let is_padding = |c: char| c.is_whitespace() && (c != separator || separator == ' ');
    let (mut cells, mut rest) = (Vec::new(), text.trim_end_matches(is_padding));
    loop {
        rest = rest.trim_start_matches(is_padding);
        let quoted = match rest.strip_prefix('"').map(unquote) {
            Some(None) if separator != '|' => return Err(Unclosed),
            quoted => quoted.flatten().filter(|(_, after)| {
                let after = after.trim_start_matches(|c| is_padding(c) && c != separator);
                after.is_empty() || after.starts_with(separator)
            }),
        };
        let from = quoted.as_ref().map_or(rest, |(_, after)| after);
        let (plain, next) =
            from.split_once(separator).map_or((from, None), |(cell, next)| (cell, Some(next)));
        cells.push(quoted.map_or(plain.trim().into(), |(cell, _)| cell.into()));
        match next {
            Some(next) => rest = next,
            None => return Ok(cells),
        }
    }
}

/// The cells of a row whose last may hold anything, and whose others have spaces between.
pub(super) fn split_words(text: &str, count: usize) -> Vec<Cow<'_, str>> {
    let (mut cells, mut rest) = (Vec::new(), text.trim());
    while cells.len() + 1 < count
        && let Some((word, after)) = rest.split_once(char::is_whitespace)
    {
        cells.push(word.into());
        rest = after.trim_start();
    }
    cells.push(rest.into());
    cells
}

/// The cells of a row whose columns have these widths, and one space between. A value that is too wide
/// pushes the rest of the row along.
pub(super) fn split_at_widths<'a>(text: &'a str, widths: &[usize]) -> Vec<Cow<'a, str>> {
    /// Widths count the bytes of the original, whose number decoding has lost. These are the sizes that
    /// bad bytes and other characters beyond ASCII may have had, where `None` is the size in UTF-8.
    const SIZES: [(usize, Option<usize>); 5] =
        [(1, None), (2, None), (3, None), (1, Some(1)), (1, Some(2))];

    let in_line = |&(bad, other): &(usize, Option<usize>)| {
        let size = |c: char| match c {
            _ if c.is_ascii() => 1,
            BAD_BYTES => bad,
            _ => other.unwrap_or(c.len_utf8()),
        };
        let length = |rest: &str, width| {
            let mut used = 0;
            rest.find(|c| {
                used += size(c);
                used > width
            })
            .unwrap_or(rest.len())
        };
        let (cells, is_pushed) = split_by_length(text, widths, length);
        (!is_pushed).then_some(cells)
    };
    let cells = if text.is_ascii() { None } else { SIZES.iter().find_map(in_line) };
    cells.unwrap_or_else(|| split_by_length(text, widths, |rest, width| rest.len().min(width)).0)
}

/// `length` says how many bytes at the start of a text make up a width. Also returns whether some value is too wide.
fn split_by_length<'a>(
    text: &'a str,
    widths: &[usize],
    length: impl Fn(&str, usize) -> usize,
) -> (Vec<Cow<'a, str>>, bool) {
    let (mut cells, mut rest, mut is_pushed) = (Vec::new(), text, false);
    for &width in widths {
        let length = length(rest, width);
        let overhang = rest.bytes().skip(length).take_while(|&byte| byte != b' ').count();
        let (cell, after) = rest.split_at(length + overhang);
        cells.push(cell.trim().into());
        rest = after.strip_prefix(' ').unwrap_or(after);
        is_pushed |= overhang > 0;
    }
    cells.extend(Some(rest.trim()).filter(|rest| !rest.is_empty()).map(Cow::from));
    (cells, is_pushed)
}

/// The text up to the closing quote, and what follows that.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut end = text.find('"')?;
    while text[end + 1..].starts_with('"') {
        end += 2 + text[end + 2..].find('"')?;
    }
    Some((text[..end].trim().replace("\"\"", "\""), &text[end + 1..]))
}
