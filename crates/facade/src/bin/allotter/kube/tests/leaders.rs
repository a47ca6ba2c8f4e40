//! What one leader leaves to the next.

use super::*;
use crate::kube::live::state::State;

const AGENT: &str = "[[reservation]]\nid = 'batch'\nagent = 'latest'\nstart = '2027-03-02 00:00'\ndeadline = '2027-03-02 08:00'\n\
    [[reservation.stage]]\nresources.gpu = 4\ncount = 2\nduration = '2h'";

fn start_of_batch(world: &mut World) -> String {
    world.pod("owner", &gpus(1, "reservation=batch time-limit=1m"));
    let condition = world.conditions();
    world.delete("owner");
    condition
}

#[test]
fn a_new_leader_knows_what_tenants_have_used() {
    let mut world = World::with(&["a"], Policy::Greedy, files("", "half_life = '1d'"));
    for (name, hours) in [("red/first", 5), ("blue/first", 1)] {
        world.pod(name, &gpus(4, ""));
        world.pass();
        world.wait(hours * 3600);
        world.delete(name);
        world.pass();
    }
    // The second leader is killed before it has seen anything.
    world.change_leader();
    world.change_leader();
    for name in ["red/next", "blue/next"] {
        world.pod(name, &gpus(4, ""));
    }
    assert_eq!(world.moves(), ["blue/next -> a"]);
}

#[test]
fn a_new_leader_keeps_the_times_that_an_agent_chose() {
    let mut world = World::new(&["a"], Some(AGENT));
    let chosen = start_of_batch(&mut world);
    world.node("b", &json!({}));
    world.change_leader();
    assert_eq!(start_of_batch(&mut world), chosen);
    assert_ne!(start_of_batch(&mut World::new(&["a", "b"], Some(AGENT))), chosen);
}

#[test]
fn version_1_of_the_state_is_read_and_a_later_one_is_refused() {
    let text = include_str!("state_1.json");
    let state = State::from_json(text.as_bytes()).unwrap();
    assert_eq!(serde_json::to_value(state).unwrap(), serde_json::from_str::<Value>(text).unwrap());
    let error = State::from_json(&br#"{"version": 2}"#[..]).err().unwrap();
    assert_eq!(error.to_string(), "its version is 2, and this release reads 1");
}
