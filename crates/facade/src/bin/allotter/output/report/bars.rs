//! Bars, one row for each policy.

use super::svg::{Anchor, WIDTH};
use super::{Chart, Colour};

const ROW: f64 = 26.0;
const NAMES: f64 = 170.0;

/// Room for the value after a bar.
const VALUE: f64 = 76.0;

/// One figure for each row, and how to print it.
pub(crate) struct Panel {
    pub(crate) name: &'static str,
    pub(crate) values: Vec<f64>,
    pub(crate) show: fn(f64) -> String,
}

/// Panels side by side, each on a scale of its own.
pub(crate) fn panels(rows: &[(String, Colour)], panels: &[Panel]) -> Chart {
    let mut chart = named_rows(rows.iter().map(|(name, _)| name), 1);
    let width = (WIDTH - NAMES) / panels.len() as f64;
    for (index, Panel { name, values, show }) in panels.iter().enumerate() {
        let left = NAMES + width * index as f64;
        let scale = scale(values.iter().copied(), width - VALUE);
        chart.label((left, middle(0)), Anchor::Start, name);
        for (row, (&value, (name, colour))) in values.iter().zip(rows).enumerate() {
            let (right, y) = (left + value * scale, middle(row + 1));
            chart.bar((left, right), y, *colour, name);
            chart.strong((right + 7.0, y), Anchor::Start, &show(value));
        }
    }
    chart
}

/// Each row's percentages end to end, and their sum.
pub(crate) fn stacks(rows: &[(String, Vec<f64>)], parts: &[(&str, Colour)]) -> Chart {
    let mut chart = named_rows(rows.iter().map(|(name, _)| name), 0);
    let scale = scale(rows.iter().map(|(_, values)| values.iter().sum()), WIDTH - NAMES - VALUE);
    for (row, (_, values)) in rows.iter().enumerate() {
        let mut sum = 0.0;
        for (value, (part, colour)) in values.iter().zip(parts).filter(|(value, _)| **value > 0.0) {
            let ends = (NAMES + sum * scale, NAMES + (sum + value) * scale);
            chart.bar(ends, middle(row), *colour, &format!("{part}: {value:.2}%"));
            sum += value;
        }
        chart.strong(
            (NAMES + sum * scale + 7.0, middle(row)),
            Anchor::Start,
            &format!("{sum:.2}%"),
        );
    }
    for (part, colour) in parts {
        chart.key(*colour, part);
    }
    chart
}

/// The names start at row `first`.
fn named_rows<'a>(names: impl ExactSizeIterator<Item = &'a String>, first: usize) -> Chart {
    let mut chart = Chart::new(ROW * (first + names.len()) as f64);
    for (name, row) in names.zip(first..) {
        chart.strong((NAMES - 12.0, middle(row)), Anchor::End, name);
    }
    chart
}

fn middle(row: usize) -> f64 {
    ROW * (row as f64 + 0.5)
}

/// What makes the largest value `room` long.
fn scale(values: impl Iterator<Item = f64>, room: f64) -> f64 {
    let most = values.fold(0.0, f64::max);
    if most > 0.0 { room / most } else { 0.0 }
}
