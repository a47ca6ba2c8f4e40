//! Device claims.

use super::*;

const DRIVER: &str = "gpu.nvidia.com";

pub(super) fn card(name: &str, model: &str) -> Value {
    json!({"name": name, "attributes": {"model": {"string": model}}})
}

pub(super) fn slice(node: &str, devices: &[Value]) -> Value {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    json!({"metadata": {"name": node}, "spec": {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices}})
}

/// Its nodes have GPUs in these slices alone.
fn with_slices(slices: &[Value], tenants: &str) -> World {
    let mut world = World::with(&[], Policy::Greedy, files("", tenants));
    world.put::<DeviceClassObject>(json!({"metadata": {"name": "gpu"}}));
    for slice in slices {
        world.node(
            slice["spec"]["nodeName"].as_str().unwrap(),
            &json!({"status": {"allocatable": {"nvidia.com/gpu": "0"}}}),
        );
        world.put::<SliceObject>(slice.clone());
    }
    world
}

fn of_model(model: &str, count: usize) -> Value {
    let selectors = json!([{"cel": {"expression": format!("device.attributes['{DRIVER}'].model == '{model}'")}}]);
    json!({"name": model, "deviceClassName": "gpu", "selectors": selectors, "count": count})
}

/// Adds a claim with one request, and returns what makes a pod use it.
pub(super) fn claiming(world: &mut World, pod: &str, request: &Value) -> Value {
    let (namespace, name) = pod.split_once('/').unwrap_or(("ns", pod));
    let requests = json!([with(json!({"name": "gpu"}), request)]);
    world.put::<DeviceClaimObject>(json!({"metadata": {"namespace": namespace, "name": name}, "spec": {"devices": {"requests": requests}}}));
    json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}})
}

/// Adds a pod with a claim, and returns the node that it gets.
fn place(world: &mut World, name: &str, request: &Value) -> Option<String> {
    let pod = claiming(world, name, request);
    world.pod(name, &pod);
    world.pass();
    world.node_of(name).map(str::to_owned)
}

fn grants<'a>(world: &'a World, claim: &str) -> &'a Value {
    &world.get::<DeviceClaimObject>(&format!("ns/{claim}"))["status"]["allocation"]["devices"]["results"]
}

#[test]
fn a_tainted_device_goes_only_to_a_request_that_tolerates_it_and_its_grant_says_so() {
    let taint = json!({"key": "hot", "effect": "NoExecute"});
    let tainted = with(card("0", "x"), &json!({"taints": [taint]}));
    let mut world = with_slices(&[slice("a", &[tainted]), slice("b", &[card("0", "x")])], "");
    world.put::<TaintRuleObject>(json!({"metadata": {"name": "rule"}, "spec": {"deviceSelector": {"pool": "b"}, "taint": taint}}));
    assert_eq!(place(&mut world, "plain", &json!({"exactly": of_model("x", 1)})), None);

    let tolerations =
        json!({"tolerations": [{"key": "hot", "operator": "Exists", "tolerationSeconds": 9}]});
    assert_eq!(
        place(&mut world, "tolerant", &json!({"exactly": with(of_model("x", 1), &tolerations)}))
            .unwrap(),
        "a"
    );
    assert_eq!(grants(&world, "tolerant")[0]["tolerations"][0]["tolerationSeconds"], 9);
    world.remove::<TaintRuleObject>("rule");
    assert!(world.moves().contains(&"plain -> b".to_owned()));
}

#[test]
fn nothing_is_allocated_from_a_pool_until_all_its_slices_are_there() {
    let first =
        with(slice("a", &[card("0", "x")]), &json!({"spec": {"pool": {"resourceSliceCount": 2}}}));
    let mut world = with_slices(std::slice::from_ref(&first), "");
    assert_eq!(place(&mut world, "pod", &json!({"exactly": of_model("x", 1)})), None);
    world.put::<SliceObject>(with(
        first,
        &json!({"metadata": {"name": "rest"}, "spec": {"devices": null}}),
    ));
    assert!(world.moves().contains(&"pod -> a".to_owned()));
}

#[test]
fn partitions_that_overlap_are_not_given_out_together_and_count_as_shares() {
    let counters = |low: u32, high: u32| json!({"low": {"value": low.to_string()}, "high": {"value": high.to_string()}});
    let part = |name, model, low, high| {
        with(
            card(name, model),
            &json!({"consumesCounters": [{"counterSet": "card", "counters": counters(low, high)}]}),
        )
    };
    let mig = json!({"attributes": {"type": {"string": "mig"}, "profile": {"string": "3g.40gb"}}});
    let devices = [
        part("whole", "whole", 1, 1),
        with(part("low", "half", 1, 0), &mig),
        with(part("high", "half", 0, 1), &mig),
    ];
    let sets = json!({"spec": {"sharedCounters": [{"name": "card", "counters": counters(1, 1)}]}});
    let mut world = with_slices(&[with(slice("a", &devices), &sets)], "preempt = []");
    let placed =
        [("x", "half"), ("whole", "whole"), ("y", "half"), ("z", "half")].map(|(name, model)| {
            place(&mut world, name, &json!({"exactly": of_model(model, 1)})).is_some()
        });
    assert_eq!(placed, [true, false, true, false]);
    assert_eq!(world.scheduler.figures().tenants["ns"].used["gpu"].to_string(), "0.856");
    for name in ["z", "x", "y"] {
        world.delete(name);
    }
    assert!(world.moves().contains(&"whole -> a".to_owned()));
    assert_eq!(place(&mut world, "late", &json!({"exactly": of_model("half", 1)})), None);
}

#[test]
fn the_first_alternative_that_is_available_is_taken_and_counted() {
    let slices =
        [slice("a", &[card("0", "slow"), card("1", "slow")]), slice("b", &[card("0", "fast")])];
    for count in [1, 2] {
        let mut world = with_slices(&slices, "preempt = []");
        let request = json!({"firstAvailable": [of_model("fast", 1), of_model("slow", count)]});
        assert_eq!(["x", "y"].map(|name| place(&mut world, name, &request).unwrap()), ["b", "a"]);
        assert_eq!(
            ["x", "y"].map(|name| &grants(&world, name)[0]["request"]),
            ["gpu/fast", "gpu/slow"]
        );
        assert_eq!(
            world.scheduler.figures().tenants["ns"].used["gpu"].to_string(),
            (1 + count).to_string()
        );
    }
    // A limit rules out just the alternatives that would pass it.
    let mut world = with_slices(&slices, "tenant = [{ name = 'ns', limit.gpu = 1 }]");
    assert_eq!(
        place(
            &mut world,
            "x",
            &json!({"firstAvailable": [of_model("slow", 2), of_model("fast", 1)]})
        )
        .unwrap(),
        "b"
    );
}

#[test]
fn a_driver_serves_the_extended_resource_where_no_plugin_does() {
    let mut world = with_slices(
        &[slice("dra", &["0", "1", "2", "3"].map(|name| card(name, "x")))],
        "preempt = []",
    );
    world.node("plugin", &json!({}));
    world.put::<DeviceClassObject>(
        json!({"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": "nvidia.com/gpu"}}),
    );
    let container = |name, count: &str| json!({"name": name, "resources": {"requests": {"nvidia.com/gpu": count}}});
    let pod = json!({"spec": {"initContainers": [container("init", "4")], "containers": [container("one", "1"), container("two", "2")]}});
    for name in ["x", "y", "z"] {
        world.pod(name, &pod);
    }
    world.pass();
    assert_eq!(
        ["x", "y", "z"].map(|name| world.node_of(name)),
        [Some("dra"), Some("plugin"), None]
    );
    assert_eq!(world.all::<DeviceClaimObject>().count(), 1);
    assert_eq!(world.scheduler.figures().tenants["ns"].used["gpu"].to_string(), "8");
    let written = [
        grants(&world, "extended-resources-x"),
        &world.pods["x"]["status"]["extendedResourceClaimStatus"]["requestMappings"],
    ];
    let lines: Vec<_> =
        written.iter().flat_map(|list| list.as_array().unwrap()).map(Value::to_string).collect();
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn a_new_leader_finishes_a_gang_whose_other_pods_have_devices_already() {
    let mut world = with_slices(&["a", "b"].map(|node| slice(node, &[card("0", "x")])), "");
    let request = json!({"exactly": of_model("x", 1)});
    for name in ["x", "y"] {
        let claims = claiming(&mut world, name, &request);
        world.pod(name, &with(gpus(0, "gang=g gang-size=2"), &claims));
    }
    while world.node_of("x").is_none() {
        world.send(1);
    }
    let claims = claiming(&mut world, "rival", &request);
    world.pod(
        "rival",
        &with(claims, &json!({"spec": {"priority": 9, "preemptionPolicy": "Never"}})),
    );
    world.change_leader();
    world.pass();
    assert_eq!((world.node_of("y"), world.node_of("rival")), (Some("b"), None));
}
