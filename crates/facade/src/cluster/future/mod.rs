//! Each node's future: its guaranteed jobs until their limits, and a queue's bookings.
//!
//! A queue that books jobs keeps one [`Future`], and brings it up to date only when a job has to wait, so a cluster
//! pays nothing for it otherwise. "Pooled amounts" are resources summed over all nodes, which is how shapeless reservations, and
//! what jobs draw on their own, are judged.

mod conflicts;
mod far;
mod held;
mod node;
mod permanent;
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
use crate::placement::{Site, Sites, by_node};
use crate::request::{JobId, Party, Request};

/// The smallest step of time.
const TICK: Span = Span::from_millis(1);

/// The time at which endless jobs, those with no time limit, count as ending.
pub(crate) const FAR_FUTURE: Time = Time::from_millis(i64::MAX / 2);

/// The last instant at which endless jobs count as running. A booking at [`FAR_FUTURE`] occupies this instant too, so
/// another endless job is admitted only where it fits beside both the running jobs and the booking.
const LAST_BEFORE_FAR: Time = FAR_FUTURE.saturating_sub(TICK);

/// The nodes and devices that a job runs on or is booked on, and for how long.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Occupancy {
    /// When a booking starts; [`Time::MIN`] for a running job.
    pub(crate) start: Time,
    pub(crate) sites: Sites,
    /// The alternative that a booking is for, if its job has any.
    pub(crate) chosen: Option<usize>,
    /// The time during which the sites are occupied; `None` for a running job that was already past its limit when it
    /// was placed or last changed.
    window: Option<Interval>,
    /// What the job takes from the pooled amounts, which count only while there are reservations.
    commitment: Option<Commitment>,
    /// Whether this is a booking in the far future whose amounts are counted in [`Future::far_load`].
    is_in_far_load: bool,
}

impl Occupancy {
    /// A booking whose room has not been checked, and which therefore must not be [entered](Future::enter).
    pub(crate) fn unchecked(start: Time, sites: Sites, request: &Request) -> Self {
        let (limit, chosen) = (request.time_limit(), request.chosen());
        let far = || Interval::new(LAST_BEFORE_FAR, Time::MAX);
        let window = Interval::new(start, start.saturating_add(limit).min(FAR_FUTURE))
            .or_else(|_| far())
            .ok();
        Self { start, sites, chosen, window, commitment: None, is_in_far_load: false }
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        by_node(&self.sites).map(|sites| sites[0].node)
    }

    /// The sites on `node`. Call it only on a booking, since only a booking's sites are sure to be in order of node.
    pub(crate) fn sites_on(&self, node: NodeId) -> impl Iterator<Item = &Site> {
        let first = self.sites.partition_point(|site| site.node < node);
        self.sites[first..].iter().take_while(move |site| site.node == node)
    }

    /// Whether a booking has a container on `node`.
    pub(crate) fn is_on(&self, node: NodeId) -> bool {
        self.sites.binary_search_by_key(&node, Site::node).is_ok()
    }

    /// The first instant of `window` during which the sites are occupied.
    pub(crate) fn first_instant_in(&self, window: Interval) -> Option<Interval> {
        Interval::starting(self.window?.intersection(window)?.start(), TICK).ok()
    }

    pub(in crate::cluster) fn window(&self) -> Option<Interval> {
        self.window
    }

    pub(in crate::cluster) fn commitment(&self) -> Option<&Commitment> {
        self.commitment.as_ref()
    }

    pub(crate) fn is_endless(&self) -> bool {
        self.window.is_some_and(|window| window.end() >= FAR_FUTURE)
    }

    /// Whether this is a running job that outlasts even the far future.
    fn is_permanent(&self) -> bool {
        self.window == Some(Interval::ALL)
    }

    pub(crate) fn overlaps(&self, window: Interval) -> bool {
        self.window.is_some_and(|occupied| occupied.overlaps(window))
    }

    /// Whether this occupancy, which was recorded for `request`, still describes the running `job`.
    fn matches_job(&self, request: &Request, job: &Allocation) -> bool {
        job.is_planned()
            && job.request.parts() == request.parts()
            && job.request.party() == request.party()
            && job.request.is_permanent() == request.is_permanent()
            && job.sites == self.sites
            && job.commitment == self.commitment
    }
}

/// The changes to the cluster that a queue did not make itself, and learns of when it catches up.
#[derive(Debug, Clone, Default)]
pub(crate) struct News {
    /// The nodes on which jobs have ended, and until when those were expected to run.
    pub(crate) freed: Vec<(NodeId, Time)>,
    /// Whether jobs that the queue did not start, or other changes, may have taken the room of a booking.
    pub(crate) may_break_bookings: bool,
}

/// What is in use on each node through time: the guaranteed jobs until their limits, and the bookings that a queue has
/// entered.
#[derive(Debug, Clone, Default)]
pub(crate) struct Future {
    /// Whether a booking leaves nothing of its nodes to others. It must not change while any booking is entered.
    pub(crate) books_whole_nodes: bool,
    nodes: NodeMap<NodeFuture>,
    running: HashMap<JobId, (Request, Occupancy)>,
    /// The pooled amounts that running jobs and bookings use; `None` while there are no reservations.
    load: Option<Load>,
    /// The pooled amounts that bookings in the far future keep from new endless jobs.
    far_load: Resource,
    /// No job or booking that ends before the far future ends after this time.
    horizon: Time,
    /// The jobs that are taken for permanent, each with the first of those that were taken for it together.
    presumed: HashMap<JobId, JobId>,
    has_permanent_changed: bool,
    /// How many of the running jobs and bookings do not share their nodes with everybody.
    exclusive: usize,
    /// How far the cluster's journal of jobs has been read.
    mark: Mark,
    scratch: search::Scratch,
}

impl Future {
    /// Reads the cluster's nodes and reservations afresh. No booking may be entered at the time.
    pub(crate) fn describe(&mut self, cluster: &Cluster, news: &mut News) {
        self.load = None;
        self.nodes.cover(cluster.nodes().map(Node::id));
        self.catch_up(cluster, news);
        self.nodes.retain(|id, _| cluster.node(id).is_some());
        self.scratch = search::Scratch::default();
        self.describe_nodes(cluster);
        self.load = (!cluster.plan().is_empty()).then(|| cluster.load().clone());
    }

    /// The future that the cluster would have with no work on it.
    pub(crate) fn idle(&self, cluster: &Cluster) -> Self {
        let mut idle = Self {
            load: (!cluster.plan().is_empty()).then(Load::default),
            horizon: Time::MIN,
            ..Self::default()
        };
        idle.nodes.cover(cluster.nodes().map(Node::id));
        idle.describe_nodes(cluster);
        for (request, occupancy) in
            self.running.values().filter(|(_, occupancy)| occupancy.is_permanent())
        {
            idle.update(Timeline::add, request, occupancy);
            idle.exclusive += usize::from(request.is_exclusive());
            idle.running.insert(request.job(), (request.clone(), occupancy.clone()));
        }
        idle
    }

    fn describe_nodes(&mut self, cluster: &Cluster) {
        // Jobs and bookings together must stay below twice `MOST_CAPACITY`. So in a resource type whose total has
        // reached that bound, one unit of each node is never booked.
        let margin =
            Resource::from_amounts(cluster.capacity().amounts().map(|sum| sum / MOST_CAPACITY));
        for (id, future) in self.nodes.iter_mut() {
            future.describe(cluster.node(id), &margin);
        }
    }

    /// Records the jobs that have started, changed or ended since the last call, and adds their effects to `news`.
    pub(crate) fn catch_up(&mut self, cluster: &Cluster, news: &mut News) {
        if let Some(changes) = cluster.journal.since(&mut self.mark) {
            changes.for_each(|(job, _)| self.refresh_job(job, cluster, news));
            return;
        }
        for job in self
            .running
            .keys()
            .chain(self.presumed.keys())
            .chain(cluster.jobs.keys())
            .copied()
            .collect::<Vec<_>>()
        {
            self.refresh_job(job, cluster, news);
        }
    }

    /// Records a job that the queue has just committed, so that [`Self::catch_up`] does not report it as news.
    pub(crate) fn started(&mut self, job: JobId, cluster: &Cluster) {
        if let Some(allocation) = cluster.job(job) {
            self.add_running(allocation);
            self.mark.skip_one();
        }
    }

    /// Adds a booking, which takes its room from later searches.
    pub(crate) fn enter(&mut self, request: &Request, booking: &Occupancy) {
        self.update(Timeline::add, request, booking);
        if booking.is_in_far_load {
            self.far_load += request.total();
        }
        self.exclusive += usize::from(request.is_exclusive());
        let Some(during) = booking.window else { return };
        let party = self.party_of(request);
        for node in booking.nodes() {
            let booked = &mut self.nodes[node].booked;
            let position = booked.partition_point(|(other, _)| other.start() < during.start());
            booked.insert(position, (during, party.clone()));
        }
    }

    /// Removes a booking that was [entered](Self::enter).
    pub(crate) fn lift(&mut self, request: &Request, booking: &Occupancy) {
        self.update(Timeline::remove, request, booking);
        if booking.is_in_far_load {
            self.far_load -= request.total();
        }
        self.exclusive -= usize::from(request.is_exclusive());
        let Some(during) = booking.window else { return };
        let own = (during, self.party_of(request));
        for node in booking.nodes() {
            let booked = &mut self.nodes[node].booked;
            let first = booked.partition_point(|(other, _)| other.start() < during.start());
            if let Some(offset) = booked[first..].iter().position(|other| *other == own) {
                booked.remove(first + offset);
            }
        }
    }

    /// A booking that takes whole nodes keeps out every job, so it need not be known whose it is.
    fn party_of(&self, request: &Request) -> Party {
        if self.books_whole_nodes { Party::default() } else { request.party() }
    }

    /// The start of the earliest booking on `node`.
    pub(crate) fn first_booked(&self, node: NodeId) -> Option<Time> {
        Some(self.nodes.get(node)?.booked.first()?.0.start())
    }

    /// The part of `window` from the start of the first booking on `node` to the start of the last. Only there can the
    /// node have less free than at the window's start.
    #[inline]
    pub(crate) fn contested(&self, node: NodeId, window: Interval) -> Option<Interval> {
        let booked = &self.nodes[node].booked;
        let first = Some(booked.first()?.0.start()).filter(|&first| first < window.end())?;
        let last = booked[booked.partition_point(|(during, _)| during.start() < window.end()) - 1]
            .0
            .start();
        Interval::new(first.max(window.start()), last.max(window.start()).saturating_add(TICK)).ok()
    }

    /// The amounts that are free on `node` throughout `window`, if the node is open.
    #[inline]
    pub(crate) fn amounts(&self, node: NodeId, window: Interval) -> Option<Resource> {
        self.nodes.get(node)?.amounts(window)
    }

    /// What is free on `node` throughout `window`, if the node is open. Devices are included only if `with_devices`.
    pub(crate) fn room(&self, node: NodeId, window: Interval, with_devices: bool) -> Option<Room> {
        self.nodes.get(node)?.room(window, with_devices)
    }

    /// What would be free on `node` at `time`, if the node is open, without the entered bookings in `left_out` and with
    /// the bookings in `added`, which are not entered. Each of those bookings must occupy the node at that time.
    pub(crate) fn room_at<'a>(
        &'a self,
        node: NodeId,
        time: Time,
        with_devices: bool,
        left_out: impl Iterator<Item = (&'a Request, &'a Occupancy)>,
        mut added: impl Iterator<Item = (&'a Request, &'a Occupancy)>,
    ) -> Option<Room> {
        let future = self.nodes.get(node)?;
        if self.books_whole_nodes {
            let whole = future.capacity()?;
            let mut room = future.room_without(
                time,
                left_out.map(|_| (whole.clone(), 0, &[][..])),
                with_devices,
            )?;
            if added.next().is_some() {
                room = room.emptied();
            }
            return Some(room);
        }
        let containers = |(request, booking): (&'a Request, &'a Occupancy)| {
            booking.sites_on(node).map(move |site| (site.part_of(request), site.devices()))
        };
        let left_out = left_out
            .flat_map(containers)
            .map(|(part, devices)| (part.size().clone(), part.slots(), devices));
        let mut room = future.room_without(time, left_out, with_devices)?;
        for (part, devices) in added.flat_map(containers) {
            room.take_what_there_is(&part, devices);
        }
        Some(room)
    }

    /// The nodes of the jobs that have ended or changed since the last [`Self::catch_up`].
    #[cfg(feature = "serde")]
    pub(crate) fn freed_since(&self, cluster: &Cluster) -> impl Iterator<Item = NodeId> {
        let has_changed = |(request, occupancy): &&(Request, Occupancy)| {
            !cluster.job(request.job()).is_some_and(|job| occupancy.matches_job(request, job))
        };
        self.running.values().filter(has_changed).flat_map(|(_, occupancy)| occupancy.nodes())
    }

    /// Whether reservations, running jobs and bookings leave enough pooled amounts for the job to start at `start`.
    pub(crate) fn pool_admits(&self, cluster: &Cluster, request: &Request, start: Time) -> bool {
        self.load.is_none()
            || !(cluster.keeps_amounts() || request.reservation().is_some())
            || self.commitment(cluster, request, start).is_some()
    }

    /// A booking at exactly this start and these sites, if they suit the job and have room for it.
    pub(crate) fn occupancy_at(
        &self,
        cluster: &Cluster,
        request: &Request,
        start: Time,
        sites: &Sites,
    ) -> Option<Occupancy> {
        if start >= FAR_FUTURE {
            let suits = cluster.first_unsuitable_site(request, sites).is_none();
            return suits.then(|| self.far_occupancy_at(cluster, request, sites))?;
        }
        let commitment = self.commitment_at(cluster, request, start, sites)?;
        Some(self.new_booking(request, commitment, sites.clone()))
    }

    /// Makes a booking that is not entered again as it was, if it still fits. It must start before the far future.
    pub(crate) fn renew(
        &self,
        cluster: &Cluster,
        request: &Request,
        booking: &mut Occupancy,
    ) -> bool {
        let Some(commitment) = self.commitment_at(cluster, request, booking.start, &booking.sites)
        else {
            return false;
        };
        *booking = self.new_booking(request, commitment, std::mem::take(&mut booking.sites));
        true
    }

    /// Like [`Self::commitment`], if `sites` suit the job and have room for it.
    fn commitment_at(
        &self,
        cluster: &Cluster,
        request: &Request,
        start: Time,
        sites: &[Site],
    ) -> Option<Commitment> {
        let commitment = self.commitment(cluster, request, start)?;
        let window = window(start, request.time_limit())?;
        let fits = cluster.first_unsuitable_site(request, sites).is_none()
            && self.has_room(cluster, request, sites, window)
            && self.spares_earmarks(cluster, request, &commitment, sites, window);
        fits.then_some(commitment)
    }

    /// Whether the job's containers fit at `sites` throughout `window`, and meet no conflict there.
    fn has_room(
        &self,
        cluster: &Cluster,
        request: &Request,
        sites: &[Site],
        window: Interval,
    ) -> bool {
        by_node(sites).all(|sites| {
            let node = sites[0].node;
            let fits = match sites {
                [site] if site.devices.is_empty() => self
                    .amounts(node, window)
                    .is_some_and(|free| site.part_of(request).size().fits_in(&free)),
                _ => self.room(node, window, request.uses_devices()).is_some_and(|mut room| {
                    sites.iter().all(|site| room.try_take(&site.part_of(request), &site.devices))
                }),
            };
            fits && self.conflicts_end(cluster, node, request, window).is_none()
        })
    }

    /// Panics unless the nodes are occupied by exactly the running jobs and these `bookings`.
    pub(crate) fn check_invariants<'a>(
        &'a self,
        bookings: impl Iterator<Item = (&'a Request, &'a Occupancy)>,
    ) {
        let mut remainder = self.clone();
        bookings.for_each(|(request, booking)| remainder.lift(request, booking));
        self.running.values().for_each(|(request, occupancy)| {
            remainder.update(Timeline::remove, request, occupancy);
        });
        assert!(
            remainder.far_load.is_zero()
                && remainder.nodes.values().iter().all(NodeFuture::is_idle)
        );
    }

    fn new_booking(&self, request: &Request, commitment: Commitment, sites: Sites) -> Occupancy {
        let (start, end) = (commitment.window.start(), commitment.window.end());
        let window = Interval::new(start, end.min(FAR_FUTURE)).ok();
        Occupancy {
            start,
            sites,
            chosen: request.chosen(),
            window,
            commitment: self.load.is_some().then_some(commitment),
            is_in_far_load: false,
        }
    }

    /// What the job would take from the pooled amounts if it started at `start`; `None` if they have no room for it.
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
            // The job may outlast its reservation. But if the cover ends while the reservation has not shrunk, another
            // booking takes the amounts from then on, and the job would be in that booking's way.
            let reserved_at = |time| plan.held_at(id, time);
            if commitment.overrun().is_some_and(|overrun| {
                reserved_at(overrun.start() - TICK).fits_in(&reserved_at(overrun.start()))
            }) {
                return None;
            }
        }
        let checks_amounts = cluster.keeps_amounts() || request.reservation().is_some();
        let fits = || {
            commitment.uncovered(request.total()).all(|(window, size)| forecast.fits(&size, window))
        };
        (!checks_amounts || (fits() && self.spares_far_bookings(cluster, request, start)))
            .then_some(commitment)
    }

    /// Brings the record of one job into line with the cluster, and adds the effects to `news`.
    fn refresh_job(&mut self, job: JobId, cluster: &Cluster, news: &mut News) {
        if !self.presumed.is_empty() {
            self.review_presumption(job, cluster, news);
        }
        let current = cluster.job(job).filter(|job| job.is_planned());
        if let Some((request, occupancy)) = self.running.remove(&job) {
            if current.is_some_and(|job| occupancy.matches_job(&request, job)) {
                self.running.insert(job, (request, occupancy));
                return;
            }
            self.update(Timeline::remove, &request, &occupancy);
            self.has_permanent_changed |= occupancy.is_permanent();
            self.exclusive -= usize::from(request.is_exclusive());
            let until = occupancy
                .commitment
                .as_ref()
                .map_or(Time::MIN, |commitment| commitment.window.end());
            news.freed.extend(occupancy.nodes().map(|node| (node, until)));
            // Room that a job frees on a node that is out of service drops out of the pooled amounts, which bookings
            // may have counted on.
            let is_closed =
                |node| cluster.node(node).is_none_or(|node| node.reclaimable().is_none());
            news.may_break_bookings |= self.load.is_some() && occupancy.nodes().any(is_closed);
        }
        if let Some(allocation) = current {
            self.add_running(allocation);
            news.may_break_bookings = true;
        }
    }

    fn add_running(&mut self, Allocation { request, sites, commitment, .. }: &Allocation) {
        // All running jobs start at `Time::MIN`, so that the timelines have no steps in the past.
        let is_permanent = self.is_permanent(request);
        self.has_permanent_changed |= is_permanent;
        let latest = if is_permanent { Time::MAX } else { FAR_FUTURE };
        let end = commitment.as_ref().map(|commitment| commitment.window.end().min(latest));
        let window = end.and_then(|end| Interval::new(Time::MIN, end).ok());
        let occupancy = Occupancy {
            start: Time::MIN,
            sites: sites.clone(),
            chosen: None,
            window,
            commitment: commitment.clone(),
            is_in_far_load: false,
        };
        self.update(Timeline::add, request, &occupancy);
        self.exclusive += usize::from(request.is_exclusive());
        self.running.insert(request.job(), (request.clone(), occupancy));
    }

    /// Adds an occupancy to the timelines of its nodes and to the pooled amounts, or removes it from them.
    fn update(&mut self, update: Update, request: &Request, occupancy: &Occupancy) {
        let Some(window) = occupancy.window else { return };
        let is_running = window.start() == Time::MIN;
        for sites in by_node(&occupancy.sites) {
            let node = &mut self.nodes[sites[0].node];
            if self.books_whole_nodes && !is_running {
                node.update_whole(update, window);
            } else {
                node.update(update, request, sites, window);
            }
            if let Some(commitment) =
                occupancy.commitment.as_ref().filter(|commitment| commitment.cover.is_some())
            {
                let amounts = sites.iter().map(|site| site.part_of(request).size().clone()).sum();
                node.update_draw(update, commitment.draw(&amounts));
            }
            if is_running {
                node.version += 1;
            }
        }
        if let (Some(load), Some(commitment)) = (&mut self.load, &occupancy.commitment) {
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

/// `during`, or if it reaches the far future, all time from its start. Whatever is held then counts for that instant too.
pub(super) fn with_far_future(during: Interval) -> Interval {
    Interval::new(during.start(), Time::MAX)
        .ok()
        .filter(|_| during.end() >= FAR_FUTURE)
        .unwrap_or(during)
}
