//! The stored form of a cluster's tenants, and of what they have used.

use resource_types::{Kind, Span, Time};
use serde::{Deserialize, Serialize};

use super::accounts::{Account, Accounts};
use super::history::History;
use super::{Tenant, Tenants};
use crate::request::Owner;

#[derive(Serialize, Deserialize)]
#[serde(rename = "Tenants", deny_unknown_fields)]
pub(crate) struct StoredTenants {
    half_life: Option<Span>,
    reclaim: bool,
    priority_preemption: bool,
    listed: Vec<StoredTenant>,
    /// Every tenant and user, in the order in which they were first seen. What they hold now follows from the jobs.
    past_use: Vec<PastUse>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Tenant", deny_unknown_fields)]
struct StoredTenant {
    name: String,
    parent: Option<String>,
    weight: u32,
    guarantees: Vec<(Kind, u64)>,
    limits: Vec<(Kind, u64)>,
    max_jobs: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PastUse {
    tenant: String,
    /// `None` for the tenant itself, and empty for its jobs that name no user.
    user: Option<String>,
    until: Time,
    /// For each type. They are text because JSON readers may miss a float's last bit, which can turn a tie.
    averages: Vec<String>,
}

impl StoredTenants {
    pub(crate) fn new(accounts: &Accounts) -> Self {
        let listed = |tenant: &Tenant| StoredTenant {
            name: tenant.name().into(),
            parent: tenant.parent().map(Into::into),
            weight: tenant.weight(),
            guarantees: tenant.guarantees().collect(),
            limits: tenant.limits().collect(),
            max_jobs: tenant.max_jobs(),
        };
        let past_use = |Account { name, parent, is_user, history, .. }: &Account| PastUse {
            tenant: if *is_user { &accounts[*parent].name } else { name }.to_string(),
            user: is_user.then(|| name.to_string()),
            until: history.at,
            averages: history.averages.iter().map(|average| format!("{average:?}")).collect(),
        };
        let tenants = accounts.tenants();
        Self {
            half_life: tenants.half_life(),
            reclaim: tenants.reclaims(),
            priority_preemption: tenants.preempts_by_priority(),
            listed: tenants.iter().map(listed).collect(),
            past_use: accounts.by_id[1..].iter().map(past_use).collect(),
        }
    }

    /// `add_jobs` counts the jobs that are there at `now`.
    pub(crate) fn load(
        self,
        global_priority: bool,
        now: Time,
        add_jobs: impl FnOnce(&mut Accounts),
    ) -> Result<Accounts, String> {
        let tenants = Tenants::new(self.listed.into_iter().map(StoredTenant::build))
            .map_err(|error| error.to_string())?;
        let mut tenants = tenants.with_half_life(self.half_life.unwrap_or(Span::ZERO));
        if self.reclaim {
            tenants = tenants.with_reclaim();
        }
        if self.priority_preemption {
            tenants = tenants.with_priority_preemption();
        }
        if global_priority {
            tenants = tenants.with_global_priority_preemption();
        }
        let (mut accounts, mut histories) = (Accounts::new(&tenants), Vec::new());
        for PastUse { tenant, user, until, averages } in self.past_use {
            let fault = |cause: &str| format!("the past use of tenant {tenant:?} {cause}");
            let parse = |text: &String| {
                let average = text
                    .parse()
                    .ok()
                    .filter(|average: &f64| average.is_finite() && *average >= 0.0);
                average.ok_or_else(|| fault(&format!("has {text:?} for an amount")))
            };
            let id = match user {
                _ if tenant.is_empty() => return Err(fault("has no name")),
                _ if until > now => {
                    return Err(fault(&format!("runs until {until}, and the time is {now}")));
                }
                Some(user) => accounts.open_user(&Owner::new(&tenant, &user)),
                None => accounts.open_tenant(&tenant),
            };
            histories.push((
                id,
                History {
                    averages: averages.iter().map(parse).collect::<Result<_, _>>()?,
                    at: until,
                },
            ));
        }
        add_jobs(&mut accounts);
        for (id, history) in histories {
            accounts.by_id[id].history = history;
        }
        Ok(accounts)
    }
}

impl StoredTenant {
    fn build(self) -> Tenant {
        let mut tenant = Tenant::new(self.name).with_weight(self.weight);
        if let Some(parent) = self.parent {
            tenant = tenant.with_parent(parent);
        }
        if let Some(jobs) = self.max_jobs {
            tenant = tenant.with_max_jobs(jobs);
        }
        for (kind, amount) in self.guarantees {
            tenant = tenant.with_guarantee(kind, amount);
        }
        self.limits
            .into_iter()
            .fold(tenant, |tenant, (kind, amount)| tenant.with_limit(kind, amount))
    }
}
