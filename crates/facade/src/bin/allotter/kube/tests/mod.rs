//! The scheduler's decisions, with the API server played by hand.

mod binds;
mod conditions;
mod devices;
mod evictions;
mod gangs;
mod layers;
mod leaders;
mod peers;
mod pods;
mod preferences;
mod properties;
mod reservations;
mod server;
mod short_gangs;
mod tenants;
mod terms;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use allotter::config::Reservations;
use allotter::queue::Policy;
use allotter::{Span, Time};
use serde_json::{Value, json};

pub(super) use self::server::end_lists;
use super::model::Memory;
use super::objects::*;
use super::outbox::{Action, Verb};
use super::scheduler::Scheduler;
use super::settings::{Files, Settings, Tenancy};
use super::watched::{Change, Watched};
use crate::policies::{OrderName, PlacementName};

/// 2027-03-01 21:00 UTC.
pub(super) const START: Time = Time::from_millis(1_803_934_800_000);
const NIGHTLY: &str = "[[reservation]]\nid = 'nightly'\nresources.gpu = 6\n\
    start = '2027-03-01 22:00'\nduration = '4h'\nevery = '1d'";

const NOTHING: [&str; 0] = [];

struct World {
    scheduler: Scheduler,
    settings: Rc<Settings>,
    files: Files,
    now: Time,
    pods: BTreeMap<String, Value>,
    /// All other objects, by their kind's path and their key.
    objects: BTreeMap<(String, String), Value>,
    /// The pods whose eviction a budget refuses.
    kept: BTreeSet<String>,
    events: Vec<String>,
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

fn container(cpu: &str) -> Value {
    json!({"name": cpu, "resources": {"requests": {"cpu": cpu}}})
}

pub(super) fn cpus(cpu: &str) -> Value {
    json!({"spec": {"containers": [container(cpu)]}})
}

/// A pod of so many GPUs with the `allotter/` annotations in `annotations`, as `key=value`.
pub(super) fn gpus(count: u32, annotations: &str) -> Value {
    let pairs = annotations.split_whitespace().filter_map(|pair| pair.split_once('='));
    let annotations: BTreeMap<_, _> =
        pairs.map(|(key, value)| (format!("allotter/{key}"), value)).collect();
    let containers = json!([{"resources": {"requests": {"nvidia.com/gpu": count.to_string()}}}]);
    json!({"metadata": {"annotations": annotations}, "spec": {"containers": containers}})
}

fn files(reservations: &str, tenants: &str) -> Files {
    let teams = |text| Tenancy::parse(text, "nvidia.com/gpu").unwrap();
    Files {
        reservations: (!reservations.is_empty())
            .then(|| Rc::new(Reservations::parse(reservations).unwrap())),
        tenancy: (!tenants.is_empty()).then(|| Rc::new(teams(tenants))),
    }
}

pub(super) fn show(time: Time) -> String {
    jiff::Timestamp::from_millisecond(time.as_millis()).unwrap().to_string()
}

/// `Null` if the pod has none of that type.
fn condition<'a>(pod: &'a Value, kind: &str) -> &'a Value {
    let mut all = pod["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|one| one["type"] == kind).unwrap_or(&Value::Null)
}

/// `base` with `extra` merged in.
pub(super) fn with(mut base: Value, extra: &Value) -> Value {
    merge(&mut base, extra);
    base
}

/// What makes a pod that of a controller, whose uid is its name.
pub(super) fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true}]}})
}

/// Leaves out the conditions.
fn moves(mut lines: Vec<String>) -> Vec<String> {
    lines.retain(|line| !line.contains(": "));
    lines
}

impl World {
    /// Nodes of 8 CPUs and 4 GPUs.
    fn new(nodes: &[&str], reservations: Option<&str>) -> Self {
        Self::with(nodes, Policy::Greedy, files(reservations.unwrap_or_default(), ""))
    }

    fn with(nodes: &[&str], policy: Policy, files: Files) -> Self {
        Self::ordered(nodes, policy, OrderName::Arrival, files)
    }

    fn ordered(nodes: &[&str], policy: Policy, order: OrderName, files: Files) -> Self {
        let settings = Settings {
            name: "allotter".to_owned(),
            policy,
            order,
            placement: PlacementName::FirstFit,
            gpu_resource: "nvidia.com/gpu".to_owned(),
            gpu_driver: "gpu.nvidia.com".to_owned(),
        };
        let settings = Rc::new(settings);
        let mut world = Self {
            scheduler: server::new_leader(&settings, &files, Memory::default(), START),
            settings,
            files,
            now: START,
            pods: BTreeMap::new(),
            objects: BTreeMap::new(),
            kept: BTreeSet::new(),
            events: Vec::new(),
        };
        for name in nodes {
            world.node(name, &json!({}));
        }
        world
    }

    fn set_files(&mut self, files: Files) {
        self.files = files.clone();
        self.scheduler.set_files(files);
    }

    fn node(&mut self, name: &str, extra: &Value) {
        let mut node = json!({
            "metadata": {"name": name, "labels": {"host": name}},
            "status": {"allocatable": {"cpu": "8", "nvidia.com/gpu": "4", "pods": "110"}},
        });
        merge(&mut node, extra);
        self.put::<NodeObject>(node);
    }

    fn remove_node(&mut self, name: &str) {
        self.remove::<NodeObject>(name);
    }

    /// Creates or changes a pod. A name such as `team/pod` gives its namespace.
    fn pod(&mut self, name: &str, extra: &Value) {
        let (namespace, own) = name.split_once('/').unwrap_or(("ns", name));
        let pod = self.pods.entry(name.to_owned()).or_insert_with(|| {
            json!({
                "metadata": {"name": own, "namespace": namespace, "uid": name.replace('/', "_")},
                "spec": {"schedulerName": "allotter"},
            })
        });
        merge(pod, extra);
        let change = Change::Put(serde_json::from_value(pod.clone()).unwrap());
        self.scheduler.watched.handle_pod(change, self.now);
    }

    fn terminate(&mut self, name: &str) {
        self.pod(
            name,
            &json!({"metadata": {"deletionTimestamp": show(self.now + Span::from_secs(30))}}),
        );
    }

    fn delete(&mut self, name: &str) {
        let pod = self.pods.remove(name).unwrap();
        self.scheduler
            .watched
            .handle_pod(Change::Gone(serde_json::from_value(pod).unwrap()), self.now);
        self.release_claims(name);
    }

    fn wait(&mut self, seconds: u32) {
        self.now += Span::from_secs(seconds);
    }

    /// Makes passes until it has nothing to do, and answers every bind and eviction with `outcome`.
    fn answer(&mut self, outcome: &Outcome) -> Vec<String> {
        let mut lines = Vec::new();
        for _ in 0..1000 {
            let wake = self.scheduler.pass(self.now);
            let next = || self.scheduler.poll_action().or_else(|| self.scheduler.poll_report());
            let actions: Vec<_> = std::iter::from_fn(next).collect();
            if actions.is_empty() && !self.scheduler.is_behind() {
                // Only a sweep comes so soon.
                if wake > self.now + Span::from_millis(100) {
                    return lines;
                }
                self.now = wake;
            }
            lines.extend(actions.iter().filter_map(|action| self.serve(action, outcome)));
        }
        panic!("it does not come to rest: {:?}", &lines[lines.len().saturating_sub(9)..]);
    }

    fn pass(&mut self) -> Vec<String> {
        self.answer(&Outcome::Done)
    }

    /// Sends the next `count` evictions, binds or writes to claims, and no more.
    fn send(&mut self, count: usize) {
        for _ in 0..count {
            self.scheduler.pass(self.now);
            if let Some(action) = self.scheduler.poll_action() {
                self.serve(&action, &Outcome::Done);
            }
        }
    }

    fn node_of(&self, pod: &str) -> Option<&str> {
        self.pods[pod]["spec"]["nodeName"].as_str()
    }

    /// The binds and evictions of a pass.
    fn moves(&mut self) -> Vec<String> {
        moves(self.pass())
    }

    /// The reason and message of each waiting pod.
    fn conditions(&mut self) -> String {
        self.pass();
        let waiting = self.pods.iter().filter(|(_, pod)| pod["spec"]["nodeName"].is_null());
        let lines = waiting.filter_map(|(name, pod)| {
            let condition = condition(pod, "PodScheduled");
            Some(format!(
                "{name}: {}: {}\n",
                condition["reason"].as_str()?,
                condition["message"].as_str()?
            ))
        });
        lines.collect()
    }
}
