//! Whose a job is.

use std::sync::Arc;

/// The tenant of a job that names none.
pub(crate) const DEFAULT_TENANT: &str = "default";

/// A name that is not given is empty. Copies share the text.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Owner(Option<Arc<Names>>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Names {
    tenant: Box<str>,
    user: Box<str>,
}

impl Owner {
    pub(crate) fn new(tenant: &str, user: &str) -> Self {
        let is_named = !(tenant.is_empty() && user.is_empty());
        Self(is_named.then(|| Arc::new(Names { tenant: tenant.into(), user: user.into() })))
    }

    pub(crate) fn tenant(&self) -> &str {
        self.0.as_ref().map_or("", |names| &names.tenant)
    }

    /// One name is one user under every tenant. The jobs of a tenant that name none count as one more.
    pub(crate) fn is_same_user(&self, other: &Self) -> bool {
        self.user() == other.user() && (!self.user().is_empty() || self.tenant() == other.tenant())
    }

    pub(crate) fn user(&self) -> &str {
        self.0.as_ref().map_or("", |names| &names.user)
    }
}
