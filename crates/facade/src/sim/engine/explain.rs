//! Telling the observer what the explained jobs wait for.

use hashbrown::HashSet;

use super::{ContainerKey, Engine, Owner, job_of};
use crate::queue::Wait;
use crate::sim::Record;
use crate::sim::slurm::SlurmOrder;

/// What has last been said of a waiting task.
#[derive(Debug, Default)]
pub(super) struct Told {
    wait: Option<Wait>,
    fair_share: Option<f64>,
}

impl Engine<'_> {
    pub(super) fn explain(&mut self) {
        let mut watched = std::mem::take(&mut self.watched);
        watched.retain_mut(|(task, told)| {
            self.tell_priority(*task, told);
            self.tell_wait(*task, told)
        });
        self.watched = watched;
    }

    /// Says of every waiting job what its first task waits for, in the queue's order.
    pub(super) fn explain_all(&mut self) {
        let tasks: Vec<_> =
            self.queue.requests().map(|task| ContainerKey::of(task.job())).collect();
        let mut seen = HashSet::new();
        for task in tasks {
            let Some(Owner::Job(key)) = self.containers.get(task).map(|task| task.owner) else {
                continue;
            };
            match self.jobs.get(key).filter(|_| seen.insert(key)) {
                Some(active) if active.job.ready_time().is_none() => self.tell_parents(key),
                Some(_) => drop(self.tell_wait(task, &mut Told::default())),
                None => {}
            }
        }
    }

    fn tell_priority(&mut self, task: ContainerKey, told: &mut Told) {
        let job = self.containers.get(task).and_then(|task| job_of(&self.jobs, task.owner));
        let (slurm, submitted) = (self.queue.keys::<SlurmOrder>(), self.queue.submitted(task.id()));
        if let Some(job) = job.filter(|job| job.ready_time().is_some())
            && let Some(priority) =
                &slurm.zip(submitted).and_then(|(slurm, time)| slurm.priority(task.id(), time))
            && told.fair_share.replace(priority.fair_share_factor)
                != Some(priority.fair_share_factor)
        {
            (self.observe)(Record::Prioritised { job, priority }, &self.cluster);
            told.wait = None;
        }
    }

    /// Returns whether the task still waits.
    fn tell_wait(&mut self, task: ContainerKey, told: &mut Told) -> bool {
        let job = |id| job_of(&self.jobs, self.containers.get(ContainerKey::of(id))?.owner);
        let Some(waiting) = job(task.id()) else { return false };
        // The queue knows only that such a job is held, and the observer has been told for whom.
        if waiting.ready_time().is_none() {
            return true;
        }
        let mut wait = self.queue.explain(task.id(), &self.cluster, &mut self.placement);
        let now = self.cluster.now();
        if let Some(wait) =
            wait.as_mut().filter(|_| self.downtime.blocks(now, waiting.request().time_limit()))
        {
            let reason = if self.downtime.is_paused() {
                "no job starts during an outage"
            } else {
                "its limit reaches into an outage"
            };
            *wait = Wait::PassedOver { reason: reason.into() };
        }
        let record = match &wait {
            None => return false,
            _ if wait == told.wait => return true,
            Some(Wait::PassedOver { reason }) => Record::PassedOver { job: waiting, reason },
            Some(wait) => {
                Record::Waiting { job: waiting, wait, other: wait.held_by().and_then(job) }
            }
        };
        (self.observe)(record, &self.cluster);
        told.wait = wait;
        true
    }
}
