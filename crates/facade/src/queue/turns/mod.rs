//! Whose turn it is among a backlog's tenants.
//!
//! A job is given a *turn* when it is booked, and from then on counts towards its tenants' shares as if it ran. The other
//! listed jobs *await* one, in a line for their tier.

mod line;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use resource_types::{Span, Time};
use smallvec::SmallVec;

use self::line::Line;
use self::tree::{Path, Place, Share, Tree};
use super::bookings::BookedLimits;
use super::job::{JobKey, WaitingJob};
use super::lists::{GroupId, WaitLists};
use super::rank::Rank;
use crate::cluster::Cluster;
use crate::journal::{Digest, Journal, Mark};
use crate::placement::share;
use crate::request::Tier;
use crate::tenants::{AccountId, Accounts, Usage};

/// A longer time limit, or none, counts as this much booked work.
const LONGEST_WORK: Span = Span::WEEK;

/// Sorts the jobs of one tier: first those that have a turn, and then the rest by their users' places.
pub(super) type TurnOrder = (bool, Path, Rank);

#[derive(Debug, Clone)]
pub(super) struct Turns {
    /// Whether accounts are ranked by their booked work first. Where every job is booked at once, what a tenant holds now
    /// says little of what it will get.
    counts_work: bool,
    /// There is one for each account that has been seen, and always for the root.
    accounts: Vec<AccountTurns>,
    /// The line of the jobs with a reservation, and that of the others.
    lines: [Line; 2],
    /// The last turn that has been given.
    last_turn: u64,
    /// The users whose use or jobs have changed since the last [`Self::settle`].
    changed: Vec<AccountId>,
    /// The tenants whose limits hold back some job without a reservation.
    holding: BTreeSet<AccountId>,
    /// Those of them whose next job may have changed since they were last [examined](Self::next_to_examine).
    unexamined: BTreeSet<AccountId>,
    /// The time to which shares were reckoned then.
    examined_for: Option<Time>,
    /// How far the jobs that have started and ended have been taken in.
    mark: Mark,
    /// The users whose booked jobs have changed, for a backlog that [counts them too](Self::count_bookings_of).
    booking_changes: Journal<AccountId>,
    /// How far those of another backlog have been taken in.
    other_mark: Mark,
}

#[derive(Debug, Clone, Default)]
struct AccountTurns {
    /// Tells whether a cluster's account of this number is the same one.
    lineage: Digest,
    parent: AccountId,
    /// The tenants whose limits bind it.
    limited: SmallVec<[AccountId; 2]>,
    /// What the jobs under it that have a turn need.
    booked: Usage,
    /// The sum of those jobs' dominant shares times their limits.
    work: u128,
    /// A user's jobs that have a turn, by that, each with its work.
    turns: BTreeMap<u64, (JobKey, u128)>,
    is_changed: bool,
}

/// What [`Turns::check_limits`] finds.
pub(super) enum Finding {
    /// A limit has stopped holding back the jobs of this group.
    Freed(GroupId),
    /// Booked jobs take a tenant past a limit.
    Overbooked,
}

impl Turns {
    pub(super) fn new(accounts: &Accounts, counts_work: bool) -> Self {
        let root =
            AccountTurns { lineage: accounts[Accounts::ROOT].lineage, ..AccountTurns::default() };
        Self {
            counts_work,
            accounts: vec![root],
            lines: Default::default(),
            last_turn: 0,
            changed: Vec::new(),
            holding: BTreeSet::new(),
            unexamined: BTreeSet::new(),
            examined_for: None,
            mark: Mark::default(),
            booking_changes: Journal::default(),
            other_mark: Mark::default(),
        }
    }

    /// Whether the cluster has the same tenants, and numbers the users that are known here alike.
    #[inline]
    pub(super) fn is_for(&self, cluster: &Cluster) -> bool {
        let last = self.accounts.len() - 1;
        cluster.accounts().is_some_and(|accounts| {
            last < accounts.len() && accounts[last].lineage == self.accounts[last].lineage
        })
    }

    /// Whether any job of `tier` awaits a turn.
    pub(super) fn has_awaiting(&self, tier: Tier) -> bool {
        self.lines[line_of(tier)].len > 0
    }

    /// A turn behind all that have been given.
    pub(super) fn next_turn(&self) -> u64 {
        self.last_turn + 1
    }

    pub(super) fn tenant_of(&self, user: AccountId) -> AccountId {
        self.accounts[user].parent
    }

    /// The jobs of `user` that have a turn, in order.
    pub(super) fn turns_of(&self, user: AccountId) -> impl Iterator<Item = JobKey> {
        self.accounts[user].turns.values().map(|&(key, _)| key)
    }

    /// Every job that has a turn, user by user.
    pub(super) fn with_turns(&self) -> impl Iterator<Item = JobKey> {
        (0..self.accounts.len()).flat_map(|user| self.turns_of(user))
    }

    /// Takes in a listed job, which has a turn or awaits one.
    pub(super) fn add(&mut self, key: JobKey, lists: &WaitLists, cluster: &Cluster) {
        let WaitingJob { request, rank, account: Some(user), .. } = &lists[key] else { return };
        let Some(accounts) = cluster.accounts() else { return };
        self.cover(accounts);
        if let Some(turn) = rank.turn() {
            let total = request.total();
            let size = total.used().map(|(kind, _)| share(&total, cluster.capacity(), kind)).max();
            let time =
                if self.counts_work { request.time_limit().min(LONGEST_WORK) } else { Span::ZERO };
            let work = u128::from(size.unwrap_or(0).unsigned_abs()) * u128::from(time.as_millis());
            self.last_turn = self.last_turn.max(turn);
            self.accounts[*user].turns.insert(turn, (key, work));
            self.change_bookings(*user, |account| {
                account.booked.add(&total);
                account.work += work;
            });
        } else {
            self.lines[line_of(rank.tier())].add(key, *user, &self.accounts[*user].limited, lists);
        }
        self.note_change(*user);
    }

    pub(super) fn remove(&mut self, key: JobKey, lists: &WaitLists) {
        let WaitingJob { request, rank, account: Some(user), .. } = &lists[key] else { return };
        if let Some((_, work)) =
            rank.turn().and_then(|turn| self.accounts[*user].turns.remove(&turn))
        {
            let total = request.total();
            self.change_bookings(*user, |account| {
                account.booked.remove(&total);
                account.work -= work;
            });
        } else {
            self.lines[line_of(rank.tier())].remove(
                key,
                *user,
                &self.accounts[*user].limited,
                lists,
            );
        }
        self.note_change(*user);
    }

    /// Takes in the ranks that `lists` has given its jobs. Their turns must be as they were.
    pub(super) fn follow_ranks(&mut self, lists: &WaitLists) {
        self.lines.iter_mut().for_each(|line| line.follow_ranks(lists));
    }

    /// Takes in another capacity of the cluster, which moves every share.
    pub(super) fn follow_capacity(&mut self, lists: &WaitLists, cluster: &Cluster) {
        for key in self.with_turns().collect::<Vec<_>>() {
            self.remove(key, lists);
            self.add(key, lists, cluster);
        }
        for line in &mut self.lines {
            (0..line.jobs.len()).for_each(|id| line.tree.touch(id));
        }
    }

    /// Counts the booked jobs of `other` towards the shares, in a backlog that books nobody itself. Returns the users whose
    /// booked jobs have changed.
    pub(super) fn count_bookings_of(
        &mut self,
        other: &Self,
        accounts: &Accounts,
    ) -> Vec<AccountId> {
        self.cover(accounts);
        let users: Vec<_> = match other.booking_changes.since(&mut self.other_mark) {
            Some(users) => users.map(|(user, _)| user).collect(),
            None => (1..self.accounts.len()).collect(),
        };
        for &user in &users {
            for id in accounts.path(user) {
                self.accounts[id].booked =
                    other.accounts.get(id).map(|theirs| theirs.booked.clone()).unwrap_or_default();
            }
            self.note_change(user);
        }
        users
    }

    /// Takes in the jobs that have started and ended, and shows `changed` each tenant whose own jobs or use have changed.
    /// Returns the tenants whose limits bind those. Sorting waits until the order is needed.
    pub(super) fn settle(
        &mut self,
        cluster: &Cluster,
        mut changed: impl FnMut(AccountId),
    ) -> Vec<AccountId> {
        let Some(accounts) = cluster.accounts() else { return Vec::new() };
        self.cover(accounts);
        let has_jobs = self.accounts[Accounts::ROOT].booked.jobs() > 0
            || self.lines.iter().any(|line| line.len > 0);
        match accounts.changes(&mut self.mark) {
            _ if !has_jobs => {}
            Some(users) => users.for_each(|user| self.note_change(user)),
            None => (1..self.accounts.len()).for_each(|id| self.note_change(id)),
        }
        let mut limited = Vec::new();
        while let Some(user) = self.changed.pop() {
            self.accounts[user].is_changed = false;
            limited.extend_from_slice(&self.accounts[user].limited);
            self.lines
                .iter_mut()
                .filter(|line| line.len > 0)
                .for_each(|line| line.tree.touch(user));
            changed(self.tenant_of(user));
        }
        limited
    }

    /// Tests the jobs under the `limited` tenants against their limits, and tells `found` what has changed.
    pub(super) fn check_limits(
        &mut self,
        mut limited: Vec<AccountId>,
        limits: &BookedLimits,
        cluster: &Cluster,
        mut found: impl FnMut(Finding),
    ) {
        limited.sort_unstable();
        limited.dedup();
        for tenant in limited {
            if limits.is_overbooked(tenant, cluster) {
                found(Finding::Overbooked);
            }
            let (allowance, [reserved, ordinary]) =
                (limits.test_of(tenant, cluster), &mut self.lines);
            let mut freed = |group| found(Finding::Freed(group));
            // Jobs with a reservation heed no head.
            reserved.check_limits(
                tenant,
                cluster.now(),
                false,
                |total| allowance(total).and(Some(Time::MAX)),
                &mut freed,
            );
            if ordinary.check_limits(
                tenant,
                cluster.now(),
                limits.has_admitted_head(tenant, cluster),
                &allowance,
                freed,
            ) {
                self.holding.insert(tenant);
                self.unexamined.insert(tenant);
            } else {
                self.holding.remove(&tenant);
            }
        }
    }

    /// A tenant whose limits hold jobs back, and whose next job may have changed. Children come before their parents.
    pub(super) fn next_to_examine(&mut self, cluster: &Cluster) -> Option<AccountId> {
        let reckoning = cluster.accounts()?.reckoning_time(cluster.now());
        if std::mem::replace(&mut self.examined_for, reckoning) != reckoning {
            self.examine_all();
        }
        self.unexamined.pop_last()
    }

    pub(super) fn examine_all(&mut self) {
        self.unexamined.extend(&self.holding);
    }

    /// Brings the order of a tier up to date, for [`Self::in_turn`] and [`Self::order`].
    pub(super) fn sort(&mut self, tier: Tier, cluster: &Cluster) {
        let mut tree = std::mem::take(&mut self.lines[line_of(tier)].tree);
        self.sort_tree(&mut tree, tier, cluster);
        self.lines[line_of(tier)].tree = tree;
    }

    /// The jobs of `tier` that await a turn, the next first. Some that are over a limit are left out.
    pub(super) fn in_turn(&self, tier: Tier) -> impl Iterator<Item = JobKey> {
        self.lines[line_of(tier)].in_turn(Accounts::ROOT, |_| false)
    }

    /// The same for the jobs under `tenant` that have no reservation, but for those under an account that `is_left_out`.
    pub(super) fn in_turn_under(
        &self,
        tenant: AccountId,
        is_left_out: impl Fn(AccountId) -> bool,
    ) -> impl Iterator<Item = JobKey> {
        self.lines[line_of(Tier::Guaranteed)].in_turn(tenant, is_left_out)
    }

    /// Where a job stands among those of its tier.
    pub(super) fn order(&self, job: &WaitingJob, accounts: &Accounts) -> TurnOrder {
        order_in(&self.lines[line_of(job.rank.tier())].tree, job, accounts)
    }

    /// The one of `jobs`, which are of `tier`, that goes first. It needs no [`Self::sort`], and costs O(accounts).
    pub(super) fn first_of<'a>(
        &self,
        jobs: Vec<&'a WaitingJob>,
        tier: Tier,
        cluster: &Cluster,
    ) -> Option<&'a WaitingJob> {
        let with_turns = jobs.iter().copied().filter(|job| !job.rank.awaits_turn());
        with_turns.min_by_key(|job| &job.rank).or_else(|| {
            let (mut tree, accounts) =
                (self.lines[line_of(tier)].tree.clone(), cluster.accounts()?);
            self.sort_tree(&mut tree, tier, cluster);
            jobs.into_iter().min_by_key(|job| order_in(&tree, job, accounts))
        })
    }

    /// Whether a tenant above `user` is known to be at a limit for each of its jobs of `tier`.
    pub(super) fn is_blocked(&self, user: AccountId, tier: Tier) -> bool {
        self.accounts[user]
            .limited
            .iter()
            .any(|&tenant| self.lines[line_of(tier)].tree.is_blocked(tenant))
    }

    /// Panics unless each listed job either has a turn or stands in its user's line.
    pub(super) fn check_invariants(&self, lists: &WaitLists) {
        let mut booked = 0;
        for key in lists.listed() {
            let (rank, user) =
                (&lists[key].rank, lists[key].account.expect("a listed job has an account"));
            if let Some(turn) = rank.turn() {
                assert!(turn <= self.last_turn && self.accounts[user].turns[&turn].0 == key);
                booked += 1;
            } else {
                assert_eq!(*rank, rank.clone().awaiting_turn(user));
                assert_eq!(
                    self.lines[line_of(rank.tier())].jobs[user].from(rank).next(),
                    Some((rank, key))
                );
            }
        }
        assert_eq!(
            (self.with_turns().count() as u64, self.accounts[Accounts::ROOT].booked.jobs()),
            (booked, booked)
        );
        let in_line = |line: &Line| line.jobs.iter().map(super::lists::ByRank::len).sum::<usize>();
        assert!(self.lines.iter().all(|line| line.len == in_line(line)));
        assert_eq!(
            self.lines.iter().map(|line| line.len as u64).sum::<u64>() + booked,
            lists.listed().count() as u64
        );
    }

    fn sort_tree(&self, tree: &mut Tree, tier: Tier, cluster: &Cluster) {
        let (Some(accounts), now) = (cluster.accounts(), cluster.now()) else { return };
        let next_arrival =
            |user| Some(self.lines[line_of(tier)].jobs.get::<usize>(user)?.first()?.0.arrival());
        tree.sort(accounts, now, next_arrival, |id, next_arrival| {
            let AccountTurns { booked, work, .. } = &self.accounts[id];
            let [share, tie] = accounts.shares(id, booked.held(), cluster.capacity(), now);
            let place = Place {
                has_its_guarantee: !accounts.is_below_guarantee(id, booked.held()),
                shares: [*work as f64 / f64::from(accounts.weight(id)), share, tie].map(Share),
                next_arrival,
            };
            let is_busy = booked.jobs() + accounts[id].usage.jobs() > 0;
            (place, is_busy && accounts.tenants().half_life().is_some())
        });
    }

    fn note_change(&mut self, user: AccountId) {
        if !std::mem::replace(&mut self.accounts[user].is_changed, true) {
            self.changed.push(user);
        }
    }

    /// Makes room for the accounts that the cluster has opened.
    #[inline]
    fn cover(&mut self, accounts: &Accounts) {
        for id in self.accounts.len()..accounts.len() {
            self.accounts.push(AccountTurns {
                lineage: accounts[id].lineage,
                parent: accounts[id].parent,
                limited: accounts.limited_tenants(id).collect(),
                ..AccountTurns::default()
            });
        }
    }

    /// Applies `change` to `user` and every account above it, the root included.
    fn change_bookings(&mut self, user: AccountId, change: impl Fn(&mut AccountTurns)) {
        self.booking_changes.record(user, self.accounts.len());
        let mut id = user;
        change(&mut self.accounts[id]);
        while id != Accounts::ROOT {
            id = self.accounts[id].parent;
            change(&mut self.accounts[id]);
        }
    }
}

fn order_in(tree: &Tree, job: &WaitingJob, accounts: &Accounts) -> TurnOrder {
    let user = job.account.filter(|_| job.rank.awaits_turn());
    (
        user.is_some(),
        user.map(|user| tree.path(user, accounts)).unwrap_or_default(),
        job.rank.clone(),
    )
}

fn line_of(tier: Tier) -> usize {
    usize::from(tier != Tier::Reserved)
}
