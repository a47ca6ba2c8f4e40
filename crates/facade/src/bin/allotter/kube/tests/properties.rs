//! The promises, under any mix of pods, gangs, teams, volumes, devices, node changes, lost answers and new leaders.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;

const NODES: [&str; 3] = ["a", "b", "c"];
const TEAMS: &str = "preempt = ['reclaim']\n\
    [[tenant]]\nname = 'red'\nguarantee.gpu = 3\nlimit.gpu = 7\n[[tenant]]\nname = 'blue'\nguarantee.gpu = 5";
const RED_LIMIT: u32 = 7;
const VOLUMES_ON_A_NODE: usize = 2;

#[derive(Debug, Clone)]
enum Step {
    Add {
        is_red: bool,
        size: u32,
        count: usize,
        /// How many more pods than its size a gang has.
        spares: usize,
        priority: i32,
        annotations: &'static str,
        rule: &'static str,
    },
    Delete(Index),
    /// A pod fails, and its controller makes another.
    Replace(Index),
    /// The owner of a pod that runs edits its annotations.
    Shield(Index),
    ChangeLeader,
    Succeed(Index),
    Keep(Index),
    Cordon(usize, bool),
    /// The node goes, and its pods with it.
    ReplaceNode(usize, u32),
    /// Decisions are made, and nothing is sent.
    Decide,
    /// One request is sent.
    SendOne,
    LoseAnswers,
    Deny,
    LetVictimsGo,
    Wait(u32),
    SetClockBack,
    Reload,
}

fn step() -> impl Strategy<Value = Step> {
    let annotations = prop::sample::select(&[
        "",
        "class=opportunistic",
        "time-limit=1m",
        "time-limit=1h reservation=nightly",
    ]);
    let rules = [
        "",
        "",
        "",
        "",
        "",
        "port",
        "podAffinity",
        "podAntiAffinity",
        "spread",
        "preference",
        "volume",
        "volume",
        "device",
        "device",
    ];
    let add = (
        (any::<bool>(), 1..=4_u32),
        prop::sample::select(&[(1, 0), (1, 0), (1, 0), (2, 0), (3, 0), (2, 1)]),
        prop::sample::select(&[0, 0, 0, 1]),
        annotations,
        prop::sample::select(rules.to_vec()),
    );
    prop_oneof![
        8 => add.prop_map(|((is_red, size), (count, spares), priority, annotations, rule)| Step::Add { is_red, size, count, spares, priority, annotations, rule }),
        2 => any::<Index>().prop_map(Step::Replace),
        1 => any::<Index>().prop_map(Step::Shield),
        2 => Just(Step::ChangeLeader),
        2 => any::<Index>().prop_map(Step::Delete),
        1 => any::<Index>().prop_map(Step::Succeed),
        1 => any::<Index>().prop_map(Step::Keep),
        1 => (0..3_usize, any::<bool>()).prop_map(|(node, is_on)| Step::Cordon(node, is_on)),
        1 => (0..3_usize, 2..=6_u32).prop_map(|(node, size)| Step::ReplaceNode(node, size)),
        2 => Just(Step::Decide),
        3 => prop::sample::select(&[Step::SendOne, Step::LoseAnswers, Step::Deny]),
        2 => Just(Step::LetVictimsGo),
        2 => prop::sample::select(&[1, 11, 100, 3600]).prop_map(Step::Wait),
        1 => prop::sample::select(&[Step::SetClockBack, Step::Reload]),
    ]
}

struct Trial {
    world: World,
    /// Each node's GPUs, and whether it is cordoned.
    nodes: [(u32, bool); 3],
    made: usize,
    /// The binds whose answers were lost. One of a pod with devices is sent again whatever has changed.
    lost: Vec<String>,
}

/// The GPUs that a pod asks for, itself or by its claim.
fn size(pod: &Value) -> u32 {
    pod["metadata"]["size"].as_u64().unwrap().try_into().unwrap()
}

/// What the pod's annotations said when it was made.
fn asked<'a>(pod: &'a Value, key: &str) -> &'a Value {
    &pod["metadata"]["asked"][format!("allotter/{key}")]
}

fn is_leaving(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

fn has_port(pod: &Value) -> bool {
    pod["spec"]["containers"][0]["ports"].is_array()
}

impl Trial {
    fn running(&self) -> impl Iterator<Item = &Value> + Clone {
        self.world.pods.values().filter(|pod| {
            pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] != "Succeeded"
        })
    }

    fn on(&self, node: usize) -> impl Iterator<Item = &Value> + Clone {
        self.running().filter(move |pod| pod["spec"]["nodeName"] == NODES[node])
    }

    fn red(&self) -> u32 {
        self.running().filter(|pod| pod["metadata"]["namespace"] == "red").map(size).sum()
    }

    fn delete_where(&mut self, is_chosen: impl Fn(&Value) -> bool) {
        let names: Vec<_> = self
            .world
            .pods
            .iter()
            .filter(|(_, pod)| is_chosen(pod))
            .map(|(name, _)| name.clone())
            .collect();
        for name in names {
            self.world.delete(&name);
        }
    }

    fn set_node(&mut self, node: usize, (size, is_cordoned): (u32, bool)) {
        self.nodes[node] = (size, is_cordoned);
        // The first node has a device plugin, and the others have a DRA driver.
        let allocatable = json!({"nvidia.com/gpu": if node == 0 { size } else { 0 }.to_string()});
        let cards: Vec<_> = (0..size)
            .filter(|_| node > 0)
            .map(|number| devices::card(&number.to_string(), "x"))
            .collect();
        self.world.put::<SliceObject>(devices::slice(NODES[node], &cards));
        volumes::limit_volumes(&mut self.world, NODES[node], VOLUMES_ON_A_NODE);
        self.world.node(NODES[node], &json!({"spec": {"unschedulable": is_cordoned}, "status": {"allocatable": allocatable}}));
    }

    fn add(&mut self, name: &str, mut pod: Value) {
        let (namespace, own) = name.split_once('/').unwrap();
        let extra = match pod["metadata"]["rule"].as_str().unwrap() {
            "" => json!({}),
            "port" => {
                pod["spec"]["containers"][0]["ports"] = json!([{"hostPort": 80}]);
                json!({})
            }
            "preference" => preferences::prefers(&[("c", 9), ("b", 5)]),
            "device" => devices::claiming(
                &mut self.world,
                name,
                &json!({"exactly": {"deviceClassName": "gpu", "count": size(&pod)}}),
            ),
            "volume" => {
                // A volume is made for each claim, on some node, and any claim may take it.
                let host = json!({"key": "host", "operator": "In", "values": [NODES[self.world.objects.len() % 3]]});
                let place =
                    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}});
                let spec = json!({"storageClassName": "local", "csi": {"driver": volumes::EBS}, "nodeAffinity": place});
                self.world.put::<VolumeObject>(json!({"metadata": {"name": own}, "spec": spec, "status": {"phase": "Available"}}));
                let metadata = json!({"namespace": namespace, "name": own, "uid": name});
                self.world.put::<VolumeClaimObject>(
                    json!({"metadata": metadata, "spec": {"storageClassName": "local"}}),
                );
                volumes::mounting(own)
            }
            rule => peers::with_rule(json!({}), rule, "host"),
        };
        self.world.pod(name, &with(pod, &extra));
    }

    /// Whether a pod's gang has pods that stay on nodes, fewer than it needs, and none that a budget keeps.
    fn is_short(&self, pod: &Value) -> bool {
        let Some(size) = asked(pod, "gang-size").as_str() else { return false };
        let is_mate =
            |other: &&Value| asked(other, "gang") == asked(pod, "gang") && !is_leaving(other);
        let bound = self
            .world
            .pods
            .values()
            .filter(|other| other["spec"]["nodeName"].is_string())
            .filter(is_mate);
        let is_kept = |(name, other)| {
            self.world.kept.contains(name) && asked(other, "gang") == asked(pod, "gang")
        };
        self.running().any(|other| is_mate(&other))
            && bound.count() < size.parse().unwrap()
            && !self.world.pods.iter().any(is_kept)
    }

    /// A pod that is bound has what it claims, on its own node.
    fn check_claims(&self, pod: &Value) {
        let (name, node) =
            (&pod["metadata"]["uid"].as_str().unwrap().replace('_', "/"), &pod["spec"]["nodeName"]);
        let extended = pod["status"]["extendedResourceClaimStatus"]["resourceClaimName"].as_str();
        let extended = extended
            .map(|claim| format!("{}/{claim}", pod["metadata"]["namespace"].as_str().unwrap()));
        if let Some(key) =
            extended.or((pod["metadata"]["rule"] == "device").then(|| name.to_owned()))
        {
            let status = &self.world.get::<DeviceClaimObject>(&key)["status"];
            let grants =
                status["allocation"]["devices"]["results"].as_array().into_iter().flatten();
            assert_eq!(
                grants.filter(|grant| grant["pool"] == *node).count(),
                size(pod) as usize,
                "the devices of {name}"
            );
            assert_eq!(status["reservedFor"][0]["uid"], pod["metadata"]["uid"]);
        } else {
            assert_eq!(node, NODES[0], "{name} has no devices");
        }
        if pod["metadata"]["rule"] == "volume" {
            let volume = self.world.get::<VolumeObject>(
                self.world.get::<VolumeClaimObject>(name)["spec"]["volumeName"].as_str().unwrap(),
            );
            let term = &volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0];
            assert_eq!(term["matchExpressions"][0]["values"][0], *node, "the volume of {name}");
        }
    }

    fn take(&mut self, step: &Step) {
        let pick = |world: &World, index: &Index| {
            world.pods.keys().nth(index.index(world.pods.len().max(1))).cloned()
        };
        match step {
            &Step::Add { is_red, size, count, spares, priority, annotations, rule } => {
                self.made += 1;
                let gang = if count > 1 {
                    format!("gang={} gang-size={count}", self.made)
                } else {
                    String::new()
                };
                let mut pod =
                    gpus(if rule == "device" { 0 } else { size }, &format!("{annotations} {gang}"));
                let facts =
                    json!({"size": size, "rule": rule, "asked": pod["metadata"]["annotations"]});
                merge(&mut pod, &json!({"metadata": facts, "spec": {"priority": priority}}));
                for rank in 0..count + spares {
                    self.add(
                        &format!("{}/{}-{rank}", if is_red { "red" } else { "blue" }, self.made),
                        pod.clone(),
                    );
                }
            }
            Step::Replace(index) => {
                if let Some(name) =
                    pick(&self.world, index).filter(|name| self.world.node_of(name).is_some())
                {
                    let old = self.world.pods[&name].clone();
                    self.world.delete(&name);
                    let facts = ["size", "rule", "asked"].map(|key| (key, &old["metadata"][key]));
                    let metadata = with(
                        json!(BTreeMap::from(facts)),
                        &json!({"annotations": old["metadata"]["asked"]}),
                    );
                    let spec = json!({"containers": old["spec"]["containers"], "priority": old["spec"]["priority"]});
                    self.add(&format!("{name}-again"), json!({"metadata": metadata, "spec": spec}));
                }
            }
            Step::Shield(index) => {
                if let Some(name) =
                    pick(&self.world, index).filter(|name| self.world.node_of(name).is_some())
                {
                    self.world.pod(&name, &json!({"metadata": gpus(0, "class=guaranteed gang=shield gang-size=9")["metadata"]}));
                }
            }
            Step::ChangeLeader => self.world.change_leader(),
            Step::Delete(index) => {
                if let Some(name) = pick(&self.world, index) {
                    self.world.delete(&name);
                }
            }
            Step::Succeed(index) => {
                if let Some(name) = pick(&self.world, index)
                    .filter(|name| self.world.pods[name]["spec"]["nodeName"].is_string())
                {
                    self.world.pod(&name, &json!({"status": {"phase": "Succeeded"}}));
                    self.world.release_claims(&name);
                }
            }
            Step::Keep(index) => self.world.kept.extend(pick(&self.world, index)),
            &Step::Cordon(node, is_on) => self.set_node(node, (self.nodes[node].0, is_on)),
            &Step::ReplaceNode(node, size) => {
                self.world.remove_node(NODES[node]);
                self.world.scheduler.pass(self.world.now);
                self.delete_where(|pod| pod["spec"]["nodeName"] == NODES[node]);
                self.set_node(node, (size, false));
            }
            Step::Decide => drop(self.world.scheduler.pass(self.world.now)),
            Step::LoseAnswers => {
                self.lost.extend(self.world.answer(&Outcome::Unknown(String::new())));
            }
            Step::Deny => drop(self.world.answer(&Outcome::Denied(String::new()))),
            Step::SendOne => self.world.send(1),
            Step::LetVictimsGo => {
                self.delete_where(is_leaving);
            }
            Step::Wait(seconds) => self.world.wait(*seconds),
            Step::SetClockBack => self.world.now -= Span::MINUTE,
            Step::Reload => self.world.set_files(self.world.files.clone()),
        }
    }

    /// Makes a pass, and checks what must always hold.
    fn check(&mut self) {
        let has_teams = self.world.files.tenancy.is_some();
        for line in self.world.moves() {
            if let Some((_, node)) = line.split_once(" -> ") {
                let is_cordoned =
                    self.nodes[NODES.iter().position(|name| *name == node).unwrap()].1;
                assert!(
                    !is_cordoned || (node != NODES[0] && self.lost.contains(&line)),
                    "{line}: it is cordoned"
                );
            } else if let Some(victim) =
                line.strip_prefix("evict ").map(|name| &self.world.pods[name])
            {
                let is_preemptible = has_teams || victim["spec"]["priority"] == 0;
                let can_borrow = *asked(victim, "class") == "opportunistic"
                    || asked(victim, "time-limit").is_string();
                assert!(
                    is_preemptible || can_borrow || asked(victim, "gang").is_string(),
                    "{line}: nothing is more urgent"
                );
                assert!(!self.is_short(victim), "{line}: too little of its gang stays");
            }
        }
        let claims = self.world.all::<DeviceClaimObject>();
        let grants = claims
            .filter_map(|claim| claim["status"]["allocation"]["devices"]["results"].as_array())
            .flatten();
        let devices: Vec<_> =
            grants.map(|grant| format!("{}/{}", grant["pool"], grant["device"])).collect();
        assert_eq!(
            devices.len(),
            BTreeSet::from_iter(&devices).len(),
            "a device is allocated twice"
        );
        self.running().for_each(|pod| self.check_claims(pod));
        for (node, (gpus, _)) in self.nodes.into_iter().enumerate() {
            assert!(self.on(node).map(size).sum::<u32>() <= gpus, "{node} is overcommitted");
            assert!(
                self.on(node).filter(|pod| has_port(pod)).count() <= 1,
                "{node} has a port twice"
            );
            let volumes = self.on(node).filter(|pod| pod["metadata"]["rule"] == "volume").count();
            assert!(volumes <= VOLUMES_ON_A_NODE, "{node} has too many volumes");
            let peers = self.on(node).filter(|pod| {
                pod["metadata"]["labels"].is_object() && pod["metadata"]["namespace"] == "red"
            });
            let is_aloof = |pod: &Value| pod["spec"]["affinity"]["podAntiAffinity"].is_object();
            assert!(
                peers.clone().count() < 2 || !peers.clone().any(is_aloof),
                "{node} breaks an anti-affinity"
            );
        }
        assert!(!has_teams || self.red() <= RED_LIMIT, "red is past its limit");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn nothing_is_overcommitted_and_no_pod_is_left_without_cause(
        steps in prop::collection::vec((step(), prop::bool::weighted(0.7)), 0..40),
        policy in prop::sample::select(&[Policy::Fifo, Policy::Greedy, Policy::Greedy, Policy::Easy, Policy::Conservative]),
        (has_reservation, has_teams) in any::<(bool, bool)>(),
        order in prop::sample::select(&[OrderName::Arrival, OrderName::ShortFirst]),
    ) {
        let files = files(if has_reservation { NIGHTLY } else { "" }, if has_teams { TEAMS } else { "" });
        let mut trial = Trial { world: World::ordered(&[], policy, order, files), nodes: [(4, false); 3], made: 0, lost: Vec::new() };
        trial.world.put::<DeviceClassObject>(json!({"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": "nvidia.com/gpu"}}));
        trial.world.put::<StorageClassObject>(json!({"metadata": {"name": "local"}, "volumeBindingMode": "WaitForFirstConsumer"}));
        (0..3).for_each(|node| trial.set_node(node, (4, false)));
        for (step, is_followed_by_pass) in &steps {
            trial.take(step);
            if *is_followed_by_pass {
                trial.check();
            }
        }
        for _ in 0..20 {
            trial.take(&Step::LetVictimsGo);
            trial.world.wait(70);
            trial.check();
        }
        for (name, pod) in trial.world.pods.iter().filter(|(_, pod)| pod["spec"]["nodeName"].is_null()) {
            let (condition, annotations) = (condition(pod, "PodScheduled"), &pod["metadata"]["annotations"]);
            prop_assert!(condition.is_object(), "{name} does not say why it waits");
            prop_assert!(!trial.is_short(pod), "the gang of {name} is neither whole nor gone");
            let is_plain = ["", "port", "preference"].iter().any(|rule| pod["metadata"]["rule"] == *rule)
                && annotations["allotter/gang"].is_null()
                && annotations["allotter/reservation"].is_null();
            let fits = |node: usize| {
                let (gpus, is_cordoned) = trial.nodes[node];
                let clashes = has_port(pod) && trial.on(node).any(has_port);
                !is_cordoned && !clashes && trial.on(node).map(size).sum::<u32>() + size(pod) <= gpus
            };
            // Once its status names a claim, it keeps to the nodes that serve claims.
            let is_plain = is_plain && pod["status"]["extendedResourceClaimStatus"].is_null();
            if policy == Policy::Greedy && is_plain && !has_reservation && !has_teams {
                prop_assert!(!(0..3).any(fits), "{name} fits, and says {condition}");
            }
        }
    }
}
