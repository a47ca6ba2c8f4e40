//! The answer for people: a line for each occurrence, or for each part of a refusal.

use allotter::{Interval, Reservation, Time};

use crate::reservations::{Clock, Decision, Entry, Refusal, Reservations, Verdict};
use crate::text::{self, for_terminal};

pub(super) fn text(
    name: &str,
    file: &Reservations,
    decisions: &[Decision<'_>],
    listed: usize,
) -> String {
    let admitted = decisions.iter().filter(|one| matches!(one.verdict, Verdict::Admitted { .. }));
    let mut lines = vec![format!(
        "{name}: {} of {} admitted; times are in {}",
        admitted.count(),
        decisions.len(),
        file.clock.name()
    )];
    let horizon = file.horizon.map(|horizon| file.clock.show(horizon));
    lines.extend(horizon.map(|horizon| format!("Series stop at the horizon, {horizon}.")));

    let widths = decisions.iter().map(|one| for_terminal(&one.entry.id).chars().count());
    let width = widths.max().unwrap_or(0).min(40);
    for Decision { entry, verdict } in decisions {
        let (word, details) = match verdict {
            Verdict::Admitted { reservation, .. } => {
                ("admitted", held(file, entry, reservation, listed))
            }
            Verdict::Refused(refusal) => ("refused", refused(&file.clock, refusal)),
        };
        lines.push(String::new());
        let mut labels = Some((for_terminal(&entry.id), word));
        for detail in details {
            let (id, word) = labels.take().unwrap_or_default();
            lines.push(format!("{id:width$}   {word:8}   {detail}"));
        }
    }
    lines.iter().map(|line| for_terminal(line)).collect::<Vec<_>>().join("\n")
}

fn held(
    file: &Reservations,
    entry: &Entry,
    reservation: &Reservation,
    listed: usize,
) -> Vec<String> {
    let mut all = reservation.occurrences(Interval::ALL);
    let line = |(interval, size): (Interval, allotter::Resource)| {
        let times = file.clock.between(interval);
        if size.is_zero() { times } else { format!("{times}   {}", file.schema.display(&size)) }
    };
    let mut lines: Vec<_> = all.by_ref().take(listed).map(line).collect();
    if all.next().is_some() {
        let every = entry.every.map(|every| format!(" every {}", text::exact(every)));
        let end = match reservation.end() {
            Time::MAX => "for ever".to_owned(),
            end => format!("until {}", file.clock.show(end)),
        };
        lines.push(format!("and so on{}, {end}", every.unwrap_or_default()));
    }
    if !entry.nodes.is_empty() {
        lines.push(format!("on {}", entry.nodes.join(", ")));
    }
    lines
}

fn refused(clock: &Clock, refusal: &Refusal) -> Vec<String> {
    let advice = match refusal.nearest {
        Some(nearest) => format!("nearest fit: {}", clock.between(nearest)),
        None => "no other time was found".to_owned(),
    };
    refusal.reason.split("; ").map(str::to_owned).chain([advice]).collect()
}
