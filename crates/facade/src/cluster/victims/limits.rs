//! Victims that make room under a tenant's limit.

use super::chooser::Chooser;
use super::victim::Victim;
use crate::cluster::{Counters, Overdraft};
use crate::request::{CounterKey, Request};
use crate::tenants::{AccountId, Accounts};

/// The tenants' limits that bind one job.
pub(super) struct Limits<'a> {
    pub(super) accounts: &'a Accounts,
    pub(super) counters: &'a Counters,
    pub(super) tenant: AccountId,
    pub(super) request: &'a Request,
    /// What the bookings that the job must not delay have taken of each limit.
    pub(super) booked: &'a dyn Fn(CounterKey) -> u128,
}

impl Limits<'_> {
    /// Chooses victims until the job is within every limit. Returns `None` if there are too few.
    pub(super) fn make_room(&self, chooser: &mut Chooser<'_>) -> Option<()> {
        while let Some(overdraft) = self.overdraft(chooser) {
            chooser.choose_another(
                &self.counters[overdraft.counter].types(self.request),
                |victim| {
                    let freed = self.freed_by(victim, overdraft.counter);
                    (freed > 0).then(|| self.counters.is_cleared_by(overdraft, freed))
                },
            )?;
        }
        Some(())
    }

    /// The limit nearest to the job's tenant that the job would still exceed, once the chosen victims and all jobs that
    /// have been told to stop have gone.
    pub(super) fn overdraft(&self, chooser: &Chooser<'_>) -> Option<Overdraft> {
        let limits = self.counters.limits_above(self.tenant, self.accounts);
        self.counters.overdraft(
            self.counters.charges(limits, self.request.total()),
            |id, counter| {
                let freed = chooser.chosen().map(|victim| u128::from(self.freed_by(victim, id)));
                counter.used - counter.stopping - freed.sum::<u128>() + (self.booked)(id)
            },
        )
    }

    /// What stopping `victim` would take off a limit. A job that has been told to stop frees nothing more, since it is
    /// counted as leaving anyway.
    fn freed_by(&self, victim: &Victim<'_>, limit: CounterKey) -> u64 {
        let counter = &self.counters[limit];
        let user = victim.job.account.filter(|_| victim.job.stopping.is_none());
        match user.zip(counter.tenant()) {
            Some((user, tenant)) if self.accounts.is_under(user, tenant) => {
                counter.share_of(&victim.total)
            }
            _ => 0,
        }
    }
}
