//! What waiting pods say, and how seldom that is written.

use super::*;

#[test]
fn a_condition_names_what_is_in_the_way_and_the_start() {
    let mut world = World::with(&["a"], Policy::Easy, Rules::default());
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
    let mut world = World::with(&["a", "b"], Policy::Easy, Rules::default());
    for name in ["x", "y"] {
        world.pod(name, &gpus(4, "class=opportunistic"));
    }
    world.pass();
    world.pod("urgent", &gpus(4, "time-limit=1h"));
    world.pod("huge", &gpus(5, ""));
    assert_eq!(world.moves(), ["evict y"]);

    let mut next = World::with(&["a", "b"], Policy::Easy, Rules::default());
    for (name, pod) in &world.pods {
        next.pod(name, pod);
    }
    assert_eq!(next.pass(), NOTHING);
}
