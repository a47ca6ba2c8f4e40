//! Where the parts of an uneven gang go, which must be settled before nodes can offer victims.

use addr_alloc::Strategy;
use opportunistic::NodeId;

use super::{Chooser, Picks, Spot};
use crate::cluster::victims::rooms::Rooms;
use crate::cluster::victims::victim::{Cost, Level};
use crate::placement::{Bin, Sites, fit_parts};
use crate::request::Part;

impl<'a> Chooser<'a> {
    /// Sites that need no more urgent victims than they must, each part on the nodes where one container costs least.
    pub(super) fn site_parts(&mut self, nodes: impl Iterator<Item = NodeId>) -> Option<Sites> {
        nodes.for_each(|node| self.look_at(node));
        let mut levels: Vec<_> = self.victims.iter().map(|victim| Some(victim.level())).collect();
        levels.push(None);
        levels.sort_unstable();
        levels.dedup();
        let least = levels.partition_point(|&level| self.sites_up_to(level).is_none());
        self.sites_up_to(*levels.get(least)?)
    }

    pub(super) fn fix(&mut self, sites: Sites) {
        (self.fixed, self.may_move) = (Some(sites), true);
        for node in self.spots.keys().copied().collect::<Vec<_>>() {
            self.recount(node);
        }
    }

    /// Finds other sites, which need none but the chosen victims, and returns whether there are any.
    pub(super) fn move_parts(&mut self) -> bool {
        let sites = self.may_move.then(|| self.sites_up_to(None)).flatten();
        sites.map(|sites| self.fix(sites)).is_some()
    }

    /// Sites for which, beside the chosen, only victims up to `level` would have to go.
    fn sites_up_to(&self, level: Option<Level>) -> Option<Sites> {
        let pool = |spot: &Spot<'a>| -> Picks {
            self.pool(spot)
                .into_iter()
                .filter(|&victim| Some(self.victims[victim].level()) <= level)
                .collect()
        };
        let by_cost = |part: usize| {
            let costs = self.spots.keys().filter_map(|&node| {
                let cost =
                    self.cost_of_one(node, &self.request.parts()[part], &pool(self.spot(node)?))?;
                Some((cost, !self.request.prefers(node), node))
            });
            let mut costs: Vec<_> = costs.collect();
            costs.sort_unstable();
            costs.into_iter().map(|(.., node)| node)
        };
        let bin = |node| {
            let spot = self.spot(node)?;
            Some(Bin {
                room: self.rooms(spot, &pool(spot)).room(),
                before: Some(self.rooms(spot, &[]).room()),
            })
        };
        fit_parts(&self.request, Strategy::Pack, by_cost, bin)
    }

    /// What room for one container costs on `node`; the inner `None` if it is free.
    #[expect(clippy::option_option, reason = "no cost sorts before any")]
    fn cost_of_one(&self, node: NodeId, part: &Part, pool: &[usize]) -> Option<Option<Cost>> {
        let (spot, holds) = (self.spot(node)?, |rooms: &Rooms<'_>| rooms.room().holds(part));
        holds(&self.rooms(spot, pool)).then_some(())?;
        let gather =
            |by_level| self.gather(spot, pool, by_level, holds, |rooms| rooms.missing(part, 1));
        let picks = gather(true).or_else(|| gather(false))?;
        // A gang among them makes room on its other nodes too.
        let gains = |other: &&NodeId| {
            **other == node
                || self.spot(**other).is_some_and(|spot| holds(&self.rooms(spot, &picks)))
        };
        let containers =
            self.nodes_of(&picks).iter().filter(gains).take(self.request.gang() as usize).count();
        let victims = picks.iter().map(|&victim| &self.victims[victim]);
        Some(Cost::of(victims, containers.try_into().ok()?, self.request.prefers(node)))
    }
}
