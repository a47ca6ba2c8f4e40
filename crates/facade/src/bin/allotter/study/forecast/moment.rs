//! What a log knew at one moment, and playing on from there until the jobs that wait have started.

use std::cell::Cell;

use allotter::placement::Site;
use allotter::sim::{Job, Record, Simulation, Stage};
use allotter::{Cluster, Interval, NodeId, Request, Span, Time};
use hashbrown::HashMap;

use super::log::{Log, Settings};
use crate::study::parents::CutParents;

/// A job that has not started by then has no start.
const HORIZON: Span = Span::from_hours(10 * 365 * 24);

/// For each job of a moment, how long from then until its first task starts. Those that run have none.
pub(super) type Played = Vec<Option<Span>>;

pub(super) struct Moment<'a> {
    pub(super) log: &'a Log<'a>,
    pub(super) now: Time,
    /// As they are known: those that run, in the order of their starts, and then those that wait, in that of their arrival.
    /// A play tells each from the others by its line, which is its position here.
    pub(super) jobs: Vec<Job>,
    /// Each of those as the log has it.
    pub(super) logged: Vec<&'a Job>,
    /// How many of them run.
    pub(super) running: usize,
    pub(super) held: Vec<&'a Job>,
    /// The jobs that have run to their ends.
    pub(super) ended: Vec<&'a Job>,
    /// The jobs that are over, and so hold up none that is after them.
    pub(super) over: CutParents,
}

impl<'a> Moment<'a> {
    /// `jobs` are those of `log`, less any that are `over` already.
    pub(super) fn new(
        log: &'a Log<'a>,
        jobs: impl IntoIterator<Item = &'a Job>,
        mut over: CutParents,
        now: Time,
    ) -> Self {
        let [mut running, mut waiting, mut held, mut ended] = [const { Vec::new() }; 4];
        for job in jobs {
            match job.stage_at(now) {
                Stage::Running => running.push(job),
                Stage::Waiting => waiting.push(job),
                Stage::Held => held.push(job),
                Stage::Unsubmitted => {}
                stage => {
                    over.add(job);
                    ended.extend((stage == Stage::Ended).then_some(job));
                }
            }
        }
        running.sort_by_key(|job| job.recorded_start().unwrap_or(job.submit_time()));
        let (count, logged) = (running.len(), [running, waiting].concat());
        let known = |(position, job): (usize, &&Job)| {
            let trace = log.scenario.workload.source.trace().filter(|_| position < count);
            let nodes = trace.and_then(|trace| trace.recorded_nodes(job, &log.scenario.cluster));
            let known = over.apply(job.known_at(now)).with_line(position as u64);
            known.map_request(|request| nodes.into_iter().fold(request, Request::with_preferred))
        };
        let jobs = logged.iter().enumerate().map(known).collect();
        let mut moment = Self { log, now, jobs, logged, running: count, held, ended, over };
        if !moment.waiting().is_empty() && !log.scenario.workload.is_pooled() {
            moment.make_room();
        }
        moment
    }

    /// Running jobs whose nodes are not recorded are placed in the order of their starts. If that leaves no room for some, this gives them
    /// nodes with the largest first.
    fn make_room(&mut self) {
        let capacity = self.log.scenario.cluster.capacity();
        let mut order: Vec<_> = self.jobs[..self.running].iter().collect();
        let placed = self.nodes_of(&order).len();
        if placed == self.running {
            return;
        }
        let size = |job: &Job| {
            let shares = job.request().size().amounts().zip(capacity.amounts());
            shares.map(|(own, all)| own as f64 / all.max(1) as f64).fold(0.0, f64::max)
        };
        order.sort_by(|one, other| {
            let [ours, theirs] = [one, other].map(|job| job.request().preferred().is_none());
            ours.cmp(&theirs).then(size(other).total_cmp(&size(one)))
        });
        let better = Some(self.nodes_of(&order)).filter(|nodes| nodes.len() > placed);
        for (position, nodes) in better.into_iter().flatten() {
            let job = &mut self.jobs[position];
            *job = job
                .clone()
                .map_request(|request| request.with_preferred(nodes.into_iter().collect()));
        }
    }

    /// By position, the nodes of the running jobs that find room in this `order`.
    fn nodes_of(&self, order: &[&Job]) -> HashMap<usize, Vec<NodeId>> {
        let (mut nodes, jobs) = (
            HashMap::<_, Vec<_>>::new(),
            order.iter().map(|&job| job.clone().with_submit_time(Time::ZERO)),
        );
        self.idle_cluster().with_horizon(Time::ZERO).run_with(jobs, |record, _| {
            if let Record::Started { job: Some(job), allocation, .. } = record {
                nodes
                    .entry(position_of(job).unwrap_or_default())
                    .or_default()
                    .extend(allocation.sites().iter().map(Site::node));
            }
        });
        nodes
    }

    /// The positions of the jobs that wait.
    pub(super) fn waiting(&self) -> std::ops::Range<usize> {
        self.running..self.jobs.len()
    }

    /// How long the job at `position` has been eligible.
    pub(super) fn queued_for(&self, position: usize) -> Span {
        self.now.saturating_since(self.logged[position].submit_time())
    }

    /// The cluster as it is, without its jobs.
    pub(super) fn simulation(&self) -> Simulation {
        let users = self.ended.iter().chain(&self.logged[..self.running]);
        self.idle_cluster()
            .with_outages(self.log.outages(self.now))
            .with_past_use(users.map(|&job| job.clone()), self.now)
            .with_horizon(self.now.saturating_add(HORIZON))
    }

    /// The nodes that a what-if adds are away until now, since nothing can be running on them.
    fn idle_cluster(&self) -> Simulation {
        let Log { scenario, settings: Settings { policies, depth, .. }, .. } = self.log;
        let placement = scenario.placement_for(policies.placement, || self.jobs.iter().cloned());
        let added =
            scenario.cluster.nodes().skip(scenario.cluster.nodes().count() - scenario.added_nodes);
        let absent =
            added.filter_map(|node| Some((node.id(), Interval::new(Time::ZERO, self.now).ok()?)));
        scenario.simulation(*policies, *depth, placement).with_outages(absent)
    }

    /// Plays its own `jobs`, and any that come later. `observe` is shown each step of the former, with the position of its job.
    pub(super) fn play(
        &self,
        simulation: Simulation,
        jobs: impl Iterator<Item = Job>,
        mut observe: impl FnMut(usize, Record<'_>, &Cluster),
    ) -> Played {
        let (mut starts, mut is_settled) =
            (vec![None; self.jobs.len()], vec![false; self.jobs.len()]);
        let open = Cell::new(self.waiting().len());
        let step = |record: Record<'_>, cluster: &Cluster| {
            let (job, settles) = match record {
                Record::Started { job: Some(job), .. } | Record::Refused { job, .. } => (job, true),
                Record::Ended { job: Some(job), .. }
                | Record::Waiting { job, .. }
                | Record::PassedOver { job, .. }
                | Record::Held { job, .. } => (job, false),
                _ => return,
            };
            let Some(position) = position_of(job) else { return };
            if settles
                && position >= self.running
                && !std::mem::replace(&mut is_settled[position], true)
            {
                open.set(open.get() - 1);
                let has_started = matches!(record, Record::Started { .. });
                starts[position] = has_started.then(|| cluster.now().saturating_since(self.now));
            }
            observe(position, record, cluster);
        };
        simulation.run_while(|_| open.get() > 0, jobs, step);
        starts
    }
}

/// `None` for a job that has come since the moment.
fn position_of(job: &Job) -> Option<usize> {
    job.line()?.try_into().ok()
}
