//! The answer for programs. Times are RFC 3339 in UTC, and amounts are Kubernetes quantities.

use std::collections::BTreeMap;

use allotter::config::{Admission, Rejection, Reservations};
use allotter::{Interval, Reservation, Resource, Schema};
use serde::{Serialize, Serializer};

use crate::output::dates::rfc_3339;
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
    occurrences: Occurrences<'a>,
    more_occurrences: bool,
}

/// The first occurrences of a reservation. They are worked out as they are printed, since a large
/// file has hundreds of thousands.
struct Occurrences<'a> {
    reservation: &'a Reservation,
    schema: &'a Schema,
    listed: usize,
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
    reason: String,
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
        admissions: &'a [Admission<'a>],
        listed: usize,
    ) -> Self {
        let answer = |admission: &'a Admission<'a>| {
            let (held, refused) = match admission.outcome() {
                Ok(reservation) => (Some(Held::new(reservation, file.schema(), listed)), None),
                Err(rejection) => (None, Some(Refused::new(rejection, file.schema()))),
            };
            Answer {
                id: admission.id(),
                admitted: held.is_some(),
                line: admission.line(),
                owner: admission.owner(),
                nodes: admission.nodes(),
                every: admission.period().map(text::exact),
                held,
                refused,
            }
        };
        Self {
            time_zone: file.zone().name(),
            horizon: file.horizon().and_then(rfc_3339),
            reservations: admissions.iter().map(answer).collect(),
        }
    }
}

impl<'a> Held<'a> {
    fn new(reservation: &'a Reservation, schema: &'a Schema, listed: usize) -> Self {
        Self {
            start: rfc_3339(reservation.start()),
            end: rfc_3339(reservation.end()),
            occurrences: Occurrences { reservation, schema, listed },
            more_occurrences: reservation.occurrences(Interval::ALL).nth(listed).is_some(),
        }
    }
}

impl Serialize for Occurrences<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { reservation, schema, listed } = *self;
        let occurrence = |(interval, size): (Interval, Resource)| {
            let used = schema.types().filter(|&(kind, ..)| size.get(kind) > 0);
            let amount = |kind| schema.display_amount(kind, size.get(kind)).to_string();
            let resources = used.map(|(kind, name, _)| (name, amount(kind))).collect();
            Occurrence { times: interval.into(), resources }
        };
        serializer.collect_seq(reservation.occurrences(Interval::ALL).take(listed).map(occurrence))
    }
}

impl<'a> Refused<'a> {
    fn new(rejection: &'a Rejection, schema: &'a Schema) -> Self {
        let short = rejection.shortfall().map(|short| {
            let [asked, available] = [short.asked(), short.available()]
                .map(|amount| schema.display_amount(short.kind(), amount).to_string());
            Short { resource: schema.name(short.kind()), asked, available }
        });
        Self {
            reason: rejection.to_string(),
            at: rejection.at().and_then(rfc_3339),
            short,
            in_the_way: rejection.in_the_way(),
            nearest: rejection.nearest().map(Times::from),
        }
    }
}

impl From<Interval> for Times {
    fn from(interval: Interval) -> Self {
        Self { start: rfc_3339(interval.start()), end: rfc_3339(interval.end()) }
    }
}
