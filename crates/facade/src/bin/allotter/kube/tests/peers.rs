//! Rules between pods, within gangs too, and the gangs of other schedulers.

use super::*;

/// Nodes `a` and `b` are in zone 1, `c` in zone 2, and `d` and `e` in zone 3.
fn zones() -> World {
    let mut world = World::new(&[], None);
    for (node, zone) in [("a", "1"), ("b", "1"), ("c", "2"), ("d", "3"), ("e", "3")] {
        world.node(node, &json!({"metadata": {"labels": {"zone": zone}}}));
    }
    world
}

pub(super) fn with_rule(mut pod: Value, kind: &str, key: &str) -> Value {
    let term = json!([{"topologyKey": key, "labelSelector": {"matchLabels": {"app": "x"}}, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]);
    let spec = match kind {
        "spread" => json!({"topologySpreadConstraints": term}),
        _ => json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": term}}}),
    };
    merge(&mut pod, &json!({"metadata": {"labels": {"app": "x"}}, "spec": spec}));
    pod
}

/// Adds so many pods, and returns their nodes.
fn place(world: &mut World, count: usize, pod: &Value) -> String {
    for _ in 0..count {
        world.pod(&format!("pod-{}", world.pods.len()), pod);
    }
    let mut nodes: Vec<_> = world.moves().iter().filter_map(|line| line.chars().last()).collect();
    nodes.sort_unstable();
    nodes.into_iter().collect()
}

#[test]
fn pods_that_come_together_keep_their_rules_alone_and_as_a_gang() {
    let cases = [
        ("podAntiAffinity", "host", 1, 3, "abc"),
        ("podAntiAffinity", "zone", 1, 3, "acd"),
        ("spread", "zone", 1, 6, "aaccdd"),
        ("podAffinity", "zone", 4, 2, "ab"),
    ];
    for (kind, key, size, count, nodes) in cases {
        for annotations in [String::new(), format!("gang=g gang-size={count}")] {
            assert_eq!(
                place(&mut zones(), count, &with_rule(gpus(size, &annotations), kind, key)),
                nodes,
                "{kind} {key} {annotations}"
            );
        }
    }
}

#[test]
fn a_gang_whose_rules_cannot_all_hold_binds_none() {
    let mut world = zones();
    assert_eq!(
        place(&mut world, 4, &with_rule(gpus(1, "gang=g gang-size=4"), "podAntiAffinity", "zone")),
        ""
    );
    assert!(world.conditions().contains("Unschedulable: no nodes with room suit gang \"g\"'s"));
    world.node("f", &json!({"metadata": {"labels": {"zone": "4"}}}));
    assert_eq!(world.moves().len(), 4);
}

#[test]
fn a_gang_and_its_replacements_keep_to_one_domain() {
    let mut world = zones();
    world.pod("other", &gpus(1, ""));
    world.pass();
    let mut member = gpus(4, "gang=g gang-size=2");
    merge(
        &mut member,
        &json!({"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": "zone"}}}),
    );
    assert_eq!(place(&mut world, 2, &member), "de");
    world.pod("pod-1", &json!({"status": {"phase": "Failed"}}));
    assert_eq!(place(&mut world, 1, &member), "d");
}

#[test]
fn a_volcano_group_waits_for_its_object_and_for_each_task() {
    let mut world = zones();
    let member = |task| json!({"metadata": {"annotations": {"scheduling.k8s.io/group-name": "g", "volcano.sh/task-spec": task}}});
    assert_eq!(place(&mut world, 2, &member("worker")), "");
    let spec = json!({"minMember": 2, "minTaskMember": {"launcher": 1, "worker": 1}});
    world.put::<VolcanoGroupObject>(
        json!({"metadata": {"namespace": "ns", "name": "g"}, "spec": spec}),
    );
    assert!(world.conditions().contains("too few pods of task \"launcher\""));
    assert_eq!(place(&mut world, 1, &member("launcher")), "aaa");
}

#[test]
fn a_gang_may_have_more_pods_than_its_size_on_one_new_volume() {
    let mut world = zones();
    let class = json!({"metadata": {"name": "made"}, "provisioner": "p", "volumeBindingMode": "WaitForFirstConsumer"});
    world.put::<StorageClassObject>(class);
    world.put::<VolumeClaimObject>(json!({"metadata": {"namespace": "ns", "name": "data"}, "spec": {"storageClassName": "made"}}));
    let mut member = gpus(2, "gang=g gang-size=2");
    merge(
        &mut member,
        &json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}}),
    );
    for name in ["x", "y", "z"] {
        world.pod(name, &member);
    }
    assert_eq!(world.moves(), ["provision ns/data for a"]);
}

#[test]
fn a_launcher_keeps_off_its_workers_nodes_which_they_share() {
    let mut world = World::new(&["a", "b"], None);
    let (mut launcher, mut worker) = (
        with_rule(gpus(0, "gang=g gang-size=5"), "podAntiAffinity", "host"),
        gpus(1, "gang=g gang-size=5"),
    );
    (launcher["metadata"]["labels"], worker["metadata"]["labels"]) =
        (json!({}), json!({"app": "x"}));
    world.pod("launcher", &launcher);
    assert_eq!(place(&mut world, 4, &worker).len(), 5);
    assert_ne!(world.pods["launcher"]["spec"]["nodeName"], world.pods["pod-1"]["spec"]["nodeName"]);
}

#[test]
fn a_gang_with_pod_affinity_tries_each_domain() {
    let mut world = zones();
    // The first zone has room for one worker, and so has the second.
    world.pod("other", &with(gpus(2, ""), &json!({"spec": {"nodeName": "a"}})));
    let worker = with_rule(gpus(4, "gang=g gang-size=3"), "podAffinity", "zone");
    world.pod("aside", &gpus(1, "gang=g gang-size=3"));
    assert_eq!(place(&mut world, 2, &worker), "ade");
}

#[test]
fn kubernetes_own_groups_are_gangs() {
    let pod_group = json!({"spec": {"schedulingGroup": {"podGroupName": "g"}}});
    let mut world = zones();
    assert_eq!(place(&mut world, 1, &with(gpus(4, ""), &pod_group)), "");
    let spec = json!({"schedulingPolicy": {"gang": {"minCount": 2}}, "schedulingConstraints": {"topology": [{"key": "zone"}]}});
    world
        .put::<PodGroupObject>(json!({"metadata": {"namespace": "ns", "name": "g"}, "spec": spec}));
    world.pod("other", &with(gpus(1, ""), &json!({"spec": {"nodeName": "a"}})));
    assert_eq!(world.moves(), NOTHING);
    assert_eq!(place(&mut world, 1, &with(gpus(4, ""), &pod_group)), "de");

    let mut world = zones();
    let groups = json!([{"name": "pair", "policy": {"gang": {"minCount": 2}}}, {"name": "loose", "policy": {"basic": {}}}]);
    world.put::<WorkloadObject>(
        json!({"metadata": {"namespace": "ns", "name": "w"}, "spec": {"podGroups": groups}}),
    );
    let member = |group, replica| json!({"spec": {"workloadRef": {"name": "w", "podGroup": group, "podGroupReplicaKey": replica}}});
    let placed = [("pair", "1"), ("pair", "2"), ("loose", ""), ("pair", "2")]
        .map(|(group, replica)| place(&mut world, 1, &member(group, replica)));
    assert_eq!(placed, ["", "", "a", "aa"]);
}

#[test]
fn a_volcano_group_gets_its_status_unless_volcano_tends_it() {
    let mut world = zones();
    let held_back = json!({"phase": "Pending", "conditions": [{"type": "Unschedulable"}]});
    for (name, status) in [("ours", json!({})), ("theirs", held_back)] {
        world.put::<VolcanoGroupObject>(json!({"metadata": {"namespace": "ns", "name": name}, "spec": {"minMember": 2}, "status": status}));
    }
    let phases = |world: &mut World| {
        for _ in 0..2 {
            world.pass();
            world.wait(6);
        }
        ["ns/ours", "ns/theirs"].map(|key| {
            world.get::<VolcanoGroupObject>(key)["status"]["phase"].as_str().unwrap().to_owned()
        })
    };
    assert_eq!(phases(&mut world), ["Inqueue", "Pending"]);
    place(
        &mut world,
        2,
        &json!({"metadata": {"annotations": {"scheduling.k8s.io/group-name": "ours"}}}),
    );
    assert_eq!(phases(&mut world), ["Running", "Pending"]);
    for name in ["pod-0", "pod-1"] {
        world.pod(name, &json!({"status": {"phase": "Succeeded"}}));
    }
    assert_eq!(phases(&mut world), ["Completed", "Pending"]);
}
