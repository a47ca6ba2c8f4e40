//! Inputs on which Hadoop's distributed allocator goes wrong, or chooses otherwise.

use opportunistic::{Allocator, Ask, AskKey, Locality, NodeSpec, Nodes, Resource, WaitReason};

use crate::{NODE, TASK, asking, beat, cluster, hosts, left, tasks};

#[test]
fn a_round_that_is_partly_placed_ends() {
    let (nodes, mut application) = (cluster(1, 1), asking([tasks(2)]));
    let placed = beat(&mut Allocator::new(0, 0).with_max_per_round(2), &mut application, &nodes);
    assert_eq!(hosts(&placed, &nodes), ["n0"]);
    assert_eq!(left(&application), [(1, WaitReason::HostsUsed)]);
}

#[test]
fn one_key_may_have_two_sizes() {
    let (nodes, large) = (cluster(2, 1), Resource::new(2048, 1));
    let mut application = asking([Ask::new(AskKey::new(1, 0), large.clone(), 1), tasks(1)]);
    let placed = beat(&mut Allocator::new(0, 0), &mut application, &nodes);
    assert_eq!([placed[0].size(), placed[1].size()], [&TASK, &large]);
    let mut hosts = hosts(&placed, &nodes);
    hosts.sort_unstable();
    assert_eq!(hosts, ["n0", "n1"]);
}

#[test]
fn the_lowest_priority_number_is_served_first() {
    let mut application = asking([Ask::new(AskKey::new(2, 0), TASK, 1), tasks(1)]);
    let placed = beat(&mut Allocator::new(0, 0), &mut application, &cluster(1, 1));
    assert!(
        placed.iter().map(|each| (each.key().priority(), each.key().request_id())).eq([(1, 0)])
    );
}

#[test]
fn a_rack_preference_counts_without_a_host() {
    let (nodes, mut application) = (cluster(2, 1), asking([tasks(1).in_rack("/r1", 1)]));
    let placed = beat(&mut Allocator::new(0, 0), &mut application, &nodes);
    assert_eq!((hosts(&placed, &nodes), placed[0].locality()), (vec!["n1"], Locality::Rack));
}

#[test]
fn a_host_gets_no_more_than_its_count() {
    let (nodes, mut application) = (cluster(2, 1), asking([tasks(2).on_host("n0", 1)]));
    let placed = beat(&mut Allocator::new(0, 0).with_max_per_round(2), &mut application, &nodes);
    assert_eq!(hosts(&placed, &nodes), ["n0", "n1"]);
}

#[test]
fn a_blacklisted_host_does_not_hide_the_next() {
    let nodes: Nodes =
        ["n2", "n0", "n1"].map(|host| NodeSpec::new(host, NODE)).into_iter().collect();
    let mut application = asking([tasks(1).on_host("n0", 1).on_host("n1", 1)]);
    application.blacklist("n0");
    let placed = beat(&mut Allocator::new(0, 0), &mut application, &nodes);
    assert_eq!((hosts(&placed, &nodes), placed[0].locality()), (vec!["n1"], Locality::Host));
}

#[test]
fn a_strict_ask_is_not_placed_elsewhere() {
    let mut application = asking([tasks(1).on_host("n9", 1).strict()]);
    assert_eq!(beat(&mut Allocator::new(0, 0), &mut application, &cluster(1, 1)), []);
    assert_eq!(left(&application), [(1, WaitReason::NoLocalNodes)]);
}

#[test]
fn a_cap_of_zero_places_nothing() {
    let (mut allocator, mut application) =
        (Allocator::new(0, 0).with_max_per_heartbeat(0), asking([tasks(1)]));
    assert_eq!(beat(&mut allocator, &mut application, &cluster(1, 1)), []);
    assert_eq!(left(&application), [(1, WaitReason::Capped)]);
}
