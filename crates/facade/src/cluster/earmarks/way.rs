//! Jobs that the earmarks leave no place even on idle nodes, and the moves that would make way for them.

use hashbrown::HashSet;
use opportunistic::NodeId;
use resource_types::{Interval, Time};

use super::moves::{Movable, Moves};
use super::targets::Mover;
use super::{Booked, Profile, Work, least_room};
use crate::cluster::Cluster;
use crate::cluster::diagnose::MAX_OCCURRENCES_TRIED;
use crate::cluster::pool::Commitment;
use crate::node::{Node, Room};
use crate::placement::{Misfit, Site, Sites, by_node};
use crate::request::Request;

/// For how many of the coming starts of a reservation's job a search looks for moves.
const MAX_OPENINGS_TRIED: usize = 8;

impl Cluster {
    /// Whether a job that could never start beside the earmarks as they are, even on idle nodes, could if shares moved.
    pub(crate) fn could_make_way(&self, request: &Request) -> bool {
        request.any_alternative(|request| self.way_for(request, Work::None).is_some())
    }

    /// The moves that make way for such a job in the end. Each takes effect when the work on its new node has ended. `None` while
    /// work with no limit is in the way, or an earlier move of the same shares has yet to take effect.
    pub(crate) fn make_way_for(&self, request: &Request, booked: Booked<'_>) -> Option<Moves> {
        request.find_alternative(|request| self.way_for(request, Work::Planned(booked)))
    }

    /// Whether a pooled reservation's job would fit on idle nodes at some time when that is open, beside the earmarks or once they have moved.
    pub(in crate::cluster) fn has_place_when_open(&self, request: &Request) -> bool {
        let mut fits = self
            .openings(request)
            .map(|commitment| self.fits_on_idle_nodes_with(request, &commitment, Work::None));
        fits.next() == Some(true) || self.could_make_way(request) || fits.any(|fits| fits)
    }

    /// Whether pooled reservations never leave room for all of a gang at the same time, although they do for each container at some time.
    ///
    /// What is held repeats once the last reservation that ends has done so. The coming changes are tried, and then one period from that time on.
    pub(in crate::cluster) fn lacks_common_gap(&self, request: &Request) -> bool {
        if request.gang() == 1 {
            return false;
        }
        let held = self.eligible_nodes(request).filter_map(|node| self.earmarks.profile(node.id()));
        let mut profiles: Vec<_> = held.collect();
        profiles.dedup_by(|one, other| one.is_like(other));
        if !profiles.iter().any(|profile| profile.has_pooled()) {
            return false;
        }
        let changes_from = |from: Time| {
            let next = |&time: &Time| {
                profiles.iter().filter_map(|profile| profile.next_change(time)).min()
            };
            std::iter::successors(Some(from), next).take(MAX_OCCURRENCES_TRIED)
        };
        let mut tried = HashSet::new();
        let mut fits_at = |start| {
            let Ok(run) = Interval::starting(start, request.time_limit()) else { return false };
            let kept: Vec<_> = profiles.iter().map(|profile| profile.kept(run, &[])).collect();
            let in_run = |profile: &Profile, room: &mut Room| {
                let kept = profile.kept(run, &[]);
                let is_shut_out = request.is_exclusive() && !kept.is_zero();
                room.keep(if is_shut_out { profile.capacity() } else { &kept }, |_| ());
            };
            tried.insert(kept) && self.fit_between_earmarks(request, in_run) != Err(Misfit::NoRoom)
        };
        if changes_from(self.now).any(&mut fits_at) {
            return false;
        }
        let steady =
            profiles.iter().filter_map(|profile| profile.last_end()).fold(self.now, Time::max);
        let end = steady.saturating_add(self.plan().longest_period());
        let period: Vec<_> = changes_from(steady).take_while(|&time| time <= end).collect();
        period.len() < MAX_OCCURRENCES_TRIED && !period.into_iter().any(fits_at)
    }

    /// What a reservation's job would take at each of the coming times at which that covers its start, and pins leave it enough nodes.
    fn openings(&self, request: &Request) -> impl Iterator<Item = Commitment> {
        let rest =
            self.first_opening(request).ok().and_then(|first| Interval::new(first, Time::MAX).ok());
        let starts = request.reservation().zip(rest).into_iter().flat_map(move |(id, rest)| {
            self.plan().occurrences(id, rest).flat_map(move |(open, _)| {
                let changes =
                    std::iter::successors(Some(open.start().max(rest.start())), |&time| {
                        self.plan().next_change(time)
                    });
                changes.take_while(move |&time| time < open.end())
            })
        });
        let runs = starts
            .take(MAX_OCCURRENCES_TRIED)
            .flat_map(|start| Interval::starting(start, request.time_limit()));
        runs.map(|run| self.pool.commitment_alone(request, run)).filter(|commitment| {
            let is_unpinned = |node: &Node| !self.pins.blocks(node.id(), request, commitment);
            commitment.cover.is_some() && self.fit_on_idle_nodes(request, is_unpinned).is_ok()
        })
    }

    fn way_for(&self, request: &Request, work: Work<'_>) -> Option<Moves> {
        if self.earmarks.pooled.is_empty() || self.pins.nodes_of(request).is_some() {
            return None;
        }
        let is_on_its_way = |&node: &NodeId| {
            self.earmarks
                .pooled_on(node)
                .any(|share| share.makes_way && share.during.start() > self.now)
        };
        let moves = |commitment: &Commitment, (sites, sources): (Sites, Vec<NodeId>)| {
            if sources.is_empty()
                || (matches!(work, Work::Planned(_)) && sources.iter().any(is_on_its_way))
            {
                return None;
            }
            Mover { cluster: self, request, commitment, sites: &sites, work, may_wait: true }
                .moves_off(&sources)
        };
        // A reservation's job needs room when that opens, and any other job in some gap.
        if request.reservation().is_some() {
            let openings = self.openings(request).take(MAX_OPENINGS_TRIED);
            let mut barred = openings
                .take_while(|commitment| !self.fits_on_idle_nodes_with(request, commitment, work));
            return barred.find_map(|commitment| {
                moves(&commitment, self.sites_at_opening(request, &commitment, work)?)
            });
        }
        let commitment = Commitment { window: self.rest_of_time()?, cover: None };
        let (sites, sources) = self.sites_in_gaps(request, &commitment, work)?;
        if sources.is_empty() && self.lacks_common_gap(request) {
            // Each of the gang's nodes has a gap, but not at the same time. They are cleared one by one.
            let mut held =
                sites.iter().map(|site| site.node).filter(|&node| self.earmarks.has_pooled(node));
            return held.find_map(|node| moves(&commitment, (sites.clone(), vec![node])));
        }
        moves(&commitment, (sites, sources))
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
            let size = sites.iter().map(|site| site.part_of(request).size().clone()).sum();
            self.earmarks
                .profile(sites[0].node)
                .is_some_and(|profile| !profile.has_gap_for(request, &size, self.now))
        };
        let sources = by_node(&sites).filter(is_in_the_way).map(|sites| sites[0].node).collect();
        Some((sites, sources))
    }

    /// Sites for a reservation's job that fits nowhere beside the earmarks with this commitment, and those of their nodes whose shares are in its way.
    fn sites_at_opening(
        &self,
        request: &Request,
        commitment: &Commitment,
        work: Work<'_>,
    ) -> Option<(Sites, Vec<NodeId>)> {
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
    fn fits_on_idle_nodes_with(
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
}
