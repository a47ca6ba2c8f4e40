//! Resource lists.

use std::collections::BTreeMap;

use allotter::resource_types::{Dialect, Quantity, QuantityError, Rounding, Unit};
use serde::{Deserialize, Deserializer};

use super::json::lenient;
use super::mig;

lenient! {
    pub(super) struct Resources {
        pub(super) requests: Amounts,
    }
}

/// Amounts by Kubernetes' names: `cpu` in thousandths, and the others whole, rounded up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Amounts(pub(super) BTreeMap<String, u64>);

impl Amounts {
    /// The amounts that are not zero.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().filter(|&(_, &amount)| amount > 0).map(|(name, &amount)| (&**name, amount))
    }

    pub(crate) fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// The shares of cards that the MIG slices among them add up to, in the library's slots.
    pub(crate) fn slices(&self) -> u64 {
        let slots = |(name, count): (&str, u64)| {
            Some(mig::slots(name.strip_prefix(mig::RESOURCE_PREFIX)?)?.saturating_mul(count))
        };
        self.iter().filter_map(slots).fold(0, u64::saturating_add)
    }

    pub(super) fn given(&self) -> Option<&Self> {
        Some(self).filter(|amounts| !amounts.0.is_empty())
    }

    pub(super) fn plus(self, other: &Self) -> Self {
        self.merge(other, u64::saturating_add)
    }

    pub(super) fn max(self, other: &Self) -> Self {
        self.merge(other, u64::max)
    }

    pub(super) fn merge(mut self, other: &Self, merge: fn(u64, u64) -> u64) -> Self {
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
