//! A job's side of distributed scheduling: which task runs in which container.

use std::collections::BTreeMap;

use opportunistic::{Application, Ask, AskKey};
use resource_types::Time;

use super::messages::{Client, Message};
use super::{Active, ContainerKey, Engine, JobKey, Owner};
use crate::request::NodeSet;

#[derive(Debug)]
pub(super) struct Tasks {
    pub(super) client: Client,
    /// How many tasks have no container.
    unbound: u32,
    /// How many containers are [`Use::Open`].
    open: u32,
    /// How often it has asked.
    tries: u8,
    /// Every container heard of, which is how a repeated or overtaken message is known.
    containers: BTreeMap<ContainerKey, Use>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Use {
    Open,
    Bound,
    Closed,
}

impl Tasks {
    pub(super) fn new(count: u32, allocator: usize) -> Self {
        Self {
            client: Client::new(allocator),
            unbound: count,
            open: 0,
            tries: 0,
            containers: BTreeMap::new(),
        }
    }

    /// Returns the container's use so far.
    fn mark(&mut self, key: ContainerKey, new: Use) -> Option<Use> {
        let old = self.containers.insert(key, new);
        self.open = self.open + u32::from(new == Use::Open) - u32::from(old == Some(Use::Open));
        self.unbound -= u32::from(new == Use::Bound);
        old
    }
}

impl Engine<'_> {
    /// Asks for the containers that a job lacks.
    pub(super) fn ask_for_tasks(&mut self, key: JobKey) {
        let probes = self.network.options.probes;
        let Some(Active { job, tasks: Some(tasks), .. }) = self.jobs.get_mut(key) else { return };
        tasks.client.ask_due = false;
        let count = (tasks.unbound * probes.unwrap_or(1)).saturating_sub(tasks.open);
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

        for container in self.allocate(Owner::Job(key), &mut application, probes.is_none()) {
            if let Some(tasks) = self.tasks(key) {
                tasks.mark(container, if probes.is_some() { Use::Open } else { Use::Bound });
            }
            self.send(Message::Launch(container));
        }
    }

    pub(super) fn task_ready(&mut self, job: JobKey, key: ContainerKey) {
        let Some(tasks) = self.tasks(job) else { return self.send(Message::Cancel(key)) };
        if tasks.containers.get(&key).is_some_and(|&used| used != Use::Open) {
            return;
        }
        if tasks.unbound == 0 {
            tasks.mark(key, Use::Closed);
            return self.send(Message::Cancel(key));
        }
        tasks.mark(key, Use::Bound);
        let mut spare = Vec::new();
        if tasks.unbound == 0 {
            spare.extend(
                tasks
                    .containers
                    .iter()
                    .filter(|(_, used)| **used == Use::Open)
                    .map(|(&key, _)| key),
            );
            for &key in &spare {
                tasks.mark(key, Use::Closed);
            }
        }
        self.send(Message::Run(key));
        for key in spare {
            self.send(Message::Cancel(key));
        }
    }

    pub(super) fn task_ended(&mut self, job: JobKey, key: ContainerKey, finished: Option<Time>) {
        let Some(tasks) = self.tasks(job) else { return };
        match (tasks.mark(key, Use::Closed), finished) {
            (Some(Use::Bound), Some(start)) => self.finish_task(job, start),
            (Some(Use::Bound), None) => {
                tasks.unbound += 1;
                self.ask_later(Owner::Job(job));
            }
            (Some(Use::Open), _) => self.ask_later(Owner::Job(job)),
            (Some(Use::Closed) | None, _) => {}
        }
    }

    fn tasks(&mut self, job: JobKey) -> Option<&mut Tasks> {
        self.jobs.get_mut(job)?.tasks.as_deref_mut()
    }
}
