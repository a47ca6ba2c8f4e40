//! The description of a node.

use resource_types::Resource;

use crate::request::{GPU, SLOTS_PER_DEVICE};

/// A node to add to a [`Cluster`](crate::Cluster). It has a device for every 1,000 of its [`GPU`] amount.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NodeSpec {
    host: Box<str>,
    rack: Box<str>,
    model: Box<str>,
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
            rack: "".into(),
            model: "".into(),
            capacity,
            queue_limit: None,
        }
    }

    /// The same node under another name.
    #[must_use]
    pub fn with_host(self, host: impl Into<String>) -> Self {
        Self { host: host.into().into(), ..self }
    }

    /// Puts it in a rack.
    #[must_use]
    pub fn in_rack(self, rack: impl Into<String>) -> Self {
        Self { rack: rack.into().into(), ..self }
    }

    /// Names the model of its devices, such as `V100`.
    #[must_use]
    pub fn with_model(self, model: impl Into<String>) -> Self {
        Self { model: model.into().into(), ..self }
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
        &self.rack
    }

    /// The model of its devices, or the empty string.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// Its size, devices included.
    pub fn capacity(&self) -> &Resource {
        &self.capacity
    }

    /// How many opportunistic containers may wait on it, if there is a limit.
    pub fn queue_limit(&self) -> Option<usize> {
        self.queue_limit
    }

    /// `None` unless the amount makes whole devices, and not too many.
    pub(crate) fn devices(&self) -> Option<u16> {
        let (amount, slots) = (self.capacity.get(GPU), u64::from(SLOTS_PER_DEVICE));
        u16::try_from(amount / slots)
            .ok()
            .filter(|&count| count <= Self::MAX_DEVICES && amount % slots == 0)
    }
}

/// The node as a distributed [allocator](opportunistic::Allocator) sees it, in the default partition.
impl From<&NodeSpec> for opportunistic::NodeSpec {
    fn from(spec: &NodeSpec) -> Self {
        let node = Self::new(spec.host(), spec.capacity.clone()).in_rack(spec.rack());
        match spec.queue_limit {
            Some(limit) => node.with_queue_limit(limit),
            None => node,
        }
    }
}
