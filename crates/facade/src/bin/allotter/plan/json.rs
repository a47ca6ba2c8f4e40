//! The answer for programs. Times are RFC 3339 in UTC, and amounts are Kubernetes quantities.

use std::collections::BTreeMap;

use allotter::{Interval, Reservation, Resource, Schema};
use serde::Serialize;

use crate::reservations::{Decision, Refusal, Reservations, Verdict, rfc_3339};
use crate::text;

#[derive(Serialize)]
pub(super) struct Output<'a> {
    time_zone: &'a str,
    horizon: Option<String>,
    reservations: Vec<Answer<'a>>,
}

#[derive(Serialize)]
struct Answer<'a> {
    id: &'a str,
    admitted: bool,
    line: usize,
    owner: Option<&'a str>,
    nodes: &'a [String],
    every: Option<String>,
    #[serde(flatten)]
    held: Option<Held<'a>>,
    #[serde(flatten)]
    refused: Option<Refused<'a>>,
}

#[derive(Serialize)]
struct Held<'a> {
    start: Option<String>,
    end: Option<String>,
    occurrences: Vec<Occurrence<'a>>,
    more_occurrences: bool,
}

#[derive(Serialize)]
struct Occurrence<'a> {
    #[serde(flatten)]
    times: Times,
    resources: BTreeMap<&'a str, String>,
}

#[derive(Serialize)]
struct Times {
    start: Option<String>,
    end: Option<String>,
}

#[derive(Serialize)]
struct Refused<'a> {
    reason: &'a str,
    at: Option<String>,
    short: Option<Short<'a>>,
    in_the_way: &'a [String],
    nearest: Option<Times>,
}

#[derive(Serialize)]
struct Short<'a> {
    resource: Option<&'a str>,
    asked: String,
    available: String,
}

impl<'a> Output<'a> {
    pub(super) fn new(
        file: &'a Reservations,
        decisions: &'a [Decision<'a>],
        listed: usize,
    ) -> Self {
        let answer = |Decision { entry, verdict }: &'a Decision<'a>| {
            let (held, refused) = match verdict {
                Verdict::Admitted { reservation, .. } => {
                    (Some(Held::new(reservation, &file.schema, listed)), None)
                }
                Verdict::Refused(refusal) => (None, Some(Refused::new(refusal, &file.schema))),
            };
            Answer {
                id: &entry.id,
                admitted: held.is_some(),
                line: entry.line(),
                owner: entry.owner.as_deref(),
                nodes: &entry.nodes,
                every: entry.every.map(text::exact),
                held,
                refused,
            }
        };
        Self {
            time_zone: file.clock.name(),
            horizon: file.horizon.and_then(rfc_3339),
            reservations: decisions.iter().map(answer).collect(),
        }
    }
}

impl<'a> Held<'a> {
    fn new(reservation: &Reservation, schema: &'a Schema, listed: usize) -> Self {
        let occurrence = |(interval, size): (Interval, Resource)| {
            let used = schema.types().filter(|&(kind, ..)| size.get(kind) > 0);
            let amount = |kind| schema.display_amount(kind, size.get(kind)).to_string();
            let resources = used.map(|(kind, name, _)| (name, amount(kind))).collect();
            Occurrence { times: interval.into(), resources }
        };
        let mut all = reservation.occurrences(Interval::ALL);
        Self {
            start: rfc_3339(reservation.start()),
            end: rfc_3339(reservation.end()),
            occurrences: all.by_ref().take(listed).map(occurrence).collect(),
            more_occurrences: all.next().is_some(),
        }
    }
}

impl<'a> Refused<'a> {
    fn new(refusal: &'a Refusal, schema: &'a Schema) -> Self {
        let short = refusal.shortfall.map(|short| {
            let [asked, available] = [short.asked(), short.available()]
                .map(|amount| schema.display_amount(short.kind(), amount).to_string());
            Short { resource: schema.name(short.kind()), asked, available }
        });
        Self {
            reason: &refusal.reason,
            at: refusal.at.and_then(rfc_3339),
            short,
            in_the_way: &refusal.in_the_way,
            nearest: refusal.nearest.map(Times::from),
        }
    }
}

impl From<Interval> for Times {
    fn from(interval: Interval) -> Self {
        Self { start: rfc_3339(interval.start()), end: rfc_3339(interval.end()) }
    }
}
