//! Where one container goes.

use opportunistic::NodeId;
use smallvec::SmallVec;

use crate::node::DeviceList;
use crate::request::{Part, Request};

/// Where one container goes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Site {
    pub(crate) node: NodeId,
    part: u32,
    pub(crate) devices: DeviceList,
}

pub(crate) type Sites = SmallVec<[Site; 1]>;

/// Splits `sites` into runs on one node. If they are in order of node, as a booking's are, each node comes once.
pub(crate) fn by_node(sites: &[Site]) -> impl Iterator<Item = &[Site]> {
    sites.chunk_by(|one, next| one.node == next.node)
}

impl Site {
    /// A place of the caller's choosing, for [`Cluster::adopt`](crate::Cluster::adopt).
    /// With no `devices`, the tightest that fit are taken.
    pub fn new(node: NodeId, devices: impl IntoIterator<Item = u16>) -> Self {
        let mut devices: DeviceList = devices.into_iter().collect();
        devices.sort_unstable();
        devices.dedup();
        Self::on(node, devices)
    }

    /// Makes it the place of a container of the job's part at this index, and not of its first.
    #[must_use]
    pub fn for_part(self, part: usize) -> Self {
        Self { part: part.try_into().unwrap_or(u32::MAX), ..self }
    }

    /// The node.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The indices of the devices on it, lowest first.
    pub fn devices(&self) -> &[u16] {
        &self.devices
    }

    /// The index of its container's part in [`Request::parts`].
    pub fn part(&self) -> usize {
        self.part as usize
    }

    /// `devices` are in order.
    #[inline]
    pub(crate) fn on(node: NodeId, devices: DeviceList) -> Self {
        Self { node, part: 0, devices }
    }

    #[inline]
    pub(crate) fn part_of<'a>(&self, request: &'a Request) -> &'a Part {
        &request.parts()[self.part()]
    }
}
