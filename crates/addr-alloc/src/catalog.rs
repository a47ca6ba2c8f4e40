//! The names and groups of an allocator's devices. They seldom change, so clones share them.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};

use crate::{AddError, DeviceSpec, GroupId};

#[derive(Clone)]
pub(crate) struct Catalog {
    pub(crate) name: Arc<str>,
    devices: Vec<(Arc<str>, Option<GroupId>)>,
    hasher: DefaultHashBuilder,
    by_address: HashTable<usize>,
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
            sorted: Vec::new(),
            grouped: Vec::new(),
            total_slots: 0,
            removals: 0,
        }
    }

    /// Appends a device. [`Self::sort`] must follow, once for any number of them.
    pub(crate) fn push(&mut self, spec: DeviceSpec) -> Result<(), AddError> {
        let DeviceSpec { address, slots, group } = spec;
        let Self { name, devices, hasher, .. } = self;
        let address = Arc::<str>::from(address);
        if slots == 0 {
            return Err(AddError::NoSlots { resource: name.clone(), address });
        }
        let Entry::Vacant(entry) = self.by_address.entry(
            hasher.hash_one(&*address),
            |&index| devices[index].0 == address,
            |&index| hasher.hash_one(&*devices[index].0),
        ) else {
            return Err(AddError::Duplicate { resource: name.clone(), address });
        };
        let Some(total_slots) = self.total_slots.checked_add(slots) else {
            return Err(AddError::TooManySlots { resource: name.clone(), address, slots });
        };

        let index = devices.len();
        entry.insert(index);
        devices.push((address, group));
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
        self.by_address.retain(renumber);
        self.sorted.retain_mut(renumber);
        self.grouped.retain_mut(renumber);
        self.total_slots -= slots;
        self.removals += 1;
    }

    #[inline]
    pub(crate) fn index_of(&self, address: &str) -> Option<usize> {
        let hash = self.hasher.hash_one(address);
        self.by_address.find(hash, |&index| self.address(index) == address).copied()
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
