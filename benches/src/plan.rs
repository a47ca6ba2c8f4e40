//! How admission to a `Plan` scales with what it holds.
//!
//! A plan has one one-off booking an hour, and one new series every hundred hours, so a tenth of
//! each at equal density is a tenth of the time.

use anyhow::{Context, Result, ensure};
use rle_plan::{
    Cap, Interval, Kind, LocalInterval, LocalTime, Plan, Reservation, Resource, Span, Time,
};

use crate::mix::mix;
use crate::{Side, Suite};

const MINUTES_IN_A_WEEK: u64 = 7 * 24 * 60;

#[derive(Clone, Copy)]
enum Room {
    /// Series never end, and capacity is twice the peak.
    Ample,
    /// Series last eight weeks, and capacity is just enough for the peak and one more booking. A bound
    /// on all series together then settles few checks.
    Tight,
}

pub(crate) fn rows(suite: &mut Suite) {
    for (label, room) in [("ample", Room::Ample), ("tight", Room::Tight)] {
        for (what, every, most) in [("one hour", None, 3.0), ("a series", Some(Span::DAY), 12.0)] {
            let name = format!("plan admits {what}, {label} room, 101,000 held");
            let sides = move || Ok([admit(room, every, 100_000)?, admit(room, every, 10_000)?]);
            suite.row(&name, "self, a tenth", 1.0 / most, sides).headline_if(label == "tight");
        }
    }
    let sides = || Ok([check_a_year(Span::SECOND)?, check_a_year(Span::HOUR)?]);
    suite.row(
        "plan checks a year beside a series each second",
        "self, each hour",
        1.0 / 3.0,
        sides,
    );
    for (label, percent) in [("loose", 1000), ("binding", 80)] {
        let name = format!("plan fills with 1,000 series, {label} caps");
        let sides = move || Ok([fill_under_caps(1000, percent)?, fill_under_caps(100, percent)?]);
        suite.row(&name, "self, a tenth", 1.0 / 15.0, sides).headline_if(label == "binding");
    }
}

/// Checks one long booking among periods far apart. A daily series has ended, so a bound on them all settles nothing.
fn check_a_year(shortest: Span) -> Result<Side> {
    let day = |days: u32| Time::ZERO + Span::from_hours(24 * days);
    let cores = |count| Resource::new(0, count);
    let series = |count, every: Span| -> Result<_> {
        let half = Interval::starting(Time::ZERO, Span::from_millis(every.as_millis() / 2))?;
        Ok(Reservation::recurring(half, cores(count), every)?)
    };
    let mut plan = Plan::new(cores(10));
    for held in [series(1, shortest)?, series(1, Span::WEEK)?, series(6, Span::DAY)?.until(day(7))?]
    {
        plan.reserve(held)?;
    }
    for start in (0..365).step_by(5).map(day) {
        plan.reserve(Reservation::once(Interval::starting(start, Span::HOUR)?, cores(1)))?;
    }
    let year = Reservation::once(Interval::new(day(10), day(375))?, cores(5));
    Ok(Side::short(move || Ok(plan.propose(year.clone())?)))
}

/// Offers a plan `count` weekly series of ten years in New York, from ten owners. Each may hold
/// `percent` of what it asks for, on average over a week.
fn fill_under_caps(count: u64, percent: u64) -> Result<Side> {
    const OWNERS: u64 = 10;
    // An hour a week of this is 100 on average.
    let size = Resource::new(0, 168 * 100);
    let first = LocalTime::parse("2027-01-04", "America/New_York")?;
    let last = LocalTime::parse("2037-01-04", "America/New_York")?.time();
    let cap = Cap::average(Kind::CPU, count / OWNERS * percent, Span::WEEK);
    Ok(Side::long(move || {
        let mut plan = Plan::new(Resource::new(0, u64::MAX));
        (0..OWNERS).try_for_each(|owner| plan.set_caps(&owner.to_string(), [cap]))?;
        let mut refused = 0;
        for index in 0..count {
            let start =
                first.checked_add(Span::from_mins(mix(index, MINUTES_IN_A_WEEK).try_into()?));
            let hour = LocalInterval::elapsed(start.context("it is out of range")?, Span::HOUR)?;
            let series = Reservation::on_wall_clock(&hour, size.clone(), Span::WEEK, last)?;
            refused +=
                u64::from(plan.reserve(series.with_owner((index % OWNERS).to_string())).is_err());
        }
        ensure!((refused > 0) == (percent < 100), "{refused} series were refused");
        Ok(plan)
    }))
}

/// Admits a booking and cancels it again. A series starts in the first week and never ends.
fn admit(room: Room, every: Option<Span>, one_offs: u64) -> Result<Side> {
    let mut plan = filled(room, one_offs)?;
    let minutes = if every.is_some() { MINUTES_IN_A_WEEK } else { 60 * one_offs };
    let bookings = (0..4096).map(|index| booking(mix(index << 32, minutes), every));
    let bookings: Vec<_> = bookings.collect::<Result<_>>()?;
    let mut next = 0;
    Ok(Side::short(move || {
        next = (next + 1) % bookings.len();
        let id = plan.reserve(bookings[next].clone())?;
        plan.cancel(id).context("the booking has gone")
    }))
}

fn filled(room: Room, one_offs: u64) -> Result<Plan> {
    let unlimited = Resource::new(1 << 40, 1 << 30);
    let mut plan = Plan::new(unlimited.clone());
    for index in 0..one_offs {
        plan.reserve(booking(mix(index, 60 * one_offs), None)?)?;
    }
    for index in 0..one_offs / 100 {
        let every = if index % 2 == 0 { Span::DAY } else { Span::WEEK };
        let series = booking(mix(one_offs + index, 60 * one_offs), Some(every))?;
        let last = match room {
            Room::Ample => Time::MAX,
            Room::Tight => series.start() + Span::from_hours(8 * 7 * 24),
        };
        plan.reserve(series.until(last)?)?;
    }
    let peak = unlimited - plan.available_in(Interval::ALL);
    let capacity = match room {
        Room::Ample => &peak + &peak,
        Room::Tight => peak + size(),
    };
    plan.set_capacity(Interval::ALL, capacity)?;
    Ok(plan)
}

fn size() -> Resource {
    Resource::new(1024, 1)
}

fn booking(minute: u64, every: Option<Span>) -> Result<Reservation> {
    let hour = Interval::starting(Time::ZERO + Span::from_mins(minute.try_into()?), Span::HOUR)?;
    Ok(match every {
        Some(every) => Reservation::recurring(hour, size(), every)?,
        None => Reservation::once(hour, size()),
    })
}
