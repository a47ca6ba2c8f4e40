//! What a pod counts as, and where it may go.

use super::*;

#[test]
fn requests_count_as_kubernetes_counts_them() {
    let sidecar =
        json!({"name": "s", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}});
    let resized = json!([{"name": "1", "allocatedResources": {"cpu": "500m"}, "resources": {"requests": {"cpu": "2"}}}]);
    let shrunk = json!([{"name": "1", "allocatedResources": {"cpu": "500m"}}]);
    let swapped = json!([{"name": "1", "allocatedResources": {"cpu": "3"}}, {"name": "3", "allocatedResources": {"cpu": "1"}}]);
    let infeasible = json!([{"type": "PodResizePending", "reason": "Infeasible"}]);
    let cases = [
        (json!({"spec": {"initContainers": [sidecar, container("3")]}}), 4250),
        (json!({"spec": {"initContainers": [container("3"), sidecar]}}), 3250),
        (json!({"spec": {"initContainers": [sidecar]}}), 2250),
        (json!({"spec": {"resources": {"requests": {"cpu": "5"}}}}), 5250),
        (json!({"status": {"containerStatuses": resized}}), 2250),
        (json!({"status": {"containerStatuses": shrunk}}), 1250),
        // CPU moves from one container to the other, and the pod never has more than 4.
        (
            json!({"spec": {"containers": [container("1"), container("3")]}, "status": {"containerStatuses": swapped}}),
            4250,
        ),
        (json!({"status": {"containerStatuses": shrunk, "conditions": infeasible}}), 750),
    ];
    for (extra, expected) in cases {
        let mut pod = json!({"spec": {"nodeName": "a", "containers": [container("1")], "overhead": {"cpu": "250m"}}});
        merge(&mut pod, &extra);
        let pod =
            Pod::new(serde_json::from_value(pod).unwrap(), Some("allotter"), "nvidia.com/gpu");
        assert_eq!(pod.needs.amounts.iter().collect::<Vec<_>>(), [("cpu", expected), ("pods", 1)]);
    }
}

#[test]
fn constraints_choose_nodes_or_say_why_not() {
    let mut world = World::new(&[], None);
    let taint = |effect| json!([{"key": "team", "value": "5", "effect": effect}]);
    world.node("a", &json!({"spec": {"unschedulable": true}}));
    world.node("b", &json!({"spec": {"taints": taint("NoExecute")}}));
    world.node("c", &json!({"spec": {"taints": taint("PreferNoSchedule")}}));
    world.node("d", &json!({"metadata": {"labels": {"cores": "16"}}}));
    let required = |kind: &str, rule: Value| json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": rule}}});
    let terms = |terms: Value| required("nodeAffinity", json!({"nodeSelectorTerms": terms}));
    let rule = |key, operator, values: &[&str]| json!([{"key": key, "operator": operator, "values": values}]);
    let label =
        |key, operator, values| terms(json!([{"matchExpressions": rule(key, operator, values)}]));
    let port = |port: Value| json!({"containers": [{"ports": [port]}]});
    let specs = [
        ("plain", json!({})),
        ("tolerates-all", json!({"tolerations": [{"operator": "Exists"}]})),
        ("tolerates-team", json!({"tolerations": [{"key": "team", "value": "5"}]})),
        (
            "tolerates-above",
            json!({"tolerations": [{"key": "team", "operator": "Gt", "value": "4"}]}),
        ),
        (
            "wrong-effect",
            json!({"tolerations": [{"key": "team", "value": "5", "effect": "NoSchedule"}]}),
        ),
        ("selector", json!({"nodeSelector": {"host": "d"}})),
        ("no-match", json!({"nodeSelector": {"host": "z"}})),
        ("greater", label("cores", "Gt", &["8"])),
        ("less", label("cores", "Lt", &["16"])),
        ("not-in", label("cores", "NotIn", &["16"])),
        ("exists", label("cores", "Exists", &[])),
        ("by-name", terms(json!([{}, {"matchFields": rule("metadata.name", "In", &["d"])}]))),
        ("port", port(json!({"hostPort": 80, "hostIP": "10.0.0.1"}))),
        ("port-other-address", port(json!({"hostPort": 80, "hostIP": "10.0.0.2"}))),
        ("port-any-address", port(json!({"hostPort": 80}))),
        ("port-again", port(json!({"hostPort": 80}))),
        ("port-udp", port(json!({"hostPort": 80, "protocol": "UDP"}))),
        ("gated", json!({"schedulingGates": [{"name": "x"}]})),
        ("not-ours", json!({"schedulerName": "default-scheduler"})),
        ("affinity", required("podAffinity", json!([{}]))),
        ("anti-affinity", required("podAntiAffinity", json!([{}]))),
        (
            "spread",
            json!({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule", "topologyKey": "zone"}]}),
        ),
        ("disk", json!({"volumes": [{"name": "v", "rbd": {}}]})),
        (
            "claim",
            json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}),
        ),
        ("fpga", json!({"containers": [{"resources": {"requests": {"example.com/fpga": "1"}}}]})),
        ("huge", json!({"containers": [container("9")]})),
    ];
    for (name, spec) in specs {
        world.pod(name, &json!({"spec": spec}));
    }
    let against_web =
        json!([{"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    world.pod("lone", &json!({"spec": required("podAntiAffinity", against_web)}));
    world.pod("lone", &json!({"spec": {"nodeName": "c"}}));
    world.pod("web", &json!({"metadata": {"labels": {"app": "web"}}}));
    for annotations in
        ["class=spot", "time-limit=0", "gang=g", "gang=g gang-size=x", "gnag=g", "reservation=r"]
    {
        world.pod(annotations, &gpus(1, annotations));
    }
    for marker in [
        "gpu-fraction",
        "pod-group-name",
        "kueue.x-k8s.io/podset-required-topology",
        "scheduling.k8s.io/group-name",
    ] {
        world.pod(&marker.replace('/', "_"), &json!({"metadata": {"annotations": {marker: "x"}}}));
    }
    world.pod("long", &gpus(1, &format!("class={}", "é".repeat(5000))));
    let binds = world.moves().join("\n");
    insta::assert_snapshot!(format!("{binds}\n\n{}", world.conditions()));
    assert_eq!(world.pass(), NOTHING);
}

#[test]
fn an_overfull_node_takes_only_what_it_still_has() {
    let mut world = World::new(&["a"], None);
    world.pass();
    for name in ["x", "y", "z"] {
        world.pod(name, &json!({"spec": {"nodeName": "a", "containers": [container("5")]}}));
    }
    world.pod("cpu", &cpus("1"));
    world.pod("gpu", &gpus(1, ""));
    assert_eq!(world.pass()[0], "gpu -> a");
    world.delete("x");
    assert_eq!(world.pass(), NOTHING);
    world.delete("y");
    assert_eq!(world.pass(), ["cpu -> a"]);
}

#[test]
fn pods_that_want_one_port_get_a_node_each() {
    let mut world = World::new(&["a", "b"], None);
    for name in ["x", "y", "z"] {
        world.pod(name, &json!({"spec": {"containers": [{"ports": [{"hostPort": 80}]}]}}));
    }
    assert_eq!(world.moves(), ["x -> a", "y -> b"]);
    world.delete("y");
    assert_eq!(world.moves(), ["z -> b"]);
}

#[test]
fn a_resize_takes_room_and_gives_it_back() {
    let mut world = World::new(&["a"], None);
    let size = |cpu| json!([{"name": "main", "resources": {"requests": {"cpu": cpu}}}]);
    world.pod("old", &json!({"spec": {"containers": size("2")}}));
    assert_eq!(world.moves(), ["old -> a"]);
    world.pod(
        "old",
        &json!({"spec": {"containers": size("6")}, "status": {"containerStatuses": size("6")}}),
    );
    world.pod("new", &cpus("4"));
    assert_eq!(world.moves(), NOTHING);
    world.pod("old", &json!({"spec": {"containers": size("2")}}));
    assert_eq!(world.moves(), NOTHING);
    world.pod("old", &json!({"status": {"containerStatuses": size("2")}}));
    assert_eq!(world.moves(), ["new -> a"]);
}

#[test]
fn short_first_learns_from_the_pods_that_have_ended_under_any_leader() {
    let next_pod = |order| {
        let mut world = World::ordered(&["a"], Policy::Easy, order, Files::default());
        let (slow, quick) = (gpus(4, "time-limit=3h"), gpus(4, "time-limit=7d"));
        for (pod, seconds) in [(&slow, 7200), (&quick, 30)].repeat(8) {
            world.pod("earlier", pod);
            world.pass();
            world.wait(seconds);
            world.delete("earlier");
            world.pass();
        }
        world.change_leader();
        for (name, pod) in [("slow", slow), ("quick", quick)] {
            world.pod(
                name,
                &with(pod, &json!({"metadata": {"creationTimestamp": show(world.now)}})),
            );
            world.wait(60);
        }
        world.moves()
    };
    assert_eq!(next_pod(OrderName::Arrival), ["slow -> a"]);
    assert_eq!(next_pod(OrderName::ShortFirst), ["quick -> a"]);
}

#[test]
fn no_booking_waits_for_a_permanent_pod() {
    for (api_version, kind) in [
        ("apps/v1", "DaemonSet"),
        ("apps/v1", "ReplicaSet"),
        ("apps/v1", "StatefulSet"),
        ("v1", "Node"),
    ] {
        let mut world = World::with(&["a", "b"], Policy::Easy, Files::default());
        for node in ["a", "b"] {
            let agent =
                with(cpus("1"), &json!({"spec": {"nodeName": node, "schedulerName": "other"}}));
            world
                .pod(&format!("agent-{node}"), &with(agent, &owned_by(api_version, kind, "agent")));
        }
        for name in ["x", "y"] {
            world.pod(name, &with(gpus(0, "gang=g gang-size=2"), &cpus("8")));
        }
        world.pod("small", &cpus("1"));
        assert_eq!(world.moves(), ["small -> a"], "{kind}");
    }
}

#[test]
fn room_that_another_scheduler_has_nominated_is_taken() {
    let mut world = World::new(&["a"], None);
    world.pod("victim", &gpus(4, ""));
    world.pass();
    world.terminate("victim");
    world.pod(
        "theirs",
        &with(
            gpus(4, ""),
            &json!({"spec": {"schedulerName": "other"}, "status": {"nominatedNodeName": "a"}}),
        ),
    );
    world.pod("ours", &gpus(4, ""));
    assert_eq!(world.moves(), NOTHING);
    world.delete("victim");
    assert_eq!(world.moves(), NOTHING);
    world.pod("theirs", &json!({"status": {"nominatedNodeName": null}}));
    assert_eq!(world.moves(), ["ours -> a"]);
}
