//! Reading resources by a schema's names and units.

use std::collections::BTreeSet;

use crate::dialect::names_gpus;
use crate::{Dialect, Kind, Quantity, QuantityError, Resource, Rounding, Schema, Unit};

/// Why text is not a resource.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseResourceError {
    /// An entry has no `=`.
    #[error("{entry:?} is not of the form name=amount")]
    #[non_exhaustive]
    Malformed {
        /// The text between two commas.
        entry: String,
    },
    /// The schema has no such type.
    #[error("unknown resource {name:?}; the resources are {}", known.join(", "))]
    #[non_exhaustive]
    UnknownName {
        /// The name as written.
        name: String,
        /// The schema's names.
        known: Vec<String>,
    },
    /// A type is given twice.
    #[error("{name} is given twice")]
    #[non_exhaustive]
    DuplicateName {
        /// The type's name.
        name: String,
    },
    /// An amount cannot be read.
    #[error("{name}: {cause}")]
    #[non_exhaustive]
    BadAmount {
        /// The type's name.
        name: String,
        /// What is wrong with the amount.
        cause: QuantityError,
    },
}

impl Schema {
    /// Reads `name=amount` entries with commas between. Types that are left out are zero.
    ///
    /// A name is the schema's own, or the dialect's for the same thing:
    ///
    /// ```
    /// use resource_types::{Dialect, Resource, Schema, Unit};
    ///
    /// let schema = Schema::default().with("gpu", Unit::One)?;
    /// for (text, dialect) in [
    ///     ("memory=4Gi,cpu=8,nvidia.com/gpu=2", Dialect::Kubernetes),
    ///     ("memory=4g,cores=8,gpu=2", Dialect::Jvm),
    ///     ("billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=4G,node=1", Dialect::Slurm),
    ///     ("[memory-mb=4096, vcores=8, yarn.io/gpu=2]", Dialect::Yarn),
    ///     ("<memory:4096, vCores:8, yarn.io/gpu: 2>", Dialect::Yarn),
    ///     ("4096 mb, 8 vcores, gpu=2", Dialect::Yarn),
    /// ] {
    ///     assert_eq!(schema.parse(text, dialect)?, Resource::from_amounts([4096, 8, 2]));
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// Slurm's `billing`, `energy` and `node` are totals and not things to hold, so they are read only
    /// by a schema that names them. Its models, such as `gres/gpu:a100`, add up to `gres/gpu` where the
    /// list does not give that.
    ///
    /// # Errors
    ///
    /// Reports the first entry that is malformed, unknown, repeated or has a
    /// [bad amount](Self::parse_amount).
    pub fn parse(&self, text: &str, dialect: Dialect) -> Result<Resource, ParseResourceError> {
        let mut amounts = vec![None; self.types().len()];
        let mut sums_of_models = vec![0_u64; amounts.len()];
        let mut models = BTreeSet::new();
        for entry in dialect.entries(text) {
            let Some((name, amount)) = dialect.split(entry) else {
                return Err(ParseResourceError::Malformed { entry: entry.to_owned() });
            };
            let bad_amount = |cause| ParseResourceError::BadAmount { name: name.to_owned(), cause };
            let read = |kind| self.parse_amount(kind, amount, dialect).map_err(bad_amount);
            let find = |name| self.kind_in(dialect, name);
            if let Some(kind) = find(name) {
                if amounts[kind.0].is_some() {
                    let name = self.name(kind).unwrap_or(name).to_owned();
                    return Err(ParseResourceError::DuplicateName { name });
                }
                amounts[kind.0] = Some(read(kind)?);
            } else if let Some(kind) = dialect.without_model(name).and_then(find) {
                if !models.insert(name) {
                    return Err(ParseResourceError::DuplicateName { name: name.to_owned() });
                }
                let (text, unit) = (amount.trim().to_owned(), self.unit(kind));
                let sum = sums_of_models[kind.0].checked_add(read(kind)?);
                sums_of_models[kind.0] =
                    sum.ok_or_else(|| bad_amount(QuantityError::OutOfRange { text, unit }))?;
            } else if !dialect.is_total(name) {
                let known = self.types().map(|(_, name, _)| name.to_owned()).collect();
                return Err(ParseResourceError::UnknownName { name: name.to_owned(), known });
            }
        }
        let amounts = amounts.into_iter().zip(sums_of_models);
        Ok(Resource::from_amounts(amounts.map(|(amount, sum)| amount.unwrap_or(sum))))
    }

    /// Reads one amount of `kind`. Memory without a suffix is MiB to YARN and Slurm, and bytes to the others.
    ///
    /// A size in bytes, which is memory or has a binary unit or suffix, rounds up to the schema's unit. Kubernetes'
    /// CPU rounds up to a thousandth of a core. Nothing else rounds: neither half a card where cards are whole, nor
    /// a size below 1 KiB or below the unit, which is most likely in another dialect.
    ///
    /// ```
    /// use resource_types::{Dialect, Kind, Schema};
    ///
    /// let schema = Schema::default();
    /// assert_eq!(schema.parse_amount(Kind::MEMORY, "1.1Gi", Dialect::Kubernetes), Ok(1127));
    /// assert!(schema.parse_amount(Kind::MEMORY, "512m", Dialect::Kubernetes).is_err());
    /// assert!(schema.parse_amount(Kind::CPU, "500m", Dialect::Jvm).is_err());
    /// ```
    ///
    /// # Errors
    ///
    /// Refuses what [`Quantity::parse`] does, an amount that is out of range or too fine, and cores or
    /// cards with a suffix for bytes.
    pub fn parse_amount(
        &self,
        kind: Kind,
        text: &str,
        dialect: Dialect,
    ) -> Result<u64, QuantityError> {
        let (mut quantity, unit) = (Quantity::parse(text, dialect)?, self.unit(kind));
        let rounds = if self.is_count(kind) {
            if quantity.suffix().is_some_and(|suffix| !dialect.counts_with(suffix)) {
                return Err(QuantityError::NotACount { text: quantity.to_string() });
            }
            (kind, dialect, unit) == (Kind::CPU, Dialect::Kubernetes, Unit::Milli)
        } else {
            if kind == Kind::MEMORY {
                quantity = quantity.with_default_unit(dialect.bare_memory());
            }
            let scales = [Some(unit.scale()), quantity.suffix()];
            let is_size =
                kind == Kind::MEMORY || scales.iter().flatten().any(|scale| scale.twos > 0);
            let reaches = |unit| quantity.rounded_amount(unit, Rounding::Down) != Ok(0);
            is_size && reaches(Unit::Kibi) && reaches(unit)
        };
        if rounds { quantity.rounded_amount(unit, Rounding::Up) } else { quantity.amount(unit) }
    }

    /// The type that `dialect` means by `name`.
    fn kind_in(&self, dialect: Dialect, name: &str) -> Option<Kind> {
        let plain = dialect.without_prefix(name);
        let only_gpu = || {
            // One vendor's cards are not another's, so one of the two names must have no vendor.
            let mut gpus = self.types().filter(|&(_, own, _)| {
                names_gpus(name) && names_gpus(own) && !(plain.contains('/') && own.contains('/'))
            });
            gpus.next().filter(|_| gpus.next().is_none()).map(|(kind, ..)| kind)
        };
        self.kind(name)
            .or_else(|| self.kind(plain))
            .or_else(|| dialect.standard_kind(name))
            .or_else(only_gpu)
    }

    /// Whether `kind` is known not to be bytes: it is cores, cards, or counted in fractions.
    fn is_count(&self, kind: Kind) -> bool {
        kind == Kind::CPU
            || self.name(kind).is_some_and(names_gpus)
            || (kind != Kind::MEMORY && self.unit(kind).scale().tens < 0)
    }
}
