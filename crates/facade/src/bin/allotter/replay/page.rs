//! `--report`: waits by policy, use over time, and the reservations.

use allotter::{GPU, Interval, Time};

use super::history::{History, WaitCounts};
use super::summary::{self, Run, Waits};
use super::workload::Workload;
use crate::output::report::{self, Axis, Chart, Colour, Page, Panel, Series};
use crate::output::text::{self, approximate};

const WAIT_TICKS: [(f64, &str); 10] = [
    (1.0, "1 s"),
    (10.0, "10 s"),
    (60.0, "1 min"),
    (600.0, "10 min"),
    (3600.0, "1 h"),
    (21_600.0, "6 h"),
    (86_400.0, "1 day"),
    (604_800.0, "1 week"),
    (5_184_000.0, "60 days"),
    (31_536_000.0, "1 year"),
];

/// A run, and how it is drawn.
struct Shown<'a> {
    name: String,
    colour: Colour,
    run: &'a Run,
    history: &'a History,
}

/// `story` is the text of `--explain`.
pub(super) fn page(workload: &Workload, runs: &[Run], story: Option<&str>) -> Page {
    let mut page = Page::new(
        &format!("Replay of {}", report::file_name(&workload.name)),
        &format!("On {}", text::cluster(&workload.cluster)),
    );
    let one_placement = runs.iter().all(|run| run.placement == runs[0].placement);
    let shown = runs.iter().enumerate().filter_map(|(index, run)| {
        let name = if one_placement { run.queue.to_owned() } else { run.name() };
        Some(Shown { name, colour: Colour::nth(index), run, history: run.history.as_ref()? })
    });
    let shown: Vec<_> = shown.collect();

    page.chart("Waits by policy", "From submission to start.", &wait_bars(&shown));
    let caption = "The share of tasks that started within each time; higher is better.";
    page.chart("How soon work starts", caption, &wait_curves(&shown));
    over_time(&mut page, workload, &shown);
    if let Some(story) = story {
        page.text("One job", story);
    }
    page.table("Figures", &summary::table(runs));
    page
}

fn wait_bars(shown: &[Shown<'_>]) -> Chart {
    let mut rows: Vec<_> = shown.iter().map(|one| (one.name.clone(), one.colour)).collect();
    let mut waits: Vec<_> = shown.iter().map(|one| &one.run.waits).collect();
    if let Some(recorded) = shown.first().and_then(|one| one.run.recorded()) {
        rows.push(("recorded".to_owned(), Colour::GREY));
        waits.push(recorded);
    }
    let panel = |name, figure: fn(&Waits) -> f64| Panel {
        name,
        values: waits.iter().map(|waits| figure(waits)).collect(),
        show: approximate,
    };
    let panels = [
        panel("mean", |waits| waits.mean_s),
        panel("90th percentile", |waits| waits.p90_s),
        panel("longest", |waits| waits.max_s),
    ];
    report::panels(&rows, &panels)
}

fn wait_curves(shown: &[Shown<'_>]) -> Chart {
    let curve = |name: &str, colour, counts: &WaitCounts| Series {
        name: name.to_owned(),
        colour,
        points: counts.shares().collect(),
    };
    let own = shown.iter().map(|one| curve(&one.name, one.colour, &one.history.waits));
    let recorded =
        shown.first().map(|one| curve("recorded", Colour::GREY, &one.history.recorded_waits));
    let mut series: Vec<_> =
        own.chain(recorded).filter(|series| !series.points.is_empty()).collect();

    let longest =
        series.iter().flat_map(|series| &series.points).map(|point| point.0).fold(1.0, f64::max);
    let mut ticks: Vec<_> =
        WAIT_TICKS.map(|(seconds, label)| (seconds.log10(), label.to_owned())).into();
    match ticks.iter().position(|&(at, _)| at >= longest) {
        Some(last) => ticks.truncate(last + 1),
        None => ticks.push((longest, String::new())),
    }
    for series in &mut series {
        series.points.extend(ticks.last().map(|&(end, _)| (end, 100.0)));
    }
    report::lines(&series, &Axis::with_ticks(ticks), &Axis::linear(0.0, 100.0, "%"))
}

fn over_time(page: &mut Page, workload: &Workload, shown: &[Shown<'_>]) {
    let (dates, capacity) = (&workload.dates, workload.cluster.capacity());
    let unix = |time: Time| dates.unix(time).unwrap_or(time);
    let periods = || shown.iter().flat_map(|one| one.history.periods());
    let ends = periods().map(|period| period.0).min().zip(periods().map(|period| period.1).max());
    let Some(Ok(range)) = ends.map(|(first, last)| Interval::new(unix(first), unix(last))) else {
        return;
    };
    let times = Axis::time(range, dates.origin.map(|_| &dates.zone));
    let period = periods().map(|(start, end, _)| end - start).max().unwrap_or_default();
    let caption = format!("Means over periods of up to {}.", approximate(period.as_secs_f64()));

    let charts = [
        ("CPUs in use", capacity.cpu() as f64 / 100.0, "%"),
        ("GPUs in use", capacity.get(GPU) as f64 / 100.0, "%"),
        ("Tasks waiting", 1.0, ""),
    ];
    for (level, (heading, one, unit)) in
        charts.into_iter().enumerate().filter(|(_, chart)| chart.1 > 0.0)
    {
        let series = shown.iter().map(|shown| {
            let points = shown.history.periods().map(|(start, end, levels)| {
                (unix(start).as_secs_f64().midpoint(unix(end).as_secs_f64()), levels[level] / one)
            });
            Series { name: shown.name.clone(), colour: shown.colour, points: points.collect() }
        });
        let series: Vec<_> = series.collect();
        let values = series.iter().flat_map(|series| &series.points).map(|point| point.1);
        let most = if unit.is_empty() { values.fold(4.0, f64::max) } else { 100.0 };
        page.chart(
            heading,
            &caption,
            &report::lines(&series, &times, &Axis::linear(0.0, most, unit)),
        );
    }

    let reservations: Vec<_> = workload.reservations.rows().collect();
    if !reservations.is_empty() {
        let (chart, caption) =
            report::calendar(&reservations, range, &dates.zone, workload.cluster.schema());
        page.chart("Reservation calendar", &caption, &chart);
    }
}
