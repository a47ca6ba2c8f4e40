//! One node's free amounts and devices.

mod devices;
mod fleet;
mod room;
mod spec;

use devices::Devices;
pub(crate) use fleet::Fleet;
use opportunistic::{Class, ContainerId, ContainerState, EnqueueError, NodeId, NodeQueue};
use resource_types::Resource;
pub(crate) use room::DeviceList;
pub use room::Room;
pub use spec::NodeSpec;

use crate::request::{JobId, Request, SLOTS_PER_DEVICE};

/// The id under which a node knows the container at position `member` of a job's gang.
pub(crate) fn container_of(job: JobId, member: u32) -> ContainerId {
    ContainerId::new(member, job.number())
}

pub(crate) fn job_of(container: ContainerId) -> JobId {
    JobId::new(container.sequence())
}

/// Whether a node takes new work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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
#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    id: NodeId,
    spec: NodeSpec,
    /// Nodes of one capacity and model have the same number.
    hardware_class: usize,
    status: NodeStatus,
    queue: NodeQueue,
    devices: Option<Box<Devices>>,
    /// Derived from the rest after every change, so that a fit test reads only these.
    free: Option<Room>,
    reclaimable: Option<Room>,
}

impl Node {
    fn new(id: NodeId, spec: NodeSpec, hardware_class: usize) -> Self {
        let queue =
            NodeQueue::new(spec.capacity().clone(), spec.queue_limit().unwrap_or(usize::MAX));
        let devices =
            spec.devices().filter(|&count| count > 0).map(|count| Box::new(Devices::new(count)));
        let mut node = Self {
            id,
            spec,
            hardware_class,
            status: NodeStatus::Open,
            queue,
            devices,
            free: None,
            reclaimable: None,
        };
        node.refresh();
        node
    }

    /// Its id.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Its host, rack, model and capacity.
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
        let devices = self.devices.iter().flat_map(|devices| devices.allocator().devices());
        (0..).zip(devices).filter(|(_, device)| !device.is_enabled()).map(|(index, _)| index)
    }

    pub(crate) fn queue(&self) -> &NodeQueue {
        &self.queue
    }

    pub(crate) fn hardware_class(&self) -> usize {
        self.hardware_class
    }

    /// How many containers of `request` the node would hold if it were idle and whole.
    pub(crate) fn could_hold(&self, request: &Request) -> u64 {
        let by_amounts = request.size().count_in(self.spec.capacity()).unwrap_or(u64::MAX);
        let sets = u32::from(self.spec.devices().unwrap_or(0)).checked_div(request.devices());
        let by_devices = sets.map_or(u64::MAX, |sets| {
            u64::from(sets) * u64::from(SLOTS_PER_DEVICE / request.slots())
        });
        by_amounts.min(by_devices).min(if request.is_apart() { 1 } else { u64::MAX })
    }

    /// Capacity that guaranteed work neither holds nor can get: on a closed node, or a failed device.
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

    /// What nobody is on and nobody has been promised, whether or not the node is open.
    pub(crate) fn untouched(&self) -> Room {
        let amounts = self.queue.free().saturating_sub(self.queue.waiting());
        Room::new(amounts, self.devices.as_deref().map(Devices::untouched).unwrap_or_default())
    }

    pub(crate) fn devices_of(&self, container: ContainerId) -> &[u16] {
        self.devices.as_ref().map_or(&[], |devices| devices.of(container))
    }

    /// Starts a container that fits in [`Self::untouched`].
    pub(crate) fn start(&mut self, container: ContainerId, request: &Request, on: &[u16]) {
        self.queue
            .adopt(container, request.size().clone(), request.class())
            .expect("the room was checked");
        if let Some(devices) = &mut self.devices {
            devices.register(container, request, on);
            devices.enter(container);
        }
    }

    /// Promises a guaranteed container room that the evicted have yet to leave.
    pub(crate) fn admit(&mut self, container: ContainerId, request: &Request, on: &[u16]) {
        self.queue.admit(container, request.size().clone()).expect("the room was checked");
        if let Some(devices) = &mut self.devices {
            devices.register(container, request, on);
        }
    }

    pub(crate) fn enqueue(
        &mut self,
        container: ContainerId,
        request: &Request,
    ) -> Result<(), EnqueueError> {
        self.queue.enqueue(container, request.size().clone())?;
        if let Some(devices) = &mut self.devices {
            devices.register(container, request, &[]);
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

    pub(crate) fn has_waiting(&self) -> bool {
        self.queue.queue_len() > 0
            || self.queue.containers_in(ContainerState::Waiting(Class::Guaranteed)).next().is_some()
    }

    pub(crate) fn poll_start(&mut self, is_ready: impl Fn(JobId) -> bool) -> Option<ContainerId> {
        let Self { queue, devices, status, .. } = self;
        let head = queue
            .containers_in(ContainerState::Waiting(Class::Opportunistic))
            .next()
            .map(opportunistic::Resident::id);
        queue.poll_start(|container| {
            (*status == NodeStatus::Open || Some(container) != head)
                && is_ready(job_of(container))
                && devices.as_mut().is_none_or(|devices| devices.enter(container))
        })
    }

    pub(crate) fn set_status(&mut self, status: NodeStatus) {
        self.status = status;
    }

    /// Whether there is such a device.
    pub(crate) fn set_device_enabled(&mut self, index: usize, enabled: bool) -> bool {
        self.devices.as_mut().is_some_and(|devices| devices.set_enabled(index, enabled))
    }

    fn room(&self, amounts: Resource, gone: impl Fn(ContainerId, Class) -> bool) -> Room {
        match &self.devices {
            Some(devices) => Room::new(amounts, devices.free_without(gone)),
            None => Room::of_amounts(amounts),
        }
    }

    fn refresh(&mut self) {
        let open = self.status == NodeStatus::Open;
        let handing_over = [ContainerState::Evicted, ContainerState::Waiting(Class::Guaranteed)]
            .into_iter()
            .any(|state| self.queue.containers_in(state).next().is_some());
        self.free =
            (open && !handing_over).then(|| self.room(self.queue.free().clone(), |_, _| false));
        self.reclaimable =
            open.then(|| self.room(self.unpromised(), |_, class| class == Class::Opportunistic));
    }
}
