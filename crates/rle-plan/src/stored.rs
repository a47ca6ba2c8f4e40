//! The serialised forms of timelines and reservations. They describe values, not layouts.

use std::fmt;

use resource_types::{Interval, Resource, Span, Time};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[cfg(feature = "wall-clock")]
use crate::reservation::wall_clock::Rule;
use crate::reservation::{Run, first_clash};
use crate::{PeriodicTimeline, Reservation, ReservationError, Timeline};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    start: Time,
    end: Time,
    size: Resource,
}

impl Step {
    fn new(interval: Interval, size: Resource) -> Self {
        Self { start: interval.start(), end: interval.end(), size }
    }

    /// The steps that are not zero.
    fn list(steps: impl Iterator<Item = (Interval, Resource)>) -> Vec<Self> {
        steps
            .filter(|(_, size)| !size.is_zero())
            .map(|(step, size)| Self::new(step, size))
            .collect()
    }

    /// Checks that the steps are in order and do not overlap.
    fn checked<E: Error>(steps: Vec<Self>) -> Result<Vec<(Interval, Resource)>, E> {
        let mut last_end = Time::MIN;
        let check = |Self { start, end, size }| {
            let interval = Interval::new(start, end).map_err(E::custom)?;
            if start < last_end {
                return Err(E::custom(format!("{interval} starts before the one before it ends")));
            }
            last_end = end;
            Ok((interval, size))
        };
        steps.into_iter().map(check).collect()
    }
}

/// A list of `{start, end, size}` for the steps that are not zero.
impl Serialize for Timeline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Step::list(self.steps(Interval::ALL)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Timeline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut timeline = Self::new();
        for (interval, size) in Step::checked(Vec::deserialize(deserializer)?)? {
            timeline.add(interval, &size).map_err(Error::custom)?;
        }
        Ok(timeline)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "PeriodicTimeline", deny_unknown_fields)]
struct Periodic {
    period: Span,
    steps: Vec<Step>,
}

/// `{period, steps}`, with the steps of the first period as for a [`Timeline`].
impl Serialize for PeriodicTimeline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let first = Interval::starting(Time::ZERO, self.period()).into_iter();
        let steps = Step::list(first.flat_map(|first| self.steps(first)));
        Periodic { period: self.period(), steps }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PeriodicTimeline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Periodic { period, steps } = Periodic::deserialize(deserializer)?;
        let mut timeline = Self::new(period).map_err(Error::custom)?;
        for (interval, size) in Step::checked(steps)? {
            timeline.add(interval, &size).map_err(Error::custom)?;
        }
        Ok(timeline)
    }
}

/// A reservation with a wall clock has all its occurrences in there. A reader that passed over
/// the clock would find none, and the empty lists tell a format without keys that more follows.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Reservation", deny_unknown_fields)]
struct Booking {
    owner: Option<String>,
    once: Vec<Step>,
    series: Vec<Series>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wall_clock: Option<WallClock>,
}

/// The occurrences are stored as instants, so new rules for a zone never move what was promised.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct WallClock {
    rule: Rule,
    once: Vec<Step>,
    series: Vec<Series>,
}

#[cfg(not(feature = "wall-clock"))]
#[derive(Serialize)]
enum Rule {}

#[cfg(not(feature = "wall-clock"))]
impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(Error::custom("a series on a wall clock needs the `wall-clock` feature of rle-plan"))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Series {
    first: Step,
    every: Span,
    /// The start of the last occurrence.
    last: Option<Time>,
}

/// `{owner, once, series}`: single occurrences as `{start, end, size}`, and series as
/// `{first, every, last}`. On a wall clock, both lists are empty, and a further key `wall_clock`
/// has `{rule, once, series}`.
impl Serialize for Reservation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let first = |run: &Run| Step::new(run.first(), run.size.clone());
        let repeated =
            |run| Series { first: first(run), every: run.every(), last: run.last_start() };
        let once = self.singles().iter().map(first).collect();
        let series = self.series().iter().map(repeated).collect();
        let owner = self.owner().map(str::to_owned);
        #[cfg(feature = "wall-clock")]
        if let Some(rule) = self.rule().cloned() {
            let wall_clock = Some(WallClock { rule, once, series });
            return Booking { owner, once: vec![], series: vec![], wall_clock }
                .serialize(serializer);
        }
        Booking { owner, once, series, wall_clock: None }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Reservation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = &["owner", "once", "series", "wall_clock"];
        let Booking { owner, once, series, wall_clock } =
            deserializer.deserialize_struct("Reservation", fields, BookingVisitor)?;
        match wall_clock {
            None => checked_reservation(owner.as_deref(), once, series),
            Some(_) if !once.is_empty() || !series.is_empty() => {
                Err(Error::custom("a reservation has occurrences both on and off its wall clock"))
            }
            #[cfg(feature = "wall-clock")]
            Some(WallClock { rule, once, series }) => {
                series.iter().try_for_each(|one| check_divides(rule.every(), one.every))?;
                Ok(checked_reservation(owner.as_deref(), once, series)?.with_rule(rule))
            }
            #[cfg(not(feature = "wall-clock"))]
            Some(WallClock { rule, .. }) => match rule {},
        }
    }
}

struct BookingVisitor;

impl<'de> Visitor<'de> for BookingVisitor {
    type Value = Booking;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a reservation")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Booking, A::Error> {
        Booking::deserialize(MapAccessDeserializer::new(map))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Booking, A::Error> {
        let missing = |index| Error::invalid_length(index, &self);
        let owner = fields.next_element()?.ok_or_else(|| missing(0))?;
        let once: Vec<_> = fields.next_element()?.ok_or_else(|| missing(1))?;
        let series: Vec<_> = fields.next_element()?.ok_or_else(|| missing(2))?;
        let goes_on = once.is_empty() && series.is_empty();
        let wall_clock = if goes_on { fields.next_element()?.flatten() } else { None };
        Ok(Booking { owner, once, series, wall_clock })
    }
}

fn checked_reservation<E: Error>(
    owner: Option<&str>,
    once: Vec<Step>,
    series: Vec<Series>,
) -> Result<Reservation, E> {
    let once = Step::checked(once)?.into_iter();
    let mut runs: Vec<_> = once.map(|(interval, size)| Run::single(interval, size)).collect();
    for Series { first, every, last } in series {
        let interval = Interval::new(first.start, first.end).map_err(E::custom)?;
        let series = Reservation::recurring(interval, first.size, every)
            .and_then(|endless| endless.until(last.unwrap_or(Time::MAX)))
            .map_err(E::custom)?;
        runs.extend_from_slice(series.runs());
    }
    let reservation = Reservation::from_runs(owner, runs).map_err(E::custom)?;
    let periods = Vec::from_iter(reservation.periods());
    periods.array_windows().try_for_each(|&[short, long]| check_divides(short, long))?;
    match first_clash(reservation.runs()) {
        Some((interval, other)) => Err(E::custom(ReservationError::Overlap { interval, other })),
        None => Ok(reservation),
    }
}

fn check_divides<E: Error>(short: Span, long: Span) -> Result<(), E> {
    if long.as_millis().is_multiple_of(short.as_millis()) {
        Ok(())
    } else {
        Err(E::custom(format!("one reservation has periods of both {short} and {long}")))
    }
}
