use opportunistic::NodeId;
use proptest::prelude::*;
use resource_types::Resource;

use super::*;
use crate::node::{Node, NodeSpec};
use crate::queue::testing::{cluster, job, seeded};
use crate::request::Tier;

/// Compares each lane, and a search of it for a job of at most `cpus` and `limit`, with a scan of all the jobs.
fn check_against_a_scan(lists: &WaitLists, cluster: &Cluster, cpus: u64, limit: Span) {
    lists.check_invariants();
    for key in lists.listed() {
        let (request, lane) = (&lists[key].request, lists.lane_of(key).unwrap());
        let could_use = |node: &&Node| {
            node.is_allowed_by(request) && request.total().fits_in(node.spec().capacity())
        };
        let usable: Vec<_> = cluster.nodes().filter(could_use).map(Node::id).collect();
        assert_eq!(lists.lanes()[lane].nodes(), usable);

        let fits = |job: &&WaitingJob| {
            job.request.total().cpu() <= cpus && job.request.time_limit() <= limit
        };
        let in_lane = lists.listed().filter(|&other| lists.lane_of(other) == Some(lane));
        let expected =
            in_lane.map(|other| &lists[other]).filter(fits).map(|job| job.rank.clone()).min();
        let next_group = |after: &Rank| {
            let may_fit = |jobs: &Smallest| jobs.size.cpu() <= cpus && jobs.limit <= limit;
            lists.find_group(lane, |rank| rank.cmp_to_range(after, None), may_fit)
        };
        let groups =
            std::iter::successors(next_group(&Rank::FRONT), |(first, _)| next_group(first));
        let first_of =
            |(_, group)| lists.group(group).find(|_| Ordering::Equal, |own| own <= limit);
        assert_eq!(groups.filter_map(first_of).map(|(rank, _)| rank).min(), expected);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn lanes_and_groups_find_what_a_scan_does(
        steps in prop::collection::vec((0..9_u8, 1..6_u64, 1..5_u32, 0..40_usize), 0..60),
    ) {
        let (mut cluster, mut lists) = (cluster([2, 4]), WaitLists::default());
        lists.follow_nodes(&cluster);
        for (id, (action, cpus, hours, choice)) in (1..).zip(steps) {
            let chosen = lists.iter().map(|(key, _)| key).nth(choice % lists.len().max(1));
            let rank_of = |job: &WaitingJob| {
                let key = job.rank.arrival() * cpus % 7;
                Rank::new(Tier::Guaranteed, key.cast_signed(), job.rank.arrival())
            };
            match (action, chosen) {
                (0, Some(key)) => drop(lists.remove(key)),
                (1, Some(key)) => lists.set_rank(key, rank_of(&lists[key])),
                (2, _) => lists.rank_again(|_, job| rank_of(job)),
                (3, _) => {
                    cluster.add_node(NodeSpec::new(format!("n{id}"), Resource::new(0, cpus))).unwrap();
                    lists.follow_nodes(&cluster);
                }
                _ => {
                    let mut job = job(id, cpus, hours);
                    if choice < 10 {
                        job.request = job.request.with_eligible([1, 2].map(NodeId::new).into());
                    }
                    let key = lists.add(job);
                    lists.list(key, &cluster);
                }
            }
            check_against_a_scan(&lists, &cluster, cpus, Span::from_hours(hours));
        }
    }
}
