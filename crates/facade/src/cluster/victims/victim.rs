//! A job that might be preempted, and what preempting it would cost.

use std::cmp::Reverse;

use opportunistic::{Class, NodeId};
use resource_types::{Resource, Time};

use crate::cluster::Allocation;
use crate::placement::{Site, share};
use crate::tenants::{AccountId, Ground, Loser};

/// How reluctantly a job is preempted; the lowest level goes first. `None` is a job whose start can still be taken
/// back, which loses nothing. Otherwise the pair is whether the job is guaranteed, and its
/// [urgency](Victim::urgency), so that opportunistic work goes first and then the least urgent.
pub(super) type Level = Option<(bool, i128)>;

/// What settles the choice between victims that do equal harm. The first to go is of the tenant furthest above its share, then
/// the one stopped least often, and then the newest, by start time and serial.
pub(super) type Standing = (Reverse<u64>, u32, Reverse<(Option<Time>, u64)>);

/// A job that might be preempted.
#[derive(Debug)]
pub(super) struct Victim<'a> {
    pub(super) job: &'a Allocation,
    /// The job's tenant, whose guarantee may protect it, and the rule that covers it; `None` for opportunistic work.
    pub(super) covered: Option<(AccountId, Ground)>,
    /// The higher it is, the later the job goes. It follows the job's priority, unless a Slurm site orders the victims.
    pub(super) urgency: i128,
    /// How far that tenant is above its share, once the chosen victims have gone.
    pub(super) surplus: u64,
    /// How often the job has been preempted before.
    pub(super) stops: u32,
    pub(super) total: Resource,
    /// The job's share of the cluster's capacity, summed over the resource types.
    pub(super) cluster_share: i64,
    /// Whether the job has not started, or its start could still be taken back.
    pub(super) is_tentative: bool,
    pub(super) is_chosen: bool,
}

impl<'a> Victim<'a> {
    pub(super) fn new(
        job: &'a Allocation,
        covered: Option<(AccountId, Ground)>,
        capacity: &Resource,
    ) -> Self {
        let total = job.request.total();
        let cluster_share = total.used().map(|(kind, _)| share(&total, capacity, kind)).sum();
        Self {
            job,
            covered,
            urgency: -i128::from(job.request.priority()),
            surplus: 0,
            stops: 0,
            total,
            cluster_share,
            is_tentative: false,
            is_chosen: false,
        }
    }

    pub(super) fn level(&self) -> Level {
        (!self.is_tentative).then(|| (self.job.request.class() == Class::Guaranteed, self.urgency))
    }

    pub(super) fn standing(&self) -> Standing {
        (Reverse(self.surplus), self.stops, Reverse((self.job.started, self.job.serial.0)))
    }

    /// The key by which single victims are ranked. The lowest is preempted first.
    pub(super) fn order(&self) -> (Level, i64, Standing) {
        (self.level(), self.cluster_share, self.standing())
    }

    /// The job's tenant and the amounts that it would lose; `None` for opportunistic work.
    pub(super) fn loss(&self) -> Option<Loser<'_>> {
        self.covered.map(|(tenant, ground)| Loser { tenant, ground, total: &self.total })
    }

    /// The node of each of the job's containers, so one node can come more than once.
    pub(super) fn nodes(&self) -> impl Iterator<Item = NodeId> + use<'a> {
        self.job.sites.iter().map(Site::node)
    }
}

/// The cost of some victims for each container that they make room for. Costs compare field by field, and the lowest is
/// taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cost {
    /// The highest level among the victims.
    level: Level,
    /// Whether the room is on a node that the job to be placed does not prefer.
    is_unpreferred: bool,
    /// The number of victims for each container, in fixed point: first those of the highest level, and then all.
    jobs: [i128; 2],
    /// The victims' share of the cluster for each container, in fixed point.
    cluster_share: i128,
    /// The standing of the victim that would go last.
    standing: Standing,
}

/// A [`Cost`] without the victims' standing or the preference for nodes; `None` for no victims.
pub(super) type Harm = Option<(Level, [i128; 2], i128)>;

impl Cost {
    pub(super) fn harm(self) -> (Level, [i128; 2], i128) {
        (self.level, self.jobs, self.cluster_share)
    }

    /// The cost of `victims` that make room for this many `containers`; `None` if there are no victims.
    pub(super) fn of<'v, 'a: 'v>(
        victims: impl Iterator<Item = &'v Victim<'a>> + Clone,
        containers: u32,
        is_preferred: bool,
    ) -> Option<Self> {
        let per_container = |sum: i128| (sum << 20) / i128::from(containers.max(1));
        let level = victims.clone().map(Victim::level).max()?;
        Some(Self {
            level,
            is_unpreferred: !is_preferred,
            jobs: [
                per_container(
                    victims.clone().map(|victim| i128::from(victim.level() == level)).sum(),
                ),
                per_container(victims.clone().map(|_| 1).sum()),
            ],
            cluster_share: per_container(
                victims.clone().map(|victim| i128::from(victim.cluster_share)).sum(),
            ),
            standing: victims.map(Victim::standing).max()?,
        })
    }
}
