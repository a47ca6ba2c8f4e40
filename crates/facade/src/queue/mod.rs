//! Who goes next.

mod backlog;
mod bookings;
mod changes;
mod claimants;
mod conditions;
mod counters;
mod dependencies;
mod estimate;
mod explain;
mod growth;
mod held;
mod job;
mod last_pass;
mod lines;
mod lists;
mod offers;
mod order;
mod outcome;
mod pass;
mod policy;
mod rank;
mod refusals;
mod rules;
mod run_times;
mod schedule;
mod short_first;
mod shortlist;
mod shortlisting;
#[cfg(feature = "serde")]
mod stored;
#[cfg(test)]
pub(crate) mod testing;
mod turns;
mod wakeups;
mod walk;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use backlog::Backlog;
#[cfg(feature = "sim")]
pub(crate) use backlog::earlier;
use bookings::Backfill;
pub use conditions::Conditions;
use conditions::Unmet;
use counters::{CounterLines, Place};
pub use estimate::{Estimate, Estimates};
pub use growth::Growth;
use hashbrown::HashMap;
use held::HeldJobs;
use job::WaitingJob;
use last_pass::LastPass;
use opportunistic::Class;
use order::{KeyFunction, Order};
#[cfg(feature = "sim")]
pub(crate) use order::{Keys, Line, last_setting};
pub use outcome::{Booking, Decision, Wait};
pub use policy::{ParsePolicyError, Policy};
use resource_types::{Span, Time};
use rules::Hold;
pub use run_times::RunTimes;
#[cfg(feature = "sim")]
pub(crate) use shortlist::Depths;
use shortlist::Shortlist;
#[cfg(feature = "serde")]
pub use stored::{RestoreError, SavedQueue};

use crate::cluster::{Cluster, Obstacle, Refusal};
use crate::request::{Ending, JobId, Request, Tier};

/// Jobs that wait for one [`Cluster`], and the policy that decides who goes next.
///
/// The [`Tier`]s are served in turn: jobs with a reservation, then other guaranteed jobs, then opportunistic ones.
/// A job starts if it fits on nodes where it touches no [`Booking`] before its time limit. Otherwise the
/// [`Policy`] may book it nodes and cards at its earliest time. Opportunistic jobs are never booked, and ignore
/// bookings; under [`Policy::Fifo`] they go in order, and jobs with a reservation as they fit.
///
/// On a cluster that has [tenants](crate::tenants), they take turns within each tier, and the queue's own order holds
/// among the jobs of one user.
///
/// ```
/// use allotter::queue::{Decision, Policy};
/// use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource, Span};
///
/// let mut cluster = Cluster::new(allotter::schema());
/// cluster.add_node(NodeSpec::new("machine", Resource::new(0, 4000)))?;
/// let mut queue = Queue::new(Policy::Easy);
/// for (id, cpu, hours) in [(1, 3000, 2), (2, 4000, 1), (3, 1000, 3), (4, 1000, 2)] {
///     let request = Request::new(JobId::new(id), Resource::new(0, cpu));
///     queue.push(request.with_time_limit(Span::from_hours(hours)), &cluster)?;
/// }
/// queue.schedule(&mut cluster, &mut Placement::first_fit());
///
/// // Job 4 ends before job 2 can start anyway; job 3 would not.
/// let mut placed = Vec::new();
/// while let Some(Decision::Placed { job, .. }) = queue.poll_decision() {
///     placed.push(job.number());
/// }
/// assert_eq!(placed, [1, 4]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Queue {
    policy: Policy,
    order: Order,
    /// `None` unless it learns.
    run_times: Option<Box<RunTimes>>,
    /// How many jobs have ever been pushed.
    arrivals: u64,
    /// The guaranteed jobs. Under `fifo` it has only those with a reservation, which go as they fit.
    guaranteed: Backlog,
    /// Under `fifo`, the other guaranteed jobs.
    guaranteed_fifo: Box<Backlog>,
    opportunistic: Backlog,
    /// The jobs that are in no backlog.
    held: HeldJobs,
    unmet: Unmet,
    lines: CounterLines,
    /// `None` if a pass may look at every job.
    shortlist: Option<Box<Shortlist>>,
    last_pass: Option<LastPass>,
    decisions: VecDeque<Decision>,
}

/// How a job comes to the queue.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) submitted: Time,
    /// Under short first, what it is [set back](RunTimes::setback) by, if that is not for the queue to say.
    pub(crate) setback: Option<Span>,
}

impl Arrival {
    #[inline]
    fn at(submitted: Time) -> Self {
        Self { submitted, setback: None }
    }
}

impl Queue {
    /// An empty queue, ordered by priority and then by arrival.
    pub fn new(policy: Policy) -> Self {
        let backfill = match policy {
            Policy::Fifo | Policy::Greedy => Backfill::None,
            Policy::Easy => Backfill::Easy { depth: 1 },
            Policy::Conservative => Backfill::Conservative,
        };
        Self {
            policy,
            order: Order::Priority,
            run_times: None,
            arrivals: 0,
            guaranteed: Backlog::new(Class::Guaranteed, backfill),
            guaranteed_fifo: Box::new(Backlog::fifo(Class::Guaranteed)),
            opportunistic: match policy {
                Policy::Fifo => Backlog::fifo(Class::Opportunistic),
                _ => Backlog::new(Class::Opportunistic, Backfill::None),
            },
            held: HeldJobs::default(),
            unmet: Unmet::default(),
            lines: CounterLines::new(policy),
            shortlist: None,
            last_pass: None,
            decisions: VecDeque::new(),
        }
    }

    /// Orders each tier by `key`, lowest first; equals keep their order. Jobs that already wait are sorted too.
    ///
    /// The key must depend on the request alone, as `Request::time_limit` does for shortest first.
    #[must_use]
    pub fn with_order<K: Ord>(self, key: impl Fn(&Request) -> K + Send + Sync + 'static) -> Self {
        self.ordered(Order::Fixed(Arc::new(move |one, other| key(one).cmp(&key(other)))))
    }

    /// Orders each tier by a key that changes with time, lowest first; equals keep their order. `key` is given a request,
    /// when that was [submitted](Self::submitted), and the time to reckon with.
    ///
    /// A job gets its key when it is pushed. All keys are set again by the first pass after each multiple of `period`, as of
    /// that multiple, and [`next_wake`](Self::next_wake) says when that is; with a period of zero, by every pass at a new
    /// time. That costs a call of `key` for each job. Only the lists whose order has changed are sorted, and only where a job
    /// has come ahead of a booking is anything tried again. A booking that still fits then stays, and among tenants so does its turn.
    ///
    /// ```
    /// use allotter::queue::Policy;
    /// use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource, Span, Time};
    ///
    /// // The job that has waited longest for its length goes first.
    /// let mut queue = Queue::new(Policy::Fifo).with_changing_order(Span::HOUR, |request, submitted, now| {
    ///     -((now - submitted).as_millis() * 100 / request.time_limit().as_millis()).cast_signed()
    /// });
    /// let mut cluster = Cluster::new(allotter::schema());
    /// cluster.add_node(NodeSpec::new("machine", Resource::new(0, 4000)))?;
    /// let job = |id, hours| Request::new(JobId::new(id), Resource::new(0, 4000)).with_time_limit(Span::from_hours(hours));
    /// queue.push(job(1, 10), &cluster)?;
    /// cluster.advance(Time::ZERO + Span::HOUR)?;
    /// queue.push(job(2, 1), &cluster)?;
    ///
    /// cluster.advance(Time::ZERO + Span::from_hours(2))?;
    /// queue.schedule(&mut cluster, &mut Placement::first_fit());
    /// assert!(cluster.job(JobId::new(2)).is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn with_changing_order(
        self,
        period: Span,
        key: impl Fn(&Request, Time, Time) -> i64 + Send + Sync + 'static,
    ) -> Self {
        self.ordered(Order::changing(KeyFunction { period, key: Arc::new(key) }))
    }

    /// Under [`Policy::Easy`], books a job if fewer than `depth` booked jobs ahead of it could use any of its
    /// nodes. The default is 1, so separate partitions each have a head; 0 books nobody. The jobs of each
    /// reservation are counted apart. Other policies ignore it.
    #[must_use]
    pub fn with_depth(mut self, depth: u32) -> Self {
        if self.policy == Policy::Easy {
            self.guaranteed.set_depth(depth);
        }
        self
    }

    /// An `easy` queue that backfills as Slurm does. It goes by `keys`, and looks only so deep. Its bookings take their nodes
    /// whole, and start within `window` from now.
    #[cfg(feature = "sim")]
    pub(crate) fn like_slurm(keys: impl Keys, depths: Depths, booked: u32, window: Span) -> Self {
        let mut queue = Self::new(Policy::Easy).with_depth(booked).ordered(Order::changing(keys));
        queue.guaranteed.bookings_mut().book_whole_nodes(window);
        Self {
            shortlist: Some(Box::new(Shortlist::new(depths))),
            lines: CounterLines::default(),
            ..queue
        }
    }

    /// Passes over the jobs that counters hold back, in place of keeping them in lines. No waiting job may charge one yet.
    #[cfg(feature = "sim")]
    pub(crate) fn pass_over_counters(&mut self) {
        if self.shortlist.is_none() {
            self.lines = CounterLines::default();
            self.held.spare_jobs = Some(1);
        }
    }

    /// The keys that order the queue, if they are of this type.
    #[cfg(feature = "sim")]
    #[inline]
    pub(crate) fn keys<K: Keys>(&self) -> Option<&K> {
        (self.order.keys()? as &dyn std::any::Any).downcast_ref()
    }

    /// The same, to tell them what they go by. A waiting job's key must change only when all are set again.
    #[cfg(feature = "sim")]
    #[inline]
    pub(crate) fn keys_mut<K: Keys>(&mut self) -> Option<&mut K> {
        let Order::Changing { keys, .. } = &mut self.order else { return None };
        (&mut **keys as &mut dyn std::any::Any).downcast_mut()
    }

    /// Its policy.
    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// How many jobs wait, the parked and the held among them.
    pub fn len(&self) -> usize {
        self.guaranteed_len() + self.opportunistic.len() + self.held.len()
    }

    /// Whether no job waits.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The waiting jobs, in order. With tenants, those of a tier that are not booked come user by user, as whose turn
    /// it is depends on the cluster. O(n log n).
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        let mut jobs: Vec<_> = self.jobs().collect();
        jobs.sort_by_key(|job| &job.rank);
        jobs.into_iter().map(|job| &job.request)
    }

    /// Adds a job. Nothing starts until [`schedule`](Self::schedule).
    ///
    /// It costs a [`Cluster::check`], and O(log n).
    ///
    /// # Errors
    ///
    /// Refuses a job that could never start on `cluster`, so that it cannot block the others, and an id that
    /// waits here or has not been released there, so that a job which is submitted twice runs once.
    pub fn push(&mut self, request: Request, cluster: &Cluster) -> Result<(), Refusal> {
        self.push_since(request, cluster.now(), cluster)
    }

    /// Like [`push`](Self::push), for a job that has waited since it was `submitted` elsewhere, or to a scheduler that has gone. That time
    /// counts for the orders that [go by it](Self::with_short_first), and for how long the job backs off. A time in the future is taken as now.
    ///
    /// # Errors
    ///
    /// Refuses what [`push`](Self::push) does.
    #[inline]
    pub fn push_since(
        &mut self,
        request: Request,
        submitted: Time,
        cluster: &Cluster,
    ) -> Result<(), Refusal> {
        self.push_as(request, Arrival::at(submitted.min(cluster.now())), cluster)
    }

    #[inline]
    pub(crate) fn push_as(
        &mut self,
        request: Request,
        arrival: Arrival,
        cluster: &Cluster,
    ) -> Result<(), Refusal> {
        self.check_new(request.job(), cluster)?;
        let request = request.reopened();
        cluster.check(&request)?;
        let job = self.next_arrival(request, arrival);
        self.arrivals += 1;
        self.add(job);
        Ok(())
    }

    /// Takes a waiting job out, and frees its booking. To the jobs that [wait for it](Conditions::after), it has been cancelled. O(log n).
    pub fn remove(&mut self, job: JobId) -> Option<Request> {
        let request = self.withdraw(job)?.request;
        self.note_end(job, Ending::Cancelled);
        Some(request)
    }

    /// The waiting job with this id. O(1).
    pub fn get(&self, job: JobId) -> Option<&Request> {
        self.find(job).map(|job| &job.request)
    }

    /// The cluster's time when a waiting job was pushed, or the one that it was [pushed with](Self::push_since). Changing the job does not change it. O(1).
    pub fn submitted(&self, job: JobId) -> Option<Time> {
        self.find(job).map(|job| job.submitted)
    }

    /// The oldest decision that has not been polled. Call it until `None` after
    /// [`schedule`](Self::schedule), and then poll the cluster's events.
    pub fn poll_decision(&mut self) -> Option<Decision> {
        self.decisions.pop_front()
    }

    /// The booking that the last [`schedule`](Self::schedule) left a job with, if it waits and has one. O(1).
    pub fn booking(&self, job: JobId) -> Option<Booking> {
        let key = self.guaranteed.lists().key(job)?;
        self.guaranteed.bookings().occupancy(key).map(Booking::new)
    }

    /// Panics if the queue's parts, or the counters of `cluster`, are inconsistent. It is for tests, and is slow.
    #[doc(hidden)]
    pub fn check_invariants(&self, cluster: &Cluster) {
        self.backlogs().into_iter().for_each(Backlog::check_invariants);
        self.held.check_invariants();
        self.unmet.check_invariants(self.held.iter().map(|(job, hold)| (job.id(), hold)));
        self.lines.check_invariants(|id| self.is_in_backlog(id));
        if let Some(shortlist) = &self.shortlist {
            shortlist.check_invariants();
        }
        cluster.check_counters();
    }

    /// How many guaranteed jobs wait in the backlogs.
    #[inline]
    pub(crate) fn guaranteed_len(&self) -> usize {
        self.guaranteed.len() + self.guaranteed_fifo.len()
    }

    /// The job at the head. O(n).
    #[cfg(feature = "sim")]
    pub(crate) fn first(&self) -> Option<&Request> {
        self.jobs().min_by_key(|job| &job.rank).map(|job| &job.request)
    }

    /// Every waiting job, in no order.
    fn jobs(&self) -> impl Iterator<Item = &WaitingJob> {
        let in_backlogs = self.backlogs().into_iter().flat_map(|backlog| backlog.lists().iter());
        in_backlogs.map(|(_, job)| job).chain(self.held.iter().map(|(job, _)| job))
    }

    #[inline]
    fn find(&self, id: JobId) -> Option<&WaitingJob> {
        let in_backlog = self.backlogs().into_iter().find_map(|backlog| backlog.get(id));
        in_backlog.or_else(|| Some(self.held.get(id)?.0))
    }

    fn check_new(&self, job: JobId, cluster: &Cluster) -> Result<(), Refusal> {
        if self.find(job).is_some() || cluster.job(job).is_some() {
            return Err(Refusal::never(Obstacle::DuplicateJob { job }));
        }
        Ok(())
    }

    /// `request` as the next job to be pushed.
    #[inline]
    fn next_arrival(
        &self,
        request: Request,
        Arrival { submitted, setback }: Arrival,
    ) -> WaitingJob {
        let arrival = self.arrivals + 1;
        let tie = self.order.keys().map_or(arrival, |keys| keys.tie(&request, arrival));
        let rank = match (&self.order, setback) {
            (Order::ShortFirst, Some(setback)) => rank::Rank::by_minute(
                &request,
                short_first::counted_minute(submitted, setback),
                tie,
            ),
            (order, _) => order.rank(&request, submitted, tie, self.run_times()),
        };
        WaitingJob::new(request, rank, submitted)
    }

    /// Adds a job that no pass has seen to its backlog, or has it compete for the shortlist, unless it has conditions to meet.
    #[inline]
    fn add(&mut self, job: WaitingJob) {
        if let Some(hold) = self.unmet.hold(job.id()) {
            return self.set_aside(job, hold);
        }
        self.lines.enter(&job, Place::Free);
        let Some(shortlist) = &mut self.shortlist else {
            return self.backlog_mut(job.rank.tier()).push(job);
        };
        let line = self.order.keys().map(|keys| keys.line(&job.request)).unwrap_or_default();
        shortlist.enter(job.id(), job.rank.clone(), line);
        self.held.insert(job, Hold::Depth(shortlist.depths()));
    }

    /// Sets a job aside. Its conditions come before any other hold.
    fn set_aside(&mut self, job: WaitingJob, hold: Hold) {
        let hold = self.unmet.hold(job.id()).unwrap_or(hold);
        if hold != Hold::InLine {
            self.lines.forget(job.id());
        }
        if let Some(shortlist) = &mut self.shortlist {
            shortlist.withdraw(job.id());
        }
        self.held.insert(job, hold);
    }

    /// Takes a job out of every part.
    fn withdraw(&mut self, id: JobId) -> Option<WaitingJob> {
        self.forget(id);
        self.take(id)
    }

    /// Forgets what the other parts know of a job that leaves its backlog, or the held jobs, for good.
    fn forget(&mut self, id: JobId) {
        if let Some(shortlist) = &mut self.shortlist {
            shortlist.remove(id);
        }
        self.unmet.remove(id);
        self.lines.forget(id);
    }

    /// Takes a job out of its backlog, or from among those that are set aside.
    fn take(&mut self, id: JobId) -> Option<WaitingJob> {
        let take = |backlog: &mut Backlog| Some(backlog.remove(backlog.lists().key(id)?));
        let job = self.backlogs_mut().into_iter().find_map(take);
        job.or_else(|| self.held.remove(id))
    }

    #[inline]
    fn backlogs(&self) -> [&Backlog; 3] {
        [&self.guaranteed, &self.guaranteed_fifo, &self.opportunistic]
    }

    #[inline]
    fn backlogs_mut(&mut self) -> [&mut Backlog; 3] {
        [&mut self.guaranteed, &mut self.guaranteed_fifo, &mut self.opportunistic]
    }

    /// The position of a tier's backlog among the three.
    #[inline]
    fn position_of(&self, tier: Tier) -> usize {
        match tier {
            Tier::Guaranteed if self.policy == Policy::Fifo => 1,
            Tier::Reserved | Tier::Guaranteed => 0,
            Tier::Opportunistic => 2,
        }
    }

    fn backlog(&self, tier: Tier) -> &Backlog {
        self.backlogs()[self.position_of(tier)]
    }

    #[inline]
    fn backlog_mut(&mut self, tier: Tier) -> &mut Backlog {
        let position = self.position_of(tier);
        self.backlogs_mut()[position]
    }

    /// Changes the order. The jobs' arrivals are numbered afresh, so that equals stay in the order that they had.
    fn ordered(mut self, order: Order) -> Self {
        let mut jobs: Vec<_> = self.jobs().collect();
        jobs.sort_by(|one, other| one.rank.cmp_by_key(&other.rank));
        let arrivals: HashMap<_, _> =
            jobs.into_iter().map(WaitingJob::id).zip(self.arrivals + 1..).collect();
        self.arrivals += arrivals.len() as u64;
        self.order = order;
        self.set_ranks(|job| arrivals[&job.id()]);
        self
    }

    /// Gives every job its present key, and the arrival that `arrival_of` says. It keeps its turn.
    fn set_ranks(&mut self, arrival_of: impl Fn(&WaitingJob) -> u64) {
        let Self { order, run_times, guaranteed, guaranteed_fifo, opportunistic, held, .. } = self;
        let rank_of = |job: &WaitingJob| {
            order
                .rank(&job.request, job.submitted, arrival_of(job), run_times.as_deref())
                .in_turn_of(&job.rank)
        };
        for backlog in [guaranteed, guaranteed_fifo, opportunistic] {
            backlog.rank_again(rank_of);
        }
        held.rank_again(rank_of);
        let mut lines = std::mem::take(&mut self.lines);
        lines.rank_again(|id| self.find(id).map(|job| job.rank.clone()));
        self.lines = lines;
        if let Some(mut shortlist) = self.shortlist.take() {
            shortlist.rank_again(|id| self.find(id).map(|job| job.rank.clone()));
            self.shortlist = Some(shortlist);
        }
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("policy", &self.policy)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
