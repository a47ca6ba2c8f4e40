//! Choosing the sites of a job that has several parts. They must be settled before nodes can offer victims.

use addr_alloc::Strategy;
use opportunistic::NodeId;

use super::{Chooser, VictimIndices, VisitedNode};
use crate::cluster::victims::rooms::NodeRoom;
use crate::cluster::victims::victim::{Cost, Level};
use crate::placement::{Bin, Sites, fit_parts};
use crate::request::Part;

impl<'a> Chooser<'a> {
    /// Finds sites for all the parts, such that the most urgent victim needed is as little urgent as possible. Each
    /// part goes on the nodes where room for one of its containers costs least.
    pub(super) fn choose_part_sites(
        &mut self,
        nodes: impl Iterator<Item = NodeId>,
    ) -> Option<Sites> {
        nodes.for_each(|node| self.visit(node));
        let mut levels: Vec<_> = self.victims.iter().map(|victim| Some(victim.level())).collect();
        levels.push(None);
        levels.sort_unstable();
        levels.dedup();
        let least = levels.partition_point(|&level| self.sites_up_to(level).is_none());
        self.sites_up_to(*levels.get(least)?)
    }

    /// Confines the job to `sites`, which [`Self::move_parts`] may later replace.
    pub(super) fn fix_sites(&mut self, sites: Sites) {
        (self.fixed_sites, self.may_move) = (Some(sites), true);
        for node in self.visited.keys().copied().collect::<Vec<_>>() {
            self.recount(node);
        }
    }

    /// Moves the job to sites that need no victims beyond the chosen ones, and returns whether it found any. Sites that
    /// the caller gave are never moved.
    pub(super) fn move_parts(&mut self) -> bool {
        if !self.may_move {
            return false;
        }
        let Some(sites) = self.sites_up_to(None) else { return false };
        self.fix_sites(sites);
        true
    }

    /// Sites that need, beyond the chosen victims, only victims up to `level`. A `level` of `None` allows no further
    /// victims.
    fn sites_up_to(&self, level: Option<Level>) -> Option<Sites> {
        let available = |visited_node: &VisitedNode<'a>| -> VictimIndices {
            self.available_victims(visited_node)
                .into_iter()
                .filter(|&victim| Some(self.victims[victim].level()) <= level)
                .collect()
        };
        let by_cost = |part: usize| {
            let costs = self.visited.keys().filter_map(|&node| {
                let cost = self.cost_of_one(
                    node,
                    &self.request.parts()[part],
                    &available(self.visited_node(node)?),
                )?;
                Some((cost, !self.request.prefers(node), node))
            });
            let mut costs: Vec<_> = costs.collect();
            costs.sort_unstable();
            costs.into_iter().map(|(.., node)| node)
        };
        let bin = |node| {
            let visited_node = self.visited_node(node)?;
            Some(Bin {
                room: self.room_without(visited_node, &available(visited_node)).room(),
                before: Some(self.room_without(visited_node, &[]).room()),
            })
        };
        fit_parts(&self.request, Strategy::Pack, by_cost, bin).ok()
    }

    /// What it costs to make room for one container of `part` on `node` with victims from `available`. Returns `None`
    /// if they are not enough, and `Some(None)` if the room is there without any.
    #[expect(clippy::option_option, reason = "no cost sorts before any")]
    fn cost_of_one(&self, node: NodeId, part: &Part, available: &[usize]) -> Option<Option<Cost>> {
        let (visited_node, has_room) =
            (self.visited_node(node)?, |node_room: &NodeRoom<'_>| node_room.room().holds(part));
        if !has_room(&self.room_without(visited_node, available)) {
            return None;
        }
        let gather = |by_level| {
            self.gather(visited_node, available, by_level, has_room, |node_room| {
                node_room.missing(part, 1)
            })
        };
        let picks = gather(true).or_else(|| gather(false))?;
        // A gang among the victims makes room on its other nodes too.
        let gains_room = |other: &&NodeId| {
            **other == node
                || self
                    .visited_node(**other)
                    .is_some_and(|visited_node| has_room(&self.room_without(visited_node, &picks)))
        };
        let containers = self
            .nodes_of(&picks)
            .iter()
            .filter(gains_room)
            .take(self.request.gang() as usize)
            .count();
        let victims = picks.iter().map(|&victim| &self.victims[victim]);
        Some(Cost::of(victims, containers.try_into().ok()?, self.request.prefers(node)))
    }
}
