//! The names and groups of an allocator's devices. They seldom change, so clones share them.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::{DeviceSpec, GroupId};

/// Marks the digest of an address that does not fit in it.
const LONG: u64 = 1 << 63;

/// Why a device could not join an allocator.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddError {
    /// Addresses must be distinct.
    #[error("{resource} address {address:?} is given twice")]
    #[non_exhaustive]
    Duplicate {
        /// The allocator's name.
        resource: Arc<str>,
        /// The device's address.
        address: Arc<str>,
    },
    /// A device needs at least one slot.
    #[error("{resource} address {address:?} has no slots")]
    #[non_exhaustive]
    NoSlots {
        /// The allocator's name.
        resource: Arc<str>,
        /// The device's address.
        address: Arc<str>,
    },
    /// The slots of all devices must add up to a `u64`.
    #[error("the {slots} slots of {resource} address {address:?} take the total past 64 bits")]
    #[non_exhaustive]
    TooManySlots {
        /// The allocator's name.
        resource: Arc<str>,
        /// The device's address.
        address: Arc<str>,
        /// The device's size.
        slots: u64,
    },
}

#[derive(Clone)]
pub(crate) struct Catalog {
    pub(crate) name: Arc<str>,
    devices: Vec<(Arc<str>, Option<GroupId>)>,
    hasher: DefaultHashBuilder,
    /// Each address's digest, and its device.
    by_address: HashTable<(u64, usize)>,
    /// How many leading devices have their own index as their address, as GPUs usually do.
    numbered_prefix: usize,
    /// Every device, in the string order of the addresses.
    sorted: Vec<usize>,
    /// The devices that have a group, by group and then by index.
    grouped: Vec<usize>,
    /// Bounds every sum of slots, so that none overflows.
    total_slots: u64,
    /// Each removal moves indices, which voids the choices made before it.
    pub(crate) removals: u64,
}

impl Catalog {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            devices: Vec::new(),
            hasher: DefaultHashBuilder::default(),
            by_address: HashTable::new(),
            numbered_prefix: 0,
            sorted: Vec::new(),
            grouped: Vec::new(),
            total_slots: 0,
            removals: 0,
        }
    }

    /// Appends a device. [`Self::sort`] must follow, once for any number of them.
    pub(crate) fn push(&mut self, spec: DeviceSpec) -> Result<(), AddError> {
        let DeviceSpec { address, slots, group } = spec;
        let (resource, address) = (&self.name, Arc::<str>::from(address));
        if slots == 0 {
            return Err(AddError::NoSlots { resource: resource.clone(), address });
        } else if self.index_of(&address).is_some() {
            return Err(AddError::Duplicate { resource: resource.clone(), address });
        }
        let Some(total_slots) = self.total_slots.checked_add(slots) else {
            return Err(AddError::TooManySlots { resource: resource.clone(), address, slots });
        };

        let (digest, index) = (self.digest(&address), self.devices.len());
        self.by_address.insert_unique(hash(digest), (digest, index), |&(digest, _)| hash(digest));
        self.numbered_prefix +=
            usize::from(self.numbered_prefix == index && number(&address) == Some(index));
        self.devices.push((address, group));
        self.total_slots = total_slots;
        self.sorted.push(index);
        self.grouped.extend(group.map(|_| index));
        Ok(())
    }

    /// The stable sort finds the ordered run, so one new device costs O(n).
    pub(crate) fn sort(&mut self) {
        self.sorted.sort_by_key(|&index| &self.devices[index].0);
        self.grouped.sort_by_key(|&index| self.devices[index].1);
    }

    pub(crate) fn remove(&mut self, removed: usize, slots: u64) {
        let renumber = |index: &mut usize| {
            let kept = *index != removed;
            *index -= usize::from(*index > removed);
            kept
        };
        self.devices.remove(removed);
        self.numbered_prefix = self.numbered_prefix.min(removed);
        self.by_address.retain(|(_, index)| renumber(index));
        self.sorted.retain_mut(renumber);
        self.grouped.retain_mut(renumber);
        self.total_slots -= slots;
        self.removals += 1;
    }

    #[inline]
    pub(crate) fn index_of(&self, address: &str) -> Option<usize> {
        number(address)
            .filter(|&index| index < self.numbered_prefix)
            .or_else(|| self.search(address))
    }

    fn search(&self, address: &str) -> Option<usize> {
        let digest = self.digest(address);
        let is_wanted = |&(candidate, index): &(u64, usize)| {
            candidate == digest && (digest < LONG || self.address(index) == address)
        };
        self.by_address.find(hash(digest), is_wanted).map(|&(_, index)| index)
    }

    /// Up to seven bytes fit in the digest with their length,
    /// so that finding one neither hashes nor compares a string.
    #[inline]
    fn digest(&self, address: &str) -> u64 {
        if address.len() < size_of::<u64>() {
            address.bytes().fold(1, |digest, byte| digest << 8 | u64::from(byte))
        } else {
            self.hasher.hash_one(address) | LONG
        }
    }

    #[inline]
    pub(crate) fn address(&self, index: usize) -> &str {
        &self.devices[index].0
    }

    /// The address for an error to keep, so that a refusal does not allocate.
    pub(crate) fn shared_address(&self, index: usize) -> Arc<str> {
        self.devices[index].0.clone()
    }

    #[inline]
    pub(crate) fn group(&self, index: usize) -> Option<GroupId> {
        self.devices[index].1
    }

    pub(crate) fn total_slots(&self) -> u64 {
        self.total_slots
    }

    pub(crate) fn sorted(&self) -> &[usize] {
        &self.sorted
    }

    /// The members of each group, or of the `only` one; lowest group first.
    pub(crate) fn groups(&self, only: Option<GroupId>) -> impl Iterator<Item = &[usize]> {
        let groups = self.grouped.chunk_by(|&a, &b| self.group(a) == self.group(b));
        groups.filter(move |members| only.is_none() || self.group(members[0]) == only)
    }
}

/// Fibonacci hashing, rotated so that the table's low bits are well mixed.
#[inline]
fn hash(digest: u64) -> u64 {
    digest.wrapping_mul(0x9e37_79b9_7f4a_7c15).swap_bytes()
}

/// The number below 10,000 that prints as just `address`, if there is one.
#[inline]
fn number(address: &str) -> Option<usize> {
    let digit = |byte: u8| Some(usize::from(byte.wrapping_sub(b'0'))).filter(|&digit| digit < 10);
    match *address.as_bytes() {
        [only] => digit(only),
        [b'1'..=b'9', ref rest @ ..] if rest.len() < 4 => {
            address.bytes().try_fold(0, |number, byte| Some(number * 10 + digit(byte)?))
        }
        _ => None,
    }
}
