//! Tells a file's format by its first lines, and passes over any title.

use super::slurm::{sacct, scontrol_nodes};
use super::{csv, foreign, swf};
use crate::trace::error::{ReadError, encoding_hint, quote};
use crate::trace::remarks::Remarks;
use crate::trace::text::header::Header;
use crate::trace::text::lines::Lines;
use crate::trace::text::{decode, json};

/// How many lines that are not blank may come before the first that is recognised.
const LONGEST_TITLE: usize = 200;

/// A way of writing jobs down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// The Standard Workload Format of the Parallel Workloads Archive.
    Swf,
    /// The output of Slurm's `sacct -P`.
    Sacct,
    /// The JSON of Hadoop's Scheduler Load Simulator.
    Sls,
    /// A table with a header of common column names. Alibaba's openb pod lists are such tables.
    Csv,
}

pub(crate) enum JobsFormat {
    Swf,
    Sls,
    Sacct(Header),
    Csv(Header),
}

pub(crate) fn jobs(
    lines: &mut Lines<'_>,
    format: Option<Format>,
    remarks: &mut Remarks,
) -> Result<JobsFormat, ReadError> {
    foreign::refuse(lines)?;
    let expected = match format {
        Some(Format::Swf) => return Ok(JobsFormat::Swf),
        Some(Format::Sls) => return Ok(JobsFormat::Sls),
        Some(Format::Sacct) => "a sacct header such as JobID|Submit|Start|End|AllocTRES",
        Some(Format::Csv) => "a header such as id,submit,duration,cpus",
        None => "SWF, SLS JSON, a sacct header, or a CSV header such as id,submit,duration,cpus",
    };
    first_recognised(lines, "jobs", expected, remarks, |line, text, next| {
        let sacct = || {
            Header::above_rule(line, text, next, sacct::COLUMNS)
                .or_else(|| Header::find(line, text, sacct::COLUMNS))
        };
        let csv = || Header::find(line, text, csv::jobs::COLUMNS);
        match format {
            Some(Format::Sacct) => sacct().map(JobsFormat::Sacct),
            Some(_) => csv().map(JobsFormat::Csv),
            None if json::is_first_line(text) => Some(JobsFormat::Sls),
            None if swf::is_first_line(text) => Some(JobsFormat::Swf),
            None => match (sacct(), csv()) {
                (Some(sacct), csv) if sacct::is_header(&sacct, csv.as_ref()) => {
                    Some(JobsFormat::Sacct(sacct))
                }
                (_, csv) => csv.map(JobsFormat::Csv),
            },
        }
    })
}

pub(crate) enum NodesFormat {
    Sls,
    Scontrol,
    Table(Header),
}

pub(crate) fn nodes(
    lines: &mut Lines<'_>,
    remarks: &mut Remarks,
) -> Result<NodesFormat, ReadError> {
    foreign::refuse(lines)?;
    let expected = "the output of scontrol show nodes, an SLS topology, or a header such as name,cpus,memory,gpus";
    first_recognised(lines, "nodes", expected, remarks, |line, text, _| {
        if json::is_first_line(text) {
            Some(NodesFormat::Sls)
        } else if scontrol_nodes::is_first_line(text) {
            Some(NodesFormat::Scontrol)
        } else {
            Header::find(line, text, csv::nodes::COLUMNS).map(NodesFormat::Table)
        }
    })
}

/// Leaves `lines` before the first line that is recognised. `recognise` also sees the line after it.
fn first_recognised<T>(
    lines: &mut Lines<'_>,
    what: &'static str,
    expected: &str,
    remarks: &mut Remarks,
    recognise: impl Fn(u64, &str, &str) -> Option<T>,
) -> Result<T, ReadError> {
    let mut title: Vec<(u64, String)> = Vec::new();
    while title.len() <= LONGEST_TITLE
        && let Some(line) = lines.next()?
    {
        let (line, text) = (line.number, decode::text(line.bytes).into_owned());
        if text.trim().is_empty() {
            continue;
        }
        let next = lines.head().split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        let Some(found) = recognise(line, &text, &decode::text(next)) else {
            title.push((line, quote(text.trim())));
            continue;
        };
        if let Some((first, text)) = title
            .iter()
            .find(|(_, text)| !text[1..].starts_with(['#', ';']) && !is_time_of_export(text))
        {
            remarks.note(format_args!(
                "line {first}: {text} is taken as a title; the {what} start at line {line}"
            ));
        }
        lines.unread();
        return Ok(found);
    }
    Err(match title.first() {
        Some((line, text)) => ReadError::Malformed {
            line: *line,
            cause: format!("{text} is not {expected}{}", encoding_hint(text)),
        },
        None => ReadError::Empty { what },
    })
}

/// Such as `Mon Mar 02 09:00:00 2026`, with which `sinfo -l` begins.
fn is_time_of_export(quoted: &str) -> bool {
    jiff::civil::DateTime::strptime("%a %b %e %H:%M:%S %Y", quoted.trim_matches('"')).is_ok()
}
