//! A cluster beside the leaf crates' own views and schemas.

use std::collections::BTreeMap;

use allotter::node::NodeStatus;
use allotter::opportunistic::{Allocator, Application, Ask, AskKey};
use allotter::resource_types::{Dialect, Unit};
use allotter::{Cluster, JobId, NodeId, NodeSpec, Request, Resource, Schema};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::fixtures::{cluster, place, request, seeded, size};

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_strict_ask_reaches_its_host_however_nodes_have_come_and_gone(changes in vec((0..6_u8, 0..5_u8), 0..40)) {
        let (mut cluster, mut allocator, mut placed) = (cluster([]), Allocator::new(0, 1), Vec::new());
        for (host, change) in changes {
            let host = format!("h{host}");
            match (cluster.find_node(&host).map(allotter::node::Node::id), change) {
                (None, _) => drop(cluster.add_node(NodeSpec::new(&host, size(4, 0)).with_queue_limit(1)).unwrap()),
                (Some(node), 0 | 1) => cluster.retire_node(node).unwrap(),
                (Some(node), 2) => cluster.drain_node(node).unwrap(),
                (Some(node), _) => cluster.restore_node(node).unwrap(),
            }
            let open = cluster.nodes().filter(|node| node.status() == NodeStatus::Open);
            let open: BTreeMap<_, _> = open.map(|node| (node.id(), node.spec().host().to_owned())).collect();
            prop_assert_eq!(cluster.view().len(), open.len());
            for (node, host) in open {
                let mut application = Application::new("ada");
                application.ask(Ask::new(AskKey::default(), size(1, 0), 1).on_host(host, 1).strict());
                allocator.heartbeat(&mut application, &cluster.view(), cluster.now(), &mut placed);
                prop_assert_eq!(placed.iter().map(allotter::opportunistic::Container::node).collect::<Vec<_>>(), [node]);
            }
        }
    }
}

#[test]
fn the_view_has_each_nodes_load() {
    let mut cluster = cluster([size(4, 0), size(4, 0)]);
    for id in 1..=3 {
        cluster.enqueue(request(id, 2, 0), NodeId::new(1)).unwrap();
    }
    assert!(
        cluster.view().iter().map(|node| (node.queue_len(), node.load())).eq([(0, 0), (1, 17)])
    );
}

#[test]
fn a_third_type_of_anything_else_is_never_taken_for_devices() {
    let refusals = [
        ("disk", Unit::Mebi, "disk=4000Mi"),
        ("disk", Unit::Milli, "disk=4"),
        ("gpu", Unit::One, "gpu=8"),
    ]
    .map(|(name, unit, text)| {
        let schema = Schema::default().with(name, unit).unwrap();
        let spec = NodeSpec::new("a", schema.parse(text, Dialect::Kubernetes).unwrap());
        let mut cluster = Cluster::new(schema);
        let refusal = cluster.add_node(spec.clone()).unwrap_err();
        let node = cluster.add_node(NodeSpec::new("a", Resource::new(1024, 1))).unwrap();
        assert_eq!(cluster.update_node(node, spec), Err(refusal.clone().into()));
        refusal.to_string()
    });
    insta::assert_snapshot!(refusals.join("\n"));
}

#[test]
fn devices_of_another_name_are_known_by_their_model() {
    let mut cluster = Cluster::new(Schema::default().with("tpu", Unit::Milli).unwrap());
    let node = cluster.add_node(NodeSpec::new("a", size(4, 2000)).with_model("v5")).unwrap();
    assert_eq!(cluster.node(node).unwrap().spec().devices().len(), 2);
}

#[test]
fn a_later_type_is_a_plain_amount() {
    let schema = allotter::schema().with("disk", Unit::Mebi).unwrap();
    let disk = |text| schema.parse(text, Dialect::Kubernetes).unwrap();
    let mut cluster = Cluster::new(schema.clone());
    cluster.add_node(NodeSpec::new("a", disk("disk=4000Mi"))).unwrap();
    let mut starts =
        |id| place(&mut cluster, &Request::new(JobId::new(id), disk("disk=1300Mi"))).is_ok();
    assert_eq!([1, 2, 3, 4].map(&mut starts), [true, true, true, false]);
}

#[cfg(feature = "serde")]
#[test]
fn a_cluster_that_was_stored_with_such_a_schema_still_opens() {
    let mut stored = serde_json::to_value(cluster([size(4, 2000)])).unwrap();
    stored["schema"][2] = serde_json::json!({ "name": "disk", "unit": "mebi" });
    let mut opened: Cluster = serde_json::from_value(stored).unwrap();
    assert_eq!(opened.capacity(), &size(4, 2000));
    opened.update_node(NodeId::new(0), NodeSpec::new("renamed", size(8, 2000))).unwrap();
}
