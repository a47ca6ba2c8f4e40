//! What is recorded, with the watches played by hand.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use allotter::{Span, Time};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::folder::Folder;
use super::recorder::Recorder;
use crate::kube::objects::{NodeObject, PodObject};
use crate::kube::tests::{START, cpus, end_lists, gpus, owned_by, show, with};
use crate::kube::watched::{Change, Stored, Stores};

/// A cluster of two nodes, and the recorder that watches it, if one does.
struct Scene {
    folder: TempDir,
    running: Option<(Folder, Recorder)>,
    pods: BTreeMap<String, Value>,
    /// Every change to a pod, with whether it was the pod's removal. Its position is its resource version.
    history: Vec<(Value, bool)>,
    now: Time,
}

fn change_of((pod, is_gone): &(Value, bool)) -> Change<PodObject> {
    let object = serde_json::from_value(pod.clone()).unwrap();
    if *is_gone { Change::Gone(object) } else { Change::Put(object) }
}

impl Scene {
    fn new() -> Self {
        let mut scene = Self {
            folder: tempdir().unwrap(),
            running: None,
            pods: BTreeMap::new(),
            history: Vec::new(),
            now: START,
        };
        scene.start(true);
        scene
    }

    /// Kills the recorder and starts another, which `catches_up` if the API server still has the history.
    fn start(&mut self, catches_up: bool) {
        self.running = None;
        let (folder, progress) = Folder::open(self.folder.path()).unwrap();
        let seen = progress
            .version
            .filter(|_| catches_up)
            .map_or(usize::MAX, |version| usize::try_from(version).unwrap() + 1);
        let mut recorder =
            Recorder::new(Stores::new("nvidia.com/gpu", "gpu.nvidia.com"), None, progress);
        for (name, model, taints) in [
            ("a", "a100", json!([])),
            ("b", "h100", json!([{"key": "team", "value": "x", "effect": "NoSchedule"}])),
        ] {
            let node = json!({
                "metadata": {"name": name, "labels": {"model": model, "unused": "1"}}, "spec": {"taints": taints},
                "status": {"allocatable": {"cpu": "8", "memory": "64Gi", "nvidia.com/gpu": "4", "pods": "110"}},
            });
            NodeObject::handle(
                Change::Put(serde_json::from_value(node).unwrap()),
                &mut recorder.stores,
            );
        }
        end_lists(&mut recorder.stores);
        let listed = self.pods.values().map(|pod| change_of(&(pod.clone(), false)));
        for change in self
            .history
            .iter()
            .skip(seen)
            .map(change_of)
            .chain([Change::Listing])
            .chain(listed)
            .chain([Change::Listed])
        {
            recorder.handle_pod(change, self.now);
        }
        self.running = Some((folder, recorder));
        self.write();
    }

    fn tell(&mut self, mut pod: Value, is_gone: bool) -> Value {
        pod["metadata"]["resourceVersion"] = json!(self.history.len().to_string());
        self.history.push((pod.clone(), is_gone));
        if let Some((_, recorder)) = &mut self.running {
            recorder.handle_pod(change_of(&self.history[self.history.len() - 1]), self.now);
            recorder.update(self.now);
        }
        pod
    }

    /// Creates or changes a pod.
    fn pod(&mut self, name: &str, extra: &Value) {
        let new = || json!({"metadata": {"name": name, "namespace": "ns", "uid": format!("uid-{name}"), "creationTimestamp": show(self.now)}, "spec": {}});
        let pod = with(self.pods.remove(name).unwrap_or_else(new), extra);
        let pod = self.tell(pod, false);
        self.pods.insert(name.to_owned(), pod);
    }

    fn bind(&mut self, name: &str, node: &str) {
        self.pod(
            name,
            &json!({"spec": {"nodeName": node}, "status": {"startTime": show(self.now)}}),
        );
    }

    fn end(&mut self, name: &str, phase: &str) {
        let container =
            json!({"name": "main", "state": {"terminated": {"finishedAt": show(self.now)}}});
        self.pod(name, &json!({"status": {"phase": phase, "containerStatuses": [container]}}));
    }

    fn delete(&mut self, name: &str) {
        self.pod(name, &json!({"metadata": {"deletionTimestamp": show(self.now)}}));
        let pod = self.pods.remove(name).unwrap();
        self.tell(pod, true);
    }

    fn wait(&mut self, seconds: u32) {
        self.now += Span::from_secs(seconds);
    }

    fn write(&mut self) {
        if let Some((folder, recorder)) = &mut self.running {
            recorder.outdate_rows();
            assert!(recorder.update(self.now));
            folder.write(recorder, self.now).unwrap();
        }
    }

    fn table(&mut self, name: &str) -> String {
        self.write();
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    /// These cells of each job, sorted.
    fn cells(&mut self, columns: &[&str]) -> Vec<String> {
        let table = self.table("jobs.csv");
        let rows = csv::Reader::from_reader(table.as_bytes())
            .into_deserialize::<BTreeMap<String, String>>();
        let mut rows: Vec<_> = rows
            .map(Result::unwrap)
            .map(|row| columns.iter().map(|&column| &*row[column]).collect::<Vec<_>>().join(" "))
            .collect();
        rows.sort();
        rows
    }
}

/// One pod in each state, a `DaemonSet`'s, and what must not be recorded.
fn ordinary() -> Scene {
    let mut scene = Scene::new();
    let secret = json!([{"name": "main", "args": ["secret"], "env": [{"name": "KEY", "value": "secret"}], "resources": {"requests": {"cpu": "1500m", "memory": "1536Mi"}}}]);
    scene.pod("agent", &with(cpus("500m"), &owned_by("apps/v1", "DaemonSet", "agent")));
    scene.pod("done", &json!({"spec": {"containers": secret, "priority": 100}}));
    scene.pod("failed", &gpus(1, "class=opportunistic"));
    scene.pod("deleted", &gpus(2, "time-limit=1h"));
    scene.pod(
        "running",
        &with(
            gpus(4, "reservation=nightly"),
            &json!({"spec": {"nodeSelector": {"model": "a100"}}}),
        ),
    );
    scene.pod("waiting", &gpus(8, "reservation=unknown"));
    let seal = json!({"type": "allotter/Terms", "status": "True", "message": r#"{"reservation":"nightly"}"#});
    scene.pod("running", &json!({"status": {"conditions": [seal]}}));
    scene.wait(10);
    for name in ["agent", "done", "failed", "deleted", "running"] {
        scene.bind(name, "a");
    }
    scene.wait(60);
    scene.end("done", "Succeeded");
    scene.end("failed", "Failed");
    scene.delete("deleted");
    scene.wait(5);
    scene
}

#[test]
fn the_tables_have_each_pod_and_each_node_less_its_daemons() {
    let mut scene = ordinary();
    insta::assert_snapshot!(scene.table("jobs.csv") + &scene.table("nodes.csv"));
    assert!(!scene.table("recorder.json").contains("secret"));
}

#[test]
fn affinity_and_tolerations_become_constraints() {
    let mut scene = Scene::new();
    let any_taint = json!([{"operator": "Exists"}]);
    for (operator, values) in [
        ("In", json!(["a100", "l4"])),
        ("NotIn", json!(["a100"])),
        ("Exists", json!([])),
        ("DoesNotExist", json!([])),
    ] {
        let terms = json!([{"matchExpressions": [{"key": "model", "operator": operator, "values": values}]}]);
        let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
        scene.pod(operator, &json!({"spec": {"affinity": affinity, "tolerations": any_taint}}));
    }
    scene.pod("intolerant", &json!({}));
    scene.pod("there-before-the-taint", &json!({"spec": {"nodeName": "b"}}));
    scene.pod(
        "there-before-the-label",
        &json!({"spec": {"nodeName": "a", "nodeSelector": {"model": "h100"}}}),
    );
    insta::assert_snapshot!(scene.cells(&["id", "constraint"]).join("\n"));
}

#[test]
fn the_first_pods_of_a_gang_are_one_job_and_so_are_those_of_its_next_run() {
    let (mut scene, member) = (Scene::new(), gpus(1, "gang=train gang-size=2"));
    for name in ["a0", "a1", "a2"] {
        scene.pod(name, &member);
        scene.start(true);
    }
    for name in ["a0", "a1", "a2"] {
        scene.bind(name, "a");
        scene.delete(name);
    }
    scene.write();
    for name in ["b0", "b1"] {
        scene.pod(name, &member);
    }
    let expected = [
        "ns/a0 ns/train-uid-a0",
        "ns/a1 ns/train-uid-a0",
        "ns/a2 ",
        "ns/b0 ns/train-uid-b0",
        "ns/b1 ns/train-uid-b0",
    ];
    assert_eq!(scene.cells(&["id", "gang"]), expected);
}

#[test]
fn a_replacement_takes_a_waiting_pods_place_and_one_that_is_left_behind_waits_alone() {
    let (mut scene, member) = (Scene::new(), gpus(1, "gang=g gang-size=2"));
    scene.pod("a", &member);
    scene.pod("b", &member);
    scene.delete("b");
    scene.pod("c", &member);
    assert_eq!(scene.cells(&["id", "gang"]), ["ns/a ns/g-uid-a", "ns/b ", "ns/c ns/g-uid-a"]);
    scene.bind("a", "a");
    assert_eq!(scene.cells(&["id", "gang"]), ["ns/a ns/g-uid-a", "ns/b ", "ns/c "]);
}

#[test]
fn a_pod_that_failed_long_ago_or_for_its_deletion_ends_as_it_did() {
    let mut scene = Scene::new();
    scene.pod("stopped", &json!({}));
    scene.bind("stopped", "a");
    scene.wait(86_400);
    scene.pod("stopped", &json!({"metadata": {"deletionTimestamp": show(scene.now)}}));
    scene.end("stopped", "Failed");
    let evicted = json!({"type": "DisruptionTarget", "status": "True", "lastTransitionTime": show(START + Span::HOUR)});
    let status = json!({"phase": "Failed", "startTime": show(START), "conditions": [evicted]});
    scene.pod("old", &json!({"metadata": {"creationTimestamp": show(START)}, "spec": {"nodeName": "a"}, "status": status}));
    assert_eq!(
        scene.cells(&["id", "state", "end"]),
        ["ns/old failed 2027-03-01T22:00:00Z", "ns/stopped cancelled 2027-03-02T21:00:00Z"]
    );
}

#[test]
fn a_pod_that_went_unseen_ends_when_that_is_noticed_and_that_is_said() {
    let mut scene = ordinary();
    scene.write();
    scene.running = None;
    scene.delete("running");
    scene.wait(3600);
    scene.start(false);
    assert!(
        scene
            .cells(&["id", "state", "end"])
            .contains(&format!("ns/running cancelled {}", show(scene.now)))
    );
    assert!(
        scene
            .running
            .unwrap()
            .1
            .omissions
            .iter()
            .any(|words| words.contains("while nothing was recording"))
    );
}

#[test]
fn a_folder_that_cannot_be_continued_is_refused_and_left_alone() {
    let mut scene = ordinary();
    let (table, path) = (scene.table("jobs.csv"), scene.folder.path().to_owned());
    let state = scene.table("recorder.json");
    let refusal = || {
        format!("{:#}\n", Folder::open(&path).err().unwrap())
            .replace(path.to_str().unwrap(), "record")
            .replace('\\', "/")
    };
    let mut messages = refusal().split(": lock").next().unwrap().to_owned() + "\n";
    scene.running = None;
    let edited = table.replace("ns/done", "ns/gone");
    fs::write(path.join("jobs.csv"), &edited).unwrap();
    messages += &refusal();
    for text in [&state.replace(r#""version":1,"#, r#""version":2,"#), "{"] {
        fs::write(path.join("recorder.json"), text).unwrap();
        messages += &refusal();
    }
    fs::remove_file(path.join("recorder.json")).unwrap();
    insta::assert_snapshot!(messages + &refusal());
    assert_eq!(fs::read_to_string(path.join("jobs.csv")).unwrap(), edited);
}

/// The files were written for [`ordinary`].
#[test]
fn a_record_of_version_1_is_continued() {
    let (mut fresh, mut continued) = (ordinary(), ordinary());
    continued.running = None;
    let stored =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bin/allotter/kube/record/version_1");
    for name in ["jobs.csv", "recorder.json"] {
        fs::copy(stored.join(name), continued.folder.path().join(name)).unwrap();
    }
    continued.start(true);
    assert_eq!(continued.table("jobs.csv"), fresh.table("jobs.csv"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// The model is a recorder that is never stopped.
    #[test]
    fn recorders_that_are_killed_at_any_time_lose_and_repeat_nothing(steps in prop::collection::vec((0..8u8, 0..6usize), 1..60)) {
        let (mut steady, mut broken) = (Scene::new(), Scene::new());
        let mut stages = [0; 6];
        for scene in [&mut steady, &mut broken] {
            scene.pod("first", &json!({}));
            scene.write();
        }
        for (kind, number) in steps {
            match kind {
                0 => broken.running = None,
                1 => broken.start(true),
                2 => broken.write(),
                _ => {
                    // A pod is created, bound, ended and deleted, and some skip to the last. Then the next has its turn.
                    let stage = &mut stages[number];
                    if kind == 3 && *stage % 4 > 0 {
                        *stage |= 3;
                    }
                    let name = format!("p{number}-{}", *stage / 4);
                    for scene in [&mut steady, &mut broken] {
                        scene.wait((kind == 4).into());
                        match *stage % 4 {
                            0 => scene.pod(&name, &gpus(1, "")),
                            1 => scene.bind(&name, "a"),
                            2 => scene.end(&name, "Succeeded"),
                            _ => scene.delete(&name),
                        }
                    }
                    *stage += 1;
                }
            }
        }
        broken.start(true);
        let columns = super::row::JOB_COLUMNS;
        prop_assert_eq!(broken.cells(&columns), steady.cells(&columns));
    }
}
