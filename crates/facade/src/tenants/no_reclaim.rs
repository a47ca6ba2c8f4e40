//! Why a waiting job does not reclaim.

use std::fmt;

use resource_types::{Kind, Resource, Schema};

use super::accounts::{AccountId, Accounts};
use super::limit::display_amount;
use crate::request::{JobId, Request};

/// Why a job that lacks room does not take it from other tenants, although [reclaim](super::Tenants::with_reclaim) is on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum NoReclaim {
    /// The job [never preempts](Request::never_preempting).
    NeverPreempts,
    /// The job has been preempted itself, and what displaced it has not ended.
    #[non_exhaustive]
    Displaced {
        /// The job that displaced it, or that has displaced that one in turn.
        by: JobId,
    },
    /// No guarantee of its tenants covers what it is short of.
    NotGuaranteed,
    /// With the job, its tenant would be above its guarantee.
    #[non_exhaustive]
    AboveGuarantee {
        /// The nearest tenant that is guaranteed this type.
        tenant: String,
        /// The type.
        kind: Kind,
        /// What the job needs.
        asked: u64,
        /// What the tenant's ordinary guaranteed jobs hold.
        used: u64,
        /// The guarantee. For CPU or memory that it does not name, this is the share that goes with what it does.
        guarantee: u64,
    },
    /// The job is within its guarantee, but the work that others have borrowed would not leave it room.
    TooLittleBorrowed,
}

impl NoReclaim {
    /// The reason as a clause.
    pub(crate) fn display(&self, schema: &Schema) -> impl fmt::Display {
        fmt::from_fn(move |f| match *self {
            Self::NeverPreempts => f.write_str("it never preempts"),
            Self::Displaced { by } => write!(f, "it was preempted, and job {by} has yet to end"),
            Self::NotGuaranteed => f.write_str("its tenant is not guaranteed what it lacks"),
            Self::AboveGuarantee { ref tenant, kind, asked, used, guarantee } => {
                let [asked, used, guarantee] = [asked, used, guarantee]
                    .map(|amount| display_amount(Some(schema), kind, amount));
                write!(
                    f,
                    "it needs {asked}, and tenant {tenant:?} holds {used} of a guarantee of {guarantee}"
                )
            }
            Self::TooLittleBorrowed => {
                f.write_str("stopping what others have borrowed would not make room")
            }
        })
    }
}

impl Accounts {
    /// Why the guarantees above `user` have not given a job its room. `short` is a type that it is known to lack.
    pub(crate) fn why_no_reclaim(
        &self,
        user: AccountId,
        request: &Request,
        short: Option<Kind>,
        capacity: &Resource,
    ) -> NoReclaim {
        let total = request.total();
        let beyond = match self.rights(user, request, capacity).filter(super::Rights::reclaims) {
            Some(rights) => rights.beyond_guarantee().unwrap_or_default(),
            None => total.clone(),
        };
        if beyond.is_zero() || (beyond != total && short.is_some_and(|kind| beyond.get(kind) == 0))
        {
            return NoReclaim::TooLittleBorrowed;
        }
        let above = |(kind, asked): (Kind, u64)| {
            let (id, guarantee) = self
                .path(user)
                .find_map(|id| Some((id, self.guarantee_of(id, kind, &total, capacity)?)))?;
            let (tenant, kept) = (self[id].name.to_string(), self[id].kept.get(kind));
            (kept.saturating_add(asked) > guarantee).then_some(NoReclaim::AboveGuarantee {
                tenant,
                kind,
                asked,
                used: kept,
                guarantee,
            })
        };
        // The type that is known to be short goes first, and then the devices, which come last among the types.
        let mut types: Vec<_> = beyond.used().collect();
        types.sort_by_key(|&(kind, _)| Some(kind) == short);
        types.into_iter().rev().find_map(above).unwrap_or(NoReclaim::NotGuaranteed)
    }
}
