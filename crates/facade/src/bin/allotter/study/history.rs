//! What a run looked like through time, in a fixed amount of memory.

use allotter::sim::{Job, Record};
use allotter::{Cluster, GPU, Span, Time};

/// When the periods run out, each pair becomes one.
const MOST_PERIODS: usize = 128;

/// Waits are counted in steps of this part of a power of ten.
const STEPS_IN_DECADE: f64 = 16.0;

/// The CPU in use, the GPU in use, and the tasks that wait.
pub(crate) type Levels = [f64; 3];

#[derive(Debug, Clone)]
pub(crate) struct History {
    first: Option<Time>,
    /// The time accounted for, from `first`.
    elapsed: u64,
    period: u64,
    /// Each level times milliseconds, for each period.
    sums: Vec<Levels>,
    levels: Levels,
    pub(crate) waits: WaitCounts,
}

impl History {
    pub(crate) fn new() -> Self {
        Self {
            first: None,
            elapsed: 0,
            period: 1,
            sums: Vec::new(),
            levels: [0.0; 3],
            waits: WaitCounts::default(),
        }
    }

    pub(crate) fn observe(&mut self, record: Record<'_>, cluster: &Cluster) {
        // A job does not wait until its parents have ended.
        let tasks = |job: &Job| job.ready_time().map_or(0.0, |_| f64::from(job.tasks()));
        let (allocation, sign, waiting) = match record {
            Record::Submitted { job, .. } | Record::Ready { job, .. } => (None, 0.0, tasks(job)),
            Record::Refused { job, .. } => (None, 0.0, -tasks(job)),
            Record::Cancelled { job, .. } => (None, 0.0, -tasks(job).min(1.0)),
            Record::Started { job, allocation, .. } => {
                (Some(allocation), 1.0, -f64::from(job.is_some()))
            }
            Record::Ended { job, allocation, start, stopped, .. } => {
                if let Some(job) = job.filter(|job| stopped.is_none() && !job.never_started()) {
                    self.waits.add(start.saturating_since(job.ready_time().unwrap_or(start)));
                }
                (Some(allocation), -1.0, f64::from(job.is_some() && stopped.is_some()))
            }
            _ => return,
        };
        let total = allocation.map(|allocation| allocation.request().total()).unwrap_or_default();
        self.change(
            cluster.now(),
            [sign * total.cpu() as f64, sign * total.get(GPU) as f64, waiting],
        );
    }

    /// What the real machine looked like, going by those of `jobs` that have a record.
    pub(crate) fn of_record(jobs: impl Iterator<Item = Job>) -> Self {
        let (mut history, mut changes) = (Self::new(), Vec::new());
        for job in jobs {
            let Some(start) = job.recorded_start() else { continue };
            let (total, tasks) = (job.request().total(), f64::from(job.tasks()));
            let [cpu, gpu] = [total.cpu(), total.get(GPU)].map(|amount| amount as f64 * tasks);
            changes.extend([
                (start.saturating_sub(job.recorded_wait().unwrap_or_default()), [0.0, 0.0, tasks]),
                (start, [cpu, gpu, -tasks]),
                (start.saturating_add(job.run_time()), [-cpu, -gpu, 0.0]),
            ]);
            if let Some(wait) = job.recorded_wait() {
                history.waits.add(wait);
            }
        }
        changes.sort_by_key(|&(time, _)| time);
        for (time, change) in changes {
            history.change(time, change);
        }
        history
    }

    fn change(&mut self, now: Time, changes: Levels) {
        self.advance(now);
        self.levels = std::array::from_fn(|index| self.levels[index] + changes[index]);
    }

    /// The start and end of each period, and its mean levels.
    pub(crate) fn periods(&self) -> impl Iterator<Item = (Time, Time, Levels)> {
        let at = |millis| self.first.unwrap_or_default().saturating_add(Span::from_millis(millis));
        self.sums.iter().zip(0..).map(move |(sums, index)| {
            let start = index * self.period;
            let length = self.period.min(self.elapsed - start);
            (at(start), at(start + length), sums.map(|sum| sum / length as f64))
        })
    }

    fn advance(&mut self, now: Time) {
        let until = now.saturating_since(*self.first.get_or_insert(now)).as_millis();
        while until.div_ceil(self.period) > MOST_PERIODS as u64 {
            let merged = |pair: &[Levels]| {
                std::array::from_fn(|index| pair.iter().map(|sums| sums[index]).sum())
            };
            self.sums = self.sums.chunks(2).map(merged).collect();
            self.period *= 2;
        }
        while self.elapsed < until {
            let into = self.elapsed % self.period;
            self.sums.extend((into == 0).then_some([0.0; 3]));
            let length = (self.period - into).min(until - self.elapsed);
            for (sum, level) in self.sums.last_mut().into_iter().flatten().zip(self.levels) {
                *sum += level * length as f64;
            }
            self.elapsed += length;
        }
    }
}

/// How many waits fell in each step of a logarithmic scale that starts at a second.
#[derive(Debug, Clone, Default)]
pub(crate) struct WaitCounts(Vec<u64>);

impl WaitCounts {
    /// The logarithm of a number of seconds, and the percentage of waits that are no longer.
    pub(crate) fn shares(&self) -> impl Iterator<Item = (f64, f64)> {
        let total = self.0.iter().sum::<u64>() as f64;
        self.0.iter().enumerate().scan(0, move |sum, (step, count)| {
            *sum += count;
            Some((step as f64 / STEPS_IN_DECADE, 100.0 * *sum as f64 / total))
        })
    }

    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "it is from 0 to 300"
    )]
    fn add(&mut self, wait: Span) {
        let step = (wait.as_secs_f64().max(1.0).log10() * STEPS_IN_DECADE).ceil() as usize;
        self.0.resize(self.0.len().max(step + 1), 0);
        self.0[step] += 1;
    }
}
