//! The serde forms of the values that travel.

use std::fmt::Debug;

use opportunistic::{
    Allocator, AskKey, Class, Container, ContainerId, ContainerState, Locality, NodeSpec, Nodes,
    Resource, Selection, WaitReason,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{from_value, json, to_value};

use crate::{NODE, TASK, asking, beat, tasks};

/// Checks that `sample`, which a release wrote, opens as `value`, and that `value` is written so.
#[track_caller]
fn assert_stored<T: Serialize + DeserializeOwned + PartialEq + Debug>(sample: &str, value: &T) {
    assert_eq!(&serde_json::from_str::<T>(sample).unwrap(), value);
    assert_eq!(serde_json::to_string(value).unwrap(), sample.trim_end());
}

#[test]
fn a_heartbeats_inputs_and_outputs_survive() {
    let node: NodeSpec = from_value(json!({"host": "a", "capacity": [8192, 4]})).unwrap();
    assert_eq!(node, NodeSpec::new("a", NODE));

    let ask = tasks(2).on_host("a", 1).in_rack("/r0", 2).strict();
    assert_stored(include_str!("released/ask.json"), &ask);
    assert_eq!((ask.count(), ask.size()), (2, &TASK));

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
    let sample = include_str!("released/container.json");
    let container: Container = serde_json::from_str(sample).unwrap();
    assert_eq!((container.id(), container.node().index()), (ContainerId::new(3, 7), 0));
    assert_eq!((container.key(), container.locality()), (AskKey::new(1, 0), Locality::Any));
    assert_eq!((container.asked(), container.size()), (&Resource::new(1000, 1), &TASK));
    assert!(format!("{container:?}").contains("Token(3 bytes)"));
    assert_stored(sample, &container);
}

#[test]
fn choices_and_states_keep_their_stored_form() {
    use WaitReason::{
        Blacklisted, Capped, HostsUsed, New, NoLocalNodes, NoNodes, QueuesFull, TooLarge,
    };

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
    assert_stored(include_str!("released/node-and-choices.json"), &values);
}
