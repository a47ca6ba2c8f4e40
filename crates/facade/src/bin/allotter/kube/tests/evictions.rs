//! Who is evicted, and who is not.

use super::*;

/// Eight borrowers of one GPU each, and an owner of two, when the reservation has just opened.
fn borrowed() -> World {
    let mut world = World::new(&["a", "b"], Some(NIGHTLY));
    for index in 0..8 {
        world.pod(&format!("spot-{index}"), &gpus(1, "class=opportunistic"));
    }
    world.pod("owner", &gpus(2, "reservation=nightly time-limit=1h"));
    let closed =
        "owner: its reservation is not open; it is expected to start at 2027-03-01 22:00 UTC";
    assert_eq!(world.pass()[8], closed);
    world.wait(3600);
    world
}

const PROMISED: &str = "owner: it will run on b once opportunistic pods have left";

#[test]
fn an_owner_evicts_no_more_than_it_needs_whatever_else_changes() {
    let mut world = borrowed();
    assert_eq!(world.pass(), ["evict spot-6", "evict spot-7", PROMISED]);
    assert_eq!(world.events[8], "spot-6: Preempted: evicted from b to make room for ns/owner");
    world.delete("spot-7");
    world.node("a", &json!({"metadata": {"labels": {"new": "label"}}}));
    world.pod("late", &gpus(1, "class=opportunistic"));
    assert_eq!(world.moves(), NOTHING);
    world.delete("spot-6");
    assert_eq!(world.pass(), ["owner -> b"]);
    assert_eq!(world.events[10], "owner: Scheduled: bound ns/owner to b");
}

#[test]
fn a_borrower_that_cannot_be_evicted_is_passed_over() {
    let mut world = borrowed();
    world.kept.insert("spot-7".to_owned());
    assert_eq!(world.moves(), ["evict spot-5", "evict spot-6"]);
}

#[test]
fn nobody_is_evicted_unless_all_can_be() {
    let mut world = World::new(&["a"], None);
    world.pod("kept", &gpus(2, "class=opportunistic"));
    world.pod("neighbour", &gpus(2, "class=opportunistic"));
    world.kept.insert("kept".to_owned());
    world.pass();
    world.pod("urgent", &gpus(4, ""));
    for _ in 0..10 {
        assert_eq!(world.moves(), NOTHING);
        world.wait(7);
    }
    world.kept.clear();
    world.wait(10);
    assert_eq!(world.moves(), ["evict kept", "evict neighbour"]);
}

#[test]
fn victims_are_counted_against_a_budget_that_they_share() {
    let mut world = World::new(&["a"], None);
    let budget = |allowed: u32| {
        let metadata = json!({"namespace": "ns", "uid": "budget"});
        json!({"metadata": metadata, "spec": {"selector": {}}, "status": {"disruptionsAllowed": allowed}})
    };
    world.put::<BudgetObject>(budget(1));
    for name in ["x", "y"] {
        world.pod(name, &gpus(2, "class=opportunistic"));
        world.pass();
        world.pod(name, &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    }
    world.pod("urgent", &gpus(4, ""));
    assert_eq!(world.moves(), NOTHING);
    world.put::<BudgetObject>(budget(2));
    world.wait(11);
    assert_eq!(world.moves(), ["evict x", "evict y"]);
}

#[test]
fn a_borrower_that_is_leaving_anyway_saves_an_eviction() {
    let mut world = borrowed();
    world.terminate("spot-0");
    assert_eq!(world.pass(), ["evict spot-3", &PROMISED.replace("on b", "on a")]);
}

#[test]
fn a_pod_that_waits_for_a_slow_victim_takes_other_room() {
    let mut world = World::new(&["a", "b"], None);
    world.pod("other", &gpus(4, ""));
    world.pod("slow", &gpus(4, "class=opportunistic"));
    world.pass();
    world.pod("urgent", &gpus(4, ""));
    assert_eq!(world.moves(), ["evict slow"]);
    world.delete("other");
    assert_eq!(world.moves(), ["urgent -> a"]);
}

#[test]
fn a_victim_that_never_leaves_is_given_up() {
    let mut world = World::new(&["a", "b"], None);
    world.pod("old", &gpus(4, "class=opportunistic"));
    world.pod("stuck", &gpus(4, "class=opportunistic"));
    world.pass();
    world.pod("urgent", &gpus(4, ""));
    assert_eq!(world.moves(), ["evict stuck"]);
    world.wait(60);
    assert_eq!(world.moves(), NOTHING);
    world.wait(60);
    assert_eq!(world.moves(), ["evict old"]);
}

#[test]
fn a_pod_that_never_preempts_waits() {
    let mut world = World::new(&["a"], None);
    world.pod("spot", &gpus(4, "class=opportunistic"));
    world.pass();
    world.pod("polite", &gpus(4, ""));
    world.pod("polite", &json!({"spec": {"preemptionPolicy": "Never"}}));
    assert_eq!(world.moves(), NOTHING);
    world.delete("spot");
    assert_eq!(world.moves(), ["polite -> a"]);
}

#[test]
fn a_victim_stays_if_its_preemptor_finds_room_before_the_eviction() {
    let mut world = World::new(&["a"], None);
    world.pod("other", &gpus(2, ""));
    world.pod("x", &gpus(1, "class=opportunistic"));
    world.pod("y", &gpus(1, "class=opportunistic"));
    world.pass();
    world.pod("urgent", &gpus(2, ""));
    world.scheduler.pass(world.now);
    world.delete("other");
    assert_eq!(world.moves(), ["urgent -> a"]);
}

#[test]
fn a_budget_over_many_pods_holds_up_no_bind() {
    let names: Vec<_> = (0..50).map(|number| number.to_string()).collect();
    let mut world = World::new(&names.iter().map(String::as_str).collect::<Vec<_>>(), None);
    let budget = json!({"metadata": {"namespace": "ns"}, "spec": {"selector": {}}, "status": {"disruptionsAllowed": 1}});
    world.put::<BudgetObject>(budget);
    for (number, node) in names.iter().chain(&names).enumerate() {
        let name = format!("spot-{number}");
        world.pod(&name, &gpus(2, "class=opportunistic"));
        world.pod(&name, &json!({"spec": {"nodeName": node}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    }
    world.pod("urgent", &gpus(4, ""));
    world.pod("small", &cpus("1"));
    world.scheduler.pass(world.now);
    assert_eq!(world.scheduler.poll_action().unwrap().subject, "ns/small");
    assert_eq!(world.moves(), NOTHING);
}

#[test]
fn a_preemptor_keeps_its_room_from_a_booking_whatever_else_leaves_its_node() {
    for marks in ["", "gang=g gang-size=2"] {
        let mut world = World::with(
            &["a", "b"],
            Policy::Easy,
            files("", "preempt = ['reclaim', 'global-priority']"),
        );
        let urgent = |priority| with(gpus(4, ""), &json!({"spec": {"priority": priority}}));
        world.pod("low/x", &gpus(2, marks));
        world.pod("low/y", &gpus(2, marks));
        world.pod("low/bystander", &cpus("1"));
        world.pass();
        world.pod("high/first", &urgent(9));
        world.pass();
        world.wait(600);
        world.pod("high/second", &urgent(5));
        assert_eq!(world.moves().len(), 2);
        for name in ["third/0", "third/1"] {
            world.pod(name, &gpus(4, "gang=t gang-size=2"));
        }
        for name in ["low/bystander", "low/y", "low/x"] {
            assert_eq!(world.moves(), NOTHING);
            world.delete(name);
        }
        assert_eq!(world.moves(), ["high/second -> a"]);
    }
}
