//! What a pod would rather have goes before the placement, and keeps it off no node.

use super::*;

/// Adds so many pods that each fill a node, and returns their nodes in order.
fn fill(world: &mut World, count: usize, pod: &Value) -> String {
    (0..count).for_each(|number| world.pod(&number.to_string(), &with(gpus(4, ""), pod)));
    world.moves().iter().filter_map(|line| line.chars().last()).collect()
}

pub(super) fn prefers(nodes: &[(&str, u32)]) -> Value {
    let term = |&(node, weight): &(&str, u32)| json!({"weight": weight, "preference": {"matchExpressions": [{"key": "host", "operator": "In", "values": [node]}]}});
    let terms: Vec<_> = nodes.iter().map(term).collect();
    json!({"spec": {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}})
}

#[test]
fn nodes_are_taken_in_the_order_of_their_weights_and_a_soft_taint_comes_last() {
    let tolerant = json!({"spec": {"tolerations": [{"key": "spot", "operator": "Exists"}]}});
    for (pod, order) in [
        (json!({}), "bcda"),
        (tolerant, "abcd"),
        (prefers(&[("c", 10), ("d", 50), ("a", 100)]), "dcba"),
    ] {
        for policy in [Policy::Greedy, Policy::Easy] {
            let mut world = World::with(&["b", "c", "d"], policy, Files::default());
            world.node(
                "a",
                &json!({"spec": {"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]}}),
            );
            assert_eq!(fill(&mut world, 5, &pod), order);
        }
    }
}

#[test]
fn nobody_is_evicted_for_a_preference() {
    let mut world = World::new(&["a", "b"], None);
    world.pod("spot", &gpus(4, "class=opportunistic"));
    world.pass();
    assert_eq!(fill(&mut world, 1, &prefers(&[("a", 100)])), "b");
}

#[test]
fn a_gang_that_is_too_large_for_the_best_nodes_fills_them_first() {
    let mut world = World::new(&["a", "b", "c"], None);
    assert!(
        fill(&mut world, 2, &with(gpus(4, "gang=g gang-size=2"), &prefers(&[("c", 1)])))
            .contains('c')
    );
}

#[test]
fn soft_spread_and_anti_affinity_even_pods_out_as_far_as_there_is_room() {
    let term = json!({"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "x"}}});
    let spread = json!({"topologySpreadConstraints": [with(term.clone(), &json!({"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}))]});
    let apart = json!({"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}}});
    for spec in [spread, apart] {
        let mut world = World::new(&["a", "b"], None);
        world.node("c", &json!({"status": {"allocatable": {"nvidia.com/gpu": "1"}}}));
        let pod = with(gpus(1, ""), &json!({"metadata": {"labels": {"app": "x"}}, "spec": spec}));
        assert_eq!(fill(&mut world, 9, &pod), "abcababab");
    }
}
