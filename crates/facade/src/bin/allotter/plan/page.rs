//! `--report`: the reservation calendar.

use allotter::{Interval, Reservation, Span, Time};

use crate::report::{self, Booking, Page};
use crate::reservations::{Decision, Reservations, Verdict};

/// How much of a series is drawn.
const FORTNIGHT: Span = Span::from_hours(14 * 24);

/// `answer` is what the terminal shows: a headline, and then the details.
pub(super) fn page(
    name: &str,
    file: &Reservations,
    decisions: &[Decision<'_>],
    answer: &str,
) -> Page {
    let (headline, details) = answer.split_once('\n').unwrap_or((answer, ""));
    let headline = headline.rsplit(": ").next().unwrap_or(headline);
    let mut page = Page::new(&format!("Plan of {}", report::file_name(name)), headline);
    let bookings: Vec<_> = decisions.iter().map(booking).collect();

    let held = || bookings.iter().filter_map(|booking| booking.held);
    let nearest = || bookings.iter().filter_map(|booking| booking.nearest);
    let first = held().map(Reservation::start).chain(nearest().map(Interval::start)).min();
    let last = held().map(Reservation::end).chain(nearest().map(Interval::end)).max();
    let range = first.zip(last).and_then(|(first, last)| {
        let today = file.clock.local(first)?.date().to_string();
        let first: Time = file.clock.parse(&today).unwrap_or(first);
        Interval::new(first, last.min(first.saturating_add(FORTNIGHT))).ok()
    });
    if let Some(range) = range {
        let (chart, caption) = report::calendar(&bookings, range, &file.clock, &file.schema);
        page.chart("Reservation calendar", &caption, &chart);
    }
    page.text("Decisions", details);
    page
}

fn booking<'a>(Decision { entry, verdict }: &'a Decision<'_>) -> Booking<'a> {
    let (held, nearest) = match verdict {
        Verdict::Admitted { reservation, .. } => (Some(reservation), None),
        Verdict::Refused(refusal) => (None, refusal.nearest),
    };
    Booking { name: &entry.id, held, nearest }
}
