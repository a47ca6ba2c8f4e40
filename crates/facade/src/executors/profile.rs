//! The size of an executor, and how many failures to bear.

use resource_types::{Kind, Ratio, Resource, Rounding, Shortfall};

/// The options of [`Executors`](super::Executors).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Profile {
    size: Resource,
    overhead_share: Ratio,
    least_overhead: u64,
    maximum: Option<Resource>,
    pub(super) failure_limit: Option<u32>,
}

/// Why no container could ever hold an executor.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProfileError {
    /// The manager would cut every container down.
    #[error("an executor with its overhead is above the manager's maximum: {shortfall}")]
    #[non_exhaustive]
    AboveMaximum {
        /// The type that is too large, with the amount asked and the maximum.
        shortfall: Shortfall,
    },
    /// The memory with its overhead is not a `u64`.
    #[error("executor memory {memory} with its overhead does not fit in 64 bits")]
    #[non_exhaustive]
    Overflow {
        /// The memory without the overhead.
        memory: u64,
    },
}

impl Profile {
    /// Executors of `size`, with a memory overhead of the larger of 10% and 384.
    ///
    /// That assumes memory in MiB; for another unit, [set the overhead](Self::with_overhead).
    pub fn new(size: Resource) -> Self {
        let overhead_share = Ratio::percent(10);
        Self { size, overhead_share, least_overhead: 384, maximum: None, failure_limit: None }
    }

    /// Adds the larger of `share` of the memory, rounded down as Spark does, and `least`.
    #[must_use]
    pub fn with_overhead(self, share: Ratio, least: u64) -> Self {
        Self { overhead_share: share, least_overhead: least, ..self }
    }

    /// States the largest container that the manager gives.
    #[must_use]
    pub fn with_maximum(self, maximum: Resource) -> Self {
        Self { maximum: Some(maximum), ..self }
    }

    /// Gives up at the failure that reaches `limit`. The default is twice the highest target so far,
    /// and at least 3.
    #[must_use]
    pub fn with_failure_limit(self, limit: u32) -> Self {
        Self { failure_limit: Some(limit), ..self }
    }

    pub(super) fn container_size(&self) -> Result<Resource, ProfileError> {
        let memory = self.size.memory();
        let share = self.overhead_share.checked_scale(memory, Rounding::Down);
        let total = share.and_then(|share| memory.checked_add(share.max(self.least_overhead)));
        let size =
            self.size.clone().with(Kind::MEMORY, total.ok_or(ProfileError::Overflow { memory })?);
        if let Some(maximum) = &self.maximum {
            size.check_fit(maximum)
                .map_err(|shortfall| ProfileError::AboveMaximum { shortfall })?;
        }
        Ok(size)
    }
}
