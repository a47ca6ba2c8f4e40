//! The scorers, and the index against scoring every node.

use allotter::{Class, Cluster, NodeId, NodeSet, NodeSpec, Placement, Request};
use proptest::prelude::*;

use crate::fixtures::{cluster, place, request, seeded, size};

fn site(cluster: &Cluster, request: &Request, mut placement: Placement) -> (usize, Vec<u16>) {
    let proposal = cluster.propose(request, &mut placement).unwrap();
    (proposal.sites()[0].node().index(), proposal.sites()[0].devices().to_vec())
}

fn only(node: u32) -> NodeSet {
    [NodeId::new(node)].into_iter().collect()
}

#[test]
fn each_simple_scorer_has_its_own_choice() {
    let mut cluster = cluster([size(16, 2000), size(8, 2000), size(32, 4000)]);
    cluster
        .adopt(
            request(1, 1, 500),
            [allotter::placement::Site::new(NodeId::new(1), [1])],
            allotter::Time::ZERO,
        )
        .unwrap();
    let choose = |placement| site(&cluster, &request(2, 1, 300), placement);
    assert_eq!(choose(Placement::first_fit()), (0, vec![0]));
    assert_eq!(choose(Placement::best_fit()), (1, vec![1]));
    assert_eq!(choose(Placement::spread()), (2, vec![0]));
}

#[test]
fn frag_and_fgd_leave_the_gap_that_fits_what_comes() {
    let sample = [request(0, 1, 700), request(0, 1, 300), request(0, 1, 500), request(0, 1, 500)];
    let mut cluster = cluster([size(8, 1000), size(8, 1000)]);
    place(&mut cluster, &request(1, 1, 500).with_eligible(only(0))).unwrap();
    let ask = request(2, 1, 300);
    assert_eq!(site(&cluster, &ask, Placement::best_fit()).0, 0);
    assert_eq!(site(&cluster, &ask, Placement::fgd(cluster.nodes(), &sample)).0, 1);
    assert_eq!(site(&cluster, &ask, Placement::frag(cluster.nodes(), &sample)).0, 1);
}

#[test]
fn frag_keeps_cpus_beside_free_gpus() {
    let cluster = cluster([size(8, 2000), size(32, 2000)]);
    let sample = [request(0, 4, 1000), request(0, 6, 0)];
    assert_eq!(site(&cluster, &sample[1], Placement::frag(cluster.nodes(), &sample)).0, 1);
}

#[test]
fn frag_keeps_a_scarce_model_for_those_that_need_it() {
    let mut cluster = cluster([]);
    for model in ["scarce", "common"] {
        cluster.add_node(NodeSpec::new(model, size(8, 2000)).with_model(model)).unwrap();
    }
    let sample = [request(0, 1, 1000), request(0, 1, 1000).with_eligible(only(0))];
    assert_eq!(site(&cluster, &sample[0], Placement::frag(cluster.nodes(), &sample)).0, 1);
}

#[test]
fn the_index_gives_the_answers_of_scoring_every_node() {
    let idle = cluster((0..20).map(|index| size(4 + index % 3 * 4, index % 4 * 1000)));
    let even: NodeSet = (0..10).map(|index| NodeId::new(2 * index)).collect();
    let shapes = [
        request(0, 1, 0),
        request(0, 3, 0).with_class(Class::Opportunistic),
        request(0, 1, 250),
        request(0, 2, 600).with_class(Class::Opportunistic),
        request(0, 1, 1000).with_eligible(even.clone()),
        request(0, 2, 0).with_preferred(even),
        request(0, 2, 500).with_gang(3),
        request(0, 1, 0).with_devices(2, 400).with_gang_apart(2),
    ];
    let placements = [
        Placement::first_fit(),
        Placement::best_fit(),
        Placement::spread(),
        Placement::fgd(idle.nodes(), &shapes),
        Placement::frag(idle.nodes(), &shapes),
    ];
    proptest!(seeded(30), |(which in 0..5_usize, steps in prop::collection::vec(0..12_usize, 0..120))| {
        let (mut cluster, mut indexed) = (idle.clone(), placements[which].clone());
        let mut exhaustive = indexed.clone().without_index();
        for (step, id) in steps.into_iter().zip(1..) {
            if let Some(shape) = shapes.get(step) {
                let request = shape.clone().with_job(allotter::JobId::new(id));
                let proposal = cluster.try_propose(&request, &mut indexed);
                prop_assert_eq!(&proposal, &cluster.try_propose(&request, &mut exhaustive));
                proposal.map(|proposal| cluster.commit(proposal).unwrap());
            } else if id % 16 == 0 {
                cluster.add_node(NodeSpec::new(id.to_string(), size(16, 1000))).unwrap();
            } else if id % 16 == 1 {
                // The index must notice that this is another cluster.
                cluster = idle.clone();
            } else if let Some(job) = { cluster.jobs().nth(step - 8).map(|job| job.request().job()) } {
                cluster.release(job).unwrap();
            }
        }
    });
}
