//! The jobs that are set aside, each with its [`Hold`].

use std::collections::BTreeSet;

use hashbrown::HashMap;
use resource_types::Time;

use super::job::WaitingJob;
use super::rules::Hold;
use crate::cluster::Cluster;
use crate::journal::Mark;
use crate::request::{CounterKey, JobId};

/// What may end a hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trigger {
    Time(Time),
    /// Nodes, reservations or tenants change.
    Nodes,
    Counter(CounterKey),
}

#[derive(Debug, Clone, Default)]
pub(super) struct HeldJobs {
    jobs: HashMap<JobId, (WaitingJob, Hold)>,
    triggers: BTreeSet<(Trigger, JobId)>,
    /// How far the releases from the cluster's counters have been taken in.
    mark: Mark,
}

impl HeldJobs {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }

    #[inline]
    pub(super) fn get(&self, id: JobId) -> Option<(&WaitingJob, Hold)> {
        self.jobs.get(&id).map(|(job, hold)| (job, *hold))
    }

    /// Every job, in no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&WaitingJob, Hold)> {
        self.jobs.values().map(|(job, hold)| (job, *hold))
    }

    /// Every job, in no order, so that it can be given another rank.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut WaitingJob> {
        self.jobs.values_mut().map(|(job, _)| job)
    }

    /// The parked jobs, in order.
    pub(super) fn parked(&self) -> Vec<&WaitingJob> {
        let mut jobs: Vec<_> =
            self.waiting_for(Trigger::Nodes).map(|id| &self.jobs[&id].0).collect();
        jobs.sort_by_key(|job| &job.rank);
        jobs
    }

    /// The job's id must be new here.
    pub(super) fn insert(&mut self, job: WaitingJob, hold: Hold) {
        self.triggers.extend(triggers(hold).map(|trigger| (trigger, job.id())));
        self.jobs.insert(
            job.id(),
            (WaitingJob { limit_turn: None, vigil: None, ..job.into_arrival() }, hold),
        );
    }

    pub(super) fn remove(&mut self, id: JobId) -> Option<WaitingJob> {
        let (job, hold) = self.jobs.remove(&id)?;
        for trigger in triggers(hold) {
            self.triggers.remove(&(trigger, id));
        }
        Some(job)
    }

    /// Gives a job that is here another hold.
    pub(super) fn set_hold(&mut self, id: JobId, new: Hold) {
        let Some((_, hold)) = self.jobs.get_mut(&id) else { return };
        for trigger in triggers(std::mem::replace(hold, new)) {
            self.triggers.remove(&(trigger, id));
        }
        for trigger in triggers(new) {
            self.triggers.insert((trigger, id));
        }
    }

    /// The first time at which a hold ends by itself.
    #[inline]
    pub(super) fn next_release(&self) -> Option<Time> {
        match self.triggers.first()? {
            &(Trigger::Time(time), _) => Some(time),
            _ => None,
        }
    }

    /// The jobs whose holds may have ended, in no order and some perhaps twice. Parked jobs are left unless it is asked for them.
    #[inline]
    pub(super) fn due(&mut self, cluster: &Cluster, with_parked: bool) -> Vec<JobId> {
        if self.triggers.is_empty() {
            return Vec::new();
        }
        let due = self.triggers.iter().take_while(|entry| entry.0 <= Trigger::Time(cluster.now()));
        let mut ids: Vec<_> = due.map(|&(_, id)| id).collect();
        if with_parked {
            ids.extend(self.waiting_for(Trigger::Nodes));
        }
        if let Some(counters) = cluster.counters().changed(&mut self.mark).map(BTreeSet::from_iter)
        {
            ids.extend(counters.into_iter().flat_map(|id| self.waiting_for(Trigger::Counter(id))));
        } else {
            let on_counters =
                self.triggers.iter().rev().take_while(|entry| entry.0 > Trigger::Nodes);
            ids.extend(on_counters.map(|&(_, id)| id));
        }
        ids
    }

    /// Panics unless every hold has its triggers, and no others exist.
    pub(super) fn check_invariants(&self) {
        let of_job = |(job, hold): (&WaitingJob, _)| {
            let id = job.id();
            triggers(hold).map(move |trigger| (trigger, id))
        };
        assert_eq!(self.triggers, self.iter().flat_map(of_job).collect());
    }

    fn waiting_for(&self, trigger: Trigger) -> impl Iterator<Item = JobId> {
        let all = (trigger, JobId::new(0))..=(trigger, JobId::new(u64::MAX));
        self.triggers.range(all).map(|&(_, id)| id)
    }
}

fn triggers(hold: Hold) -> impl Iterator<Item = Trigger> {
    #[allow(
        clippy::match_wildcard_for_single_variants,
        reason = "a new rule need only say until when it holds"
    )]
    let event = match hold {
        Hold::Parked { .. } => Some(Trigger::Nodes),
        Hold::Counter(counter) => Some(Trigger::Counter(counter)),
        _ => None,
    };
    event.into_iter().chain(hold.until().map(Trigger::Time))
}
