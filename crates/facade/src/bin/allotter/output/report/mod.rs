//! `--report`: one page with inline charts. It has no scripts and loads nothing, and its size does not
//! grow with the workload.

mod axis;
mod bars;
mod calendar;
mod lines;
mod svg;
mod timeline;

use std::io::Write;

use anyhow::Result;
pub(crate) use axis::Axis;
pub(crate) use bars::{Bar, Panel, panels, stacks};
pub(crate) use calendar::{CalendarRow, calendar};
pub(crate) use lines::{Series, dotted_lines, lines};
pub(crate) use svg::{Chart, Colour};
pub(crate) use timeline::{TimelineRow, timeline};

use crate::output::OutputFile;
use crate::output::table::Table;
use crate::text::{counted, for_html};

/// A path without its folders, for a title.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(std::path::is_separator).next().unwrap_or(path)
}

#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Good,
    Doubtful,
    Bad,
}

pub(crate) struct Page {
    title: String,
    body: Vec<String>,
    /// How many parts of the body come before the warnings.
    opening: usize,
}

impl Page {
    pub(crate) fn new(title: &str, subtitle: &str) -> Self {
        let title = for_html(title);
        Self {
            body: vec![format!("<h1>{title}</h1>\n<p>{}</p>", for_html(subtitle))],
            title,
            opening: 1,
        }
    }

    pub(crate) fn chart(&mut self, heading: &str, text: &str, chart: &Chart) {
        self.section(heading, &(caption(text) + &chart.html(heading)));
    }

    /// What was asked and found.
    pub(crate) fn lead(&mut self, text: &str) {
        self.body.push(format!("<p class=\"lead\">{}</p>", for_html(text)));
        self.opening = self.body.len();
    }

    /// How far to trust the page, in a coloured box.
    pub(crate) fn verdict(&mut self, tone: Tone, headline: &str, text: &str) {
        let class = match tone {
            Tone::Good => "good",
            Tone::Doubtful => "doubtful",
            Tone::Bad => "bad",
        };
        let (headline, text) = (for_html(headline), caption(text));
        self.body.push(format!(
            "<section class=\"verdict {class}\"><h2>{headline}</h2>\n{text}</section>"
        ));
    }

    pub(crate) fn tables(&mut self, heading: &str, text: &str, tables: &[Table]) {
        self.section(
            heading,
            &(caption(text) + &tables.iter().map(table).collect::<Vec<_>>().join("\n")),
        );
    }

    /// Text as a terminal shows it.
    pub(crate) fn text(&mut self, heading: &str, text: &str) {
        const MOST_LINES: usize = 2000;
        let mut lines = text.trim_matches('\n').lines();
        let mut shown: Vec<_> = lines.by_ref().take(MOST_LINES).map(for_html).collect();
        shown.extend(
            Some(lines.count())
                .filter(|&rest| rest > 0)
                .map(|rest| format!("and {rest} more lines")),
        );
        self.section(heading, &format!("<pre>{}</pre>", shown.join("\n")));
    }

    pub(crate) fn write(mut self, mut file: OutputFile) -> Result<()> {
        const FEW_WARNINGS: usize = 3;
        let warnings: Vec<_> =
            super::warnings().iter().map(|one| format!("<li>{}</li>", for_html(one))).collect();
        if !warnings.is_empty() {
            let open = if warnings.len() <= FEW_WARNINGS { " open" } else { "" };
            let (count, items) = (counted(warnings.len(), "warning"), warnings.join("\n"));
            let html = format!(
                "<details class=\"warnings\"{open}><summary>{count}</summary><ul>{items}</ul></details>"
            );
            self.body.insert(self.opening, html);
        }
        writeln!(
            file,
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title>
<style>
{}</style>
</head>
<body><main>
{}
<footer>Made by allotter {}</footer>
</main></body>
</html>"#,
            self.title,
            include_str!("style.css"),
            self.body.join("\n"),
            env!("CARGO_PKG_VERSION"),
        )?;
        file.finish()
    }

    fn section(&mut self, heading: &str, html: &str) {
        self.body.push(format!("<section><h2>{}</h2>\n{html}</section>", for_html(heading)));
    }
}

fn caption(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("<p>{}</p>\n", for_html(text)) }
}

/// The rows before its first gap are its head.
fn table(table: &Table) -> String {
    let columns = table.rows().iter().map(Vec::len).max().unwrap_or(0);
    let html = |rows: &[Vec<String>], tag: &str| {
        let rows = rows.iter().filter(|row| !row.is_empty()).map(|row| {
            let cells = row.iter().map(String::as_str).chain(std::iter::repeat("")).take(columns);
            let cells: Vec<_> =
                cells.map(|cell| format!("<{tag}>{}</{tag}>", for_html(cell))).collect();
            format!("<tr>{}</tr>", cells.concat())
        });
        rows.collect::<Vec<_>>().join("\n")
    };
    let (head, body) =
        table.rows().split_at(table.rows().iter().position(Vec::is_empty).unwrap_or(0));
    let (head, body) = (html(head, "th"), html(body, "td"));
    format!(
        "<div class=\"table\"><table><thead>{head}</thead>\n<tbody>{body}</tbody></table></div>"
    )
}
