//! Small cases of affinity, spread, volumes and devices, each made twice: for kube-scheduler and for `allotter kube`.
//! One node of a case has room, so the verdict is whether that node passes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::bench::kube_scheduler;
use super::claims::{
    ATTACHMENTS, CSI_NODES, DEVICE_CLAIMS, DRIVER, SELECTED_NODE, SLICES, STORAGE_CLASSES,
    VOLUME_CLAIMS, VOLUMES, attachment, bare_node, claiming, device_claim, gpu, mounting, slice,
    storage_class, volume, volume_claim,
};
use super::control_plane::ControlPlane;
use super::objects::{NODES, PODS, explanation, name_of, node_of, pod, with};
use super::process::wait_for;

const CASES: usize = 510;
const SCHEDULERS: [&str; 2] = ["allotter", "peer"];

struct Case {
    /// Its pod and its first node have this name, and all else starts with it.
    name: String,
    dice: DefaultHasher,
    objects: Vec<(String, Value)>,
    /// The status of a claim that someone else holds.
    taken: Option<Value>,
    /// Words of a refusal that the manual lists as ours alone, if the case can call for one.
    listed: Option<&'static str>,
}

impl Case {
    fn new(number: usize, scheduler: &str) -> Self {
        let mut case = Self {
            name: format!("{scheduler}-{number}"),
            dice: DefaultHasher::new(),
            objects: Vec::new(),
            taken: None,
            listed: None,
        };
        number.hash(&mut case.dice);
        let pod = with(pod(&case.name, "1"), "spec.nodeSelector", json!({"case": case.name}));
        let pod = [Self::peers, Self::volumes, Self::devices][number % 3](
            &mut case,
            with(pod, "spec.schedulerName", json!(scheduler)),
        );
        case.add(PODS, pod);
        case
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.dice.write_u8(1);
        choices[usize::from(self.dice.finish().to_le_bytes()[0]) % choices.len()].clone()
    }

    fn add(&mut self, path: &str, object: Value) {
        self.objects.push((path.to_owned(), object));
    }

    fn add_node(&mut self, name: &str, zone: Option<&str>) {
        let mut node = with(
            bare_node(name, if name == self.name { "8" } else { "0" }),
            "metadata.labels.case",
            json!(self.name),
        );
        if let Some(zone) = zone {
            node["metadata"]["labels"]["zone"] = json!(format!("{}-{zone}", self.name));
        }
        self.add(NODES, node);
    }

    fn labels(&mut self) -> Value {
        let app = self.pick(&["x", "x", "y"]);
        json!({"app": format!("{}-{app}", self.name)})
    }

    fn affinity(&mut self, kind: &str) -> Value {
        let scope = self.pick(&[
            json!({}),
            json!({}),
            json!({"namespaces": ["red"]}),
            json!({"namespaceSelector": {}}),
            json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "red"}}}),
        ]);
        let term = with(
            with(scope, "labelSelector.matchLabels", self.labels()),
            "topologyKey",
            json!(self.pick(&["zone", "kubernetes.io/hostname"])),
        );
        json!({kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    }

    fn peers(&mut self, own: Value) -> Value {
        let nodes = [self.name.clone(), format!("{}-b", self.name), format!("{}-c", self.name)];
        for node in &nodes {
            let zone = self.pick(&[Some("1"), Some("1"), Some("2"), Some("2"), Some("3"), None]);
            self.add_node(node, zone);
        }
        for number in 0..self.pick(&[1, 2, 3]) {
            let namespace = self.pick(&["default", "default", "red"]);
            let other = with(
                pod(&format!("{namespace}/{}-other-{number}", self.name), "0"),
                "metadata.labels",
                self.labels(),
            );
            let affinity = if self.pick(&[true, false, false, false]) {
                self.affinity("podAntiAffinity")
            } else {
                json!({})
            };
            let node = self.pick(&[&nodes[0], &nodes[0], &nodes[1], &nodes[2]]);
            self.add(
                &format!("/api/v1/namespaces/{namespace}/pods"),
                with(with(other, "spec.nodeName", json!(node)), "spec.affinity", affinity),
            );
        }
        let own = with(own, "metadata.labels", self.labels());
        match self.pick(&["podAffinity", "podAntiAffinity", "spread"]) {
            "spread" => {
                let spread = json!([{
                    "topologyKey": self.pick(&["zone", "kubernetes.io/hostname"]), "maxSkew": self.pick(&[1, 1, 2]), "minDomains": self.pick(&[1, 3]),
                    "labelSelector": {"matchLabels": self.labels()}, "whenUnsatisfiable": "DoNotSchedule", "nodeAffinityPolicy": self.pick(&["Honor", "Ignore"]),
                }]);
                with(own, "spec.topologySpreadConstraints", spread)
            }
            kind => with(own, "spec.affinity", self.affinity(kind)),
        }
    }

    fn volumes(&mut self, own: Value) -> Value {
        let name = self.name.clone();
        self.add_node(&name, Some("1"));
        let zones = json!([{"matchLabelExpressions": [{"key": "zone", "values": [format!("{name}-{}", self.pick(&[1, 1, 2]))]}]}]);
        let class =
            storage_class(&name, self.pick(&["disk.example.com", "kubernetes.io/no-provisioner"]));
        self.listed = (class["provisioner"] != "disk.example.com").then_some("at the volume limit");
        self.add(STORAGE_CLASSES, with(class, "allowedTopologies", zones));
        let driver = json!({"name": "disk.example.com", "nodeID": name, "allocatable": {"count": self.pick(&[1, 2, 9])}});
        self.add(CSI_NODES, json!({"metadata": {"name": name}, "spec": {"drivers": [driver]}}));
        let claims: Vec<_> = (0..3).map(|number| format!("{name}-{number}")).collect();
        for (number, own) in claims.iter().enumerate() {
            let (size, host) = (
                self.pick(&["1Gi", "2Gi", "4Gi"]),
                self.pick(&[&*name, &name, &name, "elsewhere"]),
            );
            let (mut volume, mut claim) =
                (volume(own, &name, size, host), volume_claim(own, &name));
            // The first is bound, as another pod may have it.
            if number == 0 {
                let modes = json!([self.pick(&["ReadWriteOnce", "ReadWriteOncePod"])]);
                volume = with(
                    with(volume, "spec.accessModes", modes.clone()),
                    "spec.capacity.storage",
                    json!("2Gi"),
                );
                volume =
                    with(volume, "spec.claimRef", json!({"namespace": "default", "name": own}));
                claim = with(with(claim, "spec.accessModes", modes), "spec.volumeName", json!(own));
            }
            self.add(VOLUMES, volume);
            self.add(VOLUME_CLAIMS, claim);
        }
        if self.pick(&[true, false]) {
            self.add(
                PODS,
                with(
                    mounting(pod(&format!("{name}-other"), "0"), &claims[..1]),
                    "spec.nodeName",
                    json!(name),
                ),
            );
        }
        if self.pick(&[true, false, false]) {
            // kube-scheduler counts an attachment only if its volume is there.
            let left = format!("{name}-left");
            self.add(VOLUMES, volume(&left, "", "1Gi", &name));
            self.add(ATTACHMENTS, attachment(&left, "disk.example.com", &name));
        }
        mounting(own, &claims[self.pick(&[0..1, 0..2, 1..2, 1..3])])
    }

    fn devices(&mut self, own: Value) -> Value {
        let name = self.name.clone();
        self.add_node(&name, None);
        let is_shared = self.pick(&[true, false, false]);
        // kube-scheduler 1.34 looks no further than a shareable device with too little left, so only the last may be one.
        let (last, sizes) =
            (self.pick(&[1, 2, 3]), if is_shared { ["80Gi", "80Gi"] } else { ["40Gi", "80Gi"] });
        let devices: Vec<_> = (0..=last).map(|number| {
            let attributes = json!({"model": {"string": self.pick(&["a100", "h100"])}, "numa": {"int": self.pick(&[0, 1])}});
            let device = with(with(gpu(number), "attributes", attributes), "capacity.memory.value", json!(self.pick(&sizes)));
            let taints = self.pick(&[json!([]), json!([]), json!([]), json!([{"key": "hot", "effect": "NoSchedule"}])]);
            with(with(device, "taints", taints), "allowMultipleAllocations", json!(is_shared))
        }).collect();
        self.add(SLICES, slice(&name, devices));
        if self.pick(&[true, false]) {
            let mut result = json!({"request": "gpu", "driver": DRIVER, "pool": name, "device": format!("gpu-{last}")});
            if is_shared {
                result = with(
                    with(result, "shareID", json!("00000000-0000-4000-8000-000000000000")),
                    "consumedCapacity.memory",
                    json!("30Gi"),
                );
            }
            let holder = json!({"apiGroup": "example.com", "resource": "things", "name": "thing", "uid": "thing"});
            self.taken = Some(
                json!({"allocation": {"devices": {"results": [result]}}, "reservedFor": [holder]}),
            );
            self.add(DEVICE_CLAIMS, device_claim(&format!("{name}-other"), json!({})));
        }
        let expression = self.pick(&[
            "true",
            "device.attributes['gpu.nvidia.com'].model == 'h100'",
            "device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('40Gi'))",
        ]);
        let exactly = if is_shared {
            json!({"capacity": {"requests": {"memory": self.pick(&["20Gi", "60Gi"])}}})
        } else {
            self.pick(&[
                json!({}),
                json!({"count": 2}),
                json!({"count": 2}),
                json!({"allocationMode": "All"}),
            ])
        };
        self.listed = exactly.get("allocationMode").map(|_| "short of gpu");
        let exactly = with(
            exactly,
            "tolerations",
            self.pick(&[json!([]), json!([{"key": "hot", "operator": "Exists"}])]),
        );
        let mut claim = device_claim(
            &name,
            with(exactly, "selectors", json!([{"cel": {"expression": expression}}])),
        );
        if self.pick(&[true, false, false]) {
            let first = with(
                claim["spec"]["devices"]["requests"][0]["exactly"].take(),
                "name",
                json!("first"),
            );
            let second =
                json!({"name": "second", "deviceClassName": "gpu", "count": self.pick(&[2, 3, 4])});
            claim["spec"]["devices"]["requests"] =
                json!([{"name": "gpu", "firstAvailable": [first, second]}]);
        }
        let constraints =
            self.pick(&[json!([]), json!([{"matchAttribute": "gpu.nvidia.com/numa"}])]);
        self.add(DEVICE_CLAIMS, with(claim, "spec.devices.constraints", constraints));
        claiming(own, &name)
    }
}

pub(super) fn run(plane: &mut ControlPlane) -> Result<()> {
    let admin = &plane.admin;
    let cases: Vec<_> = (0..CASES)
        .flat_map(|number| SCHEDULERS.map(|scheduler| Case::new(number, scheduler)))
        .collect();
    // Nodes and storage classes come first. Otherwise the controllers would collect the nodes' pods, and bind the classes' claims at once.
    for are_first in [true, false] {
        let objects: Vec<_> = cases
            .iter()
            .flat_map(|case| &case.objects)
            .filter(|(path, _)| [NODES, STORAGE_CLASSES].contains(&path.as_str()) == are_first)
            .collect();
        admin.create_many(0..objects.len(), |index| objects[index].clone())?;
    }
    for (name, status) in cases.iter().filter_map(|case| Some((&case.name, case.taken.as_ref()?))) {
        admin.patch(&format!("{DEVICE_CLAIMS}/{name}-other/status"), &json!({"status": status}))?;
    }
    wait_for("the volumes' controller", || {
        let is_settled = |claim: &Value| {
            claim["spec"]["volumeName"].is_null() || claim["status"]["phase"] != "Pending"
        };
        let is_done = admin.list(VOLUME_CLAIMS)?.iter().all(is_settled)
            && admin.list(VOLUMES)?.iter().all(|volume| volume["status"]["phase"] != "Pending");
        Ok(is_done.then_some(()))
    })?;

    let (_peer, scheduler) = (kube_scheduler(plane, SCHEDULERS[1])?, plane.scheduler("")?);
    let admin = &plane.admin;
    let verdicts = wait_for("every verdict", || {
        std::thread::sleep(std::time::Duration::from_secs(2));
        let (pods, claims) = (admin.list(PODS)?, admin.list(VOLUME_CLAIMS)?);
        let pods: std::collections::HashMap<_, _> =
            pods.iter().map(|pod| (name_of(pod), pod)).collect();
        let verdict = |Case { name, .. }: &Case| {
            let is_handed_over = || {
                claims.iter().any(|claim| claim["metadata"]["annotations"][SELECTED_NODE] == *name)
            };
            if node_of(pods[name]).is_some() || is_handed_over() {
                return Some(None);
            }
            explanation(pods[name])
                .filter(|(_, message)| !message.starts_with("it will run"))
                .map(|(_, message)| Some(message.to_owned()))
        };
        Ok(cases.iter().map(verdict).collect::<Option<Vec<_>>>())
    })?;
    let is_listed = |number: usize, ours: &Option<String>| {
        ours.as_ref()
            .zip(cases[2 * number].listed)
            .is_some_and(|(ours, words)| ours.contains(words))
    };
    let unlike =
        verdicts.chunks(2).enumerate().filter(|(_, pair)| pair[0].is_some() != pair[1].is_some());
    let (listed, wrong): (Vec<_>, Vec<_>) =
        unlike.partition(|(number, pair)| is_listed(*number, &pair[0]));
    ensure!(wrong.is_empty(), "in {} cases only one refuses, ours first: {wrong:#?}", wrong.len());
    let refused = verdicts.chunks(2).filter(|pair| pair[1].is_some()).count();
    ensure!(
        (CASES / 4..CASES * 3 / 4).contains(&refused),
        "{refused} cases are refused, which shows little"
    );
    writeln!(
        stdout(),
        "e2e differential: both refuse {refused} of {CASES} cases, and allotter {} more",
        listed.len()
    )?;
    scheduler.stop()
}
