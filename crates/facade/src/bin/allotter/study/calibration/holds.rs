//! Holds: for how long each job was not eligible.

use allotter::{Span, Time};
use hashbrown::HashMap;

use super::caps::Caps;
use super::line::{Line, looks};
use super::overtaking::Overtaken;
use super::record::{Record, RecordedJob};

/// The line is looked at so often, but no more often than jobs start on average.
const LOOK_EVERY: Span = Span::HOUR;

/// Until each job was last overtaken.
pub(super) fn while_overtaken(record: &Record, overtaken: &[Overtaken]) -> HashMap<u64, Span> {
    holds(record, overtaken.iter().map(|own| own.unexplained))
}

/// Until each job was last seen at the front of the line beside idle room. That is weaker evidence: the room may have been in
/// pieces, out of service, or under a limit. So it does not count for a user who is known to have a cap on size.
pub(super) fn while_beside_room(
    record: &Record,
    caps: &Caps,
    overtaken: &[Overtaken],
) -> HashMap<u64, Span> {
    let mut eligible: Vec<_> = record.jobs.iter().map(|job| job.ready).collect();
    let Some((&first, last)) = eligible.iter().min().zip(record.jobs.last()) else {
        return HashMap::new();
    };
    let mean_gap = Span::from_millis((last.start - first).as_millis() / record.jobs.len() as u64);
    let mut waiting = Line::new(record, caps, overtaken, 0..record.jobs.len());
    for time in looks(first, LOOK_EVERY.max(mean_gap), last.start) {
        // Those behind a job that lacks room may be waiting for that one's turn.
        let has_room = |&position: &usize| record.had_room(&record.jobs[position], time);
        for position in waiting.front(time).take_while(has_room) {
            if !caps.has_one_on_size(&record.jobs[position]) {
                eligible[position] = time;
            }
        }
    }
    holds(record, eligible.into_iter())
}

/// By line, for the jobs that start in the replay before they were `eligible`.
fn holds(record: &Record, eligible: impl Iterator<Item = Time>) -> HashMap<u64, Span> {
    let hold = |(job, eligible): (&RecordedJob, Time)| {
        let hold = eligible - job.ready;
        (!job.has_conditions && job.replayed? < hold).then_some((job.line, hold))
    };
    record.jobs.iter().zip(eligible).filter_map(hold).collect()
}
