//! Tests of the public API.

mod agents;
mod allocations;
mod capacity;
mod caps;
mod crowded;
mod divergences;
mod messages;
mod periodic;
mod plan;
mod searches;
#[cfg(feature = "serde")]
mod stored;
mod timeline;
mod unrolled;
#[cfg(feature = "wall-clock")]
mod wall_clock;

use proptest::test_runner::{Config, RngSeed};
use rle_plan::{Interval, Reservation, Resource, Span, Time};

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn at(millis: i64) -> Time {
    Time::from_millis(millis)
}

fn ms(millis: u64) -> Span {
    Span::from_millis(millis)
}

fn during(start: i64, end: i64) -> Interval {
    Interval::from_millis(start, end).unwrap()
}

fn onward(start: i64) -> Interval {
    during(start, i64::MAX)
}

fn cpu(amount: u64) -> Resource {
    Resource::new(0, amount)
}

/// The same amount of memory and CPU.
fn both(amount: u64) -> Resource {
    Resource::new(amount, amount)
}

fn once(start: i64, end: i64, cores: u64) -> Reservation {
    Reservation::once(during(start, end), cpu(cores))
}

fn series(start: i64, end: i64, cores: u64, every: Span) -> Reservation {
    Reservation::recurring(during(start, end), cpu(cores), every).unwrap()
}

/// Each step's start and value.
fn changes(steps: impl Iterator<Item = (Interval, Resource)>) -> Vec<(i64, Resource)> {
    steps.map(|(step, value)| (step.start().as_millis(), value)).collect()
}

/// The steps of a function that is known tick by tick.
fn steps_of(within: Interval, value: impl Fn(i64) -> Resource) -> Vec<(Interval, Resource)> {
    let mut steps: Vec<(Interval, Resource)> = Vec::new();
    for tick in ticks(within) {
        match steps.last_mut() {
            Some((step, last)) if *last == value(tick) => {
                *step = during(step.start().as_millis(), tick + 1);
            }
            _ => steps.push((during(tick, tick + 1), value(tick))),
        }
    }
    steps
}

/// The longest intervals throughout which `is_free` holds.
fn slots_of(within: Interval, is_free: impl Fn(i64) -> bool) -> Vec<Interval> {
    let steps = steps_of(within, |tick| cpu(is_free(tick).into()));
    steps.into_iter().filter(|(_, free)| !free.is_zero()).map(|(step, _)| step).collect()
}

fn ticks(interval: Interval) -> std::ops::Range<i64> {
    interval.start().as_millis()..interval.end().as_millis()
}
