//! Changing jobs and their order between passes, so that each keeps what it has been promised.

use resource_types::{Interval, Time};

use super::Backlog;
use crate::cluster::{Cluster, Occupancy};
use crate::placement::Site;
use crate::queue::bookings::{Backfill, Standing, Status};
use crate::queue::job::{JobKey, WaitingJob};
use crate::queue::rank::Rank;
use crate::request::{JobId, Request};

impl Backlog {
    /// Puts `new` in place of the job at `key`, from which it differs at most in its priority, time limit and nodes.
    pub(in crate::queue) fn replace(
        &mut self,
        key: JobKey,
        mut new: WaitingJob,
        cluster: &Cluster,
    ) {
        let is_conservative = self.bookings.backfill() == Backfill::Conservative;
        // Otherwise its rank alone says what it gets.
        if self.lists[key].rank.turn().is_none()
            && !(is_conservative && self.bookings.get(key).is_some())
        {
            self.remove(key);
            return self.push(new);
        }
        self.catch_up(cluster);
        let is_late = self.bookings.first_start().is_some_and(|start| start < cluster.now());
        if is_conservative && (is_late || self.wakeups.news().may_break_bookings) {
            self.repair(cluster);
        }
        let (standing, age) =
            (self.bookings.get(key).map(|job| job.standing.clone()), self.bookings.age(key));
        let old = self.remove(key);
        let nodes = |request: Request| {
            (request.eligible().cloned(), request.selector().cloned(), request.parts().to_vec())
        };
        let is_moved =
            !old.request.alternatives().map(nodes).eq(new.request.alternatives().map(nodes));
        let is_alike = !is_moved && new.request.time_limit() == old.request.time_limit();
        let standing = match standing {
            // A booking with no end would not fit again beside the far ones that wait for it, so it is not checked for nothing.
            Some(Standing::Booked(booked)) if !(is_alike && is_conservative) => {
                self.carry_over(&booked, &new.request.choose(booked.chosen), cluster)
            }
            other => other.filter(|_| is_alike),
        };
        if is_conservative && standing.is_none() {
            return self.push(new);
        }
        (new.rank, new.account) = (new.rank.in_turn_of(&old.rank), old.account);
        let key = self.lists.add(new);
        let group = self.list(key, cluster);
        self.join_turns(key, cluster);
        if let Some(standing) = standing {
            self.bookings.insert(
                key,
                standing,
                if is_conservative { Status::Firm } else { Status::Lifted },
                &self.lists,
            );
            if let Some(age) = age {
                self.bookings.defer(key, age);
            }
            self.charge_limits(key, cluster);
        }
        if !is_conservative {
            self.wakeups.wake_job(key);
        } else if is_moved {
            self.wakeups
                .free(self.lists.lanes()[self.lists.group(group).lane()].nodes().iter().copied());
        }
    }

    /// Gives every job the rank that `rank_of` says, which must have its turn. Only where a job has come ahead of a booking
    /// does the next walk look again, and a booking that still fits then stays.
    pub(in crate::queue) fn rank_again(&mut self, rank_of: impl Fn(&WaitingJob) -> Rank) {
        let is_easy = matches!(self.bookings.backfill(), Backfill::Easy { .. });
        let booked =
            self.bookings.keys().filter(|_| is_easy).map(|key| (self.lists[key].rank.clone(), key));
        let mut booked: Vec<_> = booked.collect();
        booked.sort_unstable();
        // For each booking, the foremost new rank among the jobs that were behind it, up to the next booking.
        let mut foremost: Vec<Option<Rank>> = vec![None; booked.len()];
        self.lists.rank_again(|_, job| {
            let new = rank_of(job);
            if let Some(ahead) = booked.partition_point(|(rank, _)| *rank < job.rank).checked_sub(1)
                && foremost[ahead].as_ref().is_none_or(|known| new < *known)
            {
                foremost[ahead] = Some(new.clone());
            }
            new
        });
        self.bookings.follow_ranks(&self.lists);
        if let Some(turns) = &mut self.turns {
            turns.follow_ranks(&self.lists);
        }
        if let Some(claimants) = &mut self.claimants {
            claimants.follow_ranks(&self.lists);
        }

        let mut foremost_behind = None;
        for ((_, key), foremost) in booked.into_iter().zip(foremost).rev() {
            foremost_behind = foremost_behind.into_iter().chain(foremost).min();
            if foremost_behind.as_ref().is_some_and(|behind| *behind < self.lists[key].rank) {
                self.wakeups
                    .free(self.bookings.occupancy(key).into_iter().flat_map(Occupancy::nodes));
                if let Some(lane) = self.lists.lane_of(key) {
                    self.wakeups.wake_lane(lane);
                }
            }
        }
    }

    /// Changes how many jobs an `easy` backlog books.
    pub(in crate::queue) fn set_depth(&mut self, depth: u32) {
        self.bookings.set_depth(depth);
        self.wakeups.wake_all();
    }

    /// The first booked job that a running one would delay if it also ran throughout `window`, and when that is due.
    pub(in crate::queue) fn first_delayed(
        &mut self,
        request: &Request,
        window: Interval,
        cluster: &Cluster,
    ) -> Option<(JobId, Time)> {
        self.bookings.first_start()?;
        self.catch_up(cluster);
        let delayed = self.bookings.first_delayed(
            request,
            cluster.job(request.job())?.sites(),
            window,
            cluster,
        );
        delayed.map(|(booked, start)| (booked.job(), start))
    }

    /// Takes in the cluster's news early, and leaves the next pass to act on it.
    fn catch_up(&mut self, cluster: &Cluster) {
        self.follow_known_tenants(cluster);
        self.follow_cluster(cluster);
    }

    /// The booking that a job keeps when its request becomes `new`. Under `easy` the next walk checks that it still fits.
    fn carry_over(&self, old: &Occupancy, new: &Request, cluster: &Cluster) -> Option<Standing> {
        let is_allowed = |site: &Site| {
            cluster.fleet().allows(new, site.node()) && site.part_of(new).allows(site.node())
        };
        if !old.sites.iter().all(is_allowed) {
            None
        } else if self.bookings.backfill() == Backfill::Conservative {
            self.bookings.same_place(new, old, cluster)
        } else {
            Some(Standing::Booked(Occupancy::unchecked(old.start, old.sites.clone(), new)))
        }
    }
}
