//! Names and units for the types in a resource.

use std::fmt;

use crate::{Kind, Quantity, Resource, Shortfall, Unit};

/// The names and units of resource types. It is a value: a program may use several.
///
/// The default is YARN's: `memory` in MiB and `cpu` in whole cores.
///
/// ```
/// use resource_types::{Dialect, Resource, Schema, Unit};
///
/// let schema = Schema::new(("memory", Unit::One), ("cpu", Unit::Milli))?.with("gpu", Unit::Milli)?;
/// let size = schema.parse("gpu=0.25, cpu=1500m", Dialect::Kubernetes)?;
/// assert_eq!(size, Resource::from_amounts([0, 1500, 250]));
/// assert_eq!(schema.display(&size).to_string(), "cpu=1.5,gpu=0.25");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(transparent))]
pub struct Schema {
    types: Vec<Type>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Type {
    name: String,
    unit: Unit,
}

/// Why a type cannot join a schema.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SchemaError {
    /// The name could not be read back from a printed resource.
    #[error(
        "{name:?} cannot name a resource: it is empty or holds a space, a control character, `=` or `,`"
    )]
    #[non_exhaustive]
    BadName {
        /// The name as given.
        name: String,
    },
    /// Another type has the name.
    #[error("there is already a resource named {name:?}")]
    #[non_exhaustive]
    DuplicateName {
        /// The name as given.
        name: String,
    },
}

impl Default for Schema {
    fn default() -> Self {
        let types = [("memory", Unit::Mebi), ("cpu", Unit::One)];
        Self { types: types.map(|(name, unit)| Type { name: name.to_owned(), unit }).into() }
    }
}

impl Schema {
    /// A schema with these names and units for memory (a unit of bytes) and CPU (a unit of cores).
    ///
    /// # Errors
    ///
    /// As for [`with`](Self::with).
    pub fn new(memory: (&str, Unit), cpu: (&str, Unit)) -> Result<Self, SchemaError> {
        Self { types: Vec::new() }.with(memory.0, memory.1)?.with(cpu.0, cpu.1)
    }

    /// Adds a type after the others.
    ///
    /// # Errors
    ///
    /// Refuses a name that is taken, or that could not be parsed back.
    pub fn with(mut self, name: &str, unit: Unit) -> Result<Self, SchemaError> {
        let name = name.to_owned();
        if name.is_empty()
            || name.contains(|c: char| c.is_whitespace() || c.is_control() || "=,".contains(c))
        {
            return Err(SchemaError::BadName { name });
        }
        if self.kind(&name).is_some() {
            return Err(SchemaError::DuplicateName { name });
        }
        self.types.push(Type { name, unit });
        Ok(self)
    }

    /// The types in order, with their names and units.
    pub fn types(&self) -> impl ExactSizeIterator<Item = (Kind, &str, Unit)> {
        self.types.iter().enumerate().map(|(index, entry)| (Kind(index), &*entry.name, entry.unit))
    }

    /// The type with exactly this name.
    pub fn kind(&self, name: &str) -> Option<Kind> {
        self.types.iter().position(|entry| entry.name == name).map(Kind)
    }

    /// The name of `kind`, if the schema has that many types.
    pub fn name(&self, kind: Kind) -> Option<&str> {
        self.types.get(kind.0).map(|entry| &*entry.name)
    }

    /// The unit of `kind`; [`Unit::One`] for a type past the schema's last.
    pub fn unit(&self, kind: Kind) -> Unit {
        self.types.get(kind.0).map_or(Unit::One, |entry| entry.unit)
    }

    /// Prints the amounts that are not zero, exactly, in the Kubernetes dialect.
    pub fn display(&self, resource: &Resource) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            if resource.is_zero() {
                return write!(f, "{}=0,{}=0", self.label(Kind::MEMORY), self.label(Kind::CPU));
            }
            for (position, (kind, amount)) in resource.used().enumerate() {
                let comma = if position == 0 { "" } else { "," };
                write!(f, "{comma}{}={}", self.label(kind), self.display_amount(kind, amount))?;
            }
            Ok(())
        })
    }

    /// Prints one amount of `kind`, exactly, in the Kubernetes dialect.
    pub fn display_amount(&self, kind: Kind, amount: u64) -> impl fmt::Display {
        let unit = self.unit(kind);
        let scale = unit.scale();
        fmt::from_fn(move |f| {
            if amount == 0 {
                f.write_str("0")
            } else if let Ok(places @ 1..) = u32::try_from(-scale.tens) {
                let (one, width) = (10_u64.pow(places), places as usize);
                let decimal = format!("{}.{:0width$}", amount / one, amount % one);
                f.write_str(decimal.trim_end_matches('0').trim_end_matches('.'))
            } else if scale.twos > 0 || (kind, unit) == (Kind::MEMORY, Unit::One) {
                let quantity = Quantity::new(amount, unit);
                let larger = [Unit::Pebi, Unit::Tebi, Unit::Gibi, Unit::Mebi, Unit::Kibi];
                let whole =
                    larger.into_iter().find_map(|unit| Some((quantity.amount(unit).ok()?, unit)));
                let (amount, unit) = whole.unwrap_or((amount, unit));
                write!(f, "{amount}{unit}")
            } else {
                write!(f, "{amount}{unit}")
            }
        })
    }

    /// Prints a shortfall with this schema's name and unit.
    pub fn display_shortfall(&self, shortfall: Shortfall) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let kind = shortfall.kind();
            let asked = self.display_amount(kind, shortfall.asked());
            let available = self.display_amount(kind, shortfall.available());
            write!(f, "{}: {asked} asked, {available} available", self.label(kind))
        })
    }

    fn label(&self, kind: Kind) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.name(kind) {
            Some(name) => f.write_str(name),
            None => write!(f, "{kind}"),
        })
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Schema {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;

        let types = Vec::<Type>::deserialize(deserializer)?;
        if types.len() < 2 {
            return Err(Error::custom("a schema starts with two types, memory and CPU"));
        }
        let empty = Self { types: Vec::new() };
        types
            .iter()
            .try_fold(empty, |schema, entry| schema.with(&entry.name, entry.unit))
            .map_err(Error::custom)
    }
}
