//! How many jobs `easy` books, and how a deep queue stays cheap.
//!
//! After an early end nearly every booking can move, and making hundreds again for each end would take most of a replay.
//! So where there are many, only the first few are kept at their earliest, and the others are *deferred*: they stay as
//! they are, and no job behind one may start across it. They are all made again once they have been left alone for as
//! many walks as there are bookings.

use resource_types::Time;

use super::{Backfill, Bookings, LaneBookings, Status};
use crate::queue::job::JobKey;
use crate::queue::lists::{Crowds, Footprint, LaneId, Lanes, WaitLists};
use crate::queue::rank::Rank;

/// So many bookings on the same nodes are always at their earliest.
const FIRM_DEPTH: u32 = 32;

/// What a walk does about the deeper bookings of some lanes that share nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::queue) enum DeepBookings {
    /// They stay firm or deferred, as they are.
    Stay,
    /// The walk must go through the lanes from the front, and defer them.
    Defer,
    /// They have been lifted, and the walk must try them on all their nodes.
    Renew,
}

impl Bookings {
    /// Whether there can be more bookings than are kept at their earliest.
    #[inline]
    pub(in crate::queue) fn is_deep(&self) -> bool {
        matches!(self.backfill, Backfill::Easy { depth } if depth > FIRM_DEPTH)
    }

    /// Changes the depth of an `easy` backlog. The next walk must go through every lane.
    pub(in crate::queue) fn set_depth(&mut self, depth: u32) {
        self.backfill = Backfill::Easy { depth };
        for key in self.keys().collect::<Vec<_>>() {
            self.set_status(key, Status::Lifted);
        }
    }

    /// Whether the depth allows every job of `lane` a booking at `rank`. The firm bookings behind that must have been lifted.
    #[inline]
    pub(in crate::queue) fn may_book(&self, lane: LaneId, rank: &Rank, lanes: &Lanes) -> bool {
        let depth = match self.backfill {
            Backfill::Easy { depth } => depth,
            other => return other == Backfill::Conservative,
        };
        let add = |booked: u32, rival: &LaneBookings| {
            Some(booked + rival.depth).filter(|&booked| booked < depth)
        };
        let booked = self.rivals(lane, lanes).try_fold(0, add).unwrap_or(depth);
        if booked >= depth || !self.defers_in(lane, lanes) {
            return booked < depth;
        }
        // A search does not see deferred bookings, so none may be ahead.
        let is_ahead =
            |rival: &LaneBookings| rival.deferred.first().is_some_and(|first| first.0 < rank);
        booked < FIRM_DEPTH && !self.rivals(lane, lanes).any(is_ahead)
    }

    /// [`Self::may_book`] for one listed job.
    #[inline]
    pub(in crate::queue) fn may_book_job(&self, key: JobKey, lists: &WaitLists) -> bool {
        lists
            .footprint_of(key)
            .is_some_and(|footprint| self.may_book_in(footprint, &lists[key].rank, lists))
    }

    /// The lane's next job behind `position`, if the depth allows it a booking. In a crowd it is the next that the depth allows one.
    #[inline]
    pub(in crate::queue) fn next_to_book<'a>(
        &self,
        lane: LaneId,
        position: &Rank,
        lists: &'a WaitLists,
    ) -> Option<(&'a Rank, JobKey)> {
        if self.may_book_in((lane, None), position, lists) {
            return lists.in_lane(lane).after(position);
        }
        // Such a job shares no node with one of the bookings that have used up the depth.
        let (crowds, depth) =
            (lists.crowds().filter(|crowds| crowds.is_crowd(lane))?, self.depth()?);
        let booked = self.footprints_of_rivals((lane, None), crowds, lists).take(depth);
        let members = booked.flat_map(|booked| crowds.apart_in(lane, booked));
        let waiting = members.filter(|&member| !crowds.jobs(member).is_empty());
        let open =
            waiting.filter(|&member| self.may_book_in((lane, Some(member)), position, lists));
        open.filter_map(|member| crowds.jobs(member).after(position)).min()
    }

    #[inline]
    fn may_book_in(&self, footprint: Footprint, rank: &Rank, lists: &WaitLists) -> bool {
        self.may_book(footprint.0, rank, lists.lanes())
            || lists.crowds().zip(self.depth()).is_some_and(|(crowds, depth)| {
                self.footprints_of_rivals(footprint, crowds, lists).take(depth).count() < depth
            })
    }

    /// The footprint of each booked job that counts towards the depth of `footprint`.
    fn footprints_of_rivals(
        &self,
        footprint: Footprint,
        crowds: &Crowds,
        lists: &WaitLists,
    ) -> impl Iterator<Item = Footprint> {
        let keys = self
            .rivals(footprint.0, lists.lanes())
            .filter(|rival| rival.depth > 0)
            .flat_map(|rival| rival.current.keys());
        let firm = keys.filter(|&key| {
            self.jobs[key].status == Status::Firm && self.jobs[key].standing.holds_up_others()
        });
        firm.map(|key| (self.jobs[key].lane, crowds.member_of(key)))
            .filter(move |&other| crowds.overlap(footprint, other))
    }

    fn depth(&self) -> Option<usize> {
        if let Backfill::Easy { depth } = self.backfill { Some(depth as usize) } else { None }
    }

    /// Whether the lane's deeper bookings are deferred.
    #[inline]
    pub(in crate::queue) fn defers_in(&self, lane: LaneId, lanes: &Lanes) -> bool {
        self.is_deep() && (self.by_lane[lane].defers || self.has_deferred_rivals(lane, lanes))
    }

    /// Whether any deferred booking counts towards the depth of `lane`.
    pub(in crate::queue) fn has_deferred_rivals(&self, lane: LaneId, lanes: &Lanes) -> bool {
        self.rivals(lane, lanes).any(|rival| !rival.deferred.is_empty())
    }

    /// Whether a job of the lane that arrives at `rank` is ahead of any booking that it could displace.
    pub(in crate::queue) fn has_bookings_behind(
        &self,
        lane: LaneId,
        rank: &Rank,
        lanes: &Lanes,
    ) -> bool {
        let others = lanes[lane].overlaps().iter().map(|&other| &self.by_lane[other]);
        others
            .flat_map(|other| [&other.current, &other.deferred])
            .any(|jobs| jobs.last() > Some(rank))
    }

    /// Decides for the lanes of `set`, which share nodes, before a walk. They are `disturbed` if jobs have ended on their
    /// nodes, or have come ahead of their bookings.
    pub(in crate::queue) fn choose_depth(
        &mut self,
        set: &[LaneId],
        disturbed: bool,
        now: Time,
        lanes: &Lanes,
    ) -> DeepBookings {
        let of_set = || set.iter().map(|&lane| &self.by_lane[lane]);
        let count: usize = of_set().map(|lane| lane.current.len() + lane.deferred.len()).sum();
        let with_deferred = || of_set().filter(|lane| !lane.deferred.is_empty());
        let age = with_deferred().map(|lane| lane.age).max().unwrap_or(0);
        let is_deferred = |key: JobKey| {
            self.jobs[key].status == Status::Deferred && set.contains(&self.jobs[key].lane)
        };
        if self.due(now).any(is_deferred) || (disturbed && count <= FIRM_DEPTH.max(age) as usize) {
            let deferred: Vec<_> = with_deferred().flat_map(|lane| lane.deferred.keys()).collect();
            for &key in &deferred {
                self.set_status(key, Status::Lifted);
            }
            return if deferred.is_empty() { DeepBookings::Stay } else { DeepBookings::Renew };
        } else if !disturbed {
            return DeepBookings::Stay;
        }
        let is_new = set.iter().any(|&lane| !self.defers_in(lane, lanes));
        for &lane in set {
            (self.by_lane[lane].defers, self.by_lane[lane].age) = (true, age + 1);
        }
        if is_new { DeepBookings::Defer } else { DeepBookings::Stay }
    }

    /// Forgets what [`Self::choose_depth`] has decided for a lane, once the walk is over.
    pub(in crate::queue) fn end_walk(&mut self, lane: LaneId) {
        self.by_lane[lane].defers = false;
    }

    /// For how many walks the job's booking has been left alone, if it is deferred.
    pub(in crate::queue) fn age(&self, key: JobKey) -> Option<u32> {
        let job = self.get(key).filter(|job| job.status == Status::Deferred)?;
        Some(self.by_lane[job.lane].age)
    }

    /// Defers a booking that has been left alone for `age` walks.
    pub(in crate::queue) fn defer(&mut self, key: JobKey, age: u32) {
        let lane = &mut self.by_lane[self.jobs[key].lane];
        lane.age = if lane.defers || !lane.deferred.is_empty() { lane.age.max(age) } else { age };
        self.set_status(key, Status::Deferred);
    }

    /// The lanes whose bookings count towards the depth of `lane`. Each reservation has a depth of its own.
    #[inline]
    fn rivals(&self, lane: LaneId, lanes: &Lanes) -> impl Iterator<Item = &LaneBookings> {
        let is_rival = move |&&other: &&LaneId| {
            other == lane || lanes[other].reservation() == lanes[lane].reservation()
        };
        lanes[lane].overlaps().iter().filter(is_rival).map(|&other| &self.by_lane[other])
    }
}
