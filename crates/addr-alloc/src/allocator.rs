//! The allocator and its set of devices.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::catalog::{AddError, Catalog};
use crate::lease::Ledger;
use crate::search::Part;
use crate::stock::{Slots, Stock};
use crate::{Device, DeviceSpec};

/// The devices of one resource on one machine, and who holds their slots.
///
/// Devices are numbered from 0 in the order given. Costs are stated for n devices.
///
/// ```
/// use addr_alloc::{AddressAllocator, Need, Strategy};
///
/// let mut gpus = AddressAllocator::new("gpu", ["0", "1"], 1000)?;
/// let notebook = gpus.allocate(Need::share(250), Strategy::Pack)?;
/// assert!(!gpus.fits(Need::whole(2)));
/// gpus.release_lease(notebook)?;
/// assert!(gpus.fits(Need::whole(2)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct AddressAllocator {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) stock: Stock,
    pub(crate) ledger: Ledger,
    /// Empty between calls; kept so that a lease of many devices does not allocate.
    pub(crate) scratch: SmallVec<[Part; 1]>,
}

/// The allocator has no device with this address.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{resource} address {address:?} does not exist")]
#[non_exhaustive]
pub struct UnknownAddress {
    /// The allocator's name.
    pub resource: Arc<str>,
    /// The address asked for.
    pub address: Arc<str>,
}

/// Why a device could not be removed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RemoveError {
    /// There is no such device.
    #[error(transparent)]
    Unknown(#[from] UnknownAddress),
    /// Disable the device, and remove it once its holders have left.
    #[error("{resource} address {address:?} is in use: {held} of its slots are held")]
    #[non_exhaustive]
    InUse {
        /// The allocator's name.
        resource: Arc<str>,
        /// The device's address.
        address: Arc<str>,
        /// The slots in use.
        held: u64,
    },
}

impl AddressAllocator {
    /// An allocator of the resource `name`, with `slots` on each of `addresses`. O(n log n).
    ///
    /// # Errors
    ///
    /// Refuses a repeated address, a device of no slots, and more than `u64::MAX` slots in all.
    pub fn new(
        name: impl AsRef<str>,
        addresses: impl IntoIterator<Item = impl Into<String>>,
        slots: u64,
    ) -> Result<Self, AddError> {
        let devices = addresses.into_iter().map(|address| DeviceSpec::new(address, slots));
        Self::from_devices(name, devices)
    }

    /// An allocator whose devices differ in size or belong to groups. O(n log n).
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn from_devices(
        name: impl AsRef<str>,
        devices: impl IntoIterator<Item = DeviceSpec>,
    ) -> Result<Self, AddError> {
        let mut catalog = Catalog::new(name.as_ref());
        let mut stock = Stock::default();
        for device in devices {
            let slots = device.slots;
            catalog.push(device)?;
            stock.push(slots);
        }
        catalog.sort();
        let catalog = Arc::new(catalog);
        Ok(Self { catalog, stock, ledger: Ledger::EMPTY, scratch: SmallVec::new() })
    }

    /// The resource's name, such as `gpu`.
    pub fn name(&self) -> &str {
        &self.catalog.name
    }

    /// The number of devices, disabled ones included.
    #[inline]
    pub fn len(&self) -> usize {
        self.stock.len()
    }

    /// Whether there are no devices.
    pub fn is_empty(&self) -> bool {
        self.stock.is_empty()
    }

    /// The slots of all devices, disabled ones included. O(1).
    pub fn total_slots(&self) -> u64 {
        self.catalog.total_slots()
    }

    /// The free slots of the enabled devices. O(n).
    pub fn available_slots(&self) -> u64 {
        self.stock.iter().map(Slots::available).sum()
    }

    /// Every device, in the order given.
    #[inline]
    pub fn devices(
        &self,
    ) -> impl ExactSizeIterator<Item = Device<'_>> + DoubleEndedIterator + Clone {
        self.stock.iter().enumerate().map(|(index, slots)| Device { allocator: self, index, slots })
    }

    /// The device at `index`. O(1).
    #[inline]
    pub fn device(&self, index: usize) -> Option<Device<'_>> {
        self.stock.get(index).map(|slots| Device { allocator: self, index, slots })
    }

    /// The index of the device at `address`. O(1).
    pub fn index_of(&self, address: &str) -> Option<usize> {
        self.catalog.index_of(address)
    }

    /// Adds a device after the others and returns its index. O(n).
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn add(&mut self, device: DeviceSpec) -> Result<usize, AddError> {
        let slots = device.slots;
        let catalog = Arc::make_mut(&mut self.catalog);
        catalog.push(device)?;
        catalog.sort();
        self.stock.push(slots);
        Ok(self.len() - 1)
    }

    /// Stops a device from taking new work. What it holds stays valid and can be released. O(1).
    ///
    /// # Errors
    ///
    /// Fails if there is no such device; disabling one twice is fine.
    pub fn disable(&mut self, address: &str) -> Result<(), UnknownAddress> {
        self.look_up(address).map(|index| self.stock.update(index, |slots| slots.enabled = false))
    }

    /// Undoes [`disable`](Self::disable). O(1).
    ///
    /// # Errors
    ///
    /// Fails if there is no such device.
    pub fn enable(&mut self, address: &str) -> Result<(), UnknownAddress> {
        self.look_up(address).map(|index| self.stock.update(index, |slots| slots.enabled = true))
    }

    /// Removes an idle device. Later devices move down one index, in their leases too.
    /// O(n + leases).
    ///
    /// # Errors
    ///
    /// Fails if there is no such device, or if any of its slots is held.
    pub fn remove(&mut self, address: &str) -> Result<(), RemoveError> {
        let index = self.look_up(address)?;
        let Slots { total, free, .. } = self.stock[index];
        if free < total {
            let (resource, address) = self.names(index);
            return Err(RemoveError::InUse { resource, address, held: total - free });
        }
        Arc::make_mut(&mut self.catalog).remove(index, total);
        self.stock.remove(index);
        self.ledger.close_gap(index);
        Ok(())
    }

    #[inline]
    pub(crate) fn look_up(&self, address: &str) -> Result<usize, UnknownAddress> {
        self.catalog.index_of(address).ok_or_else(|| self.unknown(address))
    }

    #[cold]
    fn unknown(&self, address: &str) -> UnknownAddress {
        UnknownAddress { resource: self.catalog.name.clone(), address: address.into() }
    }

    /// The resource's name and a device's address, for an error.
    #[cold]
    pub(crate) fn names(&self, index: usize) -> (Arc<str>, Arc<str>) {
        (self.catalog.name.clone(), self.catalog.shared_address(index))
    }
}

/// Equal allocators answer every later call alike.
impl PartialEq for AddressAllocator {
    fn eq(&self, other: &Self) -> bool {
        let same_label =
            |(a, b): (Device, Device)| a.address() == b.address() && a.group() == b.group();
        self.name() == other.name()
            && *self.stock == *other.stock
            && self.devices().zip(other.devices()).all(same_label)
            && self.ledger == other.ledger
    }
}

impl Eq for AddressAllocator {}

impl fmt::Debug for AddressAllocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AddressAllocator")
            .field("name", &self.name())
            .field("devices", &self.devices().collect::<Vec<_>>())
            .field("leases", &self.leases().collect::<Vec<_>>())
            .finish()
    }
}
