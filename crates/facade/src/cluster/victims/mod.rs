//! Choosing the jobs to preempt. The same code serves guaranteed work that displaces opportunistic work, a tenant that
//! reclaims its guarantee, a job that preempts by priority, and one that a Slurm site lets preempt.

mod chooser;
mod limits;
mod rooms;
mod victim;

use chooser::{Chooser, VictimOrder};
use limits::Limits;
use opportunistic::NodeId;
use resource_types::{Resource, Shortfall, Span, Time};
use rle_plan::Timeline;
use rooms::NodeRoom;

use super::earmarks::Work;
use super::forecast::PooledForecast;
use super::pool::Commitment;
use super::{Booked, Cluster, NO_BOOKINGS, Proposal};
use crate::node::{Node, Room};
use crate::placement::{Access, Placement, Query, Site};
use crate::request::{CounterKey, JobId, NodeSet, Request};
use crate::tenants::Rights;

/// In how many of the domains that could hold a job the cost of opportunistic victims is compared.
const DOMAINS_COMPARED: usize = 8;

/// A waiting job's right to preempt guaranteed work, and the bookings that it must respect in doing so.
pub(crate) struct Claim<'a> {
    pub(crate) request: &'a Request,
    pub(crate) rights: &'a Rights<'a>,
    /// For a node, lists each time before the job's limit at which a booking that the job must not delay starts there.
    /// Each time comes with the room that guaranteed work and all such bookings then leave on the node. The flag asks to count
    /// the bookings of borrowers too, which a job that reclaims may pass only in the types that it is guaranteed.
    pub(crate) rooms_later: &'a dyn Fn(NodeId, bool) -> Vec<(Time, Room)>,
    /// Those bookings themselves, for the nodes on which reservations hold room.
    pub(crate) booked_on: Booked<'a>,
    /// What the bookings that the job must not delay, on any nodes, have taken of each limit.
    pub(crate) booked: &'a dyn Fn(CounterKey) -> u128,
    /// Whether a job has yet to start, or its start could still be taken back.
    pub(crate) is_tentative: &'a dyn Fn(JobId) -> bool,
}

impl Cluster {
    /// Says how long victims take to leave. A job that must wait for any is checked against reservations as if its time limit were
    /// so much longer. The default is no time.
    pub fn set_grace(&mut self, grace: Span) {
        self.grace = grace;
        self.layout.add(grace);
    }

    /// How long victims [take to leave](Self::set_grace).
    pub fn grace(&self) -> Span {
        self.grace
    }

    /// Whether reservations can admit a job that finds free room, and refuse it if it must wait for victims.
    #[inline]
    pub(crate) fn does_grace_matter(&self) -> bool {
        self.grace > Span::ZERO && !self.plan().is_empty()
    }

    /// `request` with a time limit that reaches as far as it would if the job first waited for victims.
    pub(super) fn after_grace(&self, request: &Request) -> Request {
        request
            .clone()
            .with_time_limit(request.time_limit().checked_add(self.grace).unwrap_or(Span::MAX))
    }

    /// Proposes a job in place of opportunistic work, on the nodes that `placement` shortlists and those that the job
    /// prefers.
    pub(super) fn displace(
        &self,
        query: Query<'_, impl Fn(NodeId) -> Access>,
        placement: &mut Placement,
    ) -> Option<Proposal> {
        let room_on = |node| {
            let mut node_room = NodeRoom::new(node)?;
            match (query.access)(node.id()) {
                Access::Denied => return None,
                Access::Within(room) => node_room.confine(room),
                Access::Full => {}
            }
            Some(node_room)
        };
        let preferred = query.request.preferred().map_or(&[][..], NodeSet::as_slice);
        let mut cheapest = |request: &Request, scope| {
            let mut choosers = Vec::new();
            placement.shortlists(Query { request, scope, ..query }, |nodes, domain| {
                let mut chooser = Chooser::new(self, request, &room_on).within(domain.cloned());
                if chooser.make_room(nodes.iter().chain(preferred).copied()).is_some() {
                    choosers.push(chooser);
                }
                choosers.len() == DOMAINS_COMPARED
            });
            choosers.into_iter().min_by_key(Chooser::cost_so_far)
        };
        let ignoring_preferences = cheapest(query.request, query.scope)?;
        let preferred =
            self.fleet.attempts(query.request, query.scope).iter().find_map(|attempt| {
                cheapest(&attempt.request, attempt.scope).filter(|chooser| {
                    chooser.cost_so_far().0 <= ignoring_preferences.cost_so_far().0
                })
            });
        preferred.unwrap_or(ignoring_preferences).finish(query.request, |_| true)
    }

    /// Proposes a job in place of opportunistic work at exactly these sites, which must be in order of node.
    pub(super) fn displace_at(&self, request: &Request, sites: &[Site]) -> Option<Proposal> {
        let mut chooser = Chooser::new(self, request, &NodeRoom::new).at(sites);
        chooser.make_room(sites.iter().map(Site::node))?;
        chooser.finish(request, |_| true)
    }

    /// Proposes the sites of `proposal` again, with enough opportunistic victims to bring the job within its tenants'
    /// limits too. Pass the result to [`Self::preempt`]. Returns `None` if the job is within its limits anyway, or if
    /// there are too few victims.
    pub(crate) fn displace_under_limits(&self, proposal: &Proposal) -> Option<Proposal> {
        let Proposal { request, sites, .. } = proposal;
        let (accounts, tenant) = self.tenant_over_limit(request)?;
        let limits = Limits { accounts, counters: &self.counters, tenant, request, booked: &|_| 0 };
        let mut sites = sites.clone();
        sites.sort_by_key(Site::node);
        let mut chooser = Chooser::new(self, request, &NodeRoom::new).at(&sites);
        chooser.make_room(sites.iter().map(Site::node))?;
        limits.make_room(&mut chooser)?;
        chooser.finish(request, |chooser| limits.overdraft(chooser).is_none())
    }

    /// Proposes a job on `nodes` in place of any work that its claim lets it preempt. Pass the result to
    /// [`Self::preempt`]. The victims also make room under tenants' limits and beside pooled reservations. The call
    /// looks at every job on those nodes.
    pub(crate) fn try_preempt(
        &self,
        claim: &Claim<'_>,
        nodes: &[NodeId],
        placement: &mut Placement,
    ) -> Option<Proposal> {
        let Claim { request, rights, .. } = *claim;
        self.check_form(request).ok()?;
        let commitment = self.commitment_from(&self.after_grace(request), self.now)?;
        // A job that preempts by priority alone keeps its victims' room even after they would have ended. Otherwise any
        // booking that waits for those victims would keep an urgent job from replacing them.
        let inherits_room = !rights.reclaims();
        let beyond = rights.beyond_guarantee();
        let reclaimable = self.within_reach(request.class());
        if !rights.has_priority()
            && beyond.as_ref().is_some_and(|beyond| !beyond.fits_in(reclaimable))
        {
            return None;
        }
        let room_on = |node| {
            let earmarks = self.earmarks.before(Node::id(node), Time::MAX);
            if !node.is_allowed_by(request)
                || earmarks.is_some_and(|earmarks| earmarks.shuts_out(request, commitment.window))
            {
                return None;
            }
            let mut node_room = NodeRoom::new(node)?;
            node_room.respect_earmarks(self.stretches_for(
                node,
                request,
                &commitment,
                Work::Planned(claim.booked_on),
            ));
            if let Some(types) = &beyond {
                let mut unborrowed = node_room.clone();
                unborrowed.respect_bookings((claim.rooms_later)(node.id(), true), inherits_room);
                node_room.confine_types(types.clone(), unborrowed);
            }
            node_room.respect_bookings((claim.rooms_later)(node.id(), false), inherits_room);
            Some(node_room)
        };
        let access = |id| {
            let Some(whole) = self.node(id).map(|node| self.fleet.whole(node)) else {
                return Access::Denied;
            };
            let rooms = |of_borrowers| {
                (claim.rooms_later)(id, of_borrowers).into_iter().map(|(_, room)| room)
            };
            let unborrowed = beyond
                .iter()
                .flat_map(|types| rooms(true).map(|room| whole.within_types(&room, types)));
            rooms(false)
                .chain(unborrowed)
                .reduce(|least, room| least.within(&room))
                .map_or(Access::Full, Access::Within)
        };
        let limits = Limits {
            accounts: rights.accounts,
            counters: &self.counters,
            tenant: rights.tenant,
            request,
            booked: claim.booked,
        };
        let new_chooser = |request: &Request| {
            Chooser::new(self, request, &room_on).claiming(rights, claim.is_tentative)
        };
        if limits.overdraft(&new_chooser(request)).is_none()
            && let Some(proposal) =
                self.try_propose_within(request, placement, None, access, claim.booked_on)
        {
            return Some(proposal);
        }
        let mut chooser = self.fleet.cheapest(request, nodes, |request, domain| {
            let within = request
                .required_level()
                .or(request.preferred_level())
                .map(|_| domain.iter().copied().collect());
            let mut chooser = new_chooser(request).within(within);
            chooser.make_room(domain.iter().copied())?;
            let (harm, cost) = chooser.cost_so_far();
            Some((harm, cost, chooser))
        })?;
        limits.make_room(&mut chooser)?;
        while let Some((time, shortfall)) = self.pool_conflict(request, &commitment, &chooser) {
            chooser.choose_another(
                &Resource::ZERO.with(shortfall.kind(), shortfall.missing()),
                |victim| {
                    let freed = victim.total.get(shortfall.kind());
                    let commitment = victim.job.commitment.as_ref()?;
                    (freed > 0 && commitment.window.contains(time))
                        .then(|| freed >= shortfall.missing())
                },
            )?;
        }
        chooser.finish(request, |chooser| {
            limits.overdraft(chooser).is_none()
                && self.pool_conflict(request, &commitment, chooser).is_none()
        })
    }

    /// Proposes a job on `nodes` in place of the jobs that come first in `order`, within the room that `access` leaves it. Pass the
    /// result to [`Self::preempt`]. The call looks at every job on those nodes.
    pub(crate) fn try_preempt_in_order(
        &self,
        request: &Request,
        nodes: &[NodeId],
        order: VictimOrder<'_>,
        access: impl Fn(NodeId) -> Access,
    ) -> Option<Proposal> {
        let commitment = self.admissible_commitment(request).ok()??;
        let room_on = |node| {
            let earmarks = self.earmarks.before(Node::id(node), Time::MAX);
            let is_shut_out = !node.is_allowed_by(request)
                || earmarks.is_some_and(|earmarks| earmarks.shuts_out(request, commitment.window));
            let mut node_room = (!is_shut_out).then(|| NodeRoom::new(node))??;
            match access(node.id()) {
                Access::Denied => return None,
                Access::Within(room) => node_room.confine(room),
                Access::Full => {}
            }
            let work = Work::Planned(NO_BOOKINGS);
            node_room.respect_earmarks(self.stretches_for(node, request, &commitment, work));
            Some(node_room)
        };
        let mut chooser = Chooser::new(self, request, &room_on).in_order(order);
        chooser.make_room(nodes.iter().copied())?;
        chooser.finish(request, |_| true).filter(|proposal| !proposal.victims.is_empty())
    }

    /// The first instant at which shapeless reservations leave the job too little once its victims have gone, and what it
    /// lacks then.
    fn pool_conflict(
        &self,
        request: &Request,
        commitment: &Commitment,
        chooser: &Chooser<'_>,
    ) -> Option<(Time, Shortfall)> {
        if !self.keeps_amounts() {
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
