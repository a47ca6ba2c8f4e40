//! Whom a job may preempt.

use hashbrown::HashMap;
use resource_types::{Kind, Resource};

use super::accounts::{Account, AccountId, Accounts};
use crate::request::{Request, Tier};

/// The claim of one waiting job on guaranteed work.
#[derive(Debug, Clone)]
pub(crate) struct Rights<'a> {
    pub(crate) accounts: &'a Accounts,
    pub(crate) tenant: AccountId,
    request: &'a Request,
    /// The cluster's capacity, of which a guarantee is a share.
    capacity: &'a Resource,
    reclaim: Option<Reclaim>,
    /// The job's priority, if less urgent jobs run that it may preempt.
    priority: Option<i32>,
}

/// A job's right to take back what others have borrowed.
#[derive(Debug, Clone)]
struct Reclaim {
    /// The tenant within whose guarantee the job fits. The job reclaims from all outside that.
    guarantor: AccountId,
    /// The job's amounts in the types in which it fits. It may be short of no others.
    within: Resource,
    fit: Fit,
}

/// How far a job fits within a guarantee.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    /// It fits in every type that it needs and the guarantee names.
    Whole,
    /// It fits in some of those.
    Partly,
    /// It fits once its tenant's less urgent jobs are left out.
    WithoutLessUrgent,
}

/// The rule under which a running job may be preempted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ground {
    Priority,
    Reclaim,
}

/// A guaranteed job that some rights cover.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Loser<'a> {
    pub(crate) tenant: AccountId,
    pub(crate) ground: Ground,
    pub(crate) total: &'a Resource,
}

/// What each tenant would lose to some victims.
#[derive(Debug, Clone, Default)]
pub(crate) struct Losses(HashMap<AccountId, Resource>);

impl Accounts {
    /// Whether some job could fit within the tenant's guarantee, and reclaim.
    pub(crate) fn may_reclaim(&self, id: AccountId) -> bool {
        self.tenants().reclaims() && !self[id].guarantee.fits_in(&self[id].kept)
    }

    /// `None` if a job of `user` may preempt no guaranteed work, on a cluster of this `capacity`.
    pub(crate) fn rights<'a>(
        &'a self,
        user: AccountId,
        request: &'a Request,
        capacity: &'a Resource,
    ) -> Option<Rights<'a>> {
        if request.tier() != Tier::Guaranteed || !request.may_preempt() {
            return None;
        }
        let (tenant, rules) = (self[user].parent, self.tenants());
        let rivals = if rules.preempts_by_global_priority() { Self::ROOT } else { tenant };
        let is_urgent = self[rivals]
            .kept_by_priority
            .last_key_value()
            .is_some_and(|(&least, _)| least > request.priority());
        let priority = is_urgent.then(|| request.priority());
        let reclaim = self.reclaim(tenant, request, capacity, &Resource::ZERO);
        (reclaim.is_some() || is_urgent).then_some(Rights {
            accounts: self,
            tenant,
            request,
            capacity,
            reclaim,
            priority,
        })
    }

    /// What a tenant is guaranteed of `kind`, for a job that uses these of its guaranteed `types`. CPU and memory that the
    /// guarantee does not name go with those in the same share of the cluster.
    pub(super) fn guarantee_of(
        &self,
        id: AccountId,
        kind: Kind,
        types: &Resource,
        capacity: &Resource,
    ) -> Option<u64> {
        if self.names(id, kind) {
            return Some(self[id].guarantee.get(kind));
        }
        in_proportion(&self[id].guarantee.in_types_of(types), kind, capacity)
    }

    /// The nearest guarantee above `tenant` that holds the whole job, or else the nearest that holds it in some type. The
    /// tenant's jobs that hold `left_out` do not count against it.
    fn reclaim(
        &self,
        tenant: AccountId,
        request: &Request,
        capacity: &Resource,
        left_out: &Resource,
    ) -> Option<Reclaim> {
        let guarantors = self
            .path(tenant)
            .filter(|&id| self.tenants().reclaims() && !self[id].guarantee.is_zero());
        let mut partial = None;
        for guarantor in guarantors {
            let (total, kept) = (request.total(), self[guarantor].kept.saturating_sub(left_out));
            let fitting = |amounts: &Resource, types: &Resource| {
                let fits = |&(kind, amount): &(Kind, u64)| {
                    let guarantee = self.guarantee_of(guarantor, kind, types, capacity);
                    Some(amount.saturating_add(kept.get(kind))) <= guarantee
                };
                amounts
                    .used()
                    .filter(fits)
                    .fold(Resource::ZERO, |all, (kind, amount)| all.with(kind, amount))
            };
            let named = total.in_types_of(&self[guarantor].guarantee);
            let named_within = fitting(&named, &named);
            if named_within.is_zero() {
                continue;
            }
            let reclaim =
                Reclaim { guarantor, within: fitting(&total, &named_within), fit: Fit::Whole };
            if named_within == named {
                return Some(reclaim);
            }
            partial.get_or_insert(Reclaim { fit: Fit::Partly, ..reclaim });
        }
        partial
    }
}

impl Rights<'_> {
    /// How far the job fits within a guarantee, if it reclaims.
    pub(crate) fn fit(&self) -> Option<Fit> {
        self.reclaim.as_ref().map(|reclaim| reclaim.fit)
    }

    pub(crate) fn reclaims(&self) -> bool {
        self.reclaim.is_some()
    }

    /// If the job reclaims, its amounts in the types that it may not take from borrowers.
    pub(crate) fn beyond_guarantee(&self) -> Option<Resource> {
        let beyond = self.request.total().saturating_sub(&self.reclaim.as_ref()?.within);
        (!beyond.is_zero()).then_some(beyond)
    }

    /// The rights to search with, in order. Borrowed work goes before the tenant's own, whose victims might only reclaim from
    /// the borrowers in turn. A job that would borrow itself first tries its priority alone.
    pub(crate) fn attempts(&self) -> impl Iterator<Item = Self> {
        let by_reclaim = self.reclaims().then(|| Self { priority: None, ..self.clone() });
        let is_borrowing = self.priority.is_some() && self.fit() != Some(Fit::Whole);
        let by_priority = is_borrowing.then(|| Self { reclaim: None, ..self.clone() });
        by_reclaim
            .into_iter()
            .chain(by_priority)
            .chain(self.priority.into_iter().filter_map(|priority| self.combined(priority)))
    }

    /// Whether a waiting job of `user` would hold room that this job may reclaim.
    pub(crate) fn would_borrow(&self, user: AccountId, job: &Request) -> bool {
        let accounts = self.accounts;
        self.reclaim.as_ref().is_some_and(|ours| {
            let theirs =
                accounts.reclaim(accounts[user].parent, job, self.capacity, &Resource::ZERO);
            let is_owed = |theirs: Reclaim| {
                let contested = job
                    .total()
                    .in_types_of(&ours.within)
                    .in_types_of(&accounts[ours.guarantor].guarantee);
                (theirs.fit == Fit::Whole || contested.fits_in(&theirs.within))
                    && !accounts.is_under(ours.guarantor, theirs.guarantor)
            };
            !accounts.is_under(user, ours.guarantor) && !theirs.is_some_and(is_owed)
        })
    }

    /// Whether this job could preempt a waiting job of another tenant's `user` by priority, as soon as that had started.
    pub(crate) fn outranks(&self, user: AccountId, job: &Request) -> bool {
        let accounts = self.accounts;
        let is_guaranteed = || {
            let within = |id: AccountId| {
                let Account { guarantee, kept, .. } = &accounts[id];
                let named = job.total().in_types_of(guarantee);
                !named.is_zero() && named.fits_in(&guarantee.saturating_sub(kept))
            };
            accounts.path(user).take_while(|&id| !accounts.is_under(self.tenant, id)).any(within)
        };
        accounts.tenants().preempts_by_global_priority()
            && self.priority.is_some_and(|ours| ours < job.priority())
            && !is_guaranteed()
    }

    /// Whether the job may stop others by priority.
    pub(crate) fn has_priority(&self) -> bool {
        self.priority.is_some()
    }

    /// The tenant of a guaranteed job of `user`, and the rule that might let this job preempt it. [`Self::permits`] has the
    /// last word.
    pub(crate) fn ground_against(
        &self,
        user: AccountId,
        job: &Request,
    ) -> Option<(AccountId, Ground)> {
        let tenant = self.accounts[user].parent;
        let is_rival =
            tenant == self.tenant || self.accounts.tenants().preempts_by_global_priority();
        let ground = if is_rival && self.priority.is_some_and(|ours| ours < job.priority()) {
            Ground::Priority
        } else if self
            .reclaim
            .as_ref()
            .is_some_and(|ours| !self.accounts.is_under(tenant, ours.guarantor))
        {
            Ground::Reclaim
        } else {
            return None;
        };
        (job.tier() == Tier::Guaranteed).then_some((tenant, ground))
    }

    /// Whether `victim` may go for a job that is `short` of some types, as well as the victims behind `losses` and `others`.
    /// Its tenants must still be above their guarantees in one of those types. They may end below.
    pub(crate) fn permits<'v>(
        &self,
        victim: Loser<'v>,
        short: &Resource,
        losses: &Losses,
        others: &(impl Iterator<Item = Loser<'v>> + Clone),
    ) -> bool {
        let accounts = self.accounts;
        let kept = |id: AccountId, kind| {
            let others = others.clone().filter(|other| accounts.is_under(other.tenant, id));
            let lost = others.map(|other| other.total.get(kind)).sum::<u64>() + losses.of(id, kind);
            accounts[id].kept.get(kind).saturating_sub(lost)
        };
        let guarded =
            || accounts.path(victim.tenant).filter(|&id| !accounts[id].guarantee.is_zero());
        if victim.tenant == self.tenant {
            return guarded().all(|id| self.may_replace(id, victim.total, |kind| kept(id, kind)));
        }
        let is_claimed = |kind| {
            victim.ground == Ground::Priority
                || self.reclaim.as_ref().is_some_and(|ours| ours.within.get(kind) > 0)
        };
        short.used().any(|(kind, _)| {
            // What moves within a tenant is no loss to it.
            let mut losers = guarded().take_while(|&id| !accounts.is_under(self.tenant, id));
            victim.total.get(kind) > 0
                && is_claimed(kind)
                && losers.all(|id| self.is_borrowed(id, victim.total, kind, kept(id, kind)))
        })
    }

    pub(crate) fn note_loss(&self, victim: Loser<'_>, losses: &mut Losses) {
        for id in self.accounts.path(victim.tenant) {
            *losses.0.entry(id).or_default() += victim.total;
        }
    }

    /// How far `tenant` is above its share after `losses`: what it holds beyond its guarantee, as its largest share of the
    /// cluster in any type, over its weight.
    pub(crate) fn surplus(&self, tenant: AccountId, losses: &Losses) -> u64 {
        let account = &self.accounts[tenant];
        let surplus = |(kind, kept): (Kind, u64)| {
            let guarantee = self
                .accounts
                .guarantee_of(tenant, kind, &account.guarantee, self.capacity)
                .unwrap_or(0);
            let beyond = kept.saturating_sub(losses.of(tenant, kind)).saturating_sub(guarantee);
            (u128::from(beyond) << 32) / u128::from(self.capacity.get(kind).max(1))
        };
        let most = account.kept.used().map(surplus).max().unwrap_or(0);
        (most / u128::from(self.accounts.weight(tenant))).try_into().unwrap_or(u64::MAX)
    }

    /// Both rules at once. The tenant's less urgent jobs then do not count against its guarantee.
    fn combined(&self, priority: i32) -> Option<Self> {
        if self.fit() == Some(Fit::Whole) && self.beyond_guarantee().is_none() {
            return Some(self.clone());
        }
        let less_urgent =
            self.accounts[self.tenant].kept_by_priority.range(priority.checked_add(1)?..);
        let left_out = less_urgent.map(|(_, usage)| usage.held()).sum();
        let reclaim = self.accounts.reclaim(self.tenant, self.request, self.capacity, &left_out)?;
        let fit = if self.fit() == Some(Fit::Whole) { Fit::Whole } else { Fit::WithoutLessUrgent };
        Some(Self { reclaim: Some(Reclaim { fit, ..reclaim }), ..self.clone() })
    }

    /// Whether a job that holds `total` has borrowed its `kind`, while the tenant `id` above it has `kept` so much. CPU and
    /// memory that merely go with the job's guaranteed amounts are safe, whatever the tenant's other jobs hold.
    fn is_borrowed(&self, id: AccountId, total: &Resource, kind: Kind, kept: u64) -> bool {
        let Some(guarantee) = self.accounts.guarantee_of(id, kind, total, self.capacity) else {
            return true;
        };
        let own = total.in_types_of(&self.accounts[id].guarantee);
        kept > guarantee
            && (self.accounts.names(id, kind)
                || Some(total.get(kind)) > in_proportion(&own, kind, self.capacity))
    }

    /// Whether the job may replace one of its own tenant that holds `total`, as far as the guarantee of `id` goes. It may not take
    /// that below a guarantee in a type that it does not need itself: the victim could reclaim in turn, and so on in a circle.
    fn may_replace(&self, id: AccountId, total: &Resource, kept: impl Fn(Kind) -> u64) -> bool {
        let covered = self.accounts[id].guarantee.in_types_of(total);
        !self.accounts.tenants().reclaims()
            || covered.in_types_of(&self.request.total()) == covered
            || covered.used().any(|(kind, due)| kept(kind).saturating_sub(total.get(kind)) >= due)
    }
}

impl Losses {
    fn of(&self, id: AccountId, kind: Kind) -> u64 {
        self.0.get(&id).map_or(0, |lost| lost.get(kind))
    }
}

/// The CPU or memory that is as large a share of `capacity` as the largest of `amounts`. `None` for any other `kind`, and for
/// no amounts.
fn in_proportion(amounts: &Resource, kind: Kind, capacity: &Resource) -> Option<u64> {
    let scaled = |(other, amount): (Kind, u64)| {
        u128::from(amount) * u128::from(capacity.get(kind)) / u128::from(capacity.get(other).max(1))
    };
    let most =
        amounts.used().map(scaled).max().filter(|_| [Kind::CPU, Kind::MEMORY].contains(&kind))?;
    Some(most.try_into().unwrap_or(u64::MAX))
}
