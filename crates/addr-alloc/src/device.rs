//! One device: as described to an allocator, and as seen in it.

use std::fmt;

use crate::AddressAllocator;
use crate::stock::Slots;

/// A set of devices that work well together, such as a NUMA node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct GroupId(u32);

impl GroupId {
    /// The group with the caller's `number`.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// The number it was made with.
    pub const fn number(self) -> u32 {
        self.0
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A device to give to [`AddressAllocator::from_devices`] or [`AddressAllocator::add`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DeviceSpec {
    pub(crate) address: String,
    pub(crate) slots: u64,
    pub(crate) group: Option<GroupId>,
}

impl DeviceSpec {
    /// A device of `slots` slots, in no group.
    pub fn new(address: impl Into<String>, slots: u64) -> Self {
        Self { address: address.into(), slots, group: None }
    }

    /// Puts the device in `group`.
    #[must_use]
    pub fn in_group(self, group: GroupId) -> Self {
        Self { group: Some(group), ..self }
    }
}

/// A view of one device of an [`AddressAllocator`]. Every getter takes constant time.
#[derive(Clone, Copy)]
pub struct Device<'a> {
    pub(crate) allocator: &'a AddressAllocator,
    pub(crate) index: usize,
    pub(crate) slots: &'a Slots,
}

impl<'a> Device<'a> {
    /// Its position in the order the devices were given.
    #[inline]
    pub fn index(self) -> usize {
        self.index
    }

    /// Its name.
    #[inline]
    pub fn address(self) -> &'a str {
        self.allocator.catalog.address(self.index)
    }

    /// Its size.
    #[inline]
    pub fn slots(self) -> u64 {
        self.slots.total
    }

    /// The slots that nobody holds. They can be taken only while it [is enabled](Self::is_enabled).
    #[inline]
    pub fn free(self) -> u64 {
        self.slots.free
    }

    /// The slots held through [`AddressAllocator::acquire`], rather than by leases.
    pub fn acquired(self) -> u64 {
        self.slots.acquired
    }

    /// Whether it takes new work.
    #[inline]
    pub fn is_enabled(self) -> bool {
        self.slots.enabled
    }

    /// The group it belongs to.
    #[inline]
    pub fn group(self) -> Option<GroupId> {
        self.allocator.catalog.group(self.index)
    }
}

impl fmt::Debug for Device<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("address", &self.address())
            .field("slots", &self.slots())
            .field("free", &self.free())
            .field("acquired", &self.acquired())
            .field("enabled", &self.is_enabled())
            .field("group", &self.group())
            .finish()
    }
}
