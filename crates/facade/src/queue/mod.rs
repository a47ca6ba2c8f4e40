//! Who goes next.

mod backfill;
mod line;
mod outcome;
mod pass;
mod policy;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use backfill::{Bookings, Shadow};
use line::{Line, Order};
pub use outcome::{Decision, Wait};
use pass::Pass;
pub use policy::{ParsePolicyError, Policy};
use resource_types::Time;

use crate::cluster::{Cluster, Refusal};
use crate::placement::Placement;
use crate::request::{JobId, Request};

/// Jobs that wait for one [`Cluster`], and the policy that decides who goes next.
///
/// There is a line for each [`Tier`](crate::Tier), served in turn: jobs with a reservation, each as soon as it fits; other
/// guaranteed jobs, under the policy; and opportunistic jobs, in order under [`Policy::Fifo`] and
/// otherwise as they fit. Backfilling plans on the cluster's pooled amounts and on time limits, so on many
/// nodes a job's turn can come before a node has room for it; it then keeps its place.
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
    order: Arc<Order>,
    /// By `Tier`.
    lines: [Line; 3],
    bookings: Bookings,
    decisions: VecDeque<Decision>,
}

impl Queue {
    /// An empty queue, ordered by priority and then by arrival.
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            order: Arc::new(|a, b| a.priority().cmp(&b.priority())),
            lines: Default::default(),
            bookings: Bookings::default(),
            decisions: VecDeque::new(),
        }
    }

    /// Orders each line by `key`, lowest first; equals keep their order. Jobs that already wait are sorted too.
    ///
    /// The key must depend on the request alone, as `Request::time_limit` does for shortest first.
    #[must_use]
    pub fn with_order<K: Ord>(
        mut self,
        key: impl Fn(&Request) -> K + Send + Sync + 'static,
    ) -> Self {
        self.order = Arc::new(move |a, b| key(a).cmp(&key(b)));
        for line in &mut self.lines {
            line.sort(&*self.order);
        }
        self.bookings.invalidate();
        self
    }

    /// Its policy.
    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// How many jobs wait.
    pub fn len(&self) -> usize {
        self.lines.iter().map(|line| line.waiting.len()).sum()
    }

    /// Whether no job waits.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The waiting jobs, line by line.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.lines.iter().flat_map(|line| &line.waiting).map(|waiting| &waiting.request)
    }

    /// Adds a job. Nothing starts until [`schedule`](Self::schedule).
    ///
    /// It costs a [`Cluster::check`], and O(n) more unless the job goes last.
    ///
    /// # Errors
    ///
    /// Refuses a job that could never start on `cluster`, so that it cannot block the others.
    pub fn push(&mut self, request: Request, cluster: &Cluster) -> Result<(), Refusal> {
        cluster.check(&request)?;
        self.lines[request.tier() as usize].push(request, &*self.order);
        Ok(())
    }

    /// Takes a waiting job out. O(n).
    pub fn remove(&mut self, job: JobId) -> Option<Request> {
        self.bookings.invalidate();
        self.lines.iter_mut().find_map(|line| line.take(line.position(job)?))
    }

    /// Commits every job that may start now. [`poll_decision`](Self::poll_decision) says which.
    ///
    /// Call it after arrivals, releases and changes to the cluster, and at [`next_wake`](Self::next_wake).
    /// Fifo looks at the head alone; the other policies look at every waiting job.
    pub fn schedule(&mut self, cluster: &mut Cluster, placement: &mut Placement) {
        let [reserved, guaranteed, opportunistic] = &mut self.lines;
        let pass = &mut Pass { cluster, placement, decisions: &mut self.decisions };
        reserved.serve_from(0, |waiting| {
            pass.place(&waiting.request)
                || pass::refuse_if_never(&waiting.request, pass.cluster, pass.decisions)
        });

        match self.policy {
            Policy::Greedy => guaranteed.serve_unseen(0, pass, Pass::place),
            Policy::Conservative => self.bookings.serve(guaranteed, pass),
            Policy::Fifo | Policy::Easy => guaranteed.serve_head(|request| pass.place(request)),
        }
        if self.policy == Policy::Easy {
            backfill::easy(guaranteed, pass);
        }

        match self.policy {
            Policy::Fifo => opportunistic.serve_head(|request| pass.place(request)),
            _ => opportunistic.serve_from(0, |waiting| pass.place(&waiting.request)),
        }
    }

    /// Refuses the waiting jobs that can no longer ever start. Call it after removing nodes or making
    /// reservations, so that they do not block the others. It costs a [`Cluster::check`] for each.
    pub fn purge(&mut self, cluster: &Cluster) {
        for line in &mut self.lines {
            line.serve_from(0, |waiting| {
                pass::refuse_if_never(&waiting.request, cluster, &mut self.decisions)
            });
        }
        self.bookings.invalidate();
    }

    /// The oldest decision that has not been polled. Call it until `None` after
    /// [`schedule`](Self::schedule) and [`purge`](Self::purge), and then poll the cluster's events.
    pub fn poll_decision(&mut self) -> Option<Decision> {
        self.decisions.pop_front()
    }

    /// The next time at which a job may start although nothing arrives or ends before.
    pub fn next_wake(&self, cluster: &Cluster) -> Option<Time> {
        let [reserved, guaranteed, _] = &self.lines;
        if reserved.waiting.is_empty() && guaranteed.waiting.is_empty() {
            return None;
        }
        let booked = guaranteed
            .waiting
            .iter()
            .filter_map(|waiting| waiting.booked)
            .filter(|&booked| booked > cluster.now());
        let plan = Some(cluster.plan()).filter(|plan| !plan.is_empty());
        let change = plan.and_then(|plan| plan.next_change(cluster.now()));
        if self.policy == Policy::Conservative { booked.chain(change).min() } else { change }
    }

    /// Says why a job was left waiting by the last [`schedule`](Self::schedule); `None` if it is not here.
    ///
    /// It costs O(n) and a [`Cluster::propose`].
    pub fn explain(
        &self,
        job: JobId,
        cluster: &Cluster,
        placement: &mut Placement,
    ) -> Option<Wait> {
        let (line, position) =
            self.lines.iter().find_map(|line| Some((line, line.position(job)?)))?;
        let (waiting, head) = (&line.waiting[position], &line.waiting[0].request);
        if let Err(refusal) = cluster.propose(&waiting.request, placement) {
            return Some(Wait::Room { refusal });
        }
        let shadow = (self.policy == Policy::Easy).then(|| Shadow::of(head, cluster)).flatten();
        Some(match shadow {
            Some(shadow) => Wait::WouldDelay { head: head.job(), due: shadow.window.start() },
            None if self.policy == Policy::Conservative => Wait::Booked { start: waiting.booked },
            None => Wait::Behind { head: head.job() },
        })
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
