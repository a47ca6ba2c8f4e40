//! What touches the heap, and what stays on it.

use allocation_counter::measure;
use opportunistic::{
    Allocator, Application, Ask, AskKey, LoadReport, NodeId, NodeQueue, NodeSpec, Nodes, Time,
};

use crate::{LEAST_LOADED, NODE, SELECTIONS, TASK, asking, beat, cluster, id, tasks};

#[test]
fn heartbeats_do_not_allocate() {
    let local = tasks(20).on_host("n1", 2).on_host("n2", 2).in_rack("/r3", 5);
    let hopeless = Ask::new(AskKey::new(0, 0), TASK, 1).in_partition("gpu");
    for &selection in SELECTIONS {
        let mut nodes = cluster(200, 20);
        let mut allocator = Allocator::new(0, 0).with_selection(selection);
        #[cfg(feature = "tokens")]
        {
            allocator = allocator.with_tokens(crate::tokens::keys(), opportunistic::Span::MINUTE);
        }
        let (mut application, mut containers) = (Application::new("ada"), Vec::new());
        application.blacklist("n7");
        application.ask(hopeless.clone());
        let mut run = || {
            for round in 0..100 {
                nodes.report(NodeId::new(round), round as usize % 3).unwrap();
                application.ask(local.clone());
                for request in 0..30 {
                    application.ask(Ask::new(AskKey::new(2, request), TASK, 2));
                }
                allocator.heartbeat(&mut application, &nodes, Time::ZERO, &mut containers);
                assert_eq!(containers.len(), 80);
            }
        };
        assert_ne!(measure(&mut run).count_total, 0);
        assert_eq!(measure(&mut run).count_total, 0, "{selection:?}");
    }
}

#[test]
fn a_busy_node_does_not_allocate() {
    assert_eq!(measure(|| drop(NodeQueue::new(NODE, 10))).count_total, 0);
    let mut node = NodeQueue::new(NODE, 10);
    let mut run = || {
        for first in (0..1000).step_by(10) {
            (first..first + 9).for_each(|sequence| node.enqueue(id(sequence), TASK).unwrap());
            while node.poll_start(|_| true).is_some() {}
            assert_eq!(node.preempt(id(first + 9), NODE, |_| true).unwrap().len(), 4);
            (first..first + 10).for_each(|sequence| drop(node.release(id(sequence)).unwrap()));
        }
    };
    assert_ne!(measure(&mut run).count_total, 0);
    assert_eq!(measure(&mut run).count_total, 0);
}

#[test]
fn cancelled_asks_leave_nothing_behind() {
    let mut application = Application::new("ada");
    let heap = measure(|| {
        for count in [1, 0] {
            for request in 0..100_000 {
                application.ask(Ask::new(AskKey::new(1, request), TASK, count));
            }
            assert_eq!(application.outstanding().len(), count as usize * 100_000);
        }
    });
    assert!(application.is_satisfied());
    assert!(heap.bytes_max > 10_000_000 && heap.bytes_current < 50_000, "{heap:?}");
}

#[test]
fn finished_asks_leave_nothing_behind() {
    let (nodes, mut application) = (cluster(10, 10), Application::new("ada"));
    let heap = measure(|| {
        for request in 0..10_000 {
            application.ask(Ask::new(AskKey::new(1, request), TASK, 1));
        }
        let mut allocator = Allocator::new(0, 0).with_max_per_host(u32::MAX);
        assert_eq!(beat(&mut allocator, &mut application, &nodes).len(), 10_000);
    });
    assert_eq!(heap.bytes_current, 0);
}

/// The bytes that a view and its allocator hold once 100,000 hosts have joined, each in a rack of its
/// own, and all but the first 10 have gone. At most `peak` are there at once.
fn bytes_after_churn(peak: usize, leave: fn(&mut Nodes, &str)) -> i64 {
    let (mut nodes, mut allocator) =
        (Nodes::new(), Allocator::new(0, 0).with_selection(LEAST_LOADED));
    let heap = measure(|| {
        for first in (0..100_000).step_by(peak) {
            let hosts: Vec<_> = (first..first + peak).map(|index| format!("n{index}")).collect();
            for host in &hosts {
                let node = nodes.insert(&NodeSpec::new(host, NODE).in_rack(host));
                nodes.update(node, &LoadReport::new(Time::ZERO, 0, 0)).unwrap();
            }
            beat(&mut allocator, &mut asking([tasks(5)]), &nodes);
            hosts
                .iter()
                .skip(if first == 0 { 10 } else { 0 })
                .for_each(|host| leave(&mut nodes, host));
        }
        beat(&mut allocator, &mut asking([tasks(5)]), &nodes);
    });
    assert_eq!(nodes.len(), 10);
    heap.bytes_current
}

#[test]
fn forgotten_hosts_leave_nothing_behind() {
    for peak in [100, 100_000] {
        let bytes = bytes_after_churn(peak, |nodes, host| assert!(nodes.forget(host).is_some()));
        assert!(bytes < 20_000, "{bytes} bytes after a peak of {peak}");
    }
}

#[test]
fn a_removed_host_keeps_little_more_than_its_name_and_id() {
    let bytes =
        bytes_after_churn(100, |nodes, host| nodes.remove(nodes.find(host).unwrap().id()).unwrap());
    assert!(bytes < 150 * 100_000, "{bytes} bytes");
}
