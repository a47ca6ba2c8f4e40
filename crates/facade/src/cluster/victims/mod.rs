//! The one way to choose victims: for guaranteed work over opportunistic, for reclaim and for priority.

mod chooser;
mod limits;
mod rooms;
mod victim;

use chooser::Chooser;
use limits::Limits;
use opportunistic::NodeId;
use resource_types::{Shortfall, Time};
use rle_plan::Timeline;
use rooms::Rooms;

use super::forecast::PooledForecast;
use super::pool::Commitment;
use super::{Cluster, Proposal};
use crate::node::{Node, Room};
use crate::placement::{Access, Placement, Query, Site};
use crate::request::{CounterId, JobId, NodeSet, Request};
use crate::tenants::Rights;

/// Opportunistic victims are compared in so many of the domains that could hold a job.
const DOMAINS_COMPARED: usize = 8;

/// A waiting job's claim on guaranteed work.
pub(crate) struct Claim<'a> {
    pub(crate) request: &'a Request,
    pub(crate) rights: Rights<'a>,
    /// Each time before the job's limit at which a booking that it must not delay starts on a node, and what is then
    /// left of the node beside guaranteed work and all such bookings.
    pub(crate) rooms_later: &'a dyn Fn(NodeId) -> Vec<(Time, Room)>,
    /// What those bookings, and such others on any nodes, have taken of each limit.
    pub(crate) booked: &'a dyn Fn(CounterId) -> u128,
    /// Whether a job's start could still be taken back.
    pub(crate) is_tentative: &'a dyn Fn(JobId) -> bool,
}

impl Cluster {
    /// Proposes a job on the nodes that the placement lists and on its preferred ones, in place of opportunistic work.
    pub(super) fn displace(
        &self,
        query: Query<'_, impl Fn(NodeId) -> Access>,
        placement: &mut Placement,
    ) -> Option<Proposal> {
        let open = |node| {
            let mut rooms = Rooms::new(node)?;
            match (query.access)(node.id()) {
                Access::Denied => return None,
                Access::Within(room) => rooms.confine(room),
                Access::Full => {}
            }
            Some(rooms)
        };
        let preferred = query.request.preferred().map_or(&[][..], NodeSet::as_slice);
        let mut cheapest = |request: &Request, scope| {
            let mut choosers = Vec::new();
            placement.shortlists(Query { request, scope, ..query }, |nodes, domain| {
                let mut chooser = Chooser::new(self, request, &open).within(domain.cloned());
                choosers.extend(
                    chooser.make_room(nodes.iter().chain(preferred).copied()).map(|()| chooser),
                );
                choosers.len() == DOMAINS_COMPARED
            });
            choosers.into_iter().min_by_key(Chooser::cost_so_far)
        };
        let plain = cheapest(query.request, query.scope)?;
        let preferred =
            self.fleet.attempts(query.request, query.scope).iter().find_map(|attempt| {
                cheapest(&attempt.request, attempt.scope)
                    .filter(|chooser| chooser.cost_so_far().0 <= plain.cost_so_far().0)
            });
        preferred.unwrap_or(plain).finish(query.request, |_| true)
    }

    /// Proposes a job at just these sites, which are in order of node, in place of opportunistic work.
    pub(super) fn displace_at(&self, request: &Request, sites: &[Site]) -> Option<Proposal> {
        let mut chooser = Chooser::new(self, request, &Rooms::new).at(sites);
        chooser.make_room(sites.iter().map(Site::node))?;
        chooser.finish(request, |_| true)
    }

    /// The same place in exchange for opportunistic work under the job's limits too, for [`Self::preempt`]. `None` if
    /// the job is within them anyway.
    pub(crate) fn displace_under_limits(&self, proposal: &Proposal) -> Option<Proposal> {
        let Proposal { request, sites, .. } = proposal;
        let (accounts, tenant) = self.passed_limit(request)?;
        let limits = Limits { accounts, counters: &self.counters, tenant, request, booked: &|_| 0 };
        let mut sites = sites.clone();
        sites.sort_by_key(Site::node);
        let mut chooser = Chooser::new(self, request, &Rooms::new).at(&sites);
        chooser.make_room(sites.iter().map(Site::node))?;
        limits.make_room(&mut chooser)?;
        chooser.finish(request, |chooser| limits.overdraft(chooser).is_none())
    }

    /// Proposes a job on `nodes` in place of whatever its claim covers, for [`Self::preempt`]. Victims make room
    /// under limits and beside pooled reservations too. It looks at every job on those nodes.
    pub(crate) fn try_preempt(
        &self,
        claim: &Claim<'_>,
        nodes: &[NodeId],
        placement: &mut Placement,
    ) -> Option<Proposal> {
        let Claim { request, rights, .. } = *claim;
        self.check_form(request).ok()?;
        let commitment = self.commitment_from(request, self.now)?;
        // Otherwise any booking that waits for its victims would keep an urgent job from replacing them.
        let inherits = !rights.reclaims();
        let open = |node| {
            let mut rooms = Rooms::new(node)
                .filter(|_| self.is_usable(Node::id(node), request, Some(&commitment)))?;
            rooms.heed((claim.rooms_later)(node.id()), inherits);
            Some(rooms)
        };
        let access = |node| {
            let rooms = (claim.rooms_later)(node).into_iter().map(|(_, room)| room);
            rooms.reduce(|least, room| least.within(&room)).map_or(Access::Full, Access::Within)
        };
        let limits = Limits {
            accounts: rights.accounts,
            counters: &self.counters,
            tenant: rights.tenant,
            request,
            booked: claim.booked,
        };
        let chooser = |request: &Request| {
            Chooser::new(self, request, &open).claiming(rights, claim.is_tentative)
        };
        if limits.overdraft(&chooser(request)).is_none()
            && let Some(proposal) = self.try_propose_within(request, placement, None, access)
        {
            return Some(proposal);
        }
        let mut chooser = self.fleet.cheapest(request, nodes, |request, domain| {
            let within = request
                .required_level()
                .or(request.preferred_level())
                .map(|_| domain.iter().copied().collect());
            let mut chooser = chooser(request).within(within);
            chooser.make_room(domain.iter().copied())?;
            let (harm, cost) = chooser.cost_so_far();
            Some((harm, cost, chooser))
        })?;
        limits.make_room(&mut chooser)?;
        while let Some((time, short)) = self.pool_conflict(request, &commitment, &chooser) {
            chooser.choose_another(|victim| {
                let held = victim.total.get(short.kind());
                let commitment = victim.job.commitment.as_ref()?;
                (held > 0 && commitment.window.contains(time)).then(|| held >= short.missing())
            })?;
        }
        chooser.finish(request, |chooser| {
            limits.overdraft(chooser).is_none()
                && self.pool_conflict(request, &commitment, chooser).is_none()
        })
    }

    /// The first instant at which pooled reservations leave the job too little, once its victims have gone.
    fn pool_conflict(
        &self,
        request: &Request,
        commitment: &Commitment,
        chooser: &Chooser<'_>,
    ) -> Option<(Time, Shortfall)> {
        if self.plan().is_empty() {
            return None;
        }
        let mut load = self.load().clone();
        for job in chooser.chosen().map(|victim| victim.job) {
            if let Some(commitment) = &job.commitment {
                load.update(Timeline::remove, commitment, &job.request);
            }
        }
        PooledForecast { busy: &load.busy, ..self.forecast() }
            .conflict(&request.total(), commitment.window)
    }
}
