//! The loop: each job in turn starts if it touches no booking, and is otherwise booked if the depth allows.

use std::cmp::Reverse;
use std::ops::Bound;

use opportunistic::NodeId;

use super::defer::SHALLOW_DEPTH;
use super::{Backlog, Rule, Via};
use crate::cluster::{Proposal, window};
use crate::queue::lists::{JobKey, Lane};
use crate::queue::pass::Pass;
use crate::queue::waiting::Rank;
use crate::request::{Request, Tier};

impl Backlog {
    pub(super) fn walk(&mut self, pass: &mut Pass<'_>) {
        let (mut position, mut reserved) = (Rank::FRONT, Vec::new());
        while !pass.is_stopped {
            let is_past_reserved =
                || self.stops.peek().is_none_or(|Reverse((rank, ..))| rank.tier != Tier::Reserved);
            if !reserved.is_empty() && is_past_reserved() {
                self.put_reserved_first(&std::mem::take(&mut reserved), pass);
            }
            if pass.is_stopped {
                break;
            }
            while let Some(lane) = self.to_wake.pop() {
                self.wake(lane, &position, pass);
            }
            let Some(Reverse((rank, via, key))) = self.stops.pop() else { break };
            match via {
                Via::Turns => {
                    let booked = self.take_turns(rank.tier, pass);
                    reserved.extend(booked.into_iter().filter(|_| self.rule == Rule::Conservative));
                    continue;
                }
                _ if rank.awaits_turn() => continue,
                Via::Groups(lane) => {
                    self.continue_groups(lane, &rank, key, &position, pass);
                    continue;
                }
                // A gain may have given the group an earlier stop, which led past this one.
                Via::Group(group)
                    if self.lists.groups[group].next.take_if(|next| *next == rank).is_none() =>
                {
                    continue;
                }
                _ => {}
            }
            if rank != position {
                self.visit(key, pass);
                if rank.tier == Tier::Reserved
                    && self.rule == Rule::Conservative
                    && self.lists.jobs.contains_key(key)
                {
                    reserved.push(key);
                }
                position = rank;
            }
            match via {
                Via::Lane(lane) => self.continue_lane(lane, &position),
                // A job that passed the quick test and stayed shows that it is too lenient.
                Via::Group(group) => {
                    self.continue_group(group, &position, self.lists.jobs.contains_key(key), pass);
                }
                Via::Groups(_) | Via::Itself | Via::Turns => {}
            }
        }
        self.reset_lanes();
    }

    /// The walk when the only news is jobs at the back, which can displace no booking. Returns whether it was that.
    pub(super) fn serve_back(&mut self, pass: &mut Pass<'_>) -> bool {
        if self
            .arrivals
            .front()
            .is_some_and(|job| job.rank < self.last || job.rank.tier == Tier::Reserved)
        {
            return false;
        }
        while !pass.is_stopped
            && let Some(job) = self.arrivals.pop_front()
        {
            if !pass.admits(&job.request) {
                continue;
            }
            if let Some(proposal) = self.propose(&job.request, &job.rank, None, pass) {
                self.commit(proposal, pass);
                continue;
            }
            let key = self.file(job, pass.cluster);
            self.lists.jobs[key].tries_every_node = false;
            if self.may_book(self.lists.jobs[key].lane, &self.last) {
                self.book(key, pass);
            }
        }
        true
    }

    fn visit(&mut self, key: JobKey, pass: &mut Pass<'_>) {
        if !pass.admits(&self.lists.jobs[key].job.request) {
            let old = self.unbook(key);
            self.unlist(key);
            return old.iter().for_each(|old| self.vacate(old, true, pass.cluster));
        }
        let filed = &self.lists.jobs[key];
        let (may_book, was_deferred) =
            (filed.is_entered || self.may_book(filed.lane, &filed.job.rank), filed.is_deferred);
        if filed.job.booking.is_some() && may_book {
            return self.rebook(key, pass);
        } else if filed.job.booking.is_some() && !was_deferred {
            self.lists.jobs[key].tries_every_node = true;
            if let Some(hold) = self.unbook(key) {
                self.vacate(&hold, false, pass.cluster);
            }
        }
        let tries_every_node = std::mem::take(&mut self.lists.jobs[key].tries_every_node);
        let filed = &self.lists.jobs[key];
        let usable = self.lists.lanes[filed.lane].usable().filter(|_| !tries_every_node);
        if let Some(proposal) = self.propose(&filed.job.request, &filed.job.rank, usable, pass) {
            let old = self.unbook(key);
            self.start(key, proposal, pass);
            if let Some(old) = old {
                self.vacate(&old, true, pass.cluster);
            }
        } else if may_book {
            self.book(key, pass);
        } else if self.turns.is_some() && !was_deferred {
            self.unbooked.push(key);
        }
    }

    /// Where the placement would put a job now, without touching a booking that it must heed at `rank`.
    /// If it needs one of the `usable` nodes, those are looked at first.
    pub(super) fn propose(
        &self,
        request: &Request,
        rank: &Rank,
        usable: Option<&[NodeId]>,
        pass: &mut Pass<'_>,
    ) -> Option<Proposal> {
        let (cluster, among) = (&*pass.cluster, usable.filter(|_| request.gang() == 1));
        let window = window(cluster.now(), request.time_limit())?;
        let is_hopeful = cluster.has_amounts_for(request)
            && (among.is_some_and(|nodes| nodes.len() == 1)
                || self.may_start(request, window, rank, usable, cluster))
            && self.future.pool_admits(cluster, request, cluster.now());
        let access = |node| self.access(node, window, rank, request.uses_devices());
        is_hopeful.then(|| cluster.try_propose_within(request, pass.placement, among, access))?
    }

    /// The job must have no booking.
    pub(super) fn start(&mut self, key: JobKey, proposal: Proposal, pass: &mut Pass<'_>) {
        let job = self.unlist(key);
        if self.commit(proposal, pass) {
            self.note_placed(job, pass.cluster);
        }
    }

    fn commit(&mut self, proposal: Proposal, pass: &mut Pass<'_>) -> bool {
        let job = proposal.request().job();
        let is_placed = pass.commit(proposal);
        if is_placed && self.rule != Rule::Nobody {
            self.future.started(job, pass.cluster);
        }
        is_placed
    }

    /// Whether the depth allows a booking at `rank`.
    pub(super) fn may_book(&self, lane: usize, rank: &Rank) -> bool {
        let Rule::Easy { depth } = self.rule else { return self.rule == Rule::Conservative };
        let (lanes, lane) = (&self.lists.lanes, &self.lists.lanes[lane]);
        let overlaps = lane.overlaps.iter().map(|&other| &lanes[other]);
        let mut rivals = overlaps.filter(|other| other.reservation == lane.reservation);
        let booked: u32 = rivals.clone().map(|other| other.depth).sum();
        // A search does not see deferred bookings, so none may be ahead.
        let has_deferred = |other: &Lane| {
            other
                .booked
                .range(..rank)
                .next_back()
                .is_some_and(|(_, &key)| self.lists.jobs[key].is_deferred)
        };
        let depth = if lane.is_shallow { SHALLOW_DEPTH } else { depth };
        booked < depth && !rivals.any(|other| other.is_shallow && has_deferred(other))
    }

    fn continue_lane(&mut self, lane: usize, position: &Rank) {
        if self.may_book(lane, position) {
            let next = self.lists.lanes[lane]
                .jobs
                .range((Bound::Excluded(position), Bound::Unbounded))
                .next();
            self.stops
                .extend(next.map(|(rank, &key)| Reverse((rank.clone(), Via::Lane(lane), key))));
        }
    }
}
