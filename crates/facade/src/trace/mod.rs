//! Workloads and machines: read from logs, or generated.
//!
//! ```
//! use allotter::queue::Policy;
//! use allotter::sim::Simulation;
//! use allotter::trace::Reader;
//! use allotter::{Placement, Queue, Span};
//!
//! let trace = Reader::new().read_jobs("id,submit,duration,cpus\na,0,1h,3\nb,0,1h,3".as_bytes())?;
//! let machine = Reader::new().read_nodes("name,cpus\nonly,4".as_bytes())?;
//! let (cluster, jobs) = (machine.cluster(allotter::schema())?, trace.jobs(&machine)?);
//! let figures = Simulation::new(cluster, Queue::new(Policy::Easy), Placement::best_fit()).run(jobs);
//! assert_eq!(figures.waits().max(), Span::HOUR);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod dependencies;
mod division;
mod error;
mod export;
mod formats;
mod generate;
mod hardware;
mod interner;
mod licences;
mod log;
mod logged_job;
mod machine;
mod remarks;
mod request_builder;
mod site;
mod split;
mod spread;
mod text;

use std::io::Read;
use std::sync::Arc;

use encoding_rs::Encoding;
pub use error::{ReadError, UnknownEncoding, UnknownReservation, UnknownTimeZone};
pub use export::{Export, ExportError, Pinned, Setting, SettingError};
pub use formats::detect::Format;
use formats::detect::{JobsFormat, NodesFormat};
use formats::slurm::{sacct, scontrol_nodes};
use formats::{csv, detect, sls, swf};
pub use generate::Generator;
use jiff::tz::TimeZone;
use licences::Pools;
pub use log::Trace;
use machine::builder::MachineBuilder;
pub use machine::{Machine, ScaleError};
pub use remarks::Remarks;
use site::SiteFacts;
use text::lines::Lines;
pub use text::number::HORIZON;
pub use text::time::DateOrder;
use text::time::TimeParser;

/// Reads files of jobs and of nodes, plain or gzipped, in one pass and in the units of
/// [`schema`](crate::schema).
#[derive(Debug, Clone, Default)]
pub struct Reader {
    format: Option<Format>,
    skips_bad: bool,
    ignores_times: bool,
    keeps_unfinished: bool,
    encoding: Option<&'static Encoding>,
    zone: Option<TimeZone>,
    date_order: Option<DateOrder>,
    pools: Arc<Pools>,
}

impl Reader {
    /// Tells the format by the content, stops at the first bad row, and takes dates to be in UTC.
    /// Files are UTF-8, or UTF-16 with a byte order mark.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads jobs in this format, whatever they look like.
    #[must_use]
    pub fn with_format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Whether to go on past a bad row, and count it in the [`Remarks`].
    #[must_use]
    pub fn with_skip_bad(self, skips_bad: bool) -> Self {
        Self { skips_bad, ..self }
    }

    /// Passes over the time columns of a [`Format::Csv`] table, as [packing](crate::sim::Packing) needs
    /// none. Every job then arrives at zero and never ends, needs no licence and waits for no other.
    #[must_use]
    pub fn without_times(self) -> Self {
        Self { ignores_times: true, ..self }
    }

    /// Reads the state of a cluster and not only its past, as a forecast needs; see [`Job::stage_at`](crate::sim::Job::stage_at).
    ///
    /// Jobs that still run or wait are kept. In a table, those have a start and no end, or neither. So are the [nodes](Trace::recorded_nodes)
    /// that Slurm gave each job, and a node that is [out of service](Machine::out_of_service) draws no remark.
    #[must_use]
    pub fn with_unfinished(self) -> Self {
        Self { keeps_unfinished: true, ..self }
    }

    /// Says which pools of licences there are, and how many each has. Names match in any case, and of two alike the later count is taken.
    /// A job that names another is a bad row. Read the nodes with the same reader, since the [`Machine`] keeps the pools.
    #[must_use]
    pub fn with_licences(self, pools: impl IntoIterator<Item = (impl AsRef<str>, u64)>) -> Self {
        Self { pools: Pools::new(pools), ..self }
    }

    /// Says what `01/02/2024` means, for a file whose other dates do not tell.
    #[must_use]
    pub fn with_date_order(self, order: DateOrder) -> Self {
        Self { date_order: Some(order), ..self }
    }

    /// The zone of dates that have no offset.
    ///
    /// # Errors
    ///
    /// Refuses a name that the IANA database lacks.
    pub fn with_time_zone(self, name: &str) -> Result<Self, UnknownTimeZone> {
        match TimeZone::get(name) {
            Ok(zone) if !zone.is_unknown() => Ok(Self { zone: Some(zone), ..self }),
            _ => Err(UnknownTimeZone { name: name.to_owned() }),
        }
    }

    /// The encoding of files that have no byte order mark, by its name in the
    /// [Encoding Standard](https://encoding.spec.whatwg.org/#names-and-labels), in any case.
    ///
    /// ```
    /// # use allotter::trace::Reader;
    /// let nodes = &b"name,cpus\ncaf\xe9,4"[..];
    /// assert!(Reader::new().read_nodes(nodes).is_err());
    /// let machine = Reader::new().with_encoding("windows-1252")?.read_nodes(nodes)?;
    /// assert!(machine.nodes().all(|node| node.host() == "café"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Refuses a name that the standard lacks, or has no decoder for.
    pub fn with_encoding(self, name: &str) -> Result<Self, UnknownEncoding> {
        match Encoding::for_label_no_replacement(name.as_bytes()) {
            None => Err(UnknownEncoding { name: name.to_owned() }),
            encoding => Ok(Self { encoding, ..self }),
        }
    }

    /// Reads a log of jobs. Memory grows by about 120 bytes for each.
    ///
    /// # Errors
    ///
    /// Reports the first line that is bad, cut short or past a limit, and a file with no records.
    pub fn read_jobs(&self, input: impl Read) -> Result<Trace, ReadError> {
        self.read_jobs_of(input, SiteFacts::default())
    }

    fn read_jobs_of(&self, input: impl Read, site: SiteFacts) -> Result<Trace, ReadError> {
        let mut lines = Lines::new(input, self.encoding)?;
        let mut trace = Trace::new(Remarks::new(self.skips_bad));
        (trace.site, trace.pools) = (site, Arc::clone(&self.pools));
        trace.keeps_unfinished = self.keeps_unfinished;
        let zone = self.zone.clone().unwrap_or(TimeZone::UTC);
        let parser = TimeParser::new(zone, self.date_order);
        match detect::jobs(&mut lines, self.format, &mut trace.remarks)? {
            JobsFormat::Swf => swf::read(&mut lines, &mut trace)?,
            JobsFormat::Sls => sls::read_jobs(&mut lines, &mut trace)?,
            JobsFormat::Sacct(header) => {
                sacct::read(&mut lines, &header, parser, &mut trace)?;
            }
            JobsFormat::Csv(header) => {
                let parser = (!self.ignores_times).then_some(parser);
                csv::jobs::read(&mut lines, &header, parser, &mut trace)?;
            }
        }
        trace.finish()
    }

    /// Reads a table of nodes, the output of `sinfo` or `scontrol show nodes`, or an SLS topology.
    ///
    /// # Errors
    ///
    /// Reports the first line that is bad, cut short or past a limit, and a file with no nodes.
    pub fn read_nodes(&self, input: impl Read) -> Result<Machine, ReadError> {
        let mut lines = Lines::new(input, self.encoding)?;
        let mut nodes = MachineBuilder::new(Remarks::new(self.skips_bad));
        match detect::nodes(&mut lines, &mut nodes.remarks)? {
            NodesFormat::Table(header) => csv::nodes::read(&mut lines, header, &mut nodes)?,
            NodesFormat::Scontrol => scontrol_nodes::read(&mut lines, &mut nodes)?,
            NodesFormat::Sls => sls::read_nodes(&mut lines, &mut nodes)?,
        }
        nodes.states.report(!self.keeps_unfinished, &mut nodes.remarks);
        Ok(nodes.finish()?.with_pools(&self.pools))
    }
}
