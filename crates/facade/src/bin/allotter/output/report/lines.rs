//! Curves on shared axes. They stretch to the page's width, and their text does not.

use std::fmt::Write;

use super::{Axis, Chart, Colour};
use crate::text::for_html;

/// In percent of the width, and in pixels from the top.
const ACROSS: (f64, f64) = (0.0, 100.0);
const UP: (f64, f64) = (190.0, 10.0);

/// A narrow screen shows no more labels along the bottom.
const FEW_LABELS: usize = 4;

pub(crate) struct Series {
    pub(crate) name: String,
    pub(crate) colour: Colour,
    pub(crate) points: Vec<(f64, f64)>,
}

pub(crate) fn lines(series: &[Series], x: &Axis, y: &Axis) -> Chart {
    draw(series, x, y, false)
}

/// With a dot at each point, for curves that have few.
pub(crate) fn dotted_lines(series: &[Series], x: &Axis, y: &Axis) -> Chart {
    draw(series, x, y, true)
}

fn draw(series: &[Series], x: &Axis, y: &Axis, has_dots: bool) -> Chart {
    let ((floor, top), height) = (UP, UP.0 + 28.0);
    let (mut marks, mut curves, mut dots) = (String::new(), String::new(), String::new());
    for (value, label) in &y.ticks {
        let (at, label) = (y.place(*value, UP), for_html(label));
        writeln!(marks, r#"<line x2="100%" y1="{at:.1}" y2="{at:.1}"/>"#).ok();
        writeln!(marks, r#"<text x="-8" y="{at:.1}" dy=".35em" text-anchor="end">{label}</text>"#)
            .ok();
    }
    for (index, (value, label)) in x.ticks.iter().enumerate() {
        let (at, label) = (x.place(*value, ACROSS), for_html(label));
        let class =
            if index % x.ticks.len().div_ceil(FEW_LABELS) == 0 { "" } else { r#" class="minor""# };
        writeln!(marks, r#"<line x1="{at:.1}%" x2="{at:.1}%" y1="{top}" y2="{}"/>"#, floor + 5.0)
            .ok();
        writeln!(
            marks,
            r#"<text x="{at:.1}%" y="{}" text-anchor="middle"{class}>{label}</text>"#,
            floor + 21.0
        )
        .ok();
    }
    for Series { colour, points, .. } in series {
        let points: Vec<_> =
            points.iter().map(|&(across, up)| (x.place(across, ACROSS), y.place(up, UP))).collect();
        let path =
            points.iter().map(|(x, y)| format!("{x:.2},{y:.1}")).collect::<Vec<_>>().join(" ");
        if let ([_], [(left, _), .., (right, _)], false) = (series, &*points, has_dots) {
            writeln!(
                curves,
                r#"<polygon points="{left:.2},{floor} {path} {right:.2},{floor}" fill="{colour}"/>"#
            )
            .ok();
        }
        let dashes = if *colour == Colour::GREY { r#" stroke-dasharray="5 4""# } else { "" };
        writeln!(curves, r#"<polyline points="{path}" stroke="{colour}"{dashes}/>"#).ok();
        for (x, y) in points.iter().filter(|_| has_dots) {
            writeln!(dots, r#"<circle cx="{x:.2}%" cy="{y:.1}" r="4" fill="{colour}"/>"#).ok();
        }
    }
    let mut chart = Chart::of_html(format!(
        "<svg class=\"lines\" height=\"{height}\">\n{marks}<svg viewBox=\"0 0 100 {height}\" preserveAspectRatio=\"none\">\n{curves}</svg>\n{dots}</svg>"
    ));
    if series.len() > 1 {
        for Series { name, colour, .. } in series {
            chart.key(*colour, name);
        }
    }
    chart
}
