//! The waiting jobs of one class, and the one loop that serves them.
//!
//! A backlog only joins its parts. [`attempt`] tries one job, and the other files here say which job is tried next.

mod alternatives;
mod attempt;
mod changes;
mod earmarks;
mod heads;
mod lapse;
mod preempt;
#[cfg(feature = "serde")]
mod restore;
mod site;
mod take_turns;
mod tenants;
mod walk_through;

use hashbrown::HashMap;
use opportunistic::Class;
use resource_types::{Span, Time};

use super::bookings::{Backfill, Bookings};
use super::claimants::Claimants;
use super::counters::NodeBooking;
use super::job::{JobKey, WaitingJob};
use super::lists::{GroupId, WaitLists};
use super::offers::Offers;
use super::turns::Turns;
use super::wakeups::{Change, Wakeups};
use super::walk::Walk;
use crate::cluster::{Cluster, Occupancy};
use crate::request::JobId;

/// How often bookings that slide are moved on, if nothing else calls for a pass.
const SLIDING_STEP: Span = Span::from_mins(1);

#[derive(Debug, Clone)]
pub(super) struct Backlog {
    class: Class,
    /// Whether nobody passes a job that does not fit.
    is_fifo: bool,
    lists: WaitLists,
    bookings: Bookings,
    wakeups: Wakeups,
    walk: Walk,
    /// `None` unless the cluster has tenants.
    turns: Option<Box<Turns>>,
    /// `None` unless those preempt.
    claimants: Option<Box<Claimants>>,
    /// While tenants preempt, the jobs that this pass has placed, which it may still take back. One that it has taken back,
    /// and not placed again, is `None`. Each comes with whether that has happened to it.
    tentative: HashMap<JobId, (Option<WaitingJob>, bool)>,
}

impl Backlog {
    pub(super) fn new(class: Class, backfill: Backfill) -> Self {
        Self {
            class,
            is_fifo: false,
            lists: WaitLists::default(),
            bookings: Bookings::new(class, backfill),
            wakeups: Wakeups::default(),
            walk: Walk::default(),
            turns: None,
            claimants: None,
            tentative: HashMap::new(),
        }
    }

    /// A backlog that starts jobs from the front until one does not fit.
    pub(super) fn fifo(class: Class) -> Self {
        Self { is_fifo: true, ..Self::new(class, Backfill::None) }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.lists.len()
    }

    #[inline]
    pub(super) fn lists(&self) -> &WaitLists {
        &self.lists
    }

    #[inline]
    pub(super) fn bookings(&self) -> &Bookings {
        &self.bookings
    }

    #[cfg(feature = "sim")]
    pub(super) fn bookings_mut(&mut self) -> &mut Bookings {
        &mut self.bookings
    }

    /// `None` unless the turns are those of the cluster's tenants.
    pub(super) fn turns(&self, cluster: &Cluster) -> Option<&Turns> {
        self.turns.as_deref().filter(|turns| turns.is_for(cluster))
    }

    #[inline]
    pub(super) fn get(&self, id: JobId) -> Option<&WaitingJob> {
        if self.len() == 0 { None } else { self.lists.key(id).map(|key| &self.lists[key]) }
    }

    /// Adds a job, which no pass has seen, as an arrival.
    #[inline]
    pub(super) fn push(&mut self, job: WaitingJob) {
        self.lists.add(job);
    }

    /// The booking of a job, as its counters must know it.
    pub(super) fn node_booking(&self, id: JobId) -> Option<NodeBooking> {
        let key = self.lists.key(id)?;
        let binds_all = self.bookings.backfill() == Backfill::Conservative
            || self.lists[key].rank.turn().is_some();
        Some(NodeBooking { start: self.bookings.occupancy(key)?.start, binds_all })
    }

    /// Whether a job is here, and has to wait for more than room: for a limit of its tenants, or for its reservation.
    pub(super) fn is_stalled(&self, id: JobId, cluster: &Cluster) -> bool {
        self.lists.key(id).is_some_and(|key| {
            let job = &self.lists[key];
            (job.rank.turn().is_none() && self.is_over_limit(key, cluster))
                || cluster.awaits_own_reservation(&job.request)
        })
    }

    /// Has the next walk try a listed job on all its nodes.
    pub(super) fn wake(&mut self, id: JobId) {
        if let Some(key) = self.lists.key(id).filter(|&key| self.lists.lane_of(key).is_some()) {
            self.wakeups.wake_job(key);
        }
    }

    /// Takes a job out between walks. The next one offers its booking to the others.
    pub(super) fn remove(&mut self, key: JobKey) -> WaitingJob {
        self.cancel_booking(key);
        self.take_out(key)
    }

    /// The next time at which a job may start although nothing else changes, reservations aside.
    #[inline]
    pub(super) fn next_wake(&self, cluster: &Cluster) -> Option<Time> {
        if !self.lists.has_listed() {
            return None;
        }
        let now = cluster.now();
        let mut wake = earlier(self.bookings.next_start(now), self.bookings.next_retry(now));
        // A booking that waits for jobs past their limits slides along with the present. As each further job reaches its
        // limit, its room counts as free for that booking, which may leave other room to the jobs behind. So may running
        // into another booking or a reservation, since one of the bookings then moves elsewhere.
        if self.bookings.first_start().is_some_and(|start| start <= now) && self.len() > 1 {
            let may_collide = self.bookings.keys().nth(1).is_some() || !cluster.plan().is_empty();
            let step = now.checked_add(SLIDING_STEP).filter(|_| may_collide);
            wake = earlier(wake, earlier(step, cluster.next_limit()));
        }
        wake = earlier(wake, self.lists.next_lapse().filter(|&lapse| lapse > now));
        let search =
            self.claimants.as_ref().and_then(|claimants| claimants.next_retry(&self.lists));
        earlier(wake, search.filter(|&search| search > now))
    }

    /// Panics unless each part is consistent in itself and with the wait lists.
    pub(super) fn check_invariants(&self) {
        self.lists.check_invariants();
        self.bookings.check_invariants(&self.lists);
        self.bookings
            .limits()
            .check_invariants(self.turns.iter().flat_map(|turns| turns.with_turns()));
        self.wakeups.check_invariants(&self.lists);
        self.walk.check_invariants();
        if let Some(turns) = &self.turns {
            turns.check_invariants(&self.lists);
            if let Some(jobs) = &self.claimants {
                jobs.check_invariants(&self.lists, |user| turns.tenant_of(user));
            }
        }
        assert!(
            self.bookings
                .limits()
                .heads()
                .keys()
                .all(|key| self.lists[key].limit_turn.is_some()
                    && self.lists[key].rank.awaits_turn())
        );
        assert!(self.tentative.is_empty());
    }

    /// Takes in what has happened on the cluster since the last call.
    #[inline]
    fn follow_cluster(&mut self, cluster: &Cluster) {
        let backfill = self.bookings.backfill();
        match self.wakeups.follow(cluster, backfill, &self.lists) {
            Change::Layout => self.follow_layout(cluster),
            Change::Earmarks => self.bookings.retry_failed_searches(),
            Change::Jobs => {}
        }
        if backfill != Backfill::None {
            self.bookings.catch_up(cluster, self.wakeups.news());
        }
    }

    fn follow_layout(&mut self, cluster: &Cluster) {
        if self.bookings.backfill() != Backfill::None {
            self.bookings.follow_layout(cluster, self.wakeups.news());
        }
        if self.lists.follow_nodes(cluster) {
            self.follow_rebuild(cluster);
        } else if let Some(turns) = &mut self.turns {
            turns.follow_capacity(&self.lists, cluster);
        }
    }

    /// Brings the other parts in step with wait lists whose lanes and groups have been made afresh.
    fn follow_rebuild(&mut self, cluster: &Cluster) {
        self.bookings.follow_rebuild(&self.lists);
        self.walk = Walk::default();
        self.walk.cover(&self.lists);
        self.wakeups.wake_all();
        if self.turns.is_some() {
            self.start_turns(cluster);
        }
    }

    /// Lists an arrival, and returns its group.
    fn list(&mut self, key: JobKey, cluster: &Cluster) -> GroupId {
        let group = self.lists.list(key, cluster);
        self.bookings.cover(&self.lists);
        self.walk.cover(&self.lists);
        group
    }

    /// Forgets a job's standing between walks. The next one offers its room, and its place in the depth, to the others.
    fn cancel_booking(&mut self, key: JobKey) {
        if let Some((standing, lane)) = self.bookings.remove(key).zip(self.lists.lane_of(key)) {
            self.wakeups.free(standing.occupancy().into_iter().flat_map(Occupancy::nodes));
            self.wakeups.wake_lane(lane);
        }
    }

    /// Takes a job that has no standing out of every part.
    #[inline]
    fn take_out(&mut self, key: JobKey) -> WaitingJob {
        if self.turns.is_some() {
            self.leave_turns(key);
        }
        self.wakeups.take_job(key);
        self.lists.remove(key)
    }

    #[inline]
    fn offers<'a>(&'a self, cluster: &'a Cluster) -> Offers<'a> {
        Offers { class: self.class, lists: &self.lists, bookings: &self.bookings, cluster }
    }
}

#[inline]
pub(crate) fn earlier(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        _ => one.or(other),
    }
}
