//! A site's priorities as the order of a queue.

use hashbrown::HashMap;
use resource_types::{Span, Time};

use super::fair_tree::FairTree;
use super::limits::{Limit, SiteCounters};
use super::{Kind, Priority, Slurm, Tres};
use crate::cluster::Cluster;
use crate::queue::{Depths, Keys, Line, Queue, last_setting};
use crate::request::{JobId, Request};
use crate::sim::Job;

#[derive(Debug, Clone)]
pub(crate) struct SlurmOrder {
    slurm: Slurm,
    /// The cluster's size.
    all: Tres<u64>,
    /// Whether the cluster's tenants take the place of the site's fair shares and limits.
    has_tenants: bool,
    tree: FairTree,
    /// When the fair shares were last calculated.
    calculated: Time,
    counters: SiteCounters,
    /// The associations of users, by account, user and partition.
    users: HashMap<[String; 3], usize>,
    /// The number of each partition that has had a job.
    partitions: HashMap<String, usize>,
    /// The number of each class, by account, user, partition and QOS.
    class_numbers: HashMap<String, usize>,
    classes: Vec<Class>,
    /// What the priority and the fair share need to know of each task that waits or runs, beyond its request.
    factors: HashMap<JobId, Factors>,
}

/// What the jobs of one association, partition and QOS have in common.
#[derive(Debug, Clone)]
struct Class {
    association: Option<usize>,
    partition: usize,
    partition_size: Tres<u64>,
    tier: u32,
    /// The parts of the priority for the partition and the QOS.
    priority: Priority,
    usage_factor: f64,
    limits: Vec<Limit>,
}

#[derive(Debug, Clone)]
struct Factors {
    class: usize,
    /// The parts of the priority that do not change.
    priority: Priority,
    /// From when the task ages. As in Slurm, it does not while it waits for other jobs.
    eligible: Time,
    array: Option<u64>,
    /// What its user is charged for each second that it runs.
    rate: f64,
    is_running: bool,
}

impl SlurmOrder {
    /// An empty queue that schedules as the site does.
    pub(crate) fn queue(slurm: Slurm, cluster: &Cluster) -> Queue {
        let (mut all, has_tenants) = (Tres::default(), cluster.tenants().is_some());
        (all[Kind::Node], all[Kind::Cpu]) =
            (cluster.nodes().count() as u64, cluster.capacity().cpu() / 1000);
        let users = slurm.associations.iter().enumerate().filter_map(|(id, association)| {
            Some((
                [
                    association.account.clone(),
                    association.user.clone()?,
                    association.partition.clone(),
                ],
                id,
            ))
        });
        // One tenant's jobs must not keep another's off the shortlist.
        let partition = if has_tenants { usize::MAX } else { slurm.depth as usize };
        let (depths, booked, window) = (
            Depths { partition, array: slurm.array_depth.max(1) as usize },
            slurm.depth,
            slurm.window,
        );
        let order = Self {
            all,
            has_tenants,
            tree: FairTree::new(&slurm.associations, slurm.multifactor.half_life),
            calculated: Time::MIN,
            counters: SiteCounters::default(),
            users: users.collect(),
            partitions: HashMap::new(),
            class_numbers: HashMap::new(),
            classes: Vec::new(),
            factors: HashMap::new(),
            slurm,
        };
        Queue::like_slurm(order, depths, booked, window)
    }

    /// Calculates the fair shares if that is due. It must come before anything else happens at `now`.
    pub(crate) fn advance(&mut self, now: Time) {
        let latest = last_setting(self, now);
        if std::mem::replace(&mut self.calculated, latest) != latest {
            self.tree.calculate(latest);
        }
    }

    /// Takes in a task of `job`, and returns its `request` with what it charges to the site's limits.
    pub(crate) fn submit(&mut self, request: Request, job: &Job, cluster: &mut Cluster) -> Request {
        let (number, tres) = (self.class_of(job, cluster), Tres::of(job));
        let (class, multifactor) = (&self.classes[number], &self.slurm.multifactor);
        let factors = Factors {
            class: number,
            priority: Priority {
                size: multifactor.for_size(&tres, request.time_limit(), &self.all),
                tres: multifactor.for_tres(&tres, &class.partition_size),
                ..class.priority
            },
            eligible: match job.ready_time() {
                Some(ready) if ready == job.submit_time() => {
                    ready.saturating_sub(job.waited_before())
                }
                ready => ready.unwrap_or(Time::MAX),
            },
            array: job.array(),
            rate: tres[Kind::Billing] as f64 * class.usage_factor,
            is_running: false,
        };
        self.factors.insert(request.job(), factors);
        if class.limits.is_empty() {
            return request;
        }
        let limits = class.limits.iter().map(|limit| limit.charge(&tres));
        let charges: Vec<_> = limits.chain(request.named_charges().iter().copied()).collect();
        request.with_charges(&charges)
    }

    /// Lets a task age from `now`, when the jobs that it waited for have ended.
    pub(crate) fn age_from(&mut self, task: JobId, now: Time) {
        if let Some(factors) = self.factors.get_mut(&task) {
            factors.eligible = now;
        }
    }

    /// Starts charging the fair share of a task that has been placed.
    pub(crate) fn begin(&mut self, task: JobId, now: Time) {
        let Some(factors) = self.factors.get_mut(&task) else { return };
        factors.is_running = true;
        if let Some(user) = self.classes[factors.class].association {
            self.tree.start(user, factors.rate, now);
        }
    }

    /// Forgets a task that has ended, or that the queue has given up on.
    pub(crate) fn end(&mut self, task: JobId, now: Time) {
        let Some(factors) = self.factors.remove(&task).filter(|factors| factors.is_running) else {
            return;
        };
        if let Some(user) = self.classes[factors.class].association {
            self.tree.end(user, factors.rate, now);
        }
    }

    /// The priority of a task that has waited since it was `submitted`.
    pub(crate) fn priority(&self, task: JobId, submitted: Time) -> Option<Priority> {
        Some(self.priority_at(self.factors.get(&task)?, submitted.max(self.calculated)))
    }

    fn priority_at(&self, factors: &Factors, time: Time) -> Priority {
        let (class, multifactor) = (&self.classes[factors.class], &self.slurm.multifactor);
        let fair_share_factor = class.association.map_or(0.0, |user| self.tree.factor(user));
        Priority {
            fair_share_factor,
            fair_share: multifactor.fair_share * fair_share_factor,
            age: multifactor.for_age(time.saturating_since(factors.eligible)),
            ..factors.priority
        }
    }

    fn class_of(&mut self, job: &Job, cluster: &mut Cluster) -> usize {
        let names = [job.account(), job.request().user(), job.partition(), job.qos()]
            .map(Option::unwrap_or_default);
        let [account, user, partition, qos] = names;
        *self.class_numbers.entry(names.join("\n")).or_insert_with(|| {
            let find =
                |partition| self.users.get(&[account, user, partition].map(str::to_owned)).copied();
            let association = find(partition).or_else(|| find("")).filter(|_| !self.has_tenants);
            let (settings, of_qos) =
                (self.slurm.partitions.get(partition), self.slurm.qos.get(qos));
            let (multifactor, next) = (&self.slurm.multifactor, self.partitions.len());
            self.classes.push(Class {
                association,
                partition: *self.partitions.entry_ref(partition).or_insert(next),
                partition_size: settings.map(|settings| settings.size).unwrap_or_default(),
                tier: settings.map_or(0, |settings| settings.tier),
                priority: Priority {
                    partition: multifactor.partition
                        * settings.map_or(0.0, |settings| settings.factor),
                    qos: multifactor.qos * of_qos.map_or(0.0, |qos| qos.factor),
                    ..Priority::default()
                },
                usage_factor: of_qos.map_or(1.0, |qos| qos.usage_factor),
                limits: association
                    .map(|user| self.counters.limits(&self.slurm, user, qos, partition, cluster))
                    .unwrap_or_default(),
            });
            self.classes.len() - 1
        })
    }
}

impl Keys for SlurmOrder {
    /// The higher `PriorityTier` goes first, and then the higher priority.
    fn key(&self, request: &Request, _: Time, time: Time) -> i64 {
        let Some(factors) = self.factors.get(&request.job()) else { return 0 };
        let (tier, priority) =
            (self.classes[factors.class].tier, self.priority_at(factors, time).total());
        i64::MAX.wrapping_sub_unsigned(u64::from(tier) << u32::BITS | u64::from(priority))
    }

    fn period(&self) -> (Span, Time) {
        (self.slurm.multifactor.period, self.slurm.multifactor.boot)
    }

    /// The jobs of a partition's reservations count as another partition.
    fn line(&self, request: &Request) -> Line {
        let Some(factors) = self.factors.get(&request.job()) else { return Line::default() };
        let partition = 2 * self.classes[factors.class].partition
            + usize::from(request.reservation().is_some());
        Line { partition, array: factors.array }
    }

    fn boxed_clone(&self) -> Box<dyn Keys> {
        Box::new(self.clone())
    }
}
