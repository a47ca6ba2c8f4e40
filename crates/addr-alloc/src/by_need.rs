//! Finding slots for a need and leasing them.

use std::mem;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::search::{Part, any_device};
use crate::stock::Slots;
use crate::{AddressAllocator, LeaseId, Need, Strategy, describe};

/// Where a need would go: the answer of [`AddressAllocator::find`]. It holds no slots.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    parts: SmallVec<[Part; 8]>,
    removals: u64,
}

impl Choice {
    pub(crate) fn new(allocator: &AddressAllocator, parts: impl Iterator<Item = Part>) -> Self {
        let mut parts: SmallVec<_> = parts.collect();
        parts.sort_unstable();
        Self { parts, removals: allocator.catalog.removals }
    }

    /// Each device's index and the slots to take on it, lowest index first.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = (usize, u64)> + Clone {
        self.parts.iter().copied()
    }
}

/// Why a need cannot be met.
///
/// `available` and `capacity` count suitable devices, or slots for [`Need::anywhere`]. When one
/// group is required they are those of the best group.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FindError {
    /// It would fit if enough slots were released or devices enabled.
    #[error("{resource}: {need} asked, {}", describe::not_now(*.available, *.nearest, ""))]
    #[non_exhaustive]
    NotNow {
        /// The allocator's name.
        resource: Arc<str>,
        /// What was asked for.
        need: Need,
        /// How many devices or slots would do now.
        available: u64,
        /// For a share, the most slots free on any device that has some, but too few.
        nearest: Option<u64>,
    },
    /// It would not fit even if every device were idle and enabled.
    #[error("{resource}: {need} asked, {}", describe::never(*.capacity, *.nearest, ""))]
    #[non_exhaustive]
    Never {
        /// The allocator's name.
        resource: Arc<str>,
        /// What was asked for.
        need: Need,
        /// The most there could be.
        capacity: u64,
        /// For a share, the slots of the largest device that is too small.
        nearest: Option<u64>,
    },
    /// A lease holds at least one slot.
    #[error("{resource}: a need for {need} asks for nothing")]
    #[non_exhaustive]
    Empty {
        /// The allocator's name.
        resource: Arc<str>,
        /// What was asked for.
        need: Need,
    },
}

/// Why chosen slots could not be leased.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ClaimError {
    /// The index is past the last device.
    #[error("{resource} device {index} does not exist; there are {devices}")]
    #[non_exhaustive]
    UnknownDevice {
        /// The allocator's name.
        resource: Arc<str>,
        /// The index given.
        index: usize,
        /// How many devices there are.
        devices: usize,
    },
    /// The device is short of slots.
    #[error("{resource} address {address:?} is not available: {asked} asked, {available} free")]
    #[non_exhaustive]
    NotAvailable {
        /// The allocator's name.
        resource: Arc<str>,
        /// The device's address.
        address: Arc<str>,
        /// The slots asked for.
        asked: u64,
        /// The slots that are free.
        available: u64,
    },
    /// The device takes no new work.
    #[error("{resource} address {address:?} is disabled")]
    #[non_exhaustive]
    Disabled {
        /// The allocator's name.
        resource: Arc<str>,
        /// The device's address.
        address: Arc<str>,
    },
    /// A lease has one part for each device.
    #[error("{resource} address {address:?} is claimed twice")]
    #[non_exhaustive]
    Duplicate {
        /// The allocator's name.
        resource: Arc<str>,
        /// The device's address.
        address: Arc<str>,
    },
    /// A lease holds at least one slot, on each of at least one device.
    #[error("{resource}: the claim, or a part of it, has no slots")]
    #[non_exhaustive]
    Empty {
        /// The allocator's name.
        resource: Arc<str>,
    },
    /// The choice's indices may now mean other devices; find again.
    #[error("{resource}: a device was removed after the choice was made")]
    #[non_exhaustive]
    Stale {
        /// The allocator's name.
        resource: Arc<str>,
    },
}

impl AddressAllocator {
    /// Whether [`find`](Self::find) would succeed. O(n), and cheaper than finding.
    pub fn fits(&self, need: Need) -> bool {
        !need.is_empty() && self.supply(need, Slots::available, any_device) >= need.shape.wanted()
    }

    /// Says where `need` would go, and changes nothing.
    ///
    /// Takes O(n k) at worst to choose k devices, and does not allocate for up to eight.
    ///
    /// # Errors
    ///
    /// Says whether the need cannot be met now or never can, or that it is empty.
    pub fn find(&self, need: Need, strategy: Strategy) -> Result<Choice, FindError> {
        self.choose(need, strategy, any_device).ok_or_else(|| self.refusal(need))
    }

    /// Leases the slots that [`find`](Self::find) chose. O(k) for k devices.
    ///
    /// # Errors
    ///
    /// Fails if they have been taken or disabled since, or if any device has been removed.
    pub fn claim(&mut self, choice: &Choice) -> Result<LeaseId, ClaimError> {
        if choice.removals != self.catalog.removals {
            return Err(ClaimError::Stale { resource: self.catalog.name.clone() });
        }
        self.check(&choice.parts)?;
        Ok(self.grant(&choice.parts))
    }

    /// Leases slots of the caller's own choosing, given as (device index, slots). O(k log k).
    ///
    /// # Errors
    ///
    /// Reports the lowest device that is unknown, repeated, disabled, short of slots or asked for
    /// none. Also fails if there are no parts.
    pub fn claim_exact(
        &mut self,
        parts: impl IntoIterator<Item = (usize, u64)>,
    ) -> Result<LeaseId, ClaimError> {
        self.lease_using_scratch(|this, scratch| {
            scratch.extend(parts);
            scratch.sort_unstable();
            this.check(scratch)
        })
    }

    /// [Finds](Self::find) and [claims](Self::claim) in one step, at the cost of finding.
    ///
    /// # Errors
    ///
    /// As for [`find`](Self::find).
    #[inline]
    pub fn allocate(&mut self, need: Need, strategy: Strategy) -> Result<LeaseId, FindError> {
        if need.count() == Some(1) && need.grouping.is_none() {
            return match self.search_one(need, strategy) {
                Some(part) => Ok(self.grant(&[part])),
                None => Err(self.refusal(need)),
            };
        }
        self.lease_using_scratch(|this, scratch| {
            if this.search(need, strategy, any_device, scratch) {
                Ok(())
            } else {
                Err(this.refusal(need))
            }
        })
    }

    /// `allowed` is as for [`Self::search`].
    #[inline]
    pub(crate) fn choose(
        &self,
        need: Need,
        strategy: Strategy,
        allowed: impl Fn(usize) -> bool + Copy,
    ) -> Option<Choice> {
        let mut choice = Choice { parts: SmallVec::new(), removals: self.catalog.removals };
        self.search(need, strategy, allowed, &mut choice.parts).then_some(choice)
    }

    fn lease_using_scratch<E>(
        &mut self,
        choose: impl FnOnce(&Self, &mut SmallVec<[Part; 1]>) -> Result<(), E>,
    ) -> Result<LeaseId, E> {
        let mut parts = mem::take(&mut self.scratch);
        let outcome = choose(self, &mut parts).map(|()| self.grant(&parts));
        parts.clear();
        self.scratch = parts;
        outcome
    }

    /// `parts` must be sorted.
    fn check(&self, parts: &[Part]) -> Result<(), ClaimError> {
        let resource = || self.catalog.name.clone();
        let mut previous = None;
        for &(index, asked) in parts {
            let Some(&Slots { free: available, enabled, .. }) = self.stock.get(index) else {
                let devices = self.len();
                return Err(ClaimError::UnknownDevice { resource: resource(), index, devices });
            };
            let address = || self.catalog.shared_address(index);
            if previous.replace(index) == Some(index) {
                return Err(ClaimError::Duplicate { resource: resource(), address: address() });
            } else if asked == 0 {
                return Err(ClaimError::Empty { resource: resource() });
            } else if !enabled {
                return Err(ClaimError::Disabled { resource: resource(), address: address() });
            } else if asked > available {
                let (resource, address) = self.names(index);
                return Err(ClaimError::NotAvailable { resource, address, asked, available });
            }
        }
        if parts.is_empty() { Err(ClaimError::Empty { resource: resource() }) } else { Ok(()) }
    }

    #[inline]
    fn grant(&mut self, parts: &[Part]) -> LeaseId {
        for &(index, taken) in parts {
            self.stock.update(index, |slots| slots.free -= taken);
        }
        self.ledger.record(parts)
    }

    #[cold]
    fn refusal(&self, need: Need) -> FindError {
        let resource = self.catalog.name.clone();
        let capacity = self.supply(need, |slots| slots.total, any_device);
        if need.is_empty() {
            FindError::Empty { resource, need }
        } else if capacity < need.shape.wanted() {
            let nearest = self.nearest(need, |slots| slots.total, any_device);
            FindError::Never { resource, need, capacity, nearest }
        } else {
            let available = self.supply(need, Slots::available, any_device);
            let nearest = self.nearest(need, Slots::available, any_device);
            FindError::NotNow { resource, need, available, nearest }
        }
    }
}
