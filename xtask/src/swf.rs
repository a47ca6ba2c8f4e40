//! Opens the public SWF logs, for the checks that make logs of their own from them.

use std::fs::File;
use std::io::read_to_string;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;

/// The processors of a gzipped log's machine, and the log's text.
pub(crate) fn read(path: &Path) -> Result<(i64, String)> {
    let file = File::open(path).with_context(|| path.display().to_string())?;
    let text = read_to_string(GzDecoder::new(file))?;
    let processors = text.lines().find_map(|line| line.strip_prefix("; MaxProcs:"));
    Ok((processors.context("the log has no MaxProcs")?.trim().parse()?, text))
}
