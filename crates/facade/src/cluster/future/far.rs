//! Booking a job in the far future: after the endless jobs, those with no time limit, count as having ended.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use addr_alloc::Strategy;
use opportunistic::NodeId;
use resource_types::{Interval, Time};

use super::{FAR_FUTURE, Future, LAST_BEFORE_FAR, Occupancy, by_node, window};
use crate::cluster::{Cluster, PooledForecast};
use crate::node::{DeviceList, Room};
use crate::placement::{Bin, Site, Sites, fit_parts, on_fewest_nodes, share};
use crate::request::{GPU, Part, Request};

/// The room on one node around the start of the far future.
struct FarNode {
    node: NodeId,
    /// What other bookings leave free once the endless jobs have ended.
    after_endless: Room,
    /// What other bookings leave free while the endless jobs still run.
    beside_endless: Room,
}

impl FarNode {
    /// The cost of one more container of `part` here, and the devices that it would take. The cost is the share of the
    /// container that endless jobs must free first, summed over the resource types.
    fn cost(&self, part: &Part) -> Option<(i64, DeviceList)> {
        if !part.allows(self.node) || !self.after_endless.holds(part) {
            return None;
        }
        let devices = self.after_endless.emptiest(part, &self.beside_endless);
        let missing_slots = |&device: &u16| {
            part.slots().saturating_sub(self.beside_endless.devices()[usize::from(device)])
        };
        let slots = devices.iter().map(missing_slots).map(u64::from).sum();
        let missing = part.size().saturating_sub(self.beside_endless.amounts()).with(GPU, slots);
        Some((missing.used().map(|(kind, _)| share(&missing, part.size(), kind)).sum(), devices))
    }
}

/// Places the containers of `part` one by one where each costs least. Returns the total cost and the sites.
fn cheapest_sites(part: &Part, mut far_nodes: Vec<FarNode>) -> Option<(i64, Sites)> {
    let costs = far_nodes
        .iter()
        .enumerate()
        .filter_map(|(index, far_node)| Some((far_node.cost(part)?, index)));
    let mut costs: BinaryHeap<_> =
        costs.map(|((cost, devices), index)| Reverse((cost, index, devices))).collect();
    let (mut sum, mut sites) = (0, Sites::new());
    while sites.len() < part.gang() as usize {
        let Reverse((cost, index, devices)) = costs.pop()?;
        let far_node = &mut far_nodes[index];
        far_node.after_endless.take(part, &devices);
        far_node.beside_endless.take_what_there_is(part, &devices);
        if let Some((cost, devices)) = far_node.cost(part).filter(|_| !part.is_apart()) {
            costs.push(Reverse((cost, index, devices)));
        }
        sum += cost;
        sites.push(Site::on(far_node.node, devices));
    }
    sites.sort_by_key(Site::node);
    Some((sum, sites))
}

/// Places tasks on as few nodes as can be, and among equals where one of them costs least. `far_nodes` must be in order of node.
fn cheapest_tasks(part: &Part, far_nodes: &[FarNode]) -> Option<(i64, Sites)> {
    let costs = far_nodes.iter().filter_map(|far_node| {
        Some((far_node.cost(part)?.0, far_node.node, far_node.after_endless.count(part)))
    });
    let mut costs: Vec<_> = costs.collect();
    costs.sort_unstable();
    let room = |node| Some(find_node(far_nodes, node)?.after_endless.clone());
    let sites =
        on_fewest_nodes(part, costs.into_iter().map(|(_, node, count)| (node, count)), room)?;
    let costs = sites.iter().filter_map(|site| find_node(far_nodes, site.node)?.cost(part));
    Some((costs.map(|(cost, _)| cost).sum(), sites))
}

fn find_node(far_nodes: &[FarNode], node: NodeId) -> Option<&FarNode> {
    Some(&far_nodes[far_nodes.binary_search_by_key(&node, |far_node| far_node.node).ok()?])
}

/// Places a job of several parts, and returns the total cost and the sites. Each part ranks the nodes by what its first
/// container there would cost. `far_nodes` must be in order of node.
fn cheapest_parts(request: &Request, far_nodes: &[FarNode]) -> Option<(i64, Sites)> {
    let find_node = |node| find_node(far_nodes, node);
    let by_cost = |part: usize| {
        let costs = far_nodes
            .iter()
            .filter_map(|far_node| Some((far_node.cost(&request.parts()[part])?.0, far_node.node)));
        let mut costs: Vec<_> = costs.collect();
        costs.sort_unstable();
        costs.into_iter().map(|(_, node)| node)
    };
    let bin = |node| {
        find_node(node).map(|far_node| Bin {
            room: far_node.after_endless.clone(),
            before: Some(far_node.beside_endless.clone()),
        })
    };
    let sites = fit_parts(request, Strategy::Pack, by_cost, bin).ok()?;
    let costs = sites.iter().filter_map(|site| find_node(site.node)?.cost(&site.part_of(request)));
    Some((costs.map(|(cost, _)| cost).sum(), sites))
}

impl Future {
    /// A booking in the far future, on those of `nodes` where the least endless work must end. `nodes` must be sorted, and may be those that any alternative could use.
    pub(crate) fn far(
        &self,
        cluster: &Cluster,
        request: &Request,
        nodes: &[NodeId],
    ) -> Option<Occupancy> {
        request.find_alternative(|request| {
            self.far_for(cluster, request, &cluster.allowed_among(request, nodes))
        })
    }

    fn far_for(&self, cluster: &Cluster, request: &Request, nodes: &[NodeId]) -> Option<Occupancy> {
        let sites = cluster.fleet.cheapest(request, nodes, |request, nodes| {
            let far_nodes: Vec<_> =
                nodes.iter().filter_map(|&node| self.far_node(cluster, request, node)).collect();
            let (cost, sites) = match request.only_part() {
                Some(part) if part.is_tasks() => cheapest_tasks(part, &far_nodes),
                Some(part) => cheapest_sites(part, far_nodes),
                None => cheapest_parts(request, &far_nodes),
            }?;
            Some((cost, (), sites))
        })?;
        self.far_occupancy_at(cluster, request, &sites)
    }

    /// Whether one container could be booked on `node` in the far future.
    pub(crate) fn may_start_far(&self, cluster: &Cluster, request: &Request, node: NodeId) -> bool {
        request.any_alternative(|request| self.far_node(cluster, request, node).is_some())
    }

    /// A booking in the far future at exactly these sites, if they have room for it.
    pub(super) fn far_occupancy_at(
        &self,
        cluster: &Cluster,
        request: &Request,
        sites: &Sites,
    ) -> Option<Occupancy> {
        let far_future = Interval::new(FAR_FUTURE, Time::MAX).ok()?;
        // The booking keeps pooled amounts only if it must wait for endless jobs to free those too.
        let is_pool_short =
            self.load.as_ref().filter(|_| cluster.keeps_amounts()).is_some_and(|load| {
                let forecast = PooledForecast { busy: &load.busy, ..cluster.forecast() };
                forecast.earliest(&request.total(), request.time_limit(), cluster.now()).is_none()
            });
        let spares_earmarks = |sites: &[Site]| {
            cluster.earmarks.profile(sites[0].node).is_none()
                || self.far_node(cluster, request, sites[0].node).is_some_and(
                    |FarNode { mut after_endless, .. }| {
                        sites
                            .iter()
                            .all(|site| after_endless.pack(&site.part_of(request)).is_some())
                    },
                )
        };
        (self.has_room(cluster, request, sites, far_future) && by_node(sites).all(spares_earmarks))
            .then(|| Occupancy {
                start: FAR_FUTURE,
                sites: sites.clone(),
                chosen: request.chosen(),
                window: Interval::new(LAST_BEFORE_FAR, Time::MAX).ok(),
                commitment: None,
                is_in_far_load: is_pool_short,
            })
    }

    /// Whether a job that starts at `start` leaves the bookings in the far future their pooled amounts. Only an endless
    /// job can fail to.
    pub(super) fn spares_far_bookings(
        &self,
        cluster: &Cluster,
        request: &Request,
        start: Time,
    ) -> bool {
        let is_endless =
            window(start, request.time_limit()).is_none_or(|window| window.end() == Time::MAX);
        let (Some(load), Ok(far_future)) = (&self.load, Interval::new(FAR_FUTURE, Time::MAX))
        else {
            return true;
        };
        let needed =
            || self.far_load.saturating_add(&request.total()).in_types_of(&request.total());
        !is_endless
            || self.far_load.is_zero()
            || PooledForecast { busy: &load.busy, ..cluster.forecast() }.fits(&needed(), far_future)
    }

    /// The room on `node` in the far future, if one of the job's containers could be booked there. A job with a
    /// reservation never can, since it is booked within its reservation or not at all.
    fn far_node(&self, cluster: &Cluster, request: &Request, node: NodeId) -> Option<FarNode> {
        let room = |start, end| {
            self.nodes[node].room(Interval::new(start, end).ok()?, request.uses_devices())
        };
        let mut after_endless = room(FAR_FUTURE, Time::MAX)
            .filter(|room| request.reservation().is_none() && room.fits(request))?;
        if self
            .conflicts_end(cluster, node, request, Interval::new(FAR_FUTURE, Time::MAX).ok()?)
            .is_some()
        {
            return None;
        } else if let Some(profile) = cluster.earmarks.profile(node) {
            profile.keep_in_best_gap(&mut after_endless, request, cluster.now());
            after_endless.fits(request).then_some(())?;
        }
        Some(FarNode { node, after_endless, beside_endless: room(LAST_BEFORE_FAR, FAR_FUTURE)? })
    }
}
