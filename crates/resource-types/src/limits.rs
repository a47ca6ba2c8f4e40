//! The sizes that a manager hands out.

use crate::{Kind, Resource, Rounding};

/// The smallest and largest size that may be given, and the steps between. The default limits nothing.
///
/// Where they disagree, the maximum overrules the minimum and the increment.
///
/// ```
/// use resource_types::{Limits, Resource};
///
/// let limits = Limits::new()
///     .with_minimum(Resource::new(1024, 1))
///     .with_increment(Resource::new(512, 1))
///     .with_maximum(Resource::new(8192, 4));
/// assert_eq!(limits.normalize(&Resource::new(1100, 0)), Ok(Resource::new(1536, 1)));
/// assert!(limits.normalize(&Resource::new(9000, 1)).is_err());
/// assert_eq!(limits.clamp(&Resource::new(9000, 1)), Resource::new(8192, 1));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(default, deny_unknown_fields)
)]
pub struct Limits {
    minimum: Resource,
    maximum: Option<Resource>,
    increment: Resource,
}

/// Why a size cannot be given.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NormalizeError {
    /// Retrying cannot help.
    #[error("{kind}: {asked} asked, but the maximum is {maximum}")]
    #[non_exhaustive]
    AboveMaximum {
        /// The first type that is too large.
        kind: Kind,
        /// The amount asked for.
        asked: u64,
        /// The most that is given.
        maximum: u64,
    },
}

impl Limits {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Raises smaller sizes to `minimum`.
    #[must_use]
    pub fn with_minimum(self, minimum: Resource) -> Self {
        Self { minimum, ..self }
    }

    /// Gives no more than `maximum`, and so none of a type that it lacks.
    #[must_use]
    pub fn with_maximum(self, maximum: Resource) -> Self {
        Self { maximum: Some(maximum), ..self }
    }

    /// Rounds sizes up to multiples of `increment`, in the types where that is not zero.
    #[must_use]
    pub fn with_increment(self, increment: Resource) -> Self {
        Self { increment, ..self }
    }

    /// The smallest size given.
    pub fn minimum(&self) -> &Resource {
        &self.minimum
    }

    /// The largest size given, if there is one.
    pub fn maximum(&self) -> Option<&Resource> {
        self.maximum.as_ref()
    }

    /// The step between sizes.
    pub fn increment(&self) -> &Resource {
        &self.increment
    }

    /// The size to give for `size`, which is never less than it.
    ///
    /// # Errors
    ///
    /// Refuses a size above the maximum. One that only rounding takes past it gets the maximum.
    pub fn normalize(&self, size: &Resource) -> Result<Resource, NormalizeError> {
        let given = self.clamp(size);
        size.check_fit(&given).map_err(|short| NormalizeError::AboveMaximum {
            kind: short.kind(),
            asked: short.asked(),
            maximum: short.available(),
        })?;
        Ok(given)
    }

    /// Raises `size` to the minimum, rounds it up and cuts it to the maximum, as YARN does.
    #[must_use]
    pub fn clamp(&self, size: &Resource) -> Resource {
        let rounded = size.each_max(&self.minimum).combine(&self.increment, |amount, step| {
            Rounding::Up.multiple(amount, step).unwrap_or(u64::MAX)
        });
        match &self.maximum {
            Some(maximum) => rounded.each_min(maximum),
            None => rounded,
        }
    }
}
