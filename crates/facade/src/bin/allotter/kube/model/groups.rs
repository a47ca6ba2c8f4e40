//! Which pods are one job, and how far each such group has come.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use allotter::cluster::Allocation;
use allotter::placement::Site;
use allotter::{JobId, Time};

use crate::kube::objects::Gang;
use crate::kube::watched::PodId;

#[derive(Default)]
pub(super) struct Groups {
    all: HashMap<JobId, Group>,
    promised: BTreeSet<JobId>,
    /// Each with the job that it gives way to.
    stopping: BTreeMap<JobId, JobId>,
    timers: BTreeSet<(Time, JobId)>,
}

pub(super) struct Group {
    /// The pods of each part of its request.
    pub(super) parts: Vec<Vec<PodId>>,
    pub(super) stage: Stage,
    /// When it must be formed again.
    pub(super) timer: Option<Time>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Stage {
    Waiting,
    /// It has room once its victims have left.
    Promised,
    Placed,
    /// It is a victim of that job.
    Stopping(JobId),
    /// It has no pods, and keeps room for one that this gang has lost.
    Vacancy(Box<Gang>),
}

impl Groups {
    pub(super) fn get(&self, job: JobId) -> Option<&Group> {
        self.all.get(&job)
    }

    pub(super) fn members(&self, job: JobId) -> Vec<PodId> {
        self.get(job).into_iter().flat_map(Group::members).collect()
    }

    pub(super) fn promised(&self) -> &BTreeSet<JobId> {
        &self.promised
    }

    pub(super) fn stopping(&self) -> &BTreeMap<JobId, JobId> {
        &self.stopping
    }

    pub(super) fn timers(&self) -> impl Iterator<Item = (Time, JobId)> {
        self.timers.iter().copied()
    }

    pub(super) fn insert(&mut self, job: JobId, group: Group) {
        match group.stage {
            Stage::Promised => drop(self.promised.insert(job)),
            Stage::Stopping(by) => drop(self.stopping.insert(job, by)),
            _ => {}
        }
        self.timers.extend(group.timer.map(|time| (time, job)));
        self.all.insert(job, group);
    }

    pub(super) fn remove(&mut self, job: JobId) -> Option<Group> {
        let group = self.all.remove(&job)?;
        self.promised.remove(&job);
        self.stopping.remove(&job);
        group.timer.map(|time| self.timers.remove(&(time, job)));
        Some(group)
    }

    pub(super) fn change(&mut self, job: JobId, change: impl FnOnce(&mut Group)) {
        if let Some(mut group) = self.remove(job) {
            change(&mut group);
            self.insert(job, group);
        }
    }
}

impl Group {
    pub(super) fn members(&self) -> impl Iterator<Item = PodId> + Clone {
        self.parts.iter().flatten().copied()
    }

    /// Each pod with its site.
    pub(super) fn sites(&self, allocation: &Allocation) -> Vec<(PodId, Site)> {
        let mut parts: Vec<_> = self.parts.iter().map(|pods| pods.iter()).collect();
        let with_pod = |site: &Site| {
            (
                *parts[site.part()].next().expect("a part has a site for each of its pods"),
                site.clone(),
            )
        };
        allocation.sites().iter().map(with_pod).collect()
    }
}
