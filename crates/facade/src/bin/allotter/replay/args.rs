//! The flags of `allotter replay`.

use std::path::PathBuf;

use allotter::config::parse_span;
use allotter::opportunistic::Selection;
use allotter::sim::{Allocators, Faults};
use allotter::trace::Generator;
use allotter::{Interval, Ratio, Span};
use clap::value_parser;

use super::what_if::WhatIf;
use crate::input::Input;
use crate::load::{ClusterFlags, Files, Jobs};
use crate::policies::{OrderName, PlacementName, QueueName};
use crate::study::Grouping;

const EXAMPLES: &str = "\
Examples:
  allotter replay
  allotter replay log.swf.gz --queue easy --queue conservative --report report.html
  allotter replay log.swf.gz --queue easy --schedule schedule.csv --json
  allotter replay log.swf.gz --queue easy --order arrival,short-first
  allotter replay sacct.txt --nodes sinfo.txt --scale-nodes +20 --from 2024-03-01
  allotter replay jobs.csv --nodes nodes.csv --reservations nights.toml --explain 4711
  allotter replay site/ --by account --scale-nodes 1.1,1.25,1.5 --report report.html
  allotter replay site/ --add-nodes new.csv --stand-in h100=a100:1.8 --size-for p90=1h
  allotter replay site/ --set PriorityWeightFairShare=100000 --set bf_window=2880
  allotter replay sacct.txt --nodes sinfo.txt --tenants teams.toml
  allotter replay --queue easy --allocators 8 --view-age 5s --lose-node-every 2h";

/// Play a workload through time and compare policies.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// SWF, sacct, SLS, openb or CSV jobs, plain or gzipped, or the folder of a Slurm site's export; - is standard
    /// input. Without it, a generated cluster and workload are played.
    pub(super) trace: Option<PathBuf>,

    #[command(flatten)]
    cluster: ClusterFlags,

    /// fifo, greedy, easy, conservative or, for a folder, slurm; repeat it to compare [default: slurm for a folder, else
    /// the others; easy with --schedule or --size-for].
    #[arg(long, value_name = "QUEUE", value_delimiter = ',')]
    pub(super) queue: Vec<QueueName>,

    /// The order of the waiting jobs, for any queue but slurm; repeat it to compare.
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "arrival")]
    pub(super) order: Vec<OrderName>,

    /// How many waiting jobs `easy` books on the same nodes [default: 1], or `slurm` looks at [default: the site's].
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(super) depth: Option<u32>,

    /// How to choose a node; repeat it to compare [default: best-fit; slurm for a folder].
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    pub(super) placement: Vec<PlacementName>,

    /// Play only jobs submitted from then on: a date, or a duration from time zero.
    #[arg(long, value_name = "TIME")]
    pub(super) from: Option<String>,

    /// Play only jobs submitted before then.
    #[arg(long, value_name = "TIME", alias = "to")]
    pub(super) until: Option<String>,

    /// Show who waits: jobs, waits and share of use for each group.
    #[arg(long, value_name = "GROUPING", ignore_case = true)]
    pub(super) by: Option<Grouping>,

    /// Say what this job waited for, and until when.
    #[arg(long, value_name = "JOB")]
    pub(super) explain: Option<String>,

    /// How long preempted work takes to leave.
    #[arg(long, value_name = "DURATION", value_parser = parse_span, default_value = "0")]
    pub(super) grace: Span,

    /// Seeds the generated workload, the allocators, the faults and the repeats.
    #[arg(long, default_value_t = 1)]
    pub(super) seed: u64,

    /// Print one JSON object instead of the table.
    #[arg(long)]
    pub(super) json: bool,

    /// Write every run of every task to a CSV file. Needs a single run.
    #[arg(long, value_name = "FILE.csv")]
    pub(super) schedule: Option<PathBuf>,

    /// Write a page with charts, which needs no other file.
    #[arg(long, value_name = "FILE.html")]
    pub(super) report: Option<PathBuf>,

    #[command(flatten)]
    pub(super) what_if: WhatIf,

    #[command(flatten)]
    pub(super) input: Input,

    #[command(flatten)]
    pub(super) generated: Generated,

    #[command(flatten)]
    pub(super) allocators: AllocatorFlags,

    #[command(flatten)]
    pub(super) faults: FaultArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Generated workload")]
pub(super) struct Generated {
    /// Its number of nodes.
    #[arg(long, value_name = "N", default_value_t = 64, conflicts_with = "trace", value_parser = value_parser!(u32).range(i64::from(Generator::MIN_NODES)..=1_000_000))]
    pub(super) generate_nodes: u32,

    /// Its number of tasks.
    #[arg(long, value_name = "N", default_value_t = 40_000, conflicts_with = "trace", value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    pub(super) generate_tasks: u64,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Distributed allocators")]
pub(super) struct AllocatorFlags {
    /// How many place the opportunistic work; 0 leaves it to the queue [default: 4 for a generated workload, else 0].
    #[arg(long = "allocators", value_name = "N", value_parser = value_parser!(u32).range(..=i64::from(Allocators::MAX)))]
    count: Option<u32>,

    /// How they choose nodes.
    #[arg(long, ignore_case = true, default_value = "least-loaded")]
    selection: SelectionName,

    /// How old their views of the nodes are.
    #[arg(long, value_name = "DURATION", value_parser = parse_span, default_value = "1s")]
    view_age: Span,

    /// How long a message takes.
    #[arg(long, value_name = "DURATION", value_parser = parse_span, default_value = "1ms")]
    message_delay: Span,

    /// Probe so many nodes for each task, and bind tasks to those that answer first.
    #[arg(long, value_name = "PROBES", value_parser = value_parser!(u32).range(1..=16))]
    late_binding: Option<u32>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum SelectionName {
    /// The less loaded of two sampled nodes.
    LeastLoaded,
    /// Each node in turn.
    Even,
    /// Any node.
    Random,
}

impl AllocatorFlags {
    pub(super) fn build(&self, default_count: u32) -> Option<Allocators> {
        let selection = match self.selection {
            SelectionName::LeastLoaded => Selection::LeastLoaded { samples: 2 },
            SelectionName::Even => Selection::Even,
            SelectionName::Random => Selection::Random,
        };
        let count = Some(self.count.unwrap_or(default_count)).filter(|&count| count > 0)?;
        let allocators = Allocators::new(count)
            .with_selection(selection)
            .with_view_age(self.view_age)
            .with_delay(self.message_delay);
        Some(match self.late_binding {
            Some(probes) => allocators.with_late_binding(probes),
            None => allocators,
        })
    }
}

#[derive(Debug, clap::Args)]
#[command(
    next_help_heading = "Faults (while jobs run, until none has finished for ten times the longest run)"
)]
pub(super) struct FaultArgs {
    /// The mean time between lost nodes, over the whole cluster.
    #[arg(long, value_name = "DURATION", value_parser = parse_period)]
    lose_node_every: Option<Span>,

    /// The mean time between failed devices, over the whole cluster.
    #[arg(long, value_name = "DURATION", value_parser = parse_period)]
    fail_device_every: Option<Span>,

    /// The mean time until a node or device is back.
    #[arg(long, value_name = "DURATION", value_parser = parse_span, default_value = "10m")]
    repair: Span,

    /// The share of messages that arrive twice, from 0 to 1.
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    repeat_messages: Option<Ratio>,

    /// Hold each message up by a random time up to this, which reorders them.
    #[arg(long, value_name = "DURATION", value_parser = parse_span)]
    reorder_messages: Option<Span>,
}

impl FaultArgs {
    pub(super) fn faults(&self) -> Option<Faults> {
        let spans = self.lose_node_every.or(self.fail_device_every).or(self.reorder_messages);
        (spans.is_some() || self.repeat_messages.is_some()).then_some(())?;
        let mut faults = Faults::new(Interval::ALL)
            .with_repair(self.repair)
            .with_repeats(self.repeat_messages.unwrap_or(Ratio::ZERO))
            .with_jitter(self.reorder_messages.unwrap_or_default());
        if let Some(period) = self.lose_node_every {
            faults = faults.with_node_losses(period);
        }
        if let Some(period) = self.fail_device_every {
            faults = faults.with_device_failures(period);
        }
        Some(faults)
    }
}

fn parse_period(text: &str) -> Result<Span, String> {
    Some(parse_span(text).map_err(|error| error.to_string())?)
        .filter(|span| !span.is_zero())
        .ok_or_else(|| "it must be more than zero".to_owned())
}

fn parse_share(text: &str) -> Result<Ratio, String> {
    text.parse()
        .ok()
        .filter(|share| *share <= Ratio::ONE)
        .ok_or_else(|| "it must be a number from 0 to 1".to_owned())
}

impl Args {
    pub(super) fn files(&self) -> Files<'_> {
        let Generated { generate_nodes: nodes, generate_tasks: tasks } = self.generated;
        Files {
            jobs: (self.trace.as_deref())
                .map_or(Jobs::Generated { seed: self.seed, nodes, tasks }, Jobs::Logged),
            cluster: &self.cluster,
            reader: self.input.reader(),
            added_nodes: self.what_if.add_nodes.as_deref(),
            stand_ins: &self.what_if.stand_in,
            settings: self.what_if.steps_of_settings(),
        }
    }
}
