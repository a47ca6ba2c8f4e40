//! Lost capacity: periods in which use stayed well below the size of some nodes, while jobs of two users waited beside the rest.

use allotter::{Interval, Ratio, Span, Time};

use super::caps::Caps;
use super::holds::Overtaken;
use super::levels;
use super::line::{Line, Stall, looks};
use super::record::{Lane, Record};
use crate::study::inferred::{LostCapacity, Measure};

/// Each period is looked at so many times, and so many of the looks must find its line stalled.
const LOOKS: u64 = 12;
const LEAST_STALLED_LOOKS: usize = 4;

/// Nodes that had this share in use at their peak were all in service.
const WHOLE: Ratio = Ratio::percent(90);

/// How much a loss must be borne out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence {
    /// Over 12 hours, the first in line needed more than was ever in use.
    Firm,
    /// Over 3 hours, the first in line had room. The shape of that room, or a limit, may as well have kept it out.
    Weak,
}

/// Only periods in which some job started count, as the others are outages.
pub(super) fn lost_capacity(
    record: &Record,
    caps: &Caps,
    overtaken: &[Overtaken],
    evidence: Evidence,
) -> Vec<LostCapacity> {
    let period = Span::from_hours(if evidence == Evidence::Firm { 12 } else { 3 });
    let length = period.as_millis().cast_signed();
    let mut by_lane = vec![Vec::new(); record.lanes.len()];
    record.jobs.iter().enumerate().for_each(|(position, job)| by_lane[job.lane].push(position));
    let mut losses = Vec::new();
    for (number, (lane, positions)) in record.lanes.iter().zip(by_lane).enumerate() {
        let starts = positions.iter().map(|&position| record.jobs[position].start.as_millis());
        let mut starts: Vec<_> = starts.map(|start| start.div_euclid(length) * length).collect();
        starts.dedup();
        let mut line = Line::new(record, caps, overtaken, positions.into_iter());
        let loss = |start| {
            let during = Interval::starting(Time::from_millis(start), period).ok()?;
            let left = share_in_use(lane, during, &mut line, evidence)?;
            Some(LostCapacity { during, left, nodes: number, partition: lane.partition.clone() })
        };
        losses.extend(starts.into_iter().filter_map(loss));
    }
    losses
}

/// The share of `lane` that jobs used at their peak `during` a period, if its `line` was stalled for want of the rest.
fn share_in_use(
    lane: &Lane,
    during: Interval,
    line: &mut Line<'_>,
    evidence: Evidence,
) -> Option<Ratio> {
    let peak = lane.used.peak(during.start(), during.end());
    let share =
        |measure: Measure| Ratio::new(peak[measure as usize], lane.capacity[measure as usize]);
    let used = share(Measure::Cpus).max(share(Measure::Gpus)).filter(|&used| used < WHOLE)?;
    let step = Span::from_millis((during.end() - during.start()).as_millis() / LOOKS);
    let stalled = looks(during.start(), step, during.end()).filter(|&time| {
        line.stall(time).is_some_and(|Stall { first, is_shared }| {
            is_shared
                && (evidence == Evidence::Weak
                    || !levels::fits(&first.size, lane.used.at(time), &peak))
        })
    });
    (stalled.count() >= LEAST_STALLED_LOOKS).then_some(used)
}
