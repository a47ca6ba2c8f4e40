//! One node's queue, by example.

use opportunistic::Class::{Guaranteed, Opportunistic};
use opportunistic::{ContainerId, ContainerState, NodeQueue, PreviewError, Resource};

use crate::{cpu, id, message};

/// A node on which opportunistic containers 0, 1 and so on run, with these CPUs.
fn borrowed(capacity: u64, sizes: &[u64]) -> NodeQueue {
    let mut node = NodeQueue::new(cpu(capacity), 1);
    for (sequence, &size) in (0..).zip(sizes) {
        node.adopt(id(sequence), cpu(size), Opportunistic).unwrap();
    }
    node
}

#[test]
fn an_ask_that_no_eviction_helps_waits_and_evicts_nothing() {
    let mut node = borrowed(4, &[1, 1]);
    node.adopt(id(8), cpu(2), Guaranteed).unwrap();
    assert!(matches!(node.preview(&cpu(3), |_| true), Err(PreviewError::Guaranteed { .. })));
    assert_eq!(*node.preempt(id(9), cpu(3), |_| true).unwrap(), []);
    assert_eq!((node.poll_start(|_| true), node.borrowed()), (None, &cpu(2)));
    assert_eq!(node.get(id(9)).unwrap().state(), ContainerState::Waiting(Guaranteed));
    assert_eq!(*node.make_room(|_, _| true), []);

    node.release(id(8)).unwrap();
    assert_eq!(*node.make_room(|_, _| true), [id(1)]);
    assert_eq!(*node.make_room(|_, _| true), []);
    node.release(id(1)).unwrap();
    assert_eq!(node.poll_start(|_| true), Some(id(9)));
}

#[test]
fn one_cpu_of_eleven_costs_one_victim() {
    assert_eq!(*borrowed(11, &[1; 11]).preempt(id(99), cpu(1), |_| true).unwrap(), [id(10)]);
}

#[test]
fn a_victim_that_an_older_one_makes_needless_is_spared() {
    assert_eq!(*borrowed(7, &[1, 4, 1, 1]).preview(&cpu(5), |_| true).unwrap(), [id(3), id(1)]);
}

#[test]
fn the_fit_test_finds_the_holder_of_a_device() {
    let holder_stops = |victims: &[ContainerId]| victims.contains(&id(0));
    assert_eq!(*borrowed(3, &[1, 1, 1]).preview(&cpu(1), holder_stops).unwrap(), [id(0)]);
}

#[test]
fn evicted_room_is_promised_only_once() {
    let mut node = borrowed(4, &[1, 3]);
    assert_eq!(*node.preempt(id(7), cpu(2), |_| true).unwrap(), [id(1)]);
    assert_eq!(*node.preempt(id(8), cpu(1), |_| true).unwrap(), []);
    assert_eq!(*node.preempt(id(9), cpu(1), |_| true).unwrap(), [id(0)]);
    assert_eq!((node.free(), node.waiting()), (&cpu(0), &cpu(4)));
}

#[test]
fn making_room_serves_each_waiting_container_that_can_be_helped() {
    let mut node = borrowed(4, &[1, 1, 1, 1]);
    for (sequence, size) in [(5, 1), (6, 4), (7, 2), (8, 1)] {
        node.admit(id(sequence), cpu(size)).unwrap();
    }
    let mut asked = Vec::new();
    let victims = node.make_room(|waiting, victims| {
        asked.push((waiting.sequence(), victims.len()));
        waiting != id(7)
    });
    assert_eq!(Vec::from_iter(&victims), [&id(3), &id(2)]);
    assert_eq!(asked, [(5, 1), (7, 3), (7, 4), (8, 2)]);
}

#[test]
fn making_room_counts_the_guaranteed_containers_that_run() {
    let mut node = borrowed(4, &[1, 1]);
    node.adopt(id(8), cpu(2), Guaranteed).unwrap();
    node.admit(id(9), cpu(1)).unwrap();
    assert_eq!(*node.make_room(|_, _| true), [id(1)]);
}

#[test]
fn a_lower_limit_keeps_those_that_wait() {
    let mut node = NodeQueue::new(cpu(1), 2);
    node.enqueue(id(0), cpu(1)).unwrap();
    let before = node.clone();
    node.set_queue_limit(0);
    assert_ne!(node, before);
    assert_eq!((node.queue_limit(), before.queue_limit()), (0, 2));
    assert!(node.enqueue(id(1), cpu(1)).is_err());
    assert_eq!(node.poll_start(|_| true), Some(id(0)));
}

#[test]
fn equality_sees_the_capacity_and_the_containers() {
    assert_eq!(borrowed(4, &[1, 2]), borrowed(4, &[1, 2]));
    assert_ne!(borrowed(4, &[1, 2]), borrowed(5, &[1, 2]));
    assert_ne!(borrowed(4, &[1, 2]), borrowed(4, &[2, 1]));
}

#[test]
fn messages() {
    let mut node = borrowed(4, &[1, 1]);
    node.evict(id(1)).unwrap();
    node.adopt(id(2), cpu(1), Guaranteed).unwrap();
    node.admit(id(3), cpu(3)).unwrap();
    node.enqueue(id(4), cpu(1)).unwrap();
    let before = node.clone();
    let mut huge = NodeQueue::new(Resource::new(u64::MAX, 0), 0);
    huge.admit(id(0), Resource::new(u64::MAX, 0)).unwrap();

    let messages = [
        message(node.enqueue(id(0), cpu(1))),
        message(node.enqueue(id(9), cpu(5))),
        message(node.enqueue(id(9), cpu(1))),
        message(node.admit(id(4), cpu(1))),
        message(node.preempt(id(9), cpu(5), |_| true)),
        message(huge.admit(id(1), Resource::new(1, 0))),
        message(node.adopt(id(9), cpu(2), Guaranteed)),
        message(node.preview(&cpu(5), |_| true)),
        message(node.preview(&cpu(1), |_| true)),
        message(node.preview(&cpu(0), |_| false)),
        message(node.evict(id(1))),
        message(node.evict(id(2))),
        message(node.evict(id(3))),
        message(node.evict(id(4))),
        message(node.promote(id(0))),
        message(node.promote(id(1))),
        message(node.demote(id(3))),
        message(node.release(id(9))),
    ];
    assert_eq!(node, before);
    assert_ne!(node, borrowed(4, &[1, 1]));
    insta::assert_snapshot!(messages.join("\n"));
}
