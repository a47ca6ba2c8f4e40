//! The tenants that share a cluster.

use resource_types::{Kind, Time};

use super::{Allocation, Cluster, Counter, Obstacle, Overdraft, Refusal};
use crate::request::{Charge, CounterKey, JobId, Owner, Request};
use crate::tenants::{AccountId, Accounts, Excess, Tenants, Usage};

impl Cluster {
    /// Shares the cluster among `tenants` from now on. Until the first call, a job's tenant and user play no part.
    ///
    /// The tenants may be set again at any time. Running jobs go on, even above a new limit, and past use stays with
    /// its tenant. [`Queue::purge`](crate::Queue::purge) refuses the jobs that a new limit rules out. The call costs
    /// O(tenants + users + jobs).
    #[expect(clippy::needless_pass_by_value, reason = "the cluster keeps them")]
    pub fn set_tenants(&mut self, tenants: Tenants) {
        let mut accounts = Accounts::new(&tenants);
        if let Some(old) = &self.accounts {
            accounts.inherit(old, self.now);
        }
        let mut jobs: Vec<_> = self.jobs.values_mut().collect();
        jobs.sort_unstable_by_key(|job| job.request.job());
        for job in jobs {
            job.add_to_accounts(&mut accounts, self.now);
        }
        self.set_accounts(accounts);
    }

    /// The tenants that were last [set](Self::set_tenants).
    pub fn tenants(&self) -> Option<&Tenants> {
        self.accounts().map(Accounts::tenants)
    }

    /// What the jobs of a tenant and its children hold; `None` if it is not listed and has had no job. O(1).
    pub fn tenant_usage(&self, tenant: &str) -> Option<&Usage> {
        let accounts = self.accounts()?;
        Some(&accounts[accounts.find_tenant(tenant)?].usage)
    }

    /// Each user's past use: the tenant, the user (empty for jobs that name none), a type, and the fading average of
    /// what was held of it until the cluster's present time. Averages of zero are left out, and there are none without
    /// tenants. O(users × types).
    pub fn past_use(&self) -> impl Iterator<Item = (&str, &str, Kind, f64)> {
        self.accounts().into_iter().flat_map(|accounts| accounts.past_use(self.now))
    }

    /// Adds an average that [`past_use`](Self::past_use) gave at the time `at`, perhaps on another cluster, to the user
    /// and every tenant above it. It fades from then to now, and a time in the future counts as now.
    ///
    /// Jobs may be running or waiting. The call does nothing without tenants, or if `average` is not finite and
    /// positive.
    pub fn add_past_use(&mut self, tenant: &str, user: &str, kind: Kind, average: f64, at: Time) {
        if let Some(accounts) = &mut self.accounts
            && average.is_finite()
            && average > 0.0
        {
            let owner = Owner::new(tenant, user);
            accounts.add_past_use(&owner, kind, average, at, self.now, self.jobs.len());
        }
    }

    pub(crate) fn accounts(&self) -> Option<&Accounts> {
        self.accounts.as_deref()
    }

    /// Installs `accounts`, in which every job must have been counted, and rebuilds the counters of their limits.
    pub(super) fn set_accounts(&mut self, accounts: Accounts) {
        self.counters.set_limits(&accounts, self.jobs.values());
        self.accounts = Some(Box::new(accounts));
    }

    /// The account of the job's user, which is opened if need be; `None` if there are no tenants.
    pub(crate) fn open_account(&mut self, request: &Request) -> Option<AccountId> {
        Some(self.accounts.as_mut()?.open_user(request.owner()))
    }

    /// Counts that so many `tasks` held what `request` needs while they `ran`, towards the shares as they are at `time`.
    #[cfg(feature = "sim")]
    pub(crate) fn add_past_run(
        &mut self,
        request: &Request,
        tasks: u32,
        ran: resource_types::Interval,
        time: Time,
    ) {
        if let Some(accounts) = &mut self.accounts {
            accounts.add_past_run(request, tasks, ran, time);
        }
    }

    /// Whether the job's tenant, or one above it, has a limit.
    #[cfg(feature = "sim")]
    pub(crate) fn is_limited(&self, request: &Request) -> bool {
        self.accounts().is_some_and(|accounts| {
            let tenant = accounts.find_tenant(request.owner().tenant());
            tenant.is_some_and(|tenant| accounts.limited_tenants(tenant).next().is_some())
        })
    }

    /// The limit nearest to the job's tenant that the job would exceed, if `counted` gives what is in use of each
    /// limit.
    #[inline]
    pub(crate) fn limit_overdraft(
        &self,
        request: &Request,
        counted: impl Fn(CounterKey, &Counter) -> u128,
    ) -> Option<Overdraft> {
        let accounts = self.accounts().filter(|accounts| accounts.has_limits())?;
        let tenant = accounts.find_tenant(request.owner().tenant())?;
        let limits = self.counters.limits_above(tenant, accounts);
        self.counters.overdraft(self.counters.charges(limits, request.total()), counted)
    }

    /// What a job under `account` adds to the limits that bind it, nearest first. Those that it adds nothing to are left out.
    #[inline]
    pub(crate) fn limit_charges(
        &self,
        account: AccountId,
        request: &Request,
    ) -> impl Iterator<Item = Charge> + use<'_> {
        let limits = self
            .accounts()
            .map_or(&[][..], |accounts| self.counters.limits_above(account, accounts));
        self.counters.charges(limits, request.total()).filter(|charge| charge.amount > 0)
    }

    /// The name of the tenant whose limit is overdrawn, and by how much.
    pub(crate) fn excess(&self, overdraft: Overdraft) -> Option<(String, Excess)> {
        self.counters.excess(overdraft, self.accounts()?)
    }

    /// The accounts and the job's tenant, if the job would exceed one of its tenants' limits beside all the jobs that
    /// have been placed.
    #[inline]
    pub(super) fn tenant_over_limit(&self, request: &Request) -> Option<(&Accounts, AccountId)> {
        self.limit_overdraft(request, |_, counter| counter.used)?;
        let accounts = self.accounts()?;
        Some((accounts, accounts.find_tenant(request.owner().tenant())?))
    }

    /// The jobs that `request` must wait for if it exceeds a limit: all that have been told to stop under its highest
    /// tenant that has a limit, lowest id first.
    pub(super) fn leaving_under_limits(&self, request: &Request) -> Vec<JobId> {
        let Some((accounts, tenant)) = self.tenant_over_limit(request) else { return Vec::new() };
        let Some(top) = accounts.limited_tenants(tenant).last() else { return Vec::new() };
        let is_leaving = |job: &&Allocation| {
            job.stopping.is_some() && job.account.is_some_and(|user| accounts.is_under(user, top))
        };
        let mut jobs: Vec<_> =
            self.jobs.values().filter(is_leaving).map(|job| job.request.job()).collect();
        jobs.sort_unstable();
        jobs
    }

    /// Refuses a job that exceeds a limit of its tenants all by itself.
    pub(crate) fn check_limits(&self, request: &Request) -> Result<(), Refusal> {
        match self.limit_overdraft(request, |_, _| 0).and_then(|overdraft| self.excess(overdraft)) {
            Some((tenant, excess)) => Err(Refusal::never(Obstacle::TenantLimit { tenant, excess })),
            None => Ok(()),
        }
    }
}
