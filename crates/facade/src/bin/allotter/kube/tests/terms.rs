//! A pod cannot shield itself by editing what it said before its bind.

use super::*;

fn annotate(world: &mut World, name: &str, annotations: &str) {
    world.pods.get_mut(name).unwrap()["metadata"]["annotations"] =
        gpus(0, annotations)["metadata"]["annotations"].clone();
    world.pod(name, &json!({}));
}

#[test]
fn a_class_and_a_limit_are_fixed_at_the_bind() {
    for (asked, edited) in [
        ("class=opportunistic", ""),
        ("class=opportunistic", "clas=x"),
        ("time-limit=1m", "time-limit=1w"),
    ] {
        for changes_leader in [false, true] {
            let mut world = World::new(&["a"], None);
            world.pod("sly", &gpus(4, asked));
            world.pass();
            annotate(&mut world, "sly", edited);
            if changes_leader {
                world.change_leader();
            }
            world.wait(61);
            world.pod("next", &gpus(4, ""));
            assert_eq!(world.moves(), ["evict sly"], "{asked} to {edited}");
        }
    }
}

#[test]
fn a_plain_pod_has_no_seal_and_can_join_no_reservation_or_gang() {
    let urgent = with(
        gpus(2, ""),
        &json!({"spec": {"priority": 1, "activeDeadlineSeconds": 60, "nodeSelector": {"host": "a"}}}),
    );
    for edited in ["reservation=nightly", "gang=g gang-size=2"] {
        let mut world = World::new(&["a", "b", "c"], Some(NIGHTLY));
        for name in ["older", "sly"] {
            world.pod(name, &with(gpus(2, ""), &json!({"spec": {"nodeSelector": {"host": "a"}}})));
        }
        world.pass();
        assert!(condition(&world.pods["sly"], Terms::SEAL).is_null());
        for name in ["older", "sly"] {
            annotate(&mut world, name, edited);
        }
        world.change_leader();
        world.pod("urgent", &urgent);
        assert_eq!(world.moves(), ["evict sly"], "{edited}");
    }
}

#[test]
fn a_pod_that_was_bound_before_there_were_seals_gets_one() {
    let mut world = World::new(&["a"], None);
    let bound = json!([{"type": "PodScheduled", "status": "True", "lastTransitionTime": show(START - Span::HOUR)}]);
    world.pod(
        "old",
        &with(
            gpus(4, "gang=g gang-size=1 class=opportunistic"),
            &json!({"spec": {"nodeName": "a"}, "status": {"conditions": bound}}),
        ),
    );
    world.pass();
    insta::assert_snapshot!(
        condition(&world.pods["old"], Terms::SEAL)["message"].as_str().unwrap()
    );
}

#[test]
fn a_job_whose_deadline_is_put_off_has_borrowers() {
    let mut world = World::new(&["a"], None);
    let job = |seconds: u32| json!({"metadata": {"uid": "job"}, "spec": {"activeDeadlineSeconds": seconds}});
    world.put::<JobObject>(job(600));
    world.pod("sly", &with(gpus(4, ""), &owned_by("batch/v1", "Job", "job")));
    world.pass();
    world.put::<JobObject>(job(86_400));
    world.pod("next", &gpus(4, ""));
    assert_eq!(world.moves(), NOTHING);
    world.wait(601);
    assert_eq!(world.moves(), ["evict sly"]);
}

#[test]
fn a_launcher_with_no_limit_does_not_shield_its_gang() {
    let mut world = World::new(&["a"], None);
    world.pod("launcher", &gpus(0, "gang=g gang-size=2"));
    world.pod("worker", &gpus(4, "gang=g gang-size=2 time-limit=1h"));
    world.pass();
    world.pod("next", &gpus(4, ""));
    world.wait(3601);
    assert_eq!(world.moves(), ["evict launcher", "evict worker"]);
}

#[test]
fn a_seal_that_was_written_before_a_failed_bind_is_not_believed() {
    let mut world = World::new(&["a"], None);
    let stale =
        json!([{"type": Terms::SEAL, "status": "True", "message": r#"{"isOpportunistic":true}"#}]);
    world.pod("pod", &with(gpus(4, ""), &json!({"status": {"conditions": stale}})));
    world.pass();
    world.change_leader();
    world.pod("next", &gpus(4, ""));
    assert_eq!(world.moves(), NOTHING);
}
