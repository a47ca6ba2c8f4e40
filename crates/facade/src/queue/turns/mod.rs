//! Whose turn it is among a backlog's tenants, and what their booked jobs have been promised.

mod claimants;
mod line;

use std::collections::BTreeMap;

use claimants::Claimants;
#[cfg(feature = "serde")]
pub(super) use claimants::Rounds;
use line::{Line, Path, Place, Share};
use opportunistic::Class;
use resource_types::{Span, Time};
use smallvec::SmallVec;

use super::lists::{Filed, JobKey};
use super::waiting::{Rank, Waiting};
use crate::cluster::Cluster;
use crate::journal::{Digest, Journal, Mark};
use crate::placement::share;
use crate::request::Tier;
use crate::tenants::{AccountId, Accounts, Excess, Usage};

/// A longer limit, or none, counts as this much booked work.
const LONGEST_WORK: Span = Span::WEEK;

#[derive(Debug, Clone)]
pub(super) struct Turns {
    class: Class,
    /// Where every job is booked at once, what each tenant holds now says little of what it will get.
    counts_work: bool,
    /// By account. There is always the root's.
    entries: Vec<Entry>,
    /// The jobs with a reservation, and the others.
    lines: [Line; 2],
    /// `None` if nobody preempts.
    pub(super) claimants: Option<Claimants>,
    /// The users whose use or jobs have changed since the last [`Self::settle`].
    changed: Vec<AccountId>,
    /// The groups that limits have stopped holding back.
    pub(super) freed: Vec<usize>,
    /// Whether booked jobs may no longer be within their limits.
    pub(super) is_overpromised: bool,
    reckoned: Option<Time>,
    mark: Mark,
    /// The users whose promises have changed, and how far another backlog's have been heeded.
    promises: Journal<AccountId>,
    heeded: Mark,
}

#[derive(Debug, Clone, Default)]
struct Entry {
    lineage: Digest,
    parent: AccountId,
    /// Of a user: the tenants whose limits bind it.
    limited: SmallVec<[AccountId; 2]>,
    /// The jobs under it that have a turn. They count towards its share and its limits as if they ran.
    promised: Usage,
    /// Their dominant shares times their limits.
    work: u128,
    /// Of a user: those jobs, each with its work.
    booked: BTreeMap<Rank, (JobKey, u128)>,
    is_changed: bool,
}

impl Turns {
    pub(super) fn new(accounts: &Accounts, class: Class, counts_work: bool) -> Self {
        let rules = accounts.tenants();
        Self::empty(
            accounts[Accounts::ROOT].lineage,
            class,
            counts_work,
            rules.reclaims() || rules.preempts_by_priority(),
        )
    }

    /// Forgets every job.
    pub(super) fn clear(&mut self) {
        *self = Self::empty(
            self.entries[Accounts::ROOT].lineage,
            self.class,
            self.counts_work,
            self.claimants.is_some(),
        );
    }

    /// Whether `accounts` has the same tenants, and numbers the users that are known here alike.
    pub(super) fn is_for(&self, accounts: &Accounts) -> bool {
        let last = self.entries.len() - 1;
        last < accounts.len() && accounts[last].lineage == self.entries[last].lineage
    }

    pub(super) fn awaiting(&self, tier: Tier) -> usize {
        self.lines[line_of(tier)].len
    }

    pub(super) fn add(&mut self, key: JobKey, filed: &Filed, cluster: &Cluster) {
        let (Waiting { request, rank, .. }, Some((user, accounts))) =
            (&filed.job, filed.job.account.zip(cluster.accounts()))
        else {
            return;
        };
        self.grow(accounts);
        if rank.awaits_turn() {
            self.lines[line_of(rank.tier)].add(key, filed, user, &self.entries[user].limited);
        } else {
            let total = request.total();
            let size = total
                .used()
                .map(|(kind, _)| share(&total, cluster.capacity(), kind))
                .max()
                .unwrap_or(0);
            let time =
                if self.counts_work { request.time_limit().min(LONGEST_WORK) } else { Span::ZERO };
            let work = u128::from(size.unsigned_abs()) * u128::from(time.as_millis());
            self.entries[user].booked.insert(rank.clone(), (key, work));
            self.for_each_above(user, |entry| {
                entry.promised.add(&total);
                entry.work += work;
            });
            self.promises.record(user, self.entries.len());
        }
        if let Some(claimants) = self.claimants.as_mut().filter(|_| rank.tier == Tier::Guaranteed) {
            claimants.add(key, filed, (self.entries[user].parent, user));
        }
        self.note_change(user);
    }

    pub(super) fn remove(&mut self, key: JobKey, filed: &Filed) {
        let Waiting { request, rank, account: Some(user), .. } = &filed.job else { return };
        let user = *user;
        if let Some((_, work)) = self.entries[user].booked.remove(rank) {
            let total = request.total();
            self.for_each_above(user, |entry| {
                entry.promised.remove(&total);
                entry.work -= work;
            });
            self.promises.record(user, self.entries.len());
        } else {
            self.lines[line_of(rank.tier)].remove(filed, user, &self.entries[user].limited);
        }
        if let Some(claimants) = self.claimants.as_mut().filter(|_| rank.tier == Tier::Guaranteed) {
            claimants.remove(key, filed, (self.entries[user].parent, user));
        }
        self.note_change(user);
    }

    /// Takes in the jobs that have started and ended. Returns false if that is not known.
    pub(super) fn catch_up(&mut self, accounts: &Accounts) -> bool {
        self.grow(accounts);
        let Some(users) = accounts.changes(&mut self.mark) else { return false };
        if self.entries[Accounts::ROOT].promised.jobs() > 0
            || self.lines.iter().any(|line| line.len > 0)
        {
            users.for_each(|user| self.note_change(user));
        }
        true
    }

    /// Counts what `other` has promised, in a backlog that books nobody itself.
    pub(super) fn count_promises_of(&mut self, other: &Self, accounts: &Accounts) {
        self.grow(accounts);
        let users: Vec<_> = match other.promises.since(&mut self.heeded) {
            Some(users) => users.map(|(user, _)| user).collect(),
            None => (1..self.entries.len()).collect(),
        };
        for user in users.into_iter().filter(|&user| user < accounts.len()) {
            for id in accounts.path(user) {
                self.entries[id].promised =
                    other.entries.get(id).map(|entry| entry.promised.clone()).unwrap_or_default();
            }
            self.note_change(user);
        }
    }

    pub(super) fn note_change(&mut self, user: AccountId) {
        if !std::mem::replace(&mut self.entries[user].is_changed, true) {
            self.changed.push(user);
        }
    }

    /// Works out what the changes mean for limits and rights. The order waits until it is needed.
    pub(super) fn settle(&mut self, accounts: &Accounts) {
        while let Some(user) = self.changed.pop() {
            self.entries[user].is_changed = false;
            for (id, tenant) in accounts.limits(user) {
                let used = self.counted(id, accounts);
                self.is_overpromised |=
                    self.entries[id].promised.jobs() > 0 && used.exceeds(tenant);
                for line in &mut self.lines {
                    line.check_limits(
                        id,
                        |total| Excess::find(tenant, total, &used).is_some(),
                        &mut self.freed,
                    );
                }
            }
            self.lines.iter_mut().filter(|line| line.len > 0).for_each(|line| line.touch(user));
            if let Some(claimants) = &mut self.claimants {
                claimants.suspect(accounts[user].parent);
            }
        }
    }

    /// What a tenant holds and has been promised. Opportunistic work gives way to guaranteed, so is nothing to that.
    pub(super) fn counted(&self, id: AccountId, accounts: &Accounts) -> Usage {
        let account = &accounts[id];
        let all = self
            .entries
            .get(id)
            .map_or_else(|| account.usage.clone(), |entry| account.usage.plus(&entry.promised));
        if self.class == Class::Guaranteed { all.minus(&account.opportunistic) } else { all }
    }

    /// The same without `job`.
    pub(super) fn counted_beside(
        &self,
        job: &Waiting,
        id: AccountId,
        accounts: &Accounts,
    ) -> Usage {
        let mut usage = self.counted(id, accounts);
        let user =
            job.account.filter(|_| !job.rank.awaits_turn()).and_then(|user| self.entries.get(user));
        if user.is_some_and(|user| user.booked.contains_key(&job.rank)) {
            usage.remove(&job.request.total());
        }
        usage
    }

    /// The nearest limit that `job` would pass.
    pub(super) fn excess(&self, job: &Waiting, accounts: &Accounts) -> Option<(AccountId, Excess)> {
        accounts.excess(job.account.filter(|_| accounts.has_limits())?, &job.request, |id| {
            self.counted_beside(job, id, accounts)
        })
    }

    /// The jobs of `user` that have a turn, in order.
    pub(super) fn booked(&self, user: AccountId) -> impl Iterator<Item = JobKey> {
        self.entries[user].booked.values().map(|&(key, _)| key)
    }

    /// Brings the order of a tier up to date, for [`Self::in_turn`] and [`Self::path`].
    pub(super) fn relist(&mut self, tier: Tier, cluster: &Cluster) {
        let Some(accounts) = cluster.accounts() else { return };
        let reckoning = accounts.reckoning_time(cluster.now());
        if std::mem::replace(&mut self.reckoned, reckoning) != reckoning {
            self.lines.iter_mut().for_each(Line::touch_growing);
        }
        self.lines[line_of(tier)].relist(accounts, |id, next| {
            let Entry { promised, work, .. } = &self.entries[id];
            let [share, tie] =
                accounts.shares(id, promised.held(), cluster.capacity(), cluster.now());
            let place = Place {
                has_its_guarantee: !accounts.is_below_guarantee(id, promised.held()),
                shares: [*work as f64 / f64::from(accounts.weight(id)), share, tie].map(Share),
                next,
            };
            (place, reckoning.is_some() && promised.jobs() + accounts[id].usage.jobs() > 0)
        });
    }

    /// The jobs that await a turn, next first. Some that are over a limit are left out.
    pub(super) fn in_turn(&self, tier: Tier) -> impl Iterator<Item = JobKey> {
        self.lines[line_of(tier)].jobs()
    }

    /// Sorts the jobs of one tier: first those that have a turn, and then the rest as [`Self::in_turn`] does.
    pub(super) fn order(&self, job: &Waiting, accounts: &Accounts) -> (bool, Path, Rank) {
        let user = job.account.filter(|_| job.rank.awaits_turn());
        let path = user.map(|user| self.lines[line_of(job.rank.tier)].path(user, accounts));
        (user.is_some(), path.unwrap_or_default(), job.rank.clone())
    }

    fn empty(lineage: Digest, class: Class, counts_work: bool, preempts: bool) -> Self {
        Self {
            class,
            counts_work,
            entries: vec![Entry { lineage, ..Entry::default() }],
            lines: Default::default(),
            claimants: (preempts && class == Class::Guaranteed).then(Claimants::default),
            changed: Vec::new(),
            freed: Vec::new(),
            is_overpromised: false,
            reckoned: None,
            mark: Mark::default(),
            promises: Journal::default(),
            heeded: Mark::default(),
        }
    }

    fn grow(&mut self, accounts: &Accounts) {
        for id in self.entries.len()..accounts.len() {
            let limited = accounts.limits(id).map(|(tenant, _)| tenant).collect();
            self.entries.push(Entry {
                lineage: accounts[id].lineage,
                parent: accounts[id].parent,
                limited,
                ..Entry::default()
            });
        }
    }

    /// Includes the root.
    fn for_each_above(&mut self, mut id: AccountId, change: impl Fn(&mut Entry)) {
        change(&mut self.entries[id]);
        while id != Accounts::ROOT {
            id = self.entries[id].parent;
            change(&mut self.entries[id]);
        }
    }
}

fn line_of(tier: Tier) -> usize {
    usize::from(tier != Tier::Reserved)
}
