//! Where one container goes.

use std::borrow::Cow;

use opportunistic::NodeId;
use smallvec::SmallVec;

use crate::node::DeviceList;
use crate::request::{Part, Request};

/// Where one container goes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Site {
    pub(crate) node: NodeId,
    part: u32,
    pub(crate) tasks: u32,
    #[cfg_attr(feature = "serde", serde(serialize_with = "as_list"))]
    pub(crate) devices: DeviceList,
}

/// Writes a short vector as the list that it is.
#[cfg(feature = "serde")]
pub(crate) fn as_list<T: serde::Serialize, S: serde::Serializer>(
    items: &[T],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(items)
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

    /// How many [tasks](Request::with_tasks) its container holds. For a container that is not made of tasks it is 1.
    pub fn tasks(&self) -> u32 {
        self.tasks
    }

    /// `devices` are in order.
    #[inline]
    pub(crate) fn on(node: NodeId, devices: DeviceList) -> Self {
        Self { node, part: 0, tasks: 1, devices }
    }

    pub(crate) fn holding(self, tasks: u32) -> Self {
        Self { tasks, ..self }
    }

    /// What its container needs.
    #[inline]
    pub(crate) fn part_of<'a>(&self, request: &'a Request) -> Cow<'a, Part> {
        let part = &request.parts()[self.part()];
        if self.tasks == 1 { Cow::Borrowed(part) } else { Cow::Owned(part.bundle(self.tasks)) }
    }
}
