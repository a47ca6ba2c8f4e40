//! When each job runs, one to a row.

use super::svg::{Anchor, WIDTH};
use super::{Axis, Chart, Colour};

const ROW: f64 = 22.0;
const ACROSS: (f64, f64) = (170.0, WIDTH - 2.0);

/// Its times are along the axis.
pub(crate) struct TimelineRow {
    pub(crate) name: String,
    pub(crate) colour: Colour,
    /// `None` if it has no start.
    pub(crate) runs: Option<[f64; 2]>,
    /// The range of its start, if it has yet to.
    pub(crate) starts: Option<[f64; 2]>,
    /// It shows under the pointer or, if there is no bar, in place of that.
    pub(crate) note: String,
}

/// `keys` make the legend. What reaches past the axis is cut off there.
pub(crate) fn timeline(rows: &[TimelineRow], axis: &Axis, keys: &[(&str, Colour)]) -> Chart {
    let mut chart = Chart::with_periods(ROW * (rows.len() + 1) as f64, axis, ACROSS);
    let place = |time: f64| axis.place(time, ACROSS).min(ACROSS.1);
    for (row, TimelineRow { name, colour, runs, starts, note }) in rows.iter().enumerate() {
        let y = ROW * (row as f64 + 1.5);
        chart.strong((ACROSS.0 - 12.0, y), Anchor::End, name);
        match runs {
            Some(runs) => chart.bar(runs.map(place).into(), y, *colour, note),
            None => chart.label((ACROSS.0 + 7.0, y), Anchor::Start, note),
        }
        if let Some(starts) = starts {
            chart.whisker(starts.map(place).into(), y);
        }
    }
    for &(name, colour) in keys {
        chart.key(colour, name);
    }
    chart
}
