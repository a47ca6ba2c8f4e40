//! `PeriodicTimeline` against a list of one period's values.

use insta::assert_snapshot;
use proptest::collection::vec;
use proptest::prelude::*;
use rle_plan::{Interval, PeriodicTimeline, Resource, Span, Timeline};

use crate::{at, cpu, during, ms, onward, seeded, steps_of, ticks};

fn interval() -> impl Strategy<Value = Interval> {
    (-40..40_i64, 1..40_i64).prop_map(|(start, length)| during(start, start + length))
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn agrees_with_one_period_of_ticks(
        period in 1..14_i64,
        parts in vec((interval(), 0..3_u64, 0..3_u64), 0..5),
        within in interval(),
        every in 0..30_i64,
    ) {
        let parts: Vec<_> = parts.into_iter().map(|(i, a, b)| (i, Resource::new(a, b))).collect();
        let value = |time: i64| -> Resource {
            let hits = |interval| ticks(interval).filter(move |tick| (tick - time) % period == 0);
            parts.iter().flat_map(|(interval, size)| hits(*interval).map(move |_| size)).sum()
        };
        let mut timeline = Timeline::new();
        for (interval, size) in &parts {
            timeline.add(*interval, size).unwrap();
        }
        let mut folded = PeriodicTimeline::fold(&timeline, ms(period.cast_unsigned())).unwrap();

        let values = || ticks(within).map(value);
        let start = within.start();
        prop_assert_eq!(folded.steps(within).collect::<Vec<_>>(), steps_of(within, value));
        prop_assert_eq!(folded.at(start), value(start.as_millis()));
        prop_assert_eq!(Some(folded.min_in(within)), values().reduce(|a, b| a.each_min(&b)));
        prop_assert_eq!(Some(folded.max_in(within)), values().reduce(|a, b| a.each_max(&b)));
        prop_assert_eq!(
            Some(folded.max_periodic(start, ms(every.cast_unsigned()))),
            (0..period).map(|k| value(start.as_millis() + k * every)).reduce(|a, b| a.each_max(&b))
        );

        let before = folded.clone();
        if folded.remove_wrapping(within, &cpu(2)).is_ok() {
            folded.add_wrapping(within, &cpu(2)).unwrap();
        }
        prop_assert_eq!(&folded, &before);
        for (interval, size) in &parts {
            folded.remove_wrapping(*interval, size).unwrap();
        }
        prop_assert!(folded.is_empty());
    }
}

#[test]
fn a_constant_is_one_step_however_long_the_range() {
    let mut periodic = PeriodicTimeline::new(ms(2)).unwrap();
    periodic.add(during(0, 2), &cpu(1)).unwrap();
    assert_eq!(periodic.steps(Interval::ALL).collect::<Vec<_>>(), [(Interval::ALL, cpu(1))]);
    periodic.remove(during(1, 2), &cpu(1)).unwrap();
    assert_eq!(periodic.steps(onward(i64::MAX - 3)).count(), 3);
    assert_eq!(periodic.at(at(-1)), Resource::ZERO);
}

#[test]
fn refusals_say_why() {
    let mut daily = PeriodicTimeline::default();
    assert_eq!(daily.period(), Span::DAY);
    assert!(PeriodicTimeline::new(Span::MAX).is_err());
    assert_snapshot!(PeriodicTimeline::new(Span::ZERO).unwrap_err(), @"a period must be longer than zero and end within the range of time, and 0s does not");
    assert_snapshot!(daily.add(during(-1, 5), &cpu(1)).unwrap_err(), @"[-1, 5) is not within the period, [0, 86400000)");
    assert_snapshot!(daily.add_wrapping(onward(0), &cpu(1)).unwrap_err(), @"[0, 9223372036854775807) lasts for ever and cannot be folded into a period");
    assert!(daily.is_empty());
}

#[test]
fn periods_before_time_zero_are_in_step() {
    let mut periodic = PeriodicTimeline::new(ms(10)).unwrap();
    periodic.add(during(7, 8), &cpu(1)).unwrap();
    let sampled = |start| periodic.max_periodic(at(start), ms(10)) == cpu(1);
    assert_eq!((-20..0).filter(|&start| sampled(start)).collect::<Vec<_>>(), [-13, -3]);
}

#[test]
fn one_instant_in_use_is_not_empty() {
    let mut daily = PeriodicTimeline::default();
    daily.add(during(5, 6), &cpu(1)).unwrap();
    assert!(!daily.is_empty());
}
