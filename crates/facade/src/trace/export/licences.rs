//! `scontrol -o show licenses`, which also has those that the database keeps.

use resource_types::Dialect::Slurm;

use super::folder::File;
use crate::trace::error::{BadRow, ReadError};
use crate::trace::formats::slurm::records::{Record, for_each_record};

/// Each pool's name and count.
pub(super) fn read(file: &mut File<'_>) -> Result<Vec<(String, u64)>, ReadError> {
    let mut pools = Vec::new();
    if file.lines.head().trim_ascii_start().starts_with(b"No licenses") {
        return Ok(pools);
    }
    for_each_record(&mut file.lines, "LicenseName", |record| {
        pools.extend(file.remarks.skip_or_fail(record.line, pool(record))?);
        Ok(())
    })?;
    Ok(pools)
}

fn pool(record: &Record) -> Result<(String, u64), BadRow> {
    let total = record.require("Total")?.count(Slurm, u32::MAX)?;
    Ok((record.require("LicenseName")?.text.to_owned(), total.into()))
}
