//! The jobs of one class that wait, their bookings, and the one loop that serves them.
//!
//! After a walk, no job could start and no booking of `easy` could be earlier. So the next walk looks only at
//! new jobs, at bookings that are due, and at the nodes that have gained room since.

mod book;
mod change;
mod defer;
mod enrol;
mod preempt;
mod prepare;
#[cfg(feature = "serde")]
mod stored;
mod turn;
mod wake;
mod walk;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use hashbrown::HashMap;
use opportunistic::{Class, NodeId};
use resource_types::{Span, Time};
use smallvec::SmallVec;

#[cfg(feature = "serde")]
pub(super) use self::stored::{Pending, Progress};
use super::lists::{JobKey, Lane, WaitLists};
use super::pass::Pass;
use super::ranked::Ranked;
use super::turns::Turns;
use super::waiting::{Rank, Waiting};
use crate::cluster::{Cluster, FAR, Future, News};
use crate::journal::{Digest, Mark};
use crate::request::{JobId, Tier};

/// Who is booked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    Nobody,
    /// A job with fewer than `depth` booked jobs ahead of it on its nodes. It heeds only the bookings ahead.
    Easy {
        depth: u32,
    },
    /// Everybody, and each heeds every booking.
    Conservative,
}

/// A job that the walk will come to, and what leads on from it.
type Stop = Reverse<(Rank, Via, JobKey)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Via {
    /// It is the first of the next group of this lane that may have a job that can start.
    Groups(usize),
    Itself,
    /// It is the next of this lane that may be booked.
    Lane(usize),
    /// It is the next of this group that may start.
    Group(usize),
    /// No job: those of its tier that await a turn come next.
    Turns,
}

#[derive(Debug, Clone)]
pub(super) struct Backlog {
    class: Class,
    pub(super) rule: Rule,
    /// Whether nobody passes a job that does not fit.
    is_in_order: bool,
    /// How far ahead a booking may start.
    window: Span,
    /// When the window first reaches a booking that it has kept out.
    window_opens: Option<Time>,
    /// Jobs that no walk has seen yet.
    arrivals: Ranked,
    lists: WaitLists,
    future: Future,
    /// The same with no work, once a search has failed.
    idle: Option<Future>,
    /// The bookings by their start.
    starts: BTreeSet<(Time, JobKey)>,
    /// For each node, the bookings on it that are [deferred](defer).
    deferred: HashMap<NodeId, SmallVec<[JobKey; 2]>>,
    /// Since the last walk.
    news: News,
    /// The lanes that have lost a job since the last walk.
    left: Vec<usize>,
    /// The nodes that conservative bookings have moved away from, which jobs ahead have not been shown.
    vacated: Vec<NodeId>,
    /// No filed job is behind this.
    last: Rank,
    /// The cluster as the last walk saw it.
    seen: Option<Seen>,
    mark: Mark,
    stops: BinaryHeap<Stop>,
    /// The lanes that this walk includes, and those with gains that their groups have not been shown.
    included: Vec<usize>,
    to_wake: Vec<usize>,
    /// Whether any node may have gained room since the last walk.
    has_gained_all: bool,
    /// Whether it has taken in changes that may rule out jobs of reservations, and no pass has looked for those.
    is_unchecked: bool,
    /// `None` while the cluster has no tenants, and then the rest stays empty.
    turns: Option<Box<Turns>>,
    last_turn: u64,
    /// Filed jobs that no walk has tried. Some may have left.
    unvisited: Vec<JobKey>,
    /// The groups that are [freed](super::lists::Group::is_freed).
    freed_groups: Vec<usize>,
    /// Jobs that have a turn and may have lost their booking.
    unbooked: Vec<JobKey>,
    /// While tenants preempt: the jobs that this pass has placed. One that it has taken back is `None`, and is not
    /// taken back again, so that every pass ends.
    placed: HashMap<JobId, Option<Waiting>>,
}

#[derive(Debug, Clone, Copy)]
struct Seen {
    time: Time,
    layout: Digest,
    membership: Digest,
    reservation_change: Option<Time>,
}

impl Backlog {
    pub(super) fn new(class: Class, rule: Rule) -> Self {
        Self {
            class,
            rule,
            is_in_order: false,
            window: Span::MAX,
            window_opens: None,
            arrivals: Ranked::default(),
            lists: WaitLists::default(),
            future: Future::default(),
            idle: None,
            starts: BTreeSet::new(),
            deferred: HashMap::new(),
            news: News::default(),
            left: Vec::new(),
            vacated: Vec::new(),
            last: Rank::FRONT,
            seen: None,
            mark: Mark::default(),
            stops: BinaryHeap::new(),
            included: Vec::new(),
            to_wake: Vec::new(),
            has_gained_all: false,
            is_unchecked: false,
            turns: None,
            last_turn: 0,
            unvisited: Vec::new(),
            freed_groups: Vec::new(),
            unbooked: Vec::new(),
            placed: HashMap::new(),
        }
    }

    /// One that starts jobs from the front until one does not fit.
    pub(super) fn in_order(class: Class) -> Self {
        Self { is_in_order: true, ..Self::new(class, Rule::Nobody) }
    }

    /// It must be empty.
    #[cfg(feature = "sim")]
    pub(super) fn book_whole_nodes(&mut self, window: Span) {
        (self.future.books_whole_nodes, self.window) = (true, window);
    }

    pub(super) fn len(&self) -> usize {
        self.arrivals.len() + self.lists.jobs.len()
    }

    /// In no order.
    pub(super) fn jobs(&self) -> impl Iterator<Item = &Waiting> {
        self.arrivals.iter().chain(self.lists.jobs.values().map(|filed| &filed.job))
    }

    pub(super) fn future(&self) -> &Future {
        &self.future
    }

    pub(super) fn get(&self, id: JobId) -> Option<&Waiting> {
        self.arrivals.get(id).or_else(|| Some(&self.lists.jobs[self.lists.key(id)?].job))
    }

    pub(super) fn push(&mut self, job: Waiting) {
        self.arrivals.push(job);
    }

    pub(super) fn remove(&mut self, id: JobId) -> Option<Waiting> {
        self.arrivals.remove(id).or_else(|| Some(self.take(self.lists.key(id)?)))
    }

    /// Takes out the jobs for which `leaves` gives a reason, in order.
    pub(super) fn extract<T>(
        &mut self,
        leaves: impl Fn(&Waiting) -> Option<T>,
    ) -> Vec<(Waiting, T)> {
        let filed =
            self.lists.jobs.iter().filter_map(|(key, filed)| Some((key, leaves(&filed.job)?)));
        let filed: Vec<_> = filed.collect();
        let mut gone: Vec<_> =
            filed.into_iter().map(|(key, reason)| (self.take(key), reason)).collect();
        for job in self.arrivals.drain() {
            match leaves(&job) {
                Some(reason) => gone.push((job, reason)),
                None => self.arrivals.push(job),
            }
        }
        gone.sort_by(|(one, _), (other, _)| {
            one.rank.tier.cmp(&other.rank.tier).then(one.rank.cmp_within_turn(&other.rank))
        });
        gone
    }

    /// Takes out every job, in order and with its booking.
    pub(super) fn drain(&mut self) -> Vec<Waiting> {
        self.unfile();
        self.arrivals.drain()
    }

    /// The first time after now at which a booking starts, or the window reaches one.
    pub(super) fn next_start(&self, now: Time) -> Option<Time> {
        let booked = self.first_start_after(now).filter(|&start| start < FAR);
        booked.into_iter().chain(self.window_opens.filter(|&time| time > now)).min()
    }

    /// False if no job with a reservation can have lost its last chance since it was pushed.
    pub(super) fn may_have_missed_reservations(&self, cluster: &Cluster) -> bool {
        let is_waiting = |lane: &Lane| lane.reservation.is_some() && !lane.jobs.is_empty();
        let has_arrived =
            self.arrivals.front().is_some_and(|job| job.request.reservation().is_some());
        let has_new_tenants = || cluster.tenants().is_some() && self.turns(cluster).is_none();
        has_arrived
            || self.is_unchecked
            || ((self.is_outdated(cluster) || has_new_tenants())
                && self.lists.lanes.iter().any(is_waiting))
    }

    /// Whether reservations may admit other jobs than at the last walk.
    fn is_outdated(&self, cluster: &Cluster) -> bool {
        self.seen.is_none_or(|seen| {
            seen.layout != cluster.layout()
                || seen.time > cluster.now()
                || seen.reservation_change.is_some_and(|time| time <= cluster.now())
        })
    }

    /// Starts jobs from the front until one does not fit.
    fn serve_front(&mut self, pass: &mut Pass<'_>) {
        while !pass.is_stopped
            && self.arrivals.front().is_some_and(|job| {
                job.booking.is_none() && (!pass.admits(&job.request) || pass.place(&job.request))
            })
        {
            self.arrivals.pop_front();
        }
    }

    /// Starts every job that may start, and books those that the rule says.
    pub(super) fn serve(&mut self, pass: &mut Pass<'_>) {
        if pass.is_stopped {
            return;
        }
        self.is_unchecked = false;
        self.has_gained_all |=
            self.window_opens.take_if(|time| *time <= pass.cluster.now()).is_some();
        if self.len() == 0 {
            return;
        }
        self.follow_tenants(pass.cluster);
        if self.is_in_order && self.turns.is_none() {
            return self.serve_front(pass);
        }
        // With nobody waiting, jobs that fit need no plan.
        if self.lists.jobs.is_empty()
            && !self.news.has_intruders
            && self.may_skip_turns(pass.cluster)
        {
            self.serve_front(pass);
        }
        if self.turns.is_none() {
            self.walk_until_settled(pass);
        } else {
            self.serve_tenants(pass);
        }
        if pass.is_stopped {
            self.suspend();
        }
        if !self.lists.not_owed.is_empty() {
            self.note_who_is_owed(pass.cluster);
        }
        let cluster = &*pass.cluster;
        if let Some(seen) = self.seen.as_mut().filter(|_| !self.lists.jobs.is_empty()) {
            (seen.time, seen.reservation_change) =
                (cluster.now(), cluster.next_reservation_change());
        }
    }

    /// The tier of its jobs that have no reservation.
    fn ordinary_tier(&self) -> Tier {
        if self.class == Class::Guaranteed { Tier::Guaranteed } else { Tier::Opportunistic }
    }

    fn serve_tenants(&mut self, pass: &mut Pass<'_>) {
        loop {
            if self.is_in_order {
                self.gather(pass.cluster);
                self.take_turns(self.ordinary_tier(), pass);
                self.news.freed.clear();
                self.left.clear();
            } else {
                self.walk_until_settled(pass);
            }
            if !self.preempt(pass) {
                break;
            }
        }
        if !self.placed.is_empty() {
            self.placed = HashMap::new();
        }
    }

    fn walk_until_settled(&mut self, pass: &mut Pass<'_>) {
        while !pass.is_stopped && self.len() > 0 && self.prepare(pass) {
            self.walk(pass);
            if self.news.freed.is_empty()
                && self.unbooked.is_empty()
                && self.freed_groups.is_empty()
            {
                break;
            }
        }
    }

    fn file(&mut self, job: Waiting, cluster: &Cluster) -> JobKey {
        if self.lists.jobs.is_empty() || job.rank > self.last {
            self.last = job.rank.clone();
        }
        let start = job.hold().map(|hold| hold.start);
        let key = self.lists.file(job, cluster);
        self.starts.extend(start.map(|start| (start, key)));
        if let Some(turns) = &mut self.turns {
            turns.add(key, &self.lists.jobs[key], cluster);
        }
        key
    }

    /// The job must have no booking.
    fn unlist(&mut self, key: JobKey) -> Waiting {
        if let Some(turns) = &mut self.turns {
            turns.remove(key, &self.lists.jobs[key]);
        }
        self.lists.remove(key)
    }

    fn first_start_after(&self, time: Time) -> Option<Time> {
        match self.starts.first()? {
            &(start, _) if start > time => Some(start),
            _ => self.starts.iter().map(|&(start, _)| start).find(|&start| start > time),
        }
    }

    /// Takes a job out between walks.
    fn take(&mut self, key: JobKey) -> Waiting {
        if let Some(hold) = self.unbook(key) {
            self.news.freed.extend(hold.nodes().map(|node| (node, Time::MAX)));
        }
        self.left.push(self.lists.jobs[key].lane);
        self.unlist(key)
    }

    /// Makes every job an arrival again. They keep their bookings, which the next walk checks.
    fn unfile(&mut self) {
        self.lift_all();
        let filed = std::mem::take(&mut self.lists).jobs.into_iter().map(|(_, filed)| filed.job);
        for mut job in filed {
            // Users' numbers depend on history, and must not order the arrivals.
            job.rank.set_turn(job.rank.turn());
            self.arrivals.push(job);
        }
        self.starts.clear();
        self.deferred.clear();
        self.left.clear();
        self.unvisited.clear();
        self.freed_groups.clear();
        self.unbooked.clear();
        if let Some(turns) = &mut self.turns {
            turns.clear();
        }
        self.news.has_intruders = self.arrivals.iter().any(|job| job.booking.is_some());
    }

    fn note_who_is_owed(&mut self, cluster: &Cluster) {
        let WaitLists { jobs, not_owed, .. } = &mut self.lists;
        let mut from = (0, Span::ZERO);
        while let Some((&(group, limit), keys)) = not_owed.range_mut(from..).next() {
            let first = keys.first().map(|&key| &jobs[key]);
            if first.is_some_and(|first| !cluster.is_owed_room(&first.job.request)) {
                // Nor are those with longer limits.
                from = (group + 1, Span::ZERO);
                continue;
            }
            for key in not_owed.remove(&(group, limit)).unwrap_or_default() {
                let job = &mut jobs[key].job;
                job.owed_until =
                    job.request.reservation().and_then(|id| Some(cluster.reservation(id)?.end()));
            }
        }
    }
}
