//! Who goes next.

mod backlog;
mod changes;
mod estimate;
mod explain;
mod lists;
mod outcome;
mod parking;
mod pass;
mod policy;
mod ranked;
#[cfg(feature = "sim")]
mod slurm;
#[cfg(feature = "serde")]
mod stored;
mod turns;
mod waiting;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use backlog::{Backlog, Rule};
pub use estimate::Estimate;
use opportunistic::Class;
pub use outcome::{Booking, Decision, Wait};
use parking::Parking;
pub(crate) use pass::Gate;
use pass::Pass;
pub use policy::{ParsePolicyError, Policy};
use resource_types::Time;
#[cfg(feature = "serde")]
pub use stored::{RestoreError, SavedQueue};
use waiting::{Order, Waiting};

use crate::cluster::{Cluster, Obstacle, Refusal};
use crate::placement::Placement;
use crate::request::{JobId, Request, Tier};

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
    /// `None` for the order of priority.
    order: Option<Arc<Order>>,
    arrivals: u64,
    /// Under `fifo`, only the jobs with a reservation.
    guaranteed: Backlog,
    /// Under `fifo`, the other guaranteed jobs.
    in_order: Backlog,
    opportunistic: Backlog,
    parking: Parking,
    decisions: VecDeque<Decision>,
}

impl Queue {
    /// An empty queue, ordered by priority and then by arrival.
    pub fn new(policy: Policy) -> Self {
        let rule = match policy {
            Policy::Fifo | Policy::Greedy => Rule::Nobody,
            Policy::Easy => Rule::Easy { depth: 1 },
            Policy::Conservative => Rule::Conservative,
        };
        Self {
            policy,
            order: None,
            arrivals: 0,
            guaranteed: Backlog::new(Class::Guaranteed, rule),
            in_order: Backlog::in_order(Class::Guaranteed),
            opportunistic: match policy {
                Policy::Fifo => Backlog::in_order(Class::Opportunistic),
                _ => Backlog::new(Class::Opportunistic, Rule::Nobody),
            },
            parking: Parking::default(),
            decisions: VecDeque::new(),
        }
    }

    /// Orders each tier by `key`, lowest first; equals keep their order. Jobs that already wait are sorted too.
    ///
    /// The key must depend on the request alone, as `Request::time_limit` does for shortest first.
    #[must_use]
    pub fn with_order<K: Ord>(
        mut self,
        key: impl Fn(&Request) -> K + Send + Sync + 'static,
    ) -> Self {
        self.order = Some(Arc::new(move |a, b| key(a).cmp(&key(b))));
        self.push_again();
        self
    }

    /// Under [`Policy::Easy`], books a job if fewer than `depth` booked jobs ahead of it could use any of its
    /// nodes. The default is 1, so separate partitions each have a head; 0 books nobody. The jobs of each
    /// reservation are counted apart. Other policies ignore it.
    #[must_use]
    pub fn with_depth(mut self, depth: u32) -> Self {
        if self.policy == Policy::Easy {
            self.guaranteed.rule = Rule::Easy { depth };
            self.push_again();
        }
        self
    }

    /// Its policy.
    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// How many jobs wait, the parked among them.
    pub fn len(&self) -> usize {
        self.guaranteed_len() + self.opportunistic.len() + self.parking.jobs.len()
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
        self.check_new(request.job(), cluster)?;
        cluster.check(&request)?;
        self.arrivals += 1;
        self.add(Waiting::new(request, self.arrivals, self.order.as_ref()));
        Ok(())
    }

    /// Takes a waiting job out, and frees its booking. O(log n).
    pub fn remove(&mut self, job: JobId) -> Option<Request> {
        let waiting = self.backlogs().into_iter().find_map(|backlog| backlog.remove(job));
        waiting.or_else(|| self.parking.jobs.remove(job)).map(|job| job.request)
    }

    /// The waiting job with this id. O(1).
    pub fn get(&self, job: JobId) -> Option<&Request> {
        self.find(job).map(|job| &job.request)
    }

    /// Commits every job that may start now, and books others as the policy says.
    /// [`poll_decision`](Self::poll_decision) says which have left.
    ///
    /// Call it after arrivals, releases and changes to the cluster, and at [`next_wake`](Self::next_wake).
    /// It looks at new jobs, at the shapes of job that could use the room that was freed, and at the bookings
    /// on those nodes. Making or moving a booking looks at each node that the job could use.
    pub fn schedule(&mut self, cluster: &mut Cluster, placement: &mut Placement) {
        self.schedule_through(None, &mut |_| true, cluster, placement);
    }

    /// Like [`schedule`](Self::schedule), but it shows `goes_on` each job as it is placed, and stops once that says no.
    /// So a caller can bound a pass, or take in what a start changes before the next.
    ///
    /// Returns false if it has stopped. Schedule again soon, as bookings hold up nobody until then; that pass goes on in the same
    /// order, and looks at every shape of job once more.
    pub fn schedule_while(
        &mut self,
        cluster: &mut Cluster,
        placement: &mut Placement,
        mut goes_on: impl FnMut(JobId) -> bool,
    ) -> bool {
        self.schedule_through(None, &mut goes_on, cluster, placement)
    }

    /// The gate is for `easy` with no tenants.
    pub(crate) fn schedule_through(
        &mut self,
        gate: Option<&mut (dyn Gate + 'static)>,
        goes_on: &mut dyn FnMut(JobId) -> bool,
        cluster: &mut Cluster,
        placement: &mut Placement,
    ) -> bool {
        self.unpark(cluster);
        if self.guaranteed.may_have_missed_reservations(cluster) {
            let never = |job: &Waiting| {
                job.request.reservation().and_then(|_| cluster.check(&job.request).err())
            };
            let gone = self.guaranteed.extract(never);
            self.refuse(gone, cluster);
        }
        let pass = &mut Pass {
            gate,
            goes_on,
            is_stopped: false,
            cluster,
            placement,
            decisions: &mut self.decisions,
        };
        self.guaranteed.serve(pass);
        loop {
            self.in_order.serve(pass);
            let waiting = self.opportunistic.len();
            self.opportunistic.count_bookings_of(&mut self.guaranteed, pass.cluster);
            self.opportunistic.serve(pass);
            // What has started moves the shares, and under `fifo` another job may now be the head.
            if self.opportunistic.len() == waiting
                || self.in_order.len() == 0
                || pass.cluster.tenants().is_none()
            {
                return !pass.is_stopped;
            }
        }
    }

    /// Refuses, or [parks](Self::push_or_park), the waiting jobs that can no longer ever start. Call it after removing nodes, making
    /// reservations or lowering limits, so that they do not block the others. It costs a [`Cluster::check`] for each.
    pub fn purge(&mut self, cluster: &Cluster) {
        let never = |job: &Waiting| cluster.check(&job.request).err();
        let gone = self.backlogs().into_iter().flat_map(|backlog| backlog.extract(never)).collect();
        self.check_parked(cluster);
        self.refuse(gone, cluster);
    }

    /// The oldest decision that has not been polled. Call it until `None` after
    /// [`schedule`](Self::schedule) and [`purge`](Self::purge), and then poll the cluster's events.
    pub fn poll_decision(&mut self) -> Option<Decision> {
        self.decisions.pop_front()
    }

    /// The next time at which a job may start although nothing arrives or ends before. Shares that decay do not
    /// count, though under [`Policy::Fifo`] they can bring another job to the head.
    pub fn next_wake(&self, cluster: &Cluster) -> Option<Time> {
        if self.guaranteed_len() == 0 {
            return None;
        }
        let booked = self.guaranteed.next_start(cluster.now());
        let round =
            self.backlog_of(Tier::Guaranteed).next_round().filter(|&time| time > cluster.now());
        [booked, round, cluster.next_reservation_change()].into_iter().flatten().min()
    }

    /// The booking that the last [`schedule`](Self::schedule) left a job with, if it waits and has one. O(1).
    pub fn booking(&self, job: JobId) -> Option<Booking> {
        self.find(job)?.hold().map(Booking::new)
    }

    /// How many guaranteed jobs wait.
    pub(crate) fn guaranteed_len(&self) -> usize {
        self.guaranteed.len() + self.in_order.len()
    }

    /// The job at the head. O(n).
    #[cfg(feature = "sim")]
    pub(crate) fn first(&self) -> Option<&Request> {
        self.jobs().min_by_key(|job| &job.rank).map(|job| &job.request)
    }

    fn jobs(&self) -> impl Iterator<Item = &Waiting> {
        let backlogs = [&self.guaranteed, &self.in_order, &self.opportunistic];
        backlogs.into_iter().flat_map(Backlog::jobs).chain(self.parking.jobs.iter())
    }

    fn find(&self, job: JobId) -> Option<&Waiting> {
        let backlogs = [&self.guaranteed, &self.in_order, &self.opportunistic];
        backlogs
            .into_iter()
            .find_map(|backlog| backlog.get(job))
            .or_else(|| self.parking.jobs.get(job))
    }

    fn check_new(&self, job: JobId, cluster: &Cluster) -> Result<(), Refusal> {
        if self.find(job).is_some() || cluster.job(job).is_some() {
            return Err(Refusal::never(Obstacle::DuplicateJob { job }));
        }
        Ok(())
    }

    fn backlogs(&mut self) -> [&mut Backlog; 3] {
        [&mut self.guaranteed, &mut self.in_order, &mut self.opportunistic]
    }

    /// The position of a tier's backlog among the three.
    fn position_of(&self, tier: Tier) -> usize {
        match tier {
            Tier::Guaranteed if self.policy == Policy::Fifo => 1,
            Tier::Reserved | Tier::Guaranteed => 0,
            Tier::Opportunistic => 2,
        }
    }

    fn backlog_of(&self, tier: Tier) -> &Backlog {
        [&self.guaranteed, &self.in_order, &self.opportunistic][self.position_of(tier)]
    }

    fn backlog_mut(&mut self, tier: Tier) -> &mut Backlog {
        let position = self.position_of(tier);
        self.backlogs()[position]
    }

    fn add(&mut self, job: Waiting) {
        self.backlog_mut(job.request.tier()).push(job);
    }

    /// Ranks the waiting jobs afresh.
    fn push_again(&mut self) {
        let mut jobs: Vec<_> = self.backlogs().into_iter().flat_map(Backlog::drain).collect();
        let turn = |job: &Waiting| job.rank.turn().unwrap_or(u64::MAX);
        jobs.sort_by(|one, other| {
            turn(one).cmp(&turn(other)).then(one.rank.cmp_within_turn(&other.rank))
        });
        let parked = self.parking.jobs.drain().into_iter().map(|job| (job, true));
        for (mut job, is_parked) in jobs.into_iter().map(|job| (job, false)).chain(parked) {
            self.arrivals += 1;
            job.rank = Waiting::new(job.request.clone(), self.arrivals, self.order.as_ref()).rank;
            job.account = None;
            if is_parked { self.parking.jobs.push(job) } else { self.add(job) }
        }
    }

    /// Refuses jobs that can never start, unless they may be parked. One whose reservation ended while it
    /// was owed room is not at fault, and goes on waiting as ordinary work.
    fn refuse(&mut self, gone: Vec<(Waiting, Refusal)>, cluster: &Cluster) {
        for (job, refusal) in gone {
            if parking::may_wait(&job, &refusal, cluster) {
                self.parking.jobs.push(job.afresh(job.request.clone(), self.order.as_ref()));
                continue;
            }
            let is_unknown = matches!(refusal.obstacle(), Obstacle::UnknownReservation { .. });
            let is_too_late = job.owed_until.is_some_and(|end| !is_unknown || end <= cluster.now());
            let request = job.request.clone().without_reservation();
            if is_too_late && cluster.check(&request).is_ok() {
                self.add(job.afresh(request, self.order.as_ref()));
            } else {
                self.decisions.push_back(Decision::Refused { job: request.job(), refusal });
            }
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
