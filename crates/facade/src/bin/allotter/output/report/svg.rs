//! A chart and its legend, and the marks of those that have a fixed shape.

use std::fmt;

use super::Axis;
use crate::text::for_html;

pub(super) const WIDTH: f64 = 960.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Colour(&'static str);

impl Colour {
    /// For what is not the result of a policy.
    pub(crate) const GREY: Self = Self("#8b94a3");
    pub(crate) const SLATE: Self = Self("#55607a");

    /// Distinct on light and dark pages, and to most colour-blind readers.
    pub(crate) fn nth(index: usize) -> Self {
        const ALL: [&str; 9] = [
            "#2f7ed8", "#e8890c", "#10a37f", "#c9539b", "#7b61d9", "#d1493f", "#4db8dc", "#a69b1f",
            "#9c6644",
        ];
        Self(ALL[index % ALL.len()])
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// Where text stands against its point.
#[derive(Clone, Copy)]
pub(super) enum Anchor {
    Start,
    End,
}

pub(crate) struct Chart {
    /// `None` if its one mark is HTML.
    height: Option<f64>,
    marks: Vec<String>,
    legend: Vec<String>,
}

impl Chart {
    pub(super) fn new(height: f64) -> Self {
        Self { height: Some(height), marks: Vec::new(), legend: Vec::new() }
    }

    /// With a line down it for each tick of an axis of time, which lies `across` it.
    pub(super) fn with_periods(height: f64, axis: &Axis, across: (f64, f64)) -> Self {
        const LABEL_WIDTH: f64 = 50.0;
        let mut chart = Self::new(height);
        for (value, label) in &axis.ticks {
            let at = axis.place(*value, across);
            // A label names the period that begins at its line.
            if at < across.1 - LABEL_WIDTH {
                chart.label((at + 4.0, 11.2), Anchor::Start, label);
            }
            chart.rule((at, 0.0), (at, height));
        }
        chart
    }

    /// The text in `html` must be escaped.
    pub(super) fn of_html(html: String) -> Self {
        Self { height: None, marks: vec![html], legend: Vec::new() }
    }

    pub(super) fn key(&mut self, colour: Colour, name: &str) {
        self.legend
            .push(format!(r#"<li><i style="background:{colour}"></i>{}</li>"#, for_html(name)));
    }

    pub(super) fn rule(&mut self, (x1, y1): (f64, f64), (x2, y2): (f64, f64)) {
        self.marks.push(format!(r#"<line x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}"/>"#));
    }

    pub(super) fn label(&mut self, at: (f64, f64), anchor: Anchor, text: &str) {
        self.text(at, anchor, "", text);
    }

    /// A name or a value. A long one is cut short.
    pub(super) fn strong(&mut self, at: (f64, f64), anchor: Anchor, text: &str) {
        const LONGEST: usize = 26;
        let text = match text.chars().nth(LONGEST) {
            Some(_) => format!("{text:.kept$}…", kept = LONGEST - 1),
            None => text.to_owned(),
        };
        self.text(at, anchor, r#" class="strong""#, &text);
    }

    /// A bar whose middle is at `y`. `tip` shows under the pointer.
    pub(super) fn bar(&mut self, (left, right): (f64, f64), y: f64, colour: Colour, tip: &str) {
        const THICKNESS: f64 = 16.0;
        let (top, width, tip) = (y - THICKNESS / 2.0, (right - left).max(1.0), for_html(tip));
        self.marks.push(format!(
            r#"<rect x="{left:.1}" y="{top:.1}" width="{width:.1}" height="{THICKNESS}" rx="2" fill="{colour}"><title>{tip}</title></rect>"#
        ));
    }

    /// A line with a tick at each end, whose middle is at `y`.
    pub(super) fn whisker(&mut self, (left, right): (f64, f64), y: f64) {
        self.marks.push(format!(
            r#"<path d="M{left:.1} {:.1}v8m0 -4H{right:.1}m0 -4v8" fill="none" stroke="currentColor"/>"#,
            y - 4.0
        ));
    }

    pub(super) fn html(&self, description: &str) -> String {
        let legend = (!self.legend.is_empty())
            .then(|| format!("<ul class=\"legend\">{}</ul>\n", self.legend.concat()));
        let (legend, marks, description) =
            (legend.unwrap_or_default(), self.marks.join("\n"), for_html(description));
        match self.height {
            Some(height) => format!(
                "{legend}<svg viewBox=\"0 0 {WIDTH} {height}\" role=\"img\" aria-label=\"{description}\">\n{marks}\n</svg>"
            ),
            None => format!("{legend}<figure aria-label=\"{description}\">{marks}</figure>"),
        }
    }

    fn text(&mut self, (x, y): (f64, f64), anchor: Anchor, class: &str, text: &str) {
        let anchor = match anchor {
            Anchor::Start => "start",

            Anchor::End => "end",
        };
        self.marks.push(format!(
            r#"<text x="{x:.1}" y="{y:.1}" dy=".35em" text-anchor="{anchor}"{class}>{}</text>"#,
            for_html(text)
        ));
    }
}
