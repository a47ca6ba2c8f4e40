//! A node's devices, and which container has which.

use addr_alloc::{AddressAllocator, LeaseId, Strategy};
use opportunistic::{Class, ContainerId};
use smallvec::SmallVec;

use super::layout::Layout;
use super::room::{DeviceList, Room};
use crate::request::{Part, SLOTS_PER_DEVICE};

/// The allocator shows the devices as they will be once the evicted have left: a victim's lease passes
/// to its successor at once, and `present` keeps the successor from starting too early.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Devices {
    allocator: AddressAllocator,
    users: Vec<User>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct User {
    container: ContainerId,
    class: Class,
    /// What a queued container will choose its devices by.
    queued: Option<Box<Part>>,
    slots: u16,
    /// Empty while it is queued.
    devices: DeviceList,
    lease: Option<LeaseId>,
    present: bool,
}

impl Devices {
    pub(super) fn new(count: u16) -> Self {
        let addresses = (0..count).map(|index| index.to_string());
        let allocator = AddressAllocator::new("gpu", addresses, SLOTS_PER_DEVICE.into());
        Self { allocator: allocator.expect("indices are distinct"), users: Vec::new() }
    }

    pub(super) fn allocator(&self) -> &AddressAllocator {
        &self.allocator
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
        let lease = queued.is_none().then(|| self.claim(devices, slots));
        let devices = devices.into();
        self.users.push(User { container, class, queued, slots, devices, lease, present: false });
    }

    /// Lets a container onto its devices, if they are physically free.
    pub(super) fn enter(&mut self, container: ContainerId, layout: &Layout) -> bool {
        let Some(position) = self.position(container) else { return true };
        let slots = self.users[position].slots;
        if let Some(part) = &self.users[position].queued {
            // A queued container must not take what a victim has yet to leave.
            let is_vacated = !self.users.iter().any(|user| user.present && user.lease.is_none());
            let room = Room::new(part.size().clone(), self.free_without(|_, _| false), layout);
            if !(is_vacated && room.holds(part)) {
                return false;
            }
            let devices = room.pick(part, Strategy::Pack);
            let lease = Some(self.claim(&devices, slots));
            self.users[position] = User { queued: None, devices, lease, ..self.users[position] };
        }
        let User { devices, lease, .. } = &self.users[position];
        let present = lease.is_some()
            && devices.iter().all(|&index| self.occupied(index) + slots <= SLOTS_PER_DEVICE);
        self.users[position].present = present;
        present
    }

    fn claim(&mut self, devices: &[u16], slots: u16) -> LeaseId {
        let parts = devices.iter().map(|&index| (usize::from(index), u64::from(slots)));
        self.allocator.claim_exact(parts).expect("the room was checked")
    }

    pub(super) fn evict(&mut self, container: ContainerId) {
        if let Some(lease) =
            self.position(container).and_then(|position| self.users[position].lease.take())
        {
            self.allocator.release_lease(lease).expect("a user's lease is held");
        }
    }

    pub(super) fn release(&mut self, container: ContainerId) {
        self.evict(container);
        self.users.retain(|user| user.container != container);
    }

    /// Whether there is such a device.
    pub(super) fn set_enabled(&mut self, index: usize, enabled: bool) -> bool {
        let address = index.to_string();
        if enabled { self.allocator.enable(&address) } else { self.allocator.disable(&address) }
            .is_ok()
    }

    pub(super) fn of(&self, container: ContainerId) -> &[u16] {
        self.position(container).map_or(&[], |position| &self.users[position].devices)
    }

    /// The slots that each device would have free without the evicted and the leases of `gone`.
    pub(super) fn free_without(
        &self,
        gone: impl Fn(ContainerId, Class) -> bool,
    ) -> SmallVec<[u16; 8]> {
        self.free_beside(|user| user.lease.is_some() && !gone(user.container, user.class))
    }

    /// The slots that nobody is on and nobody has been promised.
    pub(super) fn untouched(&self) -> SmallVec<[u16; 8]> {
        self.free_beside(|_| true)
    }

    fn free_beside(&self, counts: impl Fn(&User) -> bool) -> SmallVec<[u16; 8]> {
        let mut free: SmallVec<[u16; 8]> = self
            .allocator
            .devices()
            .map(|device| if device.is_enabled() { SLOTS_PER_DEVICE } else { 0 })
            .collect();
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
