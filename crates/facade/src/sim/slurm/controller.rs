//! Gives waiting jobs their priorities, and feeds the queue those that are within their limits.

use std::cmp::Reverse;

use hashbrown::HashMap;
use resource_types::Time;

use super::arrays::Arrays;
use super::fair_tree::FairTree;
use super::limits::{Charge, Counters, Excess};
use super::line::{Key, Line, Move};
use super::{Kind, Priority, Slurm, Tres};
use crate::cluster::{Cluster, Refusal};
use crate::queue::{Gate, Queue};
use crate::request::{JobId, Request};
use crate::sim::Job;

#[derive(Debug)]
pub(crate) struct Controller {
    slurm: Slurm,
    /// The cluster's size.
    all: Tres<u64>,
    /// Whether the cluster's tenants take the place of the site's fair shares and limits.
    has_tenants: bool,
    tree: FairTree,
    counters: Counters,
    line: Line,
    arrays: Arrays,
    users: HashMap<[String; 3], usize>,
    partitions: HashMap<String, usize>,
    /// By account, user, partition and QOS.
    class_numbers: HashMap<String, usize>,
    classes: Vec<Class>,
    jobs: HashMap<JobId, Entry>,
    arrivals: u64,
    waiting: usize,
    calculated: Time,
    /// Whether a job that counts towards a limit has started since the queue was last fed.
    is_nearer_limits: bool,
}

/// What the jobs of one association, partition and QOS have in common.
#[derive(Debug)]
struct Class {
    association: Option<usize>,
    partition: usize,
    partition_size: Tres<u64>,
    tier: u32,
    /// Its parts for the partition and the QOS.
    priority: Priority,
    usage_factor: f64,
    charges: Vec<Charge>,
}

#[derive(Debug)]
struct Entry {
    request: Request,
    class: usize,
    tres: Tres<u64>,
    eligible: Time,
    priority: Priority,
    key: Key,
    array: Option<u64>,
    is_running: bool,
}

impl Controller {
    pub(crate) fn new(slurm: Slurm, cluster: &Cluster) -> Self {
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
        Self {
            all,
            has_tenants,
            tree: FairTree::new(&slurm.associations, slurm.multifactor.half_life),
            counters: Counters::default(),
            // One tenant's jobs must not keep another's out of the queue.
            line: Line::new(if has_tenants { usize::MAX } else { slurm.depth as usize }),
            arrays: Arrays::new(slurm.array_depth),
            users: users.collect(),
            partitions: HashMap::new(),
            class_numbers: HashMap::new(),
            classes: Vec::new(),
            jobs: HashMap::new(),
            arrivals: 0,
            waiting: 0,
            calculated: Time::MIN,
            is_nearer_limits: false,
            slurm,
        }
    }

    /// `None` while the order cannot change.
    pub(crate) fn next_calculation(&self) -> Option<Time> {
        self.calculated.checked_add(self.slurm.multifactor.period).filter(|_| self.waiting > 0)
    }

    /// Must come before anything else happens at `now`. Returns whether jobs have changed places.
    pub(crate) fn advance(&mut self, now: Time) -> bool {
        if now.saturating_since(self.calculated) < self.slurm.multifactor.period {
            return false;
        }
        self.calculated = self.slurm.multifactor.calculation_at(now);
        self.tree.calculate(self.calculated);
        let mut jobs = std::mem::take(&mut self.jobs);
        jobs.values_mut()
            .filter(|entry| !entry.is_running)
            .for_each(|entry| self.prioritise(entry, self.calculated));
        self.line.reorder(|job| jobs[&job].key);
        self.jobs = jobs;
        self.waiting > 0
    }

    /// `request` is that of one of the job's tasks.
    pub(crate) fn submit(&mut self, request: Request, job: &Job, now: Time) {
        let array = job.array();
        let key = self.enter(request, job, array, now);
        if array.is_none_or(|array| self.arrays.add(array, key.job)) {
            self.line.add(key);
        }
    }

    /// Takes in a task that runs without having waited.
    pub(crate) fn adopt(&mut self, request: Request, job: &Job, now: Time) {
        let key = self.enter(request, job, None, now);
        self.started(key.job);
        self.begin(key.job, now);
    }

    /// Brings the queue up to date, and returns whether it has changed, and the jobs that it refuses.
    pub(crate) fn feed(
        &mut self,
        queue: &mut Queue,
        cluster: &Cluster,
    ) -> (bool, Vec<(JobId, Refusal)>) {
        if std::mem::take(&mut self.is_nearer_limits) {
            let over: Vec<_> =
                self.line.inside().filter_map(|key| Some((key, self.excess(key.job)?))).collect();
            for (key, excess) in over {
                self.line.remove(key);
                self.line.moves.push(Move::Out(key.job));
                self.counters.hold(key.job, excess);
            }
        }
        let Self { line, counters, jobs, classes, .. } = self;
        line.fill(|job| {
            let entry = &jobs[&job];
            let excess = counters.excess(&classes[entry.class].charges, &entry.tres);
            excess.map(|excess| counters.hold(job, excess)).is_none()
        });
        let (has_changed, mut refused) = (!line.moves.is_empty(), Vec::new());
        for step in line.moves.drain(..) {
            match step {
                Move::Out(job) => drop(queue.remove(job)),
                Move::In(job, place) => {
                    let refusal = queue.push_at(place, jobs[&job].request.clone(), cluster).err();
                    refused.extend(refusal.map(|refusal| (job, refusal)));
                }
            }
        }
        (has_changed, refused)
    }

    /// `None` with tenants, who may take back a start within a pass.
    pub(crate) fn gate(&mut self) -> Option<&mut (dyn Gate + 'static)> {
        if self.has_tenants { None } else { Some(self) }
    }

    /// For a job that the queue has placed.
    pub(crate) fn begin(&mut self, job: JobId, now: Time) {
        let Some(entry) = self.jobs.get_mut(&job) else { return };
        entry.is_running = true;
        let (class, key, array) = (&self.classes[entry.class], entry.key, entry.array);
        if let Some(user) = class.association {
            self.tree.start(user, class.rate(entry), now);
        }
        self.leave_line(key, array);
    }

    /// For a job that has ended, or that the queue has given up on.
    pub(crate) fn end(&mut self, job: JobId, now: Time) {
        let Some(entry) = self.jobs.remove(&job) else { return };
        if !entry.is_running {
            return self.leave_line(entry.key, entry.array);
        }
        let class = &self.classes[entry.class];
        if let Some(user) = class.association {
            self.tree.end(user, class.rate(&entry), now);
        }
        for job in self.counters.end(&class.charges, &entry.tres) {
            self.line.add(self.jobs[&job].key);
        }
    }

    /// `None` unless it waits.
    pub(crate) fn priority(&self, job: JobId) -> Option<Priority> {
        self.jobs.get(&job).filter(|entry| !entry.is_running).map(|entry| entry.priority)
    }

    pub(crate) fn is_over_limit(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_some_and(|entry| !entry.is_running) && self.excess(job).is_some()
    }

    /// Why a waiting job is not in the queue.
    pub(crate) fn why_held(&self, job: JobId) -> String {
        match self.excess(job) {
            Some(excess) => self.counters.describe(excess),
            None => format!(
                "the scheduler looks only at the first {} jobs of a partition, and {} of an array",
                self.slurm.depth, self.slurm.array_depth
            ),
        }
    }

    fn leave_line(&mut self, key: Key, array: Option<u64>) {
        self.waiting -= 1;
        self.line.remove(key);
        if let Some(next) = array.and_then(|array| self.arrays.next(array)) {
            self.line.add(self.jobs[&next].key);
        }
    }

    fn excess(&self, job: JobId) -> Option<Excess> {
        let entry = &self.jobs[&job];
        self.counters.excess(&self.classes[entry.class].charges, &entry.tres)
    }

    fn enter(&mut self, request: Request, job: &Job, array: Option<u64>, now: Time) -> Key {
        let (number, tres, multifactor) =
            (self.class_of(job), Tres::of(job), &self.slurm.multifactor);
        let class = &self.classes[number];
        let priority = Priority {
            size: multifactor.for_size(&tres, request.time_limit(), &self.all),
            tres: multifactor.for_tres(&tres, &class.partition_size),
            ..class.priority
        };
        self.arrivals += 1;
        let key = Key {
            urgency: Reverse((false, 0, 0)),
            arrival: self.arrivals,
            job: request.job(),
            partition: 2 * class.partition + usize::from(request.reservation().is_some()),
        };
        let eligible = job.submit_time().saturating_sub(job.waited_before());
        let mut entry = Entry {
            request,
            class: number,
            tres,
            eligible,
            priority,
            key,
            array,
            is_running: false,
        };
        self.prioritise(&mut entry, now);
        let key = entry.key;
        self.jobs.insert(key.job, entry);
        self.waiting += 1;
        key
    }

    fn prioritise(&self, entry: &mut Entry, now: Time) {
        let (class, multifactor) = (&self.classes[entry.class], &self.slurm.multifactor);
        let priority = &mut entry.priority;
        priority.fair_share_factor = class.association.map_or(0.0, |user| self.tree.factor(user));
        priority.fair_share = multifactor.fair_share * priority.fair_share_factor;
        priority.age = multifactor.for_age(now.saturating_since(entry.eligible));
        entry.key.urgency =
            Reverse((entry.request.reservation().is_some(), class.tier, priority.total()));
    }

    fn class_of(&mut self, job: &Job) -> usize {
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
                charges: association
                    .map(|user| self.counters.charges(&self.slurm, user, qos, partition))
                    .unwrap_or_default(),
            });
            self.classes.len() - 1
        })
    }
}

impl Class {
    fn rate(&self, entry: &Entry) -> f64 {
        entry.tres[Kind::Billing] as f64 * self.usage_factor
    }
}

impl Gate for Controller {
    fn admits(&self, job: JobId) -> bool {
        !self.is_nearer_limits || self.excess(job).is_none()
    }

    fn started(&mut self, job: JobId) {
        let entry = &self.jobs[&job];
        let charges = &self.classes[entry.class].charges;
        self.counters.start(charges, &entry.tres);
        self.is_nearer_limits |= !charges.is_empty();
    }
}
