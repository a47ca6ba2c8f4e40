//! Who goes next.

mod backfill;
mod line;
mod pass;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use backfill::{Bookings, Shadow};
use line::Line;
use opportunistic::Class;
use pass::Pass;
use resource_types::Time;

use crate::cluster::{Cluster, Refusal, Start};
use crate::placement::Placement;
use crate::request::{JobId, Request};

/// When a job may pass those ahead of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// Never.
    Fifo,
    /// Whenever it fits, which can starve large jobs.
    Greedy,
    /// If it does not delay the job at the head (EASY backfilling).
    Easy,
    /// If it delays no job ahead of it (conservative backfilling).
    Conservative,
}

impl Policy {
    /// Every policy.
    pub const ALL: &[Self] = &[Self::Fifo, Self::Greedy, Self::Easy, Self::Conservative];

    /// Its name in lower case, which is also how it parses and prints.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Greedy => "greedy",
            Self::Easy => "easy",
            Self::Conservative => "conservative",
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Text that names no [`Policy`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unknown queue {text:?}; the queues are fifo, greedy, easy and conservative")]
pub struct ParsePolicyError {
    text: String,
}

impl FromStr for Policy {
    type Err = ParsePolicyError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.iter().find(|policy| policy.name().eq_ignore_ascii_case(text));
        found.copied().ok_or_else(|| ParsePolicyError { text: text.to_owned() })
    }
}

/// How a job left a [`Queue`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// It was committed to the cluster.
    #[non_exhaustive]
    Placed {
        /// The job.
        job: JobId,
        /// Whether it runs yet.
        start: Start,
    },
    /// It can no longer ever start, as when its reservation has ended.
    #[non_exhaustive]
    Refused {
        /// The job.
        job: JobId,
        /// Why.
        refusal: Refusal,
    },
}

/// What a job in a [`Queue`] is waiting for.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// It does not fit.
    Room(Refusal),
    /// It fits, but may not pass this job.
    Behind(JobId),
    /// It fits, but would delay the job at the head.
    #[non_exhaustive]
    WouldDelay {
        /// The job at the head.
        head: JobId,
        /// When that job is due to start.
        due: Time,
    },
    /// It fits, but would delay the bookings of others; its own is at this time, if it has one.
    Booked(Option<Time>),
}

/// Jobs that wait for one [`Cluster`], and the policy that decides who goes next.
///
/// There are three lines, served in turn: jobs with a reservation, each as soon as it fits; other
/// guaranteed jobs, under the policy; and opportunistic jobs, in order under [`Policy::Fifo`] and
/// otherwise as they fit. Backfilling plans on the cluster's pooled amounts and on time limits, so on many
/// nodes a job's turn can come before a node has room for it; it then keeps its place.
///
/// ```
/// use allotter::queue::Policy;
/// use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource, Span};
///
/// let mut cluster = Cluster::new(allotter::schema());
/// cluster.add_node(NodeSpec::new("machine", Resource::new(0, 4000)))?;
/// let mut queue = Queue::new(Policy::Easy);
/// for (id, cpu, hours) in [(1, 3000, 2), (2, 4000, 1), (3, 1000, 3), (4, 1000, 2)] {
///     let request = Request::new(JobId::new(id), Resource::new(0, cpu));
///     queue.push(request.with_limit(Span::from_hours(hours)), &cluster)?;
/// }
/// assert_eq!(queue.schedule(&mut cluster, &mut Placement::first_fit()).count(), 2);
///
/// // Job 4 ends before job 2 can start anyway; job 3 would not.
/// assert!(cluster.job(JobId::new(4)).is_some() && cluster.job(JobId::new(3)).is_none());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Queue {
    policy: Policy,
    order: Arc<dyn Fn(&Request) -> i64 + Send + Sync>,
    reserved: Line,
    guaranteed: Line,
    opportunistic: Line,
    bookings: Bookings,
    decisions: Vec<Decision>,
}

impl Queue {
    /// An empty queue, ordered by priority and then by arrival.
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            order: Arc::new(|request| request.priority().into()),
            reserved: Line::default(),
            guaranteed: Line::default(),
            opportunistic: Line::default(),
            bookings: Bookings::default(),
            decisions: Vec::new(),
        }
    }

    /// Orders jobs that arrive from now on by `rank`, lowest first, and then by arrival.
    #[must_use]
    pub fn with_order(self, rank: impl Fn(&Request) -> i64 + Send + Sync + 'static) -> Self {
        Self { order: Arc::new(rank), ..self }
    }

    /// Its policy.
    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// How many jobs wait.
    pub fn len(&self) -> usize {
        self.lines().iter().map(|line| line.waiting.len()).sum()
    }

    /// Whether no job waits.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The waiting jobs, line by line.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.lines().into_iter().flat_map(|line| &line.waiting).map(|waiting| &waiting.request)
    }

    /// Adds a job. Nothing starts until [`schedule`](Self::schedule).
    ///
    /// # Errors
    ///
    /// Refuses a job that could never start on `cluster`, so that it cannot block the others.
    pub fn push(&mut self, request: Request, cluster: &Cluster) -> Result<(), Refusal> {
        cluster.check(&request)?;
        let rank = (self.order)(&request);
        let line = match (request.class(), request.reservation()) {
            (Class::Opportunistic, _) => &mut self.opportunistic,
            (Class::Guaranteed, Some(_)) => &mut self.reserved,
            (Class::Guaranteed, None) => &mut self.guaranteed,
        };
        line.push(request, rank);
        Ok(())
    }

    /// Takes a waiting job out. O(n).
    pub fn remove(&mut self, job: JobId) -> Option<Request> {
        self.bookings.invalidate();
        let lines = [&mut self.reserved, &mut self.guaranteed, &mut self.opportunistic];
        lines.into_iter().find_map(|line| line.take(line.position(job)?))
    }

    /// Commits every job that may start now, and returns the decisions in the order made.
    ///
    /// Call it after arrivals, releases and changes to the cluster, and at [`next_wake`](Self::next_wake).
    /// Fifo looks at the head alone; the other policies look at every waiting job.
    pub fn schedule(
        &mut self,
        cluster: &mut Cluster,
        placement: &mut Placement,
    ) -> impl ExactSizeIterator<Item = Decision> + use<'_> {
        let pass = &mut Pass { cluster, placement, decisions: &mut self.decisions };
        self.reserved.serve_from(0, |waiting| {
            pass.place(&waiting.request)
                || pass::refuse_if_never(&waiting.request, pass.cluster, pass.decisions)
        });

        let line = &mut self.guaranteed;
        match self.policy {
            Policy::Greedy => line.serve_unseen(0, pass, Pass::place),
            Policy::Conservative => self.bookings.serve(line, pass),
            Policy::Fifo | Policy::Easy => line.serve_head(|request| pass.place(request)),
        }
        if self.policy == Policy::Easy {
            backfill::easy(line, pass);
        }

        match self.policy {
            Policy::Fifo => self.opportunistic.serve_head(|request| pass.place(request)),
            _ => self.opportunistic.serve_from(0, |waiting| pass.place(&waiting.request)),
        }
        self.decisions.drain(..)
    }

    /// Refuses the waiting jobs that can no longer ever start. Call it after removing nodes or making
    /// reservations, so that they do not block the others.
    pub fn purge(
        &mut self,
        cluster: &Cluster,
    ) -> impl ExactSizeIterator<Item = Decision> + use<'_> {
        for line in [&mut self.reserved, &mut self.guaranteed, &mut self.opportunistic] {
            line.serve_from(0, |waiting| {
                pass::refuse_if_never(&waiting.request, cluster, &mut self.decisions)
            });
        }
        self.bookings.invalidate();
        self.decisions.drain(..)
    }

    /// The next time at which a job may start although nothing arrives or ends before.
    pub fn next_wake(&self, cluster: &Cluster) -> Option<Time> {
        if self.reserved.waiting.is_empty() && self.guaranteed.waiting.is_empty() {
            return None;
        }
        let booked = self
            .guaranteed
            .waiting
            .iter()
            .filter_map(|waiting| waiting.booked)
            .filter(|&booked| booked > cluster.now());
        let plan = Some(cluster.plan()).filter(|plan| !plan.is_empty());
        let change = plan.and_then(|plan| plan.next_change(cluster.now()));
        if self.policy == Policy::Conservative { booked.chain(change).min() } else { change }
    }

    /// Says why a job was left waiting by the last [`schedule`](Self::schedule); `None` if it is not here.
    pub fn explain(
        &self,
        job: JobId,
        cluster: &Cluster,
        placement: &mut Placement,
    ) -> Option<Wait> {
        let (line, position) =
            self.lines().into_iter().find_map(|line| Some((line, line.position(job)?)))?;
        let (waiting, head) = (&line.waiting[position], &line.waiting[0].request);
        if let Err(refusal) = cluster.propose(&waiting.request, placement) {
            return Some(Wait::Room(refusal));
        }
        let shadow = (self.policy == Policy::Easy).then(|| Shadow::of(head, cluster)).flatten();
        Some(match shadow {
            Some(shadow) => Wait::WouldDelay { head: head.job(), due: shadow.window.start() },
            None if self.policy == Policy::Conservative => Wait::Booked(waiting.booked),
            None => Wait::Behind(head.job()),
        })
    }

    fn lines(&self) -> [&Line; 3] {
        [&self.reserved, &self.guaranteed, &self.opportunistic]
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
