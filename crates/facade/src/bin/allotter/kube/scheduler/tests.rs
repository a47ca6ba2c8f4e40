//! The scheduler's decisions, with the API server played by hand.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

/// 2027-03-01 21:00 UTC.
const START: Time = Time::from_millis(1_803_934_800_000);
const NIGHTLY: &str = "[[reservation]]\nid = 'nightly'\nresources.gpu = 6\n\
    start = '2027-03-01 22:00'\nduration = '4h'\nevery = '1d'";

struct World {
    scheduler: Scheduler,
    now: Time,
    pods: BTreeMap<String, Value>,
}

fn merge(base: &mut Value, extra: &Value) {
    match extra.as_object() {
        Some(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, value)| merge(&mut base[key], value));
        }
        Some(_) if base.is_object() => {}
        _ => *base = extra.clone(),
    }
}

fn put<T: serde::de::DeserializeOwned>(object: &Value) -> Change<T> {
    Change::Put(serde_json::from_value(object.clone()).unwrap())
}

fn container(cpu: &str) -> Value {
    json!({"name": cpu, "resources": {"requests": {"cpu": cpu}}})
}

fn cpus(cpu: &str) -> Value {
    json!({"spec": {"containers": [container(cpu)]}})
}

/// A pod of so many GPUs with the `allotter/` annotations in `annotations`, as `key=value`.
fn gpus(count: u32, annotations: &str) -> Value {
    let pairs = annotations.split_whitespace().filter_map(|pair| pair.split_once('='));
    let annotations: BTreeMap<_, _> =
        pairs.map(|(key, value)| (format!("allotter/{key}"), value)).collect();
    let containers = json!([{"resources": {"requests": {"nvidia.com/gpu": count.to_string()}}}]);
    json!({"metadata": {"annotations": annotations}, "spec": {"containers": containers}})
}

impl World {
    /// Nodes of 8 CPUs and 4 GPUs.
    fn new(nodes: &[&str], reservations: Option<&str>) -> Self {
        let settings = Settings {
            name: "allotter".to_owned(),
            placement: PlacementName::FirstFit,
            gpu_resource: "nvidia.com/gpu".to_owned(),
            reservations: reservations.map(|text| Reservations::parse(text).unwrap()),
        };
        let scheduler = Scheduler::new(Rc::new(settings), START);
        let mut world = Self { scheduler, now: START, pods: BTreeMap::new() };
        for name in nodes {
            world.node(name, &json!({}));
        }
        world.scheduler.handle_node(Change::Listed);
        world.scheduler.handle_pod(Change::Listed);
        world
    }

    fn node(&mut self, name: &str, extra: &Value) {
        let mut node = json!({
            "metadata": {"name": name, "labels": {"host": name}},
            "status": {"allocatable": {"cpu": "8", "nvidia.com/gpu": "4", "pods": "110"}},
        });
        merge(&mut node, extra);
        self.scheduler.handle_node(put(&node));
    }

    /// Creates or changes a pod.
    fn pod(&mut self, name: &str, extra: &Value) {
        let pod = self.pods.entry(name.to_owned()).or_insert_with(|| {
            json!({
                "metadata": {"name": name, "namespace": "ns", "uid": name},
                "spec": {"schedulerName": "allotter"},
            })
        });
        merge(pod, extra);
        self.scheduler.handle_pod(put(pod));
    }

    fn delete(&mut self, name: &str) {
        let pod = self.pods.remove(name).unwrap();
        self.scheduler.handle_pod(Change::Gone(serde_json::from_value(pod).unwrap()));
    }

    fn wait(&mut self, seconds: u32) {
        self.now += allotter::Span::from_secs(seconds);
    }

    /// Makes a pass and answers every request with `outcome`. The watch shows the binds that were done.
    fn answer(&mut self, outcome: &Outcome) -> Vec<String> {
        self.scheduler.pass(self.now);
        let actions: Vec<_> = std::iter::from_fn(|| self.scheduler.poll_action()).collect();
        let describe = |action: Action| {
            self.scheduler.handle_outcome(&action, outcome);
            match action.verb {
                Verb::Bind { node } => {
                    if *outcome == Outcome::Done {
                        self.pod(&action.name, &json!({"spec": {"nodeName": node}}));
                    }
                    format!("{} -> {node}", action.name)
                }
                Verb::Evict { .. } => format!("evict {}", action.name),
                Verb::Explain { message, .. } => format!("{}: {message}", action.name),
            }
        };
        actions.into_iter().map(describe).collect()
    }

    fn pass(&mut self) -> Vec<String> {
        self.answer(&Outcome::Done)
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn requests_count_as_kubernetes_counts_them() {
    let sidecar =
        json!({"name": "s", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}});
    let resized = json!([{"name": "1", "allocatedResources": {"cpu": "500m"}, "resources": {"requests": {"cpu": "2"}}}]);
    let shrunk = json!([{"name": "1", "allocatedResources": {"cpu": "500m"}}]);
    let infeasible = json!([{"type": "PodResizePending", "reason": "Infeasible"}]);
    let cases = [
        (json!({"spec": {"initContainers": [sidecar, container("3")]}}), 4250),
        (json!({"spec": {"initContainers": [container("3"), sidecar]}}), 3250),
        (json!({"spec": {"initContainers": [sidecar]}}), 2250),
        (json!({"spec": {"resources": {"requests": {"cpu": "5"}}}}), 5250),
        (json!({"status": {"containerStatuses": resized}}), 2250),
        (json!({"status": {"containerStatuses": shrunk}}), 1250),
        (json!({"status": {"containerStatuses": shrunk, "conditions": infeasible}}), 750),
    ];
    for (extra, expected) in cases {
        let mut pod = json!({"spec": {"nodeName": "a", "containers": [container("1")], "overhead": {"cpu": "250m"}}});
        merge(&mut pod, &extra);
        let pod = Pod::new(serde_json::from_value(pod).unwrap(), "allotter").unwrap();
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
        ("spread", json!({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]})),
        ("claim", json!({"volumes": [{"name": "v", "persistentVolumeClaim": {}}]})),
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
    insta::assert_snapshot!(world.pass().join("\n"));
    assert_eq!(world.pass(), NOTHING);
}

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
fn a_bind_that_may_have_happened_keeps_its_room() {
    let mut world = World::new(&["a"], None);
    let lost = Outcome::Unknown(String::new());
    world.pod("first", &cpus("8"));
    assert_eq!(world.answer(&lost), ["first -> a"]);
    world.pod("second", &cpus("8"));
    assert_eq!(world.pass(), ["second: even the best node is short of cpu: 8 asked, 0 available"]);
    world.wait(1);
    assert_eq!(world.answer(&Outcome::Denied("policy".to_owned())), ["first -> a"]);
    assert_eq!(world.pass(), ["second -> a", "first: binding it to a was denied: policy"]);
}

#[test]
fn a_list_removes_what_it_leaves_out() {
    let mut world = World::new(&["a"], None);
    world.pod("old", &cpus("8"));
    assert_eq!(world.pass(), ["old -> a"]);
    world.scheduler.handle_pod(Change::Listing);
    world.pod("new", &cpus("8"));
    assert_eq!(world.pass(), NOTHING);
    world.scheduler.handle_pod(Change::Listed);
    assert_eq!(world.pass(), ["new -> a"]);
}

/// Eight borrowers of one GPU each, and an owner of two, when the reservation has just opened.
fn borrowed() -> World {
    let mut world = World::new(&["a", "b"], Some(NIGHTLY));
    for index in 0..8 {
        world.pod(&format!("spot-{index}"), &gpus(1, "class=opportunistic"));
    }
    world.pod("owner", &gpus(2, "reservation=nightly time-limit=1h"));
    let closed = "owner: its reservation is not open; room is expected from 2027-03-01 22:00 UTC";
    assert_eq!(world.pass()[8], closed);
    world.wait(3600);
    world
}

const PROMISED: &str = "owner: it will run on b once opportunistic pods have left";

#[test]
fn an_owner_evicts_no_more_than_it_needs_even_across_a_rebuild() {
    let mut world = borrowed();
    assert_eq!(world.pass(), ["evict spot-6", "evict spot-7", PROMISED]);
    world.delete("spot-7");
    world.node("a", &json!({"metadata": {"labels": {"new": "label"}}}));
    world.pod("late", &gpus(1, "class=opportunistic"));
    assert_eq!(world.pass(), ["late: even the best node is short of gpu: 1 asked, 0 available"]);
    world.delete("spot-6");
    assert_eq!(world.pass(), ["owner -> b"]);
}

#[test]
fn a_borrower_that_cannot_be_evicted_is_passed_over() {
    let mut world = borrowed();
    assert_eq!(
        world.answer(&Outcome::Unknown("budget".to_owned()))[..2],
        ["evict spot-6", "evict spot-7"]
    );
    assert_eq!(world.pass(), ["evict spot-4", "evict spot-5", PROMISED]);
}

#[test]
fn a_borrower_that_is_leaving_anyway_saves_an_eviction() {
    let mut world = borrowed();
    world.pod("spot-0", &json!({"metadata": {"deletionTimestamp": "2027-03-01T22:00:00Z"}}));
    assert_eq!(world.pass(), ["evict spot-3", &PROMISED.replace("on b", "on a")]);
}

#[test]
fn a_pinned_reservation_keeps_its_node_and_goes_with_it() {
    let mut world =
        World::new(&["a", "b"], Some(&NIGHTLY.replace("resources.gpu = 6", "nodes = 'a'")));
    world.pod("other", &gpus(1, "time-limit=2h"));
    assert_eq!(world.pass(), ["other -> b"]);
    world.wait(3600);
    world.pod("owner", &gpus(1, "reservation=nightly time-limit=1h"));
    assert_eq!(world.pass(), ["owner -> a"]);

    let node = serde_json::from_value(json!({"metadata": {"name": "a"}})).unwrap();
    world.scheduler.handle_node(Change::Gone(node));
    world.pod("late", &gpus(1, "reservation=nightly time-limit=1h"));
    let cause = "refused: the cluster has no node \"a\"";
    assert_eq!(world.pass(), [format!("late: its reservation was {cause}")]);
    let notices: Vec<_> = std::iter::from_fn(|| world.scheduler.poll_notice()).collect();
    assert_eq!(
        notices,
        ["held", cause].map(|verdict| format!("reservation \"nightly\" is {verdict}"))
    );
}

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
fn a_gang_starts_whole_and_evicts_nobody_until_it_can() {
    let mut world = World::new(&["a", "b"], None);
    world.pod("spot", &gpus(4, "class=opportunistic"));
    world.pod("small", &gpus(1, "gang=g gang-size=3"));
    assert_eq!(world.pass(), ["spot -> a", "small: its gang \"g\" has fewer than 3 pods ready"]);
    world.pod("large-1", &gpus(4, "gang=g gang-size=3"));
    world.pod("large-2", &gpus(4, "gang=g gang-size=3"));
    let why = "only 2 of its gang's 3 pods fit; for small, even the best node is short of gpu: 1 asked, 0 available";
    assert_eq!(world.pass(), ["small", "large-1", "large-2"].map(|name| format!("{name}: {why}")));

    world.node("c", &json!({"status": {"allocatable": {"nvidia.com/gpu": "1"}}}));
    let waiting = world.pass();
    assert_eq!((&*waiting[0], waiting.len()), ("evict spot", 4));
    world.delete("spot");
    assert_eq!(world.pass(), ["large-1 -> b", "large-2 -> a", "small -> c"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn no_node_is_overcommitted_and_no_pod_that_fits_is_left(
        steps in prop::collection::vec((0..7_u8, 1..=4_u32, any::<prop::sample::Index>()), 0..60),
    ) {
        let mut world = World::new(&["a", "b"], None);
        let (mut sizes, mut evicted) = (BTreeMap::new(), Vec::new());
        let settling = std::iter::repeat_n((7, 0, None), 20);
        let steps = steps.into_iter().map(|(kind, size, pick)| (kind, size, Some(pick)));
        let free = |world: &World, sizes: &BTreeMap<String, u32>, node: &str| {
            let on_node = world.pods.iter().filter(|(_, pod)| pod["spec"]["nodeName"] == node);
            4_u32.checked_sub(on_node.map(|(name, _)| sizes[name]).sum())
        };
        for (number, (kind, size, pick)) in steps.chain(settling).enumerate() {
            let mut outcome = Outcome::Done;
            match (kind, pick) {
                (0..=2, _) => {
                    sizes.insert(number.to_string(), size);
                    world.pod(&number.to_string(), &gpus(size, if kind == 0 { "" } else { "class=opportunistic" }));
                }
                (3, Some(pick)) if !world.pods.is_empty() => {
                    let name = world.pods.keys().nth(pick.index(world.pods.len())).unwrap().clone();
                    world.delete(&name);
                }
                (4, _) => world.node("a", &json!({"metadata": {"labels": {"step": number.to_string()}}})),
                (5, _) => {
                    outcome = Outcome::Unknown(String::new());
                    world.wait(10);
                }
                _ => {
                    evicted.retain(|name| world.pods.contains_key(name));
                    evicted.drain(..).for_each(|name: String| world.delete(&name));
                    world.wait(10);
                }
            }
            let lines = world.answer(&outcome).into_iter().filter(|_| outcome == Outcome::Done);
            evicted.extend(lines.filter_map(|line| Some(line.strip_prefix("evict ")?.to_owned())));
            prop_assert!(["a", "b"].iter().all(|node| free(&world, &sizes, node).is_some()));
        }
        let most_free = free(&world, &sizes, "a").max(free(&world, &sizes, "b"));
        for (name, pod) in &world.pods {
            prop_assert!(pod["spec"]["nodeName"].is_string() || Some(sizes[name]) > most_free);
        }
    }
}
