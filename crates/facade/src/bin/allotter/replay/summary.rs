//! The figures of each run, as JSON and as a table.

use std::collections::BTreeMap;

use allotter::Tier;
use allotter::sim::{Figures, Summary};
use serde::Serialize;

use super::explain::Step;
use super::history::History;
use crate::output::table::Table;
use crate::output::text::{approximate, percent};
use crate::policies::QueueName;

#[derive(Debug, Serialize)]
pub(super) struct Run {
    pub(super) queue: &'static str,
    pub(super) placement: String,
    jobs: u64,
    skipped: u64,
    skipped_by_reason: BTreeMap<String, u64>,
    pub(super) cut_at_limit: u64,
    total_wait_s: f64,
    mean_wait_s: f64,
    p50_wait_s: f64,
    p90_wait_s: f64,
    p99_wait_s: f64,
    max_wait_s: f64,
    mean_bounded_slowdown: f64,
    makespan_s: f64,
    utilisation: f64,
    gpu_utilisation: f64,
    start_checksum: u64,
    guaranteed_waits: Waits,
    reserved_waits: Waits,
    opportunistic_waits: Waits,
    recorded_waits: Waits,
    preemptions: u64,
    interruptions: u64,
    work_lost_cpu_s: f64,
    idle_won_back: f64,
    locality: Locality,
    straddled: Straddled,
    executors: Executors,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) explanation: Option<Vec<Step>>,
    #[serde(skip)]
    pub(super) history: Option<History>,
    #[serde(skip)]
    pub(super) waits: Waits,
}

#[derive(Debug, Serialize)]
pub(super) struct Waits {
    jobs: u64,
    pub(super) mean_s: f64,
    p50_s: f64,
    pub(super) p90_s: f64,
    p99_s: f64,
    pub(super) max_s: f64,
}

#[derive(Debug, Serialize)]
struct Locality {
    host: u64,
    rack: u64,
    any: u64,
}

#[derive(Debug, Serialize)]
struct Straddled {
    gpu_groups: u64,
    racks: u64,
    blocks: u64,
}

#[derive(Debug, Serialize)]
struct Executors {
    launched: u64,
    target_met: f64,
}

impl From<Summary> for Waits {
    fn from(times: Summary) -> Self {
        let [p50_s, p90_s, p99_s, max_s] =
            [times.p50(), times.p90(), times.p99(), times.max()].map(allotter::Span::as_secs_f64);
        Self { jobs: times.count(), mean_s: times.mean_secs(), p50_s, p90_s, p99_s, max_s }
    }
}

impl Run {
    pub(super) fn new(
        queue: QueueName,
        placement: String,
        figures: &Figures,
        mut skipped_by_reason: BTreeMap<String, u64>,
    ) -> Self {
        for (reason, count) in figures.refused() {
            *skipped_by_reason.entry(reason.to_owned()).or_default() += count;
        }
        let (waits, straddles) = (Waits::from(figures.waits()), figures.straddles());
        let [host, rack, any] = allotter::Locality::ALL.map(|near| figures.placed(near));
        Self {
            queue: queue.name(),
            placement,
            jobs: waits.jobs,
            skipped: skipped_by_reason.values().sum(),
            skipped_by_reason,
            cut_at_limit: figures.cut_at_limit(),
            total_wait_s: figures.waits().total_secs(),
            mean_wait_s: waits.mean_s,
            p50_wait_s: waits.p50_s,
            p90_wait_s: waits.p90_s,
            p99_wait_s: waits.p99_s,
            max_wait_s: waits.max_s,
            mean_bounded_slowdown: figures.mean_bounded_slowdown(),
            makespan_s: figures.makespan().as_secs_f64(),
            utilisation: figures.utilisation(),
            gpu_utilisation: figures.gpu_utilisation(),
            start_checksum: figures.start_checksum(),
            guaranteed_waits: figures.waits_in(Tier::Guaranteed).into(),
            reserved_waits: figures.waits_in(Tier::Reserved).into(),
            opportunistic_waits: figures.waits_in(Tier::Opportunistic).into(),
            recorded_waits: figures.recorded_waits().into(),
            preemptions: figures.preemptions(),
            interruptions: figures.interruptions(),
            work_lost_cpu_s: figures.work_lost() / 1000.0,
            idle_won_back: figures.idle_won_back(),
            locality: Locality { host, rack, any },
            straddled: Straddled {
                gpu_groups: straddles.groups(),
                racks: straddles.domains("rack"),
                blocks: straddles.domains("block"),
            },
            executors: Executors {
                launched: figures.executors_launched(),
                target_met: figures.executor_target_met(),
            },
            explanation: None,
            history: None,
            waits,
        }
    }

    /// The waits on the real machine, if the trace tells them.
    pub(super) fn recorded(&self) -> Option<&Waits> {
        Some(&self.recorded_waits).filter(|waits| waits.jobs > 0)
    }

    pub(super) fn name(&self) -> String {
        format!("{}, {}", self.queue, self.placement)
    }
}

/// A row's label, and its cell for a run.
type Row = (&'static str, fn(&Run) -> String);

/// Rows that are shown if the test holds for some run.
type Section = (fn(&Run) -> bool, &'static [Row]);

const SECTIONS: &[Section] = &[
    (
        |_| true,
        &[
            ("jobs", |run| run.jobs.to_string()),
            ("mean wait", |run| approximate(run.mean_wait_s)),
            ("median wait", |run| approximate(run.p50_wait_s)),
            ("90th percentile", |run| approximate(run.p90_wait_s)),
            ("99th percentile", |run| approximate(run.p99_wait_s)),
            ("longest wait", |run| approximate(run.max_wait_s)),
            ("mean bounded slowdown", |run| format!("{:.2}", run.mean_bounded_slowdown)),
            ("makespan", |run| approximate(run.makespan_s)),
            ("CPUs used", |run| percent(run.utilisation)),
        ],
    ),
    (|run| run.cut_at_limit > 0, &[("cut at their limit", |run| run.cut_at_limit.to_string())]),
    (|run| run.gpu_utilisation > 0.0, &[("GPUs used", |run| percent(run.gpu_utilisation))]),
    (
        |run| run.reserved_waits.jobs > 0,
        &[
            ("jobs in reservations", |run| run.reserved_waits.jobs.to_string()),
            ("  mean wait", |run| approximate(run.reserved_waits.mean_s)),
        ],
    ),
    (
        |run| run.opportunistic_waits.jobs > 0,
        &[
            ("opportunistic jobs", |run| run.opportunistic_waits.jobs.to_string()),
            ("  median wait", |run| approximate(run.opportunistic_waits.p50_s)),
            ("  idle CPU won back", |run| percent(run.idle_won_back)),
        ],
    ),
    (
        |run| run.preemptions + run.interruptions > 0,
        &[
            ("preemptions", |run| run.preemptions.to_string()),
            ("stopped by faults", |run| run.interruptions.to_string()),
            ("work lost, CPU hours", |run| format!("{:.0}", run.work_lost_cpu_s / 3600.0)),
        ],
    ),
    (
        |run| run.locality.placed() > 0,
        &[
            ("on a preferred host", |run| run.locality.share(run.locality.host)),
            ("in its rack", |run| run.locality.share(run.locality.rack)),
        ],
    ),
    (
        |run| run.straddled.gpu_groups > 0,
        &[("jobs across GPU groups", |run| run.straddled.gpu_groups.to_string())],
    ),
    (
        |run| run.straddled.racks > 0,
        &[("jobs across racks", |run| run.straddled.racks.to_string())],
    ),
    (
        |run| run.straddled.blocks > 0,
        &[("jobs across blocks", |run| run.straddled.blocks.to_string())],
    ),
    (
        |run| run.executors.launched > 0,
        &[
            ("executors launched", |run| run.executors.launched.to_string()),
            ("  target met", |run| percent(run.executors.target_met)),
        ],
    ),
];

impl Locality {
    fn placed(&self) -> u64 {
        self.host + self.rack + self.any
    }

    fn share(&self, count: u64) -> String {
        percent(count as f64 / self.placed().max(1) as f64)
    }
}

/// The real machine's cell for a row, if the trace tells it.
fn recorded(label: &str, waits: &Waits) -> Option<String> {
    let seconds = match label {
        "jobs" => return Some(waits.jobs.to_string()),
        "mean wait" => waits.mean_s,
        "median wait" => waits.p50_s,
        "90th percentile" => waits.p90_s,
        "99th percentile" => waits.p99_s,
        "longest wait" => waits.max_s,
        _ => return None,
    };
    Some(approximate(seconds))
}

/// One column for each run, and one for the waits on the real machine.
pub(super) fn table(runs: &[Run]) -> Table {
    let mut table = Table::default();
    let real = runs.first().and_then(Run::recorded);
    let queues = runs.iter().map(|run| run.queue).chain(real.map(|_| "recorded"));
    table.row("queue", queues.map(str::to_owned));
    table.row("placement", runs.iter().map(|run| run.placement.clone()));
    table.gap();
    for (_, rows) in SECTIONS.iter().filter(|(applies, _)| runs.iter().any(applies)) {
        for (label, cell) in *rows {
            table.row(
                label,
                runs.iter().map(cell).chain(real.and_then(|real| recorded(label, real))),
            );
        }
    }
    let reasons: std::collections::BTreeSet<_> =
        runs.iter().flat_map(|run| run.skipped_by_reason.keys()).collect();
    for reason in reasons {
        let counts =
            runs.iter().map(|run| run.skipped_by_reason.get(reason).unwrap_or(&0).to_string());
        table.row(&format!("skipped: {reason}"), counts);
    }
    table
}
