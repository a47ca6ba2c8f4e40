//! One team, and what it is due.

use resource_types::Kind;

/// A team, project or account. What its children hold counts as its own, and its limits bind them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Tenant {
    name: String,
    parent: Option<String>,
    weight: u32,
    guarantees: Amounts,
    limits: Amounts,
    max_jobs: Option<u64>,
}

/// In order of type. Unlike a `Resource`, it tells zero from none.
type Amounts = Vec<(Kind, u64)>;

impl Tenant {
    /// A child of the root with weight 1, and no guarantee or limit.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            parent: None,
            weight: 1,
            guarantees: Vec::new(),
            limits: Vec::new(),
            max_jobs: None,
        }
    }

    /// Makes it a child of the tenant with this name.
    #[must_use]
    pub fn with_parent(self, parent: impl Into<String>) -> Self {
        Self { parent: Some(parent.into()), ..self }
    }

    /// Siblings that both have work get shares in the ratio of their weights.
    #[must_use]
    pub fn with_weight(self, weight: u32) -> Self {
        Self { weight, ..self }
    }

    /// Below this amount it goes before its siblings, and may [reclaim](super::Tenants::with_reclaim). In a type for
    /// which it has none, it is guaranteed the sum of its children's.
    #[must_use]
    pub fn with_guarantee(mut self, kind: Kind, amount: u64) -> Self {
        set(&mut self.guarantees, kind, amount);
        self
    }

    /// Its jobs never hold more than this together.
    #[must_use]
    pub fn with_limit(mut self, kind: Kind, amount: u64) -> Self {
        set(&mut self.limits, kind, amount);
        self
    }

    /// No more of its jobs run at once. A gang is one job.
    #[must_use]
    pub fn with_max_jobs(self, jobs: u64) -> Self {
        Self { max_jobs: Some(jobs), ..self }
    }

    /// The name by which jobs and children refer to it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of its parent; `None` for a child of the root.
    pub fn parent(&self) -> Option<&str> {
        self.parent.as_deref()
    }

    /// Its weight among its siblings.
    pub fn weight(&self) -> u32 {
        self.weight
    }

    /// The guarantees that it was given, in order of type.
    pub fn guarantees(&self) -> impl Iterator<Item = (Kind, u64)> {
        self.guarantees.iter().copied()
    }

    /// Its limits, in order of type.
    pub fn limits(&self) -> impl Iterator<Item = (Kind, u64)> {
        self.limits.iter().copied()
    }

    /// How many of its jobs may run at once; `None` for any number.
    pub fn max_jobs(&self) -> Option<u64> {
        self.max_jobs
    }

    pub(super) fn has_limits(&self) -> bool {
        self.max_jobs.is_some() || !self.limits.is_empty()
    }
}

fn set(amounts: &mut Amounts, kind: Kind, amount: u64) {
    match amounts.binary_search_by_key(&kind, |&(kind, _)| kind) {
        Ok(position) => amounts[position].1 = amount,
        Err(position) => amounts.insert(position, (kind, amount)),
    }
}
