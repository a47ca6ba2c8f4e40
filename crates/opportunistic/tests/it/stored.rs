//! The serde forms of the values that travel.

use std::fmt::Debug;

use opportunistic::late_binding::{OfferId, ToBinder, ToNode};
use opportunistic::{
    Allocator, AskKey, Class, Container, ContainerId, ContainerState, LoadReport, Locality,
    NodeSpec, Nodes, Resource, Selection, Span, Time, WaitReason,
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
        allocator = allocator.with_tokens(crate::tokens::keys(), Span::MINUTE);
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

#[test]
fn reports_and_late_binding_messages_keep_their_form() {
    let report = LoadReport::new(Time::from_millis(5), 1, 9).with_load(3);
    assert_stored(
        r#"{"taken":5,"queue_len":1,"load":3,"arrivals":9,"wait":[1000,60000]}"#,
        &report.with_wait(Span::SECOND, Span::MINUTE),
    );
    assert_stored(r#"{"shortest_wait":{"samples":2}}"#, &Selection::ShortestWait { samples: 2 });

    let container = ContainerId::new(3, 7);
    let offer = OfferId::new(container, 1);
    let messages = (
        [ToNode::Bind(offer, 4), ToNode::Cancel(container), ToNode::Acknowledge(offer)],
        [ToBinder::Offer(offer), ToBinder::Running(offer), ToBinder::Finished(offer, 4)],
        [ToBinder::Stopped(offer), ToBinder::Refused(container)],
    );
    let expected = r#"[[{"bind":[O,4]},{"cancel":C},{"acknowledge":O}],[{"offer":O},{"running":O},{"finished":[O,4]}],[{"stopped":O},{"refused":C}]]"#
        .replace('O', r#"{"container":C,"serial":1}"#)
        .replace('C', r#"{"issuer":3,"sequence":7}"#);
    assert_stored(&expected, &messages);

    let offer_text = r#"{"container":{"issuer":3,"sequence":7},"serial":1}"#;
    let expected = r#"[{"kill":O},{"failed":[O,4]}]"#.replace('O', offer_text);
    assert_stored(&expected, &(ToNode::Kill(offer), ToBinder::Failed(offer, 4)));
}
