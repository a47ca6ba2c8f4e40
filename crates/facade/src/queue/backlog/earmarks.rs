//! Moving pooled reservations to other nodes for the sake of a waiting job.
//!
//! A walk takes the earmarks as they are. Afterwards, the first job of each lane may have them moved if it can then start at once. A job that
//! could never be booked beside them has them moved as soon as other nodes have drained.

use opportunistic::Class;
use resource_types::Span;

use super::Backlog;
use super::attempt::{Means, Outcome};
use crate::cluster::{Cluster, Obstacle, Proposal, window};
use crate::placement::Access;
use crate::queue::bookings::Standing;
use crate::queue::job::JobKey;
use crate::queue::lists::LaneId;
use crate::queue::pass::Pass;
use crate::queue::rank::Rank;
use crate::request::{JobId, Request};

impl Backlog {
    /// Starts the foremost of the lanes' first jobs that can start if earmarks move. Returns whether a job has left the backlog.
    #[inline]
    pub(super) fn start_by_moving_earmarks(&mut self, pass: &mut Pass<'_>) -> bool {
        if !pass.cluster.has_movable_earmarks()
            || self.class == Class::Opportunistic
            || pass.is_stopped
        {
            return false;
        }
        let lanes = 0..self.lists.lanes().len();
        let mut firsts: Vec<_> =
            lanes.filter_map(|lane| self.first_of_lane(lane, pass.cluster)).collect();
        // The ranks of jobs that await a turn go by the numbers of their users, which mean nothing.
        firsts.sort_unstable_by_key(|&key| {
            let rank = &self.lists[key].rank;
            (
                rank.tier(),
                rank.awaits_turn(),
                Some(rank).filter(|_| !rank.awaits_turn()),
                rank.arrival(),
            )
        });
        firsts.into_iter().any(|key| {
            matches!(
                self.attempt(key, Means::MovingEarmarks, pass),
                Outcome::Started | Outcome::Held
            )
        })
    }

    /// The jobs that could be the next to go and that earmarks have come to leave no room at any time.
    pub(in crate::queue) fn firsts_kept_out(&self, cluster: &Cluster) -> Vec<JobId> {
        let listed = (0..self.lists.lanes().len()).flat_map(|lane| self.firsts_of_users(lane));
        let firsts =
            listed.chain(self.lists.arrivals().first()).map(|(_, key)| &self.lists[key].request);
        let is_kept_out = |request: &&Request| {
            cluster.check(request).is_err_and(|refusal| *refusal.obstacle() == Obstacle::Kept)
        };
        firsts.filter(is_kept_out).map(Request::job).collect()
    }

    /// The lane's first job, and if that awaits a turn, the first of each other user.
    fn firsts_of_users(&self, lane: LaneId) -> impl Iterator<Item = (&Rank, JobKey)> {
        let jobs = self.lists.in_lane(lane);
        std::iter::successors(jobs.first(), |(rank, _)| {
            jobs.after(&rank.awaits_turn().then(|| rank.next_user())?)
        })
    }

    /// If all the lane's jobs await a turn, it is the oldest of their users' first ones.
    fn first_of_lane(&self, lane: LaneId, cluster: &Cluster) -> Option<JobKey> {
        let within_limits = self
            .firsts_of_users(lane)
            .filter(|&(rank, key)| !(rank.awaits_turn() && self.is_over_limit(key, cluster)));
        within_limits.min_by_key(|(rank, _)| rank.arrival()).map(|(_, key)| key)
    }

    /// Moves earmarks so that a job can start now and delay no other's booking, and returns where.
    pub(super) fn move_earmarks_for(
        &mut self,
        key: JobKey,
        cluster: &mut Cluster,
    ) -> Option<Proposal> {
        let request = self.lists[key].wanted();
        let window = window(cluster.now(), request.time_limit())?;
        let access = |node| {
            let rooms = self.bookings.rooms_beside(
                node,
                request,
                window,
                request.uses_devices(),
                |other, _| other != key,
            );
            rooms
                .map(|(_, room)| room)
                .reduce(|least, room| least.within(&room))
                .map_or(Access::Full, Access::Within)
        };
        let booked = &|node| self.bookings.chosen_on(node, |other, _| other != key);
        let (proposal, moves) = request.find_alternative(|request| {
            let (proposal, moves) = cluster.try_propose_moving(request, access, booked)?;
            (moves.sources().next().is_some() && self.bookings.pool_admits(request, cluster))
                .then_some((proposal, moves))
        })?;
        self.wakeups.free(moves.sources());
        cluster.move_earmarks(moves);
        Some(proposal)
    }

    /// If earmarks alone keep a job from being booked, has them move, now or later, and returns the job's new standing. `found` is a standing
    /// that takes the place of the job's own.
    #[inline]
    pub(super) fn make_way_for(
        &mut self,
        key: JobKey,
        found: Option<&Standing>,
        cluster: &mut Cluster,
    ) -> Option<Standing> {
        let now = cluster.now();
        if !cluster.has_movable_earmarks() {
            return None;
        }
        match *found.or(self.bookings.get(key).map(|own| &own.standing))? {
            Standing::Unbookable { retry } if retry <= now => self.try_moves_for(key, cluster),
            _ => None,
        }
    }

    /// The moves stand only if they let the job be booked, or two jobs could push the same shares to and fro for ever. Otherwise the job
    /// tries again when it has waited twice as long.
    fn try_moves_for(&mut self, key: JobKey, cluster: &mut Cluster) -> Option<Standing> {
        let (mut before, mut sources) = (None, Vec::new());
        for _ in 0..self.lists[key].request.alternatives().map(|request| request.gang()).max()? {
            let booked = &|node| self.bookings.chosen_on(node, |_, _| true);
            let Some(moves) = cluster.make_way_for(self.lists[key].wanted(), booked) else { break };
            before.get_or_insert_with(|| cluster.save_earmarks());
            sources.extend(moves.sources());
            cluster.move_earmarks(moves);
            let standing = self.search(key, cluster).filter(Standing::holds_up_others);
            if standing.is_some() {
                self.wakeups.free(sources);
                return standing;
            }
        }
        cluster.restore_earmarks(before?);
        let waited = cluster.now().saturating_since(self.lists[key].submitted);
        Some(Standing::Unbookable { retry: cluster.now().saturating_add(waited.max(Span::HOUR)) })
    }
}
