//! What each tenant and user holds, and has held.

use std::collections::BTreeMap;
use std::f64::consts::LN_2;

use hashbrown::HashMap;
use resource_types::{Kind, Resource, Span, Time};

use super::history::{History, dominant_share, half_lives};
use super::tenant::Tenant;
use super::tree::Tenants;
use super::usage::Usage;
use crate::journal::{Digest, Journal, Mark};
use crate::request::{DEFAULT_TENANT, Owner, Request, Tier};

/// Without a half-life, past use only settles ties, and fades at this rate.
const TIE_HALF_LIFE: Span = Span::WEEK;

/// Shares of past use are brought up to date so often in a half-life.
const PERIODS: u64 = 256;

/// The position of an [`Account`]. A parent's is before its children's.
pub(crate) type AccountId = usize;

/// The root, a tenant, or a user within one. Only users have jobs.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Account {
    pub(crate) name: Box<str>,
    /// Stands for the tenants and every account up to this one, so that a queue can tell when its numbers still hold.
    pub(crate) lineage: Digest,
    /// The root is its own.
    pub(crate) parent: AccountId,
    pub(super) is_user: bool,
    weight: u32,
    pub(super) guarantee: Resource,
    /// Whether it or an ancestor has a limit.
    is_limited: bool,
    pub(crate) usage: Usage,
    /// What counts against its guarantee: ordinary guaranteed jobs that have not been told to stop.
    pub(super) kept: Resource,
    /// While priority preempts, those of such jobs that belong to a tenant's own users, by their priority. The root has them all.
    pub(super) kept_by_priority: BTreeMap<i32, Usage>,
    pub(super) history: History,
}

/// The tree of a cluster's tenants, with the unlisted ones and the users that have been seen.
#[derive(Debug, Clone)]
pub(crate) struct Accounts {
    tenants: Tenants,
    /// The root, the listed tenants in their order, and then the rest.
    pub(super) by_id: Vec<Account>,
    by_name: HashMap<Box<str>, AccountId>,
    by_owner: HashMap<Owner, AccountId>,
    has_limits: bool,
    /// The users whose use has changed.
    journal: Journal<AccountId>,
}

impl Accounts {
    pub(crate) const ROOT: AccountId = 0;

    pub(crate) fn new(tenants: &Tenants) -> Self {
        let mut accounts = Self {
            tenants: tenants.clone(),
            by_id: vec![Account::default()],
            by_name: HashMap::new(),
            by_owner: HashMap::new(),
            has_limits: tenants.iter().any(Tenant::has_limits),
            journal: Journal::default(),
        };
        accounts.by_id[Self::ROOT].lineage.add(tenants);
        for branch in tenants.branches() {
            let (name, parent) =
                (branch.tenant.name(), branch.parent.map_or(Self::ROOT, |at| at + 1));
            let id = accounts.open(name, parent);
            accounts.by_name.insert(name.into(), id);
            let account = &mut accounts.by_id[id];
            (account.weight, account.guarantee) =
                (branch.tenant.weight(), branch.guarantee.clone());
            account.is_limited |= branch.tenant.has_limits();
        }
        accounts
    }

    /// Takes over each user's past from `old`, before any job is counted here.
    pub(crate) fn inherit(&mut self, old: &Self, now: Time) {
        for Account { name, parent, usage, history, .. } in
            old.by_id.iter().filter(|account| account.is_user)
        {
            let mut history = history.clone();
            history.advance(&usage.held, now, old.half_life());
            let user = self.open_user(&Owner::new(&old[*parent].name, name));
            self.for_each_above(user, |account| account.history.absorb(&history));
        }
    }

    pub(crate) fn tenants(&self) -> &Tenants {
        &self.tenants
    }

    /// Whether any tenant has a limit.
    pub(crate) fn has_limits(&self) -> bool {
        self.has_limits
    }

    pub(crate) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(crate) fn find_tenant(&self, name: &str) -> Option<AccountId> {
        self.by_name.get(if name.is_empty() { DEFAULT_TENANT } else { name }).copied()
    }

    pub(crate) fn find_user(&self, owner: &Owner) -> Option<AccountId> {
        let default = || self.by_owner.get(&Owner::new(DEFAULT_TENANT, owner.user()));
        self.by_owner.get(owner).or_else(|| owner.tenant().is_empty().then(default)?).copied()
    }

    /// The account of `owner`, which is opened if it is new.
    pub(crate) fn open_user(&mut self, owner: &Owner) -> AccountId {
        if let Some(&user) = self.by_owner.get(owner) {
            return user;
        }
        let user = if owner.tenant().is_empty() {
            self.open_user(&Owner::new(DEFAULT_TENANT, owner.user()))
        } else {
            let tenant = self.open_tenant(owner.tenant());
            self.open(owner.user(), tenant)
        };
        self.by_id[user].is_user = true;
        self.by_owner.insert(owner.clone(), user);
        user
    }

    /// The account of a tenant, which is opened if it is new. The name must not be empty.
    pub(super) fn open_tenant(&mut self, name: &str) -> AccountId {
        self.find_tenant(name).unwrap_or_else(|| {
            self.by_name.insert(name.into(), self.len());
            self.open(name, Self::ROOT)
        })
    }

    /// `from` and its ancestors, short of the root.
    pub(crate) fn path(&self, from: AccountId) -> impl Iterator<Item = AccountId> + Clone {
        std::iter::successors(Some(from), |&id| Some(self[id].parent))
            .take_while(|&id| id != Self::ROOT)
    }

    pub(crate) fn is_under(&self, account: AccountId, ancestor: AccountId) -> bool {
        self.path(account).any(|id| id == ancestor)
    }

    /// The tenants that the tree lists, as opposed to those that jobs have named.
    pub(crate) fn listed(&self) -> impl Iterator<Item = (AccountId, &Tenant)> {
        (1..).zip(self.tenants.branches()).map(|(id, branch)| (id, &branch.tenant))
    }

    /// Whether the guarantee of `id` has an amount of `kind`, if only a written zero.
    pub(super) fn names(&self, id: AccountId, kind: Kind) -> bool {
        let listed = self.tenants.branches().get(id - 1);
        self[id].guarantee.get(kind) > 0
            || listed
                .is_some_and(|branch| branch.tenant.guarantees().any(|(named, _)| named == kind))
    }

    /// The tenants whose limits bind `from`, nearest first.
    pub(crate) fn limited_tenants(&self, from: AccountId) -> impl Iterator<Item = AccountId> {
        let has_limits = |&id: &AccountId| {
            self.tenants.branches().get(id - 1).is_some_and(|branch| branch.tenant.has_limits())
        };
        self.path(from).take_while(|&id| self[id].is_limited).filter(has_limits)
    }

    /// The users whose use has changed since `mark`, or `None` if that is not known.
    pub(crate) fn changes(
        &self,
        mark: &mut Mark,
    ) -> Option<impl Iterator<Item = AccountId> + use<'_>> {
        Some(self.journal.since(mark)?.map(|(user, _)| user))
    }

    /// Counts a job from its commit, among so many `jobs`. Returns its user.
    pub(crate) fn add(&mut self, request: &Request, now: Time, jobs: usize) -> AccountId {
        let (user, total, half_life) =
            (self.open_user(request.owner()), request.total(), self.half_life());
        self.for_each_above(user, |account| {
            account.history.advance(&account.usage.held, now, half_life);
            account.usage.add(&total);
        });
        self.set_kept(user, request, true);
        self.note_change(user, jobs);
        user
    }

    /// The tenant, user, type and average of each past use that is not zero at `now`.
    pub(crate) fn past_use(&self, now: Time) -> impl Iterator<Item = (&str, &str, Kind, f64)> {
        self.by_id.iter().filter(|account| account.is_user).flat_map(move |user| {
            let mut history = user.history.clone();
            history.advance(&user.usage.held, now, self.half_life());
            let used = (0..).zip(history.averages).filter(|&(_, average)| average > 0.0);
            used.map(move |(index, average)| {
                (&*self[user.parent].name, &*user.name, Kind::new(index), average)
            })
        })
    }

    /// Adds what is left at `now` of an `average` that was taken `at` some time, among so many `jobs`.
    pub(crate) fn add_past_use(
        &mut self,
        owner: &Owner,
        kind: Kind,
        average: f64,
        at: Time,
        now: Time,
        jobs: usize,
    ) {
        let (user, half_life) = (self.open_user(owner), self.half_life());
        // Nobody can have held more, and sums of larger averages could be infinite.
        let average = average.min(u64::MAX as f64);
        let left = average * (-half_lives(at.min(now), now, half_life)).exp2();
        let one = Resource::ZERO.with(kind, 1);
        self.for_each_above(user, |account| {
            account.history.advance(&account.usage.held, now, half_life);
            account.history.charge(&one, left);
        });
        self.note_change(user, jobs);
    }

    /// No job may have been counted yet. Those that then run before `time` add nothing to the past.
    #[cfg(feature = "sim")]
    pub(crate) fn add_past_run(
        &mut self,
        request: &Request,
        tasks: u32,
        ran: resource_types::Interval,
        time: Time,
    ) {
        let (user, total, half_life) =
            (self.open_user(request.owner()), request.total(), self.half_life());
        let left_of = |then| (-half_lives(then, time, half_life)).exp2();
        let fraction = f64::from(tasks) * (left_of(ran.end()) - left_of(ran.start()));
        self.for_each_above(user, |account| {
            account.history.at = time;
            account.history.charge(&total, fraction);
        });
        self.note_change(user, 0);
    }

    /// Takes in a new priority of a job that has not been told to stop.
    pub(crate) fn replace(&mut self, user: AccountId, old: &Request, new: &Request, jobs: usize) {
        self.set_kept(user, old, false);
        self.set_kept(user, new, true);
        self.note_change(user, jobs);
    }

    pub(crate) fn stop(&mut self, user: AccountId, request: &Request, jobs: usize) {
        self.set_kept(user, request, false);
        self.note_change(user, jobs);
    }

    pub(crate) fn remove(
        &mut self,
        user: AccountId,
        request: &Request,
        was_stopping: bool,
        now: Time,
        jobs: usize,
    ) {
        let (total, half_life) = (request.total(), self.half_life());
        self.for_each_above(user, |account| {
            account.history.advance(&account.usage.held, now, half_life);
            account.usage.remove(&total);
        });
        if !was_stopping {
            self.set_kept(user, request, false);
        }
        self.note_change(user, jobs);
    }

    /// Whether it has a guarantee, and with `booked` has reached it in no type.
    pub(crate) fn is_below_guarantee(&self, id: AccountId, booked: &Resource) -> bool {
        let Account { guarantee, kept, .. } = &self[id];
        !guarantee.is_zero()
            && guarantee
                .used()
                .all(|(kind, due)| kept.get(kind).saturating_add(booked.get(kind)) < due)
    }

    /// The time to which shares of past use are reckoned. It lies ahead, so that a job counts as soon as it starts.
    pub(crate) fn reckoning_time(&self, now: Time) -> Option<Time> {
        let period = (self.tenants.half_life()?.as_millis() / PERIODS).max(1).cast_signed();
        Some(Time::from_millis(
            now.as_millis().div_euclid(period).saturating_add(2).saturating_mul(period),
        ))
    }

    /// Its dominant share over its weight if it also held `booked`, and a second figure for ties.
    pub(crate) fn shares(
        &self,
        id: AccountId,
        booked: &Resource,
        capacity: &Resource,
        now: Time,
    ) -> [f64; 2] {
        let (Account { weight, usage, history, .. }, half_life) = (&self[id], self.half_life());
        let held = usage.held.saturating_add(booked);
        let present = dominant_share(held.amounts().map(|amount| amount as f64), capacity, *weight);
        match self.reckoning_time(now) {
            None => [present, history.level(capacity, *weight, half_life)],
            Some(_) if held.is_zero() => [history.level(capacity, *weight, half_life), present],
            Some(then) => {
                let mut history = history.clone();
                history.advance(&usage.held, then, half_life);
                history.charge(booked, 2.0 * LN_2 / PERIODS as f64);
                [history.level(capacity, *weight, half_life), present]
            }
        }
    }

    pub(crate) fn weight(&self, id: AccountId) -> u32 {
        self[id].weight
    }

    fn half_life(&self) -> Span {
        self.tenants.half_life().unwrap_or(TIE_HALF_LIFE)
    }

    fn open(&mut self, name: &str, parent: AccountId) -> AccountId {
        let (is_limited, mut lineage) = (self[parent].is_limited, self[self.len() - 1].lineage);
        lineage.add((name, parent));
        self.by_id.push(Account {
            name: name.into(),
            lineage,
            parent,
            weight: 1,
            is_limited,
            ..Account::default()
        });
        self.len() - 1
    }

    fn for_each_above(&mut self, mut id: AccountId, mut change: impl FnMut(&mut Account)) {
        while id != Self::ROOT {
            change(&mut self.by_id[id]);
            id = self[id].parent;
        }
    }

    fn set_kept(&mut self, user: AccountId, request: &Request, is_kept: bool) {
        if request.tier() != Tier::Guaranteed {
            return;
        }
        let total = request.total();
        self.for_each_above(user, |account| {
            if is_kept { account.kept += &total } else { account.kept -= &total }
        });
        if !(self.tenants.preempts_by_priority() || self.tenants.preempts_by_global_priority()) {
            return;
        }
        for id in [self[user].parent, Self::ROOT] {
            let by_priority = &mut self.by_id[id].kept_by_priority;
            let usage = by_priority.entry(request.priority()).or_default();
            if is_kept {
                usage.add(&total);
            } else {
                usage.remove(&total);
            }
            if usage.jobs() == 0 {
                by_priority.remove(&request.priority());
            }
        }
    }

    /// Catching up on more changes than there are `jobs` and accounts costs as much as starting over.
    fn note_change(&mut self, user: AccountId, jobs: usize) {
        self.journal.record(user, 3 * jobs + self.len() + 64);
    }
}

/// The rest is there to look these up.
impl PartialEq for Accounts {
    fn eq(&self, other: &Self) -> bool {
        self.tenants == other.tenants && self.by_id == other.by_id
    }
}

impl std::ops::Index<AccountId> for Accounts {
    type Output = Account;

    fn index(&self, id: AccountId) -> &Account {
        &self.by_id[id]
    }
}
