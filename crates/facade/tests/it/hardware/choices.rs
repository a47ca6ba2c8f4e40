//! Which cards and nodes a job gets on small clusters, and what it is told otherwise.

use allotter::addr_alloc::GroupId;
use allotter::node::DeviceSpec;
use allotter::placement::Site;
use allotter::request::Part;
use allotter::{Class, Cluster, NodeId, NodeSet, NodeSpec, Placement, Request, Time};

use crate::fixtures::{cluster, place, refusal, request, size};

/// `count` nodes of eight cards, in groups of four.
fn islands(count: u32) -> Cluster {
    let mut cluster = cluster([]);
    let cards = (0..8).map(|card| DeviceSpec::new("a100").in_group(GroupId::new(card / 4)));
    for index in 0..count {
        let spec = NodeSpec::new(format!("n{index}"), size(64, 0));
        cluster.add_node(spec.with_devices(cards.clone())).unwrap();
    }
    cluster
}

/// Racks `r0`, `r1` and so on, of so many nodes of eight CPUs. Two racks make a block.
fn racks(sizes: &[usize]) -> Cluster {
    let mut cluster = cluster([]);
    for (rack, &nodes) in sizes.iter().enumerate() {
        for node in 0..nodes {
            let spec = NodeSpec::new(format!("r{rack}n{node}"), size(8, 0));
            let spec =
                spec.in_rack(format!("r{rack}")).in_domain("block", &format!("b{}", rack / 2));
            cluster.add_node(spec).unwrap();
        }
    }
    cluster
}

fn placements(cluster: &Cluster) -> [Placement; 5] {
    let sample = [1000, 2000, 4000].map(|slots| request(0, 1, slots));
    [
        Placement::first_fit(),
        Placement::best_fit(),
        Placement::spread(),
        Placement::fgd(cluster.nodes(), &sample),
        Placement::frag(cluster.nodes(), &sample),
    ]
}

fn adopt(cluster: &mut Cluster, request: Request, node: u32, cards: &[u16]) {
    let site = Site::new(NodeId::new(node), cards.iter().copied());
    cluster.adopt(request, [site], Time::ZERO).unwrap();
}

fn sites(
    cluster: &Cluster,
    request: &Request,
    placement: &mut Placement,
) -> Vec<(usize, Vec<u16>)> {
    let proposal = cluster.propose(request, placement).unwrap();
    proposal.sites().iter().map(|site| (site.node().index(), site.devices().to_vec())).collect()
}

fn racks_of(cluster: &Cluster, request: &Request, placement: &mut Placement) -> String {
    let proposal = cluster.propose(request, placement).unwrap();
    let rack = |site: &Site| cluster.node(site.node()).unwrap().spec().rack();
    let mut racks: Vec<_> = proposal.sites().iter().map(rack).collect();
    racks.sort_unstable();
    racks.dedup();
    racks.join(" ")
}

fn whole_nodes(id: u64, count: u32) -> Request {
    request(id, 8, 0).with_gang_apart(count)
}

#[test]
fn four_cards_get_the_whole_island_and_two_the_broken_one() {
    for (taken, whole, broken) in [(0, [4, 5, 6, 7], [1, 2]), (5, [0, 1, 2, 3], [4, 6])] {
        let mut cluster = islands(1);
        adopt(&mut cluster, request(1, 1, 1000), 0, &[taken]);
        for mut placement in placements(&cluster) {
            let mut cards =
                |slots| sites(&cluster, &request(2, 1, slots), &mut placement).remove(0).1;
            assert_eq!(cards(4000), whole);
            assert_eq!(cards(2000), broken);
            assert_eq!(cards(1000), broken[..1]);
        }
    }
}

#[test]
fn a_node_with_a_whole_island_beats_a_tighter_one_without() {
    let mut cluster = islands(2);
    adopt(&mut cluster, request(1, 1, 4000), 0, &[0, 1, 4, 5]);
    for mut placement in placements(&cluster) {
        assert_eq!(sites(&cluster, &request(2, 1, 4000), &mut placement), [(1, vec![0, 1, 2, 3])]);
    }
    place(&mut cluster, &request(2, 1, 8000)).unwrap();
    let straddling = sites(&cluster, &request(3, 1, 4000), &mut Placement::best_fit());
    assert_eq!(straddling, [(0, vec![2, 3, 6, 7])]);
}

#[test]
fn a_gang_takes_the_tightest_domain_that_fits() {
    let cluster = racks(&[5, 2, 3, 1]);
    for mut placement in placements(&cluster) {
        let mut racks = |request| racks_of(&cluster, &request, &mut placement);
        for (nodes, rack) in [(1, "r3"), (2, "r1"), (3, "r2"), (4, "r0")] {
            assert_eq!(racks(whole_nodes(1, nodes).within("rack")), rack);
            assert_eq!(racks(whole_nodes(1, nodes).near("rack")), rack);
        }
        assert_eq!(racks(whole_nodes(1, 4).within("block")), "r2 r3");
        assert_eq!(racks(whole_nodes(1, 4).within("block").near("rack")), "r0");
        // No rack will do, so it settles for a block, and then for less.
        assert_eq!(racks(whole_nodes(1, 7).near("rack")), "r0 r1");
        assert_eq!(racks(whole_nodes(1, 11).near("rack")), "r0 r1 r2 r3");
    }
}

#[test]
fn victims_are_those_of_one_rack_and_of_the_right_model() {
    let borrower = |id, slots| request(id, 1, slots).with_class(Class::Opportunistic);
    let victims = |cluster: &Cluster, request: Request| -> Vec<_> {
        let proposal = cluster.propose(&request, &mut Placement::best_fit()).unwrap();
        proposal.victims().iter().map(|job| job.number()).collect()
    };
    let mut by_rack = racks(&[2, 2]);
    for (id, node) in [(1, 0), (2, 1), (3, 2), (4, 2), (5, 2)] {
        adopt(&mut by_rack, borrower(id, 0), node, &[]);
    }
    assert_eq!(victims(&by_rack, whole_nodes(9, 2)), [2]);
    assert_eq!(victims(&by_rack, whole_nodes(9, 2).near("rack")), [2]);
    assert_eq!(victims(&by_rack, whole_nodes(9, 2).within("rack")), [1, 2]);

    let mut by_model = cluster([]);
    let cards = ["a100", "t4"].map(DeviceSpec::new);
    by_model.add_node(NodeSpec::new("g", size(8, 0)).with_devices(cards)).unwrap();
    adopt(&mut by_model, borrower(1, 1000), 0, &[0]);
    assert_eq!(victims(&by_model, request(9, 1, 1000)), [0; 0]);
    assert_eq!(victims(&by_model, request(9, 1, 1000).with_models(["a100"])), [1]);
}

#[test]
fn a_launcher_leaves_its_workers_the_only_nodes_that_they_can_use() {
    let cluster = cluster([size(8, 1000), size(8, 1000), size(16, 0)]);
    let workers = Part::new(size(8, 1000)).with_gang_apart(2);
    for mut placement in placements(&cluster) {
        let proposal =
            cluster.propose(&request(1, 2, 0).with_part(workers.clone()), &mut placement);
        let sites: Vec<_> = proposal
            .unwrap()
            .sites()
            .iter()
            .map(|site| (site.node().index(), site.part()))
            .collect();
        assert_eq!(sites, [(0, 1), (1, 1), (2, 0)]);
    }
}

#[test]
fn refusals_name_the_model_the_group_and_the_best_domain() {
    let (mut islands, mut racks) = (islands(1), racks(&[4, 2, 3]));
    adopt(&mut islands, request(1, 1, 3000), 0, &[0, 1, 4]);
    for node in [0, 1] {
        adopt(&mut racks, request(node.into(), 8, 0), node, &[]);
    }
    let in_r1: NodeSet = [4, 5].map(NodeId::new).into();
    let in_r2: NodeSet = [6, 7, 8].map(NodeId::new).into();
    let on = |nodes| Part::new(size(1, 0)).with_eligible(nodes);
    let refusals = [
        refusal(&islands, &request(9, 1, 4000).in_one_group()),
        refusal(&islands, &request(9, 1, 5000).in_one_group()),
        refusal(&islands, &request(9, 1, 6000).with_models(["a100"])),
        refusal(&islands, &request(9, 1, 1000).with_models(["h100", "t4"])),
        refusal(&islands, &request(9, 1, 0).within("rack")),
        refusal(&racks, &whole_nodes(9, 4).within("rack")),
        refusal(&racks, &whole_nodes(9, 5).within("rack")),
        refusal(&racks, &request(9, 4, 0).with_gang(9).within("block")),
        refusal(
            &racks,
            &whole_nodes(9, 2).with_part(Part::new(size(4, 0)).with_gang_apart(2)).within("rack"),
        ),
        refusal(
            &racks,
            &Request::from_part(allotter::JobId::new(9), on(in_r1))
                .with_part(on(in_r2))
                .within("rack"),
        ),
        refusal(&racks, &request(9, 1, 0).with_part(Part::new(size(9, 0)))),
        refusal(&racks, &request(9, 1, 0).with_part(Part::new(size(1, 0)).with_gang(0))),
    ];
    insta::assert_snapshot!(refusals.join("\n"));
}
