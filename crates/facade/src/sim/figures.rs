//! What a simulation achieved.

use std::collections::BTreeMap;

use opportunistic::{Class, Locality};
use resource_types::{Interval, Resource, Span, Time};

use super::Job;
use crate::cluster::{Allocation, Cluster, Obstacle, Refusal};
use crate::placement::Site;
use crate::request::{GPU, Request};

const CHECKSUM_MODULUS: i128 = 1_000_000_007;

/// Runs shorter than this do not inflate the slowdown.
const SLOWDOWN_FLOOR: Span = Span::from_secs(10);

/// The results of one run. Shares are between 0 and 1, and are 0 where there is nothing to share.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Figures {
    /// How many jobs could never start, by reason.
    pub refused: BTreeMap<&'static str, u64>,
    /// From submission to the start of the run that finished; for a job of many tasks, the last of those.
    pub waits: Times,
    /// The waits of guaranteed jobs with no reservation.
    pub guaranteed_waits: Times,
    /// The waits of jobs with a reservation.
    pub reserved_waits: Times,
    /// The waits of opportunistic jobs.
    pub opportunistic_waits: Times,
    /// The waits on the real machine, of those finished jobs that record one.
    pub recorded_waits: Times,
    /// From submission until the job's scheduler knows that it has ended.
    pub responses: Times,
    /// The mean of max(1, (wait + run) / max(run, 10 s)).
    pub mean_bounded_slowdown: f64,
    /// From the first submission to the last end.
    pub makespan: Span,
    /// The share of CPU time within the makespan that did work which was not lost.
    pub utilisation: f64,
    /// The same for devices.
    pub gpu_utilisation: f64,
    /// The share of the CPU time left idle by guaranteed work that opportunistic work put to use.
    pub idle_won_back: f64,
    /// How many containers or gangs were preempted.
    pub preemptions: u64,
    /// How many were stopped by a lost node or a failed device.
    pub interruptions: u64,
    /// The CPU time of tasks that were stopped and had to start over, in the schema's units times seconds.
    pub work_lost: f64,
    /// How many tasks with preferred nodes started on one, in its rack, and elsewhere.
    pub locality: [u64; 3],
    /// How many executors were launched.
    pub executors_launched: u64,
    /// The share of the executor time that services wanted which they had.
    pub executor_target_met: f64,
    /// How many services were below their target as they ended.
    pub services_short: u64,
    /// The sum of job number times start in whole seconds, modulo 1,000,000,007.
    pub start_checksum: u64,
}

/// A summary of times. Percentiles are by nearest rank; with no times, everything is zero.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Times {
    /// How many there were.
    pub count: u64,
    /// Their sum, in seconds.
    pub total_s: f64,
    /// Their mean, in seconds.
    pub mean_s: f64,
    /// The median.
    pub p50: Span,
    /// The 90th percentile.
    pub p90: Span,
    /// The 99th percentile.
    pub p99: Span,
    /// The longest.
    pub max: Span,
}

impl Times {
    fn of(spans: &mut [Span]) -> Self {
        let count = spans.len();
        if count == 0 {
            return Self::default();
        }
        let total_s =
            spans.iter().map(|span| u128::from(span.as_millis())).sum::<u128>() as f64 / 1000.0;
        let [p50, p90, p99, max] = [50, 90, 99, 100]
            .map(|percent| *spans.select_nth_unstable((count * percent).div_ceil(100) - 1).1);
        Self { count: count as u64, total_s, mean_s: total_s / count as f64, p50, p90, p99, max }
    }
}

/// The sums from which [`Figures`] are made.
#[derive(Debug, Clone, Default)]
pub(super) struct Tally {
    pub(super) refused: BTreeMap<&'static str, u64>,
    pub(super) preemptions: u64,
    pub(super) interruptions: u64,
    pub(super) executors_launched: u64,
    pub(super) executor_seconds_wanted: f64,
    pub(super) executor_seconds_had: f64,
    pub(super) services_short: u64,
    locality: [u64; 3],
    guaranteed_waits: Vec<Span>,
    reserved_waits: Vec<Span>,
    opportunistic_waits: Vec<Span>,
    recorded_waits: Vec<Span>,
    responses: Vec<Span>,
    slowdown: f64,
    checksum: i128,
    active: Option<(Time, Time)>,
    guaranteed_cpu: f64,
    opportunistic_cpu: f64,
    gpu: f64,
    lost_cpu: f64,
}

impl Tally {
    pub(super) fn finish(&mut self, job: &Job, start: Time, now: Time) {
        let (request, wait) = (job.request(), start.saturating_since(job.submit()));
        match (request.class(), request.reservation()) {
            (Class::Opportunistic, _) => self.opportunistic_waits.push(wait),
            (Class::Guaranteed, Some(_)) => self.reserved_waits.push(wait),
            (Class::Guaranteed, None) => self.guaranteed_waits.push(wait),
        }
        self.recorded_waits.extend(job.recorded_wait());
        self.responses.push(now.saturating_since(job.submit()));
        self.slowdown += ((wait.as_secs_f64() + job.run().as_secs_f64())
            / job.run().max(SLOWDOWN_FLOOR).as_secs_f64())
        .max(1.0);
        let term =
            i128::from(request.job().number()) * i128::from(start.as_millis().div_euclid(1000));
        self.checksum = (self.checksum + term).rem_euclid(CHECKSUM_MODULUS);
        self.extend(job.submit(), now);
    }

    pub(super) fn serve(&mut self, life: Interval) {
        self.extend(life.start(), life.end());
    }

    pub(super) fn work(&mut self, request: &Request, ran: Span, kept: bool) {
        let (total, seconds) = (request.total(), ran.as_secs_f64());
        let cpu = match request.class() {
            _ if !kept => &mut self.lost_cpu,
            Class::Guaranteed => &mut self.guaranteed_cpu,
            Class::Opportunistic => &mut self.opportunistic_cpu,
        };
        *cpu += total.cpu() as f64 * seconds;
        if kept {
            self.gpu += total.get(GPU) as f64 * seconds;
        }
    }

    /// Counts where a task has started, if it preferred some nodes.
    pub(super) fn place(&mut self, allocation: &Allocation, cluster: &Cluster) {
        let Some(preferred) = allocation.request().preferred() else { return };
        let rack = |node| {
            cluster.node(node).map(|node| node.spec().rack()).filter(|rack| !rack.is_empty())
        };
        for node in allocation.sites().iter().map(Site::node) {
            let locality = if preferred.contains(node) {
                Locality::Host
            } else if rack(node).is_some()
                && preferred.iter().any(|wanted| rack(wanted) == rack(node))
            {
                Locality::Rack
            } else {
                Locality::Any
            };
            self.locality[locality as usize] += 1;
        }
    }

    pub(super) fn into_figures(mut self, capacity: &Resource) -> Figures {
        let makespan = self.active.map_or(Span::ZERO, |(first, last)| last.saturating_since(first));
        let [cpu, gpu] = [capacity.cpu(), capacity.get(GPU)]
            .map(|amount| amount as f64 * makespan.as_secs_f64());
        let guaranteed_waits = Times::of(&mut self.guaranteed_waits);
        let mut waits = self.guaranteed_waits;
        waits.extend(self.reserved_waits.iter().chain(&self.opportunistic_waits));
        Figures {
            refused: self.refused,
            waits: Times::of(&mut waits),
            guaranteed_waits,
            reserved_waits: Times::of(&mut self.reserved_waits),
            opportunistic_waits: Times::of(&mut self.opportunistic_waits),
            recorded_waits: Times::of(&mut self.recorded_waits),
            responses: Times::of(&mut self.responses),
            mean_bounded_slowdown: share(self.slowdown, waits.len() as f64),
            makespan,
            utilisation: share(self.guaranteed_cpu + self.opportunistic_cpu, cpu),
            gpu_utilisation: share(self.gpu, gpu),
            idle_won_back: share(self.opportunistic_cpu, cpu - self.guaranteed_cpu),
            preemptions: self.preemptions,
            interruptions: self.interruptions,
            work_lost: self.lost_cpu,
            locality: self.locality,
            executors_launched: self.executors_launched,
            executor_target_met: share(self.executor_seconds_had, self.executor_seconds_wanted),
            services_short: self.services_short,
            start_checksum: self.checksum.try_into().unwrap_or_default(),
        }
    }

    fn extend(&mut self, from: Time, to: Time) {
        self.active =
            Some(self.active.map_or((from, to), |(first, last)| (first.min(from), last.max(to))));
    }
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// The heading under which a refused job is counted.
pub(super) fn reason(refusal: &Refusal) -> &'static str {
    match refusal.obstacle() {
        Obstacle::NodeShort(_) | Obstacle::ClusterShort(_) | Obstacle::Fragmented => {
            "larger than the machine"
        }
        Obstacle::NoNodes => "no eligible node",
        Obstacle::Reserved { .. } | Obstacle::Pinned => "no gap between reservations",
        Obstacle::ReservationClosed(_)
        | Obstacle::ReservationShort(..)
        | Obstacle::UnknownReservation(_) => "not covered by its reservation",
        _ => "malformed request",
    }
}
