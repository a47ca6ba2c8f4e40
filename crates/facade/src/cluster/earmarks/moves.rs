//! Moving the shares of pooled reservations to other nodes, so that a job can have theirs.

use std::cell::Cell;

use addr_alloc::Strategy;
use hashbrown::HashMap;
use opportunistic::{Class, NodeId};
use resource_types::{Interval, Time};

use super::targets::Mover;
use super::{Booked, NO_BOOKINGS, Profile, Share, Work, least_room};
use crate::cluster::pool::Commitment;
use crate::cluster::{Cluster, Proposal};
use crate::node::{Node, NodeStatus, Room};
use crate::placement::{Access, Bin, Site, Sites, fit_parts};
use crate::request::Request;

/// Moves that have been checked. The cluster must not change before they are [made](Cluster::move_earmarks).
#[derive(Debug, Default)]
pub(crate) struct Moves(pub(super) Vec<Move>);

#[derive(Debug, Clone)]
pub(super) struct Move {
    pub(super) from: NodeId,
    pub(super) to: NodeId,
    pub(super) shares: Vec<Share>,
    /// Until this time the shares stay where they are.
    pub(super) at: Time,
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
            let mover = Mover {
                cluster: self,
                request,
                commitment: &commitment,
                sites: &[],
                work,
                may_wait: false,
            };
            let has_target = || mover.moves_off(&[node]).is_some();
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
        Mover { cluster: self, request, commitment, sites, work, may_wait: false }
            .moves_off(&sources)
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
        // All leave before any arrives, since two nodes may exchange their shares.
        let mut old_profiles = Vec::new();
        for Move { from, shares, at, .. } in &moves {
            old_profiles.push(self.earmarks.profile(*from).cloned());
            self.earmarks.remove([*from], |share| shares.contains(share), self.now);
            let staying =
                shares.iter().filter_map(|share| share.within(Interval::new(Time::MIN, *at).ok()?));
            self.give_shares(*from, staying.collect());
        }
        for (step, old) in moves.iter().zip(old_profiles) {
            let arriving =
                self.node(step.to).into_iter().flat_map(|node| self.arrivals(node, step, step.at));
            self.give_shares(step.to, arriving.collect());
            // Nodes that have one profile between them are the quickest to compare.
            if let Some(old) =
                old.filter(|old| self.earmarks.profile(step.to).is_some_and(|new| new.is_like(old)))
            {
                self.earmarks.set(step.to, old, self.now);
            }
            if step.at > self.now {
                self.earmarks.refresh_at = self.earmarks.refresh_at.min(step.at);
            }
        }
        self.earmarks.moves += 1;
        self.review_crowding_left();
    }

    fn give_shares(&mut self, node: NodeId, shares: Vec<Share>) {
        let shares = shares.into_iter().filter_map(|share| Some((self.fleet.get(node)?, share)));
        self.earmarks.insert(shares, self.now);
        self.fleet.update(node, |_| ());
    }

    /// Moves shares that running jobs are in the way of to those of the nodes `freed` that can now take them.
    #[inline]
    pub(in crate::cluster) fn ease_crowding(&mut self, freed: &[Site]) {
        if self.earmarks.crowded.is_empty() {
            return;
        }
        self.review_crowding_left();
        for to in freed.iter().map(Site::node) {
            let Some(node) = self.node(to).filter(|node| node.status() == NodeStatus::Open) else {
                continue;
            };
            let mut steps =
                self.earmarks.crowded.iter().filter(|&&from| from != to).map(|&from| Move {
                    from,
                    to,
                    shares: self.earmarks.pooled_on(from).cloned().collect(),
                    at: Time::MIN,
                });
            let step = steps.find(|step| {
                self.profile_after(node, step, Time::MIN, &[])
                    .is_some_and(|profile| !self.is_crowded(node, &profile))
            });
            self.move_earmarks(Moves(step.into_iter().collect()));
        }
    }

    fn way_for(&self, request: &Request, work: Work<'_>) -> Option<Moves> {
        if self.earmarks.pooled.is_empty() || self.pins.nodes_of(request).is_some() {
            return None;
        }
        // A reservation's job needs room when that opens, and any other job in some gap.
        let (commitment, (sites, sources)) = if request.reservation().is_some() {
            let run =
                Interval::starting(self.first_opening(request).ok()?, request.time_limit()).ok()?;
            let commitment = self.pool.commitment_alone(request, run);
            let found = self.sites_at_opening(request, &commitment, work)?;
            (commitment, found)
        } else {
            let commitment = Commitment { window: self.rest_of_time()?, cover: None };
            let found = self.sites_in_gaps(request, &commitment, work)?;
            (commitment, found)
        };
        let is_on_its_way = |&node: &NodeId| {
            self.earmarks.pooled_on(node).any(|share| share.during.start() > self.now)
        };
        if sources.is_empty()
            || (matches!(work, Work::Planned(_)) && sources.iter().any(is_on_its_way))
        {
            return None;
        }
        Mover {
            cluster: self,
            request,
            commitment: &commitment,
            sites: &sites,
            work,
            may_wait: true,
        }
        .moves_off(&sources)
    }

    /// Sites for a job that draws on no reservation, and those of their nodes whose shares leave it no gap.
    fn sites_in_gaps(
        &self,
        request: &Request,
        commitment: &Commitment,
        work: Work<'_>,
    ) -> Option<(Sites, Vec<NodeId>)> {
        let mover = Mover { cluster: self, request, commitment, sites: &[], work, may_wait: true };
        let movable = Movable::default();
        let room = |node: &Node| {
            self.pins.first_gap(node.id(), request.time_limit(), self.now)?;
            let mut room = self.room_in_the_end(node, work)?;
            if let Some(profile) = self.earmarks.profile(node.id()).filter(|_| room.fits(request))
                && !movable.answer(profile, || mover.moves_off(&[node.id()]).is_some())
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
        let by_node = sites.chunk_by(|one, next| one.node == next.node);
        let sources = by_node.filter(is_in_the_way).map(|sites| sites[0].node).collect();
        Some((sites, sources))
    }

    /// Sites for a reservation's job that fits nowhere beside the earmarks with this commitment, and those of their nodes whose shares are in its way.
    fn sites_at_opening(
        &self,
        request: &Request,
        commitment: &Commitment,
        work: Work<'_>,
    ) -> Option<(Sites, Vec<NodeId>)> {
        if self.fits_on_idle_nodes_with(request, commitment, work) {
            return None;
        }
        let mover = Mover { cluster: self, request, commitment, sites: &[], work, may_wait: true };
        let room = |node: &Node| {
            let is_movable = |room: &Room| {
                room.fits(request)
                    && !self.pins.blocks(node.id(), request, commitment)
                    && mover.moves_off(&[node.id()]).is_some()
            };
            self.room_in_the_end(node, work)
                .filter(is_movable)
                .or_else(|| self.idle_room_with(node, request, commitment, work))
        };
        let sites = self.sites_sparing_earmarks(request, room)?;
        let sources = self.nodes_held_from(request, commitment, &sites, Work::None);
        Some((sites, sources))
    }

    /// Whether a job with this commitment fits beside the earmarks as they are, once all of the `work` that ends has done so.
    pub(in crate::cluster) fn fits_on_idle_nodes_with(
        &self,
        request: &Request,
        commitment: &Commitment,
        work: Work<'_>,
    ) -> bool {
        self.sites_sparing_earmarks(request, |node| {
            self.idle_room_with(node, request, commitment, work)
        })
        .is_some()
    }

    fn idle_room_with(
        &self,
        node: &Node,
        request: &Request,
        commitment: &Commitment,
        work: Work<'_>,
    ) -> Option<Room> {
        let stretches = self.stretches_for(node, request, commitment, Work::None);
        Some(least_room(self.room_in_the_end(node, work)?, None, stretches))
    }

    /// What `node` has once all of the `work` that ends has done so.
    fn room_in_the_end(&self, node: &Node, work: Work<'_>) -> Option<Room> {
        let Work::Planned(_) = work else { return Some(self.fleet.whole(node).clone()) };
        let mut room = node.reclaimable().map(|_| self.in_service(node))?;
        room.keep(&self.held_by(node, |job| job.request.is_permanent()), |_| ());
        Some(room)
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
}
