//! One call of a `Queue` with 100,000 jobs waiting, against the same with 10,000: it should cost only what it changes.
//!
//! Time stands still, and each change is undone outside the timing, so every call finds the same jobs running and waiting.

use std::time::{Duration, Instant};

use allotter::queue::{Decision, Policy, Wait};
use allotter::tenants::Tenants;
use allotter::{
    Cluster, GPU, Interval, JobId, NodeSpec, Placement, Queue, Request, Reservation, Resource,
    Span, Time,
};
use anyhow::{Context, Result, bail, ensure};

use crate::mix::mix;
use crate::{Side, Suite};

const NODES: u32 = 1000;
const LONG_BACKLOG: usize = 100_000;
const SHORT_BACKLOG: usize = 10_000;
const FEW_SIZES: u64 = 36;
const MANY_SIZES: u64 = 3600;
const TENANTS: u64 = 100;

const PEER: &str = "self, a tenth";
const TARGET: f64 = 0.5;

/// Makes a change, schedules, and undoes both. It returns the time that scheduling took.
type Step = fn(&mut FullCluster) -> Result<Duration>;

const STEPS: [(&str, Step); 3] = [
    ("a release", FullCluster::release_a_job),
    ("a node joins", FullCluster::add_a_node),
    ("a node retires", FullCluster::retire_a_node),
];

pub(crate) fn rows(suite: &mut Suite) {
    for (change, step) in STEPS {
        for (sizes, label) in [(FEW_SIZES, "36"), (MANY_SIZES, "3,600")] {
            let side = move |backlog| -> Result<_> {
                let mut full = FullCluster::new(backlog, sizes, None, None)?;
                Ok(Side::partly_timed(move || step(&mut full)))
            };
            let name = format!("schedule after {change}, 100,000 waiting in {label} sizes");
            suite.row(&name, PEER, TARGET, move || Ok([side(LONG_BACKLOG)?, side(SHORT_BACKLOG)?]));
        }
    }
    let side = |backlog| -> Result<_> {
        let night = Interval::starting(Time::ZERO + Span::HOUR * 6, Span::HOUR * 6)?;
        let fifth = node("").capacity().saturating_mul((NODES / 5).into());
        let mut full = FullCluster::new(
            backlog,
            MANY_SIZES,
            None,
            Some(Reservation::recurring(night, fifth, Span::DAY)?),
        )?;
        Ok(Side::partly_timed(move || full.release_a_job()))
    };
    let name = "schedule after a release, 100,000 waiting in 3,600 sizes, beside a nightly pool";
    suite.row(name, PEER, TARGET, move || Ok([side(LONG_BACKLOG)?, side(SHORT_BACKLOG)?]));
    let sides = || Ok([explain(LONG_BACKLOG)?, explain(SHORT_BACKLOG)?]);
    suite.row("explain a job, 100,000 waiting in 100 tenants", PEER, TARGET, sides);
}

/// Explains each of the last hundred jobs to have arrived, in turn.
fn explain(backlog: usize) -> Result<Side> {
    let FullCluster { cluster, queue, mut placement, submitted, .. } =
        FullCluster::new(backlog, FEW_SIZES, Some(TENANTS), None)?;
    let mut jobs = (submitted - 100..submitted).map(JobId::new).cycle();
    Ok(Side::short(move || {
        let job = jobs.next().context("there are no jobs")?;
        match queue.explain(job, &cluster, &mut placement) {
            Some(wait @ (Wait::Turn { .. } | Wait::Room { .. })) => Ok(wait),
            other => bail!("job {job} waits for neither its turn nor room: {other:?}"),
        }
    }))
}

/// A cluster whose cards are all taken, and an `easy` queue that has nothing left to start.
struct FullCluster {
    cluster: Cluster,
    queue: Queue,
    placement: Placement,
    /// The running jobs, the next to be released first.
    running: Vec<JobId>,
    /// How many jobs there are, running or waiting. Their ids count up from 0.
    submitted: u64,
}

impl FullCluster {
    fn new(
        backlog: usize,
        sizes: u64,
        tenants: Option<u64>,
        reservation: Option<Reservation>,
    ) -> Result<Self> {
        let mut cluster = Cluster::new(allotter::schema());
        for index in 0..NODES {
            cluster.add_node(node(&format!("n{index}")))?;
        }
        reservation.map(|reservation| cluster.reserve(reservation)).transpose()?;
        if tenants.is_some() {
            cluster.set_tenants(Tenants::default());
        }
        let (queue, placement) = (Queue::new(Policy::Easy), Placement::best_fit());
        let mut full = Self { cluster, queue, placement, running: Vec::new(), submitted: 0 };

        // Both sides fill the cluster from the same jobs, so that they differ only in the backlog.
        full.submit_until(SHORT_BACKLOG, sizes, tenants)?;
        full.running = full.schedule()?.0;
        ensure!(full.cluster.free().get(GPU) == 0, "the cluster is not full");
        full.submit_until(backlog, sizes, tenants)?;
        full.schedule_to_start_nothing()?;
        Ok(full)
    }

    fn submit_until(&mut self, backlog: usize, sizes: u64, tenants: Option<u64>) -> Result<()> {
        while self.queue.len() < backlog {
            self.queue.push(request(self.submitted, sizes, tenants), &self.cluster)?;
            self.submitted += 1;
        }
        Ok(())
    }

    fn release_a_job(&mut self) -> Result<Duration> {
        self.running.rotate_left(1);
        let released = self.cluster.release(self.running[0])?;
        let time = self.schedule_and_take_back()?;
        let (request, sites) = (released.request().clone(), released.sites().to_vec());
        self.cluster.adopt(request, sites, self.cluster.now())?;
        self.schedule_to_start_nothing()?;
        Ok(time)
    }

    fn add_a_node(&mut self) -> Result<Duration> {
        let spare = self.cluster.add_node(node("spare"))?;
        let time = self.schedule_and_take_back()?;
        self.cluster.retire_node(spare)?;
        self.schedule_to_start_nothing()?;
        Ok(time)
    }

    fn retire_a_node(&mut self) -> Result<Duration> {
        let spare = self.cluster.add_node(node("spare"))?;
        // Beside a backlog, an ordinary node stays idle only if it is drained.
        self.cluster.drain_node(spare)?;
        self.schedule_to_start_nothing()?;
        self.cluster.retire_node(spare)?;
        self.schedule_to_start_nothing()
    }

    /// Times a pass that must start a job. What it started then goes to the back of the queue.
    fn schedule_and_take_back(&mut self) -> Result<Duration> {
        let (started, time) = self.schedule()?;
        ensure!(!started.is_empty(), "no job started in the room that was gained");
        for job in started {
            let request = self.cluster.release(job)?.request().clone();
            self.queue.push(request, &self.cluster)?;
        }
        Ok(time)
    }

    /// Times a pass that must start no job, and leave one booked.
    fn schedule_to_start_nothing(&mut self) -> Result<Duration> {
        let (started, time) = self.schedule()?;
        ensure!(started.is_empty(), "{} jobs started on a full cluster", started.len());
        ensure!(self.queue.next_wake(&self.cluster).is_some(), "no job is booked");
        Ok(time)
    }

    /// The jobs that one pass starts, and the time that it takes.
    fn schedule(&mut self) -> Result<(Vec<JobId>, Duration)> {
        let start = Instant::now();
        self.queue.schedule(&mut self.cluster, &mut self.placement);
        let time = start.elapsed();
        let mut started = Vec::new();
        while let Some(decision) = self.queue.poll_decision() {
            let Decision::Placed { job, .. } = decision else {
                bail!("a job left the queue without starting: {decision:?}");
            };
            started.push(job);
        }
        while self.cluster.poll_event().is_some() {}
        Ok((started, time))
    }
}

fn node(name: &str) -> NodeSpec {
    NodeSpec::new(name, Resource::new(512 << 30, 64_000).with(GPU, 8000))
}

/// A job takes at most an eighth of a node's CPUs and memory for each card, so any free card has a job that fits.
fn request(id: u64, sizes: u64, tenants: Option<u64>) -> Request {
    // Stepping by a prime deals out every size equally often.
    let size = id * 7919 % sizes;
    let (cards, cpus) = (1 << (size % 4), 2 << (size / 4 % 3));
    let memory_mib = 8192 + size / 12 * 128;
    let amounts =
        Resource::new((cards * memory_mib) << 20, cards * cpus * 1000).with(GPU, cards * 1000);
    let limit = Span::HOUR * (1 << mix(id, 5));
    let request = Request::new(JobId::new(id), amounts).with_time_limit(limit);
    match tenants {
        Some(tenants) => request.with_tenant(&format!("team{}", mix(id << 32, tenants))),
        None => request,
    }
}
