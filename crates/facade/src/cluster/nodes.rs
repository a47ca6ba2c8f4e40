//! Nodes and devices joining, failing and leaving.

use opportunistic::{Class, ContainerState, NodeId, Resident};
use resource_types::{Interval, Kind};
use rle_plan::Eviction;

use super::{Cluster, StopCause};
use crate::node::{Node, NodeSpec, NodeStatus, job_of};
use crate::request::GPU;

/// Leaves a timeline room for the cluster's work and a queue's bookings together.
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
    /// Its [`GPU`] amount must make whole devices, up to [`NodeSpec::MAX_DEVICES`].
    #[error(
        "node {host:?} has {slots} thousandths of a device; it may have 0 to {} whole ones",
        NodeSpec::MAX_DEVICES
    )]
    #[non_exhaustive]
    BadDevices {
        /// The node's name.
        host: String,
        /// Its amount of [`GPU`].
        slots: u64,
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
    /// Drain it, and release its jobs first.
    #[error("node {node} still has {containers} container{}", if *containers == 1 { "" } else { "s" })]
    #[non_exhaustive]
    InUse {
        /// The node.
        node: NodeId,
        /// How many containers run or wait on it.
        containers: usize,
    },
    /// Cancel the reservations that name it first.
    #[error("node {node} is pinned by a reservation")]
    #[non_exhaustive]
    Pinned {
        /// The node.
        node: NodeId,
    },
}

impl Cluster {
    /// Adds an open node. Ids count up from 0 and are never used again.
    ///
    /// # Errors
    ///
    /// Refuses a host in use, a fraction of a device, and sizes past the limits.
    #[expect(clippy::missing_panics_doc, reason = "more capacity over-commits nothing")]
    pub fn add_node(&mut self, spec: NodeSpec) -> Result<NodeId, AddNodeError> {
        let host = || spec.host().to_owned();
        if self.fleet.named(spec.host()).is_some() {
            return Err(AddNodeError::DuplicateHost { host: host() });
        }
        if spec.device_count().is_none() {
            return Err(AddNodeError::BadDevices { host: host(), slots: spec.capacity().get(GPU) });
        }
        let capacity = self.fleet.capacity().saturating_add(spec.capacity());
        if let Some((kind, _)) = capacity.used().find(|&(_, amount)| amount > MOST_CAPACITY) {
            return Err(AddNodeError::TooLarge { host: host(), kind });
        }
        let id = u32::try_from(self.fleet.ids())
            .map(NodeId::new)
            .map_err(|_| AddNodeError::TooMany { host: host() })?;
        self.pool.plan.set_capacity(self.future(), capacity).expect("the capacity only grew");
        self.fleet.add(id, spec);
        self.layout.add(self.fleet.membership());
        Ok(id)
    }

    /// Removes an idle node for good. If the reservations no longer fit, the newest are evicted and returned.
    ///
    /// For a node that may come back, [`lose_node`](Self::lose_node) keeps the reservations. O(nodes + jobs).
    ///
    /// # Errors
    ///
    /// Refuses a node that is unknown, has containers or is pinned.
    pub fn remove_node(&mut self, node: NodeId) -> Result<Vec<Eviction>, RemoveNodeError> {
        let containers = self.known(node)?.queue().len();
        if containers > 0 {
            return Err(RemoveNodeError::InUse { node, containers });
        }
        if self.pins.has(node) {
            return Err(RemoveNodeError::Pinned { node });
        }
        self.fleet.remove(node);
        self.layout.add(self.fleet.membership());
        Ok(self.replan())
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

    pub(super) fn known(&self, node: NodeId) -> Result<&Node, UnknownNode> {
        self.fleet.get(node).ok_or(UnknownNode { node })
    }

    /// All of time while there are no reservations, so that a first one may reach into the past.
    pub(super) fn future(&self) -> Interval {
        self.rest_of_time().filter(|_| !self.pool.plan.is_empty()).unwrap_or(Interval::ALL)
    }

    fn set_status(&mut self, node: NodeId, status: NodeStatus) -> Result<(), UnknownNode> {
        self.known(node)?;
        self.fleet.update(node, |node| node.set_status(status));
        self.layout.add((node, status));
        Ok(())
    }

    fn set_device_enabled(
        &mut self,
        node: NodeId,
        device: u16,
        enabled: bool,
    ) -> Result<(), UnknownDevice> {
        let set = |node: &mut Node| node.set_device_enabled(device.into(), enabled);
        if self.known(node).is_err() || !self.fleet.update(node, set) {
            return Err(UnknownDevice { node, device });
        }
        self.layout.add((node, device, enabled));
        Ok(())
    }

    fn stop_where(
        &mut self,
        node: NodeId,
        cause: StopCause,
        is_hit: impl Fn(&Node, &Resident) -> bool,
    ) {
        let Some(node) = self.fleet.get(node) else { return };
        let hit = node.queue().containers().filter(|resident| is_hit(node, resident));
        for job in hit.map(|resident| job_of(resident.id())).collect::<Vec<_>>() {
            self.stop(job, cause);
        }
    }
}
