//! The twin of `TimelineWork.java`.

use std::hint::black_box;

use anyhow::Result;
use rle_plan::{Interval, PeriodicTimeline, Resource, Span, Timeline};

use super::interval;
use crate::mix::Draws;
use crate::{Side, Suite, jvm};

const COUNT: usize = 32;
const DAY: u64 = Span::DAY.as_millis();
const SIZE: Resource = Resource::new(4096, 1);

pub(super) fn rows(suite: &mut Suite) {
    let mut row = |name: &str, target, workload: &'static str, ours: fn() -> Result<Side>| {
        let peer = if name.starts_with("periodic") {
            "hadoop periodic RLE allocation"
        } else {
            "hadoop RLE allocation"
        };
        suite.row(name, peer, target, move || Ok([ours()?, jvm::side(COUNT, workload)?]));
    };
    row("timeline update, short, 10,000 steps", 1000.0, "timeline:update-short:10000", || {
        update(true)
    });
    row("timeline update, long, 10,000 steps", 1000.0, "timeline:update-long:10000", || {
        update(false)
    });
    row("timeline minimum, short, 10,000 steps", 5.0, "timeline:minimum-short:10000", || {
        minimum(true)
    });
    row("timeline minimum, long, 10,000 steps", 1000.0, "timeline:minimum-long:10000", || {
        minimum(false)
    });
    row("periodic update, 96 steps", 20.0, "periodic:update:96", update_daily);
    row("periodic value at, 96 steps", 5.0, "periodic:at:96", daily_value);
    row("periodic unroll a week, 96 steps", 20.0, "periodic:unroll:96", unroll);
}

/// Steps of equal width that fill a day, and intervals of up to eight steps or half a day.
fn draw(steps: u64, is_short: bool) -> Result<(Timeline, Vec<Interval>)> {
    let (mut draws, mut timeline, width) = (Draws::new(), Timeline::new(), DAY / steps);
    for step in 0..steps {
        let value = Resource::new(2 + 2 * draws.below(1000) + step % 2, 1 + draws.below(8));
        timeline.add(interval(step * width, width)?, &value)?;
    }
    let longest = if is_short { 8 * width } else { DAY / 2 };
    let intervals =
        (0..COUNT).map(|_| interval(draws.below(DAY - longest), 2 + draws.below(longest - 2)));
    Ok((timeline, intervals.collect::<Result<_>>()?))
}

/// A day in quarter hours.
fn draw_daily() -> Result<(PeriodicTimeline, Vec<Interval>)> {
    let (timeline, intervals) = draw(96, false)?;
    Ok((PeriodicTimeline::fold(&timeline, Span::DAY)?, intervals))
}

fn update(is_short: bool) -> Result<Side> {
    let (mut timeline, intervals) = draw(10_000, is_short)?;
    Side::batch(COUNT, move |verify| {
        intervals.iter().try_fold(0, |checksum, &interval| {
            timeline.add(interval, &SIZE)?;
            let held = if verify { timeline.at(interval.start()).memory() } else { 0 };
            timeline.remove(interval, &SIZE)?;
            Ok(checksum + held)
        })
    })
}

fn minimum(is_short: bool) -> Result<Side> {
    let (timeline, intervals) = draw(10_000, is_short)?;
    Side::batch(COUNT, move |_| {
        Ok(black_box(&intervals).iter().map(|&interval| timeline.min_in(interval).memory()).sum())
    })
}

fn update_daily() -> Result<Side> {
    let (mut daily, intervals) = draw_daily()?;
    Side::batch(COUNT, move |verify| {
        intervals.iter().try_fold(0, |checksum, &interval| {
            daily.add(interval, &SIZE)?;
            let held = if verify { daily.at(interval.start()).memory() } else { 0 };
            daily.remove(interval, &SIZE)?;
            Ok(checksum + held)
        })
    })
}

fn daily_value() -> Result<Side> {
    let (daily, intervals) = draw_daily()?;
    Side::batch(COUNT, move |_| {
        let times = black_box(&intervals).iter().map(|interval| interval.start() + Span::WEEK);
        Ok(times.map(|time| daily.at(time).memory()).sum())
    })
}

fn unroll() -> Result<Side> {
    let ((daily, _), week) = (draw_daily()?, interval(0, 7 * DAY)?);
    Side::batch(COUNT, move |_| {
        let steps = (0..COUNT).flat_map(|_| daily.steps(black_box(week)));
        Ok(steps
            .map(|(step, value)| step.start().as_millis().cast_unsigned() + value.memory())
            .sum())
    })
}
