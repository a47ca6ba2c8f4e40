//! What a cluster remembers of the jobs that it has preempted: how often, and for whom.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use resource_types::{Span, Time};

use crate::request::JobId;

/// A job that waits for no displacer may be forgotten so long after its last stop.
const REMEMBERED_FOR: Span = Span::WEEK;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Stops {
    records: HashMap<JobId, Record>,
    /// The records that have a displacer, as pairs of that and the job.
    by_displacer: BTreeSet<(JobId, JobId)>,
    /// The other records, by the time of their last stop.
    by_time: BTreeSet<(Time, JobId)>,
}

/// The preemptions of one job.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename = "Stops", deny_unknown_fields))]
pub(super) struct Record {
    pub(super) times: u32,
    pub(super) last: Time,
    /// The job that must end before this one may preempt. If that is preempted itself, its own displacer takes its place.
    /// So every preemption leaves one job fewer that may preempt, and no circle goes on for ever.
    pub(super) displacer: Option<JobId>,
}

impl Stops {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    #[inline]
    pub(super) fn get(&self, job: JobId) -> Option<Record> {
        self.records.get(&job).copied()
    }

    /// Every record, lowest id first.
    #[cfg(feature = "serde")]
    pub(super) fn to_list(&self) -> Vec<(JobId, Record)> {
        let mut list: Vec<_> = self.records.iter().map(|(&job, &record)| (job, record)).collect();
        list.sort_unstable_by_key(|&(job, _)| job);
        list
    }

    /// Notes that a preempted job has left.
    pub(super) fn note_stop(&mut self, job: JobId, displacer: Option<JobId>, now: Time) {
        while let Some(&(last, old)) = self.by_time.first()
            && now.saturating_since(last) > REMEMBERED_FOR
        {
            self.remove(old);
        }
        let times = self.get(job).map_or(1, |record| record.times.saturating_add(1));
        self.insert(job, Record { times, last: now, displacer });
        self.pass_on(job, displacer);
    }

    /// Notes that a job has been taken back for `successor` before it started, which is no stop.
    pub(super) fn note_retraction(
        &mut self,
        job: JobId,
        successor: JobId,
        is_displaced: bool,
        now: Time,
    ) {
        if is_displaced {
            let record = self.get(job).unwrap_or(Record { times: 0, last: now, displacer: None });
            self.insert(job, Record { displacer: Some(successor), ..record });
        }
        self.pass_on(job, Some(successor));
    }

    /// Notes that a job is adopted that has run since `started`. If that is before its last stop, its owner never carried that out.
    pub(super) fn note_adoption(&mut self, job: JobId, started: Time) {
        if let Some(record) = self.get(job).filter(|record| started < record.last) {
            self.remove(job);
            if record.times > 1 {
                self.insert(
                    job,
                    Record { times: record.times - 1, last: started, displacer: None },
                );
            }
        }
    }

    /// Notes that a job has left for any other reason. Returns whether that lets others preempt again.
    pub(super) fn note_end(&mut self, job: JobId) -> bool {
        self.remove(job);
        self.pass_on(job, None)
    }

    /// Puts `record` in place of any that the job has.
    pub(super) fn insert(&mut self, job: JobId, record: Record) {
        self.remove(job);
        match record.displacer {
            Some(displacer) => self.by_displacer.insert((displacer, job)),
            None => self.by_time.insert((record.last, job)),
        };
        self.records.insert(job, record);
    }

    pub(super) fn remove(&mut self, job: JobId) -> Option<Record> {
        let record = self.records.remove(&job)?;
        match record.displacer {
            Some(displacer) => self.by_displacer.remove(&(displacer, job)),
            None => self.by_time.remove(&(record.last, job)),
        };
        Some(record)
    }

    /// Has the jobs that wait for `old` wait for `new` instead. Returns whether there are any.
    fn pass_on(&mut self, old: JobId, new: Option<JobId>) -> bool {
        let displaced = self.by_displacer.range((old, JobId::new(0))..=(old, JobId::new(u64::MAX)));
        let displaced: Vec<_> = displaced.map(|&(_, job)| job).collect();
        for &job in &displaced {
            self.insert(job, Record { displacer: new, ..self.records[&job] });
        }
        !displaced.is_empty()
    }
}
