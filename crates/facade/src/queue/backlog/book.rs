//! Making, moving and keeping bookings.

use std::cmp::Reverse;

use resource_types::{Span, Time};

use super::{Backlog, Rule, Via};
use crate::cluster::{Cluster, FAR, Future, Hold};
use crate::queue::lists::JobKey;
use crate::queue::pass::Pass;
use crate::queue::waiting::{Standing, Waiting};

impl Backlog {
    /// Books a job that has no booking and cannot start.
    pub(super) fn book(&mut self, key: JobKey, pass: &mut Pass<'_>) {
        let booking = self.search(key, pass.cluster);
        self.settle(key, booking, false, pass);
    }

    /// Moves a booking to an earlier time if there is one, and starts the job if it is due. Otherwise it keeps its
    /// nodes, so that looking again changes nothing.
    pub(super) fn rebook(&mut self, key: JobKey, pass: &mut Pass<'_>) {
        let (cluster, now) = (&*pass.cluster, pass.cluster.now());
        let was_deferred = self.recall(key);
        let filed = &mut self.lists.jobs[key];
        let (is_entered, tries_every_node) =
            (filed.is_entered, std::mem::take(&mut filed.tries_every_node));
        let was_seen = is_entered || was_deferred;
        if matches!(filed.job.booking, Some(Standing::Nowhere { retry }) if retry > now) {
            // At the very limits of amounts and times, a job can start that cannot be booked.
            return self.start_booked(key, was_seen, pass);
        }
        let (mut is_valid, is_anywhere) =
            (true, tries_every_node && self.rule != Rule::Conservative);
        if let (false, Some(Standing::Booked(hold))) = (is_entered, &mut filed.job.booking) {
            // It was lifted, and those ahead may have taken its room.
            match self.future.hold_at(cluster, &filed.job.request, hold.start.max(now), &hold.sites)
            {
                Some(same) if same.start == hold.start => *hold = same,
                Some(later) => {
                    self.starts.remove(&(hold.start, key));
                    self.starts.insert((later.start, key));
                    *hold = later;
                }
                None => is_valid = false,
            }
        }
        let start = self.lists.jobs[key].job.hold().map_or(Time::MAX, |hold| hold.start);
        let better = if !is_valid {
            Some(self.search(key, cluster))
        } else if start > now && (is_anywhere || self.may_improve(key, start, cluster)) {
            self.lift(key);
            self.improve(key, start, is_anywhere, cluster)
        } else {
            None
        };
        match better {
            Some(booking) => self.settle(key, booking, was_seen, pass),
            None if start <= now => self.start_booked(key, was_seen, pass),
            None => self.enter(key),
        }
    }

    /// Under `conservative`, makes the bookings fit again after a delay or a loss. In the order of their starts,
    /// each that is lifted slides along its own nodes; those whose nodes are gone take what is then left.
    pub(super) fn repair(&mut self, cluster: &Cluster) {
        let mut homeless = Vec::new();
        let lifted = self
            .starts
            .iter()
            .filter(|&&(start, key)| start < FAR && !self.lists.jobs[key].is_entered);
        let mut lifted: Vec<_> = lifted.copied().collect();
        lifted.sort_by_key(|&(start, key)| (start, &self.lists.jobs[key].job.rank));
        for (start, key) in lifted {
            let job = &self.lists.jobs[key].job;
            let (Some(hold), from) = (job.hold(), start.max(cluster.now())) else { continue };
            let slid =
                self.future.hold_at(cluster, &job.request, from, &hold.sites).or_else(|| {
                    let nodes: Vec<_> = hold.nodes().collect();
                    self.future.earliest(cluster, &job.request, &nodes, from, FAR)
                });
            match slid {
                Some(hold) => self.replace(key, Standing::Booked(hold)),
                None => homeless.push(key),
            }
        }
        for key in homeless {
            let booking = self.search(key, cluster);
            self.replace(key, booking);
        }
    }

    /// Under `conservative`, lets the jobs of reservations that are still `waiting` go before the ordinary bookings, if
    /// that is sooner. Those then slide, which is the one way in which they move later while limits are kept.
    pub(super) fn put_reserved_first(&mut self, waiting: &[JobKey], pass: &mut Pass<'_>) {
        let ordinary = self.lists.lanes.iter().filter(|lane| lane.reservation.is_none());
        let ordinary: Vec<_> = ordinary.flat_map(|lane| lane.booked.values().copied()).collect();
        if ordinary.is_empty() {
            return;
        }
        for &key in &ordinary {
            self.lift(key);
        }
        for &key in waiting {
            if pass.is_stopped {
                break;
            }
            let booking = &self.lists.jobs[key].job.booking;
            if !matches!(booking, Some(Standing::Nowhere { retry }) if *retry > pass.cluster.now())
            {
                self.lift(key);
                let start = self.lists.jobs[key].job.hold().map_or(Time::MAX, |hold| hold.start);
                match self.improve(key, start, true, pass.cluster) {
                    Some(booking) => self.settle(key, booking, false, pass),
                    None => self.enter(key),
                }
            }
        }
        self.repair(pass.cluster);
        self.stop_at_unsettled(&ordinary, pass.cluster);
    }

    /// Adds a stop for each of these jobs whose booking is lifted or due.
    pub(super) fn stop_at_unsettled(&mut self, keys: &[JobKey], cluster: &Cluster) {
        for &key in keys {
            let filed = &self.lists.jobs[key];
            if !filed.is_entered || filed.job.hold().is_some_and(|hold| hold.start <= cluster.now())
            {
                self.stops.push(Reverse((filed.job.rank.clone(), Via::Itself, key)));
            }
        }
    }

    /// Takes the job's booking out of the nodes' future, if it is there or deferred.
    pub(super) fn lift(&mut self, key: JobKey) {
        self.recall(key);
        let filed = &mut self.lists.jobs[key];
        if std::mem::take(&mut filed.is_entered) {
            self.lists.lanes[filed.lane].fresh.retain(|fresh| *fresh != key);
            self.lists.lanes[filed.lane].depth -=
                u32::from(!matches!(filed.job.booking, Some(Standing::Nowhere { .. })));
            if let Some(hold) = filed.job.hold() {
                self.future.lift(&filed.job.request, hold);
            }
        }
    }

    pub(super) fn lift_all(&mut self) {
        let booked = self.lists.lanes.iter().flat_map(|lane| lane.booked.values().copied());
        for key in booked.collect::<Vec<_>>() {
            self.lift(key);
        }
        for lane in &mut self.lists.lanes {
            (lane.is_shallow, lane.shallow_walks) = (false, 0);
        }
    }

    /// Forgets a booking, and returns what it held.
    pub(super) fn unbook(&mut self, key: JobKey) -> Option<Hold> {
        self.lift(key);
        let filed = &mut self.lists.jobs[key];
        let booking = filed.job.booking.take()?;
        self.lists.lanes[filed.lane].booked.remove(&filed.job.rank);
        let Standing::Booked(hold) = booking else { return None };
        self.starts.remove(&(hold.start, key));
        Some(hold)
    }

    /// Offers the nodes of a booking that is gone to the jobs behind it. If it `was_seen` by them in this walk,
    /// their groups were shown less room than there is.
    pub(super) fn vacate(&mut self, hold: &Hold, was_seen: bool, cluster: &Cluster) {
        let is_conservative = self.rule == Rule::Conservative;
        for node in hold.nodes() {
            self.gain(node, was_seen && !is_conservative);
        }
        if is_conservative {
            self.keep_for_those_ahead(hold);
        }
        if !cluster.plan().is_empty() {
            self.gain_everywhere();
        }
    }

    /// The jobs ahead see the room of a conservative booking at the next release. If it was endless they see it at
    /// once, since those that it kept in the far future have no time at which they would wake.
    fn keep_for_those_ahead(&mut self, old: &Hold) {
        if old.start < FAR && old.is_endless() {
            self.news.freed.extend(old.nodes().map(|node| (node, Time::MAX)));
        } else {
            for node in old.nodes() {
                self.vacated.extend((self.vacated.last() != Some(&node)).then_some(node));
            }
        }
    }

    pub(super) fn enter(&mut self, key: JobKey) {
        let filed = &mut self.lists.jobs[key];
        if let (false, Some(booking)) = (filed.is_entered, &filed.job.booking) {
            filed.is_entered = true;
            let lane = &mut self.lists.lanes[filed.lane];
            lane.fresh.extend(lane.is_shallow.then_some(key));
            lane.depth += u32::from(!matches!(booking, Standing::Nowhere { .. }));
            if let Standing::Booked(hold) = booking {
                self.future.enter(&filed.job.request, hold);
            }
        }
    }

    /// Enters `booking` in place of a lifted one, if there is one, and returns what that held.
    fn swap(&mut self, key: JobKey, booking: Standing) -> Option<Hold> {
        if self.turns.is_some() && matches!(booking, Standing::Nowhere { .. }) {
            self.unbooked.push(key);
        }
        let filed = &mut self.lists.jobs[key];
        let old = match filed.job.booking.replace(booking) {
            Some(Standing::Booked(hold)) => Some(hold),
            Some(_) => None,
            None => {
                self.lists.lanes[filed.lane].booked.insert(filed.job.rank.clone(), key);
                None
            }
        };
        if let Some(old) = &old {
            self.starts.remove(&(old.start, key));
        }
        self.starts.extend(filed.job.hold().map(|hold| (hold.start, key)));
        self.enter(key);
        old
    }

    /// A swap that no job of this walk is shown.
    fn replace(&mut self, key: JobKey, booking: Standing) {
        let old = self.swap(key, booking);
        let new = self.lists.jobs[key].job.hold();
        if let Some(old) = old
            .filter(|old| new.is_none_or(|new| (new.start, &new.sites) != (old.start, &old.sites)))
        {
            self.keep_for_those_ahead(&old);
        }
    }

    /// Gives a job whose booking is lifted another, or starts it if that is due.
    pub(super) fn settle(
        &mut self,
        key: JobKey,
        booking: Standing,
        was_seen: bool,
        pass: &mut Pass<'_>,
    ) {
        let Waiting { request, rank, .. } = &self.lists.jobs[key].job;
        let proposal = match &booking {
            Standing::Booked(hold) if hold.start <= pass.cluster.now() => self
                .propose(request, rank, None, pass)
                .or_else(|| pass.cluster.try_propose_at(request, &hold.sites)),
            _ => None,
        };
        let old = if let Some(proposal) = proposal {
            let old = self.unbook(key);
            self.start(key, proposal, pass);
            old
        } else {
            self.swap(key, booking)
        };
        if let Some(old) = old {
            self.vacate(&old, was_seen, pass.cluster);
        }
    }

    /// Starts a job whose booking is due, unless jobs past their limits are in the way. Under `conservative` it
    /// keeps to its sites, since later jobs were booked around them.
    fn start_booked(&mut self, key: JobKey, was_seen: bool, pass: &mut Pass<'_>) {
        self.lift(key);
        let job = &self.lists.jobs[key].job;
        let as_booked =
            |pass: &Pass<'_>| pass.cluster.try_propose_at(&job.request, &job.hold()?.sites);
        let proposal = match self.rule {
            Rule::Conservative => {
                as_booked(pass).or_else(|| self.propose(&job.request, &job.rank, None, pass))
            }
            _ => self.propose(&job.request, &job.rank, None, pass).or_else(|| as_booked(pass)),
        };
        let Some(proposal) = proposal else {
            if job.request.may_preempt() || job.hold().is_none() {
                return self.enter(key);
            }
            // Opportunistic work may be on its nodes, and need never leave.
            let booking = self.search(key, pass.cluster);
            return self.settle(key, booking, was_seen, pass);
        };
        let is_as_booked = !self.future.books_whole_nodes
            && pass.cluster.job(job.request.job()).is_none()
            && job.hold().is_some_and(|hold| *hold.sites == *proposal.sites());
        let old = self.unbook(key);
        self.start(key, proposal, pass);
        if let Some(old) = old.filter(|_| !is_as_booked) {
            self.vacate(&old, was_seen, pass.cluster);
        }
    }

    /// The job's earliest booking on all its nodes.
    pub(super) fn search(&mut self, key: JobKey, cluster: &Cluster) -> Standing {
        let filed = &self.lists.jobs[key];
        let (request, nodes) = (&filed.job.request, &self.lists.lanes[filed.lane].nodes);
        let now = cluster.now();
        if let Some(hold) = self.future.earliest(cluster, request, nodes, now, FAR) {
            if hold.start <= now
                && !request.may_preempt()
                && cluster.try_propose_at(request, &hold.sites).is_none()
            {
                return Standing::Nowhere { retry: now };
            } else if hold.start.saturating_since(now) <= self.window {
                return Standing::Booked(hold);
            }
            let opens = hold.start.saturating_sub(self.window);
            self.window_opens = Some(self.window_opens.map_or(opens, |first| first.min(opens)));
            return Standing::BehindOthers;
        }
        // Only what fails even with no other work is not the doing of endless jobs.
        let idle = self.idle.get_or_insert_with(|| Future::idle(cluster));
        if idle.earliest(cluster, request, nodes, now, FAR).is_none() {
            let halfway = |end: Time| Time::from_millis(end.as_millis().midpoint(now.as_millis()));
            return Standing::Nowhere { retry: idle.gave_up_at().map_or(Time::MAX, halfway) };
        }
        match self.future.far(cluster, request, nodes) {
            Some(_) if self.window < Span::MAX => Standing::BehindOthers,
            Some(hold) => Standing::Booked(hold),
            None if request.reservation().is_some() => Standing::Nowhere { retry: now },
            None => Standing::BehindOthers,
        }
    }

    /// False if none of the nodes that have gained room can help a booking at `start`.
    fn may_improve(&self, key: JobKey, start: Time, cluster: &Cluster) -> bool {
        let filed = &self.lists.jobs[key];
        let (request, future) = (&filed.job.request, &self.future);
        let Some(gains) = self.lists.lanes[filed.lane].gained() else { return true };
        if start >= FAR {
            let is_own =
                |node| filed.job.hold().is_some_and(|hold| hold.sites_on(node).next().is_some());
            return gains.iter().any(|&node| {
                is_own(node)
                    || future.may_start_far(cluster, request, node)
                    || future.may_start(cluster, request, node, FAR)
            });
        }
        // On its own nodes, its booking looks like a lack of room from `start` on. An earlier run that overlaps
        // the booking needs the instant before it, so that is tested instead.
        let may_slide = |node| {
            filed.job.hold().is_some_and(|hold| hold.sites_on(node).next().is_some())
                && future.has_amounts_just_before(request, node, start)
        };
        gains.iter().any(|&node| may_slide(node) || future.may_start(cluster, request, node, start))
    }

    /// A booking before `start` for a job whose own is lifted. In the far future, one on other nodes will do.
    fn improve(
        &mut self,
        key: JobKey,
        start: Time,
        is_anywhere: bool,
        cluster: &Cluster,
    ) -> Option<Standing> {
        if start >= FAR {
            let booking = self.search(key, cluster);
            let is_same = matches!(&booking, Standing::Booked(hold) if Some(hold) == self.lists.jobs[key].job.hold());
            return (!is_same).then_some(booking);
        }
        let filed = &self.lists.jobs[key];
        let (request, lane) = (&filed.job.request, &self.lists.lanes[filed.lane]);
        let nodes =
            lane.gained().filter(|_| request.gang() == 1 && !is_anywhere).unwrap_or(&lane.nodes);
        self.future.earliest(cluster, request, nodes, cluster.now(), start).map(Standing::Booked)
    }
}
