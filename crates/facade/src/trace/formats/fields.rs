//! Columns and values that several formats share.

use opportunistic::Class;

use crate::trace::error::BadRow;
use crate::trace::machine::LONGEST_NAME;
use crate::trace::text::header::{Column, Measure};
use crate::trace::text::rows::Cell;

/// Tables of jobs and of nodes qualify these three with different words, since what is allocated is a job's size and not a node's.
pub(super) const CPU_NAMES: Column =
    Column::of(Measure::Cores, "cpus cpu cores vcores vcpus ncpus numcpus numcpu processors procs")
        .or_else("cpunum processorsreq cpusreq requestednumberofresources res");
pub(super) const MEMORY_NAMES: Column = Column::of(Measure::Bytes, "memory mem ram");
pub(super) const GPU_NAMES: Column =
    Column::plain("gpus gpu numgpu numgpus ngpus gpucount").or_else("gpunum gpusreq");

pub(super) static MODEL: Column =
    Column::plain("model models gpumodel gpuspec gputype").or_else("gpuspecpublic");
pub(super) static PARTITION: Column = Column::plain("partition partitions");
pub(super) static USER: Column = Column::of(Measure::Label, "user username");
pub(super) static ACCOUNT: Column = Column::of(Measure::Label, "account");

/// A note on a bare number that is unlikely to be meant as bytes.
pub(super) fn bare_memory_note(memory: Option<Cell<'_>>, line: u64) -> Option<String> {
    let cell = memory.filter(|cell| !cell.has_unit())?;
    let bytes =
        cell.text.parse::<f64>().ok().filter(|&bytes| bytes > 0.0 && bytes < f64::from(1 << 22))?;
    Some(format!(
        "line {line}: a memory of {bytes} is read as bytes; \
         write 4Gi, or name the column like memory_gib, for another unit"
    ))
}

pub(super) fn class_named(name: &str) -> Result<Class, &'static str> {
    match &*name.to_ascii_lowercase() {
        "guaranteed" => Ok(Class::Guaranteed),
        "opportunistic" => Ok(Class::Opportunistic),
        _ => Err("is neither guaranteed nor opportunistic"),
    }
}

/// A node's features, in lower case. Whatever a constraint could not have within a name separates them.
pub(super) fn features(cell: Option<Cell<'_>>) -> Result<Vec<String>, BadRow> {
    /// They are copied for each node that a row stands for.
    const MOST: usize = 256;
    let Some(cell) = cell.filter(|cell| !cell.is_unknown()) else { return Ok(Vec::new()) };
    let names = cell.text.split(|next: char| next.is_whitespace() || "|,&".contains(next));
    let names: Vec<_> = names.filter(|name| !name.is_empty()).map(str::to_lowercase).collect();
    if names.len() > MOST {
        return Err(cell.error(format_args!("is past the limit of {MOST} features")));
    }
    Ok(names)
}

pub(super) fn check_length(cell: Cell<'_>) -> Result<Cell<'_>, BadRow> {
    if cell.text.len() > LONGEST_NAME {
        return Err(cell.error(format_args!("is past the limit of {LONGEST_NAME} bytes in a name")));
    }
    Ok(cell)
}
