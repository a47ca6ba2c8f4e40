//! Outages: times in which no job started, while the first in line and a job of another user waited beside idle room.

use allotter::{Interval, Ratio, Span};

use super::caps::Caps;
use super::levels;
use super::line::{Line, Stall, looks};
use super::overtaking::Overtaken;
use super::record::{Record, RecordedJob};
use crate::study::inferred::{LostCapacity, Outage};

/// A shorter time with no start is no outage.
const SHORTEST_OUTAGE: Span = Span::HOUR;

/// A time with no start is looked at so often, but no more than so many times.
const LOOK_EVERY: Span = Span::from_mins(10);
const MOST_LOOKS: u64 = 100;

/// Those of the whole machine.
pub(super) fn outages(record: &Record, caps: &Caps, overtaken: &[Overtaken]) -> Vec<Outage> {
    stalls(record, caps, overtaken, 0, &(0..record.jobs.len()).collect::<Vec<_>>())
}

/// Those of a lane alone, as losses of all its capacity.
pub(super) fn of_lanes(
    record: &Record,
    caps: &Caps,
    overtaken: &[Overtaken],
    whole: &[Outage],
) -> Vec<LostCapacity> {
    let mut losses = Vec::new();
    for (number, lane) in record.lanes.iter().enumerate().skip(1) {
        for Outage { during, .. } in stalls(record, caps, overtaken, number, &lane.jobs) {
            let next =
                whole.get(whole.partition_point(|outage| outage.during.end() <= during.start()));
            if next.is_none_or(|outage| outage.during.start() >= during.end()) {
                losses.push(record.loss(number, during, Ratio::ZERO));
            }
        }
    }
    losses
}

/// The times of at least an hour in which the jobs at these `positions` were stalled on their `lane` and none started, while in the replay one does.
fn stalls(
    record: &Record,
    caps: &Caps,
    overtaken: &[Overtaken],
    lane: usize,
    positions: &[usize],
) -> Vec<Outage> {
    let replayed = |job: &RecordedJob| Some(job.ready.saturating_add(job.replayed?));
    let mut replayed: Vec<_> =
        positions.iter().filter_map(|&position| replayed(&record.jobs[position])).collect();
    replayed.sort_unstable();
    let mut waiting = Line::new(record, caps, overtaken, positions.iter().copied());
    let jobs = positions.iter().map(|&position| &record.jobs[position]);
    let first = jobs.clone().map(|job| job.ready).min().unwrap_or_default();
    // Each start, with the latest time that a limit has reached by then. The first gap is from the first arrival.
    let starts = jobs.clone().scan(first, |reach, job| {
        *reach = job.start.saturating_add(job.limit).max(*reach);
        Some((job.start, *reach))
    });
    let mut outages = Vec::new();
    for ((last_start, reach), next) in [(first, first)].into_iter().chain(starts).zip(jobs) {
        let gap = next.start - last_start;
        let first_replayed = replayed.get(replayed.partition_point(|&start| start <= last_start));
        if gap < SHORTEST_OUTAGE || first_replayed.is_none_or(|&start| start >= next.start) {
            continue;
        }
        let step = LOOK_EVERY.max(Span::from_millis(gap.as_millis() / MOST_LOOKS));
        // A line that needs more than was in use on either side of the gap may only have lacked capacity.
        let used = &record.lanes[lane].used;
        let in_service = used.peak(last_start, next.start.saturating_add(SHORTEST_OUTAGE));
        let mut since = None;
        let is_stalled =
            looks(last_start, step, next.start.saturating_sub(SHORTEST_OUTAGE)).any(|time| {
                waiting.stall(time).is_some_and(|Stall { first, is_shared }| {
                    since.get_or_insert(time);
                    is_shared && levels::fits(&first.size, used.at(time), &in_service)
                })
            });
        if let Some(since) = since.filter(|_| is_stalled)
            && let Ok(during) = Interval::new(since, next.start)
        {
            outages.push(Outage {
                during,
                announced: Interval::new(reach.max(since), next.start).ok(),
            });
        }
    }
    outages
}
