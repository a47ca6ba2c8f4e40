//! Booking a job that must wait for jobs with no limit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use opportunistic::NodeId;
use resource_types::{Interval, Time};

use super::{FAR, Future, Hold, LAST_BEFORE_FAR, window};
use crate::cluster::{Cluster, PooledForecast};
use crate::node::{DeviceList, Room};
use crate::placement::{Site, Sites, share};
use crate::request::{GPU, Request};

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
    fn cost(&self, request: &Request) -> Option<(i64, DeviceList)> {
        let free = |card: &u16| self.beside.devices()[usize::from(*card)];
        let mut cards: DeviceList =
            self.after.fits(request).then(|| self.after.suitable(request).collect())?;
        cards.sort_by_key(|card| Reverse(free(card)));
        cards.truncate(request.devices() as usize);
        cards.sort_unstable();
        let slots =
            cards.iter().map(|card| u64::from(request.slots().saturating_sub(free(card)))).sum();
        let missing = request.size().saturating_sub(self.beside.amounts()).with(GPU, slots);
        Some((missing.used().map(|(kind, _)| share(&missing, request.size(), kind)).sum(), cards))
    }
}

impl Future {
    /// A booking in the far future, on those of `nodes` where the least must end.
    pub(crate) fn far(
        &self,
        cluster: &Cluster,
        request: &Request,
        nodes: &[NodeId],
    ) -> Option<Hold> {
        let options = nodes.iter().filter_map(|&node| self.far_node(cluster, request, node));
        let mut options: Vec<_> = options.collect();
        let costs =
            options.iter().enumerate().filter_map(|(index, one)| Some((one.cost(request)?, index)));
        let mut costs: BinaryHeap<_> =
            costs.map(|((cost, cards), index)| Reverse((cost, index, cards))).collect();
        let mut sites = Sites::new();
        while sites.len() < request.gang() as usize {
            let Reverse((_, index, devices)) = costs.pop()?;
            let option = &mut options[index];
            option.after.take(request, &devices);
            option.beside.take_what_there_is(request, &devices);
            if let Some((cost, cards)) = option.cost(request).filter(|_| !request.is_apart()) {
                costs.push(Reverse((cost, index, cards)));
            }
            sites.push(Site { node: option.node, devices });
        }
        sites.sort_by_key(Site::node);
        self.far_hold_at(cluster, request, &sites)
    }

    /// Whether one container could be booked on `node` in the far future.
    pub(crate) fn may_start_far(&self, cluster: &Cluster, request: &Request, node: NodeId) -> bool {
        self.far_node(cluster, request, node).is_some()
    }

    pub(super) fn far_hold_at(
        &self,
        cluster: &Cluster,
        request: &Request,
        sites: &Sites,
    ) -> Option<Hold> {
        let after = Interval::new(FAR, Time::MAX).ok()?;
        // The pooled amounts are held only if they too wait for endless jobs.
        let is_pool_short = self.load.as_ref().is_some_and(|load| {
            let forecast = PooledForecast { busy: &load.busy, ..cluster.forecast() };
            forecast.earliest(&request.total(), request.time_limit(), cluster.now()).is_none()
        });
        self.has_room(request, sites, after).then(|| Hold {
            start: FAR,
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
        let (Some(load), Ok(after)) = (&self.load, Interval::new(FAR, Time::MAX)) else {
            return true;
        };
        let both = || self.far_load.saturating_add(&request.total()).in_types_of(request.size());
        !is_endless
            || self.far_load.is_zero()
            || PooledForecast { busy: &load.busy, ..cluster.forecast() }.fits(&both(), after)
    }

    /// A job of a reservation is booked within that or not at all.
    fn far_node(&self, cluster: &Cluster, request: &Request, node: NodeId) -> Option<FarNode> {
        let room = |start, end| {
            self.nodes[node.index()].room(Interval::new(start, end).ok()?, request.devices() > 0)
        };
        let after = room(FAR, Time::MAX)
            .filter(|room| request.reservation().is_none() && room.fits(request))?;
        cluster.pins.first_gap(node, request.time_limit(), cluster.now())?;
        Some(FarNode { node, after, beside: room(LAST_BEFORE_FAR, FAR)? })
    }
}
