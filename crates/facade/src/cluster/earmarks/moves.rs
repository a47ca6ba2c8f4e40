//! Moving the shares of pooled reservations to other nodes, so that a job can have theirs.
//!
//! The shares that are in the way on one node go to one other node together. That node's work must leave them room, so a move takes
//! nothing from the reservation, from a running job or from a booking.

use std::cell::Cell;

use addr_alloc::Strategy;
use hashbrown::{HashMap, HashSet};
use opportunistic::{Class, ContainerState, NodeId};
use resource_types::{Interval, Resource, Span, Time};

use super::{Booked, NO_BOOKINGS, Profile, Share, Work};
use crate::cluster::pool::Commitment;
use crate::cluster::{Cluster, FAR_FUTURE, Proposal};
use crate::node::{Node, NodeStatus, Room, job_of};
use crate::placement::{Access, Bin, Site, Sites, fit_parts};
use crate::request::Request;

/// Moves that have been checked. The cluster must not change before they are [made](Cluster::move_earmarks).
#[derive(Debug, Default)]
pub(crate) struct Moves(Vec<Move>);

#[derive(Debug)]
struct Move {
    from: NodeId,
    to: NodeId,
    shares: Vec<Share>,
    /// Until this time the shares stay where they are.
    at: Time,
}

/// Whether a node's shares could move. Nodes that hold the same have the same nodes to move it to, so the last answer is kept.
#[derive(Default)]
struct Movable<'a>(Cell<Option<(&'a Profile, bool)>>);

impl<'a> Movable<'a> {
    fn known(&self, profile: &Profile) -> Option<bool> {
        self.0.get().filter(|(known, _)| known.is_like(profile)).map(|(_, answer)| answer)
    }

    fn answer(&self, profile: &'a Profile, has_target: impl FnOnce() -> bool) -> bool {
        let answer = self.known(profile).unwrap_or_else(|| profile.has_pooled() && has_target());
        self.0.set(Some((profile, answer)));
        answer
    }
}

impl Moves {
    /// The nodes that shares leave.
    pub(crate) fn sources(&self) -> impl Iterator<Item = NodeId> {
        self.0.iter().map(|step| step.from)
    }
}

impl Cluster {
    /// Proposes a job on nodes that pooled reservations would have to leave, if others can take their shares at once. `access` is what the
    /// `booked` jobs leave of each node.
    pub(crate) fn try_propose_moving(
        &self,
        request: &Request,
        access: impl Fn(NodeId) -> Access,
        booked: Booked<'_>,
    ) -> Option<(Proposal, Moves)> {
        if self.earmarks.pooled.is_empty() || !self.is_worth_placing(request) {
            return None;
        }
        let commitment = self.pooled_commitment(request).ok()??;
        let class = if request.may_preempt() { Class::Guaranteed } else { Class::Opportunistic };
        let work = Work::Planned(booked);
        let free = |node: &Node| {
            access(node.id()).limit(node.room_for(class).filter(|room| room.fits(request))?)
        };
        let movable = Movable::default();
        let is_movable = |node: NodeId| {
            let has_target =
                || self.moves_off(&[node], commitment.window, &[], work, false).is_some();
            let earmarks = self.earmarks.before(node, commitment.window.end());
            earmarks.is_some_and(|earmarks| movable.answer(&earmarks.profile, has_target))
                && !self.pins.blocks(node, request, &commitment)
        };
        // Most calls end here.
        let is_stuck = |node| {
            self.earmarks.profile(node).and_then(|profile| movable.known(profile)) == Some(false)
        };
        let hopeful = self.earmarks.pooled.iter().filter(|&&node| !is_stuck(node));
        let first = hopeful.filter_map(|&node| self.node(node)).find(|node| {
            node.room_for(class).is_some_and(|room| node.could_use(room, request))
                && request.allows(node.id())
                && self.pins.nodes_of(request).is_none_or(|nodes| nodes.contains(node.id()))
                && is_movable(node.id())
                && free(node).is_some_and(|room| room.fits(request))
        })?;
        let room = |node: &Node| {
            let room = (request.gang() > 1 || node.id() == first.id()).then(|| free(node))??;
            if is_movable(node.id()) {
                Some(room)
            } else {
                self.access_beside_earmarks(node.id(), request, &commitment, booked).limit(&room)
            }
        };
        let sites = self.sites_sparing_earmarks(request, room)?;
        let (commitment, proposal) = if self.check_free(request, &sites).is_ok() {
            (commitment, Proposal { request: request.clone(), sites, victims: Vec::new() })
        } else {
            (
                self.admissible_commitment(&self.after_grace(request)).ok()??,
                self.displace_at(request, &sites)?,
            )
        };
        let moves = self.moves_for(request, &commitment, &proposal.sites, work)?;
        Some((proposal, moves))
    }

    /// The moves that let a job have `sites` from now on; there are none if it takes nothing that is kept. `None` if a pin is in its way,
    /// or a share that no other node can take at once.
    pub(in crate::cluster) fn moves_for(
        &self,
        request: &Request,
        commitment: &Commitment,
        sites: &[Site],
        work: Work<'_>,
    ) -> Option<Moves> {
        let sources = self.nodes_held_from(request, commitment, sites, work);
        if sources.is_empty() {
            return Some(Moves::default());
        }
        if sources.iter().any(|&node| self.pins.blocks(node, request, commitment)) {
            return None;
        }
        self.moves_off(&sources, commitment.window, sites, work, false)
    }

    /// The moves that a job needs to start now at `sites`, or else a node that is held from it.
    #[inline]
    pub(in crate::cluster) fn moves_to_commit(
        &self,
        request: &Request,
        commitment: Option<&Commitment>,
        sites: &[Site],
    ) -> Result<Moves, NodeId> {
        let Some(commitment) = commitment.filter(|_| !self.plan().is_empty()) else {
            return Ok(Moves::default());
        };
        let work = Work::Planned(NO_BOOKINGS);
        self.moves_for(request, commitment, sites, work)
            .ok_or_else(|| self.nodes_held_from(request, commitment, sites, work)[0])
    }

    /// Whether a job that could never start beside the earmarks as they are, even on idle nodes, could if shares moved.
    pub(crate) fn could_make_way(&self, request: &Request) -> bool {
        self.way_for(request, Work::None).is_some()
    }

    /// The moves that make way for such a job in the end. Each takes effect when the work on its new node has ended. `None` while
    /// work with no limit is in the way, or an earlier move of the same shares has yet to take effect.
    pub(crate) fn make_way_for(&self, request: &Request, booked: Booked<'_>) -> Option<Moves> {
        self.way_for(request, Work::Planned(booked))
    }

    pub(crate) fn move_earmarks(&mut self, Moves(moves): Moves) {
        if moves.is_empty() {
            return;
        }
        for Move { from, to, shares, at } in moves {
            let old = self.earmarks.profile(from).cloned();
            self.earmarks.remove([from], |share| shares.contains(share), self.now);
            for (node, during) in
                [(from, Interval::new(Time::MIN, at)), (to, Interval::new(at, Time::MAX))]
            {
                let parts = shares
                    .iter()
                    .filter_map(|share| Some((self.fleet.get(node)?, share.within(during.ok()?)?)));
                self.earmarks.insert(parts.collect::<Vec<_>>(), self.now);
                self.fleet.update(node, |_| ());
            }
            // Nodes that have one profile between them are the quickest to compare.
            if let Some(old) =
                old.filter(|old| self.earmarks.profile(to).is_some_and(|new| new.is_like(old)))
            {
                self.earmarks.set(to, old, self.now);
            }
            if at > self.now {
                self.earmarks.refresh_at = self.earmarks.refresh_at.min(at);
            }
        }
        self.earmarks.moves += 1;
        if self.keeps_amounts() {
            self.review_crowding([]);
        }
    }

    /// Moves shares that running jobs are in the way of to those of the nodes `freed` that can now take them.
    #[inline]
    pub(in crate::cluster) fn ease_crowding(&mut self, freed: &[Site]) {
        if self.earmarks.crowded.is_empty() {
            return;
        }
        self.review_crowding([]);
        for to in freed.iter().map(Site::node) {
            let step =
                self.node(to).filter(|node| node.status() == NodeStatus::Open).and_then(|node| {
                    self.earmarks.crowded.iter().filter(|&&from| from != to).find_map(|&from| {
                        let shares: Vec<_> = self.earmarks.pooled_on(from).cloned().collect();
                        let profile = self.profile_with(node, &shares, Time::MIN)?;
                        (!self.is_crowded(node, &profile)).then_some(Move {
                            from,
                            to,
                            shares,
                            at: Time::MIN,
                        })
                    })
                });
            self.move_earmarks(Moves(step.into_iter().collect()));
        }
    }

    fn way_for(&self, request: &Request, work: Work<'_>) -> Option<Moves> {
        if self.earmarks.pooled.is_empty() || request.reservation().is_some() {
            return None;
        }
        let (rest, movable) = (self.rest_of_time()?, Movable::default());
        let room = |node: &Node| {
            self.pins.first_gap(node.id(), request.time_limit(), self.now)?;
            let mut room = self.fleet.whole(node).clone();
            if let Work::Planned(_) = work {
                room = node.reclaimable().map(|_| self.in_service(node))?;
                room.keep(&self.held_by(node, |job| job.request.is_permanent()), |_| ());
            }
            if let Some(profile) = self.earmarks.profile(node.id()).filter(|_| room.fits(request))
                && !movable.answer(profile, || {
                    self.moves_off(&[node.id()], rest, &[], work, true).is_some()
                })
            {
                profile.keep_in_best_gap(&mut room, request, self.now);
            }
            Some(room)
        };
        let sites = self.sites_sparing_earmarks(request, room)?;
        let is_in_the_way = |sites: &&[Site]| {
            let size = sites.iter().map(|site| site.part_of(request).size()).sum();
            self.earmarks.profile(sites[0].node).is_some_and(|profile| {
                profile.first_gap(&size, request.time_limit(), self.now).is_none()
            })
        };
        let sources: Vec<_> = sites
            .chunk_by(|one, next| one.node == next.node)
            .filter(is_in_the_way)
            .map(|sites| sites[0].node)
            .collect();
        let is_on_its_way = |&node: &NodeId| {
            self.earmarks.pooled_on(node).any(|share| share.during.start() > self.now)
        };
        if sources.is_empty()
            || (matches!(work, Work::Planned(_)) && sources.iter().any(is_on_its_way))
        {
            return None;
        }
        self.moves_off(&sources, rest, &sites, work, true)
    }

    /// Sites for the job in the `room` of each node, on as few nodes with shares of pooled reservations as can be.
    fn sites_sparing_earmarks(
        &self,
        request: &Request,
        room: impl Fn(&Node) -> Option<Room>,
    ) -> Option<Sites> {
        let rooms: HashMap<_, _> = self
            .eligible_nodes(request)
            .filter_map(|node| Some((node.id(), room(node)?)))
            .collect();
        let mut nodes: Vec<_> = rooms.keys().copied().collect();
        nodes.sort_unstable();
        self.fleet.cheapest(request, &nodes, |request, nodes| {
            let has_pooled = |node: &NodeId| self.earmarks.has_pooled(*node);
            let in_order = |_| {
                nodes
                    .iter()
                    .copied()
                    .filter(|node| !has_pooled(node))
                    .chain(nodes.iter().copied().filter(has_pooled))
            };
            let sites = fit_parts(request, Strategy::Pack, in_order, |node| {
                rooms.get(&node).cloned().map(Bin::from)
            })
            .ok()?;
            Some((sites.iter().filter(|site| has_pooled(&site.node)).count(), (), sites))
        })
    }

    /// For each of `sources`, a node of its own outside `sites` to take the shares that hold something in `window`. With `may_wait`, a node
    /// will also do once its work has ended.
    fn moves_off(
        &self,
        sources: &[NodeId],
        window: Interval,
        sites: &[Site],
        work: Work<'_>,
        may_wait: bool,
    ) -> Option<Moves> {
        let mut taken: HashSet<_> =
            sites.iter().map(Site::node).chain(sources.iter().copied()).collect();
        // The last shares that found a node, and that node. None before it could take them.
        let mut last: Option<(Vec<Share>, NodeId)> = None;
        let step = |&from: &NodeId| {
            let shares: Vec<_> = self.earmarks.profile(from)?.pooled_in(window).cloned().collect();
            let excused = self.companions_in_use(from, &shares, work);
            let targets = || {
                let is_open =
                    |node: &&Node| matches!(work, Work::None) || node.status() == NodeStatus::Open;
                self.nodes().filter(is_open)
            };
            let first = self.first_held(shares.first()?)?;
            let tried = last
                .take()
                .filter(|(theirs, _)| *theirs == shares && excused.is_zero())
                .map(|(_, node)| node);
            let instant = Interval::starting(first.0, Span::from_millis(1)).ok()?;
            let has_amounts = matches!(work, Work::None) || self.forecast().fits(&first.1, instant);
            let at_once = targets()
                .take_while(|_| has_amounts)
                .filter(|node| Some(node.id()) > tried)
                .find(|node| {
                    self.may_take(node, &first, work)
                        && !taken.contains(&node.id())
                        && self.can_take(node, &shares, &excused, Time::MIN, work)
                });
            last = at_once.map(|node| (shares.clone(), node.id()));
            let later = || {
                let mut ends: Vec<_> = targets()
                    .filter(|node| !taken.contains(&node.id()))
                    .filter_map(|node| Some((self.end_of_work(node, work)?, node.id())))
                    .collect();
                ends.sort_unstable();
                ends.into_iter().find(|&(at, node)| {
                    self.node(node)
                        .is_some_and(|node| self.can_take(node, &shares, &excused, at, work))
                })
            };
            let (at, to) =
                at_once.map(|node| (Time::MIN, node.id())).or_else(|| may_wait.then(later)?)?;
            taken.insert(to);
            Some(Move { from, to, shares, at })
        };
        sources.iter().map(step).collect::<Option<_>>().map(Moves)
    }

    /// What work with no limit, such as an agent that runs on every node, has of the types that `shares` keep along with their devices on
    /// node `from`. The node that takes them may lack as much.
    fn companions_in_use(&self, from: NodeId, shares: &[Share], work: Work<'_>) -> Resource {
        let types =
            shares.iter().fold(Resource::ZERO, |types, share| types.each_max(&share.companions));
        let named = shares.iter().fold(Resource::ZERO, |named, share| named.each_max(&share.most));
        let node = self.node(from).filter(|_| !types.is_zero() && matches!(work, Work::Planned(_)));
        let endless = node
            .map_or(Resource::ZERO, |node| {
                self.held_by(node, |job| job.is_endless() && !job.request.is_permanent())
            })
            .in_types_of(&types);
        endless.saturating_sub(&endless.in_types_of(&named))
    }

    /// The first time at which a share holds something, and what.
    fn first_held(&self, share: &Share) -> Option<(Time, Resource)> {
        let rest = self.rest_of_time()?.intersection(share.during)?;
        let held = self.plan().occurrences(share.reservation, rest).next()?;
        Some((held.0.start().max(rest.start()), share.of(&held.1)))
    }

    /// A quick test, which is false only if `node` cannot take a share that holds this much at this time.
    fn may_take(&self, node: &Node, (time, amounts): &(Time, Resource), work: Work<'_>) -> bool {
        let earmarks = self
            .earmarks
            .before(node.id(), Time::MAX)
            .filter(|earmarks| earmarks.first.contains(*time));
        let unheld = earmarks.map_or(node.spec().capacity(), |earmarks| &earmarks.left);
        let Work::Planned(_) = work else { return amounts.fits_in(unheld) };
        let mut needed = amounts.clone();
        needed.fits_in(unheld)
            && node.queue().containers_in(ContainerState::Running(Class::Guaranteed)).all(
                |resident| {
                    let job = self.job(job_of(resident.id()));
                    if job.is_some_and(|job| {
                        job.planned_end() > Some(*time) && job.request.reservation().is_none()
                    }) {
                        needed = needed.saturating_add(resident.size());
                    }
                    needed.fits_in(unheld)
                },
            )
    }

    /// Whether `node` has room for these shares from `at` on, beside its work and what is held there already. It may lack what is `excused`.
    fn can_take(
        &self,
        node: &Node,
        shares: &[Share],
        excused: &Resource,
        at: Time,
        work: Work<'_>,
    ) -> bool {
        let found = self
            .profile_with(node, shares, at)
            .zip(Interval::new(at.max(self.now), Time::MAX).ok());
        found.is_some_and(|(profile, rest)| {
            self.stretches(node, &profile, rest, Vec::new(), work, None)
                .iter()
                .all(|stretch| stretch.lacks().fits_in(excused))
        })
    }

    /// What would be held on `node` if it had these shares too from `at` on; `None` if they do not fit.
    fn profile_with(&self, node: &Node, shares: &[Share], at: Time) -> Option<Profile> {
        let own = self.earmarks.profile(node.id());
        let mut profile =
            own.map_or_else(|| Profile::new(node.spec().capacity()), |own| Profile::clone(own));
        let during = Interval::new(at, Time::MAX).ok()?;
        let mut parts = shares.iter().filter_map(|share| share.within(during));
        parts
            .all(|share| {
                self.plan()
                    .get(share.reservation)
                    .is_some_and(|times| profile.insert(share, times, self.now))
            })
            .then_some(profile)
    }

    /// A time after now by which the jobs and bookings on `node` that have limits have ended.
    fn end_of_work(&self, node: &Node, work: Work<'_>) -> Option<Time> {
        let Work::Planned(booked) = work else { return None };
        let running = node.jobs().filter_map(|job| self.job(job)?.planned_end());
        let bookings =
            booked(node.id()).into_iter().filter_map(|(_, booking)| Some(booking.window()?.end()));
        running
            .chain(bookings)
            .filter(|&end| end < FAR_FUTURE)
            .chain(self.now.checked_add(Span::from_millis(1)))
            .max()
    }
}
