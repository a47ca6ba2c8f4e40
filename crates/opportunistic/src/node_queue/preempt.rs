//! Making room for guaranteed containers.

use std::ops::Deref;
use std::slice;

use resource_types::Resource;
use smallvec::SmallVec;

use super::{AdmitError, ContainerState, EvictError, NodeQueue, PreviewError};
use crate::Class::{Guaranteed, Opportunistic};
use crate::ContainerId;

/// Opportunistic containers that must stop, newest first. Reads as a slice.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Victims(SmallVec<[ContainerId; 4]>);

impl Deref for Victims {
    type Target = [ContainerId];

    fn deref(&self) -> &[ContainerId] {
        &self.0
    }
}

impl<'a> IntoIterator for &'a Victims {
    type Item = &'a ContainerId;
    type IntoIter = slice::Iter<'a, ContainerId>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl NodeQueue {
    /// Says which containers must stop for a new guaranteed one of `size`, and changes nothing.
    ///
    /// Room is counted as it will be once the evicted have gone and the waiting guaranteed
    /// containers have started. Victims are taken newest first until `size` has room and `fits`
    /// accepts them; then each that is not needed after all is spared, oldest first. `fits` is the
    /// caller's further test, given the victims so far. It is called O(v) times, for the v
    /// containers looked at, and only when the amounts fit.
    ///
    /// # Errors
    ///
    /// Says why not even evicting every opportunistic container would do.
    pub fn preview(
        &self,
        size: &Resource,
        fits: impl FnMut(&[ContainerId]) -> bool,
    ) -> Result<Victims, PreviewError> {
        size.check_fit(&self.capacity).map_err(|shortfall| PreviewError::TooLarge { shortfall })?;
        let room = self.unpromised();
        size.check_fit(&room).map_err(|shortfall| PreviewError::Guaranteed { shortfall })?;
        self.victims(size, &room, fits).ok_or(PreviewError::FitTest)
    }

    /// Tells a running opportunistic container to stop. It keeps its resources until it is
    /// [released](Self::release).
    ///
    /// # Errors
    ///
    /// Fails if it is unknown or in any other state.
    pub fn evict(&mut self, id: ContainerId) -> Result<(), EvictError> {
        let (slot, resident) = self.look_up(id)?;
        if resident.state != ContainerState::Running(Opportunistic) {
            return Err(EvictError::NotEvictable { id, state: resident.state });
        }
        self.change(slot, ContainerState::Evicted);
        Ok(())
    }

    /// [Admits](Self::admit) a guaranteed container, and evicts and returns the victims of its
    /// [`preview`](Self::preview).
    ///
    /// If no eviction would make it fit, it waits and there are no victims; call
    /// [`make_room`](Self::make_room) when something has ended.
    ///
    /// # Errors
    ///
    /// As for [`admit`](Self::admit).
    pub fn preempt(
        &mut self,
        id: ContainerId,
        size: Resource,
        fits: impl FnMut(&[ContainerId]) -> bool,
    ) -> Result<Victims, AdmitError> {
        self.check_arrival(id, &size, Guaranteed)?;
        let victims = self.preview(&size, fits).unwrap_or_default();
        self.evict_all(&victims);
        self.insert(id, size, ContainerState::Waiting(Guaranteed));
        Ok(victims)
    }

    /// Evicts for guaranteed containers that already wait, and returns the victims.
    ///
    /// Serves them oldest first, each after the rules of [`preview`](Self::preview), and passes
    /// over those that no eviction helps. `fits` is given the waiting container and all the victims
    /// of this call so far. Costs one preview for each waiting guaranteed container.
    pub fn make_room(
        &mut self,
        mut fits: impl FnMut(ContainerId, &[ContainerId]) -> bool,
    ) -> Victims {
        let waiting = self.containers_in(ContainerState::Waiting(Guaranteed));
        let waiting: SmallVec<[_; 4]> = waiting.map(|next| (next.id, next.size.clone())).collect();
        let mut room = &self.capacity - &(self.guaranteed() - self.waiting());
        let mut all = Victims::default();
        for (id, size) in waiting {
            let Ok(rest) = room.checked_sub(&size) else { continue };
            let earlier = all.len();
            let victims = self.victims(&size, &room, |victims| {
                all.0.extend_from_slice(victims);
                let accepted = fits(id, &all);
                all.0.truncate(earlier);
                accepted
            });
            if let Some(victims) = victims {
                self.evict_all(&victims);
                all.0.extend_from_slice(&victims);
                room = rest;
            }
        }
        all
    }

    /// The victims that let `size` into `room`, which it shares with the opportunistic containers.
    fn victims(
        &self,
        size: &Resource,
        room: &Resource,
        mut fits: impl FnMut(&[ContainerId]) -> bool,
    ) -> Option<Victims> {
        let mut enough = |staying: &Resource, victims: &[ContainerId]| {
            size.fits_in(&room.saturating_sub(staying)) && fits(victims)
        };
        let mut candidates = self.roster.newest_first(ContainerState::Running(Opportunistic));
        let mut staying = self.borrowed().clone();
        let mut victims = SmallVec::new();
        let mut sizes = SmallVec::<[_; 4]>::new();
        while !enough(&staying, &victims) {
            let (_, victim) = candidates.next()?;
            staying -= &victim.size;
            victims.push(victim.id);
            sizes.push(&victim.size);
        }

        // The last one taken is needed, since the others together were too few.
        for (position, &victim_size) in sizes.iter().enumerate().rev().skip(1) {
            let spared = victims.remove(position);
            let with_it = &staying + victim_size;
            if enough(&with_it, &victims) {
                staying = with_it;
            } else {
                victims.insert(position, spared);
            }
        }
        Some(Victims(victims))
    }

    fn evict_all(&mut self, victims: &Victims) {
        for &id in victims {
            if let Some((slot, _)) = self.roster.find(id) {
                self.change(slot, ContainerState::Evicted);
            }
        }
    }
}
