//! What a job wants of the devices, and how to choose among them.

use std::fmt;

use crate::GroupId;

/// How many slots are wanted, and how they may lie. The allocator chooses the devices.
///
/// ```
/// use addr_alloc::{AddressAllocator, Need};
///
/// let gpus = AddressAllocator::new("GiB", ["0", "1"], 80)?;
/// assert!(gpus.fits(Need::shares(2, 45)) && gpus.fits(Need::anywhere(90)));
/// assert!(!gpus.fits(Need::share(90)));
/// # Ok::<(), addr_alloc::AddError>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Need {
    pub(crate) shape: Shape,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(crate) grouping: Option<Grouping>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case", deny_unknown_fields))]
pub(crate) enum Shape {
    Whole { count: usize },
    Shares { count: usize, slots: u64 },
    Anywhere { slots: u64 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub(crate) struct Grouping {
    /// Any one group will do if this is `None`.
    pub(crate) group: Option<GroupId>,
    pub(crate) required: bool,
}

impl Need {
    /// `count` idle devices, each with all its slots.
    pub const fn whole(count: usize) -> Self {
        Self { shape: Shape::Whole { count }, grouping: None }
    }

    /// `slots` on one device.
    pub const fn share(slots: u64) -> Self {
        Self::shares(1, slots)
    }

    /// `slots` on each of `count` distinct devices.
    pub const fn shares(count: usize, slots: u64) -> Self {
        Self { shape: Shape::Shares { count, slots }, grouping: None }
    }

    /// `slots` in all, on any number of devices.
    pub const fn anywhere(slots: u64) -> Self {
        Self { shape: Shape::Anywhere { slots }, grouping: None }
    }

    /// Requires all the devices to be in the same group, whichever it is.
    /// A device in no group does not qualify.
    #[must_use]
    pub const fn in_one_group(self) -> Self {
        self.grouped(None, true)
    }

    /// Keeps to one group if any has room, and otherwise ignores groups.
    #[must_use]
    pub const fn prefer_one_group(self) -> Self {
        self.grouped(None, false)
    }

    /// Requires all the devices to be in `group`.
    #[must_use]
    pub const fn in_group(self, group: GroupId) -> Self {
        self.grouped(Some(group), true)
    }

    /// Keeps to `group` if it has room, and otherwise ignores groups.
    #[must_use]
    pub const fn prefer_group(self, group: GroupId) -> Self {
        self.grouped(Some(group), false)
    }

    const fn grouped(self, group: Option<GroupId>, required: bool) -> Self {
        Self { grouping: Some(Grouping { group, required }), ..self }
    }

    /// Whether a device in `group` could serve.
    pub(crate) fn allows(self, group: Option<GroupId>) -> bool {
        match self.grouping {
            Some(Grouping { group: None, required: true }) => group.is_some(),
            Some(Grouping { group: only, required: true }) => group == only,
            _ => true,
        }
    }

    /// The number of devices wanted; `None` for [`anywhere`](Self::anywhere).
    pub const fn count(self) -> Option<usize> {
        match self.shape {
            Shape::Whole { count } | Shape::Shares { count, .. } => Some(count),
            Shape::Anywhere { .. } => None,
        }
    }

    /// The slots wanted on each device, or in all for [`anywhere`](Self::anywhere);
    /// `None` for [`whole`](Self::whole) devices.
    pub const fn slots(self) -> Option<u64> {
        match self.shape {
            Shape::Whole { .. } => None,
            Shape::Shares { slots, .. } | Shape::Anywhere { slots } => Some(slots),
        }
    }

    /// Whether it asks for no slots at all.
    pub const fn is_empty(self) -> bool {
        matches!(self.count(), Some(0)) || matches!(self.slots(), Some(0))
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |one: bool| if one { "" } else { "s" };
        match self.shape {
            Shape::Whole { count } => write!(f, "{count} whole device{}", plural(count == 1)),
            Shape::Shares { count, slots } => {
                let (devices, each) = (plural(count == 1), plural(slots == 1));
                write!(f, "{count} device{devices} with {slots} slot{each}")
            }
            Shape::Anywhere { slots } => write!(f, "{slots} slot{}", plural(slots == 1)),
        }?;
        match self.grouping {
            Some(Grouping { group: Some(group), required: true }) => write!(f, " in group {group}"),
            Some(Grouping { group: None, required: true }) => f.write_str(" in one group"),
            _ => Ok(()),
        }
    }
}

/// Which of the suitable devices, and groups, to take. Ties go to the lowest index or group.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Strategy {
    /// The first, in the order given.
    #[default]
    First,
    /// Those with the fewest slots free, which keeps whole devices for later.
    Pack,
    /// Those with the most slots free, which evens out the load.
    Spread,
}

impl Strategy {
    /// Ranks a device or group by its free slots; lower is better.
    #[inline]
    pub(crate) fn rank(self, free: u64) -> u64 {
        match self {
            Self::First => 0,
            Self::Pack => free,
            Self::Spread => u64::MAX - free,
        }
    }
}
