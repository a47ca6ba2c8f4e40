//! Choosing the groups in which needs on several allocators are met.

use std::cmp::{Ordering, Reverse};

use smallvec::{SmallVec, smallvec};

use super::error::JointError;
use crate::need::Grouping;
use crate::stock::Slots;
use crate::{AddressAllocator, GroupId, Need, Strategy};

/// One for each need.
pub(super) type PerNeed<T> = SmallVec<[T; 4]>;

/// In order. `None` stands for the devices that are in no group.
pub(super) type Groups = SmallVec<[Option<GroupId>; 16]>;

/// How many of a device's slots count: those available now, or all that it has.
pub(super) type Free = fn(&Slots) -> u64;

pub(super) const NOW: Free = Slots::available;
pub(super) const EVER: Free = |slots| slots.total;

/// At least one need. None is empty, and each has an allocator to itself.
#[derive(Clone, Copy)]
pub(super) struct Needs<'a>(pub(super) &'a [(&'a AddressAllocator, Need)]);

/// Tells by its index whether a device of `allocator` is in one of `groups`.
pub(super) fn within<'a>(
    allocator: &'a AddressAllocator,
    groups: &'a [Option<GroupId>],
) -> impl Fn(usize) -> bool + Copy {
    move |index| groups.binary_search(&allocator.catalog.group(index)).is_ok()
}

impl Needs<'_> {
    /// The best group that has room for all of them.
    pub(super) fn one_group(self, strategy: Strategy) -> Option<Groups> {
        let with_room = self.groups().into_iter().filter(|&group| self.fit_in_one(group, NOW));
        with_room.min_by(|&a, &b| self.compare(a, b, strategy)).map(|best| smallvec![best])
    }

    /// Why there is no such group.
    pub(super) fn one_group_refusal(self) -> JointError {
        let possible = self.groups().into_iter().filter(|&group| self.fit_in_one(group, EVER));
        if let Some(closest) = possible.min_by_key(|&group| Reverse(self.coverage(group, NOW))) {
            return self.not_now(&[closest], closest).expect("no group has room");
        }
        let groups = self.groups().into_iter().flatten().map(Some);
        if let Some(closest) = groups.min_by_key(|&group| Reverse(self.coverage(group, EVER))) {
            return self.never(&[closest], closest).expect("no group is large enough");
        }
        let (allocator, need) = self.0[0];
        let (resource, need) = (allocator.catalog.name.clone(), need.in_one_group());
        JointError::Never {
            resource,
            need,
            group: None,
            capacity: 0,
            nearest: None,
            is_narrowed: false,
        }
    }

    /// Groups that have room between them, none of which could be left out.
    ///
    /// Finding the fewest is a set cover, so this drops them one by one, least useful first.
    pub(super) fn few_groups(self, strategy: Strategy) -> Result<Groups, JointError> {
        let mut kept = self.groups();
        if let Some(not_now) = self.not_now(&kept, None) {
            return Err(self.never(&kept, None).unwrap_or(not_now));
        }
        let usefulness = |group: Option<GroupId>| (group.is_some(), self.coverage(group, NOW));
        let mut worst_first = kept.clone();
        worst_first.sort_unstable_by(|&a, &b| {
            usefulness(a).cmp(&usefulness(b)).then_with(|| self.compare(b, a, strategy))
        });
        for dropped in worst_first {
            let others: Groups = kept.iter().copied().filter(|&group| group != dropped).collect();
            if self.first_short(&others, NOW).is_none() {
                kept = others;
            }
        }
        Ok(kept)
    }

    /// Every group of every allocator, and `None`.
    fn groups(self) -> Groups {
        let mut groups: Groups = smallvec![None];
        for (allocator, _) in self.0 {
            for members in allocator.catalog.groups(None) {
                let group = allocator.catalog.group(members[0]);
                if let Err(position) = groups.binary_search(&group) {
                    groups.insert(position, group);
                }
            }
        }
        groups
    }

    fn fit_in_one(self, group: Option<GroupId>, free: Free) -> bool {
        group.is_some() && self.first_short(&[group], free).is_none()
    }

    /// The position of the first need that `groups` cannot meet, and how much of it they can.
    fn first_short(self, groups: &[Option<GroupId>], free: Free) -> Option<(usize, u64)> {
        self.0.iter().enumerate().find_map(|(position, &(allocator, need))| {
            let supply = allocator.supply(need, free, within(allocator, groups));
            (supply < need.shape.wanted()).then_some((position, supply))
        })
    }

    /// The sum of the fractions of each need that `group` can meet, in fixed point.
    fn coverage(self, group: Option<GroupId>, free: Free) -> u128 {
        let fraction = |&(allocator, need): &(&AddressAllocator, Need)| {
            let wanted = need.shape.wanted();
            let met = allocator.supply(need, free, within(allocator, &[group])).min(wanted);
            (u128::from(met) << 64) / u128::from(wanted)
        };
        self.0.iter().map(fraction).sum()
    }

    /// Puts the better group first. Slots of different allocators cannot be added, so the strategy
    /// looks at one allocator after another.
    fn compare(self, a: Option<GroupId>, b: Option<GroupId>, strategy: Strategy) -> Ordering {
        let named_by = |group: Option<GroupId>| {
            let named = self.0.iter().filter_map(|(_, need)| need.grouping);
            named.filter(|&Grouping { group: own, .. }| own.is_some() && own == group).count()
        };
        let ranks = |group: Option<GroupId>| {
            self.0.iter().map(move |(allocator, _)| {
                let members = allocator.devices().filter(|device| device.group() == group);
                strategy.rank(members.map(|device| device.slots.available()).sum())
            })
        };
        named_by(b).cmp(&named_by(a)).then_with(|| ranks(a).cmp(ranks(b))).then(a.cmp(&b))
    }

    fn not_now(self, groups: &[Option<GroupId>], group: Option<GroupId>) -> Option<JointError> {
        let (position, available) = self.first_short(groups, NOW)?;
        let (allocator, need) = self.0[position];
        let (resource, nearest) = (
            allocator.catalog.name.clone(),
            allocator.nearest(need, NOW, within(allocator, groups)),
        );
        Some(JointError::NotNow { resource, need, group, available, nearest, is_narrowed: false })
    }

    fn never(self, groups: &[Option<GroupId>], group: Option<GroupId>) -> Option<JointError> {
        let (position, capacity) = self.first_short(groups, EVER)?;
        let (allocator, need) = self.0[position];
        let (resource, nearest) = (
            allocator.catalog.name.clone(),
            allocator.nearest(need, EVER, within(allocator, groups)),
        );
        Some(JointError::Never { resource, need, group, capacity, nearest, is_narrowed: false })
    }
}
