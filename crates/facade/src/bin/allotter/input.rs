//! Files of jobs, nodes and reservations, and the flags that say how to read them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use allotter::Ratio;
use allotter::config::{ConfigError, Reservations};
use allotter::trace::{
    DateOrder, Export, ExportError, Format, Machine, ReadError, Reader, Remarks, Trace,
};
use anyhow::{Context, Result, anyhow, ensure};

use crate::output;
use crate::study::StandIn;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(crate) enum FormatName {
    /// The Standard Workload Format.
    Swf,
    /// The output of Slurm's `sacct -P`.
    Sacct,
    /// Hadoop SLS JSON.
    Sls,
    /// An openb pod list.
    Openb,
    /// A table with common column names.
    Csv,
}

impl From<FormatName> for Format {
    fn from(name: FormatName) -> Self {
        match name {
            FormatName::Swf => Self::Swf,
            FormatName::Sacct => Self::Sacct,
            FormatName::Sls => Self::Sls,
            FormatName::Openb | FormatName::Csv => Self::Csv,
        }
    }
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum DateOrderName {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Input")]
pub(crate) struct Input {
    /// The format of the jobs [default: told by the content].
    #[arg(long, ignore_case = true)]
    format: Option<FormatName>,

    /// The encoding of files of jobs and nodes, such as windows-1252 [default: UTF-8, or UTF-16 with its mark].
    #[arg(long = "encoding", value_name = "NAME", value_parser = |name: &str| Reader::new().with_encoding(name))]
    encoded_reader: Option<Reader>,

    /// Go on past bad rows, and count them by reason.
    #[arg(long)]
    skip_bad: bool,

    /// What 01/02/2024 means, if the file's other dates do not tell.
    #[arg(long, value_name = "ORDER", ignore_case = true)]
    date_order: Option<DateOrderName>,
}

impl Input {
    pub(crate) fn reader(&self) -> Reader {
        let mut reader =
            self.encoded_reader.clone().unwrap_or_default().with_skip_bad(self.skip_bad);
        if let Some(format) = self.format {
            reader = reader.with_format(format.into());
        }
        match self.date_order {
            Some(DateOrderName::Dmy) => reader.with_date_order(DateOrder::DayFirst),
            Some(DateOrderName::Mdy) => reader.with_date_order(DateOrder::MonthFirst),
            None => reader,
        }
    }
}

/// Reads `1.25`, `5/4` or `125%`.
pub(crate) fn parse_factor(text: &str) -> Result<Ratio, String> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1), |number| (number, 100));
    let factor = number
        .parse::<Ratio>()
        .ok()
        .and_then(|ratio| Ratio::new(ratio.numerator(), ratio.denominator().checked_mul(whole)?));
    factor
        .filter(|&factor| factor > Ratio::ZERO)
        .ok_or_else(|| "it must be a number above zero, such as 1.25".into())
}

/// Reads `h100=a100:1.8`.
pub(crate) fn parse_stand_in(text: &str) -> Result<StandIn, String> {
    let error = |cause| format!("{cause}, as in h100=a100:1.8");
    let form =
        || error("it must be the new model, the old one, and how many times as fast the new is");
    let (new, rest) = text.split_once('=').ok_or_else(form)?;
    let (old, speed) = rest.rsplit_once(':').unwrap_or((rest, "1"));
    let [new, old] = [new, old].map(str::trim);
    if [new, old].iter().any(|model| model.is_empty() || model.contains(['=', '|'])) {
        return Err(form());
    } else if new.to_lowercase() == old.to_lowercase() {
        return Err(error("the two models must differ"));
    }
    let speed = parse_factor(speed.trim().trim_end_matches(['x', 'X'])).ok();
    let speed = speed.filter(|speed| (Ratio::percent(1)..=Ratio::whole(100)).contains(speed));
    let speed = speed.ok_or_else(|| error("the speed must be a number from 0.01 to 100"))?;
    Ok(StandIn { new: new.to_owned(), old: old.to_owned(), speed })
}

/// What messages call the file.
pub(crate) fn name(path: &Path) -> String {
    if is_standard_input(path) { "standard input".to_owned() } else { path.display().to_string() }
}

/// Warns of what was assumed, and of what jobs ask for that `machine` does not describe.
pub(crate) fn read_jobs(reader: &Reader, path: &Path, machine: Option<&Machine>) -> Result<Trace> {
    let trace = open(path, |input| reader.read_jobs(input))?;
    check_jobs(&trace, path, machine)?;
    Ok(trace)
}

/// `machine` stands in for the site's own.
pub(crate) fn read_export(
    reader: &Reader,
    folder: &Path,
    machine: Option<&Machine>,
) -> Result<Export> {
    let export = reader.read_export(|name| File::open(folder.join(name))).map_err(|error| match error {
        ExportError::Read { cause: ReadError::BadRow { .. }, .. } => {
            anyhow!("{error} (--skip-bad goes on)")
        }
        ExportError::Open { .. } => anyhow!(
            "{error}; a folder is read as a Slurm site's export, which needs jobs.txt and nodes.txt"
        ),
        _ => anyhow!("{error}"),
    });
    let export = export.with_context(|| name(folder))?;
    if machine.is_none() {
        warn_of_nodes(&folder.join("nodes.txt"), export.machine());
    }
    check_jobs(export.trace(), &folder.join("jobs.txt"), machine.or(Some(export.machine())))?;
    export.notes().for_each(|note| output::warn(&format!("{}: {note}", name(folder))));
    Ok(export)
}

/// The files that an export may be read from.
pub(crate) fn export_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "txt"))
}

fn check_jobs(trace: &Trace, path: &Path, machine: Option<&Machine>) -> Result<()> {
    warn(path, trace.remarks());
    if let Some(machine) = machine {
        warn_of_unknown(trace, machine);
    }
    let reasons = trace.remarks().skipped().map(|(reason, count)| format!("{reason}: {count}"));
    let reasons = reasons.collect::<Vec<_>>().join(", ");
    ensure!(!trace.is_empty(), "{}: every record is skipped ({reasons})", name(path));
    Ok(())
}

pub(crate) fn require_one_standard_input<const N: usize>(paths: [Option<&Path>; N]) -> Result<()> {
    if paths.into_iter().flatten().filter(|path| is_standard_input(path)).count() > 1 {
        return Err(output::usage("only one file can come from standard input"));
    }
    Ok(())
}

pub(crate) fn read_nodes(reader: &Reader, path: &Path) -> Result<Machine> {
    let machine = open(path, |input| reader.read_nodes(input))?;
    warn_of_nodes(path, &machine);
    Ok(machine)
}

fn warn_of_nodes(path: &Path, machine: &Machine) {
    warn(path, machine.remarks());
    warn_of_skipped(&name(path), machine.remarks());
}

pub(crate) fn warn_of_skipped(name: &str, remarks: &Remarks) {
    for (reason, count) in remarks.skipped() {
        output::warn(&format!("{name}: rows skipped for {reason}: {count}"));
    }
}

pub(crate) fn read_reservations(path: &Path) -> Result<Reservations> {
    read_toml(path, Reservations::parse)
}

pub(crate) fn read_toml<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, ConfigError>,
) -> Result<T> {
    const MOST_BYTES: u64 = 64 << 20;
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MOST_BYTES, "it is over {} MiB", MOST_BYTES >> 20);
        let text = str::from_utf8(&bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            anyhow!("line {line}: it is not UTF-8, which TOML must be")
        })?;
        Ok(parse(text)?)
    };
    read().with_context(|| path.display().to_string())
}

fn is_standard_input(path: &Path) -> bool {
    path == "-"
}

fn open<T>(path: &Path, read: impl FnOnce(&mut dyn Read) -> Result<T, ReadError>) -> Result<T> {
    let outcome = if is_standard_input(path) {
        read(&mut io::stdin().lock())
    } else {
        read(&mut File::open(path).with_context(|| name(path))?)
    };
    outcome.map_err(|error| match error {
        ReadError::BadRow { .. } => anyhow!("{}: {error} (--skip-bad goes on)", name(path)),
        _ => anyhow!("{}: {error}", name(path)),
    })
}

fn warn(path: &Path, remarks: &Remarks) {
    remarks.notes().for_each(|note| output::warn(&format!("{}: {note}", name(path))));
}

pub(crate) fn warn_of_unknown(trace: &Trace, machine: &Machine) {
    for what in trace.unknown_to(machine) {
        output::warn(&format!("the nodes have no {what}, so that part of each request is ignored"));
    }
    trace.notes_on(machine).for_each(|note| output::warn(&note));
}
