//! Free amounts and devices as a plain value, on which placements can be tried.

use std::cmp::Reverse;

use addr_alloc::Strategy;
use resource_types::Resource;
use smallvec::SmallVec;

use crate::request::{GPU, Request};

/// Indices of devices on one node, lowest first.
pub(crate) type DeviceList = SmallVec<[u16; 8]>;

/// What is free on a node, as it is or as it would be after a placement.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Room {
    amounts: Resource,
    devices: SmallVec<[u16; 8]>,
}

impl Room {
    pub(crate) fn new(amounts: Resource, devices: SmallVec<[u16; 8]>) -> Self {
        let slots = devices.iter().copied().map(u64::from).sum();
        Self { amounts: amounts.with(GPU, slots), devices }
    }

    /// A room whose devices are not looked at, and count only in sum.
    pub(crate) fn of_amounts(amounts: Resource) -> Self {
        Self { amounts, devices: SmallVec::new() }
    }

    /// The free amounts. That of [`GPU`] is the sum over the devices.
    pub fn amounts(&self) -> &Resource {
        &self.amounts
    }

    /// The free slots of each device, by index. A failed device has none.
    pub fn devices(&self) -> &[u16] {
        &self.devices
    }

    /// Whether one container of `request` fits.
    pub fn fits(&self, request: &Request) -> bool {
        request.size().fits_in(&self.amounts)
            && (request.devices() == 0
                || self.suitable(request).count() >= request.devices() as usize)
    }

    /// The devices that could be one of the request's.
    pub(crate) fn suitable(&self, request: &Request) -> impl Iterator<Item = u16> + use<'_> {
        let slots = request.slots();
        (0..).zip(&self.devices).filter(move |&(_, &free)| free >= slots).map(|(index, _)| index)
    }

    /// Chooses devices for a container that fits.
    pub(crate) fn pick(&self, request: &Request, strategy: Strategy) -> DeviceList {
        if request.devices() == 0 {
            return DeviceList::new();
        }
        let mut chosen: DeviceList = self.suitable(request).collect();
        let free = |index: &u16| self.devices[usize::from(*index)];
        match strategy {
            Strategy::Pack => chosen.sort_by_key(free),
            Strategy::Spread => chosen.sort_by_key(|index| Reverse(free(index))),
            _ => {}
        }
        chosen.truncate(request.devices() as usize);
        chosen.sort_unstable();
        chosen
    }

    /// The devices on which least must be freed for one container, whether or not it fits.
    pub(crate) fn emptiest(&self, request: &Request) -> DeviceList {
        let mut chosen: DeviceList = (0..).zip(&self.devices).map(|(index, _)| index).collect();
        chosen.sort_by_key(|&index| Reverse(self.devices[usize::from(index)]));
        chosen.truncate(request.devices() as usize);
        chosen
    }

    /// Takes the room of a container if it fits on just these devices.
    pub(crate) fn try_take(&mut self, request: &Request, devices: &[u16]) -> bool {
        let has_slots = |&index: &u16| {
            self.devices.get(usize::from(index)).is_some_and(|&free| free >= request.slots())
        };
        let fits = request.size().fits_in(&self.amounts) && devices.iter().all(has_slots);
        if fits {
            self.take(request, devices);
        }
        fits
    }

    /// Takes the room of a container that fits on `devices`.
    pub(crate) fn take(&mut self, request: &Request, devices: &[u16]) {
        self.amounts -= request.size();
        for &index in devices {
            self.devices[usize::from(index)] -= request.slots();
        }
    }

    /// Takes as much of a container's room as is free.
    pub(crate) fn take_what_there_is(&mut self, request: &Request, devices: &[u16]) {
        self.amounts = self.amounts.saturating_sub(request.size());
        for &index in devices {
            if let Some(free) = self.devices.get_mut(usize::from(index)) {
                *free = free.saturating_sub(request.slots());
            }
        }
    }

    /// Frees the room of a container, but not its slots on cards that have `failed`.
    pub(crate) fn give_back(&mut self, request: &Request, devices: &[u16], failed: &[u16]) {
        let mut slots = 0;
        for &index in devices.iter().filter(|index| !failed.contains(index)) {
            if let Some(free) = self.devices.get_mut(usize::from(index)) {
                *free = free.saturating_add(request.slots());
            }
            slots += u64::from(request.slots());
        }
        self.amounts = self.amounts.saturating_add(&request.size().clone().with(GPU, slots));
    }

    /// How many containers of `request` fit, up to its gang.
    pub(crate) fn count(&self, request: &Request) -> u32 {
        let most = if request.is_apart() { 1 } else { request.gang() };
        let by_amounts =
            request.size().count_in(&self.amounts).and_then(|count| count.try_into().ok());
        let most = by_amounts.map_or(most, |count| most.min(count));
        if request.devices() == 0 || most == 0 {
            return most;
        }
        let mut room = self.clone();
        (0..most).find(|_| room.pack(request).is_none()).unwrap_or(most)
    }

    /// What is free in both.
    pub(crate) fn within(&self, other: &Self) -> Self {
        let devices = self.devices.iter().zip(&other.devices).map(|(&one, &other)| one.min(other));
        let amounts = self.amounts.each_min(&other.amounts);
        if other.devices.is_empty() {
            Self::of_amounts(amounts)
        } else {
            Self::new(amounts, devices.collect())
        }
    }

    /// Takes the room of one container on the tightest devices, if it fits.
    pub(crate) fn pack(&mut self, request: &Request) -> Option<DeviceList> {
        let devices = self.fits(request).then(|| self.pick(request, Strategy::Pack))?;
        self.take(request, &devices);
        Some(devices)
    }
}
