//! Series that keep their local time.

mod model;
mod properties;

use insta::assert_snapshot;
use rle_plan::{
    Agent, Interval, LocalInterval, LocalTime, Plan, Reservation, Span, Stage, StagedRequest, Time,
    WallClockError,
};

use crate::allocations::bytes_held;
use crate::cpu;

const NEW_YORK: &str = "America/New_York";

fn new_york(text: &str) -> LocalTime {
    LocalTime::parse(text, NEW_YORK).unwrap()
}

fn an_hour_every(every: Span, first: LocalTime, last: Time) -> Result<Reservation, WallClockError> {
    Reservation::on_wall_clock(&LocalInterval::elapsed(first, Span::HOUR)?, cpu(1), every, last)
}

fn daily(first: &str, last: &str) -> Reservation {
    an_hour_every(Span::DAY, new_york(first), new_york(last).time()).unwrap()
}

fn intervals(reservation: &Reservation) -> Vec<Interval> {
    reservation.occurrences(Interval::ALL).map(|(interval, _)| interval).collect()
}

fn starts_in_utc(reservation: &Reservation) -> String {
    let starts = intervals(reservation).into_iter().map(|one| LocalTime::at(one.start(), "UTC"));
    starts.map(|start| start.unwrap().to_string()).collect::<Vec<_>>().join(", ")
}

#[test]
fn skipped_and_repeated_times_occur_once() {
    assert_snapshot!(starts_in_utc(&daily("2027-03-13 02:30", "2027-03-16")), @"2027-03-13 07:30 UTC, 2027-03-14 07:30 UTC, 2027-03-15 06:30 UTC");
    assert_snapshot!(starts_in_utc(&daily("2027-11-06 01:30", "2027-11-09")), @"2027-11-06 05:30 UTC, 2027-11-07 05:30 UTC, 2027-11-08 06:30 UTC");
}

#[test]
fn a_series_may_start_at_a_skipped_time_or_in_the_second_pass() {
    assert_snapshot!(starts_in_utc(&daily("2027-03-14 02:30", "2027-03-16")), @"2027-03-14 07:30 UTC, 2027-03-15 06:30 UTC");
    assert_snapshot!(starts_in_utc(&daily("2027-11-07T01:30-05:00", "2027-11-09")), @"2027-11-07 06:30 UTC, 2027-11-08 06:30 UTC");
}

#[test]
fn adding_to_a_repeated_time_stays_in_its_pass() {
    let (second_pass, ten) = (new_york("2027-11-07T01:30-05:00"), Span::from_mins(10));
    assert_snapshot!(second_pass.checked_add(ten).unwrap(), @"2027-11-07 01:40 EST");
    assert_snapshot!(new_york("2027-11-07 01:30").checked_add(ten).unwrap(), @"2027-11-07 01:40 EDT");

    let first = LocalInterval::on_the_clock(second_pass, ten).unwrap().extended_by(Span::HOUR);
    let series = Reservation::on_wall_clock(&first, cpu(1), Span::DAY, first.start().time());
    assert_eq!(intervals(&series.unwrap()), [first.interval()]);
}

#[test]
fn a_search_covers_366_days() {
    let series = daily("2027-01-04 09:00", "2027-01-10");
    let onward = Interval::new(series.start(), Time::MAX).unwrap();
    for (days, is_found) in [(366, true), (367, false)] {
        let opens = series.start() + Span::from_hours(24 * days);
        let mut plan = Plan::new(cpu(0));
        plan.set_capacity(Interval::new(opens, Time::MAX).unwrap(), cpu(1)).unwrap();
        assert_eq!(plan.earliest_start(&series, onward), is_found.then_some(opens));
    }
}

#[test]
fn evicted_occurrences_move_along_their_clock() {
    let mut plan = Plan::new(cpu(2));
    // With a weekly series in the plan, the daily one is evicted in runs of a week.
    let last = new_york("2028-01-01").time();
    plan.reserve(an_hour_every(Span::WEEK, new_york("2027-01-04 20:00"), last).unwrap()).unwrap();
    plan.reserve(daily("2027-01-04 09:00", "2028-01-01")).unwrap();
    let spring = Interval::new(new_york("2027-02-01").time(), new_york("2027-04-01").time());
    let evictions = plan.replan(spring.unwrap(), cpu(0)).unwrap();

    let moved = evictions[0].lost().starting_at(new_york("2027-10-01 10:00").time()).unwrap();
    assert_eq!(intervals(&moved), intervals(&daily("2027-10-01 10:00", "2027-11-29")));
}

#[test]
fn a_staged_request_may_be_ended_sooner() {
    let window = LocalInterval::elapsed(new_york("2027-03-12 09:00"), Span::HOUR).unwrap();
    let (stage, last) = ([Stage::new(cpu(1), Span::HOUR)], new_york("2028-01-01").time());
    let request = StagedRequest::on_wall_clock(&window, stage, Span::DAY, last).unwrap();
    let until = |last| {
        Agent::Earliest.propose(&Plan::new(cpu(1)), &request.clone().until(new_york(last).time()))
    };
    let expected = intervals(&daily("2027-03-12 09:00", "2027-03-17"));
    assert_eq!(intervals(until("2027-03-17").unwrap().reservation()), expected);
    assert!(until("2027-03-12").is_err());
}

#[test]
fn only_a_steady_clock_allows_an_endless_series() {
    let endless = |zone| an_hour_every(Span::DAY, LocalTime::parse("2027-01-01", zone)?, Time::MAX);
    let tokyo = endless("Asia/Tokyo").unwrap();
    assert_eq!((tokyo.zone(), tokyo.end()), (Some("Asia/Tokyo"), Time::MAX));
    assert_eq!(tokyo.starting_at(tokyo.start() + Span::HOUR).unwrap().end(), Time::MAX);
    assert_snapshot!(endless(NEW_YORK).unwrap_err(), @"the clock in America/New_York changes more than 4096 times before the series ends");
}

#[test]
fn refusals() {
    let parse = |text| LocalTime::parse(text, NEW_YORK).unwrap_err().to_string();
    let first = new_york("2027-01-01");
    let series = |every, last| an_hour_every(every, first.clone(), last).unwrap_err().to_string();
    let messages = [
        LocalTime::parse("2027-01-01", "Mars/Olympus").unwrap_err().to_string(),
        LocalTime::at(Time::MAX, "UTC").unwrap_err().to_string(),
        parse("2027-02-30"),
        parse("2027-01-01 00:00:00.0001"),
        parse("9999-01-01"),
        LocalInterval::elapsed(first.clone(), Span::ZERO).unwrap_err().to_string(),
        LocalInterval::on_the_clock(first.clone(), Span::MAX).unwrap_err().to_string(),
        series(Span::from_hours(36), first.time()),
        series(Span::ZERO, first.time()),
        series(Span::DAY, Time::ZERO),
        daily("2027-01-01", "2028-01-01").starting_at(Time::MIN).unwrap_err().to_string(),
    ];
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn extreme_periods_and_ends_do_not_panic() {
    let longest = Span::DAY.checked_mul(u64::MAX / Span::DAY.as_millis()).unwrap();
    for zone in ["UTC", NEW_YORK] {
        for first in ["0001-01-02", "2027-03-14 02:30", "9998-12-30"] {
            let first = LocalTime::parse(first, zone).unwrap();
            for every in [Span::DAY, Span::from_hours(24 << 20), longest] {
                for last in [first.time(), Time::MAX - Span::HOUR, Time::MAX] {
                    let Ok(series) = an_hour_every(every, first.clone(), last) else { continue };
                    assert_eq!(series.start(), first.time());
                    for start in [Time::MIN, Time::ZERO, first.time() + Span::DAY, Time::MAX] {
                        assert!(
                            series.starting_at(start).ok().is_none_or(|it| it.start() == start)
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn a_series_costs_memory_for_its_clock_changes() {
    let holding = |every| {
        let (first, last) = (new_york("2027-01-04 09:00"), new_york("2037-01-01").time());
        bytes_held(|| {
            let mut plan = Plan::new(cpu(100));
            for minute in 0..100 {
                let first = first.checked_add(Span::from_mins(minute)).unwrap();
                plan.reserve(an_hour_every(every, first, last).unwrap()).unwrap();
            }
            plan
        })
    };
    // Ten years have 20 clock changes, and 3,650 days.
    let (daily, weekly) = (holding(Span::DAY), holding(Span::WEEK));
    assert!(daily <= 100 * 20 * 400 && daily <= weekly * 11 / 10, "{daily} and {weekly} bytes");
}

#[cfg(feature = "serde")]
#[test]
fn the_stored_form_has_the_rule_and_the_instants() {
    let stored = include_str!("series.json").trim_end();
    let series = daily("2027-03-12 02:30", "2027-03-17");
    assert_eq!(serde_json::to_string(&series).unwrap(), stored);
    assert_eq!(serde_json::from_str::<Reservation>(stored).unwrap(), series);

    let fault = |from: &str, to: &str| {
        assert!(stored.contains(from));
        let error = serde_json::from_str::<Reservation>(&stored.replacen(from, to, 1)).unwrap_err();
        error.to_string().split(" at line").next().unwrap().to_owned()
    };
    assert_snapshot!(fault("New_York", "Atlantis"), @r#"unknown time zone "America/Atlantis"; use an IANA name such as America/New_York"#);
    assert_snapshot!(fault(":9000000,", ":86400000,"), @"the time of day, 1d, is a day or more");
    assert_snapshot!(fault(":86400000}", ":604800000}"), @"one reservation has periods of both 7d and 1d");
    assert_snapshot!(fault(r#""once":[]"#, r#""once":[{"start":0,"end":1,"size":[]}]"#), @"a reservation has occurrences both on and off its wall clock");
}
