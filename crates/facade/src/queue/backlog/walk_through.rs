//! Serving a backlog: finding out from what has changed which jobs to try, and trying them in order.

use smallvec::SmallVec;

use super::Backlog;
use super::attempt::{Means, Outcome};
use crate::cluster::{Cluster, FAR_FUTURE, Occupancy};
use crate::queue::bookings::{Backfill, DeepBookings, Status};
use crate::queue::job::JobKey;
use crate::queue::lists::{Group, LaneId};
use crate::queue::offers::Offers;
use crate::queue::pass::Pass;
use crate::queue::rank::Rank;
use crate::queue::walk::Stop;
use crate::request::Tier;

impl Backlog {
    /// Gets ready for a pass. The last one `is_outdated` if it was cut short, or if nodes, reservations or tenants have
    /// changed since.
    #[inline]
    pub(in crate::queue) fn begin_pass(&mut self, is_outdated: bool, cluster: &mut Cluster) {
        if self.len() == 0 {
            return;
        } else if is_outdated {
            self.wakeups.disturb_all();
        }
        // Turns, deferred bookings, moves of earmarks and those of `conservative` all go lane by lane.
        let goes_by_lane = cluster.tenants().is_some()
            || cluster.has_movable_earmarks()
            || self.bookings.is_deep()
            || self.bookings.backfill() == Backfill::Conservative;
        let must_rebuild = self.lists.allow_crowds(!goes_by_lane);
        if self.turns.is_some() || cluster.tenants().is_some() {
            self.follow_tenants(cluster);
        }
        if must_rebuild || self.lists.is_cluttered() || self.lists.must_tell_users_apart(cluster) {
            self.follow_cluster(cluster);
            self.lists.rebuild(cluster);
            self.follow_rebuild(cluster);
        }
    }

    /// Starts every job that may start, and books those that the policy says.
    #[inline]
    pub(in crate::queue) fn serve(&mut self, pass: &mut Pass<'_>) {
        if self.len() > 0 && !pass.is_stopped {
            self.serve_jobs(pass);
        }
    }

    fn serve_jobs(&mut self, pass: &mut Pass<'_>) {
        // 1. While nobody is listed there are no bookings to heed, and turns matter only among several jobs.
        if !self.lists.has_listed() && (self.turns.is_none() || self.len() == 1) {
            self.serve_front(pass);
            if self.len() == 0 || (self.is_fifo && self.turns.is_none()) {
                return self.wakeups.forget_room();
            }
        }
        self.lapse_bookings(pass.cluster);
        // 2. Free room is used up before anybody is preempted, and what preemption leaves over is offered again.
        loop {
            if self.is_fifo {
                self.serve_fifo_turns(pass);
            } else {
                self.walk_until_settled(pass);
                if self.bookings.backfill() == Backfill::Conservative && !pass.lines.is_idle() {
                    self.try_unbooked(pass);
                }
                if self.start_by_moving_earmarks(pass) {
                    continue;
                }
            }
            if self.claimants.is_none() || !self.preempt(pass) {
                break;
            }
        }
        // 3. A pass that has stopped early leaves the next to look at everything.
        if pass.is_stopped {
            self.bookings.lift_all();
            self.wakeups.wake_all();
        } else {
            self.lists.note_who_is_owed(pass.cluster);
        }
        self.keep_vigils(pass.cluster);
        self.wakeups.end_pass(pass.cluster);
    }

    /// Takes in the news of the cluster and of its tenants.
    #[inline]
    pub(super) fn gather_news(&mut self, cluster: &mut Cluster) {
        self.follow_cluster(cluster);
        if self.turns.is_some() {
            self.enrol(cluster);
        }
    }

    /// Starts arrivals from the front until one does not fit.
    fn serve_front(&mut self, pass: &mut Pass<'_>) {
        while let Some((_, key)) = self.lists.arrivals().first().filter(|_| !pass.is_stopped) {
            if !matches!(self.attempt(key, Means::FreeRoom, pass), Outcome::Started | Outcome::Held)
            {
                break;
            }
        }
    }

    fn walk_until_settled(&mut self, pass: &mut Pass<'_>) {
        while !pass.is_stopped && self.len() > 0 {
            self.gather_news(pass.cluster);
            let is_quiet = self.wakeups.is_empty() && !self.bookings.is_any_due(pass.cluster.now());
            if is_quiet && self.are_arrivals_at_the_back() {
                // Such jobs can displace no booking, so nobody else needs another look.
                while let Some((_, key)) =
                    self.lists.arrivals().first().filter(|_| !pass.is_stopped)
                {
                    self.attempt(key, Means::Backfill, pass);
                }
            } else {
                self.prepare_walk(pass.cluster);
                self.walk_once(pass);
            }
            if !self.wakeups.needs_another_walk() {
                return;
            }
        }
    }

    /// Under `conservative` a walk finds a job by its booking. The jobs that counters let start, but not be booked, have none.
    fn try_unbooked(&mut self, pass: &mut Pass<'_>) {
        for id in pass.lines.backfillers() {
            if let Some(key) = self
                .lists
                .key(id)
                .filter(|&key| self.lists.lane_of(key).is_some() && !pass.is_stopped)
            {
                self.wakeups.wake_job(key);
                self.attempt(key, Means::Backfill, pass);
            }
        }
    }

    fn are_arrivals_at_the_back(&self) -> bool {
        let is_at_the_back =
            |rank: &Rank| rank.tier() != Tier::Reserved && self.bookings.are_all_ahead_of(rank);
        self.lists.arrivals().first().is_none_or(|(rank, _)| is_at_the_back(rank))
    }

    /// Works out where the walk stops first, and which nodes it offers.
    fn prepare_walk(&mut self, cluster: &Cluster) {
        let (now, backfill) = (cluster.now(), self.bookings.backfill());
        while let Some((_, key)) = self.lists.arrivals().first() {
            self.list_arrival(key, cluster);
        }
        self.stop_at_woken_jobs(cluster);
        let is_late = self.bookings.first_start().is_some_and(|start| start < now);
        let may_be_broken = is_late || self.wakeups.news().may_break_bookings;
        if backfill == Backfill::Conservative && may_be_broken {
            self.repair(cluster);
        } else if is_late {
            // The room beside a late booking grows as further jobs reach their limits.
            let late = self.bookings.due(now).filter_map(|key| self.bookings.occupancy(key));
            self.wakeups.wake_nodes(late.flat_map(Occupancy::nodes));
        }
        self.wakeups.start(&mut self.walk, backfill, self.class, &self.lists, cluster);
        if self.bookings.is_any_due(now) {
            for key in self.bookings.due(now).collect::<SmallVec<[_; 4]>>() {
                self.stop_at(key, cluster);
            }
        }
        match backfill {
            Backfill::None => {}
            Backfill::Conservative => self.stop_where_bookings_may_move(),
            Backfill::Easy { .. } => {
                if self.bookings.is_deep() {
                    self.choose_depths(cluster);
                }
                for position in 0..self.walk.included().len() {
                    let lane = self.walk.included()[position];
                    self.lift_bookings(lane, !may_be_broken && !self.shares_amounts(lane, cluster));
                }
            }
        }
    }

    fn list_arrival(&mut self, key: JobKey, cluster: &Cluster) {
        let group = self.list(key, cluster);
        let (lane, rank) = (self.lists.group(group).lane(), &self.lists[key].rank);
        if self.bookings.is_deep()
            && self.bookings.has_bookings_behind(lane, rank, self.lists.lanes())
        {
            self.walk.include(lane, rank, true, true, &self.lists);
        }
        self.wakeups.wake_job(key);
    }

    /// Adds a stop for each woken job, and among tenants one in each tier for all that await a turn.
    fn stop_at_woken_jobs(&mut self, cluster: &Cluster) {
        if self.wakeups.jobs().len() > 0 {
            let in_order = self.wakeups.jobs().filter(|&key| !self.lists[key].rank.awaits_turn());
            for key in in_order.collect::<Vec<_>>() {
                self.stop_at(key, cluster);
            }
        }
        let Some(turns) = &self.turns else { return };
        let awaiting = self.wakeups.jobs().filter(|&key| self.lists[key].rank.awaits_turn());
        let groups =
            awaiting.filter_map(|key| self.lists.group_of(key)).chain(self.wakeups.groups());
        let reserved = groups
            .map(|id| self.lists.group(id))
            .find(|group| group.sample().reservation().is_some());
        if reserved.is_some() || turns.has_awaiting(Tier::Reserved) {
            self.walk.stop_at(Rank::next_turn(Tier::Reserved), Stop::Turns, JobKey::default());
        }
        if let Some(lane) = reserved.map(Group::lane) {
            self.make_way(lane, &Rank::next_turn(Tier::Reserved), cluster);
        }
        self.walk.stop_at(Rank::next_turn(self.ordinary_tier()), Stop::Turns, JobKey::default());
    }

    /// Adds a stop for one listed job.
    fn stop_at(&mut self, key: JobKey, cluster: &Cluster) {
        let (rank, Some(lane)) = (self.lists[key].rank.clone(), self.lists.lane_of(key)) else {
            return;
        };
        self.make_way(lane, &rank, cluster);
        self.walk.stop_at(rank, Stop::Job, key);
    }

    /// Under `easy`, the bookings behind a job at `rank` may have to make way for it: those on its nodes, or if it [shares amounts](Self::shares_amounts), those on any.
    fn make_way(&mut self, lane: LaneId, rank: &Rank, cluster: &Cluster) {
        match self.bookings.backfill() {
            Backfill::Easy { .. } if !self.shares_amounts(lane, cluster) => {
                self.walk.include(lane, rank, false, true, &self.lists);
            }
            Backfill::Easy { .. } => self.walk.include_all(rank, false, &self.lists),
            Backfill::None | Backfill::Conservative => {}
        }
    }

    /// Whether the lane's jobs compete with jobs on other nodes: for their own reservation, or for what shapeless ones leave.
    #[inline]
    fn shares_amounts(&self, lane: LaneId, cluster: &Cluster) -> bool {
        cluster.keeps_amounts() || self.lists.lanes()[lane].reservation().is_some()
    }

    /// Under `conservative`, makes every booking fit again after a delay or a loss.
    pub(super) fn repair(&mut self, cluster: &Cluster) {
        self.bookings.lift_all();
        self.repair_lifted(cluster);
    }

    fn repair_lifted(&mut self, cluster: &Cluster) {
        let moved = self.bookings.repair(&self.lists, cluster);
        for old in &moved {
            self.wakeups.vacate(old);
        }
        // A booking that has slid along its own nodes may be earlier on any other.
        if !moved.is_empty() {
            self.wakeups.vacate_all(cluster);
        }
        if self.turns.is_some() {
            let is_unbookable = |&key: &JobKey| {
                self.bookings.get(key).is_some_and(|job| !job.standing.holds_up_others())
            };
            self.bookings.keys().filter(is_unbookable).for_each(|key| self.wakeups.lose_turn(key));
        }
    }

    /// Under `conservative`, the jobs of a disturbed lane are each looked at once, in order, if it has gained room. The
    /// bookings in the far future then make way for the jobs ahead: they promise no time, and two of them could keep each
    /// other waiting for ever.
    fn stop_where_bookings_may_move(&mut self) {
        let far = self.bookings.by_start().rev().take_while(|&(start, _)| start == FAR_FUTURE);
        let is_disturbed = |&key: &JobKey| {
            self.lists.lane_of(key).is_some_and(|lane| self.walk.is_disturbed(lane))
        };
        for key in far.map(|(_, key)| key).filter(is_disturbed).collect::<Vec<_>>() {
            self.bookings.set_status(key, Status::Lifted);
            let nodes = self.bookings.occupancy(key).into_iter().flat_map(Occupancy::nodes);
            nodes.for_each(|node| self.walk.gain(node, false, &self.lists));
        }
        let included = self.walk.included().to_vec();
        if included.iter().any(|&lane| self.walk.gained(lane).is_none_or(|nodes| !nodes.is_empty()))
        {
            for lane in included {
                if let Some((first, key)) =
                    self.lists.in_lane(lane).first().filter(|_| self.walk.is_disturbed(lane))
                {
                    self.walk.stop_at(first.clone(), Stop::InLane(lane), key);
                }
            }
        }
    }

    /// Decides, for each set of included lanes that share nodes, whether its deep bookings are deferred or made again.
    fn choose_depths(&mut self, cluster: &Cluster) {
        for set in self.walk.connected_sets(&self.lists) {
            let is_disturbed = set.iter().any(|&lane| self.walk.is_disturbed(lane));
            let choice =
                self.bookings.choose_depth(&set, is_disturbed, cluster.now(), self.lists.lanes());
            for &lane in set.iter().filter(|_| choice != DeepBookings::Stay) {
                self.walk.include(lane, &Rank::FRONT, false, false, &self.lists);
                if choice == DeepBookings::Renew {
                    self.walk.gain_all_of(lane);
                }
            }
        }
    }

    /// Under `easy`, adds the first stop of an included lane and lifts its bookings from there on, so that the jobs ahead of
    /// each do not heed it. If `heads_stay`, a booking that nobody is ahead of stays firm, which spares a wide gang's nodes
    /// two updates each.
    fn lift_bookings(&mut self, lane: LaneId, heads_stay: bool) {
        let Some(from) = self.walk.start_of(lane) else { return };
        let Some((first, first_key)) = self.lists.in_lane(lane).from(from).next() else { return };
        let is_behind = |&other: &LaneId| {
            self.lists.in_lane(other).first().is_none_or(|(theirs, _)| theirs >= first)
        };
        let stays = heads_stay && self.lists.lanes()[lane].overlaps().iter().all(is_behind);
        let mut lifted = SmallVec::<[_; 4]>::new();
        if !stays || self.bookings.in_lane(lane).last().is_some_and(|last| last != first) {
            let booked = self.bookings.in_lane(lane).from(from).map(|(_, key)| key);
            lifted.extend(booked.filter(|&key| !stays || key != first_key));
        }
        self.walk.stop_at(first.clone(), Stop::InLane(lane), first_key);
        for key in lifted {
            self.bookings.set_status(key, Status::Lifted);
            self.walk.stop_at(self.lists[key].rank.clone(), Stop::Job, key);
        }
    }

    /// Tries the job at each stop, in order, and finds the stops that follow from it.
    fn walk_once(&mut self, pass: &mut Pass<'_>) {
        let is_conservative = self.bookings.backfill() == Backfill::Conservative;
        let deferring = self.deferring_lanes();
        // Under `conservative`, the jobs of reservations that have been tried and still wait.
        let (mut position, mut reserved) = (Rank::FRONT, Vec::new());
        while !pass.is_stopped {
            if !reserved.is_empty()
                && self.walk.peek().is_none_or(|next| next.tier() != Tier::Reserved)
            {
                self.put_reserved_first(&std::mem::take(&mut reserved), pass);
                continue;
            }
            let offers = Offers {
                class: self.class,
                lists: &self.lists,
                bookings: &self.bookings,
                cluster: pass.cluster,
            };
            // Under `conservative` every job has a booking, and its lane leads to it.
            if !is_conservative {
                self.walk.show_gains(&position, offers);
            }
            let Some((rank, stop, key)) = self.walk.pop() else { break };
            match stop {
                Stop::Turns => {
                    let booked = self.take_turns(rank.tier(), pass);
                    reserved.extend(booked.into_iter().filter(|_| is_conservative));
                    continue;
                }
                Stop::Group(group) => {
                    self.walk.open_group(group, &rank, &position, offers);
                    continue;
                }
                Stop::InGroup(group) if !self.walk.take_stop_in_group(group, &rank) => continue,
                _ if rank.awaits_turn() => continue,
                _ => {}
            }
            // Several stops can lead to one job, which is tried at the first.
            if rank != position {
                let is_booked = self.attempt(key, Means::Backfill, pass) == Outcome::Booked;
                if is_booked && is_conservative && rank.tier() == Tier::Reserved {
                    reserved.push(key);
                }
                position = rank;
            }
            self.go_on_from(stop, key, &position, pass);
        }
        for lane in deferring {
            self.bookings.end_walk(lane);
            // Once the last deferred booking is gone, the whole depth is open again.
            if !self.bookings.has_deferred_rivals(lane, self.lists.lanes()) {
                self.wakeups.wake_lane(lane);
            }
        }
        self.walk.end(&self.lists);
    }

    /// The included lanes in which this walk keeps only the first few bookings at their earliest.
    #[inline]
    fn deferring_lanes(&self) -> Vec<LaneId> {
        let lanes = if self.bookings.is_deep() { self.walk.included() } else { return Vec::new() };
        lanes
            .iter()
            .copied()
            .filter(|&lane| self.bookings.defers_in(lane, self.lists.lanes()))
            .collect()
    }

    /// Adds the next stop of the kind that has led to the job at `position`.
    fn go_on_from(&mut self, stop: Stop, key: JobKey, position: &Rank, pass: &mut Pass<'_>) {
        match stop {
            Stop::InLane(lane) => {
                if let Some((next, key)) = self.bookings.next_to_book(lane, position, &self.lists) {
                    self.walk.stop_at(next.clone(), stop, key);
                }
            }
            Stop::InGroup(group) => {
                let offers = Offers {
                    class: self.class,
                    lists: &self.lists,
                    bookings: &self.bookings,
                    cluster: pass.cluster,
                };
                // A job that has passed the quick test and still waits shows that the test is too lenient for its group.
                let placement = self.lists.contains(key).then_some(&mut *pass.placement);
                self.walk.stop_in_group(group, position, offers, placement);
            }
            _ => {}
        }
    }

    /// Under `conservative`, lets the `reserved` jobs go before the ordinary bookings, if that is sooner. Those then slide,
    /// which is the one way in which they move later while jobs keep to their limits.
    fn put_reserved_first(&mut self, reserved: &[JobKey], pass: &mut Pass<'_>) {
        let ordinary =
            self.bookings.keys().filter(|&key| self.lists[key].rank.tier() != Tier::Reserved);
        let ordinary: Vec<_> = ordinary.collect();
        if ordinary.is_empty() {
            return;
        }
        for &key in &ordinary {
            self.bookings.set_status(key, Status::Lifted);
        }
        for &key in reserved {
            if !pass.is_stopped {
                self.wakeups.wake_job(key);
                self.attempt(key, Means::Backfill, pass);
            }
        }
        self.repair_lifted(pass.cluster);
        for key in self.bookings.due(pass.cluster.now()).collect::<Vec<_>>() {
            if self.lists[key].rank.tier() != Tier::Reserved {
                self.stop_at(key, pass.cluster);
            }
        }
    }
}
