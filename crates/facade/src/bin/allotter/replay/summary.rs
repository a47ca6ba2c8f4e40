//! The tables of each run's figures.

use std::collections::BTreeSet;

use crate::output::table::Table;
use crate::study::{CAUSES, Comparison, Range, Run, Study, Waits, share};
use crate::text;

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

/// The labels of the rows whose change has a range.
const MEAN: &str = "mean wait";
const P90: &str = "90th percentile";

const ALWAYS: [Row; 9] = [
    ("jobs", Count, |run| run.waits.jobs as f64),
    (MEAN, Seconds, |run| run.waits.mean_wait_s),
    ("median wait", Seconds, |run| run.waits.p50_wait_s),
    (P90, Seconds, |run| run.waits.p90_wait_s),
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
    &[("lost to the what-if", Count, |run| run.jobs_dropped.unwrap_or(0) as f64)],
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
    if study.question.is_what_if() {
        return study.comparisons.iter().map(|comparison| compared(study, comparison)).collect();
    }
    let (mut table, runs) =
        (Table::default(), study.comparisons.iter().flat_map(Comparison::all).collect::<Vec<_>>());
    let real = runs[0].recorded();
    table.row(
        "queue",
        runs.iter().map(|run| run.queue).chain(real.map(|_| "recorded")).map(str::to_owned),
    );
    if runs.iter().any(|run| run.is_reordered()) {
        table.row("order", runs.iter().map(|run| run.order.to_owned()));
    }
    table.row("placement", runs.iter().map(|run| run.placement.clone()));
    fill(&mut table, &runs, false);
    vec![table]
}

fn compared(study: &Study<'_>, comparison: &Comparison) -> Table {
    let (mut table, has_baseline) = (Table::default(), comparison.baseline.is_some());
    let what_ifs = comparison.runs.iter().filter(|run| !run.is_withheld()).flat_map(|run| {
        [study.label(run)].into_iter().chain(has_baseline.then(|| "change".to_owned()))
    });
    let heads = has_baseline.then(|| "baseline".to_owned()).into_iter().chain(what_ifs);
    table.row(
        &comparison.first().policies(),
        heads.chain(comparison.first().recorded().map(|_| "recorded".to_owned())),
    );
    fill(
        &mut table,
        &comparison.all().filter(|run| !run.is_withheld()).collect::<Vec<_>>(),
        has_baseline,
    );
    table
}

/// If the first run is a baseline, each of the others is followed by its change.
fn fill(table: &mut Table, runs: &[&Run], has_baseline: bool) {
    let values =
        |figure: &dyn Fn(&Run) -> f64| runs.iter().map(|run| figure(run)).collect::<Vec<_>>();
    let with_ranges = |unit, values: &[f64], real, ranges: &[Option<Range>]| {
        let changes = runs.iter().zip(values).enumerate().map(|(index, (run, &value))| {
            let range = ranges.get(index).copied().flatten();
            (has_baseline && index > 0).then(|| change(unit, [values[0], value], run, range))
        });
        cells(unit, values, real, changes)
    };
    let cells = |unit, values: &[f64], real| with_ranges(unit, values, real, &[]);
    table.gap();
    for (label, unit, figure) in MACHINE {
        if runs.iter().any(|run| figure(run).to_bits() != figure(runs[0]).to_bits()) {
            table.row(label, cells(unit, &values(&figure), None));
        }
    }
    for (index, (label, unit, figure)) in ALWAYS.iter().enumerate() {
        let real = RECORDED.get(index).zip(runs[0].recorded()).map(|(figure, waits)| figure(waits));
        let ranges: Vec<_> = runs.iter().map(|run| range_of(label, run)).collect();
        table.row(label, with_ranges(*unit, &values(figure), real, &ranges));
        if ranges.iter().any(Option::is_some) {
            let shown =
                |range: &Option<Range>| range.map(|range| range.to_string()).unwrap_or_default();
            let cells = ranges[1..].iter().flat_map(|range| [String::new(), shown(range)]);
            table.row("  range", [String::new()].into_iter().chain(cells));
        }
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

fn range_of(label: &str, run: &Run) -> Option<Range> {
    let ranges = run.ranges()?;
    [(MEAN, ranges.mean_wait), (P90, ranges.p90_wait)]
        .into_iter()
        .find(|own| own.0 == label)
        .map(|own| own.1)
}

/// Each value, followed by its change if it has one, and then the `real` one.
fn cells(
    unit: Unit,
    values: &[f64],
    real: Option<f64>,
    changes: impl Iterator<Item = Option<String>>,
) -> Vec<String> {
    let duration = text::alike(values.iter().copied().chain(real));
    let show = |value: f64| match unit {
        Count => format!("{value:.0}"),
        Seconds => duration(value),
        Number => format!("{value:.2}"),
        Share => text::percent(value),
    };
    let runs = values.iter().zip(changes).flat_map(|(&value, change)| [Some(show(value)), change]);
    runs.flatten().chain(real.map(show)).collect()
}

/// From the baseline's figure to that of `run`.
fn change(unit: Unit, [before, after]: [f64; 2], run: &Run, range: Option<Range>) -> String {
    match unit {
        Count if format!("{before:.0}") == format!("{after:.0}") => String::new(),
        Share if text::percent(before) == text::percent(after) => String::new(),
        Share if (after - before).abs() < 0.0005 => String::new(),
        Count => format!("{:+.0}", after - before),
        Share => format!("{:+.1} pt", 100.0 * (after - before)),
        Seconds | Number if run.drops_jobs() => String::new(),
        Seconds | Number if range.is_some_and(|range| range.is_noise) => "no change".to_owned(),
        Seconds | Number => text::change(before, after),
    }
}
