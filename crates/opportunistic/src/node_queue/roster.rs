//! A node's containers, in one first-in, first-out list for each state.

use std::hash::BuildHasher;
use std::{fmt, iter, mem};

use hashbrown::{DefaultHashBuilder, HashTable};
use resource_types::Resource;

use crate::{Class, ContainerId};

/// Where a container stands on its node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum ContainerState {
    /// Not started; it holds nothing yet.
    Waiting(Class),
    /// Started.
    Running(Class),
    /// Told to stop. It holds its resources until it is released.
    Evicted,
}

impl ContainerState {
    pub(super) const ALL: [Self; 5] = [
        Self::Running(Class::Guaranteed),
        Self::Running(Class::Opportunistic),
        Self::Evicted,
        Self::Waiting(Class::Guaranteed),
        Self::Waiting(Class::Opportunistic),
    ];

    fn list(self) -> usize {
        match self {
            Self::Running(class) => class as usize,
            Self::Waiting(class) => 2 + class as usize,
            Self::Evicted => 4,
        }
    }
}

impl fmt::Display for ContainerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Waiting(Class::Guaranteed) => "guaranteed and waiting",
            Self::Waiting(Class::Opportunistic) => "queued",
            Self::Running(Class::Guaranteed) => "guaranteed and running",
            Self::Running(Class::Opportunistic) => "opportunistic and running",
            Self::Evicted => "evicted",
        })
    }
}

/// A container that a node knows, started or not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resident {
    pub(super) id: ContainerId,
    pub(super) size: Resource,
    pub(super) state: ContainerState,
}

impl Resident {
    /// Its id.
    pub fn id(&self) -> ContainerId {
        self.id
    }

    /// The resources it holds, or waits for.
    pub fn size(&self) -> &Resource {
        &self.size
    }

    /// Where it stands.
    pub fn state(&self) -> ContainerState {
        self.state
    }
}

/// A position in `Roster::entries`.
pub(super) type Slot = usize;

/// No entry has this position, so `get` ends a walk there.
const END: Slot = Slot::MAX;

#[derive(Clone, Copy)]
struct Links {
    older: Slot,
    newer: Slot,
}

#[derive(Clone)]
struct Entry {
    resident: Resident,
    links: Links,
}

/// Linked lists within one `Vec`: any container leaves in O(1), and a busy node stops allocating.
#[derive(Clone)]
pub(super) struct Roster {
    entries: Vec<Entry>,
    /// Each list is a ring through its sentinel here: `newer` is its oldest entry, and `older` its newest.
    ends: [Links; ContainerState::ALL.len()],
    by_id: HashTable<Slot>,
    hasher: DefaultHashBuilder,
}

impl Roster {
    pub(super) fn new() -> Self {
        Self {
            entries: Vec::new(),
            ends: [Links { older: END, newer: END }; ContainerState::ALL.len()],
            by_id: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn find(&self, id: ContainerId) -> Option<(Slot, &Resident)> {
        let is_wanted = |&slot: &Slot| self.entries[slot].resident.id == id;
        let &slot = self.by_id.find(self.hasher.hash_one(id), is_wanted)?;
        Some((slot, &self.entries[slot].resident))
    }

    pub(super) fn oldest_first(
        &self,
        state: ContainerState,
    ) -> impl Iterator<Item = (Slot, &Resident)> {
        self.walk(state, |links| links.newer)
    }

    pub(super) fn newest_first(
        &self,
        state: ContainerState,
    ) -> impl Iterator<Item = (Slot, &Resident)> {
        self.walk(state, |links| links.older)
    }

    fn walk(
        &self,
        state: ContainerState,
        step: impl Fn(Links) -> Slot,
    ) -> impl Iterator<Item = (Slot, &Resident)> {
        let mut next = step(self.ends[state.list()]);
        iter::from_fn(move || {
            let (slot, entry) = (next, self.entries.get(next)?);
            next = step(entry.links);
            Some((slot, &entry.resident))
        })
    }

    /// Adds a container, whose id must be new, as the newest of its state.
    pub(super) fn push(&mut self, resident: Resident) {
        let (slot, hash) = (self.entries.len(), self.hasher.hash_one(resident.id));
        self.entries.push(Entry { resident, links: Links { older: END, newer: END } });
        let rehash = |&slot: &Slot| self.hasher.hash_one(self.entries[slot].resident.id);
        self.by_id.insert_unique(hash, slot, rehash);
        self.link(slot);
    }

    /// Makes a container the newest of `state`, and returns its size and former state.
    pub(super) fn move_to_state(
        &mut self,
        slot: Slot,
        state: ContainerState,
    ) -> (&Resource, ContainerState) {
        self.unlink(slot);
        let before = mem::replace(&mut self.entries[slot].resident.state, state);
        self.link(slot);
        (&self.entries[slot].resident.size, before)
    }

    /// The last entry moves into the gap, so that the entries stay dense.
    pub(super) fn remove(&mut self, slot: Slot) -> Resident {
        self.unlink(slot);
        let Entry { resident, .. } = self.entries.swap_remove(slot);
        if let Ok(entry) = self.by_id.find_entry(self.hasher.hash_one(resident.id), |&s| s == slot)
        {
            entry.remove();
        }
        if let Some(moved) = self.entries.get(slot) {
            let (hash, from) = (self.hasher.hash_one(moved.resident.id), self.entries.len());
            if let Some(position) = self.by_id.find_mut(hash, |&s| s == from) {
                *position = slot;
            }
            self.point_neighbours(slot, slot, slot);
        }
        resident
    }

    fn link(&mut self, slot: Slot) {
        let entry = &mut self.entries[slot];
        entry.links = Links { older: self.ends[entry.resident.state.list()].older, newer: END };
        self.point_neighbours(slot, slot, slot);
    }

    fn unlink(&mut self, slot: Slot) {
        let Links { older, newer } = self.entries[slot].links;
        self.point_neighbours(slot, older, newer);
    }

    /// Points the newer neighbour of `slot` back at `back`, and its older one on to `on`.
    fn point_neighbours(&mut self, slot: Slot, back: Slot, on: Slot) {
        let Entry { ref resident, links } = self.entries[slot];
        let ends = &mut self.ends[resident.state.list()];
        self.entries.get_mut(links.newer).map_or(&mut *ends, |entry| &mut entry.links).older = back;
        self.entries.get_mut(links.older).map_or(ends, |entry| &mut entry.links).newer = on;
    }
}
