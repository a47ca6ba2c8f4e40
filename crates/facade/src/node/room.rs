//! Free amounts and devices as a plain value, on which placements can be tried.

use std::cmp::Reverse;

use addr_alloc::{Need, Strategy, Vacancy};
use resource_types::Resource;
use smallvec::{SmallVec, smallvec};

use super::layout::Layout;
use super::spec::NodeSpec;
use crate::request::{DeviceFilter, GPU, Part, Request, SLOTS_PER_DEVICE};

/// Indices of devices on one node, lowest first.
pub(crate) type DeviceList = SmallVec<[u16; 8]>;

/// What is free on a node, as it is or as it would be after a placement.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Room {
    amounts: Resource,
    devices: SmallVec<[u16; 8]>,
    layout: Layout,
}

impl Room {
    pub(crate) fn new(amounts: Resource, devices: SmallVec<[u16; 8]>, layout: &Layout) -> Self {
        let slots = devices.iter().copied().map(u64::from).sum();
        Self { amounts: amounts.with(GPU, slots), devices, layout: layout.clone() }
    }

    /// A room whose devices are not looked at, and count only in sum.
    pub(crate) fn of_amounts(amounts: Resource) -> Self {
        Self { amounts, ..Self::default() }
    }

    /// For a room with no devices.
    #[inline]
    pub(super) fn set_amounts(&mut self, amounts: Resource) {
        debug_assert!(self.devices.is_empty(), "their slots are part of the amounts");
        self.amounts = amounts;
    }

    /// The same node with nothing free.
    pub(crate) fn emptied(mut self) -> Self {
        self.devices.fill(0);
        Self { amounts: Resource::ZERO, ..self }
    }

    /// All of a node.
    pub(crate) fn whole(spec: &NodeSpec) -> Self {
        let devices = smallvec![SLOTS_PER_DEVICE; spec.device_count().unwrap_or(0).into()];
        Self::new(spec.capacity().clone(), devices, spec.layout())
    }

    /// The free amounts. That of [`GPU`] is the sum over the devices.
    pub fn amounts(&self) -> &Resource {
        &self.amounts
    }

    /// The free slots of each device, by index. A failed device has none.
    pub fn devices(&self) -> &[u16] {
        &self.devices
    }

    /// Whether one container of `request` fits, of any of its parts or open alternatives.
    #[inline]
    pub fn fits(&self, request: &Request) -> bool {
        request.any_part(|part| self.holds(part))
    }

    /// Whether one container of `part` fits.
    #[inline]
    pub(crate) fn holds(&self, part: &Part) -> bool {
        part.size().fits_in(&self.amounts)
            && (part.devices() == 0
                || self.most_devices(part.filter(), part.slots()) >= part.devices())
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The free slots of a device, or none if `filter` does not accept its model.
    #[inline]
    pub(crate) fn offered(&self, filter: &DeviceFilter, index: u16) -> u16 {
        let is_accepted = !filter.has_models() || filter.accepts(self.layout.model(index));
        if is_accepted { self.devices[usize::from(index)] } else { 0 }
    }

    /// The devices that could be one of a container's.
    pub(crate) fn suitable<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = u16> {
        let slots = part.slots();
        self.indices().filter(move |&index| self.offered(part.filter(), index) >= slots)
    }

    /// How many devices with `slots` free one container could get.
    #[inline]
    pub(crate) fn most_devices(&self, filter: &DeviceFilter, slots: u16) -> u32 {
        let has_slots = |index| u32::from(self.offered(filter, index) >= slots);
        match self.layout.groups() {
            groups @ [_, ..] if filter.is_in_one_group => {
                let count = |group: &[u16]| group.iter().copied().map(has_slots).sum();
                groups.iter().map(|group| count(group)).max().unwrap_or(0)
            }
            _ if filter.has_models() => self.indices().map(has_slots).sum(),
            _ => self.devices.iter().map(|&free| u32::from(free >= slots)).sum(),
        }
    }

    /// How many containers of `part` fit, up to as many as it could put on one node.
    #[inline]
    pub(crate) fn count(&self, part: &Part) -> u32 {
        self.count_up_to(part, part.most_on_a_node())
    }

    /// How many containers of the size of `part` fit, up to `most`.
    #[inline]
    pub(crate) fn count_up_to(&self, part: &Part, most: u32) -> u32 {
        if most == 1 {
            return self.holds(part).into();
        }
        let by_amounts =
            part.size().count_in(&self.amounts).and_then(|count| count.try_into().ok());
        let most = by_amounts.map_or(most, |count| most.min(count));
        if part.devices() == 0 || most == 0 {
            return most;
        }
        let shares = |index| u32::from(self.offered(part.filter(), index) / part.slots());
        most.min(match self.layout.groups() {
            groups @ [_, ..] if part.is_in_one_group() => groups
                .iter()
                .map(|group| sets(&group.iter().copied().map(shares), part.devices()))
                .sum(),
            _ => sets(&self.indices().map(shares), part.devices()),
        })
    }

    /// Chooses devices for a container that fits.
    #[inline]
    pub(crate) fn pick(&self, part: &Part, strategy: Strategy) -> DeviceList {
        if part.devices() == 0 {
            DeviceList::new()
        } else {
            self.pick_among(part, strategy, |_| true)
        }
    }

    /// Chooses among the devices that are `allowed`, which must be enough.
    pub(crate) fn pick_among(
        &self,
        part: &Part,
        strategy: Strategy,
        allowed: impl Fn(u16) -> bool,
    ) -> DeviceList {
        if part.devices() == 0 {
            return DeviceList::new();
        }
        let free = |index| if allowed(index) { self.offered(part.filter(), index) } else { 0 };
        let (need, has_groups) = (self.need(part), !self.layout.groups().is_empty());
        // Whole devices are alike, so the only choice is of their group: the tightest keeps the others whole.
        let strategy = if part.slots() == SLOTS_PER_DEVICE { Strategy::Pack } else { strategy };
        let chosen = self.choose(need, strategy, free);
        match *chosen {
            [one] if has_groups && free(one) == SLOTS_PER_DEVICE => {
                self.choose(Need::whole(1).prefer_one_group(), Strategy::Pack, free)
            }
            [_, _, ..] if self.strands_shares(part, &chosen) => {
                let need = if part.is_in_one_group() { need } else { shares(part) };
                self.choose(need, Strategy::Spread, free)
            }
            _ => chosen,
        }
    }

    /// Of the devices that could serve a container here, those on which least must be freed in the smaller room `now`.
    pub(crate) fn emptiest(&self, part: &Part, now: &Self) -> DeviceList {
        let weight = |index| {
            let is_suitable = self.offered(part.filter(), index) >= part.slots();
            if is_suitable { 1 + now.devices[usize::from(index)] } else { 0 }
        };
        let any = Need::shares(part.devices() as usize, 1);
        let is_bound = part.is_in_one_group() && !self.layout.groups().is_empty();
        let vacancy = |index| self.vacancy(index, u16::MAX, weight);
        let need = if is_bound { any.in_one_group() } else { any };
        let chosen = indices(need.choose(self.devices.len(), vacancy, Strategy::Spread));
        if is_bound || self.layout.is_one_group(&chosen) {
            return chosen;
        }
        let short = |index: &u16| part.slots().saturating_sub(now.devices[usize::from(*index)]);
        let short = |devices: &[u16]| devices.iter().map(short).map(u32::from).sum::<u32>();
        let grouped =
            indices(any.in_one_group().choose(self.devices.len(), vacancy, Strategy::Spread));
        if !grouped.is_empty() && short(&grouped) <= short(&chosen) { grouped } else { chosen }
    }

    /// Whether it has the amounts of `part`, and its slots on each of `devices`.
    #[inline]
    pub(crate) fn holds_on(&self, part: &Part, devices: &[u16]) -> bool {
        let has_slots = |&index: &u16| {
            self.devices.get(usize::from(index)).is_some_and(|&free| free >= part.slots())
        };
        part.size().fits_in(&self.amounts) && devices.iter().all(has_slots)
    }

    /// Takes the room of a container if it fits on just these devices.
    pub(crate) fn try_take(&mut self, part: &Part, devices: &[u16]) -> bool {
        let fits = self.holds_on(part, devices);
        if fits {
            self.take(part, devices);
        }
        fits
    }

    /// Takes the room of a container that fits on `devices`.
    pub(crate) fn take(&mut self, part: &Part, devices: &[u16]) {
        self.amounts -= part.size();
        for &index in devices {
            self.devices[usize::from(index)] -= part.slots();
        }
    }

    /// Takes as much of a container's room as is free, and returns how many slots its devices lack.
    pub(crate) fn take_what_there_is(&mut self, part: &Part, devices: &[u16]) -> u64 {
        self.amounts = self.amounts.saturating_sub(part.size());
        let mut missing = 0;
        for &index in devices {
            if let Some(free) = self.devices.get_mut(usize::from(index)) {
                missing += u64::from(part.slots().saturating_sub(*free));
                *free = free.saturating_sub(part.slots());
            }
        }
        missing
    }

    /// The same without the slots of these devices.
    pub(crate) fn without_devices(mut self, devices: impl Iterator<Item = u16>) -> Self {
        for index in devices {
            if let Some(free) = self.devices.get_mut(usize::from(index)) {
                self.amounts
                    .set(GPU, self.amounts.get(GPU).saturating_sub(std::mem::take(free).into()));
            }
        }
        self
    }

    /// Takes as much of `kept` as is free, and returns the rest. Its devices are taken whole, the emptiest first, and of those that are
    /// alike the one with the least `worth`.
    pub(crate) fn keep<W: Ord>(&mut self, kept: &Resource, worth: impl Fn(usize) -> W) -> Resource {
        let mut lacking = kept.saturating_sub(&self.amounts);
        self.amounts = self.amounts.saturating_sub(kept);
        if !self.devices.is_empty() && kept.get(GPU) > 0 {
            let mut order: SmallVec<[usize; 8]> = (0..self.devices.len()).collect();
            order.sort_unstable_by_key(|&index| {
                (Reverse(self.devices[index]), worth(index), Reverse(index))
            });
            let (mut wanted, mut taken) = (kept.get(GPU), 0);
            for index in order {
                let here = u16::try_from(wanted).unwrap_or(u16::MAX).min(SLOTS_PER_DEVICE);
                let found = here.min(self.devices[index]);
                self.devices[index] -= found;
                (wanted, taken) = (wanted - u64::from(here), taken + u64::from(found));
            }
            self.amounts.set(GPU, self.devices.iter().copied().map(u64::from).sum());
            lacking.set(GPU, kept.get(GPU) - taken);
        }
        lacking
    }

    /// How much of `kept` it could not [keep](Self::keep).
    pub(crate) fn lacks(&self, kept: &Resource) -> Resource {
        self.clone().keep(kept, |_| ())
    }

    /// Frees the room of a container, but not its slots on cards that have `failed`.
    pub(crate) fn give_back(&mut self, part: &Part, devices: &[u16], failed: &[u16]) {
        let mut slots = 0;
        for &index in devices.iter().filter(|index| !failed.contains(index)) {
            if let Some(free) = self.devices.get_mut(usize::from(index)) {
                *free = free.saturating_add(part.slots());
            }
            slots += u64::from(part.slots());
        }
        self.amounts = self.amounts.saturating_add(&part.size().clone().with(GPU, slots));
    }

    /// What is free in both.
    pub(crate) fn within(&self, other: &Self) -> Self {
        let devices = self.devices.iter().zip(&other.devices).map(|(&one, &other)| one.min(other));
        let amounts = self.amounts.each_min(&other.amounts);
        if other.devices.is_empty() {
            Self::of_amounts(amounts)
        } else {
            Self::new(amounts, devices.collect(), &self.layout)
        }
    }

    /// Like [`Self::within`], but `other` limits only the types that `types` has.
    pub(crate) fn within_types(&self, other: &Self, types: &Resource) -> Self {
        let mut room = if types.get(GPU) > 0 {
            self.within(&Self { amounts: self.amounts.clone(), ..other.clone() })
        } else {
            self.clone()
        };
        for (kind, _) in types.used() {
            room.amounts.set(kind, room.amounts.get(kind).min(other.amounts.get(kind)));
        }
        room
    }

    /// Like [`Self::pack`], but keeps off the `avoided` devices if the others are enough.
    pub(crate) fn pack_avoiding(&mut self, part: &Part, avoided: &[u16]) -> Option<DeviceList> {
        let devices = self.pick_among(part, Strategy::Pack, |index| !avoided.contains(&index));
        if !devices.is_empty() && self.try_take(part, &devices) {
            Some(devices)
        } else {
            self.pack(part)
        }
    }

    /// Takes the room of one container on the tightest devices, if it fits.
    pub(crate) fn pack(&mut self, part: &Part) -> Option<DeviceList> {
        let devices = self.holds(part).then(|| self.pick(part, Strategy::Pack))?;
        self.take(part, &devices);
        Some(devices)
    }

    pub(crate) fn indices(&self) -> impl Iterator<Item = u16> + Clone + use<> {
        (0..u16::MAX).take(self.devices.len())
    }

    fn need(&self, part: &Part) -> Need {
        match shares(part) {
            need if part.devices() == 1 || self.layout.groups().is_empty() => need,
            need if part.is_in_one_group() => need.in_one_group(),
            need => need.prefer_one_group(),
        }
    }

    #[inline]
    fn choose(&self, need: Need, strategy: Strategy, free: impl Fn(u16) -> u16) -> DeviceList {
        let vacancies =
            (0..self.devices.len()).map(|index| self.vacancy(index, SLOTS_PER_DEVICE, &free));
        // A search looks at each device several times.
        let vacancies: &[_] = &vacancies.collect::<SmallVec<[_; 8]>>();
        indices(need.choose(vacancies.len(), |index| vacancies[index], strategy))
    }

    #[inline]
    fn vacancy(&self, index: usize, slots: u16, free: impl Fn(u16) -> u16) -> Vacancy {
        let index = index.try_into().unwrap_or(u16::MAX);
        Vacancy::new(slots.into(), free(index).into()).in_group(self.layout.group(index))
    }

    /// Whether taking `devices` leaves room for fewer of the part's other containers than the emptiest would, as when
    /// two of three cards are filled by containers that each need half of two.
    fn strands_shares(&self, part: &Part, devices: &[u16]) -> bool {
        if part.most_on_a_node() == 1 || part.slots() > SLOTS_PER_DEVICE / 2 {
            return false;
        }
        let mut after = self.clone();
        after.take(part, devices);
        after.count(part) + 1 < self.count(part)
    }
}

fn shares(part: &Part) -> Need {
    Need::shares(part.devices() as usize, part.slots().into())
}

fn indices(chosen: Option<impl Iterator<Item = (usize, u64)>>) -> DeviceList {
    chosen.into_iter().flatten().filter_map(|(index, _)| index.try_into().ok()).collect()
}

/// How many sets of `size` distinct devices there are, if each device can be in so many.
fn sets(shares: &(impl Iterator<Item = u32> + Clone), size: u32) -> u32 {
    let mut sets = shares.clone().sum::<u32>() / size;
    loop {
        // No device is in more sets than there are.
        let fewer = shares.clone().map(|shares| shares.min(sets)).sum::<u32>() / size;
        if fewer >= sets {
            return sets;
        }
        sets = fewer;
    }
}
