//! Jobs that an SWF log lists in parts, one for each time that they ran before being swapped out.

use std::collections::BTreeMap;
use std::ops::Range;

use resource_types::Span;

use crate::trace::error::ReadError;
use crate::trace::log::Trace;
use crate::trace::logged_job::JobOrSkip;
use crate::trace::text::number::HORIZON;

/// A log may list such a job whole as well, before or after its parts.
#[derive(Default)]
pub(super) struct Parts {
    /// By job number: the first part that can be played, and the run times of all.
    jobs: BTreeMap<i64, (JobOrSkip, Span)>,
    /// Numbers mostly follow on, so ranges of them take little memory.
    listed_whole: Vec<Range<i64>>,
}

impl Parts {
    pub(super) fn add_whole(&mut self, number: i64) {
        match self.listed_whole.last_mut() {
            Some(run) if run.end == number => run.end += 1,
            _ => self.listed_whole.push(number..number + 1),
        }
    }

    pub(super) fn add_part(&mut self, number: i64, part: JobOrSkip, run: Span) {
        let (job, total) = self.jobs.entry(number).or_insert((Err(""), Span::ZERO));
        if job.is_err() {
            *job = part;
        }
        *total = (*total + run).min(HORIZON);
    }

    /// Adds the jobs that are listed in parts alone.
    pub(super) fn finish(mut self, trace: &mut Trace) -> Result<(), ReadError> {
        for numbers in self.listed_whole {
            for _ in self.jobs.extract_if(numbers, |_, _| true) {
                trace.remarks.count("jobs listed whole and again in parts, which are played once");
            }
        }
        for (mut job, run) in self.jobs.into_values() {
            trace.remarks.count("jobs listed in parts, which are played without the pauses");
            if let Ok(job) = &mut job {
                job.limit = if job.has_limit { job.limit } else { run };
                job.run = run;
            }
            trace.add(job)?;
        }
        Ok(())
    }
}
