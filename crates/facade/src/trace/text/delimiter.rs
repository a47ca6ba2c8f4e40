//! Delimiters that a user has chosen, as with `sacct --delimiter`, and that only the header shows.

use std::borrow::Cow;
use std::collections::HashSet;

/// No name or delimiter is longer, and no header has more names. These bound the search.
const LONGEST_NAME: usize = 32;
const LONGEST_DELIMITER: usize = 32;
const MOST_NAMES: usize = 300;

/// A line that repeats itself has hundreds of candidates, so they end once they have made this many names.
const MOST_NAMES_TRIED: usize = 6000;

/// Each string that follows the start of `header` and cuts all of it into names as Slurm spells them.
pub(super) fn candidates(header: &str) -> Vec<&str> {
    let starts = (2..=LONGEST_NAME).filter(|&start| header.get(..start).is_some_and(is_name));
    let ends =
        |start| (1..=LONGEST_DELIMITER).filter_map(move |length| header.get(start..start + length));
    let cuts_into_names = |delimiter: &&str| {
        // `sacct -p` also puts one at the end.
        let mut names = header.trim_end().trim_end_matches(delimiter.trim_end()).split(delimiter);
        names.by_ref().take(MOST_NAMES).all(is_name) && names.next().is_none()
    };
    starts
        .flat_map(ends)
        .filter(|delimiter| !delimiter.trim().is_empty())
        .filter(cuts_into_names)
        .scan(0, |tried, delimiter| {
            *tried += header.split(delimiter).count();
            (*tried <= MOST_NAMES_TRIED).then_some(delimiter)
        })
        .collect()
}

/// Such as `JobID`, `Par Name`, `S:C:T` or `NODES(A/I)`.
fn is_name(text: &str) -> bool {
    let text = text.trim_end();
    text.len() <= LONGEST_NAME
        && text.starts_with(|first: char| first.is_ascii_uppercase())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _:/()".contains(&byte))
}

/// The cells of a row in which nothing is quoted.
pub(super) fn split<'a>(text: &'a str, delimiter: &str) -> Vec<Cow<'a, str>> {
    text.split(delimiter).map(|cell| cell.trim().into()).collect()
}

/// The cells of a row with commas between, whose lists such as `cpu=2,mem=4G` and `n[1,3]` have no quotes around them.
/// Only a column with `TRES` in its name holds a list of amounts, and that ends before a name that it already has.
pub(super) fn split_around_lists<'a>(text: &'a str, names: &[String]) -> Vec<Cow<'a, str>> {
    let (mut cells, mut pieces, mut start) = (Vec::new(), text.split(',').peekable(), 0);
    while let Some(first) = pieces.next() {
        let is_list =
            first.contains('=') && names.get(cells.len()).is_some_and(|name| name.contains("TRES"));
        let mut is_in_brackets = ends_in_brackets(first, false);
        let mut keys = HashSet::from([first.split('=').next().unwrap_or_default()]);
        let mut end = start + first.len();
        while let Some(piece) = pieces.next_if(|piece| {
            is_in_brackets
                || (is_list && piece.split_once('=').is_some_and(|(key, _)| keys.insert(key)))
        }) {
            is_in_brackets = ends_in_brackets(piece, is_in_brackets);
            end += 1 + piece.len();
        }
        cells.push(text[start..end].trim().into());
        start = end + 1;
    }
    cells
}

fn ends_in_brackets(text: &str, began_in_them: bool) -> bool {
    text.rfind(['[', ']']).map_or(began_in_them, |last| text[last..].starts_with('['))
}
