//! Working out why a job cannot start.

use std::cell::OnceCell;

use addr_alloc::Strategy;
use hashbrown::HashMap;
use opportunistic::{Class, NodeId};
use resource_types::{Interval, Resource, Time};
use rle_plan::Timeline;

use super::earmarks::Profile;
use super::forecast::PooledForecast;
use super::pool::Commitment;
use super::shortage::shortage;
use super::{Cluster, NO_BOOKINGS, Obstacle, Refusal};
use crate::node::{Node, Room};
use crate::placement::{Access, Bin, Misfit, fit_parts};
use crate::request::{NodeSet, Request, Tier};

/// How many of a reservation's coming occurrences are tried in search of one that suits a job. An endless series
/// repeats long before that.
pub(super) const MAX_OCCURRENCES_TRIED: usize = 4096;

/// Whether a job could start now, if no other waited.
#[cfg(feature = "sim")]
pub(crate) enum Fit {
    /// The nodes have no room for the job.
    Nowhere,
    /// The job fits only in room that reservations keep from it.
    OnReserved,
    /// The job could start.
    Somewhere,
}

impl Cluster {
    /// Says whether `request` could ever start: with every node open and no other work.
    ///
    /// The call looks at nodes only until it has found enough for the job.
    ///
    /// # Errors
    ///
    /// [`Refusal::Never`], with the reason. If the search for sites for several parts gives up, it is
    /// [`Refusal::NotNow`] with [`Obstacle::SearchGaveUp`].
    pub fn check(&self, request: &Request) -> Result<(), Refusal> {
        self.check_form(request)?;
        self.check_counter_capacities(request)?;
        self.check_nodes(request)
    }

    /// The part of [`Self::check`] that is not about the form or the counters.
    #[inline]
    pub(crate) fn check_nodes(&self, request: &Request) -> Result<(), Refusal> {
        if !request.is_open() {
            return self.check_alternative(request);
        }
        // One alternative is enough. If none will do, the first says why.
        let mut first = None;
        let is_possible = request.any_alternative(|request| {
            self.check_alternative(request)
                .map_err(|refusal| _ = first.get_or_insert(refusal))
                .is_ok()
        });
        first.filter(|_| !is_possible).map_or(Ok(()), Err)
    }

    fn check_alternative(&self, request: &Request) -> Result<(), Refusal> {
        if let Some(id) = request.reservation().filter(|&id| self.pool.plan.get(id).is_none()) {
            return Err(Refusal::never(Obstacle::UnknownReservation { reservation: id }));
        }
        self.fit_on_idle_nodes(request, |_| true).map_err(|misfit| {
            let rooms = self.eligible_nodes(request).map(|node| (node, self.fleet.whole(node)));
            refusal_of(
                misfit,
                match (request.selector(), &*rooms.collect::<Vec<_>>()) {
                    (Some(selector), []) => Obstacle::NoLabels { selector: selector.to_string() },
                    (_, rooms) => shortage(request, rooms),
                },
            )
        })?;
        self.check_limits(request)?;
        if request.class() == Class::Opportunistic || self.pool.plan.is_empty() {
            return Ok(());
        }
        self.first_opening(request).map_err(Refusal::never)?;
        let has_gap =
            |node: &Node| self.pins.first_gap(node.id(), request.time_limit(), self.now).is_some();
        let is_unheld =
            |node: &Node| !self.earmarks.is_held_for_others(node.id(), request.reservation());
        if self.pins.nodes_of(request).is_some()
            || self.fit_on_idle_nodes(request, is_unheld).is_ok()
        {
            return Ok(());
        }
        self.fit_on_idle_nodes(request, has_gap)
            .map_err(|misfit| refusal_of(misfit, Obstacle::Pinned))?;
        if request.reservation().is_some() {
            return if self.has_place_when_open(request) {
                Ok(())
            } else {
                Err(Refusal::never(Obstacle::Kept))
            };
        }
        let in_best_gap =
            |profile: &Profile, room: &mut Room| profile.keep_in_best_gap(room, request, self.now);
        let misfit = self.fit_between_earmarks(request, in_best_gap).err();
        match misfit.or_else(|| self.lacks_common_gap(request).then_some(Misfit::NoRoom)) {
            Some(misfit) if !self.could_make_way(request) => {
                Err(refusal_of(misfit, Obstacle::Kept))
            }
            _ => Ok(()),
        }
    }

    /// Whether the job would fit on idle nodes, if `keep` took from each node that has earmarks what those hold.
    pub(super) fn fit_between_earmarks(
        &self,
        request: &Request,
        keep: impl Fn(&Profile, &mut Room),
    ) -> Result<(), Misfit> {
        let held = self.eligible_nodes(request).filter_map(|node| {
            let mut room = self.fleet.whole(node).clone();
            keep(self.earmarks.profile(node.id())?, &mut room);
            Some((node.id(), room))
        });
        let held: HashMap<_, _> = held.collect();
        self.fit_on_eligible_nodes(request, |node| {
            held.get(&node.id()).or(Some(self.fleet.whole(node)))
        })
    }

    /// Explains why a request found no place.
    pub(crate) fn diagnose(&self, request: &Request) -> Refusal {
        if let Err(never) = self.check(request) {
            return never;
        } else if let Some(obstacle) = self.counter_shortage(request, false) {
            return Refusal::not_now(obstacle, None);
        }
        let possible =
            |request: &Request| self.check_alternative(request).is_ok().then(|| request.clone());
        let possible = request.is_open().then(|| request.find_alternative(possible)).flatten();
        let request = possible.as_ref().unwrap_or(request);
        let class = if request.may_preempt() { request.class() } else { Class::Opportunistic };
        let pooled_from = match request.tier() {
            Tier::Opportunistic => None,
            Tier::Reserved => self.first_opening(request).ok(),
            Tier::Guaranteed => {
                self.forecast().earliest(&request.total(), request.time_limit(), self.now)
            }
        }
        .filter(|&from| from > self.now);

        // If the room is there once victims have left, the time that they take may be what reservations refuse.
        let needs_victims = self.does_grace_matter()
            && class == Class::Guaranteed
            && self.fit_on_eligible_nodes(request, Node::free).is_err();
        let commitment = match self.pooled_commitment(&if needs_victims {
            self.after_grace(request)
        } else {
            request.clone()
        }) {
            Err(Obstacle::Reserved { .. }) if !self.has_amounts_for(request) => None,
            Err(obstacle) => return Refusal::not_now(obstacle, pooled_from),
            Ok(commitment) => commitment,
        };
        let gaps = self
            .eligible_nodes(request)
            .filter(|node| node.room_for(class).is_some_and(|room| node.could_use(room, request)))
            .filter(|node| {
                commitment
                    .as_ref()
                    .is_some_and(|commitment| self.pins.blocks(node.id(), request, commitment))
            })
            .map(|node| self.pins.first_gap(node.id(), request.time_limit(), self.now));
        if let Some(gap) = gaps.min_by_key(|gap| gap.unwrap_or(Time::MAX)) {
            return Refusal::not_now(Obstacle::Pinned, gap.max(pooled_from));
        }
        if self.may_have_conflicts(request)
            && self.fit_on_eligible_nodes(request, |node| node.room_for(class)).is_ok()
            && !self.fits_beside_earmarks(request, class, None)
        {
            return Refusal::not_now(Obstacle::NotShared, pooled_from);
        }
        if commitment.is_some()
            && !self.plan().is_empty()
            && self.fit_on_eligible_nodes(request, |node| node.room_for(class)).is_ok()
            && !self.fits_beside_earmarks(request, class, commitment.as_ref())
        {
            return Refusal::not_now(Obstacle::Kept, pooled_from);
        }
        let rooms =
            self.eligible_nodes(request).filter_map(|node| Some((node, node.room_for(class)?)));
        Refusal::not_now(shortage(request, &rooms.collect::<Vec<_>>()), pooled_from)
    }

    /// Whether the job could start now if no other job waited, and whether reservations are what stops it.
    #[cfg(feature = "sim")]
    pub(crate) fn fits_now(&self, request: &Request) -> Fit {
        let class = request.class();
        let is_shut_out =
            || self.may_have_conflicts(request) && !self.fits_beside_earmarks(request, class, None);
        if self.fit_on_eligible_nodes(request, |node| node.room_for(class)).is_err()
            || is_shut_out()
        {
            return Fit::Nowhere;
        }
        let is_clear =
            |commitment: Option<_>| self.fits_beside_earmarks(request, class, commitment.as_ref());
        if self.pool.plan.is_empty() || self.admissible_commitment(request).is_ok_and(is_clear) {
            Fit::Somewhere
        } else {
            Fit::OnReserved
        }
    }

    /// Whether the job fits now in the room that work of `class` could get, beside what reservations hold.
    fn fits_beside_earmarks(
        &self,
        request: &Request,
        class: Class,
        commitment: Option<&Commitment>,
    ) -> bool {
        let access = |node: &Node| self.access(node.id(), request, class, commitment, NO_BOOKINGS);
        let has_room = |node: &Node| node.room_for(class).is_some_and(|room| room.fits(request));
        let limited = OnceCell::<Vec<OnceCell<Room>>>::new();
        self.fit_on_eligible_nodes(request, |node| match has_room(node).then(|| access(node))? {
            Access::Denied => None,
            Access::Full => node.room_for(class),
            Access::Within(room) => {
                let within = node.room_for(class)?.within(&room);
                let limited =
                    limited.get_or_init(|| vec![OnceCell::new(); self.fleet.positions().len()]);
                Some(limited[self.fleet.positions().position(node.id())?].get_or_init(|| within))
            }
        })
        .is_ok()
    }

    /// Whether the job has a reservation that is closed or full.
    pub(crate) fn awaits_own_reservation(&self, request: &Request) -> bool {
        request.reservation().is_some() && self.admissible_commitment(request).is_err()
    }

    /// When reservations alone would first let a guaranteed job start, or why they never do.
    pub(super) fn first_opening(&self, request: &Request) -> Result<Time, Obstacle> {
        let idle =
            PooledForecast { withheld: &Resource::ZERO, busy: &Timeline::new(), ..self.forecast() };
        let try_at = |start| {
            let window =
                Interval::starting(start, request.time_limit()).map_err(|_| Obstacle::NoTime)?;
            let commitment = self.pool.commitment_alone(request, window);
            let held = |id| self.pool.plan.held_at(id, start);
            self.check_commitment(request, &commitment, idle, held).map(|()| start)
        };
        let Some(id) = request.reservation() else {
            return idle
                .earliest(&request.total(), request.time_limit(), self.now)
                .map_or_else(|| try_at(self.now), Ok);
        };
        let future = self.rest_of_time().ok_or(Obstacle::NoTime)?;
        let mut verdict = Err(Obstacle::ReservationClosed { reservation: id });
        for (occurrence, _) in self.pool.plan.occurrences(id, future).take(MAX_OCCURRENCES_TRIED) {
            verdict = try_at(occurrence.start().max(self.now));
            if verdict.is_ok() {
                break;
            }
        }
        verdict
    }

    /// Whether the job would fit on the nodes that `is_included` accepts, if they were open and had no work.
    pub(super) fn fit_on_idle_nodes(
        &self,
        request: &Request,
        is_included: impl Fn(&Node) -> bool,
    ) -> Result<(), Misfit> {
        if !request.size().fits_in(self.fleet.largest()) {
            return Err(Misfit::NoRoom);
        }
        self.fit_on_eligible_nodes(request, |node| {
            is_included(node).then(|| self.fleet.whole(node))
        })
    }

    /// Whether the job fits on its eligible nodes, within one domain if it requires that, when each node has the room
    /// that `room` gives for it.
    fn fit_on_eligible_nodes<'a>(
        &'a self,
        request: &'a Request,
        room: impl Fn(&'a Node) -> Option<&'a Room>,
    ) -> Result<(), Misfit> {
        let Some(level) = request.required_level() else {
            return self.fit_on_nodes(request, &self.eligible_nodes(request), &room);
        };
        let pinned = self.pins.nodes_of(request);
        let is_eligible = |&&id: &&NodeId| {
            self.fleet.allows(request, id) && pinned.is_none_or(|nodes| nodes.contains(id))
        };
        let mut misfit = Misfit::NoRoom;
        for members in self.fleet.domains().members(level) {
            let nodes = members.iter().filter(is_eligible).filter_map(|&id| self.fleet.get(id));
            match self.fit_on_nodes(request, &nodes, &room) {
                Ok(()) => return Ok(()),
                Err(here) => misfit = misfit.max(here),
            }
        }
        Err(misfit)
    }

    /// Whether all the job's containers fit on `nodes`, when each node has the room that `room` gives for it.
    fn fit_on_nodes<'a>(
        &'a self,
        request: &Request,
        nodes: &(impl Iterator<Item = &'a Node> + Clone),
        room: impl Fn(&'a Node) -> Option<&'a Room>,
    ) -> Result<(), Misfit> {
        let Some(part) = request.only_part() else {
            let bin = |node| Some(Bin::from(room(self.fleet.get(node)?)?.clone()));
            let nodes = nodes.clone().filter(|&node| room(node).is_some());
            return fit_parts(request, Strategy::Pack, |_| nodes.clone().map(Node::id), bin)
                .map(drop);
        };
        let mut missing = part.gang();
        let fits =
            nodes.clone().filter(|node| part.allows(node.id())).filter_map(room).any(|room| {
                missing = missing.saturating_sub(room.count(part));
                missing == 0
            });
        if fits { Ok(()) } else { Err(Misfit::NoRoom) }
    }

    /// Those of `nodes` that the request allows.
    pub(crate) fn allowed_among(&self, request: &Request, nodes: &[NodeId]) -> Vec<NodeId> {
        nodes.iter().copied().filter(|&node| self.fleet.allows(request, node)).collect()
    }

    /// The nodes that the request allows, open or not. If its reservation pins nodes, only those count.
    pub(crate) fn eligible_nodes<'a>(
        &'a self,
        request: &'a Request,
    ) -> impl Iterator<Item = &'a Node> + Clone {
        let pinned = self.pins.nodes_of(request);
        let ids =
            pinned.or(request.eligible()).map_or(self.fleet.positions().ids(), NodeSet::as_slice);
        let is_listed = pinned.is_none() && request.selector().is_none();
        let nodes = ids.iter().filter_map(|&id| self.fleet.get(id));
        nodes.filter(move |node| is_listed || node.is_allowed_by(request))
    }
}

/// The refusal of a job that no sites were found for on idle nodes. `obstacle` is its cause if there are none.
fn refusal_of(misfit: Misfit, obstacle: Obstacle) -> Refusal {
    match misfit {
        Misfit::NoRoom => Refusal::never(obstacle),
        Misfit::GaveUp => Refusal::not_now(Obstacle::SearchGaveUp, None),
    }
}
