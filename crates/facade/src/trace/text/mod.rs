//! From bytes to lines, rows, JSON objects and values. Nothing here knows a format.

mod cells;
pub(super) mod decode;
mod delimiter;
pub(super) mod header;
pub(super) mod json;
pub(super) mod lines;
pub(super) mod number;
mod repeated_hour;
pub(super) mod rows;
pub(super) mod time;
pub(super) mod widths;
