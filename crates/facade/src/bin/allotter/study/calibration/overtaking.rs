//! When each job was overtaken by a later one that was no smaller and no shorter, which shows that it was not eligible then.
//!
//! On a full machine that may as well be another user's priority, which more nodes would make up for. So it goes unexplained only if
//! there was room for both jobs, or if they are of one user.

use allotter::Time;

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
    pub(super) unexplained: Time,
}

/// In the order of the record's jobs.
pub(super) fn overtaken(record: &Record, caps: &Caps) -> Vec<Overtaken> {
    let elders = elders(record, caps);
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
            // A scheduler may keep part of a cap for its user's first job.
            let elder = elders[position].map(|elder| &record.jobs[elder]);
            let ahead = elder.filter(|elder| !is_same_user && elder.start > other.start);
            if (is_same_user || record.had_ample_room(job, other.start))
                && !caps.bind(job, ahead, other.start, record)
            {
                found.unexplained = other.start;
                break;
            }
        }
        found
    };
    record.jobs.iter().enumerate().map(of).collect()
}

/// For each job whose user has a cap on size: the position of that user's earlier job that started last.
fn elders(record: &Record, caps: &Caps) -> Vec<Option<usize>> {
    let capped = record
        .jobs
        .iter()
        .enumerate()
        .filter(|(_, job)| job.ready < job.start && caps.has_one_on_size(job));
    let mut by_arrival: Vec<_> =
        capped.map(|(position, job)| (job.user(), job.ready, position)).collect();
    by_arrival.sort_unstable();
    let mut elders = vec![None; record.jobs.len()];
    for own in by_arrival.chunk_by(|one, next| one.0 == next.0) {
        let mut latest = None;
        for &(.., position) in own {
            elders[position] = latest;
            latest = latest.max(Some(position));
        }
    }
    elders
}

fn overtakes(later: &RecordedJob, job: &RecordedJob) -> bool {
    later.ready > job.ready
        && later.start < job.start
        && later.limit >= job.limit
        && later.lane == job.lane
        && later.size.iter().zip(&job.size).all(|(own, other)| own >= other)
        && !later.has_conditions
}
