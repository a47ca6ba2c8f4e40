//! Outages: times in which no job started, while the first in line and a job of another user waited beside idle room.

use allotter::{Interval, Span, Time};

use super::caps::Caps;
use super::holds::Overtaken;
use super::levels;
use super::line::{Line, Stall, looks};
use super::record::{Record, RecordedJob};
use crate::study::inferred::Outage;

/// A shorter time with no start is no outage.
const SHORTEST_OUTAGE: Span = Span::HOUR;

/// A time with no start is looked at so often, but no more than so many times.
const LOOK_EVERY: Span = Span::from_mins(10);
const MOST_LOOKS: u64 = 100;

/// The times of at least an hour in which the line was stalled and nothing started, and in which the replay starts something.
pub(super) fn outages(record: &Record, caps: &Caps, overtaken: &[Overtaken]) -> Vec<Outage> {
    let replayed = |job: &RecordedJob| Some(job.ready.saturating_add(job.replayed?));
    let mut replayed: Vec<_> = record.jobs.iter().filter_map(replayed).collect();
    replayed.sort_unstable();
    let (mut line, mut reach, mut outages) =
        (Line::new(record, caps, overtaken, 0..record.jobs.len()), Time::MIN, Vec::new());
    for [last, next] in record.jobs.array_windows() {
        reach = reach.max(last.start.saturating_add(last.limit));
        let gap = next.start - last.start;
        let first_replayed = replayed.get(replayed.partition_point(|&start| start <= last.start));
        if gap < SHORTEST_OUTAGE || first_replayed.is_none_or(|&start| start >= next.start) {
            continue;
        }
        let step = LOOK_EVERY.max(Span::from_millis(gap.as_millis() / MOST_LOOKS));
        // A line that needs more than was in use on either side of the gap may only have lacked capacity.
        let used = &record.lanes[0].used;
        let in_service = used.peak(last.start, next.start.saturating_add(SHORTEST_OUTAGE));
        let mut since = None;
        let is_stalled =
            looks(last.start, step, next.start.saturating_sub(SHORTEST_OUTAGE)).any(|time| {
                line.stall(time).is_some_and(|Stall { first, is_shared }| {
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
