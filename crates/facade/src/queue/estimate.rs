//! Saying when jobs will start, by playing a copy of the queue forward.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use hashbrown::HashSet;
use resource_types::Time;

use super::backlog::earlier;
use super::{Decision, Queue};
use crate::cluster::{Allocation, Cluster, Event, FAR_FUTURE, Refusal};
use crate::placement::{Placement, Site};
use crate::request::{JobId, Request};

/// Once no job will end and none is booked, only reservations that open or close can start one. They repeat long before
/// so many have.
const MOST_IDLE_WAKES: usize = 4096;

/// What will become of a job if every job runs to its limit and nothing else arrives.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Estimate {
    /// It starts.
    #[non_exhaustive]
    Start {
        /// When.
        time: Time,
        /// One site for each of its containers.
        sites: Vec<Site>,
    },
    /// It is refused, as when its reservation ends before its turn comes.
    #[non_exhaustive]
    Refused {
        /// Why.
        refusal: Refusal,
    },
    /// It waits for jobs that have no limit, or for nodes to join or come back.
    Indefinite,
}

impl Queue {
    /// Says when and where a waiting job will start; `None` if it is not here.
    ///
    /// This is exact if jobs run to their limits, those told to stop or past their limits leave at once, nothing
    /// arrives, and [`schedule`](Self::schedule) is called now and then as it says. It plays copies of the queue and the
    /// cluster forward until the job starts, so for many jobs use [`estimates`](Self::estimates). An order that changes adds a
    /// pass for each of its periods, which [`estimates_until`](Self::estimates_until) can bound.
    ///
    /// ```
    /// use allotter::queue::{Estimate, Policy};
    /// use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource, Span, Time};
    ///
    /// let mut cluster = Cluster::new(allotter::schema());
    /// cluster.add_node(NodeSpec::new("machine", Resource::new(0, 4000)))?;
    /// let job = |id| Request::new(JobId::new(id), Resource::new(0, 3000)).with_time_limit(Span::HOUR);
    /// let mut queue = Queue::new(Policy::Greedy);
    /// (1..=3).try_for_each(|id| queue.push(job(id), &cluster))?;
    ///
    /// let estimate = queue.estimate(JobId::new(3), &cluster, &Placement::best_fit());
    /// assert!(matches!(estimate, Some(Estimate::Start { time, .. }) if time == Time::ZERO + Span::from_hours(2)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn estimate(
        &self,
        job: JobId,
        cluster: &Cluster,
        placement: &Placement,
    ) -> Option<Estimate> {
        self.find(job)?;
        Some(Rehearsal::new(self.clone(), cluster, placement).estimate(job))
    }

    /// The same for a job that would be [pushed](Self::push) now.
    pub fn estimate_new(
        &self,
        request: Request,
        cluster: &Cluster,
        placement: &Placement,
    ) -> Estimate {
        let (job, mut queue) = (request.job(), self.clone());
        match queue.push(request, cluster) {
            Ok(()) => Rehearsal::new(queue, cluster, placement).estimate(job),
            Err(refusal) => Estimate::Refused { refusal },
        }
    }

    /// The [estimate](Self::estimate) of every waiting job, in the order in which they leave the queue. It plays only as
    /// far as it is read.
    pub fn estimates(
        &self,
        cluster: &Cluster,
        placement: &Placement,
    ) -> impl Iterator<Item = (JobId, Estimate)> + use<> {
        Rehearsal::new(self.clone(), cluster, placement)
    }

    /// The same, but it plays no further than `horizon`, and calls the jobs that still wait then [`Estimate::Indefinite`].
    pub fn estimates_until(
        &self,
        horizon: Time,
        cluster: &Cluster,
        placement: &Placement,
    ) -> impl Iterator<Item = (JobId, Estimate)> + use<> {
        Rehearsal { horizon, ..Rehearsal::new(self.clone(), cluster, placement) }
    }
}

/// Copies of a queue and its cluster, played forward as far as they are read.
struct Rehearsal {
    queue: Queue,
    cluster: Cluster,
    placement: Placement,
    /// The jobs that waited at first, and have no estimate yet.
    open: HashSet<JobId>,
    /// The estimates that have been found and not yet read.
    ready: VecDeque<(JobId, Estimate)>,
    /// When jobs leave. One that is told to stop comes twice.
    ends: BinaryHeap<Reverse<(Time, JobId)>>,
    /// When the queue is next scheduled, if ever.
    next: Option<Time>,
    /// Nothing is played after this.
    horizon: Time,
    /// How many passes in a row have found no job running to a limit and none booked.
    idle_wakes: usize,
    /// When the last reservation that a job waits for first opens.
    last_opening: Option<Time>,
}

impl Rehearsal {
    fn new(mut queue: Queue, cluster: &Cluster, placement: &Placement) -> Self {
        let (mut cluster, now) = (cluster.clone(), cluster.now());
        queue.decisions.clear();
        while cluster.poll_event().is_some() {}
        let end = |job: &Allocation| {
            let end = if job.stopping().is_some() { Some(now) } else { end_of(job) };
            Some(Reverse((end?.max(now), job.request().job())))
        };
        let opening = |job: &Request| Some(cluster.reservation(job.reservation()?)?.start());
        Self {
            last_opening: queue.jobs().filter_map(|job| opening(&job.request)).max(),
            open: queue.jobs().map(|job| job.request.job()).collect(),
            ends: cluster.jobs().filter_map(end).collect(),
            queue,
            cluster,
            placement: placement.fresh(),
            ready: VecDeque::new(),
            next: Some(now),
            horizon: Time::MAX,
            idle_wakes: 0,
        }
    }

    fn estimate(mut self, job: JobId) -> Estimate {
        self.find(|&(other, _)| other == job).map_or(Estimate::Indefinite, |(_, estimate)| estimate)
    }

    fn step(&mut self, now: Time) {
        self.cluster.advance(now).ok();
        while let Some((_, job)) = self.first_end().filter(|&(end, _)| end <= now) {
            self.cluster.release(job).ok();
            self.take_in_events();
        }
        self.queue.schedule(&mut self.cluster, &mut self.placement);
        while let Some(decision) = self.queue.poll_decision() {
            match decision {
                Decision::Placed { job, .. } => self.take_in_start(job),
                Decision::Refused { job, refusal } => {
                    self.settle(job, Estimate::Refused { refusal });
                }
            }
        }
        self.take_in_events();
        let end = self.first_end().map(|(end, _)| end);
        let is_idle = end.is_none()
            && Some(now) >= self.last_opening
            && self.queue.guaranteed.bookings().next_start(now).is_none();
        let wake = self
            .queue
            .next_wake_in_this_order(&self.cluster)
            .filter(|_| self.idle_wakes < MOST_IDLE_WAKES);
        let next = earlier(end, wake);
        // A lone job has no order. A new order is an idle wake only if nothing else is to come.
        let reorder = self.queue.next_change_of_order(now).filter(|&time| {
            self.queue.len() > 1
                && next.map_or(self.idle_wakes < MOST_IDLE_WAKES, |next| time < next)
        });
        let is_on_the_way = reorder.is_some() && next.is_some();
        self.idle_wakes = if is_idle { self.idle_wakes + usize::from(!is_on_the_way) } else { 0 };
        self.next = reorder.or(next);
    }

    fn first_end(&mut self) -> Option<(Time, JobId)> {
        loop {
            let &Reverse((end, job)) = self.ends.peek()?;
            if self.cluster.job(job).is_some() {
                return Some((end, job));
            }
            self.ends.pop();
        }
    }

    fn take_in_events(&mut self) {
        while let Some(event) = self.cluster.poll_event() {
            match event {
                Event::Started { job } => self.take_in_start(job),
                Event::Stop { job, .. } => self.ends.push(Reverse((self.cluster.now(), job))),
            }
        }
    }

    /// Does nothing for a job that still awaits its victims.
    fn take_in_start(&mut self, job: JobId) {
        let Some(allocation) = self.cluster.job(job) else { return };
        if let Some(time) = allocation.started() {
            self.ends.extend(end_of(allocation).map(|end| Reverse((end, job))));
            self.settle(job, Estimate::Start { time, sites: allocation.sites().to_vec() });
        }
    }

    fn settle(&mut self, job: JobId, estimate: Estimate) {
        if self.open.remove(&job) {
            self.ready.push_back((job, estimate));
        }
    }
}

impl Iterator for Rehearsal {
    type Item = (JobId, Estimate);

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && !self.open.is_empty() {
            if let Some(now) = self.next.filter(|&next| next <= self.horizon) {
                self.step(now);
            } else {
                let mut left: Vec<_> = self.open.drain().collect();
                left.sort_unstable();
                self.ready.extend(left.into_iter().map(|job| (job, Estimate::Indefinite)));
            }
        }
        self.ready.pop_front()
    }
}

/// `None` unless it has started and has a limit.
fn end_of(job: &Allocation) -> Option<Time> {
    Some(job.started()?.saturating_add(job.request().time_limit())).filter(|&end| end < FAR_FUTURE)
}
