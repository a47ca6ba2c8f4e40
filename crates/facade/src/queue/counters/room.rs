//! What a counter leaves to one job, beside the running jobs, the seats and the claims that it must heed.
//!
//! What counters *allow* a job is the latest time by which it must end if it starts now: `Time::MIN` if it may not start, and `Time::MAX` if it
//! may run for ever, or have a seat.

use resource_types::{Span, Time};
use smallvec::SmallVec;

use super::{BookedSeat, Claim, CounterLines, Entry, Waiters};
use crate::cluster::{Cluster, Counter, FAR_FUTURE};
use crate::queue::rank::Rank;
use crate::queue::{Policy, Wait};
use crate::request::{CounterId, CounterKey, JobId, Request};

/// The allowance of a job that may run for as long as it likes, but may not have a seat.
const ANY_END: Time = Time::MAX.saturating_sub(Span::from_millis(1));

/// Whether a job with this time limit may start `now`, given its `allowance`.
#[inline]
pub(in crate::queue) fn may_start(allowance: Time, now: Time, limit: Span) -> bool {
    allowance >= ANY_END || now.saturating_add(limit) <= allowance
}

/// Whose view a [`Room`] is.
#[derive(Clone, Copy)]
pub(super) enum Viewer<'a> {
    Job(&'a Entry),
    /// A job that comes just behind this rank.
    Behind(&'a Rank),
    /// A job that comes behind all others.
    Last,
}

/// One counter as one job sees it.
#[derive(Clone, Copy)]
pub(super) struct Room<'a> {
    counter: &'a Counter,
    waiters: &'a Waiters,
    viewer: Viewer<'a>,
    policy: Option<Policy>,
}

impl<'a> Room<'a> {
    /// What the counter allows a job that charges `amount`.
    pub(super) fn allowance(self, amount: u64) -> Time {
        let claimed: u128 = self.waiters.claims.iter().map(|claim| u128::from(claim.amount)).sum();
        let most = self.counter.used + self.waiters.seated + claimed + u128::from(amount);
        if most <= self.counter.capacity() && (claimed == 0 || self.policy != Some(Policy::Fifo)) {
            return Time::MAX;
        }
        let too_tight = self.steps().filter(|&(_, left)| left < amount.into());
        too_tight.map(|(time, _)| time).min().unwrap_or(Time::MAX)
    }

    /// How much the job may hold now, which comes with `Time::MIN`, and from each later time at which others are due to take some.
    pub(super) fn steps(self) -> impl Iterator<Item = (Time, u128)> {
        let (starts, unbooked) = (self.booked().map(|seat| seat.booking.start), self.unbooked());
        let free = self.counter.capacity().saturating_sub(self.counter.used);
        // Under `greedy` a seat keeps nobody from starting. It only spares the backlog the rest of the line.
        let kept_from = if self.policy == Some(Policy::Greedy) { ANY_END } else { Time::MIN };
        let first_booked = starts.min().map(|start| (start, self.left_at(start)));
        [(Time::MIN, free), (kept_from, free.saturating_sub(unbooked))]
            .into_iter()
            .chain(first_booked)
            .chain(self.claims().map(move |claim| self.step_of(claim)))
    }

    /// Whether a job that is booked on nodes at `start` will find its `amount` then.
    pub(super) fn keeps_booking(self, amount: u64, start: Time) -> bool {
        let claims = self.claims().map(|claim| self.step_of(claim).1);
        claims.chain([self.left_at(start)]).all(|left| left >= amount.into())
    }

    /// When the running jobs and the seats will leave `amount`; `None` if permanent jobs never do.
    pub(super) fn earliest(self, amount: u64) -> Option<Time> {
        let booked = self.booked().map(|seat| (seat.end, u128::from(seat.amount)));
        let mut ends: SmallVec<[_; 4]> = booked.chain([(FAR_FUTURE, self.unbooked())]).collect();
        ends.sort_unstable();
        let wanted = self.counter.used
            + ends.iter().map(|&(_, seated)| seated).sum::<u128>()
            + u128::from(amount);
        let mut missing = wanted.saturating_sub(self.counter.capacity());
        let mut earliest = self.counter.future.frees(missing);
        for (end, amount) in ends {
            if earliest.is_some_and(|earliest| earliest <= end) {
                break;
            }
            missing = missing.saturating_sub(amount);
            earliest = self.counter.future.frees(missing).map(|time| time.max(end));
        }
        earliest
    }

    /// The seats with a booking that it must heed. Those that bind all heed only each other, since they were there before the rest.
    fn booked(self) -> impl Iterator<Item = &'a BookedSeat> {
        let is_heeded = move |(rank, seat): &(&Rank, &BookedSeat)| match self.viewer {
            Viewer::Job(own) if seat.booking.binds_all => own.rank != **rank,
            _ => seat.booking.binds_all || self.yields_to(rank),
        };
        self.waiters.booked.iter().filter(is_heeded).map(|(_, seat)| seat)
    }

    /// The amounts of the other seats that it must heed. They are counted from both ends, since most jobs are near one.
    fn unbooked(self) -> u128 {
        let (mut seats, mut ahead, mut behind) = (self.waiters.unbooked.iter(), 0, 0);
        loop {
            match seats.next() {
                Some((rank, &(_, amount))) if self.yields_to(rank) => ahead += u128::from(amount),
                _ => return ahead,
            }
            match seats.next_back() {
                Some((rank, &(_, amount))) if !self.yields_to(rank) => behind += u128::from(amount),
                _ => return self.waiters.seated_unbooked - behind,
            }
        }
    }

    fn claims(self) -> impl Iterator<Item = &'a Claim> {
        self.waiters.claims.iter().filter(move |claim| self.yields_to(&claim.rank))
    }

    fn yields_to(self, rank: &Rank) -> bool {
        match self.viewer {
            Viewer::Job(own) => *rank < own.rank && !own.booking.is_some_and(|own| own.binds_all),
            Viewer::Behind(last) => rank <= last,
            Viewer::Last => true,
        }
    }

    /// What a claim leaves from its start on. Under `fifo` nobody passes it.
    fn step_of(self, claim: &Claim) -> (Time, u128) {
        if self.policy == Some(Policy::Fifo) {
            (Time::MIN, 0)
        } else {
            (claim.start, self.left_at(claim.start).saturating_sub(claim.amount.into()))
        }
    }

    /// What the running jobs and the seats leave at `time`. Jobs with no limit all count as ending together, so for the far future it is what
    /// they leave while they run.
    fn left_at(self, time: Time) -> u128 {
        let (time, returns) =
            (time.min(FAR_FUTURE - Span::from_millis(1)), self.counter.future.returns());
        let running = if time + Span::from_millis(1) == FAR_FUTURE {
            returns.rev().take_while(|&(end, _)| end > time).map(|(_, amount)| amount).sum()
        } else {
            let returned = returns.take_while(|&(end, _)| end <= time).map(|(_, amount)| amount);
            self.counter.used - returned.sum::<u128>()
        };
        let booked =
            self.booked().filter(|seat| seat.end > time).map(|seat| u128::from(seat.amount));
        self.counter.capacity().saturating_sub(running + self.unbooked() + booked.sum::<u128>())
    }
}

impl CounterLines {
    /// What its counters allow a job. One that charges none may run for ever.
    pub(in crate::queue) fn allowance(&self, id: JobId, cluster: &Cluster) -> Time {
        self.entry(id)
            .and_then(|entry| self.tightest(entry, cluster))
            .map_or(Time::MAX, |(end, _)| end)
    }

    /// What a job waits for, if a counter keeps it from starting and it has no booking on nodes.
    pub(in crate::queue) fn explain(&self, id: JobId, cluster: &Cluster) -> Option<Wait> {
        let entry = self.entry(id).filter(|entry| entry.booking.is_none())?;
        let (allowance, id) = self.tightest(entry, cluster)?;
        let is_let_in = entry
            .line()
            .is_none_or(|line| self.counters[&line].backfillers.contains(&entry.request.job()));
        if is_let_in && may_start(allowance, cluster.now(), entry.request.time_limit()) {
            return None;
        }
        let (room, asked) = self
            .rooms(entry, cluster)
            .find(|&(other, ..)| other == id)
            .map(|(_, room, asked)| (room, asked))?;
        let free = room
            .counter
            .capacity()
            .saturating_sub(room.counter.used)
            .try_into()
            .unwrap_or(u64::MAX);
        let first_claim = room.claims().min_by_key(|claim| &claim.rank).map(|claim| claim.head);
        let first_seat = room
            .waiters
            .unbooked
            .first_key_value()
            .filter(|(rank, _)| room.yields_to(rank))
            .map(|(_, &(job, _))| job);
        let own = room.waiters.claims.iter().find(|claim| claim.rank == entry.rank);
        Some(Wait::Counter {
            counter: room.counter.name().into(),
            asked,
            free,
            behind: first_claim
                .or_else(|| room.booked().next().map(|seat| seat.job))
                .or(first_seat),
            from: own
                .map(|claim| claim.start)
                .filter(|&start| cluster.now() < start && start < FAR_FUTURE),
        })
    }

    /// The first job that is booked on nodes or on counters which a running job would delay if it also held its counters from `from` until `to`,
    /// and when that is due.
    pub(in crate::queue) fn first_delayed(
        &self,
        request: &Request,
        from: Time,
        to: Time,
        cluster: &Cluster,
    ) -> Option<(JobId, Time)> {
        let delayed = request.charges().filter(|(id, _)| self.counters.contains_key(id)).flat_map(
            |(id, amount)| {
                let room = self.room(id, Viewer::Last, cluster);
                let booked = room.booked().map(move |seat| {
                    (seat.job, (seat.booking.start, room.left_at(seat.booking.start)))
                });
                let all =
                    booked.chain(room.claims().map(move |claim| (claim.head, room.step_of(claim))));
                all.filter(move |&(_, (due, left))| {
                    (from..to.min(FAR_FUTURE)).contains(&due) && left < amount.into()
                })
            },
        );
        delayed.map(|(job, (due, _))| (job, due)).min_by_key(|&(job, due)| (due, job))
    }

    /// The counter that allows the job least, with that allowance, unless all let it run for ever.
    pub(super) fn tightest(&self, entry: &Entry, cluster: &Cluster) -> Option<(Time, CounterId)> {
        let each =
            self.rooms(entry, cluster).map(|(id, room, amount)| (room.allowance(amount), id));
        each.min().filter(|&(end, _)| end < Time::MAX)
    }

    /// Each of the job's counters as it sees that, with its amount.
    pub(super) fn rooms<'a>(
        &'a self,
        entry: &'a Entry,
        cluster: &'a Cluster,
    ) -> impl Iterator<Item = (CounterId, Room<'a>, u64)> {
        entry
            .request
            .charges()
            .map(|(id, amount)| (id, self.room(id, Viewer::Job(entry), cluster), amount))
    }

    pub(super) fn room<'a>(
        &'a self,
        id: CounterId,
        viewer: Viewer<'a>,
        cluster: &'a Cluster,
    ) -> Room<'a> {
        let counter = &cluster.counters()[CounterKey::Named(id)];
        Room { counter, waiters: &self.counters[&id], viewer, policy: self.policy }
    }
}
