//! Gangs, from their first pod to their last.

use super::*;

const PAIR: &str = "gang=g gang-size=2";

#[test]
fn a_gang_starts_whole_and_evicts_nobody_until_it_can() {
    let mut world = World::new(&["a", "b"], None);
    world.pod("spot", &gpus(4, "class=opportunistic"));
    world.pod("small", &gpus(1, "gang=g gang-size=3"));
    assert_eq!(world.pass(), ["spot -> a", "small: its gang \"g\" has fewer than 3 pods ready"]);
    world.pod("large-1", &gpus(4, "gang=g gang-size=3"));
    world.pod("large-2", &gpus(4, "gang=g gang-size=3"));
    assert_eq!(world.moves(), NOTHING);
    insta::assert_snapshot!(world.conditions());

    world.node("c", &json!({"status": {"allocatable": {"nvidia.com/gpu": "1"}}}));
    assert_eq!(world.moves(), ["evict spot"]);
    world.delete("spot");
    let mut nodes: Vec<_> = world.moves().iter().map(|line| line.replace(['1', '2'], "")).collect();
    nodes.sort();
    assert_eq!(nodes, ["large- -> a", "large- -> b", "small -> c"]);
}

#[test]
fn under_easy_a_gang_starts_although_small_pods_keep_coming() {
    let mut world = World::with(&["a", "b"], Policy::Easy, Files::default());
    for number in 0..8 {
        world.pod(&number.to_string(), &gpus(1, ""));
    }
    world.pass();
    world.pod("x", &gpus(4, PAIR));
    world.pod("y", &gpus(4, PAIR));
    let mut binds = Vec::new();
    for number in 0..8 {
        world.pod(&format!("late-{number}"), &gpus(1, ""));
        world.delete(&number.to_string());
        world.wait(60);
        binds.extend(world.moves());
    }
    assert_eq!(binds, ["x -> a", "y -> b"]);
}

#[test]
fn a_failed_rank_is_replaced_after_another_has_succeeded() {
    let mut world = World::new(&["a", "b"], None);
    world.pod("0", &gpus(4, PAIR));
    world.pod("1", &gpus(4, PAIR));
    world.pass();
    world.pod("0", &json!({"status": {"phase": "Succeeded"}}));
    world.pod("1", &json!({"status": {"phase": "Failed"}}));
    world.pod("1-again", &gpus(4, PAIR));
    assert_eq!(world.moves(), ["1-again -> a"]);

    // The next run of the same name starts whole again.
    world.pod("1-again", &json!({"status": {"phase": "Succeeded"}}));
    world.pod("next", &gpus(4, PAIR));
    assert_eq!(world.moves(), NOTHING);
}

#[test]
fn an_evicted_gang_goes_whole_and_comes_back_whole() {
    let mut world = World::new(&["a", "b"], None);
    let member = gpus(4, &format!("{PAIR} class=opportunistic"));
    world.pod("x", &member);
    world.pod("y", &member);
    world.pass();
    world.pod("urgent", &gpus(1, ""));
    assert_eq!(world.moves(), ["evict x", "evict y"]);
    world.delete("y");
    world.pod("y-again", &member);
    assert_eq!(world.moves(), ["urgent -> b"]);
    world.delete("x");
    world.pod("x-again", &member);
    assert_eq!(world.moves(), NOTHING);
    world.delete("urgent");
    assert_eq!(world.moves(), ["y-again -> a", "x-again -> b"]);
}

/// A borrowing gang on both nodes, whose dry runs have been asked for.
fn about_to_be_evicted() -> World {
    let mut world = World::new(&["a", "b"], None);
    for name in ["x", "y"] {
        world.pod(name, &gpus(4, &format!("{PAIR} class=opportunistic")));
    }
    world.pass();
    world.pod("urgent", &gpus(1, ""));
    world.scheduler.pass(world.now);
    world
}

#[test]
fn a_victim_that_succeeds_holds_up_no_eviction() {
    let mut world = about_to_be_evicted();
    world.pod("y", &json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(world.moves(), ["urgent -> b"]);
}

#[test]
fn a_gang_whose_evictions_are_all_refused_is_left_alone() {
    let mut world = about_to_be_evicted();
    while let Some(dry_run) = world.scheduler.poll_action() {
        world.serve(&dry_run, &Outcome::Done);
    }
    world.kept.extend(["x", "y"].map(str::to_owned));
    for _ in 0..3 {
        world.pass();
        world.wait(1);
    }
    world.delete("urgent");
    world.kept.clear();
    world.wait(60);
    assert_eq!(world.moves(), NOTHING);
}

#[test]
fn a_gang_with_a_denied_bind_can_still_be_evicted() {
    let mut world = World::new(&["a", "b"], None);
    for name in ["x", "y"] {
        world.pod(name, &gpus(4, &format!("{PAIR} class=opportunistic")));
    }
    world.scheduler.pass(world.now);
    let (first, denied) =
        (world.scheduler.poll_action().unwrap(), Outcome::Denied("policy".to_owned()));
    world.serve(&first, &Outcome::Done);
    world.answer(&denied);
    world.pod("urgent", &gpus(4, ""));
    world.answer(&denied);
    world.delete("x");
    world.wait(1);
    world.answer(&denied);
    world.wait(10);
    assert!(world.moves().iter().any(|line| line.starts_with("urgent -> ")));
}

#[test]
fn a_replacement_may_go_to_a_node_that_is_overfull_in_another_type() {
    let mut world = World::new(&["a"], None);
    for name in ["x", "y"] {
        world.pod(name, &gpus(2, "class=opportunistic"));
    }
    world.pod("rank-0", &gpus(0, PAIR));
    world.pod("rank-1", &gpus(0, PAIR));
    world.pass();
    world.node("a", &json!({"status": {"allocatable": {"nvidia.com/gpu": "3"}}}));
    world.delete("rank-1");
    world.pod("rank-2", &gpus(0, PAIR));
    assert_eq!(world.moves(), ["rank-2 -> a"]);
}

#[test]
fn a_replacement_is_not_left_behind_by_its_evicted_gang() {
    let mut world = World::new(&["a", "b"], None);
    let member = gpus(2, "gang=g gang-size=3 class=opportunistic");
    for name in ["x", "y", "z"] {
        world.pod(name, &member);
    }
    world.pass();
    world.delete("z");
    world.pod("z-again", &member);
    world.scheduler.pass(world.now);
    world.pod("first", &gpus(4, ""));
    world.pod("second", &gpus(3, ""));
    assert!(world.moves().iter().all(|line| !line.starts_with("z-again")));
}
