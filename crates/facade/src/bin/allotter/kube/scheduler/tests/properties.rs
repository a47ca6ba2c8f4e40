//! The promises, under any mix of pods, gangs, teams, node changes and lost answers.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;

const NODES: [&str; 3] = ["a", "b", "c"];
const TEAMS: &str = "preempt = ['reclaim']\n\
    [[tenant]]\nname = 'red'\nguarantee.gpu = 3\nlimit.gpu = 7\n[[tenant]]\nname = 'blue'\nguarantee.gpu = 5";
const RED_LIMIT: u32 = 7;

#[derive(Debug, Clone)]
enum Step {
    Add {
        is_red: bool,
        size: u32,
        count: usize,
        annotations: &'static str,
        rule: &'static str,
    },
    Delete(Index),
    Succeed(Index),
    Keep(Index),
    Cordon(usize, bool),
    /// The node goes, and its pods with it.
    Replace(usize, u32),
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
    let add = (
        any::<bool>(),
        1..=4_u32,
        prop::sample::select(&[1, 1, 2, 3]),
        annotations,
        prop::sample::select(&[
            "",
            "",
            "",
            "",
            "",
            "port",
            "podAffinity",
            "podAntiAffinity",
            "spread",
        ]),
    );
    prop_oneof![
        8 => add.prop_map(|(is_red, size, count, annotations, rule)| Step::Add { is_red, size, count, annotations, rule }),
        2 => any::<Index>().prop_map(Step::Delete),
        1 => any::<Index>().prop_map(Step::Succeed),
        1 => any::<Index>().prop_map(Step::Keep),
        1 => (0..3_usize, any::<bool>()).prop_map(|(node, is_on)| Step::Cordon(node, is_on)),
        1 => (0..3_usize, 2..=6_u32).prop_map(|(node, size)| Step::Replace(node, size)),
        2 => Just(Step::Decide),
        3 => prop::sample::select(&[Step::SendOne, Step::LoseAnswers, Step::Deny]),
        2 => Just(Step::LetVictimsGo),
        2 => prop::sample::select(&[1, 11, 100, 3600]).prop_map(Step::Wait),
        1 => prop::sample::select(&[Step::SetClockBack, Step::Reload]),
    ]
}

struct Trial {
    world: World,
    rules: Rules,
    /// Each node's GPUs, and whether it is cordoned.
    nodes: [(u32, bool); 3],
    made: usize,
}

fn size(pod: &Value) -> u32 {
    pod["spec"]["containers"][0]["resources"]["requests"]["nvidia.com/gpu"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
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
        let allocatable = json!({"nvidia.com/gpu": size.to_string()});
        self.world.node(NODES[node], &json!({"spec": {"unschedulable": is_cordoned}, "status": {"allocatable": allocatable}}));
    }

    fn take(&mut self, step: &Step) {
        let pick = |world: &World, index: &Index| {
            world.pods.keys().nth(index.index(world.pods.len().max(1))).cloned()
        };
        match step {
            &Step::Add { is_red, size, count, annotations, rule } => {
                self.made += 1;
                let gang = if count > 1 {
                    format!("gang={} gang-size={count}", self.made)
                } else {
                    String::new()
                };
                let mut pod = gpus(size, &format!("{annotations} {gang}"));
                match rule {
                    "" => {}
                    "port" => pod["spec"]["containers"][0]["ports"] = json!([{"hostPort": 80}]),
                    _ => pod = peers::with_rule(pod, rule, "host"),
                }
                for rank in 0..count {
                    self.world.pod(
                        &format!("{}/{}-{rank}", if is_red { "red" } else { "blue" }, self.made),
                        &pod,
                    );
                }
            }
            Step::Delete(index) => {
                let name = pick(&self.world, index).unwrap_or_default();
                self.delete_where(|pod| pod["metadata"]["uid"] == name);
            }
            Step::Succeed(index) => {
                if let Some(name) = pick(&self.world, index)
                    .filter(|name| self.world.pods[name]["spec"]["nodeName"].is_string())
                {
                    self.world.pod(&name, &json!({"status": {"phase": "Succeeded"}}));
                }
            }
            Step::Keep(index) => self.world.kept.extend(pick(&self.world, index)),
            &Step::Cordon(node, is_on) => self.set_node(node, (self.nodes[node].0, is_on)),
            &Step::Replace(node, size) => {
                self.world.remove_node(NODES[node]);
                self.world.scheduler.pass(self.world.now);
                self.delete_where(|pod| pod["spec"]["nodeName"] == NODES[node]);
                self.set_node(node, (size, false));
            }
            Step::Decide => drop(self.world.scheduler.pass(self.world.now)),
            Step::LoseAnswers => drop(self.world.answer(&Outcome::Unknown(String::new()))),
            Step::Deny => drop(self.world.answer(&Outcome::Denied(String::new()))),
            Step::SendOne => {
                self.world.scheduler.pass(self.world.now);
                if let Some(action) = self.world.scheduler.poll_action() {
                    self.world.serve(&action, &Outcome::Done);
                }
            }
            Step::LetVictimsGo => {
                self.delete_where(|pod| pod["metadata"]["deletionTimestamp"].is_string());
            }
            Step::Wait(seconds) => self.world.wait(*seconds),
            Step::SetClockBack => self.world.now -= Span::MINUTE,
            Step::Reload => self.world.scheduler.set_rules(self.rules.clone()),
        }
    }

    /// Makes a pass, and checks what must always hold.
    fn check(&mut self) {
        let has_teams = self.rules.tenancy.is_some();
        for line in self.world.moves() {
            if let Some((_, node)) = line.split_once(" -> ") {
                assert!(
                    !self.nodes[NODES.iter().position(|name| *name == node).unwrap()].1,
                    "{line}: it is cordoned"
                );
                continue;
            }
            let annotations = &self.world.pods[&line["evict ".len()..]]["metadata"]["annotations"];
            assert!(
                has_teams || annotations["allotter/class"] == "opportunistic",
                "{line}: it is guaranteed"
            );
            let gang = &annotations["allotter/gang"];
            let mut rest = self.running().filter(|pod| {
                gang.is_string() && pod["metadata"]["annotations"]["allotter/gang"] == *gang
            });
            assert!(
                rest.all(|pod| pod["metadata"]["deletionTimestamp"].is_string()),
                "{line}: its gang stays"
            );
        }
        for (node, (gpus, _)) in self.nodes.into_iter().enumerate() {
            assert!(self.on(node).map(size).sum::<u32>() <= gpus, "{node} is overcommitted");
            assert!(
                self.on(node).filter(|pod| has_port(pod)).count() <= 1,
                "{node} has a port twice"
            );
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
        let rules = rules(if has_reservation { NIGHTLY } else { "" }, if has_teams { TEAMS } else { "" });
        let mut trial = Trial { world: World::ordered(&NODES, policy, order, rules.clone()), rules, nodes: [(4, false); 3], made: 0 };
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
            let (condition, annotations) = (&pod["status"]["conditions"][0], &pod["metadata"]["annotations"]);
            prop_assert!(condition.is_object(), "{name} does not say why it waits");
            let is_plain = pod["metadata"]["labels"].is_null()
                && annotations["allotter/gang"].is_null()
                && annotations["allotter/reservation"].is_null();
            let fits = |node: usize| {
                let (gpus, is_cordoned) = trial.nodes[node];
                let clashes = has_port(pod) && trial.on(node).any(has_port);
                !is_cordoned && !clashes && trial.on(node).map(size).sum::<u32>() + size(pod) <= gpus
            };
            if policy == Policy::Greedy && is_plain && !has_reservation && !has_teams {
                prop_assert!(!(0..3).any(fits), "{name} fits, and says {condition}");
            }
        }
    }
}
