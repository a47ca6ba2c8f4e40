//! How a job would take a tenant past a limit.

use std::fmt;

use resource_types::{Kind, Schema};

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
