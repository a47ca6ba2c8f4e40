//! Splitting a row into cells.
//!
//! Rows are split here because a general CSV parser lets a stray quote swallow the rest of the file, and
//! `sacct` quotes nothing.

use std::borrow::Cow;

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
    let (mut cells, mut rest) = (Vec::new(), text);
    for &width in widths {
        let overhang = rest.bytes().skip(width).take_while(|&byte| byte != b' ').count();
        let (cell, after) = rest.split_at(rest.len().min(width + overhang));
        cells.push(cell.trim().into());
        rest = after.strip_prefix(' ').unwrap_or(after);
    }
    cells.extend(Some(rest.trim()).filter(|rest| !rest.is_empty()).map(Cow::from));
    cells
}

/// The text up to the closing quote, and what follows that.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut end = text.find('"')?;
    while text[end + 1..].starts_with('"') {
        end += 2 + text[end + 2..].find('"')?;
    }
    Some((text[..end].trim().replace("\"\"", "\""), &text[end + 1..]))
}
