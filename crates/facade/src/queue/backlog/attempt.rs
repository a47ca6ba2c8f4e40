//! Trying one job. Every policy starts, preempts and books through [`Backlog::attempt`], and nowhere else.

use opportunistic::{Class, NodeId};
use resource_types::Time;

use super::Backlog;
use crate::cluster::{Cluster, Occupancy, Proposal};
use crate::queue::bookings::{Backfill, Standing, Status, heeds_heads};
use crate::queue::counters::may_start;
use crate::queue::job::JobKey;
use crate::queue::pass::Pass;
use crate::queue::rules::{self, Hold};

/// How a job may come by room.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Means {
    /// It takes free room. Nobody is booked, and nor is it.
    FreeRoom,
    /// It takes room that the bookings leave, and is otherwise booked if the depth allows.
    Backfill,
    /// It takes room that pooled reservations hold, which move to room that no booking needs.
    MovingEarmarks,
    /// It preempts the guaranteed work that its rights cover.
    Preemption,
}

/// What has become of a job that was tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    /// It has left the backlog for the cluster, which may still have refused it.
    Started,
    /// It has left the backlog to be set aside, because a rule holds it back.
    Held,
    /// It has a standing, and so a place in the depth or a time for another search.
    Booked,
    /// It would take a tenant past a limit.
    WaitsForLimit,
    /// There is no room for it, and it has no booking.
    WaitsForRoom,
}

impl Backlog {
    #[inline]
    pub(super) fn attempt(&mut self, key: JobKey, means: Means, pass: &mut Pass<'_>) -> Outcome {
        if pass.lines.is_idle() {
            self.attempt_until(key, Time::MAX, means, pass)
        } else {
            self.attempt_beside_lines(key, means, pass)
        }
    }

    fn attempt_beside_lines(&mut self, key: JobKey, means: Means, pass: &mut Pass<'_>) -> Outcome {
        let id = self.lists[key].id();
        if pass.lines.place(id).is_none() {
            return self.attempt_until(key, Time::MAX, means, pass);
        }
        let outcome = self.attempt_until(key, pass.lines.allowance(id, pass.cluster), means, pass);
        if outcome == Outcome::Held {
            pass.lines.note_set_aside(id);
        } else {
            pass.lines.note_booking(id, self.node_booking(id));
            if outcome != Outcome::Started && self.is_unbookable(key) {
                pass.lines.unseat(id);
            }
        }
        // The jobs behind must heed the heads that this has made.
        pass.lines.settle(pass.cluster);
        outcome
    }

    /// Tries a job whose counters let it run until `allowance` if it starts now, and be booked only if that is for ever.
    fn attempt_until(
        &mut self,
        key: JobKey,
        allowance: Time,
        means: Means,
        pass: &mut Pass<'_>,
    ) -> Outcome {
        let (job, cluster) = (&self.lists[key], &*pass.cluster);
        let is_woken = means != Means::Preemption && self.wakeups.take_job(key);
        let status = self.bookings.get(key).map(|booked| booked.status);

        // 1. Rules and limits come before room. A job that has a turn is within its limits, and victims can make room under one.
        // A job that is booked for a time when its hold will have ended keeps its booking.
        let hold = if may_start(allowance, cluster.now(), job.request.time_limit()) {
            rules::check(&job.request, cluster.now(), cluster)
        } else {
            Some(Hold::InLine)
        };
        let keeps_booking = |hold: &Hold| {
            let from = if *hold == Hold::InLine { Some(Time::MIN) } else { hold.until() };
            self.bookings
                .occupancy(key)
                .zip(from)
                .is_some_and(|(booked, from)| booked.start >= from)
        };
        if let Some(hold) = hold.filter(|hold| !keeps_booking(hold)) {
            return self.set_aside(key, hold, pass);
        } else if means != Means::Preemption {
            let (has_turn, is_open) = (job.rank.turn().is_some(), job.request.is_open());
            if (!has_turn && self.is_over_limit(key, cluster))
                || (is_open && !self.narrow(key, cluster) && !has_turn)
            {
                return Outcome::WaitsForLimit;
            }
        }

        // 2. A booking that the job has is checked, moved up, deferred or given up.
        let mut usable = if is_woken { Usable::Any } else { Usable::Gained };
        let mut found = None;
        if means == Means::Backfill && status.is_some() {
            found = self.review_booking(key, &mut usable, cluster);
        }

        // 3. The job starts if it can.
        let mut proposal = match means {
            _ if hold.is_some() => None,
            Means::FreeRoom => cluster.try_propose(self.lists[key].wanted(), pass.placement),
            Means::Backfill => self.propose(key, found.as_ref(), usable, pass),
            Means::MovingEarmarks => self.move_earmarks_for(key, pass.cluster),
            Means::Preemption => self.find_victims(key, pass),
        };

        if proposal.is_none()
            && pass.preemption.is_some()
            && means == Means::Backfill
            && hold.is_none()
            && let Some(proposal) = self.find_site_victims(key, pass)
            && pass.cluster.node_limit_passed(proposal.request(), proposal.sites()).is_none()
        {
            self.preempt_at_site(key, proposal, pass);
            return Outcome::Started;
        }

        // 4. Otherwise it gets the earliest booking, if the depth allows. That may still turn out to be for now.
        if proposal.is_none()
            && means == Means::Backfill
            && self.needs_booking(key, found.as_ref(), pass.cluster)
            && (allowance == Time::MAX || status.is_some())
        {
            found = self.search(key, pass.cluster);
            proposal =
                self.propose(key, found.as_ref(), Usable::Any, pass).filter(|_| hold.is_none());
        }

        if proposal.is_none()
            && means == Means::Backfill
            && let Some(standing) = self.make_way_for(key, found.as_ref(), pass.cluster)
        {
            found = Some(standing);
            proposal =
                self.propose(key, found.as_ref(), Usable::Any, pass).filter(|_| hold.is_none());
        }

        // The jobs behind have been shown a booking that was not lifted as being in their way.
        let was_shown = status.is_some_and(|status| status != Status::Lifted);
        let outcome = match proposal {
            Some(proposal) => self.start(key, proposal, means, was_shown, pass),
            None if means == Means::Backfill => self.book(key, found, was_shown, pass.cluster),
            None => Outcome::WaitsForRoom,
        };
        match hold {
            Some(hold) if self.bookings.occupancy(key).is_none() => self.set_aside(key, hold, pass),
            _ => outcome,
        }
    }

    /// The earliest booking for a listed job, beside the firm ones of others.
    pub(super) fn search(&mut self, key: JobKey, cluster: &Cluster) -> Option<Standing> {
        self.bookings.set_status(key, Status::Lifted);
        self.lists.lane_of(key)?;
        Some(self.bookings.search(self.lists[key].wanted(), self.lists.nodes_of(key), cluster))
    }

    /// Whether the job cannot be booked even on idle nodes. Among tenants, its group remembers that.
    fn is_unbookable(&self, key: JobKey) -> bool {
        let from = self.lists.group_of(key).and_then(|group| self.bookings.unbookable_from(group));
        self.bookings.get(key).map_or(
            from.is_some_and(|limit| limit <= self.lists[key].request.time_limit()),
            |own| !own.standing.holds_up_others(),
        )
    }

    fn set_aside(&mut self, key: JobKey, hold: Hold, pass: &mut Pass<'_>) -> Outcome {
        pass.held.push((self.remove(key), hold));
        Outcome::Held
    }

    #[inline]
    pub(super) fn is_over_limit(&self, key: JobKey, cluster: &Cluster) -> bool {
        self.bookings.limits().overdraft(&self.lists[key], key, cluster).is_some()
    }

    /// The time by which a job must end so as to delay no head of its tenants. Only with `Time::MAX` may it be booked on nodes.
    #[inline]
    pub(super) fn claims_allow(&self, key: JobKey, cluster: &Cluster) -> Time {
        let (job, limits) = (&self.lists[key], self.bookings.limits());
        match job.account.filter(|_| !limits.heads().is_empty() && heeds_heads(job)) {
            Some(user) => limits.claims_allow(Some(key), cluster.limit_charges(user, &job.request)),
            None => Time::MAX,
        }
    }

    /// Returns a standing that should take the place of the job's own.
    fn review_booking(
        &mut self,
        key: JobKey,
        usable: &mut Usable,
        cluster: &Cluster,
    ) -> Option<Standing> {
        let (job, lane, lanes) =
            (self.bookings.get(key)?, self.lists.lane_of(key)?, self.lists.lanes());
        if job.status == Status::Firm || self.bookings.may_book_job(key, &self.lists) {
            // A deferred booking may be far from the earliest by now.
            let gained = self
                .walk
                .gained(lane)
                .filter(|_| *usable == Usable::Gained && job.status != Status::Deferred);
            return self.bookings.review(key, gained, &self.lists, cluster);
        } else if job.status == Status::Deferred {
            return None;
        }
        *usable = Usable::Any;
        if job.standing.holds_up_others() && self.bookings.defers_in(lane, lanes) {
            // Another walk makes a deferred booking again as soon as it is due.
            if job.standing.occupancy().is_some_and(|booked| booked.start <= cluster.now()) {
                self.wakeups.wake_lane(lane);
            }
            self.bookings.defer(key, 0);
        } else if let Some(Standing::Booked(old)) = self.bookings.remove(key) {
            self.vacate(&old, false, cluster);
        }
        None
    }

    /// Where the job can start now. With a standing, its own or one that has just been `found`, it starts only when that is due.
    fn propose(
        &mut self,
        key: JobKey,
        found: Option<&Standing>,
        usable: Usable,
        pass: &mut Pass<'_>,
    ) -> Option<Proposal> {
        let now = pass.cluster.now();
        let own = self
            .bookings
            .get(key)
            .filter(|own| own.status != Status::Deferred)
            .map(|own| &own.standing);
        let usable = match found.or(own) {
            None => usable,
            Some(Standing::Booked(booked)) if booked.start <= now => Usable::Any,
            // At the very limits of amounts and times, a job can start that cannot be booked.
            Some(Standing::Unbookable { retry }) if found.is_none() && *retry > now => Usable::Any,
            Some(_) => return None,
        };
        if own.is_some() {
            self.bookings.set_status(key, Status::Lifted);
        }
        let (job, cluster) = (&self.lists[key], &*pass.cluster);
        let due = found
            .map_or(self.bookings.occupancy(key), Standing::occupancy)
            .filter(|booked| booked.start <= now);
        let as_booked = || cluster.try_propose_at(&job.request.choose(due?.chosen), &due?.sites);
        let mut anywhere = || {
            let usable = if usable == Usable::Any { None } else { self.usable_nodes(key) };
            self.offers(cluster).propose(job.wanted(), &job.rank, usable, pass.placement)
        };
        // Under `conservative` a job keeps to its own sites, since later jobs were booked around them.
        if self.bookings.backfill() == Backfill::Conservative && found.is_none() {
            as_booked().or_else(anywhere)
        } else {
            anywhere().or_else(as_booked)
        }
    }

    /// The only nodes that can let a job start which has been tried before, or `None` if any can.
    fn usable_nodes(&self, key: JobKey) -> Option<&[NodeId]> {
        let group = self.lists.group_of(key)?;
        let is_woken = self.lists[key].rank.awaits_turn() && self.wakeups.has_group(group);
        self.walk.usable(self.lists.group(group).lane()).filter(|_| !is_woken)
    }

    /// Whether a job that has not started must search for a booking. An arrival is listed first.
    fn needs_booking(&mut self, key: JobKey, found: Option<&Standing>, cluster: &Cluster) -> bool {
        if let Some(standing) = found.or(self.bookings.get(key).map(|own| &own.standing)) {
            // A job waits for those past their limits, but opportunistic work that it may not preempt need never leave.
            let is_due = standing.occupancy().is_some_and(|booked| booked.start <= cluster.now());
            let is_lifted = self.bookings.get(key).is_none_or(|own| own.status == Status::Lifted);
            return is_due && is_lifted && !self.lists[key].request.may_preempt();
        }
        let group = self.lists.group_of(key).unwrap_or_else(|| self.list(key, cluster));
        let job = &self.lists[key];
        let unbookable =
            job.rank.awaits_turn().then(|| self.bookings.unbookable_from(group)).flatten();
        unbookable.is_none_or(|limit| job.request.time_limit() < limit)
            && !job.starts_only
            && self.claims_allow(key, cluster) == Time::MAX
            && self.bookings.may_book_job(key, &self.lists)
    }

    fn start(
        &mut self,
        key: JobKey,
        proposal: Proposal,
        means: Means,
        was_shown: bool,
        pass: &mut Pass<'_>,
    ) -> Outcome {
        if let Some(limit) = pass.cluster.node_limit_passed(proposal.request(), proposal.sites()) {
            return self.set_aside(key, Hold::Counter(limit), pass);
        } else if means == Means::Preemption {
            self.preempt_for(key, proposal, pass);
            return Outcome::Started;
        } else if means == Means::MovingEarmarks {
            // No walk is under way, so the next one offers the job's booking to the others.
            self.cancel_booking(key);
        }
        let old = self.bookings.remove(key).and_then(Standing::into_occupancy);
        let is_as_booked = old
            .as_ref()
            .is_some_and(|old| self.bookings.is_used_up_by(old, &proposal, pass.cluster.now()));
        let job = self.take_out(key);
        let is_placed = pass.commit(&job, proposal);
        if is_placed && means == Means::Backfill {
            self.bookings.note_start(job.id(), pass.cluster);
            // Bookings in the far future may have counted on its end.
            self.wakeups.news().may_break_bookings |= job.request.is_permanent();
        }
        if is_placed && self.claimants.is_some() {
            self.note_tentative(job);
        } else if let Some(borrowers) = pass.borrowers
            && is_placed
            && self.class == Class::Opportunistic
        {
            borrowers.push(job);
        }
        if let Some(old) = old.filter(|_| !(is_placed && is_as_booked)) {
            self.vacate(&old, was_shown, pass.cluster);
        }
        Outcome::Started
    }

    /// Gives a job that has not started the standing that was `found`, or has it keep its own.
    fn book(
        &mut self,
        key: JobKey,
        found: Option<Standing>,
        was_shown: bool,
        cluster: &Cluster,
    ) -> Outcome {
        match found {
            Some(Standing::Unbookable { retry }) if self.turns.is_some() => {
                self.note_unbookable(key, retry, was_shown, cluster);
            }
            Some(standing) => {
                if self.lists[key].rank.awaits_turn() {
                    self.give_next_turn(key, cluster);
                }
                let old = self.bookings.remove(key);
                self.bookings.insert(key, standing, Status::Firm, &self.lists);
                if self.lists[key].request.is_open() {
                    self.charge_limits(key, cluster);
                }
                if let Some(Standing::Booked(old)) = old {
                    self.vacate(&old, was_shown, cluster);
                }
            }
            None if self.bookings.get(key).is_some_and(|own| own.status == Status::Lifted) => {
                self.bookings.set_status(key, Status::Firm);
            }
            None => {}
        }
        if self.bookings.get(key).is_some() {
            return Outcome::Booked;
        } else if self.lists[key].rank.turn().is_some() {
            self.wakeups.lose_turn(key);
        }
        Outcome::WaitsForRoom
    }

    /// Among tenants, a job that cannot be booked has no standing, and its group remembers that instead.
    fn note_unbookable(&mut self, key: JobKey, retry: Time, was_shown: bool, cluster: &Cluster) {
        if let Some(group) = self.lists.group_of(key).filter(|_| self.lists[key].rank.awaits_turn())
        {
            self.bookings.note_unbookable(group, self.lists[key].request.time_limit(), retry);
        } else if let Some(Standing::Booked(old)) = self.bookings.remove(key) {
            self.vacate(&old, was_shown, cluster);
        }
    }

    /// Offers the room of a booking that is gone to the jobs behind it. If it `was_shown` to them in this walk, their groups
    /// must look at its nodes again.
    fn vacate(&mut self, old: &Occupancy, was_shown: bool, cluster: &Cluster) {
        let is_conservative = self.bookings.backfill() == Backfill::Conservative;
        old.nodes()
            .for_each(|node| self.walk.gain(node, was_shown && !is_conservative, &self.lists));
        if is_conservative {
            self.wakeups.vacate(old);
            // A job ahead that is due, and finds its own sites still in use, can take this room at once.
            if let Some(lane) =
                self.bookings.due(cluster.now()).find_map(|key| self.lists.lane_of(key))
            {
                self.wakeups.wake_lane(lane);
            }
        }
        // Shapeless reservations count pooled amounts, so with any, a gain on one node is a gain on all.
        if cluster.keeps_amounts() {
            self.walk.gain_everywhere();
        } else if !cluster.plan().is_empty() {
            self.walk.gain_for_reservations(&self.lists);
        }
    }
}

/// Which of its nodes a job is tried on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Usable {
    Any,
    /// It has been tried before, so it needs a node that has gained room since.
    Gained,
}
