//! Adding up a simulation as it runs.

use std::collections::BTreeMap;

use opportunistic::{Class, Locality};
use resource_types::{Interval, Resource, Span, Time};

use super::{Cause, Figures, Job, Straddles, Summary};
use crate::cluster::{Allocation, Cluster, Obstacle, Refusal};
use crate::placement::Site;
use crate::request::{GPU, Request};

const CHECKSUM_MODULUS: i128 = 1_000_000_007;

/// Runs shorter than this do not inflate the slowdown.
const SLOWDOWN_FLOOR: Span = Span::from_secs(10);

/// The sums from which [`Figures`] are made.
#[derive(Debug, Clone, Default)]
pub(super) struct Tally {
    period: Option<Interval>,
    refused: BTreeMap<&'static str, u64>,
    pub(super) preemptions: u64,
    pub(super) interruptions: u64,
    pub(super) executors_launched: u64,
    pub(super) executor_seconds_wanted: f64,
    pub(super) executor_seconds_had: f64,
    pub(super) services_short: u64,
    cut_at_limit: u64,
    locality: [u64; 3],
    pub(super) straddles: Straddles,
    /// By `Tier`.
    waits: [Vec<Span>; 3],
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
    pub(super) fn within(period: Option<Interval>) -> Self {
        Self { period, ..Self::default() }
    }

    /// `run` is how long a task took. Returns its wait, if that counts.
    pub(super) fn finish(&mut self, job: &Job, start: Time, run: Span, now: Time) -> Option<Span> {
        self.extend(job.submit_time(), now);
        if job.is_in_place() || job.never_started() {
            return None;
        }
        let (request, wait) = (job.request(), start.saturating_since(job.ready_time()?));
        self.waits[request.tier() as usize].push(wait);
        self.recorded_waits.extend(job.recorded_wait());
        self.cut_at_limit += u64::from(job.is_cut_at_limit());
        self.responses.push(now.saturating_since(job.submit_time()));
        self.slowdown += ((wait.as_secs_f64() + run.as_secs_f64())
            / run.max(SLOWDOWN_FLOOR).as_secs_f64())
        .max(1.0);
        let term =
            i128::from(request.job().number()) * i128::from(start.as_millis().div_euclid(1000));
        self.checksum = (self.checksum + term).rem_euclid(CHECKSUM_MODULUS);
        Some(wait)
    }

    pub(super) fn refuse(&mut self, reason: &'static str) {
        *self.refused.entry(reason).or_default() += 1;
    }

    pub(super) fn serve(&mut self, life: Interval) {
        self.extend(life.start(), life.end());
    }

    pub(super) fn work(&mut self, request: &Request, start: Time, end: Time, kept: bool) {
        let ran = self.clip(end).saturating_since(self.clip(start));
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

    pub(super) fn into_figures(
        mut self,
        capacity: &Resource,
        causes: Vec<(Cause, f64)>,
    ) -> Figures {
        let makespan = self.active.map_or(Span::ZERO, |(first, last)| last.saturating_since(first));
        let [cpu, gpu] = [capacity.cpu(), capacity.get(GPU)]
            .map(|amount| amount as f64 * makespan.as_secs_f64());
        let waits_by_tier = self.waits.each_mut().map(|waits| Summary::of(waits));
        let [reserved, mut waits, opportunistic] = self.waits;
        waits.extend(reserved.into_iter().chain(opportunistic));
        Figures {
            refused: self.refused,
            waits: Summary::of(&mut waits),
            waits_by_tier,
            causes,
            recorded_waits: Summary::of(&mut self.recorded_waits),
            responses: Summary::of(&mut self.responses),
            mean_bounded_slowdown: share(self.slowdown, waits.len() as f64),
            makespan,
            utilisation: share(self.guaranteed_cpu + self.opportunistic_cpu, cpu),
            gpu_utilisation: share(self.gpu, gpu),
            idle_won_back: share(self.opportunistic_cpu, cpu - self.guaranteed_cpu),
            preemptions: self.preemptions,
            interruptions: self.interruptions,
            faults_were_cut: false,
            cut_at_limit: self.cut_at_limit,
            work_lost: self.lost_cpu,
            locality: self.locality,
            straddles: self.straddles,
            executors_launched: self.executors_launched,
            executor_target_met: share(self.executor_seconds_had, self.executor_seconds_wanted),
            services_short: self.services_short,
            start_checksum: self.checksum.try_into().unwrap_or_default(),
        }
    }

    fn clip(&self, time: Time) -> Time {
        self.period.map_or(time, |period| time.clamp(period.start(), period.end()))
    }

    fn extend(&mut self, from: Time, to: Time) {
        let (from, to) = (self.clip(from), self.clip(to));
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
        Obstacle::NodeShort { .. }
        | Obstacle::ClusterShort { .. }
        | Obstacle::Fragmented
        | Obstacle::DevicesShort { .. } => "larger than the machine",
        Obstacle::TenantLimit { .. } => "above its tenant's limit",
        Obstacle::SiteLimit { .. } => "above a new limit",
        Obstacle::DomainShort { .. } | Obstacle::DomainFragmented { .. } => {
            "larger than any domain that it must stay within"
        }
        Obstacle::NoNodes | Obstacle::NoDomains { .. } => "no eligible node",
        Obstacle::Reserved { .. } | Obstacle::Pinned | Obstacle::Kept => {
            "no gap between reservations"
        }
        Obstacle::ReservationClosed { .. }
        | Obstacle::ReservationShort { .. }
        | Obstacle::UnknownReservation { .. } => "not covered by its reservation",
        Obstacle::NoLabels { .. } => "no node meets its constraint",
        Obstacle::NotShared => "no node that it may share",
        Obstacle::CounterShort { .. } => "more licences than there are",
        Obstacle::UnknownCounter { .. } => "unknown licence",
        Obstacle::DependencyFailed { .. } => "after a job that can never start",
        Obstacle::UnknownDependency { .. } => "after a job that is not played",
        Obstacle::Circle { .. } => "circle of dependencies",
        Obstacle::SearchGaveUp => "its parts were too hard to fit",
        _ => "malformed request",
    }
}
