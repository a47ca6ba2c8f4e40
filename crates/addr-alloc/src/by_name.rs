//! Taking and returning slots by address.

use std::sync::Arc;

use crate::stock::Slots;
use crate::{AddressAllocator, UnknownAddress};

/// Why [`AddressAllocator::acquire`] took nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AcquireError {
    /// There is no such device.
    #[error(transparent)]
    Unknown(#[from] UnknownAddress),
    /// The list names the device more often than it has slots free.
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
}

/// Why [`AddressAllocator::release`] returned nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReleaseError {
    /// There is no such device.
    #[error(transparent)]
    Unknown(#[from] UnknownAddress),
    /// The list names the device more often than it was acquired by name.
    #[error(
        "{resource} address {address:?} is not assigned: {asked} given back, {acquired} held by name"
    )]
    #[non_exhaustive]
    NotAssigned {
        /// The allocator's name.
        resource: Arc<str>,
        /// The device's address.
        address: Arc<str>,
        /// The slots given back.
        asked: u64,
        /// The slots held by name.
        acquired: u64,
    },
}

impl AddressAllocator {
    /// Takes one slot for each entry of `addresses`, or none at all. O(1) an entry.
    ///
    /// ```
    /// # use addr_alloc::AddressAllocator;
    /// let mut gpus = AddressAllocator::new("gpu", ["0", "1"], 2)?;
    /// gpus.acquire(&["1", "0", "1"])?;
    /// assert!(gpus.acquire(&["0", "1"]).is_err());
    /// assert!(gpus.available().eq(["0"]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Reports the first entry that is unknown, disabled or has no slot left.
    #[inline]
    pub fn acquire(&mut self, addresses: &[impl AsRef<str>]) -> Result<(), AcquireError> {
        self.change_each(addresses, |slots| slots.available() > 0, take, give_back)
            .or_else(|address| self.refuse_acquire(address, count(addresses, address)))
    }

    #[cold]
    fn refuse_acquire(&self, address: &str, asked: u64) -> Result<(), AcquireError> {
        let index = self.look_up(address)?;
        let slots = &self.stock[index];
        let (resource, address) = self.names(index);
        Err(if slots.enabled {
            AcquireError::NotAvailable { resource, address, asked, available: slots.free }
        } else {
            AcquireError::Disabled { resource, address }
        })
    }

    /// Gives back one acquired slot for each entry of `addresses`, or none at all. O(1) an entry.
    ///
    /// Slots that belong to a lease go back through [`release_lease`](Self::release_lease) only.
    ///
    /// # Errors
    ///
    /// Reports the first entry that is unknown or has no acquired slot left.
    #[inline]
    pub fn release(&mut self, addresses: &[impl AsRef<str>]) -> Result<(), ReleaseError> {
        self.change_each(addresses, |slots| slots.acquired > 0, give_back, take)
            .or_else(|address| self.refuse_release(address, count(addresses, address)))
    }

    #[cold]
    fn refuse_release(&self, address: &str, asked: u64) -> Result<(), ReleaseError> {
        let index = self.look_up(address)?;
        let acquired = self.stock[index].acquired;
        let (resource, address) = self.names(index);
        Err(ReleaseError::NotAssigned { resource, address, asked, acquired })
    }

    /// The address of each slot that can be taken, in string order. Lazy.
    pub fn available(&self) -> impl Iterator<Item = &str> + Clone {
        self.once_per_slot(Slots::available)
    }

    /// The address of each slot that is held, by name or by a lease, in string order. Lazy.
    pub fn assigned(&self) -> impl Iterator<Item = &str> + Clone {
        self.once_per_slot(|slots| slots.total - slots.free)
    }

    fn once_per_slot(&self, count: fn(&Slots) -> u64) -> impl Iterator<Item = &str> + Clone {
        self.catalog.sorted().iter().flat_map(move |&index| {
            (0..count(&self.stock[index])).map(move |_| self.catalog.address(index))
        })
    }

    /// Changes each device in turn; at the first that is unknown or not `allowed`, undoes them all
    /// and returns its address. Judging repeats in advance would need a table of counts.
    #[inline]
    fn change_each<'a>(
        &mut self,
        addresses: &'a [impl AsRef<str>],
        allowed: impl Fn(&Slots) -> bool,
        change: impl Fn(&mut Slots),
        undo: impl Fn(&mut Slots),
    ) -> Result<(), &'a str> {
        for (done, address) in addresses.iter().enumerate() {
            match self.catalog.index_of(address.as_ref()) {
                Some(index) if allowed(&self.stock[index]) => self.stock.update(index, &change),
                _ => {
                    let changed = addresses[..done].iter();
                    for index in changed.filter_map(|done| self.catalog.index_of(done.as_ref())) {
                        self.stock.update(index, &undo);
                    }
                    return Err(address.as_ref());
                }
            }
        }
        Ok(())
    }
}

#[inline]
fn take(slots: &mut Slots) {
    slots.free -= 1;
    slots.acquired += 1;
}

#[inline]
fn give_back(slots: &mut Slots) {
    slots.free += 1;
    slots.acquired -= 1;
}

fn count(addresses: &[impl AsRef<str>], address: &str) -> u64 {
    addresses.iter().filter(|entry| entry.as_ref() == address).count() as u64
}
