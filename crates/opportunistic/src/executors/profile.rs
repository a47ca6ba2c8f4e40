//! One kind of executor: its size, how it scales, and how many failures to bear.

use resource_types::{Kind, Ratio, Resource, Rounding, Shortfall};

use super::scaling::Scaling;

/// One kind of executor, for [`Executors`](super::Executors).
///
/// ```
/// use opportunistic::executors::{Executors, Profile, Scaling};
/// use opportunistic::Resource;
///
/// let workers = Profile::new(Resource::new(8192, 4)).with_task_slots(4).with_scaling(Scaling::new(0, 20));
/// assert_eq!(Executors::<u64>::new(workers)?.size(), &Resource::new(9011, 4));
/// # Ok::<(), opportunistic::executors::ProfileError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Profile {
    size: Resource,
    overhead_share: Ratio,
    least_overhead: u64,
    maximum: Option<Resource>,
    /// `None` for all types.
    required: Option<Vec<Kind>>,
    pub(super) failure_limit: Option<u32>,
    pub(super) task_slots: u32,
    pub(super) scaling: Option<Scaling>,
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
        Self {
            size,
            overhead_share: Ratio::percent(10),
            least_overhead: 384,
            maximum: None,
            required: None,
            failure_limit: None,
            task_slots: 1,
            scaling: None,
        }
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

    /// Checks only these types of a grant against the size asked. By default a grant must cover all.
    ///
    /// Under YARN's default calculator, give `[Kind::MEMORY]`: its containers report one vcore
    /// whatever was asked.
    #[must_use]
    pub fn with_required_types(self, types: impl IntoIterator<Item = Kind>) -> Self {
        Self { required: Some(types.into_iter().collect()), ..self }
    }

    /// How many tasks an executor runs at once. The default is 1, and 0 counts as 1.
    #[must_use]
    pub fn with_task_slots(self, slots: u32) -> Self {
        Self { task_slots: slots.max(1), ..self }
    }

    /// Has the target follow the backlog. By default it stays as you set it.
    #[must_use]
    pub fn with_scaling(self, scaling: Scaling) -> Self {
        Self { scaling: Some(scaling), ..self }
    }

    /// Gives up at the failure that reaches `limit`. The default is twice the highest target so far,
    /// and at least 3. Several profiles share the sum of their limits.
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

    /// The part of a container's `size` that a grant must cover.
    pub(super) fn required_part(&self, size: &Resource) -> Resource {
        let Some(types) = &self.required else { return size.clone() };
        types.iter().fold(Resource::ZERO, |part, &kind| part.with(kind, size.get(kind)))
    }
}
