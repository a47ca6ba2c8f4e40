//! A node's devices, and which container has which.

use addr_alloc::Strategy;
use opportunistic::{Class, ContainerId};
use smallvec::{SmallVec, smallvec};

use super::layout::Layout;
use super::room::{DeviceList, Room};
use crate::request::{Part, SLOTS_PER_DEVICE};

/// A victim's claim passes to its successor at once, and `present` keeps the successor from starting too early.
#[derive(Debug, Clone)]
pub(super) struct Devices {
    count: u16,
    failed: DeviceList,
    users: Vec<User>,
}

#[derive(Debug, Clone)]
struct User {
    container: ContainerId,
    class: Class,
    /// What a queued container will choose its devices by.
    queued: Option<Box<Part>>,
    slots: u16,
    /// Empty while it is queued.
    devices: DeviceList,
    is_evicted: bool,
    present: bool,
}

impl Devices {
    pub(super) fn new(count: u16) -> Self {
        Self { count, failed: DeviceList::new(), users: Vec::new() }
    }

    pub(super) fn failed(&self) -> &[u16] {
        &self.failed
    }

    /// Records a container that has not started. With no `devices` it gets some when it does.
    pub(super) fn register(
        &mut self,
        container: ContainerId,
        class: Class,
        part: &Part,
        devices: &[u16],
    ) {
        if part.devices() == 0 {
            return;
        }
        let (slots, queued) = (part.slots(), devices.is_empty().then(|| Box::new(part.clone())));
        let devices = devices.into();
        self.users.push(User {
            container,
            class,
            queued,
            slots,
            devices,
            is_evicted: false,
            present: false,
        });
    }

    /// Lets a container onto its devices, if they are physically free.
    pub(super) fn enter(&mut self, container: ContainerId, layout: &Layout) -> bool {
        let Some(position) = self.position(container) else { return true };
        let slots = self.users[position].slots;
        if let Some(part) = &self.users[position].queued {
            // A queued container must not take what a victim has yet to leave.
            let is_vacated = !self.users.iter().any(|user| user.present && user.is_evicted);
            let room = Room::new(part.size().clone(), self.free_without(|_, _| false), layout);
            if !(is_vacated && room.holds(part)) {
                return false;
            }
            let devices = room.pick(part, Strategy::Pack);
            self.users[position] = User { queued: None, devices, ..self.users[position] };
        }
        let User { devices, is_evicted, .. } = &self.users[position];
        let present = !is_evicted
            && devices.iter().all(|&index| self.occupied(index) + slots <= SLOTS_PER_DEVICE);
        self.users[position].present = present;
        present
    }

    pub(super) fn evict(&mut self, container: ContainerId) {
        if let Some(position) = self.position(container) {
            self.users[position].is_evicted = true;
        }
    }

    pub(super) fn release(&mut self, container: ContainerId) {
        self.users.retain(|user| user.container != container);
    }

    /// Whether there is such a device.
    pub(super) fn set_enabled(&mut self, index: u16, enabled: bool) -> bool {
        match self.failed.binary_search(&index) {
            Ok(position) if enabled => drop(self.failed.remove(position)),
            Err(position) if !enabled && index < self.count => self.failed.insert(position, index),
            _ => {}
        }
        index < self.count
    }

    pub(super) fn of(&self, container: ContainerId) -> &[u16] {
        self.position(container).map_or(&[], |position| &self.users[position].devices)
    }

    /// The slots that each device would have free without the evicted and those that are `gone`.
    pub(super) fn free_without(
        &self,
        gone: impl Fn(ContainerId, Class) -> bool,
    ) -> SmallVec<[u16; 8]> {
        let mut free =
            self.free_beside(|user| !user.is_evicted && !gone(user.container, user.class));
        for &index in &self.failed {
            free[usize::from(index)] = 0;
        }
        free
    }

    /// The slots that nobody is on and nobody has been promised, on failed devices too.
    pub(super) fn untouched(&self) -> SmallVec<[u16; 8]> {
        self.free_beside(|_| true)
    }

    fn free_beside(&self, counts: impl Fn(&User) -> bool) -> SmallVec<[u16; 8]> {
        let mut free: SmallVec<[u16; 8]> = smallvec![SLOTS_PER_DEVICE; self.count.into()];
        for user in self.users.iter().filter(|user| counts(user)) {
            for &index in &user.devices {
                let slots = &mut free[usize::from(index)];
                *slots = slots.saturating_sub(user.slots);
            }
        }
        free
    }

    fn occupied(&self, index: u16) -> u16 {
        self.users
            .iter()
            .filter(|user| user.present && user.devices.contains(&index))
            .map(|user| user.slots)
            .sum()
    }

    fn position(&self, container: ContainerId) -> Option<usize> {
        self.users.iter().position(|user| user.container == container)
    }
}
