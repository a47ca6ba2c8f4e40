//! Random histories, in which a model that scans every node checks each container and each reason.

use std::collections::BTreeMap;

use opportunistic::{
    Allocator, Application, Ask, AskKey, Container, LoadReport, Locality, NodeSpec, Nodes,
    Selection, Span, Time, WaitReason,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{SELECTIONS, beat, cpu, seeded};

const HOSTS: &[&str] = &["a", "b", "c", "d", "e", "f", "g"];
const RACKS: &[&str] = &["/r0", "/r1", "/r2"];
const PARTITIONS: &[&str] = &["", "", "", "gpu"];

type Name = &'static str;

#[derive(Debug, Clone)]
struct Machine {
    rack: Name,
    partition: Name,
    cpus: u64,
    queue_limit: Option<usize>,
}

#[derive(Debug, Clone)]
struct Want {
    left: u32,
    partition: Name,
    hosts: BTreeMap<Name, u32>,
    racks: BTreeMap<Name, u32>,
    strict: bool,
}

#[derive(Debug, Clone)]
enum Event {
    Insert(Name, Machine),
    Remove(Name),
    Forget(Name),
    Report(Name, usize),
    /// A report with a time and a wait.
    Update(Name, usize),
    Blacklist(Name, bool),
    Ask(AskKey, u64, Want),
    Heartbeat,
}

#[derive(Debug, Clone, Copy)]
struct Caps {
    heartbeat: u32,
    round: u32,
    host: u32,
}

fn event() -> impl Strategy<Value = Event> {
    let machine =
        (select(RACKS), select(PARTITIONS), 1..4_u64, prop::option::of(0..6_usize)).prop_map(
            |(rack, partition, cpus, queue_limit)| Machine { rack, partition, cpus, queue_limit },
        );
    let counts = |names| prop::collection::btree_map(select(names), 0..3_u32, 0..3);
    let want =
        (0..7_u32, select(PARTITIONS), counts(HOSTS), counts(RACKS), prop::bool::weighted(0.2))
            .prop_map(|(left, partition, hosts, racks, strict)| Want {
                left,
                partition,
                hosts,
                racks,
                strict,
            });
    let key = (-1..1_i32, 0..2_u64).prop_map(|(priority, request)| AskKey::new(priority, request));
    prop_oneof![
        4 => (select(HOSTS), machine).prop_map(|(host, machine)| Event::Insert(host, machine)),
        1 => select(HOSTS).prop_map(Event::Remove),
        1 => select(HOSTS).prop_map(Event::Forget),
        1 => (select(HOSTS), 0..3_usize).prop_map(|(host, queued)| Event::Update(host, queued)),
        2 => (select(HOSTS), 0..3_usize).prop_map(|(host, queued)| Event::Report(host, queued)),
        2 => (select(HOSTS), any::<bool>()).prop_map(|(host, on)| Event::Blacklist(host, on)),
        4 => (key, 1..4_u64, want).prop_map(|(key, cpus, want)| Event::Ask(key, cpus, want)),
        3 => Just(Event::Heartbeat),
    ]
}

#[derive(Default)]
struct Model {
    machines: BTreeMap<Name, Machine>,
    /// As reported, plus what has been placed since.
    queued: BTreeMap<Name, usize>,
    blacklisted: BTreeMap<Name, bool>,
    wants: BTreeMap<(AskKey, u64), Want>,
    in_heartbeat: BTreeMap<Name, u32>,
}

impl Model {
    /// The nearest level with usable hosts and those hosts, or else why there is none.
    fn options(
        &self,
        cpus: u64,
        want: &Want,
        per_host: u32,
    ) -> Result<(Locality, Vec<Name>), WaitReason> {
        let members = || self.machines.iter().filter(|(_, each)| each.partition == want.partition);
        let mut reason =
            if members().count() == 0 { WaitReason::NoNodes } else { WaitReason::NoLocalNodes };
        for locality in Locality::ALL {
            let mut usable = Vec::new();
            for (&host, machine) in members() {
                let is_wanted = match locality {
                    Locality::Host => want.hosts.get(host) > Some(&0),
                    Locality::Rack => want.racks.get(machine.rack) > Some(&0),
                    Locality::Any => !want.strict || want.hosts.len() + want.racks.len() == 0,
                };
                let used = self.in_heartbeat.get(host).copied().unwrap_or(0);
                let obstacles = [
                    (WaitReason::Blacklisted, self.blacklisted.get(host) == Some(&true)),
                    (WaitReason::TooLarge, cpus > machine.cpus),
                    (
                        WaitReason::QueuesFull,
                        machine.queue_limit.is_some_and(|limit| self.queued[host] >= limit),
                    ),
                    (WaitReason::HostsUsed, locality != Locality::Host && used >= per_host),
                ];
                match obstacles.into_iter().find(|&(_, applies)| applies) {
                    _ if !is_wanted => {}
                    Some((obstacle, _)) => reason = reason.max(obstacle),
                    None => usable.push(host),
                }
            }
            if !usable.is_empty() {
                return Ok((locality, usable));
            }
        }
        Err(reason)
    }

    /// Plays the rounds, following the allocator wherever it has a choice.
    fn check(
        &mut self,
        caps: Caps,
        placed: &[Container],
        application: &Application,
        nodes: &Nodes,
    ) {
        self.in_heartbeat.clear();
        let placed_on_wanted_host = placed.iter().any(|each| each.locality() == Locality::Host);
        let (mut placed, mut budget) = (placed.iter(), caps.heartbeat);
        let mut stuck = BTreeMap::new();
        loop {
            let (before, mut quotas) = (budget, BTreeMap::new());
            for ((key, cpus), mut want) in self.wants.clone() {
                let quota = quotas.entry(key).or_insert(caps.round);
                while want.left.min(*quota).min(budget) > 0 && !stuck.contains_key(&(key, cpus)) {
                    match self.options(cpus, &want, caps.host) {
                        Ok((locality, usable)) => {
                            let container = placed.next().expect("one more container has a node");
                            assert_eq!((container.key(), container.size()), (key, &cpu(cpus)));
                            assert_eq!(container.locality(), locality);
                            let host = nodes.get(container.node()).unwrap().host();
                            let host = usable.into_iter().find(|&each| each == host);
                            self.place(&mut want, host.expect("the node is usable"), locality);
                            (*quota, budget) = (*quota - 1, budget - 1);
                        }
                        Err(reason) => drop(stuck.insert((key, cpus), reason)),
                    }
                }
                self.wants.insert((key, cpus), want);
            }
            if budget == before {
                break;
            }
        }
        assert_eq!(placed.next(), None);

        self.wants.retain(|_, want| want.left > 0);
        assert_eq!(application.outstanding().len(), self.wants.len());
        for (rest, (&(key, cpus), want)) in application.outstanding().zip(&self.wants) {
            assert_eq!(application.get(key, &cpu(cpus)), Some(rest));
            let reason = stuck.get(&(key, cpus)).copied().unwrap_or(WaitReason::Capped);
            // An ask too large for its whole partition is told so, even if all of it is blacklisted.
            let is_larger = |each: &Machine| each.partition != want.partition || cpus > each.cpus;
            let too_large =
                rest.reason() == WaitReason::TooLarge && self.machines.values().all(is_larger);
            // A partition that one ask found used up is not searched again, though a wanted host may have filled since.
            let filled_since = (rest.reason(), reason)
                == (WaitReason::HostsUsed, WaitReason::QueuesFull)
                && placed_on_wanted_host;
            assert!(
                rest.reason() == reason
                    || filled_since
                    || (too_large && reason == WaitReason::Blacklisted),
                "{rest:?}: {reason}"
            );
            assert_eq!(rest.left(), want.left);
        }
    }

    fn place(&mut self, want: &mut Want, host: Name, locality: Locality) {
        match locality {
            Locality::Host => *want.hosts.get_mut(host).unwrap() -= 1,
            Locality::Rack => *want.racks.get_mut(self.machines[host].rack).unwrap() -= 1,
            Locality::Any => {}
        }
        want.left -= 1;
        *self.in_heartbeat.entry(host).or_default() += 1;
        *self.queued.get_mut(host).unwrap() += 1;
    }
}

fn play(events: Vec<Event>, selection: Selection, caps: Caps) {
    let mut allocator = Allocator::new(0, 0)
        .with_selection(selection)
        .with_max_per_heartbeat(caps.heartbeat)
        .with_max_per_round(caps.round)
        .with_max_per_host(caps.host);
    let (mut model, mut nodes, mut application) =
        (Model::default(), Nodes::new(), Application::new("ada"));
    for event in events {
        match event {
            Event::Insert(host, machine) => {
                let spec = NodeSpec::new(host, cpu(machine.cpus))
                    .in_rack(machine.rack)
                    .in_partition(machine.partition);
                let id = nodes.insert(
                    &machine.queue_limit.into_iter().fold(spec, NodeSpec::with_queue_limit),
                );
                nodes.report(id, 0).unwrap();
                model.queued.insert(host, 0);
                model.machines.insert(host, machine);
            }
            Event::Remove(host) => {
                let removed =
                    nodes.find(host).map(opportunistic::Node::id).map(|id| nodes.remove(id));
                assert_eq!(removed, model.machines.remove(host).map(|_| Ok(())));
            }
            Event::Report(host, queued) => {
                if let Some(node) = nodes.find(host) {
                    nodes.report(node.id(), queued).unwrap();
                    model.queued.insert(host, queued);
                }
            }
            Event::Forget(host) => {
                nodes.forget(host);
                model.machines.remove(host);
            }
            Event::Update(host, queued) => {
                if let Some(node) = nodes.find(host) {
                    let report = LoadReport::new(Time::from_millis(-100), queued, 0);
                    nodes.update(node.id(), &report.with_wait(Span::SECOND, Span::ZERO)).unwrap();
                    model.queued.insert(host, queued);
                }
            }
            Event::Blacklist(host, on) => {
                let changed =
                    if on { application.blacklist(host) } else { application.unblacklist(host) };
                assert_eq!(changed, model.blacklisted.insert(host, on).unwrap_or(false) != on);
            }
            Event::Ask(key, cpus, want) => {
                let ask = Ask::new(key, cpu(cpus), want.left).in_partition(want.partition);
                let ask =
                    want.hosts.iter().fold(ask, |ask, (&host, &count)| ask.on_host(host, count));
                let ask =
                    want.racks.iter().fold(ask, |ask, (&rack, &count)| ask.in_rack(rack, count));
                application.ask(if want.strict { ask.strict() } else { ask });
                model.wants.insert((key, cpus), want);
            }
            Event::Heartbeat => {
                let placed = beat(&mut allocator, &mut application, &nodes);
                model.check(caps, &placed, &application, &nodes);
            }
        }
        assert_eq!(
            (nodes.len(), nodes.iter().count()),
            (model.machines.len(), model.machines.len())
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, ..seeded() })]

    #[test]
    fn heartbeats_keep_to_the_rules(
        events in vec(event(), 0..70),
        selection in select([SELECTIONS, &[Selection::ShortestWait { samples: 2 }]].concat()),
        heartbeat in select(&[0, 1, 3, 5, u32::MAX, u32::MAX, u32::MAX]),
        round in select(&[0, 1, 1, 1, 2, 3, u32::MAX]),
        host in select(&[0, 1, 1, 1, 2, u32::MAX]),
    ) {
        play(events, selection, Caps { heartbeat, round, host });
    }
}
