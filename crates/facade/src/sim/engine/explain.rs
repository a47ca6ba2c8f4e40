//! Telling the observer what the explained jobs wait for.

use super::{ContainerKey, Engine, job_of};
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
        let job = |id| job_of(&self.jobs, self.containers.get(ContainerKey::of(id))?.owner);
        self.watched.retain_mut(|(key, told)| {
            let Some(waiting) = job(key.id()) else { return false };
            // The queue knows only that such a job is held, and the observer has been told for whom.
            if waiting.ready_time().is_none() {
                return true;
            }
            let (slurm, submitted) =
                (self.queue.keys::<SlurmOrder>(), self.queue.submitted(key.id()));
            if let Some(priority) =
                &slurm.zip(submitted).and_then(|(slurm, time)| slurm.priority(key.id(), time))
                && told.fair_share.replace(priority.fair_share_factor)
                    != Some(priority.fair_share_factor)
            {
                (self.observe)(Record::Prioritised { job: waiting, priority }, &self.cluster);
                told.wait = None;
            }
            let mut wait = self.queue.explain(key.id(), &self.cluster, &mut self.placement);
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
        });
    }
}
