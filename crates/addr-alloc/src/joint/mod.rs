//! One request across several allocators, such as cores and a GPU on one socket, or a card's memory
//! and its compute.

mod error;
mod groups;
mod same_devices;

use std::ptr;

pub use self::error::JointError;
use self::groups::{Groups, Needs, PerNeed, within};
use crate::{AddressAllocator, Choice, GroupId, LeaseId, Need, Strategy};

/// How close together the devices of a request across several allocators must be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Alignment {
    /// They are all in one group, or the request is refused. A device in no group does not qualify.
    Required,
    /// They are all in one group if any has room. Otherwise they span several, but none that they
    /// could do without.
    Preferred,
    /// Every need is met on the same devices. Use it for devices that have several capacities: keep an
    /// allocator for each capacity, in which a device has the same address.
    ///
    /// All needs name the same number of devices. The strategy goes by the first allocator's free slots,
    /// and a rule for groups, which any need may have, by its groups. A device that one of the allocators
    /// lacks or has disabled is not used. Takes O(m n) for m needs, and then one
    /// [`find`](AddressAllocator::find).
    ///
    /// ```
    /// use addr_alloc::{AddressAllocator, Alignment, Need, Strategy, allocate_together};
    ///
    /// let mut memory = AddressAllocator::new("GiB", ["0", "1", "2", "3"], 80)?;
    /// let mut compute = AddressAllocator::new("percent", ["0", "1", "2", "3"], 100)?;
    /// memory.claim_exact([(0, 70)])?;
    /// compute.claim_exact([(1, 90)])?;
    ///
    /// let needs = [(&mut memory, Need::shares(2, 20)), (&mut compute, Need::shares(2, 30))];
    /// let server = allocate_together(needs, Alignment::SameDevices, Strategy::Pack)?;
    /// assert!(memory.lease(server.answers()[0]).unwrap().addresses().eq(["2", "3"]));
    /// assert!(compute.lease(server.answers()[1]).unwrap().addresses().eq(["2", "3"]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    SameDevices,
}

/// The answer to a request across several allocators: a [`Choice`] or a [`LeaseId`] for each need,
/// and where the devices lie.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Joint<T> {
    answers: PerNeed<T>,
    groups: Groups,
}

impl<T> Joint<T> {
    /// One for each need, in the order asked.
    pub fn answers(&self) -> &[T] {
        &self.answers
    }

    /// The group that has all the devices. `None` if they span groups, or one of them is in none.
    pub fn group(&self) -> Option<GroupId> {
        match self.groups[..] {
            [only] => only,
            _ => None,
        }
    }

    /// The groups that have any of the devices, lowest first.
    pub fn groups(&self) -> impl Iterator<Item = GroupId> + Clone {
        self.groups.iter().flatten().copied()
    }
}

/// Says where [`allocate_together`] would put each need, and changes nothing.
///
/// # Errors
///
/// As for [`allocate_together`]. Also refuses an allocator that is given twice.
#[expect(clippy::missing_panics_doc, reason = "the groups are chosen for having room")]
pub fn find_together<'a>(
    needs: impl IntoIterator<Item = (&'a AddressAllocator, Need)>,
    alignment: Alignment,
    strategy: Strategy,
) -> Result<Joint<Choice>, JointError> {
    let needs: PerNeed<_> = needs.into_iter().collect();
    check(&needs)?;
    let all = Needs(&needs);
    let groups = match alignment {
        Alignment::Required => all.one_group(strategy).ok_or_else(|| all.one_group_refusal())?,
        Alignment::Preferred => {
            all.one_group(strategy).map_or_else(|| all.few_groups(strategy), Ok)?
        }
        Alignment::SameDevices => {
            let (answers, groups) = all.on_same_devices(strategy)?;
            return Ok(Joint { answers, groups });
        }
    };
    let choose = |&(allocator, need): &(&AddressAllocator, Need)| {
        allocator.choose(need, strategy, within(allocator, &groups)).expect("the groups have room")
    };
    Ok(Joint { answers: needs.iter().map(choose).collect(), groups })
}

/// Leases a need from each allocator, or nothing from any. A [`GroupId`] means the same group in
/// all of them. Each lease is released through its own allocator.
///
/// Of the groups with room, it takes the one that most needs [prefer](Need::prefer_group). Then
/// `strategy` decides, by the slots free in the first allocator and on a tie in the next, so list
/// the scarcest first. A group that a need itself requires always binds it; its own preference
/// gives way to `alignment`. [`Alignment::SameDevices`] has rules of its own.
///
/// Takes O(n g log g) for n devices in g groups, and then a [`find`](AddressAllocator::find) for
/// each need. Up to four needs of eight devices each, among 15 groups, do not allocate.
///
/// # Errors
///
/// Says whether the needs cannot be met together now or never can, or that one is empty, or that
/// there are none, or that needs on the same devices disagree.
///
/// # Examples
///
/// ```
/// use addr_alloc::{AddressAllocator, Alignment, DeviceSpec, GroupId, Need, Strategy, allocate_together};
///
/// // Two sockets, each with a GPU and six cores.
/// let on_sockets = |name, each: u32| {
///     let device = |n: u32| DeviceSpec::new(n.to_string(), 1).in_group(GroupId::new(n / each));
///     AddressAllocator::from_devices(name, (0..2 * each).map(device))
/// };
/// let (mut gpus, mut cores) = (on_sockets("gpu", 1)?, on_sockets("core", 6)?);
/// cores.acquire(&["0", "1", "2"])?;
///
/// let mut job = |count, alignment| {
///     let needs = [(&mut gpus, Need::whole(1)), (&mut cores, Need::whole(count))];
///     allocate_together(needs, alignment, Strategy::First)
/// };
/// assert_eq!(job(4, Alignment::Required)?.group(), Some(GroupId::new(1)));
///
/// // The other GPU has three cores beside it.
/// assert!(job(4, Alignment::Required).is_err());
/// let spanning = job(4, Alignment::Preferred)?;
/// assert_eq!((spanning.group(), spanning.groups().count()), (None, 2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[expect(clippy::missing_panics_doc, reason = "nothing changes between finding and claiming")]
pub fn allocate_together<'a>(
    needs: impl IntoIterator<Item = (&'a mut AddressAllocator, Need)>,
    alignment: Alignment,
    strategy: Strategy,
) -> Result<Joint<LeaseId>, JointError> {
    let mut needs: PerNeed<_> = needs.into_iter().collect();
    let shared = needs.iter().map(|(allocator, need)| (&**allocator, *need));
    let Joint { answers, groups } = find_together(shared, alignment, strategy)?;
    let leases = needs.iter_mut().zip(&answers).map(|((allocator, _), choice)| {
        allocator.claim(choice).expect("the allocator has not changed since the choice")
    });
    Ok(Joint { answers: leases.collect(), groups })
}

fn check(needs: &[(&AddressAllocator, Need)]) -> Result<(), JointError> {
    for (position, &(allocator, need)) in needs.iter().enumerate() {
        let resource = || allocator.catalog.name.clone();
        if need.is_empty() {
            return Err(JointError::Empty { resource: resource(), need });
        } else if needs[..position].iter().any(|&(earlier, _)| ptr::eq(earlier, allocator)) {
            return Err(JointError::Duplicate { resource: resource() });
        }
    }
    if needs.is_empty() { Err(JointError::NoNeeds) } else { Ok(()) }
}
