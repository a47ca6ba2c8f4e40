//! The charts of a replay's page.

use allotter::sim::Cause;
use allotter::{GPU, Interval, Resource, Span, Time};

use crate::output::report::{self, Axis, Bar, CalendarRow, Chart, Colour, Page, Panel, Series};
use crate::study::{CAUSES, Change, Comparison, History, Run, Scenario, Study};
use crate::text::{self, approximate};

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

/// If one curve peaks so many times as high as another, it would flatten that.
const WIDEST_SPREAD: f64 = 8.0;

type Figure<T> = fn(&T) -> f64;

/// A run, and how it is drawn.
#[derive(Clone)]
pub(super) struct Shown<'a> {
    pub(super) name: String,
    pub(super) colour: Colour,
    pub(super) run: &'a Run,
    pub(super) baseline: Option<&'a Run>,
}

/// A run or the record through time, and how it is drawn.
pub(super) struct Curve<'a> {
    name: String,
    colour: Colour,
    capacity: &'a Resource,
    history: &'a History,
}

impl Curve<'_> {
    fn series(&self, points: Vec<(f64, f64)>) -> Series {
        Series { name: self.name.clone(), colour: self.colour, points }
    }
}

/// Waits against the size of the machine or the load, if there are several.
pub(super) fn sweep(page: &mut Page, study: &Study<'_>) {
    let changes = &study.question.what_ifs;
    let varies =
        |differ: fn(&Change, &Change) -> bool| changes.iter().any(|one| differ(one, &changes[0]));
    let by_size = varies(|one, other| one.growth != other.growth);
    if study.question.target.is_some() || !(by_size || varies(|one, other| one.load != other.load))
    {
        return;
    }
    let (across, name): (Figure<Run>, _) = match by_size {
        true if study.workload.is_pooled() => (|run| run.cpus, "CPUs"),
        true => (|run| run.nodes as f64, "nodes"),
        false => (|run| run.scale_load, "load"),
    };
    // A curve starts at the baseline only if nothing else sets its runs apart from that.
    let is_only_change = changes.iter().all(|&change| {
        let rest = if by_size {
            Change { growth: None, ..change }
        } else {
            Change { load: None, ..change }
        };
        rest == study.question.baseline
    });
    let figures: [(_, Figure<Run>); 2] = [
        ("Mean wait", |run| run.waits.mean_wait_s),
        ("90th percentile", |run| run.waits.p90_wait_s),
    ];
    for (heading, figure) in figures {
        let peak = |one: &Comparison| one.all().map(figure).fold(0.0, f64::max);
        let fits = |one: &&Comparison| peak(one) <= WIDEST_SPREAD * peak(study.lead());
        let (drawn, slow): (Vec<_>, Vec<_>) = study.comparisons.iter().partition(fits);
        let most = drawn.iter().map(|one| peak(one)).fold(0.0, f64::max);
        let ((one, unit), mut series) = (text::unit([most.max(1.0)]), Vec::new());
        for comparison in drawn {
            for runs in comparison.runs.chunk_by(|one, next| {
                one.change.settings == next.change.settings
                    && (!by_size || one.change.load == next.change.load)
            }) {
                let baseline = comparison.baseline.iter().filter(|_| is_only_change);
                let mut points: Vec<_> =
                    baseline.chain(runs).map(|run| (across(run), figure(run) / one)).collect();
                points.sort_by(|one, other| one.0.total_cmp(&other.0));
                let load = runs[0]
                    .change
                    .load
                    .filter(|_| by_size)
                    .map(|load| format!(", load {}", text::factor(load.to_f64())));
                let settings =
                    runs[0].change.settings.map(|_| format!(", {}", study.settings(&runs[0])));
                let name = study.policies(&runs[0])
                    + &load.unwrap_or_default()
                    + &settings.unwrap_or_default();
                series.push(Series { name, colour: Colour::nth(series.len()), points });
            }
        }
        let xs = || series.iter().flat_map(|series| &series.points).map(|point| point.0);
        let sizes = Axis::linear(xs().fold(f64::INFINITY, f64::min), xs().fold(0.0, f64::max), "");
        let baseline = study.lead().baseline.iter().map(|run| {
            let (policies, wait, at) =
                (study.policies(run), approximate(figure(run)), text::factor(across(run)));
            format!("The baseline ({name}: {at}) is {wait} under {policies}.")
        });
        let slow = slow.iter().map(|one| {
            format!(
                "Off the scale: {}, up to {}.",
                study.policies(one.first()),
                approximate(peak(one))
            )
        });
        let chart = report::dotted_lines(
            &series,
            &sizes,
            &Axis::linear(0.0, most / one, &format!(" {unit}")),
        );
        page.chart(
            &format!("{heading} against {name}"),
            &baseline.chain(slow).collect::<Vec<_>>().join(" "),
            &chart,
        );
    }
}

/// The target's wait at each size that a search played.
pub(super) fn sizes_tried(page: &mut Page, study: &Study<'_>) {
    let Some(target) = study.question.target else { return };
    let (mut series, sought) = (Vec::new(), target.most().as_secs_f64());
    for run in study.comparisons.iter().flat_map(|one| &one.runs) {
        let Some(sizing) = run.sizing.as_ref().filter(|sizing| sizing.tried.len() > 1) else {
            continue;
        };
        let mut points = sizing.tried.clone();
        points.sort_by(|one, other| one.0.total_cmp(&other.0));
        let name = format!("{}: {}", study.policies(run), study.label(run));
        series.push(Series { name, colour: Colour::nth(series.len() + 1), points });
    }
    let points = || series.iter().flat_map(|series| &series.points);
    let Some(least) = points().map(|point| point.0).reduce(f64::min) else { return };
    let [most, longest] = [|&(size, _): &(f64, f64)| size, |&(_, wait): &(f64, f64)| wait]
        .map(|part| points().map(part).fold(0.0, f64::max));
    let points = vec![(least, sought), (most, sought)];
    series.push(Series {
        name: format!("target: {}", approximate(sought)),
        colour: Colour::GREY,
        points,
    });
    let (one, unit) = text::unit([longest.max(sought).max(1.0)]);
    series.iter_mut().flat_map(|series| &mut series.points).for_each(|point| point.1 /= one);
    let waits = Axis::linear(0.0, longest.max(sought).max(1.0) / one, &format!(" {unit}"));
    let across = if study.workload.is_pooled() { "CPUs" } else { "nodes" };
    page.chart(
        "Sizes tried",
        &format!("The {} against {across}. Each dot is a replay.", target.name()),
        &report::dotted_lines(&series, &Axis::linear(least, most, ""), &waits),
    );
}

/// The bars of `lead` and of the record are never broken off.
pub(super) fn wait_bars(shown: &[Shown<'_>], lead: &Run) -> Chart {
    let figures = |run: &Run| [run.waits.mean_wait_s, run.waits.p90_wait_s, run.waits.max_wait_s];
    let mut whole = figures(lead);
    let mut rows: Vec<_> = shown.iter().map(|one| (one.name.clone(), one.colour)).collect();
    let mut waits: Vec<_> = shown.iter().map(|one| figures(one.run)).collect();
    if let Some(recorded) = shown.first().and_then(|one| one.run.recorded()) {
        rows.push(("recorded".to_owned(), Colour::GREY));
        let recorded = [recorded.mean_s, recorded.p90_s, recorded.max_s];
        whole = std::array::from_fn(|index| whole[index].max(recorded[index]));
        waits.push(recorded);
    }
    let panel = |(index, name)| {
        let values = waits.iter().map(|figures: &[f64; 3]| figures[index]);
        let show = text::alike(values.clone());
        let range = |one: &Shown<'_>| {
            let ranges = one.run.ranges()?;
            let range = [ranges.mean_wait, ranges.p90_wait].into_iter().nth(index)?;
            let before = Some(figures(one.baseline?)[index]).filter(|&before| before > 0.0)?;
            Some([range.low, range.high].map(|change| before * (1.0 + change)))
        };
        let bar =
            |(row, value)| Bar { value, text: show(value), range: shown.get(row).and_then(range) };
        Panel { name, whole: whole[index], bars: values.enumerate().map(bar).collect() }
    };
    report::panels(
        &rows,
        &["mean", "90th percentile", "longest"]
            .into_iter()
            .enumerate()
            .map(panel)
            .collect::<Vec<_>>(),
    )
}

pub(super) fn causes(shown: &[Shown<'_>]) -> Chart {
    let present: Vec<_> = (0..CAUSES.len())
        .filter(|&index| shown.iter().any(|one| one.run.causes.0[index] > 0.0))
        .collect();
    let shares =
        |one: &Shown<'_>| present.iter().map(|&index| 100.0 * one.run.causes.0[index]).collect();
    let rows: Vec<_> = shown.iter().map(|one| (one.name.clone(), shares(one))).collect();
    let colour = |index: usize| match CAUSES[index].0 {
        Cause::Hold => Colour::GREY,
        Cause::Restart => Colour::SLATE,
        _ => Colour::nth(index),
    };
    report::stacks(
        &rows,
        &present.iter().map(|&index| (CAUSES[index].2, colour(index))).collect::<Vec<_>>(),
    )
}

/// Those of the runs, and then that of the record.
pub(super) fn curves<'a>(shown: &[Shown<'a>], study: &'a Study<'_>) -> Vec<Curve<'a>> {
    let curve = |name: &str, colour, run: &'a Run, history: Option<&'a History>| {
        Some(Curve { name: name.to_owned(), colour, capacity: &run.capacity, history: history? })
    };
    let own =
        shown.iter().map(|one| curve(&one.name, one.colour, one.run, one.run.history.as_ref()));
    let recorded = curve("recorded", Colour::GREY, study.lead().first(), study.recorded.as_ref());
    own.chain([recorded]).flatten().collect()
}

pub(super) fn wait_curves(curves: &[Curve<'_>]) -> Chart {
    let series = curves.iter().map(|curve| curve.series(curve.history.waits.shares().collect()));
    let mut series: Vec<_> = series.filter(|series| !series.points.is_empty()).collect();

    let longest =
        series.iter().flat_map(|series| &series.points).map(|point| point.0).fold(1.0, f64::max);
    let waits = wait_axis(longest);
    for series in &mut series {
        series.points.push((waits.end(), 100.0));
    }
    report::lines(&series, &waits, &Axis::linear(0.0, 100.0, "%"))
}

/// Use and the backlog through time, and the reservations. `note` ends each caption.
pub(super) fn over_time(
    page: &mut Page,
    scenario: &Scenario<'_>,
    curves: &[Curve<'_>],
    note: &str,
) {
    let dates = &scenario.workload.dates;
    let unix = |time: Time| dates.unix(time).unwrap_or(time);
    let periods = || curves.iter().flat_map(|one| one.history.periods());
    let mut ends: Vec<_> =
        curves.iter().filter_map(|one| Some(one.history.periods().last()?.1)).collect();
    ends.sort_unstable();
    let (Some(first), Some(&latest)) = (periods().map(|period| period.0).min(), ends.last()) else {
        return;
    };
    // A run that goes on long after most have ended is cut off.
    let usual = ends[(ends.len() - 1) / 2];
    let end = latest.min(usual.saturating_add(Span::from_millis((usual - first).as_millis() / 2)));
    let Ok(range) = Interval::new(unix(first), unix(end)) else { return };
    let times = Axis::time(range, dates.origin.map(|_| &dates.zone));
    let period = periods().map(|(start, end, _)| end - start).max().unwrap_or_default();
    let cut = if end < latest {
        format!(" The slowest run goes on until {}.", dates.show(latest))
    } else {
        String::new()
    };
    let caption =
        format!("Means over periods of up to {}.{cut}{note}", approximate(period.as_secs_f64()));

    let charts: [(_, Figure<Resource>, _); 3] = [
        ("CPUs in use", |all| all.cpu() as f64 / 100.0, "%"),
        ("GPUs in use", |all| all.get(GPU) as f64 / 100.0, "%"),
        ("Tasks waiting", |_| 1.0, ""),
    ];
    for (level, (heading, one, unit)) in charts.into_iter().enumerate() {
        let series = curves.iter().filter(|curve| one(curve.capacity) > 0.0).map(|curve| {
            let points = curve.history.periods().filter(|period| period.0 < end).map(
                |(start, end, levels)| {
                    (
                        unix(start).as_secs_f64().midpoint(unix(end).as_secs_f64()),
                        levels[level] / one(curve.capacity),
                    )
                },
            );
            curve.series(points.collect())
        });
        let mut series: Vec<_> = series.collect();
        let levels = match peaks(&series) {
            _ if series.is_empty() => continue,
            _ if !unit.is_empty() => Axis::linear(0.0, 100.0, unit),
            (least, most) if most > WIDEST_SPREAD * least.max(4.0) => {
                for (_, tasks) in series.iter_mut().flat_map(|series| &mut series.points) {
                    *tasks = (1.0 + *tasks).log10();
                }
                let counts = [0.0].into_iter().chain((1..).map(|power| 10_f64.powi(power)));
                Axis::with_ticks(
                    counts
                        .take_while(|&count| count < 10.0 * most)
                        .map(|count| ((1.0 + count).log10(), count.to_string()))
                        .collect(),
                )
            }
            (_, most) => Axis::linear(0.0, most.max(4.0), unit),
        };
        page.chart(heading, &caption, &report::lines(&series, &times, &levels));
    }

    let reservations: Vec<_> = scenario
        .reservations
        .entries()
        .map(|(name, held)| CalendarRow { name, held: Some(held), nearest: None })
        .collect();
    if !reservations.is_empty() {
        let (chart, caption) =
            report::calendar(&reservations, range, &dates.zone, scenario.cluster.schema());
        page.chart("Reservation calendar", &caption, &chart);
    }
}

/// The lowest and the highest of the curves' peaks.
fn peaks(series: &[Series]) -> (f64, f64) {
    let peaks =
        series.iter().map(|series| series.points.iter().map(|point| point.1).fold(0.0, f64::max));
    peaks.fold((f64::INFINITY, 0.0), |(least, most), peak| (least.min(peak), most.max(peak)))
}

/// An axis of the logarithms of seconds.
fn wait_axis(longest: f64) -> Axis {
    let mut ticks: Vec<_> =
        WAIT_TICKS.map(|(seconds, label)| (seconds.log10(), label.to_owned())).into();
    match ticks.iter().position(|&(at, _)| at >= longest) {
        Some(last) => ticks.truncate(last + 1),
        None => ticks.push((longest, String::new())),
    }
    Axis::with_ticks(ticks)
}
