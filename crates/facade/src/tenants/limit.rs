//! Whether a job would take a tenant past a limit.

use std::fmt;

use resource_types::{Kind, Resource, Schema};

use super::tenant::Tenant;
use super::usage::Usage;
use crate::request::GPU;

/// How a job would take a tenant past one of its limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case", deny_unknown_fields))]
#[non_exhaustive]
pub enum Excess {
    /// It would hold too much.
    #[non_exhaustive]
    Amount {
        /// The type.
        kind: Kind,
        /// What the job needs.
        asked: u64,
        /// What the tenant's other jobs hold or are booked for. Opportunistic ones give way to the rest, and
        /// so count only against their own kind.
        used: u64,
        /// The tenant's limit.
        limit: u64,
    },
    /// It would run too many jobs.
    #[non_exhaustive]
    Jobs {
        /// The tenant's limit.
        limit: u64,
    },
}

impl Excess {
    /// Of a job that needs `total`, beside others that have `used`. A type that it does not need stops no job.
    pub(crate) fn find(tenant: &Tenant, total: &Resource, used: &Usage) -> Option<Self> {
        let over = tenant.limits().find_map(|(kind, limit)| {
            let (asked, used) = (total.get(kind), used.held.get(kind));
            (asked > limit.saturating_sub(used)).then_some(Self::Amount {
                kind,
                asked,
                used,
                limit,
            })
        });
        over.or_else(|| {
            tenant.max_jobs().filter(|&limit| used.jobs >= limit).map(|limit| Self::Jobs { limit })
        })
    }

    /// `None` if stopping a job that holds `total` does not help; otherwise whether that is enough.
    pub(crate) fn is_eased_by(self, total: &Resource) -> Option<bool> {
        let Self::Amount { kind, asked, used, limit } = self else { return Some(true) };
        let held = total.get(kind);
        (held > 0).then(|| asked <= limit.saturating_sub(used.saturating_sub(held)))
    }

    /// A sentence about `tenant`, with units if there is a `schema`.
    pub(crate) fn display(self, tenant: &str, schema: Option<&Schema>) -> impl fmt::Display {
        fmt::from_fn(move |f| match self {
            Self::Amount { kind, asked, used, limit } => {
                let [asked, taken, limit] =
                    [asked, used, limit].map(|amount| display_amount(schema, kind, amount));
                write!(f, "it needs {asked}, and tenant {tenant:?} ")?;
                match used {
                    0 => write!(f, "has a limit of {limit}"),
                    _ => write!(f, "holds or has booked {taken} of its limit of {limit}"),
                }
            }
            Self::Jobs { limit: 0 } => write!(f, "tenant {tenant:?} may run no jobs"),
            Self::Jobs { limit } => {
                let plural = if limit == 1 { "" } else { "s" };
                write!(f, "tenant {tenant:?} is at its limit of {limit} job{plural}")
            }
        })
    }
}

pub(super) fn display_amount(
    schema: Option<&Schema>,
    kind: Kind,
    amount: u64,
) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        match (schema.and_then(|schema| Some((schema, schema.name(kind)?))), kind) {
            (Some((schema, name)), _) => {
                write!(f, "{} {name}", schema.display_amount(kind, amount))
            }
            (None, GPU) => write!(f, "{amount} gpu"),
            (None, _) => write!(f, "{amount} {kind}"),
        }
    })
}
