//! Choosing devices for a need.

use smallvec::{Array, SmallVec};

use crate::need::Shape;
use crate::stock::Slots;
use crate::{AddressAllocator, Need, Strategy};

/// A device's index and the slots taken on it.
pub(crate) type Part = (usize, u64);

impl Shape {
    /// How much is wanted: a number of devices, or of slots for `Anywhere`.
    pub(crate) fn wanted(self) -> u64 {
        match self {
            Self::Whole { count } | Self::Shares { count, .. } => count as u64,
            Self::Anywhere { slots } => slots,
        }
    }

    /// The slots to take from a device of `total` slots with `free` available; 0 if it is no use.
    #[inline]
    fn take(self, total: u64, free: u64) -> u64 {
        match self {
            Self::Whole { .. } if free == total => total,
            Self::Shares { slots, .. } if free >= slots => slots,
            Self::Anywhere { .. } => free,
            _ => 0,
        }
    }

    /// What `taken` slots on one device count towards [`Self::wanted`].
    fn contribution(self, taken: u64) -> u64 {
        if matches!(self, Self::Anywhere { .. }) { taken } else { taken.min(1) }
    }
}

/// Lets a search use every device.
pub(crate) fn any_device(_: usize) -> bool {
    true
}

impl AddressAllocator {
    /// The most of `need` that could be met if each device had `free` of its slots to give.
    /// `allowed` takes a device's index, and must answer alike for all of a group.
    pub(crate) fn supply(
        &self,
        need: Need,
        free: impl Fn(&Slots) -> u64 + Copy,
        allowed: impl Fn(usize) -> bool + Copy,
    ) -> u64 {
        match need.grouping {
            Some(grouping) if grouping.required => {
                let supply = |group: &[usize]| self.supply_of(group.iter().copied(), need, free);
                let groups = self.catalog.groups(grouping.group).filter(|group| allowed(group[0]));
                groups.map(supply).max().unwrap_or(0)
            }
            _ => self.supply_of((0..self.len()).filter(|&index| allowed(index)), need, free),
        }
    }

    fn supply_of(
        &self,
        devices: impl Iterator<Item = usize>,
        Need { shape, .. }: Need,
        free: impl Fn(&Slots) -> u64,
    ) -> u64 {
        let devices = devices.map(|index| &self.stock[index]);
        devices.map(|slots| shape.contribution(shape.take(slots.total, free(slots)))).sum()
    }

    /// The best single device for a need that one device meets: the usual case, with no buffer.
    #[inline]
    pub(crate) fn search_one(&self, shape: Shape, strategy: Strategy) -> Option<Part> {
        let mut suitable = self.suitable(self.stock.open(), shape);
        match strategy {
            Strategy::First => suitable.next(),
            _ => suitable.min_by_key(|&(index, _)| strategy.rank(self.stock[index].free)),
        }
    }

    /// Fills the empty `parts`, lowest index first, and returns whether they meet `need`.
    /// `allowed` is as for [`Self::supply`].
    pub(crate) fn search(
        &self,
        need: Need,
        strategy: Strategy,
        allowed: impl Fn(usize) -> bool + Copy,
        parts: &mut SmallVec<impl Array<Item = Part>>,
    ) -> bool {
        if need.is_empty() {
            return false;
        }
        if let Some(grouping) = need.grouping {
            let free =
                |group: &[usize]| group.iter().map(|&index| self.stock[index].available()).sum();
            let has_room = |group: &&[usize]| {
                allowed(group[0])
                    && self.supply_of(group.iter().copied(), need, Slots::available)
                        >= need.shape.wanted()
            };
            let groups = self.catalog.groups(grouping.group).filter(has_room);
            if let Some(group) = groups.min_by_key(|group| strategy.rank(free(group))) {
                return self.search_among(group.iter().copied(), need.shape, strategy, parts);
            } else if grouping.required {
                return false;
            }
        }
        self.search_among(
            self.stock.open().filter(move |&index| allowed(index)),
            need.shape,
            strategy,
            parts,
        )
    }

    #[inline]
    fn suitable(
        &self,
        devices: impl Iterator<Item = usize> + Clone,
        shape: Shape,
    ) -> impl Iterator<Item = Part> + Clone {
        devices.filter_map(move |index| {
            let slots = &self.stock[index];
            let taken = shape.take(slots.total, slots.available());
            (taken > 0).then_some((index, taken))
        })
    }

    fn search_among(
        &self,
        devices: impl Iterator<Item = usize> + Clone,
        shape: Shape,
        strategy: Strategy,
        parts: &mut SmallVec<impl Array<Item = Part>>,
    ) -> bool {
        let (suitable, wanted) = (self.suitable(devices, shape), shape.wanted());
        if let (Shape::Anywhere { .. }, Strategy::Spread) = (shape, strategy) {
            return level(&suitable, wanted, parts);
        }

        // `parts` holds the best so far, best first, and never more of them than are needed.
        let rank = |&(index, _): &Part| strategy.rank(self.stock[index].free);
        let mut found = 0;
        for part in suitable {
            if found >= wanted && parts.last().is_some_and(|worst| rank(worst) <= rank(&part)) {
                continue;
            }
            // Room is made first, so that a full inline buffer does not spill.
            let position = parts.partition_point(|kept| rank(kept) <= rank(&part));
            found += shape.contribution(part.1);
            while let Some(&(_, taken)) = parts[position..].last()
                && found - shape.contribution(taken) >= wanted
            {
                found -= shape.contribution(taken);
                parts.pop();
            }
            parts.insert(position, part);
            if strategy == Strategy::First && found >= wanted {
                break;
            }
        }
        let (Some(excess), Some((_, taken))) = (found.checked_sub(wanted), parts.last_mut()) else {
            return false;
        };
        *taken -= excess;
        parts.sort_unstable();
        true
    }
}

/// Takes `wanted` slots as if one at a time, each from the device that then has the most free.
fn level(
    devices: &(impl Iterator<Item = Part> + Clone),
    wanted: u64,
    parts: &mut SmallVec<impl Array<Item = Part>>,
) -> bool {
    let above = |level: u64| devices.clone().map(|(_, free)| free.saturating_sub(level)).sum();
    if wanted > above(0) {
        return false;
    }
    // Invariant: at least `wanted` slots lie above `low`, and fewer lie above `high`.
    let (mut low, mut high) = (0, devices.clone().map(|(_, free)| free).max().unwrap_or(0));
    while high - low > 1 {
        let middle = low.midpoint(high);
        if wanted <= above(middle) { low = middle } else { high = middle }
    }
    let mut remainder: u64 = wanted - above(high);
    for (index, free) in devices.clone().filter(|&(_, free)| free >= high) {
        let extra = remainder.min(1);
        remainder -= extra;
        let taken = free - high + extra;
        if taken > 0 {
            parts.push((index, taken));
        }
    }
    true
}
