//! Heartbeats, applications and views, by example.

use opportunistic::{
    Allocator, Application, Ask, AskKey, Container, Limits, Locality, NodeId, NodeQueue, NodeSpec,
    Nodes, Resource, Time, WaitReason,
};

use crate::{LEAST_LOADED, NODE, TASK, asking, beat, cluster, hosts, left, message, tasks};

#[test]
fn a_blacklist_longer_than_the_cluster_does_not_stop_placement() {
    let mut application = asking([tasks(2)]);
    for host in ["x", "y", "z"] {
        application.blacklist(host);
    }
    assert_eq!(beat(&mut Allocator::new(0, 0), &mut application, &cluster(2, 2)).len(), 2);
    assert!(application.is_satisfied());
}

#[test]
fn a_blacklist_of_every_node_is_the_reason() {
    let (nodes, mut allocator, mut application) =
        (cluster(2, 2), Allocator::new(0, 0), asking([tasks(2)]));
    assert_eq!(["n1", "n0", "n1"].map(|host| application.blacklist(host)), [true, true, false]);
    assert!(application.blacklisted().eq(["n0", "n1"]));
    assert_eq!(beat(&mut allocator, &mut application, &nodes), []);
    assert_eq!(left(&application), [(2, WaitReason::Blacklisted)]);

    assert_eq!(["n1", "n1"].map(|host| application.unblacklist(host)), [true, false]);
    assert_eq!(hosts(&beat(&mut allocator, &mut application, &nodes), &nodes), ["n1"]);
}

#[test]
fn with_no_nodes_the_ask_waits_for_one() {
    let (mut nodes, mut allocator, mut application) =
        (Nodes::new(), Allocator::new(0, 0), asking([tasks(1)]));
    assert_eq!(left(&application), [(1, WaitReason::New)]);
    assert_eq!(beat(&mut allocator, &mut application, &nodes), []);
    assert_eq!(left(&application), [(1, WaitReason::NoNodes)]);
    assert!(nodes.is_empty() && !application.is_satisfied());

    nodes.insert(&NodeSpec::new("a", NODE));
    assert_eq!(hosts(&beat(&mut allocator, &mut application, &nodes), &nodes), ["a"]);
}

#[test]
fn sizes_are_clamped_and_ids_count_up() {
    let limits = Limits::new().with_increment(TASK).with_maximum(NODE);
    let mut allocator = Allocator::new(7, 0).with_limits(limits);
    let asked = Resource::new(1500, 9);
    let mut application = asking([Ask::new(AskKey::default(), asked.clone(), 3).on_host("n0", 1)]);
    let (nodes, mut containers) = (cluster(2, 2), Vec::new());
    allocator.heartbeat(&mut application, &nodes, Time::ZERO, &mut containers);
    assert_eq!(application.get(AskKey::default(), &asked).unwrap().left(), 1);
    allocator.heartbeat(&mut application, &nodes, Time::ZERO, &mut containers);

    let [last] = &containers[..] else { panic!("the buffer is cleared first") };
    assert_eq!((last.asked(), last.size()), (&asked, &Resource::new(2048, 4)));
    assert_eq!((last.id().to_string(), allocator.issuer()), ("7-2".to_owned(), 7));
    assert_eq!(Locality::ALL.map(|locality| allocator.placed(locality)), [1, 0, 2]);
}

#[test]
fn wanted_hosts_and_racks_take_turns() {
    let nodes = cluster(8, 2);
    let ask = tasks(7).on_host("n1", 2).on_host("n0", 1).in_rack("/r3", 2).in_rack("/r2", 2);
    let placed = beat(&mut Allocator::new(0, 0), &mut asking([ask]), &nodes);
    assert_eq!(hosts(&placed[..3], &nodes), ["n1", "n0", "n1"]);
    let rack = |container: &Container| nodes.get(container.node()).unwrap().rack();
    assert!(placed[3..].iter().map(rack).eq(["/r3", "/r2", "/r3", "/r2"]));
}

#[test]
fn a_host_keeps_its_id_over_an_update_and_a_return() {
    let mut nodes = cluster(2, 1);
    let (first, second) = (NodeId::new(0), NodeId::new(1));
    nodes.report_load(second, 2, 6).unwrap();
    let snapshot = nodes.clone();
    let moved = NodeSpec::new("n1", TASK).in_rack("/r9").in_partition("gpu").with_queue_limit(3);
    assert_eq!(nodes.insert(&moved), second);
    nodes.report(first, 5).unwrap();
    nodes.remove(first).unwrap();
    assert_eq!(message(nodes.remove(first)), "node 0 is not in this view");
    assert_eq!(message(nodes.report(NodeId::new(2), 0)), "node 2 is not in this view");
    assert!(nodes.len() == 1 && !nodes.is_empty() && nodes.find("n0").is_none());

    assert_eq!(nodes.insert(&NodeSpec::new("n0", NODE)), first);
    assert_eq!(snapshot.find("n1").unwrap().rack(), "/r1");
    insta::assert_snapshot!(format!("{nodes:?}"));
}

#[test]
fn reported_counts_stop_at_32_bits() {
    let (mut nodes, most) = (Nodes::new(), u32::MAX as usize);
    let id = nodes.insert(&NodeSpec::new("a", NODE).with_queue_limit(most - 1));
    nodes.report_load(id, usize::MAX, most.saturating_add(1)).unwrap();
    let node = nodes.get(id).unwrap();
    assert_eq!((node.queue_len(), node.load(), node.queue_limit()), (most, most, Some(most - 1)));

    let mut application = asking([tasks(1)]);
    assert_eq!(beat(&mut Allocator::new(0, 0), &mut application, &nodes), []);
    assert_eq!(left(&application), [(1, WaitReason::QueuesFull)]);
}

#[test]
fn a_queue_limit_of_32_bits_or_more_is_no_limit() {
    for limit in [u32::MAX as usize, usize::MAX] {
        let mut nodes = Nodes::from_iter([NodeSpec::new("closed", NODE).with_queue_limit(0)]);
        let open = nodes.insert(&NodeSpec::new("open", NODE).with_queue_limit(limit));
        nodes.report(open, usize::MAX).unwrap();
        assert_eq!(nodes.get(open).unwrap().queue_limit(), None);

        let mut allocator = Allocator::new(0, 0).with_selection(LEAST_LOADED).with_max_per_host(2);
        let placed = beat(&mut allocator, &mut asking([tasks(2)]), &nodes);
        assert_eq!(hosts(&placed, &nodes), ["open"; 2]);
    }
}

#[test]
fn an_ask_gives_back_its_key() {
    let key = Ask::new(AskKey::new(-3, 8), TASK, 1).key();
    assert_eq!((key.priority(), key.request_id()), (-3, 8));
}

#[test]
fn naming_the_default_partition_changes_nothing() {
    assert_eq!(tasks(1).in_partition(""), tasks(1));
    assert_ne!(tasks(1).in_partition("gpu"), tasks(1));
}

#[test]
fn reasons_read_well() {
    use WaitReason::{
        Blacklisted, Capped, HostsUsed, New, NoLocalNodes, NoNodes, QueuesFull, TooLarge,
    };
    let all = [New, NoNodes, NoLocalNodes, Blacklisted, TooLarge, QueuesFull, HostsUsed, Capped];
    insta::assert_snapshot!(all.map(|reason| reason.to_string()).join("\n"));
}

#[test]
fn the_state_can_be_copied_and_shared() {
    fn debug(value: &(impl Clone + std::fmt::Debug + Send + Sync)) -> String {
        format!("{:?}", value.clone())
    }
    let mut application = Application::new("ada");
    application.blacklist("x");
    assert_eq!(application.user(), "ada");
    let node = NodeQueue::new(NODE, 1);
    let all =
        [debug(&Allocator::new(1, 2)), debug(&application), debug(&Nodes::new()), debug(&node)];
    insta::assert_snapshot!(all.join("\n"));
}

#[cfg(feature = "rayon")]
#[test]
fn parallel_heartbeats_agree_with_a_loop_on_any_number_of_threads() {
    let nodes = cluster(200, 10);
    let scheduler = |issuer| {
        let allocator = Allocator::new(issuer, 1).with_selection(LEAST_LOADED);
        (allocator, asking([tasks(20 + issuer).in_rack("/r3", 5)]), Vec::new())
    };
    let expected: Vec<_> = (0..40)
        .map(scheduler)
        .map(|(mut allocator, mut application, _)| beat(&mut allocator, &mut application, &nodes))
        .collect();
    assert_eq!(expected[39].len(), 59);
    for threads in [1, 2, 7] {
        let mut schedulers: Vec<_> = (0..40).map(scheduler).collect();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| opportunistic::par_heartbeat(&mut schedulers, &nodes, Time::ZERO));
        assert!(schedulers.iter().map(|(_, _, containers)| containers).eq(&expected));
    }
}
