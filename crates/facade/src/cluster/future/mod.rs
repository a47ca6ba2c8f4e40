//! Each node's future: its guaranteed jobs until their limits, and a queue's bookings.
//!
//! A queue that books keeps one, and brings it up to date only when a job has to wait, so a cluster pays
//! nothing for it otherwise.

mod far;
mod node;
mod search;

use hashbrown::HashMap;
use node::NodeFuture;
use opportunistic::NodeId;
use resource_types::{Interval, Resource, Span, Time};
use rle_plan::Timeline;

use super::nodes::MOST_CAPACITY;
use super::pool::{Commitment, Load, Update};
use super::{Allocation, Cluster, PooledForecast};
use crate::journal::Mark;
use crate::node::{Node, NodeMap, Room};
use crate::placement::{Site, Sites};
use crate::request::{JobId, Request};

const TICK: Span = Span::from_millis(1);

/// When the jobs with no limit count as ending.
pub(crate) const FAR_FUTURE: Time = Time::from_millis(i64::MAX / 2);

/// The last instant of those jobs. A booking at [`FAR_FUTURE`] holds it too, and so admits another endless job only
/// where there is room for that beside both.
const LAST_BEFORE_FAR: Time = FAR_FUTURE.saturating_sub(TICK);

/// The nodes and cards that a job holds or is booked on, and for how long.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Occupancy {
    pub(crate) start: Time,
    pub(crate) sites: Sites,
    /// `None` for a running job that was past its limit from the first.
    window: Option<Interval>,
    /// Its entry in the pooled amounts, which count only while there are reservations.
    commitment: Option<Commitment>,
    /// Whether it holds pooled amounts in the far future instead.
    is_far_pooled: bool,
}

impl Occupancy {
    /// A booking that has not been checked, and so must not be entered.
    pub(crate) fn unchecked(start: Time, sites: Sites, limit: Span) -> Self {
        let far = || Interval::new(LAST_BEFORE_FAR, Time::MAX);
        let window = Interval::new(start, start.saturating_add(limit).min(FAR_FUTURE))
            .or_else(|_| far())
            .ok();
        Self { start, sites, window, commitment: None, is_far_pooled: false }
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        by_node(&self.sites).map(|sites| sites[0].node)
    }

    /// Of a booking, whose sites are in order of node.
    pub(crate) fn sites_on(&self, node: NodeId) -> impl Iterator<Item = &Site> {
        let first = self.sites.partition_point(|site| site.node < node);
        self.sites[first..].iter().take_while(move |site| site.node == node)
    }

    /// Whether a booking has a container on `node`.
    pub(crate) fn is_on(&self, node: NodeId) -> bool {
        self.sites.binary_search_by_key(&node, Site::node).is_ok()
    }

    /// The first instant of `window` that it holds.
    pub(crate) fn first_instant_in(&self, window: Interval) -> Option<Interval> {
        Interval::starting(self.window?.intersection(window)?.start(), TICK).ok()
    }

    pub(crate) fn is_endless(&self) -> bool {
        self.window.is_some_and(|window| window.end() >= FAR_FUTURE)
    }

    pub(crate) fn overlaps(&self, window: Interval) -> bool {
        self.window.is_some_and(|held| held.overlaps(window))
    }

    /// Whether `job` still holds just this, which was taken in for `request`.
    fn is_that_of(&self, request: &Request, job: &Allocation) -> bool {
        job.is_planned()
            && job.request.parts() == request.parts()
            && job.sites == self.sites
            && job.commitment == self.commitment
    }
}

/// What happened to the cluster behind a queue's back.
#[derive(Debug, Clone, Default)]
pub(crate) struct News {
    /// The nodes on which jobs have ended, and until when those were expected to run.
    pub(crate) freed: Vec<(NodeId, Time)>,
    /// Whether jobs that the queue did not start, or other changes, may have taken the room of a booking.
    pub(crate) may_break_bookings: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Future {
    /// Whether a booking leaves nothing of its nodes to others. It must not change while one is entered.
    pub(crate) books_whole_nodes: bool,
    nodes: NodeMap<NodeFuture>,
    running: HashMap<JobId, (Request, Occupancy)>,
    /// The pooled amounts with the bookings in them; `None` while there are no reservations.
    load: Option<Load>,
    /// The pooled amounts that bookings in the far future hold against endless jobs.
    far_load: Resource,
    /// No limit has reached further.
    horizon: Time,
    mark: Mark,
    scratch: search::Scratch,
}

impl Future {
    /// Takes in the nodes and reservations afresh. No booking may be entered.
    pub(crate) fn describe(&mut self, cluster: &Cluster, news: &mut News) {
        self.load = None;
        self.nodes.cover(cluster.nodes().map(Node::id));
        self.catch_up(cluster, news);
        self.nodes.retain(|id, _| cluster.node(id).is_some());
        self.scratch = search::Scratch::default();
        self.describe_nodes(cluster);
        self.load = (!cluster.plan().is_empty()).then(|| cluster.load().clone());
    }

    /// The cluster with no work on it.
    pub(crate) fn idle(cluster: &Cluster) -> Self {
        let mut idle = Self {
            load: (!cluster.plan().is_empty()).then(Load::default),
            horizon: Time::MIN,
            ..Self::default()
        };
        idle.nodes.cover(cluster.nodes().map(Node::id));
        idle.describe_nodes(cluster);
        idle
    }

    fn describe_nodes(&mut self, cluster: &Cluster) {
        // Jobs and bookings together must stay below twice the largest capacity.
        let margin =
            Resource::from_amounts(cluster.capacity().amounts().map(|sum| sum / MOST_CAPACITY));
        for (id, future) in self.nodes.iter_mut() {
            future.describe(cluster.node(id), &margin);
        }
    }

    /// Takes in the jobs that have started and ended since the last call.
    pub(crate) fn catch_up(&mut self, cluster: &Cluster, news: &mut News) {
        if let Some(changes) = cluster.journal.since(&mut self.mark) {
            return changes.for_each(|(job, _)| self.refresh(job, cluster, news));
        }
        for job in self.running.keys().chain(cluster.jobs.keys()).copied().collect::<Vec<_>>() {
            self.refresh(job, cluster, news);
        }
    }

    /// Takes in a job that the queue has just committed.
    pub(crate) fn started(&mut self, job: JobId, cluster: &Cluster) {
        if let Some(allocation) = cluster.job(job) {
            self.add_running(allocation);
            self.mark.skip_one();
        }
    }

    pub(crate) fn enter(&mut self, request: &Request, booking: &Occupancy) {
        self.update(Timeline::add, request, booking);
        if booking.is_far_pooled {
            self.far_load += request.total();
        }
        self.note_start(booking, |starts, position, start| starts.insert(position, start));
    }

    pub(crate) fn lift(&mut self, request: &Request, booking: &Occupancy) {
        self.update(Timeline::remove, request, booking);
        if booking.is_far_pooled {
            self.far_load -= request.total();
        }
        self.note_start(booking, |starts, position, _| {
            starts.remove(position);
        });
    }

    pub(crate) fn first_booked(&self, node: NodeId) -> Option<Time> {
        self.nodes.get(node)?.booked_starts.first().copied()
    }

    /// The part of `window` from the first booking that starts on `node` to the last. Only there can it have less
    /// free than at the window's start.
    #[inline]
    pub(crate) fn contested(&self, node: NodeId, window: Interval) -> Option<Interval> {
        let starts = &self.nodes[node].booked_starts;
        let first = *starts.first().filter(|&&first| first < window.end())?;
        let last = starts[starts.partition_point(|&start| start < window.end()) - 1];
        Interval::new(first.max(window.start()), last.max(window.start()).saturating_add(TICK)).ok()
    }

    /// The amounts that are free on `node` throughout `window`, if it is open.
    #[inline]
    pub(crate) fn amounts(&self, node: NodeId, window: Interval) -> Option<Resource> {
        self.nodes.get(node)?.amounts(window)
    }

    /// What is free on `node` throughout `window`, if it is open. Its cards are left out unless asked for.
    pub(crate) fn room(&self, node: NodeId, window: Interval, with_cards: bool) -> Option<Room> {
        self.nodes.get(node)?.room(window, with_cards)
    }

    /// What is free on `node` at `time`, if it is open: without the bookings in `left_out`, which are entered, and with
    /// those in `added`, which are not. All of them hold the node at that time.
    pub(crate) fn room_at<'a>(
        &'a self,
        node: NodeId,
        time: Time,
        with_cards: bool,
        left_out: impl Iterator<Item = (&'a Request, &'a Occupancy)>,
        mut added: impl Iterator<Item = (&'a Request, &'a Occupancy)>,
    ) -> Option<Room> {
        let future = self.nodes.get(node)?;
        if self.books_whole_nodes {
            let whole = future.capacity()?;
            let mut room =
                future.room_without(time, left_out.map(|_| (whole, 0, &[][..])), with_cards)?;
            if added.next().is_some() {
                room = room.emptied();
            }
            return Some(room);
        }
        let containers = |(request, booking): (&'a Request, &'a Occupancy)| {
            booking.sites_on(node).map(move |site| (site.part_of(request), site.devices()))
        };
        let left_out =
            left_out.flat_map(containers).map(|(part, cards)| (part.size(), part.slots(), cards));
        let mut room = future.room_without(time, left_out, with_cards)?;
        for (part, cards) in added.flat_map(containers) {
            room.take_what_there_is(part, cards);
        }
        Some(room)
    }

    /// The nodes of the jobs that have ended or changed since the last [`Self::catch_up`].
    #[cfg(feature = "serde")]
    pub(crate) fn freed_since(&self, cluster: &Cluster) -> impl Iterator<Item = NodeId> {
        let has_changed = |(request, held): &&(Request, Occupancy)| {
            !cluster.job(request.job()).is_some_and(|job| held.is_that_of(request, job))
        };
        self.running.values().filter(has_changed).flat_map(|(_, held)| held.nodes())
    }

    /// Whether reservations and bookings leave the pooled amounts for a start at `start`.
    pub(crate) fn pool_admits(&self, cluster: &Cluster, request: &Request, start: Time) -> bool {
        self.load.is_none() || self.commitment(cluster, request, start).is_some()
    }

    /// A booking at just this time and these sites, if they have room.
    pub(crate) fn occupancy_at(
        &self,
        cluster: &Cluster,
        request: &Request,
        start: Time,
        sites: &Sites,
    ) -> Option<Occupancy> {
        if cluster.unsuitable(request, sites).is_some() {
            return None;
        } else if start >= FAR_FUTURE {
            return self.far_occupancy_at(cluster, request, sites);
        }
        let commitment = self.commitment(cluster, request, start)?;
        let is_unpinned = |site: &Site| cluster.pins.allows(site.node, &commitment);
        (self.has_room(request, sites, window(start, request.time_limit())?)
            && sites.iter().all(is_unpinned))
        .then(|| self.hold(commitment, sites.clone()))
    }

    /// Whether the containers fit at `sites` throughout `window`.
    pub(crate) fn has_room(&self, request: &Request, sites: &[Site], window: Interval) -> bool {
        by_node(sites).all(|sites| {
            let room = self.room(sites[0].node, window, request.uses_devices());
            room.is_some_and(|mut room| {
                sites.iter().all(|site| room.try_take(site.part_of(request), &site.devices))
            })
        })
    }

    /// Panics unless the nodes hold just the running jobs and these `bookings`.
    pub(crate) fn check_invariants<'a>(
        &'a self,
        bookings: impl Iterator<Item = (&'a Request, &'a Occupancy)>,
    ) {
        let mut rest = self.clone();
        bookings.for_each(|(request, booking)| rest.lift(request, booking));
        self.running
            .values()
            .for_each(|(request, held)| rest.update(Timeline::remove, request, held));
        assert!(rest.far_load.is_zero() && rest.nodes.values().iter().all(NodeFuture::is_idle));
    }

    fn hold(&self, commitment: Commitment, sites: Sites) -> Occupancy {
        let (start, end) = (commitment.window.start(), commitment.window.end());
        let window = Interval::new(start, end.min(FAR_FUTURE)).ok();
        Occupancy {
            start,
            sites,
            window,
            commitment: self.load.is_some().then_some(commitment),
            is_far_pooled: false,
        }
    }

    fn commitment(&self, cluster: &Cluster, request: &Request, start: Time) -> Option<Commitment> {
        let window = Interval::starting(start, request.time_limit()).ok()?;
        let Some(load) = &self.load else {
            return request.reservation().is_none().then_some(Commitment { window, cover: None });
        };
        let (plan, forecast) =
            (cluster.plan(), PooledForecast { busy: &load.busy, ..cluster.forecast() });
        let commitment = load.commitment(plan, request, window);
        if let Some(id) = request.reservation() {
            commitment.cover.as_ref()?;
            // The job may outlast its reservation. But if it is another booking that takes the reservation's
            // amounts before the job's limit, the job would be in that one's way.
            let held = |time| plan.held_at(id, time);
            if commitment
                .overrun()
                .is_some_and(|rest| held(rest.start() - TICK).fits_in(&held(rest.start())))
            {
                return None;
            }
        }
        let fits = commitment
            .uncovered(request.total())
            .all(|(window, size)| forecast.fits(&size, window));
        (fits && self.leaves_far_pool(cluster, request, start)).then_some(commitment)
    }

    fn refresh(&mut self, job: JobId, cluster: &Cluster, news: &mut News) {
        let current = cluster.job(job).filter(|job| job.is_planned());
        if let Some((request, hold)) = self.running.remove(&job) {
            if current.is_some_and(|job| hold.is_that_of(&request, job)) {
                self.running.insert(job, (request, hold));
                return;
            }
            self.update(Timeline::remove, &request, &hold);
            let until = hold.commitment.as_ref().map_or(Time::MIN, |held| held.window.end());
            news.freed.extend(hold.nodes().map(|node| (node, until)));
            // What a job gives back on a node that is out of service leaves the pool.
            let is_closed =
                |node| cluster.node(node).is_none_or(|node| node.reclaimable().is_none());
            news.may_break_bookings |= self.load.is_some() && hold.nodes().any(is_closed);
        }
        if let Some(allocation) = current {
            self.add_running(allocation);
            news.may_break_bookings = true;
        }
    }

    fn add_running(&mut self, Allocation { request, sites, commitment, .. }: &Allocation) {
        // One start for all keeps the past out of the timelines.
        let end = commitment.as_ref().map(|commitment| commitment.window.end().min(FAR_FUTURE));
        let window = end.and_then(|end| Interval::new(Time::MIN, end).ok());
        let hold = Occupancy {
            start: Time::MIN,
            sites: sites.clone(),
            window,
            commitment: commitment.clone(),
            is_far_pooled: false,
        };
        self.update(Timeline::add, request, &hold);
        self.running.insert(request.job(), (request.clone(), hold));
    }

    fn note_start(&mut self, booking: &Occupancy, change: impl Fn(&mut Vec<Time>, usize, Time)) {
        let start = booking.start.min(LAST_BEFORE_FAR);
        for node in booking.nodes() {
            let starts = &mut self.nodes[node].booked_starts;
            change(starts, starts.partition_point(|&other| other < start), start);
        }
    }

    fn update(&mut self, update: Update, request: &Request, hold: &Occupancy) {
        let Some(window) = hold.window else { return };
        for sites in by_node(&hold.sites) {
            let node = &mut self.nodes[sites[0].node];
            if self.books_whole_nodes && window.start() != Time::MIN {
                node.update_whole(update, window);
            } else {
                node.update(update, request, sites, window);
            }
            node.version += u64::from(window.start() == Time::MIN);
        }
        if let (Some(load), Some(commitment)) = (&mut self.load, &hold.commitment) {
            load.update(update, commitment, request);
        }
        if window.end() < FAR_FUTURE {
            self.horizon = self.horizon.max(window.end());
        }
    }
}

/// The time that must be free for a job to run from `start`: for ever, if it reaches the far future.
pub(crate) fn window(start: Time, limit: Span) -> Option<Interval> {
    let end = Some(start.saturating_add(limit)).filter(|&end| end < LAST_BEFORE_FAR);
    Interval::new(start, end.unwrap_or(Time::MAX)).ok()
}

/// A booking's sites are in order of node, so each of its nodes comes once.
fn by_node(sites: &[Site]) -> impl Iterator<Item = &[Site]> {
    sites.chunk_by(|one, next| one.node == next.node)
}
