//! What happens only at a Slurm site: jobs that are cancelled, and reservations that are made or changed as time goes by.

use resource_types::{Span, Time};
use rle_plan::ReservationId;

use super::{Container, ContainerKey, Engine, Event, JobKey, Owner};
use crate::request::NodeSet;
use crate::sim::Record;
use crate::sim::slurm::{Fate, SlurmOrder};

/// From `time` on, a pinned reservation has these nodes.
#[derive(Debug, Clone)]
pub(crate) struct Repin {
    pub(crate) time: Time,
    pub(crate) reservation: ReservationId,
    pub(crate) nodes: NodeSet,
    /// Whether it has had none until then, because it had not been made.
    pub(crate) is_first: bool,
}

impl Engine<'_> {
    pub(super) fn plan_repins(&mut self, repins: Vec<Repin>) {
        for Repin { time, reservation, nodes, is_first } in repins {
            if is_first {
                self.cluster.repin(reservation, &NodeSet::from([]));
                self.unmade.insert(reservation, nodes);
                self.agenda.push(time, Event::MakeReservation(reservation));
            } else {
                self.changing.entry(reservation).or_default().0 += 1;
                self.agenda.push(time, Event::Repin(reservation, nodes));
            }
        }
    }

    /// A reservation is made at its time, or when a job names it if that is sooner.
    pub(super) fn make_reservation(&mut self, id: ReservationId) {
        if let Some(nodes) = self.unmade.remove(&id) {
            self.cluster.repin(id, &nodes);
            self.needs_schedule = true;
        }
    }

    pub(super) fn change_reservation(&mut self, id: ReservationId, nodes: &NodeSet) {
        self.unmade.remove(&id);
        self.cluster.repin(id, nodes);
        self.needs_schedule = true;
        let Some((changes_left, jobs)) = self.changing.get_mut(&id) else { return };
        *changes_left -= 1;
        for job in std::mem::take(jobs) {
            self.submit(job, None, None);
        }
    }

    pub(super) fn fate(&self, key: ContainerKey) -> Option<Fate> {
        self.queue.keys::<SlurmOrder>()?.fate(key.id(), self.cluster.now())
    }

    /// How long a task takes to leave once it is preempted.
    pub(super) fn grace(&self, key: ContainerKey) -> Span {
        self.fate(key).map_or(Span::ZERO, |fate| fate.grace).max(self.cluster.grace())
    }

    /// Ends a task that its user gave up on, whether it waits or runs.
    pub(super) fn cancel(&mut self, key: ContainerKey) {
        match self.containers.get(key) {
            Some(Container { start: Some(_), .. }) => self.end(key, None),
            Some(&Container { owner: Owner::Job(owner), .. }) => {
                self.withdraw_twins(key);
                self.queue.remove(key.id());
                self.close(key, None);
                self.needs_schedule = true;
                self.give_up(owner, Time::MIN);
            }
            _ => {}
        }
    }

    /// Counts a task as over that would otherwise wait. It last began at `start`.
    pub(super) fn give_up(&mut self, owner: JobKey, start: Time) {
        if let Some(active) = self.jobs.get(owner) {
            (self.observe)(Record::Cancelled { job: &active.job }, &self.cluster);
            self.finish_task(owner, start);
        }
    }
}
