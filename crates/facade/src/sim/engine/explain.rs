//! Telling the observer what the explained jobs wait for.

use super::{ContainerKey, Engine, job_of};
use crate::queue::Wait;
use crate::sim::Record;

/// What has last been said of a waiting task.
#[derive(Debug, Default)]
pub(super) struct Told {
    cause: Option<Result<Wait, String>>,
    fair_share: Option<f64>,
}

impl Engine<'_> {
    pub(super) fn explain(&mut self) {
        let job = |id| job_of(&self.jobs, self.containers.get(ContainerKey::of(id))?.owner);
        self.watched.retain_mut(|(key, told)| {
            let Some(waiting) = job(key.id()) else { return false };
            let slurm =
                self.slurm.as_deref().and_then(|slurm| Some((slurm, slurm.priority(key.id())?)));
            if let Some((_, priority)) = &slurm
                && told.fair_share.replace(priority.fair_share_factor)
                    != Some(priority.fair_share_factor)
            {
                (self.observe)(Record::Prioritised { job: waiting, priority }, &self.cluster);
                told.cause = None;
            }
            let wait = self.queue.explain(key.id(), &self.cluster, &mut self.placement);
            let cause =
                wait.map(Ok).or_else(|| slurm.map(|(slurm, _)| Err(slurm.why_held(key.id()))));
            let record = match &cause {
                None => return false,
                _ if cause == told.cause => return true,
                Some(Ok(wait)) => {
                    Record::Waiting { job: waiting, wait, other: wait.held_by().and_then(job) }
                }
                Some(Err(reason)) => Record::PassedOver { job: waiting, reason },
            };
            (self.observe)(record, &self.cluster);
            told.cause = cause;
            true
        });
    }
}
