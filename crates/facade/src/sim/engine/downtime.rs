//! Times in which the queue starts nothing: pauses, which come unannounced, and maintenance, which jobs must end before.
//!
//! A reservation of every node would do for maintenance, at many times the cost. Here a job is only told not to start before a time, once its
//! limit would reach into it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use resource_types::{Interval, Span, Time};

use super::{ContainerKey, Engine, Event, job_of};

#[derive(Debug, Default)]
pub(super) struct Downtime {
    /// How many pauses are under way.
    pauses: u32,
    /// In order, and apart from each other.
    maintenance: Vec<Interval>,
    /// Each waiting task, with the last time at which it can start and end before the next maintenance.
    deadlines: BinaryHeap<Reverse<(Time, ContainerKey)>>,
}

impl Downtime {
    #[inline]
    pub(super) fn is_paused(&self) -> bool {
        self.pauses > 0
    }

    pub(super) fn pause(&mut self) {
        self.pauses += 1;
    }

    /// Whether a job with this `limit` cannot start `now`.
    #[inline]
    pub(super) fn blocks(&self, now: Time, limit: Span) -> bool {
        self.is_paused() || self.ahead(now).first().is_some_and(|next| reaches(now, limit, *next))
    }

    /// The first time from `start` on at which the `limit` of `task` clears all maintenance, if that is not `start` itself. Notes when it ceases to.
    #[inline]
    pub(super) fn put_off(&mut self, task: ContainerKey, start: Time, limit: Span) -> Option<Time> {
        let mut later = None;
        for &next in self.ahead(start) {
            if !reaches(later.unwrap_or(start), limit, next) {
                self.deadlines.push(Reverse((next.start().saturating_sub(limit), task)));
                break;
            }
            later = Some(next.end());
        }
        later
    }

    #[inline]
    fn ahead(&self, time: Time) -> &[Interval] {
        &self.maintenance[self.maintenance.partition_point(|during| during.end() <= time)..]
    }
}

fn reaches(start: Time, limit: Span, maintenance: Interval) -> bool {
    start.saturating_add(limit) > maintenance.start()
}

impl Engine<'_> {
    pub(super) fn plan_downtime(&mut self, pauses: &[Interval], mut maintenance: Vec<Interval>) {
        for pause in pauses {
            self.agenda.push(pause.start(), Event::Pause);
            self.agenda.push(pause.end(), Event::Resume);
        }
        maintenance.sort_unstable();
        maintenance.dedup_by(|next, last| {
            let is_joined = next.start() <= last.end();
            let both = Interval::new(last.start(), last.end().max(next.end()));
            *last = both.ok().filter(|_| is_joined).unwrap_or(*last);
            is_joined
        });
        self.downtime.maintenance = maintenance;
    }

    pub(super) fn resume(&mut self) {
        self.downtime.pauses -= 1;
        self.needs_schedule = true;
    }

    /// Puts off the waiting tasks that can no longer end before the next maintenance.
    #[inline]
    pub(super) fn heed_maintenance(&mut self) {
        let now = self.cluster.now();
        while let Some(&Reverse((deadline, task))) = self.downtime.deadlines.peek()
            && deadline < now
        {
            self.downtime.deadlines.pop();
            let waiting =
                self.containers.get(task).filter(|_| self.queue.submitted(task.id()).is_some());
            let Some(job) = waiting.and_then(|task| job_of(&self.jobs, task.owner)) else {
                continue;
            };
            if let Some(later) = self.downtime.put_off(task, now, job.request().time_limit()) {
                let conditions = self.queue.conditions(task.id()).cloned().unwrap_or_default();
                self.queue
                    .set_conditions(task.id(), conditions.not_before(later), &self.cluster)
                    .ok();
            }
        }
    }
}
