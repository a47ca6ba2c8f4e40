//! Lost capacity: periods in which use stayed well below the size of some nodes, while jobs of two users waited for the rest.

use allotter::{Interval, Ratio, Span, Time};

use super::caps::Caps;
use super::levels;
use super::line::{Line, Stall, looks};
use super::overtaking::Overtaken;
use super::record::{Lane, Record};
use crate::study::inferred::{LostCapacity, Measure};

const PERIOD: Span = Span::from_hours(12);

/// Each period is looked at so many times, and so many of the looks must find its line stalled.
const LOOKS: u64 = 12;
const LEAST_STALLED_LOOKS: usize = 4;

/// Nodes that had this share in use at their peak were all in service.
const WHOLE: Ratio = Ratio::percent(90);

/// Only periods in which some job started count, as the others are outages.
pub(super) fn lost_capacity(
    record: &Record,
    caps: &Caps,
    overtaken: &[Overtaken],
) -> Vec<LostCapacity> {
    let length = PERIOD.as_millis().cast_signed();
    let mut losses = Vec::new();
    for (number, lane) in record.lanes.iter().enumerate() {
        let starts = lane.jobs.iter().map(|&position| record.jobs[position].start.as_millis());
        let mut starts: Vec<_> = starts.map(|start| start.div_euclid(length) * length).collect();
        starts.dedup();
        let mut waiting = Line::new(record, caps, overtaken, lane.jobs.iter().copied());
        let loss = |start| {
            let during = Interval::starting(Time::from_millis(start), PERIOD).ok()?;
            let left = share_in_use(lane, during, &mut waiting)?;
            Some(record.loss(number, during, left))
        };
        losses.extend(starts.into_iter().filter_map(loss));
    }
    losses
}

/// The share of `lane` that jobs used at their peak `during` a period, if its `waiting` line was stalled for want of the rest.
fn share_in_use(lane: &Lane, during: Interval, waiting: &mut Line<'_>) -> Option<Ratio> {
    let peak = lane.used.peak(during.start(), during.end());
    let share =
        |measure: Measure| Ratio::new(peak[measure as usize], lane.capacity[measure as usize]);
    let used = share(Measure::Cpus).max(share(Measure::Gpus)).filter(|&used| used < WHOLE)?;
    let step = Span::from_millis(PERIOD.as_millis() / LOOKS);
    let stalled = looks(during.start(), step, during.end()).filter(|&time| {
        waiting.stall(time).is_some_and(|Stall { first, is_shared }| {
            is_shared && !levels::fits(&first.size, lane.used.at(time), &peak)
        })
    });
    (stalled.count() >= LEAST_STALLED_LOOKS).then_some(used)
}
