//! `--report`: the fill curve and the stranded GPUs.

use super::summary::{self, Free, Run};
use crate::output::report::{self, Axis, Colour, Page, Series};

/// Before this load, in percent, every placement fits nearly everything.
const CLOSE_UP_FROM: usize = 90;

pub(super) fn page(name: &str, setting: &str, runs: &[Run<'_>]) -> Page {
    let mut page = Page::new(&format!("Packing {}", report::file_name(name)), setting);
    let loads = runs.first().map_or(0, |run| run.curve.len());
    let caption =
        "The share of GPUs allocated, against the demand offered; both are of the cluster's GPUs.";
    page.chart("Fill curve", caption, &fill(runs, 0));
    if loads > CLOSE_UP_FROM + 10 {
        page.chart("The last GPUs", "The end of the same curve.", &fill(runs, CLOSE_UP_FROM));
    }

    let rows: Vec<_> =
        runs.iter().map(|run| (run.placement.clone(), run.free_pct.parts().into())).collect();
    let colours = [Colour::nth(4), Colour::nth(5), Colour::nth(6), Colour::GREY];
    let parts: Vec<_> = Free::CAUSES.into_iter().zip(colours).collect();
    let caption = "The GPUs left free at the end, by what keeps one more pod from them.";
    page.chart("Stranded GPUs", caption, &report::stacks(&rows, &parts));
    page.tables("Figures", "", &[summary::table(runs)]);
    page
}

fn fill(runs: &[Run<'_>], from: usize) -> report::Chart {
    let series = runs.iter().enumerate().map(|(index, run)| Series {
        name: run.placement.clone(),
        colour: Colour::nth(index),
        points: run
            .curve
            .iter()
            .enumerate()
            .skip(from)
            .map(|(load, &pct)| (load as f64, pct))
            .collect(),
    });
    let series: Vec<_> = series.collect();
    let points = || series.iter().flat_map(|series| &series.points);
    let loads = Axis::linear(from as f64, points().map(|point| point.0).fold(0.0, f64::max), "%");
    let least = points().map(|point| point.1).fold(100.0, f64::min);
    report::lines(&series, &loads, &Axis::linear(least, 100.0, "%"))
}
