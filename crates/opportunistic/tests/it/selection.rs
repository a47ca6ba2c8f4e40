//! Which of the usable nodes each selection takes.

use std::collections::BTreeSet;

use opportunistic::{Allocator, Ask, AskKey, NodeId, NodeSpec, Nodes, Selection, WaitReason};

use crate::{LEAST_LOADED, NODE, SELECTIONS, TASK, asking, beat, cluster, hosts, left, tasks};

/// How many containers each node gets from `heartbeats` of the same ask.
fn tally(mut allocator: Allocator, nodes: &Nodes, ask: &Ask, heartbeats: usize) -> Vec<u32> {
    let mut tally = vec![0; nodes.len()];
    for _ in 0..heartbeats {
        for container in beat(&mut allocator, &mut asking([ask.clone()]), nodes) {
            tally[container.node().index()] += 1;
        }
    }
    tally
}

fn loaded(loads: &[usize], in_a_rack: usize) -> Nodes {
    let mut nodes = cluster(loads.len(), in_a_rack);
    for (index, &load) in (0..).zip(loads) {
        nodes.report_load(NodeId::new(index), 0, load).unwrap();
    }
    nodes
}

fn least_loaded() -> Allocator {
    Allocator::new(0, 0).with_selection(LEAST_LOADED)
}

#[test]
fn even_spread_carries_on_where_it_stopped() {
    assert_eq!(tally(Allocator::new(0, 0), &cluster(7, 7), &tasks(3), 14), [6; 7]);
}

#[test]
fn random_choice_favours_no_node() {
    let allocator = Allocator::new(0, 0).with_selection(Selection::Random);
    let tally = tally(allocator, &cluster(30, 30), &tasks(3), 4000);
    assert!(tally.iter().all(|count| (330..470).contains(count)), "{tally:?}");
}

#[test]
fn the_issuer_and_the_seed_decide() {
    let nodes = cluster(1000, 40);
    let mut lines = BTreeSet::new();
    for &selection in SELECTIONS {
        for (issuer, seed) in [(0, 0), (1, 0), (0, 1), (0, 0)] {
            let mut allocator = Allocator::new(issuer, seed).with_selection(selection);
            let placed = beat(&mut allocator, &mut asking([tasks(5).in_rack("/r0", 1)]), &nodes);
            lines.insert(format!("{selection:?} {issuer} {seed}: {:?}", hosts(&placed, &nodes)));
        }
    }
    assert_eq!(lines.len(), 9);
    insta::assert_snapshot!(Vec::from_iter(lines).join("\n"));
}

#[test]
fn a_batch_takes_the_best_half_of_one_sample() {
    let nodes = loaded(&[9, 0, 8, 1, 7, 2], 6);
    assert_eq!(tally(least_loaded(), &nodes, &tasks(3), 1), [0, 1, 0, 1, 0, 1]);
}

#[test]
fn a_rack_is_sampled_too() {
    let nodes = loaded(&[50, 9, 0, 0], 2);
    assert_eq!(tally(least_loaded(), &nodes, &tasks(1).in_rack("/r0", 1), 10), [0, 10, 0, 0]);
}

#[test]
fn own_placements_level_the_load() {
    let nodes = loaded(&[0, 4], 2);
    assert_eq!(tally(least_loaded(), &nodes, &tasks(1), 10), [7, 3]);
    assert_eq!(tally(least_loaded().with_max_per_host(100), &nodes, &tasks(10), 1), [7, 3]);
}

#[test]
fn asks_of_one_heartbeat_see_each_others_placements() {
    let nodes = loaded(&[0, 4], 2);
    let mut application = asking([tasks(3), Ask::new(AskKey::new(2, 0), TASK, 3)]);
    let placed = beat(&mut least_loaded().with_max_per_host(100), &mut application, &nodes);
    assert_eq!(hosts(&placed[..4], &nodes), ["n0"; 4]);
    assert_ne!(placed[4].node(), placed[5].node());
}

#[test]
fn a_report_replaces_the_allocators_own_count() {
    let spec = |index| NodeSpec::new(format!("n{index}"), NODE).with_queue_limit(1);
    let mut nodes: Nodes = (0..10_000).map(spec).collect();
    let (mut allocator, mut application) = (Allocator::new(0, 0), asking([tasks(11_000)]));
    assert_eq!(beat(&mut allocator, &mut application, &nodes).len(), 10_000);

    nodes.report(NodeId::new(5), 0).unwrap();
    nodes.report(NodeId::new(6), 1).unwrap();
    assert_eq!(hosts(&beat(&mut allocator, &mut application, &nodes), &nodes), ["n5"]);
    assert_eq!(left(&application), [(999, WaitReason::QueuesFull)]);
}
