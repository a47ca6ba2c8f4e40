//! A running job that might have to go, and how much that would hurt.

use std::cmp::Reverse;

use opportunistic::{Class, NodeId};
use resource_types::{Resource, Time};

use crate::cluster::Allocation;
use crate::placement::{Site, share};
use crate::tenants::AccountId;

/// A job that has not really begun comes first, as it loses nothing. Then opportunistic work, and the least urgent.
pub(super) type Level = Option<(bool, Reverse<i32>)>;

/// The newest comes first.
pub(super) type Age = Reverse<(Option<Time>, u64)>;

#[derive(Debug)]
pub(super) struct Victim<'a> {
    pub(super) job: &'a Allocation,
    /// Of guaranteed work, which guarantees may protect.
    pub(super) tenant: Option<AccountId>,
    pub(super) total: Resource,
    /// The sum of its shares of the cluster.
    pub(super) held: i64,
    pub(super) is_tentative: bool,
    pub(super) is_chosen: bool,
}

impl<'a> Victim<'a> {
    pub(super) fn new(job: &'a Allocation, tenant: Option<AccountId>, capacity: &Resource) -> Self {
        let total = job.request.total();
        let held = total.used().map(|(kind, _)| share(&total, capacity, kind)).sum();
        Self { job, tenant, total, held, is_tentative: false, is_chosen: false }
    }

    pub(super) fn level(&self) -> Level {
        let request = &self.job.request;
        (!self.is_tentative)
            .then(|| (request.class() == Class::Guaranteed, Reverse(request.priority())))
    }

    pub(super) fn age(&self) -> Age {
        Reverse((self.job.started, self.job.serial.0))
    }

    /// Of single victims, the lowest goes first.
    pub(super) fn order(&self) -> (Level, i64, Age) {
        (self.level(), self.held, self.age())
    }

    /// What its tenant would lose.
    pub(super) fn loss(&self) -> Option<(AccountId, &Resource)> {
        Some((self.tenant?, &self.total))
    }

    /// A gang's node can come more than once.
    pub(super) fn nodes(&self) -> impl Iterator<Item = NodeId> + use<'a> {
        self.job.sites.iter().map(Site::node)
    }
}

/// The price of some victims for each container that they make room for. The lowest is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cost {
    level: Level,
    is_unpreferred: bool,
    /// The victims of that level, and then all of them.
    jobs: [i128; 2],
    held: i128,
    age: Age,
}

/// What victims cost, whatever their age.
pub(super) type Harm = Option<(Level, [i128; 2], i128)>;

impl Cost {
    pub(super) fn harm(self) -> (Level, [i128; 2], i128) {
        (self.level, self.jobs, self.held)
    }

    /// `None` for no victims.
    pub(super) fn of<'v, 'a: 'v>(
        victims: impl Iterator<Item = &'v Victim<'a>> + Clone,
        containers: u32,
        is_preferred: bool,
    ) -> Option<Self> {
        let each = |sum: i128| (sum << 20) / i128::from(containers.max(1));
        let level = victims.clone().map(Victim::level).max()?;
        Some(Self {
            level,
            is_unpreferred: !is_preferred,
            jobs: [
                each(victims.clone().map(|victim| i128::from(victim.level() == level)).sum()),
                each(victims.clone().map(|_| 1).sum()),
            ],
            held: each(victims.clone().map(|victim| i128::from(victim.held)).sum()),
            age: victims.map(Victim::age).max()?,
        })
    }
}
