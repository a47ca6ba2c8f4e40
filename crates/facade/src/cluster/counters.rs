//! The one ledger of limits. A counter is an amount with a capacity that belongs to no node, and a job charges a list
//! of them: the limits of its tenants, and those that its request names.

use std::collections::BTreeMap;
use std::ops::{Index, Range};

use hashbrown::HashMap;
use opportunistic::{Class, NodeId};
use resource_types::{Kind, Resource};

use super::allocation::Allocation;
use super::counter_future::CounterFuture;
use crate::journal::{Journal, Mark};
use crate::request::{Charge, CounterId, CounterKey, Request};
use crate::tenants::{AccountId, Accounts, Excess};

#[derive(Debug, Clone, Default)]
pub(crate) struct Counters {
    by_id: PerCounter<Counter>,
    /// For each listed tenant, the range of counter numbers that are its own limits.
    limits_of: Vec<Range<usize>>,
    /// For each listed tenant, the limits that bind its jobs, nearest first.
    limits_above: Vec<Box<[CounterKey]>>,
    /// The counters that the caller has made.
    by_name: HashMap<Box<str>, CounterId>,
    /// Above the id of every named counter that there has been.
    next_id: u64,
    /// Stands in for a counter that has been removed, and has no room.
    missing: Counter,
    /// The named counters that have changed, so that a queue can look again at the jobs that charge them.
    changed: Journal<CounterKey>,
    /// Whether any counter is a [limit on nodes](super::node_limits).
    has_node_limits: bool,
}

/// One capacity, and what jobs have taken of it. The sums are wider than amounts, because queued and booked jobs are
/// not bounded by the cluster's capacity.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Counter {
    subject: Subject,
    /// What the caller calls a named counter, or what a limit of a Slurm site limits, in words for people.
    name: Box<str>,
    capacity: u64,
    /// The charges of all the jobs that have been placed and not yet released.
    pub(crate) used: u128,
    /// The part of `used` that is opportunistic work, which gives way to guaranteed work.
    pub(crate) opportunistic: u128,
    /// The part of `used` whose jobs have been told to stop.
    pub(crate) stopping: u128,
    /// It is kept only for the counters that the caller has made.
    pub(crate) future: CounterFuture,
}

/// What a counter counts.
#[derive(Debug, Clone, Default, PartialEq)]
enum Subject {
    /// The amount of one resource type that the jobs under a tenant hold.
    Amount(AccountId, Kind),
    /// The number of jobs under a tenant.
    Jobs(AccountId),
    /// The amounts that requests charge to the counter by naming it.
    #[default]
    Charges,
    /// The same for a limit of a Slurm site, on which nobody is booked.
    #[cfg_attr(not(feature = "sim"), expect(dead_code, reason = "only a simulation has a site"))]
    SiteLimit,
    /// The nodes on which the jobs run that charge a limit of a Slurm site, each with how many of their containers it has.
    #[cfg_attr(not(feature = "sim"), expect(dead_code, reason = "only a simulation has a site"))]
    SiteNodes(BTreeMap<NodeId, u128>),
}

/// A counter that has too little left for a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Overdraft {
    pub(crate) counter: CounterKey,
    /// What the job would add to the counter.
    pub(crate) asked: u64,
    /// What was counted as already in use when the job was judged.
    pub(crate) used: u128,
}

/// A value for each counter.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct PerCounter<T> {
    limits: Vec<T>,
    named: HashMap<CounterId, T>,
}

impl Counters {
    /// Replaces the tenants' limits with those of `accounts`, and counts `jobs` afresh.
    pub(super) fn set_limits<'a>(
        &mut self,
        accounts: &Accounts,
        jobs: impl Iterator<Item = &'a Allocation>,
    ) {
        let PerCounter { limits, named } = &mut self.by_id;
        limits.clear();
        self.limits_of = vec![0..0; accounts.len()];
        for (id, tenant) in accounts.listed() {
            let amounts = tenant.limits().map(|(kind, limit)| (Subject::Amount(id, kind), limit));
            let jobs = tenant.max_jobs().map(|limit| (Subject::Jobs(id), limit));
            let first = limits.len();
            limits.extend(amounts.chain(jobs).map(|(subject, limit)| Counter::new(subject, limit)));
            self.limits_of[id] = first..limits.len();
        }
        for counter in named.values_mut() {
            (counter.used, counter.opportunistic, counter.stopping, counter.future) =
                Default::default();
        }
        let above =
            |id| accounts.limited_tenants(id).flat_map(|tenant| self.limits_of(tenant)).collect();
        self.limits_above = (0..=accounts.tenants().iter().len()).map(above).collect();
        jobs.for_each(|job| self.add(job, Some(accounts)));
    }

    /// Makes a limit of a Slurm site, which requests can name.
    #[cfg(feature = "sim")]
    pub(super) fn open_site_limit(
        &mut self,
        name: Box<str>,
        capacity: u64,
        counts_nodes: bool,
    ) -> CounterKey {
        self.has_node_limits |= counts_nodes;
        let subject =
            if counts_nodes { Subject::SiteNodes(BTreeMap::new()) } else { Subject::SiteLimit };
        CounterKey::Named(self.open(Counter { name, ..Counter::new(subject, capacity) }))
    }

    #[inline]
    pub(super) fn has_node_limits(&self) -> bool {
        self.has_node_limits
    }

    pub(super) fn resize(&mut self, counter: CounterKey, capacity: u64) {
        self.by_id.get_mut(counter).capacity = capacity;
        self.note_change(counter);
    }

    /// Makes or resizes the caller's counter of this name.
    pub(super) fn set(&mut self, name: &str, capacity: u64) -> CounterId {
        let id = self.find(name).unwrap_or_else(|| {
            let id = self.open(Counter { name: name.into(), ..Counter::default() });
            *self.by_name.entry(name.into()).or_insert(id)
        });
        self.resize(CounterKey::Named(id), capacity);
        id
    }

    pub(super) fn find(&self, name: &str) -> Option<CounterId> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn has(&self, id: CounterId) -> bool {
        self.by_id.named.contains_key(&id)
    }

    /// Forgets the caller's counter of this name, which no job may hold.
    pub(super) fn close(&mut self, name: &str) {
        if let Some(id) = self.by_name.remove(name) {
            self.by_id.named.remove(&id);
            self.note_change(CounterKey::Named(id));
        }
    }

    /// The named counters in order of id, each with its name and capacity, and the next id.
    pub(crate) fn named(&self) -> (Vec<(CounterId, &str, u64)>, u64) {
        let named = self.by_id.named.iter();
        let mut named: Vec<_> =
            named.map(|(&id, counter)| (id, counter.name(), counter.capacity)).collect();
        named.sort_unstable();
        (named, self.next_id)
    }

    /// Has the next named counter get this id. Returns false if that has been given.
    #[cfg(feature = "serde")]
    pub(super) fn skip_to(&mut self, id: u64) -> bool {
        std::mem::replace(&mut self.next_id, id) <= id
    }

    fn open(&mut self, counter: Counter) -> CounterId {
        let id = CounterId(self.next_id);
        self.next_id += 1;
        self.by_id.named.insert(id, counter);
        id
    }

    pub(super) fn note_change(&mut self, counter: CounterKey) {
        self.changed.record(counter, self.by_id.named.len() + 64);
    }

    #[cfg(feature = "sim")]
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// Whether the caller has made any.
    #[cfg(feature = "sim")]
    pub(crate) fn has_named(&self) -> bool {
        !self.by_name.is_empty()
    }

    /// The limits of `tenant` itself, without those of its ancestors.
    pub(crate) fn limits_of(&self, tenant: AccountId) -> impl Iterator<Item = CounterKey> + use<> {
        self.limits_of.get(tenant).cloned().unwrap_or_default().map(CounterKey::Limit)
    }

    /// The limits that bind the jobs of `account`, nearest first.
    #[inline]
    pub(crate) fn limits_above(&self, account: AccountId, accounts: &Accounts) -> &[CounterKey] {
        // An account that is not listed has no limits of its own, and its parent is listed or has none either.
        let listed = self
            .limits_above
            .get(account)
            .or_else(|| self.limits_above.get(accounts[account].parent));
        listed.map_or(&[], |limits| limits)
    }

    /// What a job that needs `total` adds to each of these limits.
    #[inline]
    pub(crate) fn charges(
        &self,
        limits: &[CounterKey],
        total: Resource,
    ) -> impl Iterator<Item = Charge> {
        limits.iter().map(move |&counter| Charge {
            counter,
            amount: self[counter].share_of(&total),
            is_binding: true,
        })
    }

    /// The first of `charges` that does not fit beside what `counted` says is in use. Limits on nodes are [judged apart](super::node_limits).
    pub(crate) fn overdraft(
        &self,
        charges: impl IntoIterator<Item = Charge>,
        counted: impl Fn(CounterKey, &Counter) -> u128,
    ) -> Option<Overdraft> {
        let mut binding = charges.into_iter().filter(|charge| charge.is_binding);
        binding.find_map(|Charge { counter, amount, .. }| {
            let overdraft =
                Overdraft { counter, asked: amount, used: counted(counter, &self[counter]) };
            (!self.is_cleared_by(overdraft, 0) && !self[counter].counts_nodes())
                .then_some(overdraft)
        })
    }

    /// Whether the job would fit in the counter once `freed` has been taken off it. A charge of zero always fits.
    pub(super) fn is_cleared_by(&self, overdraft: Overdraft, freed: u64) -> bool {
        let used = overdraft.used.saturating_sub(freed.into());
        u128::from(overdraft.asked) <= self[overdraft.counter].capacity().saturating_sub(used)
    }

    /// Describes the overdraft of a tenant's limit for the public API, with the tenant's name. Returns `None` for a
    /// named counter.
    pub(crate) fn excess(
        &self,
        Overdraft { counter, asked, used }: Overdraft,
        accounts: &Accounts,
    ) -> Option<(String, Excess)> {
        let (limit, used) = (self[counter].capacity, used.try_into().unwrap_or(u64::MAX));
        let (tenant, excess) = match self[counter].subject {
            Subject::Amount(tenant, kind) => (tenant, Excess::Amount { kind, asked, used, limit }),
            Subject::Jobs(tenant) => (tenant, Excess::Jobs { limit }),
            _ => return None,
        };
        Some((accounts[tenant].name.to_string(), excess))
    }

    /// The named counters that have changed since `mark`, or `None` if that is not known. A site's limits come only when they gain room.
    pub(crate) fn changed(&self, mark: &mut Mark) -> Option<impl Iterator<Item = CounterKey>> {
        Some(self.changed.since(mark)?.map(|(counter, _)| counter))
    }

    #[inline]
    pub(super) fn add(&mut self, job: &Allocation, accounts: Option<&Accounts>) {
        if !self.by_id.is_empty() {
            self.update(job, accounts, |sum, amount| *sum += amount);
            for charge in job.request.named_charges() {
                let counter = self.by_id.get_mut(charge.counter);
                if counter.subject == Subject::Charges {
                    counter.future.add(job, charge.amount);
                    self.note_change(charge.counter);
                }
            }
        }
    }

    /// Undoes [`Self::add`] for a job that has not changed since.
    #[inline]
    pub(super) fn remove(&mut self, job: &Allocation, accounts: Option<&Accounts>) {
        if !self.by_id.is_empty() {
            self.update(job, accounts, |sum, amount| *sum -= amount);
            for charge in job.request.named_charges() {
                self.by_id.get_mut(charge.counter).future.remove(job.request.job(), charge.amount);
                self.note_change(charge.counter);
            }
        }
    }

    /// Takes in another start or time limit of a job.
    #[inline]
    pub(super) fn follow_end(&mut self, job: &Allocation, accounts: Option<&Accounts>) {
        if !job.request.named_charges().is_empty() {
            self.remove(job, accounts);
            self.add(job, accounts);
        }
    }

    /// Adds the job's charges to every counter that it uses, or subtracts them, according to `apply`.
    fn update(
        &mut self,
        job: &Allocation,
        accounts: Option<&Accounts>,
        apply: fn(&mut u128, u128),
    ) {
        let count = |counter: &mut Counter, amount: u64| {
            apply(&mut counter.used, amount.into());
            if job.request.class() == Class::Opportunistic {
                apply(&mut counter.opportunistic, amount.into());
            }
            if job.stopping.is_some() {
                apply(&mut counter.stopping, amount.into());
            }
        };
        if let Some((user, accounts)) = job.account.zip(accounts) {
            let total = job.request.total();
            for tenant in accounts.limited_tenants(user) {
                for counter in &mut self.by_id.limits[self.limits_of[tenant].clone()] {
                    count(counter, counter.share_of(&total));
                }
            }
        }
        for charge in job.request.named_charges() {
            match self.by_id.get_mut(charge.counter) {
                Counter { subject: Subject::SiteNodes(nodes), used, .. } => {
                    for site in &job.sites {
                        apply(nodes.entry(site.node).or_default(), 1);
                        if nodes[&site.node] == 0 {
                            nodes.remove(&site.node);
                        }
                    }
                    *used = nodes.len() as u128;
                }
                counter => count(counter, charge.amount),
            }
        }
    }

    /// Panics unless each counter's sums equal what `jobs` charge it.
    pub(super) fn check_invariants<'a>(
        &self,
        accounts: Option<&Accounts>,
        jobs: impl Iterator<Item = &'a Allocation>,
    ) {
        let mut remainder = self.clone();
        jobs.for_each(|job| remainder.remove(job, accounts));
        for counter in remainder.by_id.values() {
            assert_eq!((counter.used, counter.opportunistic, counter.stopping), (0, 0, 0));
            assert_eq!(counter.future, CounterFuture::default());
        }
    }
}

impl Index<CounterKey> for Counters {
    type Output = Counter;

    fn index(&self, id: CounterKey) -> &Counter {
        self.by_id.get(id).unwrap_or(&self.missing)
    }
}

impl Counter {
    /// What is left of its capacity.
    pub(crate) fn room(&self) -> u64 {
        self.capacity.saturating_sub(self.used.try_into().unwrap_or(u64::MAX))
    }

    fn new(subject: Subject, capacity: u64) -> Self {
        Self { subject, capacity, ..Self::default() }
    }

    pub(crate) fn is_site_limit(&self) -> bool {
        matches!(self.subject, Subject::SiteLimit | Subject::SiteNodes(_))
    }

    pub(crate) fn counts_nodes(&self) -> bool {
        matches!(self.subject, Subject::SiteNodes(_))
    }

    /// The nodes that count towards it, if it is a limit on nodes.
    pub(super) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        let nodes = if let Subject::SiteNodes(nodes) = &self.subject { Some(nodes) } else { None };
        nodes.into_iter().flat_map(BTreeMap::keys).copied()
    }

    pub(super) fn has_node(&self, node: NodeId) -> bool {
        matches!(&self.subject, Subject::SiteNodes(nodes) if nodes.contains_key(&node))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn capacity(&self) -> u128 {
        self.capacity.into()
    }

    /// What a job that needs `total` adds to this counter, if the counter is a limit that binds it.
    pub(crate) fn share_of(&self, total: &Resource) -> u64 {
        match self.subject {
            Subject::Amount(_, kind) => total.get(kind),
            Subject::Jobs(_) => 1,
            _ => 0,
        }
    }

    /// The amounts of `request` that a job lacks when this limit holds it back. A count of jobs stands for them all.
    pub(super) fn types(&self, request: &Request) -> Resource {
        match self.subject {
            Subject::Amount(_, kind) => Resource::ZERO.with(kind, request.total().get(kind)),
            _ => request.total(),
        }
    }

    /// The tenant whose limit this counter is; `None` for a named counter.
    pub(crate) fn tenant(&self) -> Option<AccountId> {
        match self.subject {
            Subject::Amount(tenant, _) | Subject::Jobs(tenant) => Some(tenant),
            _ => None,
        }
    }
}

impl<T: Default> PerCounter<T> {
    pub(crate) fn get(&self, id: CounterKey) -> Option<&T> {
        match id {
            CounterKey::Limit(number) => self.limits.get(number),
            CounterKey::Named(id) => self.named.get(&id),
        }
    }

    /// The value for a counter, which is set to the default if the counter has none yet.
    pub(crate) fn get_mut(&mut self, id: CounterKey) -> &mut T {
        match id {
            CounterKey::Limit(number) => {
                if self.limits.len() <= number {
                    self.limits.resize_with(number + 1, T::default);
                }
                &mut self.limits[number]
            }
            CounterKey::Named(id) => self.named.entry(id).or_default(),
        }
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.limits.iter().chain(self.named.values())
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.limits.is_empty() && self.named.is_empty()
    }
}
