//! The flags of `allotter forecast`.

use std::path::PathBuf;

use allotter::trace::Setting;
use anyhow::Result;
use clap::value_parser;

use crate::input::{Input, parse_stand_in};
use crate::load::{ClusterFlags, Files, Jobs};
use crate::output;
use crate::policies::{OrderName, PlacementName, QueueName};
use crate::study::StandIn;

const EXAMPLES: &str = "\
Examples:
  allotter forecast site/
  allotter forecast site/ --job 4711
  allotter forecast jobs.csv --nodes nodes.csv --user u7 --report queue.html
  allotter forecast site/ --reservations maintenance.toml
  allotter forecast log.swf.gz --at 1997-03-01T12:00
  allotter forecast log.swf.gz --backtest";

/// Say when the jobs that wait will start.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The folder of a Slurm site's export, or a log as `allotter replay` reads it, with the starts of its jobs. In CSV, a job that
    /// runs has a start and no end, and one that waits has neither; - is standard input.
    trace: PathBuf,

    /// When it is now: a date, a duration from time zero, or `now` for the clock [default: the end of the export or the log].
    #[arg(long, value_name = "TIME")]
    pub(super) at: Option<String>,

    /// Show only this job, or the tasks of this array.
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub(super) job: Vec<String>,

    /// Show only this user's jobs.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) user: Vec<String>,

    /// Forecast at so many past moments from what was known then, and report the errors [default: 200].
    #[arg(
        long,
        value_name = "MOMENTS",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "200",
        value_parser = value_parser!(u32).range(1..=100_000),
        conflicts_with_all = ["at", "job", "user", "report", "add_nodes", "set"]
    )]
    pub(super) backtest: Option<u32>,

    #[command(flatten)]
    cluster: ClusterFlags,

    /// Add the nodes in this file now, and show what that changes.
    #[arg(long, value_name = "FILE")]
    add_nodes: Option<PathBuf>,

    /// Let the GPU model of those nodes serve the jobs that asked for an old one, so many times as fast: h100=a100:1.8.
    #[arg(long, value_name = "NEW=OLD:SPEED", value_parser = parse_stand_in, value_delimiter = ',', requires = "add_nodes")]
    stand_in: Vec<StandIn>,

    /// Change a setting of a site's export, such as `qos.high.MaxTRESPU=gres/gpu=8`, and show what that changes.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Setting>,

    /// fifo, greedy, easy, conservative or, for a folder, slurm [default: slurm for a folder, else easy].
    #[arg(long, value_name = "QUEUE")]
    pub(super) queue: Option<QueueName>,

    /// The order of the waiting jobs, for any queue but slurm.
    #[arg(long, ignore_case = true, default_value = "arrival")]
    pub(super) order: OrderName,

    /// How many waiting jobs `easy` books on the same nodes [default: 1], or `slurm` looks at [default: the site's].
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(super) depth: Option<u32>,

    /// How to choose a node [default: best-fit; slurm for a folder].
    #[arg(long, ignore_case = true)]
    pub(super) placement: Option<PlacementName>,

    /// Seeds the futures, and the moments of a backtest.
    #[arg(long, default_value_t = 1)]
    pub(super) seed: u64,

    /// Print one JSON object instead of the tables.
    #[arg(long)]
    pub(super) json: bool,

    /// Write a page that draws who runs when, which needs no other file.
    #[arg(long, value_name = "FILE.html")]
    pub(super) report: Option<PathBuf>,

    #[command(flatten)]
    input: Input,
}

impl Args {
    pub(super) fn files(&self) -> Result<Files<'_>> {
        let is_repeated =
            |one: &&Setting| self.set.iter().any(|other| other.key() == one.key() && other != *one);
        if let Some(setting) = self.set.iter().find(is_repeated) {
            let key = setting.key();
            return Err(output::usage(format!(
                "--set has two values for {key}, and a forecast makes no sweep"
            )));
        }
        Ok(Files {
            jobs: Jobs::Present(&self.trace),
            cluster: &self.cluster,
            reader: self.input.reader().with_unfinished(),
            added_nodes: self.add_nodes.as_deref(),
            stand_ins: &self.stand_in,
            settings: Vec::from_iter((!self.set.is_empty()).then(|| self.set.clone())),
        })
    }
}
