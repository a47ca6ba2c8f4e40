//! Choosing among devices whose books the caller keeps.

use smallvec::SmallVec;

use crate::search::{Part, Search};
use crate::{GroupId, Need, Strategy};

/// What one device offers to [`Need::choose`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Vacancy {
    slots: u64,
    free: u64,
    group: Option<GroupId>,
}

impl Vacancy {
    /// A device in no group, of whose `slots` so many are `free`; more than all counts as all.
    pub const fn new(slots: u64, free: u64) -> Self {
        Self { slots, free: if free < slots { free } else { slots }, group: None }
    }

    /// Puts the device in `group`.
    #[must_use]
    pub const fn in_group(self, group: GroupId) -> Self {
        Self { group: Some(group), ..self }
    }
}

impl Need {
    /// Chooses as [`AddressAllocator::find`](crate::AddressAllocator::find) does, among so many `devices` that
    /// `vacancy` describes by index. Use it on a state that no allocator holds, such as a future one, or to leave
    /// devices out by showing them as full.
    ///
    /// Gives each chosen device's index and the slots to take on it, lowest index first; `None` if the need is empty
    /// or cannot be met. Takes O(n k + n log n) to choose k of n devices, and does not allocate for up to eight.
    ///
    /// ```
    /// use addr_alloc::{Need, Strategy, Vacancy};
    ///
    /// let cards = [("t4", 1000), ("a100", 400), ("a100", 1000)];
    /// let a100 = |index: usize| Vacancy::new(1000, if cards[index].0 == "a100" { cards[index].1 } else { 0 });
    /// let chosen = Need::whole(1).choose(cards.len(), a100, Strategy::Pack);
    /// assert_eq!(chosen.map(Vec::from_iter), Some(vec![(2, 1000)]));
    /// ```
    #[inline]
    pub fn choose<V: Fn(usize) -> Vacancy>(
        self,
        devices: usize,
        vacancy: V,
        strategy: Strategy,
    ) -> Option<impl ExactSizeIterator<Item = (usize, u64)> + use<V>> {
        let (group, mut grouped) = (|index| vacancy(index).group, SmallVec::<[usize; 16]>::new());
        if let Some(grouping) = self.grouping {
            let is_wanted = |own: GroupId| grouping.group.is_none_or(|only| only == own);
            grouped.extend((0..devices).filter(|&index| group(index).is_some_and(is_wanted)));
            grouped.sort_unstable_by_key(|&index| (group(index), index));
        }
        let slots = |index| {
            let Vacancy { slots, free, .. } = vacancy(index);
            (slots, free)
        };
        let groups = grouped.chunk_by(|&a, &b| group(a) == group(b));
        let mut parts = SmallVec::<[Part; 8]>::new();
        let is_met = Search { need: self, strategy, slots }.run(0..devices, groups, &mut parts);
        is_met.then(|| parts.into_iter())
    }
}
