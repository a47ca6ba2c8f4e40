//! Nodes and devices joining, failing and leaving.

use opportunistic::{Class, ContainerState, NodeId, Resident};
use resource_types::{Kind, Resource, Unit};
use rle_plan::Eviction;

use super::{Cluster, StopCause};
use crate::node::{Node, NodeSpec, NodeStatus, Occupant, job_of};
use crate::request::{GPU, JobId};

/// The most of one resource type that a cluster may have. The bound lets a timeline count the cluster's work and a
/// queue's bookings together without overflow.
pub(super) const MOST_CAPACITY: u64 = 1 << 62;

/// Why a node could not join.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddNodeError {
    /// Hosts must be distinct.
    #[error("there is already a node named {host:?}")]
    #[non_exhaustive]
    DuplicateHost {
        /// The node's name.
        host: String,
    },
    /// A node's [`GPU`] amount must make whole devices, up to [`NodeSpec::MAX_DEVICES`].
    #[error(
        "node {host:?} has {slots} thousandths of a device; it may have 0 to {} whole ones",
        NodeSpec::MAX_DEVICES
    )]
    #[non_exhaustive]
    BadDevices {
        /// The node's name.
        host: String,
        /// The node's amount of [`GPU`].
        slots: u64,
    },
    /// The node has some of the schema's third type, which a cluster keeps for [`GPU`], and that type is not [devices
    /// in thousandths](Cluster::new).
    #[error(
        "node {host:?} has some {name:?}, but a cluster's third type is its devices, counted in thousandths; \
         start from `allotter::schema()`, which has `gpu` there, and add further types to that"
    )]
    #[non_exhaustive]
    NotDevices {
        /// The node's name.
        host: String,
        /// The name of the schema's third type.
        name: String,
    },
    /// A cluster's amounts add up to 2<sup>62</sup> at most.
    #[error("node {host:?} takes the cluster's {kind} past {MOST_CAPACITY}")]
    #[non_exhaustive]
    TooLarge {
        /// The node's name.
        host: String,
        /// The type of which there would be too much.
        kind: Kind,
    },
    /// A cluster gives out 2<sup>32</sup> ids in its life.
    #[error("node {host:?} is one too many")]
    #[non_exhaustive]
    TooMany {
        /// The node's name.
        host: String,
    },
}

/// The cluster has no such node.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("there is no node {node}")]
#[non_exhaustive]
pub struct UnknownNode {
    /// The id asked for.
    pub node: NodeId,
}

/// The cluster has no such device.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("there is no device {device} on node {node}")]
#[non_exhaustive]
pub struct UnknownDevice {
    /// The node asked for.
    pub node: NodeId,
    /// The index asked for.
    pub device: u16,
}

/// Why a node could not be removed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RemoveNodeError {
    /// There is no such node.
    #[error(transparent)]
    Unknown(#[from] UnknownNode),
    /// The node still has containers. Drain it and release its jobs first.
    #[error("node {node} still has {containers} container{}", if *containers == 1 { "" } else { "s" })]
    #[non_exhaustive]
    InUse {
        /// The node.
        node: NodeId,
        /// How many containers run or wait on the node.
        containers: usize,
    },
    /// A reservation pins the node. Cancel the reservations that name it first, or [retire](Cluster::retire_node) it.
    #[error("node {node} is pinned by a reservation")]
    #[non_exhaustive]
    Pinned {
        /// The node.
        node: NodeId,
    },
}

/// Why a node was left as it was.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UpdateNodeError {
    /// There is no such node.
    #[error(transparent)]
    Unknown(#[from] UnknownNode),
    /// A node with the new description could not join the cluster.
    #[error(transparent)]
    Invalid(#[from] AddNodeError),
    /// A job on the node would not fit the new description. Release the job or drain the node first.
    #[error("job {job} would no longer fit on node {node}")]
    #[non_exhaustive]
    InUse {
        /// The node.
        node: NodeId,
        /// A job that runs or waits on the node.
        job: JobId,
    },
}

impl Cluster {
    /// Adds an open node. Ids count up from 0 and are never used again. Reservations that are
    /// [cut](Self::cut_reservations) get back what then fits.
    ///
    /// # Errors
    ///
    /// Refuses a host in use, a fraction of a device, sizes past the limits, and any amount of a third type that
    /// is not [devices](Self::new).
    pub fn add_node(&mut self, spec: NodeSpec) -> Result<NodeId, AddNodeError> {
        self.check_third_type(&spec, 0)?;
        self.check_spec(&spec, None)?;
        let id = u32::try_from(self.fleet.next_id())
            .map(NodeId::new)
            .map_err(|_| AddNodeError::TooMany { host: spec.host().into() })?;
        self.pins.add_node(id, spec.host(), &self.pool.plan, self.now);
        self.fleet.add(Node::new(id, spec));
        self.follow_capacity(id, self.is_pinned(id));
        Ok(id)
    }

    /// Gives a node another size, other devices, domains, labels or name. It keeps its id, status and failed devices.
    ///
    /// The node's jobs go on where they are, even if a new model or domain is not what they asked for. A reservation
    /// that pins the node follows its size, and pooled ones are cut or restored as for
    /// [`retire_node`](Self::retire_node). The call costs as much as [`add_node`](Self::add_node).
    ///
    /// # Errors
    ///
    /// Refuses an unknown node, a description that [`add_node`](Self::add_node) would, and one that leaves a
    /// container without its amounts or devices.
    pub fn update_node(&mut self, node: NodeId, spec: NodeSpec) -> Result<(), UpdateNodeError> {
        let old = self.known_node(node)?;
        self.check_third_type(&spec, old.spec().capacity().get(GPU))?;
        self.check_spec(&spec, Some(old))?;
        let occupants = old.queue().containers().map(|resident| {
            let (id, job) = (resident.id(), &self.jobs[&job_of(resident.id())]);
            let part = job.sites[id.issuer() as usize].part_of(&job.request);
            Occupant { id, state: resident.state(), part, devices: old.devices_of(id) }
        });
        let is_resized = spec.capacity() != old.spec().capacity();
        let new = Node::rebuild(node, spec, old.status(), old.failed_devices(), occupants)
            .map_err(|container| UpdateNodeError::InUse { node, job: job_of(container) })?;
        self.fleet.replace(new);
        self.follow_capacity(node, is_resized && self.is_pinned(node));
        self.start_waiting(node);
        Ok(())
    }

    /// Removes an idle node for good. If the reservations no longer fit, the newest are evicted and returned.
    ///
    /// [`retire_node`](Self::retire_node) keeps them instead. O(reservations + jobs).
    ///
    /// # Errors
    ///
    /// Refuses a node that is unknown, has containers, or is pinned now or later.
    pub fn remove_node(&mut self, node: NodeId) -> Result<Vec<Eviction>, RemoveNodeError> {
        self.check_idle(node)?;
        if self.is_pinned(node) {
            return Err(RemoveNodeError::Pinned { node });
        }
        self.pins.remove_node(node, "", |_| false);
        self.fleet.remove(node);
        Ok(self.evict_to_capacity(node))
    }

    /// Removes an idle node, and loses no reservation. Those that no longer fit are [cut](Self::cut_reservations),
    /// the newest first: each occurrence keeps the amounts that fit throughout it. They get the rest back, the oldest
    /// first, when nodes join or grow or other reservations give way.
    ///
    /// A pinned reservation keeps its other nodes, and gets this one back when one with the same host joins.
    /// The call costs an admission for each reservation if any is cut, and O(jobs).
    ///
    /// # Errors
    ///
    /// Refuses a node that is unknown or has containers.
    pub fn retire_node(&mut self, node: NodeId) -> Result<(), RemoveNodeError> {
        let host = self.check_idle(node)?.spec().host().to_owned();
        let mut holders = self.pins.holders(node);
        holders.retain(|&id| !self.has_ended(id));
        self.pins.remove_node(node, &host, |id| holders.contains(&id));
        self.fleet.remove(node);
        self.follow_capacity(node, !holders.is_empty());
        Ok(())
    }

    /// Gives a node no more work. What runs there goes on; what waits in its queue is told to stop.
    ///
    /// # Errors
    ///
    /// Fails if there is no such node.
    pub fn drain_node(&mut self, node: NodeId) -> Result<(), UnknownNode> {
        self.set_status(node, NodeStatus::Draining)?;
        self.stop_where(node, StopCause::NodeClosed { node }, |_, resident| {
            resident.state() == ContainerState::Waiting(Class::Opportunistic)
        });
        Ok(())
    }

    /// Gives a node no more work, and tells every job with a container there to stop. Reservations
    /// stay as they are, so the loss falls on other guaranteed work first.
    ///
    /// # Errors
    ///
    /// Fails if there is no such node.
    pub fn lose_node(&mut self, node: NodeId) -> Result<(), UnknownNode> {
        self.set_status(node, NodeStatus::Lost)?;
        self.stop_where(node, StopCause::NodeClosed { node }, |_, _| true);
        Ok(())
    }

    /// Opens a node that was drained or lost.
    ///
    /// # Errors
    ///
    /// Fails if there is no such node.
    pub fn restore_node(&mut self, node: NodeId) -> Result<(), UnknownNode> {
        self.set_status(node, NodeStatus::Open)?;
        self.start_waiting(node);
        Ok(())
    }

    /// Gives a device no more work, and tells the jobs on it to stop.
    ///
    /// # Errors
    ///
    /// Fails if there is no such device.
    pub fn fail_device(&mut self, node: NodeId, device: u16) -> Result<(), UnknownDevice> {
        self.set_device_enabled(node, device, false)?;
        self.stop_where(node, StopCause::DeviceFailed { node, device }, |node, resident| {
            node.devices_of(resident.id()).contains(&device)
        });
        Ok(())
    }

    /// Undoes [`fail_device`](Self::fail_device).
    ///
    /// # Errors
    ///
    /// Fails if there is no such device.
    pub fn restore_device(&mut self, node: NodeId, device: u16) -> Result<(), UnknownDevice> {
        self.set_device_enabled(node, device, true)?;
        self.start_waiting(node);
        Ok(())
    }

    pub(super) fn known_node(&self, node: NodeId) -> Result<&Node, UnknownNode> {
        self.fleet.get(node).ok_or(UnknownNode { node })
    }

    /// Refuses a node that has some of the schema's third type, unless that type is devices. A node may keep its
    /// `previous_amount`, since a stored cluster must load as it was.
    fn check_third_type(&self, spec: &NodeSpec, previous_amount: u64) -> Result<(), AddNodeError> {
        let Some(name) = self.schema.name(GPU) else { return Ok(()) };
        let is_devices = self.schema.unit(GPU) == Unit::Milli
            && (name.to_ascii_lowercase().contains("gpu") || !spec.model().is_empty());
        if !is_devices && spec.capacity().get(GPU) > previous_amount {
            return Err(AddNodeError::NotDevices { host: spec.host().into(), name: name.into() });
        }
        Ok(())
    }

    /// Checks that a node with this description could join, in place of the node `old` if one is given.
    pub(super) fn check_spec(
        &self,
        spec: &NodeSpec,
        old: Option<&Node>,
    ) -> Result<(), AddNodeError> {
        let host = || spec.host().to_owned();
        if self.fleet.named(spec.host()).is_some_and(|other| Some(other.id()) != old.map(Node::id))
        {
            return Err(AddNodeError::DuplicateHost { host: host() });
        }
        if spec.device_count().is_none() {
            return Err(AddNodeError::BadDevices { host: host(), slots: spec.capacity().get(GPU) });
        }
        let others = self
            .capacity()
            .saturating_sub(old.map_or(&Resource::ZERO, |old| old.spec().capacity()));
        match others
            .saturating_add(spec.capacity())
            .used()
            .find(|&(_, amount)| amount > MOST_CAPACITY)
        {
            Some((kind, _)) => Err(AddNodeError::TooLarge { host: host(), kind }),
            None => Ok(()),
        }
    }

    fn check_idle(&self, node: NodeId) -> Result<&Node, RemoveNodeError> {
        let found = self.known_node(node)?;
        match found.queue().len() {
            0 => Ok(found),
            containers => Err(RemoveNodeError::InUse { node, containers }),
        }
    }

    fn set_status(&mut self, node: NodeId, status: NodeStatus) -> Result<(), UnknownNode> {
        self.known_node(node)?;
        self.fleet.update(node, |node| node.set_status(status));
        self.layout.add((node, status));
        self.mend_earmarks(Some(node));
        Ok(())
    }

    fn set_device_enabled(
        &mut self,
        node: NodeId,
        device: u16,
        enabled: bool,
    ) -> Result<(), UnknownDevice> {
        let set = |node: &mut Node| node.set_device_enabled(device, enabled);
        if self.known_node(node).is_err() || !self.fleet.update(node, set) {
            return Err(UnknownDevice { node, device });
        }
        self.layout.add((node, device, enabled));
        self.mend_earmarks(Some(node));
        Ok(())
    }

    /// Tells each job to stop that has a container on `node` for which `is_affected` is true.
    fn stop_where(
        &mut self,
        node: NodeId,
        cause: StopCause,
        is_affected: impl Fn(&Node, &Resident) -> bool,
    ) {
        let Some(node) = self.fleet.get(node) else { return };
        let affected = node.queue().containers().filter(|resident| is_affected(node, resident));
        for job in affected.map(|resident| job_of(resident.id())).collect::<Vec<_>>() {
            self.stop(job, cause);
        }
    }
}
