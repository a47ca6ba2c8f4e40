//! Why some tenants make no tree.

use std::fmt;

use resource_types::{Kind, Schema};

/// The most levels of tenants, which bounds every walk through them.
pub(super) const MAX_DEPTH: usize = 32;

/// Why [`Tenants::new`](super::Tenants::new) refused a list.
///
/// It prints bare amounts; [`display`](Self::display) adds their units.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum TenantsError {
    /// A name is empty, which stands for a job that names no tenant.
    #[non_exhaustive]
    EmptyName,
    /// Two tenants have one name.
    #[non_exhaustive]
    RepeatedName {
        /// The name.
        tenant: String,
    },
    /// A parent is not in the list.
    #[non_exhaustive]
    UnknownParent {
        /// The child.
        tenant: String,
        /// The name that it gives.
        parent: String,
    },
    /// A tenant is its own ancestor.
    #[non_exhaustive]
    Cycle {
        /// The tenant.
        tenant: String,
        /// Its parent, grandparent and so on, up to itself.
        ancestors: Vec<String>,
    },
    /// The tree has more than 32 levels.
    #[non_exhaustive]
    TooDeep {
        /// A tenant below the last level.
        tenant: String,
    },
    /// A weight is zero.
    #[non_exhaustive]
    ZeroWeight {
        /// The tenant.
        tenant: String,
    },
    /// A tenant's guarantee, or the sum of its children's, is above its limit.
    #[non_exhaustive]
    GuaranteeAboveLimit {
        /// The tenant.
        tenant: String,
        /// The type.
        kind: Kind,
        /// What is guaranteed.
        guarantee: u64,
        /// Its limit.
        limit: u64,
    },
    /// A tenant's children are guaranteed more than it is.
    #[non_exhaustive]
    ChildrenAboveGuarantee {
        /// The parent.
        tenant: String,
        /// The type.
        kind: Kind,
        /// The sum of the children's guarantees.
        children: u64,
        /// The parent's guarantee.
        guarantee: u64,
    },
}

impl TenantsError {
    /// The name of the tenant at fault.
    pub fn tenant(&self) -> &str {
        match self {
            Self::EmptyName => "",
            Self::RepeatedName { tenant }
            | Self::UnknownParent { tenant, .. }
            | Self::Cycle { tenant, .. }
            | Self::TooDeep { tenant }
            | Self::ZeroWeight { tenant }
            | Self::GuaranteeAboveLimit { tenant, .. }
            | Self::ChildrenAboveGuarantee { tenant, .. } => tenant,
        }
    }

    /// Prints amounts with the names and units of `schema`.
    pub fn display(&self, schema: &Schema) -> impl fmt::Display {
        fmt::from_fn(move |f| self.write(f, Some(schema)))
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, schema: Option<&Schema>) -> fmt::Result {
        let amount = |kind, amount| super::limit::display_amount(schema, kind, amount);
        write!(f, "tenant {:?}: ", self.tenant())?;
        match *self {
            Self::EmptyName => f.write_str("its name is empty"),
            Self::RepeatedName { .. } => f.write_str("there is already a tenant of this name"),
            Self::UnknownParent { ref parent, .. } => {
                write!(f, "its parent {parent:?} is not a tenant")
            }
            Self::Cycle { ref ancestors, .. } => {
                f.write_str("its parents form a cycle: it is under ")?;
                let names: Vec<_> = ancestors.iter().map(|name| format!("{name:?}")).collect();
                f.write_str(&names.join(", which is under "))
            }
            Self::TooDeep { .. } => write!(f, "it is more than {MAX_DEPTH} levels deep"),
            Self::ZeroWeight { .. } => f.write_str("its weight is 0, and must be 1 or more"),
            Self::GuaranteeAboveLimit { kind, guarantee, limit, .. } => write!(
                f,
                "it is guaranteed {}, which is above its limit of {}",
                amount(kind, guarantee),
                amount(kind, limit)
            ),
            Self::ChildrenAboveGuarantee { kind, children, guarantee, .. } => write!(
                f,
                "its children are guaranteed {} together, which is above its own guarantee of {}",
                amount(kind, children),
                amount(kind, guarantee)
            ),
        }
    }
}

impl fmt::Display for TenantsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, None)
    }
}

impl std::error::Error for TenantsError {}
