//! The jobs that waited in the record, as time goes by.

use std::collections::BTreeSet;

use allotter::{Span, Time};

use super::caps::Caps;
use super::overtaking::Overtaken;
use super::record::{Record, RecordedJob};

/// A look takes in so many of the jobs that have waited longest.
const LONGEST_LINE: usize = 64;

/// The times at which to look at a line.
pub(super) fn looks(from: Time, step: Span, until: Time) -> impl Iterator<Item = Time> {
    std::iter::successors(Some(from), move |time| time.checked_add(step))
        .take_while(move |&time| time < until)
}

/// A job joins it once it has been overtaken for the last time, since it may not have been eligible before.
pub(super) struct Line<'a> {
    record: &'a Record,
    caps: &'a Caps,
    /// When each job joins, with its position in the record; the latest first.
    coming: Vec<(Time, usize)>,
    /// By when their wait began.
    waiting: BTreeSet<(Time, usize)>,
    /// The positions of the same jobs, which are in order of their starts.
    leaving: BTreeSet<usize>,
}

/// The first job in line had room, and no cap held it back.
#[derive(Clone, Copy)]
pub(super) struct Stall<'a> {
    pub(super) first: &'a RecordedJob,
    /// Whether the same goes for a job of another user.
    pub(super) is_shared: bool,
}

impl<'a> Line<'a> {
    /// Of the record's jobs at these `positions`.
    pub(super) fn new(
        record: &'a Record,
        caps: &'a Caps,
        overtaken: &[Overtaken],
        positions: impl Iterator<Item = usize>,
    ) -> Self {
        let mut coming: Vec<_> =
            positions.map(|position| (overtaken[position].last, position)).collect();
        coming.retain(|&(joins, position)| {
            joins < record.jobs[position].start && !record.jobs[position].has_conditions
        });
        coming.sort_unstable_by(|one, other| other.cmp(one));
        Self { record, caps, coming, waiting: BTreeSet::new(), leaving: BTreeSet::new() }
    }

    /// `time` is no earlier than in the call before.
    pub(super) fn stall(&mut self, time: Time) -> Option<Stall<'a>> {
        let record = self.record;
        let mut eligible = self.front(time).map(|position| &record.jobs[position]);
        let first = eligible.next().filter(|first| record.had_room(first, time))?;
        let is_other = |job: &RecordedJob| job.user().is_none() || job.user() != first.user();
        Some(Stall {
            first,
            is_shared: eligible.any(|job| is_other(job) && record.had_room(job, time)),
        })
    }

    /// The positions in the record of the first jobs that no cap held back at `time`, which is no earlier than in the call before.
    pub(super) fn front(&mut self, time: Time) -> impl Iterator<Item = usize> {
        let Self { record, caps, coming, waiting, leaving } = self;
        while let Some((_, position)) = coming.pop_if(|&mut (joins, _)| joins <= time) {
            if record.jobs[position].start > time {
                waiting.insert((record.jobs[position].ready, position));
                leaving.insert(position);
            }
        }
        while let Some(&position) =
            leaving.first().filter(|&&position| record.jobs[position].start <= time)
        {
            waiting.remove(&(record.jobs[position].ready, position));
            leaving.pop_first();
        }
        let front = waiting.iter().take(LONGEST_LINE).map(|&(_, position)| position);
        front.filter(move |&position| !caps.bind(&record.jobs[position], None, time, record))
    }
}
