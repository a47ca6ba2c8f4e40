//! How far the model is from the real scheduler.
//!
//! Earlier moments are played with the run times and arrivals that have become known since. What then separates a played start from the
//! recorded one is no chance, but a hold, a limit or a priority that the files lack. The same may be in the way of the jobs that wait now.

use allotter::sim::Job;
use allotter::{Span, Time};
use hashbrown::HashSet;
use rayon::prelude::*;

use super::futures::known_run;
use super::moment::Moment;
use crate::study::parents::CutParents;
use crate::study::run::JobMark;

/// The moments lie evenly within so long before now.
const LOOKS_BACK: Span = Span::from_hours(8 * 7 * 24);

/// They have about so many jobs between them, within these bounds on their number.
const PLAYED_JOBS: usize = 50_000;
const FEWEST_MOMENTS: usize = 8;
const MOST_MOMENTS: usize = 64;

/// It takes the recorded starts of so many jobs to say anything.
const FEWEST_STARTS: usize = 30;

/// A miss below this share counts as none.
const NEAR: f64 = 0.1;

/// How much later a job started than in the model.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Miss {
    seconds: f64,
    /// Of the whole wait that the model gave it.
    share: f64,
}

#[derive(Debug, Default)]
pub(super) struct Misses {
    /// The least share first, and none if the log has too few waits to tell.
    all: Vec<Miss>,
    /// The seconds of the largest miss, either way.
    largest: f64,
}

impl Moment<'_> {
    /// Those of the moments before it.
    pub(super) fn misses(&self) -> Misses {
        if self.waiting().is_empty() {
            return Misses::default();
        }
        let (now, first) = (self.now, self.now.saturating_sub(LOOKS_BACK).max(self.log.period[0]));
        let (mut recent, mut over) = (Vec::new(), CutParents::default());
        for job in self.log.jobs.iter().take_while(|job| job.submit_time() <= now) {
            if job.recorded_end().is_some_and(|end| end <= first) {
                over.add(job);
            } else {
                recent.push(job);
            }
        }
        let count = (PLAYED_JOBS / self.jobs.len()).clamp(FEWEST_MOMENTS, MOST_MOMENTS) as u64;
        let apart = Span::from_millis(now.saturating_since(first).as_millis() / (count + 1));
        let has_started = |job: &Job| job.recorded_start().is_some_and(|start| start <= now);
        let moments: Vec<_> = (1..=count)
            .into_par_iter()
            .map(|number| {
                Moment::new(self.log, recent.iter().copied(), over.clone(), first + apart * number)
            })
            .collect();
        let waited = moments.iter().flat_map(|moment| &moment.logged[moment.waiting()]);
        let started: HashSet<_> =
            waited.filter(|job| has_started(job)).map(|job| JobMark::of(job)).collect();
        if started.len() < FEWEST_STARTS {
            return Misses::default();
        }
        let mut misses: Vec<_> =
            moments.par_iter().flat_map(|moment| moment.misses_until(&recent, now)).collect();
        misses.sort_by(|one, other| one.share.total_cmp(&other.share));
        Misses {
            largest: misses.iter().map(|miss| miss.seconds.abs()).fold(0.0, f64::max),
            all: misses,
        }
    }

    /// Plays on to `end` with all that is known there. `jobs` are those of the log until then.
    fn misses_until(&self, jobs: &[&Job], end: Time) -> Vec<Miss> {
        if self.waiting().is_empty() {
            return Vec::new();
        }
        let really =
            |known: Job, logged| known.with_run_time(known_run(logged, end).unwrap_or(Span::MAX));
        let present =
            self.jobs.iter().zip(&self.logged).map(|(job, logged)| really(job.clone(), logged));
        let later = &jobs[jobs.partition_point(|job| job.submit_time() <= self.now)..];
        let arrivals = later.iter().take(self.most_arrivals()).map(|&job| {
            let again =
                job.known_at(end).submitted_again(job.submit_time()).with_after(job.after());
            let again = job
                .awaited()
                .into_iter()
                .fold(again, |again, (name, count)| again.awaited_as(name, count));
            really(self.over.apply(again), job)
        });
        let played =
            self.play(self.simulation().with_horizon(end), present.chain(arrivals), |_, _, _| {});
        let miss = |position: usize| {
            let job = self.logged[position];
            let real =
                job.recorded_start().filter(|&start| start <= end).map(|start| start - self.now);
            // A job that had not started when it was last seen would have started then at the earliest.
            let seen =
                job.recorded_end().map_or(end, |own| own.min(end)).saturating_since(self.now);
            let [real, played] = match (real, played[position]) {
                (Some(real), played) => [real, played.unwrap_or(end - self.now)],
                (None, played) => [seen, played.filter(|&played| played < seen)?],
            };
            let seconds = real.as_secs_f64() - played.as_secs_f64();
            Some(Miss { seconds, share: seconds / whole_wait(played, self.queued_for(position)) })
        };
        self.waiting().filter_map(miss).collect()
    }
}

impl Misses {
    /// The share of starts that the model found or came near.
    pub(super) fn agreement(&self) -> Option<f64> {
        let near = self.all.iter().filter(|miss| miss.share.abs() < NEAR).count();
        (!self.all.is_empty()).then(|| near as f64 / self.all.len() as f64)
    }

    /// So many equally likely ones.
    pub(super) fn spread(&self, count: usize) -> Vec<Miss> {
        let at =
            |index: usize| self.all.get((2 * index + 1) * self.all.len() / (2 * count)).copied();
        (0..count).map(|index| at(index).unwrap_or_default()).collect()
    }

    /// The real `start` of a job that has `waited`, if it is missed by the share of `miss`. A long wait for a known
    /// cause, such as maintenance, must not multiply that, so it is missed by no more than any job was.
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "a start in the past is now"
    )]
    pub(super) fn moved(&self, miss: Miss, start: Span, waited: Span) -> Span {
        let seconds =
            (miss.share * whole_wait(start, waited)).clamp(-self.largest, self.largest).round();
        Span::from_millis((start.as_millis() as f64 + 1000.0 * seconds) as u64)
    }
}

/// In seconds. Ten minutes are added, so that a job which has just come does not miss by a thousand times its wait.
fn whole_wait(left: Span, waited: Span) -> f64 {
    left.as_secs_f64() + waited.as_secs_f64() + 600.0
}
