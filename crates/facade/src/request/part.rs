//! The containers of a job that are alike.

use std::sync::Arc;

use opportunistic::NodeId;
use resource_types::{Kind, Resource};

use super::NodeSet;

/// The type that lives on devices. Its amounts are slots, and a [`Cluster`](crate::Cluster) tracks
/// which device each lies on. Later types are plain amounts, like memory and CPU.
pub const GPU: Kind = Kind::new(2);

/// The slots on one device, so amounts of [`GPU`] are thousandths of a card.
pub const SLOTS_PER_DEVICE: u16 = 1000;

/// Containers of one size, such as the workers of a job that also has a launcher. A [`Request`](super::Request) has
/// one part or more.
///
/// The size's [`GPU`] amount says what devices a container needs: up to 1,000 is a share of one
/// device, and a multiple of 1,000 is so many whole ones.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Part {
    size: Resource,
    devices: u32,
    count: u32,
    spread: Spread,
    filter: DeviceFilter,
    eligible: Option<NodeSet>,
}

/// How the containers of a part lie on nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Spread {
    /// Each goes where the placement likes.
    Any,
    /// Each has a node of its own.
    Apart,
    /// They take as few nodes as they can.
    Tasks,
}

/// Which of a node's devices may serve one container.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct DeviceFilter {
    /// Sorted; `None` for any.
    models: Option<Arc<Vec<Box<str>>>>,
    pub(crate) is_in_one_group: bool,
}

impl DeviceFilter {
    pub(crate) fn with_models(self, models: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut models: Vec<Box<str>> = models.into_iter().map(|one| one.as_ref().into()).collect();
        models.sort_unstable();
        models.dedup();
        Self { models: (!models.is_empty()).then(|| Arc::new(models)), ..self }
    }

    pub(crate) fn accepts(&self, model: &str) -> bool {
        self.models.as_ref().is_none_or(|models| models.iter().any(|own| **own == *model))
    }

    pub(crate) fn has_models(&self) -> bool {
        self.models.is_some()
    }
}

impl Part {
    /// One container of `size`, on any of its job's nodes and on devices of any model.
    pub fn new(size: Resource) -> Self {
        let devices =
            u32::try_from(size.get(GPU) / u64::from(SLOTS_PER_DEVICE)).unwrap_or(u32::MAX);
        Self {
            devices: devices.max(u32::from(size.get(GPU) > 0)),
            size,
            count: 1,
            spread: Spread::Any,
            filter: DeviceFilter::default(),
            eligible: None,
        }
    }

    /// Each container needs `slots` on each of `count` devices. This replaces the size's [`GPU`] amount.
    #[must_use]
    pub fn with_devices(self, count: u32, slots: u16) -> Self {
        let size = self.size.with(GPU, u64::from(count) * u64::from(slots));
        Self { size, devices: if slots == 0 { 0 } else { count }, ..self }
    }

    /// Takes only devices of these [models](crate::node::DeviceSpec), spelt exactly, in any mix. With none it takes any.
    #[must_use]
    pub fn with_models(self, models: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { filter: self.filter.with_models(models), ..self }
    }

    /// The devices of each container must be of one [group](crate::node::DeviceSpec::in_group). Without this they are
    /// whenever that lets the job start as soon.
    #[must_use]
    pub fn in_one_group(self) -> Self {
        Self { filter: DeviceFilter { is_in_one_group: true, ..self.filter }, ..self }
    }

    /// So many containers, which may share nodes.
    #[must_use]
    pub fn with_gang(self, gang: u32) -> Self {
        Self { count: gang, spread: Spread::Any, ..self }
    }

    /// So many containers, none on a node with another, or with one of another part that is apart.
    #[must_use]
    pub fn with_gang_apart(self, gang: u32) -> Self {
        Self { count: gang, spread: Spread::Apart, ..self }
    }

    /// So many tasks, on as few nodes as have room for them. Those on one node share a container and a [`Site`](crate::placement::Site), unless
    /// each needs a share of a device or a group of its own. In a job of several parts it is a plain [gang](Self::with_gang).
    #[must_use]
    pub fn with_tasks(self, tasks: u32) -> Self {
        Self { count: tasks, spread: Spread::Tasks, ..self }
    }

    /// Runs on none of its job's nodes but these.
    #[must_use]
    pub fn with_eligible(self, nodes: NodeSet) -> Self {
        Self { eligible: Some(nodes), ..self }
    }

    /// The size of one container, devices included.
    pub fn size(&self) -> &Resource {
        &self.size
    }

    /// How many devices one container uses.
    pub fn devices(&self) -> u32 {
        self.devices
    }

    /// The models that it accepts, in order; none if it accepts any.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.filter.models.iter().flat_map(|models| models.iter().map(|model| &**model))
    }

    /// Whether each container's devices must be of one group.
    pub fn is_in_one_group(&self) -> bool {
        self.filter.is_in_one_group
    }

    /// How many containers it has.
    pub fn gang(&self) -> u32 {
        self.count
    }

    /// Whether each container needs a node of its own.
    pub fn is_apart(&self) -> bool {
        self.spread == Spread::Apart
    }

    /// Whether its containers are [tasks](Self::with_tasks).
    pub fn is_tasks(&self) -> bool {
        self.spread == Spread::Tasks
    }

    /// The nodes it may use; `None` for all of its job's.
    pub fn eligible(&self) -> Option<&NodeSet> {
        self.eligible.as_ref()
    }

    /// The slots it needs on each of its devices. If its amount makes neither a share nor whole devices,
    /// this is more than any device has.
    #[inline]
    pub(crate) fn slots(&self) -> u16 {
        let amount = self.size.get(GPU);
        match self.devices {
            0 | 1 => amount,
            devices => amount.div_ceil(devices.into()),
        }
        .try_into()
        .unwrap_or(u16::MAX)
    }

    #[inline]
    pub(crate) fn total(&self) -> Resource {
        if self.count == 1 {
            self.size.clone()
        } else {
            self.size.saturating_mul(self.count.into())
        }
    }

    #[cfg(feature = "sim")]
    pub(crate) fn with_filter(self, filter: DeviceFilter) -> Self {
        Self { filter, ..self }
    }

    pub(crate) fn filter(&self) -> &DeviceFilter {
        &self.filter
    }

    #[inline]
    pub(crate) fn allows(&self, node: NodeId) -> bool {
        self.eligible.as_ref().is_none_or(|nodes| nodes.contains(node))
    }

    /// The most of its containers that one node may take.
    pub(crate) fn most_on_a_node(&self) -> u32 {
        if self.is_apart() { 1 } else { self.count }
    }

    pub(super) fn anywhere(self) -> Self {
        Self { eligible: None, ..self }
    }

    /// One container on any node, which is all that decides a node's score.
    pub(crate) fn alone(&self) -> Self {
        Self { count: 1, spread: Spread::Any, eligible: None, ..self.clone() }
    }

    /// Whether any number of its tasks can be one container.
    pub(crate) fn may_bundle(&self) -> bool {
        let takes_whole_devices = self.slots() == SLOTS_PER_DEVICE && !self.is_in_one_group();
        self.is_tasks() && (self.devices == 0 || takes_whole_devices)
    }

    /// The one container that holds so many of its tasks.
    #[cold]
    pub(crate) fn bundle(&self, tasks: u32) -> Self {
        Self {
            size: self.size.saturating_mul(tasks.into()),
            devices: self.devices.saturating_mul(tasks),
            count: 1,
            spread: Spread::Any,
            ..self.clone()
        }
    }

    /// A part that fits wherever both do together, if they are apart.
    pub(super) fn merged(&self, other: &Self) -> Self {
        Self::new(self.size.each_min(&other.size))
            .with_devices(self.devices.min(other.devices), self.slots().min(other.slots()))
            .with_gang_apart(self.count.saturating_add(other.count))
    }
}
