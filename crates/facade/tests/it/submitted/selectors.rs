//! However many selectors there are, a queue decides as it would for the sets of nodes that they match.

use allotter::queue::Policy;
use allotter::request::Selector;
use allotter::{Cluster, JobId, NodeId, NodeSpec, Placement, Queue, Request, Resource, Span};
use proptest::prelude::*;
use proptest::sample::select;

use crate::fixtures::seeded;
use crate::world::{span, time};

const LABELS: u32 = 5;

/// Its CPUs, gang, limit, priority, and the labels that its nodes must and must not have. One that must have the last takes any node.
type Job = (u64, u32, usize, i32, (u32, u32));

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_selector_serves_as_the_set_of_its_nodes_does(
        hosts in prop::collection::vec((select(&[2, 4_u64]), 0..1_u32 << LABELS), 4..40),
        steps in prop::collection::vec(prop::collection::vec((1..5_u64, 1..4_u32, 1..12_usize, -1..1, (0..=LABELS, 0..LABELS)), 0..12), 30),
        policy in select(&[Policy::Greedy, Policy::Easy, Policy::Easy]),
        depth in 1..4_u32,
    ) {
        let mut cluster = Cluster::new(allotter::schema());
        for (name, &(cpus, bits)) in hosts.iter().enumerate() {
            let labels = (0..LABELS).filter(|label| bits >> label & 1 == 1).map(|label| label.to_string());
            cluster.add_node(NodeSpec::new(name.to_string(), Resource::new(0, cpus)).with_labels(labels)).unwrap();
        }
        let mut sides = [(); 2].map(|()| (cluster.clone(), Queue::new(policy).with_depth(depth), Placement::best_fit()));
        for (now, jobs) in steps.into_iter().enumerate() {
            let outcomes = [0, 1].map(|side| {
                let (cluster, queue, placement) = &mut sides[side];
                cluster.advance(time(now)).unwrap();
                let ended = cluster.jobs().map(|job| job.request().job()).filter(|job| (job.number() + now as u64).is_multiple_of(4));
                ended.collect::<Vec<_>>().into_iter().for_each(|job| drop(cluster.release(job)));
                if now == 20 {
                    cluster.drain_node(NodeId::new(0)).unwrap();
                    cluster.add_node(NodeSpec::new("bare", Resource::new(0, 4))).unwrap();
                }
                for (id, job) in (now as u64 * 13..).zip(&jobs) {
                    queue.push(request(id, job, side == 0, cluster), cluster).ok();
                }
                queue.schedule(cluster, placement);
                queue.check_invariants(cluster);
                let placed: Vec<_> = cluster.jobs().map(|job| (job.request().job(), job.sites().to_vec())).collect();
                (placed, queue.requests().map(|job| (job.job(), queue.booking(job.job()))).collect::<Vec<_>>())
            });
            prop_assert_eq!(&outcomes[0], &outcomes[1], "at {}", now);
        }
    }
}

fn request(
    id: u64,
    &(cpus, gang, limit, priority, (has, lacks)): &Job,
    selects: bool,
    cluster: &Cluster,
) -> Request {
    let limit = if limit > 10 { Span::MAX } else { span(limit) };
    let request = Request::new(JobId::new(id), Resource::new(0, cpus))
        .with_gang(gang)
        .with_time_limit(limit)
        .with_priority(priority);
    let selector = Selector::label(&has.to_string()) & !Selector::label(&lacks.to_string());
    let nodes = cluster
        .nodes()
        .filter(|node| node.spec().is_selected_by(&selector))
        .map(allotter::node::Node::id);
    match (has < LABELS, selects) {
        (false, _) => request,
        (true, true) => request.with_selector(selector.clone()),
        (true, false) => request.with_eligible(nodes.collect()),
    }
}
