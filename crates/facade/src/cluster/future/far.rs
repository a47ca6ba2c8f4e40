//! Booking a job that must wait for jobs with no limit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use addr_alloc::Strategy;
use opportunistic::NodeId;
use resource_types::{Interval, Time};

use super::{FAR_FUTURE, Future, LAST_BEFORE_FAR, Occupancy, window};
use crate::cluster::{Cluster, PooledForecast};
use crate::node::{DeviceList, Room};
use crate::placement::{Bin, Site, Sites, fit_parts, share};
use crate::request::{GPU, Part, Request};

/// A node in the far future.
struct FarNode {
    node: NodeId,
    /// What other bookings leave once the endless jobs have ended.
    after: Room,
    /// What they leave beside those jobs.
    beside: Room,
}

impl FarNode {
    /// The cards for one more container, and how much of it must be freed first.
    fn cost(&self, part: &Part) -> Option<(i64, DeviceList)> {
        let is_fit = part.allows(self.node) && self.after.holds(part);
        let cards = is_fit.then(|| self.after.emptiest(part, &self.beside))?;
        let short =
            |&card: &u16| part.slots().saturating_sub(self.beside.devices()[usize::from(card)]);
        let slots = cards.iter().map(short).map(u64::from).sum();
        let missing = part.size().saturating_sub(self.beside.amounts()).with(GPU, slots);
        Some((missing.used().map(|(kind, _)| share(&missing, part.size(), kind)).sum(), cards))
    }
}

/// Places the containers one by one where each costs least, and adds up those costs.
fn cheapest_sites(part: &Part, mut options: Vec<FarNode>) -> Option<(i64, Sites)> {
    let costs =
        options.iter().enumerate().filter_map(|(index, one)| Some((one.cost(part)?, index)));
    let mut costs: BinaryHeap<_> =
        costs.map(|((cost, cards), index)| Reverse((cost, index, cards))).collect();
    let (mut sum, mut sites) = (0, Sites::new());
    while sites.len() < part.gang() as usize {
        let Reverse((cost, index, devices)) = costs.pop()?;
        let option = &mut options[index];
        option.after.take(part, &devices);
        option.beside.take_what_there_is(part, &devices);
        if let Some((cost, cards)) = option.cost(part).filter(|_| !part.is_apart()) {
            costs.push(Reverse((cost, index, cards)));
        }
        sum += cost;
        sites.push(Site::on(option.node, devices));
    }
    sites.sort_by_key(Site::node);
    Some((sum, sites))
}

/// The same for several parts, each of which goes by what its first container on a node would cost.
fn cheapest_parts(request: &Request, options: &[FarNode]) -> Option<(i64, Sites)> {
    let option = |node| Some(&options[options.binary_search_by_key(&node, |one| one.node).ok()?]);
    let by_cost = |part: usize| {
        let costs =
            options.iter().filter_map(|one| Some((one.cost(&request.parts()[part])?.0, one.node)));
        let mut costs: Vec<_> = costs.collect();
        costs.sort_unstable();
        costs.into_iter().map(|(_, node)| node)
    };
    let bin = |node| {
        option(node).map(|one| Bin { room: one.after.clone(), before: Some(one.beside.clone()) })
    };
    let sites = fit_parts(request, Strategy::Pack, by_cost, bin)?;
    let costs = sites.iter().filter_map(|site| option(site.node)?.cost(site.part_of(request)));
    Some((costs.map(|(cost, _)| cost).sum(), sites))
}

impl Future {
    /// A booking in the far future, on those of `nodes` where the least must end. They are in order.
    pub(crate) fn far(
        &self,
        cluster: &Cluster,
        request: &Request,
        nodes: &[NodeId],
    ) -> Option<Occupancy> {
        let sites = cluster.fleet.cheapest(request, nodes, |request, nodes| {
            let options =
                nodes.iter().filter_map(|&node| self.far_node(cluster, request, node)).collect();
            let (cost, sites) = match request.only_part() {
                Some(part) => cheapest_sites(part, options),
                None => cheapest_parts(request, &options),
            }?;
            Some((cost, (), sites))
        })?;
        self.far_occupancy_at(cluster, request, &sites)
    }

    /// Whether one container could be booked on `node` in the far future.
    pub(crate) fn may_start_far(&self, cluster: &Cluster, request: &Request, node: NodeId) -> bool {
        self.far_node(cluster, request, node).is_some()
    }

    pub(super) fn far_occupancy_at(
        &self,
        cluster: &Cluster,
        request: &Request,
        sites: &Sites,
    ) -> Option<Occupancy> {
        let after = Interval::new(FAR_FUTURE, Time::MAX).ok()?;
        // The pooled amounts are held only if they too wait for endless jobs.
        let is_pool_short = self.load.as_ref().is_some_and(|load| {
            let forecast = PooledForecast { busy: &load.busy, ..cluster.forecast() };
            forecast.earliest(&request.total(), request.time_limit(), cluster.now()).is_none()
        });
        self.has_room(request, sites, after).then(|| Occupancy {
            start: FAR_FUTURE,
            sites: sites.clone(),
            window: Interval::new(LAST_BEFORE_FAR, Time::MAX).ok(),
            commitment: None,
            is_far_pooled: is_pool_short,
        })
    }

    /// False for an endless job that would take pooled amounts from a booking in the far future.
    pub(super) fn leaves_far_pool(
        &self,
        cluster: &Cluster,
        request: &Request,
        start: Time,
    ) -> bool {
        let is_endless =
            window(start, request.time_limit()).is_none_or(|window| window.end() == Time::MAX);
        let (Some(load), Ok(after)) = (&self.load, Interval::new(FAR_FUTURE, Time::MAX)) else {
            return true;
        };
        let both = || self.far_load.saturating_add(&request.total()).in_types_of(&request.total());
        !is_endless
            || self.far_load.is_zero()
            || PooledForecast { busy: &load.busy, ..cluster.forecast() }.fits(&both(), after)
    }

    /// A job of a reservation is booked within that or not at all.
    fn far_node(&self, cluster: &Cluster, request: &Request, node: NodeId) -> Option<FarNode> {
        let room = |start, end| {
            self.nodes[node].room(Interval::new(start, end).ok()?, request.uses_devices())
        };
        let after = room(FAR_FUTURE, Time::MAX)
            .filter(|room| request.reservation().is_none() && room.fits(request))?;
        cluster.pins.first_gap(node, request.time_limit(), cluster.now())?;
        Some(FarNode { node, after, beside: room(LAST_BEFORE_FAR, FAR_FUTURE)? })
    }
}
