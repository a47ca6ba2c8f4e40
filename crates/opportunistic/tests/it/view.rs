//! `Nodes` against a map of hosts, and what it makes of reports.

use std::collections::{BTreeMap, BTreeSet};

use opportunistic::resource_types::Ratio;
use opportunistic::{
    Allocator, LoadReport, NodeId, NodeQueue, NodeSpec, Nodes, Selection, Span, Time,
};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{LEAST_LOADED, NODE, TASK, asking, beat, cluster, hosts, id, message, seeded, tasks};

const SHORTEST_WAIT: Selection = Selection::ShortestWait { samples: 2 };

#[derive(Debug, Clone, Copy)]
enum Change {
    Insert { rack: u8, partition: u8 },
    Remove,
    Forget,
    Update { taken: i64, queue_len: usize, wait: Option<u64> },
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Host {
    rack: String,
    partition: String,
    queue_len: usize,
    wait: Option<Span>,
}

#[derive(Default)]
struct Model {
    ids: BTreeMap<String, NodeId>,
    present: BTreeMap<String, Host>,
    taken: BTreeMap<String, i64>,
}

impl Model {
    fn change(&mut self, nodes: &mut Nodes, name: String, change: Change) {
        match change {
            Change::Insert { rack, partition } => {
                let used: BTreeSet<_> = self.ids.values().copied().collect();
                let lowest = (0..100).map(NodeId::new).find(|id| !used.contains(id)).unwrap();
                let host = self.present.entry(name.clone()).or_default();
                (host.rack, host.partition) = (rack.to_string(), partition.to_string());
                let spec =
                    NodeSpec::new(&name, NODE).in_rack(&host.rack).in_partition(&host.partition);
                assert_eq!(nodes.insert(&spec), *self.ids.entry(name).or_insert(lowest));
            }
            Change::Remove => {
                let removed = self.ids.get(&name).is_some_and(|&id| nodes.remove(id).is_ok());
                assert_eq!(removed, self.present.remove(&name).is_some());
                self.taken.remove(&name);
            }
            Change::Forget => {
                assert_eq!(nodes.forget(&name), self.ids.remove(&name));
                self.present.remove(&name);
                self.taken.remove(&name);
            }
            Change::Update { taken, queue_len, wait } => {
                let Some(&id) = self.ids.get(&name) else { return };
                let (mut report, wait) = (
                    LoadReport::new(Time::from_millis(taken), queue_len, 0),
                    wait.map(Span::from_millis),
                );
                if let Some(wait) = wait {
                    report = report.with_wait(wait, Span::SECOND);
                }
                assert_eq!(nodes.update(id, &report).is_ok(), self.present.contains_key(&name));
                if let Some(host) = self.present.get_mut(&name)
                    && self.taken.get(&name).is_none_or(|&last| last <= taken)
                {
                    (host.queue_len, host.wait) = (queue_len, wait);
                    self.taken.insert(name, taken);
                }
            }
        }
    }
}

/// The highest whole number that is at most the mean plus `halves` / 2 deviations, found by counting up.
fn slow_limit(values: &[i64], halves: i64) -> i64 {
    let (count, sum) = (i64::try_from(values.len()).unwrap(), values.iter().sum::<i64>());
    // Everything is scaled by the count, to stay whole.
    let squares: i64 = values.iter().map(|value| (value * count - sum).pow(2)).sum();
    let is_within = |limit: i64| {
        let excess = (limit * count - sum).max(0);
        4 * excess.pow(2) * count <= halves.pow(2) * squares
    };
    (1..1000).take_while(|&limit| count > 0 && is_within(limit)).last().unwrap_or(0)
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        3 => (0..3_u8, 0..2_u8).prop_map(|(rack, partition)| Change::Insert { rack, partition }),
        1 => Just(Change::Remove),
        2 => Just(Change::Forget),
        5 => (0..9_i64, 0..20_usize, prop::option::of(0..50_u64))
            .prop_map(|(taken, queue_len, wait)| Change::Update { taken, queue_len, wait }),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_view_agrees_with_a_map_of_hosts(changes in vec((0..6_u8, change()), 0..80), halves in 0..6_u8) {
        let (mut nodes, mut model) = (Nodes::new(), Model::default());
        for (host, change) in changes {
            model.change(&mut nodes, host.to_string(), change);
            let seen = nodes.iter().map(|node| {
                let (rack, partition) = (node.rack().to_owned(), node.partition().to_owned());
                (node.host().to_owned(), Host { rack, partition, queue_len: node.queue_len(), wait: node.wait() })
            });
            prop_assert_eq!(&seen.collect::<BTreeMap<_, _>>(), &model.present);

            let deviations = Ratio::new(halves.into(), 2).unwrap();
            let lengths: Vec<_> = model.present.values().map(|host| host.queue_len.try_into().unwrap()).collect();
            let limit = i64::try_from(nodes.adaptive_queue_limit(deviations, 2..=18)).unwrap();
            prop_assert_eq!(limit, slow_limit(&lengths, halves.into()).clamp(2, 18));
            let waits: Vec<_> = model.present.values().filter_map(|host| host.wait?.as_millis().try_into().ok()).collect();
            let limit = nodes.adaptive_wait_limit(deviations, Span::ZERO..=Span::MAX);
            prop_assert_eq!(i64::try_from(limit.as_millis()).unwrap(), slow_limit(&waits, halves.into()));
        }
    }
}

#[test]
fn extreme_queues_and_deviations_give_the_upper_bound() {
    let mut nodes = cluster(3, 3);
    nodes.report(NodeId::new(0), usize::MAX).unwrap();
    assert_eq!(nodes.adaptive_queue_limit(Ratio::whole(u64::MAX), 1..=usize::MAX), usize::MAX);
}

#[test]
fn a_new_host_does_not_inherit_the_placements_on_a_forgotten_one() {
    let spec = |host| NodeSpec::new(host, NODE).with_queue_limit(1);
    let (mut nodes, mut allocator) = (Nodes::new(), Allocator::new(0, 0));
    for host in ["a", "b", "c"] {
        assert_eq!(nodes.insert(&spec(host)), NodeId::new(0));
        assert_eq!(hosts(&beat(&mut allocator, &mut asking([tasks(1)]), &nodes), &nodes), [host]);
        assert_eq!(beat(&mut allocator, &mut asking([tasks(1)]), &nodes), []);
        nodes.forget(host);
    }
}

#[test]
fn a_node_reports_its_queue_its_load_and_all_arrivals() {
    let mut node = NodeQueue::new(NODE, 10);
    (0..7).for_each(|sequence| node.enqueue(id(sequence), TASK).unwrap());
    while node.poll_start(|_| true).is_some() {}
    node.release(id(0)).unwrap();
    assert_eq!(node.report(Time::MAX), LoadReport::new(Time::MAX, 3, 7).with_load(6));
}

#[test]
fn the_shortest_wait_tells_short_tasks_from_long_ones() {
    let mut nodes = cluster(3, 3);
    let report = |queue_len, each: u32| {
        let wait = Span::from_secs(queue_len * each);
        LoadReport::new(Time::ZERO, queue_len as usize, 0).with_wait(wait, Span::from_secs(each))
    };
    for (node, report) in
        (0..).zip([report(5, 2), report(1, 15), LoadReport::new(Time::ZERO, 0, 0)])
    {
        nodes.update(NodeId::new(node), &report).unwrap();
    }
    let place = |selection, count, per_host| {
        let mut allocator =
            Allocator::new(0, 0).with_selection(selection).with_max_per_host(per_host);
        hosts(&beat(&mut allocator, &mut asking([tasks(count)]), &nodes), &nodes)
    };
    assert_eq!(place(LEAST_LOADED, 3, 1), ["n2", "n1", "n0"]);
    assert_eq!(place(SHORTEST_WAIT, 3, 1), ["n0", "n1", "n2"]);
    assert_eq!(place(SHORTEST_WAIT, 5, 9), ["n0", "n0", "n0", "n1", "n0"]);
}

#[test]
fn a_report_is_trusted_until_it_has_missed_arrivals() {
    // Of 100 allocators, how many choose the idle one of two nodes, `age` after its last report.
    let choose_idle = |arrivals_per_second: u64, age, confirms| {
        let (mut nodes, last) = (cluster(2, 2), Time::from_millis(1000));
        for (taken, arrivals) in [(Time::ZERO, 0), (last, arrivals_per_second)] {
            for (node, queue_len) in [(0, 0), (1, 3)] {
                nodes
                    .update(NodeId::new(node), &LoadReport::new(taken, queue_len, arrivals))
                    .unwrap();
            }
        }
        if confirms {
            nodes.confirm(last + age);
        }
        let takes_idle = |&issuer: &u32| {
            let (mut allocator, mut placed) =
                (Allocator::new(issuer, 0).with_selection(LEAST_LOADED), Vec::new());
            allocator.heartbeat(&mut asking([tasks(1)]), &nodes, last + age, &mut placed);
            placed[0].node() == NodeId::new(0)
        };
        (0..100).filter(takes_idle).count()
    };
    assert_eq!(choose_idle(50, Span::from_millis(5), false), 100);
    assert!((40..=60).contains(&choose_idle(50, Span::SECOND, false)));
    assert_eq!(choose_idle(50, Span::SECOND, true), 100);
    assert_eq!(choose_idle(0, Span::HOUR, false), 100);
}

#[test]
fn hosts_can_bring_their_own_ids() {
    let (mut nodes, spec) = (Nodes::new(), |host| NodeSpec::new(host, NODE));
    for (index, host) in [(5, "c"), (2, "b"), (5, "c")] {
        nodes.insert_as(NodeId::new(index), &spec(host)).unwrap();
    }
    let placed = beat(&mut Allocator::new(0, 0), &mut asking([tasks(1).on_host("c", 1)]), &nodes);
    assert_eq!((placed[0].node().index(), nodes.insert(&spec("a")).index()), (5, 0));

    nodes.remove(NodeId::new(2)).unwrap();
    assert!(nodes.insert_as(NodeId::new(3), &spec("c")).is_err());
    insta::assert_snapshot!(message(nodes.insert_as(NodeId::new(2), &spec("d"))), @r#"host "d" cannot be node 2: the view has one of the two under another name"#);
    assert!(nodes.iter().map(|node| (node.id().index(), node.host())).eq([(0, "a"), (5, "c")]));
}

#[test]
fn a_view_that_is_built_afresh_owes_nothing_to_earlier_placements() {
    let view = || Nodes::from_iter([NodeSpec::new("a", NODE).with_queue_limit(1)]);
    let (mut allocator, first) = (Allocator::new(0, 0), view());
    let mut placed = |view: &Nodes| beat(&mut allocator, &mut asking([tasks(1)]), view).len();
    assert_eq!([placed(&first), placed(&first.clone()), placed(&view())], [1, 0, 1]);
}
