//! What room there is beside the bookings.

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Span, Time};
use smallvec::SmallVec;

use super::{Backfill, BookedJob, Bookings, Status};
use crate::cluster::{Cluster, FAR_FUTURE, Moves, Occupancy};
use crate::node::Room;
use crate::placement::{Access, Site, by_node};
use crate::queue::job::JobKey;
use crate::queue::lists::Smallest;
use crate::queue::rank::Rank;
use crate::request::Request;

const INSTANT: Span = Span::from_millis(1);

/// A node's free amounts, how long they last before a booking starts, and what is left beside that booking.
pub(in crate::queue) struct Gap<'a> {
    free: &'a Resource,
    lasts: Span,
    beside: Resource,
    /// The same for the first time at which a reservation holds room there.
    earmark: Option<(Span, &'a Resource)>,
}

impl<'a> Gap<'a> {
    pub(in crate::queue) fn before_earmark(self, lasts: Span, beside: &'a Resource) -> Self {
        Self { earmark: Some((lasts, beside)), ..self }
    }

    /// False if none of some jobs can start on the node.
    #[inline]
    pub(in crate::queue) fn may_hold(&self, jobs: &Smallest) -> bool {
        jobs.size.fits_in(self.free)
            && (jobs.limit <= self.lasts || jobs.size.fits_in(&self.beside))
            && self
                .earmark
                .is_none_or(|(lasts, beside)| jobs.limit <= lasts || jobs.size.fits_in(beside))
    }
}

impl Bookings {
    /// What running jobs and the `heeded` bookings leave of `node`, at the first instant of `window` that each of those
    /// bookings holds. Use rises only where a booking starts, so a job that fits now and in all of these rooms delays none
    /// of them. A booking that may not share the node with `request` leaves nothing. A closed node has no rooms, and cards are left out unless asked for.
    pub(in crate::queue) fn rooms_beside(
        &self,
        node: NodeId,
        request: &Request,
        window: Interval,
        with_cards: bool,
        heeded: impl Fn(JobKey, &BookedJob) -> bool,
    ) -> impl Iterator<Item = (Time, Room)> {
        let is_conflict =
            |key, job: &BookedJob| !job.request.party().shares_with(request) && heeded(key, job);
        let conflicts = self.booked_on(node).filter(|&(key, job, _)| is_conflict(key, job));
        let first_conflict = conflicts
            .filter_map(|(.., booked)| booked.first_instant_in(window))
            .map(Interval::start)
            .min();
        self.rooms_left_by(node, window, with_cards, heeded).map(move |(time, room)| {
            (time, if Some(time) == first_conflict { room.emptied() } else { room })
        })
    }

    fn rooms_left_by(
        &self,
        node: NodeId,
        window: Interval,
        with_cards: bool,
        heeded: impl Fn(JobKey, &BookedJob) -> bool,
    ) -> impl Iterator<Item = (Time, Room)> {
        let (mut instants, mut left_out, mut added) =
            <(SmallVec<[_; 4]>, SmallVec<[_; 4]>, SmallVec<[_; 4]>)>::default();
        for (key, job, occupancy) in self.booked_on(node) {
            let Some(instant) = occupancy.first_instant_in(window) else { continue };
            let is_heeded = heeded(key, job);
            if is_heeded {
                instants.push(instant);
            }
            match (is_heeded, job.status == Status::Firm) {
                (false, true) => left_out.push((&job.request, occupancy)),
                (true, false) => added.push((&job.request, occupancy)),
                _ => {}
            }
        }
        instants.sort_unstable_by_key(|instant| instant.start());
        instants.dedup();
        instants.into_iter().filter_map(move |instant| {
            let holds_then = |booked: &(_, &Occupancy)| booked.1.overlaps(instant);
            let [left_out, added] =
                [&left_out, &added].map(|all| all.iter().copied().filter(holds_then));
            Some((
                instant.start(),
                self.future.room_at(node, instant.start(), with_cards, left_out, added)?,
            ))
        })
    }

    /// What is left of `node` throughout `window` for a job that a walk has come to at `rank`. It heeds the firm bookings,
    /// and the deferred ones that are ahead of it.
    #[inline]
    pub(in crate::queue) fn access(
        &self,
        node: NodeId,
        request: &Request,
        window: Interval,
        rank: &Rank,
    ) -> Access {
        let is_deferred_conflict = |(_, job, booked): (_, &BookedJob, &Occupancy)| {
            is_deferred_ahead(job, rank)
                && booked.overlaps(window)
                && !job.request.party().shares_with(request)
        };
        if self.future.has_booked_conflict(node, request, window)
            || (self.deferred > 0 && self.booked_on(node).any(is_deferred_conflict))
        {
            return Access::Denied;
        }
        self.room_left(node, window, rank, request.uses_devices())
    }

    /// The same for a job that has no conflicts.
    #[inline]
    fn room_left(&self, node: NodeId, window: Interval, rank: &Rank, with_cards: bool) -> Access {
        if self.backfill == Backfill::None {
            return Access::Full;
        }
        // The node's future has the firm bookings, and answers for all of them in one look.
        let firm = match self.future.contested(node, window) {
            Some(contested) => {
                self.future.room(node, contested, with_cards).map_or(Access::Denied, Access::Within)
            }
            None => Access::Full,
        };
        let is_in_the_way = |(_, job, occupancy): (_, _, &Occupancy)| {
            is_deferred_ahead(job, rank) && occupancy.overlaps(window)
        };
        if self.deferred == 0 || !self.booked_on(node).any(is_in_the_way) {
            return firm;
        }
        let heeded =
            |_, job: &BookedJob| job.status == Status::Firm || is_deferred_ahead(job, rank);
        let rooms = self.rooms_left_by(node, window, with_cards, heeded).map(|(_, room)| room);
        rooms.reduce(|least, room| least.within(&room)).map_or(Access::Denied, Access::Within)
    }

    /// What `node`, which has `free` amounts now, offers to the jobs from `rank` on. It goes by the first booking that they
    /// must heed, and so may promise too much.
    #[inline]
    pub(in crate::queue) fn gap<'a>(
        &self,
        node: NodeId,
        free: &'a Resource,
        rank: &Rank,
        now: Time,
    ) -> Option<Gap<'a>> {
        let mut first = self.future.first_booked(node);
        if self.deferred > 0 {
            let ahead = self.booked_on(node).filter(|(_, job, _)| is_deferred_ahead(job, rank));
            first = ahead.map(|(.., occupancy)| occupancy.start).chain(first).min();
        }
        let Some(start) = first else {
            return Some(Gap { free, lasts: Span::MAX, beside: Resource::ZERO, earmark: None });
        };
        let lasts = start.saturating_since(now);
        let instant = Interval::starting(now + lasts, INSTANT).ok()?;
        let beside = if self.deferred == 0 {
            self.future.amounts(node, instant)?
        } else {
            self.room_left(node, instant, rank, false)
                .limit(&Room::of_amounts(free.clone()))?
                .amounts()
                .clone()
        };
        Some(Gap { free, lasts, beside, earmark: None })
    }

    /// Whether reservations and bookings leave the pooled amounts for `request` to start now.
    #[inline]
    pub(in crate::queue) fn pool_admits(&self, request: &Request, cluster: &Cluster) -> bool {
        self.future.pool_admits(cluster, request, cluster.now())
    }

    /// The first time of `window` at which the containers of `request` at `sites`, which are all on one node, do not fit
    /// beside the `heeded` bookings.
    pub(in crate::queue) fn first_clash(
        &self,
        request: &Request,
        sites: &[Site],
        window: Interval,
        heeded: impl Fn(JobKey, &BookedJob) -> bool,
    ) -> Option<Time> {
        let mut rooms = self.rooms_beside(
            sites.first()?.node(),
            request,
            window,
            request.uses_devices(),
            heeded,
        );
        rooms.find_map(|(time, mut room)| {
            let fits =
                sites.iter().all(|site| room.try_take(&site.part_of(request), site.devices()));
            (!fits).then_some(time)
        })
    }

    /// The moves that let a running job have the longer limit of `request` and delay no booking.
    pub(in crate::queue) fn moves_to_extend(
        &self,
        request: &Request,
        cluster: &Cluster,
    ) -> Option<Moves> {
        cluster.moves_to_extend(request, &|node| {
            self.chosen_on(node, |_, job| job.standing.due() < FAR_FUTURE)
        })
    }

    /// The first booked job that a running one at `sites` would delay if it also ran throughout `window`, with its start.
    pub(in crate::queue) fn first_delayed(
        &self,
        request: &Request,
        sites: &[Site],
        window: Interval,
        cluster: &Cluster,
    ) -> Option<(&Request, Time)> {
        let is_timed = |job: &BookedJob| job.standing.due() < FAR_FUTURE;
        let mut sites = sites.to_vec();
        sites.sort_by_key(Site::node);
        let mut delayed = Vec::new();
        for sites in by_node(&sites) {
            let clash = self.first_clash(request, sites, window, |_, job| is_timed(job));
            let begins_then = |occupancy: &Occupancy| {
                occupancy.first_instant_in(window).map(Interval::start) == clash
            };
            let here = self
                .booked_on(sites[0].node())
                .filter(|(.., occupancy)| clash.is_some() && begins_then(occupancy));
            delayed.extend(here.map(|(_, job, _)| job));
        }
        // Bookings on other nodes matter only through the pooled amounts that reservations leave.
        if !cluster.plan().is_empty() {
            let timed =
                self.by_start().map(|(_, key)| &self.jobs[key]).take_while(|job| is_timed(job));
            let timed: Vec<_> =
                timed.filter_map(|job| Some((job, job.standing.occupancy()?))).collect();
            let is_crowded = |instant| {
                let then = timed.iter().filter(|(_, occupancy)| occupancy.overlaps(instant));
                cluster.crowds_pool(request, instant, then.map(|(job, _)| &job.request))
            };
            let crowded = timed.iter().filter(|(_, occupancy)| {
                occupancy.first_instant_in(window).is_some_and(is_crowded)
            });
            delayed.extend(crowded.map(|&(job, _)| job));
        }
        let is_near = |job: &BookedJob| {
            job.standing
                .occupancy()
                .is_some_and(|booked| sites.iter().any(|site| booked.is_on(site.node())))
        };
        // The job may also need room that reservations hold, which they can leave only for room that is booked.
        if delayed.is_empty() && self.moves_to_extend(request, cluster).is_none() {
            delayed.extend(
                self.by_start().map(|(_, key)| &self.jobs[key]).take_while(|job| is_timed(job)),
            );
        }
        let first = delayed
            .into_iter()
            .min_by_key(|job| (job.standing.due(), !is_near(job), job.request.job()))?;
        Some((&first.request, first.standing.due()))
    }

    /// The bookings on `node` that a job at `rank` heeds: the firm ones, and the deferred ones that are ahead of it.
    pub(in crate::queue) fn heeded_on(
        &self,
        node: NodeId,
        rank: &Rank,
    ) -> Vec<(&Request, &Occupancy)> {
        self.chosen_on(node, |_, job| job.status == Status::Firm || is_deferred_ahead(job, rank))
    }

    /// Those bookings on `node` that are `heeded`, whatever their status.
    pub(in crate::queue) fn chosen_on(
        &self,
        node: NodeId,
        heeded: impl Fn(JobKey, &BookedJob) -> bool,
    ) -> Vec<(&Request, &Occupancy)> {
        let booked = self.booked_on(node).filter(|&(key, job, _)| heeded(key, job));
        booked.map(|(_, job, occupancy)| (&job.request, occupancy)).collect()
    }

    fn booked_on(&self, node: NodeId) -> impl Iterator<Item = (JobKey, &BookedJob, &Occupancy)> {
        let jobs = self.on_node(node).iter().map(|&key| (key, &self.jobs[key]));
        jobs.filter_map(|(key, job)| Some((key, job, job.standing.occupancy()?)))
    }
}

fn is_deferred_ahead(job: &BookedJob, rank: &Rank) -> bool {
    job.status == Status::Deferred && job.rank < *rank
}
