//! Finding a place for a job, without changing anything.

use opportunistic::{Class, NodeId};
use resource_types::{Interval, Resource, Span};
use rle_plan::ReservationId;

use super::earmarks::Work;
use super::pool::Commitment;
use super::{Booked, Cluster, NO_BOOKINGS, Obstacle, PooledForecast, Refusal};
use crate::node::{Attempt, Node, NodeSpec};
use crate::placement::{Access, Placement, Query, Reach, Site, Sites};
use crate::request::{DeviceFilter, GPU, JobId, Part, Request, SLOTS_PER_DEVICE};

/// Where a job would run, and who would have to go. It holds nothing until it is
/// [committed](Cluster::commit).
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "nothing happens until the proposal is committed"]
pub struct Proposal {
    pub(super) request: Request,
    pub(super) sites: Sites,
    pub(super) victims: Vec<JobId>,
}

impl Proposal {
    /// The request of the job to be placed, with one of its [alternatives](Request::or) chosen.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// One site for each of the job's containers.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// The opportunistic jobs that would be preempted, lowest id first.
    pub fn victims(&self) -> &[JobId] {
        &self.victims
    }

    /// What `propose` gives for the first of the job's alternatives that needs no victims, or else for the first that it can place.
    #[inline]
    pub(crate) fn best(
        request: &Request,
        mut propose: impl FnMut(&Request) -> Option<Self>,
    ) -> Option<Self> {
        if request.is_open() { Self::best_of_open(request, &mut propose) } else { propose(request) }
    }

    #[cold]
    fn best_of_open(
        request: &Request,
        propose: &mut dyn FnMut(&Request) -> Option<Self>,
    ) -> Option<Self> {
        let mut proposals = request.alternatives().filter_map(|request| propose(&request));
        let first = proposals.next()?;
        let in_free_room =
            (!first.victims.is_empty()).then(|| proposals.find(|next| next.victims.is_empty()));
        Some(in_free_room.flatten().unwrap_or(first))
    }
}

impl Cluster {
    /// Says where `request` would run now, and changes nothing.
    ///
    /// Guaranteed work takes free room if there is any. Otherwise it preempts opportunistic jobs: the least
    /// urgent, then the fewest and smallest, then the newest, and no more than needed. It compares the 32 nodes that
    /// must give up least, and one more for each container; for a job that keeps to a domain, in each of the 8 tightest.
    /// A preferred domain or group of devices never costs more victims. Opportunistic work ignores
    /// reservations and preempts nothing. If only the nodes of a pooled reservation have room, and others could hold that
    /// instead, the job gets the room and the commit moves the reservation. See [`Placement`] for the cost of finding nodes.
    ///
    /// # Errors
    ///
    /// Says what is in the way, and from when it may not be. Finding that out looks at every node;
    /// [`try_propose`](Self::try_propose) does not.
    pub fn propose(
        &self,
        request: &Request,
        placement: &mut Placement,
    ) -> Result<Proposal, Refusal> {
        self.try_propose(request, placement).ok_or_else(|| self.diagnose(request))
    }

    /// Like [`propose`](Self::propose), but does not work out why a job is refused. It suits loops that expect many
    /// refusals.
    pub fn try_propose(&self, request: &Request, placement: &mut Placement) -> Option<Proposal> {
        Proposal::best(request, |request| {
            self.try_propose_within(request, placement, None, |_| Access::Full, NO_BOOKINGS)
                .or_else(|| {
                    Some(self.try_propose_moving(request, |_| Access::Full, NO_BOOKINGS)?.0)
                })
        })
    }

    /// Like [`Self::propose`], with every reservation staying on its nodes.
    pub(crate) fn propose_beside_earmarks(
        &self,
        request: &Request,
        placement: &mut Placement,
    ) -> Result<Proposal, Refusal> {
        Proposal::best(request, |request| {
            self.try_propose_within(request, placement, None, |_| Access::Full, NO_BOOKINGS)
        })
        .ok_or_else(|| self.diagnose(request))
    }

    /// Proposes a job within the room that `access` leaves it on each node, beside what reservations hold and the `booked` jobs. If the job is one container that is known
    /// to fit only on certain nodes, `among` may list those.
    pub(crate) fn try_propose_within(
        &self,
        request: &Request,
        placement: &mut Placement,
        among: Option<&[NodeId]>,
        access: impl Fn(NodeId) -> Access,
        booked: Booked<'_>,
    ) -> Option<Proposal> {
        if !self.is_worth_placing(request) {
            return None;
        }
        // What does not fit as an amount does not fit beside the earmarks either, and that is far quicker to tell. Pins are left out, since
        // the amounts count a pinned node twice while it is closed or has other work.
        let is_worth_adding_up =
            among.is_none() && self.has_movable_earmarks() && self.pins.is_empty();
        let commitment = if is_worth_adding_up {
            self.pooled_commitment(request)
        } else {
            self.admissible_commitment(request)
        }
        .ok()?;
        let (fleet, scope) = (&self.fleet, self.fleet.domains().required(request)?);
        let eligible = self.pins.nodes_of(request).or(request.eligible());
        let beside_earmarks = &|node| {
            self.access(node, request, Class::Opportunistic, commitment.as_ref(), booked)
                .and(|| access(node))
        };
        let sharing =
            self.nodes_to_share(request).map(|nodes| request.clone().with_preferred(nodes));
        let query = Query {
            fleet,
            request: sharing.as_ref().unwrap_or(request),
            reach: Reach::Free,
            scope,
            eligible,
            among,
            access: beside_earmarks,
        };
        let mut find = |query: Query<'_, _>| {
            let attempts = fleet.attempts(query.request, scope);
            let preferred = attempts.iter().find_map(|Attempt { request, scope }| {
                placement.find(Query { request, scope: *scope, ..query })
            });
            preferred.or_else(|| placement.find(query))
        };
        // The room that a job's own reservation holds is of no use to others, so it goes there if it can.
        let own = request
            .reservation()
            .filter(|_| self.pins.nodes_of(request).is_none())
            .map(|id| self.reserved_nodes(id));
        let sites = own
            .and_then(|own| find(Query { eligible: Some(&own), among: None, ..query }))
            .or_else(|| find(query));
        if let Some(sites) = sites {
            return Some(Proposal { request: request.clone(), sites, victims: Vec::new() });
        }
        if request.class() == Class::Opportunistic
            || !request.may_preempt()
            || fleet.free() == fleet.reclaimable()
        {
            return None;
        }
        let commitment = self.admissible_commitment(&self.after_grace(request)).ok()?;
        let access = &|node| {
            self.access(node, request, Class::Guaranteed, commitment.as_ref(), booked)
                .and(|| access(node))
        };
        self.displace(
            Query { fleet, request, reach: Reach::Reclaimable, scope, eligible, among, access },
            placement,
        )
    }

    /// Proposes a guaranteed job at just these sites, which are in order of node.
    pub(crate) fn try_propose_at(&self, request: &Request, sites: &Sites) -> Option<Proposal> {
        let commitment = self.admissible_commitment(request).ok()?;
        if self.is_blocked_by_limit(request)
            || !self.are_usable(sites, request, commitment.as_ref())
        {
            return None;
        }
        if self.check_free(request, sites).is_ok() {
            return Some(Proposal {
                request: request.clone(),
                sites: sites.clone(),
                victims: Vec::new(),
            });
        }
        let commitment = self.admissible_commitment(&self.after_grace(request)).ok()?;
        let may_displace =
            request.may_preempt() && self.are_usable(sites, request, commitment.as_ref());
        may_displace.then(|| self.displace_at(request, sites))?
    }

    /// The quick tests that come before any search for nodes.
    #[inline]
    pub(super) fn is_worth_placing(&self, request: &Request) -> bool {
        self.has_amounts_for(request)
            && self.check_form(request).is_ok()
            && !self.is_blocked_by_limit(request)
    }

    /// Whether a counter has too little left for the job, or it is over a limit of its tenants and may not preempt to get under it.
    #[inline]
    pub(crate) fn is_blocked_by_limit(&self, request: &Request) -> bool {
        (!request.may_preempt() && self.tenant_over_limit(request).is_some())
            || self.counter_shortage(request, false).is_some()
    }

    /// Whether the job's reservation is a pooled one that has room for it now.
    pub(crate) fn is_owed_room(&self, request: &Request) -> bool {
        self.pins.nodes_of(request).is_none()
            && request.any_alternative(|request| self.pooled_commitment(request).is_ok())
    }

    /// Whether the cluster's total amounts could hold the job. This quick test rules out most jobs on a busy cluster.
    #[inline]
    pub(crate) fn has_amounts_for(&self, request: &Request) -> bool {
        // Out of line, so that the usual case stays small enough for a queue's scan to inline.
        #[inline(never)]
        fn gang_fits(request: &Request, within_reach: &Resource) -> bool {
            request.total().fits_in(within_reach)
        }

        let within_reach = self.within_reach(request.class());
        if request.is_open() {
            return gang_fits(request, within_reach);
        }
        request.size().fits_in(within_reach)
            && (request.only_part().is_some_and(|part| part.gang() == 1)
                || gang_fits(request, within_reach))
    }

    /// The total amounts that work of `class` could take: what is free, and for guaranteed work also what it could get
    /// by preempting opportunistic work.
    #[inline]
    pub(crate) fn within_reach(&self, class: Class) -> &Resource {
        match class {
            Class::Guaranteed => self.fleet.reclaimable(),
            Class::Opportunistic => self.fleet.free(),
        }
    }

    /// Refuses a request that is invalid on any nodes: it has a bad gang size or device amount, an unknown counter, or no time to run.
    #[inline]
    pub(crate) fn check_form(&self, request: &Request) -> Result<(), Refusal> {
        let is_sound = |part: &Part| {
            (1..=Request::MAX_GANG).contains(&part.gang()) && part.slots() <= SLOTS_PER_DEVICE
        };
        let is_plain = !request.is_open()
            && request.named_charges().is_empty()
            && request.only_part().is_some_and(is_sound);
        if is_plain && Interval::starting(self.now, request.time_limit()).is_ok() {
            Ok(())
        } else {
            self.check_whole_form(request)
        }
    }

    fn check_whole_form(&self, request: &Request) -> Result<(), Refusal> {
        check_parts(request).map_err(Refusal::never)?;
        self.check_counters_exist(request)?;
        match Interval::starting(self.now, request.time_limit()) {
            Ok(_) => Ok(()),
            Err(_) => Err(Refusal::never(Obstacle::NoTime)),
        }
    }

    /// What `request` would take from the pooled amounts over `window`, whether or not there is room.
    #[inline]
    pub(super) fn commitment(&self, request: &Request, window: Interval) -> Commitment {
        match request.reservation() {
            Some(_) => self.load().commitment(&self.pool.plan, request, window),
            None => Commitment { window, cover: None },
        }
    }

    /// What the job would take if it started now, provided that its own reservation covers that and that shapeless ones leave
    /// room for it. The others are judged on their nodes. Opportunistic work takes nothing, and gets `None`.
    #[inline]
    pub(super) fn admissible_commitment(
        &self,
        request: &Request,
    ) -> Result<Option<Commitment>, Obstacle> {
        self.checked_commitment(request, self.keeps_amounts() || request.reservation().is_some())
    }

    /// The same, with every reservation judged as an amount.
    pub(super) fn pooled_commitment(
        &self,
        request: &Request,
    ) -> Result<Option<Commitment>, Obstacle> {
        self.checked_commitment(
            request,
            !self.pool.plan.is_empty() || request.reservation().is_some(),
        )
    }

    #[inline]
    fn checked_commitment(
        &self,
        request: &Request,
        checks_amounts: bool,
    ) -> Result<Option<Commitment>, Obstacle> {
        if request.class() == Class::Opportunistic {
            return Ok(None);
        }
        let window =
            Interval::starting(self.now, request.time_limit()).map_err(|_| Obstacle::NoTime)?;
        let commitment = self.commitment(request, window);
        if !checks_amounts {
            return Ok(Some(commitment));
        }
        self.check_commitment(request, &commitment, self.forecast(), |id| {
            self.load().undrawn(&self.pool.plan, id, self.now)
        })?;
        Ok(Some(commitment))
    }

    /// Checks that the job's reservation, if it has one, covers its start, and that the rest of `commitment` fits in
    /// `forecast`. `undrawn` gives what is left of a reservation, for the error.
    #[inline]
    pub(super) fn check_commitment(
        &self,
        request: &Request,
        commitment: &Commitment,
        forecast: PooledForecast<'_>,
        undrawn: impl FnOnce(ReservationId) -> Resource,
    ) -> Result<(), Obstacle> {
        if let (Some(reservation), None) = (request.reservation(), &commitment.cover) {
            let held = self.pool.plan.held_at(reservation, commitment.window.start());
            return Err(
                match request.total().in_types_of(&held).check_fit(&undrawn(reservation)) {
                    Err(shortfall) => Obstacle::ReservationShort { reservation, shortfall },
                    Ok(()) => Obstacle::ReservationClosed { reservation },
                },
            );
        }
        let mut parts = commitment.uncovered(request.total());
        let conflict = parts.find_map(|(window, size)| forecast.conflict(&size, window));
        let endless = request.time_limit() == Span::MAX;
        conflict
            .map_or(Ok(()), |(at, shortfall)| Err(Obstacle::Reserved { at, shortfall, endless }))
    }

    /// The first of `sites` that does not meet the job's requirements on nodes, devices and domains. That can happen
    /// when a node is updated after the sites were chosen.
    pub(super) fn first_unsuitable_site<'a>(
        &self,
        request: &Request,
        sites: &'a [Site],
    ) -> Option<&'a Site> {
        let spec = |site: &Site| self.node(site.node).map(Node::spec);
        let is_suitable = |site: &Site| {
            let part = site.part_of(request);
            let has_devices = |spec: &NodeSpec| {
                site.devices.iter().all(|&index| part.filter().accepts(spec.layout().model(index)))
                    && (!part.is_in_one_group() || spec.layout().is_one_group(&site.devices))
            };
            let shares_domain = |level| {
                let domain = |site| spec(site)?.domain(level);
                domain(site).is_some() && domain(site) == domain(&sites[0])
            };
            self.fleet.allows(request, site.node)
                && part.allows(site.node)
                && (*part.filter() == DeviceFilter::default()
                    || spec(site).is_some_and(has_devices))
                && request.required_level().is_none_or(shares_domain)
        };
        sites.iter().find(|site| !is_suitable(site))
    }

    /// What the job's request, the reservations held on `node`, and the conflicts that work of `class` cannot displace leave it there.
    #[inline]
    pub(super) fn access(
        &self,
        node: NodeId,
        request: &Request,
        class: Class,
        commitment: Option<&Commitment>,
        booked: Booked<'_>,
    ) -> Access {
        match commitment {
            _ if !self.fleet.allows(request, node) || self.is_kept_from(node, request, class) => {
                Access::Denied
            }
            Some(commitment) => self.access_beside_earmarks(node, request, commitment, booked),
            None => Access::Full,
        }
    }

    /// Whether the job's request allows these sites, and it would take nothing there that a reservation keeps.
    pub(super) fn are_usable(
        &self,
        sites: &[Site],
        request: &Request,
        commitment: Option<&Commitment>,
    ) -> bool {
        let spares_earmarks = |commitment| {
            self.nodes_held_from(request, commitment, sites, Work::Planned(NO_BOOKINGS)).is_empty()
        };
        sites.iter().all(|site| self.fleet.allows(request, site.node))
            && commitment.is_none_or(spares_earmarks)
    }
}

/// Checks the gang size and the device amount of each of the request's parts, in every open alternative.
#[inline]
pub(crate) fn check_parts(request: &Request) -> Result<(), Obstacle> {
    request.find_alternative(|request| check_own_parts(request).err()).map_or(Ok(()), Err)
}

#[inline]
fn check_own_parts(request: &Request) -> Result<(), Obstacle> {
    let find_part = |is_bad: fn(&&Part) -> bool| request.parts().iter().find(is_bad);
    if find_part(|part| part.gang() == 0).is_some() {
        Err(Obstacle::BadGang { gang: 0 })
    } else if request.gang() > Request::MAX_GANG {
        Err(Obstacle::BadGang { gang: request.gang() })
    } else if let Some(part) = find_part(|part| part.slots() > SLOTS_PER_DEVICE) {
        Err(Obstacle::BadDevices { slots: part.size().get(GPU) })
    } else {
        Ok(())
    }
}
