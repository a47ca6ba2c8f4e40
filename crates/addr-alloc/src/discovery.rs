//! The output of Spark's resource discovery scripts.

use serde::{Deserialize, Serialize};

use crate::{AddError, AddressAllocator};

/// A resource's name and addresses, as a Spark discovery script prints them.
///
/// ```
/// let found: addr_alloc::Discovery =
///     serde_json::from_str(r#"{"name": "gpu", "addresses": ["0", "1"]}"#)?;
/// let gpus = found.into_allocator(1000)?;
/// assert_eq!((gpus.name(), gpus.total_slots()), ("gpu", 2000));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Discovery {
    name: String,
    addresses: Vec<String>,
}

impl Discovery {
    /// The report for the resource `name`.
    pub fn new(
        name: impl Into<String>,
        addresses: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { name: name.into(), addresses: addresses.into_iter().map(Into::into).collect() }
    }

    /// The resource's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The addresses, in the order reported.
    pub fn addresses(&self) -> impl ExactSizeIterator<Item = &str> {
        self.addresses.iter().map(String::as_str)
    }

    /// An idle allocator with `slots` on each address.
    ///
    /// # Errors
    ///
    /// As for [`AddressAllocator::new`].
    pub fn into_allocator(self, slots: u64) -> Result<AddressAllocator, AddError> {
        AddressAllocator::new(self.name, self.addresses, slots)
    }
}
