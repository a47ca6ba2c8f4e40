//! Cases on heartbeats.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use opportunistic::{
    Allocator, Application, Ask, AskKey, Container, Limits, NodeSpec, Nodes, Resource, Selection,
    Time,
};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Case {
    nodes: Vec<(String, String, String)>,
    min: Vec<u64>,
    max: Vec<u64>,
    step: Vec<u64>,
    per_round: Option<u32>,
    per_heartbeat: Option<u32>,
    heartbeats: Vec<Heartbeat>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Heartbeat {
    #[serde(default)]
    blacklist_add: Vec<String>,
    #[serde(default)]
    blacklist_remove: Vec<String>,
    #[serde(default)]
    asks: Vec<CaseAsk>,
    expect: Vec<Expected>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseAsk {
    priority: i32,
    request_id: u64,
    size: Vec<u64>,
    count: u32,
    #[serde(default)]
    partition: String,
    #[serde(default)]
    hosts: BTreeMap<String, u32>,
    #[serde(default)]
    racks: BTreeMap<String, u32>,
    relax_locality: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    priority: i32,
    request_id: u64,
    host: u32,
    rack: u32,
    any: u32,
    left: u32,
    size: Option<Vec<u64>>,
}

/// What one heartbeat did for one key.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    host_rack_any: [u32; 3],
    left: u32,
}

/// No case depends on which of several equally good nodes is taken, so every selection must pass.
pub(super) fn check(case: &Value) -> Result<()> {
    let case = Case::deserialize(case)?;
    for selection in [Selection::Even, Selection::Random, Selection::LeastLoaded { samples: 2 }] {
        case.run(selection).with_context(|| format!("with {selection:?}"))?;
    }
    Ok(())
}

fn resource(amounts: &[u64]) -> Resource {
    Resource::from_amounts(amounts.iter().copied())
}

impl Case {
    fn run(&self, selection: Selection) -> Result<()> {
        // The cases give no node sizes: any node takes the largest container.
        let spec = |(host, rack, partition): &(String, String, String)| {
            NodeSpec::new(host, resource(&self.max)).in_rack(rack).in_partition(partition)
        };
        let nodes: Nodes = self.nodes.iter().map(spec).collect();
        let limits = Limits::new()
            .with_minimum(resource(&self.min))
            .with_maximum(resource(&self.max))
            .with_increment(resource(&self.step));
        let mut allocator = Allocator::new(0, 0)
            .with_limits(limits)
            .with_selection(selection)
            .with_max_per_round(self.per_round.unwrap_or(u32::MAX))
            .with_max_per_heartbeat(self.per_heartbeat.unwrap_or(u32::MAX));
        let (mut application, mut containers) = (Application::new("user"), Vec::new());
        for (number, heartbeat) in (1..).zip(&self.heartbeats) {
            heartbeat.send(&mut application);
            allocator.heartbeat(&mut application, &nodes, Time::ZERO, &mut containers);
            let outcome = heartbeat.check(&application, &containers);
            outcome.with_context(|| format!("heartbeat {number}"))?;
        }
        Ok(())
    }
}

impl Heartbeat {
    fn send(&self, application: &mut Application) {
        // In YARN's order, where a host in both lists ends up blacklisted.
        for host in &self.blacklist_remove {
            application.unblacklist(host);
        }
        for host in &self.blacklist_add {
            application.blacklist(host);
        }
        for given in &self.asks {
            let key = AskKey::new(given.priority, given.request_id);
            let ask = Ask::new(key, resource(&given.size), given.count);
            let ask = ask.in_partition(&given.partition);
            let ask = given.hosts.iter().fold(ask, |ask, (host, &count)| ask.on_host(host, count));
            let ask = given.racks.iter().fold(ask, |ask, (rack, &count)| ask.in_rack(rack, count));
            application.ask(if given.relax_locality == Some(false) { ask.strict() } else { ask });
        }
    }

    fn check(&self, application: &Application, containers: &[Container]) -> Result<()> {
        let mut outcomes = BTreeMap::<AskKey, Outcome>::new();
        for container in containers {
            let outcome = outcomes.entry(container.key()).or_default();
            outcome.host_rack_any[container.locality() as usize] += 1;
        }
        for rest in application.outstanding() {
            outcomes.entry(rest.ask().key()).or_default().left += rest.left();
        }

        for &Expected { priority, request_id, host, rack, any, left, ref size } in &self.expect {
            let key = AskKey::new(priority, request_id);
            let expected = Outcome { host_rack_any: [host, rack, any], left };
            let got = outcomes.remove(&key).unwrap_or_default();
            ensure!(got == expected, "{key:?}: expected {expected:?}, got {got:?}");
            let Some(size) = size.as_deref().map(resource) else { continue };
            for given in containers.iter().filter(|each| each.key() == key).map(Container::size) {
                ensure!(*given == size, "{key:?}: expected size {size}, got {given}");
            }
        }
        ensure!(outcomes.is_empty(), "did not expect {outcomes:?}");
        Ok(())
    }
}
