//! The twin of `TimelineWork.java`.

use std::hint::black_box;

use rle_plan::{Interval, PeriodicTimeline, Resource, Span, Time, Timeline};

use super::{Draws, Peers, Row};

const COUNT: usize = 32;
const DAY: u64 = Span::DAY.as_millis();
const SIZE: Resource = Resource::new(4096, 1);

fn interval(start: u64, length: u64) -> Interval {
    Interval::starting(Time::ZERO + Span::from_millis(start), Span::from_millis(length))
        .expect("it is not empty")
}

/// Steps of equal width that fill a day, and intervals of up to eight steps or half a day.
fn draw(steps: u64, short: bool) -> (Timeline, Vec<Interval>) {
    let (mut draws, mut timeline, width) = (Draws::new(), Timeline::new(), DAY / steps);
    for step in 0..steps {
        let value = Resource::new(2 + 2 * draws.below(1000) + step % 2, 1 + draws.below(8));
        timeline.add(interval(step * width, width), &value).expect("the amounts are small");
    }
    let longest = if short { 8 * width } else { DAY / 2 };
    (
        timeline,
        (0..COUNT)
            .map(|_| interval(draws.below(DAY - longest), 2 + draws.below(longest - 2)))
            .collect(),
    )
}

pub(super) fn rows(peers: &mut Peers<'_>) {
    for length in ["long", "short"] {
        let (mut timeline, intervals) = draw(10_000, length == "short");
        let row = |what, operation| Row {
            name: format!("timeline {what}, {length} intervals, 10,000 steps"),
            peer: "hadoop RLESparseResourceAllocation",
            target: 100.0,
            workload: format!("timeline:{operation}-{length}:10000"),
            operations: COUNT,
        };
        peers.row(&row("add and remove", "update"), |verify| {
            intervals.iter().try_fold(0, |checksum, &interval| {
                timeline.add(interval, &SIZE)?;
                let held = if verify { timeline.at(interval.start()).memory() } else { 0 };
                timeline.remove(interval, &SIZE)?;
                Ok(checksum + held)
            })
        });
        peers.row(&row("minimum", "minimum"), |_| {
            Ok(black_box(&intervals)
                .iter()
                .map(|&interval| timeline.min_in(interval).memory())
                .sum())
        });
    }
    periodic(peers);
}

/// A day in quarter hours.
fn periodic(peers: &mut Peers<'_>) {
    let (timeline, intervals) = draw(96, false);
    let mut daily = PeriodicTimeline::fold(&timeline, Span::DAY).expect("the amounts are small");
    let row = |what, operation| Row {
        name: format!("periodic {what}, 96 steps"),
        peer: "hadoop PeriodicRLESparseResourceAllocation",
        target: 20.0,
        workload: format!("periodic:{operation}:96"),
        operations: COUNT,
    };
    peers.row(&row("add and remove", "update"), |verify| {
        intervals.iter().try_fold(0, |checksum, &interval| {
            daily.add(interval, &SIZE)?;
            let held = if verify { daily.at(interval.start()).memory() } else { 0 };
            daily.remove(interval, &SIZE)?;
            Ok(checksum + held)
        })
    });
    peers.row(&row("value at", "at"), |_| {
        Ok(black_box(&intervals)
            .iter()
            .map(|interval| daily.at(interval.start() + Span::WEEK).memory())
            .sum())
    });
    peers.row(&row("unroll a week", "unroll"), |_| {
        let week = |_| daily.steps(black_box(interval(0, 7 * DAY)));
        Ok((0..COUNT)
            .flat_map(week)
            .map(|(step, value)| step.start().as_millis().cast_unsigned() + value.memory())
            .sum())
    });
}
