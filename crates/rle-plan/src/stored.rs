//! The serialised forms of timelines and reservations. They describe values, not layouts.

use resource_types::{Interval, Resource, Span, Time};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::cycle::gcd;
use crate::reservation::Run;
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

#[derive(Serialize, Deserialize)]
#[serde(rename = "Reservation", deny_unknown_fields)]
struct Booking {
    owner: Option<String>,
    once: Vec<Step>,
    series: Vec<Series>,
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
/// `{first, every, last}`.
impl Serialize for Reservation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let first = |run: &Run| Step::new(run.first(), run.size.clone());
        let series = self.series().iter().map(|run| {
            let last = run.previous(run.end()).filter(|_| run.end() < Time::MAX);
            Series { first: first(run), every: run.every(), last: last.map(Interval::start) }
        });
        let (once, series) = (self.singles().iter().map(first).collect(), series.collect());
        Booking { owner: self.owner().map(str::to_owned), once, series }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Reservation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Booking { owner, once, series } = Booking::deserialize(deserializer)?;
        let once = Step::checked(once)?.into_iter();
        let mut runs: Vec<_> = once.map(|(interval, size)| Run::single(interval, size)).collect();
        for Series { first, every, last } in series {
            let interval = Interval::new(first.start, first.end).map_err(Error::custom)?;
            let series = Self::recurring(interval, first.size, every)
                .and_then(|endless| endless.until(last.unwrap_or(Time::MAX)))
                .map_err(Error::custom)?;
            for run in series.runs() {
                runs.iter().try_for_each(|other| check_apart(run, other))?;
                runs.push(run.clone());
            }
        }
        Self::from_runs(owner.as_deref(), runs).map_err(Error::custom)
    }
}

/// Checks that two runs can belong to one reservation.
fn check_apart<E: Error>(a: &Run, b: &Run) -> Result<(), E> {
    let (sparse, dense) =
        if (a.is_single(), a.every()) > (b.is_single(), b.every()) { (a, b) } else { (b, a) };
    let (long, short) = (sparse.every(), dense.every());
    if !sparse.is_single() && gcd(long, short) != short {
        return Err(E::custom(format!("one reservation has periods of both {short} and {long}")));
    }
    // The first occurrence may begin before the other run does; the second stands for the rest.
    for interval in sparse.occurrences(dense.lifetime()).take(2) {
        if let Some(other) = dense.occurrences(interval).next() {
            return Err(E::custom(ReservationError::Overlap { interval, other }));
        }
    }
    Ok(())
}
