//! Resource lists, and what a pod counts as.

use std::collections::BTreeMap;

use allotter::resource_types::{Dialect, Quantity, QuantityError, Rounding, Unit};
use serde::{Deserialize, Deserializer};

use super::wire::{Container, PodObject, PodSpec};

/// Amounts by Kubernetes' names: `cpu` in thousandths, and the others whole, rounded up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Amounts(BTreeMap<String, u64>);

impl Amounts {
    /// The amounts that are not zero.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().filter(|&(_, &amount)| amount > 0).map(|(name, &amount)| (&**name, amount))
    }

    pub(crate) fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// What the pod takes of a node, its place among the node's `pods` included.
    pub(super) fn effective(pod: &PodObject) -> Self {
        let PodObject { spec, status, .. } = pod;
        let resize = status.condition("PodResizePending");
        let is_infeasible = resize.is_some_and(|resize| resize.reason == "Infeasible");
        // A resize in progress holds the most of what is asked, allocated and in force, each summed over the pod. One that
        // can never be had is not counted.
        let none = Self::default();
        let asked = |amounts| if is_infeasible { &none } else { amounts };
        let actual = |container: &Container| {
            let mut statuses =
                status.container_statuses.iter().chain(&status.init_container_statuses);
            statuses.find(|actual| actual.name == container.name)
        };
        let allocated = |container| {
            actual(container)
                .and_then(|one| one.allocated_resources.given())
                .unwrap_or(asked(&container.resources.requests))
        };
        let in_force = |container| {
            actual(container)
                .and_then(|one| one.resources.requests.given())
                .unwrap_or_else(|| allocated(container))
        };

        let mut whole = Self::sum(spec, |container| asked(&container.resources.requests));
        if !status.container_statuses.is_empty() || !status.init_container_statuses.is_empty() {
            whole = whole.max(&Self::sum(spec, allocated)).max(&Self::sum(spec, in_force));
        }
        // The pod's own status includes its overhead.
        let of_pod = status
            .allocated_resources
            .clone()
            .max(&status.resources.requests)
            .merge(&spec.overhead, u64::saturating_sub);
        for (name, &amount) in &spec.resources.requests.0 {
            let actual = of_pod.0.get(name).copied().filter(|&actual| actual > 0);
            whole.0.insert(
                name.clone(),
                actual.map_or(
                    amount,
                    |actual| if is_infeasible { actual } else { actual.max(amount) },
                ),
            );
        }
        whole.0.insert("pods".to_owned(), 1);
        whole.plus(&spec.overhead)
    }

    /// The most that a pod's containers need at once.
    fn sum<'a>(spec: &'a PodSpec, requests: impl Fn(&'a Container) -> &'a Self) -> Self {
        let (mut sidecars, mut starting) = (Self::default(), Self::default());
        for container in &spec.init_containers {
            if container.is_sidecar() {
                sidecars = sidecars.plus(requests(container));
            } else {
                starting = starting.max(&sidecars.clone().plus(requests(container)));
            }
        }
        spec.containers.iter().fold(sidecars, |sum, one| sum.plus(requests(one))).max(&starting)
    }

    fn given(&self) -> Option<&Self> {
        Some(self).filter(|amounts| !amounts.0.is_empty())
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
