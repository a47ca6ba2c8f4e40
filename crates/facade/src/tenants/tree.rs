//! The tenants of a cluster, checked to form a tree.

use std::sync::Arc;

use hashbrown::HashMap;
use resource_types::{Resource, Span};

use super::error::{MAX_DEPTH, TenantsError};
use super::tenant::Tenant;

/// A tree of [`Tenant`]s, how their use is remembered, and who may preempt. Copies share the tree.
///
/// A tenant that a job names and that is not listed is a child of the root with weight 1. So the default, with none
/// listed, shares the cluster equally.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Tenants {
    /// Parents come before their children.
    branches: Arc<[Branch]>,
    half_life: Option<Span>,
    reclaims: bool,
    preempts_by_priority: bool,
    preempts_by_global_priority: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Branch {
    pub(super) tenant: Tenant,
    pub(super) parent: Option<usize>,
    /// Its own, and in the other types its children's.
    pub(super) guarantee: Resource,
}

impl Tenants {
    /// Joins `tenants` into a tree, in which they are ranked by what they hold now and nobody preempts. O(n log n).
    ///
    /// # Errors
    ///
    /// Refuses a repeated name, an unknown parent, a cycle, a zero weight, a guarantee above the limit, and
    /// children's guarantees above their parent's.
    pub fn new(tenants: impl IntoIterator<Item = Tenant>) -> Result<Self, TenantsError> {
        let tenants: Vec<_> = tenants.into_iter().collect();
        let parents = find_parents(&tenants)?;
        let depths = (0..tenants.len()).map(|tenant| depth(tenant, &tenants, &parents));
        let depths = depths.collect::<Result<Vec<_>, _>>()?;

        let mut by_depth: Vec<_> = tenants.into_iter().enumerate().collect();
        by_depth.sort_by_key(|&(listed, _)| depths[listed]);
        let mut positions = vec![0; by_depth.len()];
        for (position, &(listed, _)) in by_depth.iter().enumerate() {
            positions[listed] = position;
        }
        let branch = |(listed, tenant): (usize, Tenant)| Branch {
            tenant,
            parent: parents[listed].map(|parent| positions[parent]),
            guarantee: Resource::ZERO,
        };
        let mut branches: Vec<_> = by_depth.into_iter().map(branch).collect();
        add_up_guarantees(&mut branches)?;
        Ok(Self { branches: branches.into(), ..Self::default() })
    }

    /// Ranks tenants by their past use, which counts half after each `half_life`. Zero is the same as none.
    #[must_use]
    pub fn with_half_life(self, half_life: Span) -> Self {
        Self { half_life: Some(half_life).filter(|&span| span > Span::ZERO), ..self }
    }

    /// Lets a job preempt the jobs of tenants that are above their guarantees in what it is short of, if its own tenant stays
    /// within its guarantee in that.
    #[must_use]
    pub fn with_reclaim(self) -> Self {
        Self { reclaims: true, ..self }
    }

    /// Lets a job preempt less urgent jobs of its own tenant.
    #[must_use]
    pub fn with_priority_preemption(self) -> Self {
        Self { preempts_by_priority: true, ..self }
    }

    /// Lets a job preempt less urgent jobs of any tenant, unless they are within another tenant's guarantee.
    #[must_use]
    pub fn with_global_priority_preemption(self) -> Self {
        Self { preempts_by_global_priority: true, ..self }
    }

    /// The listed tenants, level by level.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Tenant> {
        self.branches.iter().map(|branch| &branch.tenant)
    }

    /// The half-life of past use; `None` if tenants are ranked by what they hold now.
    pub fn half_life(&self) -> Option<Span> {
        self.half_life
    }

    /// Whether [reclaim](Self::with_reclaim) is on.
    pub fn reclaims(&self) -> bool {
        self.reclaims
    }

    /// Whether [preemption by priority](Self::with_priority_preemption) is on.
    pub fn preempts_by_priority(&self) -> bool {
        self.preempts_by_priority
    }

    /// Whether [preemption by priority across tenants](Self::with_global_priority_preemption) is on.
    pub fn preempts_by_global_priority(&self) -> bool {
        self.preempts_by_global_priority
    }

    /// The guarantees together. A cluster that has less cannot keep them all at once.
    pub fn guaranteed(&self) -> Resource {
        let top = self.branches.iter().take_while(|branch| branch.parent.is_none());
        top.fold(Resource::ZERO, |sum, branch| sum.saturating_add(&branch.guarantee))
    }

    pub(super) fn branches(&self) -> &[Branch] {
        &self.branches
    }
}

fn find_parents(tenants: &[Tenant]) -> Result<Vec<Option<usize>>, TenantsError> {
    let mut positions = HashMap::new();
    for (position, tenant) in tenants.iter().enumerate() {
        let name = tenant.name();
        if name.is_empty() {
            return Err(TenantsError::EmptyName);
        } else if positions.insert(name, position).is_some() {
            return Err(TenantsError::RepeatedName { tenant: name.into() });
        } else if tenant.weight() == 0 {
            return Err(TenantsError::ZeroWeight { tenant: name.into() });
        }
    }
    let find = |tenant: &Tenant| {
        let unknown = |parent: &str| TenantsError::UnknownParent {
            tenant: tenant.name().into(),
            parent: parent.into(),
        };
        let position = |parent| positions.get(parent).copied().ok_or_else(|| unknown(parent));
        tenant.parent().map(position).transpose()
    };
    tenants.iter().map(find).collect()
}

fn depth(of: usize, tenants: &[Tenant], parents: &[Option<usize>]) -> Result<usize, TenantsError> {
    let line = std::iter::successors(Some(of), |&child| parents[child]);
    let depth = line.clone().take(MAX_DEPTH + 1).count();
    if depth <= MAX_DEPTH {
        return Ok(depth);
    }
    let name = |&tenant: &usize| tenants[tenant].name().to_owned();
    // After as many steps as there are tenants, a line that has not ended is within its cycle.
    let cycle = line.clone().nth(tenants.len()).and_then(|within| {
        let round = std::iter::successors(parents[within], |&child| parents[child]);
        let mut members: Vec<_> =
            round.take_while(|&tenant| tenant != within).chain([within]).collect();
        let first = (0..members.len()).min_by_key(|&position| members[position])?;
        members.rotate_left(first);
        Some(members)
    });
    Err(match cycle.as_deref() {
        Some([tenant, others @ ..]) => TenantsError::Cycle {
            tenant: name(tenant),
            ancestors: others.iter().chain([tenant]).map(name).collect(),
        },
        _ => TenantsError::TooDeep { tenant: name(&of) },
    })
}

fn add_up_guarantees(branches: &mut [Branch]) -> Result<(), TenantsError> {
    for position in (0..branches.len()).rev() {
        let Branch { tenant, parent, guarantee: sum } = &mut branches[position];
        let name = || tenant.name().to_owned();
        for (kind, guarantee) in tenant.guarantees() {
            let children = sum.get(kind);
            if children > guarantee {
                let tenant = name();
                return Err(TenantsError::ChildrenAboveGuarantee {
                    tenant,
                    kind,
                    children,
                    guarantee,
                });
            }
            sum.set(kind, guarantee);
        }
        if let Some((kind, limit)) = tenant.limits().find(|&(kind, limit)| sum.get(kind) > limit) {
            let (tenant, guarantee) = (name(), sum.get(kind));
            return Err(TenantsError::GuaranteeAboveLimit { tenant, kind, guarantee, limit });
        }
        if let (Some(parent), sum) = (*parent, sum.clone()) {
            branches[parent].guarantee = branches[parent].guarantee.saturating_add(&sum);
        }
    }
    Ok(())
}
