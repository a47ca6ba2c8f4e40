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
    pub(crate) fn take(self, total: u64, free: u64) -> u64 {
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
    /// `allowed` takes a device's index.
    pub(crate) fn supply(
        &self,
        need: Need,
        free: impl Fn(&Slots) -> u64 + Copy,
        allowed: impl Fn(usize) -> bool + Copy,
    ) -> u64 {
        match need.grouping {
            Some(grouping) if grouping.required => {
                let supply = |group: &[usize]| {
                    self.supply_of(
                        group.iter().copied().filter(|&index| allowed(index)),
                        need,
                        free,
                    )
                };
                self.catalog.groups(grouping.group).map(supply).max().unwrap_or(0)
            }
            _ => self.supply_of((0..self.len()).filter(|&index| allowed(index)), need, free),
        }
    }

    /// The most slots that any allowed device could give, of those that have some but too few for a share.
    pub(crate) fn nearest(
        &self,
        need: Need,
        free: impl Fn(&Slots) -> u64,
        allowed: impl Fn(usize) -> bool,
    ) -> Option<u64> {
        let Shape::Shares { slots: wanted, .. } = need.shape else { return None };
        let may_use = |&index: &usize| allowed(index) && need.allows(self.catalog.group(index));
        let offers = (0..self.len()).filter(may_use).map(|index| free(&self.stock[index]));
        offers.filter(|offer| (1..wanted).contains(offer)).max()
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
    pub(crate) fn search_one(&self, need: Need, strategy: Strategy) -> Option<Part> {
        let search = Search { need, strategy, slots: self.slots() };
        let mut suitable = search.suitable(self.stock.open());
        match strategy {
            Strategy::First => suitable.next(),
            _ => suitable.min_by_key(|&(index, _)| search.rank(index)),
        }
    }

    /// Fills the empty `parts`, lowest index first, and returns whether they meet `need`.
    /// `allowed` takes a device's index, and must answer alike for all of a group.
    pub(crate) fn search(
        &self,
        need: Need,
        strategy: Strategy,
        allowed: impl Fn(usize) -> bool + Copy,
        parts: &mut SmallVec<impl Array<Item = Part>>,
    ) -> bool {
        let groups = self.catalog.groups(need.grouping.and_then(|grouping| grouping.group));
        Search { need, strategy, slots: self.slots() }.run(
            self.stock.open().filter(move |&index| allowed(index)),
            groups.filter(|group| allowed(group[0])),
            parts,
        )
    }

    #[inline]
    fn slots(&self) -> impl Fn(usize) -> (u64, u64) + Copy {
        |index| (self.stock[index].total, self.stock[index].available())
    }
}

/// The one way to choose devices, whoever keeps the books.
#[derive(Clone, Copy)]
pub(crate) struct Search<S> {
    pub(crate) need: Need,
    pub(crate) strategy: Strategy,
    /// A device's size and how much of it can be taken, by its index.
    pub(crate) slots: S,
}

impl<S: Fn(usize) -> (u64, u64) + Copy> Search<S> {
    /// Fills the empty `parts` from one of `groups` or else from `devices`, as the need allows.
    pub(crate) fn run<'a>(
        self,
        devices: impl Iterator<Item = usize> + Clone,
        groups: impl Iterator<Item = &'a [usize]>,
        parts: &mut SmallVec<impl Array<Item = Part>>,
    ) -> bool {
        let Need { shape, grouping } = self.need;
        if self.need.is_empty() {
            return false;
        }
        if let Some(grouping) = grouping {
            let free = |group: &[usize]| {
                group.iter().map(|&index| (self.slots)(index).1).fold(0, u64::saturating_add)
            };
            let has_room = |group: &&[usize]| {
                let suitable = self.suitable(group.iter().copied());
                suitable.map(|(_, taken)| shape.contribution(taken)).fold(0, u64::saturating_add)
                    >= shape.wanted()
            };
            let best = groups.filter(has_room).min_by_key(|group| self.strategy.rank(free(group)));
            if let Some(group) = best {
                return self.among(group.iter().copied(), parts);
            } else if grouping.required {
                return false;
            }
        }
        self.among(devices, parts)
    }

    #[inline]
    fn rank(self, index: usize) -> u64 {
        self.strategy.rank((self.slots)(index).1)
    }

    #[inline]
    fn suitable(
        self,
        devices: impl Iterator<Item = usize> + Clone,
    ) -> impl Iterator<Item = Part> + Clone {
        devices.filter_map(move |index| {
            let (total, free) = (self.slots)(index);
            let taken = self.need.shape.take(total, free);
            (taken > 0).then_some((index, taken))
        })
    }

    fn among(
        self,
        devices: impl Iterator<Item = usize> + Clone,
        parts: &mut SmallVec<impl Array<Item = Part>>,
    ) -> bool {
        let (shape, suitable) = (self.need.shape, self.suitable(devices));
        if let (Shape::Anywhere { slots }, Strategy::Spread) = (shape, self.strategy) {
            return level(&suitable, slots, parts);
        }

        // `parts` holds the best so far, best first, and never more of them than are needed.
        let rank = |&(index, _): &Part| self.rank(index);
        let contribution = |taken| u128::from(shape.contribution(taken));
        let (wanted, mut found) = (u128::from(shape.wanted()), 0);
        for part in suitable {
            if found >= wanted && parts.last().is_some_and(|worst| rank(worst) <= rank(&part)) {
                continue;
            }
            // Room is made first, so that a full inline buffer does not spill.
            let position = parts.partition_point(|kept| rank(kept) <= rank(&part));
            found += contribution(part.1);
            while let Some(&(_, taken)) = parts[position..].last()
                && found - contribution(taken) >= wanted
            {
                found -= contribution(taken);
                parts.pop();
            }
            parts.insert(position, part);
            if self.strategy == Strategy::First && found >= wanted {
                break;
            }
        }
        let excess = found.checked_sub(wanted).and_then(|excess| u64::try_from(excess).ok());
        let (Some(excess), Some((_, taken))) = (excess, parts.last_mut()) else { return false };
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
    let above = |level: u64| {
        devices.clone().map(|(_, free)| free.saturating_sub(level)).fold(0, u64::saturating_add)
    };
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
