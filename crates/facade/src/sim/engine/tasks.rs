//! A job's side of distributed scheduling: which task runs in which container.

use std::collections::BTreeSet;

use opportunistic::late_binding::Binder;
use opportunistic::{Application, Ask, AskKey};
use resource_types::Time;

use super::messages::{Client, Message};
use super::network::Network;
use super::{Active, ContainerKey, Engine, JobKey, Owner};
use crate::node::Node;
use crate::request::NodeSet;

#[derive(Debug)]
pub(super) struct Tasks {
    pub(super) client: Client,
    pub(super) binding: Binding,
    /// How often it has asked.
    tries: u8,
}

#[derive(Debug)]
pub(super) enum Binding {
    /// Each container is sent with its task. `sent` holds those not known to have ended, which is how a
    /// repeated message is recognised.
    Early {
        unsent: u32,
        sent: BTreeSet<ContainerKey>,
    },
    Late(Box<Binder>),
}

impl Tasks {
    pub(super) fn new(count: u32, network: &mut Network) -> Self {
        let binding = match network.options.probes {
            Some(probes) => Binding::Late(Box::new(Binder::new(count, probes))),
            None => Binding::Early { unsent: count, sent: BTreeSet::new() },
        };
        Self { client: Client::new(network.next_allocator()), binding, tries: 0 }
    }
}

impl Engine<'_> {
    /// Asks for the containers that a job lacks.
    pub(super) fn ask_for_tasks(&mut self, key: JobKey) {
        let Some(Active { job, tasks: Some(tasks), .. }) = self.jobs.get_mut(key) else { return };
        tasks.client.ask_due = false;
        let (count, bound) = match &tasks.binding {
            Binding::Early { unsent, .. } => (*unsent, true),
            Binding::Late(binder) => (binder.wanted(), false),
        };
        let mut ask = Ask::new(AskKey::new(0, 0), job.request().size().clone(), count);
        // The first try is for the preferred hosts, the second for their racks, and then anywhere will do.
        let preferred = job.request().preferred().filter(|_| tasks.tries < 2);
        let hosts = preferred.map_or(1, |nodes| nodes.iter().len().try_into().unwrap_or(u32::MAX));
        let each = if tasks.tries == 0 { count.div_ceil(hosts.max(1)) } else { 0 };
        tasks.tries = tasks.tries.saturating_add(1);
        for node in
            preferred.into_iter().flat_map(NodeSet::iter).filter_map(|node| self.cluster.node(node))
        {
            ask = ask.on_host(node.spec().host(), each).in_rack(node.spec().rack(), count);
        }
        let mut application = Application::new("");
        application.ask(ask);

        for container in self.allocate(Owner::Job(key), &mut application, bound) {
            let node = self.node_of(container).map(Node::id);
            match (self.tasks(key).map(|tasks| &mut tasks.binding), node) {
                (Some(Binding::Early { unsent, sent }), _) => {
                    *unsent -= 1;
                    sent.insert(container);
                }
                (Some(Binding::Late(binder)), Some(node)) => {
                    binder.probe(node, container.probe_id());
                }
                _ => {}
            }
            self.send(Message::Launch(container));
        }
    }

    pub(super) fn task_ended(&mut self, job: JobKey, key: ContainerKey, finished: Option<Time>) {
        if let Some(Tasks { binding: Binding::Early { unsent, sent }, .. }) = self.tasks(job)
            && sent.remove(&key)
        {
            if let Some(start) = finished {
                self.finish_task(job, start);
            } else {
                *unsent += 1;
                self.ask_later(Owner::Job(job));
            }
        }
    }

    pub(super) fn tasks(&mut self, job: JobKey) -> Option<&mut Tasks> {
        self.jobs.get_mut(job)?.tasks.as_deref_mut()
    }
}
