//! Victims that make room under a tenant's limit.

use super::chooser::Chooser;
use crate::request::Request;
use crate::tenants::{AccountId, Accounts, Excess, Usage};

/// The limits that bind one job.
pub(super) struct Limits<'a> {
    pub(super) accounts: &'a Accounts,
    pub(super) tenant: AccountId,
    pub(super) request: &'a Request,
    /// What counts towards a tenant's limits beside its use.
    pub(super) booked: &'a dyn Fn(AccountId) -> Usage,
}

impl Limits<'_> {
    pub(super) fn make_room(&self, chooser: &mut Chooser<'_>) -> Option<()> {
        while let Some((tenant, excess)) = self.excess(chooser) {
            chooser.choose_another(|victim| {
                let user = victim.job.account.filter(|_| victim.job.stopping.is_none())?;
                excess.is_eased_by(&victim.total).filter(|_| self.accounts.is_under(user, tenant))
            })?;
        }
        Some(())
    }

    /// The nearest limit that the job would pass once its victims, and all that have been told to stop, have gone.
    pub(super) fn excess(&self, chooser: &Chooser<'_>) -> Option<(AccountId, Excess)> {
        let accounts = self.accounts;
        accounts.excess(self.tenant, self.request, |id| {
            let mut usage =
                accounts[id].usage.minus(&accounts[id].stopping).plus(&(self.booked)(id));
            for victim in chooser.chosen().filter(|victim| victim.job.stopping.is_none()) {
                if victim.job.account.is_some_and(|user| accounts.is_under(user, id)) {
                    usage.remove(&victim.total);
                }
            }
            usage
        })
    }
}
