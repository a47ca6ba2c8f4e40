//! Holds: a job was not eligible while later ones, no smaller and no shorter, overtook it.
//!
//! On a full machine that may as well be another user's priority, which more nodes would make up for. So it counts as a hold only if
//! there was room for both jobs, or if they are of one user.

use allotter::{Span, Time};
use hashbrown::HashMap;

use super::caps::Caps;
use super::record::{Record, RecordedJob};

/// Of the starts during a job's wait, so many of the last are all looked at. Earlier ones are sampled, ever more thinly.
const LOOKED_AT: usize = 128;

/// When a job was last overtaken; both are the start of its wait if it never was.
#[derive(Debug, Clone, Copy)]
pub(super) struct Overtaken {
    /// For any reason.
    pub(super) last: Time,
    /// With no cap or priority to account for it.
    unexplained: Time,
}

/// In the order of the record's jobs.
pub(super) fn overtaken(record: &Record, caps: &Caps) -> Vec<Overtaken> {
    let of = |(position, job): (usize, &RecordedJob)| {
        let mut found = Overtaken { last: job.ready, unexplained: job.ready };
        let distances = std::iter::successors(Some(1), |&back| Some(back + 1 + back / LOOKED_AT));
        let earlier = distances.map_while(|back| record.jobs.get(position.checked_sub(back)?));
        for other in earlier.take_while(|other| other.start > job.ready) {
            if !overtakes(other, job) {
                continue;
            }
            found.last = found.last.max(other.start);
            let is_same_user = job.user().is_some() && job.user() == other.user();
            if (is_same_user || record.had_ample_room(job, other.start))
                && !caps.bind(job, other.start, record)
            {
                found.unexplained = other.start;
                break;
            }
        }
        found
    };
    record.jobs.iter().enumerate().map(of).collect()
}

/// The holds, by line, of the jobs that start in the replay before they were last overtaken.
pub(super) fn holds(record: &Record, overtaken: &[Overtaken]) -> HashMap<u64, Span> {
    let hold = |(job, overtaken): (&RecordedJob, &Overtaken)| {
        let hold = overtaken.unexplained - job.ready;
        (!job.has_conditions && job.replayed? < hold).then_some((job.line, hold))
    };
    record.jobs.iter().zip(overtaken).filter_map(hold).collect()
}

fn overtakes(later: &RecordedJob, job: &RecordedJob) -> bool {
    later.ready > job.ready
        && later.start < job.start
        && later.limit >= job.limit
        && later.lane == job.lane
        && later.size.iter().zip(&job.size).all(|(own, other)| own >= other)
        && !later.has_conditions
}
