//! `--report`: the reservation calendar.

use allotter::config::{Admission, Reservations};
use allotter::{Interval, Reservation, Span, Time};

use crate::output::dates;
use crate::output::report::{self, CalendarRow, Page};

/// How much of a series is drawn.
const FORTNIGHT: Span = Span::from_hours(14 * 24);

/// `answer` is what the terminal shows: a headline, and then the details.
pub(super) fn page(
    name: &str,
    file: &Reservations,
    admissions: &[Admission<'_>],
    answer: &str,
) -> Page {
    let (headline, details) = answer.split_once('\n').unwrap_or((answer, ""));
    let headline = headline.rsplit(": ").next().unwrap_or(headline);
    let mut page = Page::new(&format!("Plan of {}", report::file_name(name)), headline);
    let rows: Vec<_> = admissions.iter().map(row).collect();

    let held = || rows.iter().filter_map(|row| row.held);
    let nearest = || rows.iter().filter_map(|row| row.nearest);
    let first = held().map(Reservation::start).chain(nearest().map(Interval::start)).min();
    let last = held().map(Reservation::end).chain(nearest().map(Interval::end)).max();
    let range = first.zip(last).and_then(|(first, last)| {
        let today = dates::local(file.zone(), first)?.date().to_string();
        let first: Time = file.zone().parse(&today).unwrap_or(first);
        Interval::new(first, last.min(first.saturating_add(FORTNIGHT))).ok()
    });
    if let Some(range) = range {
        let (chart, caption) = report::calendar(&rows, range, file.zone(), file.schema());
        page.chart("Reservation calendar", &caption, &chart);
    }
    page.text("Decisions", details);
    page
}

fn row<'a>(admission: &'a Admission<'_>) -> CalendarRow<'a> {
    let (held, nearest) = match admission.outcome() {
        Ok(reservation) => (Some(reservation), None),
        Err(rejection) => (None, rejection.nearest()),
    };
    CalendarRow { name: admission.id(), held, nearest }
}
