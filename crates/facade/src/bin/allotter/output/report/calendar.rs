//! When each reservation holds, one to a row.

use allotter::config::Zone;
use allotter::{Interval, Reservation, Schema, Span};

use super::svg::{Anchor, WIDTH};
use super::{Axis, Chart, Colour};
use crate::output::dates;

const MOST_ROWS: usize = 60;
const ROW: f64 = 28.0;
const ACROSS: (f64, f64) = (170.0, WIDTH - 2.0);

/// Occurrences closer together than this part of the width are drawn as one.
const RESOLUTION: u64 = 200;

pub(crate) struct CalendarRow<'a> {
    pub(crate) name: &'a str,
    /// `None` if it was refused. Its times count from the Unix epoch.
    pub(crate) held: Option<&'a Reservation>,
    /// Where a refused one would fit.
    pub(crate) nearest: Option<Interval>,
}

/// The chart and its caption.
pub(crate) fn calendar(
    rows: &[CalendarRow<'_>],
    range: Interval,
    zone: &Zone,
    schema: &Schema,
) -> (Chart, String) {
    let (axis, shown) = (Axis::time(range, Some(zone)), &rows[..rows.len().min(MOST_ROWS)]);
    let mut chart = Chart::with_periods(ROW * (shown.len() + 1) as f64, &axis, ACROSS);
    let ends = |when: Interval| {
        let [start, end] =
            [when.start(), when.end()].map(|time| axis.place(time.as_secs_f64(), ACROSS));
        (start, end)
    };
    for (row, entry) in shown.iter().enumerate() {
        let y = ROW * (row as f64 + 1.5);
        chart.strong((ACROSS.0 - 12.0, y), Anchor::End, entry.name);
        let Some(held) = entry.held else {
            let nearest = entry.nearest.filter(|nearest| nearest.overlaps(range));
            if let Some(nearest) = nearest {
                chart.bar(ends(nearest), y, Colour::GREY, &dates::between(zone, nearest));
            }
            let note = if nearest.is_some() { "refused; it would fit here" } else { "refused" };
            match nearest.map(ends) {
                Some((left, _)) if left > WIDTH / 2.0 => {
                    chart.label((left - 7.0, y), Anchor::End, note);
                }
                ends => chart.label(
                    (ends.map_or(ACROSS.0, |ends| ends.1) + 7.0, y),
                    Anchor::Start,
                    note,
                ),
            }
            continue;
        };
        let (size, stretches) = (schema.display(&held.peak()).to_string(), stretches(held, range));
        for &when in &stretches {
            chart.bar(
                ends(when),
                y,
                Colour::nth(row),
                &format!("{}: up to {size}", dates::between(zone, when)),
            );
        }
        if stretches.is_empty() {
            let note = format!("not in this period; it starts at {}", zone.show(held.start()));
            chart.label((ACROSS.0 + 7.0, y), Anchor::Start, &note);
        }
    }
    let cut = (shown.len() < rows.len()).then(|| format!(" Only the first {MOST_ROWS} are drawn."));
    (chart, format!("From {}.{}", dates::between(zone, range), cut.unwrap_or_default()))
}

/// The times held within `range`, in a bounded number of steps however often it recurs.
fn stretches(held: &Reservation, range: Interval) -> Vec<Interval> {
    let grain = Span::from_millis(range.duration().as_millis() / RESOLUTION);
    let (mut stretches, mut from) = (Vec::<Interval>::new(), range.start());
    while let Ok(rest) = Interval::new(from, range.end())
        && let Some((when, _)) = held.occurrences(rest).next()
    {
        from = when.end().max(from.saturating_add(grain));
        match stretches.last_mut() {
            Some(last) if when.start().saturating_since(last.end()) <= grain => {
                *last = Interval::new(last.start(), when.end()).unwrap_or(when);
            }
            _ => stretches.push(when),
        }
    }
    stretches
}
