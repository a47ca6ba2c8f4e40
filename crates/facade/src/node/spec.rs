//! The description of a node.

use std::sync::Arc;

use resource_types::Resource;

use super::layout::{DeviceSpec, Layout};
use crate::request::{GPU, Label, SLOTS_PER_DEVICE, Selector};

/// The level of [`NodeSpec::in_rack`].
pub(crate) const RACK: &str = "rack";

/// A node to add to a [`Cluster`](crate::Cluster). It has a device for every 1,000 of its [`GPU`] amount.
///
/// ```
/// use allotter::addr_alloc::GroupId;
/// use allotter::node::DeviceSpec;
/// use allotter::{GPU, NodeSpec, Resource};
///
/// let two_islands = (0..8).map(|index| DeviceSpec::new("a100").in_group(GroupId::new(index / 4)));
/// let node = NodeSpec::new("g1", Resource::new(1 << 40, 64_000)).with_devices(two_islands);
/// let node = node.in_rack("r7").in_domain("block", "b2");
/// assert_eq!((node.capacity().get(GPU), node.domain("rack")), (8000, Some("r7")));
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NodeSpec {
    host: Box<str>,
    /// Levels and names, in order of level.
    domains: Vec<(Arc<str>, Arc<str>)>,
    /// In order, each once.
    labels: Vec<Label>,
    layout: Layout,
    capacity: Resource,
    queue_limit: Option<usize>,
}

impl NodeSpec {
    /// The most devices on one node.
    pub const MAX_DEVICES: u16 = 4096;

    /// A node with no rack or model, on which any number of opportunistic containers may wait.
    pub fn new(host: impl Into<String>, capacity: Resource) -> Self {
        Self {
            host: host.into().into(),
            domains: Vec::new(),
            labels: Vec::new(),
            layout: Layout::default(),
            capacity,
            queue_limit: None,
        }
    }

    /// The same node under another name.
    #[must_use]
    pub fn with_host(self, host: impl Into<String>) -> Self {
        Self { host: host.into().into(), ..self }
    }

    /// Puts it in a [domain](Self::in_domain) of the level `rack`.
    #[must_use]
    pub fn in_rack(self, rack: impl Into<String>) -> Self {
        self.in_domain(RACK, &rack.into())
    }

    /// Puts it with the other nodes that have this `name` at `level`, such as `block`; an empty name takes it out.
    /// A name means one domain throughout the cluster, so racks in different blocks need different names.
    #[must_use]
    pub fn in_domain(mut self, level: &str, name: &str) -> Self {
        self.domains.retain(|(other, _)| **other != *level);
        self.domains.extend((!name.is_empty()).then(|| (level.into(), name.into())));
        self.domains.sort_unstable();
        self
    }

    /// Gives it these labels, in place of any that it had, for requests to [select](crate::request::Selector) on.
    #[must_use]
    pub fn with_labels(self, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut labels: Vec<_> = labels.into_iter().map(Label::from).collect();
        labels.sort_unstable_by(|one, other| one.as_str().cmp(other.as_str()));
        labels.dedup();
        Self { labels, ..self }
    }

    /// Gives it these devices, numbered from 0. This replaces its [`GPU`] amount and model.
    #[must_use]
    pub fn with_devices(self, devices: impl IntoIterator<Item = DeviceSpec>) -> Self {
        let devices: Vec<_> = devices.into_iter().collect();
        let capacity = self.capacity.with(GPU, devices.len() as u64 * u64::from(SLOTS_PER_DEVICE));
        Self { capacity, ..self }.with_layout(devices)
    }

    /// Names the model of all its devices, such as `V100`.
    #[must_use]
    pub fn with_model(self, model: impl Into<String>) -> Self {
        let device = DeviceSpec::new(&model.into());
        let indices = 0..self.device_count().unwrap_or(0).max(1);
        let devices = indices.map(|index| device.clone().in_group(self.layout.group(index)));
        let devices = devices.collect();
        self.with_layout(devices)
    }

    /// Bounds how many containers [`Cluster::enqueue`](crate::Cluster::enqueue) lets wait on it.
    #[must_use]
    pub fn with_queue_limit(self, limit: usize) -> Self {
        Self { queue_limit: Some(limit), ..self }
    }

    /// Its name.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Its rack, or the empty string.
    pub fn rack(&self) -> &str {
        self.domain(RACK).unwrap_or_default()
    }

    /// Its domain at `level`, if it is in one.
    pub fn domain(&self, level: &str) -> Option<&str> {
        self.domains().find(|&(own, _)| own == level).map(|(_, name)| name)
    }

    /// Each level at which it is in a domain, in the order of the alphabet, and that domain.
    pub fn domains(&self) -> impl Iterator<Item = (&str, &str)> {
        self.domains.iter().map(|(level, name)| (&**level, &**name))
    }

    /// Its labels, in the order of the alphabet.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = &str> {
        self.labels.iter().map(Label::as_str)
    }

    /// Whether `selector` matches its labels.
    pub fn is_selected_by(&self, selector: &Selector) -> bool {
        selector.selects(|label| self.labels.contains(label))
    }

    /// The first model that its devices have, or the empty string.
    pub fn model(&self) -> &str {
        self.layout.models().find(|model| !model.is_empty()).unwrap_or_default()
    }

    /// Its devices, by index.
    pub fn devices(&self) -> impl ExactSizeIterator<Item = DeviceSpec> {
        (0..self.device_count().unwrap_or(0)).map(|index| self.layout.spec(index))
    }

    /// Its size, devices included.
    pub fn capacity(&self) -> &Resource {
        &self.capacity
    }

    /// How many opportunistic containers may wait on it, if there is a limit.
    pub fn queue_limit(&self) -> Option<usize> {
        self.queue_limit
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Its devices must stay as many.
    #[cfg(feature = "sim")]
    pub(crate) fn with_capacity(self, capacity: Resource) -> Self {
        Self { capacity, ..self }
    }

    /// One device may stand for all.
    pub(super) fn with_layout(self, devices: Vec<DeviceSpec>) -> Self {
        Self { layout: Layout::new(devices), ..self }
    }

    /// Shares the list of an equal layout, which makes the two quick to compare.
    pub(super) fn share(&mut self, layout: &Layout) {
        self.layout = layout.clone();
    }

    /// `None` unless the amount makes whole devices, and not too many.
    pub(crate) fn device_count(&self) -> Option<u16> {
        let (amount, slots) = (self.capacity.get(GPU), u64::from(SLOTS_PER_DEVICE));
        u16::try_from(amount / slots)
            .ok()
            .filter(|&count| count <= Self::MAX_DEVICES && amount % slots == 0)
    }
}

/// The node as a distributed [allocator](opportunistic::Allocator) sees it, in the default partition. It carries no id;
/// [`Cluster::view`](crate::Cluster::view) gives a cluster's nodes under theirs.
impl From<&NodeSpec> for opportunistic::NodeSpec {
    fn from(spec: &NodeSpec) -> Self {
        let node = Self::new(spec.host(), spec.capacity.clone()).in_rack(spec.rack());
        match spec.queue_limit {
            Some(limit) => node.with_queue_limit(limit),
            None => node,
        }
    }
}
