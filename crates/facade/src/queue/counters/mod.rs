//! The waiting jobs that charge the caller's counters, such as licences and throttles.
//!
//! While its counters have room, a job waits in its backlog like any other. Once one holds it back, it leaves the backlog for that counter's
//! *line*, and so costs a pass nothing. The counter gives the room that comes free to its line in order, as *seats*: a job that has one is back in
//! its backlog, and keeps its amounts until it starts. A booking on nodes comes with a seat too. The first job in a line is its *head*, and has a
//! *claim* on each counter that it charges, from the time when they will all admit it. Room that would lie idle until a claim or a booking
//! is lent to jobs that end before.

mod room;
mod rounds;
mod settle;

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use resource_types::{Span, Time};

pub(super) use self::room::may_start;
use self::rounds::Rounds;
pub(super) use self::settle::Move;
use super::Policy;
use super::job::WaitingJob;
use super::rank::Rank;
use crate::cluster::FAR_FUTURE;
use crate::journal::Mark;
use crate::request::{CounterId, JobId, Request};
use crate::treap::{Summary, Treap};

#[derive(Debug, Clone, Default)]
pub(super) struct CounterLines {
    /// `None` in a queue that has no lines, and passes over the jobs that counters hold back.
    policy: Option<Policy>,
    jobs: HashMap<JobId, Entry>,
    /// Only the counters that waiting jobs charge.
    counters: HashMap<CounterId, Waiters>,
    /// The jobs that are booked on nodes.
    booked: BTreeSet<JobId>,
    /// The counters that must be [settled](Self::settle) again.
    stale: BTreeSet<CounterId>,
    /// The counters that are stale after a time, because a job will then be too long to borrow.
    expiries: BTreeSet<(Time, CounterId)>,
    /// What the queue has yet to do about the changes here. It cannot move a job while it serves a backlog.
    moves: BTreeMap<JobId, Move>,
    /// How far the changes to the cluster's counters have been taken in.
    mark: Mark,
}

#[derive(Debug, Clone)]
struct Entry {
    request: Request,
    /// Its turn is not the job's among the tenants, but its [round](rounds) in line.
    rank: Rank,
    place: Place,
    booking: Option<NodeBooking>,
}

/// Where a job stands with its counters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub(super) enum Place {
    /// No counter has held it back. It has a seat only while it is booked on nodes.
    Free,
    /// It is in the line of this counter.
    InLine(CounterId),
    /// It has been in a line, and has a seat.
    Seated,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct NodeBooking {
    pub(super) start: Time,
    /// Whether even the jobs ahead must heed it, as they must under `conservative` and among tenants.
    pub(super) binds_all: bool,
}

/// The waiting jobs that charge one counter.
#[derive(Debug, Clone, Default)]
struct Waiters {
    jobs: usize,
    /// Those that have no seat and are in no line, by amount.
    free: BTreeSet<(u64, JobId)>,
    line: Treap<(Rank, JobId), Least>,
    rounds: Rounds,
    /// The seats of the jobs that are booked on nodes.
    booked: BTreeMap<Rank, BookedSeat>,
    /// The other seats, each with its amount.
    unbooked: BTreeMap<Rank, (JobId, u64)>,
    /// The amounts of all the seats, and of the latter.
    seated: u128,
    seated_unbooked: u128,
    /// Its capacity when it was last settled.
    capacity: u128,
    /// The jobs in the line that are in their backlogs all the same, since they could borrow room.
    backfillers: Vec<JobId>,
    head: Option<JobId>,
    /// The claims of its own head, and of other counters' heads that charge it.
    claims: Vec<Claim>,
    /// The other counters whose lines have a job that depends on this one's room.
    watchers: Vec<CounterId>,
    expiry: Option<Time>,
    /// What running jobs held of it when it was last settled, if some of that was lent by jobs that are booked on nodes.
    lent_at: Option<u128>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct BookedSeat {
    job: JobId,
    amount: u64,
    booking: NodeBooking,
    /// The far future if the job has no limit.
    end: Time,
}

#[derive(Debug, Clone, PartialEq)]
struct Claim {
    head: JobId,
    rank: Rank,
    start: Time,
    amount: u64,
}

/// The least amount and the shortest limit among some jobs.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Least {
    amount: u64,
    limit: Span,
}

impl Summary for Least {
    fn absorb(&mut self, other: &Self) {
        (self.amount, self.limit) = (self.amount.min(other.amount), self.limit.min(other.limit));
    }

    fn covers(&self, other: &Self) -> bool {
        self.amount <= other.amount && self.limit <= other.limit
    }
}

impl Entry {
    fn has_seat(&self) -> bool {
        self.place == Place::Seated || self.booking.is_some()
    }

    fn line(&self) -> Option<CounterId> {
        if let Place::InLine(counter) = self.place { Some(counter) } else { None }
    }
}

impl CounterLines {
    pub(super) fn new(policy: Policy) -> Self {
        Self { policy: Some(policy), ..Self::default() }
    }

    /// Whether there is nothing to settle.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.counters.is_empty() && self.moves.is_empty()
    }

    #[inline]
    pub(super) fn place(&self, id: JobId) -> Option<Place> {
        self.entry(id).map(|entry| entry.place)
    }

    /// Takes in a job if it charges counters, in place of any that has its id. That one's booking and round stay.
    #[inline]
    pub(super) fn enter(&mut self, job: &WaitingJob, place: Place) {
        if !job.request.named_charges().is_empty() && self.policy.is_some() {
            self.enter_charging(job, place);
        }
    }

    fn enter_charging(&mut self, job: &WaitingJob, place: Place) {
        let (booking, round) =
            self.leave(job.id()).map_or((None, None), |old| (old.booking, old.rank.turn()));
        let rank = job.rank.clone().with_turn(round);
        self.index(Entry { request: job.request.clone(), rank, place, booking });
    }

    /// Forgets a job, if it is here.
    #[inline]
    pub(super) fn forget(&mut self, id: JobId) {
        if !self.jobs.is_empty() && self.leave(id).is_some() {
            self.moves.remove(&id);
        }
    }

    /// Puts a job that has been taken out of its backlog in a line. Settling finds the right one.
    pub(super) fn note_set_aside(&mut self, id: JobId) {
        let Some(entry) = self.entry(id) else { return };
        let place = match (entry.place, entry.request.charges().next()) {
            (Place::InLine(_), _) | (_, None) => entry.place,
            (_, Some((first, _))) => Place::InLine(first),
        };
        self.set_place(id, place);
        self.moves.remove(&id);
    }

    /// Takes the seat of a job that something else holds back, so that its amounts do not lie idle meanwhile.
    pub(super) fn unseat(&mut self, id: JobId) {
        if self
            .entry(id)
            .is_some_and(|entry| entry.place == Place::Seated && entry.booking.is_none())
        {
            self.set_place(id, Place::Free);
        }
    }

    /// Takes in the booking on nodes that a job now has, if it has one.
    pub(super) fn note_booking(&mut self, id: JobId, booking: Option<NodeBooking>) {
        if self.entry(id).is_some_and(|entry| entry.booking != booking)
            && let Some(entry) = self.leave(id)
        {
            let place = if entry.place == Place::Free { Place::Free } else { Place::Seated };
            self.index(Entry { place, booking, ..entry });
            self.moves.remove(&id);
        }
    }

    /// The jobs in line that could borrow room, in order.
    pub(super) fn backfillers(&self) -> Vec<JobId> {
        let mut jobs: Vec<_> =
            self.counters.values().flat_map(|waiters| &waiters.backfillers).copied().collect();
        jobs.sort_unstable_by_key(|id| &self.jobs[id].rank);
        jobs
    }

    /// The jobs that have a seat, and no booking on nodes.
    pub(super) fn seated(&self) -> impl Iterator<Item = JobId> {
        self.counters.values().flat_map(|waiters| waiters.unbooked.values().map(|&(id, _)| id))
    }

    pub(super) fn booked(&self) -> impl Iterator<Item = JobId> {
        self.booked.iter().copied()
    }

    /// Gives every job another rank.
    pub(super) fn rank_again(&mut self, rank_of: impl Fn(JobId) -> Option<Rank>) {
        for (&id, entry) in &mut self.jobs {
            if let Some(rank) = rank_of(id) {
                entry.rank = rank.with_turn(entry.rank.turn());
            }
        }
        for (&counter, waiters) in &mut self.counters {
            waiters.line.change_keys(|(rank, id)| rank.clone_from(&self.jobs[id].rank));
            let rank = |id: JobId| self.jobs[&id].rank.clone();
            waiters.booked = waiters.booked.values().map(|&seat| (rank(seat.job), seat)).collect();
            waiters.unbooked =
                waiters.unbooked.values().map(|&seat| (rank(seat.0), seat)).collect();
            waiters
                .claims
                .iter_mut()
                .for_each(|claim| claim.rank.clone_from(&self.jobs[&claim.head].rank));
            self.stale.insert(counter);
        }
    }

    /// The counters that booked jobs have lent some of, each with what running jobs held then.
    #[cfg(feature = "serde")]
    pub(super) fn lent(&self) -> Vec<(CounterId, u64)> {
        let lent = self
            .counters
            .iter()
            .filter_map(|(&id, waiters)| Some((id, waiters.lent_at?.try_into().ok()?)));
        lent.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Undoes [`Self::lent`], and notes which of the jobs in line are in their backlogs.
    #[cfg(feature = "serde")]
    pub(super) fn restore(
        &mut self,
        lent: &[(CounterId, u64)],
        is_in_backlog: impl Fn(JobId) -> bool,
    ) {
        for (id, waiters) in &mut self.counters {
            waiters.backfillers = waiters
                .line
                .iter()
                .map(|(&(_, job), _)| job)
                .filter(|&job| is_in_backlog(job))
                .collect();
            waiters.lent_at =
                lent.binary_search_by_key(id, |&(id, _)| id).ok().map(|at| lent[at].1.into());
        }
    }

    /// Panics unless each job is in the indexes of its place, and in its backlog just if it is in no line or may borrow.
    pub(super) fn check_invariants(&self, is_in_backlog: impl Fn(JobId) -> bool) {
        let mut rest = self.clone();
        for (&id, entry) in &self.jobs {
            let is_let_in = match entry.place {
                Place::InLine(counter) => self.counters[&counter].backfillers.contains(&id),
                Place::Free | Place::Seated => true,
            };
            assert_eq!(is_in_backlog(id), is_let_in, "job {id}");
            rest.leave(id);
        }
        for waiters in rest.counters.values() {
            assert_eq!((waiters.jobs, waiters.seated, waiters.head), (0, 0, None));
            assert!(
                waiters.free.is_empty()
                    && waiters.booked.len() + waiters.unbooked.len() == 0
                    && waiters.line.first().is_none()
            );
            assert!(waiters.claims.is_empty() && waiters.backfillers.is_empty());
        }
        assert!(rest.booked.is_empty());
    }

    #[inline]
    fn entry(&self, id: JobId) -> Option<&Entry> {
        if self.jobs.is_empty() { None } else { self.jobs.get(&id) }
    }

    fn waiters(&mut self, counter: CounterId) -> &mut Waiters {
        self.counters.entry(counter).or_default()
    }

    /// Notes that a counter has more or less room, which concerns its own jobs and the lines that watch it.
    fn touch(&mut self, counter: CounterId) {
        if let Some(waiters) = self.counters.get_mut(&counter) {
            self.stale.extend(waiters.watchers.drain(..).chain([counter]));
        }
    }

    fn index(&mut self, entry: Entry) {
        let (id, limit) = (entry.request.job(), entry.request.time_limit());
        self.booked.extend(entry.booking.map(|_| id));
        for (counter, amount) in entry.request.charges() {
            let waiters = self.waiters(counter);
            waiters.jobs += 1;
            match (entry.booking, entry.place) {
                (Some(booking), _) => {
                    let end = booking.start.saturating_add(limit).min(FAR_FUTURE);
                    waiters
                        .booked
                        .insert(entry.rank.clone(), BookedSeat { job: id, amount, booking, end });
                }
                (None, Place::Seated) => {
                    waiters.unbooked.insert(entry.rank.clone(), (id, amount));
                    waiters.seated_unbooked += u128::from(amount);
                }
                (None, Place::InLine(line)) if line == counter => {
                    waiters.line.insert((entry.rank.clone(), id), Least { amount, limit });
                    waiters.rounds.add(&entry);
                }
                (None, Place::InLine(_)) => {}
                (None, Place::Free) => drop(waiters.free.insert((amount, id))),
            }
            if entry.has_seat() {
                waiters.seated += u128::from(amount);
                self.touch(counter);
            }
            self.stale.insert(counter);
        }
        self.jobs.insert(id, entry);
    }

    /// Moves a job, which loses any booking.
    fn set_place(&mut self, id: JobId, place: Place) {
        if let Some(entry) = self.leave(id) {
            self.index(Entry { place, booking: None, ..entry });
        }
    }

    fn leave(&mut self, id: JobId) -> Option<Entry> {
        if let Place::InLine(counter) = self.jobs.get(&id)?.place {
            self.waiters(counter).backfillers.retain(|&other| other != id);
            if self.waiters(counter).head == Some(id) {
                self.set_head(counter, None);
            }
        }
        let entry = self.jobs.remove(&id)?;
        self.booked.remove(&id);
        for (counter, amount) in entry.request.charges() {
            let waiters = self.waiters(counter);
            waiters.jobs -= 1;
            if entry.has_seat() {
                if waiters.booked.remove(&entry.rank).is_none() {
                    waiters.unbooked.remove(&entry.rank);
                    waiters.seated_unbooked -= u128::from(amount);
                }
                waiters.seated -= u128::from(amount);
                self.touch(counter);
            } else if entry.line() == Some(counter) {
                waiters.line.remove(&(entry.rank.clone(), id));
                waiters.rounds.remove(&entry);
            } else {
                waiters.free.remove(&(amount, id));
            }
            self.stale.insert(counter);
        }
        Some(entry)
    }

    /// Gives a counter another head, with the start of its claims, or none.
    fn set_head(&mut self, counter: CounterId, new: Option<(JobId, Time)>) {
        let waiters = self.waiters(counter);
        let old = waiters.claims.iter().find(|claim| Some(claim.head) == waiters.head);
        let old = old.map(|claim| (claim.head, claim.start));
        if old == new {
            return;
        }
        waiters.head = new.map(|(head, _)| head);
        let changes =
            [old.map(|(head, _)| (head, None)), new.map(|(head, start)| (head, Some(start)))];
        for (head, start) in changes.into_iter().flatten() {
            let Entry { request, rank, .. } = self.jobs[&head].clone();
            for (charged, amount) in request.charges() {
                let claims = &mut self.waiters(charged).claims;
                claims.retain(|claim| claim.head != head);
                claims.extend(start.map(|start| Claim { head, rank: rank.clone(), start, amount }));
                self.touch(charged);
            }
        }
    }
}
