//! The scheduler's decisions, with the API server played by hand.

mod binds;
mod conditions;
mod evictions;
mod gangs;
mod peers;
mod pods;
mod properties;
mod reservations;
mod tenants;

use allotter::config::Reservations;
use serde_json::{Value, json};

use super::*;
use allotter::Span;

/// 2027-03-01 21:00 UTC.
const START: Time = Time::from_millis(1_803_934_800_000);
const NIGHTLY: &str = "[[reservation]]\nid = 'nightly'\nresources.gpu = 6\n\
    start = '2027-03-01 22:00'\nduration = '4h'\nevery = '1d'";

const NOTHING: [&str; 0] = [];

struct World {
    scheduler: Scheduler,
    now: Time,
    pods: BTreeMap<String, Value>,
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

fn rules(reservations: &str, tenants: &str) -> Rules {
    let teams = |text| Tenancy::parse(text, "nvidia.com/gpu").unwrap();
    Rules {
        reservations: (!reservations.is_empty())
            .then(|| Rc::new(Reservations::parse(reservations).unwrap())),
        tenancy: (!tenants.is_empty()).then(|| Rc::new(teams(tenants))),
    }
}

fn show(time: Time) -> String {
    jiff::Timestamp::from_millisecond(time.as_millis()).unwrap().to_string()
}

/// Leaves out the conditions.
fn moves(mut lines: Vec<String>) -> Vec<String> {
    lines.retain(|line| !line.contains(": "));
    lines
}

impl World {
    /// Nodes of 8 CPUs and 4 GPUs.
    fn new(nodes: &[&str], reservations: Option<&str>) -> Self {
        Self::with(nodes, Policy::Greedy, rules(reservations.unwrap_or_default(), ""))
    }

    fn with(nodes: &[&str], policy: Policy, rules: Rules) -> Self {
        Self::ordered(nodes, policy, OrderName::Arrival, rules)
    }

    fn ordered(nodes: &[&str], policy: Policy, order: OrderName, rules: Rules) -> Self {
        let settings = Settings {
            name: "allotter".to_owned(),
            policy,
            order,
            placement: PlacementName::FirstFit,
            gpu_resource: "nvidia.com/gpu".to_owned(),
            gpu_driver: "gpu.nvidia.com".to_owned(),
        };
        let scheduler = Scheduler::new(Rc::new(settings), rules, START);
        let mut world = Self {
            scheduler,
            now: START,
            pods: BTreeMap::new(),
            kept: BTreeSet::new(),
            events: Vec::new(),
        };
        for name in nodes {
            world.node(name, &json!({}));
        }
        world.scheduler.handle_node(Change::Listed);
        world.scheduler.handle_pod(Change::Listed);
        world.scheduler.handle_job(Change::Listed);
        world.scheduler.handle_budget(Change::Listed);
        world.scheduler.handle_pod_group(Change::Listed);
        world.scheduler.handle_volcano_group(Change::Listed);
        world.scheduler.handle_volume_claim(Change::Listed);
        world.scheduler.handle_volume(Change::Listed);
        world.scheduler.handle_storage_class(Change::Listed);
        world.scheduler.handle_csi_node(Change::Listed);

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

    fn remove_node(&mut self, name: &str) {
        let node = serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
        self.scheduler.handle_node(Change::Gone(node));
    }

    /// Creates or changes a pod. A name such as `team/pod` gives its namespace.
    fn pod(&mut self, name: &str, extra: &Value) {
        let (namespace, own) = name.split_once('/').unwrap_or(("ns", name));
        let pod = self.pods.entry(name.to_owned()).or_insert_with(|| {
            json!({
                "metadata": {"name": own, "namespace": namespace, "uid": name},
                "spec": {"schedulerName": "allotter"},
            })
        });
        merge(pod, extra);
        self.scheduler.handle_pod(put(pod));
    }

    fn terminate(&mut self, name: &str) {
        self.pod(
            name,
            &json!({"metadata": {"deletionTimestamp": show(self.now + Span::from_secs(30))}}),
        );
    }

    fn delete(&mut self, name: &str) {
        let pod = self.pods.remove(name).unwrap();
        self.scheduler.handle_pod(Change::Gone(serde_json::from_value(pod).unwrap()));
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

    /// The watch shows what was done.
    fn serve(&mut self, action: &Action, outcome: &Outcome) -> Option<String> {
        let (name, refused) = (&action.uid, Outcome::Denied("budget".to_owned()));
        let outcome = match action.verb {
            Verb::Evict { .. } if self.kept.contains(name) => &refused,
            Verb::Evict { .. } | Verb::Bind { .. } => outcome,
            _ => &Outcome::Done,
        };
        self.scheduler.handle_outcome(action, outcome);
        match &action.verb {
            Verb::Bind { node } => {
                if *outcome == Outcome::Done {
                    self.pod(name, &json!({"spec": {"nodeName": node}, "status": {"startTime": show(self.now)}}));
                }
                Some(format!("{name} -> {node}"))
            }
            Verb::Evict { is_dry_run: false, .. } if *outcome == Outcome::Done => {
                assert!(
                    self.pods[name]["spec"]["nodeName"].is_string(),
                    "{name} is evicted, and is not bound"
                );
                self.terminate(name);
                Some(format!("evict {name}"))
            }
            Verb::Evict { .. } => None,
            Verb::Patch { what, .. } => Some(what.clone()),
            Verb::Explain { reason, message, nominated, .. } => {
                let condition = json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message});
                self.pod(
                    name,
                    &json!({"status": {"conditions": [condition], "nominatedNodeName": nominated}}),
                );
                Some(format!("{name}: {message}"))
            }
            Verb::Event { reason, message } => {
                self.events.push(format!("{name}: {reason}: {message}"));
                None
            }
        }
    }

    fn pass(&mut self) -> Vec<String> {
        self.answer(&Outcome::Done)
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
            let condition = &pod["status"]["conditions"][0];
            Some(format!(
                "{name}: {}: {}\n",
                condition["reason"].as_str()?,
                condition["message"].as_str()?
            ))
        });
        lines.collect()
    }
}
