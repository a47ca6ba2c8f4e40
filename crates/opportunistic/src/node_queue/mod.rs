//! The node's side: what runs, what waits, and what must make way.

mod error;
#[cfg(feature = "tokens")]
mod gate;
mod preempt;
mod roster;

use std::fmt;

use resource_types::{Resource, Time};

pub use self::error::{
    AdmitError, AdoptError, DemoteError, EnqueueError, EvictError, PreviewError, PromoteError,
    UnknownContainer,
};
pub use self::preempt::Victims;
pub use self::roster::{ContainerState, Resident};
use self::roster::{Roster, Slot};
use crate::Class::{Guaranteed, Opportunistic};
use crate::{Class, ContainerId, LoadReport};

/// The containers of one node: those that run, and those that wait for room.
///
/// Nothing starts by itself: after any change, call [`poll_start`](Self::poll_start) until it
/// returns `None`. Calls take O(1) time unless they say otherwise.
///
/// ```
/// use opportunistic::{ContainerId, NodeQueue, Resource};
///
/// let [batch, service] = [1, 2].map(|sequence| ContainerId::new(0, sequence));
/// let mut node = NodeQueue::new(Resource::new(8192, 4), 10);
/// node.enqueue(batch, Resource::new(4096, 3))?;
/// assert_eq!(node.poll_start(|_| true), Some(batch));
///
/// // The service needs the borrowed CPUs, and gets them once the batch job has really stopped.
/// let victims = node.preempt(service, Resource::new(1024, 2), |_| true)?;
/// assert_eq!(*victims, [batch]);
/// assert_eq!(node.poll_start(|_| true), None);
/// node.release(batch)?;
/// assert_eq!(node.poll_start(|_| true), Some(service));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct NodeQueue {
    capacity: Resource,
    queue_limit: usize,
    totals: Totals,
    roster: Roster,
    /// How many containers it has ever accepted.
    arrivals: u64,
    #[cfg(feature = "tokens")]
    gate: Option<Box<gate::Gate>>,
}

/// Sums over the roster.
#[derive(Clone, Default)]
struct Totals {
    free: Resource,
    /// Running and waiting.
    guaranteed: Resource,
    /// Guaranteed only.
    waiting: Resource,
    /// Running opportunistic containers, less the evicted.
    borrowed: Resource,
    queued: usize,
}

impl Totals {
    fn count(&mut self, size: &Resource, state: ContainerState) {
        match state {
            ContainerState::Waiting(Opportunistic) => self.queued += 1,
            ContainerState::Waiting(Guaranteed) => self.waiting += size,
            ContainerState::Running(_) | ContainerState::Evicted => self.free -= size,
        }
        match state {
            ContainerState::Waiting(Guaranteed) | ContainerState::Running(Guaranteed) => {
                self.guaranteed += size;
            }
            ContainerState::Running(Opportunistic) => self.borrowed += size,
            _ => {}
        }
    }

    fn discount(&mut self, size: &Resource, state: ContainerState) {
        match state {
            ContainerState::Waiting(Opportunistic) => self.queued -= 1,
            ContainerState::Waiting(Guaranteed) => self.waiting -= size,
            ContainerState::Running(_) | ContainerState::Evicted => self.free += size,
        }
        match state {
            ContainerState::Waiting(Guaranteed) | ContainerState::Running(Guaranteed) => {
                self.guaranteed -= size;
            }
            ContainerState::Running(Opportunistic) => self.borrowed -= size,
            _ => {}
        }
    }
}

impl NodeQueue {
    /// An idle node on which at most `queue_limit` opportunistic containers may wait.
    /// Does not allocate.
    pub fn new(capacity: Resource, queue_limit: usize) -> Self {
        let totals = Totals { free: capacity.clone(), ..Totals::default() };
        Self {
            capacity,
            queue_limit,
            totals,
            roster: Roster::new(),
            arrivals: 0,
            #[cfg(feature = "tokens")]
            gate: None,
        }
    }

    /// The node's size.
    #[inline]
    pub fn capacity(&self) -> &Resource {
        &self.capacity
    }

    /// The capacity less all that is running, evicted containers included.
    #[inline]
    pub fn free(&self) -> &Resource {
        &self.totals.free
    }

    /// The guaranteed containers, running and waiting. This can exceed the capacity.
    #[inline]
    pub fn guaranteed(&self) -> &Resource {
        &self.totals.guaranteed
    }

    /// The guaranteed containers that have not started.
    #[inline]
    pub fn waiting(&self) -> &Resource {
        &self.totals.waiting
    }

    /// The running opportunistic containers that have not been evicted.
    #[inline]
    pub fn borrowed(&self) -> &Resource {
        &self.totals.borrowed
    }

    /// How many opportunistic containers wait.
    #[inline]
    pub fn queue_len(&self) -> usize {
        self.totals.queued
    }

    /// How many opportunistic containers may wait.
    pub fn queue_limit(&self) -> usize {
        self.queue_limit
    }

    /// Changes the limit for later arrivals. Those that already wait keep their places.
    pub fn set_queue_limit(&mut self, queue_limit: usize) {
        self.queue_limit = queue_limit;
    }

    /// The number of containers, in any state.
    #[inline]
    pub fn len(&self) -> usize {
        self.roster.len()
    }

    /// Whether nothing runs or waits.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What to tell allocators at `now`. The load is the [number of containers](Self::len).
    pub fn report(&self, now: Time) -> LoadReport {
        LoadReport::new(now, self.queue_len(), self.arrivals).with_load(self.len())
    }

    /// The container with this id.
    pub fn get(&self, id: ContainerId) -> Option<&Resident> {
        self.roster.find(id).map(|(_, resident)| resident)
    }

    /// Every container: running, then evicted, then waiting; guaranteed first, then oldest first.
    pub fn containers(&self) -> impl Iterator<Item = &Resident> {
        ContainerState::ALL.into_iter().flat_map(|state| self.containers_in(state))
    }

    /// The containers in `state`, in the order in which they entered it.
    pub fn containers_in(&self, state: ContainerState) -> impl Iterator<Item = &Resident> {
        self.roster.oldest_first(state).map(|(_, resident)| resident)
    }

    /// Puts an opportunistic container at the back of the queue.
    ///
    /// # Errors
    ///
    /// Refuses an id in use, a size above the capacity, and an arrival at a full queue. A node
    /// that requires tokens refuses every call.
    pub fn enqueue(&mut self, id: ContainerId, size: Resource) -> Result<(), EnqueueError> {
        #[cfg(feature = "tokens")]
        if self.gate.is_some() {
            return Err(EnqueueError::TokenRequired { id });
        }
        self.join_queue(id, size)
    }

    fn join_queue(&mut self, id: ContainerId, size: Resource) -> Result<(), EnqueueError> {
        if self.get(id).is_some() {
            return Err(EnqueueError::Duplicate { id });
        }
        let fit = size.check_fit(&self.capacity);
        fit.map_err(|shortfall| EnqueueError::TooLarge { id, shortfall })?;
        if self.queue_len() >= self.queue_limit {
            return Err(EnqueueError::Full { id, limit: self.queue_limit });
        }
        self.insert(id, size, ContainerState::Waiting(Opportunistic));
        Ok(())
    }

    /// Lets a guaranteed container wait, ahead of all opportunistic ones. Evicts nothing;
    /// [`preempt`](Self::preempt) does.
    ///
    /// # Errors
    ///
    /// Refuses an id in use and a size above the capacity.
    pub fn admit(&mut self, id: ContainerId, size: Resource) -> Result<(), AdmitError> {
        self.check_arrival(id, &size, Guaranteed)?;
        self.insert(id, size, ContainerState::Waiting(Guaranteed));
        Ok(())
    }

    /// Records a container as running at once, whatever waits.
    ///
    /// # Errors
    ///
    /// Refuses an id in use and a size above what is [free](Self::free).
    pub fn adopt(
        &mut self,
        id: ContainerId,
        size: Resource,
        class: Class,
    ) -> Result<(), AdoptError> {
        self.check_arrival(id, &size, class)?;
        size.check_fit(self.free()).map_err(|shortfall| AdoptError::NoRoom { id, shortfall })?;
        self.insert(id, size, ContainerState::Running(class));
        Ok(())
    }

    /// Starts one container, if one can start, and returns it.
    ///
    /// That is the oldest waiting guaranteed container that has room; failing that, the head of the
    /// queue, if it has room beside all the waiting guaranteed ones. `fits` is the caller's further
    /// test, of devices for example. It is asked only about containers that have room, and the
    /// first that it accepts starts. O(w) for w waiting guaranteed containers.
    pub fn poll_start(&mut self, mut fits: impl FnMut(ContainerId) -> bool) -> Option<ContainerId> {
        let mut guaranteed = self.roster.oldest_first(ContainerState::Waiting(Guaranteed));
        let found = guaranteed.find(|(_, next)| next.size.fits_in(self.free()) && fits(next.id));
        drop(guaranteed);
        let (slot, id, class) = if let Some((slot, next)) = found {
            (slot, next.id, Guaranteed)
        } else {
            let (slot, head) =
                self.roster.oldest_first(ContainerState::Waiting(Opportunistic)).next()?;
            let spare = self.free().saturating_sub(self.waiting());
            (head.size.fits_in(&spare) && fits(head.id)).then_some((
                slot,
                head.id,
                Opportunistic,
            ))?
        };
        self.change(slot, ContainerState::Running(class));
        Some(id)
    }

    /// Forgets a container in any state, frees what it held, and returns it as it was.
    ///
    /// # Errors
    ///
    /// Fails if it is not here, as on a second release.
    pub fn release(&mut self, id: ContainerId) -> Result<Resident, UnknownContainer> {
        let resident = self.roster.remove(self.look_up(id)?.0);
        self.totals.discount(&resident.size, resident.state);
        Ok(resident)
    }

    /// Makes a container guaranteed, if it is not yet. A queued one then waits as if
    /// [admitted](Self::admit).
    ///
    /// # Errors
    ///
    /// Fails if it is unknown or evicted, or if the guaranteed containers would no longer fit
    /// together.
    pub fn promote(&mut self, id: ContainerId) -> Result<(), PromoteError> {
        let (slot, resident) = self.look_up(id)?;
        let state = match resident.state {
            ContainerState::Waiting(Opportunistic) => ContainerState::Waiting(Guaranteed),
            ContainerState::Running(Opportunistic) => ContainerState::Running(Guaranteed),
            ContainerState::Waiting(Guaranteed) | ContainerState::Running(Guaranteed) => {
                return Ok(());
            }
            ContainerState::Evicted => return Err(PromoteError::Evicted { id }),
        };
        let fit = resident.size.check_fit(&self.unpromised());
        fit.map_err(|shortfall| PromoteError::Guaranteed { id, shortfall })?;
        self.change(slot, state);
        Ok(())
    }

    /// Makes a container opportunistic, if it is not yet. It counts as the newest: a running one is
    /// the next victim, and a waiting one goes to the back of the queue.
    ///
    /// # Errors
    ///
    /// Fails if it is unknown, or if it has not started and the queue is full.
    pub fn demote(&mut self, id: ContainerId) -> Result<(), DemoteError> {
        let (slot, resident) = self.look_up(id)?;
        match resident.state {
            ContainerState::Waiting(Guaranteed) if self.queue_len() >= self.queue_limit => {
                return Err(DemoteError::Full { id, limit: self.queue_limit });
            }
            ContainerState::Waiting(Guaranteed) => {
                self.change(slot, ContainerState::Waiting(Opportunistic));
            }
            ContainerState::Running(Guaranteed) => {
                self.change(slot, ContainerState::Running(Opportunistic));
            }
            _ => {}
        }
        Ok(())
    }

    /// The capacity that no guaranteed container holds or waits for.
    fn unpromised(&self) -> Resource {
        self.capacity.saturating_sub(self.guaranteed())
    }

    fn check_arrival(
        &self,
        id: ContainerId,
        size: &Resource,
        class: Class,
    ) -> Result<(), AdmitError> {
        if self.get(id).is_some() {
            return Err(AdmitError::Duplicate { id });
        }
        size.check_fit(&self.capacity)
            .map_err(|shortfall| AdmitError::TooLarge { id, shortfall })?;
        if class == Guaranteed && self.guaranteed().checked_add(size).is_none() {
            return Err(AdmitError::Overflow { id });
        }
        Ok(())
    }

    fn look_up(&self, id: ContainerId) -> Result<(Slot, &Resident), UnknownContainer> {
        self.roster.find(id).ok_or(UnknownContainer { id })
    }

    fn insert(&mut self, id: ContainerId, size: Resource, state: ContainerState) {
        self.totals.count(&size, state);
        self.arrivals += 1;
        self.roster.push(Resident { id, size, state });
    }

    fn change(&mut self, slot: Slot, state: ContainerState) {
        let (size, before) = self.roster.move_to_state(slot, state);
        self.totals.discount(size, before);
        self.totals.count(size, state);
    }
}

/// Equal nodes have the same capacity and limit, and the same containers in the same order.
impl PartialEq for NodeQueue {
    fn eq(&self, other: &Self) -> bool {
        self.capacity == other.capacity
            && self.queue_limit == other.queue_limit
            && self.containers().eq(other.containers())
    }
}

impl Eq for NodeQueue {}

impl fmt::Debug for NodeQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeQueue")
            .field("capacity", &self.capacity)
            .field("queue_limit", &self.queue_limit)
            .field("containers", &self.containers().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
