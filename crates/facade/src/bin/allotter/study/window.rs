//! Which jobs are played, and when they arrive.

use allotter::resource_types::Rounding;
use allotter::sim::Job;
use allotter::trace::HORIZON;
use allotter::{Interval, Ratio, Span, Time};
use anyhow::{Context, Result, ensure};

use super::dates::Dates;
use super::parents::CutParents;

/// The times of submission of the jobs that are played.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Window {
    pub(crate) from: Option<Time>,
    pub(crate) until: Option<Time>,
}

#[derive(Debug)]
pub(crate) struct Arrivals {
    from: Time,
    until: Time,
    /// What the time since the first arrival is multiplied by.
    stretch: Option<(Time, Ratio)>,
    /// The machine starts empty, so the jobs outside the window are taken to have ended.
    cut_parents: CutParents,
}

impl Window {
    pub(crate) fn overlaps(self, during: Interval) -> bool {
        self.from.is_none_or(|from| from < during.end())
            && self.until.is_none_or(|until| during.start() < until)
    }

    /// `None` if nothing changes. `jobs` are in order of submission.
    pub(crate) fn arrivals(
        self,
        load: Option<Ratio>,
        dates: &Dates,
        jobs: impl Iterator<Item = Job>,
    ) -> Result<Option<Arrivals>> {
        if self.from.is_none() && self.until.is_none() && load.is_none() {
            return Ok(None);
        }
        let (from, until) = (self.from.unwrap_or(Time::MIN), self.until.unwrap_or(Time::MAX));
        let widen = |range: Option<(Time, Time)>, time| {
            Some((range.map_or(time, |(first, _)| first), time))
        };
        let (mut all, mut played, mut cut_parents) = (None, None, CutParents::default());
        for job in jobs.filter(|job| !job.is_in_place()) {
            let time = job.submit_time();
            all = widen(all, time);
            if (from..until).contains(&time) {
                played = widen(played, time);
            } else {
                cut_parents.add(&job);
            }
        }
        let (first, last) = played.with_context(|| {
            let range = all.map(|(first, last)| {
                format!("; they are submitted from {} to {}", dates.show(first), dates.show(last))
            });
            format!("no job is left to play{}", range.unwrap_or_default())
        })?;
        let stretch = load.and_then(|load| Ratio::new(load.denominator(), load.numerator()));
        ensure!(
            stretch.is_none_or(|by| stretched(last - first, by) <= HORIZON),
            "--scale-load spreads the jobs past the limit of {} seconds",
            HORIZON.as_secs_f64()
        );
        Ok(Some(Arrivals { from, until, stretch: stretch.map(|by| (first, by)), cut_parents }))
    }
}

impl Arrivals {
    pub(crate) fn apply(&self, job: Job) -> Option<Job> {
        let job = self.cut_parents.apply(job);
        if job.is_in_place() {
            return Some(job);
        }
        let submit =
            Some(job.submit_time()).filter(|time| (self.from..self.until).contains(time))?;
        Some(job.with_submit_time(self.moved(submit)))
    }

    pub(crate) fn cuts_parents(&self) -> bool {
        !self.cut_parents.is_empty()
    }

    /// A warning if some of `jobs`, which are those of the whole log, are played without a parent.
    pub(crate) fn note_on_parents(&self, jobs: impl Iterator<Item = Job>) -> Option<String> {
        let played = jobs.filter(|job| (self.from..self.until).contains(&job.submit_time()));
        let count = played.filter(|job| self.cut_parents.has_parent_of(job)).count();
        (count > 0).then(|| {
            format!("jobs after one that --from or --until leaves out, which do not wait for that: {count}")
        })
    }

    /// The part of `period` in which jobs still arrive.
    pub(crate) fn within(&self, period: Interval) -> Option<Interval> {
        Interval::new(period.start().max(self.from), self.moved(period.end().min(self.until))).ok()
    }

    fn moved(&self, time: Time) -> Time {
        self.stretch.map_or(time, |(first, by)| {
            first.saturating_add(stretched(time.saturating_since(first), by))
        })
    }
}

fn stretched(span: Span, by: Ratio) -> Span {
    by.checked_scale(span.as_millis(), Rounding::Down).map_or(Span::MAX, Span::from_millis)
}
