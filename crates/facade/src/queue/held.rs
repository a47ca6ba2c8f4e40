//! The jobs that are set aside, each with its [`Hold`].

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use resource_types::Time;

use super::job::WaitingJob;
use super::rank::Rank;
use super::rules::Hold;
use crate::cluster::Cluster;
use crate::journal::Mark;
use crate::request::{CounterKey, JobId};

/// A counter that gains room first lets go of the jobs that fill it, and of so many more in case some of those cannot start.
/// That is as deep as Slurm looks when a job ends, by default.
const SPARE_JOBS: usize = 100;

/// What may end a hold, besides a counter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trigger {
    Time(Time),
    /// Nodes, reservations or tenants change.
    Nodes,
}

#[derive(Debug, Clone, Default)]
pub(super) struct HeldJobs {
    jobs: HashMap<JobId, (WaitingJob, Hold)>,
    triggers: BTreeSet<(Trigger, JobId)>,
    /// The jobs that each counter holds back, with what they would charge to it.
    by_counter: BTreeMap<CounterKey, BTreeMap<Rank, (JobId, u64)>>,
    /// It takes the place of [`SPARE_JOBS`].
    pub(super) spare_jobs: Option<usize>,
    /// For each counter that has held jobs back, no more than the least that one of them would charge.
    least: HashMap<CounterKey, u64>,
    /// The counters that have let go of only their first jobs.
    unfinished: Vec<CounterKey>,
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

    pub(super) fn rank_again(&mut self, rank_of: impl Fn(&WaitingJob) -> Rank) {
        self.jobs.values_mut().for_each(|(job, _)| job.rank = rank_of(job));
        for jobs in self.by_counter.values_mut() {
            *jobs =
                jobs.values().map(|&entry| (self.jobs[&entry.0].0.rank.clone(), entry)).collect();
        }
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
        let (id, job) =
            (job.id(), WaitingJob { limit_turn: None, vigil: None, ..job.into_arrival() });
        self.jobs.insert(id, (job, hold));
        self.index(id);
    }

    pub(super) fn remove(&mut self, id: JobId) -> Option<WaitingJob> {
        let (job, hold) = self.jobs.remove(&id)?;
        self.unindex(id, &job.rank, hold);
        Some(job)
    }

    /// Gives a job that is here another hold.
    pub(super) fn set_hold(&mut self, id: JobId, new: Hold) {
        let Some((job, hold)) = self.jobs.get_mut(&id) else { return };
        let (rank, old) = (job.rank.clone(), std::mem::replace(hold, new));
        self.unindex(id, &rank, old);
        self.index(id);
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
        if self.triggers.is_empty() && self.by_counter.is_empty() {
            return Vec::new();
        }
        let due = self.triggers.iter().take_while(|entry| entry.0 <= Trigger::Time(cluster.now()));
        let mut ids: Vec<_> = due.map(|&(_, id)| id).collect();
        if with_parked {
            ids.extend(self.waiting_for(Trigger::Nodes));
        }
        let changed = cluster.counters().changed(&mut self.mark).map(BTreeSet::from_iter);
        for counter in changed.unwrap_or_else(|| self.by_counter.keys().copied().collect()) {
            let (mut room, mut spare) =
                (cluster.counters()[counter].room(), self.spare_jobs.unwrap_or(SPARE_JOBS));
            let is_first = |&(_, amount): &(JobId, u64)| {
                spare -= usize::from(amount > room);
                room = room.saturating_sub(amount);
                spare > 0
            };
            ids.extend(self.with_room_in(counter, cluster).take_while(is_first).map(|(id, _)| id));
            self.unfinished.extend((spare == 0).then_some(counter));
        }
        ids
    }

    /// The jobs that [`Self::due`] has left, and for which their counters still have room.
    #[inline]
    pub(super) fn still_due(&mut self, cluster: &Cluster) -> Vec<JobId> {
        let counters = std::mem::take(&mut self.unfinished).into_iter();
        counters.flat_map(|counter| self.with_room_in(counter, cluster)).map(|(id, _)| id).collect()
    }

    /// Panics unless every hold has its triggers, and no others exist.
    pub(super) fn check_invariants(&self) {
        let of_job = |(job, hold): (&WaitingJob, _)| {
            let id = job.id();
            triggers(hold).map(move |trigger| (trigger, id))
        };
        assert_eq!(self.triggers, self.iter().flat_map(of_job).collect());
        let on_counters = self.iter().filter_map(|(job, hold)| match hold {
            Hold::Counter(counter) => Some(self.by_counter[&counter][&job.rank].0 == job.id()),
            _ => None,
        });
        assert!(on_counters.eq(self.by_counter.values().flatten().map(|_| true)));
    }

    fn index(&mut self, id: JobId) {
        let &(ref job, hold) = &self.jobs[&id];
        self.triggers.extend(triggers(hold).map(|trigger| (trigger, id)));
        if let Hold::Counter(counter) = hold {
            let charge =
                job.request.named_charges().iter().find(|charge| charge.counter == counter);
            let entry = (id, charge.map_or(0, |charge| charge.amount));
            let least = self.least.entry(counter).or_insert(entry.1);
            *least = entry.1.min(*least);
            self.by_counter.entry(counter).or_default().insert(job.rank.clone(), entry);
        }
    }

    fn unindex(&mut self, id: JobId, rank: &Rank, hold: Hold) {
        for trigger in triggers(hold) {
            self.triggers.remove(&(trigger, id));
        }
        if let Hold::Counter(counter) = hold
            && let Some(jobs) = self.by_counter.get_mut(&counter)
            && jobs.remove(rank).is_some()
            && jobs.is_empty()
        {
            self.by_counter.remove(&counter);
            self.least.remove(&counter);
        }
    }

    /// The jobs that `key` holds back although it has room for each, in order.
    fn with_room_in(
        &self,
        key: CounterKey,
        cluster: &Cluster,
    ) -> impl Iterator<Item = (JobId, u64)> {
        let counter = &cluster.counters()[key];
        // A job can share the nodes that already count towards a full limit.
        let may_share = counter.counts_nodes() && cluster.has_room_on(counter);
        let jobs = self
            .by_counter
            .get(&key)
            .filter(|_| counter.room() >= self.least[&key].max(1) || may_share);
        jobs.into_iter().flat_map(BTreeMap::values).copied().filter(move |&(id, amount)| {
            amount <= counter.room()
                || (may_share
                    && cluster.node_limit_in_the_way(&self.jobs[&id].0.request) != Some(key))
        })
    }

    fn waiting_for(&self, trigger: Trigger) -> impl Iterator<Item = JobId> {
        let all = (trigger, JobId::new(0))..=(trigger, JobId::new(u64::MAX));
        self.triggers.range(all).map(|&(_, id)| id)
    }
}

fn triggers(hold: Hold) -> impl Iterator<Item = Trigger> {
    let event = matches!(hold, Hold::Parked { .. }).then_some(Trigger::Nodes);
    event.into_iter().chain(hold.until().map(Trigger::Time))
}
