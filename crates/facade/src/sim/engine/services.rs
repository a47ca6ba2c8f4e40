//! Services: [`Executors`] at one end of the network, and an allocator's [`Application`] at the other.

use opportunistic::executors::{Action, Demand, Executor, Executors, Exit, Grant};
use opportunistic::{Application, AskKey};
use resource_types::{Resource, Time};

use super::messages::{Client, Message};
use super::{ContainerKey, Engine, Event, Owner};
use crate::request::{JobId, Request};
use crate::sim::Service;

#[derive(Debug, Clone, Copy)]
pub(super) enum ServiceEvent {
    Target(u32),
    End,
}

#[derive(Debug)]
pub(super) struct Running {
    pub(super) client: Client,
    pub(super) ended: bool,
    executors: Executors<ContainerKey>,
    /// Executor time has been counted up to here.
    counted: Time,
    application: Application,
    /// The newest demand that the allocator has seen.
    revision: u64,
}

impl Running {
    pub(super) fn size(&self) -> &Resource {
        self.executors.size()
    }

    /// Without this, a preferred host that has no room would be tried for ever.
    pub(super) fn avoid(&mut self, host: &str) {
        self.application.blacklist(host);
    }

    fn avoid_nothing(&mut self) {
        for host in self.application.blacklisted().map(str::to_owned).collect::<Vec<_>>() {
            self.application.unblacklist(&host);
        }
    }

    fn is_short(&self) -> bool {
        self.executors.running() < self.executors.target() as usize
    }
}

impl Engine<'_> {
    pub(super) fn add_service(&mut self, service: &Service) {
        let fits = |executors: &Executors<_>| {
            let request = Request::new(JobId::new(0), executors.size().clone());
            self.cluster.check(&request.with_class(opportunistic::Class::Opportunistic)).is_ok()
        };
        let Some(mut executors) = Executors::new(service.profile.clone()).ok().filter(fits) else {
            self.tally.refuse("executor larger than the machine");
            return;
        };
        let hosts = service
            .hosts
            .iter()
            .filter_map(|&(node, count)| Some((self.cluster.node(node)?.spec(), count)));
        executors.prefer(hosts.map(|(spec, count)| (spec.host(), spec.rack(), count)));

        let index = self.services.len();
        let client = Client::new(self.network.next_allocator());
        let (counted, application) = (service.life.start(), Application::new(""));
        self.services.push(Running {
            client,
            ended: false,
            executors,
            counted,
            application,
            revision: 0,
        });
        for &(time, target) in &service.targets {
            self.agenda.push(time, Event::Service(index, ServiceEvent::Target(target)));
        }
        self.agenda.push(service.life.end(), Event::Service(index, ServiceEvent::End));
        self.tally.serve(service.life);
    }

    pub(super) fn handle_service(&mut self, index: usize, event: ServiceEvent) {
        let target = match event {
            ServiceEvent::Target(target) => target,
            ServiceEvent::End => {
                self.services[index].ended = true;
                self.tally.services_short += u64::from(self.services[index].is_short());
                0
            }
        };
        self.tell(index, |executors| {
            executors.set_target(target);
            for surplus in
                executors.live().skip(target as usize).map(Executor::id).collect::<Vec<_>>()
            {
                executors.release(surplus).ok();
            }
        });
    }

    pub(super) fn take_grants(&mut self, index: usize, grants: Vec<Grant<ContainerKey>>) {
        self.tell(index, |executors| executors.handle_grants(grants));
    }

    pub(super) fn executor_ready(&mut self, index: usize, key: ContainerKey) {
        self.tell(index, |executors| executors.handle_launched(&key));
        if !self.services[index].is_short() {
            self.services[index].avoid_nothing();
        }
    }

    pub(super) fn executor_ended(&mut self, index: usize, key: ContainerKey) {
        self.tell(index, |executors| drop(executors.handle_completion(key, Exit::Preempted)));
    }

    pub(super) fn take_demand(&mut self, index: usize, demand: &Demand) {
        let service = &mut self.services[index];
        if demand.revision() > service.revision {
            service.revision = demand.revision();
            service.application.ask(demand.to_ask(AskKey::new(0, 0)));
            self.ask_later(Owner::Service(index));
        }
    }

    pub(super) fn ask_for_executors(&mut self, index: usize) {
        self.services[index].client.ask_due = false;
        let mut application =
            std::mem::replace(&mut self.services[index].application, Application::new(""));
        let keys = self.allocate(Owner::Service(index), &mut application, true);
        let service = &mut self.services[index];
        service.application = application;
        if !service.application.is_satisfied() {
            service.avoid_nothing();
        }
        let grant = |key| {
            let spec = self.node_of(key)?.spec();
            Some(Grant::new(key, spec.host(), spec.rack(), self.services[index].size().clone()))
        };
        let grants: Vec<_> = keys.into_iter().filter_map(grant).collect();
        if !grants.is_empty() {
            self.send(Message::Grants(index, grants));
        }
    }

    /// Gives the executors some news, and carries out what follows from it.
    fn tell(&mut self, index: usize, news: impl FnOnce(&mut Executors<ContainerKey>)) {
        let Running { executors, counted, .. } = &mut self.services[index];
        let now = self.cluster.now();
        let seconds = now.saturating_since(std::mem::replace(counted, now)).as_secs_f64();
        self.tally.executor_seconds_wanted += f64::from(executors.target()) * seconds;
        self.tally.executor_seconds_had +=
            executors.running().min(executors.target() as usize) as f64 * seconds;

        news(executors);
        while let Some(order) = self.services[index].executors.poll_action() {
            match order {
                Action::Launch(executor) => {
                    self.tally.executors_launched += 1;
                    self.send(Message::Launch(*executor.container()));
                }
                Action::Release { container, .. } => self.send(Message::Cancel(container)),
                _ => {}
            }
        }
        if let Some(demand) = self.services[index].executors.poll_demand() {
            self.send(Message::Demand(index, Box::new(demand)));
        }
    }
}
