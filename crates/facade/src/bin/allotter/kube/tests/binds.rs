//! The order of binds, and what comes of them.

use super::*;

#[test]
fn priority_goes_first_and_room_is_held_until_a_pod_is_gone() {
    let mut world = World::new(&["a"], None);
    world.pod("theirs", &cpus("8"));
    world.pod("theirs", &json!({"spec": {"nodeName": "a", "schedulerName": "other"}}));
    world.pod("low", &cpus("8"));
    world.pod("high", &json!({"spec": {"priority": 1, "containers": [container("8")]}}));
    let short = ": even the best node is short of cpu: 8 asked, 0 available";
    assert_eq!(world.pass(), [format!("high{short}"), format!("low{short}")]);
    world.pod("theirs", &json!({"metadata": {"deletionTimestamp": "2027-03-01T21:00:00Z"}}));
    assert_eq!(world.pass(), NOTHING);
    world.delete("theirs");
    assert_eq!(world.pass(), ["high -> a"]);
    world.pod("high", &json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(world.pass(), ["low -> a"]);
}

#[test]
fn a_bind_that_may_have_happened_keeps_its_room() {
    let mut world = World::new(&["a"], None);
    let lost = Outcome::Unknown(String::new());
    world.pod("first", &cpus("8"));
    assert_eq!(world.answer(&lost), ["first -> a"]);
    world.pod("second", &cpus("8"));
    assert_eq!(world.pass(), ["second: even the best node is short of cpu: 8 asked, 0 available"]);
    world.wait(1);
    let denied = world.answer(&Outcome::Denied("policy".to_owned()));
    assert_eq!(
        denied[..3],
        ["first -> a", "second -> a", "first: binding it to a was denied: policy"]
    );
    world.wait(1);
    assert_eq!(world.moves(), ["first -> a"]);
}

#[test]
fn a_list_removes_what_it_leaves_out() {
    let mut world = World::new(&["a"], None);
    world.pod("old", &cpus("8"));
    assert_eq!(world.pass(), ["old -> a"]);
    world.scheduler.watched.handle_pod(Change::Listing, world.now);
    world.pod("new", &cpus("8"));
    assert_eq!(world.pass(), NOTHING);
    world.scheduler.watched.handle_pod(Change::Listed, world.now);
    assert_eq!(world.pass(), ["new -> a"]);
}

#[test]
fn a_bind_that_is_unsent_is_taken_back_and_not_evicted() {
    let mut world = World::new(&["a"], None);
    world.pod("spot", &gpus(4, "class=opportunistic"));
    world.scheduler.pass(world.now);
    world.pod("urgent", &gpus(4, ""));
    assert_eq!(world.moves(), ["urgent -> a"]);
    world.delete("urgent");
    assert_eq!(world.moves(), ["spot -> a"]);
}

#[test]
fn a_bind_that_is_unsent_does_not_go_to_a_node_that_no_longer_suits() {
    let mut world = World::new(&["a", "b", "c"], None);
    world.pod("pod", &cpus("8"));
    world.scheduler.pass(world.now);
    world.node("a", &json!({"spec": {"unschedulable": true}}));
    assert_eq!(world.moves(), ["pod -> b"]);

    world.pod("late", &cpus("8"));
    world.scheduler.pass(world.now);
    world.pod("theirs", &json!({"spec": {"nodeName": "c", "schedulerName": "other", "containers": [container("1")]}}));
    assert_eq!(world.moves(), NOTHING);
}

#[test]
fn a_backlog_is_decided_a_little_ahead_of_its_binds() {
    let mut world = World::new(&["a", "b", "c", "d"], None);
    for number in 0..400 {
        world.pod(&number.to_string(), &cpus("1m"));
    }
    world.scheduler.pass(world.now);
    let decided: Vec<_> = std::iter::from_fn(|| world.scheduler.poll_action()).collect();
    assert_eq!(decided.len(), 128);
    assert_eq!(world.moves().len(), 400 - 128);
}
