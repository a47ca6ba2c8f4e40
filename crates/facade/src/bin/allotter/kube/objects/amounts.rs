//! Resource lists, and what a pod counts as.

use std::collections::BTreeMap;

use allotter::resource_types::{Dialect, Quantity, QuantityError, Rounding, Unit};
use serde::{Deserialize, Deserializer};

use super::wire::{Container, PodObject};

/// Amounts by Kubernetes' names: `cpu` in thousandths, and the others whole, rounded up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Amounts(BTreeMap<String, u64>);

impl Amounts {
    /// The amounts that are not zero.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().filter(|&(_, &amount)| amount > 0).map(|(name, &amount)| (&**name, amount))
    }

    /// What the pod takes of a node, its place among the node's `pods` included.
    pub(super) fn effective(pod: &PodObject) -> Self {
        let PodObject { spec, status, .. } = pod;
        let resize = status.condition("PodResizePending");
        let is_infeasible = resize.is_some_and(|resize| resize.reason == "Infeasible");
        // During a resize it holds the larger of the old and the new, unless the new can never be had.
        let requests = |container: &Container| {
            let mut statuses =
                status.container_statuses.iter().chain(&status.init_container_statuses);
            let actual = statuses
                .find(|actual| actual.name == container.name)
                .map(|actual| actual.allocated_resources.clone().max(&actual.resources.requests));
            match actual.unwrap_or_default() {
                actual if is_infeasible && !actual.0.is_empty() => actual,
                actual => actual.max(&container.resources.requests),
            }
        };

        let (mut sidecars, mut starting) = (Self::default(), Self::default());
        for container in &spec.init_containers {
            if container.is_sidecar() {
                sidecars = sidecars.plus(&requests(container));
            } else {
                starting = starting.max(&requests(container).plus(&sidecars));
            }
        }
        let running = spec.containers.iter().fold(sidecars, |sum, one| sum.plus(&requests(one)));
        let mut whole = running.max(&starting);
        for (name, &amount) in &spec.resources.requests.0 {
            let actual = status.resources.requests.0.get(name).copied();
            whole.0.insert(name.clone(), amount.max(actual.unwrap_or(0)));
        }
        whole.0.insert("pods".to_owned(), 1);
        whole.plus(&spec.overhead)
    }

    fn plus(self, other: &Self) -> Self {
        self.merge(other, u64::saturating_add)
    }

    fn max(self, other: &Self) -> Self {
        self.merge(other, u64::max)
    }

    fn merge(mut self, other: &Self, merge: fn(u64, u64) -> u64) -> Self {
        for (name, &amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = merge(*own, amount);
        }
        self
    }
}

impl<'de> Deserialize<'de> for Amounts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amount = |(name, text): (String, String)| {
            let unit = if name == "cpu" { Unit::Milli } else { Unit::One };
            let quantity = Quantity::parse(&text, Dialect::Kubernetes);
            // One odd object must not keep the others from being read.
            match quantity.and_then(|quantity| quantity.rounded_amount(unit, Rounding::Up)) {
                Ok(amount) => (name, amount),
                Err(QuantityError::OutOfRange { .. }) => (name, u64::MAX),
                Err(_) => (name, 0),
            }
        };
        Ok(Self(BTreeMap::deserialize(deserializer)?.into_iter().map(amount).collect()))
    }
}
