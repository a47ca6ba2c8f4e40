//! What booked jobs have taken of their tenants' limits. A job counts as if it ran from when it gets its turn.
//!
//! What the limits *allow* a job is the latest time by which it must end if it starts now: `Time::MIN` if it may not start, and
//! `Time::MAX` if it may run for ever, or be booked on nodes.

use opportunistic::Class;
use resource_types::{Resource, Time};
use slotmap::SecondaryMap;
use smallvec::SmallVec;

use super::heads::Heads;
use super::limit_futures::Charges;
use crate::cluster::{Cluster, Counter, Overdraft, PerCounter};
use crate::queue::job::{JobKey, WaitingJob};
use crate::queue::lists::WaitLists;
use crate::request::{Charge, CounterKey, Request, Tier};
use crate::tenants::{AccountId, Accounts};

#[derive(Debug, Clone)]
pub(in crate::queue) struct BookedLimits {
    /// The class of the jobs that are checked against these limits.
    class: Class,
    booked: PerCounter<u128>,
    charges: SecondaryMap<JobKey, Charges>,
    heads: Heads,
    /// The jobs whose turns or bookings have changed since the heads last heard.
    moved: Vec<JobKey>,
}

impl BookedLimits {
    pub(super) fn new(class: Class) -> Self {
        Self {
            class,
            booked: PerCounter::default(),
            charges: SecondaryMap::new(),
            heads: Heads::default(),
            moved: Vec::new(),
        }
    }

    pub(in crate::queue) fn clear(&mut self) {
        *self = Self::new(self.class);
    }

    /// Counts a job of `user` that has a turn, in place of what it had taken.
    pub(in crate::queue) fn charge(
        &mut self,
        key: JobKey,
        user: AccountId,
        request: &Request,
        cluster: &Cluster,
    ) {
        if self.charges.contains_key(key) {
            self.discharge(key);
        }
        let charges: Charges = cluster.limit_charges(user, request).collect();
        for charge in &charges {
            *self.booked.get_mut(charge.counter) += u128::from(charge.amount);
        }
        self.charges.insert(key, charges);
        self.note_move(key);
    }

    /// Makes a job that has a limit turn a head. Returns false if its tenant or its user has one already.
    pub(in crate::queue) fn add_head(
        &mut self,
        key: JobKey,
        job: &WaitingJob,
        cluster: &Cluster,
    ) -> bool {
        let (Some(turn), Some(user), Some(accounts)) =
            (job.limit_turn, job.account, cluster.accounts())
        else {
            return false;
        };
        let mut limited = accounts.limited_tenants(user);
        let Some(tenant) = limited.nth(turn.level.into()) else { return false };
        let is_free = self.heads.of(tenant).is_none() && self.heads.of(user).is_none();
        if is_free {
            let place = (limited.last().unwrap_or(tenant), turn.turn, tenant);
            self.heads.insert(
                key,
                place,
                user,
                cluster.limit_charges(user, &job.request).collect(),
                job.request.time_limit(),
            );
        }
        is_free
    }

    #[inline]
    pub(in crate::queue) fn heads(&self) -> &Heads {
        &self.heads
    }

    pub(super) fn heads_mut(&mut self) -> &mut Heads {
        &mut self.heads
    }

    /// Notes that the booking of a job has changed.
    #[inline]
    pub(super) fn note_move(&mut self, key: JobKey) {
        if self.charges.get(key).is_some_and(|charges| !charges.is_empty()) {
            self.moved.push(key);
        }
    }

    /// Brings the heads' claims up to date. `changed` are the tenants with limits whose use has changed, and gets those on whose
    /// limits a claim has. `end_of` says when a job that has a turn will end. Returns the heads that the limits allow more.
    pub(super) fn renew_claims(
        &mut self,
        changed: &mut Vec<AccountId>,
        is_strict: bool,
        end_of: impl Fn(JobKey) -> Time,
        is_permanent: impl Fn(&Request) -> bool,
        lists: &WaitLists,
        cluster: &Cluster,
    ) -> Vec<JobKey> {
        while let Some(key) = self.moved.pop() {
            self.heads.set_booked(
                key,
                self.charges.get(key).map(|charges| (charges.clone(), end_of(key))),
                cluster,
            );
        }
        let Some(accounts) = cluster.accounts().filter(|_| !self.heads.is_empty()) else {
            return Vec::new();
        };
        self.heads.catch_up(cluster, is_permanent);
        for top in changed.iter().filter_map(|&tenant| accounts.limited_tenants(tenant).last()) {
            self.heads.note_change(top);
        }
        let (mut heads, tenants) = self.heads.renew_claims(is_strict, cluster);
        changed.extend(tenants);
        heads.retain(|&key| {
            let allowance = self.allowance(&lists[key], Some(key), cluster);
            self.heads.set_allowance(key, allowance)
        });
        changed.extend(
            heads
                .iter()
                .filter_map(|&key| lists[key].account)
                .flat_map(|user| accounts.limited_tenants(user)),
        );
        heads
    }

    /// Forgets what a job has taken or claimed.
    pub(in crate::queue) fn discharge(&mut self, key: JobKey) {
        self.heads.remove(key);
        self.note_move(key);
        for charge in self.charges.remove(key).unwrap_or_default() {
            *self.booked.get_mut(charge.counter) -= u128::from(charge.amount);
        }
    }

    /// Counts what `other` has booked of the limits above `user`, in a backlog that books nobody itself.
    pub(in crate::queue) fn copy_from(&mut self, other: &Self, user: AccountId, cluster: &Cluster) {
        let Some(accounts) = cluster.accounts() else { return };
        for &limit in cluster.counters().limits_above(user, accounts) {
            *self.booked.get_mut(limit) = other.booked(limit);
        }
    }

    /// The nearest limit that `job` would pass beside the jobs that run and those that are booked, or on which it would delay a head
    /// if it started now. What `key` itself has taken or claimed is left out.
    #[inline]
    pub(in crate::queue) fn overdraft(
        &self,
        job: &WaitingJob,
        key: JobKey,
        cluster: &Cluster,
    ) -> Option<Overdraft> {
        cluster.accounts()?;
        self.overdraft_of(job, &job.request, key, cluster)
    }

    /// The same for one of the job's alternatives.
    #[inline]
    pub(in crate::queue) fn overdraft_of(
        &self,
        job: &WaitingJob,
        request: &Request,
        key: JobKey,
        cluster: &Cluster,
    ) -> Option<Overdraft> {
        let accounts = cluster.accounts().filter(|accounts| accounts.has_limits())?;
        let account = job.account.or_else(|| accounts.find_tenant(job.request.owner().tenant()))?;
        let (counters, charges) = (cluster.counters(), || cluster.limit_charges(account, request));
        counters
            .overdraft(charges(), |id, counter| {
                self.counted(id, counter) - self.charged_by(key, id)
            })
            .or_else(|| {
                let end = cluster.now().saturating_add(job.request.time_limit());
                let mut claims = self.heads.in_the_way(Some(key), heeds_heads(job).then(charges)?);
                let (Charge { counter, amount, .. }, claim) =
                    claims.find(|(_, claim)| end > claim.start)?;
                Some(Overdraft {
                    counter,
                    asked: amount,
                    used: counters[counter].capacity() - u128::from(claim.spare),
                })
            })
    }

    /// What the limits allow a listed job that has no turn. With no `key`, it counts as no head.
    pub(in crate::queue) fn allowance(
        &self,
        job: &WaitingJob,
        key: Option<JobKey>,
        cluster: &Cluster,
    ) -> Time {
        let Some(user) =
            job.account.filter(|_| cluster.accounts().is_some_and(Accounts::has_limits))
        else {
            return Time::MAX;
        };
        let charges = || cluster.limit_charges(user, &job.request);
        if cluster
            .counters()
            .overdraft(charges(), |id, counter| self.counted(id, counter))
            .is_some()
        {
            return Time::MIN;
        }
        self.claims_allow(key, charges().filter(|_| heeds_heads(job)))
    }

    /// What the heads' claims alone allow a job that has these `charges`.
    #[inline]
    pub(in crate::queue) fn claims_allow(
        &self,
        key: Option<JobKey>,
        charges: impl Iterator<Item = Charge>,
    ) -> Time {
        self.heads.in_the_way(key, charges).map(|(_, claim)| claim.start).min().unwrap_or(Time::MAX)
    }

    /// Whether the limits may let a head start that charges those of `tenant`.
    pub(in crate::queue) fn has_admitted_head(&self, tenant: AccountId, cluster: &Cluster) -> bool {
        cluster.counters().limits_of(tenant).any(|limit| self.heads.has_admitted(limit))
    }

    /// Whether the limits of `tenant` itself keep `job` from starting or from being booked on nodes.
    pub(in crate::queue) fn is_held_by(
        &self,
        tenant: AccountId,
        job: &WaitingJob,
        cluster: &Cluster,
    ) -> bool {
        self.test_of(tenant, cluster)(&job.request.total()) != Some(Time::MAX)
    }

    /// A test for a job that needs some total: `None` if it would pass a limit of `tenant` itself, as things stand, and otherwise
    /// what the claims on those limits allow it.
    pub(in crate::queue) fn test_of<'a>(
        &'a self,
        tenant: AccountId,
        cluster: &'a Cluster,
    ) -> impl Fn(&Resource) -> Option<Time> + use<'a> {
        let counters = cluster.counters();
        let left = |id| {
            (
                &counters[id],
                counters[id].capacity().saturating_sub(self.counted(id, &counters[id])),
                self.heads.claims_on(id),
            )
        };
        let left: SmallVec<[_; 4]> = counters.limits_of(tenant).map(left).collect();
        move |total| {
            left.iter().try_fold(Time::MAX, |allowance, &(counter, left, claims)| {
                let amount = counter.share_of(total);
                let in_the_way = claims.iter().filter(|claim| amount > claim.spare);
                (u128::from(amount) <= left)
                    .then(|| in_the_way.map(|claim| claim.start).fold(allowance, Time::min))
            })
        }
    }

    /// Whether bookings take `tenant` past a limit of its own, as after that was lowered.
    pub(in crate::queue) fn is_overbooked(&self, tenant: AccountId, cluster: &Cluster) -> bool {
        let counters = cluster.counters();
        let is_over =
            |id| self.booked(id) > 0 && self.counted(id, &counters[id]) > counters[id].capacity();
        counters.limits_of(tenant).any(is_over)
    }

    /// What one job has booked of a limit.
    pub(in crate::queue) fn charged_by(&self, key: JobKey, limit: CounterKey) -> u128 {
        let mut charges = self.charges.get(key).into_iter().flatten();
        charges.find(|charge| charge.counter == limit).map_or(0, |charge| charge.amount.into())
    }

    /// Panics unless just the jobs `with_turns` are counted.
    pub(in crate::queue) fn check_invariants(&self, with_turns: impl Iterator<Item = JobKey>) {
        self.heads.check_invariants();
        let mut rest = self.clone();
        for key in with_turns {
            assert!(rest.charges.contains_key(key));
            rest.discharge(key);
        }
        assert!(rest.charges.is_empty());
        assert!(
            self.class == Class::Opportunistic || rest.booked.values().all(|&booked| booked == 0)
        );
    }

    fn booked(&self, limit: CounterKey) -> u128 {
        self.booked.get(limit).copied().unwrap_or(0)
    }

    /// Opportunistic work gives way to guaranteed work, and so does not count against that.
    fn counted(&self, id: CounterKey, counter: &Counter) -> u128 {
        let gives_way = if self.class == Class::Guaranteed { counter.opportunistic } else { 0 };
        counter.used - gives_way + self.booked(id)
    }
}

/// A job that has a turn has its share of the limits already, and one with a reservation goes before every head.
pub(in crate::queue) fn heeds_heads(job: &WaitingJob) -> bool {
    job.rank.turn().is_none() && job.rank.tier() == Tier::Guaranteed
}
