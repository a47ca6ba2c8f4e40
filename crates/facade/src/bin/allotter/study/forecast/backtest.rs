//! Forecasts at past moments, from what was known then, against the starts that the log records.

use allotter::{Span, Time};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::Starts;
use super::log::{Log, Memory};

#[derive(Debug, Serialize)]
pub(crate) struct Backtest {
    pub(crate) moments: u32,
    /// How many times a job waited at one of them, and started later.
    pub(crate) forecasts: usize,
    /// The median of how long those really had left to wait.
    pub(crate) median_wait_s: Option<f64>,
    pub(crate) by_limits: Errors,
    pub(crate) likely: Errors,
    /// The shares of the real starts that were before the range, in it and after it.
    pub(crate) before_range: Option<f64>,
    pub(crate) in_range: Option<f64>,
    pub(crate) after_range: Option<f64>,
}

/// How far one kind of forecast start is from the real one, either way.
#[derive(Debug, Serialize)]
pub(crate) struct Errors {
    pub(crate) median_s: Option<f64>,
    pub(crate) p90_s: Option<f64>,
    /// How many forecasts gave no such start, and are in neither figure.
    pub(crate) no_start: usize,
}

impl Log<'_> {
    /// The moments are drawn evenly from the first submission to the last. `progress` is told of each.
    pub(crate) fn backtest(&self, moments: u32, progress: impl Fn()) -> Backtest {
        let first = self.period[0];
        let last = self.jobs.last().map_or(first, |job| job.submit_time().max(first));
        let mut random = ChaCha8Rng::seed_from_u64(self.settings.seed);
        let draw = |_| Time::from_millis(random.random_range(first.as_millis()..=last.as_millis()));
        let mut times: Vec<_> = (0..moments).map(draw).collect();
        times.sort_unstable();

        let (mut memory, mut scored) = (Memory::new(&self.jobs), Vec::new());
        for now in times {
            let moment = self.moment(now);
            let starts = moment.starts(memory.at(now), &moment.misses());
            let real = moment.logged[moment.running..].iter().map(|job| job.recorded_start());
            scored
                .extend(real.zip(starts).filter_map(|(real, starts)| Some((real? - now, starts))));
            progress();
        }
        Backtest::new(moments, &scored)
    }
}

impl Backtest {
    /// Each is a real start, with what was forecast for it.
    fn new(moments: u32, scored: &[(Span, Starts)]) -> Self {
        let share = |is_so: &dyn Fn(Span, [Span; 2]) -> bool| {
            let range = |starts: &Starts| {
                [starts.earliest, starts.latest].map(|end| end.unwrap_or(Span::MAX))
            };
            let count = scored.iter().filter(|(real, starts)| is_so(*real, range(starts))).count();
            (!scored.is_empty()).then(|| count as f64 / scored.len() as f64)
        };
        Self {
            moments,
            forecasts: scored.len(),
            median_wait_s: percentile(
                &mut scored.iter().map(|&(real, _)| real).collect::<Vec<_>>(),
                50,
            ),
            by_limits: Errors::new(scored, |starts| starts.by_limits),
            likely: Errors::new(scored, |starts| starts.likely),
            before_range: share(&|real, [earliest, _]| real < earliest),
            in_range: share(&|real, [earliest, latest]| (earliest..=latest).contains(&real)),
            after_range: share(&|real, [_, latest]| real > latest),
        }
    }
}

impl Errors {
    fn new(scored: &[(Span, Starts)], start: fn(&Starts) -> Option<Span>) -> Self {
        let error = |&(real, starts): &(Span, Starts)| {
            start(&starts).map(|own| own.max(real) - own.min(real))
        };
        let mut errors: Vec<_> = scored.iter().filter_map(error).collect();
        let [median_s, p90_s] = [50, 90].map(|percent| percentile(&mut errors, percent));
        Self { median_s, p90_s, no_start: scored.len() - errors.len() }
    }
}

/// In seconds.
fn percentile(spans: &mut [Span], percent: usize) -> Option<f64> {
    let rank = (spans.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(spans.select_nth_unstable(rank).1.as_secs_f64())
}
