//! Whom a job may preempt.

use hashbrown::HashMap;
use resource_types::Resource;

use super::accounts::{AccountId, Accounts};
use crate::request::{Request, Tier};

/// The claim of one waiting job on guaranteed work.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rights<'a> {
    pub(crate) accounts: &'a Accounts,
    pub(crate) tenant: AccountId,
    request: &'a Request,
    /// The nearest tenant within whose guarantee it fits. It reclaims from all outside that.
    guarantor: Option<AccountId>,
    /// Its priority, if its tenant runs less urgent jobs that it may preempt.
    priority: Option<i32>,
}

/// What the tenants with guarantees would lose to some victims.
#[derive(Debug, Clone, Default)]
pub(crate) struct Losses(HashMap<AccountId, Loss>);

#[derive(Debug, Clone)]
struct Loss {
    amounts: Resource,
    /// The guarantee, in the types that all of the victims hold.
    floor: Resource,
}

impl Accounts {
    /// The nearest tenant above `user` that is guaranteed something that `request` needs, and all it needs of that.
    fn guarantor(&self, user: AccountId, request: &Request) -> Option<AccountId> {
        self.path(user).find(|&id| {
            let (guarantee, kept) = (&self[id].guarantee, &self[id].kept);
            let needed = request.total().in_types_of(guarantee);
            !needed.is_zero() && needed.fits_in(&guarantee.saturating_sub(kept))
        })
    }

    /// Whether some job could fit within its guarantee and reclaim.
    pub(crate) fn may_reclaim(&self, id: AccountId) -> bool {
        self.tenants().reclaims() && !self[id].guarantee.fits_in(&self[id].kept)
    }

    /// `None` if a job of `user` may preempt no guaranteed work.
    pub(crate) fn rights<'a>(
        &'a self,
        user: AccountId,
        request: &'a Request,
    ) -> Option<Rights<'a>> {
        let (tenant, rules) = (self[user].parent, self.tenants());
        let guarantor = rules.reclaims().then(|| self.guarantor(user, request)).flatten();
        let is_urgent =
            self[tenant].kept_jobs.last().is_some_and(|&(least, _)| least > request.priority());
        let priority = (rules.preempts_by_priority() && is_urgent).then(|| request.priority());
        (request.tier() == Tier::Guaranteed
            && request.may_preempt()
            && (guarantor.is_some() || priority.is_some()))
        .then_some(Rights { accounts: self, tenant, request, guarantor, priority })
    }
}

impl Rights<'_> {
    pub(crate) fn reclaims(&self) -> bool {
        self.guarantor.is_some()
    }

    /// Whether a waiting job of `user` would hold room that this job may reclaim.
    pub(crate) fn would_borrow(&self, user: AccountId, job: &Request) -> bool {
        let accounts = self.accounts;
        self.guarantor.is_some_and(|ours| {
            !accounts.is_under(user, ours)
                && accounts
                    .guarantor(user, job)
                    .is_none_or(|theirs| accounts.is_under(ours, theirs))
        })
    }

    /// The right to reclaim alone, if it also has one by priority.
    pub(crate) fn without_priority(self) -> Option<Self> {
        self.guarantor.and(self.priority).map(|_| Self { priority: None, ..self })
    }

    /// The tenant of a guaranteed job of `user`, if it might preempt that. [`Self::permits`] has the last word.
    pub(crate) fn tenant_of(&self, user: AccountId, job: &Request) -> Option<AccountId> {
        let tenant = self.accounts[user].parent;
        let is_covered = if tenant == self.tenant {
            self.priority.is_some_and(|ours| ours < job.priority())
        } else {
            self.guarantor.is_some_and(|guarantor| !self.accounts.is_under(tenant, guarantor))
        };
        (is_covered && job.tier() == Tier::Guaranteed).then_some(tenant)
    }

    /// Whether a job of `tenant` that holds `total` may go as well as the victims behind `losses` and `others`: each
    /// tenant above it keeps its guarantee in a type that its victims all hold.
    pub(crate) fn permits<'v>(
        &self,
        (tenant, total): (AccountId, &'v Resource),
        losses: &Losses,
        others: &(impl Iterator<Item = (AccountId, &'v Resource)> + Clone),
    ) -> bool {
        self.protectors(tenant, total).all(|id| {
            let mut loss = losses.0.get(&id).cloned().unwrap_or_else(|| self.no_loss(id));
            let theirs = others
                .clone()
                .filter(|&(tenant, total)| self.protectors(tenant, total).any(|at| at == id));
            theirs.map(|(_, total)| total).chain([total]).for_each(|total| loss.add(total));
            let left = self.accounts[id].kept.saturating_sub(&loss.amounts);
            loss.floor.used().any(|(kind, due)| left.get(kind) >= due)
        })
    }

    pub(crate) fn note_loss(&self, (tenant, total): (AccountId, &Resource), losses: &mut Losses) {
        for id in self.protectors(tenant, total) {
            losses.0.entry(id).or_insert_with(|| self.no_loss(id)).add(total);
        }
    }

    /// The tenants whose guarantees cover a victim. What moves within a tenant is no loss to it, unless the guarantee
    /// would not cover the successor: that could be reclaimed, the victim could reclaim in turn, and so on for ever.
    fn protectors(&self, tenant: AccountId, total: &Resource) -> impl Iterator<Item = AccountId> {
        self.accounts.path(tenant).filter(move |&id| {
            let covered = self.accounts[id].guarantee.in_types_of(total);
            let is_uncovered = || {
                self.accounts.tenants().reclaims()
                    && covered.in_types_of(&self.request.total()) != covered
            };
            !covered.is_zero()
                && if tenant == self.tenant {
                    is_uncovered()
                } else {
                    !self.accounts.is_under(self.tenant, id)
                }
        })
    }

    fn no_loss(&self, id: AccountId) -> Loss {
        Loss { amounts: Resource::ZERO, floor: self.accounts[id].guarantee.clone() }
    }
}

impl Loss {
    fn add(&mut self, total: &Resource) {
        self.amounts += total;
        self.floor = self.floor.in_types_of(total);
    }
}
