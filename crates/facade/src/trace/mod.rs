//! Workloads: read from logs, or generated.

mod generate;
mod lines;
mod swf;

use std::collections::BTreeMap;
use std::io;

pub use generate::Generator;
pub use swf::read_swf;

use crate::node::NodeSpec;
use crate::sim::Job;

/// The jobs of a log, in the units of [`schema`](crate::schema).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// In order of submission, ties in the order of the file.
    pub jobs: Vec<Job>,
    /// The machine, if the log describes it.
    pub nodes: Vec<NodeSpec>,
    /// How many records are not jobs that can be played, by reason.
    pub skipped: BTreeMap<&'static str, u64>,
    /// The Unix time, in seconds, of the log's time zero.
    pub unix_start: Option<i64>,
}

/// Why a log could not be read. The caller knows the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The bytes could not be read or unpacked.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Io {
        /// The line being read.
        line: u64,
        /// What went wrong.
        cause: io::Error,
    },
    /// A line is not what the format says.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Malformed {
        /// The line, from 1.
        line: u64,
        /// What is wrong with it.
        cause: String,
    },
    /// There are no records.
    #[error("it holds no jobs")]
    Empty,
}
