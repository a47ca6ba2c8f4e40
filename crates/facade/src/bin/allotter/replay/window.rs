//! Which jobs are played, and when they arrive.

use allotter::resource_types::Rounding;
use allotter::sim::Job;
use allotter::trace::HORIZON;
use allotter::{Interval, Ratio, Span, Time};
use anyhow::{Context, Result, ensure};

use super::dates::Dates;
use crate::output;

#[derive(Debug, clap::Args)]
pub(super) struct Window {
    /// Play only jobs submitted from then on: a date, or a duration from time zero.
    #[arg(long, value_name = "TIME")]
    from: Option<String>,

    /// Play only jobs submitted before then.
    #[arg(long, value_name = "TIME", alias = "to")]
    until: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Arrivals {
    from: Time,
    until: Time,
    /// What the time since the first arrival is multiplied by.
    stretch: Option<(Time, Ratio)>,
}

impl Window {
    /// `None` if nothing changes. `submissions` are in order.
    pub(super) fn arrivals(
        &self,
        load: Option<Ratio>,
        dates: &Dates,
        submissions: impl Iterator<Item = Time>,
    ) -> Result<Option<Arrivals>> {
        if self.from.is_none() && self.until.is_none() && load.is_none() {
            return Ok(None);
        }
        let time =
            |text: &Option<String>| text.as_deref().map(|text| dates.parse(text)).transpose();
        let from = time(&self.from).context("--from")?.unwrap_or(Time::MIN);
        let until = time(&self.until).context("--until")?.unwrap_or(Time::MAX);
        if from >= until {
            return Err(output::usage("--from must be before --until"));
        }
        let widen = |range: Option<(Time, Time)>, time| {
            Some((range.map_or(time, |(first, _)| first), time))
        };
        let (all, played) = submissions.fold((None, None), |(all, played), time| {
            (
                widen(all, time),
                if (from..until).contains(&time) { widen(played, time) } else { played },
            )
        });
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
        Ok(Some(Arrivals { from, until, stretch: stretch.map(|by| (first, by)) }))
    }
}

impl Arrivals {
    pub(super) fn apply(self, job: Job) -> Option<Job> {
        if job.is_in_place() {
            return Some(job);
        }
        let submit =
            Some(job.submit_time()).filter(|time| (self.from..self.until).contains(time))?;
        Some(job.with_submit_time(self.moved(submit)))
    }

    /// The part of `period` in which jobs still arrive.
    pub(super) fn within(self, period: Interval) -> Option<Interval> {
        Interval::new(period.start().max(self.from), self.moved(period.end().min(self.until))).ok()
    }

    fn moved(self, time: Time) -> Time {
        self.stretch.map_or(time, |(first, by)| {
            first.saturating_add(stretched(time.saturating_since(first), by))
        })
    }
}

fn stretched(span: Span, by: Ratio) -> Span {
    by.checked_scale(span.as_millis(), Rounding::Down).map_or(Span::MAX, Span::from_millis)
}
