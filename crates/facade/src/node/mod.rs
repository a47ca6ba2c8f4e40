//! One node's free amounts and devices.

mod devices;
mod domains;
mod fleet;
mod hardware;
mod layout;
mod map;
mod rebuild;
mod room;
mod spec;
#[cfg(feature = "serde")]
mod stored;

use devices::Devices;
pub(crate) use domains::Scope;
pub(crate) use fleet::{Attempt, Fleet};
pub use layout::DeviceSpec;
pub(crate) use layout::Layout;
pub(crate) use map::NodeMap;
use opportunistic::{Class, ContainerId, ContainerState, EnqueueError, NodeId, NodeQueue};
pub(crate) use rebuild::Occupant;
use resource_types::{Calculator, Resource, Rounding};
pub(crate) use room::DeviceList;
pub use room::Room;
pub use spec::NodeSpec;
#[cfg(feature = "sim")]
pub(crate) use spec::RACK;

use crate::request::{JobId, Part, Request};

/// The id under which a node knows the container at position `member` of a job's gang.
pub(crate) fn container_of(job: JobId, member: u32) -> ContainerId {
    ContainerId::new(member, job.number())
}

pub(crate) fn job_of(container: ContainerId) -> JobId {
    JobId::new(container.sequence())
}

/// Whether a node takes new work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case", deny_unknown_fields))]
#[non_exhaustive]
pub enum NodeStatus {
    /// It does.
    Open,
    /// It finishes what it runs and takes no more.
    Draining,
    /// It is out of reach, and its jobs have been told to stop.
    Lost,
}

/// A node of a [`Cluster`](crate::Cluster).
#[derive(Debug, Clone)]
pub struct Node {
    id: NodeId,
    spec: NodeSpec,
    /// Nodes of one capacity and layout have the same number.
    hardware_class: usize,
    status: NodeStatus,
    queue: NodeQueue,
    devices: Option<Box<Devices>>,
    /// Derived from the rest after every change, so that a fit test reads only these.
    free: Option<Room>,
    reclaimable: Option<Room>,
}

impl Node {
    pub(crate) fn new(id: NodeId, spec: NodeSpec) -> Self {
        let queue =
            NodeQueue::new(spec.capacity().clone(), spec.queue_limit().unwrap_or(usize::MAX));
        let devices = spec
            .device_count()
            .filter(|&count| count > 0)
            .map(|count| Box::new(Devices::new(count)));
        Self {
            id,
            spec,
            hardware_class: 0,
            status: NodeStatus::Open,
            queue,
            devices,
            free: None,
            reclaimable: None,
        }
    }

    /// Makes it ready for use, as one of a class that has this `layout`.
    fn classify(&mut self, hardware_class: usize, layout: &Layout) {
        self.hardware_class = hardware_class;
        self.spec.share(layout);
        self.refresh();
    }

    /// Its id.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Its host, domains, devices and capacity.
    pub fn spec(&self) -> &NodeSpec {
        &self.spec
    }

    /// Whether it takes new work.
    pub fn status(&self) -> NodeStatus {
        self.status
    }

    /// What a new container could take at once; `None` while the node is not open or is handing
    /// over from victims to their successors.
    pub fn free(&self) -> Option<&Room> {
        self.free.as_ref()
    }

    /// What a guaranteed container could take by preempting; `None` while the node is not open.
    pub fn reclaimable(&self) -> Option<&Room> {
        self.reclaimable.as_ref()
    }

    /// The job of each container that runs or waits here, so a gang's can come more than once.
    pub fn jobs(&self) -> impl Iterator<Item = JobId> {
        self.queue.containers().map(|resident| job_of(resident.id()))
    }

    /// How many opportunistic containers wait in its own queue.
    pub fn queue_len(&self) -> usize {
        self.queue.queue_len()
    }

    /// The indices of its [failed](crate::Cluster::fail_device) devices, lowest first.
    pub fn failed_devices(&self) -> impl Iterator<Item = u16> {
        self.devices.iter().flat_map(|devices| devices.failed()).copied()
    }

    /// What a new container of `class` could get.
    #[inline]
    pub(crate) fn room_for(&self, class: Class) -> Option<&Room> {
        if class == Class::Guaranteed { self.reclaimable() } else { self.free() }
    }

    pub(crate) fn queue(&self) -> &NodeQueue {
        &self.queue
    }

    /// Its load for an allocator: how full it is, in sixteenths, and one more for each container that waits. A count
    /// of containers would make a node that is full of large ones look idle.
    pub(crate) fn load(&self) -> usize {
        let capacity = self.queue.capacity();
        let used = capacity.saturating_sub(self.queue.free());
        let fullness =
            Calculator::Dominant.ratio(&Resource::new(used.memory(), used.cpu()), capacity);
        let sixteenths =
            fullness.and_then(|share| share.checked_scale(16, Rounding::Down)?.try_into().ok());
        self.queue_len().saturating_add(sixteenths.unwrap_or(0))
    }

    pub(crate) fn hardware_class(&self) -> usize {
        self.hardware_class
    }

    /// Whether the job's eligible nodes and its selector let it use this node.
    #[inline]
    pub(crate) fn is_allowed_by(&self, request: &Request) -> bool {
        request.eligible().is_none_or(|nodes| nodes.contains(self.id))
            && request.selector().is_none_or(|selector| self.spec.is_selected_by(selector))
    }

    /// Whether one container of `request` may use it and fits in `room`, the job's own eligible nodes aside.
    pub(crate) fn could_use(&self, room: &Room, request: &Request) -> bool {
        request.parts().iter().any(|part| part.allows(self.id) && room.holds(part))
            && request.required_level().is_none_or(|level| self.spec.domain(level).is_some())
    }

    /// Capacity that guaranteed work neither holds nor can get: on a closed node, or a failed device.
    #[inline]
    pub(crate) fn withheld(&self) -> Option<Resource> {
        match self.reclaimable() {
            Some(_) if self.devices.is_none() => None,
            Some(room) => Some(self.unpromised().saturating_sub(room.amounts())),
            None => Some(self.unpromised()),
        }
    }

    fn unpromised(&self) -> Resource {
        self.spec.capacity().saturating_sub(self.queue.guaranteed())
    }

    /// The room there will be once the evicted, and the opportunistic containers that are `gone`, have left.
    pub(crate) fn room_without(&self, gone: impl Fn(ContainerId) -> bool) -> Option<Room> {
        let staying = self
            .queue
            .containers_in(ContainerState::Running(Class::Opportunistic))
            .filter(|resident| !gone(resident.id()));
        let borrowed: Resource = staying.map(opportunistic::Resident::size).sum();
        let amounts = self.reclaimable()?.amounts().saturating_sub(&borrowed);
        Some(
            self.room(amounts, |container, class| class == Class::Opportunistic && gone(container)),
        )
    }

    /// What nobody is on and nobody has been promised, whether or not the node and its devices are in service.
    pub(crate) fn untouched(&self) -> Room {
        let amounts = self.queue.free().saturating_sub(self.queue.waiting());
        let devices = self.devices.as_deref().map(Devices::untouched).unwrap_or_default();
        Room::new(amounts, devices, self.spec.layout())
    }

    pub(crate) fn devices_of(&self, container: ContainerId) -> &[u16] {
        self.devices.as_ref().map_or(&[], |devices| devices.of(container))
    }

    /// Starts a container that fits in [`Self::untouched`].
    pub(crate) fn start(&mut self, container: ContainerId, class: Class, part: &Part, on: &[u16]) {
        self.queue.adopt(container, part.size().clone(), class).expect("the room was checked");
        if let Some(devices) = &mut self.devices {
            devices.register(container, class, part, on);
            devices.enter(container, self.spec.layout());
        }
    }

    /// Promises a guaranteed container room that the evicted have yet to leave.
    pub(crate) fn admit(&mut self, container: ContainerId, part: &Part, on: &[u16]) {
        self.queue.admit(container, part.size().clone()).expect("the room was checked");
        if let Some(devices) = &mut self.devices {
            devices.register(container, Class::Guaranteed, part, on);
        }
    }

    pub(crate) fn enqueue(
        &mut self,
        container: ContainerId,
        part: &Part,
    ) -> Result<(), EnqueueError> {
        self.queue.enqueue(container, part.size().clone())?;
        if let Some(devices) = &mut self.devices {
            devices.register(container, Class::Opportunistic, part, &[]);
        }
        Ok(())
    }

    /// A guaranteed container that has not started gives up its promise at once. One in the queue stays there.
    pub(crate) fn evict(&mut self, container: ContainerId) {
        match self.queue.get(container).map(opportunistic::Resident::state) {
            Some(ContainerState::Waiting(Class::Guaranteed)) => return self.release(container),
            // A node's queue evicts only opportunistic work.
            Some(ContainerState::Running(Class::Guaranteed)) => {
                self.queue.demote(container).expect("a running container joins no queue");
            }
            _ => {}
        }
        if let (Ok(()), Some(devices)) = (self.queue.evict(container), &mut self.devices) {
            devices.evict(container);
        }
    }

    pub(crate) fn release(&mut self, container: ContainerId) {
        self.queue.release(container).expect("a job's containers are on their nodes");
        if let Some(devices) = &mut self.devices {
            devices.release(container);
        }
    }

    #[inline]
    pub(crate) fn has_waiting(&self) -> bool {
        self.queue.queue_len() > 0
            || self.queue.containers_in(ContainerState::Waiting(Class::Guaranteed)).next().is_some()
    }

    pub(crate) fn poll_start(&mut self, is_ready: impl Fn(JobId) -> bool) -> Option<ContainerId> {
        let Self { queue, devices, status, spec, .. } = self;
        let head = queue
            .containers_in(ContainerState::Waiting(Class::Opportunistic))
            .next()
            .map(opportunistic::Resident::id);
        queue.poll_start(|container| {
            (*status == NodeStatus::Open || Some(container) != head)
                && is_ready(job_of(container))
                && devices.as_mut().is_none_or(|devices| devices.enter(container, spec.layout()))
        })
    }

    pub(crate) fn set_status(&mut self, status: NodeStatus) {
        self.status = status;
    }

    /// Whether there is such a device.
    pub(crate) fn set_device_enabled(&mut self, index: u16, enabled: bool) -> bool {
        self.devices.as_mut().is_some_and(|devices| devices.set_enabled(index, enabled))
    }

    fn room(&self, amounts: Resource, gone: impl Fn(ContainerId, Class) -> bool) -> Room {
        match &self.devices {
            Some(devices) => Room::new(amounts, devices.free_without(gone), self.spec.layout()),
            None => Room::of_amounts(amounts),
        }
    }

    fn refresh(&mut self) {
        let open = self.status == NodeStatus::Open;
        let handing_over = [ContainerState::Evicted, ContainerState::Waiting(Class::Guaranteed)]
            .into_iter()
            .any(|state| self.queue.containers_in(state).next().is_some());
        if open && !handing_over && self.devices.is_none() {
            let unpromised = self.unpromised();
            self.free.get_or_insert_default().set_amounts(self.queue.free().clone());
            self.reclaimable.get_or_insert_default().set_amounts(unpromised);
            return;
        }
        self.free =
            (open && !handing_over).then(|| self.room(self.queue.free().clone(), |_, _| false));
        self.reclaimable =
            open.then(|| self.room(self.unpromised(), |_, class| class == Class::Opportunistic));
    }
}

/// Which devices its containers have is part of their jobs.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        (self.id, &self.spec, self.status, &self.queue)
            == (other.id, &other.spec, other.status, &other.queue)
            && self.failed_devices().eq(other.failed_devices())
    }
}
