//! Curves on shared axes.

use super::svg::{Anchor, WIDTH};
use super::{Axis, Chart, Colour};

pub(crate) struct Series {
    pub(crate) name: String,
    pub(crate) colour: Colour,
    pub(crate) points: Vec<(f64, f64)>,
}

pub(crate) fn lines(series: &[Series], x: &Axis, y: &Axis) -> Chart {
    const ACROSS: (f64, f64) = (52.0, WIDTH - 30.0);
    const UP: (f64, f64) = (190.0, 10.0);
    let mut chart = Chart::new(UP.0 + 28.0);
    for (value, label) in &y.ticks {
        let at = y.place(*value, UP);
        chart.rule((ACROSS.0, at), (ACROSS.1, at));
        chart.label((ACROSS.0 - 8.0, at), Anchor::End, label);
    }
    for (value, label) in &x.ticks {
        let at = x.place(*value, ACROSS);
        chart.rule((at, UP.1), (at, UP.0 + 5.0));
        chart.label((at, UP.0 + 17.0), Anchor::Middle, label);
    }
    for Series { name, colour, points } in series {
        let points: Vec<_> =
            points.iter().map(|&(across, up)| (x.place(across, ACROSS), y.place(up, UP))).collect();
        chart.curve(&points, *colour, (series.len() == 1).then_some(UP.0));
        chart.key(*colour, name);
    }
    chart
}
