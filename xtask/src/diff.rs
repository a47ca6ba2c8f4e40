//! Showing how a text has changed.

use similar::TextDiff;

/// A unified diff from what the file `name` holds to what was `found`.
pub(crate) fn unified(name: &str, held: &str, found: &str) -> String {
    TextDiff::from_lines(held, found).unified_diff().header(name, "found").to_string()
}
