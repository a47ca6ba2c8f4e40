//! Keeping a deep `easy` queue cheap.
//!
//! After an early end nearly every booking can move, and making hundreds again for each end would take most of a
//! replay. So where there are many, most walks are shallow: they book the first few afresh and defer the others. A
//! deferred booking stays as it is, and no job behind it may start across it. A deep walk makes them all again,
//! once in as many walks as there are bookings.

use opportunistic::NodeId;
use resource_types::{Interval, Time};
use smallvec::{SmallVec, smallvec};

use super::{Backlog, Rule};
use crate::placement::Access;
use crate::queue::lists::JobKey;
use crate::queue::waiting::Rank;

/// The depth of a shallow walk.
pub(super) const SHALLOW_DEPTH: u32 = 32;

impl Backlog {
    /// What the bookings that a job at `rank` must heed leave of `node`'s present room, throughout `window`.
    pub(super) fn access(
        &self,
        node: NodeId,
        window: Interval,
        rank: &Rank,
        with_cards: bool,
    ) -> Access {
        let deferred = self.deferred.get(&node).map_or(&[][..], |keys| keys);
        let contested =
            if self.rule == Rule::Nobody { None } else { self.future.contested(node, window) };
        if contested.is_none() && deferred.is_empty() {
            return Access::Full;
        }
        let Some(mut room) = self.future.room(node, contested.unwrap_or(window), with_cards) else {
            return Access::Denied;
        };
        if deferred.is_empty() {
            return Access::Within(room);
        }
        let ahead =
            deferred.iter().map(|&key| &self.lists.jobs[key].job).filter(|job| job.rank < *rank);
        let ahead = ahead.filter_map(|job| Some((&job.request, job.hold()?)));
        if self.future.books_whole_nodes && ahead.clone().any(|(_, hold)| hold.overlaps(window)) {
            return Access::Denied;
        }
        // Use rises only where a booking starts.
        for instant in ahead.clone().filter_map(|(_, hold)| hold.first_instant_in(window)) {
            let Some(mut left) = self.future.room(node, instant, with_cards) else { continue };
            for (request, hold) in ahead.clone().filter(|(_, hold)| hold.overlaps(instant)) {
                for site in hold.sites_on(node) {
                    left.take_what_there_is(site.part_of(request), site.devices());
                }
            }
            room = room.within(&left);
        }
        Access::Within(room)
    }

    /// The start of the first booking on `node` that a job at `rank` must heed.
    pub(super) fn first_booked(&self, node: NodeId, rank: &Rank) -> Option<Time> {
        let mut first = self.future.first_booked(node);
        for job in
            self.deferred.get(&node).into_iter().flatten().map(|&key| &self.lists.jobs[key].job)
        {
            if let Some(hold) = job.hold().filter(|_| job.rank < *rank) {
                first = Some(first.map_or(hold.start, |first| first.min(hold.start)));
            }
        }
        first
    }

    /// Whether it may have bookings to defer.
    pub(super) fn is_deep(&self) -> bool {
        matches!(self.rule, Rule::Easy { depth } if depth > SHALLOW_DEPTH)
    }

    /// Decides how deep the walk goes in each set of included lanes that share nodes.
    pub(super) fn choose_depths(&mut self, now: Time) {
        if !self.is_deep() {
            return;
        }
        let mut left = self.included.clone();
        while let Some(first) = left.pop() {
            let (mut set, mut next): (SmallVec<[usize; 4]>, _) = (smallvec![first], 0);
            while let Some(&lane) = set.get(next) {
                set.extend(
                    left.extract_if(.., |other| self.lists.lanes[lane].overlaps.contains(other)),
                );
                next += 1;
            }
            self.choose_depth(&set, now);
        }
    }

    /// Puts a lifted booking where the jobs behind it see it.
    pub(super) fn defer(&mut self, key: JobKey) {
        let filed = &mut self.lists.jobs[key];
        filed.is_deferred = true;
        for node in filed.job.hold().into_iter().flat_map(crate::cluster::Hold::nodes) {
            self.deferred.entry(node).or_default().push(key);
        }
    }

    /// Leaves a deferred booking lifted. It may be far from the earliest by now.
    pub(super) fn recall(&mut self, key: JobKey) -> bool {
        let filed = &mut self.lists.jobs[key];
        if !std::mem::take(&mut filed.is_deferred) {
            return false;
        }
        filed.tries_every_node = true;
        for node in filed.job.hold().into_iter().flat_map(crate::cluster::Hold::nodes) {
            self.deferred.entry(node).or_default().retain(|other| *other != key);
        }
        true
    }

    fn choose_depth(&mut self, set: &[usize], now: Time) {
        let lanes = || set.iter().map(|&lane| &self.lists.lanes[lane]);
        let bookings: usize = lanes().map(|lane| lane.booked.len()).sum();
        let walks = lanes().map(|lane| lane.shallow_walks).max().unwrap_or(0);
        let is_at_the_back = lanes()
            .all(|lane| lane.booked.last_key_value().map(|(last, _)| last) < lane.from.as_ref());
        if walks == 0 && (is_at_the_back || bookings <= SHALLOW_DEPTH as usize) {
            return;
        }
        let mut due = self
            .starts
            .iter()
            .take_while(|&&(start, _)| start <= now)
            .map(|&(_, key)| &self.lists.jobs[key]);
        let is_shallow = bookings > (SHALLOW_DEPTH as usize).max(walks)
            && !due.any(|filed| filed.is_deferred && set.contains(&filed.lane));
        for &number in set {
            let lane = &mut self.lists.lanes[number];
            let was_shallow = std::mem::replace(&mut lane.is_shallow, is_shallow);
            lane.shallow_walks = if is_shallow { walks + 1 } else { 0 };
            if is_shallow == was_shallow {
                continue;
            }
            lane.from = Some(Rank::FRONT);
            if !is_shallow && !std::mem::replace(&mut lane.has_gained_all, true) {
                self.to_wake.push(number);
            }
            for key in lane.booked.values().copied().collect::<Vec<_>>() {
                self.lift(key);
                if is_shallow {
                    self.defer(key);
                }
            }
        }
    }
}
