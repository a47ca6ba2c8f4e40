//! What a simulation achieved.

use std::collections::BTreeMap;

use opportunistic::Locality;
use resource_types::Span;

use super::Cause;
use super::straddles::Straddles;
use crate::request::Tier;

/// The results of one run. Shares are between 0 and 1, and are 0 where there is nothing to share.
#[derive(Debug, Clone, PartialEq)]
pub struct Figures {
    pub(super) refused: BTreeMap<&'static str, u64>,
    pub(super) waits: Summary,
    pub(super) waits_by_tier: [Summary; 3],
    pub(super) causes: Vec<(Cause, f64)>,
    pub(super) recorded_waits: Summary,
    pub(super) responses: Summary,
    pub(super) mean_bounded_slowdown: f64,
    pub(super) makespan: Span,
    pub(super) utilisation: f64,
    pub(super) gpu_utilisation: f64,
    pub(super) idle_won_back: f64,
    pub(super) preemptions: u64,
    pub(super) interruptions: u64,
    pub(super) faults_were_cut: bool,
    pub(super) cut_at_limit: u64,
    pub(super) work_lost: f64,
    pub(super) locality: [u64; 3],
    pub(super) straddles: Straddles,
    pub(super) executors_launched: u64,
    pub(super) executor_target_met: f64,
    pub(super) services_short: u64,
    pub(super) start_checksum: u64,
}

impl Figures {
    /// How many jobs could never start, by reason. The reasons are phrases for people to read.
    pub fn refused(&self) -> impl Iterator<Item = (&str, u64)> {
        self.refused.iter().map(|(&reason, &count)| (reason, count))
    }

    /// From submission, or from [when its parents had ended](super::Job::ready_time), to the start of the run that finished; for a job of many tasks, the last of those.
    pub fn waits(&self) -> Summary {
        self.waits
    }

    /// The waits of the jobs of one tier.
    pub fn waits_in(&self, tier: Tier) -> Summary {
        self.waits_by_tier[tier as usize]
    }

    /// The seconds of waiting that are due to each cause, if the simulation was [asked](super::Simulation::with_causes).
    /// They add up to the total of [`waits`](Self::waits). In a long run or a deep backlog, how that divides is estimated
    /// from a sample.
    pub fn causes(&self) -> impl Iterator<Item = (Cause, f64)> {
        self.causes.iter().copied()
    }

    /// The waits on the real machine, of those finished jobs that record one.
    pub fn recorded_waits(&self) -> Summary {
        self.recorded_waits
    }

    /// From submission until the job's scheduler knows that it has ended.
    pub fn responses(&self) -> Summary {
        self.responses
    }

    /// The mean of max(1, (wait + run) / max(run, 10 s)).
    pub fn mean_bounded_slowdown(&self) -> f64 {
        self.mean_bounded_slowdown
    }

    /// From the first submission to the last end.
    pub fn makespan(&self) -> Span {
        self.makespan
    }

    /// The share of CPU time within the makespan that did work which was not lost.
    pub fn utilisation(&self) -> f64 {
        self.utilisation
    }

    /// The same for devices.
    pub fn gpu_utilisation(&self) -> f64 {
        self.gpu_utilisation
    }

    /// The share of the CPU time left idle by guaranteed work that opportunistic work put to use.
    pub fn idle_won_back(&self) -> f64 {
        self.idle_won_back
    }

    /// How many jobs were stopped at their time limit, short of their run time.
    pub fn cut_at_limit(&self) -> u64 {
        self.cut_at_limit
    }

    /// How many containers or gangs were preempted.
    pub fn preemptions(&self) -> u64 {
        self.preemptions
    }

    /// How many were stopped by a lost node or a failed device.
    pub fn interruptions(&self) -> u64 {
        self.interruptions
    }

    /// Whether faults ended at [their bound](super::Faults::new) while jobs were left, which might otherwise never have finished.
    pub fn faults_were_cut(&self) -> bool {
        self.faults_were_cut
    }

    /// The CPU time of tasks that were stopped and had to start over, in the schema's units times seconds.
    pub fn work_lost(&self) -> f64 {
        self.work_lost
    }

    /// How many containers with preferred nodes started at `locality`.
    pub fn placed(&self, locality: Locality) -> u64 {
        self.locality[locality as usize]
    }

    /// How many of the runs that finished were spread over groups of devices, or over domains.
    pub fn straddles(&self) -> &Straddles {
        &self.straddles
    }

    /// How many executors were launched.
    pub fn executors_launched(&self) -> u64 {
        self.executors_launched
    }

    /// The share of the executor time that services wanted which they had.
    pub fn executor_target_met(&self) -> f64 {
        self.executor_target_met
    }

    /// How many services were below their target as they ended.
    pub fn services_short(&self) -> u64 {
        self.services_short
    }

    /// The sum of job number times start in whole seconds, modulo 1,000,000,007.
    pub fn start_checksum(&self) -> u64 {
        self.start_checksum
    }
}

/// A summary of lengths of time. Percentiles are by nearest rank; with no times, everything is zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Summary {
    count: u64,
    total_millis: u128,
    p50: Span,
    p90: Span,
    p99: Span,
    max: Span,
}

impl Summary {
    /// How many there were.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their sum, in seconds.
    pub fn total_secs(&self) -> f64 {
        self.total_millis as f64 / 1000.0
    }

    /// Their mean, in seconds.
    pub fn mean_secs(&self) -> f64 {
        self.total_secs() / self.count.max(1) as f64
    }

    /// The median.
    pub fn p50(&self) -> Span {
        self.p50
    }

    /// The 90th percentile.
    pub fn p90(&self) -> Span {
        self.p90
    }

    /// The 99th percentile.
    pub fn p99(&self) -> Span {
        self.p99
    }

    /// The longest.
    pub fn max(&self) -> Span {
        self.max
    }

    pub(super) fn of(spans: &mut [Span]) -> Self {
        let count = spans.len();
        if count == 0 {
            return Self::default();
        }
        let total_millis = spans.iter().map(|span| u128::from(span.as_millis())).sum();
        // Each lies among those that the one before has left above it.
        let mut below = 0;
        let [p50, p90, p99, max] = [50, 90, 99, 100].map(|percent| {
            let (from, position) = (below, (count * percent).div_ceil(100) - 1);
            below = position;
            *spans[from..].select_nth_unstable(position - from).1
        });
        Self { count: count as u64, total_millis, p50, p90, p99, max }
    }
}

impl FromIterator<Span> for Summary {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        Self::of(&mut spans.into_iter().collect::<Vec<_>>())
    }
}
