//! The serde forms of the values that travel.

use opportunistic::{
    Allocator, Ask, Class, Container, ContainerState, Locality, NodeSpec, Nodes, Selection,
    WaitReason,
};
use serde_json::{from_value, json, to_value};

use crate::{NODE, TASK, asking, beat, tasks};

#[test]
fn a_heartbeats_inputs_and_outputs_survive() {
    let node: NodeSpec = from_value(json!({"host": "a", "capacity": [8192, 4]})).unwrap();
    assert_eq!(node, NodeSpec::new("a", NODE));

    let ask = tasks(2).on_host("a", 1).in_rack("/r0", 2).strict();
    let saved = json!({
        "key": {"priority": 1, "request_id": 0}, "size": [1024, 1], "count": 2,
        "places": {"partition": "", "hosts": [["a", 1]], "racks": [["/r0", 2]], "strict": true},
    });
    assert_eq!(to_value(&ask).unwrap(), saved);
    let loaded: Ask = from_value(saved).unwrap();
    assert_eq!((&loaded, loaded.count(), loaded.size()), (&ask, 2, &TASK));

    let mut allocator = Allocator::new(0, 0);
    #[cfg(feature = "tokens")]
    {
        allocator = allocator.with_tokens(crate::tokens::keys(), opportunistic::Span::MINUTE);
    }
    let placed = beat(&mut allocator, &mut asking([ask]), &Nodes::from_iter([node]));
    let saved = to_value(&placed).unwrap();
    assert_eq!(saved[0]["locality"], "host");
    assert_eq!(from_value::<Vec<Container>>(saved).unwrap(), placed);
}

#[test]
fn a_container_keeps_its_token_whether_or_not_the_build_can_sign() {
    let stored = json!({
        "id": {"issuer": 3, "sequence": 7}, "node": 0, "key": {"priority": 1, "request_id": 0},
        "asked": [1000, 1], "size": [1024, 1], "locality": "any", "token": [1, 2, 3],
    });
    let container: Container = from_value(stored.clone()).unwrap();
    assert_eq!(to_value(&container).unwrap(), stored);
    assert!(format!("{container:?}").contains("Token(3 bytes)"));
}

#[test]
fn choices_and_states_keep_their_stored_form() {
    use WaitReason::{
        Blacklisted, Capped, HostsUsed, New, NoLocalNodes, NoNodes, QueuesFull, TooLarge,
    };

    let stored = json!([
        {"host": "a", "capacity": [8192, 4], "rack": "/r0", "partition": "gpu", "queue_limit": 3},
        ["host", "rack", "any"],
        ["even", "random", {"least_loaded": {"samples": 2}}],
        [{"waiting": "guaranteed"}, {"running": "opportunistic"}, "evicted"],
        ["new", "no_nodes", "no_local_nodes", "blacklisted"],
        ["too_large", "queues_full", "hosts_used", "capped"],
    ]);
    let values = (
        NodeSpec::new("a", NODE).in_rack("/r0").in_partition("gpu").with_queue_limit(3),
        Locality::ALL,
        [Selection::Even, Selection::Random, Selection::LeastLoaded { samples: 2 }],
        [
            ContainerState::Waiting(Class::Guaranteed),
            ContainerState::Running(Class::Opportunistic),
            ContainerState::Evicted,
        ],
        [New, NoNodes, NoLocalNodes, Blacklisted],
        [TooLarge, QueuesFull, HostsUsed, Capped],
    );
    assert_eq!(to_value(&values).unwrap(), stored);
    assert_eq!(values, from_value(stored).unwrap());
}
