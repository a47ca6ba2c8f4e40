//! Choosing devices that have several capacities, with an allocator for each capacity.

use smallvec::SmallVec;

use super::error::JointError;
use super::groups::{EVER, Free, Groups, NOW, Needs, PerNeed};
use crate::search::any_device;
use crate::{AddressAllocator, Choice, Device, Need, Strategy, Vacancy};

/// The first need that is short, and by how much.
struct Shortage {
    position: usize,
    supply: u64,
    nearest: Option<u64>,
    is_narrowed: bool,
}

impl Needs<'_> {
    /// Chooses among the first allocator's devices, leaving out those that some other need cannot use.
    pub(super) fn on_same_devices(
        self,
        strategy: Strategy,
    ) -> Result<(PerNeed<Choice>, Groups), JointError> {
        let (first, need) = (self.0[0].0, self.common_need()?);
        let vacancy = |device: Device<'_>| {
            let is_usable = self.all_suit(self.0.len(), device.address(), NOW);
            let vacancy = Vacancy::new(device.slots(), if is_usable { device.free() } else { 0 });
            device.group().map_or(vacancy, |group| vacancy.in_group(group))
        };
        let vacancies: SmallVec<[Vacancy; 16]> = first.devices().map(vacancy).collect();
        let Some(chosen) = need.choose(first.len(), |index| vacancies[index], strategy) else {
            return Err(self.same_devices_refusal(need));
        };
        let chosen: SmallVec<[usize; 8]> = chosen.map(|(index, _)| index).collect();

        let choice = |&(allocator, need): &(&AddressAllocator, Need)| {
            let part = |&index: &usize| part(allocator, need, first.catalog.address(index), NOW);
            Choice::new(allocator, chosen.iter().filter_map(part))
        };
        let answers: PerNeed<_> = self.0.iter().map(choice).collect();
        let mut groups: Groups = chosen.iter().map(|&index| first.catalog.group(index)).collect();
        groups.sort_unstable();
        groups.dedup();
        Ok((answers, groups))
    }

    /// The first need, with the rule for groups that any of them has.
    fn common_need(self) -> Result<Need, JointError> {
        let grouping = self.0.iter().find_map(|(_, need)| need.grouping);
        let common = Need { grouping, ..self.0[0].1 };
        let agrees = |need: Need| {
            need.count().is_some()
                && need.count() == common.count()
                && need.grouping.is_none_or(|own| Some(own) == grouping)
        };
        match self.0.iter().find(|&&(_, need)| !agrees(need)) {
            Some(&(allocator, need)) => {
                Err(JointError::Unlike { resource: allocator.catalog.name.clone(), need })
            }
            None => Ok(common),
        }
    }

    /// Whether the device at `address` meets each of the first `count` needs.
    fn all_suit(self, count: usize, address: &str, free: Free) -> bool {
        let mut needs = self.0[..count].iter();
        needs.all(|&(allocator, need)| part(allocator, need, address, free).is_some())
    }

    fn same_devices_refusal(self, common: Need) -> JointError {
        let first = self.0[0].0;
        let is_apart = |other: &AddressAllocator| {
            other.devices().all(|device| first.index_of(device.address()).is_none())
        };
        if let Some((other, _)) = self.0[1..].iter().find(|(other, _)| is_apart(other)) {
            let [resource, first] = [*other, first].map(|each| each.catalog.name.clone());
            return JointError::NoCommonAddress { resource, first };
        }
        let never = self.shortage(common, EVER);
        let is_never = never.is_some();
        let Shortage { position, supply, nearest, is_narrowed } =
            never.or_else(|| self.shortage(common, NOW)).expect("too few devices meet every need");
        let (allocator, need) = self.0[position];
        let (resource, need) =
            (allocator.catalog.name.clone(), Need { grouping: common.grouping, ..need });
        if is_never {
            JointError::Never {
                resource,
                need,
                group: None,
                capacity: supply,
                nearest,
                is_narrowed,
            }
        } else {
            JointError::NotNow {
                resource,
                need,
                group: None,
                available: supply,
                nearest,
                is_narrowed,
            }
        }
    }

    /// Takes the needs in turn, until too few devices meet all of those so far.
    fn shortage(self, common: Need, free: Free) -> Option<Shortage> {
        let (first, wanted) = (self.0[0].0, common.shape.wanted());
        self.0.iter().enumerate().find_map(|(position, &(allocator, need))| {
            let suits = |index| self.all_suit(position + 1, first.catalog.address(index), free);
            let supply = first.supply(common, free, suits);
            if supply >= wanted {
                return None;
            }
            // Only the first allocator's groups count, so the others' are left out here.
            let need = Need { grouping: None, ..need };
            let is_left = |index| {
                let address = allocator.catalog.address(index);
                first.index_of(address).is_some_and(|own| common.allows(first.catalog.group(own)))
                    && self.all_suit(position, address, free)
            };
            let is_narrowed = position > 0 && allocator.supply(need, free, any_device) > supply;
            let nearest = allocator.nearest(need, free, is_left);
            Some(Shortage { position, supply, nearest, is_narrowed })
        })
    }
}

/// The index of the device at `address` and the slots that `need` takes there, if it has enough.
fn part(
    allocator: &AddressAllocator,
    need: Need,
    address: &str,
    free: Free,
) -> Option<(usize, u64)> {
    let index = allocator.index_of(address)?;
    let slots = &allocator.stock[index];
    Some((index, need.shape.take(slots.total, free(slots)))).filter(|&(_, taken)| taken > 0)
}
