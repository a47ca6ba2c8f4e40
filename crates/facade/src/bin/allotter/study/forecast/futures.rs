//! Futures that a moment could have, and the starts that they give.

use allotter::queue::RunTimes;
use allotter::sim::{Job, Simulation, Stage};
use allotter::{Span, Time};
use hashbrown::HashMap;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::misses::Misses;
use super::moment::{Moment, Played};

/// The futures of a moment have about so many of its jobs between them, within these bounds on their number.
const PLAYED_JOBS: usize = 100_000;
const FEWEST_FUTURES: usize = 9;
const MOST_FUTURES: usize = 49;

/// The jobs to come are those that came up to so many weeks before, or days if the log is under two weeks.
const MOST_PERIODS: u64 = 8;

/// A play has at most so many jobs that come later for each of the moment's own, within these bounds.
const ARRIVALS_PER_JOB: usize = 20;
const ARRIVALS: (usize, usize) = (500, 5000);

/// A future ends so long after twice the last start by limits. A job that has not started by then is stuck.
const PATIENCE: Span = Span::from_hours(8 * 7 * 24);

/// Each is from now, and is `None` if nothing that is known lets the job start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Starts {
    /// If every job runs to its limit, and no other comes.
    pub(crate) by_limits: Option<Span>,
    pub(crate) likely: Option<Span>,
    /// One future in ten has a start before the first of these, and one in ten after the second.
    pub(crate) earliest: Option<Span>,
    pub(crate) latest: Option<Span>,
}

impl Moment<'_> {
    /// For each job that waits.
    pub(super) fn starts(&self, model: &RunTimes, misses: &Misses) -> Vec<Starts> {
        if self.waiting().is_empty() {
            return Vec::new();
        }
        let simulation = self.simulation();
        let by_limits = self.play(simulation.clone(), self.jobs.iter().cloned(), |_, _, _| {});
        self.starts_beside(&by_limits, &simulation, model, misses)
    }

    /// The same, where it has been played by limits already.
    pub(super) fn starts_beside(
        &self,
        by_limits: &Played,
        simulation: &Simulation,
        model: &RunTimes,
        misses: &Misses,
    ) -> Vec<Starts> {
        let (count, runs) = (self.futures(), self.draw_runs(model));
        let last = by_limits.iter().flatten().max().map_or(Span::ZERO, |&last| last * 2);
        let simulation = simulation.clone().with_horizon(self.now.saturating_add(last + PATIENCE));
        let play = |future: usize| {
            let present = self
                .jobs
                .iter()
                .zip(&runs)
                .map(|(job, runs)| job.clone().with_run_time(runs[future]));
            self.play(simulation.clone(), present.chain(self.arrivals(future, model)), |_, _, _| {})
        };
        let played: Vec<_> = (0..count).into_par_iter().map(play).collect();
        let mut drawn = misses.spread(count);
        drawn.shuffle(&mut self.random(count + 1));
        let starts_of = |position: usize| {
            let all = played.iter().zip(&drawn);
            let mut all: Vec<_> = all
                .map(|(starts, miss)| {
                    Some(misses.moved(*miss, starts[position]?, self.queued_for(position)))
                })
                .collect();
            all.sort_unstable_by_key(|start| start.unwrap_or(Span::MAX));
            let [earliest, likely, latest] =
                [1, 5, 9].map(|tenths| all[(count + 1) / 10 * tenths - 1]);
            let by_limits = by_limits[position];
            if self.ended.is_empty() {
                // With nothing learnt, limits are the best guide, and the futures tell only the range.
                let Some(start) = by_limits else { return Starts::default() };
                let earliest = Some(earliest.map_or(start, |own| own.min(start)));
                return Starts {
                    by_limits,
                    likely: by_limits,
                    earliest,
                    latest: latest.map(|own| own.max(start)),
                };
            }
            Starts { by_limits, likely, earliest, latest }
        };
        let mut starts: Vec<_> = self.waiting().map(starts_of).collect();
        if misses.agreement().is_some() {
            self.clear_reservations(&mut starts);
        }
        starts
    }

    /// How many are drawn. It is one less than a multiple of ten, so that their starts divide all starts into tenths.
    pub(super) fn futures(&self) -> usize {
        (PLAYED_JOBS / self.jobs.len().max(1) / 10 * 10)
            .saturating_sub(1)
            .clamp(FEWEST_FUTURES, MOST_FUTURES)
    }

    pub(super) fn most_arrivals(&self) -> usize {
        (ARRIVALS_PER_JOB * self.jobs.len()).clamp(ARRIVALS.0, ARRIVALS.1)
    }

    /// `count` equally likely run times of a `known` job, the shortest first.
    pub(super) fn outcomes(&self, known: &Job, model: &RunTimes, count: usize) -> Vec<Span> {
        model.outcomes(known.request(), self.now.saturating_since(known.submit_time()), count)
    }

    /// For each of its jobs, the run time in each future. A user's jobs with one limit are long or short together, as they tend to be.
    fn draw_runs(&self, model: &RunTimes) -> Vec<Vec<Span>> {
        let (count, mut orders) = (self.futures(), HashMap::new());
        let (mut random, mut runs) = (self.random(count), Vec::new());
        for job in &self.jobs {
            let request = job.request();
            let order = orders
                .entry((request.user(), request.tenant(), request.time_limit()))
                .or_insert_with(|| {
                    let mut order: Vec<_> = (0..count).collect();
                    order.shuffle(&mut random);
                    order
                });
            let outcomes = self.outcomes(job, model, count);
            runs.push(order.iter().map(|&index| outcomes[index]).collect());
        }
        runs
    }

    /// What came from a whole number of weeks or days ago until now, over and over. So each job comes at its time of day.
    fn arrivals(&self, future: usize, model: &RunTimes) -> impl Iterator<Item = Job> {
        let (now, all) = (self.now, &self.log.jobs);
        // A log of which no job has ended has only those that are left, and so does not show how many come.
        let length = if self.ended.is_empty() {
            Span::ZERO
        } else {
            now.saturating_since(self.log.period[0])
        };
        let period = Span::DAY * if length < Span::DAY * 14 { 1 } else { 7 };
        let periods = (length.as_millis() / period.as_millis()).min(MOST_PERIODS);
        let back = period * (future as u64).checked_rem(periods).map_or(0, |earlier| earlier + 1);
        let until = |time: Time| all.partition_point(|job| job.submit_time() <= time);
        let recent = all[until(now.saturating_sub(back))..until(now)].iter();
        let recent = recent.filter(|job| job.request().reservation().is_none());
        let rounds = if recent.clone().next().is_some() { self.most_arrivals() as u64 } else { 0 };
        let again =
            (1..=rounds).flat_map(move |round| recent.clone().map(move |job| (job, back * round)));
        let mut random = self.random(future);
        again.take(self.most_arrivals()).map(move |(job, shift)| {
            let (known, count) = (job.known_at(now), self.futures());
            let run = known_run(job, now).unwrap_or_else(|| {
                self.outcomes(&known, model, count)[random.random_range(0..count)]
            });
            known.submitted_again(job.submit_time().saturating_add(shift)).with_run_time(run)
        })
    }

    fn random(&self, stream: usize) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(self.log.settings.seed);
        random.set_stream(stream as u64);
        random
    }
}

/// How long a job of the log has run, if it is over at `now`. One that was withdrawn before it started leaves as soon as it does.
pub(super) fn known_run(job: &Job, now: Time) -> Option<Span> {
    let end = job.recorded_end().filter(|&end| end <= now)?;
    Some(match job.stage_at(now) {
        Stage::Ended => job.run_time(),
        _ => job.recorded_start().map_or(Span::ZERO, |start| end.saturating_since(start)),
    })
}
