//! Changes of capacity, and what they evict.

use insta::assert_snapshot;
use rle_plan::{Plan, Span, Timeline};

use crate::{DAY, HOUR, WEEK, at, cpu, during, ms, once, onward, series};

#[test]
fn capacity_may_be_as_much_as_a_timeline_holds() {
    let mut plan = Plan::new(cpu(1));
    plan.set_capacity(onward(0), cpu(Timeline::MAX_AMOUNT)).unwrap();
    assert_eq!(plan.available_in(onward(0)), cpu(Timeline::MAX_AMOUNT));
}

#[test]
fn losing_capacity_for_ever_evicts_only_the_days_that_clash() {
    let mut plan = Plan::new(cpu(8));
    plan.reserve(series(0, HOUR, 4, Span::WEEK)).unwrap();
    let daily = plan.reserve(series(0, HOUR, 4, Span::DAY)).unwrap();
    assert_snapshot!(plan.set_capacity(onward(DAY), cpu(6)).unwrap_err(), @"8 of cpu is reserved at time 604800000, more than the new capacity of 6; in the way: #1, #2");

    let evictions = plan.replan(onward(DAY), cpu(6)).unwrap();
    let [eviction] = &evictions[..] else { panic!("{evictions:?}") };
    assert_eq!((eviction.id(), eviction.is_cancelled()), (daily, false));
    assert_eq!(eviction.lost(), &series(WEEK, WEEK + HOUR, 4, Span::WEEK));
    assert_eq!(plan.occurrences(daily, during(5000 * WEEK, 5001 * WEEK)).count(), 6);
}

#[test]
fn losing_capacity_for_a_while_books_each_kept_day_once() {
    let mut plan = Plan::new(cpu(8));
    plan.reserve(series(0, HOUR, 4, Span::WEEK)).unwrap();
    let daily = plan.reserve(series(0, HOUR, 4, Span::DAY)).unwrap();
    plan.replan(during(DAY, 17 * DAY), cpu(6)).unwrap();
    assert_eq!(plan.occurrences(daily, during(0, 4 * WEEK)).count(), 26);
    let left = [14, 15, 16, 17, 21].map(|day| plan.available_in(during(day * DAY, day * DAY + 1)));
    assert_eq!(left, [2, 2, 2, 4, 0].map(cpu));
}

#[test]
fn an_occurrence_stays_if_capacity_returns_before_its_clash() {
    let mut plan = Plan::new(cpu(2));
    plan.reserve(series(5, 6, 1, ms(20))).unwrap();
    plan.reserve(series(0, 10, 1, ms(20))).unwrap();
    // The two meet at 5, 25 and 45.
    let evictions = plan.replan(during(0, 43), cpu(1)).unwrap();
    assert_eq!(evictions[0].lost(), &series(0, 10, 1, ms(20)).until(at(20)).unwrap());
}

#[test]
fn a_reservation_that_keeps_only_its_forgotten_past_is_cancelled() {
    let mut plan = Plan::new(cpu(1));
    let id = plan.reserve(series(0, 10, 1, ms(20)).until(at(20)).unwrap()).unwrap();
    plan.forget_before(at(10));
    let evictions = plan.replan(during(20, 30), cpu(0)).unwrap();
    assert_eq!((evictions[0].lost(), evictions[0].is_cancelled()), (&once(20, 30, 1), true));
    assert_eq!(plan.get(id), None);
}
