//! What waiting pods say, and how seldom that is written.

use super::*;

#[test]
fn a_condition_names_what_is_in_the_way_and_the_start() {
    let mut world = World::with(&["a"], Policy::Easy, Files::default());
    world.pod("running", &gpus(3, "time-limit=2h"));
    world.pod("head", &gpus(4, "time-limit=1h"));
    world.pod("long", &gpus(1, "time-limit=3h"));
    world.pod("huge", &gpus(5, ""));
    insta::assert_snapshot!(world.conditions());
}

#[test]
fn a_cordon_rewrites_only_the_conditions_whose_cause_it_changes() {
    let mut world = World::new(&["a", "b", "c"], None);
    world.pod("resident", &json!({"spec": {"nodeName": "a", "containers": [container("8")]}}));
    world.pod(
        "pinned",
        &json!({"spec": {"nodeSelector": {"host": "a"}, "containers": [container("1")]}}),
    );
    for number in 0..100 {
        world.pod(&number.to_string(), &cpus("9"));
    }
    assert_eq!(world.pass().len(), 101);
    world.wait(600);
    world.node("a", &json!({"spec": {"unschedulable": true}}));
    let written = world.pass();
    assert!(
        written.len() == 1 && written[0].starts_with("pinned: no node is eligible"),
        "{written:?}"
    );
    world.wait(600);
    assert_eq!(world.pass(), NOTHING);
}

#[test]
fn the_next_leader_rewrites_nothing_and_evicts_nobody_more() {
    let mut world = World::with(&["a", "b"], Policy::Easy, Files::default());
    for name in ["x", "y"] {
        world.pod(name, &gpus(4, "class=opportunistic"));
    }
    world.pass();
    world.pod("urgent", &gpus(4, "time-limit=1h"));
    world.pod("huge", &gpus(5, ""));
    assert_eq!(world.moves(), ["evict y"]);

    world.change_leader();
    assert_eq!(world.pass(), NOTHING);
}

#[test]
fn a_pod_behind_a_booking_is_unschedulable_unless_it_is_a_limit_that_is_booked() {
    for (tenants, reason) in
        [("", "Unschedulable"), ("tenant = [{ name = 'ns', limit.gpu = 4 }]", "Waiting")]
    {
        let nodes: &[&str] = if tenants.is_empty() { &["a"] } else { &["a", "b"] };
        let mut world = World::with(nodes, Policy::Easy, files("", tenants));
        for (name, size) in [("running", 1), ("head", 4), ("small", 1)] {
            world.pod(name, &gpus(size, ""));
        }
        assert_eq!(world.moves(), ["running -> a"]);
        assert_eq!(condition(&world.pods["small"], "PodScheduled")["reason"], reason);
        world.node("c", &json!({}));
        world.node("d", &json!({}));
        world.pass();
        assert_eq!(world.node_of("small").is_some(), reason == "Unschedulable");
    }
}
