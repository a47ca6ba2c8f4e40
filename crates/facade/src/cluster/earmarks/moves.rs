//! Moving the shares of pooled reservations to other nodes, so that a job can have theirs.

use std::cell::Cell;

use addr_alloc::Strategy;
use hashbrown::HashMap;
use opportunistic::{Class, NodeId};
use resource_types::{Interval, Time};

use super::targets::Mover;
use super::{Booked, Earmarks, NO_BOOKINGS, Profile, Share, Work};
use crate::cluster::pool::Commitment;
use crate::cluster::{Cluster, Proposal};
use crate::journal::Digest;
use crate::node::{Node, NodeStatus, Room};
use crate::placement::{Access, Bin, Site, Sites, fit_parts, on_fewest_nodes};
use crate::request::Request;

/// Moves that have been checked. The cluster must not change before they are [made](Cluster::move_earmarks).
#[derive(Debug, Default)]
pub(crate) struct Moves(pub(super) Vec<Move>);

#[derive(Debug, Clone)]
pub(super) struct Move {
    pub(super) from: NodeId,
    pub(super) to: NodeId,
    pub(super) shares: Vec<Share>,
    /// Before and after this time the shares stay where they are.
    pub(super) during: Interval,
}

pub(crate) struct SavedEarmarks {
    earmarks: Earmarks,
    layout: Digest,
}

/// Whether a node's shares could move. Nodes that hold the same have the same nodes to move it to, so the last answer is kept.
#[derive(Default)]
pub(super) struct Movable<'a>(Cell<Option<(&'a Profile, bool)>>);

impl<'a> Movable<'a> {
    fn known(&self, profile: &Profile) -> Option<bool> {
        self.0.get().filter(|(known, _)| known.is_like(profile)).map(|(_, answer)| answer)
    }

    pub(super) fn answer(&self, profile: &'a Profile, has_target: impl FnOnce() -> bool) -> bool {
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
            let room = node.room_for(class).filter(|room| room.fits(request))?;
            if self.is_kept_from(node.id(), request, class) {
                None
            } else {
                access(node.id()).limit(room)
            }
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
                && node.is_allowed_by(request)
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

    pub(crate) fn move_earmarks(&mut self, Moves(moves): Moves) {
        if moves.is_empty() {
            return;
        }
        // All leave before any arrives, since two nodes may exchange their shares.
        let mut old_profiles = Vec::new();
        for Move { from, shares, during, .. } in &moves {
            old_profiles.push(self.earmarks.profile(*from).cloned());
            self.earmarks.remove([*from], |share| shares.contains(share), self.now);
            let outside =
                [Interval::new(Time::MIN, during.start()), Interval::new(during.end(), Time::MAX)];
            let staying = outside
                .into_iter()
                .flatten()
                .flat_map(|outside| shares.iter().filter_map(move |share| share.within(outside)));
            self.give_shares(*from, staying.collect());
        }
        for (step, old) in moves.iter().zip(old_profiles) {
            let arriving = self
                .node(step.to)
                .into_iter()
                .flat_map(|node| self.arrivals(node, step, step.during));
            self.give_shares(step.to, arriving.collect());
            // Nodes that have one profile between them are the quickest to compare.
            if let Some(old) =
                old.filter(|old| self.earmarks.profile(step.to).is_some_and(|new| new.is_like(old)))
            {
                self.earmarks.set(step.to, old, self.now);
            }
            let edges = [step.during.start(), step.during.end()]
                .into_iter()
                .filter(|&edge| edge > self.now);
            self.earmarks.refresh_at = edges.fold(self.earmarks.refresh_at, Time::min);
        }
        self.earmarks.moves += 1;
        self.review_crowding_left();
    }

    /// The earmarks as they are, so that moves can be undone. Nothing else may change until they are [restored](Self::restore_earmarks).
    pub(crate) fn save_earmarks(&self) -> SavedEarmarks {
        SavedEarmarks { earmarks: self.earmarks.clone(), layout: self.layout }
    }

    pub(crate) fn restore_earmarks(&mut self, saved: SavedEarmarks) {
        (self.earmarks, self.layout) = (saved.earmarks, saved.layout);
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
                    during: Interval::ALL,
                });
            let step = steps.find(|step| {
                self.profile_after(node, step, step.during, &[])
                    .is_some_and(|profile| !self.is_crowded(node, &profile))
            });
            self.move_earmarks(Moves(step.into_iter().collect()));
        }
    }

    /// Sites for the job in the `room` of each node, on as few nodes with shares of pooled reservations as can be.
    pub(super) fn sites_sparing_earmarks(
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
            let room = |node| rooms.get(&node).cloned();
            let sites = match request.tasks() {
                Some(part) => {
                    let allowed = in_order(0).filter(|&node| part.allows(node));
                    on_fewest_nodes(
                        part,
                        allowed.map(|node| (node, rooms[&node].count(part))),
                        room,
                    )
                }
                None => {
                    fit_parts(request, Strategy::Pack, in_order, |node| room(node).map(Bin::from))
                        .ok()
                }
            }?;
            Some((sites.iter().filter(|site| has_pooled(&site.node)).count(), (), sites))
        })
    }
}
