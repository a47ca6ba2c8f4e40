//! A site's priorities and rights as the order of a queue.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use resource_types::{Resource, Span, Time};

use super::classes::{Class, Classes};
use super::fair_tree::FairTree;
use super::limits::Work;
use super::preemption::{Mode, Victim};
use super::{Kind, Priority, Slurm};
use crate::cluster::{Allocation, Cluster, Obstacle, Refusal};
use crate::placement::by_node;
use crate::queue::{Depths, Keys, Line, Queue, last_setting};
use crate::request::{Charge, CounterKey, JobId, Request};
use crate::sim::Job;

/// A tie has the second of a job's submission above so many bits of its arrival.
const ARRIVAL_BITS: u32 = 28;

/// Slurm ends the jobs whose grace is over every so many milliseconds, from when it has started.
const LIMITS_CHECKED_EVERY: i64 = 30_000;

#[derive(Debug, Clone)]
pub(crate) struct SlurmOrder {
    slurm: Slurm,
    /// How many nodes and CPUs the cluster has.
    all: [u64; 2],
    tree: FairTree,
    /// When the fair shares were last calculated.
    calculated: Time,
    classes: Classes,
    /// What the site needs to know of each task that waits or runs, beyond its request.
    tasks: HashMap<JobId, Task>,
    /// For each [group](Victim::group) of which jobs run that could be preempted: how many, and what they hold.
    victims: BTreeMap<usize, (usize, Resource)>,
    spare_tokens: Vec<CounterKey>,
}

#[derive(Debug, Clone)]
struct Task {
    class: usize,
    /// What goes before the priority: the level of its QOS, and the tier of its partition.
    precedence: u32,
    /// The parts of the priority that do not change.
    priority: Priority,
    submitted: Time,
    /// From when the task ages. As in Slurm, it does not while it waits for its parents, though it does for a throttle.
    eligible: Time,
    line: Line,
    /// What its user is charged for each second that it runs.
    rate: f64,
    is_running: bool,
    requeues: bool,
    /// A job that never started stopped nobody.
    may_preempt: bool,
    /// The counter that it shares with its twins.
    token: Option<Arc<CounterKey>>,
    work: Vec<Work>,
}

/// How a task comes to the queue.
#[derive(Debug)]
pub(crate) struct Submission {
    /// If it has been preempted, it counts as submitted now and ages from then.
    pub(crate) requeued_for: Option<Time>,
    /// If it waits in several partitions: the position of this one in its job's list, and the [token](SlurmOrder::token).
    pub(crate) twin: Option<(usize, Arc<CounterKey>)>,
}

/// What becomes of a task that is preempted.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fate {
    pub(crate) grace: Span,
    /// How long after it has left it may start again; `None` if it is cancelled.
    pub(crate) requeue_delay: Option<Span>,
}

impl SlurmOrder {
    /// An empty queue that schedules as the site does.
    pub(crate) fn queue(slurm: Slurm, cluster: &Cluster) -> Queue {
        let has_tenants = cluster.tenants().is_some();
        // One tenant's jobs must not keep another's off the shortlist.
        let depths = Depths {
            all: if has_tenants { usize::MAX } else { slurm.depth as usize },
            user: slurm.user_depth.filter(|_| !has_tenants).map(|depth| depth as usize),
            array: slurm.array_depth.max(1) as usize,
        };
        let (booked, window) = (slurm.depth, slurm.window);
        let mut tree = FairTree::new(&slurm.associations, slurm.multifactor.half_life);
        if let Some((time, used)) = &slurm.past_use {
            tree.set_past_use(*time, used);
        }
        let order = Self {
            all: [cluster.nodes().count() as u64, cluster.capacity().cpu() / 1000],
            tree,
            calculated: Time::MIN,
            classes: Classes::new(&slurm, has_tenants),
            tasks: HashMap::new(),
            victims: BTreeMap::new(),
            spare_tokens: Vec::new(),
            slurm,
        };
        Queue::like_slurm(order, depths, booked, window)
    }

    /// Calculates the fair shares if that is due. It must come before anything else happens at the cluster's present time.
    pub(crate) fn advance(&mut self, cluster: &mut Cluster) {
        let latest = last_setting(self, cluster.now());
        if std::mem::replace(&mut self.calculated, latest) != latest {
            self.tree.calculate(latest);
            self.classes.counters.work_off(latest, cluster);
        }
    }

    /// A counter for the twins of one task to charge.
    pub(crate) fn token(&mut self, cluster: &mut Cluster) -> Arc<CounterKey> {
        let open = || cluster.open_counter("it has started in another partition".into(), 1, false);
        Arc::new(self.spare_tokens.pop().unwrap_or_else(open))
    }

    /// Takes in a task of `job`, and returns its `request` with what it charges to the site's limits, unless a what-if's limit refuses it.
    pub(crate) fn submit(
        &mut self,
        request: Request,
        job: &Job,
        Submission { requeued_for, twin }: Submission,
        cluster: &mut Cluster,
    ) -> Result<Request, Refusal> {
        let (slurm, terms) = (&self.slurm, job.terms());
        let listed = twin.as_ref().and_then(|&(position, _)| terms.partitions.get(position));
        let partition = listed.map_or(job.partition().unwrap_or_default(), |name| name);
        let number = self.classes.find(job, partition, slurm, cluster);
        let (class, token) = (&self.classes[number], twin.map(|(_, token)| token));
        let limit = class.new_limits.as_ref().and_then(|limits| limits.refusal(job));
        if let Some(limit) = limit.filter(|_| !job.is_in_place()) {
            return Err(Refusal::never(Obstacle::SiteLimit { limit: limit.into() }));
        }
        let (mut charges, mut work) = (Vec::new(), Vec::new());
        for (charge, minutes) in
            class.limits.iter().filter_map(|limit| limit.charge(job, class.usage_factor))
        {
            charges.push(charge);
            work.extend(minutes);
        }
        let eligible = if job.parents().is_empty() || job.ready_time() == Some(job.submit_time()) {
            job.submit_time().saturating_sub(job.past().aged)
        } else {
            job.ready_time().unwrap_or(Time::MAX)
        };
        charges.extend(token.as_ref().map(|token| Charge {
            counter: **token,
            amount: 1,
            is_binding: true,
        }));
        let task = Task {
            class: number,
            precedence: u32::from(class.rights.level) << u16::BITS
                | class.tier.min(u16::MAX.into()),
            priority: Priority {
                size: slurm.multifactor.for_size(job, self.all),
                tres: slurm.multifactor.for_tres(job, &class.partition_size),
                nice: terms.nice,
                ..class.priority
            },
            submitted: requeued_for
                .map_or(job.submit_time().saturating_sub(job.past().held), |_| cluster.now()),
            eligible: requeued_for.unwrap_or(eligible),
            // The jobs of a partition's reservations count as another partition.
            line: Line {
                partition: 2 * class.partition + usize::from(request.reservation().is_some()),
                user: class.user,
                array: job.array(),
            },
            rate: Kind::Billing.of(job) as f64 * class.usage_factor,
            is_running: false,
            requeues: terms.requeues.unwrap_or(slurm.preemption.requeues),
            may_preempt: !job.never_started(),
            token,
            work,
        };
        self.tasks.insert(request.job(), task);
        if charges.is_empty() {
            return Ok(request);
        }
        charges.extend_from_slice(request.named_charges());
        Ok(request.with_charges(&charges))
    }

    /// Lets a task age from `now`, when the jobs that it waited for have ended.
    pub(crate) fn age_from(&mut self, task: JobId, now: Time) {
        if let Some(task) = self.tasks.get_mut(&task) {
            task.eligible = task.eligible.min(now);
        }
    }

    /// Starts charging a task that has been placed to its fair share and its limits on minutes.
    pub(crate) fn begin(&mut self, id: JobId, cluster: &Cluster) {
        let Some((task, job)) = self.tasks.get_mut(&id).zip(cluster.job(id)) else { return };
        task.is_running = true;
        for &work in &task.work {
            self.classes.counters.begin(id, work, cluster.now());
        }
        let Class { association, rights, .. } = &self.classes[task.class];
        if let Some(user) = *association {
            self.tree.start(user, task.rate, cluster.now());
        }
        if let Some(Victim { group, .. }) = rights.victim {
            let (count, held) = self.victims.entry(group).or_default();
            (*count, *held) = (*count + 1, &*held + &job.request().total());
        }
    }

    /// Forgets a task that is about to be released, or that the queue has given up on.
    pub(crate) fn end(&mut self, id: JobId, cluster: &mut Cluster) {
        let Some(task) = self.tasks.remove(&id) else { return };
        self.spare_tokens.extend(task.token.and_then(Arc::into_inner));
        if !task.is_running {
            return;
        }
        for work in task.work {
            self.classes.counters.end(id, work, cluster);
        }
        let Class { association, rights, .. } = &self.classes[task.class];
        if let Some(user) = *association {
            self.tree.end(user, task.rate, cluster.now());
        }
        if let Some((Victim { group, .. }, job)) = rights.victim.zip(cluster.job(id))
            && let Some((count @ 2.., held)) = self.victims.remove(&group)
        {
            self.victims.insert(group, (count - 1, held.saturating_sub(&job.request().total())));
        }
    }

    /// What becomes of a task that is preempted `now`; `None` unless the site lets it be.
    pub(crate) fn fate(&self, id: JobId, now: Time) -> Option<Fate> {
        let task = self.tasks.get(&id)?;
        let Victim { mode, grace, .. } = self.classes[task.class].rights.victim?;
        let first_check = self.slurm.multifactor.boot;
        let late = now.saturating_add(grace).as_millis().saturating_sub(first_check.as_millis());
        let until_check = Span::from_millis(
            late.saturating_neg().rem_euclid(LIMITS_CHECKED_EVERY).cast_unsigned(),
        );
        let grace = if grace.is_zero() { grace } else { grace + until_check };
        let requeues = mode == Mode::Requeue && task.requeues;
        Some(Fate { grace, requeue_delay: requeues.then_some(self.slurm.preemption.requeue_delay) })
    }

    /// The priority of a task that has waited since it was `submitted`.
    pub(crate) fn priority(&self, task: JobId, submitted: Time) -> Option<Priority> {
        Some(self.priority_at(self.tasks.get(&task)?, submitted.max(self.calculated)))
    }

    fn priority_at(&self, task: &Task, time: Time) -> Priority {
        let (class, multifactor) = (&self.classes[task.class], &self.slurm.multifactor);
        let fair_share_factor = class.association.map_or(0.0, |user| self.tree.factor(user));
        Priority {
            fair_share_factor,
            fair_share: multifactor.fair_share * fair_share_factor,
            age: multifactor.for_age(time.saturating_since(task.eligible)),
            ..task.priority
        }
    }

    /// The groups that a waiting job may preempt.
    fn rights_over(&self, request: &Request) -> &[usize] {
        let task = self.tasks.get(&request.job()).filter(|task| task.may_preempt);
        task.map_or(&[], |task| &self.classes[task.class].rights.over)
    }
}

impl Keys for SlurmOrder {
    /// A QOS goes before those that it preempts, then the higher `PriorityTier`, and then the higher priority.
    fn key(&self, request: &Request, _: Time, time: Time) -> i64 {
        let Some(task) = self.tasks.get(&request.job()) else { return 0 };
        let priority = if self.slurm.multifactor.is_basic {
            (1_u32 << 31).saturating_add_signed(task.priority.nice.saturating_neg())
        } else {
            self.priority_at(task, time).total()
        };
        i64::MAX
            .wrapping_sub_unsigned(u64::from(task.precedence) << u32::BITS | u64::from(priority))
    }

    fn period(&self) -> (Span, Time) {
        (self.slurm.multifactor.period, self.slurm.multifactor.boot)
    }

    fn line(&self, request: &Request) -> Line {
        self.tasks.get(&request.job()).map(|task| task.line).unwrap_or_default()
    }

    /// Equals go by their submission, which for a job that was held is before its arrival.
    fn tie(&self, request: &Request, arrival: u64) -> u64 {
        const HALF: i64 = 1 << (u64::BITS - ARRIVAL_BITS - 1);
        let submitted = self.tasks.get(&request.job()).map_or(Time::ZERO, |task| task.submitted);
        let second = submitted.as_millis().div_euclid(1000).clamp(-HALF, HALF - 1) + HALF;
        (second.cast_unsigned() << ARRIVAL_BITS) | (arrival % (1 << ARRIVAL_BITS))
    }

    fn has_victims(&self) -> bool {
        !self.victims.is_empty()
    }

    fn could_preempt(&self, request: &Request, cluster: &Cluster) -> bool {
        let mut held =
            self.rights_over(request).iter().filter_map(|group| self.victims.get(group)).peekable();
        held.peek().is_some()
            && request.total().fits_in(
                &held.fold(cluster.free().clone(), |sum, (_, held)| sum.saturating_add(held)),
            )
    }

    /// The lowest QOS or tier goes first, then the job on the fewest nodes, and then the one that was submitted first.
    fn victim_order(&self, request: &Request, victim: &Allocation) -> Option<i128> {
        let task = self.tasks.get(&victim.request().job())?;
        let Victim { group, priority, .. } = self.classes[task.class].rights.victim?;
        let nodes = by_node(victim.sites()).count() as i128;
        let order =
            (i128::from(priority) << 88) + (nodes << 64) + i128::from(task.submitted.as_millis());
        self.rights_over(request).contains(&group).then_some(order)
    }

    fn boxed_clone(&self) -> Box<dyn Keys> {
        Box::new(self.clone())
    }
}
