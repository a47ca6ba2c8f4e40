//! Working out from what has changed which jobs a walk must visit.

use std::cmp::Reverse;

use opportunistic::{Class, NodeId};
use resource_types::Time;
use smallvec::{SmallVec, smallvec};

use super::{Backlog, Rule, Seen, Via};
use crate::cluster::{Cluster, FAR};
use crate::queue::lists::JobKey;
use crate::queue::pass::Pass;
use crate::queue::waiting::{Rank, Standing};
use crate::request::Tier;

impl Backlog {
    /// Returns false if no walk is needed.
    pub(super) fn prepare(&mut self, pass: &mut Pass<'_>) -> bool {
        self.gather(pass.cluster);
        let now = pass.cluster.now();
        let was_due = self
            .seen
            .and_then(|seen| self.first_start_after(seen.time))
            .is_some_and(|start| start <= now);
        let mut is_all = std::mem::take(&mut self.has_gained_all);
        let has_intruders = std::mem::take(&mut self.news.has_intruders);
        let has_gain = !self.news.freed.is_empty() || !self.left.is_empty();
        let is_late = self.starts.first().is_some_and(|&(start, _)| start < now);
        // A claim heeds a late booking only once that has slid.
        let was_due = was_due || (is_late && self.preempts());
        let has_untried = !self.unvisited.is_empty() || !self.freed_groups.is_empty();
        if !(is_all || has_intruders || has_gain || was_due || has_untried)
            && (self.arrivals.is_empty() || (!is_late && self.serve_back(pass)))
        {
            return false;
        }
        let cluster = &*pass.cluster;

        self.file_arrivals(cluster);
        if self.turns.is_some() {
            self.stop_for_turns(cluster);
        }
        if self.rule == Rule::Conservative && (has_intruders || is_late) {
            self.lift_all();
            self.repair(cluster);
            self.stop_at_unsettled(&self.lists.jobs.keys().collect::<Vec<_>>(), cluster);
        }
        // Reservations count pooled amounts, so with any, a gain on one node is a gain on all.
        is_all |= has_gain && self.class == Class::Guaranteed && !cluster.plan().is_empty();
        self.take_in_gains(is_all, now);
        if has_intruders && self.rule != Rule::Conservative {
            self.include_every_lane(&Rank::FRONT);
        }
        if self.starts.first().is_some_and(|&(start, _)| start <= now) {
            let due = self.starts.iter().take_while(|&&(start, _)| start <= now);
            for key in due.map(|&(_, key)| key).collect::<Vec<_>>() {
                self.visit_alone(key, cluster);
            }
        }
        let is_undisturbed = !has_intruders && !is_late && cluster.plan().is_empty();
        if self.rule == Rule::Conservative {
            self.prepare_moves();
        }
        self.choose_depths(now);
        for position in 0..self.included.len() {
            self.first_stops(self.included[position], is_undisturbed);
        }
        true
    }

    /// Gathers the news of the cluster and its tenants.
    pub(super) fn gather(&mut self, cluster: &mut Cluster) {
        self.follow_cluster(cluster);
        if self.turns.is_some() {
            self.enrol(cluster);
        }
    }

    /// Takes in the news early, and leaves the next pass to act on it.
    pub(super) fn catch_up_between_passes(&mut self, cluster: &Cluster) {
        self.is_unchecked = self.may_have_missed_reservations(cluster);
        self.follow_tenants(cluster);
        if self.has_plans() {
            self.follow_cluster(cluster);
        }
    }

    /// Otherwise no news matters, as every job will be tried on all its nodes.
    pub(super) fn has_plans(&self) -> bool {
        !self.lists.jobs.is_empty() || self.news.has_intruders
    }

    pub(super) fn follow_cluster(&mut self, cluster: &Cluster) {
        self.has_gained_all |= self.is_outdated(cluster);
        self.has_gained_all |= self.catch_up(cluster);
    }

    /// Has the jobs filed afresh if nodes have come or gone, or that would pay.
    pub(super) fn unfile_if_outdated(&mut self, cluster: &Cluster) {
        let membership = cluster.fleet().membership();
        let was =
            self.seen.as_mut().map(|seen| std::mem::replace(&mut seen.membership, membership));
        if was.is_some_and(|was| was != membership) || self.lists.is_cluttered() {
            self.unfile();
        }
    }

    /// Returns true if any node may have gained room.
    fn catch_up(&mut self, cluster: &Cluster) -> bool {
        let (layout, membership) = (cluster.layout(), cluster.fleet().membership());
        let has_layout_changed = self.seen.is_none_or(|seen| seen.layout != layout);
        self.unfile_if_outdated(cluster);
        if has_layout_changed {
            self.seen =
                Some(Seen { time: cluster.now(), layout, membership, reservation_change: None });
        }
        // Any opportunistic job that leaves may free room, or a limit, for a job that cannot take that from it.
        let may_be_freed = self.lists.never_preempting > 0
            && cluster
                .fleet()
                .changes(&mut self.mark)
                .is_none_or(|mut nodes| nodes.next().is_some());
        if self.rule == Rule::Nobody {
            let changed = cluster.fleet().changes(&mut self.mark);
            return changed
                .map(|nodes| self.news.freed.extend(nodes.map(|node| (node.id(), Time::MAX))))
                .is_none()
                || may_be_freed;
        }
        if has_layout_changed {
            self.lift_all();
            self.future.describe(cluster);
            self.idle = None;
            let filed = self.lists.jobs.values_mut().map(|filed| &mut filed.job);
            for job in filed.chain(self.arrivals.iter_mut()) {
                if let Some(Standing::Nowhere { retry }) = &mut job.booking {
                    *retry = Time::MIN;
                }
            }
            self.lists.groups.iter_mut().for_each(|group| group.nowhere = None);
            self.news.has_intruders = true;
        }
        self.future.catch_up(cluster, &mut self.news);
        has_layout_changed || may_be_freed
    }

    fn file_arrivals(&mut self, cluster: &Cluster) {
        while let Some(job) = self.arrivals.pop_front() {
            let key = self.file(job, cluster);
            self.visit_alone(key, cluster);
        }
    }

    /// Adds a stop for each untried job that has a turn, and one in each tier for all that await theirs.
    fn stop_for_turns(&mut self, cluster: &Cluster) {
        let mut unvisited = std::mem::take(&mut self.unvisited);
        unvisited.retain(|&key| {
            let awaits_turn = self.lists.jobs.get(key).map(|filed| filed.job.rank.awaits_turn());
            if awaits_turn == Some(false) {
                self.visit_alone(key, cluster);
            }
            awaits_turn == Some(true)
        });
        let untried = unvisited
            .iter()
            .map(|&key| self.lists.jobs[key].group)
            .chain(self.freed_groups.iter().copied());
        let reserved = untried
            .map(|group| self.lists.groups[group].lane)
            .find(|&lane| self.lists.lanes[lane].reservation.is_some());
        self.unvisited = unvisited;
        if let Some(lane) = reserved {
            self.make_way(lane, &Rank::next_turn(Tier::Reserved), cluster);
        }
        let Some(turns) = &self.turns else { return };
        let tiers = [self.ordinary_tier()].into_iter().chain(
            (turns.awaiting(Tier::Reserved) > 0 || reserved.is_some()).then_some(Tier::Reserved),
        );
        self.stops.extend(
            tiers.map(|tier| Reverse((Rank::next_turn(tier), Via::Turns, JobKey::default()))),
        );
    }

    /// Adds a stop for one job.
    fn visit_alone(&mut self, key: JobKey, cluster: &Cluster) {
        let rank = self.lists.jobs[key].job.rank.clone();
        self.make_way(self.lists.jobs[key].lane, &rank, cluster);
        self.stops.push(Reverse((rank, Via::Itself, key)));
    }

    /// Under `easy`, the bookings behind a job at `rank` may have to make way.
    fn make_way(&mut self, lane: usize, rank: &Rank, cluster: &Cluster) {
        match self.rule {
            Rule::Easy { .. } if cluster.plan().is_empty() => self.include_lane(lane, rank),
            Rule::Easy { .. } => self.include_every_lane(rank),
            Rule::Nobody | Rule::Conservative => {}
        }
    }

    fn take_in_gains(&mut self, is_all: bool, now: Time) {
        if is_all {
            self.include_every_lane(&Rank::FRONT);
            self.gain_everywhere();
            self.vacated.clear();
        }
        while let Some(lane) = self.left.pop() {
            self.include_lane(lane, &Rank::FRONT);
        }
        while let Some((node, until)) = self.news.freed.pop() {
            let mut lanes = SmallVec::<[usize; 2]>::new();
            self.lists.for_each_lane_of(node, |lane, _, _| lanes.push(lane));
            for lane in lanes {
                self.include_lane(lane, &Rank::FRONT);
            }
            // A job that ends at its limit only does what conservative bookings expected.
            if until > now || self.rule != Rule::Conservative {
                self.gain(node, false);
            }
        }
        if !self.included.is_empty() && !self.vacated.is_empty() {
            let mut vacated = std::mem::take(&mut self.vacated);
            vacated.sort_unstable();
            vacated.dedup();
            vacated.retain(|&node| self.gain(node, false));
            self.vacated = vacated;
        }
    }

    /// Notes that `node` has gained room, for the lanes that the walk includes; `again` even for those that
    /// knew. Returns whether it has other lanes.
    pub(super) fn gain(&mut self, node: NodeId, again: bool) -> bool {
        let mut has_others = false;
        self.lists.for_each_lane_of(node, |number, lane, is_gained| {
            has_others |= lane.from.is_none();
            if lane.from.is_some() && (again || !(*is_gained || lane.has_gained_all)) {
                *is_gained = true;
                self.to_wake.extend((lane.shown == lane.gained.len()).then_some(number));
                lane.gained.push(node);
            }
        });
        has_others
    }

    pub(super) fn gain_everywhere(&mut self) {
        for &number in &self.included {
            if !std::mem::replace(&mut self.lists.lanes[number].has_gained_all, true) {
                self.to_wake.push(number);
            }
        }
    }

    /// Under `conservative`, no booking can move without a gain. With one, those in the far future make way for
    /// the jobs ahead: they promise no time, and two of them could keep each other waiting for ever.
    fn prepare_moves(&mut self) {
        if self.to_wake.is_empty() {
            return self.reset_lanes();
        }
        let far =
            self.starts.iter().rev().take_while(|&&(start, _)| start == FAR).map(|&(_, key)| key);
        let is_walked = |&key: &JobKey| self.lists.lanes[self.lists.jobs[key].lane].from.is_some();
        for key in far.filter(is_walked).collect::<Vec<_>>() {
            self.lift(key);
        }
    }

    /// Ends a walk early. The next looks at everything.
    pub(super) fn suspend(&mut self) {
        self.stops.clear();
        self.to_wake.clear();
        self.reset_lanes();
        self.lists.groups.iter_mut().for_each(|group| group.next = None);
        self.lists.lanes.iter_mut().for_each(|lane| lane.next_group = None);
        self.lift_all();
        self.has_gained_all = true;
        self.news.has_intruders |= self.rule != Rule::Nobody && !self.lists.jobs.is_empty();
    }

    pub(super) fn reset_lanes(&mut self) {
        while let Some(lane) = self.included.pop() {
            self.lists.reset(lane);
        }
    }

    fn include_every_lane(&mut self, from: &Rank) {
        for lane in 0..self.lists.lanes.len() {
            self.include_lane(lane, from);
        }
    }

    /// Has the walk include a lane from `from` on, and every lane that its bookings could affect.
    fn include_lane(&mut self, lane: usize, from: &Rank) {
        let lanes = &mut self.lists.lanes;
        let mut reached: SmallVec<[usize; 4]> = smallvec![lane];
        while let Some(number) = reached.pop() {
            let next = &mut lanes[number];
            if next.from.as_ref().is_some_and(|old| old <= from)
                || (number != lane && next.jobs.is_empty())
            {
                continue;
            }
            if next.from.replace(from.clone()).is_none() {
                self.included.push(number);
            }
            if self.rule != Rule::Nobody {
                reached.extend_from_slice(&next.overlaps);
            }
        }
    }

    /// Adds the lane's first stop, and under `easy` lifts its bookings from there on.
    fn first_stops(&mut self, number: usize, is_undisturbed: bool) {
        let lanes = &self.lists.lanes;
        let lane = &lanes[number];
        let Some(from) = lane.from.as_ref().filter(|_| self.rule != Rule::Nobody) else { return };
        let first = lane.jobs.first_key_value().filter(|&(first, _)| first >= from);
        let Some((first, &first_key)) = first.or_else(|| lane.jobs.range(from..).next()) else {
            return;
        };
        self.stops.push(Reverse((first.clone(), Via::Lane(number), first_key)));
        if self.rule == Rule::Conservative {
            return;
        }
        // A booking that nobody is ahead of stays, which spares a wide gang's nodes two updates each.
        let is_first = |&other: &usize| {
            lanes[other].jobs.first_key_value().is_none_or(|(theirs, _)| theirs >= first)
        };
        let stays = is_undisturbed && lane.overlaps.iter().all(is_first);
        if stays && lane.booked.last_key_value().is_none_or(|(last, _)| last == first) {
            return;
        }
        let mut behind = SmallVec::<[_; 4]>::new();
        if lane.is_shallow {
            behind.extend(
                lane.fresh.iter().copied().filter(|&key| self.lists.jobs[key].job.rank >= *from),
            );
        } else {
            behind.extend(lane.booked.range(from..).map(|(_, &key)| key));
        }
        for key in behind.into_iter().filter(|&key| !stays || key != first_key) {
            self.lift(key);
            self.stops.push(Reverse((self.lists.jobs[key].job.rank.clone(), Via::Itself, key)));
        }
    }
}
