//! Plays work through time on a [`Cluster`].
//!
//! ```
//! use allotter::queue::Policy;
//! use allotter::sim::{Job, Simulation};
//! use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource, Span, Time};
//!
//! let mut cluster = Cluster::new(allotter::schema());
//! cluster.add_node(NodeSpec::new("machine", Resource::new(0, 4000)))?;
//! let jobs = [1, 2].map(|id| {
//!     Job::new(Request::new(JobId::new(id), Resource::new(0, 3000)), Time::ZERO, Span::HOUR)
//! });
//! let figures = Simulation::new(cluster, Queue::new(Policy::Easy), Placement::best_fit()).run(jobs);
//! assert_eq!((figures.waits().max(), figures.utilisation()), (Span::HOUR, 0.75));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod allocators;
mod causes;
mod engine;
mod faults;
mod figures;
mod job;
mod pack;
mod packed;
mod random;
mod record;
mod service;
pub(crate) mod slurm;
mod straddles;
mod tally;

use std::sync::Arc;

pub use allocators::Allocators;
pub use causes::Cause;
use engine::Engine;
pub(crate) use engine::Repin;
pub use faults::Faults;
pub use figures::{Figures, Summary};
pub(crate) use job::{Details, Past, Speeds};
pub use job::{Job, Stage};
use opportunistic::NodeId;
pub use pack::{Packing, PackingError};
pub use packed::{Leftover, Packed};
pub(crate) use random::Random;
pub use record::Record;
use resource_types::{Interval, Ratio, Span, Time};
pub use service::Service;
pub use slurm::{Priority, Slurm};
pub use straddles::Straddles;

use crate::cluster::Cluster;
use crate::placement::Placement;
use crate::queue::Queue;

/// A cluster, its policies, and what else happens to it beside the jobs.
///
/// At one instant, completions come first, then arrivals, then scheduling. A task that is stopped starts
/// over, from the back of the queue. The same inputs and seed give the same run.
#[derive(Debug, Clone)]
pub struct Simulation {
    cluster: Cluster,
    queue: Queue,
    placement: Placement,
    allocators: Option<Allocators>,
    faults: Option<Faults>,
    services: Vec<Service>,
    seed: u64,
    explained: Option<String>,
    all_explained_at: Option<Time>,
    horizon: Option<Time>,
    slurm: Option<Slurm>,
    outages: Vec<(NodeId, Interval)>,
    pauses: Vec<Interval>,
    maintenance: Vec<Interval>,
    shortages: Vec<(Arc<str>, Interval, Ratio)>,
    repins: Vec<Repin>,
    period: Option<Interval>,
    finds_causes: bool,
}

impl Simulation {
    /// A simulation in which `queue` places all jobs, knowing everything and taking no time.
    ///
    /// Jobs and waiting requests that `cluster` and `queue` already hold are dropped.
    pub fn new(mut cluster: Cluster, mut queue: Queue, placement: Placement) -> Self {
        for job in cluster.jobs().map(|job| job.request().job()).collect::<Vec<_>>() {
            cluster.release(job).ok();
        }
        while cluster.poll_event().is_some() {}
        for job in queue.requests().map(crate::Request::job).collect::<Vec<_>>() {
            queue.remove(job);
        }
        while queue.poll_decision().is_some() {}
        Self {
            cluster,
            queue,
            placement,
            allocators: None,
            faults: None,
            services: Vec::new(),
            seed: 0,
            explained: None,
            all_explained_at: None,
            horizon: None,
            slurm: None,
            outages: Vec::new(),
            pauses: Vec::new(),
            maintenance: Vec::new(),
            shortages: Vec::new(),
            repins: Vec::new(),
            period: None,
            finds_causes: false,
        }
    }

    /// Hands opportunistic jobs to distributed allocators. Gangs, jobs confined to some nodes, those of tenants with limits,
    /// and those that charge counters, have caps or holds, or wait for other jobs stay with the queue. Services use allocators in any case.
    #[must_use]
    pub fn with_allocators(self, allocators: Allocators) -> Self {
        Self { allocators: Some(allocators), ..self }
    }

    /// Schedules as a Slurm site does, in place of the queue's own policy and order: by multifactor priority, within
    /// the site's limits, with its preemption, and with bookings that take their nodes whole. If the cluster has tenants, they take the
    /// place of the site's fair shares, limits and preemption.
    #[must_use]
    pub fn with_slurm(self, slurm: Slurm) -> Self {
        Self { slurm: Some(slurm), ..self }
    }

    /// Drains each node for a time, which the queue does not know beforehand. They may overlap.
    #[must_use]
    pub fn with_outages(mut self, outages: impl IntoIterator<Item = (NodeId, Interval)>) -> Self {
        self.outages.extend(outages);
        self
    }

    /// Has the queue start nothing during these intervals, which it does not know beforehand. Running jobs go on. They may overlap.
    #[must_use]
    pub fn with_pauses(mut self, pauses: impl IntoIterator<Item = Interval>) -> Self {
        self.pauses.extend(pauses);
        self
    }

    /// Has the queue start no job whose limit reaches into one of these intervals. They may overlap.
    #[must_use]
    pub fn with_maintenance(mut self, maintenance: impl IntoIterator<Item = Interval>) -> Self {
        self.maintenance.extend(maintenance);
        self
    }

    /// Has each named [cap](Job::with_cap) bind only during its intervals, and then at the share that is given; of several, at the least.
    /// This takes part of some nodes out of service, even of a single one, if each job's share of the cap is its share of those nodes.
    #[must_use]
    pub fn with_shortages(
        mut self,
        shortages: impl IntoIterator<Item = (Arc<str>, Interval, Ratio)>,
    ) -> Self {
        self.shortages.extend(shortages);
        self
    }

    /// Has the cluster's pinned reservations get their nodes at these times.
    pub(crate) fn with_repins(self, repins: Vec<Repin>) -> Self {
        Self { repins, ..self }
    }

    /// Has the makespan, and the figures of use, cover only what falls within `period`.
    #[must_use]
    pub fn with_period(self, period: Interval) -> Self {
        Self { period: Some(period), ..self }
    }

    /// Makes things go wrong.
    #[must_use]
    pub fn with_faults(self, faults: Faults) -> Self {
        Self { faults: Some(faults), ..self }
    }

    /// Adds applications that keep executors at a target.
    #[must_use]
    pub fn with_services(mut self, services: impl IntoIterator<Item = Service>) -> Self {
        self.services.extend(services);
        self
    }

    /// How long preempted work takes to leave. The default is [the cluster's](Cluster::set_grace).
    #[must_use]
    pub fn with_grace(mut self, grace: Span) -> Self {
        self.cluster.set_grace(grace);
        self
    }

    /// Seeds the allocators and the faults. The default is 0.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Records what jobs with this [label](Job::label) wait for in the queue.
    #[must_use]
    pub fn with_explained(self, label: impl Into<String>) -> Self {
        Self { explained: Some(label.into()), ..self }
    }

    /// Records what every job waits for, once and in the queue's order, when the first instant from `time` on has been played.
    #[must_use]
    pub fn with_all_explained_at(self, time: Time) -> Self {
        Self { all_explained_at: Some(time), ..self }
    }

    /// Plays nothing after `horizon`. Jobs that still wait or run then are in no figure, and none is refused for waiting on them.
    #[must_use]
    pub fn with_horizon(self, horizon: Time) -> Self {
        Self { horizon: Some(horizon), ..self }
    }

    /// Has what `jobs` used on the real machine before `time` count towards the shares of tenants and of a [Slurm site](Self::with_slurm), for a
    /// simulation that begins then. Give the site first.
    #[must_use]
    pub fn with_past_use(mut self, jobs: impl IntoIterator<Item = Job>, time: Time) -> Self {
        let cluster = &mut self.cluster;
        let counts = cluster.tenants().is_some();
        let jobs = jobs.into_iter().inspect(|job| {
            let start = job.recorded_start().filter(|_| counts);
            let end = |start: Time| {
                job.recorded_end().unwrap_or(time).min(start.saturating_add(job.run_time()))
            };
            if let Some(ran) =
                start.and_then(|start| Interval::new(start, end(start).min(time)).ok())
            {
                cluster.add_past_run(job.request(), job.tasks(), ran, time);
            }
        });
        match self.slurm {
            Some(slurm) => self.slurm = Some(slurm.with_past_use(jobs, time)),
            None if counts => jobs.for_each(drop),
            None => {}
        }
        self
    }

    /// Works out [why jobs wait](Figures::causes).
    #[must_use]
    pub fn with_causes(self) -> Self {
        Self { finds_causes: true, ..self }
    }

    /// Plays `jobs` until all have ended or been refused.
    ///
    /// They are read lazily and must come in order of submission; one that comes late arrives when it is
    /// read. Memory grows with the jobs in progress, and by 24 bytes at most for each that has ended. Each name that is
    /// [awaited](Job::awaited_as) is kept to the end.
    pub fn run(self, jobs: impl IntoIterator<Item = Job>) -> Figures {
        self.run_with(jobs, |_, _| {})
    }

    /// Like [`run`](Self::run), and shows `observe` every step with the cluster as it then is.
    pub fn run_with(
        self,
        jobs: impl IntoIterator<Item = Job>,
        mut observe: impl FnMut(Record<'_>, &Cluster),
    ) -> Figures {
        let mut engine = Engine::new(self, &mut observe);
        engine.run(&mut jobs.into_iter(), &mut |_| true);
        engine.into_figures()
    }

    /// Like [`run_with`](Self::run_with), but gives up once `goes_on` says no. After each pass of the queue, that
    /// is told how many guaranteed tasks wait, which is what makes
    /// [conservative](crate::queue::Policy::Conservative) backfilling slow.
    pub fn run_while(
        self,
        mut goes_on: impl FnMut(usize) -> bool,
        jobs: impl IntoIterator<Item = Job>,
        mut observe: impl FnMut(Record<'_>, &Cluster),
    ) -> Option<Figures> {
        let mut engine = Engine::new(self, &mut observe);
        engine.run(&mut jobs.into_iter(), &mut goes_on).then(|| engine.into_figures())
    }
}
