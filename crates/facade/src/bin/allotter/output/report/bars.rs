//! Bars, one row for each run. They are HTML, so that they reflow on a narrow screen.

use super::{Chart, Colour};
use crate::text::for_html;

/// A bar that is so many times the middle one is broken off, or it would flatten the rest.
const OUTLIER: f64 = 5.0;

/// A part of a stack is labelled if it is at least this share of the longest.
const LABELLED: f64 = 0.12;

pub(crate) struct Bar {
    pub(crate) value: f64,
    pub(crate) text: String,
    /// The ends of its whisker.
    pub(crate) range: Option<[f64; 2]>,
}

/// One bar for each row.
pub(crate) struct Panel {
    pub(crate) name: &'static str,
    pub(crate) bars: Vec<Bar>,
    /// No bar up to this is broken off.
    pub(crate) whole: f64,
}

/// Panels side by side, each on a scale of its own.
pub(crate) fn panels(rows: &[(String, Colour)], panels: &[Panel]) -> Chart {
    let panel = |Panel { name, bars, whole }: &Panel| {
        let full = full_length(bars.iter().map(|bar| bar.value).collect()).max(*whole);
        let tips =
            bars.iter().filter_map(|bar| Some(bar.range?[1])).filter(|&tip| tip <= 2.0 * full);
        let full = tips.fold(full, f64::max);
        let bars = bars.iter().zip(rows).map(|(Bar { value, text, range }, (name, colour))| {
            let broken = if *value > full { r#" class="broken""# } else { "" };
            let (width, text) = (percent(*value, full), for_html(text));
            // The whisker lies over the bar, and pushes the text past its own end.
            let whisker = range.filter(|[low, high]| low < high).map(|ends| {
                let [low, high] = ends.map(|end| percent(end, full));
                let (back, length, rest) = (low - width, high - low, (width - high).max(0.0));
                format!(r#"<i style="margin:0 {rest:.1}% 0 {back:.1}%;width:{length:.1}%"></i>"#)
            });
            let whisker = whisker.unwrap_or_default();
            row(name, &format!(r#"<b{broken} style="width:{width:.1}%;background:{colour}"></b>{whisker}<em>{text}</em>"#))
        });
        format!(
            "<div class=\"bars\"><h3>{}</h3>\n{}</div>",
            for_html(name),
            bars.collect::<String>()
        )
    };
    Chart::of_html(format!(
        "<div class=\"panels\">{}</div>",
        panels.iter().map(panel).collect::<String>()
    ))
}

/// Each row's percentages end to end, and their sum unless that is all.
pub(crate) fn stacks(rows: &[(String, Vec<f64>)], parts: &[(&str, Colour)]) -> Chart {
    let full = rows.iter().map(|(_, values)| values.iter().sum()).fold(0.0, f64::max);
    let stack = |(name, values): &(String, Vec<f64>)| {
        let bars = values.iter().zip(parts).filter(|(value, _)| **value > 0.0).map(|(&value, (part, colour))| {
            let label = if value >= LABELLED * full { format!("{value:.0$}%", usize::from(value < 10.0)) } else { String::new() };
            let (width, part) = (percent(value, full), for_html(part));
            format!(r#"<b style="width:{width:.1}%;background:{colour}" title="{part}: {value:.2}%">{label}</b>"#)
        });
        let sum = Some(values.iter().sum::<f64>())
            .filter(|&sum| sum < 99.995)
            .map(|sum| format!("<em>{sum:.2}%</em>"));
        row(name, &(bars.collect::<String>() + &sum.unwrap_or_default()))
    };
    let mut chart = Chart::of_html(format!(
        "<div class=\"bars\">\n{}</div>",
        rows.iter().map(stack).collect::<String>()
    ));
    for (part, colour) in parts {
        chart.key(*colour, part);
    }
    chart
}

fn row(name: &str, bars: &str) -> String {
    format!("<span>{}</span><div>{bars}</div>\n", for_html(name))
}

/// The value of a bar that takes all the room.
fn full_length(mut values: Vec<f64>) -> f64 {
    values.retain(|&value| value > 0.0);
    values.sort_by(f64::total_cmp);
    match values.iter().position(|&value| value > OUTLIER * values[values.len() / 2]) {
        Some(first) => 1.25 * values[first - 1],
        None => values.last().copied().unwrap_or(0.0),
    }
}

fn percent(value: f64, full: f64) -> f64 {
    if full > 0.0 { 100.0 * (value / full).min(1.0) } else { 0.0 }
}
