//! Placing, preempting and refusing.

use allotter::cluster::{Event, Start, StopCause};
use allotter::placement::Site;
use allotter::{Class, GPU, JobId, NodeId, NodeSpec, Placement, Resource, Span, Time};

use crate::fixtures::{assert_empty, cluster, events, hour, place, refusal, request, size};

const FIRST: NodeId = NodeId::new(0);

#[test]
fn slivers_on_two_cards_do_not_add_up() {
    let mut cluster = cluster([size(8, 2000)]);
    for id in [1, 2] {
        place(&mut cluster, &request(id, 1, 600)).unwrap();
    }
    assert_eq!(
        refusal(&cluster, &request(3, 1, 800)),
        "cannot start yet: what it needs is not found together on enough nodes or devices"
    );
}

#[test]
fn sixteen_cards_take_eighty_asks_of_018() {
    let mut cluster = cluster([size(64, 8000), size(64, 8000)]);
    assert_eq!((0..81).filter(|&id| place(&mut cluster, &request(id, 1, 180)).is_ok()).count(), 80);
}

#[test]
fn shares_fill_a_card_exactly() {
    let mut cluster = cluster([size(8, 1000)]);
    for share in [500, 300, 200] {
        place(&mut cluster, &request(share, 1, share)).unwrap();
    }
    assert_eq!(cluster.free().get(GPU), 0);
    for share in [500, 300, 200] {
        cluster.release(JobId::new(share)).unwrap();
    }
    assert_eq!(cluster.free().get(GPU), 1000);
}

#[test]
fn a_failed_card_stays_out_of_use() {
    let mut cluster = cluster([size(8, 2000)]);
    place(&mut cluster, &request(1, 1, 1000)).unwrap();
    cluster.fail_device(FIRST, 0).unwrap();
    assert!(matches!(
        events(&mut cluster)[..],
        [Event::Stop { cause: StopCause::DeviceFailed { node: FIRST, device: 0, .. }, .. }]
    ));
    place(&mut cluster, &request(2, 1, 1000)).unwrap();
    assert_eq!(cluster.job(JobId::new(2)).unwrap().sites()[0].devices(), [1]);

    assert_eq!(cluster.release(JobId::new(1)).unwrap().sites()[0].devices(), [0]);
    assert_eq!(
        refusal(&cluster, &request(3, 1, 1)),
        "cannot start yet: even the best node is short of gpu: 0.001 asked, 0 available"
    );
    assert!(cluster.node(FIRST).unwrap().failed_devices().eq([0]));
    cluster.restore_device(FIRST, 0).unwrap();
    assert_eq!(cluster.node(FIRST).unwrap().failed_devices().count(), 0);
    assert_eq!(place(&mut cluster, &request(3, 1, 1000)), Ok(Start::Now));
}

#[test]
fn nothing_is_evicted_unless_that_makes_room() {
    let mut cluster = cluster([size(4, 0)]);
    place(&mut cluster, &request(1, 2, 0).with_time_limit(Span::HOUR)).unwrap();
    place(&mut cluster, &request(2, 2, 0).with_class(Class::Opportunistic)).unwrap();
    assert_eq!(
        refusal(&cluster, &request(3, 3, 0)),
        "cannot start before hour 1: even the best node is short of cpu: 3 asked, 2 available"
    );
    assert_eq!(events(&mut cluster), []);
}

#[test]
fn a_victim_keeps_its_room_until_it_is_released() {
    let mut cluster = cluster([size(11, 0)]);
    for id in 1..=11 {
        place(&mut cluster, &request(id, 1, 0).with_class(Class::Opportunistic)).unwrap();
    }
    let proposal = cluster.propose(&request(20, 1, 0), &mut Placement::best_fit()).unwrap();
    assert_eq!(proposal.victims(), [JobId::new(11)]);
    assert_eq!(cluster.commit(proposal), Ok(Start::AfterVictims));
    assert_eq!(cluster.job(JobId::new(20)).unwrap().started(), None);

    cluster.advance(hour(1)).unwrap();
    cluster.release(JobId::new(11)).unwrap();
    assert_eq!(cluster.job(JobId::new(20)).unwrap().started(), Some(hour(1)));
    insta::assert_snapshot!(format!("{:?}", events(&mut cluster)), @"[Stop { job: JobId(11), cause: Preempted { by: JobId(20) } }, Started { job: JobId(20) }]");
}

#[test]
fn victims_are_chosen_by_their_devices() {
    let mut cluster = cluster([size(8, 2000)]);
    let sites =
        [(1, 0, Class::Opportunistic), (2, 1, Class::Guaranteed), (3, 1, Class::Opportunistic)];
    for (id, card, class) in sites {
        cluster
            .adopt(request(id, 1, 500).with_class(class), [Site::new(FIRST, [card])], Time::ZERO)
            .unwrap();
    }
    // Job 3 is newer, but its card stays half taken.
    let proposal = cluster.propose(&request(4, 1, 1000), &mut Placement::best_fit()).unwrap();
    assert_eq!(
        (proposal.victims(), proposal.sites()[0].devices()),
        (&[JobId::new(1)][..], &[0][..])
    );
}

#[test]
fn a_gang_starts_whole_or_not_at_all() {
    let mut cluster = cluster([size(4, 0), size(4, 0)]);
    place(&mut cluster, &request(1, 2, 0)).unwrap();
    assert_eq!(
        refusal(&cluster, &request(2, 2, 0).with_gang(4)),
        "cannot start yet: the cluster is short of cpu: 8 asked, 6 available"
    );
    let nodes = |request| {
        let proposal = cluster.propose(&request, &mut Placement::first_fit()).unwrap();
        proposal.sites().iter().map(|site| site.node().index()).collect::<Vec<_>>()
    };
    assert_eq!(nodes(request(2, 1, 0).with_gang(3)), [0, 0, 1]);
    assert_eq!(nodes(request(2, 1, 0).with_gang_apart(2)), [0, 1]);
    assert_eq!(nodes(request(2, 3, 0).with_preferred([FIRST].into())), [1]);
    assert_eq!(
        nodes(request(2, 1, 0).with_preferred([NodeId::new(1), NodeId::new(9)].into())),
        [1]
    );
}

#[test]
fn a_stale_proposal_is_refused() {
    let mut cluster = cluster([size(4, 0)]);
    let [first, second] =
        [1, 2].map(|id| cluster.propose(&request(id, 3, 0), &mut Placement::spread()).unwrap());
    cluster.commit(first.clone()).unwrap();
    assert_eq!(
        cluster.commit(second).unwrap_err().to_string(),
        "cannot start yet: node 0 has no room for it"
    );
    assert_eq!(
        cluster.commit(first).unwrap_err().to_string(),
        "can never start: there is already a job 1"
    );
}

#[test]
fn a_node_queue_starts_containers_as_room_appears() {
    let mut cluster = cluster([]);
    cluster.add_node(NodeSpec::new("n", size(2, 1000)).with_queue_limit(1)).unwrap();
    cluster.enqueue(request(1, 1, 600), FIRST).unwrap();
    cluster.enqueue(request(2, 1, 600), FIRST).unwrap();
    assert_eq!(
        cluster.enqueue(request(3, 1, 0), FIRST).unwrap_err().to_string(),
        "cannot start yet: the queue of node 0 is full"
    );
    assert_eq!(events(&mut cluster).len(), 1);
    cluster.release(JobId::new(1)).unwrap();
    assert_eq!(cluster.job(JobId::new(2)).unwrap().sites()[0].devices(), [0]);
    cluster.release(JobId::new(2)).unwrap();
    assert_empty(&cluster);
}

#[test]
fn what_can_never_start_is_told_so() {
    let cluster = cluster([size(4, 2000), size(8, 0)]);
    let requests = [
        request(1, 9, 0),
        request(1, 8, 1000),
        request(1, 4, 0).with_gang(4),
        request(1, 1, 0).with_gang_apart(3),
        request(1, 1, 0).with_gang(0),
        request(1, 1, 1500),
        request(1, 1, 0).with_time_limit(Span::ZERO),
        request(1, 1, 0).with_eligible([].into()),
    ];
    insta::assert_snapshot!(requests.map(|request| refusal(&cluster, &request)).join("\n"));
}

#[test]
fn sites_must_match_the_request() {
    let mut cluster = cluster([size(4, 2000)]);
    let (pair, two_cards) = (request(1, 1, 0).with_gang(2), request(1, 1, 2000));
    let refusals = [
        cluster.adopt(pair.clone(), [Site::new(FIRST, [])], Time::ZERO),
        cluster.adopt(two_cards, [Site::new(FIRST, [1])], Time::ZERO),
        cluster.enqueue(pair, FIRST),
    ];
    insta::assert_snapshot!(refusals.map(|refusal| refusal.unwrap_err().to_string()).join("\n"), @r"
    can never start: its gang of 2 needs as many sites, not 1
    can never start: the site on node 0 has a device count of 1, not 2
    can never start: its gang of 2 needs as many sites, not 1
    ");
    assert_empty(&cluster);
}

#[test]
fn a_refusal_names_devices_without_a_schema() {
    assert_eq!(
        cluster([size(4, 2000)]).check(&request(1, 1, 3000)).unwrap_err().to_string(),
        "can never start: even the best node is short of gpu: 3000 asked, 2000 available"
    );
}

#[test]
fn bad_changes_to_nodes_are_explained() {
    let mut cluster = cluster([size(4, 1000)]);
    place(&mut cluster, &request(1, 1, 0)).unwrap();
    cluster.advance(hour(1)).unwrap();
    let messages = [
        cluster.add_node(NodeSpec::new("n0", size(1, 0))).unwrap_err().to_string(),
        cluster.add_node(NodeSpec::new("half", size(1, 500))).unwrap_err().to_string(),
        cluster
            .add_node(NodeSpec::new("huge", Resource::new(u64::MAX, 1)))
            .unwrap_err()
            .to_string(),
        cluster.remove_node(FIRST).unwrap_err().to_string(),
        cluster.drain_node(NodeId::new(7)).unwrap_err().to_string(),
        cluster.fail_device(FIRST, 1).unwrap_err().to_string(),
        cluster.release(JobId::new(2)).unwrap_err().to_string(),
        cluster.advance(Time::ZERO).unwrap_err().to_string(),
    ];
    insta::assert_snapshot!(messages.join("\n"));
}
