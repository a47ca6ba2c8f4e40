//! Keeping the waiting jobs in step with the cluster's tenants, and giving and taking back their turns.

use opportunistic::Class;
use resource_types::Time;

use super::Backlog;
use crate::cluster::Cluster;
use crate::queue::bookings::Backfill;
use crate::queue::job::JobKey;
use crate::queue::lists::GroupId;
use crate::queue::rank::Rank;
use crate::queue::turns::{Finding, Turns};
use crate::request::Tier;

impl Backlog {
    /// Counts the bookings of `other` towards the tenants' limits and shares.
    pub(in crate::queue) fn count_bookings_of(&mut self, other: &Self, cluster: &Cluster) {
        if self.len() == 0 || self.turns.is_none() {
            return;
        }
        // Following the nodes later could start the turns over, and so forget the count.
        self.follow_cluster(cluster);
        if let (Some(ours), Some(theirs), Some(accounts)) =
            (&mut self.turns, other.turns(cluster), cluster.accounts())
        {
            for user in ours.count_bookings_of(theirs, accounts) {
                self.bookings.limits_mut().copy_from(other.bookings.limits(), user, cluster);
            }
        }
    }

    /// The tier of the backlog's jobs that have no reservation.
    pub(super) fn ordinary_tier(&self) -> Tier {
        if self.class == Class::Guaranteed { Tier::Guaranteed } else { Tier::Opportunistic }
    }

    /// Starts over if the tenants have been set again, or the cluster is another that numbers its users otherwise.
    pub(super) fn follow_tenants(&mut self, cluster: &mut Cluster) {
        if self.turns(cluster).is_some() {
            return;
        }
        let mut listed: Vec<_> = self.lists.listed().map(|key| &self.lists[key]).collect();
        listed.sort_by(|one, other| one.rank.cmp_without_turn(&other.rank));
        for job in listed {
            cluster.open_account(&job.request);
        }
        self.start_turns(cluster);
    }

    /// The same between passes, when the cluster cannot open accounts.
    pub(super) fn follow_known_tenants(&mut self, cluster: &Cluster) {
        if self.turns.as_ref().is_some_and(|turns| !turns.is_for(cluster)) {
            self.start_turns(cluster);
        }
    }

    /// Works out afresh who has a turn and who awaits one. It leaves that to the next pass if the cluster does not know
    /// every listed job's user.
    pub(super) fn start_turns(&mut self, cluster: &Cluster) {
        (self.turns, self.claimants) = (None, None);
        self.bookings.limits_mut().clear();
        self.bookings.note_change_of_prospects();
        self.wakeups.forget_turns();
        self.wakeups.wake_all();
        let Some(accounts) = cluster.accounts() else {
            self.lists.rank_again(|_, job| job.rank.clone().with_turn(None));
            if self.is_fifo {
                self.wakeups.retain(|_| false, |_| false);
                self.lists.unlist_all();
            }
            return self.bookings.follow_ranks(&self.lists);
        };
        let user_of = |key| Some((key, accounts.find_user(self.lists[key].request.owner())?));
        let Some(mut listed) = self.lists.listed().map(user_of).collect::<Option<Vec<_>>>() else {
            return;
        };
        // The ranks of jobs that await a turn have the old numbers of their users, which must not decide between two heads.
        listed.sort_by(|one, other| {
            let [one, other] = [one, other].map(|&(key, _)| &self.lists[key].rank);
            let turn = |rank: &Rank| (rank.tier(), rank.turn().is_none(), rank.turn());
            turn(one).cmp(&turn(other)).then_with(|| one.cmp_without_turn(other))
        });

        // Jobs that were booked before there were tenants get their turns in the order that they had.
        let (mut ranks, mut last_turn) = (slotmap::SecondaryMap::new(), 0);
        for &(key, user) in &listed {
            self.lists.set_account(key, Some(user));
            let rank = self.lists[key].rank.clone();
            if self
                .bookings
                .get(key)
                .map_or(rank.turn().is_some(), |job| job.standing.holds_up_others())
            {
                if self.bookings.get(key).is_none() {
                    self.wakeups.wake_job(key);
                }
                last_turn += 1;
                ranks.insert(key, rank.with_turn(Some(last_turn)));
            } else {
                self.bookings.remove(key);
                ranks.insert(key, rank.awaiting_turn(user));
            }
        }
        self.lists.rank_again(|key, job| ranks.remove(key).unwrap_or_else(|| job.rank.clone()));
        self.bookings.follow_ranks(&self.lists);

        let (rules, counts_work) =
            (accounts.tenants(), self.bookings.backfill() == Backfill::Conservative);
        let preempts = self.class == Class::Guaranteed
            && (rules.reclaims()
                || rules.preempts_by_priority()
                || rules.preempts_by_global_priority());
        self.turns = Some(Box::new(Turns::new(accounts, counts_work)));
        self.claimants = preempts.then(Box::default);
        for (key, _) in listed {
            self.join_turns(key, cluster);
        }
    }

    /// Lists the arrivals under their users, and takes back the turns that no longer hold.
    pub(super) fn enrol(&mut self, cluster: &mut Cluster) {
        // Whether an arrival overtakes a booking depends on the heads' claims.
        if !self.bookings.limits().heads().is_empty() && !self.lists.arrivals().is_empty() {
            self.settle_turns(cluster, |_| {});
        }
        while let Some((rank, key)) = self.lists.arrivals().first() {
            let (rank, Some(user)) = (rank.clone(), cluster.open_account(&self.lists[key].request))
            else {
                return;
            };
            self.lists.set_account(key, Some(user));
            self.lists.set_rank(key, rank.awaiting_turn(user));
            self.list_among_tenants(key, cluster);
            self.overtake_own_booking(key, cluster);
            self.overtake_own_head(key, cluster);
        }
        while let Some(key) = self.wakeups.take_lost_turn() {
            let holds_up_others =
                self.bookings.get(key).is_some_and(|job| job.standing.holds_up_others());
            if self.lists.contains(key) && !holds_up_others {
                self.revoke_turn(key, cluster);
            }
        }
        for group in self.bookings.take_groups_to_retry(cluster.now()) {
            self.wakeups.wake_group(group);
        }
        self.settle_turns(cluster, |_| {});
        if self.wakeups.take_overbooking() {
            self.revoke_over_limits(cluster);
        }
        self.settle_heads(cluster, |_| {});
    }

    /// Lists an arrival that has its account, and a turn or a place among those that await one.
    pub(super) fn list_among_tenants(&mut self, key: JobKey, cluster: &Cluster) {
        self.list(key, cluster);
        self.join_turns(key, cluster);
        self.wakeups.wake_job(key);
    }

    /// Takes in the jobs that have started and ended, and wakes the groups that have come within their limits, which `woken`
    /// is shown too.
    pub(super) fn settle_turns(&mut self, cluster: &Cluster, mut woken: impl FnMut(GroupId)) {
        let Some(turns) = &mut self.turns else { return };
        let mut limited = turns.settle(cluster, |tenant| {
            if let Some(claimants) = &mut self.claimants {
                claimants.note_change(tenant);
            }
        });
        for head in self.bookings.renew_claims(&mut limited, &self.lists, cluster) {
            self.wakeups.wake_job(head);
        }
        let has_use_changed = !limited.is_empty();
        turns.check_limits(limited, self.bookings.limits(), cluster, |finding| match finding {
            Finding::Freed(group) => {
                self.wakeups.wake_group(group);
                woken(group);
            }
            Finding::Overbooked => self.wakeups.note_overbooking(),
        });
        if has_use_changed {
            self.wake_narrowed(cluster, &mut woken);
        }
    }

    /// Chooses heads, once the turns are settled, and settles those again. Only a pass may do so.
    pub(super) fn settle_heads(&mut self, cluster: &Cluster, mut woken: impl FnMut(GroupId)) {
        while self.choose_heads(cluster) {
            self.settle_turns(cluster, &mut woken);
        }
    }

    /// Gives a job that awaits a turn the one behind all others.
    pub(super) fn give_next_turn(&mut self, key: JobKey, cluster: &Cluster) {
        let turn = self.turns.as_ref().map(|turns| turns.next_turn());
        self.set_rank(key, self.lists[key].rank.clone().with_turn(turn), cluster);
    }

    pub(super) fn join_turns(&mut self, key: JobKey, cluster: &Cluster) {
        let (Some(turns), Some(accounts)) = (&mut self.turns, cluster.accounts()) else { return };
        turns.add(key, &self.lists, cluster);
        self.charge_limits(key, cluster);
        self.join_heads(key, cluster);
        if let Some(claimants) = &mut self.claimants {
            claimants.add(key, &self.lists, accounts);
        }
    }

    pub(super) fn leave_turns(&mut self, key: JobKey) {
        let (Some(turns), Some(user)) = (&mut self.turns, self.lists[key].account) else { return };
        turns.remove(key, &self.lists);
        self.bookings.limits_mut().discharge(key);
        if let Some(claimants) = &mut self.claimants {
            claimants.remove(key, turns.tenant_of(user), &self.lists);
        }
    }

    /// Moves a listed job that has no standing.
    fn set_rank(&mut self, key: JobKey, rank: Rank, cluster: &Cluster) {
        self.leave_turns(key);
        self.lists.set_rank(key, rank);
        self.join_turns(key, cluster);
    }

    fn revoke_turn(&mut self, key: JobKey, cluster: &Cluster) {
        let Some(user) = self.lists[key].account else { return };
        self.cancel_booking(key);
        self.set_rank(key, self.lists[key].rank.clone().awaiting_turn(user), cluster);
        self.overtake_own_head(key, cluster);
        self.wakeups.wake_job(key);
    }

    /// Takes back turns after a limit was lowered, or jobs started that the queue did not place. The last to be booked
    /// goes first.
    fn revoke_over_limits(&mut self, cluster: &Cluster) {
        let mut booked: Vec<_> = self.turns.iter().flat_map(|turns| turns.with_turns()).collect();
        booked.sort_unstable_by_key(|&key| &self.lists[key].rank);
        for key in booked.into_iter().rev() {
            if self.is_over_limit(key, cluster) {
                self.revoke_turn(key, cluster);
            }
        }
        self.settle_turns(cluster, |_| {});
    }

    /// Under `easy`, an arrival takes the turn of a less urgent job of the same user on the same nodes.
    fn overtake_own_booking(&mut self, key: JobKey, cluster: &Cluster) {
        let (new, lanes) = (&self.lists[key], self.lists.lanes());
        let (Backfill::Easy { .. }, Some(turns), Some(user), Some(lane)) =
            (self.bookings.backfill(), &self.turns, new.account, self.lists.lane_of(key))
        else {
            return;
        };
        let is_overtaken = |&old: &JobKey| {
            let rank = &self.lists[old].rank;
            new.rank.tier() == rank.tier()
                && new.rank.cmp_by_key(rank).is_lt()
                && self
                    .lists
                    .lane_of(old)
                    .is_some_and(|other| lanes[lane].overlaps().contains(&other))
                && self.bookings.limits().overdraft(new, old, cluster).is_none()
                && self.claims_allow(key, cluster) == Time::MAX
        };
        let Some(old) = turns.turns_of(user).find(is_overtaken) else { return };
        let rank = new.rank.clone().with_turn(self.lists[old].rank.turn());
        self.revoke_turn(old, cluster);
        self.set_rank(key, rank, cluster);
    }
}
