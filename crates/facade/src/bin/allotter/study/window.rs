//! Which jobs are played, and when they arrive.

use allotter::resource_types::Rounding;
use allotter::sim::Job;
use allotter::trace::HORIZON;
use allotter::{Interval, Ratio, Span, Time};
use anyhow::{Context, Result, ensure};
use hashbrown::HashMap;

use super::dates::Dates;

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
    /// The awaited jobs that are not played, by their id.
    cut_parents: HashMap<String, CutParents>,
}

/// Of the jobs that have one id, how many are outside the window, and how many there are in all.
#[derive(Debug, Clone, Copy)]
struct CutParents {
    outside: u32,
    all: u32,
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
        let (mut all, mut played, mut cut_parents) = (None, None, HashMap::new());
        for job in jobs.filter(|job| !job.is_in_place()) {
            let time = job.submit_time();
            all = widen(all, time);
            if (from..until).contains(&time) {
                played = widen(played, time);
            } else if let Some((id, all)) = job.awaited() {
                cut_parents.entry_ref(id).or_insert(CutParents { outside: 0, all }).outside += 1;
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
    pub(crate) fn apply(&self, mut job: Job) -> Option<Job> {
        if self.cuts_parents() {
            job = self.without_cut_parents(job);
        }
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
        let count =
            played.filter(|job| job.after().any(|id| self.cut_parents.contains_key(id))).count();
        (count > 0).then(|| {
            format!("jobs after one that --from or --until leaves out, which do not wait for that: {count}")
        })
    }

    /// The machine starts empty, so a job that is not played is taken to have ended.
    fn without_cut_parents(&self, mut job: Job) -> Job {
        let is_gone = |id: &str| self.cut_parents.get(id).is_some_and(|cut| cut.outside == cut.all);
        if job.after().any(is_gone) {
            let left: Vec<_> = job.after().filter(|id| !is_gone(id)).map(str::to_owned).collect();
            job = job.with_after(left);
        }
        match job.awaited().and_then(|(id, _)| self.cut_parents.get_key_value(id)) {
            Some((id, cut)) => job.awaited_as(id.as_str(), cut.all - cut.outside),
            None => job,
        }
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
