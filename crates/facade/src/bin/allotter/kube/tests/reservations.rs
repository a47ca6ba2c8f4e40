//! Reservations, while nodes, files and the clock change.

use super::*;

const OWNER: &str = "reservation=nightly time-limit=1h";

#[test]
fn a_cordoned_node_does_not_count_towards_a_reservation() {
    let mut world = World::new(&["a", "b"], Some(NIGHTLY));
    world.node("b", &json!({"spec": {"unschedulable": true}}));
    world.pod("long", &gpus(1, "time-limit=2h"));
    assert!(world.pass()[0].contains("reservations leave too little gpu: 1 asked, 0 available"));
    world.node("b", &json!({}));
    assert_eq!(world.pass(), ["long -> a"]);
}

#[test]
fn guaranteed_pods_keep_out_of_a_coming_reservation() {
    let mut world = World::new(&["a", "b"], Some(NIGHTLY));
    world.pod("long", &gpus(4, "time-limit=2h"));
    world.pod("endless", &gpus(4, ""));
    world.pod("short", &gpus(4, ""));
    world.pod("short", &json!({"spec": {"activeDeadlineSeconds": 3600}}));
    insta::assert_snapshot!(world.pass().join("\n"));
    world.wait(5 * 3600);
    assert_eq!(world.pass()[0], "long -> b");
}

#[test]
fn a_pinned_reservation_keeps_its_node_and_comes_back_with_it() {
    let mut world =
        World::new(&["a", "b"], Some(&NIGHTLY.replace("resources.gpu = 6", "nodes = 'a'")));
    world.pod("other", &gpus(1, "time-limit=2h"));
    assert_eq!(world.pass(), ["other -> b"]);
    world.wait(3600);
    world.pod("owner", &gpus(1, OWNER));
    assert_eq!(world.pass(), ["owner -> a"]);

    world.delete("owner");
    world.remove_node("a");
    world.pod("late", &gpus(1, OWNER));
    assert_eq!(world.moves(), NOTHING);
    world.node("a", &json!({}));
    world.pod("rival", &gpus(4, ""));
    assert_eq!(world.moves(), ["late -> a"]);
    let notices: Vec<_> = std::iter::from_fn(|| world.scheduler.poll_notice()).collect();
    assert_eq!(
        notices,
        ["held", "cut to what the nodes have", "held"]
            .map(|verdict| format!("reservation \"nightly\" is {verdict}"))
    );
}

#[test]
fn the_owner_keeps_what_is_left_when_gpus_fail_or_nodes_are_replaced() {
    let mut world = World::new(&["a", "b"], Some(&NIGHTLY.replace("gpu = 6", "gpu = 8")));
    world.wait(3600);
    world.pod("rival", &gpus(1, ""));
    assert_eq!(world.moves(), NOTHING);
    world.node("a", &json!({"status": {"allocatable": {"nvidia.com/gpu": "3"}}}));
    world.pod("three", &gpus(3, OWNER));
    assert_eq!(world.moves(), ["three -> a"]);
    world.remove_node("b");
    world.pod("four", &gpus(4, OWNER));
    assert_eq!(world.moves(), NOTHING);
    world.node("c", &json!({}));
    assert_eq!(world.moves(), ["four -> c"]);
}

#[test]
fn a_jobs_deadline_and_the_grace_make_a_pods_limit() {
    let mut world = World::new(&["a", "b"], Some(NIGHTLY));
    let job = |seconds: u32| json!({"metadata": {"uid": "job"}, "spec": {"activeDeadlineSeconds": seconds}});
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job", "controller": true});
    world.put::<JobObject>(job(3000));
    world.pod("pod", &gpus(4, ""));
    world.pod("pod", &json!({"metadata": {"ownerReferences": [owner]}, "spec": {"terminationGracePeriodSeconds": 900}}));
    assert_eq!(world.moves(), NOTHING);
    world.put::<JobObject>(job(2600));
    assert_eq!(world.moves(), ["pod -> a"]);
}

#[test]
fn an_open_reservation_stays_open_when_the_clock_is_set_back() {
    let mut world = World::new(&["a", "b"], Some(NIGHTLY));
    world.wait(3700);
    world.pod("first", &gpus(4, OWNER));
    assert_eq!(world.moves(), ["first -> a"]);
    world.wait(10 * 3600);
    world.pass();
    world.now = START + Span::from_secs(3800);
    world.pod("rival", &gpus(4, "time-limit=1h"));
    world.pod("second", &gpus(2, OWNER));
    assert_eq!(world.moves(), ["second -> b"]);
}

#[test]
fn a_new_file_takes_the_place_of_the_old() {
    let mut world = World::new(&["a", "b"], Some(NIGHTLY));
    world.wait(3600);
    world.pod("owner", &gpus(4, OWNER));
    world.pod("rival", &gpus(4, ""));
    assert_eq!(world.moves(), ["owner -> a"]);
    world.set_files(files(&NIGHTLY.replace("gpu = 6", "gpu = 4"), ""));
    assert_eq!(world.moves(), ["rival -> b"]);
}

#[test]
fn a_reservation_that_running_pods_leave_no_room_for_is_not_held() {
    for file in [NIGHTLY.to_owned(), NIGHTLY.replace("resources.gpu = 6", "nodes = 'a'")] {
        let mut world = World::new(&["a", "b"], Some(&file));
        let on_a = json!({"spec": {"nodeName": "a", "schedulerName": "other"}});
        world.pod(
            "agent",
            &with(with(cpus("1"), &on_a), &owned_by("apps/v1", "DaemonSet", "agent")),
        );
        world.pod("theirs", &with(gpus(3, ""), &on_a));
        world.pass();
        world.delete("theirs");
        world.wait(5);
        world.pass();
        let notices: Vec<_> = std::iter::from_fn(|| world.scheduler.poll_notice()).collect();
        let short = "short of gpu, which running pods may keep while it is open";
        assert_eq!(
            notices,
            [short, "held"].map(|standing| format!("reservation \"nightly\" is {standing}")),
            "{file}"
        );
    }
}
