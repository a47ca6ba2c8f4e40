//! The answer for people: a line for each occurrence, or for each part of a refusal.

use allotter::config::{Admission, Rejection, Reservations, Zone};
use allotter::{Interval, Reservation, Time};

use crate::output::dates;
use crate::text::{self, for_terminal};

pub(super) fn text(
    name: &str,
    file: &Reservations,
    admissions: &[Admission<'_>],
    listed: usize,
) -> String {
    let admitted = admissions.iter().filter(|one| one.outcome().is_ok());
    let mut lines = vec![format!(
        "{name}: {} of {} admitted; times are in {}",
        admitted.count(),
        admissions.len(),
        file.zone().name()
    )];
    let horizon = file.horizon().map(|horizon| file.zone().show(horizon));
    lines.extend(horizon.map(|horizon| format!("Series stop at the horizon, {horizon}.")));

    let widths = admissions.iter().map(|one| for_terminal(one.id()).chars().count());
    let width = widths.max().unwrap_or(0).min(40);
    for admission in admissions {
        let (word, details) = match admission.outcome() {
            Ok(reservation) => ("admitted", held(file, admission, reservation, listed)),
            Err(rejection) => ("refused", refused(file.zone(), rejection)),
        };
        lines.push(String::new());
        let mut labels = Some((for_terminal(admission.id()), word));
        for detail in details {
            let (id, word) = labels.take().unwrap_or_default();
            lines.push(format!("{id:width$}   {word:8}   {detail}"));
        }
    }
    lines.iter().map(|line| for_terminal(line)).collect::<Vec<_>>().join("\n")
}

fn held(
    file: &Reservations,
    admission: &Admission<'_>,
    reservation: &Reservation,
    listed: usize,
) -> Vec<String> {
    let mut all = reservation.occurrences(Interval::ALL);
    let line = |(interval, size): (Interval, allotter::Resource)| {
        let times = dates::between(file.zone(), interval);
        if size.is_zero() { times } else { format!("{times}   {}", file.schema().display(&size)) }
    };
    let mut lines: Vec<_> = all.by_ref().take(listed).map(line).collect();
    if all.next().is_some() {
        let every = admission.period().map(|every| format!(" every {}", text::exact(every)));
        let end = match reservation.end() {
            Time::MAX => "for ever".to_owned(),
            end => format!("until {}", file.zone().show(end)),
        };
        lines.push(format!("and so on{}, {end}", every.unwrap_or_default()));
    }
    if !admission.nodes().is_empty() {
        lines.push(format!("on {}", admission.nodes().join(", ")));
    }
    lines
}

fn refused(zone: &Zone, rejection: &Rejection) -> Vec<String> {
    let advice = match rejection.nearest() {
        Some(nearest) => format!("nearest fit: {}", dates::between(zone, nearest)),
        None => "no other time was found".to_owned(),
    };
    rejection.to_string().split("; ").map(str::to_owned).chain([advice]).collect()
}
