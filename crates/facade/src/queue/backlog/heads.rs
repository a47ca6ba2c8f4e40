//! Choosing the jobs that are booked on their tenants' limits, and keeping their claims up to date.

use opportunistic::Class;

use super::Backlog;
use crate::cluster::Cluster;
use crate::queue::bookings::Backfill;
use crate::queue::job::{JobKey, LimitTurn};
use crate::request::Tier;
use crate::tenants::{AccountId, Accounts};

/// A tenant gets no head if so many of its first jobs could not start even on idle nodes.
const MOST_PASSED_OVER: usize = 64;

impl Backlog {
    /// Gives a head to each tenant whose limit holds back its next job. Returns whether any head has come or gone.
    pub(super) fn choose_heads(&mut self, cluster: &Cluster) -> bool {
        if !self.has_heads(cluster) {
            return false;
        }
        let mut has_changed = false;
        if self.bookings.take_change_of_prospects() {
            for key in self.bookings.limits().heads().keys().collect::<Vec<_>>() {
                if !self.has_prospects(key, cluster) {
                    self.set_limit_turn(key, None, cluster);
                    has_changed = true;
                }
            }
            if let Some(turns) = &mut self.turns {
                turns.examine_all();
            }
        }
        // Children come before their parents, whose heads are those jobs that no lower limit holds back.
        while !has_changed
            && let Some(tenant) =
                self.turns.as_mut().and_then(|turns| turns.next_to_examine(cluster))
        {
            if let Some((key, turn)) = self.find_head(tenant, cluster) {
                self.set_limit_turn(key, Some(turn), cluster);
                has_changed = true;
            }
        }
        has_changed
    }

    /// Under `easy` and `fifo`, a job that has come to await a turn takes the place of a head that is a later job of the same user.
    pub(super) fn overtake_own_head(&mut self, key: JobKey, cluster: &Cluster) {
        let new = &self.lists[key];
        let Some(old) = new.account.and_then(|user| self.bookings.limits().heads().of(user)) else {
            return;
        };
        let is_ahead = new.rank.awaits_turn()
            && new.rank.tier() == Tier::Guaranteed
            && new.rank < self.lists[old].rank;
        if is_ahead
            && self.bookings.backfill() != Backfill::Conservative
            && self.has_prospects(key, cluster)
        {
            let turn = self.lists[old].limit_turn;
            self.set_limit_turn(old, None, cluster);
            self.set_limit_turn(key, turn, cluster);
        }
    }

    /// Makes a job that has just joined the turns a head again, if it was one and its place is still free.
    pub(super) fn join_heads(&mut self, key: JobKey, cluster: &Cluster) {
        let job = &self.lists[key];
        if job.limit_turn.is_some() {
            let may_be_head = self.has_heads(cluster)
                && job.rank.awaits_turn()
                && job.rank.tier() == Tier::Guaranteed;
            if !(may_be_head && self.bookings.limits_mut().add_head(key, job, cluster)) {
                self.lists.set_limit_turn(key, None);
            }
        }
    }

    /// Whether the policy books jobs on limits. Slurm passes them over.
    fn has_heads(&self, cluster: &Cluster) -> bool {
        let books =
            self.bookings.books_on_limits() || (self.is_fifo && self.class == Class::Guaranteed);
        books && cluster.accounts().is_some_and(Accounts::has_limits)
    }

    /// The next job under `tenant`, if it should become that tenant's head.
    fn find_head(&mut self, tenant: AccountId, cluster: &Cluster) -> Option<(JobKey, LimitTurn)> {
        let (accounts, turns, heads) =
            (cluster.accounts()?, self.turns.as_mut()?, self.bookings.limits().heads());
        if heads.of(tenant).is_some() {
            return None;
        }
        turns.sort(Tier::Guaranteed, cluster);
        let mut passed_over = 0;
        let key = loop {
            let heads = self.bookings.limits().heads();
            let has_head = |account| heads.of(account).is_some();
            let key = self
                .turns
                .as_ref()?
                .in_turn_under(tenant, has_head)
                .take(MOST_PASSED_OVER)
                .nth(passed_over)?;
            if self.has_prospects(key, cluster) {
                break key;
            }
            passed_over += 1;
        };
        let (job, limits) = (&self.lists[key], self.bookings.limits());
        let mut limited = accounts.limited_tenants(job.account?);
        let level = limited.position(|above| above == tenant)?.try_into().ok()?;
        let turn = limits.heads().next_turn(limited.last().unwrap_or(tenant));
        limits.is_held_by(tenant, job, cluster).then_some((key, LimitTurn { level, turn }))
    }

    /// Whether the job could start once all the work that is expected to end has ended. No other job is held up for one that
    /// could not.
    fn has_prospects(&mut self, key: JobKey, cluster: &Cluster) -> bool {
        self.lists.lane_of(key).is_some_and(|lane| {
            self.bookings.has_prospects(&self.lists[key], self.lists.lanes()[lane].nodes(), cluster)
        })
    }

    fn set_limit_turn(&mut self, key: JobKey, turn: Option<LimitTurn>, cluster: &Cluster) {
        self.leave_turns(key);
        self.lists.set_limit_turn(key, turn);
        self.join_turns(key, cluster);
    }
}
