//! The bookings of one backlog: when and where its jobs will start, and what they have taken of each limit.

mod charged;
mod depth;
mod heads;
mod limit_futures;
mod limits;
mod prospects;
mod room;
mod search;

use std::collections::BTreeSet;

use hashbrown::HashMap;
use opportunistic::{Class, NodeId};
use resource_types::{Span, Time};
use slotmap::SecondaryMap;
use smallvec::SmallVec;

use self::charged::Charged;
pub(super) use self::depth::DeepBookings;
pub(super) use self::limits::{BookedLimits, heeds_heads};
pub(super) use self::room::Gap;
use super::job::JobKey;
use super::lists::{ByRank, GroupId, LaneId, WaitLists};
use super::rank::Rank;
use crate::cluster::{Cluster, FAR_FUTURE, Future, News, Occupancy, Proposal};
use crate::node::{Node, NodeMap};
use crate::request::{JobId, Request};

/// Which of a backlog's jobs are booked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Backfill {
    /// No job is booked.
    None,
    /// A job is booked if fewer than `depth` booked jobs are ahead of it on its nodes. It heeds only the bookings ahead.
    Easy { depth: u32 },
    /// Every job is booked, and each heeds every booking.
    Conservative,
}

/// What a search for a job's earliest start has found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Standing {
    /// The job has a time and nodes.
    Booked(Occupancy),
    /// Other bookings hold even the far future of the job's nodes, or all the time that bookings may reach before
    /// `retry`. The job counts towards the depth all the same.
    BehindOthers { retry: Time },
    /// The job needs nodes that are out of service or always pinned, or its reservation has no time left for it, or
    /// opportunistic work that it may not preempt is in its way. It holds up nobody. Unless nodes or reservations
    /// change, no search can succeed before `retry`.
    Unbookable { retry: Time },
}

/// Who has to heed a job's standing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    /// The booking is in its nodes' future, where every job sees it.
    Firm,
    /// The booking is out of that future while the jobs ahead are tried, and must be checked before it goes back.
    Lifted,
    /// The booking is too [deep](depth) to be kept at its earliest. Only the jobs behind it see it.
    Deferred,
}

#[derive(Debug, Clone)]
pub(super) struct Bookings {
    backfill: Backfill,
    /// How far ahead a booking may start.
    window: Span,
    /// Each node's running jobs until their limits, and the firm bookings.
    future: Future,
    /// The future of an idle cluster, built on first need, to tell "never" from "not now".
    idle_future: Option<Future>,
    jobs: SecondaryMap<JobKey, BookedJob>,
    by_lane: Vec<LaneBookings>,
    /// The jobs that are booked on each node, whatever their status.
    by_node: NodeMap<SmallVec<[JobKey; 2]>>,
    /// The jobs that have a time and nodes, by that time.
    starts: BTreeSet<(Time, JobKey)>,
    /// The other jobs that are worth another search at some time, by that time. The deferred are left out.
    retries: BTreeSet<(Time, JobKey)>,
    /// No job that has a standing is behind this.
    last: Rank,
    /// How many bookings are deferred.
    deferred: usize,
    /// Among tenants, a job that cannot be booked gets no turn and no standing. Its group has the shortest limit with
    /// which that has happened, and when to try again.
    unbookable_groups: HashMap<GroupId, (Span, Time)>,
    limits: BookedLimits,
    charged: Charged,
    /// Whether nodes, reservations or permanent jobs have changed since the heads were last checked against them.
    have_prospects_changed: bool,
}

/// A job that has a standing.
#[derive(Debug, Clone)]
pub(super) struct BookedJob {
    /// It has the alternative chosen that the job is booked on.
    pub(super) request: Request,
    pub(super) rank: Rank,
    pub(super) standing: Standing,
    pub(super) status: Status,
    lane: LaneId,
}

#[derive(Debug, Clone, Default)]
struct LaneBookings {
    /// The jobs whose standing is firm or lifted.
    current: ByRank,
    deferred: ByRank,
    /// How many firm standings count towards the depth.
    depth: u32,
    /// How many walks have left the deferred bookings as they are.
    age: u32,
    /// Whether the present walk defers the deeper bookings, even if none is deferred yet.
    defers: bool,
}

impl Standing {
    #[inline]
    pub(super) fn occupancy(&self) -> Option<&Occupancy> {
        match self {
            Self::Booked(occupancy) => Some(occupancy),
            Self::BehindOthers { .. } | Self::Unbookable { .. } => None,
        }
    }

    pub(super) fn into_occupancy(self) -> Option<Occupancy> {
        if let Self::Booked(occupancy) = self { Some(occupancy) } else { None }
    }

    /// Whether the job counts towards the depth, and among tenants has a turn.
    #[inline]
    pub(super) fn holds_up_others(&self) -> bool {
        !matches!(self, Self::Unbookable { .. })
    }

    /// When the job must be looked at, if nothing else changes.
    #[inline]
    pub(super) fn due(&self) -> Time {
        match *self {
            Self::Booked(ref occupancy) => occupancy.start,
            Self::BehindOthers { retry } | Self::Unbookable { retry } => retry,
        }
    }
}

impl Bookings {
    pub(super) fn new(class: Class, backfill: Backfill) -> Self {
        Self {
            backfill,
            window: Span::MAX,
            future: Future::default(),
            idle_future: None,
            jobs: SecondaryMap::new(),
            by_lane: Vec::new(),
            by_node: NodeMap::default(),
            starts: BTreeSet::new(),
            retries: BTreeSet::new(),
            last: Rank::FRONT,
            deferred: 0,
            unbookable_groups: HashMap::new(),
            limits: BookedLimits::new(class),
            charged: Charged::default(),
            have_prospects_changed: false,
        }
    }

    #[inline]
    pub(super) fn backfill(&self) -> Backfill {
        self.backfill
    }

    /// Has each booking take its nodes whole, and start within `window` from now. There must be none yet.
    #[cfg(feature = "sim")]
    pub(super) fn book_whole_nodes(&mut self, window: Span) {
        (self.future.books_whole_nodes, self.window) = (true, window);
    }

    #[inline]
    pub(super) fn limits(&self) -> &BookedLimits {
        &self.limits
    }

    pub(super) fn limits_mut(&mut self) -> &mut BookedLimits {
        &mut self.limits
    }

    #[inline]
    pub(super) fn get(&self, key: JobKey) -> Option<&BookedJob> {
        self.jobs.get(key)
    }

    #[inline]
    pub(super) fn occupancy(&self, key: JobKey) -> Option<&Occupancy> {
        self.jobs.get(key)?.standing.occupancy()
    }

    /// Every job that has a standing, lane by lane.
    pub(super) fn keys(&self) -> impl Iterator<Item = JobKey> {
        self.by_lane.iter().flat_map(|lane| lane.current.keys().chain(lane.deferred.keys()))
    }

    /// True only if a job at `rank` is behind every job that has a standing.
    #[inline]
    pub(super) fn are_all_ahead_of(&self, rank: &Rank) -> bool {
        self.jobs.is_empty() || self.last < *rank
    }

    /// The jobs of `lane` whose standing is firm or lifted.
    #[inline]
    pub(super) fn in_lane(&self, lane: LaneId) -> &ByRank {
        &self.by_lane[lane].current
    }

    /// The jobs that are booked on `node`, in no order.
    #[inline]
    pub(super) fn on_node(&self, node: NodeId) -> &[JobKey] {
        self.by_node.get(node).map_or(&[], |keys| keys)
    }

    /// The jobs that have a time and nodes, in order of that time.
    pub(super) fn by_start(&self) -> impl DoubleEndedIterator<Item = (Time, JobKey)> {
        self.starts.iter().copied()
    }

    #[inline]
    pub(super) fn first_start(&self) -> Option<Time> {
        self.starts.first().map(|&(start, _)| start)
    }

    #[inline]
    pub(super) fn last_start(&self) -> Option<Time> {
        self.starts.last().map(|&(start, _)| start)
    }

    /// The first time after `now` at which a booking starts, short of the far future.
    #[inline]
    pub(super) fn next_start(&self, now: Time) -> Option<Time> {
        first_after(&self.starts, now).filter(|&start| start < FAR_FUTURE)
    }

    /// The first time after `now` at which a job that has no time and nodes is worth another search.
    #[inline]
    pub(super) fn next_retry(&self, now: Time) -> Option<Time> {
        first_after(&self.retries, now)
    }

    #[inline]
    pub(super) fn is_any_due(&self, now: Time) -> bool {
        let is_due =
            |agenda: &BTreeSet<(Time, _)>| agenda.first().is_some_and(|first| first.0 <= now);
        is_due(&self.starts) || is_due(&self.retries)
    }

    /// The jobs whose start or retry has come.
    pub(super) fn due(&self, now: Time) -> impl Iterator<Item = JobKey> {
        let agendas = [&self.starts, &self.retries].into_iter();
        let due =
            agendas.flat_map(move |agenda| agenda.iter().take_while(move |entry| entry.0 <= now));
        due.map(|&(_, key)| key)
    }

    /// Makes room for the lanes that `lists` has opened.
    #[inline]
    pub(super) fn cover(&mut self, lists: &WaitLists) {
        if self.by_lane.len() < lists.lanes().len() {
            self.by_lane.resize_with(lists.lanes().len(), LaneBookings::default);
        }
    }

    /// Gives a listed job that has no standing this one. Only a standing that has just been found may be firm.
    pub(super) fn insert(
        &mut self,
        key: JobKey,
        standing: Standing,
        status: Status,
        lists: &WaitLists,
    ) {
        let (job, Some(lane)) = (&lists[key], lists.lane_of(key)) else { return };
        if let Some(occupancy) = standing.occupancy() {
            self.starts.insert((occupancy.start, key));
            for node in occupancy.nodes() {
                if let Some(keys) = self.by_node.get_mut(node) {
                    keys.push(key);
                }
            }
        } else if standing.due() < Time::MAX {
            self.retries.insert((standing.due(), key));
        }
        if self.jobs.is_empty() || job.rank > self.last {
            self.last.clone_from(&job.rank);
        }
        self.by_lane[lane].current.insert(job.rank.clone(), key);
        let request = job.request.choose(standing.occupancy().and_then(|booked| booked.chosen));
        let rank = job.rank.clone();
        if standing.occupancy().is_some() {
            self.charged.add(&request);
        }
        self.limits.note_move(key);
        self.jobs.insert(key, BookedJob { request, rank, standing, status: Status::Lifted, lane });
        self.set_status(key, status);
    }

    /// Forgets the job's standing, and returns it.
    #[inline]
    pub(super) fn remove(&mut self, key: JobKey) -> Option<Standing> {
        self.jobs.get(key)?;
        self.set_status(key, Status::Lifted);
        let BookedJob { request, rank, standing, lane, .. } = self.jobs.remove(key)?;
        self.charged.remove(&request);
        self.by_lane[lane].current.remove(&rank);
        self.limits.note_move(key);
        if let Some(occupancy) = standing.occupancy() {
            self.starts.remove(&(occupancy.start, key));
            for node in occupancy.nodes() {
                if let Some(keys) = self.by_node.get_mut(node) {
                    keys.retain(|other| *other != key);
                }
            }
        } else {
            self.retries.remove(&(standing.due(), key));
        }
        Some(standing)
    }

    /// Changes who heeds the job's standing, if it has one. A booking must fit before it is made firm.
    pub(super) fn set_status(&mut self, key: JobKey, status: Status) {
        let Some(job) = self.jobs.get_mut(key).filter(|job| job.status != status) else { return };
        let (lane, occupancy) = (&mut self.by_lane[job.lane], job.standing.occupancy());
        let retry = || {
            (occupancy.is_none() && job.standing.due() < Time::MAX)
                .then(|| (job.standing.due(), key))
        };
        match job.status {
            Status::Lifted => {}
            Status::Firm => {
                lane.depth -= u32::from(job.standing.holds_up_others());
                if let Some(occupancy) = occupancy {
                    self.future.lift(&job.request, occupancy);
                }
            }
            Status::Deferred => {
                self.deferred -= 1;
                lane.deferred.remove(&job.rank);
                lane.current.insert(job.rank.clone(), key);
                self.retries.extend(retry());
            }
        }
        match status {
            Status::Lifted => {}
            Status::Firm => {
                lane.depth += u32::from(job.standing.holds_up_others());
                if let Some(occupancy) = occupancy {
                    self.future.enter(&job.request, occupancy);
                }
            }
            Status::Deferred => {
                self.deferred += 1;
                lane.current.remove(&job.rank);
                lane.deferred.insert(job.rank.clone(), key);
                if let Some(retry) = retry() {
                    self.retries.remove(&retry);
                }
            }
        }
        job.status = status;
    }

    /// Lifts every firm standing.
    pub(super) fn lift_all(&mut self) {
        let current = self.by_lane.iter().flat_map(|lane| lane.current.keys());
        for key in current.collect::<Vec<_>>() {
            self.set_status(key, Status::Lifted);
        }
    }

    /// Takes in the jobs that have started and ended since the last call.
    #[inline]
    pub(super) fn catch_up(&mut self, cluster: &Cluster, news: &mut News) {
        self.future.catch_up(cluster, news);
        if self.future.take_change_of_permanent() {
            self.limits.heads_mut().forget_running();
            self.retry_failed_searches();
            news.may_break_bookings = true;
        }
    }

    /// The nodes on which [`Self::catch_up`] would report room.
    #[cfg(feature = "serde")]
    pub(super) fn freed_since(&self, cluster: &Cluster) -> impl Iterator<Item = NodeId> {
        self.future.freed_since(cluster)
    }

    /// Takes in a job that the backlog has just committed, having caught up before.
    #[inline]
    pub(super) fn note_start(&mut self, job: JobId, cluster: &Cluster) {
        if self.backfill != Backfill::None {
            self.future.started(job, cluster);
        }
    }

    /// Whether a job that starts `now` as proposed takes all the room of its booking, so that nobody gains any.
    #[inline]
    pub(super) fn is_used_up_by(
        &self,
        booking: &Occupancy,
        proposal: &Proposal,
        now: Time,
    ) -> bool {
        !self.future.books_whole_nodes
            && booking.start == now
            && booking.chosen == proposal.request().chosen()
            && *booking.sites == *proposal.sites()
    }

    /// Takes in other nodes or reservations. Every booking is then lifted, and every search that failed is worth
    /// another try.
    pub(super) fn follow_layout(&mut self, cluster: &Cluster, news: &mut News) {
        self.lift_all();
        self.future.describe(cluster, news);
        self.retry_failed_searches();
        self.by_node = NodeMap::default();
        self.by_node.cover(cluster.nodes().map(Node::id));
        for key in self.keys().collect::<Vec<_>>() {
            for node in self.jobs[key].standing.occupancy().into_iter().flat_map(Occupancy::nodes) {
                if let Some(keys) = self.by_node.get_mut(node) {
                    keys.push(key);
                }
            }
        }
    }

    /// Has every job that has no time and nodes search again, since what an idle cluster offers has changed.
    pub(super) fn retry_failed_searches(&mut self) {
        (self.idle_future, self.have_prospects_changed) = (None, true);
        for key in self.keys().collect::<Vec<_>>() {
            let job = &mut self.jobs[key];
            if let (
                Standing::Unbookable { retry } | Standing::BehindOthers { retry },
                Status::Firm | Status::Lifted,
            ) = (&mut job.standing, job.status)
            {
                self.retries.remove(&(std::mem::replace(retry, Time::MIN), key));
                self.retries.insert((Time::MIN, key));
            }
        }
        self.unbookable_groups.values_mut().for_each(|(_, retry)| *retry = Time::MIN);
    }

    /// Takes in the lanes of wait lists that have been rebuilt.
    pub(super) fn follow_rebuild(&mut self, lists: &WaitLists) {
        let keys: Vec<_> = self.keys().collect();
        let old = std::mem::take(&mut self.by_lane);
        self.cover(lists);
        self.unbookable_groups.clear();
        for key in keys {
            let job = &mut self.jobs[key];
            let age = old[job.lane].age;
            job.lane = lists.lane_of(key).unwrap_or(job.lane);
            let lane = &mut self.by_lane[job.lane];
            lane.depth += u32::from(job.status == Status::Firm && job.standing.holds_up_others());
            if job.status == Status::Deferred {
                lane.deferred.insert(job.rank.clone(), key);
                lane.age = lane.age.max(age);
            } else {
                lane.current.insert(job.rank.clone(), key);
            }
        }
    }

    /// Takes in the ranks that `lists` has given its jobs.
    pub(super) fn follow_ranks(&mut self, lists: &WaitLists) {
        for key in self.keys().collect::<Vec<_>>() {
            self.jobs[key].rank = lists[key].rank.clone();
        }
        self.last = self.keys().map(|key| &lists[key].rank).max().unwrap_or(&Rank::FRONT).clone();
        for LaneBookings { current, deferred, .. } in &mut self.by_lane {
            for jobs in [current, deferred] {
                jobs.rank_again(|key| lists[key].rank.clone());
            }
        }
    }

    /// Panics unless every standing is that of a listed job, and the indexes and the nodes' future agree with them.
    pub(super) fn check_invariants(&self, lists: &WaitLists) {
        let mut lanes = vec![LaneBookings::default(); self.by_lane.len()];
        let (mut starts, mut retries) = (BTreeSet::new(), BTreeSet::new());
        for (key, job) in &self.jobs {
            assert_ne!(self.backfill, Backfill::None);
            let chosen = job.standing.occupancy().and_then(|booked| booked.chosen);
            assert_eq!(
                (&job.request, &job.rank),
                (&lists[key].request.choose(chosen), &lists[key].rank)
            );
            assert_eq!(Some(job.lane), lists.lane_of(key));
            assert!(!job.rank.awaits_turn() && job.rank <= self.last);
            let (lane, is_deferred) = (&mut lanes[job.lane], job.status == Status::Deferred);
            if is_deferred { &mut lane.deferred } else { &mut lane.current }
                .insert(job.rank.clone(), key);
            lane.depth += u32::from(job.status == Status::Firm && job.standing.holds_up_others());
            match &job.standing {
                Standing::Booked(occupancy) => starts.insert((occupancy.start, key)),
                other => {
                    !is_deferred && other.due() < Time::MAX && retries.insert((other.due(), key))
                }
            };
        }
        assert_eq!((&self.starts, &self.retries), (&starts, &retries));
        for (ours, expected) in self.by_lane.iter().zip(&lanes) {
            assert_eq!((&ours.current, &ours.deferred), (&expected.current, &expected.deferred));
            assert_eq!((ours.depth, ours.defers), (expected.depth, false));
        }
        assert_eq!(self.deferred, lanes.iter().map(|lane| lane.deferred.len()).sum::<usize>());
        for &node in self.by_node.ids() {
            let is_here = |key| self.occupancy(key).is_some_and(|booked| booked.is_on(node));
            let here: BTreeSet<_> = self.keys().filter(|&key| is_here(key)).collect();
            assert_eq!(self.on_node(node).iter().copied().collect::<BTreeSet<_>>(), here);
        }
        let firm = self.jobs.values().filter(|job| job.status == Status::Firm);
        self.future.check_invariants(
            firm.filter_map(|job| Some((&job.request, job.standing.occupancy()?))),
        );
    }
}

#[inline]
fn first_after(agenda: &BTreeSet<(Time, JobKey)>, now: Time) -> Option<Time> {
    match agenda.first()? {
        &(first, _) if first > now => Some(first),
        _ => agenda.iter().map(|&(time, _)| time).find(|&time| time > now),
    }
}

#[cfg(test)]
mod tests;
