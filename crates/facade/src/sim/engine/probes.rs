//! Late binding: carries out what each job's `Binder` and each node's `Offers` decide.
//!
//! No message is lost here, so neither side needs its ticks.

use opportunistic::late_binding::{Action, Offers, ToBinder};
use opportunistic::{ContainerId, NodeId};
use resource_types::Time;

use super::messages::Message;
use super::tasks::{Binding, Tasks};
use super::{ContainerKey, Engine, JobKey, Owner};
use crate::request::JobId;

impl ContainerKey {
    pub(super) fn probe_id(self) -> ContainerId {
        ContainerId::new(0, self.id().number())
    }
}

fn key_of(container: ContainerId) -> ContainerKey {
    ContainerKey::of(JobId::new(container.sequence()))
}

impl Engine<'_> {
    pub(super) fn tell_offers(&mut self, node: NodeId, news: impl FnOnce(&mut Offers<JobKey>)) {
        news(self.network.offers(node));
        while let Some(action) = self.network.offers(node).poll_action() {
            match action {
                Action::Send { job, message, .. } => {
                    self.send(Message::ToBinder(job, node, message));
                }
                Action::Run { container, .. } => self.begin(key_of(container)),
                Action::Release(container) => drop(self.close(key_of(container), None)),
                _ => {}
            }
        }
    }

    pub(super) fn probe_ended(
        &mut self,
        job: JobKey,
        node: NodeId,
        key: ContainerKey,
        finished: Option<Time>,
    ) {
        let Some(start) = finished else {
            return self.tell_offers(node, |offers| offers.handle_stopped(key.probe_id()));
        };
        // The figures need the task's start, which the protocol does not carry.
        if let Some(active) = self.jobs.get_mut(job) {
            active.last_start = active.last_start.max(start);
        }
        self.tell_offers(node, |offers| offers.handle_finished(key.probe_id()));
    }

    pub(super) fn tell_binder(&mut self, job: JobKey, node: NodeId, message: ToBinder) {
        let Some(Tasks { client, binding: Binding::Late(binder), .. }) = self.tasks(job) else {
            if let Some(answer) = message.dismissal() {
                self.send(Message::ToNode(job, node, answer));
            }
            return;
        };
        if matches!(message, ToBinder::Offer(_)) {
            client.reset_backoff();
        }
        let finished = binder.handle_message(node, message);
        if binder.wanted() > 0 {
            self.ask_later(Owner::Job(job));
        }
        while let Some(Tasks { binding: Binding::Late(binder), .. }) = self.tasks(job)
            && let Some((node, message)) = binder.poll_message()
        {
            self.send(Message::ToNode(job, node, message));
        }
        if finished.is_some() {
            self.finish_task(job, self.jobs[job].last_start);
        }
    }
}
