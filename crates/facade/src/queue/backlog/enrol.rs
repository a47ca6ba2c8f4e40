//! Keeping the waiting jobs in step with the cluster's tenants.

use super::{Backlog, Rule};
use crate::cluster::Cluster;
use crate::queue::lists::{Filed, JobKey};
use crate::queue::turns::Turns;
use crate::queue::waiting::{Standing, Waiting};
use crate::tenants::Accounts;

impl Backlog {
    /// Starts over if the tenants have been set again, or the cluster is another that numbers its users otherwise.
    pub(in crate::queue) fn follow_tenants(&mut self, cluster: &Cluster) {
        let accounts = cluster.accounts();
        let is_current = match (&self.turns, accounts) {
            (None, None) => true,
            (Some(turns), Some(accounts)) => turns.is_for(accounts),
            _ => false,
        };
        if !is_current {
            self.start_over(accounts);
        }
    }

    /// Counts the bookings of `other` towards limits and shares.
    pub(in crate::queue) fn count_bookings_of(&mut self, other: &mut Self, cluster: &Cluster) {
        if let Some(accounts) = cluster.accounts().filter(|_| self.len() > 0) {
            self.follow_tenants(cluster);
            other.follow_tenants(cluster);
            // Starting over later would forget them.
            self.unfile_if_outdated(cluster);
            if let (Some(turns), Some(other)) = (&mut self.turns, &other.turns) {
                turns.count_promises_of(other, accounts);
            }
        }
    }

    /// `None` unless they are for the cluster's tenants.
    pub(in crate::queue) fn turns(&self, cluster: &Cluster) -> Option<&Turns> {
        self.turns
            .as_deref()
            .filter(|turns| cluster.accounts().is_some_and(|accounts| turns.is_for(accounts)))
    }

    /// The first job in turn that could use a node of `job`, if that awaits a turn and is not the first itself. O(n).
    pub(in crate::queue) fn first_ahead(
        &self,
        job: &Waiting,
        cluster: &Cluster,
    ) -> Option<&Waiting> {
        let (mut turns, accounts) =
            (self.turns(cluster).filter(|_| job.rank.awaits_turn())?.clone(), cluster.accounts()?);
        turns.relist(job.rank.tier, cluster);
        let own = &self.lists.jobs[self.lists.key(job.request.job())?];
        let is_rival = |filed: &&Filed| {
            filed.job.rank.tier == job.rank.tier
                && (self.is_in_order || self.lists.lanes[own.lane].overlaps.contains(&filed.lane))
                && turns.excess(&filed.job, accounts).is_none()
        };
        let rivals = self.lists.jobs.values().filter(is_rival).map(|filed| &filed.job);
        rivals.min_by_key(|job| turns.order(job, accounts)).filter(|first| first.rank != job.rank)
    }

    /// Whether the one job that has arrived may be placed without being filed.
    pub(super) fn may_skip_turns(&self, cluster: &Cluster) -> bool {
        let (Some(turns), Some(job)) = (&self.turns, self.arrivals.front()) else { return true };
        let is_within = |accounts: &Accounts| {
            let tenant = accounts.find_tenant(job.request.owner().tenant());
            let counted = |id| turns.counted(id, accounts);
            tenant.is_none_or(|tenant| accounts.excess(tenant, &job.request, counted).is_none())
        };
        self.arrivals.len() == 1
            && cluster
                .accounts()
                .is_some_and(|accounts| !accounts.has_limits() || is_within(accounts))
    }

    /// Files the arrivals under their users, and takes back the turns that no longer hold.
    pub(super) fn enrol(&mut self, cluster: &mut Cluster) {
        while let Some(mut job) = self.arrivals.pop_front() {
            if job.account.is_none() {
                job.account = cluster.open_account(&job.request);
                self.last_turn += 1;
                job.rank.set_turn(Some(self.last_turn));
            }
            if let Some(user) = job.account.filter(|_| !has_booking(&job)) {
                job.booking = None;
                job.rank.await_turn(user);
            }
            let key = self.file_unvisited(job, cluster);
            self.overtake_own(key, cluster);
        }
        while let Some(key) = self.unbooked.pop() {
            if self.lists.jobs.get(key).is_some_and(|filed| !has_booking(&filed.job)) {
                self.revoke(key, cluster);
            }
        }
        self.settle_turns(cluster);
        if self.turns.as_mut().is_some_and(|turns| std::mem::take(&mut turns.is_overpromised)) {
            self.revoke_over_limits(cluster);
        }
    }

    /// Takes in what has started and ended, and notes the groups that have come within their limits.
    pub(super) fn settle_turns(&mut self, cluster: &Cluster) {
        let (Some(turns), Some(accounts)) = (&mut self.turns, cluster.accounts()) else { return };
        if !turns.catch_up(accounts) {
            let users = self.lists.jobs.values().filter_map(|filed| filed.job.account);
            users.for_each(|user| turns.note_change(user));
        }
        turns.settle(accounts);
        for group in turns.freed.drain(..) {
            if !std::mem::replace(&mut self.lists.groups[group].is_freed, true) {
                self.freed_groups.push(group);
            }
        }
    }

    pub(super) fn is_over_limit(&self, job: &Waiting, cluster: &Cluster) -> bool {
        let turns = self.turns.as_ref().zip(cluster.accounts());
        turns.is_some_and(|(turns, accounts)| turns.excess(job, accounts).is_some())
    }

    /// Gives a job that has no booking this turn, and returns its new key.
    pub(super) fn give_turn(
        &mut self,
        key: JobKey,
        turn: Option<u64>,
        cluster: &Cluster,
    ) -> JobKey {
        let mut job = self.unlist(key);
        job.rank.set_turn(turn);
        self.file(job, cluster)
    }

    fn start_over(&mut self, accounts: Option<&Accounts>) {
        self.unfile();
        self.turns = accounts.map(|accounts| {
            Box::new(Turns::new(accounts, self.class, self.rule == Rule::Conservative))
        });
        // Booked jobs get their turns again in the order that they had.
        for mut job in self.arrivals.drain() {
            job.account = None;
            if accounts.is_none() {
                job.rank.set_turn(None);
            }
            self.arrivals.push(job);
        }
    }

    pub(super) fn file_unvisited(&mut self, job: Waiting, cluster: &Cluster) -> JobKey {
        let key = self.file(job, cluster);
        self.unvisited.push(key);
        key
    }

    fn revoke(&mut self, key: JobKey, cluster: &Cluster) {
        let mut job = self.take(key);
        if let Some(user) = job.account {
            job.rank.await_turn(user);
        }
        self.file_unvisited(job, cluster);
    }

    /// After a limit was lowered, or jobs started that the queue did not place. The last to be booked go first.
    fn revoke_over_limits(&mut self, cluster: &Cluster) {
        let booked = self
            .lists
            .lanes
            .iter()
            .flat_map(|lane| lane.jobs.iter().take_while(|(rank, _)| !rank.awaits_turn()));
        let mut booked: Vec<_> = booked.map(|(rank, &key)| (rank.clone(), key)).collect();
        booked.sort_unstable();
        for (_, key) in booked.into_iter().rev() {
            if self.is_over_limit(&self.lists.jobs[key].job, cluster) {
                self.revoke(key, cluster);
            }
        }
        self.settle_turns(cluster);
    }

    /// Under `easy`, an arrival takes the turn of a less urgent job of the same user on the same nodes.
    fn overtake_own(&mut self, key: JobKey, cluster: &Cluster) {
        let (new, jobs) = (&self.lists.jobs[key], &self.lists.jobs);
        let (Rule::Easy { .. }, Some((turns, accounts)), Some(user)) =
            (self.rule, self.turns.as_ref().zip(cluster.accounts()), new.job.account)
        else {
            return;
        };
        let is_overtaken = |&old: &JobKey| {
            let old = &jobs[old];
            new.job.rank.outranks(&old.job.rank)
                && old.job.rank.tier == new.job.rank.tier
                && self.lists.lanes[new.lane].overlaps.contains(&old.lane)
                && accounts
                    .excess(user, &new.job.request, |id| {
                        turns.counted_beside(&old.job, id, accounts)
                    })
                    .is_none()
        };
        let Some(old) =
            turns.booked(user).find(is_overtaken).filter(|_| new.job.rank.awaits_turn())
        else {
            return;
        };
        let turn = jobs[old].job.rank.turn();
        self.revoke(old, cluster);
        let key = self.give_turn(key, turn, cluster);
        self.unvisited.push(key);
    }
}

/// Whether it holds up others, which is what a turn is for.
fn has_booking(job: &Waiting) -> bool {
    matches!(job.booking, Some(Standing::Booked(_) | Standing::BehindOthers))
}
