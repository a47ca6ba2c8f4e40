//! Saying when jobs will start, by playing a copy of the queue forward.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use hashbrown::HashSet;
use resource_types::Time;

use super::backlog::earlier;
use super::{Conditions, Decision, Queue};
use crate::cluster::{Allocation, Cluster, Event, FAR_FUTURE, Refusal};
use crate::placement::{Placement, Site};
use crate::request::{Ending, JobId, Request};

/// Once no job will end and none is booked, only reservations that open or close can start one. They repeat long before
/// so many have.
const MOST_IDLE_WAKES: usize = 4096;

/// What will become of a job if every job runs to its limit and nothing else arrives.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Estimate {
    /// It starts.
    #[non_exhaustive]
    Start {
        /// When.
        time: Time,
        /// One site for each of its containers.
        sites: Vec<Site>,
        /// Which of its [alternatives](Request::or) it starts on, if it has any.
        alternative: Option<usize>,
    },
    /// It is refused, as when its reservation ends before its turn comes.
    #[non_exhaustive]
    Refused {
        /// Why.
        refusal: Refusal,
    },
    /// It waits for jobs that have no limit, for nodes to join or come back, or for a hold to be released.
    Indefinite,
    /// The [budget](Estimates::with_budget) has run out while it still waits.
    #[non_exhaustive]
    OutOfBudget {
        /// How far the estimate has got. The job starts no sooner.
        reached: Time,
    },
}

impl Queue {
    /// Says when and where a waiting job will start; `None` if it is not here.
    ///
    /// This is exact if jobs run to their limits and succeed, those told to stop or past their limits leave at once, nothing
    /// arrives, and [`schedule`](Self::schedule) is called now and then as it says. It plays copies of the queue and the
    /// cluster forward until the job starts, so for many jobs use [`estimates`](Self::estimates). Under a deep backlog that takes
    /// long, so a service should give those a [budget](Estimates::with_budget). An order that changes adds a pass for each of its periods.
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
        self.estimates(cluster, placement).of(job)
    }

    /// The same for a job that would be [pushed](Self::push) now.
    pub fn estimate_new(
        &self,
        request: Request,
        cluster: &Cluster,
        placement: &Placement,
    ) -> Estimate {
        self.estimates(cluster, placement).of_new(request, Conditions::new())
    }

    /// The [estimate](Self::estimate) of every waiting job, in the order in which they leave the queue. It plays only as
    /// far as it is read.
    pub fn estimates(&self, cluster: &Cluster, placement: &Placement) -> Estimates {
        Estimates::new(self.clone(), cluster, placement)
    }

    /// The same, but it plays no further than `horizon`, and calls the jobs that still wait then [`Estimate::Indefinite`].
    pub fn estimates_until(
        &self,
        horizon: Time,
        cluster: &Cluster,
        placement: &Placement,
    ) -> Estimates {
        Estimates { horizon, ..Estimates::new(self.clone(), cluster, placement) }
    }
}

/// Copies of a queue and its cluster, played forward as far as they are read. It borrows neither, so it can be read on another thread.
///
/// ```
/// use allotter::queue::{Conditions, Estimate, Policy};
/// use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource, Span};
///
/// let mut cluster = Cluster::new(allotter::schema());
/// cluster.add_node(NodeSpec::new("machine", Resource::new(0, 4000)))?;
/// let job = |id| Request::new(JobId::new(id), Resource::new(0, 3000)).with_time_limit(Span::HOUR);
/// let mut queue = Queue::new(Policy::Easy);
/// (1..=1000).try_for_each(|id| queue.push(job(id), &cluster))?;
///
/// let estimates = queue.estimates(&cluster, &Placement::best_fit()).with_budget(100);
/// assert!(matches!(estimates.of_new(job(1001), Conditions::new()), Estimate::OutOfBudget { .. }));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Estimates {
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
    /// How many more steps may be played.
    budget: u64,
    /// How many passes in a row have found no job running to a limit and none booked.
    idle_wakes: usize,
    /// When the last reservation that a job waits for first opens.
    last_opening: Option<Time>,
}

impl Estimates {
    /// Plays no more than so many further `steps`, each of which is a pass or the start of a job, and then calls the jobs that still wait
    /// [`Estimate::OutOfBudget`]. A step costs about what a [`Queue::schedule`] does after one job has ended.
    #[must_use]
    pub fn with_budget(self, steps: u64) -> Self {
        Self { budget: steps, ..self }
    }

    /// The estimate of one job, unless that does not wait or has been read already.
    pub fn of(mut self, job: JobId) -> Option<Estimate> {
        while self.open.contains(&job) && self.play() {}
        let found = self.ready.iter().find(|(other, _)| *other == job);
        found
            .map(|(_, estimate)| estimate.clone())
            .or_else(|| self.open.contains(&job).then(|| self.unsettled()))
    }

    /// The estimate of a job that is [pushed](Queue::push_with) at the time that has been reached, which until any is read is now.
    pub fn of_new(mut self, request: Request, conditions: Conditions) -> Estimate {
        let (job, reservation) = (request.job(), request.reservation());
        if let Err(refusal) = self.queue.push_with(request, conditions, &self.cluster) {
            return Estimate::Refused { refusal };
        }
        let opening = reservation.and_then(|id| Some(self.cluster.reservation(id)?.start()));
        (self.last_opening, self.next) = (self.last_opening.max(opening), Some(self.cluster.now()));
        self.open.insert(job);
        self.of(job).unwrap_or(Estimate::Indefinite)
    }

    /// Plays the next pass, if there is one and the budget allows. Returns whether it has.
    fn play(&mut self) -> bool {
        let next = self.next.filter(|&next| next <= self.horizon && self.budget > 0);
        next.map(|now| self.step(now)).is_some()
    }

    /// The estimate of the jobs that still wait when nothing more is played.
    fn unsettled(&self) -> Estimate {
        match self.next.filter(|&next| next <= self.horizon) {
            Some(reached) => Estimate::OutOfBudget { reached },
            None => Estimate::Indefinite,
        }
    }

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
            budget: u64::MAX,
            idle_wakes: 0,
        }
    }

    fn step(&mut self, now: Time) {
        self.cluster.advance(now).ok();
        while let Some((_, job)) = self.first_end().filter(|&(end, _)| end <= now) {
            // A job that has been told to stop may come back, so those that wait for it go on waiting.
            if self.cluster.job(job).is_some_and(|job| job.stopping().is_some()) {
                self.cluster.release(job).ok();
            } else {
                self.queue.finish(job, Ending::Succeeded, &mut self.cluster).ok();
            }
            self.take_in_events();
        }
        self.budget -= 1;
        let is_whole = self.queue.schedule_while(&mut self.cluster, &mut self.placement, |_| {
            self.budget = self.budget.saturating_sub(1);
            self.budget > 0
        });
        if !is_whole {
            // A pass that is cut short may not be the one that the queue would make, so nothing of it counts.
            self.next = Some(now);
            return;
        }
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
            && self.queue.held.next_release().is_none()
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
            self.settle(
                job,
                Estimate::Start {
                    time,
                    sites: allocation.sites().to_vec(),
                    alternative: allocation.request().chosen(),
                },
            );
        }
    }

    fn settle(&mut self, job: JobId, estimate: Estimate) {
        if self.open.remove(&job) {
            self.ready.push_back((job, estimate));
        }
    }
}

impl Iterator for Estimates {
    type Item = (JobId, Estimate);

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && !self.open.is_empty() {
            if !self.play() {
                let (mut left, estimate): (Vec<_>, _) =
                    (self.open.drain().collect(), self.unsettled());
                left.sort_unstable();
                self.ready.extend(left.into_iter().map(|job| (job, estimate.clone())));
            }
        }
        self.ready.pop_front()
    }
}

/// `None` unless it has started and has a limit.
fn end_of(job: &Allocation) -> Option<Time> {
    Some(job.started()?.saturating_add(job.request().time_limit())).filter(|&end| end < FAR_FUTURE)
}
