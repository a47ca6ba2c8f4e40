//! Slurm's choice of nodes: the tightest *run* of neighbours that holds the job.

use std::cmp::Reverse;

use opportunistic::NodeId;
use smallvec::SmallVec;

use super::search::{Access, Search};
use super::site::{Site, Sites};
use super::tasks::add_sites;
use crate::request::Part;

/// So many nodes with room are compared, beyond the first that hold the job. Slurm compares all, at a cost that grows with the cluster.
const COMPARED: usize = 32;

/// A node as Slurm's configuration lists it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Listing {
    /// Nodes of a lower `Weight` are taken first.
    pub(crate) weight: u32,
    pub(crate) position: usize,
}

/// A node that has room for some of the job.
#[derive(Clone, Copy)]
struct Offer {
    node: NodeId,
    listing: Listing,
    containers: u32,
    cpu: u64,
}

impl Search<'_> {
    /// Whether [`Self::fit_in_runs`] can place the job.
    pub(super) fn suits_runs(self) -> bool {
        let part = self.part;
        self.request.preferred().is_none()
            && (part.gang() == 1 || part.is_apart() || part.is_tasks())
    }

    /// `ranked` gives the nodes in order of id. Those that have no entry in `listings` are listed in that order, with one weight.
    pub(super) fn fit_in_runs(
        self,
        listings: &[Listing],
        ranked: impl Iterator<Item = (i64, NodeId)>,
        access: impl Fn(NodeId) -> Access,
    ) -> Option<Sites> {
        let free = |node| self.fleet.get(node)?.free();
        let offer = |(_, node): (_, NodeId)| {
            let within = match access(node) {
                Access::Denied => return None,
                Access::Within(allowed) => Some(free(node)?.within(&allowed)),
                Access::Full => None,
            };
            let room = within.as_ref().or_else(|| free(node))?;
            let unlisted = Listing { weight: 0, position: node.index() };
            let listing = listings.get(node.index()).copied().unwrap_or(unlisted);
            let (containers, cpu) = (room.count(self.part), room.amounts().cpu());
            (containers > 0).then_some(Offer { node, listing, containers, cpu })
        };
        let (mut offers, mut others) = (SmallVec::<[_; 64]>::new(), ranked.filter_map(offer));
        let mut missing = self.part.gang();
        while missing > 0 {
            let next = others.next()?;
            missing = missing.saturating_sub(next.containers);
            offers.push(next);
        }
        offers.extend(others.take(COMPARED));

        let mut sites = Sites::new();
        for (node, containers) in choose(&offers, self.part)? {
            let room = || access(node).limit(free(node)?);
            if self.part.is_tasks() || self.part.devices() == 0 {
                add_sites(&mut sites, self.part, node, containers, room)?;
            } else {
                sites.push(Site::on(node, room()?.pick(self.part, self.scorer.strategy()?)));
            }
        }
        sites.sort_by_key(Site::node);
        Some(sites)
    }
}

/// How many containers each node gets. Among the runs of the lowest weight, the one with the least free CPU that holds the rest of
/// the job is taken, or else the one with the most. Its nodes fill in order, but where one node will do, that is the tightest.
fn choose(offers: &[Offer], part: &Part) -> Option<SmallVec<[(NodeId, u32); 4]>> {
    let are_neighbours = |one: &Offer, next: &Offer| {
        next.listing == Listing { position: one.listing.position + 1, ..one.listing }
    };
    let summed = |run| {
        let sum = |amount: fn(&Offer) -> u64| <[_]>::iter(run).map(amount).sum::<u64>();
        (run, sum(|offer| offer.containers.into()), sum(|offer| offer.cpu))
    };
    let mut runs: SmallVec<[_; 32]> = offers.chunk_by(are_neighbours).map(summed).collect();
    // The run that is taken when none holds the rest is then the last.
    runs.sort_unstable_by_key(|&(run, _, cpu)| {
        Reverse((run[0].listing.weight, Reverse(cpu), run[0].node))
    });
    let (mut chosen, mut left) = (SmallVec::new(), part.gang());
    while left > 0 {
        let largest = runs.last()?.0;
        let lightest = runs
            .iter()
            .rev()
            .take_while(|(run, ..)| run[0].listing.weight == largest[0].listing.weight);
        let sufficient = lightest.filter(|&&(_, containers, _)| containers >= left.into());
        let tightest = sufficient.min_by_key(|&&(run, _, cpu)| (cpu, run[0].node));
        let run = tightest.map_or(largest, |&(run, ..)| run);
        let alone =
            run.iter().filter(|offer| offer.containers >= left).min_by_key(|offer| offer.cpu);
        for offer in alone.map_or(run, std::slice::from_ref) {
            chosen.extend((left > 0).then_some((offer.node, offer.containers.min(left))));
            left = left.saturating_sub(offer.containers);
        }
        runs.pop();
    }
    Some(chosen)
}

#[cfg(test)]
mod tests {
    use resource_types::Resource;

    use super::*;

    /// Each node has so many CPUs free, and those past the first `light` weigh more.
    fn chosen(free: &[u32], light: usize, part: &Part) -> Vec<(usize, u32)> {
        let offer = |(position, &cpus): (usize, &u32)| Offer {
            node: NodeId::new(position.try_into().unwrap()),
            listing: Listing { weight: (position >= light).into(), position },
            containers: (cpus / u32::try_from(part.size().cpu()).unwrap())
                .min(part.most_on_a_node()),
            cpu: cpus.into(),
        };
        let offers: Vec<_> =
            free.iter().enumerate().map(offer).filter(|offer| offer.containers > 0).collect();
        choose(&offers, part)
            .unwrap()
            .into_iter()
            .map(|(node, count)| (node.index(), count))
            .collect()
    }

    #[test]
    fn the_tightest_run_of_the_lowest_weight_is_taken() {
        let cpus = |count| Part::new(Resource::new(0, count));
        assert_eq!(chosen(&[8, 2], 9, &cpus(2)), [(1, 1)]);
        assert_eq!(chosen(&[8, 2, 0, 8], 9, &cpus(2)), [(3, 1)]);
        assert_eq!(chosen(&[8, 2], 1, &cpus(2)), [(0, 1)]);
        assert_eq!(chosen(&[8, 8, 8, 0, 8, 8], 9, &cpus(8).with_gang_apart(2)), [(4, 1), (5, 1)]);
        assert_eq!(
            chosen(&[8, 0, 4, 0, 8, 8], 9, &cpus(4).with_gang_apart(3)),
            [(4, 1), (5, 1), (2, 1)]
        );
        assert_eq!(chosen(&[2, 8, 8], 9, &cpus(1).with_tasks(12)), [(0, 2), (1, 8), (2, 2)]);
        assert_eq!(chosen(&[2, 8, 8], 9, &cpus(1).with_tasks(7)), [(1, 7)]);
    }
}
