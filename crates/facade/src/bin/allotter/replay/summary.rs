//! The tables of each run's figures.

use std::collections::BTreeSet;

use super::run::{Comparison, Run};
use super::study::Study;
use super::waits::{CAUSES, Waits, share};
use crate::output::table::Table;
use crate::output::text;

#[derive(Clone, Copy)]
enum Unit {
    Count,
    Seconds,
    Number,
    Share,
}

use Unit::{Count, Number, Seconds, Share};

/// A label, and the figure of a run.
type Row = (&'static str, Unit, fn(&Run) -> f64);

/// The same of the real machine, for the first rows.
const RECORDED: [fn(&Waits) -> f64; 6] = [
    |all| all.jobs as f64,
    |all| all.mean_s,
    |all| all.p50_s,
    |all| all.p90_s,
    |all| all.p99_s,
    |all| all.max_s,
];

/// Each is shown if it differs between the runs.
const MACHINE: [Row; 2] = [("CPUs", Count, |run| run.cpus), ("GPUs", Count, |run| run.gpus)];

const ALWAYS: [Row; 9] = [
    ("jobs", Count, |run| run.waits.jobs as f64),
    ("mean wait", Seconds, |run| run.waits.mean_wait_s),
    ("median wait", Seconds, |run| run.waits.p50_wait_s),
    ("90th percentile", Seconds, |run| run.waits.p90_wait_s),
    ("99th percentile", Seconds, |run| run.waits.p99_wait_s),
    ("longest wait", Seconds, |run| run.waits.max_wait_s),
    ("mean bounded slowdown", Number, |run| run.mean_bounded_slowdown),
    ("makespan", Seconds, |run| run.makespan_s),
    ("CPUs used", Share, |run| run.utilisation),
];

/// Each is shown if one of its figures is above zero for some run.
const SECTIONS: &[&[Row]] = &[
    &[("cut at their limit", Count, |run| run.cut_at_limit as f64)],
    &[("GPUs used", Share, |run| run.gpu_utilisation)],
    &[
        ("jobs in reservations", Count, |run| run.reserved_waits.jobs as f64),
        ("  mean wait", Seconds, |run| run.reserved_waits.mean_s),
    ],
    &[
        ("opportunistic jobs", Count, |run| run.opportunistic_waits.jobs as f64),
        ("  median wait", Seconds, |run| run.opportunistic_waits.p50_s),
        ("  idle CPU won back", Share, |run| run.idle_won_back),
    ],
    &[
        ("preemptions", Count, |run| run.preemptions as f64),
        ("stopped by faults", Count, |run| run.interruptions as f64),
        ("work lost, CPU hours", Count, |run| run.work_lost_cpu_s / 3600.0),
    ],
    &[
        ("on a preferred host", Share, |run| {
            share(run.locality.host as f64, run.locality.placed() as f64)
        }),
        ("in its rack", Share, |run| share(run.locality.rack as f64, run.locality.placed() as f64)),
    ],
    &[("jobs across GPU groups", Count, |run| run.straddled.gpu_groups as f64)],
    &[("jobs across racks", Count, |run| run.straddled.racks as f64)],
    &[("jobs across blocks", Count, |run| run.straddled.blocks as f64)],
    &[
        ("executors launched", Count, |run| run.executors.launched as f64),
        ("  target met", Share, |run| run.executors.target_met),
    ],
];

/// One table with a column for each pair of policies; or for a what-if, a table for each pair.
pub(super) fn tables(study: &Study<'_>) -> Vec<Table> {
    if study.unchanged.is_some() {
        return study.comparisons.iter().map(|comparison| compared(study, comparison)).collect();
    }
    let (mut table, runs) =
        (Table::default(), study.comparisons.iter().flat_map(Comparison::all).collect::<Vec<_>>());
    let real = runs[0].recorded();
    table.row(
        "queue",
        runs.iter().map(|run| run.queue).chain(real.map(|_| "recorded")).map(str::to_owned),
    );
    table.row("placement", runs.iter().map(|run| run.placement.clone()));
    fill(&mut table, &runs, false);
    vec![table]
}

fn compared(study: &Study<'_>, comparison: &Comparison) -> Table {
    let (mut table, has_baseline) = (Table::default(), comparison.baseline.is_some());
    let what_ifs = comparison.runs.iter().flat_map(|run| {
        [study.label(run)].into_iter().chain(has_baseline.then(|| "change".to_owned()))
    });
    let heads = has_baseline.then(|| "baseline".to_owned()).into_iter().chain(what_ifs);
    table.row(
        &comparison.first().policies(),
        heads.chain(comparison.first().recorded().map(|_| "recorded".to_owned())),
    );
    fill(&mut table, &comparison.all().collect::<Vec<_>>(), has_baseline);
    table
}

/// If the first run is a baseline, each of the others is followed by its change.
fn fill(table: &mut Table, runs: &[&Run], has_baseline: bool) {
    let values =
        |figure: &dyn Fn(&Run) -> f64| runs.iter().map(|run| figure(run)).collect::<Vec<_>>();
    let cells = |unit, values: &[f64], real| cells(unit, values, real, has_baseline);
    table.gap();
    for (label, unit, figure) in MACHINE {
        if runs.iter().any(|run| figure(run).to_bits() != figure(runs[0]).to_bits()) {
            table.row(label, cells(unit, &values(&figure), None));
        }
    }
    for (index, (label, unit, figure)) in ALWAYS.iter().enumerate() {
        let real = RECORDED.get(index).zip(runs[0].recorded()).map(|(figure, waits)| figure(waits));
        table.row(label, cells(*unit, &values(figure), real));
    }
    for rows in SECTIONS
        .iter()
        .filter(|rows| rows.iter().any(|(.., figure)| runs.iter().any(|run| figure(run) > 0.0)))
    {
        for (label, unit, figure) in *rows {
            table.row(label, cells(*unit, &values(figure), None));
        }
    }
    for reason in runs.iter().flat_map(|run| run.skipped_by_reason.keys()).collect::<BTreeSet<_>>()
    {
        let counts =
            values(&|run| run.skipped_by_reason.get(reason).map_or(0.0, |&count| count as f64));
        table.row(&format!("skipped: {reason}"), cells(Count, &counts, None));
    }
    let causes = CAUSES
        .iter()
        .enumerate()
        .map(|(index, (.., name))| (name, values(&|run| run.causes.0[index])));
    for (index, (name, shares)) in
        causes.filter(|(_, shares)| shares.iter().any(|&share| share >= 0.0005)).enumerate()
    {
        if index == 0 {
            table.row("waiting due to", []);
        }
        table.row(&format!("  {name}"), cells(Share, &shares, None));
    }
}

fn cells(unit: Unit, values: &[f64], real: Option<f64>, has_baseline: bool) -> Vec<String> {
    let duration = text::alike(values.iter().copied().chain(real));
    let show = |value: f64| match unit {
        Count => format!("{value:.0}"),
        Seconds => duration(value),
        Number => format!("{value:.2}"),
        Share => text::percent(value),
    };
    let change = |value: f64| match unit {
        Count | Share if show(value) == show(values[0]) => String::new(),
        Share if (value - values[0]).abs() < 0.0005 => String::new(),
        Count => format!("{:+.0}", value - values[0]),
        Share => format!("{:+.1} pt", 100.0 * (value - values[0])),
        Seconds | Number => text::change(values[0], value),
    };
    let runs = values.iter().enumerate().flat_map(|(index, &value)| {
        [show(value)].into_iter().chain((has_baseline && index > 0).then(|| change(value)))
    });
    runs.chain(real.map(show)).collect()
}
