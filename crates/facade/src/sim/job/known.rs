//! What was known of a logged job at a past moment. A forecast sees the log through this alone, and so nothing of what came after.

use resource_types::{Span, Time};

use super::{Job, Past};

/// Where the record has a job at some moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// It has not been submitted.
    Unsubmitted,
    /// It has been submitted, but may not start whatever room there is, and nothing tells for how long.
    Held,
    /// It waits, perhaps for its [parents](Job::with_after).
    Waiting,
    /// It runs.
    Running,
    /// It has run, and ended.
    Ended,
    /// It has been cancelled while it waited, or preempted for good.
    Withdrawn,
}

impl Job {
    /// When it was submitted on the real machine. If it was held then, it [arrives](Self::submit_time) later.
    #[inline]
    pub fn recorded_submit(&self) -> Time {
        self.submit.saturating_sub(self.past().held)
    }

    /// When it ended or was withdrawn on the real machine; `None` if it still ran or waited when the log was taken. With no
    /// [recorded start](Self::recorded_start), it is taken to have started on arrival.
    #[inline]
    pub fn recorded_end(&self) -> Option<Time> {
        let past = self.past();
        if self.never_started() {
            return self.unstarted_until().filter(|_| past.is_cancelled);
        }
        let run = Some(past.really_ran.unwrap_or(self.run)).filter(|&run| run < Span::MAX)?;
        Some(self.start_or_arrival().saturating_add(run))
    }

    /// The last time of which its record says anything.
    pub fn last_recorded(&self) -> Time {
        let running =
            self.recorded_start().map(|start| start.saturating_add(self.past().ran_so_far));
        self.recorded_end().or(running).unwrap_or(self.recorded_submit())
    }

    /// Where the record has it at `now`, after all that happened at that instant.
    pub fn stage_at(&self, now: Time) -> Stage {
        let past = self.past();
        if self.recorded_submit() > now {
            Stage::Unsubmitted
        } else if self.recorded_end().is_some_and(|end| end <= now) {
            let has_run_out = !self.never_started() && past.really_ran.is_none();
            if has_run_out { Stage::Ended } else { Stage::Withdrawn }
        } else if !self.never_started() && self.start_or_arrival() <= now {
            Stage::Running
        } else if self.submit > now || past.is_blocked {
            Stage::Held
        } else {
            Stage::Waiting
        }
    }

    /// The job with nothing that the record learnt after `now`, for a simulation that begins then.
    ///
    /// One that runs is [in place](Self::is_in_place), and one that waits arrives at `now` with its age. Both run to their limits. Where
    /// the log gives no limit, the job has none, since the one that stands in for it is its run time.
    ///
    /// ```
    /// use allotter::sim::{Job, Stage};
    /// use allotter::{JobId, Request, Resource, Span, Time};
    ///
    /// let request = Request::new(JobId::new(1), Resource::new(0, 1000)).with_time_limit(Span::DAY);
    /// let job = Job::new(request, Time::ZERO, Span::HOUR).with_recorded_wait(Span::MINUTE);
    /// let now = Time::ZERO + Span::from_mins(5);
    /// assert_eq!((job.stage_at(now), job.known_at(now).run_time()), (Stage::Running, Span::DAY));
    /// ```
    #[must_use]
    pub fn known_at(&self, now: Time) -> Self {
        let stage = self.stage_at(now);
        let mut job = self.clone().map_request(|_| self.stated_request().into_owned());
        job.has_limit = true;
        if matches!(stage, Stage::Ended | Stage::Withdrawn) {
            return job;
        }
        (job.run, job.recorded_wait, job.is_in_place) = (Span::MAX, None, stage == Stage::Running);
        job.submit = if job.is_in_place { self.start_or_arrival() } else { now };
        let (held, details) =
            (job.submit.saturating_since(self.recorded_submit()), job.details_mut());
        let delay = std::mem::take(&mut details.recorded_delay);
        let eligible = self.submit.saturating_sub(details.past.aged).saturating_add(delay);
        let aged =
            if stage == Stage::Waiting { now.saturating_since(eligible) } else { Span::ZERO };
        details.past = Past { held, aged, ..Past::default() };
        details.frees_dependants = false;
        job
    }

    /// A new job like this one, which is submitted at `submit` and has no ties to others.
    #[must_use]
    pub fn submitted_again(&self, submit: Time) -> Self {
        let mut job = Self {
            submit,
            name: None,
            line: None,
            recorded_wait: None,
            is_in_place: false,
            ..self.clone()
        };
        if job.details.is_some() {
            let details = job.details_mut();
            (details.past, details.parents, details.awaited) = Default::default();
        }
        job
    }

    fn start_or_arrival(&self) -> Time {
        self.recorded_start().unwrap_or(self.submit)
    }
}
