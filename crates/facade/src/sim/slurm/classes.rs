//! What the jobs of one account, user, partition and QOS have in common.

use std::ops::Index;

use hashbrown::HashMap;

use super::limits::{Limit, SiteCounters};
use super::new_limits::NewLimits;
use super::preemption::Rights;
use super::{Association, Priority, Slurm, Tres};
use crate::cluster::Cluster;
use crate::sim::Job;

#[derive(Debug, Clone)]
pub(super) struct Class {
    /// `None` if the cluster's tenants take the place of the site's fair shares and limits.
    pub(super) association: Option<usize>,
    /// Users are numbered from 0.
    pub(super) user: usize,
    pub(super) partition_size: Tres<u64>,
    pub(super) tier: u32,
    /// The parts of the priority for the partition and the QOS.
    pub(super) priority: Priority,
    pub(super) usage_factor: f64,
    pub(super) limits: Vec<Limit>,
    pub(super) new_limits: Option<NewLimits>,
    pub(super) rights: Rights,
    /// Partitions are numbered from 0.
    pub(super) partition: usize,
}

#[derive(Debug, Clone)]
pub(super) struct Classes {
    all: Vec<Class>,
    /// The number of each class, by account, user, partition and QOS.
    numbers: HashMap<String, usize>,
    /// With tenants there are none.
    associations: Users,
    users: HashMap<String, usize>,
    /// The number of each partition that has had a job.
    partitions: HashMap<String, usize>,
    pub(super) counters: SiteCounters,
}

/// The associations of users, by account, user and partition.
#[derive(Debug, Clone)]
pub(super) struct Users(HashMap<[String; 3], usize>);

impl Users {
    pub(super) fn new(associations: &[Association]) -> Self {
        let users = associations.iter().enumerate().filter_map(|(id, own)| {
            Some(([own.account.clone(), own.user.clone()?, own.partition.clone()], id))
        });
        Self(users.collect())
    }

    /// The association that `job` has in `partition`.
    pub(super) fn find(&self, job: &Job, partition: &str) -> Option<usize> {
        let [account, user] = [job.account(), job.request().user()].map(Option::unwrap_or_default);
        let find = |partition| self.0.get(&[account, user, partition].map(str::to_owned)).copied();
        find(partition).or_else(|| find(""))
    }
}

impl Classes {
    pub(super) fn new(slurm: &Slurm, has_tenants: bool) -> Self {
        Self {
            all: Vec::new(),
            numbers: HashMap::new(),
            associations: Users::new(if has_tenants { &[] } else { &slurm.associations }),
            users: HashMap::new(),
            partitions: HashMap::new(),
            counters: SiteCounters::default(),
        }
    }

    /// The number of the class that `job` has in `partition`.
    pub(super) fn find(
        &mut self,
        job: &Job,
        partition: &str,
        slurm: &Slurm,
        cluster: &mut Cluster,
    ) -> usize {
        let [account, user, qos] =
            [job.account(), job.request().user(), job.qos()].map(Option::unwrap_or_default);
        *self.numbers.entry([account, user, partition, qos].join("\n")).or_insert_with(|| {
            let association = self.associations.find(job, partition);
            let (settings, of_qos) = (slurm.partitions.get(partition), slurm.qos.get(qos));
            self.all.push(Class {
                association,
                user: number(&mut self.users, user),
                partition_size: settings.map(|settings| settings.size.clone()).unwrap_or_default(),
                tier: settings.map_or(0, |settings| settings.tier),
                priority: Priority {
                    partition: slurm.multifactor.partition
                        * settings.map_or(0.0, |settings| settings.factor),
                    qos: slurm.multifactor.qos * of_qos.map_or(0.0, |qos| qos.factor),
                    ..Priority::default()
                },
                usage_factor: of_qos.map_or(1.0, |qos| qos.usage_factor),
                limits: association
                    .map(|user| self.counters.limits(slurm, user, qos, partition, cluster))
                    .unwrap_or_default(),
                new_limits: NewLimits::new(slurm, association, qos, partition),
                rights: if cluster.tenants().is_some() {
                    Rights::default()
                } else {
                    slurm.rights(qos, partition)
                },
                partition: number(&mut self.partitions, partition),
            });
            self.all.len() - 1
        })
    }
}

impl Index<usize> for Classes {
    type Output = Class;

    fn index(&self, number: usize) -> &Class {
        &self.all[number]
    }
}

fn number(numbers: &mut HashMap<String, usize>, name: &str) -> usize {
    let next = numbers.len();
    *numbers.entry_ref(name).or_insert(next)
}
