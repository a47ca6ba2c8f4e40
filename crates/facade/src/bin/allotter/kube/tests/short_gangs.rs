//! A gang is whole or gone, and is one gang only with its own pods.

use super::*;

/// Ranks 0 to 2 of a gang run on nodes `a` to `c`, and a rival waits.
fn running(policy: Policy, tenants: &str) -> World {
    let mut world = World::with(&["a", "b", "c"], policy, files("", tenants));
    (0..3).for_each(|number| world.pod(&format!("rank-{number}"), &rank(START)));
    world.pass();
    world.wait(60);
    world.pod(
        "other/rival",
        &with(gpus(4, ""), &json!({"spec": {"priority": 9, "preemptionPolicy": "Never"}})),
    );
    assert_eq!(world.moves(), NOTHING);
    world
}

fn rank(created: Time) -> Value {
    with(gpus(4, "gang=g gang-size=3"), &json!({"metadata": {"creationTimestamp": show(created)}}))
}

/// A leader has been killed after the first bind of a gang, and a more urgent rival has come since.
fn half_bound(tenants: &str) -> World {
    let mut world = World::with(&["a", "b", "c"], Policy::Easy, files("", tenants));
    (0..3).for_each(|number| world.pod(&format!("rank-{number}"), &rank(START)));
    world.send(1);
    world.pod(
        "other/rival",
        &with(gpus(4, ""), &json!({"spec": {"priority": 9, "preemptionPolicy": "Never"}})),
    );
    world
}

#[test]
fn a_new_leader_finishes_a_half_bound_gang_before_anything_else() {
    for tenants in ["", "tenant = [{ name = 'ns', max_jobs = 1, limit.gpu = 12 }]"] {
        let mut world = half_bound(tenants);
        world.change_leader();
        assert_eq!(world.moves(), ["rank-1 -> b", "rank-2 -> c"], "{tenants}");
    }
}

#[test]
fn a_half_bound_gang_that_cannot_be_finished_is_evicted() {
    let mut world = half_bound("");
    world.remove_node("c");
    world.change_leader();
    assert_eq!(world.moves(), ["other/rival -> b"]);
    world.wait(11);
    assert_eq!(world.moves(), ["evict rank-0"]);
    assert!(
        world.events.last().unwrap().ends_with("since the rest of its gang cannot be placed"),
        "{:?}",
        world.events
    );
}

#[test]
fn a_gang_with_a_bind_that_is_always_denied_is_evicted() {
    let mut world = half_bound("");
    world.send(1);
    let mut evictions = Vec::new();
    for _ in 0..12 {
        world.scheduler.pass(world.now);
        while let Some(action) = world.scheduler.poll_action() {
            let is_bind = matches!(action.verb, Verb::Bind { .. });
            let line = world.serve(
                &action,
                &if is_bind { Outcome::Denied("policy".to_owned()) } else { Outcome::Done },
            );
            evictions.extend(line.filter(|line| line.starts_with("evict")));
            assert!(
                !is_bind || action.subject == "ns/rank-2" || !evictions.is_empty(),
                "{action:?}"
            );
        }
        world.wait(2);
    }
    assert_eq!(evictions, ["evict rank-0", "evict rank-1"]);
}

#[test]
fn a_failed_ranks_room_is_kept_for_its_replacement() {
    for policy in [Policy::Greedy, Policy::Easy] {
        let mut world = running(policy, "tenant = [{ name = 'ns', max_jobs = 1, limit.gpu = 12 }]");
        world.pod("rank-1", &json!({"status": {"phase": "Failed"}}));
        world.pass();
        world.wait(360);
        assert_eq!(world.moves(), NOTHING);
        world.pod("again", &rank(world.now));
        assert_eq!(world.moves(), ["again -> b"]);
    }
}

#[test]
fn the_room_of_a_rank_that_is_terminating_is_kept_too() {
    let mut world = running(Policy::Greedy, "preempt = []");
    world.pod("other/eager", &gpus(4, ""));
    world.terminate("rank-1");
    world.pass();
    world.pod("again", &rank(world.now));
    assert_eq!(world.moves(), NOTHING);
    world.delete("rank-1");
    assert_eq!(world.moves(), ["again -> b"]);
}

#[test]
fn a_vacancy_ends_with_its_gang_or_after_a_while_and_evicts_nobody() {
    let mut world = running(Policy::Greedy, "");
    world.delete("rank-1");
    world.pass();
    world.wait(11 * 60);
    assert_eq!(world.moves(), ["other/rival -> b"]);
    world.wait(3600);
    assert_eq!(world.moves(), NOTHING);

    let mut world = running(Policy::Greedy, "");
    for name in ["rank-0", "rank-1"] {
        world.delete(name);
        assert_eq!(world.moves(), NOTHING);
    }
    world.terminate("rank-2");
    assert_eq!(world.moves(), ["other/rival -> a"]);
}

#[test]
fn a_gang_that_loses_a_node_waits_for_another_and_then_goes() {
    for gets_node in [true, false] {
        let mut world = running(Policy::Easy, "");
        world.remove_node("b");
        world.delete("rank-1");
        world.pod("again", &rank(world.now));
        world.pass();
        world.wait(240);
        if gets_node {
            world.node("d", &json!({}));
        }
        assert_eq!(world.moves(), if gets_node { &["again -> d"][..] } else { &[] });
        world.wait(61);
        assert_eq!(
            world.moves(),
            if gets_node { &[][..] } else { &["evict rank-0", "evict rank-2"] }
        );
    }
}

#[test]
fn a_replacement_that_is_larger_than_its_vacancy_takes_its_turn() {
    let mut world = World::new(&["a", "b"], None);
    for name in ["x", "y"] {
        world.pod(name, &gpus(1, "gang=g gang-size=2"));
    }
    world.pass();
    world.delete("y");
    world.pod("larger", &gpus(4, "gang=g gang-size=2"));
    world.pod("rival", &with(gpus(4, ""), &json!({"spec": {"priority": 1}})));
    assert_eq!(world.moves(), ["rival -> b"]);
}

#[test]
fn gangs_from_one_template_are_apart_and_jobs_that_make_one_gang_are_not() {
    let job = |name| owned_by("batch/v1", "Job", name);
    let replica = |index: &str| json!({"metadata": {"labels": {"leaderworkerset.sigs.k8s.io/group-index": index}}});
    let cases = [
        ([job("wide-1"), job("wide-2")], false),
        ([replica("0"), replica("1")], false),
        (["one", "two"].map(|name| owned_by("kubeflow.org/v1", "PyTorchJob", name)), false),
        ([job("narrow-1"), job("narrow-2")], true),
        ([job("launcher"), owned_by("kubeflow.org/v2beta1", "MPIJob", "mpi")], true),
        (["one", "two"].map(|name| owned_by("apps/v1", "StatefulSet", name)), true),
    ];
    for (owners, are_one) in cases {
        let mut world = World::new(&["a"], None);
        for (name, width) in
            [("wide-1", 2), ("wide-2", 2), ("narrow-1", 1), ("narrow-2", 1), ("launcher", 1)]
        {
            let job =
                json!({"metadata": {"name": name, "uid": name}, "spec": {"parallelism": width}});
            world.put::<JobObject>(if name == "launcher" {
                with(job, &owned_by("kubeflow.org/v2beta1", "MPIJob", "mpi"))
            } else {
                job
            });
        }
        for (name, owner) in ["x", "y"].into_iter().zip(&owners) {
            world.pod(name, &with(gpus(1, "gang=g gang-size=2"), owner));
        }
        assert_eq!(world.moves().len(), if are_one { 2 } else { 0 }, "{owners:?}");
    }
}

#[test]
fn pods_beyond_a_gangs_size_are_victims_one_by_one() {
    let mut world = World::new(&["a", "b", "c", "d"], None);
    (0..4).for_each(|number| {
        world.pod(&number.to_string(), &gpus(4, "gang=g gang-size=2 class=opportunistic"));
    });
    assert_eq!(world.moves().len(), 4);
    world.pod("first", &gpus(4, ""));
    assert_eq!(world.moves(), ["evict 3"]);
    world.delete("3");
    world.pass();
    // The pod that is left could not go on alone.
    world.pod("second", &with(gpus(4, ""), &json!({"spec": {"nodeSelector": {"host": "a"}}})));
    assert_eq!(world.moves(), ["evict 0", "evict 1", "evict 2"]);
}

/// One of a gang of two, created now.
fn of_pair(world: &World, count: u32) -> Value {
    with(
        gpus(count, "gang=g gang-size=2"),
        &json!({"metadata": {"creationTimestamp": show(world.now)}}),
    )
}

/// Pods of a gang of two, with these numbers of GPUs, have been there for an hour.
fn pair(nodes: &[&str], pods: &[(&str, u32)]) -> World {
    let mut world =
        World::with(nodes, Policy::Easy, files("", "preempt = ['reclaim', 'global-priority']"));
    for &(name, count) in pods {
        world.pod(name, &of_pair(&world, count));
    }
    world.pass();
    world.wait(3600);
    world
}

fn succeed(world: &mut World, names: [&str; 2]) {
    for name in names {
        world.pod(name, &json!({"status": {"phase": "Succeeded"}}));
    }
}

#[test]
fn a_rank_that_never_finishes_terminating_does_not_keep_its_gang_for_ever() {
    let mut world = pair(&["a", "b"], &[("x", 4), ("y", 4)]);
    world.terminate("y");
    world.pod("again", &of_pair(&world, 4));
    for seconds in [91, 301] {
        assert_eq!(world.moves(), NOTHING);
        world.wait(seconds);
    }
    assert_eq!(world.moves(), ["evict x"]);
}

#[test]
fn a_larger_replacement_may_have_the_room_of_the_pod_that_it_replaces() {
    let mut world = pair(&["a"], &[("x", 2), ("y", 1)]);
    world.delete("y");
    world.pod("again", &of_pair(&world, 2));
    assert_eq!(world.moves(), ["again -> a"]);
}

#[test]
fn a_spare_that_has_waited_from_the_start_does_not_shorten_the_patience_after_a_loss() {
    let mut world = pair(&["a", "b"], &[("x", 4), ("y", 4), ("z", 4)]);
    world.remove_node("b");
    world.delete("y");
    for seconds in [11, 290] {
        assert_eq!(world.moves(), NOTHING);
        world.wait(seconds);
    }
    assert_eq!(world.moves(), ["evict x"]);
}

#[test]
fn a_second_run_keeps_the_room_of_a_failed_rank_as_the_first_does() {
    let mut world = pair(&["a", "b"], &[("x", 4), ("y", 4)]);
    succeed(&mut world, ["x", "y"]);
    for name in ["x2", "y2"] {
        world.pod(name, &of_pair(&world, 4));
    }
    assert_eq!(world.moves(), ["x2 -> a", "y2 -> b"]);
    world.pod("other/rival", &gpus(4, ""));
    world.delete("y2");
    assert_eq!(world.moves(), NOTHING);
    world.pod("y3", &of_pair(&world, 4));
    assert_eq!(world.moves(), ["y3 -> b"]);
}

#[test]
fn the_last_pod_of_a_job_starts_without_the_mates_that_will_never_come() {
    let mut world = pair(&["a", "b"], &[]);
    world.put::<JobObject>(json!({"metadata": {"name": "j", "uid": "j"}, "spec": {"parallelism": 2, "completions": 3}}));
    let member = with(of_pair(&world, 4), &owned_by("batch/v1", "Job", "j"));
    for name in ["x", "y"] {
        world.pod(name, &member);
    }
    world.pass();
    succeed(&mut world, ["x", "y"]);
    world.pod("z", &member);
    assert_eq!(world.moves(), ["z -> a"]);
}

#[test]
fn a_gang_that_loses_a_pod_before_its_first_bind_is_not_bound() {
    let mut world = pair(&["a", "b"], &[]);
    for name in ["x", "y"] {
        world.pod(name, &of_pair(&world, 4));
    }
    world.scheduler.pass(world.now);
    world.delete("y");
    assert_eq!(world.moves(), NOTHING);
}
