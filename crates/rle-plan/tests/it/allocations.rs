//! What timelines and plans cost in memory.

use std::hint::black_box;

use allocation_counter::measure;
use rle_plan::{Interval, PeriodicTimeline, Plan, Reservation, Resource, Span, Timeline};

use crate::{at, both, cpu, during, ms, series};

pub(crate) fn bytes_held<T>(build: impl FnOnce() -> T) -> i64 {
    let mut kept = None;
    measure(|| kept = Some(build())).bytes_current
}

/// Two steps for each of `starts`.
fn pulses(starts: impl Iterator<Item = i64>, size: &Resource) -> Timeline {
    let mut timeline = Timeline::new();
    for start in starts {
        timeline.add(during(2 * start, 2 * start + 1), size).unwrap();
    }
    timeline
}

#[test]
fn a_million_steps_of_two_types_take_at_most_48_bytes_each() {
    // Adding in order leaves every node half full, which is the most nodes that adding can make.
    let bytes = bytes_held(|| pulses(0..500_000, &both(1)));
    assert!(bytes <= 48 * 1_000_000, "{bytes} bytes");
}

#[test]
fn removed_steps_give_their_memory_back() {
    let bytes = bytes_held(|| {
        let scattered = (0..20_000).map(|index| index * 7919 % 20_000);
        let mut timeline = pulses(scattered.clone(), &both(1));
        for start in scattered.skip(5000) {
            timeline.remove(during(2 * start, 2 * start + 1), &both(1)).unwrap();
        }
        timeline
    });
    assert!(bytes <= 48 * 10_000, "{bytes} bytes");
}

#[test]
fn queries_do_not_allocate() {
    for size in [both(1), Resource::from_amounts([1; 4])] {
        let timeline = pulses(0..2000, &size);
        let periodic = PeriodicTimeline::fold(&timeline, ms(1000)).unwrap();
        let within = during(5, 3500);
        let counted = measure(|| {
            black_box((timeline.at(at(7)), timeline.min_in(within), timeline.max_in(within)));
            black_box((timeline.first_used(), timeline.used_until(), timeline.is_empty()));
            black_box((timeline.steps(within).count(), timeline.max_periodic(at(1), ms(2))));
            black_box(timeline.earliest_fit(&size, &size, ms(2), within));
            black_box(timeline.latest_fit(&size, &size, ms(2), within));
            black_box((periodic.at(at(7)), periodic.min_in(within), periodic.max_in(within)));
            black_box((periodic.steps(within).count(), periodic.max_periodic(at(1), ms(2))));
        });
        assert_eq!(counted.count_total, 0);
    }
}

#[test]
fn a_series_costs_the_same_however_often_it_occurs() {
    let holding = |last| {
        bytes_held(|| {
            let hour = Interval::starting(at(0), Span::HOUR).unwrap();
            let series = Reservation::recurring(hour, cpu(1), Span::DAY).unwrap();
            let mut plan = Plan::new(cpu(1));
            plan.reserve(series.until(last).unwrap()).unwrap();
            plan
        })
    };
    assert_eq!(holding(at(i64::MAX)), holding(at(0) + Span::DAY));
}

#[test]
fn cancelled_series_leave_nothing_behind() {
    let after = |pairs| {
        bytes_held(|| {
            let mut plan = Plan::new(cpu(2));
            for start in 0..pairs {
                let twin = series(start, start + 1, 1, ms(10));
                for id in [twin.clone(), twin].map(|twin| plan.reserve(twin).unwrap()) {
                    plan.cancel(id);
                }
            }
            plan
        })
    };
    assert_eq!(after(100), after(1));
}
