//! The cluster's state: its nodes, devices and reservations, and what runs where.

mod allocation;
mod changes;
mod commitments;
mod counter_future;
mod counters;
mod cuts;
mod diagnose;
mod earmarks;
mod event;
mod forecast;
mod future;
mod jobs;
mod licences;
mod node_limits;
mod nodes;
mod pins;
mod pool;
mod propose;
mod refusal;
mod reservations;
mod sharing;
mod shortage;
mod stops;
#[cfg(feature = "serde")]
mod stored;
mod tenants;
mod victims;

use std::collections::VecDeque;

pub use allocation::Allocation;
use allocation::Serial;
pub use changes::TimeLimitError;
pub(crate) use counters::{Counter, Counters, Overdraft, PerCounter};
#[cfg(feature = "sim")]
pub(crate) use diagnose::Fit;
use earmarks::Earmarks;
pub(crate) use earmarks::{Booked, Moves, NO_BOOKINGS};
pub use event::{Event, StopCause};
use forecast::PooledForecast;
pub(crate) use future::{FAR_FUTURE, Future, News, Occupancy, window};
use hashbrown::HashMap;
pub use jobs::{Start, UnknownJob};
pub use licences::{CounterInUse, CounterUse};
pub use nodes::{AddNodeError, RemoveNodeError, UnknownDevice, UnknownNode, UpdateNodeError};
use opportunistic::{NodeId, Nodes};
pub(crate) use pins::Pins;
#[cfg(feature = "config")]
pub(crate) use pins::WHOLE_NODE;
use pool::{Load, Pool};
pub use propose::Proposal;
#[cfg(feature = "serde")]
pub(crate) use propose::check_parts;
pub use refusal::{Obstacle, Refusal};
pub use reservations::ReserveError;
use resource_types::{Resource, Schema, Span, Time};
use rle_plan::{Plan, Timeline};
use sharing::Exclusive;
use stops::Stops;
#[cfg(feature = "serde")]
pub(crate) use stored::{StoredSite, checked_sites, stored_tasks};
pub(crate) use victims::Claim;

use crate::journal::{Digest, Journal};
use crate::node::{Fleet, Node, NodeStatus};
use crate::request::JobId;
use crate::tenants::Accounts;

/// Nodes, their devices, reservations and jobs. It holds no policy and reads no clock.
///
/// No node, device or reserved instant is ever over-committed, and a call that fails changes nothing.
/// A job holds its resources until it is [released](Self::release), even once it has been told to stop.
///
/// ```
/// use allotter::cluster::{Event, Start};
/// use allotter::{Class, Cluster, JobId, NodeSpec, Placement, Request, Resource};
///
/// let mut cluster = Cluster::new(allotter::schema());
/// cluster.add_node(NodeSpec::new("node-1", Resource::new(8 << 30, 4000)))?;
/// let mut placement = Placement::best_fit();
///
/// let [batch, service] = [1, 2].map(|id| Request::new(JobId::new(id), Resource::new(1 << 30, 3000)));
/// let proposal = cluster.propose(&batch.with_class(Class::Opportunistic), &mut placement)?;
/// assert_eq!(cluster.commit(proposal)?, Start::Now);
///
/// let proposal = cluster.propose(&service, &mut placement)?;
/// assert_eq!(proposal.victims(), [JobId::new(1)]);
/// assert_eq!(cluster.commit(proposal)?, Start::AfterVictims);
/// while let Some(event) = cluster.poll_event() {
///     if let Event::Stop { job, .. } = event {
///         cluster.release(job)?;
///     }
/// }
/// assert!(cluster.job(service.job()).is_some_and(|job| job.started().is_some()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Cluster {
    schema: Schema,
    now: Time,
    fleet: Fleet,
    pool: Pool,
    pins: Pins,
    earmarks: Earmarks,
    jobs: HashMap<JobId, Allocation>,
    exclusive: Exclusive,
    /// The jobs that cannot start until stopped jobs have been released: to make room under a tenant's limit, or because they may not share a node.
    awaiting_others: Vec<JobId>,
    /// The serial that the next job to be placed gets. It is above that of every job in the cluster.
    next_serial: Serial,
    accounts: Option<Box<Accounts>>,
    /// What the jobs have taken of each limit. The sums are derived from the jobs and the tenants.
    counters: Counters,
    /// How long victims are expected to take to leave.
    grace: Span,
    stops: Stops,
    /// Goes up whenever jobs that were preempted may preempt again, so that a queue knows to look at them.
    displacers_ended: u64,
    events: VecDeque<Event>,
    /// The guaranteed jobs that have started, changed or ended, from which a queue brings its [`Future`] up to date.
    journal: Journal<JobId>,
    /// A digest of the changes to nodes, devices and reservations, so that a queue knows when to plan afresh.
    layout: Digest,
}

/// Two clusters are equal if they are in the same state, whichever calls led to it.
impl PartialEq for Cluster {
    fn eq(&self, other: &Self) -> bool {
        (&self.schema, self.now, self.grace, &self.fleet, &self.pool)
            == (&other.schema, other.now, other.grace, &other.fleet, &other.pool)
            && (&self.pins, &self.earmarks, &self.jobs, &self.accounts, &self.stops, &self.events)
                == (
                    &other.pins,
                    &other.earmarks,
                    &other.jobs,
                    &other.accounts,
                    &other.stops,
                    &other.events,
                )
            && self.counters.named() == other.counters.named()
    }
}

/// A cluster was asked to move its time back.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the time is already {now}, which is after {asked}")]
#[non_exhaustive]
pub struct AdvanceError {
    /// The cluster's time.
    pub now: Time,
    /// The time asked for.
    pub asked: Time,
}

impl Cluster {
    /// A cluster with no nodes, at time zero.
    ///
    /// The third type of `schema`, if any, is [`GPU`](crate::GPU), and must be in thousandths, as in
    /// [`schema`](crate::schema). Unless its name has `gpu` in it, each node must show that they are devices by
    /// naming their [model](crate::NodeSpec::with_model). Other types, such as a disk, come after it.
    pub fn new(schema: Schema) -> Self {
        Self {
            schema,
            now: Time::ZERO,
            fleet: Fleet::default(),
            pool: Pool::new(),
            pins: Pins::default(),
            earmarks: Earmarks::default(),
            jobs: HashMap::new(),
            exclusive: Exclusive::default(),
            awaiting_others: Vec::new(),
            next_serial: Serial::default(),
            accounts: None,
            counters: Counters::default(),
            grace: Span::ZERO,
            stops: Stops::default(),
            displacers_ended: 0,
            events: VecDeque::new(),
            journal: Journal::default(),
            layout: Digest::default(),
        }
    }

    /// The names and units of the cluster's resource types.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The time to which the cluster was last [advanced](Self::advance).
    pub fn now(&self) -> Time {
        self.now
    }

    /// Moves the time on. O(1), or O(nodes) when it passes the end of a reservation's occurrence. It ends no job: one that outstays its limit keeps its node, but no longer counts
    /// in plans.
    ///
    /// # Errors
    ///
    /// Refuses an earlier time.
    pub fn advance(&mut self, time: Time) -> Result<(), AdvanceError> {
        if time < self.now {
            return Err(AdvanceError { now: self.now, asked: time });
        }
        self.now = time;
        self.advance_earmarks();
        Ok(())
    }

    /// The oldest event that has not been polled. Call it until `None` after every change.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// The sum of the nodes' capacities, open or not.
    pub fn capacity(&self) -> &Resource {
        self.fleet.capacity()
    }

    /// The sum of what new containers could take at once.
    pub fn free(&self) -> &Resource {
        self.fleet.free()
    }

    /// The node with this id. O(1).
    pub fn node(&self, node: NodeId) -> Option<&Node> {
        self.fleet.get(node)
    }

    /// The node at `host`. O(1).
    pub fn find_node(&self, host: &str) -> Option<&Node> {
        self.fleet.named(host)
    }

    /// Every node, oldest first.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.fleet.iter()
    }

    /// The open nodes and their present load, under this cluster's ids, for an
    /// [`Allocator`](opportunistic::Allocator). What that places can go straight to [`enqueue`](Self::enqueue).
    ///
    /// The view is a snapshot, so take another when nodes or their load have changed. Its time and memory grow with the
    /// highest node id.
    ///
    /// ```
    /// use allotter::opportunistic::{Allocator, Application, Ask, AskKey};
    /// use allotter::{Cluster, JobId, NodeSpec, Request, Resource};
    ///
    /// let (mut cluster, size) = (Cluster::new(allotter::schema()), Resource::new(1 << 30, 1000));
    /// let [a, _, c] = ["a", "b", "c"].map(|host| cluster.add_node(NodeSpec::new(host, size.clone())));
    /// cluster.retire_node(a?)?;
    ///
    /// let (mut application, mut placed) = (Application::new("ada"), Vec::new());
    /// application.ask(Ask::new(AskKey::default(), size.clone(), 1).on_host("c", 1).strict());
    /// Allocator::new(0, 42).heartbeat(&mut application, &cluster.view(), cluster.now(), &mut placed);
    /// assert_eq!(placed[0].node(), c?);
    /// cluster.enqueue(Request::new(JobId::new(1), size), placed[0].node())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[expect(clippy::missing_panics_doc, reason = "no two nodes share an id or a host")]
    pub fn view(&self) -> Nodes {
        let mut view = Nodes::new();
        for node in self.nodes().filter(|node| node.status() == NodeStatus::Open) {
            view.insert_as(node.id(), &node.spec().into()).expect("its id and host are its own");
            view.report_load(node.id(), node.queue_len(), node.load())
                .expect("it was just inserted");
        }
        view
    }

    /// The job with this id, until it is released. O(1).
    pub fn job(&self, job: JobId) -> Option<&Allocation> {
        self.jobs.get(&job)
    }

    /// Every job, lowest id first. O(n log n).
    pub fn jobs(&self) -> impl ExactSizeIterator<Item = &Allocation> {
        let mut jobs: Vec<_> = self.jobs.values().collect();
        jobs.sort_unstable_by_key(|job| job.request().job());
        jobs.into_iter()
    }

    /// The reservations, pooled and pinned. [`Plan::next_change`] says when waiting jobs deserve another try.
    pub fn plan(&self) -> &Plan {
        &self.pool.plan
    }

    /// What guaranteed jobs use through time, summed over all nodes. It is built on first need, and kept up to date
    /// from then on.
    fn load(&self) -> &Load {
        self.pool.load.get_or_init(|| {
            let mut load = Load::default();
            for job in self.jobs.values() {
                if let Some(commitment) = &job.commitment {
                    load.update(Timeline::add, commitment, &job.request);
                }
            }
            load
        })
    }

    /// What reservations and guaranteed jobs leave of the whole cluster through time.
    fn forecast(&self) -> PooledForecast<'_> {
        let (capacity, withheld) = (self.fleet.capacity(), self.fleet.withheld());
        PooledForecast { plan: &self.pool.plan, capacity, withheld, busy: &self.load().busy }
    }

    #[cfg(any(feature = "config", feature = "sim"))]
    pub(crate) fn pins(&self) -> &Pins {
        &self.pins
    }

    pub(crate) fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.counters
    }

    /// Makes a limit of a Slurm site, which requests can charge.
    #[cfg(feature = "sim")]
    pub(crate) fn open_counter(
        &mut self,
        description: String,
        capacity: u64,
        counts_nodes: bool,
    ) -> crate::request::CounterKey {
        self.counters.open_site_limit(description.into(), capacity, counts_nodes)
    }

    /// Gives a limit of a Slurm site another capacity.
    #[cfg(feature = "sim")]
    pub(crate) fn resize_counter(&mut self, limit: crate::request::CounterKey, capacity: u64) {
        self.counters.resize(limit, capacity);
    }

    /// Panics unless each counter's sums equal what the jobs charge it.
    pub(crate) fn check_counters(&self) {
        self.counters.check_invariants(self.accounts(), self.jobs.values());
    }

    /// A digest that changes whenever nodes, devices or reservations do.
    pub(crate) fn layout(&self) -> Digest {
        self.layout
    }

    /// The next time at which a guaranteed job reaches its limit. O(jobs).
    pub(crate) fn next_limit(&self) -> Option<Time> {
        let ends = self.jobs.values().filter_map(|job| Some(job.commitment.as_ref()?.window.end()));
        ends.filter(|&end| self.now < end && end < FAR_FUTURE).min()
    }

    /// The next time at which reservations may admit a different set of jobs: a reservation opens or closes, or a job
    /// reaches its limit and stops counting against them.
    pub(crate) fn next_reservation_change(&self) -> Option<Time> {
        let plan = Some(self.plan()).filter(|plan| !plan.is_empty())?;
        let changes = [
            plan.next_change(self.now),
            self.next_earmark_change(),
            self.load().next_change(self.now),
        ];
        changes.into_iter().flatten().min()
    }
}
