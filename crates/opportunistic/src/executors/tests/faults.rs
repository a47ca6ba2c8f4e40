//! Executors and a real allocator, over a network that delays, repeats and reorders.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use resource_types::{Span, Time};

use super::{CONTAINER, EXECUTOR, seeded};
use crate::executors::{Action, Demand, Executor, Executors, Exit, Grant, Profile, ProfileId};
use crate::{Allocator, Application, ContainerId, NodeSpec, Nodes};

const PLACES: [(&str, &str); 3] = [("a", "/r0"), ("b", "/r0"), ("c", "/r1")];

#[derive(Debug, Clone)]
enum Message {
    Demand(Demand),
    Release(ContainerId),
    Grant(Grant<ContainerId>),
    Completion(ContainerId, Exit),
}

#[derive(Debug, Clone)]
enum Event {
    Deliver(Index),
    Repeat(Index),
    Heartbeat,
    /// For a profile, if the application has it.
    Target(u32, u32),
    Wait(u32),
    /// The next executor to be launched never comes up.
    Hang,
    Prefer(usize, u32),
    End(Index, Exit),
    Choose(Index),
}

struct World {
    executors: Executors<ContainerId>,
    launched: BTreeSet<ContainerId>,
    network: Vec<Message>,
    now: Time,
    has_options: bool,
    hangs: bool,

    nodes: Nodes,
    allocator: Allocator,
    application: Application,
    /// By profile.
    revisions: [u64; 2],
    /// The manager's truth: each container that exists, and its host.
    alive: BTreeMap<ContainerId, String>,
    ended: u64,
}

impl World {
    /// The options are a second profile, a launch timeout and host exclusion.
    fn new(has_options: bool) -> Self {
        let profile = Profile::new(EXECUTOR).with_failure_limit(u32::MAX);
        let mut executors = Executors::new(profile.clone()).unwrap();
        if has_options {
            executors.add_profile(profile).unwrap();
            executors = executors
                .with_launch_timeout(Span::from_secs(3))
                .with_host_exclusion(1, Span::from_secs(5));
        }
        let spec = |(host, rack)| NodeSpec::new(host, CONTAINER).in_rack(rack);
        Self {
            executors,
            now: Time::ZERO,
            has_options,
            hangs: false,
            launched: BTreeSet::new(),
            network: Vec::new(),
            nodes: PLACES.into_iter().map(spec).collect(),
            allocator: Allocator::new(0, 0),
            application: Application::new("ada"),
            revisions: [0; 2],
            alive: BTreeMap::new(),
            ended: 0,
        }
    }

    fn play(&mut self, event: &Event) {
        match *event {
            Event::Deliver(index) if !self.network.is_empty() => {
                let message = self.network.swap_remove(index.index(self.network.len()));
                self.deliver(message);
            }
            Event::Repeat(index) if !self.network.is_empty() => {
                self.network.push(index.get(&self.network).clone());
            }
            Event::Heartbeat => self.heartbeat(),
            Event::Target(profile, target) => {
                if let Some(pool) = self.executors.pool_mut(ProfileId::new(profile)) {
                    pool.set_target(target);
                }
            }
            Event::Wait(seconds) => {
                self.now += Span::from_secs(seconds);
                self.executors.advance(self.now);
            }
            Event::Hang => self.hangs = self.has_options,
            Event::Prefer(place, count) => {
                self.executors.prefer([(PLACES[place].0, PLACES[place].1, count)]);
            }
            Event::End(index, exit) if !self.alive.is_empty() => {
                self.end(**index.get(&self.alive.keys().collect::<Vec<_>>()), exit);
            }
            Event::Choose(index) if self.executors.live().len() > 0 => {
                let live: Vec<_> = self.executors.live().map(Executor::id).collect();
                self.executors.release(*index.get(&live)).unwrap();
            }
            _ => {}
        }
        self.obey();
    }

    fn obey(&mut self) {
        while let Some(order) = self.executors.poll_action() {
            match order {
                Action::Launch(executor) => {
                    assert!(self.launched.insert(*executor.container()), "launched twice");
                    let pool = self.executors.pool(executor.profile()).unwrap();
                    let live =
                        self.executors.live().filter(|each| each.profile() == executor.profile());
                    assert!(live.count() <= pool.target() as usize);
                    assert!(self.executors.excluded().all(|(host, _)| host != executor.host()));
                    if !std::mem::take(&mut self.hangs) {
                        self.executors.handle_launched(executor.container());
                    }
                }
                Action::Release { container, .. } => self.network.push(Message::Release(container)),
                Action::GiveUp { .. } | Action::AllExcluded { .. } => {
                    panic!("there is no limit, and no host count")
                }
            }
        }
        self.network
            .extend(std::iter::from_fn(|| self.executors.poll_demand()).map(Message::Demand));
    }

    fn deliver(&mut self, message: Message) {
        match message {
            Message::Demand(demand) => {
                let newest = &mut self.revisions[demand.profile().index()];
                if demand.revision() > *newest {
                    *newest = demand.revision();
                    demand.apply_to(&mut self.application, 0);
                }
            }
            Message::Release(container) => self.end(container, Exit::Released),
            Message::Grant(grant) => self.executors.handle_grants([grant]),
            Message::Completion(id, exit) => drop(self.executors.handle_completion(id, exit)),
        }
    }

    fn heartbeat(&mut self) {
        let mut containers = Vec::new();
        self.allocator.heartbeat(&mut self.application, &self.nodes, Time::ZERO, &mut containers);
        for container in containers {
            let node = self.nodes.get(container.node()).unwrap();
            self.alive.insert(container.id(), node.host().to_owned());
            let grant = Grant::from_container(&container, &self.nodes).unwrap();
            self.network.push(Message::Grant(grant));
        }
    }

    fn end(&mut self, container: ContainerId, exit: Exit) {
        if self.alive.remove(&container).is_some() {
            self.ended += 1;
            self.network.push(Message::Completion(container, exit));
        }
    }

    fn settle(&mut self) {
        for _ in 0..1000 {
            match self.network.pop() {
                Some(message) => self.deliver(message),
                None if self.executors.next_wake().is_some() => self.play(&Event::Wait(1)),
                None if self.application.is_satisfied() => return,
                None => self.heartbeat(),
            }
            self.obey();
        }
        panic!("it asks in circles");
    }
}

fn event() -> impl Strategy<Value = Event> {
    let exit = select(&[Exit::Released, Exit::Preempted, Exit::Failed]);
    prop_oneof![
        10 => any::<Index>().prop_map(Event::Deliver),
        2 => any::<Index>().prop_map(Event::Repeat),
        3 => Just(Event::Heartbeat),
        2 => (0..2_u32, 0..8_u32).prop_map(|(profile, target)| Event::Target(profile, target)),
        1 => (0..4_u32).prop_map(Event::Wait),
        1 => Just(Event::Hang),
        1 => (0..3_usize, 0..3_u32).prop_map(|(place, count)| Event::Prefer(place, count)),
        2 => (any::<Index>(), exit).prop_map(|(index, exit)| Event::End(index, exit)),
        1 => any::<Index>().prop_map(Event::Choose),
    ]
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn the_target_is_met_and_nothing_leaks_once_faults_stop(events in vec(event(), 0..120), has_options: bool) {
        let mut world = World::new(has_options);
        for event in &events {
            world.play(event);
        }
        world.settle();

        let World { executors, alive, ended, application, .. } = world;
        prop_assert_eq!(application.blacklisted().len(), 0);
        let held = executors.live().map(|each| (*each.container(), each.host().to_owned()));
        prop_assert_eq!(&held.collect::<BTreeMap<_, _>>(), &alive);
        for pool in (0..2).filter_map(|profile| executors.pool(ProfileId::new(profile))) {
            prop_assert!(pool.running() >= pool.target() as usize);
        }
        prop_assert_eq!(executors.running(), alive.len());
        for (host, _) in PLACES {
            let there = alive.values().filter(|&each| each == host).count();
            prop_assert_eq!(executors.on_host(host) as usize, there);
        }
        let exits = [Exit::Released, Exit::Preempted, Exit::Failed];
        prop_assert_eq!(exits.map(|exit| executors.completions(exit)).iter().sum::<u64>(), ended);
    }
}
