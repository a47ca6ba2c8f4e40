//! Tests through the public API.

mod allocations;
mod divergences;
mod heartbeat;
mod heartbeat_model;
mod late_binding;
mod node_queue;
mod node_queue_model;
mod selection;
mod staleness;
#[cfg(feature = "serde")]
mod stored;
#[cfg(feature = "tokens")]
mod tokens;
mod view;

use std::fmt::Display;

use opportunistic::{
    Allocator, Application, Ask, AskKey, Container, ContainerId, NodeSpec, Nodes, Resource,
    Selection, Time, WaitReason,
};
use proptest::test_runner::{Config, RngSeed};

const NODE: Resource = Resource::new(8192, 4);
const TASK: Resource = Resource::new(1024, 1);
const SELECTIONS: &[Selection] = &[Selection::Even, Selection::Random, LEAST_LOADED];
const LEAST_LOADED: Selection = Selection::LeastLoaded { samples: 2 };

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn id(sequence: u64) -> ContainerId {
    ContainerId::new(0, sequence)
}

fn cpu(amount: u64) -> Resource {
    Resource::new(0, amount)
}

/// Hosts `n0`, `n1` and so on, in racks `/r0`, `/r1` and so on.
fn cluster(nodes: usize, in_a_rack: usize) -> Nodes {
    let spec = |i| NodeSpec::new(format!("n{i}"), NODE).in_rack(format!("/r{}", i / in_a_rack));
    (0..nodes).map(spec).collect()
}

fn tasks(count: u32) -> Ask {
    Ask::new(AskKey::new(1, 0), TASK, count)
}

fn asking(asks: impl IntoIterator<Item = Ask>) -> Application {
    let mut application = Application::new("ada");
    for ask in asks {
        application.ask(ask);
    }
    application
}

fn beat(allocator: &mut Allocator, application: &mut Application, nodes: &Nodes) -> Vec<Container> {
    let mut containers = Vec::new();
    allocator.heartbeat(application, nodes, Time::ZERO, &mut containers);
    containers
}

fn hosts<'a>(containers: &[Container], nodes: &'a Nodes) -> Vec<&'a str> {
    containers.iter().map(|container| nodes.get(container.node()).unwrap().host()).collect()
}

fn left(application: &Application) -> Vec<(u32, WaitReason)> {
    application.outstanding().map(|rest| (rest.left(), rest.reason())).collect()
}

fn message<T>(outcome: Result<T, impl Display>) -> String {
    outcome.err().expect("the call is refused").to_string()
}
